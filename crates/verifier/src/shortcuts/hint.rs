//! A hint is a cheap filter before a comparison. The cell that told a checkpoint from one path mostly tells
//! it from the next, and the summary of that cell fits in the checkpoint's header.
//!
//! A hint must hold for whatever comparison its checkpoint calls for, so it is dropped when that
//! changes: when the checkpoint is finished, and when it is cleaned. Compacting the pool drops it too.

use bpfv_isa::Reg;

use crate::state::{ByteSet, Bytes, Cell, Frame, Id, Kind, Place, Pool, SlotIdx, Type, Value, ValueId};
use crate::target::{Feature, Target};

/// What a cell of the running frame has to satisfy to be covered.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub(crate) enum Hint {
    None,
    /// A scalar's unsigned bounds.
    ScalarInReg(Reg, Range),
    ScalarInSlot(SlotIdx, Range),
    PointerInReg(Reg, Pointer),
    PointerInSlot(SlotIdx, Pointer),
    /// A pointer whose offset is folded and variable.
    Offsets(Cell, Offsets),
    /// A pointer to something else, by its [digest](crate::state::Pointee::digest).
    Target(Cell, u32),
    /// A value that differs in a way that its summary does not show. It is kept by its handle.
    Value(Cell, ValueId),
    /// A live slot, and what its bytes are.
    Bytes(SlotIdx, Bytes),
    /// A live cell that has no summary, or is a caller's, and is compared before the others.
    First(Place),
    /// In an open checkpoint of a loop that has to make progress, a register whose change shows that.
    Progress(Reg, Fingerprint),
}

/// What mostly changes in a value from one round of a loop to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fingerprint {
    off: i32,
    id: Id,
    range: Range,
}

impl Fingerprint {
    #[inline(always)]
    fn excludes(&self, value: &Value) -> bool {
        value.bounds.umin() != self.range.0
            || value.off != self.off
            || value.id != self.id
            || value.bounds.umax() != self.range.1
    }
}

/// The summary of a pointer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pointer {
    ty: Type,
    off: i32,
    /// The least that must be readable of a packet.
    proved: i32,
    range: Range,
}

impl Pointer {
    #[inline(always)]
    fn of(value: &Value) -> Pointer {
        Pointer { ty: value.ty, off: value.off, proved: value.packet_range(), range: Range::of(value) }
    }

    #[inline(always)]
    fn excludes(&self, value: &Value) -> bool {
        value.off != self.off
            || value.ty != self.ty
            || self.range.excludes(value)
            || value.packet_range() < self.proved
    }
}

/// Where a pointer may point, in a kernel that has one offset for each.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Offsets {
    ty: Type,
    proved: i32,
    least: u32,
    /// The most that the least offset of a covered pointer may be.
    latest_start: u32,
    most: u32,
}

impl Offsets {
    #[inline(never)]
    fn of(value: &Value, target: &Target) -> Option<Offsets> {
        let (least, most) = Offsets::ends(value);
        let (least, most) = (u32::try_from(least).ok()?, u32::try_from(most).ok()?);
        let keeps_start = value.ty.is_packet() && value.id.is_some() && target.has(Feature::CircularBounds);
        let latest_start = if keeps_start { least } else { most };
        (!value.is_scalar() && !value.ty.is(Kind::Arena) && !value.bounds.has_gap()).then_some(Offsets {
            ty: value.ty,
            proved: value.packet_range(),
            least,
            latest_start,
            most,
        })
    }

    /// One part of a folded offset is always zero.
    #[inline(always)]
    fn ends(value: &Value) -> (u64, u64) {
        let moved = |end: u64| end.wrapping_add_signed(value.off.into());
        (moved(value.bounds.umin()), moved(value.bounds.umax()))
    }

    #[inline(always)]
    fn excludes(&self, value: &Value) -> bool {
        let (least, most) = Offsets::ends(value);
        !(self.least.into()..=self.latest_start.into()).contains(&least)
            || most > self.most.into()
            || value.ty != self.ty
            || value.packet_range() < self.proved
    }
}

/// The unsigned bounds of a scalar, or of a pointer's variable offset.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range(u64, u64);

impl Range {
    #[inline(always)]
    fn of(value: &Value) -> Range {
        Range(value.bounds.umin(), value.bounds.umax())
    }

    #[inline(always)]
    fn excludes(&self, value: &Value) -> bool {
        value.bounds.umin() < self.0 || value.bounds.umax() > self.1
    }

    /// A slot without a value may be compared as an unknown scalar, and has the bounds of one.
    #[inline(always)]
    fn excludes_scalar(&self, handle: ValueId, values: &Pool) -> bool {
        self.excludes(&values[handle]) || handle.is_pointer()
    }
}

impl Hint {
    /// What to try first from now on, given that a comparison by the marks failed in a cell of the running frame.
    #[inline(always)]
    pub fn after_mismatch(
        cell: Cell,
        old: &Frame,
        current: &Frame,
        values: &Pool,
        target: &Target,
    ) -> Option<Hint> {
        let (handle, is_precise) = match cell {
            Cell::Reg(reg) => (old.reg(reg), old.precise.has(cell)),
            Cell::Slot(slot) => match old.slot(slot).bytes {
                bytes if cannot_cover(bytes, current.slot(slot).bytes) => {
                    return Some(Hint::Bytes(slot, bytes));
                }
                bytes if bytes.is_spill() => (old.slot(slot).value, old.precise.has(cell)),
                _ => return None,
            },
        };
        let handle = if handle.is_scalar() && !is_precise { ValueId::UNKNOWN } else { handle };
        Hint::summary(cell, handle, current, values, target)
    }

