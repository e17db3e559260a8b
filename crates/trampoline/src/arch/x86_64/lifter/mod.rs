//! Splitting code into instructions, and lifting them, with hardly any decoding.
//!
//! Millions of instructions have some ten thousand heads, and so [patterns](Pattern). Each is learnt from the first
//! that has it. An instruction that has none is decoded, and kept in full.

mod heads;
mod shapes;
#[cfg(test)]
mod tests;

use std::ops::Range;

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, EncodingKind, Instruction, OpKind};

use super::addressing::Sib;
use super::lifting::{is_added_to_memory, lift};
use super::pattern::{Particulars, Pattern};
use crate::survey::listing::{Effect, Flow, Line, Lines, Observer, Regs, Target};
use crate::survey::role::Role;
use crate::survey::sketch::Sketch;
use heads::Heads;
use shapes::{SLACK, Shape};

const ADDRESS_SIZE: u8 = 0x67;
/// The zeroes before the code.
const MARGIN: usize = 16;
/// A line's detail is the number of its head. Or else it has this bit, and the position of the decoded instruction.
const DECODED: u32 = 1 << 31;

#[derive(Default)]
pub struct Lifter {
    heads: Heads,
    /// The code, with zeroes on either side.
    code: Vec<u8>,
    shapes: Vec<Shape>,
    /// The instructions that have no pattern, and their effects.
    decoded: Vec<(Flow, Regs, Range<usize>)>,
    effects: Vec<Effect>,
}

impl Lifter {
    /// Adds the instructions of `code`, which lies at `address`, to `lines`.
    pub fn split(&mut self, code: &[u8], address: usize, lines: &mut Lines<'_>) {
        self.decoded.clear();
        self.effects.clear();
        self.code.clear();
        self.code.extend_from_slice(&[0; MARGIN]);
        self.code.extend_from_slice(code);
        self.code.extend_from_slice(&[0; SLACK]);
        shapes::guess(&self.code[MARGIN..], &mut self.shapes);
        let (mut at, mut decoder) = (self.split_known(0, code.len(), lines), None);
        while at < code.len() {
            let decoder = decoder.get_or_insert_with(|| Decoder::new(64, code, DecoderOptions::NONE));
            let Ok(()) = decoder.set_position(at) else { break };
            decoder.set_ip((address + at) as u64);
            let (insn, first) = (decoder.decode(), self.effects.len());
            let (flow, reads) = lift(&insn, &mut self.effects);
            let line = Line { offset: at as u32, detail: DECODED | self.decoded.len() as u32 };
            lines.push(line, Role::of(flow, &self.effects[first..]));
            self.decoded.push((flow, reads, first..self.effects.len()));
            if insn.encoding() == EncodingKind::Legacy && !insn.is_invalid() {
                self.learn(&insn, &decoder.get_constant_offsets(&insn), at);
            }
            at = self.split_known(at + insn.len(), code.len(), lines);
        }
    }

    /// Adds instructions from offset `at` up to `len`, and returns the offset of the first that has no pattern.
    #[inline(never)]
    fn split_known(&self, at: usize, len: usize, lines: &mut Lines<'_>) -> usize {
        let Some(heads) = self.heads.view() else { return at };
        let (shapes, code) = (&self.shapes[..len], &self.code[MARGIN..][..len + 8]);
        lines.extend(at, len, |at| {
            let shape = *shapes.get(at)?;
            let (head, role) = heads.find(shape.key(u64::from_le_bytes(*code.get(at..)?.first_chunk()?)))?;
            Some((shape.len(), head, role))
        })
    }

    /// Keeps the pattern of `insn`, which was decoded last and lies at offset `at`. `None` if it has none that holds
    /// for all with its head.
    fn learn(&mut self, insn: &Instruction, offsets: &ConstantOffsets, at: usize) -> Option<()> {
        let (shape, bytes) = (self.shapes[at], *self.code[MARGIN + at..].first_chunk::<8>()?);
        (shape.len() == insn.len() && !is_added_to_memory(insn) && !self.heads.is_full()).then_some(())?;
        let (head, rest) =
            (&bytes[..shape.head_len()], insn.len().checked_sub(shapes::numbers_len(offsets))?);
        // Addresses of 32 bits wrap around, which one instruction need not show.
        if head.split_last()?.1.contains(&ADDRESS_SIZE) && insn.op_kinds().any(|it| it == OpKind::Memory) {
            return None;
        }
        let sib = match rest.checked_sub(head.len())? {
            0 => None,
            1 => Some(Sib::after(head, insn.len())?),
            _ => return None,
        };

        let (flow, reads, effects) = self.decoded.last()?.clone();
        let (it, effects) =
            (self.particulars(at + insn.len(), insn.next_ip() as usize), &self.effects[effects]);
        let pattern = Pattern::of(insn, offsets, sib, it, (flow, reads, effects))?;
        self.heads.add(shape.key(u64::from_le_bytes(bytes)), Role::of(flow, effects), pattern);
        Some(())
    }

    #[inline(always)]
    fn particulars(&self, end_offset: usize, end: usize) -> Particulars<'_> {
        let bytes = self.code.get(end_offset..end_offset + MARGIN).and_then(<[u8]>::first_chunk);
        Particulars { bytes: bytes.unwrap_or(&[0; MARGIN]), end }
    }

    /// The instruction of `line`, in code that lies at `start`. It ends at the offset `end`.
    #[inline(always)]
    pub fn insn(&self, line: Line, start: usize, end: usize) -> Insn<'_> {
        let pattern = self.heads.pattern(line.detail);
        Insn { lifter: self, detail: line.detail, pattern, it: self.particulars(end, start + end) }
    }

    #[inline(always)]
    fn decoded(&self, detail: u32) -> &(Flow, Regs, Range<usize>) {
        &self.decoded[(detail & !DECODED) as usize]
    }
}

#[derive(Clone, Copy)]
pub struct Insn<'a> {
    lifter: &'a Lifter,
    detail: u32,
    pattern: &'a Pattern,
    it: Particulars<'a>,
}

impl<'a> Insn<'a> {
    /// The registers whose values it uses, other than to store them.
    #[inline(always)]
    pub fn reads(self) -> Regs {
        if self.pattern.is_decoded() {
            self.lifter.decoded(self.detail).1
        } else {
            self.pattern.reads(self.it)
        }
    }

    /// What it [touches](Self::touches), if that is the same for all with its pattern.
    #[inline(always)]
    pub fn known_touches(self) -> Option<Regs> {
        self.pattern.touches.map(Regs::from)
    }

    /// Its sketch, if it has one, and the number that this speaks of.
    #[inline(always)]
    pub fn sketch(self) -> Option<(&'a Sketch, i64)> {
        Some((self.pattern.sketch.as_ref()?, self.pattern.number(self.it)))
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
