//! What is known of the registers and the stack at one instruction.

use std::ops::Range;

use super::frames::Row;
use super::listing::Reg;
use crate::arch::CONVENTION;

/// With a whole word in each variant, it is passed in two registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value {
    Unknown,
    Number(i64),
    /// The stack pointer that the function was entered with, plus this, which fits 32 bits.
    Stack(i64),
    /// Some other address in its frame.
    Frame,
    /// This address in the module, perhaps with an index added.
    Address(usize),
    /// The upper bits of one.
    Page(usize),
    /// The word that the module has at this address, perhaps with an offset added.
    Loaded(usize),
    /// Derived from these of the arguments, a bit for each.
    Arguments(u64),
    ReturnAddress,
    /// Read from the frame, from a place that may be the return address's.
    Reloaded,
}

impl Value {
    /// `Stack(offset)`, so many bytes on.
    #[inline(always)]
    pub fn stack(offset: i64, bytes: i64) -> Self {
        let sum = i32::try_from(bytes).ok().and_then(|bytes| (offset as i32).checked_add(bytes));
        sum.map_or(Self::Frame, |sum| Self::Stack(sum.into()))
    }

    /// The sum. If one of the two is a pointer, the result points into the same thing.
    #[inline(always)]
    pub fn plus(self, other: Self) -> Self {
        use Value::*;
        match if let Number(_) = self { (other, self) } else { (self, other) } {
            (Number(a), Number(b)) => Number(a.wrapping_add(b)),
            (Stack(offset), Number(n)) => Self::stack(offset, n),
            (Address(address) | Page(address), Number(n)) => Address(address.wrapping_add_signed(n as isize)),
            (same @ (ReturnAddress | Reloaded), Number(0)) => same,
            (Stack(_) | Frame, _) | (_, Stack(_) | Frame) => Frame,
            (pointer @ Address(_), _) | (_, pointer @ Address(_)) => pointer,
            (Arguments(a), Arguments(b)) => Arguments(a | b),
            (pointer @ (Loaded(_) | Arguments(_)), _) | (_, pointer @ (Loaded(_) | Arguments(_))) => pointer,
            _ => Unknown,
        }
    }
}

const SPILLS: usize = 12;

#[derive(Clone, Copy)]
pub(super) struct State {
    registers: [Value; CONVENTION.registers],
    /// The pointers that were last stored in the frame, by offset, the newest first.
    spills: [Value; SPILLS],
    spill_offsets: [i32; SPILLS],
    /// Where the return address is on the stack.
    pub return_slot: Option<i32>,
    /// The words below the first stack pointer that have been written on the way here, a bit for each.
    pub written: u64,
    /// Whether a call lies on the way here.
    pub has_called: bool,
    /// Whether nothing is known to lead here, so that this may not even be code.
    pub is_guess: bool,
}

impl State {
    pub fn guess() -> Self {
        Self {
            registers: [Value::Unknown; CONVENTION.registers],
            spills: [Value::Unknown; SPILLS],
            spill_offsets: [0; SPILLS],
            return_slot: None,
            written: 0,
            has_called: false,
            is_guess: true,
        }
    }

    /// As a call leaves it.
    pub fn called() -> Self {
        let mut state = Self { is_guess: false, ..Self::guess() };
        state.set(CONVENTION.stack_pointer, Value::Stack(0));
        CONVENTION.arguments.iter().zip(0..).for_each(|(&it, n)| state.set(it, Value::Arguments(1 << n)));
        match CONVENTION.link {
            Some(link) => state.set(link, Value::ReturnAddress),
            None => state.return_slot = Some(0),
        }
        state
    }

    /// As far as `row` describes it.
    pub fn described(row: Row) -> Self {
        let mut state = Self { is_guess: false, ..Self::guess() };
        state.set(CONVENTION.stack_pointer, Value::Frame);
        state.adopt(row);
        state
    }

