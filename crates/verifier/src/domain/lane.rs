//! The signed and unsigned range of a number at one width, written once for both widths.

use std::fmt::Debug;

use bpfv_isa::AluOp;

use num_traits::ops::overflowing::{OverflowingAdd, OverflowingSub};
use num_traits::{Bounded, One, PrimInt, WrappingAdd, WrappingSub};

use super::Tnum;
use crate::target::{Feature, Target};

/// The integer operations that ranges need.
pub(crate) trait Int:
    PrimInt + WrappingAdd + WrappingSub + OverflowingAdd + OverflowingSub + Debug
{
}
impl<T: PrimInt + WrappingAdd + WrappingSub + OverflowingAdd + OverflowingSub + Debug> Int for T {}

/// `u32` or `u64`, with the signed type of its width.
pub(crate) trait Word: Int {
    type Signed: Int;
    const BITS: u32;
    fn truncate(wide: u64) -> Self;
    fn widen(self) -> u64;
    fn signed(self) -> Self::Signed;
    fn unsigned(signed: Self::Signed) -> Self;
}

macro_rules! word {
    ($unsigned:ty, $signed:ty) => {
        impl Word for $unsigned {
            type Signed = $signed;
            const BITS: u32 = <$unsigned>::BITS;
            fn truncate(wide: u64) -> Self {
                wide as Self
            }
            fn widen(self) -> u64 {
                self.into()
            }
            fn signed(self) -> $signed {
                self.cast_signed()
            }
            fn unsigned(signed: $signed) -> Self {
                signed.cast_unsigned()
            }
        }
    };
}
word!(u32, i32);
word!(u64, i64);

/// The numbers from `min` to `max`. A path that cannot happen may leave `min` above `max`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval<T> {
    pub min: T,
    pub max: T,
}

impl<T: Int> Interval<T> {
    pub fn full() -> Self {
        Interval { min: Bounded::min_value(), max: Bounded::max_value() }
    }

    pub fn is_empty(self) -> bool {
        self.min > self.max
    }

    pub fn is_point(self) -> bool {
        self.min == self.max
    }

    pub fn contains(self, other: Self) -> bool {
        self.min <= other.min && other.max <= self.max
    }

    pub fn is_apart_from(self, other: Self) -> bool {
        self.min > other.max || self.max < other.min
    }

    pub fn map<U>(self, convert: impl Fn(T) -> U) -> Interval<U> {
        Interval { min: convert(self.min), max: convert(self.max) }
    }

    pub fn narrow(&mut self, to: Self) {
        self.min = self.min.max(to.min);
        self.max = self.max.min(to.max);
    }

    /// Narrows to a range seen under another sign or width, unless it wrapped on the way.
    pub fn narrow_unless_wrapped(&mut self, to: Self) {
        if !to.is_empty() {
            self.narrow(to);
        }
    }

    /// Drops `value` if it is at either end.
    pub fn exclude(&mut self, value: T) {
        if self.min == value {
            self.min = self.min.wrapping_add(&One::one());
        }
        if self.max == value {
            self.max = self.max.wrapping_sub(&One::one());
        }
    }

    /// Learns that this is below `other`, or if not `strictly`, at most `other`.
    pub fn order_before(&mut self, other: &mut Self, strictly: bool) {
        let gap = if strictly { T::one() } else { T::zero() };
        self.max = self.max.min(other.max.wrapping_sub(&gap));
        other.min = other.min.max(self.min.wrapping_add(&gap));
    }

    /// Whether this is below `other`, or if not `strictly`, at most `other`.
    pub fn is_before(self, other: Self, strictly: bool) -> Option<bool> {
        let before = |left, right| if strictly { left < right } else { left <= right };
        if before(self.max, other.min) { Some(true) } else { (!before(self.min, other.max)).then_some(false) }
    }

    fn sum(self, other: Self, may_wrap: bool) -> Self {
        match (self.min.overflowing_add(&other.min), self.max.overflowing_add(&other.max)) {
            ((min, false), (max, false)) => Interval { min, max },
            ((min, true), (max, _)) if may_wrap => Interval { min, max },
            _ => Self::full(),
        }
    }

    /// It is full unless it `is_kept`, given whether its minimum and its maximum have wrapped.
    fn difference(self, other: Self, is_kept: impl Fn(bool, bool) -> bool) -> Self {
        let (min, min_wraps) = self.min.overflowing_sub(&other.max);
        let (max, max_wraps) = self.max.overflowing_sub(&other.min);
        if is_kept(min_wraps, max_wraps) { Interval { min, max } } else { Self::full() }
    }

    /// The extremes of a product are among the products of the ends.
    fn product(self, other: Self) -> Option<Self> {
        let (a, b) = (self.min.checked_mul(&other.min)?, self.min.checked_mul(&other.max)?);
        let (c, d) = (self.max.checked_mul(&other.min)?, self.max.checked_mul(&other.max)?);
        Some(Interval { min: a.min(b).min(c).min(d), max: a.max(b).max(c).max(d) })
    }
}

impl<W: Word> Interval<W> {
    /// The unsigned range of a bitwise result, which has these `bits`.
    pub fn bitwise(self, op: AluOp, other: Self, bits: Tnum) -> Self {
        let (min, max) = (W::truncate(bits.value), W::truncate(bits.max()));
        match op {
            AluOp::And => Interval { min, max: self.max.min(other.max) },
            AluOp::Or => Interval { min: self.min.max(other.min), max },
            _ => Interval { min, max },
        }
    }
}

