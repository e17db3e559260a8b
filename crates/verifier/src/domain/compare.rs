//! Whether a comparison is decided, and what each of its outcomes teaches.

use bpfv_isa::{Cond, Width};

use super::circular::Circular;
use super::lane::{Lane, Word};
use super::{Bounds, Tnum};
use crate::target::{Feature, Target};

/// The bounds of a comparison's two operands on each side of the branch.
pub(crate) struct Split {
    pub taken: [Bounds; 2],
    pub not_taken: [Bounds; 2],
}

/// What is true of two numbers on one side of a branch.
#[derive(Clone, Copy)]
pub(super) enum Relation {
    Equal,
    Unequal,
    ShareBits,
    ShareNoBits,
    /// The left is less than the right; if `swapped`, the right is less than the left.
    Less {
        signed: bool,
        strictly: bool,
        swapped: bool,
    },
}

impl Relation {
    pub fn of(cond: Cond) -> Relation {
        let less = |signed, strictly, swapped| Relation::Less { signed, strictly, swapped };
        match cond {
            Cond::Eq => Relation::Equal,
            Cond::Ne => Relation::Unequal,
            Cond::Set => Relation::ShareBits,
            Cond::Lt => less(false, true, false),
            Cond::Le => less(false, false, false),
            Cond::Gt => less(false, true, true),
            Cond::Ge => less(false, false, true),
            Cond::SLt => less(true, true, false),
            Cond::SLe => less(true, false, false),
            Cond::SGt => less(true, true, true),
            Cond::SGe => less(true, false, true),
        }
    }

    pub fn negated(self) -> Relation {
        match self {
            Relation::Equal => Relation::Unequal,
            Relation::Unequal => Relation::Equal,
            Relation::ShareBits => Relation::ShareNoBits,
            Relation::ShareNoBits => Relation::ShareBits,
            Relation::Less { signed, strictly, swapped } => {
                Relation::Less { signed, strictly: !strictly, swapped: !swapped }
            }
        }
    }
}

impl Bounds {
    /// The bits that an instruction of this width looks at.
    pub fn bits_at(&self, width: Width) -> Tnum {
        self.bits.at(width)
    }

    /// What each side of `self cond right` knows of both operands, which may be `one_register`, or the
    /// outcome if only one side can happen.
    #[inline]
    pub fn compare(
        &self,
        cond: Cond,
        width: Width,
        right: &Bounds,
        one_register: bool,
        target: &Target,
    ) -> Result<Split, bool> {
        if target.has(Feature::CircularBounds) {
            return self.compare_on_circle(cond, width, right, one_register, target);
        }
        if one_register && target.has(Feature::DecidesOnOneRegister) {
            return self
                .decide_on_itself(cond, width)
                .map_or(Ok(Split { taken: [*self; 2], not_taken: [*self; 2] }), Err);
        } else if let Some(outcome) = self.decide(cond, width, right, target) {
            return Err(outcome);
        }
        let split = self.split(cond, width, right, one_register, target);
        if target.has(Feature::SimulatesBranches) {
            for (side, outcome) in [(&split.not_taken, true), (&split.taken, false)] {
                if side.iter().any(Bounds::has_empty_range) {
                    return Err(outcome);
                }
            }
        }
        Ok(split)
    }

    fn decide_on_itself(&self, cond: Cond, width: Width) -> Option<bool> {
        let (min, max) = self.signed(width);
        match cond {
            Cond::Set if (min..=max).contains(&0) => self.bits_at(width).as_const().map(|value| value != 0),
            _ => Some(holds(1, cond, width, 1)),
        }
    }

    #[inline(never)]
    fn compare_on_circle(
        &self,
        cond: Cond,
        width: Width,
        right: &Bounds,
        one_register: bool,
        target: &Target,
    ) -> Result<Split, bool> {
        let outcome = match one_register {
            true => self.decide_on_itself(cond, width),
            false => self.without_gaps().decide(cond, width, &right.without_gaps(), target),
        };
        outcome.map_or_else(|| Circular::split(self, cond, width, right), Err)
    }

    fn without_gaps(&self) -> Bounds {
        let wide = Lane { signed: self.wide.signed_ends(), ..self.wide };
        Bounds { bits: self.bits, wide, low: Lane { signed: self.low.signed_ends(), ..self.low } }
    }

    /// The outcome of `self cond right`, if it is the same for all values.
    #[inline]
    fn decide(&self, cond: Cond, width: Width, right: &Bounds, target: &Target) -> Option<bool> {
        let bits = [self.bits_at(width), right.bits_at(width)];
        if !target.has(Feature::ComparesRanges) {
            return self.decide_with_constant(cond, width, right, target);
        }
        match Relation::of(cond) {
            Relation::Equal => self.equals(right, width, bits, target),
            Relation::Unequal => self.equals(right, width, bits, target).map(|equal| !equal),
            Relation::ShareBits | Relation::ShareNoBits => match bits.map(Tnum::as_const) {
                [_, Some(mask)] => shares_bits(bits[0], mask),
                [Some(mask), None] => shares_bits(bits[1], mask),
                [None, None] => None,
            },
            Relation::Less { signed, strictly, swapped } => {
                let (lesser, greater) = if swapped { (right, self) } else { (self, right) };
                lesser.is_before(greater, width, signed, strictly)
            }
        }
    }

