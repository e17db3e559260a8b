//! What instructions have in common that differ only in their displacement and their immediate.
//!
//! Nothing here knows an opcode. A pattern is a short form of what [`super::lifting`] has made of one instruction.

use iced_x86::{ConstantOffsets, Instruction, OpKind, Register};

use super::addressing::{Addressing, Base, Index, Sib};
use super::lifting::{self, CONVENTION, memory};
use crate::survey::listing::{Effect, Flow, Observer, Operand, Reg, Regs, Sum, Target};
use crate::survey::sketch::Sketch;

const SP: Reg = CONVENTION.stack_pointer;

#[derive(Clone, Copy)]
enum Source {
    Register(Reg),
    Immediate,
    Unknown,
}

/// A flow, or a list of effects.
#[derive(Clone, Copy)]
enum Action {
    /// It is no pattern: the instruction has been decoded, and is kept in full.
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

/// Where a number is among an instruction's last 16 bytes.
#[derive(Clone, Copy)]
struct Field {
    /// Of the word that ends with it, less one.
    start: u8,
    /// How many bits of that lie before it.
    shift: u8,
    /// All ones, or zero if there is no number.
    mask: i8,
    /// How far that is shifted down, to drop the sign of an unsigned number.
    zeroes: u8,
}

/// Two fill a cache line.
#[derive(Clone, Copy)]
#[repr(align(32))]
pub(super) struct Pattern {
    action: Action,
    /// Unless it has a `sib`.
    addressing: Addressing,
    sib: Sib,
    /// The displacement if it has a memory operand, and otherwise the immediate.
    number: Field,
    immediate: Field,
    /// Without the registers of `sib`.
    reads: u16,
    /// Unless it has a `sib`.
    pub touches: Option<u16>,
    pub sketch: Option<Sketch>,
}

const _: () = assert!(size_of::<Pattern>() == 32);

/// What one instruction adds to its pattern.
#[derive(Clone, Copy)]
pub(super) struct Particulars<'a> {
    /// The bytes that end with its last.
    pub bytes: &'a [u8; 16],
    /// The next instruction's address.
    pub end: usize,
}

impl Field {
    const NONE: Self = Self { start: 0, shift: 0, mask: 0, zeroes: 0 };

    /// The `len` bytes before the last `skipped`.
    fn new(len: usize, skipped: usize, is_signed: bool) -> Self {
        let shift = 64 - 8 * len as u8;
        Self {
            start: 7 - skipped as u8,
            shift,
            mask: -i8::from(len != 0),
            zeroes: if is_signed { 0 } else { shift },
        }
    }

    #[inline(always)]
    fn get(&self, it: Particulars<'_>) -> i64 {
        let word =
            it.bytes[usize::from(self.start % 8) + 1..].first_chunk().map_or(0, |&it| i64::from_le_bytes(it));
        word.wrapping_shr(self.shift.into()) & (self.mask as u64).wrapping_shr(self.zeroes.into()) as i64
    }
}

impl Action {
    /// A guess, which the caller has to check.
    fn guess(flow: Flow, effects: &[Effect], has_immediate: bool, has_memory: bool) -> Option<Self> {
        use Effect::*;
        let source = |operand| match operand {
            Operand::Register(register) => Source::Register(register),
            Operand::Number(_) => Source::Immediate,
            _ => Source::Unknown,
        };
        Some(match (flow, effects) {
            (Flow::Next, []) => Action::Nothing,
            (Flow::Next, &[Set(to, sum)]) => match (sum.base, sum.index) {
                _ if has_memory => Action::SetAddress(to),
                (Operand::Number(_), _) => Action::SetImmediate(to),
                (Operand::Register(_), Some(Operand::Register(added))) => Action::Add(to, added),
                (Operand::Register(_), _) if has_immediate => Action::AddImmediate(to),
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
        })
    }
}

impl Pattern {
    pub const DECODED: Self = Self {
        action: Action::Decoded,
        addressing: Addressing::UNKNOWN,
        sib: Sib::NONE,
        number: Field::NONE,
        immediate: Field::NONE,
        reads: 0,
        touches: None,
        sketch: None,
    };

