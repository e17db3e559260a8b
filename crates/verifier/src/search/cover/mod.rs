//! Whether a saved state covers the current one: whatever was safe from there is safe from here.

mod guarded;
mod held;
mod slots;
mod values;

use bpfv_isa::InsnIdx;

pub(super) use self::guarded::Scalars;
pub(super) use self::values::is_same_value;
use super::id_map::IdMap;
use crate::program::Flow;
use crate::shortcuts::Hint;
use crate::state::{
    Cell, CellSet, Class, Frame, FrameIdx, Place, Pool, Slot, SlotIdx, State, ValueId, bit, regs_in, slots_in,
};
use crate::target::{Feature, HeldTarget};

/// How closely two states have to agree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "exact_level")]
pub(super) enum Strictness {
    /// On what later instructions read, and on the bounds that they depend on.
    Marked,
    /// On everything, with narrower ranges allowed. Inside a loop the marks are not complete yet.
    Within,
    Exact,
}

/// Why a state is not covered.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mismatch {
    /// In a cell of the running frame.
    Top(Cell),
    /// In a caller, in the calls themselves, or in what is held.
    Elsewhere,
}

/// What a comparison of whole frames leaves out.
#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    pub at: InsnIdx,
    /// Static liveness of registers, where the kernel has it.
    pub flow: Option<&'a Flow>,
    /// Whether what is not live in the saved state has been erased from it.
    pub is_cleaned: bool,
}

/// One comparison of a saved state with the current one.
pub(super) struct Comparison<'a, T> {
    pub values: &'a Pool,
    ids: &'a mut IdMap,
    pub target: &'a T,
    strictness: Strictness,
    scalars: Scalars,
}

impl<'a, T: HeldTarget> Comparison<'a, T> {
    #[inline(always)]
    pub fn new(
        values: &'a Pool,
        ids: &'a mut IdMap,
        target: &'a T,
        strictness: Strictness,
        scalars: Scalars,
    ) -> Self {
        Comparison { values, ids, target, strictness, scalars }
    }

    /// Whether `old` covers `current` in every cell that is live in it.
    #[doc(alias = "states_equal", alias = "func_states_equal")]
    pub fn check_marked(&mut self, old: &State, current: &State) -> bool {
        self.ids.reset();
        old.same_callsites(current)
            && old.frames().zip(current.frames()).all(|(ours, theirs)| {
                if !self.target.has(Feature::MapsEveryId) {
                    self.ids.reset();
                }
                ours.call.callback_depth <= theirs.call.callback_depth
                    && ours.read.iter().all(|cell| self.covers_cell(cell, ours, theirs))
            })
            && self.rest_agrees(old, current)
    }

    /// A shortcut for that. Most live cells hold the same handle in both states. Such a cell only says that its ids stand
    /// for themselves, so it needs a look only if another cell has said otherwise of some id.
    #[inline(always)]
    pub fn check_changed(&mut self, old: &State, current: &State, hint: &mut Hint) -> Result<(), Mismatch> {
        if !old.same_callsites(current) {
            return Err(Mismatch::Elsewhere);
        }
        self.ids.reset();
        self.check_changed_cells(&old.top, &current.top).map_err(Mismatch::Top)?;
        let agrees = old.top.call.callback_depth <= current.top.call.callback_depth
            && (!(old.has_extras() | current.has_extras()) || self.extras_agree(old, current, hint))
            && !(self.ids.renames()
                && self.target.has(Feature::MapsEveryId)
                && self.is_kept_id_renamed(old, current));
        if agrees { Ok(()) } else { Err(Mismatch::Elsewhere) }
    }

    #[inline(never)]
    fn extras_agree(&mut self, old: &State, current: &State, hint: &mut Hint) -> bool {
        (0..).map(FrameIdx).zip(old.callers().iter().zip(current.callers())).all(|(frame, (ours, theirs))| {
            if !self.target.has(Feature::MapsEveryId) {
                self.ids.reset();
            }
            ours.call.callback_depth <= theirs.call.callback_depth
                && self
                    .check_changed_cells(ours, theirs)
                    .map_err(|cell| hint.suggest(Place { frame, cell }))
                    .is_ok()
        }) && self.rest_agrees(old, current)
    }

