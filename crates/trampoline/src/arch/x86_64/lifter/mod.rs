//! Splitting code into instructions, and lifting them, with hardly any decoding.
//!
//! Millions of instructions have a few thousand [patterns](Pattern). Each is learnt from the first that has it, and
//! then found by the opcode and ModRM. An instruction that has none is decoded, and kept in full.

#[cfg(test)]
mod tests;

use std::hint::select_unpredictable;
use std::ops::Range;

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, EncodingKind, Instruction, OpKind, Register};

use super::addressing::{ADDRESSINGS, MODRMS, NO_MODRM, VARIANTS, lacks_base};
use super::lifting::{Lifted, is_added_to_memory, lift, reads};
use super::pattern::{Particulars, Pattern};
use crate::survey::listing::{Effect, Flow, Line, Lines, Observer, Regs, Role, Target};

const ESCAPE: u8 = 0x0f;
const ADDRESS_SIZE: u8 = 0x67;
const PREFIXES: [u8; 11] = [0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65, 0x66, ADDRESS_SIZE, 0xf0, 0xf2, 0xf3];
/// With its prefixes. ModRM and SIB must fit in the same word.
const LONGEST_OPCODE: usize = 6;
/// Of a valid instruction, and of SIB with a displacement.
const LONGEST_INSTRUCTION: usize = 15;
const LONGEST_OPERAND: usize = 5;
/// The zeroes on either side of the code.
const MARGIN: usize = 16;
/// The opcodes that are found in one step: one byte, or two that begin with REX or the escape.
const ROOTS: usize = 0x50 << 8;
/// A line's detail has the position of its pattern, and below it that of its addressing.
const ADDRESSING_BITS: u32 = ADDRESSINGS.len().ilog2();
/// Or else it has this bit, and the position of the decoded instruction.
const DECODED: u32 = 1 << 31;
/// With more patterns or opcodes than this, as data among the code may have, no more are learnt.
const MOST_LEARNT: usize = 1 << 18;

/// A node in the tree of opcodes.
#[derive(Clone, Copy, Default)]
struct Opcode {
    /// Where its patterns begin; or else the nodes for the next byte, if there are any.
    first: u32,
    /// The instruction's, without SIB and displacement. Zero unless the opcode ends here.
    len: u8,
    /// How many bits it has with its prefixes.
    bits: u8,
    /// [`NO_MODRM`] if it has none, and otherwise zero.
    fixed_modrm: u8,
    rex: u8,
}

#[derive(Default)]
pub struct Lifter {
    opcodes: Vec<Opcode>,
    /// The first is never learnt, and stands for all instructions that are decoded.
    patterns: Vec<Pattern>,
    /// The code, between margins.
    code: Vec<u8>,
    /// The instructions that have no pattern, and their effects.
    decoded: Vec<(Flow, Regs, Range<usize>)>,
    effects: Vec<Effect>,
}

/// The position of the root for an instruction's first bytes, and how many bits of them that takes.
#[inline(always)]
fn root(word: u64) -> (usize, u32) {
    let is_pair = (word & 0xf0 == 0x40) | (word as u8 == ESCAPE);
    select_unpredictable(is_pair, ((word as u16).swap_bytes().into(), 16), ((word as u8).into(), 8))
}

impl Lifter {
    /// Adds the instructions of `code`, which lies at `address`, to `lines`.
    pub fn split(&mut self, code: &[u8], address: usize, lines: &mut Lines<'_>) {
        if self.opcodes.is_empty() {
            (self.opcodes, self.patterns) =
                (vec![Opcode::default(); ROOTS], vec![Pattern::default(); VARIANTS]);
        }
        self.decoded.clear();
        self.effects.clear();
        self.code.clear();
        [&[0; MARGIN], code, &[0; MARGIN]].into_iter().for_each(|part| self.code.extend_from_slice(part));
        let mut at = self.split_known(0, lines);
        let (mut decoder, mut insn) = (Decoder::new(64, code, DecoderOptions::NONE), Instruction::default());
        while at < code.len() && decoder.set_position(at).is_ok() {
            decoder.set_ip((address + at) as u64);
            decoder.decode_out(&mut insn);
            let first = self.effects.len();
            let (flow, reads) = lift(&insn, &mut self.effects);
            let line = Line { offset: at as u32, detail: DECODED | self.decoded.len() as u32 };
            lines.push(line, Role::of(flow, &self.effects[first..]));
            self.decoded.push((flow, reads, first..self.effects.len()));
            if insn.encoding() == EncodingKind::Legacy && !insn.is_invalid() {
                self.learn(&insn, &decoder.get_constant_offsets(&insn), at);
            }
            at = self.split_known(at + insn.len(), lines);
        }
    }