    /// The same after a comparison that took every cell to be live and precise.
    pub fn after_difference(
        cell: Cell,
        old: &Frame,
        current: &Frame,
        values: &Pool,
        target: &Target,
    ) -> Hint {
        let holds_value = !matches!(cell, Cell::Slot(slot) if !old.slot(slot).bytes.is_spill());
        Hint::summary(cell, old.get(cell), current, values, target)
            .filter(|_| holds_value)
            .unwrap_or(Hint::None)
    }

    /// A comparison has failed in a caller's cell. That is tried first, unless there is a hint already.
    #[inline(always)]
    pub fn suggest(&mut self, place: Place) {
        if let Hint::None = self {
            *self = Hint::First(place);
        }
    }

    /// For a checkpoint in which `reg` holds `old`.
    #[inline(always)]
    pub fn of_progress(reg: Reg, old: &Value) -> Hint {
        Hint::Progress(reg, Fingerprint { off: old.off, id: old.id, range: Range::of(old) })
    }

    /// The summary of the value `old`, if that is enough to rule `current` out.
    #[inline(always)]
    fn summary(cell: Cell, old: ValueId, current: &Frame, values: &Pool, target: &Target) -> Option<Hint> {
        let (handle, value) = (current.get(cell), &values[old]);
        if target.has(Feature::FoldsPointerOffsets) && covers_other_shapes(value) {
            Offsets::of(value, target)
                .filter(|it| it.excludes(&values[handle]))
                .map(|it| Hint::Offsets(cell, it))
        } else if old.is_scalar() && Range::of(value).excludes_scalar(handle, values) {
            Some(match cell {
                Cell::Reg(reg) => Hint::ScalarInReg(reg, Range::of(value)),
                Cell::Slot(slot) => Hint::ScalarInSlot(slot, Range::of(value)),
            })
        } else if old.is_pointer() && Pointer::of(value).excludes(&values[handle]) {
            Some(match cell {
                Cell::Reg(reg) => Hint::PointerInReg(reg, Pointer::of(value)),
                Cell::Slot(slot) => Hint::PointerInSlot(slot, Pointer::of(value)),
            })
        } else if has_fixed_target(value)
            && old.is_pointer()
            && value.target.digest() != values[handle].target.digest()
        {
            Some(Hint::Target(cell, value.target.digest()))
        } else {
            (old != ValueId::NOT_INIT && differs(value, &values[handle])).then_some(Hint::Value(cell, old))
        }
    }

    #[inline(always)]
    pub fn rules_out(&self, current: &Frame, values: &Pool) -> bool {
        match self {
            Hint::ScalarInReg(reg, range) => range.excludes_scalar(current.reg(*reg), values),
            Hint::ScalarInSlot(slot, range) => range.excludes_scalar(current.slot(*slot).value, values),
            Hint::PointerInReg(reg, summary) => summary.excludes(&values[current.reg(*reg)]),
            Hint::PointerInSlot(slot, summary) => summary.excludes(&values[current.slot(*slot).value]),
            Hint::Offsets(cell, summary) => summary.excludes(&values[current.get(*cell)]),
            Hint::Target(cell, digest) => values[current.get(*cell)].target.digest() != *digest,
            Hint::Value(cell, old) => differs(&values[*old], &values[current.get(*cell)]),
            Hint::Bytes(slot, bytes) => cannot_cover(*bytes, current.slot(*slot).bytes),
            Hint::Progress(reg, print) => print.excludes(&values[current.reg(*reg)]),
            Hint::None | Hint::First(_) => false,
        }
    }
}

/// Whether a value can cover one whose fields look unlike its own, where offsets are folded and bounds are circular.
#[inline(never)]
fn covers_other_shapes(value: &Value) -> bool {
    value.bounds.has_gap()
        || !value.is_scalar() && (!value.bounds.bits.is_const() || value.map_uid().is_some())
}

#[inline(always)]
fn has_fixed_target(value: &Value) -> bool {
    !(value.is_scalar() || value.ty.is_packet())
}

/// Whether `old` cannot cover `current`, whatever their ids are.
#[inline(always)]
fn differs(old: &Value, current: &Value) -> bool {
    !old.bounds.contains(&current.bounds) || has_fixed_target(old) && points_elsewhere(old, current)
}

#[cold]
#[inline(never)]
fn points_elsewhere(old: &Value, current: &Value) -> bool {
    !old.target.same_bytes(current.target)
}

/// Whether two slots differ whatever their values are. A spill may cover bytes of which nothing is known.
#[inline(always)]
fn cannot_cover(old: Bytes, current: Bytes) -> bool {
    !(old.agrees_with(current, old.informative())
        || old.is_spill() && current.informative().and(ByteSet::LOWER).is_empty())
}
