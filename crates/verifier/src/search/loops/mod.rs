//! Meeting a checkpoint whose paths are not finished, which means that the path has gone round a loop.
//!
//! A loop on an iterator, a callback or `may_goto` is done when a round changes nothing. Any other
//! loop has to make progress. While a loop is open, the marks in it are incomplete; kernels track
//! that by loop `entries` or by strongly connected `components`.

mod components;
mod entries;
mod widen;

pub(super) use components::{Components, VisitId};
pub(super) use entries::Entries;

use bpfv_isa::Reg;

use super::checkpoints::{Checkpoint, Checkpoints};
use super::cover::Strictness;
use super::meeting::Verdict;
use crate::fault::{PathFault, Rejection, Result};
use crate::program::InsnFlags;
use crate::search::{Liveness, Search};
use crate::shortcuts::Hint;
use crate::state::{Byte, CheckpointId, FrameIdx, Pointee, Role, SlotIdx, State, ValueId};
use crate::target::{Feature, HeldTarget, Wording};

/// One way of knowing which finished checkpoints lie in a loop that is still open.
pub(super) trait Loops: Default {
    /// All checkpoints are gone, and another function's search begins.
    fn start_function(&mut self);
    /// The path has just left this checkpoint.
    fn enter<L: Liveness, T: HeldTarget>(search: &mut Search<'_, L, Self, T>, id: CheckpointId);
    /// The head of the loop that keeps a finished checkpoint's marks incomplete, if there is one.
    fn open_around(&self, checkpoints: &mut Checkpoints, id: CheckpointId) -> Option<CheckpointId>;
    /// Whether that has to be asked at all.
    fn may_be_in_open_loop(&self, checkpoint: &Checkpoint) -> bool;
    /// Whether asking that can change later answers, so that it has to be asked whenever the kernel does.
    fn changes_when_asked(&self) -> bool;
    /// The path is pruned by `covering`, inside the open loop that starts at `head`.
    fn close<L: Liveness, T: HeldTarget>(
        search: &mut Search<'_, L, Self, T>,
        covering: CheckpointId,
        head: CheckpointId,
    ) -> Result;
    /// The path has ended, and is about to tell its checkpoint.
    #[inline(always)]
    fn end_path<L: Liveness, T: HeldTarget>(_: &mut Search<'_, L, Self, T>) {}
    /// A child of this checkpoint has ended: the path, or the checkpoint that was last left.
    fn report_to(&mut self, checkpoints: &mut Checkpoints, id: CheckpointId);
    /// That child was its last.
    fn leave<L: Liveness, T: HeldTarget>(search: &mut Search<'_, L, Self, T>, id: CheckpointId) -> Result;
    /// Whether backtracking may yet pass through a finished checkpoint.
    fn still_needs(&self, checkpoint: &Checkpoint) -> bool;
    /// Whether it may yet pass through any.
    fn needs_finished_history(&self) -> bool;
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    #[inline(always)]
    pub(super) fn meet_open(&mut self, id: CheckpointId, flags: InsnFlags) -> Result<Verdict> {
        if flags.contains(InsnFlags::FORCE_CHECKPOINT)
            && let Some(verdict) = self.try_to_converge(id, flags)
        {
            return Ok(verdict);
        }
        if let Some(reg) = self.changed_register(id) {
            // Where a loop can converge, the register may be one that convergence does not depend on.
            if !flags.contains(InsnFlags::FORCE_CHECKPOINT) {
                let (checkpoint, old) = self.checkpoints.split(id);
                checkpoint.hint = Hint::of_progress(reg, &self.values[old.top.reg(reg)]);
            }
        } else if self.is_stuck_since(id) {
            return Err(self.infinite_loop(id));
        }
        Ok(Verdict::Miss)
    }

    /// Gives no verdict if the loop has to be checked for progress like any other.
    #[inline(never)]
    fn try_to_converge(&mut self, id: CheckpointId, flags: InsnFlags) -> Option<Verdict> {
        let in_loop = |converged| if converged { Verdict::CoveredInLoop(id) } else { Verdict::Miss };
        if self.is_another_async_entry(id) {
            Some(Verdict::Miss)
        } else if flags.contains(InsnFlags::ITER_NEXT) && !self.target.has(Feature::WidensIterators) {
            // A kernel quirk: it goes by marks that are not complete yet.
            self.publish_reads();
            let is_covered = self.is_covered_where_marked(id) && self.iterator_goes_on(id);
            Some(if is_covered { Verdict::Covered } else { Verdict::Miss })
        } else if flags.contains(InsnFlags::ITER_NEXT) {
            Some(in_loop(self.is_covered_throughout(id, Strictness::Within) && self.iterator_goes_on(id)))
        } else if flags.contains(InsnFlags::CALLS_CALLBACK)
            && self.target.has(Feature::CallbacksConvergeOnOwnRounds)
        {
            (self.is_covered_throughout(id, Strictness::Within) && self.is_earlier_round(id))
                .then(|| in_loop(true))
        } else if flags.contains(InsnFlags::CALLS_CALLBACK)
            && self.target.has(Feature::CallbacksHaveComponents)
        {
            Some(in_loop(self.is_covered_throughout(id, Strictness::Within)))
        } else if flags.contains(InsnFlags::CALLS_CALLBACK) {
            // Two kernel quirks: the loop does not count as open, and `id` may be of an earlier call.
            Some(if self.is_covered_throughout(id, Strictness::Within) {
                Verdict::Covered
            } else {
                Verdict::Miss
            })
        } else {
            let went_round =
                self.checkpoints.state(id).trail.may_goto_depth != self.state.trail.may_goto_depth;
            (self.program.insns[self.at.index()].is_may_goto()
                && went_round
                && self.is_covered_throughout(id, Strictness::Within))
            .then(|| in_loop(true))
        }
    }

    /// Whether the path has done nothing but run the current call's callback since it left a checkpoint here.
    fn is_earlier_round(&self, id: CheckpointId) -> bool {
        let checkpoints = &self.checkpoints;
        std::iter::successors(self.state.trail.parent, |&id| checkpoints[id].parent)
            .filter(|&id| checkpoints[id].at == self.at && checkpoints.state(id).same_callsites(&self.state))
            .take(self.state.top.call.callback_depth as usize)
            .any(|round| round == id)
    }

    /// A timer's callback may start the timer again. That is no loop, though it looks like one.
    fn is_another_async_entry(&self, id: CheckpointId) -> bool {
        let old = self.checkpoints.state(id);
        let entry = |state: &State| {
            if self.target.has(Feature::AsyncEntryIsOutermost) { FrameIdx(0) } else { state.top_index() }
        };
        let (ours, theirs) = (old.frame(entry(old)), self.state.frame(entry(&self.state)));
        ours.call.role == Role::AsyncCallback && ours.call.async_entries != theirs.call.async_entries
    }

    fn iterator_goes_on(&self, id: CheckpointId) -> bool {
        let pointer = &self.values[self.state.top.reg(Reg::R1)];
        let slot = SlotIdx::at(pointer.off.wrapping_add(pointer.bounds.bits.value as i32));
        let iterator_in = |state: &State| &self.values[state.frame(pointer.frame()).slot(slot).value];
        let (old, current) = (iterator_in(self.checkpoints.state(id)), iterator_in(&self.state));
        matches!(current.target, Pointee::Iter { drained: false, .. })
            && (old.ref_id == current.ref_id || !self.target.has(Feature::ComparesIteratorIdentity))
    }

    /// The quick test that shows nearly every round of a bounded loop to make progress. A new id counts.
    #[inline]
    fn changed_register(&mut self, id: CheckpointId) -> Option<Reg> {
        let (old, current) = (&self.checkpoints.state(id).top, &self.state.top);
        let differ = |reg: Reg| {
            old.reg(reg) != current.reg(reg) && {
                let (ours, theirs) = (&self.values[old.reg(reg)], &self.values[current.reg(reg)]);
                ours.bounds.bits.value != theirs.bounds.bits.value
                    || (ours.id, ours.ref_id) != (theirs.id, theirs.ref_id)
                    || !ours.same_but_for_ids(theirs)
            }
        };
        if differ(self.last_progress) {
            return Some(self.last_progress);
        }
        Reg::ALL.into_iter().find(|&reg| differ(reg)).inspect(|&reg| self.last_progress = reg)
    }

    #[inline(never)]
    #[doc(alias = "states_maybe_looping")]
    fn is_stuck_since(&mut self, id: CheckpointId) -> bool {
        let (old, current) = (&self.checkpoints.state(id).trail, &self.state.trail);
        if self.target.has(Feature::ForcesCheckpoints)
            && (old.may_goto_depth, old.callbacks_entered)
                != (current.may_goto_depth, current.callbacks_entered)
        {
            return false;
        }
        self.publish_reads();
        !self.is_another_async_entry(id)
            && match self.target.has(Feature::ConvergesWithinRanges) {
                true => self.is_covered_throughout(id, Strictness::Exact),
                false => self.is_covered_where_marked(id),
            }
            && !self.an_iterator_advanced_since(id)
    }

    fn an_iterator_advanced_since(&self, id: CheckpointId) -> bool {
        let depth = |handle: ValueId| match self.values[handle].target {
            Pointee::Iter { drained: false, depth, .. } => Some(depth),
            _ => None,
        };
        self.checkpoints.state(id).frames().zip(self.state.frames()).any(|(old, current)| {
            let mut iterators =
                (0..old.stack.depth()).map(SlotIdx).filter(|&slot| old.slot(slot).bytes.get(0) == Byte::Iter);
            iterators.any(|slot| depth(old.slot(slot).value) != depth(current.slot(slot).value))
        })
    }

    #[cold]
    fn infinite_loop(&mut self, id: CheckpointId) -> Rejection {
        self.log_source();
        let rejection = Rejection::from(PathFault::InfiniteLoop(self.at));
        if !self.target.says(Wording::CompactLog) {
            return rejection;
        }
        let top = self.state.top_index();
        let (current, old) = (self.describe_frame(None, top), self.describe_frame(Some(id), top));
        rejection.then(PathFault::LoopStates { current, old })
    }
}