    #[inline(always)]
    fn check_changed_cells(&mut self, old: &Frame, current: &Frame) -> Result<(), Cell> {
        for reg in regs_in(old.read.regs & !old.regs_equal_to(current)) {
            if !self.covers(old.reg(reg), current.reg(reg), old.precise.regs >> reg.index() & 1 != 0) {
                return Err(Cell::Reg(reg));
            }
        }
        if old.stack.is_copy_of(&current.stack) {
            return Ok(());
        }
        let mut live = slots_in(old.read.slots);
        while let Some(slot) = live.find(|&slot| old.slot(slot) != current.slot(slot)) {
            if !self.covers_slot(old, current, slot) {
                return Err(Cell::Slot(slot));
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn is_kept_id_renamed(&self, old: &State, current: &State) -> bool {
        self.is_kept_id_renamed_in(&old.top, &current.top)
            || old
                .callers()
                .iter()
                .zip(current.callers())
                .any(|(ours, theirs)| self.is_kept_id_renamed_in(ours, theirs))
    }

    #[inline(never)]
    fn is_kept_id_renamed_in(&self, old: &Frame, current: &Frame) -> bool {
        let regs =
            old.select(CellSet::of_regs(old.read.regs & old.regs_equal_to(current)), Class::WITH_ID).regs;
        regs_in(regs).any(|reg| self.is_renamed(old, Cell::Reg(reg)))
            || slots_in(old.read.slots & old.stack.with_ids() & current.stack.with_ids()).any(|slot| {
                old.slot(slot).value == current.slot(slot).value && self.is_renamed(old, Cell::Slot(slot))
            })
    }

    /// Whether some id that comparing this cell with itself would match stands for another.
    #[inline(always)]
    fn is_renamed(&self, old: &Frame, cell: Cell) -> bool {
        let (handle, ids) = (old.get(cell), &*self.ids);
        let value = || &self.values[handle];
        match cell {
            Cell::Slot(slot) if !old.slot(slot).bytes.is_spill() => {
                let maps_id = self.target.has(Feature::ReferencesHaveParents);
                old.slot(slot).bytes.is_special()
                    && (ids.is_renamed(value().ref_id) || maps_id && ids.is_renamed(value().id))
            }
            _ if handle.is_pointer() => {
                ids.is_renamed(value().id)
                    || ids.is_renamed(value().ref_id)
                    || self.target.has(Feature::FoldsPointerOffsets) && ids.is_renamed(value().map_uid())
            }
            _ if !old.precise.has(cell) => false,
            _ => {
                let id = value().id;
                let has_base = id.is_shifted() && self.target.has(Feature::UnlinkedScalarCoversLinked);
                ids.is_renamed(id) || has_base && ids.is_renamed(id.unshifted())
            }
        }
    }

    /// Whether one cell alone shows that `old` does not cover `current`. It had failed a check before.
    #[inline(always)]
    pub fn is_ruled_out_by(&mut self, cell: Cell, old: &Frame, current: &Frame) -> bool {
        self.ids.reset();
        !self.covers_cell(cell, old, current)
    }

    #[inline(always)]
    fn covers_cell(&mut self, cell: Cell, old: &Frame, current: &Frame) -> bool {
        match cell {
            Cell::Reg(reg) => self.covers(old.reg(reg), current.reg(reg), old.precise.regs & bit(reg) != 0),
            Cell::Slot(slot) => self.covers_slot(old, current, slot),
        }
    }

    #[inline(always)]
    pub fn check_whole(&mut self, old: &State, current: &State, scope: Scope<'_>) -> Result<(), Mismatch> {
        if !old.same_callsites(current) {
            return Err(Mismatch::Elsewhere);
        }
        self.ids.reset();
        self.check_whole_frame(&old.top, &current.top, scope).map_err(Mismatch::Top)?;
        let mut callers = old.frame_indices().zip(old.callers().iter().zip(current.callers()));
        let agrees = callers.all(|(index, (ours, theirs))| {
            let scope = Scope { at: old.position_of(index, scope.at), ..scope };
            ours.call.callback_depth <= theirs.call.callback_depth
                && self.check_whole_frame(ours, theirs, scope).is_ok()
        }) && old.top.call.callback_depth <= current.top.call.callback_depth
            && self.rest_agrees(old, current);
        if agrees { Ok(()) } else { Err(Mismatch::Elsewhere) }
    }

    #[inline(never)]
    fn check_whole_frame(&mut self, old: &Frame, current: &Frame, scope: Scope<'_>) -> Result<(), Cell> {
        let kept =
            if scope.is_cleaned { old.read | CellSet::of_regs(bit(bpfv_isa::Reg::FP)) } else { CellSet::ALL };
        // A value without ids covers itself.
        let settled = kept.regs
            & old.regs_equal_to(current)
            & !old.select(CellSet::of_regs(kept.regs), Class::WITH_ID).regs;
        for reg in regs_in(scope.flow.map_or(CellSet::ALL.regs, |flow| flow.live_before(scope.at)) & !settled)
        {
            let ours = if kept.regs & bit(reg) != 0 { old.reg(reg) } else { ValueId::NOT_INIT };
            if !self.covers(ours, current.reg(reg), true) {
                return Err(Cell::Reg(reg));
            }
        }
        if self.strictness == Strictness::Within && self.target.has(Feature::LoopsCoverUnwrittenCells) {
            let is_erased = self.target.has(Feature::PrecomputesStackLiveness) || scope.is_cleaned;
            let mut is_covered = |&slot: &SlotIdx| self.covers_unlike_slot(old, current, slot, true);
            return slots_in(if is_erased { old.read.slots } else { old.stack.used_slots() })
                .find(|slot| !is_covered(slot))
                .map_or(Ok(()), |slot| Err(Cell::Slot(slot)));
        }
        if old.stack.depth() > current.stack.depth() {
            return Err(Cell::Slot(SlotIdx(current.stack.depth())));
        }
        for index in (0..old.stack.depth()).map(SlotIdx) {
            let (ours, theirs) = (
                if kept.slots & index.bit() != 0 { old.slot(index) } else { Slot::INVALID },
                current.slot(index),
            );
            if ours == theirs && !ours.value.has_id() {
                continue;
            } else if ours.bytes.with_erased_as_invalid() != theirs.bytes.with_erased_as_invalid()
                || ours.bytes.is_special() && !self.covers_contents(ours, theirs, true)
            {
                return Err(Cell::Slot(index));
            }
        }
        Ok(())
    }
}
