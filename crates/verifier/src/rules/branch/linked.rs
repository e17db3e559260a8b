//! What a comparison teaches about one scalar is true of its copies too.

use bpfv_isa::Reg;

use super::Comparison;

use crate::rules::{Rules, Side, View};
use crate::state::{Cell, CellSet, Class, Contents, FrameIdx, Linked, Place, Value, ValueId};
use crate::target::{Feature, Target, Wording};

impl<V: View> Rules<'_, V> {
    /// Lists the operands' copies, for refining now and for backtracking later.
    pub(super) fn record_linked_scalars(&mut self, test: &Comparison) -> Linked {
        let linked = self.list_copies(test);
        if linked.places().len() > 1 {
            let skipped =
                if self.has(Feature::BacktrackingSkipsStackOperands) { self.stack_operands(test) } else { 0 };
            self.view.note_comparison(&linked, skipped);
        }
        linked
    }

    /// They are listed innermost frame first. Those beyond what the history can hold lose their link.
    #[doc(alias = "collect_linked_regs")]
    pub(super) fn list_copies(&mut self, test: &Comparison) -> Linked {
        let (mut linked, limit) = (Linked::default(), self.target.limits().linked_scalars);
        // The frame pointer, which is never a linked scalar, stands in for an immediate.
        for operand in [test.src_reg().unwrap_or(Reg::FP), test.dst] {
            if !self.view.handle(operand).is_linked_scalar() {
                continue;
            }
            let id = self.view.reg(operand).id.unshifted();
            if !id.is_some() {
                continue;
            }
            for frame in self.view.contents(Side::Here).frame_indices().rev() {
                let listed = if self.has(Feature::ListsOnlyLiveCopies) {
                    self.live_registers(frame)
                } else {
                    u32::MAX
                };
                let (here, mut surplus) = (self.view.contents(Side::Here), CellSet::EMPTY);
                here.for_each(frame, listed, Class::LINKED_SCALARS, |cell, scalar| {
                    if here.values[scalar].id.unshifted() == id && !linked.push(Place { frame, cell }, limit)
                    {
                        surplus |= cell.into();
                    }
                });
                if !surplus.is_empty() {
                    self.unlink_cells(frame, surplus);
                }
            }
        }
        linked
    }

    /// Those that the flow analysis takes for live in a frame, where that stands now.
    fn live_registers(&self, frame: FrameIdx) -> u32 {
        let callsite = (frame < self.view.top_index())
            .then(|| self.view.activation_of(FrameIdx(frame.0 + 1)).callsite());
        let at = callsite.flatten().unwrap_or(self.view.at());
        self.analysis.flow.as_ref().map_or(u32::MAX, |flow| flow.live_before(at))
    }

    #[cold]
    fn unlink_cells(&mut self, frame: FrameIdx, cells: CellSet) {
        for place in cells.iter().map(|cell| Place { frame, cell }) {
            let scalar = self.view.contents(Side::Here).get(place);
            let unlinked = self.unlinked(scalar);
            self.view.contents(Side::Here).set(place, unlinked);
        }
    }

    /// Carries the operands' new bounds to their copies, on both sides of the branch.
    #[doc(alias = "sync_linked_regs", alias = "find_equal_scalars")]
    pub(super) fn refine_copies(&mut self, test: &Comparison, linked: Option<&Linked>) {
        if linked.map_or(self.has(Feature::RecordsLinkedScalars), |linked| linked.places().len() < 2) {
            return;
        }
        if let Some(linked) = linked.filter(|_| self.says(Wording::ShowsRefinedCopies)) {
            for &place in linked.places() {
                match place.cell {
                    // One that was listed twice may have lost its link the second time.
                    _ if !self.view.contents(Side::Here).get(place).is_linked_scalar() => {}
                    Cell::Reg(reg) => self.view.show_reg(reg),
                    Cell::Slot(slot) => self.view.show_slots(slot.bit()),
                }
            }
        }
        if let Some(src) = test.src_reg() {
            self.refine_copies_of(src, linked);
        }
        self.refine_copies_of(test.dst, linked);
    }

    #[inline(always)]
    fn refine_copies_of(&mut self, operand: Reg, linked: Option<&Linked>) {
        if self.view.handle(operand).is_linked_scalar() {
            refine_side(self.view.contents(Side::Here), operand, linked, &self.target);
            refine_side(self.view.contents(Side::Forked), operand, linked, &self.target);
        }
    }
}

#[inline(always)]
fn refine_side(mut contents: Contents<'_>, operand: Reg, linked: Option<&Linked>, target: &Target) {
    let known = contents.reg(operand);
    match linked {
        Some(linked) => refine_listed(&mut contents, operand, linked, target),
        None => refine_all(&mut contents, known, target),
    }
}

/// A kernel quirk: at first, this older search passed over spills of fewer than eight bytes.
fn refine_all(contents: &mut Contents<'_>, known: ValueId, target: &Target) {
    for frame in contents.frame_indices() {
        for cell in contents.select(frame, Class::LINKED_SCALARS).iter() {
            let is_narrow = matches!(cell, Cell::Slot(slot) if contents.bytes(frame, slot).spilled_len() < 8);
            if !is_narrow || target.has(Feature::SpillsEveryScalar) {
                refine_if_copy(contents, Place { frame, cell }, known, target);
            }
        }
    }
}

#[inline(always)]
fn refine_listed(contents: &mut Contents<'_>, operand: Reg, linked: &Linked, target: &Target) {
    let (own_place, known) =
        (Place { frame: contents.top_index(), cell: Cell::Reg(operand) }, contents.reg(operand));
    for &place in linked.places().iter().filter(|&&place| place != own_place) {
        refine_if_copy(contents, place, known, target);
    }
}

/// A copy may be left with contradictory bounds: the kernel does not reconcile what it adds here.
#[inline(always)]
fn refine_if_copy(contents: &mut Contents<'_>, place: Place, handle: ValueId, target: &Target) {
    let (known, copy) = (&contents.values[handle], &contents.values[contents.get(place)]);
    // Steps at different widths say nothing of each other.
    let width = copy.id.shift().or(known.id.shift());
    if copy.id.unshifted() != known.id.unshifted() || known.id.is_shifted() && known.id.shift() != width {
        return;
    }
    let refined = match width.filter(|_| copy.off != known.off) {
        None => handle,
        Some(width) => {
            let bounds = known.bounds.at_distance(i64::from(copy.off) - i64::from(known.off), width, target);
            let id = if target.has(Feature::RefinedCopiesKeepIds) { copy.id } else { known.id };
            contents.values.add(Value { bounds, id, off: copy.off, ..*known })
        }
    };
    contents.set(place, refined);
}
