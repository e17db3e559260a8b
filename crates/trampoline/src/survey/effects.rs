//! What one instruction does to the state, and what that shows about its function.

use super::Code;
use super::listing::{Effect, Flow, Observer, Operand, Reg, Regs, Sum, Target};
use super::state::State;
use super::summary::{Conduct, Destination, Passed, Pointers, Summary};
use super::value::Value;
use crate::arch::{CONVENTION, DWARF_REGISTERS, Insn};

/// A number beyond this is not the length of some code.
const LONGEST_CODE: i64 = 1 << 24;

/// A set of the one word that holds `offset`, if that is among the first 64.
fn word_bit(offset: i32) -> u64 {
    u32::try_from(offset >> 3).ok().and_then(|word| 1_u64.checked_shl(word)).unwrap_or(0)
}

fn end_of(start: usize, len: Value) -> Option<usize> {
    if let Value::Number(len @ 1..LONGEST_CODE) = len { Some(start + len as usize) } else { None }
}

/// Collects a function's summary.
pub(super) struct Step<'a> {
    code: &'a Code<'a>,
    pub conduct: Conduct,
    pointers: Pointers,
    /// Whether the module cannot be moved, so that a number may be an address.
    is_fixed: bool,
    /// Whether to note what is done with pointers that it is given.
    follows_arguments: bool,
    /// The code that it last read in a loop, and the registers in that address.
    indexed: Option<(usize, Regs)>,
    /// The register that the last instruction added to the stack pointer.
    shift: Option<Reg>,
}

/// A step, in the middle of an instruction.
struct Running<'a, 'b> {
    step: &'b mut Step<'a>,
    state: &'b mut State,
    insn: Insn<'b>,
    /// The register that the instruction before added to the stack pointer.
    shift: Option<Reg>,
}

impl Observer for Running<'_, '_> {
    #[inline(always)]
    fn observe(&mut self, effect: Effect) {
        self.step.apply(effect, self.state, self.insn, self.shift);
    }
}

impl<'a> Step<'a> {
    pub fn new(code: &'a Code<'a>, follows_arguments: bool) -> Self {
        let (conduct, pointers) = Default::default();
        Self {
            code,
            conduct,
            pointers,
            is_fixed: code.module.bias() == 0,
            follows_arguments,
            indexed: None,
            shift: None,
        }
    }

    pub fn finish(self) -> Summary {
        fn tidy<T: Ord>(list: &mut Vec<T>) {
            list.sort_unstable();
            list.dedup();
            list.shrink_to_fit();
        }
        let Self { mut conduct, mut pointers, .. } = self;
        conduct.used = (conduct.used | conduct.changed) & CONVENTION.callee_saved;
        conduct.changed &= CONVENTION.callee_saved;
        tidy(&mut conduct.transfers);
        tidy(&mut pointers.accessed);
        tidy(&mut pointers.passed);
        tidy(&mut pointers.taken);
        Summary { conduct, pointers }
    }

    /// Whether it has read code, after which any comparison may give the length of that.
    pub fn has_read_code(&self) -> bool {
        self.indexed.is_some()
    }

    /// Whether a [sketch](super::sketch) says all that an instruction means for the pointers, unless it compares.
    #[inline(always)]
    pub fn trusts_sketches(&self) -> bool {
        !self.is_fixed && !self.follows_arguments
    }

    /// Follows `insn`, and returns its flow.
    #[inline(always)]
    pub fn run(&mut self, insn: Insn<'_>, state: &mut State) -> Flow {
        if let Some(link) = CONVENTION.link {
            self.conduct.uses_return_address |=
                insn.reads() >> link & 1 == 1 && state.get(link) == Value::ReturnAddress;
        }
        // What is saved may be used.
        if CONVENTION.callee_saved & !self.conduct.saved != 0 && !state.is_guess {
            self.conduct.used |= insn.reads();
        }
        let shift = self.shift.take();
        insn.lift(&mut Running { step: self, state, insn, shift })
    }