    /// What an undecided `self cond right` says about both operands, which may be `one_register`.
    fn split(&self, cond: Cond, width: Width, right: &Bounds, one_register: bool, target: &Target) -> Split {
        let mut split = Split { taken: [*self, *right], not_taken: [*self, *right] };
        let relation = Relation::of(cond);
        for (operands, relation) in [(&mut split.taken, relation), (&mut split.not_taken, relation.negated())]
        {
            if target.has(Feature::ComparesRanges) {
                assume(operands, relation, width, target);
                if one_register {
                    let [both, right] = operands;
                    both.wide.narrow(&right.wide);
                    both.low.narrow(&right.low);
                    // The kernel reconciles each operand, and so this register twice.
                    both.reconcile(target);
                }
                for operand in operands {
                    if operand.as_exact().is_none() {
                        operand.reconcile(target);
                    }
                }
            } else {
                super::compare_const::assume(operands, relation, width, target);
            }
        }
        split
    }

    fn equals(
        &self,
        right: &Bounds,
        width: Width,
        [ours, theirs]: [Tnum; 2],
        target: &Target,
    ) -> Option<bool> {
        if ours.is_const() && theirs.is_const() {
            return Some(ours == theirs);
        }
        let are_apart = !ours.overlaps(theirs) && target.has(Feature::ComparesKnownBits)
            || self.low.is_apart_from(&right.low)
            || width == Width::W64 && self.wide.is_apart_from(&right.wide);
        are_apart.then_some(false)
    }

    pub(super) fn is_before(
        &self,
        other: &Bounds,
        width: Width,
        signed: bool,
        strictly: bool,
    ) -> Option<bool> {
        match (width, signed) {
            (Width::W32, false) => self.low.unsigned.is_before(other.low.unsigned, strictly),
            (Width::W32, true) => self.low.signed.is_before(other.low.signed, strictly),
            (Width::W64, false) => self.wide.unsigned.is_before(other.wide.unsigned, strictly),
            (Width::W64, true) => self.wide.signed.is_before(other.wide.signed, strictly),
        }
    }

    fn set_bits_at(&mut self, width: Width, bits: Tnum) {
        self.bits = self.bits.with(width, bits);
    }
}

/// The outcome of a comparison of two numbers.
#[inline(always)]
pub(crate) fn holds(left: u64, cond: Cond, width: Width, right: u64) -> bool {
    let unused = 64 - width.bits();
    let (left, right) = (left << unused, right << unused);
    match cond {
        Cond::Eq => left == right,
        Cond::Ne => left != right,
        Cond::Set => left & right != 0,
        Cond::Gt => left > right,
        Cond::Ge => left >= right,
        Cond::Lt => left < right,
        Cond::Le => left <= right,
        Cond::SGt => left.cast_signed() > right.cast_signed(),
        Cond::SGe => left.cast_signed() >= right.cast_signed(),
        Cond::SLt => left.cast_signed() < right.cast_signed(),
        Cond::SLe => left.cast_signed() <= right.cast_signed(),
    }
}

pub(super) fn shares_bits(bits: Tnum, mask: u64) -> Option<bool> {
    if bits.value & mask != 0 { Some(true) } else { (bits.max() & mask == 0).then_some(false) }
}

/// Narrows both operands to the values for which `relation` can hold, without reconciling them.
pub(super) fn assume([left, right]: &mut [Bounds; 2], relation: Relation, width: Width, target: &Target) {
    match relation {
        Relation::Less { signed, strictly, swapped } => {
            let (lesser, greater) = if swapped { (right, left) } else { (left, right) };
            match width {
                Width::W32 => order(&mut lesser.low, &mut greater.low, signed, strictly),
                Width::W64 => order(&mut lesser.wide, &mut greater.wide, signed, strictly),
            }
        }
        Relation::Equal => {
            match width {
                Width::W32 => unify(&mut left.low, &mut right.low),
                Width::W64 => unify(&mut left.wide, &mut right.wide),
            }
            let bits = left.bits_at(width).meet(right.bits_at(width));
            left.set_bits_at(width, bits);
            right.set_bits_at(width, bits);
        }
        // The other relations teach something only when one side is a constant.
        _ => match (left.bits_at(width).as_const(), right.bits_at(width).as_const()) {
            (_, Some(constant)) => assume_of_constant(left, relation, width, constant, target),
            (Some(constant), None) => assume_of_constant(right, relation, width, constant, target),
            (None, None) => {}
        },
    }
}

fn assume_of_constant(bounds: &mut Bounds, relation: Relation, width: Width, constant: u64, target: &Target) {
    let bits = bounds.bits_at(width);
    match (relation, width) {
        (Relation::Unequal, Width::W32) => exclude(&mut bounds.low, constant),
        (Relation::Unequal, Width::W64) => exclude(&mut bounds.wide, constant),
        (Relation::ShareBits, _) if constant.is_power_of_two() => {
            bounds.set_bits_at(width, bits | Tnum::constant(constant));
        }
        (Relation::ShareNoBits, _) => {
            // The ranges might contradict the new bits, so the kernel starts them afresh.
            if target.has(Feature::BitTestsForgetRanges) {
                *bounds = Bounds::from_bits(bounds.bits);
            }
            bounds.set_bits_at(width, bits.masked(!constant));
        }
        _ => {}
    }
}

fn order<W: Word>(lesser: &mut Lane<W>, greater: &mut Lane<W>, signed: bool, strictly: bool) {
    match signed {
        true => lesser.signed.order_before(&mut greater.signed, strictly),
        false => lesser.unsigned.order_before(&mut greater.unsigned, strictly),
    }
}

fn unify<W: Word>(left: &mut Lane<W>, right: &mut Lane<W>) {
    left.narrow(right);
    *right = *left;
}

fn exclude<W: Word>(lane: &mut Lane<W>, constant: u64) {
    lane.unsigned.exclude(W::truncate(constant));
    lane.signed.exclude(W::truncate(constant).signed());
}
