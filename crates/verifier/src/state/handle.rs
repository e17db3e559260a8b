//! The four-byte names of values, which are all that a state holds.

use bpfv_isa::Size;
use wide::u32x4;

use super::{FrameIdx, Stack};
use crate::target::capacity::FRAMES;

/// A value in the [`Pool`](super::Pool). Its low bits answer the commonest questions without a look at the pool.
///
/// The pool is compacted between instructions, so only states may keep a handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ValueId(u32);

pub(super) const SCALAR: u32 = 1;
pub(super) const POINTER: u32 = 2;
pub(super) const HAS_ID: u32 = 4;
pub(super) const CONSTANT: u32 = 8;
pub(super) const CONTRADICTORY: u32 = 16;
const TAG_BITS: u32 = 5;

impl ValueId {
    pub const NOT_INIT: ValueId = ValueId(0);
    pub const UNKNOWN: ValueId = ValueId::scalar(1);
    pub const ZERO: ValueId = ValueId(ValueId::scalar(2).0 | CONSTANT);
    /// Equal to no handle in any pool.
    pub const NONE: ValueId = ValueId(u32::MAX);
    const FIRST_FRAME_POINTER: u32 = 6;
    /// Handles below this index are the same in every pool.
    pub(super) const FIXED: usize = ValueId::FIRST_FRAME_POINTER as usize + FRAMES;

    const fn scalar(index: u32) -> ValueId {
        ValueId(index << TAG_BITS | SCALAR)
    }

    /// Any unsigned number of this size.
    pub const fn unknown(size: Size) -> ValueId {
        match size {
            Size::B => ValueId::scalar(3),
            Size::H => ValueId::scalar(4),
            Size::W => ValueId::scalar(5),
            Size::DW => ValueId::UNKNOWN,
        }
    }

    pub const fn frame_pointer(frame: FrameIdx) -> ValueId {
        ValueId((ValueId::FIRST_FRAME_POINTER + frame.0 as u32) << TAG_BITS | POINTER)
    }

    /// Whether this came from [`Pool::constant`](super::Pool::constant): one number, and nothing else.
    pub fn is_constant(self) -> bool {
        self.0 & CONSTANT != 0
    }

    pub fn is_scalar(self) -> bool {
        self.0 & SCALAR != 0
    }

    pub fn is_pointer(self) -> bool {
        self.0 & POINTER != 0
    }

    /// Whether the value has an id or carries a reference.
    pub fn has_id(self) -> bool {
        self.0 & HAS_ID != 0
    }

    /// Whether this is a scalar that may have copies.
    pub fn is_linked_scalar(self) -> bool {
        Class::LINKED_SCALARS.has(self)
    }

    /// Whether the value's bounds [contradict](crate::domain::Bounds::contradiction) each other.
    pub fn is_contradictory(self) -> bool {
        self.0 & CONTRADICTORY != 0
    }

    /// The handle itself if it has no id, and otherwise one that no value has.
    #[inline(always)]
    pub fn without_id_mark(self) -> ValueId {
        ValueId(self.0 & !HAS_ID)
    }

    /// Makes each of up to four handles [`ValueId::NOT_INIT`], all at once, unless its bit is set in `kept`.
    #[inline(always)]
    pub fn keep(row: &mut [ValueId], kept: usize) {
        static MASKS: [[u32; 4]; 16] = {
            let (mut masks, mut index) = ([[0; 4]; 16], 0);
            while index < 64 {
                masks[index / 4][index % 4] = ((index / 4) as u32 >> (index % 4) & 1).wrapping_neg();
                index += 1;
            }
            masks
        };
        row.iter_mut().zip(MASKS[kept % 16]).for_each(|(handle, mask)| handle.0 &= mask);
    }

    /// Whether both are scalars, both pointers, or both nothing at all.
    pub fn is_of_same_class(self, other: ValueId) -> bool {
        (self.0 ^ other.0) & (SCALAR | POINTER) == 0
    }

    pub fn to_bits(self) -> u32 {
        self.0
    }

    #[inline(always)]
    pub(super) fn new(index: usize, tags: u32) -> ValueId {
        ValueId((index as u32) << TAG_BITS | tags)
    }

    pub(super) fn index(self) -> usize {
        (self.0 >> TAG_BITS) as usize
    }

    pub(super) fn tags(self) -> u32 {
        self.0 % (1 << TAG_BITS)
    }
}

/// The handles in a frame's registers, and one that is never set, so that they make three rows of four.
pub(crate) type Registers = [ValueId; 12];

/// The values whose handles have some tags, and lack some others.
#[derive(Clone, Copy)]
pub(crate) struct Class {
    looked_at: u32,
    tags: u32,
}

impl Class {
    pub const SCALARS: Class = Class::with(SCALAR);
    pub const POINTERS: Class = Class::with(POINTER);
    /// Whatever has an id or carries a reference.
    pub const WITH_ID: Class = Class::with(HAS_ID);
    /// The scalars that may have copies.
    pub const LINKED_SCALARS: Class = Class::with(SCALAR | HAS_ID);

    /// What a register holds before it is written.
    pub const NOTHING: Class = Class { looked_at: SCALAR | POINTER, tags: 0 };

    const fn with(tags: u32) -> Class {
        Class { looked_at: tags, tags }
    }

    /// The pointers that have an id, or else those that have none.
    pub const fn pointers(with_id: bool) -> Class {
        Class { looked_at: POINTER | HAS_ID, tags: if with_id { POINTER | HAS_ID } else { POINTER } }
    }

    #[inline(always)]
    pub fn has(self, handle: ValueId) -> bool {
        handle.0 & self.looked_at == self.tags
    }

    /// The spills that can hold such a value.
    #[inline(always)]
    pub(super) fn candidates(self, stack: &Stack) -> u64 {
        match (self.looked_at & HAS_ID != 0, self.tags & HAS_ID != 0) {
            (false, _) => stack.spills(),
            (true, true) => stack.spills() & stack.with_ids(),
            (true, false) => stack.spills() & !stack.with_ids(),
        }
    }

    /// The registers that hold such a value.
    #[inline(always)]
    pub(super) fn among(self, regs: &Registers) -> u32 {
        mask_of(|first| (row(regs, first) & u32x4::splat(self.looked_at)).simd_eq(u32x4::splat(self.tags)))
    }
}

/// The registers that hold one handle in both frames.
#[inline(always)]
pub(super) fn equal_among(ours: &Registers, theirs: &Registers) -> u32 {
    mask_of(|first| row(ours, first).simd_eq(row(theirs, first)))
}

#[inline(always)]
fn row(regs: &Registers, first: usize) -> u32x4 {
    u32x4::from_array(std::array::from_fn(|lane| regs[first + lane].0))
}

#[inline(always)]
fn mask_of(test: impl Fn(usize) -> u32x4) -> u32 {
    test(0).to_bitmask() | test(4).to_bitmask() << 4 | test(8).to_bitmask() << 8
}
