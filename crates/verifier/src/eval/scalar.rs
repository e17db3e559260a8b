//! Operations on scalars.

use bpfv_isa::{AluOp, Cond, Size, Width};

use super::{Cast, Results};
use crate::domain::{Applied, Bounds};
use crate::state::{Pointee, Pool, Value, ValueId};
use crate::target::{Feature, Target};

/// The first result of a comparison that cannot hold, and the last of one that must.
pub(crate) const IMPOSSIBLE: ValueId = ValueId::NOT_INIT;

#[doc(alias = "adjust_scalar_min_max_vals")]
pub(super) fn arithmetic(
    width: Width,
    op: AluOp,
    [left, right]: [ValueId; 2],
    values: &mut Pool,
    target: &Target,
) -> ValueId {
    let (left, source) = (&values[left], &values[right].bounds);
    let bounds = match left.bounds.apply(op, width, source, target) {
        Applied::Followed(bounds) => bounds,
        Applied::UnknownAtWidth if width == Width::W32 => return ValueId::unknown(Size::W),
        Applied::UnknownAtWidth | Applied::Unknown => return ValueId::UNKNOWN,
    };
    let is_bitwise = matches!(op, AluOp::And | AluOp::Or | AluOp::Xor);
    let result = if is_bitwise && bounds.bits.is_const() && source.bits.is_const() {
        let precision = if left.target == Pointee::Precise { Pointee::Precise } else { Pointee::None };
        Value { target: precision, ..Value::scalar(bounds) }
    } else {
        Value {
            bounds,
            off: if target.has(Feature::UnlinkingClearsDistance) { 0 } else { left.off },
            ..*left
        }
    };
    values.add(result)
}

#[doc(alias = "is_branch_taken", alias = "reg_set_min_max")]
pub(super) fn sides(
    width: Width,
    cond: Cond,
    is_on_itself: bool,
    [left, right]: [ValueId; 2],
    values: &mut Pool,
    target: &Target,
) -> Results {
    let (ours, theirs) = (&values[left].bounds, &values[right].bounds);
    match ours.compare(cond, width, theirs, is_on_itself, target) {
        Err(true) => [left, right, left, IMPOSSIBLE],
        Err(false) => [IMPOSSIBLE, right, left, right],
        Ok(split) => {
            let mut sides = [left, right, left, right];
            for (side, bounds) in sides.iter_mut().zip(split.taken.iter().chain(&split.not_taken)) {
                *side = with_bounds(*side, bounds, values);
            }
            sides
        }
    }
}

#[doc(alias = "coerce_reg_to_size", alias = "zext_32_to_64")]
pub(super) fn cast(cast: Cast, scalar: ValueId, values: &mut Pool, target: &Target) -> ValueId {
    let mut bounds = values[scalar].bounds;
    match cast {
        Cast::ZeroExtend => bounds.zero_extend(target),
        Cast::Truncate(size) => bounds.truncate(size, target),
        Cast::SignExtend(size, Width::W32) => bounds.sign_extend_low(size, target),
        Cast::SignExtend(size, Width::W64) => bounds.sign_extend(size, target),
    }
    with_bounds(scalar, &bounds, values)
}

/// Keeps the handle if nothing changes.
#[inline]
fn with_bounds(scalar: ValueId, bounds: &Bounds, values: &mut Pool) -> ValueId {
    if *bounds == values[scalar].bounds {
        scalar
    } else {
        values.add(Value { bounds: *bounds, ..values[scalar] })
    }
}
