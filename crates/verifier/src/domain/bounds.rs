//! Everything that is known about one 64-bit number.

use bpfv_isa::Width;

use super::Tnum;
use super::circular::Circular;
use super::lane::{Interval, Lane};
use crate::target::{Feature, Target};

/// A set of numbers, described five ways. A number is in the set if it fits them all.
///
/// How the ranges are kept is private to this module: all else asks for their ends.
#[derive(Clone, Copy, Debug, Eq)]
pub(crate) struct Bounds {
    pub bits: Tnum,
    /// The whole number.
    pub(super) wide: Lane<u64>,
    /// Its low 32 bits.
    pub(super) low: Lane<u32>,
}

impl PartialEq for Bounds {
    /// Without a branch for each field, as most comparisons are of equal bounds.
    #[inline]
    fn eq(&self, other: &Bounds) -> bool {
        self.words()
            .into_iter()
            .zip(other.words())
            .fold(0, |differing, (ours, theirs)| differing | ours ^ theirs)
            == 0
    }
}

impl Bounds {
    #[inline(always)]
    fn words(&self) -> [u64; 8] {
        let pair = |min: u32, max: u32| u64::from(min) | u64::from(max) << 32;
        let (unsigned, signed) = (self.low.unsigned, self.low.signed.map(i32::cast_unsigned));
        let Interval { min: smin, max: smax } = self.wide.signed.map(i64::cast_unsigned);
        [
            self.bits.value,
            self.bits.mask,
            self.umin(),
            self.umax(),
            smin,
            smax,
            pair(unsigned.min, unsigned.max),
            pair(signed.min, signed.max),
        ]
    }

    /// A number that mostly differs for different bounds.
    #[inline]
    pub fn digest(&self) -> u64 {
        [self.umin(), self.umax(), self.bits.mask]
            .into_iter()
            .fold(0, |digest, word| digest.rotate_left(11).wrapping_add(word))
    }

    pub fn unknown() -> Bounds {
        Bounds::from_bits(Tnum::UNKNOWN)
    }

    pub fn constant(value: u64) -> Bounds {
        Bounds { bits: Tnum::constant(value), wide: Lane::constant(value), low: Lane::constant(value as u32) }
    }

    /// Known bits with no ranges, not yet [reconciled](Self::reconcile).
    pub fn from_bits(bits: Tnum) -> Bounds {
        Bounds { bits, wide: Lane::full(), low: Lane::full() }
    }

    pub fn umin(&self) -> u64 {
        self.wide.unsigned.min
    }

    pub fn umax(&self) -> u64 {
        self.wide.unsigned.max
    }

    #[inline(always)]
    pub fn smin(&self) -> i64 {
        self.wide.signed_ends().min
    }

    #[inline(always)]
    pub fn smax(&self) -> i64 {
        self.wide.signed_ends().max
    }

    /// The least and the greatest that the number, or its low half, can be when read as signed.
    #[inline]
    pub fn signed(&self, width: Width) -> (i64, i64) {
        match width {
            Width::W32 => (self.low.signed_ends().min.into(), self.low.signed_ends().max.into()),
            Width::W64 => (self.smin(), self.smax()),
        }
    }

    /// The same when read as unsigned.
    pub fn unsigned(&self, width: Width) -> (u64, u64) {
        match width {
            Width::W32 => (self.low.unsigned.min.into(), self.low.unsigned.max.into()),
            Width::W64 => (self.umin(), self.umax()),
        }
    }

    /// Whether the 64-bit ranges are empty, or disagree with a constant that the bits give.
    #[inline]
    pub fn is_wide_contradictory(&self) -> bool {
        self.wide.is_empty() || self.bits.is_const() && !self.wide.is_point()
    }

    /// The value, if every bit is known.
    pub fn as_const(&self) -> Option<u64> {
        self.bits.as_const()
    }

    /// The value, if the ranges agree with the bits that there is only one.
    #[inline]
    pub fn as_exact(&self) -> Option<u64> {
        self.as_const().filter(|&value| self.wide == Lane::constant(value) && self.low.is_point())
    }

    /// Whether the largest value needs at most `bytes` bytes.
    pub fn fits_in(&self, bytes: u32) -> bool {
        u64::BITS - self.umax().leading_zeros() <= bytes * 8
    }

    /// Whether either range has a [gap](Lane::has_gap).
    #[inline]
    pub fn has_gap(&self) -> bool {
        self.wide.signed.is_empty() && self.wide.has_gap() || self.low.signed.is_empty() && self.low.has_gap()
    }

    /// Whether every number that fits `other` fits this, as far as the kernel can tell.
    #[inline(always)]
    #[doc(alias = "range_within")]
    pub fn covers(&self, other: &Bounds, target: &Target) -> bool {
        if target.has(Feature::CircularBounds) { self.covers_on_circle(other) } else { self.contains(other) }
    }

    /// Whether a register with these bounds can hold the number.
    pub fn admits(&self, value: u64) -> bool {
        let number = Bounds::constant(value);
        if self.has_gap() { self.covers_on_circle(&number) } else { self.contains(&number) }
    }

    #[inline(never)]
    fn covers_on_circle(&self, other: &Bounds) -> bool {
        Circular::from(self).contains(&other.into())
    }

    /// Whether each description of `other` lies within the same description of this, which has no gap.
    /// Where `other` has one, this can only err towards yes.
    #[inline(always)]
    pub fn contains(&self, other: &Bounds) -> bool {
        self.wide.contains(&other.wide) && self.bits.contains(other.bits) && self.low.contains(&other.low)
    }

    /// Learns that the number, and its low half read as signed, lie from `min` to `max`.
    pub fn narrow_signed(&mut self, min: i32, max: i32, target: &Target) {
        if target.has(Feature::CircularBounds) {
            *self = Circular::from(&*self).narrowed_signed(Interval { min, max }).into();
            return;
        }
        self.low.signed.narrow(Interval { min, max });
        self.wide.signed.narrow(Interval { min: min.into(), max: max.into() });
        self.reconcile(target);
    }

    /// Sets the low half, and leaves the 64-bit ranges as they are.
    pub fn set_low_half(&mut self, value: u32) {
        self.bits = self.bits.with_low_half(Tnum::constant(value.into()));
        self.low = Lane::constant(value);
    }

    /// The start and the span of the circular range at each width, the wider first.
    pub fn sectors(&self) -> [(u64, u64); 2] {
        Circular::from(self).sectors()
    }

    /// How the descriptions contradict each other, in the kernel's words, if they do.
    #[inline]
    pub fn contradiction(&self) -> Option<&'static str> {
        if self.wide.is_empty() || self.low.is_empty() {
            Some("range bounds violation")
        } else if self.bits.mask as u32 != 0 {
            None
        } else if self.bits.is_const() && self.wide != Lane::constant(self.bits.value) {
            Some("const tnum out of sync with range bounds")
        } else if self.low != Lane::constant(self.bits.value as u32) {
            Some("const subreg tnum out of sync with range bounds")
        } else {
            None
        }
    }
}
