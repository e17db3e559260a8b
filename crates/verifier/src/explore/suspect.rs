//! A cheap filter before a comparison: the cell that told a checkpoint from one path mostly tells
//! it from the next, and the gist of that cell fits in the checkpoint's header.

use super::cover::Strictness;
use crate::state::{Cell, Frame, Pool, Type, ValueId};

#[derive(Clone, Copy, Debug)]
pub(super) enum Suspect {
    None,
    Gist(Gist),
    /// A live cell of the running frame that has to be compared in full.
    Cell(Cell),
}

/// What any value that a cell of the running frame covers has to satisfy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Gist {
    cell: Cell,
    /// Whether this follows from the marks, and so holds in every kind of comparison.
    is_marked: bool,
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
        let Suspect::Gist(gist) = self else { return false };
        // A slot without a value may be compared as an unknown scalar.
        let value = &values[current.get(gist.cell).or_unknown()];
        let differs = value.bounds.umin() < gist.min
            || value.bounds.umax() > gist.max
            || value.ty != gist.ty
            || gist.pointer.is_some_and(|(off, range)| value.off != off || value.packet_range() < range);
        differs && (gist.is_marked || strictness != Strictness::Marked)
    }
}