    #[inline(always)]
    fn apply(&mut self, effect: Effect, state: &mut State, insn: Insn<'_>, shift: Option<Reg>) {
        match effect {
            Effect::Set(to, sum) => {
                if let (Operand::Register(base), Some(Operand::Register(added))) = (sum.base, sum.index)
                    && base == to
                {
                    let is_frame_pointer = u16::from(to) == DWARF_REGISTERS[1];
                    self.conduct.shifts_frame |= is_frame_pointer && shift == Some(added);
                    self.shift = (to == CONVENTION.stack_pointer).then_some(added);
                }
                let value = self.sum(sum, state, to == CONVENTION.stack_pointer);
                if let (Value::Address(address), None) = (value, sum.index)
                    && self.code.holds(address)
                {
                    self.pointers.taken.push(address);
                }
                self.set(to, value, state);
            }
            Effect::Subtract(to, left, operand) => {
                let (left, right) = (state.get(left), self.operand(operand, state));
                self.relate(left, right);
                let is_exact = matches!(operand, Operand::Number(_)) || to == CONVENTION.stack_pointer;
                let value = match (left, right) {
                    (_, Value::Number(n)) if is_exact => left.plus(Value::Number(n.wrapping_neg())),
                    (Value::Stack(_) | Value::Frame, _) => Value::Frame,
                    _ => Value::Unknown,
                };
                self.set(to, value, state);
            }
            Effect::Compare(left, operand) => match (self.operand(operand, state), self.indexed) {
                (len @ Value::Number(_), Some((start, registers))) if registers >> left & 1 == 1 => {
                    self.pointers.spans.extend(end_of(start, len).map(|end| start..end));
                }
                (right, _) => self.relate(state.get(left), right),
            },
            Effect::Load(to, place) => self.load(to, place, insn, state),
            Effect::Store(value, place) => self.store(self.operand(value, state), place, state),
            Effect::Overwrite { start, count, size } => {
                if let (Value::Stack(start), Value::Number(count)) = (state.get(start), state.get(count)) {
                    state.spills.forget(start..start.saturating_add(count.saturating_mul(size.into())));
                }
            }
            Effect::Save(register) => self.conduct.saved |= 1 << register,
            Effect::SystemCall => {
                let clones = state.get(CONVENTION.system_call) == Value::Number(libc::SYS_clone);
                self.conduct.makes_clone_call |= clones;
                // The child returns from this call, and then the parent does, in the same memory.
                let flags = state.get(CONVENTION.arguments[0]);
                self.conduct.uses_return_address |=
                    clones && matches!(flags, Value::Number(flags) if flags & i64::from(libc::CLONE_VM) != 0);
            }
        }
    }

    #[inline(always)]
    fn set(&mut self, register: Reg, value: Value, state: &mut State) {
        self.conduct.changed |= Regs::from(!state.is_guess) << register;
        state.set(register, value);
    }

    #[inline(always)]
    fn operand(&self, operand: Operand, state: &State) -> Value {
        match operand {
            Operand::Register(register) => state.get(register),
            Operand::Number(number) if self.is_fixed && self.code.is_address(number as usize) => {
                Value::Address(number as usize)
            }
            Operand::Number(number) => Value::Number(number),
            Operand::Address(address) => Value::Address(address),
            Operand::Page(address) => Value::Page(address),
            Operand::Unknown => Value::Unknown,
        }
    }

    /// A number in an index counts only `with_index`: it is true of a loop's first round at best.
    #[inline(always)]
    fn sum(&self, sum: Sum, state: &State, with_index: bool) -> Value {
        match (sum.base, sum.index) {
            // The commonest, in line.
            (Operand::Register(base), None) if !self.is_fixed => match state.get(base) {
                same @ (Value::Unknown | Value::Arguments(_)) => same,
                Value::Stack(offset) => Value::stack(offset, sum.offset),
                base => base.plus(Value::Number(sum.offset)),
            },
            (Operand::Unknown, None) if sum.offset == 0 => Value::Unknown,
            (Operand::Number(number), None) if !self.is_fixed => {
                Value::Number(number.wrapping_add(sum.offset))
            }
            _ => self.any_sum(sum, state, with_index),
        }
    }

    #[inline(never)]
    fn any_sum(&self, sum: Sum, state: &State, with_index: bool) -> Value {
        let base = self.operand(sum.base, state);
        let value = match base {
            Value::Page(_) if sum.offset == 0 && matches!(sum.base, Operand::Page(_)) => return base,
            _ => base.plus(self.operand(Operand::Number(sum.offset), state)),
        };
        match sum.index.map(|index| self.operand(index, state)) {
            None => value,
            Some(Value::Number(_)) if !with_index => value.plus(Value::Unknown),
            Some(index) => value.plus(index),
        }
    }

    #[inline(always)]
    fn load(&mut self, to: Option<Reg>, place: Sum, insn: Insn<'_>, state: &mut State) {
        let (pointer, is_link) = (self.sum(place, state, false), to.is_some() && to == CONVENTION.link);
        let value = match pointer {
            Value::Stack(offset) if is_link && state.return_slot == Some(offset as i32) => {
                Value::ReturnAddress
            }
            Value::Stack(_) | Value::Frame if is_link => Value::Reloaded,
            Value::Stack(offset) => {
                let offset = offset as i32;
                self.touch_stack(offset, state);
                if state.depth().is_some_and(|depth| offset < depth) && to != Some(CONVENTION.stack_pointer) {
                    self.conduct.inherits_below_stack |= state.written & word_bit(!offset) == 0;
                    self.conduct.keeps_below_stack |= state.has_called;
                }
                state.spills.get(offset)
            }
            Value::Address(_) | Value::Loaded(_) => {
                self.load_from_module(pointer, to.is_some(), insn.reads())
            }
            _ => {
                self.access(pointer);
                Value::Unknown
            }
        };
        if let Some(to) = to {
            self.set(to, value, state);
        }
    }

