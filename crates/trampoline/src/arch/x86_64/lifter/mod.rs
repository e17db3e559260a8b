//! Splitting code into instructions, and lifting them, with hardly any decoding.
//!
//! Millions of instructions have some ten thousand heads, and so [patterns](Pattern). Each is learnt from the first
//! that has it. An instruction that has none is decoded, and kept in full.

mod heads;
mod shapes;
#[cfg(test)]
mod tests;

use std::hint::select_unpredictable;
use std::ops::Range;

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, EncodingKind, Instruction, OpKind};

use super::addressing::Sib;
use super::lifting::{is_added_to_memory, lift};
use super::pattern::{Particulars, Pattern};
use crate::survey::listing::{Effect, Flow, Line, Lines, Observer, Regs};
use crate::survey::role::Role;
use crate::survey::sketch::Sketch;
use heads::{Heads, Key};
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
            if self.key(at).is_some_and(|key| self.heads.promote(key)) {
                at = self.split_known(at, code.len(), lines);
                continue;
            }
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

    /// Adds instructions from offset `at` up to `len`, and returns the offset of the first that is not found at once.
    #[inline(never)]
    fn split_known(&self, at: usize, len: usize, lines: &mut Lines<'_>) -> usize {
        let find = self.heads.finder();
        let (shapes, code) = (&self.shapes[..len], &self.code[MARGIN..][..len + 8]);
        lines.extend(at, len, |at| {
            let shape = *shapes.get(at)?;
            let (head, role) = find(shape.key(u64::from_le_bytes(*code.get(at..)?.first_chunk()?)))?;
            Some((shape.len(), head, role))
        })
    }

    fn key(&self, at: usize) -> Option<Key> {
        Some(self.shapes[at].key(u64::from_le_bytes(*self.code[MARGIN + at..].first_chunk()?)))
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
        // The length has to tell the size of a branch's distance.
        flow.target().is_none_or(|_| offsets.immediate_size() == distance_len(insn.len())).then_some(())?;
        let pattern = Pattern::of(insn, offsets, sib, it, (flow, reads, effects))?;
        self.heads.add(self.key(at)?, Role::of(flow, effects), pattern);
        Some(())
    }

    #[inline(always)]
    fn particulars(&self, end_offset: usize, end: usize) -> Particulars<'_> {
        Particulars { bytes: self.code[end_offset..end_offset + MARGIN].as_array().unwrap_or(&[0; _]), end }
    }

    /// The instruction of `line`, in code that lies at `start`. It ends at the offset `end`.
    #[inline(always)]
    pub fn insn(&self, line: Line, start: usize, end: usize) -> Insn<'_> {
        let pattern = self.heads.pattern(line.detail);
        Insn { lifter: self, detail: line.detail, pattern, it: self.particulars(end, start + end) }
    }

    /// The registers that the instruction of `line` reads or sets, if its pattern tells them all.
    #[inline(always)]
    pub fn touches(&self, line: Line) -> Option<Regs> {
        self.heads.pattern(line.detail).touches.map(Regs::from)
    }

    /// Where the direct call, jump or branch of `line` leads, in code that lies at `start`. It ends at the offset `end`.
    #[inline(always)]
    pub fn target(&self, line: Line, start: usize, end: usize) -> usize {
        if line.detail & DECODED != 0 {
            return self.decoded(line.detail).0.target().unwrap_or(start + end);
        }
        let word = self.particulars(end, 0).bytes.last_chunk().map_or(0, |&it| i32::from_le_bytes(it));
        let distance = word >> (32 - 8 * distance_len(end - line.offset as usize));
        (start + end).wrapping_add_signed(distance as isize)
    }

    #[inline(always)]
    fn decoded(&self, detail: u32) -> &(Flow, Regs, Range<usize>) {
        &self.decoded[(detail & !DECODED) as usize]
    }
}

/// How many bytes the distance has that a direct call, jump or branch of `len` bytes ends with.
#[inline(always)]
fn distance_len(len: usize) -> usize {
    select_unpredictable(len > 4, 4, 1)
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

    /// Its sketch, if it has one, and the number that this speaks of.
    #[inline(always)]
    pub fn sketch(self) -> Option<(&'a Sketch, i64)> {
        Some((self.pattern.sketch.as_ref()?, self.pattern.number(self.it)))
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
