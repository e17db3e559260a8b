//! What is known of the registers and the stack at one instruction.

use super::frames::Row;
use super::listing::Reg;
use super::spills::Spills;
use super::value::{Value, Values, kind};
use crate::arch::CONVENTION;

/// Two places after the registers, which spare a sketch its conditions. One holds the number 0, and one is never read.
pub(super) const ZERO: Reg = CONVENTION.registers as Reg;
pub(super) const NOWHERE: Reg = ZERO + 1;

#[derive(Clone, Copy)]
pub(super) struct State {
    pub registers: Values<{ CONVENTION.registers + 2 }>,
    pub spills: Spills,
    /// Where the return address is on the stack.
    pub return_slot: Option<i32>,
    /// The words below the first stack pointer that have been written on the way here, a bit for each.
    pub written: u64,
    /// Whether a call lies on the way here.
    pub has_called: bool,
    /// Whether nothing is known to lead here, so that this may not even be code.
    pub is_guess: bool,
    /// Whether it may hold a pointer that a partial walk is after.
    pub is_after_source: bool,
}

impl State {
    pub fn guess() -> Self {
        let mut registers = Values::UNKNOWN;
        registers.set(ZERO.into(), Value::Number(0));
        Self {
            registers,
            spills: Spills::NONE,
            return_slot: None,
            written: 0,
            has_called: false,
            is_guess: true,
            is_after_source: false,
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
        let mut state = Self { spills: Spills::NONE, ..*self };
        for kind in &mut state.registers.kinds[..CONVENTION.registers] {
            if !matches!(*kind, kind::STACK | kind::FRAME | kind::RETURN_ADDRESS | kind::RELOADED) {
                *kind = kind::UNKNOWN;
            }
        }
        state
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

    #[inline(always)]
    pub fn get(&self, register: Reg) -> Value {
        self.registers.get(register.into())
    }

    #[inline(always)]
    pub fn set(&mut self, register: Reg, value: Value) {
        self.registers.set(register.into(), value);
    }

    /// The stack pointer's offset, if it is known.
    #[inline(always)]
    pub fn depth(&self) -> Option<i32> {
        let (Values { kinds, words }, at) = (&self.registers, usize::from(CONVENTION.stack_pointer));
        (kinds[at] == kind::STACK).then_some(words[at] as i32)
    }

    /// Whether any register or spill points into a module.
    #[inline(always)]
    pub fn has_pointers(&self) -> bool {
        self.registers.has_pointers() | self.spills.values.has_pointers()
    }

    /// Does what a call does that returns to `address`.
    pub fn push_return_address(&mut self, address: usize) {
        let pushed = Value::Number((-CONVENTION.pushed_by_call()).into());
        self.set(CONVENTION.stack_pointer, self.get(CONVENTION.stack_pointer).plus(pushed));
        match (CONVENTION.link, self.depth()) {
            (Some(link), _) => self.set(link, Value::Address(address)),
            (None, Some(depth)) => self.spills.set(depth, Value::Address(address)),
            (None, None) => {}
        }
    }

    pub fn after_call(&mut self) {
        let kept = CONVENTION.callee_saved | 1 << CONVENTION.stack_pointer;
        for (kind, register) in self.registers.kinds[..CONVENTION.registers].iter_mut().zip(0..) {
            *kind = if kept >> register & 1 == 1 { *kind } else { kind::UNKNOWN };
        }
        self.spills.after_call();
        self.has_called = true;
    }
}
