//! A cheap filter before a comparison: the cell that told a checkpoint from one path mostly tells
//! it from the next, and the gist of that cell fits in the checkpoint's header.

use super::cover::Strictness;
use crate::state::{Bytes, Cell, Frame, Pool, SlotIdx, Type, ValueId};

#[derive(Clone, Copy, Debug)]
pub(super) enum Suspect {
    None,
    Gist(Gist),
    /// A live slot, and what its bytes are.
    Bytes(SlotIdx, Bytes),
    /// A live cell of the running frame that has to be compared in full.
    Cell(Cell),
}

/// What any value that a cell of the running frame covers has to satisfy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gist {
    cell: Cell,
    /// Whether this follows from the marks, and so holds in every kind of comparison.
    pub is_marked: bool,
    ty: Type,
    /// A pointer's fixed offset, and the least that must be proved of a packet.
    pointer: Option<(i32, i32)>,
    min: u64,
    max: u64,
}

impl Suspect {
    /// What to try first from now on, given that `old` and `current` differ in `cell`.
    pub fn after_mismatch(
        cell: Cell,
        old: &Frame,
        current: &Frame,
        values: &Pool,
        strictness: Strictness,
    ) -> Suspect {
        let (handle, is_marked) = (old.get(cell), strictness == Strictness::Marked);
        if let Cell::Slot(slot) = cell
            && is_marked
            && cannot_cover(old.slot(slot).bytes, current.slot(slot).bytes)
        {
            return Suspect::Bytes(slot, old.slot(slot).bytes);
        }
        let is_register = !matches!(cell, Cell::Slot(slot) if !old.slot(slot).bytes.is_spill());
        let is_any_scalar = is_marked && handle.is_scalar() && !old.precise.has(cell);
        let value = &values[if is_any_scalar { ValueId::UNKNOWN } else { handle }];
        let pointer = handle.is_pointer().then_some((value.off, value.packet_range()));
        let (min, max) = (value.bounds.umin(), value.bounds.umax());
        let gist = Suspect::Gist(Gist { cell, is_marked, ty: value.ty, pointer, min, max });
        if is_register && handle != ValueId::NOT_INIT && gist.rules_out(current, values, strictness) {
            gist
        } else if is_marked {
            Suspect::Cell(cell)
        } else {
            Suspect::None
        }
    }

    #[inline(always)]
    pub fn rules_out(&self, current: &Frame, values: &Pool, strictness: Strictness) -> bool {
        if let Suspect::Gist(gist) = self {
            !gist.admits(current, values) && (gist.is_marked || strictness != Strictness::Marked)
        } else {
            matches!(*self, Suspect::Bytes(slot, bytes) if cannot_cover(bytes, current.slot(slot).bytes))
        }
    }
}

impl Gist {
    #[inline(always)]
    pub fn admits(&self, frame: &Frame, values: &Pool) -> bool {
        // A slot without a value may be compared as an unknown scalar.
        let value = &values[frame.get(self.cell).or_unknown()];
        value.bounds.umin() >= self.min
            && value.bounds.umax() <= self.max
            && value.ty == self.ty
            && self.pointer.is_none_or(|(off, range)| value.off == off && value.packet_range() >= range)
    }
}

/// Whether two slots differ whatever their values are. A spill may cover bytes of which nothing is known.
#[inline(always)]
fn cannot_cover(old: Bytes, current: Bytes) -> bool {
    !(old.agrees_with(current, old.informative()) || old.is_spill() && current.informative().is_empty())
}
