//! The bounds of the result of an arithmetic instruction.

use bpfv_isa::{AluOp, Size, Width};

use super::circular::{Circular, divide_lane};
use super::lane::{Interval, Lane, Word};
use super::{Bounds, Tnum};
use crate::target::{Feature, Target};

/// What is known of an operation's result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Applied {
    Followed(Bounds),
    /// The older code gives up late enough that the result is still zero-extended.
    UnknownAtWidth,
    /// Not even that is known: a 32-bit division leaves 64 unknown bits.
    Unknown,
}

impl Bounds {
    /// The bounds of `self op source`.
    pub fn apply(&self, op: AluOp, width: Width, source: &Bounds, target: &Target) -> Applied {
        if target.has(Feature::CircularBounds) {
            return Circular::from(self)
                .apply(op, width, source.into())
                .map_or(Applied::Unknown, |result| Applied::Followed(result.into()));
        }
        let source_is_known = match width {
            Width::W32 => source.bits.low_half().is_const() && source.low.is_point(),
            Width::W64 => source.bits.is_const() && source.wide.is_point(),
        };
        if !target.has(Feature::FollowsVariableOperands)
            && !source.is_usable_operand(op, width, source_is_known)
        {
            return Applied::Unknown;
        }
        let mut result = match op {
            AluOp::Add => self.sum(source, target),
            AluOp::Sub => self.difference(source, target),
            AluOp::Mul => self.product(source, target),
            AluOp::And | AluOp::Or | AluOp::Xor => self.bitwise(op, source, target),
            AluOp::Lsh | AluOp::Rsh | AluOp::Arsh
                if source_is_known && source.umax() < width.bits().into() =>
            {
                self.shifted(op, width, source.bits.value as u32 % width.bits(), target)
            }
            AluOp::Div | AluOp::SDiv | AluOp::Mod | AluOp::SMod
                if source_is_known && target.has(Feature::FollowsDivision) =>
            {
                self.divided(op, width, source.bits.at(width).value)
            }
            _ if !target.has(Feature::FollowsVariableOperands) => return Applied::UnknownAtWidth,
            _ => return Applied::Unknown,
        };
        result.finish(width, target);
        Applied::Followed(result)
    }

    /// The result for two constants, where [`apply`](Self::apply) would give a constant.
    #[inline(always)]
    pub fn fold(left: u64, op: AluOp, width: Width, right: u64) -> Option<u64> {
        let result = match op {
            AluOp::Add => left.wrapping_add(right),
            AluOp::Sub => left.wrapping_sub(right),
            AluOp::Mul => left.wrapping_mul(right),
            AluOp::And => left & right,
            AluOp::Or => left | right,
            AluOp::Xor => left ^ right,
            _ if right >= width.bits().into() => return None,
            AluOp::Lsh => left << right,
            AluOp::Rsh if width == Width::W32 => (left as u32 >> right).into(),
            AluOp::Rsh => left >> right,
            AluOp::Arsh if width == Width::W32 => (left as i32 >> right) as u64,
            AluOp::Arsh => (left as i64 >> right) as u64,
            _ => return None,
        };
        Some(if width == Width::W32 { u64::from(result as u32) } else { result })
    }

    pub fn negated(&self, width: Width, target: &Target) -> Option<Bounds> {
        if target.has(Feature::CircularBounds) {
            return Some(Circular::from(self).negated(width).into());
        }
        let mut result =
            target.has(Feature::FollowsNegation).then(|| Bounds::constant(0).difference(self, target))?;
        result.finish(width, target);
        Some(result)
    }

    /// Its low `size` bytes, in reverse order if `swaps`, as kernels find them that follow a number through that.
    pub fn reordered(&self, size: Size, swaps: bool, target: &Target) -> Bounds {
        if target.has(Feature::CircularBounds) {
            return Circular::from(self).reordered(size, swaps).into();
        }
        let mut result = if swaps { Bounds::from_bits(self.bits.swapped(size)) } else { *self };
        if size != Size::DW {
            result.truncate(size, target);
        }
        result.reconcile(target);
        result
    }

    /// The bounds of a copy that lies `distance` from this. Older kernels do not reconcile them.
    pub fn at_distance(&self, distance: i64, width: Width, target: &Target) -> Bounds {
        let distance = Bounds::constant(distance.cast_unsigned());
        if target.has(Feature::CircularBounds) {
            return Circular::from(self).sum((&distance).into()).finished(width).into();
        }
        let mut sum = self.sum(&distance, target);
        if target.has(Feature::LinksSurviveAnyStep) {
            sum.finish(width, target);
        }
        sum
    }

    /// A pointer's whole offset after `distance` is added or subtracted, not yet reconciled.
    pub fn offset_by(&self, distance: &Bounds, add: bool, target: &Target) -> Bounds {
        match target.has(Feature::CircularBounds) {
            true => Circular::from(self).moved_by(distance.into(), add).into(),
            false => {
                let mut moved = self.moved_by(distance, add);
                moved.low.narrow_to_bits(moved.bits);
                moved
            }
        }
    }

    /// The same bounds, of either kind, once they have tightened each other.
    pub fn reconciled(mut self, target: &Target) -> Bounds {
        if target.has(Feature::CircularBounds) {
            return Circular::from(&self).reconciled().into();
        }
        self.reconcile(target);
        self
    }

    /// The sum, not yet reconciled.
    fn sum(&self, other: &Bounds, target: &Target) -> Bounds {
        let wrap = target.has(Feature::KeepsWrappedRanges);
        let (wide, low) = (self.wide.sum(&other.wide, wrap), self.low.sum(&other.low, wrap));
        Bounds { bits: self.bits + other.bits, wide, low }
    }