    /// The same frame, with nothing else known.
    pub fn only_stack(&self) -> Self {
        let is_kept = |value: &Value| {
            matches!(value, Value::Stack(_) | Value::Frame | Value::ReturnAddress | Value::Reloaded)
        };
        let registers = self.registers.map(|value| Some(value).filter(is_kept).unwrap_or(Value::Unknown));
        Self { registers, spills: [Value::Unknown; SPILLS], spill_offsets: [0; SPILLS], ..*self }
    }

    /// Believes `row` over what was worked out.
    pub fn adopt(&mut self, row: Row) {
        if let Some((register, offset)) = row.anchor {
            self.set(register, Value::Stack(offset.into()));
        }
        self.return_slot = row.return_slot;
        if let (Some(link), None) = (CONVENTION.link, row.return_slot) {
            self.set(link, Value::ReturnAddress);
        }
    }

    pub fn get(&self, register: Reg) -> Value {
        self.registers[usize::from(register)]
    }

    pub fn set(&mut self, register: Reg, value: Value) {
        self.registers[usize::from(register)] = value;
    }

    /// The stack pointer's offset, if it is known.
    pub fn depth(&self) -> Option<i32> {
        if let Value::Stack(offset) = self.get(CONVENTION.stack_pointer) { Some(offset as i32) } else { None }
    }

    /// The position of the spill at `offset`. All are compared at once.
    #[inline(always)]
    fn spill_at(&self, offset: i32) -> Option<usize> {
        let is_there = self.spill_offsets.iter().fold(false, |is, &at| is | (at == offset));
        is_there.then(|| self.spill_offsets.iter().position(|&at| at == offset))?
    }

    #[inline(always)]
    pub fn spilled(&self, offset: i32) -> Value {
        self.spill_at(offset).map_or(Value::Unknown, |position| self.spills[position])
    }

    #[inline(always)]
    pub fn spill(&mut self, offset: i32, value: Value) {
        let value = if let Value::Number(_) = value { Value::Unknown } else { value };
        match self.spill_at(offset) {
            Some(position) => self.spills[position] = value,
            None if value == Value::Unknown => {}
            None => {
                self.spills.copy_within(..SPILLS - 1, 1);
                self.spill_offsets.copy_within(..SPILLS - 1, 1);
                (self.spills[0], self.spill_offsets[0]) = (value, offset);
            }
        }
    }

    /// Forgets the words that lie wholly in `offsets`.
    pub fn forget_spills(&mut self, offsets: Range<i64>) {
        for (spill, at) in self.spills.iter_mut().zip(self.spill_offsets.map(i64::from)) {
            if offsets.start <= at && at + 8 <= offsets.end {
                *spill = Value::Unknown;
            }
        }
    }

    /// Does what a call does that returns to `address`.
    pub fn push_return_address(&mut self, address: usize) {
        let pushed = Value::Number((-CONVENTION.pushed_by_call()).into());
        self.set(CONVENTION.stack_pointer, self.get(CONVENTION.stack_pointer).plus(pushed));
        match (CONVENTION.link, self.depth()) {
            (Some(link), _) => self.set(link, Value::Address(address)),
            (None, Some(depth)) => self.spill(depth, Value::Address(address)),
            (None, None) => {}
        }
    }

    pub fn after_call(&mut self) {
        let kept = CONVENTION.callee_saved | 1 << CONVENTION.stack_pointer;
        let lost = self.registers.iter_mut().zip(0..).filter(|(_, register)| kept >> register & 1 == 0);
        lost.for_each(|(value, _)| *value = Value::Unknown);
        // The callee may have moved a pointer to a buffer in the frame, as a small vector does when it grows.
        self.spills
            .iter_mut()
            .filter(|spill| matches!(spill, Value::Stack(_)))
            .for_each(|spill| *spill = Value::Frame);
        self.has_called = true;
    }
}
