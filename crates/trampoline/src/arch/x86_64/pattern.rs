//! What instructions have in common that differ only in their memory operand and their immediate.
//!
//! Nothing here knows an opcode. A pattern is a short form of what [`super::lifting`] has made of one instruction.

use std::hint::select_unpredictable;

use super::addressing::{Addressing, Base, Index};
use super::lifting::{CONVENTION, Lifted};
use crate::survey::listing::{Effect, Flow, Observer, Operand, Reg, Regs, Role, Sum, Target};

const SP: Reg = CONVENTION.stack_pointer;

#[derive(Clone, Copy)]
enum Source {
    Register(Reg),
    Immediate,
    Unknown,
}

/// A flow, or a list of effects.
#[derive(Clone, Copy, Default)]
enum Action {
    /// It is no pattern: the instruction has been decoded, and is kept in full.
    #[default]
    Decoded,
    Nothing,
    Clobber(Reg),
    Copy(Reg, Reg),
    SetAddress(Reg),
    SetImmediate(Reg),
    Add(Reg, Reg),
    AddImmediate(Reg),
    Count(Reg, i8),
    Subtract(Reg, Source),
    Compare(Reg, Source),
    Load(Reg),
    Read,
    ReadTwo,
    ReadInto(Reg),
    Store(Source),
    StoreTwo,
    Push(Reg),
    Pop(Reg),
    Pad,
    Branch,
    Jump,
    Call,
    JumpTo(Reg),
    CallTo(Reg),
    JumpThrough,
    CallThrough,
    Return,
    Stop,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Pattern {
    action: Action,
    /// Without those of the memory operand.
    reads: u16,
    /// The immediate's length in bytes. It is negative if the number is signed.
    immediate: i8,
    /// `None` until it is learnt.
    pub role: Option<Role>,
}

/// What one instruction adds to its pattern.
#[derive(Clone, Copy)]
pub(super) struct Particulars<'a> {
    pub addressing: &'a Addressing,
    /// The bytes that end with its last.
    pub bytes: &'a [u8; 16],
    /// The next instruction's address.
    pub end: usize,
}

impl Pattern {
    /// A guess at that of `lifted`, which the caller has to check.
    pub fn guess(lifted: &Lifted, reads: Regs, immediate: i8, has_memory: bool) -> Option<Self> {
        use Effect::*;
        let source = |operand| match operand {
            Operand::Register(register) => Source::Register(register),
            Operand::Number(_) => Source::Immediate,
            _ => Source::Unknown,
        };
        let action = match (lifted.flow, &lifted.effects[..]) {
            (Flow::Next, []) => Action::Nothing,
            (Flow::Next, &[Set(to, sum)]) => match (sum.base, sum.index) {
                _ if has_memory => Action::SetAddress(to),
                (Operand::Number(_), _) => Action::SetImmediate(to),
                (Operand::Register(_), Some(Operand::Register(added))) => Action::Add(to, added),
                (Operand::Register(_), _) if immediate != 0 => Action::AddImmediate(to),
                (Operand::Register(from), _) if sum.offset == 0 => Action::Copy(to, from),
                (Operand::Register(_), _) => Action::Count(to, sum.offset as i8),
                _ => Action::Clobber(to),
            },
            (Flow::Next, &[Subtract(to, _, right)]) => Action::Subtract(to, source(right)),
            (Flow::Next, &[Compare(left, right)]) => Action::Compare(left, source(right)),
            (Flow::Next, &[Load(Some(to), _)]) => Action::Load(to),
            (Flow::Next, [Load(None, _)]) => Action::Read,
            (Flow::Next, [Load(None, _), Load(None, _)]) => Action::ReadTwo,
            (Flow::Next, &[Load(None, _), Set(to, _)]) => Action::ReadInto(to),
            (Flow::Next, &[Store(value, _)]) => Action::Store(source(value)),
            (Flow::Next, [Store(..), Store(..)]) => Action::StoreTwo,
            (Flow::Next, &[_, _, Save(register)]) => Action::Push(register),
            (Flow::Next, &[Load(Some(register), _), _]) => Action::Pop(register),
            (Flow::Next, _) => return None,
            (Flow::Pad, _) => Action::Pad,
            (Flow::Branch(_), _) => Action::Branch,
            (Flow::Jump(Target::Direct(_)), _) => Action::Jump,
            (Flow::Call(Target::Direct(_)), _) => Action::Call,
            (Flow::Jump(Target::Register(register)), _) => Action::JumpTo(register),
            (Flow::Call(Target::Register(register)), _) => Action::CallTo(register),
            (Flow::Jump(Target::Memory(_)), _) => Action::JumpThrough,
            (Flow::Call(Target::Memory(_)), _) => Action::CallThrough,
            (Flow::Return(_), _) => Action::Return,
            (Flow::Stop, _) => Action::Stop,
        };
        let role = match action {
            Action::Branch | Action::Jump => Role::Jump,
            Action::Call => Role::Call,
            Action::SetAddress(SP) | Action::Add(SP, _) => Role::Notable,
            _ => Role::Plain,
        };
        Some(Self { action, reads: reads as u16, immediate, role: Some(role) })
    }

    pub fn is_decoded(&self) -> bool {
        matches!(self.action, Action::Decoded)
    }

    #[inline(always)]
    pub fn reads(&self, it: Particulars<'_>) -> Regs {
        let is_idle = matches!(self.action, Action::Pad | Action::Stop);
        select_unpredictable(is_idle, 0, self.reads | it.addressing.reads).into()
    }

