//! Compares a path with one checkpoint, in the way that the checkpoint calls for, and leaves a hint there.

use super::checkpoints::Checkpoint;
use super::cover::{Comparison, Mismatch, Scope, Strictness};
use super::{Liveness, Loops, Search};
use crate::fault::Result;
use crate::options::Mode;
use crate::program::InsnFlags;
use crate::shortcuts::Hint;
use crate::state::{CheckpointId, Place, State};
use crate::target::{Feature, HeldTarget};

/// What a checkpoint has to say about the current state.
pub(super) enum Verdict {
    Miss,
    Covered,
    /// Covered, provided that this loop, which is still being explored, turns out to be safe.
    CoveredInLoop(CheckpointId),
}

impl<'a, L: Liveness, C: Loops, T: HeldTarget> Search<'a, L, C, T> {
    #[inline(always)]
    pub(super) fn meet(&mut self, id: CheckpointId, flags: InsnFlags) -> Result<Verdict> {
        if self.checkpoints[id].open_paths > 0 {
            return self.meet_open(id, flags);
        }
        let verdict = match self.loops.open_around(&mut self.checkpoints, id) {
            None if self.is_covered_where_marked(id) => Verdict::Covered,
            Some(head) if self.is_covered_throughout(id, Strictness::Within) => Verdict::CoveredInLoop(head),
            _ => Verdict::Miss,
        };
        let checkpoint = &mut self.checkpoints[id];
        if !self.target.has(Feature::OpenLoopsKeepMarks) && self.loops.may_be_in_open_loop(checkpoint) {
            // Such a kernel looks the loop up only here, which changes later answers, so no hint may skip that.
            checkpoint.hint = Hint::None;
        }
        Ok(verdict)
    }

    /// Makes the comparison that a checkpoint's hint has said will fail.
    #[cold]
    pub(super) fn audit_hint(&mut self, id: CheckpointId, flags: InsnFlags) {
        let (hint, at) = (self.checkpoints[id].hint, self.at);
        let misses = matches!(self.meet(id, flags), Ok(Verdict::Miss));
        self.shortcuts
            .audit
            .expect(misses, format_args!("{hint:?} rules out a checkpoint that matters at {at}"));
        self.checkpoints[id].hint = hint;
    }

    #[inline(always)]
    pub(super) fn is_covered_where_marked(&mut self, id: CheckpointId) -> bool {
        let is_covered = match self.mode() {
            Mode::Fast => self.are_changed_cells_covered(id),
            _ => self.are_live_cells_covered(id),
        };
        is_covered && self.passes_guards(id, Strictness::Marked)
    }

    #[inline(never)]
    pub(super) fn are_changed_cells_covered(&mut self, id: CheckpointId) -> bool {
        let (mut comparison, checkpoint, old, current) = self.compare_with(id, Strictness::Marked);
        if let Hint::First(Place { frame, cell }) = checkpoint.hint
            && comparison.is_ruled_out_by(cell, old.frame(frame), current.frame(frame))
        {
            return false;
        }
        let result = comparison.check_changed(old, current, &mut checkpoint.hint);
        if let Err(Mismatch::Top(cell)) = result {
            checkpoint.hint =
                Hint::after_mismatch(cell, &old.top, &current.top, comparison.values, comparison.target)
                    .unwrap_or_else(|| Hint::First(Place { frame: old.top_index(), cell }));
        }
        result.is_ok()
    }

    #[cold]
    #[inline(never)]
    fn are_live_cells_covered(&mut self, id: CheckpointId) -> bool {
        let (mut comparison, _, old, current) = self.compare_with(id, Strictness::Marked);
        let is_covered = comparison.check_marked(old, current);
        if self.mode() == Mode::Audit {
            let (agree, at) = (self.are_changed_cells_covered(id) == is_covered, self.at);
            self.shortcuts
                .audit
                .expect(agree, format_args!("comparing only changed cells goes wrong at {at}"));
        }
        is_covered
    }

    #[inline(never)]
    pub(super) fn is_covered_throughout(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let strictness =
            if self.target.has(Feature::ConvergesWithinRanges) { strictness } else { Strictness::Exact };
        let scope = self.scope_of(id);
        let (mut comparison, checkpoint, old, current) = self.compare_with(id, strictness);
        let result = comparison.check_whole(old, current, scope);
        // A cleaned checkpoint is compared by its marks again as soon as the loop around it is finished.
        // Where liveness is precomputed, every finished one is.
        let is_final = checkpoint.is_cleaned || L::IS_PRECOMPUTED && checkpoint.open_paths == 0;
        if let Err(Mismatch::Top(cell)) = result
            && !is_final
        {
            checkpoint.hint =
                Hint::after_difference(cell, &old.top, &current.top, comparison.values, comparison.target);
        }
        result.is_ok() && self.passes_guards(id, strictness)
    }

    #[inline(always)]
    pub(super) fn passes_guards(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let needs_none = self.target.capabilities().may_leak_pointers()
            && self.target.has(Feature::ReadsUnwrittenStack)
            && self.target.has(Feature::PrecisionWorksWithFunctions);
        needs_none || self.is_covered_under_guards(id, strictness)
    }

    #[inline(never)]
    fn is_covered_under_guards(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let scope = self.scope_of(id);
        let (mut comparison, _, old, current) = self.compare_with(id, strictness);
        comparison.check_guarded(old, current, scope)
    }

    /// A comparison, with a checkpoint's header and state, and the current state.
    #[inline(always)]
    fn compare_with(
        &mut self,
        id: CheckpointId,
        strictness: Strictness,
    ) -> (Comparison<'_, T>, &mut Checkpoint, &State, &State) {
        let (checkpoint, old) = self.checkpoints.split(id);
        (
            Comparison::new(&self.values, &mut self.ids, &self.target, strictness, self.scalars),
            checkpoint,
            old,
            &self.state,
        )
    }

    #[inline(always)]
    fn scope_of(&self, id: CheckpointId) -> Scope<'a> {
        Scope { at: self.at, flow: self.analysis.flow.as_ref(), is_cleaned: self.checkpoints[id].is_cleaned }
    }
}
