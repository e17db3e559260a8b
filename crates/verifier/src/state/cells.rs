//! Names for the registers and stack slots of a frame, and sets of them as bit masks.

use std::num::NonZeroU32;
use std::ops::{BitAnd, BitAndAssign, BitOr, BitOrAssign, Not};

use bpfv_isa::Reg;

use super::FrameIdx;
use crate::target::capacity::{LINKED_SCALARS, STACK_SLOTS};

/// An eight-byte stack slot. Slot 0 is `fp-8` and slot 63 is `fp-512`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct SlotIdx(pub u8);

impl SlotIdx {
    /// The slot of the byte at `off` from the frame pointer, which must be within the stack.
    pub fn at(off: i32) -> SlotIdx {
        SlotIdx((!off >> 3) as u8)
    }

    /// The offset of the slot's lowest byte.
    pub fn offset(self) -> i32 {
        -8 * (i32::from(self.0) + 1)
    }

    pub fn index(self) -> usize {
        usize::from(self.0) % STACK_SLOTS
    }

    pub fn bit(self) -> u64 {
        1 << self.index()
    }
}

/// Somewhere in a frame that holds a value: a register or a stack slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cell {
    Reg(Reg),
    Slot(SlotIdx),
}

/// A cell of some frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Place {
    pub frame: FrameIdx,
    pub cell: Cell,
}

/// The copies of the scalars that a comparison refined.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linked {
    len: u8,
    places: [Place; LINKED_SCALARS],
}

impl Default for Linked {
    fn default() -> Linked {
        Linked { len: 0, places: [Place { frame: FrameIdx(0), cell: Cell::Reg(Reg::R0) }; LINKED_SCALARS] }
    }
}

impl Linked {
    /// Adds a place, and says whether there was room within the `limit`.
    pub fn push(&mut self, place: Place, limit: usize) -> bool {
        let Some(free) = self.places.get_mut(usize::from(self.len)).filter(|_| usize::from(self.len) < limit)
        else {
            return false;
        };
        *free = place;
        self.len += 1;
        true
    }

    /// Those in one frame, and whether they are all.
    #[inline(always)]
    pub fn cells_of(&self, frame: FrameIdx) -> (CellSet, bool) {
        self.places().iter().fold((CellSet::EMPTY, true), |(cells, are_all), place| {
            match place.frame == frame {
                true => (cells | place.cell.into(), are_all),
                false => (cells, false),
            }
        })
    }

    pub fn places(&self) -> &[Place] {
        &self.places[..self.len.into()]
    }
}

/// A set of one frame's cells.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct CellSet {
    pub slots: u64,
    /// Sixteen bits would do, but a processor stalls where those are stored and thirty-two are then loaded.
    pub regs: u32,
}

/// A register as a bit of [`CellSet::regs`].
#[inline]
pub(crate) const fn bit(reg: Reg) -> u32 {
    1 << reg.number()
}

/// `r1` to `r5`.
pub(crate) const ARGUMENTS: u32 = 0b11_1110;
/// `r0` to `r5`.
pub(crate) const CALLER_SAVED: u32 = 0b11_1111;
/// `r0` to `r9`.
pub(crate) const WRITABLE: u32 = 0b11_1111_1111;

impl CellSet {
    pub const EMPTY: CellSet = CellSet { slots: 0, regs: 0 };
    pub const ALL: CellSet = CellSet { slots: u64::MAX, regs: WRITABLE | bit(Reg::FP) };

    pub const fn of_regs(regs: u32) -> CellSet {
        CellSet { slots: 0, regs }
    }

    pub const fn of_slots(slots: u64) -> CellSet {
        CellSet { slots, regs: 0 }
    }

    pub fn is_empty(self) -> bool {
        self.slots | u64::from(self.regs) == 0
    }

    #[inline(always)]
    pub fn meets(self, other: CellSet) -> bool {
        self.slots & other.slots != 0 || self.regs & other.regs != 0
    }

    pub fn has(self, cell: Cell) -> bool {
        !(self & cell.into()).is_empty()
    }

    /// The registers and then the slots, each in ascending order.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = Cell> {
        let (mut regs, mut slots) = (regs_in(self.regs), slots_in(self.slots));
        std::iter::from_fn(move || regs.next().map(Cell::Reg).or_else(|| slots.next().map(Cell::Slot)))
    }
}

#[inline]
pub(crate) fn regs_in(mask: u32) -> impl Iterator<Item = Reg> {
    let mut mask = mask & CellSet::ALL.regs;
    std::iter::from_fn(move || {
        let reg = Reg::new(NonZeroU32::new(mask)?.trailing_zeros() as u8)?;
        mask &= mask - 1;
        Some(reg)
    })
}

#[inline]
pub(crate) fn slots_in(mut mask: u64) -> impl Iterator<Item = SlotIdx> {
    std::iter::from_fn(move || {
        let slot = (mask != 0).then(|| SlotIdx(mask.trailing_zeros() as u8))?;
        mask &= mask - 1;
        Some(slot)
    })
}

impl From<Cell> for CellSet {
    fn from(cell: Cell) -> CellSet {
        match cell {
            Cell::Reg(reg) => CellSet::of_regs(bit(reg)),
            Cell::Slot(slot) => CellSet::of_slots(slot.bit()),
        }
    }
}

impl BitOr for CellSet {
    type Output = CellSet;

    fn bitor(self, other: CellSet) -> CellSet {
        CellSet { slots: self.slots | other.slots, regs: self.regs | other.regs }
    }
}

impl BitAnd for CellSet {
    type Output = CellSet;

    fn bitand(self, other: CellSet) -> CellSet {
        CellSet { slots: self.slots & other.slots, regs: self.regs & other.regs }
    }
}

impl Not for CellSet {
    type Output = CellSet;

    fn not(self) -> CellSet {
        CellSet { slots: !self.slots, regs: !self.regs }
    }
}

impl BitOrAssign for CellSet {
    fn bitor_assign(&mut self, other: CellSet) {
        *self = *self | other;
    }
}

impl BitAndAssign for CellSet {
    fn bitand_assign(&mut self, other: CellSet) {
        *self = *self & other;
    }
}
