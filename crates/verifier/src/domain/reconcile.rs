//! Lets the five descriptions of a number tighten each other.
//!
//! This is not run to a fixed point. The kernel makes a set number of passes in a set order, and
//! what they miss shows in its verdicts.

use num_traits::Zero;

use super::lane::{Interval, Lane, Word};
use super::{Bounds, Tnum};
use crate::target::{Feature, Target};

const HIGH_HALF: u64 = !(u32::MAX as u64);

impl Bounds {
    #[inline]
    #[doc(alias = "reg_bounds_sync")]
    pub fn reconcile(&mut self, target: &Target) {
        debug_assert!(!target.has(Feature::CircularBounds));
        if target.has(Feature::FindsSoleValues) {
            return self.reconcile_to_sole_value(target);
        }
        self.narrow_ranges_to_bits();
        if !(target.has(Feature::DeducesAcrossWidths) && self.reconcile_small()) {
            self.reconcile_in_passes(target);
        }
    }

    #[inline(never)]
    fn reconcile_to_sole_value(&mut self, target: &Target) {
        if target.has(Feature::SimulatesBranches) && self.has_empty_range() {
            return;
        }
        self.narrow_ranges_to_bits();
        self.take_sole_value();
        self.reconcile_in_passes(target);
        self.take_sole_value();
    }

    pub(super) fn has_empty_range(&self) -> bool {
        self.wide.is_empty() || self.low.is_empty()
    }

    fn take_sole_value(&mut self) {
        if let Some(value) = self.bits.sole_value_in(self.wide.unsigned) {
            *self = Bounds::constant(value);
        }
    }

    /// The common case, a number from 0 to `i32::MAX`: all four ranges become their intersection.
    fn reconcile_small(&mut self) -> bool {
        let signed = self.wide.signed.map(u64::unsigned);
        if (self.umax() | signed.min | signed.max) > i32::MAX as u64 {
            return false;
        }
        let mut range = self.wide.unsigned;
        range.narrow(signed);
        range.narrow(self.low.unsigned.map(u64::from));
        range.narrow(self.low.signed.map(|end| end.max(0) as u64));
        if range.is_empty() || self.low.signed.max < 0 {
            return false;
        }
        self.bits = self.bits.meet(Tnum::range(range.min, range.max));
        range.narrow(Interval { min: self.bits.value, max: self.bits.max() });
        self.wide = Lane { unsigned: range, signed: range.map(u64::signed) };
        self.low = Lane { unsigned: range.map(u32::truncate), signed: range.map(|end| end as i32) };
        true
    }

    #[inline(never)]
    pub(super) fn reconcile_in_passes(&mut self, target: &Target) {
        if target.has(Feature::DeducesAcrossWidths) {
            let (splits, is_wide_first) =
                (target.has(Feature::SplitsWrapped64BitRanges), target.has(Feature::DeducesWideRangesFirst));
            for _ in 0..if splits && !is_wide_first { 3 } else { 2 } {
                let before = (self.wide, self.low);
                if is_wide_first {
                    share_across_signs(&mut self.wide, splits);
                }
                self.narrow_low_to_wide();
                share_across_signs(&mut self.low, target.has(Feature::SplitsWrapped32BitRanges));
                if !is_wide_first {
                    share_across_signs(&mut self.wide, splits);
                }
                self.narrow_wide_to_low(target);
                if (self.wide, self.low) == before {
                    break;
                }
            }
        } else {
            share_on_one_side_of_zero(&mut self.low);
            share_on_one_side_of_zero(&mut self.wide);
        }
        let narrowed = self.bits.within(self.wide.unsigned, self.low.unsigned);
        self.bits = match target.has(Feature::LowBitsIgnoreWideRange) {
            true => narrowed.with_low_half(self.bits.within(Interval::full(), self.low.unsigned)),
            false => narrowed,
        };
        self.narrow_ranges_to_bits();
    }

    pub(super) fn narrow_ranges_to_bits(&mut self) {
        self.low.narrow_to_bits(self.bits);
        self.wide.narrow_to_bits(self.bits);
    }

    /// A 64-bit range bounds the low half when the high half is fixed, or steps once from a
    /// negative low half to a positive one.
    fn narrow_low_to_wide(&mut self) {
        let ranges = [(self.wide.unsigned, true), (self.wide.signed.map(u64::unsigned), false)];
        for (range, is_unsigned) in ranges {
            let high = range.map(|end| (end >> 32) as u32);
            let low = range.map(u32::truncate);
            let signed = low.map(u32::signed);
            if high.is_point() {
                if is_unsigned || !low.is_empty() {
                    self.low.unsigned.narrow(low);
                }
                self.low.signed.narrow_unless_wrapped(signed);
            } else if high.min.wrapping_add(1) == high.max && signed.min < 0 && signed.max >= 0 {
                self.low.signed.narrow(signed);
            }
        }
    }

    fn narrow_wide_to_low(&mut self, target: &Target) {
        self.narrow_low_halves_of_ends(self.low.unsigned);
        let signed = self.low.signed.map(u32::unsigned);
        if target.has(Feature::WidensSigned32BitRanges) && !signed.is_empty() {
            self.narrow_low_halves_of_ends(signed);
        }
        if target.has(Feature::TakesNonNegativeLowHalf)
            && self.low.signed.min >= 0
            && Interval::<i32>::full().map(i64::from).contains(self.wide.signed)
        {
            let signed = self.low.signed.map(i64::from);
            self.wide = Lane { unsigned: signed.map(u64::unsigned), signed };
            self.bits = self.bits.meet(Tnum::range(self.umin(), self.umax()));
        }
    }

    fn narrow_low_halves_of_ends(&mut self, low: Interval<u32>) {
        let with_low = |range: Interval<u64>| Interval {
            min: range.min & HIGH_HALF | u64::from(low.min),
            max: range.max & HIGH_HALF | u64::from(low.max),
        };
        self.wide.unsigned.narrow(with_low(self.wide.unsigned));
        self.wide.signed.narrow(with_low(self.wide.signed.map(u64::unsigned)).map(u64::signed));
    }
}

/// Each reading of a range narrows the other where it does not wrap.
///
/// A signed range around zero is two unsigned ranges. With `split`, an unsigned range that misses
/// one of them settles the sign.
fn share_across_signs<W: Word>(lane: &mut Lane<W>, split: bool) {
    lane.signed.narrow_unless_wrapped(lane.unsigned.map(W::signed));
    let ends = lane.signed.map(W::unsigned);
    if !ends.is_empty() {
        lane.unsigned.narrow(ends);
    } else if split && lane.unsigned.max < ends.min {
        lane.signed.min = lane.unsigned.min.signed();
        lane.unsigned.max = lane.unsigned.max.min(ends.max);
    } else if split && ends.max < lane.unsigned.min {
        lane.signed.max = lane.unsigned.max.signed();
        lane.unsigned.min = lane.unsigned.min.max(ends.min);
    }
}

/// The older deduction: once either reading keeps to one side of zero, both become one range.
fn share_on_one_side_of_zero<W: Word>(lane: &mut Lane<W>) {
    let zero = W::Signed::zero();
    let (mut range, ends) = (lane.unsigned, lane.signed.map(W::unsigned));
    if lane.signed.min >= zero || lane.signed.max < zero {
        range.narrow(ends);
    } else if range.max.signed() >= zero {
        range.max = range.max.min(ends.max);
    } else if range.min.signed() < zero {
        range.min = range.min.max(ends.min);
    } else {
        return;
    }
    *lane = Lane { unsigned: range, signed: range.map(W::signed) };
}