    /// Adds instructions from offset `at` on, and returns the offset of the first that has no pattern.
    #[inline(never)]
    fn split_known(&self, mut at: usize, lines: &mut Lines<'_>) -> usize {
        // These stay in registers.
        let (opcodes, patterns, code) = (&self.opcodes[..], &self.patterns[..], &self.code[MARGIN..]);
        let mut local = std::mem::take(lines);
        while let Some(&word) = code.get(at..).and_then(<[u8]>::first_chunk) {
            let word = u64::from_le_bytes(word);
            let Some(opcode) = find(opcodes, word) else { break };
            let [modrm, sib, ..] = (word >> (opcode.bits % 64) | u64::from(opcode.fixed_modrm)).to_le_bytes();
            let operand = MODRMS[usize::from(modrm)];
            let mut end = at + usize::from(opcode.len) + usize::from(operand.len);
            if lacks_base(modrm, sib) {
                end = after_absolute(end);
            }
            let pattern = opcode.first + u32::from(operand.variant);
            let Some(role) = patterns[pattern as usize].role.filter(|_| end + MARGIN <= code.len()) else {
                break;
            };
            let role = select_unpredictable(modrm & 0xc7 == 5, Role::Notable, role);
            let detail = pattern << ADDRESSING_BITS | u32::from(operand.addressing(opcode.rex, sib));
            local.push(Line { offset: at as u32, detail }, role);
            at = end;
        }
        *lines = local;
        at
    }

    /// Keeps the pattern of `insn`, which lies at offset `at`. `None` if it has none that holds for all of its kind.
    fn learn(&mut self, insn: &Instruction, offsets: &ConstantOffsets, at: usize) -> Option<()> {
        let has_room = self.patterns.len().max(self.opcodes.len()) < MOST_LEARNT;
        let bytes: [u8; 8] = *self.code[MARGIN + at..].first_chunk()?;
        let (opcode_len, rex) = opcode_len(bytes).filter(|_| has_room && !is_added_to_memory(insn))?;
        let immediate_len = offsets.immediate_size() + offsets.immediate_size2();
        let has_modrm = insn.len() > opcode_len + offsets.displacement_size() + immediate_len;
        let fixed_modrm = if has_modrm { 0 } else { NO_MODRM };
        let (modrm, sib) = (bytes[opcode_len] | fixed_modrm, bytes[opcode_len + 1]);
        let (operand, has_memory) = (MODRMS[usize::from(modrm)], modrm < 0xc0);
        let len = opcode_len + usize::from(has_modrm) + immediate_len;
        let is_whole = len + usize::from(operand.len) + 4 * usize::from(lacks_base(modrm, sib)) == insn.len();
        let takes_any_operand =
            !bytes[..opcode_len].contains(&ADDRESS_SIZE) && len + LONGEST_OPERAND <= LONGEST_INSTRUCTION;
        if !is_whole || has_memory && !takes_any_operand {
            return None;
        }

        let mut bare = *insn;
        if has_memory {
            bare.set_memory_base(Register::None);
            bare.set_memory_index(Register::None);
        }
        let is_unsigned =
            |kind| matches!(kind, OpKind::Immediate8 | OpKind::Immediate16 | OpKind::Immediate32);
        let immediate = immediate_len as i8 * if insn.op_kinds().any(is_unsigned) { 1 } else { -1 };
        let lifted = Lifted::of(insn);
        let pattern = Pattern::guess(&lifted, reads(&bare), immediate, has_memory)?;
        let it =
            self.particulars(operand.addressing(rex, sib).into(), at + insn.len(), insn.next_ip() as usize);
        let mut effects = Vec::new();
        let flow = pattern.lift(it, &mut |effect| effects.push(effect))?;
        (Lifted { flow, reads: pattern.reads(it), effects } == lifted).then_some(())?;

        let new = Opcode { first: 0, len: len as u8, bits: 8 * opcode_len as u8, fixed_modrm, rex };
        let first = self.patterns_of(u64::from_le_bytes(bytes), new)?;
        self.patterns[first + usize::from(operand.variant)] = pattern;
        Some(())
    }

    /// Where the patterns begin of the opcode that `word` begins with, unless it is known to be unlike `new`.
    fn patterns_of(&mut self, word: u64, new: Opcode) -> Option<usize> {
        let (mut node, mut bits) = root(word);
        while bits < new.bits.into() {
            (self.opcodes[node].len == 0).then_some(())?;
            if self.opcodes[node].first == 0 {
                self.opcodes[node].first = self.opcodes.len() as u32;
                self.opcodes.resize(self.opcodes.len() + 256, Opcode::default());
            }
            (node, bits) = (self.opcodes[node].first as usize + usize::from((word >> bits) as u8), bits + 8);
        }
        let known = &mut self.opcodes[node];
        if known.first == 0 && known.len == 0 {
            // Without ModRM there is only the last variant.
            let end = self.patterns.len() + if new.fixed_modrm == NO_MODRM { 1 } else { VARIANTS };
            self.patterns.resize(end, Pattern::default());
            *known = Opcode { first: (end - VARIANTS) as u32, ..new };
        }
        ((known.len, known.bits, known.fixed_modrm) == (new.len, new.bits, new.fixed_modrm))
            .then_some(known.first as usize)
    }

