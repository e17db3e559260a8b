//! Guessing, for up to 64 bytes at once, how long an instruction would be that began at each.
//!
//! Otherwise an instruction could be looked up only after the one before. A guess is believed only where the decoder
//! has agreed with it, so one that is wrong costs nothing but time. What compilers seldom emit is left out.

use std::arch::is_x86_feature_detected;
use std::arch::x86_64::*;

use iced_x86::{ConstantOffsets, Decoder, DecoderOptions, Instruction};
use wide::bytemuck::cast;

use super::heads::Key;

const MOST_LANES: usize = 64;
const LONGEST_HEAD: usize = 6;
/// How many bytes must follow the code.
pub(super) const SLACK: usize = MOST_LANES + LONGEST_HEAD;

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

    /// That of the head that `word` begins with.
    #[inline(always)]
    pub fn key(self, word: u64) -> Key {
        /// An odd factor loses nothing of the head, and its shift drops the rest of the word. With its low byte,
        /// heads that differ only in ModRM get buckets side by side, and so share cache lines.
        static FACTORS: [u64; 256] = {
            let (mut factors, mut shape) = ([0; _], Shape::BYTE.0 as usize);
            while shape >> 4 <= LONGEST_HEAD {
                factors[shape] = 0x9e37_79b9_7f4b_7d01 << (64 - 8 * (shape >> 4));
                shape += 1;
            }
            factors
        };
        let product = word.wrapping_mul(FACTORS[usize::from(self.0)]);
        Key { bucket: product.swap_bytes() as u16, tag: product << 16 | u64::from(self.0) << 24 }
    }
}

/// Guesses at each byte of `code` but the last [`SLACK`]. `shapes` only grows.
pub(super) fn guess(code: &[u8], shapes: &mut Vec<Shape>) {
    shapes.resize(shapes.len().max(code.len()), Shape::BYTE);
    let lanes = MOST_LANES;
    #[cfg(test)]
    let lanes = lanes.min(super::tests::LANES.get());
    if lanes >= 64 && is_x86_feature_detected!("avx512bw") {
        // SAFETY: the processor has what it is compiled for.
        unsafe { guess_with_avx512(code, shapes) }
    } else if lanes >= 32 && is_x86_feature_detected!("avx2") {
        // SAFETY: likewise.
        unsafe { guess_with_avx2(code, shapes) }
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
    by_high: [u8; MOST_LANES],
    by_low: [u8; MOST_LANES],
}

impl Opcodes {
    /// Each of up to 8 parts has a bit for some high digits and a bit for some low ones, and stands for all pairs.
    const fn of(parts: &[(u16, u16)]) -> Self {
        let (mut set, mut at) = (Self { by_high: [0; _], by_low: [0; _] }, 0);
        while at < MOST_LANES * parts.len() {
            let (part, lane) = (at / MOST_LANES, at % MOST_LANES);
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

/// What is done to `LANES` bytes at once. A condition has all bits set in the lanes in which it holds.
struct Vectors<V, const LANES: usize> {
    load: fn([u8; LANES]) -> V,
    store: fn(V) -> [Shape; LANES],
    and: fn(V, V) -> V,
    or: fn(V, V) -> V,
    add: fn(V, V) -> V,
    unless: fn(V, V) -> V,
    choose: fn(V, V, V) -> V,
    equal: fn(V, V) -> V,
    /// Shifts pairs of bytes down by four bits.
    lower: fn(V) -> V,
    /// In a table of 16 bytes, which is repeated.
    look_up: fn(V, V) -> V,
}

#[target_feature(enable = "avx2")]
fn guess_with_avx2(code: &[u8], shapes: &mut [Shape]) {
    let vectors = Vectors::<__m256i, 32> {
        load: cast,
        store: |it| cast::<_, [u8; 32]>(it).map(Shape),
        and: |a, b| _mm256_and_si256(a, b),
        or: |a, b| _mm256_or_si256(a, b),
        add: |a, b| _mm256_add_epi8(a, b),
        unless: |condition, value| _mm256_andnot_si256(condition, value),
        choose: |condition, then, otherwise| _mm256_blendv_epi8(otherwise, then, condition),
        equal: |a, b| _mm256_cmpeq_epi8(a, b),
        lower: |it| _mm256_srli_epi16(it, 4),
        look_up: |table, index| _mm256_shuffle_epi8(table, index),
    };
    guess_with(&vectors, code, shapes);
}

#[target_feature(enable = "avx512bw")]
fn guess_with_avx512(code: &[u8], shapes: &mut [Shape]) {
    let vectors = Vectors::<__m512i, 64> {
        load: cast,
        store: |it| cast::<_, [u8; 64]>(it).map(Shape),
        and: |a, b| _mm512_and_si512(a, b),
        or: |a, b| _mm512_or_si512(a, b),
        add: |a, b| _mm512_add_epi8(a, b),
        unless: |condition, value| _mm512_andnot_si512(condition, value),
        choose: |condition, then, otherwise| {
            _mm512_mask_blend_epi8(_mm512_movepi8_mask(condition), otherwise, then)
        },
        equal: |a, b| _mm512_movm_epi8(_mm512_cmpeq_epi8_mask(a, b)),
        lower: |it| _mm512_srli_epi16(it, 4),
        look_up: |table, index| _mm512_shuffle_epi8(table, index),
    };
    guess_with(&vectors, code, shapes);
}

#[inline(always)]
fn guess_with<V: Copy, const LANES: usize>(vectors: &Vectors<V, LANES>, code: &[u8], shapes: &mut [Shape]) {
    for (shapes, at) in shapes.as_chunks_mut().0.iter_mut().zip((0..code.len() - SLACK).step_by(LANES)) {
        *shapes = (vectors.store)(shapes_of(vectors, &code[at..][..LANES + LONGEST_HEAD]));
    }
}

#[inline(always)]
fn shapes_of<V: Copy, const LANES: usize>(vectors: &Vectors<V, LANES>, window: &[u8]) -> V {
    let Vectors { and, or, add, unless, choose, equal, lower, look_up, .. } = *vectors;
    let load = |bytes: &[u8]| (vectors.load)(*bytes.first_chunk().expect("it is long enough"));
    let all = |byte: u8| (vectors.load)([byte; LANES]);
    let equals = |bytes, value: u8| equal(bytes, all(value));
    let is = |bytes, value: u8, mask: u8| equals(and(bytes, all(mask)), value);
    let lacks = |set: &Opcodes, bytes| {
        let (high, low) = (and(lower(bytes), all(15)), and(bytes, all(15)));
        equals(and(look_up(load(&set.by_high), high), look_up(load(&set.by_low), low)), 0)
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

    let byte = all(Shape::BYTE.0);
    let opcode = add(add(and(has_prefix, byte), and(has_rex, byte)), add(and(is_escaped, byte), byte));
    add(opcode, choose(is_escaped, escaped, plain))
}