    /// The variable part of a pointer's offset after `distance` is added to it, or else subtracted.
    pub fn moved_by(&self, distance: &Bounds, add: bool) -> Bounds {
        let (bits, wide) = match add {
            true => (self.bits + distance.bits, self.wide.sum(&distance.wide, false)),
            false => (self.bits - distance.bits, self.wide.difference(&distance.wide, false)),
        };
        Bounds { bits, wide, low: Lane::full() }
    }

    /// The bounds that a pointer keeps when only its fixed offset changes, not yet reconciled.
    pub fn without_low_ranges(&self) -> Bounds {
        Bounds { low: Lane::full(), ..*self }
    }

    fn finish(&mut self, width: Width, target: &Target) {
        match width {
            Width::W32 => self.zero_extend(target),
            Width::W64 => self.reconcile(target),
        }
    }

    fn is_usable_operand(&self, op: AluOp, width: Width, is_known: bool) -> bool {
        let (bits_are_known, is_empty) = match width {
            Width::W32 => (self.bits.low_half().is_const(), self.low.is_empty()),
            Width::W64 => (self.bits.is_const(), self.wide.is_empty()),
        };
        is_known || !bits_are_known && !is_empty && matches!(op, AluOp::Add | AluOp::Sub | AluOp::And)
    }

    fn difference(&self, other: &Bounds, target: &Target) -> Bounds {
        let wrap = target.has(Feature::KeepsWrappedRanges);
        let (wide, low) = (self.wide.difference(&other.wide, wrap), self.low.difference(&other.low, wrap));
        Bounds { bits: self.bits - other.bits, wide, low }
    }

    fn product(&self, other: &Bounds, target: &Target) -> Bounds {
        let bits = if target.has(Feature::MultipliesBitsByCases) {
            self.bits.product_by_cases(other.bits)
        } else if target.has(Feature::MultipliesBitsInTurn) {
            self.bits.product_in_turn(other.bits)
        } else {
            self.bits.product(other.bits)
        };
        Bounds {
            bits,
            wide: self.wide.product(&other.wide, target),
            low: self.low.product(&other.low, target),
        }
    }

    #[inline(never)]
    fn divided(&self, op: AluOp, width: Width, divisor: u64) -> Bounds {
        let changed = match width {
            _ if divisor == 0 => matches!(op, AluOp::Div | AluOp::SDiv).then(|| Bounds::constant(0)),
            Width::W32 => {
                divide_lane(op, self.low, divisor as u32).map(|low| Bounds { low, ..Bounds::unknown() })
            }
            Width::W64 => {
                divide_lane(op, self.wide, divisor).map(|wide| Bounds { wide, ..Bounds::unknown() })
            }
        };
        changed.unwrap_or(*self)
    }

    fn bitwise(&self, op: AluOp, other: &Bounds, target: &Target) -> Bounds {
        let bits = self.bits.bitwise(op, other.bits);
        if bits.is_const() && other.bits.is_const() {
            return Bounds::constant(bits.value);
        }
        let low = match bits.low_half().is_const() && other.bits.low_half().is_const() {
            true => Lane::constant(bits.value as u32),
            false => bitwise_lane(op, &self.low, &other.low, bits, target),
        };
        let mut result = Bounds { bits, wide: bitwise_lane(op, &self.wide, &other.wide, bits, target), low };
        result.low.narrow_to_bits(bits);
        result
    }

    fn shifted(&self, op: AluOp, width: Width, count: u32, target: &Target) -> Bounds {
        match (width, op) {
            (Width::W32, _) => {
                let (bits, mut low) = shift_lane(op, self.bits.low_half(), &self.low, count);
                low.narrow_to_bits(bits);
                Bounds { bits, wide: Lane::full(), low }
            }
            (Width::W64, AluOp::Lsh) => {
                let (bits, mut wide) = shift_lane(op, self.bits, &self.wide, count);
                // Compilers extend a sign with `<<= 32` and `s>>= 32`; this carries the bounds through.
                if count == 32 {
                    let kept = |end: i32| {
                        (end >= 0 || target.has(Feature::ShiftsNegativeBounds)).then(|| i64::from(end) << 32)
                    };
                    wide.signed.min = kept(self.low.signed.min).unwrap_or(i64::MIN);
                    wide.signed.max = kept(self.low.signed.max).unwrap_or(i64::MAX);
                }
                Bounds { bits, wide, low: self.low.shifted_left(count) }
            }
            (Width::W64, _) => {
                let (bits, wide) = shift_lane(op, self.bits, &self.wide, count);
                Bounds { bits, wide, low: Lane::full() }
            }
        }
    }
}

fn bitwise_lane<W: Word>(op: AluOp, left: &Lane<W>, right: &Lane<W>, bits: Tnum, target: &Target) -> Lane<W> {
    let range = left.unsigned.bitwise(op, right.unsigned, bits);
    if target.has(Feature::BitwiseSignFromResult) {
        Lane::from_unsigned(range)
    } else if left.may_be_negative() || right.may_be_negative() {
        Lane { unsigned: range, signed: Interval::full() }
    } else {
        Lane { unsigned: range, signed: range.map(W::signed) }
    }
}

pub(super) fn shift_lane<W: Word>(op: AluOp, bits: Tnum, lane: &Lane<W>, count: u32) -> (Tnum, Lane<W>) {
    match op {
        AluOp::Lsh => (bits << count, lane.shifted_left(count)),
        AluOp::Rsh => (bits >> count, lane.shifted_right(count)),
        _ => {
            let shift = |word| W::truncate(word).signed_shr(count).widen();
            (Tnum { value: shift(bits.value), mask: shift(bits.mask) }, lane.shifted_right_signed(count))
        }
    }
}
