//! Goes through the checkpoints of a bucket, newest first, until one covers the path.

use super::cover::Strictness;
use super::{Liveness, Loops, Search};
use crate::fault::Result;
use crate::options::Mode;
use crate::program::InsnFlags;
use crate::state::{CheckpointId, Link};
use crate::target::HeldTarget;

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Looks for a checkpoint that covers the state, and evicts those that keep missing.
    #[inline(always)]
    pub(super) fn search_bucket<const CAREFUL: bool>(
        &mut self,
        newest: CheckpointId,
        flags: InsnFlags,
        saves: &mut bool,
    ) -> Result<bool> {
        let mut next = Link::from(newest);
        let mode = if CAREFUL { self.mode() } else { Mode::Fast };
        while let Some((id, is_ruled_out)) = self.pass_plain_misses::<CAREFUL>(next, flags, saves) {
            if mode == Mode::Plain || !is_ruled_out {
                let checkpoint = &self.checkpoints[id];
                if CAREFUL || checkpoint.open_paths > 0 || self.loops.may_be_in_open_loop(checkpoint) {
                    if self.meet_and_prune(id, flags)? {
                        return Ok(true);
                    }
                } else if self.are_changed_cells_covered(id) && self.passes_guards(id, Strictness::Marked) {
                    return self.prune::<false>(id, None, flags).map(|()| true);
                }
            } else if mode == Mode::Audit {
                self.audit_hint(id, flags);
            }
            let checkpoint = &mut self.checkpoints[id];
            if *saves && checkpoint.open_paths > 0 {
                *saves = self.pace.saves_in_loop(flags, self.history.since(&self.state.trail), &self.target);
            }
            next = checkpoint.next;
            if checkpoint.misses.miss(*saves) {
                self.evict(id);
            }
        }
        Ok(false)
    }

    /// Counts the miss of each checkpoint that needs no more, and gives the first that does, with what its hint says.
    /// These loops call nothing, so that they run in registers.
    #[inline(always)]
    fn pass_plain_misses<const CAREFUL: bool>(
        &mut self,
        mut next: Link,
        flags: InsnFlags,
        saves: &mut bool,
    ) -> Option<(CheckpointId, bool)> {
        let (at, frame, values) = (self.at, &self.state.top, &self.values);
        let saves_in_loop =
            || self.pace.saves_in_loop(flags, self.history.since(&self.state.trail), &self.target);
        let checkpoints = self.checkpoints.all_mut();
        // Only the first open checkpoint can stop the path from leaving one.
        let mut most_open_paths = 0;
        while *saves || CAREFUL {
            let checkpoint = checkpoints.get_mut(next.index())?;
            if checkpoint.at == at {
                let is_ruled_out = checkpoint.hint.rules_out(frame, values);
                if !is_ruled_out || CAREFUL {
                    return Some((next.get()?, is_ruled_out));
                } else if checkpoint.open_paths > most_open_paths {
                    if !saves_in_loop() {
                        *saves = false;
                        next = checkpoint.next;
                        break;
                    }
                    most_open_paths = u32::MAX;
                }
                if !checkpoint.misses.try_to_miss() {
                    return Some((next.get()?, true));
                }
            }
            next = checkpoint.next;
        }
        // No miss counts any more. A checkpoint whose budget has run out all the same has no hint.
        loop {
            let checkpoint = checkpoints.get(next.index())?;
            if !checkpoint.hint.rules_out(frame, values) && checkpoint.at == at {
                return Some((next.get()?, false));
            }
            next = checkpoint.next;
        }
    }
}
