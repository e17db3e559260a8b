//! A cheap filter before a comparison: the cell that told a checkpoint from one path mostly tells
//! it from the next, and its range fits in the checkpoint's header.

use super::cover::Strictness;
use crate::state::{Cell, Frame, Pool};

#[derive(Clone, Copy, Debug)]
pub(super) enum Suspect {
    None,
    /// A scalar of the running frame, which covers only unsigned ranges within this one.
    Range {
        cell: Cell,
        /// Whether it is live and precise, and so counts in every comparison.
        is_marked: bool,
        min: u64,
        max: u64,
    },
    /// A live cell of the running frame that has to be compared in full.
    Cell(Cell),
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
        let (ours, is_marked) = (old.get(cell), strictness == Strictness::Marked);
        let (min, max) = (values[ours].bounds.umin(), values[ours].bounds.umax());
        let range = Suspect::Range { cell, is_marked, min, max };
        if ours.is_scalar()
            && (!is_marked || old.precise.has(cell))
            && range.rules_out(current, values, strictness)
        {
            range
        } else if is_marked {
            Suspect::Cell(cell)
        } else {
            Suspect::None
        }
    }

    #[inline(always)]
    pub fn rules_out(&self, current: &Frame, values: &Pool, strictness: Strictness) -> bool {
        let &Suspect::Range { cell, is_marked, min, max } = self else { return false };
        // A slot that holds no value has the bounds of an unknown scalar, which is what it is compared as.
        let theirs = &values[current.get(cell)].bounds;
        (theirs.umin() < min || theirs.umax() > max) && (is_marked || strictness != Strictness::Marked)
    }
}
