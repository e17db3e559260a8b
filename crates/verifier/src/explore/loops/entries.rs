//! Open loops tracked by their entries: a checkpoint points at the one that its paths came back to.

use crate::explore::checkpoints::Checkpoints;
use crate::state::CheckpointId;

impl Checkpoints {
    /// The entry of the outermost loop around a checkpoint, if that loop is still being explored.
    #[inline(never)]
    pub(super) fn open_loop_entry(&mut self, id: CheckpointId) -> Option<CheckpointId> {
        Some(self.outermost_entry(id)).filter(|&entry| self[entry].open_paths > 0)
    }

    /// Gives `head` back if a path below `parent` that was pruned against it has closed a loop.
    pub(in crate::explore) fn close_loop(
        &mut self,
        parent: Option<CheckpointId>,
        head: CheckpointId,
    ) -> Option<CheckpointId> {
        self.encloses(head, self.depth_below(parent)).then_some(head)
    }

    /// Puts a checkpoint in the loop that one of its children is in, if that loop is not inside its own.
    pub(in crate::explore) fn join_loop(&mut self, id: CheckpointId, head: CheckpointId) {
        let own = self.outermost_entry(id);
        if self.encloses(head, self[own].depth) {
            self[id].loop_entry = Some(head);
            self.has_loops = true;
        }
    }

    fn encloses(&mut self, head: CheckpointId, depth: u32) -> bool {
        let outermost = self.outermost_entry(head);
        let encloses = self[outermost].open_paths > 0 && self[outermost].depth <= depth;
        self[head].is_loop_entry |= encloses;
        encloses
    }

    /// The end of a checkpoint's chain of entries, or itself. The chain is made to point straight there.
    fn outermost_entry(&mut self, id: CheckpointId) -> CheckpointId {
        let mut outermost = id;
        // Entries only lead outwards, but for ties in depth. The bound keeps a tie from going round for ever.
        for _ in 0..self.counts.total {
            match self[outermost].loop_entry {
                Some(entry) if entry != outermost => outermost = entry,
                _ => break,
            }
        }
        let mut link = id;
        while let Some(entry) = self[link].loop_entry.filter(|&entry| entry != outermost) {
            self[link].loop_entry = Some(outermost);
            link = entry;
        }
        outermost
    }
}
