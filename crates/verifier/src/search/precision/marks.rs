//! Puts the marks of a walk on the checkpoints that it comes to.

use super::Wanted;
use super::walk::bug;
use crate::fault::{Rejection, Result};
use crate::search::{Liveness, Loops, Search};
use crate::state::{CellSet, CheckpointId, Class, Frame, FrameIdx, bit, regs_in, slots_in};
use crate::target::{Feature, HeldTarget};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Marks the wanted scalars of a checkpoint, and stops wanting what needs no more walking. Says
    /// whether the walk goes on, as it does if any mark is new.
    #[inline(never)]
    pub(super) fn mark_every_frame(
        &mut self,
        from: Option<CheckpointId>,
        id: CheckpointId,
        wanted: &mut Wanted,
    ) -> Result<bool> {
        let (across_frames, is_logged) =
            (self.target.has(Feature::BacktracksAcrossFrames), self.logs_details());
        let (mut index, mut is_new) = (wanted.frame, false);
        loop {
            while wanted.get(index).is_empty()
                && wanted.arguments(index) == 0
                && index.0 > 0
                && across_frames
                && !is_logged
            {
                index.0 -= 1;
            }
            let (frame, cells) = (self.checkpoints.state_mut(id).frame_mut(index), wanted.get(index));
            let beyond_stack = cells.slots & !frame.stack.used_slots();
            if beyond_stack != 0 && self.target.has(Feature::BacktracksAnySpill) {
                return Err(self.beyond_stack(id, index, cells));
            }
            let unmarked = if across_frames { cells & !frame.precise } else { cells };
            let scalars =
                scalars_among(frame, CellSet { slots: unmarked.slots & frame.stack.spills(), ..unmarked });
            let new = scalars & !frame.precise;
            frame.precise |= new;
            is_new |= !new.is_empty();
            self.note_marks(id, index, new);
            if beyond_stack != 0 {
                // The older walk has lost track of the stack.
                self.mark_all_precise_above(if across_frames { from } else { Some(id) });
                return Ok(false);
            }
            if scalars != cells {
                *wanted.of(index) = scalars;
            }
            if self.target.has(Feature::HasStackArguments) && wanted.arguments(index) != 0 {
                is_new |= self.mark_arguments(id, index, wanted.arguments_of(index));
            }
            if is_logged {
                self.log_parent_marks(id, index, scalars, is_new);
            }
            if index.0 == 0 || !across_frames || !(is_logged || wanted.involves_callers()) {
                wanted.recount_callers();
                return Ok(is_new);
            }
            index.0 -= 1;
        }
    }

    /// Some wanted slot lies beyond those that a frame of a checkpoint has touched.
    #[cold]
    pub(super) fn beyond_stack(&self, id: CheckpointId, frame: FrameIdx, wanted: CellSet) -> Rejection {
        let stack = &self.checkpoints.state(id).frame(frame).stack;
        let (slot, depth) = ((wanted.slots & !stack.used_slots()).trailing_zeros(), stack.depth());
        bug(&self.target, format_args!("backtracking (stack slot {slot}, total slots {depth})"))
    }

    /// The usual case of [`Search::mark_every_frame`], in which only registers and spills of one frame are wanted.
    #[inline(always)]
    pub(super) fn mark_running_frame(&mut self, id: CheckpointId, wanted: &mut Wanted) -> Option<bool> {
        if wanted.involves_callers() {
            return None;
        }
        let frame = self.checkpoints.state_mut(id).frame_mut(wanted.frame);
        let cells = wanted.running & !frame.precise;
        if cells.is_empty() && self.target.has(Feature::BacktracksAcrossFrames) {
            return Some(false);
        } else if wanted.running.slots & !frame.stack.spills() != 0 {
            return None;
        }
        let new = scalars_among(frame, cells);
        // The older walk goes on with what was marked already, as long as anything is new.
        wanted.running = if self.target.has(Feature::BacktracksAcrossFrames) {
            new
        } else {
            new | scalars_among(frame, wanted.running & frame.precise)
        };
        frame.precise |= new;
        self.note_marks(id, wanted.frame, new);
        Some(!new.is_empty())
    }

    /// Marks the wanted scalars among the arguments that a frame of a checkpoint has stored. Says whether any mark is new.
    #[cold]
    fn mark_arguments(&mut self, id: CheckpointId, frame: FrameIdx, wanted: &mut u8) -> bool {
        let outgoing = self.checkpoints.state_mut(id).outgoing_mut(frame);
        let scalars =
            outgoing.values.iter().rev().fold(0, |mask, value| mask << 1 | u8::from(value.is_scalar()));
        *wanted &= scalars & !outgoing.precise;
        outgoing.precise |= *wanted;
        self.checkpoints.journal_marks(id, frame, CellSet::EMPTY, *wanted);
        *wanted != 0
    }

    /// The fallback when a value cannot be traced: every scalar of every earlier checkpoint.
    #[doc(alias = "mark_all_scalars_precise")]
    pub(in crate::search) fn mark_all_precise_above(&mut self, start: Option<CheckpointId>) {
        let state = self.state_at(start);
        let (mut next, top) = (state.trail.parent, state.top_index());
        self.log_fallback(top);
        while let Some(id) = next.filter(|&id| !self.checkpoints[id].is_all_precise) {
            next = self.checkpoints[id].parent;
            for index in self.checkpoints.state(id).frame_indices() {
                let frame = self.checkpoints.state_mut(id).frame_mut(index);
                let forced = frame.select(!frame.precise, Class::SCALARS);
                frame.precise |= forced;
                self.note_marks(id, index, forced);
                self.log_forced(index, forced);
            }
            self.checkpoints[id].is_all_precise = true;
        }
    }
}

/// Those of a few registers and spills that hold scalars.
#[inline(always)]
pub(super) fn scalars_among(frame: &Frame, mut cells: CellSet) -> CellSet {
    for reg in regs_in(cells.regs).filter(|&reg| !frame.reg(reg).is_scalar()) {
        cells.regs &= !bit(reg);
    }
    for slot in slots_in(cells.slots).filter(|&slot| !frame.slot(slot).value.is_scalar()) {
        cells.slots &= !slot.bit();
    }
    cells
}
