//! Guessing, for 32 bytes at once, how long an instruction would be that began at each.
//!
//! Otherwise an instruction could be looked up only after the one before. A guess is believed only where the decoder
//! has agreed with it, so one that is wrong costs nothing but time. What compilers seldom emit is left out.

use std::arch::is_x86_feature_detected;
use std::arch::x86_64::*;

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, Instruction};

const LANES: usize = 32;
const LONGEST_HEAD: usize = 7;
/// How many bytes must follow the code.
pub(super) const SLACK: usize = LANES + LONGEST_HEAD;

/// The SIB that only names rsp or r12. Any other is no part of the head, since they are too many.
const PLAIN_SIB: u8 = 0x24;

/// An instruction's length, and above it that of its *head*: the prefixes, the opcode, ModRM and a plain SIB.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub(super) struct Shape(u8);

impl Shape {
    /// One byte, which is in the head.
    const BYTE: Self = Self(0x11);

    fn new(len: usize, head_len: usize) -> Self {
        Self((head_len.clamp(1, LONGEST_HEAD) << 4 | len.clamp(1, 15)) as u8)
    }

    #[inline(always)]
    pub fn len(self) -> usize {
        usize::from(self.0 & 15)
    }

    #[inline(always)]
    pub fn head_len(self) -> usize {
        usize::from(self.0 >> 4)
    }

    /// The head that `word` begins with, and this shape, in one number. That is not zero.
    #[inline(always)]
    pub fn key(self, word: u64) -> u64 {
        const MASKS: [u64; 256] = {
            let (mut masks, mut shape) = ([0; _], 0);
            while shape < 0x80 {
                masks[shape] = (1 << (shape >> 4 << 3)) - 1;
                shape += 1;
            }
            masks
        };
        (word & MASKS[usize::from(self.0)]) << 8 | u64::from(self.0)
    }
}

/// Guesses at each byte of `code` but the last [`SLACK`]. `shapes` only grows.
pub(super) fn guess(code: &[u8], shapes: &mut Vec<Shape>) {
    shapes.resize(shapes.len().max(code.len()), Shape::BYTE);
    let has_vectors = is_x86_feature_detected!("avx2");
    #[cfg(test)]
    let has_vectors = has_vectors && !super::tests::LACKS_VECTORS.get();
    if has_vectors {
        // SAFETY: the processor has what it is compiled for.
        unsafe { guess_in_vectors(code, shapes) }
    } else {
        decode(&code[..code.len() - SLACK], shapes);
    }
}

/// The slow way, which gives a shape only where an instruction does begin.
fn decode(code: &[u8], shapes: &mut [Shape]) {
    let (mut decoder, mut insn) = (Decoder::new(64, code, DecoderOptions::NONE), Instruction::default());
    while decoder.can_decode() {
        let at = decoder.position();
        decoder.decode_out(&mut insn);
        let numbers_at = insn.len().saturating_sub(numbers_len(&decoder.get_constant_offsets(&insn)));
        let has_index = insn.memory_index() != iced_x86::Register::None;
        shapes[at] = Shape::new(insn.len(), numbers_at.saturating_sub(has_index.into()));
    }
}

/// Of the displacement and the immediate.
pub(super) fn numbers_len(offsets: &ConstantOffsets) -> usize {
    offsets.displacement_size() + offsets.immediate_size() + offsets.immediate_size2()
}

/// A set of opcodes. It has one whose halves select entries that share a bit.
struct Opcodes {
    by_high: [u8; LANES],
    by_low: [u8; LANES],
}

impl Opcodes {
    /// Each of up to 8 parts has a bit for some high digits and a bit for some low ones, and stands for all pairs.
    const fn of(parts: &[(u16, u16)]) -> Self {
        let (mut set, mut at) = (Self { by_high: [0; _], by_low: [0; _] }, 0);
        while at < LANES * parts.len() {
            let (part, lane) = (at / LANES, at % LANES);
            set.by_high[lane] |= ((parts[part].0 >> (lane % 16) & 1) as u8) << part;
            set.by_low[lane] |= ((parts[part].1 >> (lane % 16) & 1) as u8) << part;
            at += 1;
        }
        set
    }
}

/// A bit for each of some hexadecimal digits.
const fn digits(text: &str) -> u16 {
    let (mut bits, mut at) = (0, 0);
    while at < text.len() {
        bits |= 1 << (text.as_bytes()[at] as char).to_digit(16).unwrap();
        at += 1;
    }
    bits
}

/// `"01" "ab"` is 0x0a, 0x0b, 0x1a and 0x1b.
macro_rules! opcodes {
    ($($high:literal $low:literal),*) => { Opcodes::of(&[$((digits($high), digits($low))),*]) };
}

const PREFIXES: Opcodes = opcodes!["23" "e", "6" "4567", "f" "023"];
const WITH_MODRM: Opcodes =
    opcodes!["0123" "012389ab", "6" "39b", "8d" "0123456789abcdef", "c" "0167", "f" "67ef"];
const WITH_BYTE: Opcodes =
    opcodes!["0123" "4c", "6" "ab", "7b" "01234567", "7" "89abcdef", "8" "03", "a" "8", "c" "016", "e" "b"];