/// Both readings of a word's range.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Lane<W: Word> {
    pub unsigned: Interval<W>,
    pub signed: Interval<W::Signed>,
}

impl<W: Word> Lane<W> {
    pub fn full() -> Self {
        Lane { unsigned: Interval::full(), signed: Interval::full() }
    }

    pub fn constant(value: W) -> Self {
        let unsigned = Interval { min: value, max: value };
        Lane { unsigned, signed: unsigned.map(W::signed) }
    }

    /// An unsigned range, with the same signed one unless it crosses the sign bit.
    pub fn from_unsigned(unsigned: Interval<W>) -> Self {
        let signed = unsigned.map(W::signed);
        Lane { unsigned, signed: if signed.is_empty() { Interval::full() } else { signed } }
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.unsigned.is_empty() || self.signed.is_empty() && !self.has_gap()
    }

    /// Whether this is every number but a run that touches no end of either reading, as only a circular range can be.
    /// The signed ends are then crossed, and stand on either side of the run.
    #[cold]
    pub fn has_gap(&self) -> bool {
        self.unsigned == Interval::full()
            && self.signed.is_empty()
            && self.signed.min - One::one() != self.signed.max
    }

    /// The least and the greatest signed number.
    #[inline(always)]
    pub fn signed_ends(&self) -> Interval<W::Signed> {
        if self.signed.is_empty() && self.has_gap() { Interval::full() } else { self.signed }
    }

    pub fn is_point(&self) -> bool {
        self.unsigned.is_point() && self.signed.is_point()
    }

    pub fn may_be_negative(&self) -> bool {
        self.signed.min < num_traits::zero()
    }

    pub fn contains(&self, other: &Self) -> bool {
        self.unsigned.contains(other.unsigned) && self.signed.contains(other.signed)
    }

    pub fn is_apart_from(&self, other: &Self) -> bool {
        self.unsigned.is_apart_from(other.unsigned) || self.signed.is_apart_from(other.signed)
    }

    pub fn narrow(&mut self, to: &Self) {
        self.unsigned.narrow(to.unsigned);
        self.signed.narrow(to.signed);
    }

    pub fn narrow_to_bits(&mut self, bits: Tnum) {
        let (value, mask) = (W::truncate(bits.value), W::truncate(bits.mask));
        let sign = W::unsigned(Bounded::min_value());
        self.unsigned.narrow(Interval { min: value, max: value | mask });
        self.signed.narrow(Interval { min: value | mask & sign, max: value | mask & !sign }.map(W::signed));
    }

    pub fn sum(&self, other: &Self, may_wrap: bool) -> Self {
        let signed = self.signed.sum(other.signed, false);
        Lane { unsigned: self.unsigned.sum(other.unsigned, may_wrap), signed }
    }

    pub fn difference(&self, other: &Self, may_wrap: bool) -> Self {
        let signed = self.signed.difference(other.signed, |min_wraps, max_wraps| !min_wraps && !max_wraps);
        // Quirk: the maximum of an empty range can wrap alone, and is kept.
        let is_kept = |min_wraps: bool, max_wraps| !min_wraps || may_wrap && max_wraps;
        Lane { unsigned: self.unsigned.difference(other.unsigned, is_kept), signed }
    }

    pub fn product_of_ends(&self, other: &Self) -> Self {
        Lane {
            unsigned: self.unsigned.product(other.unsigned).unwrap_or_else(Interval::full),
            signed: self.signed.product(other.signed).unwrap_or_else(Interval::full),
        }
    }

    pub fn product(&self, other: &Self, target: &Target) -> Self {
        if target.has(Feature::MultipliesAnyRange) {
            return self.product_of_ends(other);
        }
        let is_small =
            |lane: &Self| !lane.may_be_negative() && lane.unsigned.max.widen() >> (W::BITS / 2) == 0;
        if !is_small(self) || !is_small(other) {
            return Self::full();
        }
        // Quirk: the ends of an empty range stay crossed, even where its minimum overflows.
        let times = |ours: W, theirs: W| W::truncate(ours.widen().wrapping_mul(theirs.widen()));
        let (ours, theirs) = (self.unsigned, other.unsigned);
        let unsigned = Interval { min: times(ours.min, theirs.min), max: times(ours.max, theirs.max) };
        let signed = unsigned.map(W::signed);
        Lane { unsigned, signed: if signed.max < num_traits::zero() { Interval::full() } else { signed } }
    }

    pub fn shifted_left(&self, count: u32) -> Self {
        // The kernel gives up one bit early, at the sign bit.
        let fits = count < W::BITS && self.unsigned.max.widen() <= 1 << (W::BITS - 1 - count);
        let unsigned = if fits { self.unsigned.map(|end| end.unsigned_shl(count)) } else { Interval::full() };
        Lane { unsigned, signed: Interval::full() }
    }

    pub fn shifted_right(&self, count: u32) -> Self {
        Lane { unsigned: self.unsigned.map(|end| end.unsigned_shr(count)), signed: Interval::full() }
    }

    pub fn shifted_right_signed(&self, count: u32) -> Self {
        Lane { unsigned: Interval::full(), signed: self.signed.map(|end| end.signed_shr(count)) }
    }
}
