//! Open loops tracked by their entries: a checkpoint points at the one that its paths came back to.

use super::Loops;
use crate::fault::Result;
use crate::search::checkpoints::{Checkpoint, Checkpoints};
use crate::search::{Liveness, Search};
use crate::state::CheckpointId;
use crate::target::{Feature, HeldTarget};

#[derive(Default)]
#[doc(alias = "update_loop_entry", alias = "get_loop_entry")]
pub(in crate::search) struct Entries {
    /// The head of the loop that the child which is about to report is in.
    reporting: Option<CheckpointId>,
    /// Whether any checkpoint has an entry.
    any: bool,
    /// A kernel quirk: the entry that an earlier path was given, where the next ones take it for their own.
    left_over: Option<CheckpointId>,
    /// See [`Feature::LoopEntriesAreDirect`]. It is known from the first entry on.
    is_direct: bool,
}

impl Loops for Entries {
    fn start_function(&mut self) {
        *self = Entries::default();
    }

    #[inline(always)]
    fn enter<L: Liveness, T: HeldTarget>(_: &mut Search<'_, L, Self, T>, _: CheckpointId) {}

    #[inline(always)]
    fn open_around(&self, checkpoints: &mut Checkpoints, id: CheckpointId) -> Option<CheckpointId> {
        checkpoints[id].loop_entry.and_then(|_| checkpoints.open_loop_entry(id, self.is_direct))
    }

    #[inline(always)]
    fn may_be_in_open_loop(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.loop_entry.is_some()
    }

    /// Looking up an entry shortens its chain.
    #[inline(always)]
    fn changes_when_asked(&self) -> bool {
        self.any
    }

    fn close<L: Liveness, T: HeldTarget>(
        search: &mut Search<'_, L, Self, T>,
        _: CheckpointId,
        head: CheckpointId,
    ) -> Result {
        let (checkpoints, parent) = (&mut search.checkpoints, search.state.trail.parent);
        let loops = &mut search.loops;
        loops.is_direct = search.target.has(Feature::LoopEntriesAreDirect);
        // Looking it up shortens the path's own link too.
        loops.left_over = loops.left_over.map(|entry| checkpoints.outermost_entry(entry));
        let depth = loops.left_over.map_or(checkpoints.depth_below(parent), |entry| checkpoints[entry].depth);
        let entry = Some(head).filter(|&head| checkpoints.encloses(head, depth, loops.is_direct));
        if !search.target.has(Feature::PathsStartOutsideLoops) {
            loops.left_over = entry.or(loops.left_over);
        }
        loops.reporting = parent.and(entry);
        Ok(())
    }

    #[inline(always)]
    fn end_path<L: Liveness, T: HeldTarget>(search: &mut Search<'_, L, Self, T>) {
        if !search.target.has(Feature::PathsStartOutsideLoops) {
            search.loops.reporting = search.state.trail.parent.and(search.loops.left_over);
        }
    }

    /// Puts the checkpoint in its child's loop, if that is not inside its own.
    #[inline(always)]
    fn report_to(&mut self, checkpoints: &mut Checkpoints, id: CheckpointId) {
        if let Some(head) = self.reporting {
            self.reporting = None;
            self.any |= checkpoints.enter_loop(id, head, self.is_direct);
        }
    }

    #[inline(always)]
    fn leave<L: Liveness, T: HeldTarget>(search: &mut Search<'_, L, Self, T>, id: CheckpointId) -> Result {
        let checkpoint = &search.checkpoints[id];
        search.loops.reporting = checkpoint.parent.and(checkpoint.loop_entry);
        Ok(())
    }

    #[inline(always)]
    fn still_needs(&self, _: &Checkpoint) -> bool {
        false
    }

    #[inline(always)]
    fn needs_finished_history(&self) -> bool {
        false
    }
}

impl Checkpoints {
    /// The entry of the outermost loop around a checkpoint, if that loop is still being explored.
    #[inline(never)]
    fn open_loop_entry(&mut self, id: CheckpointId, is_direct: bool) -> Option<CheckpointId> {
        let outermost = match is_direct {
            true => std::iter::successors(Some(id), |&id| self[id].loop_entry).last(),
            false => Some(self.outermost_entry(id)),
        };
        outermost.filter(|&entry| self[entry].open_paths > 0)
    }

    /// Says whether the loop that starts at `head` is the checkpoint's from now on.
    #[inline(never)]
    fn enter_loop(&mut self, id: CheckpointId, head: CheckpointId, is_direct: bool) -> bool {
        let depth = self.depth_of_loop(id, is_direct);
        let encloses = self.encloses(head, depth, is_direct);
        if encloses {
            self[id].loop_entry = Some(head);
        }
        encloses
    }

    /// The depth of the entry that a checkpoint is weighed by.
    fn depth_of_loop(&mut self, id: CheckpointId, is_direct: bool) -> u32 {
        let entry = if is_direct { self[id].loop_entry.unwrap_or(id) } else { self.outermost_entry(id) };
        self[entry].depth
    }

    fn encloses(&mut self, head: CheckpointId, depth: u32, is_direct: bool) -> bool {
        let weighed = if is_direct { head } else { self.outermost_entry(head) };
        let encloses = self[weighed].open_paths > 0 && self[weighed].depth + u32::from(is_direct) <= depth;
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