const WITH_WORD: Opcodes = opcodes!["0123" "5d", "6e" "89", "8" "1", "a" "9", "b" "89abcdef", "c" "7"];
/// These follow 0x0f.
const ESCAPED_WITHOUT_MODRM: Opcodes = opcodes!["0" "5b", "8" "01234567", "8c" "89abcdef"];
const ESCAPED_WITH_BYTE: Opcodes = opcodes!["b" "a", "7" "0123", "a" "4c", "c" "2456"];

#[target_feature(enable = "avx2")]
fn guess_in_vectors(code: &[u8], shapes: &mut [Shape]) {
    for (shapes, at) in shapes.as_chunks_mut().0.iter_mut().zip((0..code.len() - SLACK).step_by(LANES)) {
        let Some(window) = code[at..].first_chunk() else { break };
        // SAFETY: both are so many bytes, of any value.
        *shapes = unsafe { std::mem::transmute::<__m256i, [Shape; LANES]>(shapes_of(window)) };
    }
}

/// A condition has all bits set in the lanes in which it holds.
#[inline]
#[target_feature(enable = "avx2")]
fn shapes_of(window: &[u8; LANES + LONGEST_HEAD]) -> __m256i {
    // SAFETY: the slice has so many bytes.
    let load = |bytes: &[u8]| unsafe { _mm256_loadu_si256(bytes[..LANES].as_ptr().cast()) };
    let all = |byte: u8| _mm256_set1_epi8(byte as i8);
    let (and, or) = (|a, b| _mm256_and_si256(a, b), |a, b| _mm256_or_si256(a, b));
    let (add, unless) =
        (|a, b| _mm256_add_epi8(a, b), |condition, value| _mm256_andnot_si256(condition, value));
    let choose = |condition, then, otherwise| _mm256_blendv_epi8(otherwise, then, condition);
    let equals = |bytes, value: u8| _mm256_cmpeq_epi8(bytes, all(value));
    let is = |bytes, value: u8, mask: u8| equals(and(bytes, all(mask)), value);
    let lacks = |set: &Opcodes, bytes| {
        let (high, low) = (and(_mm256_srli_epi16(bytes, 4), all(15)), and(bytes, all(15)));
        equals(
            and(_mm256_shuffle_epi8(load(&set.by_high), high), _mm256_shuffle_epi8(load(&set.by_low), low)),
            0,
        )
    };
    // Each step drops the first byte from the lanes that have a prefix, REX, or the escape.
    macro_rules! skip {
        ($condition:expr, $bytes:expr, [$($at:literal),*]) => { [$(choose($condition, $bytes[$at + 1], $bytes[$at])),*] };
    }
    let at = |offset: usize| load(&window[offset..]);
    let bytes = [at(0), at(1), at(2), at(3), at(4), at(5)];
    let (has_prefix, is_narrow) = (unless(lacks(&PREFIXES, bytes[0]), all(!0)), equals(bytes[0], 0x66));
    let bytes = skip!(has_prefix, bytes, [0, 1, 2, 3, 4]);
    let (has_rex, is_wide) = (is(bytes[0], 0x40, 0xf0), is(bytes[0], 0x48, 0xf8));
    let bytes = skip!(has_rex, bytes, [0, 1, 2, 3]);
    let is_escaped = equals(bytes[0], 0x0f);
    let [opcode, modrm, sib] = skip!(is_escaped, bytes, [0, 1, 2]);

    let mode = and(modrm, all(0xc0));
    let has_sib = unless(equals(mode, 0xc0), is(modrm, 4, 7));
    let lacks_base = and(equals(mode, 0), is(choose(has_sib, sib, modrm), 5, 7));
    let displacement = or(and(equals(mode, 0x40), all(1)), and(or(equals(mode, 0x80), lacks_base), all(4)));
    let sib = and(has_sib, or(all(1), and(equals(sib, PLAIN_SIB), all(Shape::BYTE.0))));
    let operand = add(add(all(Shape::BYTE.0), sib), displacement);

    // Of the opcodes 0xf6 and 0xf7, only `test` has an immediate.
    let tested = and(is(modrm, 0, 0x38), opcode);
    let word = add(choose(is_narrow, all(2), all(4)), and(and(is_wide, is(opcode, 0xb8, 0xf8)), all(4)));
    let immediate = or(
        unless(unless(equals(tested, 0xf6), lacks(&WITH_BYTE, opcode)), all(1)),
        unless(unless(equals(tested, 0xf7), lacks(&WITH_WORD, opcode)), word),
    );
    let plain = add(unless(lacks(&WITH_MODRM, opcode), operand), immediate);
    let immediate =
        or(unless(lacks(&ESCAPED_WITH_BYTE, opcode), all(1)), and(is(opcode, 0x80, 0xf0), all(4)));
    let escaped = add(and(lacks(&ESCAPED_WITHOUT_MODRM, opcode), operand), immediate);

    let skipped = _mm256_abs_epi8(add(add(has_prefix, has_rex), is_escaped));
    let opcode = add(or(skipped, _mm256_slli_epi16(skipped, 4)), all(Shape::BYTE.0));
    add(opcode, choose(is_escaped, escaped, plain))
}
