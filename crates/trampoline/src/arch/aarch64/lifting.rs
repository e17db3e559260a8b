//! aarch64 instructions, as the survey sees them.
//!
//! Only the general registers matter, so a few classes of encodings cover all that it follows.

use std::marker::PhantomData;

use super::moving::{Relative, classify};
use super::words;
use crate::survey::listing::{
    Convention, Effect, Flow, Line, Lines, Observer, Operand, Reg, Regs, Sum, Target,
};
use crate::survey::role::Role;
use crate::survey::sketch::Sketch;

const SHADOW_CALL_STACK: Reg = 18;
const FRAME_POINTER: Reg = 29;
const LINK: Reg = 30;
/// In most instructions this number means zero instead.
const SP: Reg = 31;

/// AAPCS64's.
pub const CONVENTION: Convention = Convention {
    registers: 32,
    stack_pointer: SP,
    link: Some(LINK),
    arguments: &[0, 1, 2, 3, 4, 5, 6, 7],
    callee_saved: 0x7ff << 19,
    system_call: 8,
};

/// It has nothing to learn: a few masks tell an instruction.
#[derive(Default)]
pub struct Lifter {
    effects: Vec<Effect>,
}

impl Lifter {
    /// Adds the instructions of `code`, which lies at `address`, to `lines`.
    pub fn split(&mut self, code: &[u8], address: usize, lines: &mut Lines<'_>) {
        for (bits, offset) in words(code).zip((0..).step_by(4)) {
            self.effects.clear();
            let flow = Insn { bits, address: address + offset, lifter: PhantomData }
                .lift(&mut |effect| self.effects.push(effect));
            lines.push(Line { offset: offset as u32, detail: bits }, Role::of(flow, &self.effects));
        }
    }

    /// The instruction of `line`, in code that lies at `start`.
    pub fn insn(&self, line: Line, start: usize, _end: usize) -> Insn<'_> {
        Insn { bits: line.detail, address: start + line.offset as usize, lifter: PhantomData }
    }

    /// Which registers an instruction reads or sets is known only by lifting it.
    #[inline(always)]
    pub fn touches(&self, _: Line) -> Option<Regs> {
        None
    }

    /// Where the direct call, jump or branch of `line` leads.
    pub fn target(&self, line: Line, start: usize, end: usize) -> usize {
        match classify(line.detail) {
            Relative::Jump(offset) | Relative::Call(offset) | Relative::Branch(offset, _) => {
                (start + line.offset as usize).wrapping_add_signed(offset)
            }
            _ => start + end,
        }
    }
}

#[derive(Clone, Copy)]
pub struct Insn<'a> {
    bits: u32,
    address: usize,
    lifter: PhantomData<&'a Lifter>,
}

impl Insn<'_> {
    /// The registers whose values it uses, other than to store them.
    pub fn reads(self) -> Regs {
        let mut word = Word { bits: self.bits, address: self.address, reads: 0, observer: &mut |_| {} };
        word.lift();
        word.reads
    }

    /// None has a sketch, which would take as long to make as to follow the instruction.
    #[inline(always)]
    pub fn sketch(self) -> Option<(&'static Sketch, i64)> {
        None
    }

    /// Tells `observer` its effects, and returns its flow.
    pub fn lift(self, observer: &mut impl Observer) -> Flow {
        Word { bits: self.bits, address: self.address, reads: 0, observer }.lift()
    }
}

/// The length of the first instruction of `code`, if it is known to touch only general registers.
pub fn general_instruction_len(code: &[u8]) -> Option<usize> {
    // These bits choose the class: 00xx is SVE, SME or unallocated, and x11x is on vectors, or loads or stores them.
    let class = words(code).next()? >> 25 & 0b1111;
    (class >= 0b0100 && class & 0b0110 != 0b0110).then_some(4)
}

struct Word<'a, O> {
    bits: u32,
    address: usize,
    reads: Regs,
    observer: &'a mut O,
}

