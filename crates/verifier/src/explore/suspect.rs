//! A cheap filter before a comparison: the cell that told a checkpoint from one path mostly tells
//! it from the next, and the gist of that cell fits in the checkpoint's header.
//!
//! A suspect must hold for whatever comparison its checkpoint calls for, so it is dropped when that
//! changes: when the checkpoint is finished, and when it is cleaned.

use crate::state::{Bytes, Cell, Frame, Pool, SlotIdx, Type, Value, ValueId};

/// What a cell of the running frame has to satisfy to be covered.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(super) enum Suspect {
    None,
    Scalar {
        probe: Probe,
        range: Range,
    },
    /// `proved` is the least that must be readable of a packet.
    Pointer {
        probe: Probe,
        ty: Type,
        off: i32,
        proved: i32,
        range: Range,
    },
    /// A live slot, and what its bytes are.
    Bytes(SlotIdx, Bytes),
    /// A live cell that has no gist, and is compared before the others.
    Cell(Cell),
}

/// A cell as one number: a register's own, or a slot's with a high bit.
#[derive(Clone, Copy, Debug)]
pub(super) struct Probe(u8);

impl Probe {
    #[inline(always)]
    fn of(cell: Cell) -> Probe {
        match cell {
            Cell::Reg(reg) => Probe(reg.number()),
            Cell::Slot(slot) => Probe(slot.0 | 0x80),
        }
    }

    #[inline(always)]
    fn read(self, frame: &Frame) -> ValueId {
        frame.regs.get(usize::from(self.0)).copied().unwrap_or_else(|| frame.slot(SlotIdx(self.0)).value)
    }
}

/// The unsigned bounds of a scalar, or of a pointer's variable offset.
#[derive(Clone, Copy, Debug)]
pub(super) struct Range(u64, u64);

impl Range {
    #[inline(always)]
    fn of(value: &Value) -> Range {
        Range(value.bounds.umin(), value.bounds.umax())
    }

    #[inline(always)]
    fn excludes(&self, value: &Value) -> bool {
        value.bounds.umin() < self.0 || value.bounds.umax() > self.1
    }
}

impl Suspect {
    /// What to try first from now on, given that a comparison by the marks failed in `cell`.
    #[inline(always)]
    pub fn after_mismatch(cell: Cell, old: &Frame, current: &Frame, values: &Pool) -> Suspect {
        let (handle, is_precise) = match cell {
            Cell::Reg(reg) => (old.reg(reg), old.precise.has(cell)),
            Cell::Slot(slot) => match old.slot(slot).bytes {
                bytes if cannot_cover(bytes, current.slot(slot).bytes) => return Suspect::Bytes(slot, bytes),
                bytes if bytes.is_spill() => (old.slot(slot).value, old.precise.has(cell)),
                _ => return Suspect::Cell(cell),
            },
        };
        let handle = if handle.is_scalar() && !is_precise { ValueId::UNKNOWN } else { handle };
        Suspect::gist(cell, handle, current, values).unwrap_or(Suspect::Cell(cell))
    }

    /// The same after a comparison that took every cell to be live and precise.
    pub fn after_difference(cell: Cell, old: &Frame, current: &Frame, values: &Pool) -> Suspect {
        let holds_value = !matches!(cell, Cell::Slot(slot) if !old.slot(slot).bytes.is_spill());
        Suspect::gist(cell, old.get(cell), current, values).filter(|_| holds_value).unwrap_or(Suspect::None)
    }

    /// The gist of the value `old`, if that is enough to rule `current` out.
    #[inline(always)]
    fn gist(cell: Cell, old: ValueId, current: &Frame, values: &Pool) -> Option<Suspect> {
        let (probe, value) = (Probe::of(cell), &values[old]);
        let (ty, off, range) = (value.ty, value.off, Range::of(value));
        let if_enough = |gist: Suspect| gist.rules_out(current, values).then_some(gist);
        if old.is_scalar() {
            if_enough(Suspect::Scalar { probe, range })
        } else if old.is_pointer() {
            if_enough(Suspect::Pointer { probe, ty, off, proved: value.packet_range(), range })
        } else {
            None
        }
    }

    #[inline(always)]
    pub fn rules_out(&self, current: &Frame, values: &Pool) -> bool {
        match self {
            // A slot without a value may be compared as an unknown scalar, and has the bounds of one.
            Suspect::Scalar { probe, range } => {
                let handle = probe.read(current);
                range.excludes(&values[handle]) || handle.is_pointer()
            }
            Suspect::Pointer { probe, ty, off, proved, range } => {
                let value = &values[probe.read(current)];
                value.off != *off
                    || value.ty != *ty
                    || range.excludes(value)
                    || value.packet_range() < *proved
            }
            Suspect::Bytes(slot, bytes) => cannot_cover(*bytes, current.slot(*slot).bytes),
            Suspect::None | Suspect::Cell(_) => false,
        }
    }
}

/// Whether two slots differ whatever their values are. A spill may cover bytes of which nothing is known.
#[inline(always)]
fn cannot_cover(old: Bytes, current: Bytes) -> bool {
    !(old.agrees_with(current, old.informative()) || old.is_spill() && current.informative().is_empty())
}
