//! Goes through the checkpoints of a bucket, newest first, until one covers the path.

use super::checkpoints::Checkpoint;
use super::cover::Strictness;
use super::{Liveness, Loops, Search};
use crate::fault::Result;
use crate::options::Mode;
use crate::program::InsnFlags;
use crate::state::{CheckpointId, Link};
use crate::target::HeldTarget;

/// What it takes to tell whether a checkpoint covers the path.
#[derive(Clone, Copy)]
enum Need {
    /// Its hint rules that out.
    Nothing,
    /// It is finished and in no open loop, so its marks are complete.
    Marks,
    More,
}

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
        while let Some((id, need)) = self.pass_plain_misses::<CAREFUL>(next, flags, saves) {
            match need {
                Need::Nothing if mode == Mode::Fast => {}
                Need::Nothing if mode == Mode::Audit => self.audit_hint(id, flags),
                Need::Marks if !CAREFUL => {
                    if self.are_changed_cells_covered(id) && self.passes_guards(id, Strictness::Marked) {
                        return self.prune::<false>(id, None, flags).map(|()| true);
                    }
                }
                _ => {
                    if self.meet_and_prune(id, flags)? {
                        return Ok(true);
                    }
                }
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

    /// Counts the miss of each checkpoint that needs no more, and gives the first that does, with what that needs.
    /// These loops call nothing, so that they run in registers.
    #[inline(always)]
    fn pass_plain_misses<const CAREFUL: bool>(
        &mut self,
        mut next: Link,
        flags: InsnFlags,
        saves: &mut bool,
    ) -> Option<(CheckpointId, Need)> {
        let (at, frame, values) = (self.at, &self.state.top, &self.values);
        let saves_in_loop =
            || self.pace.saves_in_loop(flags, self.history.since(&self.state.trail), &self.target);
        let need = |checkpoint: &Checkpoint| match checkpoint.open_paths > 0
            || self.loops.may_be_in_open_loop(checkpoint)
        {
            true => Need::More,
            false => Need::Marks,
        };
        let checkpoints = self.checkpoints.all_mut();
        // Only the first open checkpoint can stop the path from leaving one.
        let mut most_open_paths = 0;
        while *saves || CAREFUL {
            let checkpoint = checkpoints.get_mut(next.index())?;
            if checkpoint.at == at {
                if !checkpoint.hint.rules_out(frame, values) {
                    return Some((next.get()?, need(checkpoint)));
                } else if CAREFUL {
                    return Some((next.get()?, Need::Nothing));
                } else if checkpoint.open_paths > most_open_paths {
                    if !saves_in_loop() {
                        *saves = false;
                        next = checkpoint.next;
                        break;
                    }
                    most_open_paths = u32::MAX;
                }
                if !checkpoint.misses.try_to_miss() {
                    return Some((next.get()?, Need::Nothing));
                }
            }
            next = checkpoint.next;
        }
        // No miss counts any more. A checkpoint whose budget has run out all the same has no hint.
        loop {
            let checkpoint = checkpoints.get(next.index())?;
            if !checkpoint.hint.rules_out(frame, values) && checkpoint.at == at {
                return Some((next.get()?, need(checkpoint)));
            }
            next = checkpoint.next;
        }
    }
}