impl<O: Observer> Word<'_, O> {
    fn is(&self, mask: u32, pattern: u32) -> bool {
        self.bits & mask == pattern
    }

    fn field(&self, shift: u32, width: u32) -> u32 {
        self.bits >> shift & ((1 << width) - 1)
    }

    fn signed(&self, shift: u32, width: u32) -> i64 {
        ((self.bits << (32 - shift - width)) as i32 >> (32 - width)).into()
    }

    fn register(&self, shift: u32) -> Reg {
        self.field(shift, 5) as Reg
    }

    fn read(&mut self, shift: u32) -> Reg {
        self.reads |= 1 << self.register(shift);
        self.register(shift)
    }

    fn read_or_zero(&mut self, shift: u32) -> Operand {
        if self.register(shift) == SP { Operand::Number(0) } else { Operand::Register(self.read(shift)) }
    }

    /// Sets the register in the low five bits, unless that is the zero register.
    fn set_result(&mut self, value: Operand) {
        if self.register(0) != SP {
            self.observer.observe(Effect::Set(self.register(0), Sum::of(value)));
        }
    }

    fn lift(&mut self) -> Flow {
        let at = |offset: isize| self.address.wrapping_add_signed(offset);
        match classify(self.bits) {
            Relative::Jump(offset) => return Flow::Jump(Target::Direct(at(offset))),
            Relative::Call(offset) => return Flow::Call(Target::Direct(at(offset))),
            Relative::Branch(offset, _) => return Flow::Branch(at(offset)),
            Relative::Address(offset) => self.set_result(Operand::Address(at(offset))),
            Relative::Page(offset) => self.set_result(Operand::Page(at(offset) & !0xfff)),
            Relative::Literal(offset) => {
                self.observer.observe(Effect::Load(None, Sum::of(Operand::Address(at(offset)))));
                if self.field(26, 1) == 0 && self.field(30, 2) != 3 {
                    self.set_result(Operand::Unknown);
                }
            }
            Relative::No if self.is(0xffff_0000, 0) => return Flow::Stop,
            Relative::No if self.is(0x1c00_0000, 0x1400_0000) => return self.control(),
            Relative::No if self.is(0x0a00_0000, 0x0800_0000) => self.access(),
            Relative::No if self.is(0x1c00_0000, 0x1000_0000) => self.with_immediate(),
            Relative::No if self.is(0x0e00_0000, 0x0a00_0000) => self.with_registers(),
            Relative::No => self.with_vectors(),
        }
        Flow::Next
    }

    fn control(&mut self) -> Flow {
        match self.bits {
            0xd503_201f => return Flow::Pad,
            // ret, retaa, retab, and br x30
            0xd65f_03c0 | 0xd65f_0bff | 0xd65f_0fff | 0xd61f_03c0 => return Flow::Return(0),
            0xd400_0001 => {
                [Effect::SystemCall, Effect::clobber(0)].into_iter().for_each(|it| self.observer.observe(it))
            }
            _ if self.is(0xff00_0000, 0xd400_0000) => return Flow::Stop,
            _ if self.is(0xfe00_0000, 0xd600_0000) => {
                let target = Target::Register(self.read(5));
                return if self.field(21, 2) == 1 { Flow::Call(target) } else { Flow::Jump(target) };
            }
            _ if self.is(0xffe0_0000, 0xd520_0000) => self.set_result(Operand::Unknown), // mrs
            _ => {}
        }
        Flow::Next
    }

    fn with_immediate(&mut self) {
        let to = self.register(0);
        match self.field(23, 3) {
            // add, adds, sub and subs
            2 => {
                let (from, number) =
                    (self.read(5), i64::from(self.field(10, 12) << (12 * self.field(22, 1))));
                self.arithmetic(to == SP && self.field(29, 1) == 1, from, Operand::Number(number));
            }
            // The logical ones, which may align the stack.
            4 if to == SP && self.field(29, 2) != 3 => {
                let from = self.read(5);
                self.observer.observe(Effect::Subtract(SP, from, Operand::Unknown));
            }
            // movz, and then movn and movk
            5 if self.field(29, 2) == 2 => {
                self.set_result(Operand::Number(i64::from(self.field(5, 16)) << (16 * self.field(21, 2))));
            }
            5 => self.set_result(Operand::Unknown),
            _ => {
                self.read_or_zero(5);
                self.set_result(Operand::Unknown);
            }
        }
    }

    fn arithmetic(&mut self, only_compares: bool, left: Reg, right: Operand) {
        let to = self.register(0);
        self.observer.observe(match right {
            _ if only_compares => Effect::Compare(left, right),
            _ if self.field(30, 1) == 1 => Effect::Subtract(to, left, right),
            Operand::Number(offset) => Effect::Set(to, Sum::at(left, offset)),
            _ => Effect::Set(to, Sum { index: Some(right), ..Sum::at(left, 0) }),
        });
    }

    fn with_registers(&mut self) {
        let (is_extended, discards) = (self.field(21, 1) == 1, self.register(0) == SP);
        if self.is(0x7fe0_ffe0, 0x2a00_03e0) {
            let from = self.read_or_zero(16); // mov
            self.set_result(from);
        } else if self.is(0x1f00_0000, 0x0b00_0000) && (is_extended || self.register(5) != SP) {
            let (left, right) = (self.read(5), self.read_or_zero(16));
            let right =
                if self.field(10, if is_extended { 3 } else { 6 }) == 0 { right } else { Operand::Unknown };
            self.arithmetic(discards && (!is_extended || self.field(29, 1) == 1), left, right);
        } else if self.is(0x1fe0_0000, 0x1a40_0000) {
            self.read_or_zero(5); // ccmp and ccmn, whose low bits are flags
        } else {
            self.read_or_zero(5);
            if !self.is(0x5fe0_0000, 0x5ac0_0000) {
                self.read_or_zero(16);
            }
            self.set_result(Operand::Unknown);
        }
    }

    /// Those of the floating-point, SIMD and SVE instructions that touch a general register.
    fn with_vectors(&mut self) {
        let is_conversion = self.is(0x5f20_fc00, 0x1e20_0000);
        let from_general = is_conversion && matches!(self.field(16, 3), 2 | 3 | 7);
        if from_general || self.is(0xbfe0_ec00, 0x0e00_0c00) {
            self.read_or_zero(5); // fmov, scvtf, ucvtf, dup and ins
        } else if is_conversion || self.is(0xbfe0_ec00, 0x0e00_2c00) {
            self.set_result(Operand::Unknown); // fmov, fcvt, smov and umov
        } else if self.is(0xffa0_f800, 0x0420_5000) {
            let from = self.read(16); // addvl and addpl
            self.observer.observe(Effect::Subtract(self.register(0), from, Operand::Unknown));
        } else if self.is(0xbe00_0000, 0xa400_0000) {
            self.observer.observe(Effect::Load(
                None,
                Sum { index: Some(Operand::Unknown), ..Sum::at(self.register(5), 0) },
            ));
        }
    }

    fn access(&mut self) {
        let (base, is_vector, size) = (self.read(5), self.field(26, 1) == 1, self.field(30, 2));
        let (first, loads) = (self.register(0), self.field(22, 1) == 1);
        // The compiler's shadow call stack is one more place to save the return address.
        if matches!(self.bits, 0xf800_865e | 0xf85f_8e5e) {
            debug_assert_eq!(base, SHADOW_CALL_STACK);
            return self.observer.observe(Effect::Load(
                loads.then_some(LINK),
                Sum { index: Some(Operand::Unknown), ..Sum::at(SP, 0) },
            ));
        }
        // 1 after the access, 3 before it, and otherwise the base stays.
        let (mode, offset);
        let place = |mode: u32, offset: i64| Sum::at(base, if mode == 1 { 0 } else { offset });
        if self.is(0x3800_0000, 0x2800_0000) {
            let bytes = if is_vector { 4 << size } else { 4 << (size / 2) };
            (mode, offset) = (self.field(23, 2), self.signed(15, 7) * bytes);
            let low = place(mode, offset);
            let mut pair = [(first, low), (self.register(10), Sum { offset: low.offset + bytes, ..low })];
            // A load must not overwrite the base before its second half.
            pair.rotate_left(usize::from(first == base));
            pair.into_iter().for_each(|(register, place)| self.transfer(loads, register, bytes == 8, place));
        } else if self.is(0x3800_0000, 0x3800_0000) {
            let loads = loads || !is_vector && self.field(23, 1) == 1;
            let scale = if is_vector && self.field(23, 1) == 1 { 4 } else { size };
            let place = if self.field(24, 1) == 1 {
                (mode, offset) = (0, i64::from(self.field(10, 12)) << scale);
                place(mode, offset)
            } else if self.field(21, 1) == 0 {
                (mode, offset) = (self.field(10, 2), self.signed(12, 9));
                place(mode, offset)
            } else {
                // An index, or an atomic operation.
                (mode, offset) = (0, 0);
                let (index, is_atomic) = (self.read_or_zero(16), self.field(10, 2) != 2);
                if is_atomic {
                    return self.transfer(true, first, false, Sum::at(base, 0));
                }
                Sum {
                    index: Some(if self.field(12, 1) == 0 || scale == 0 { index } else { Operand::Unknown }),
                    ..Sum::at(base, 0)
                }
            };
            let is_prefetch = !is_vector && size == 3 && self.field(23, 1) == 1;
            if !is_prefetch {
                self.transfer(loads, first, size == 3, place);
            }
        } else {
            // Exclusive and ordered accesses, and structures of vectors, which may advance the base.
            self.transfer(loads, first, false, Sum::at(base, 0));
            if is_vector && self.field(23, 1) == 1 {
                self.observer
                    .observe(Effect::Set(base, Sum { index: Some(Operand::Unknown), ..Sum::at(base, 0) }));
            }
            return;
        }
        if mode % 2 == 1 {
            self.observer.observe(Effect::Set(base, Sum::at(base, offset)));
        }
    }

    fn transfer(&mut self, loads: bool, register: Reg, is_word: bool, place: Sum) {
        let general = Some(register).filter(|&register| register != SP && self.field(26, 1) == 0);
        if loads {
            self.observer.observe(Effect::Load(general.filter(|_| is_word), place));
            general
                .filter(|_| !is_word)
                .into_iter()
                .for_each(|it| self.observer.observe(Effect::clobber(it)));
        } else {
            self.observer.observe(Effect::Store(general.map_or(Operand::Unknown, Operand::Register), place));
            let is_saved = is_word && matches!(place.base, Operand::Register(SP | FRAME_POINTER));
            general.filter(|_| is_saved).into_iter().for_each(|it| self.observer.observe(Effect::Save(it)));
        }
    }
}