    /// Where it leads, if it is direct.
    #[inline(always)]
    pub fn target(&self, it: Particulars<'_>) -> usize {
        it.end.wrapping_add_signed(it.number(0, self.immediate.unsigned_abs()) as isize)
    }

    #[inline(always)]
    fn immediate(&self, it: Particulars<'_>) -> i64 {
        let len = self.immediate.unsigned_abs();
        let mask = select_unpredictable(self.immediate < 0, -1, !(-1_i64).unbounded_shl(8 * u32::from(len)));
        it.number(0, len) & mask
    }

    #[inline(always)]
    fn operand(&self, source: Source, it: Particulars<'_>) -> Operand {
        match source {
            Source::Register(register) => Operand::Register(register),
            Source::Immediate => Operand::Number(self.immediate(it)),
            Source::Unknown => Operand::Unknown,
        }
    }

    /// The memory operand, so many bytes on.
    #[inline(always)]
    fn memory(&self, it: Particulars<'_>, bytes: i64) -> Sum {
        let Addressing { base, index, displacement_len, .. } = *it.addressing;
        let displacement = it.number(self.immediate.unsigned_abs(), displacement_len);
        let index = match index {
            Index::None => None,
            Index::Register(register) => Some(Operand::Register(register)),
            Index::Scaled => Some(Operand::Unknown),
        };
        let (base, offset) = match base {
            Base::Register(register) => (Operand::Register(register), displacement),
            Base::Relative => (Operand::Address(it.end.wrapping_add_signed(displacement as isize)), 0),
            Base::Absolute => (Operand::Number(0), displacement),
            Base::None => (Operand::Unknown, 0),
        };
        Sum { base, index, offset: offset + bytes }
    }

    /// Tells `observer` the instruction's effects, and returns its flow. `None` if it [is decoded](Self::is_decoded).
    #[inline(always)]
    pub fn lift(&self, it: Particulars<'_>, observer: &mut impl Observer) -> Option<Flow> {
        use Effect::*;
        match self.action {
            Action::Decoded => return None,
            Action::Nothing => {}
            Action::Clobber(to) => observer.observe(Effect::clobber(to)),
            Action::Copy(to, from) => observer.observe(Set(to, Sum::at(from, 0))),
            Action::SetAddress(to) => observer.observe(Set(to, self.memory(it, 0))),
            Action::SetImmediate(to) => {
                observer.observe(Set(to, Sum::of(Operand::Number(self.immediate(it)))))
            }
            Action::Add(to, added) => {
                observer.observe(Set(to, Sum { index: Some(Operand::Register(added)), ..Sum::at(to, 0) }));
            }
            Action::AddImmediate(to) => observer.observe(Set(to, Sum::at(to, self.immediate(it)))),
            Action::Count(to, step) => observer.observe(Set(to, Sum::at(to, step.into()))),
            Action::Subtract(to, right) => observer.observe(Subtract(to, to, self.operand(right, it))),
            Action::Compare(left, right) => observer.observe(Compare(left, self.operand(right, it))),
            Action::Load(to) => observer.observe(Load(Some(to), self.memory(it, 0))),
            Action::Read => observer.observe(Load(None, self.memory(it, 0))),
            Action::ReadTwo => {
                observer.observe(Load(None, self.memory(it, 0)));
                observer.observe(Load(None, self.memory(it, 8)));
            }
            Action::ReadInto(to) => {
                observer.observe(Load(None, self.memory(it, 0)));
                observer.observe(Effect::clobber(to));
            }
            Action::Store(value) => observer.observe(Store(self.operand(value, it), self.memory(it, 0))),
            Action::StoreTwo => {
                observer.observe(Store(Operand::Unknown, self.memory(it, 0)));
                observer.observe(Store(Operand::Unknown, self.memory(it, 8)));
            }
            Action::Push(register) => {
                observer.observe(Set(SP, Sum::at(SP, -8)));
                observer.observe(Store(Operand::Register(register), Sum::at(SP, 0)));
                observer.observe(Save(register));
            }
            Action::Pop(register) => {
                observer.observe(Load(Some(register), Sum::at(SP, 0)));
                observer.observe(Set(SP, Sum::at(SP, 8)));
            }
            Action::Pad => return Some(Flow::Pad),
            Action::Branch => return Some(Flow::Branch(self.target(it))),
            Action::Jump => return Some(Flow::Jump(Target::Direct(self.target(it)))),
            Action::Call => return Some(Flow::Call(Target::Direct(self.target(it)))),
            Action::JumpTo(register) => return Some(Flow::Jump(Target::Register(register))),
            Action::CallTo(register) => return Some(Flow::Call(Target::Register(register))),
            Action::JumpThrough => return Some(Flow::Jump(Target::Memory(self.memory(it, 0)))),
            Action::CallThrough => return Some(Flow::Call(Target::Memory(self.memory(it, 0)))),
            Action::Return => return Some(Flow::Return(self.immediate(it) as i32)),
            Action::Stop => return Some(Flow::Stop),
        }
        Some(Flow::Next)
    }
}

impl Particulars<'_> {
    /// The signed number in the `len` bytes before the last `skipped`.
    #[inline(always)]
    fn number(self, skipped: u8, len: u8) -> i64 {
        let word =
            self.bytes[8 - usize::from(skipped & 7)..].first_chunk().map_or(0, |&it| i64::from_le_bytes(it));
        word.wrapping_shr(8 * u32::from(len.wrapping_neg() & 7)) & -i64::from(len != 0)
    }
}