    #[inline(always)]
    fn particulars(&self, addressing: u32, end_offset: usize, end: usize) -> Particulars<'_> {
        let bytes = self
            .code
            .get(end_offset..end_offset + MARGIN)
            .and_then(<[u8]>::first_chunk)
            .unwrap_or(&[0; MARGIN]);
        Particulars { addressing: &ADDRESSINGS[addressing as usize % ADDRESSINGS.len()], bytes, end }
    }

    /// The instruction of `line`, in code that lies at `start`. It ends at the offset `end`.
    #[inline(always)]
    pub fn insn(&self, line: Line, start: usize, end: usize) -> Insn<'_> {
        let pattern =
            &self.patterns[if line.detail < DECODED { line.detail >> ADDRESSING_BITS } else { 0 } as usize];
        Insn {
            lifter: self,
            detail: line.detail,
            pattern,
            it: self.particulars(line.detail, end, start + end),
        }
    }

    #[inline(always)]
    fn decoded(&self, detail: u32) -> &(Flow, Regs, Range<usize>) {
        &self.decoded[(detail & !DECODED) as usize]
    }
}

/// Keeps a rare case from becoming a condition that every instruction waits for.
#[cold]
#[inline(never)]
fn after_absolute(end: usize) -> usize {
    end + 4
}

/// The opcode that `word` begins with, if it has been learnt.
#[inline(always)]
fn find(opcodes: &[Opcode], word: u64) -> Option<Opcode> {
    let (node, mut bits) = root(word);
    let mut opcode = *opcodes.get(node)?;
    while opcode.len == 0 {
        (opcode.first != 0).then_some(())?;
        opcode = *opcodes.get(opcode.first as usize + usize::from(word.wrapping_shr(bits) as u8))?;
        bits += 8;
    }
    Some(opcode)
}

/// The length of the prefixes and the opcode, and the REX among them. `None` unless ModRM means what it usually does.
fn opcode_len(bytes: [u8; 8]) -> Option<(usize, u8)> {
    let prefixes = bytes.iter().take_while(|byte| PREFIXES.contains(byte)).count();
    let rex = bytes.get(prefixes).copied().filter(|byte| byte & 0xf0 == 0x40);
    let start = prefixes + usize::from(rex.is_some());
    let len = match *bytes.get(start..)? {
        // The moves of control registers ignore `mod`, MPX has its own addresses, and 0x8f may begin XOP.
        [ESCAPE, 0x1a | 0x1b | 0x20..=0x27, ..] | [0x40..=0x4f | 0x8f, ..] => return None,
        [ESCAPE, 0x38 | 0x3a, ..] => 3,
        [ESCAPE, ..] => 2,
        [first, ..] if !PREFIXES.contains(&first) => 1,
        _ => return None,
    };
    (start + len <= LONGEST_OPCODE).then_some((start + len, rex.unwrap_or(0)))
}

#[derive(Clone, Copy)]
pub struct Insn<'a> {
    lifter: &'a Lifter,
    detail: u32,
    pattern: &'a Pattern,
    it: Particulars<'a>,
}

impl Insn<'_> {
    /// The registers whose values it uses, other than to store them.
    #[inline(always)]
    pub fn reads(self) -> Regs {
        if self.pattern.is_decoded() {
            self.lifter.decoded(self.detail).1
        } else {
            self.pattern.reads(self.it)
        }
    }

    /// Where it leads, if it is a direct call, jump or branch.
    #[inline(always)]
    pub fn target(self) -> usize {
        if !self.pattern.is_decoded() {
            return self.pattern.target(self.it);
        }
        match self.lifter.decoded(self.detail).0 {
            Flow::Branch(to) | Flow::Jump(Target::Direct(to)) | Flow::Call(Target::Direct(to)) => to,
            _ => self.it.end,
        }
    }

    /// Tells `observer` its effects, and returns its flow.
    #[inline(always)]
    pub fn lift(self, observer: &mut impl Observer) -> Flow {
        if let Some(flow) = self.pattern.lift(self.it, observer) {
            return flow;
        }
        let (flow, _, effects) = self.lifter.decoded(self.detail);
        for &effect in &self.lifter.effects[effects.clone()] {
            observer.observe(effect);
        }
        *flow
    }
}
