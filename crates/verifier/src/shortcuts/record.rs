//! What a rule has used of the view while it checked one instruction.

use std::cell::Cell;
use std::ops::Not;

use bpfv_isa::Reg;

use crate::state::bit;

/// Three masks of registers, and a flag. A rule adds to it even where it only looks.
#[derive(Default)]
#[repr(align(8))]
pub(crate) struct Record {
    uses: Cell<Uses>,
    written: Cell<u16>,
    /// 1 or 0. It leaves no padding, so one store clears the record.
    opaque: Cell<u16>,
}

/// The registers that were looked at, and those that were marked as read.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Uses(u32);

/// A note in the history, for backtracking to find, is like a write to one more register.
const NOTED: u32 = 1 << 15;

impl Uses {
    pub const NONE: Uses = Uses(0);
    /// It looked at what some of the registers that it read hold, but not at the ids of scalars.
    pub const NUMBERS: Uses = Uses(1 << 15);

    /// It looked at what these registers hold.
    pub const fn seen(regs: u32) -> Uses {
        Uses(regs)
    }

    /// It marked these registers as read, which shows no more than that they hold something.
    pub const fn read(regs: u32) -> Uses {
        Uses(regs << 16)
    }

    pub const fn seen_and_read(regs: u32) -> Uses {
        Uses(regs * 0x1_0001)
    }

    /// The same for one register. A table is quicker than a shift, which x86 does only by one register.
    #[inline(always)]
    pub fn of_source(reg: Reg) -> Uses {
        const EACH: [Uses; 11] = {
            let (mut each, mut number) = ([Uses::NONE; 11], 0);
            while number < each.len() {
                each[number] = Uses::seen_and_read(1 << number);
                number += 1;
            }
            each
        };
        EACH[reg.index()]
    }

    pub fn seen_regs(self) -> u32 {
        self.0 & 0x7fff
    }

    pub const fn and(self, other: Uses) -> Uses {
        Uses(self.0 | other.0)
    }

    /// Whether it cannot have told apart two values of one class in this register.
    #[inline(always)]
    pub(super) fn overlooks(self, reg: Reg) -> bool {
        self.0 & (bit(reg) | Uses::NUMBERS.0) == 0
    }

    /// Whether it cannot have told apart two scalars that differ in their ids alone.
    #[inline(always)]
    pub(super) fn are_of_numbers(self) -> bool {
        self.0 as u16 == Uses::NUMBERS.0 as u16
    }

    pub(super) fn read_regs(self) -> u32 {
        self.0 >> 16
    }

    #[inline(always)]
    pub(super) fn meets(self, other: Uses) -> bool {
        self.0 & other.0 != 0
    }
}

impl Not for Uses {
    type Output = Uses;

    fn not(self) -> Uses {
        Uses(!self.0)
    }
}

impl Record {
    #[inline(always)]
    pub fn add(&self, uses: Uses) {
        self.uses.update(|so_far| so_far.and(uses));
    }

    #[inline(always)]
    pub fn add_writes(&self, regs: u32) {
        self.written.update(|so_far| so_far | regs as u16);
    }

    /// It used or changed something that the masks cannot tell: the stack, what is held, an id, another path.
    #[inline(always)]
    pub fn add_other(&self) {
        self.opaque.set(1);
    }

    /// It left a note in the history.
    #[inline(always)]
    pub fn add_note(&self) {
        self.add_other();
        self.add_writes(NOTED);
    }

    #[inline(always)]
    pub(super) fn uses(&self) -> Uses {
        self.uses.get()
    }

    /// The highest bit stands for a note.
    #[inline(always)]
    pub fn written(&self) -> u32 {
        self.written.get().into()
    }

    pub fn read_or_written(&self) -> u32 {
        self.uses().read_regs() | self.written()
    }

    #[inline(always)]
    pub(super) fn is_opaque(&self) -> bool {
        self.opaque.get() != 0
    }
}