    #[inline(never)]
    fn load_from_module(&mut self, pointer: Value, is_kept: bool, reads: Regs) -> Value {
        self.access(pointer);
        if let Some(start) = self.code.address_in(pointer) {
            self.indexed = Some((start, reads));
        }
        match pointer {
            Value::Address(address) if is_kept && !self.code.holds(address) => self.code.variable(address),
            _ => Value::Unknown,
        }
    }

    #[inline(always)]
    fn store(&mut self, value: Value, place: Sum, state: &mut State) {
        let pointer = self.sum(place, state, false);
        match pointer {
            Value::Stack(offset) if value == Value::ReturnAddress => state.return_slot = Some(offset as i32),
            Value::Stack(offset) => {
                let offset = offset as i32;
                self.touch_stack(offset, state);
                self.conduct.writes_below_stack |= state.depth().is_some_and(|depth| offset < depth);
                state.written |= word_bit(!offset);
                state.spills.set(offset, value);
            }
            Value::Frame => {}
            _ => {
                // Whoever reads that can find the return address.
                let is_slot = CONVENTION.link.is_none() && value == Value::Stack(0);
                self.conduct.uses_return_address |= value == Value::ReturnAddress || is_slot;
                if let Value::Address(variable) = pointer
                    && let Some(address) = self.code.address_in(value)
                {
                    self.pointers.stored.push((variable, address));
                }
                self.access(pointer);
            }
        }
    }

    #[inline(always)]
    fn touch_stack(&mut self, offset: i32, state: &State) {
        let is_live =
            |slot: &i32| state.depth().is_none_or(|depth| depth <= *slot) || CONVENTION.link.is_none();
        self.conduct.uses_return_address |= state.return_slot.filter(is_live) == Some(offset & !7);
        self.conduct.words_above |= word_bit(offset);
    }

    #[inline(always)]
    fn may_be_code(&self, value: Value) -> bool {
        match value {
            Value::Address(address) => self.code.holds(address),
            Value::Loaded(_) => true,
            Value::Arguments(_) => self.follows_arguments,
            _ => false,
        }
    }

    #[inline(always)]
    fn access(&mut self, pointer: Value) {
        if self.may_be_code(pointer) && self.pointers.accessed.last() != Some(&pointer) {
            self.pointers.accessed.push(pointer);
        }
    }

    /// Notes two addresses of code that may be the ends of something.
    #[inline(always)]
    fn relate(&mut self, a: Value, b: Value) {
        if let (Value::Address(_) | Value::Loaded(_), Value::Address(_) | Value::Loaded(_)) = (a, b)
            && let Some((a, b)) = self.code.address_in(a).zip(self.code.address_in(b))
        {
            self.pointers.spans.push(a.min(b)..a.max(b));
        }
    }

    #[inline(always)]
    pub fn pass_arguments(&mut self, to: Destination, state: &State) {
        let is_pointer =
            |&register: &Reg| matches!(state.get(register), Value::Address(_) | Value::Loaded(_));
        if self.follows_arguments || CONVENTION.arguments.iter().any(is_pointer) {
            self.pass_pointers(to, state);
        }
    }

    fn pass_pointers(&mut self, to: Destination, state: &State) {
        let arguments = || CONVENTION.arguments.iter().map(|&register| state.get(register));
        for (value, position) in arguments().zip(0..) {
            if self.may_be_code(value) {
                // An end or a length follows its start, as for `memcpy`, or lies one further, as for `memcmp`.
                let end_from = |start: usize| {
                    let mut later = arguments().skip(usize::from(position) + 1).take(2);
                    later.find_map(|next| {
                        end_of(start, next).or(self.code.address_in(next).filter(|&end| end > start))
                    })
                };
                let end = self.code.address_in(value).and_then(end_from);
                self.pointers.passed.push(Passed { value, to, position, end });
            }
        }
    }

    #[inline(always)]
    pub fn destination(&self, target: Target, state: &State) -> Option<Destination> {
        let value = match target {
            Target::Direct(address) => return Some(Destination::Code(address)),
            Target::Register(register) => state.get(register),
            Target::Memory(place) => match self.sum(place, state, false) {
                Value::Address(address) if place.index.is_none() => self.code.variable(address),
                _ => Value::Unknown,
            },
        };
        if let Value::Loaded(slot) = value {
            self.code.is_import(slot).then_some(Destination::Slot(slot))
        } else {
            None
        }
    }
}