    /// That of `insn`, if one gives the flow and the effects that it has been lifted to.
    pub fn of(
        insn: &Instruction,
        offsets: &ConstantOffsets,
        sib: Option<Sib>,
        it: Particulars<'_>,
        (flow, reads, effects): (Flow, Regs, &[Effect]),
    ) -> Option<Self> {
        let has_memory = insn.op_kinds().any(|kind| kind == OpKind::Memory);
        let is_unsigned =
            |kind| matches!(kind, OpKind::Immediate8 | OpKind::Immediate16 | OpKind::Immediate32);
        let immediate_len = offsets.immediate_size() + offsets.immediate_size2();
        let immediate = Field::new(immediate_len, 0, !insn.op_kinds().any(is_unsigned));
        let (place, mut bare) = (memory(insn), *insn);
        if sib.is_some() {
            bare.set_memory_base(Register::None);
            bare.set_memory_index(Register::None);
        }
        let own_reads = if let Flow::Pad | Flow::Stop = flow { 0 } else { lifting::reads(&bare) };
        let mut pattern = Self {
            action: Action::guess(flow, effects, immediate_len != 0, has_memory)?,
            addressing: Addressing::of(place),
            // A NOP reads nothing, whatever it names.
            sib: sib.filter(|_| !matches!(flow, Flow::Pad | Flow::Stop)).unwrap_or(Sib::NONE),
            number: match place.base {
                _ if !has_memory => immediate,
                Operand::Unknown => Field::NONE,
                _ => Field::new(offsets.displacement_size(), immediate_len, true),
            },
            immediate,
            reads: own_reads as u16,
            touches: None,
            sketch: None,
        };
        let (mut expected, mut agrees, mut touches) = (effects.iter(), true, reads);
        let found = pattern.lift(it, &mut |effect: Effect| {
            agrees &= expected.next() == Some(&effect);
            touches |= effect.registers();
        });
        pattern.touches = sib.is_none().then_some(touches as u16);
        pattern.sketch = Sketch::of(flow, effects, pattern.number(it)).filter(|_| sib.is_none());
        // Whether these are unusual depends on the index.
        let has_one_role = sib.is_none() || !matches!(pattern.action, Action::SetAddress(SP));
        agrees &= expected.next().is_none() && found == Some(flow) && pattern.reads(it) == reads;
        (agrees && has_one_role).then_some(pattern)
    }

    #[inline(always)]
    pub fn reads(&self, it: Particulars<'_>) -> Regs {
        (self.reads | self.sib.get(it.bytes).1).into()
    }

    pub fn is_decoded(&self) -> bool {
        matches!(self.action, Action::Decoded)
    }

    #[inline(always)]
    pub fn number(&self, it: Particulars<'_>) -> i64 {
        self.number.get(it)
    }

    /// Where it leads, if it is direct.
    #[inline(always)]
    fn target(&self, it: Particulars<'_>) -> usize {
        it.end.wrapping_add_signed(self.immediate(it) as isize)
    }

    #[inline(always)]
    fn immediate(&self, it: Particulars<'_>) -> i64 {
        self.immediate.get(it)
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
        let Addressing { base, index } =
            if self.sib.is_none() { self.addressing } else { self.sib.get(it.bytes).0 };
        let displacement = self.number(it);
        let index = match index {
            Index::None => None,
            Index::Register(register) => Some(Operand::Register(register)),
            Index::Scaled => Some(Operand::Unknown),
        };
        let (base, offset) = match base {
            Base::Register(register) => (Operand::Register(register), displacement),
            Base::Relative => (Operand::Address(it.end.wrapping_add_signed(displacement as isize)), 0),
            Base::Absolute => (Operand::Number(0), displacement),
            Base::Unknown => (Operand::Unknown, 0),
        };
        Sum { base, index, offset: offset.wrapping_add(bytes) }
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
