//! A pointer moved by a number.

use bpfv_isa::{AluOp, Reg, Width};

use crate::domain::Bounds;
use crate::fault::{PathFault, Result};
use crate::state::{Flags, Kind, Pointee, Pool, Type, Value, ValueId};
use crate::target::limits::POINTER_OFFSET;
use crate::target::{Feature, Target, Wording};

/// In place of a result: the destination keeps what it holds.
pub(crate) const UNMOVED: ValueId = ValueId::NOT_INIT;

/// In place of a result: [`moved`] fails.
pub(crate) const REFUSED: ValueId = ValueId::NONE;

/// `left op right`, of which one is a pointer and the other a scalar. Only a fault depends on `dst`.
#[doc(alias = "adjust_ptr_min_max_vals")]
pub(crate) fn moved(
    width: Width,
    op: AluOp,
    dst: Reg,
    [left, right]: [ValueId; 2],
    values: &mut Pool,
    target: &Target,
) -> Result<ValueId> {
    if let Some(settled) = check_operands(width, op, dst, [left, right], values, target)? {
        return Ok(settled);
    }
    let into_scalar = left.is_scalar();
    let (mut result, step) =
        if into_scalar { (values[right], &values[left]) } else { (values[left], &values[right]) };
    let (ty, distance) = (result.ty, &step.bounds);
    let add = match op {
        AluOp::Add => true,
        AluOp::Sub if into_scalar => return Err(PathFault::PointerSubtractedFromScalar(dst).into()),
        AluOp::Sub if ty.is(Kind::Stack) => return Err(PathFault::SubtractionFromStackPointer(dst).into()),
        AluOp::Sub => false,
        AluOp::And | AluOp::Or | AluOp::Xor => {
            return Err(PathFault::BitwiseOnPointer { dst, op }.into());
        }
        _ => return Err(PathFault::OperatorOnPointer { dst, op }.into()),
    };
    if into_scalar && !target.has(Feature::SumKeepsWholePointer) {
        // A kernel quirk: the sum keeps the scalar's frame, which is 0, and its lack of a reference.
        result.ref_id = step.ref_id;
        if let Pointee::Stack(frame) = &mut result.target {
            *frame = step.frame();
        }
    }
    if target.has(Feature::FoldsPointerOffsets) {
        add_to_whole_offset(&mut result, distance, add, target)?
    } else {
        add_distance(&mut result, distance, add, target)?
    };
    Ok(values.add(result))
}

/// The first half of [`moved`]: whether this pointer may move that far. Gives the result if there is nothing to compute.
#[inline(always)]
pub(crate) fn check_operands(
    width: Width,
    op: AluOp,
    dst: Reg,
    [left, right]: [ValueId; 2],
    values: &Pool,
    target: &Target,
) -> Result<Option<ValueId>> {
    let into_scalar = left.is_scalar();
    let (pointer, step) = if into_scalar { (right, &values[left]) } else { (left, &values[right]) };
    let distance = &step.bounds;
    match (width, op) {
        _ if distance.is_wide_contradictory() => return Ok(Some(ValueId::UNKNOWN)),
        (Width::W32, AluOp::Sub) => return Ok(Some(ValueId::UNKNOWN)),
        (Width::W32, _) => return Err(PathFault::NarrowPointerArithmetic(dst).into()),
        (Width::W64, _) => {}
    }
    let moving = &values[pointer];
    let ty = moving.ty;
    if ty.may_be_null() {
        let is_advised = ty.kind == Kind::MapValue || !target.says(Wording::AdvisesOnlyOnMapValues);
        return Err(if is_advised {
            PathFault::ArithmeticOnNullable { dst, ty }
        } else {
            PathFault::ArithmeticOnFixedPointer { dst, ty }
        }
        .into());
    }
    if ty.kind == Kind::Mem
        && ty.has(Flags::UNTRUSTED)
        && target.has(Feature::IgnoresUntrustedMemoryArithmetic)
    {
        return Ok(Some(if into_scalar && target.has(Feature::SumKeepsWholePointer) {
            pointer
        } else {
            UNMOVED
        }));
    }
    if !may_move(ty, op, distance, target) {
        return Err(PathFault::ArithmeticOnFixedPointer { dst, ty }.into());
    }
    if target.has(Feature::FoldsPointerOffsets) {
        check_offsets(distance, 0, ty)?;
        check_whole_offset(&moving.whole_offset(), ty)?;
    } else {
        // A kernel quirk: a scalar's distance from its copies is taken for a fixed offset.
        check_offsets(distance, step.off, ty)?;
        check_offsets(&moving.bounds, moving.off, ty)?;
    }
    Ok(None)
}

#[inline(always)]
fn add_distance(pointer: &mut Value, distance: &Bounds, add: bool, target: &Target) -> Result {
    if distance.bits.is_const() {
        // Both are below 2^29, so this cannot overflow.
        pointer.off += if add { distance.smin() } else { -distance.smin() } as i32;
        check_offsets(&pointer.bounds, pointer.off, pointer.ty)?;
        if pointer.bounds.as_exact().is_some() {
            return Ok(());
        }
        pointer.bounds = pointer.bounds.without_low_ranges();
    } else {
        pointer.bounds = pointer.bounds.moved_by(distance, add);
        // What was proved about a packet pointer says nothing about one further on.
        if pointer.ty.is_packet() && (add || distance.smin() < 0) {
            pointer.set_packet_range(0);
        }
        check_offsets(&pointer.bounds, pointer.off, pointer.ty)?;
    }
    pointer.bounds.reconcile(target);
    Ok(())
}

#[inline(never)]
fn add_to_whole_offset(pointer: &mut Value, distance: &Bounds, add: bool, target: &Target) -> Result {
    let (offset, is_known) =
        (pointer.whole_offset().offset_by(distance, add, target), distance.bits.is_const());
    check_whole_offset(&offset, pointer.ty)?;
    let is_packet = pointer.ty.is_packet();
    if is_packet && (!is_known && (add || distance.smin() < 0) || pointer.packet_range() < 0) {
        pointer.set_packet_range(0);
    }
    // The pointers that share what was proved of a packet have to keep their distances, so their bounds are left as they are.
    let keeps_distance = is_packet && (is_known || pointer.packet_range() > 0);
    let is_left = keeps_distance && target.has(Feature::PacketsKeepDistance);
    pointer.set_whole_offset(if is_left { offset } else { offset.reconciled(target) });
    Ok(())
}

fn check_whole_offset(offset: &Bounds, ty: Type) -> Result {
    let off = offset.as_const().map_or(offset.smin(), u64::cast_signed);
    if off.unsigned_abs() < POINTER_OFFSET.unsigned_abs() {
        Ok(())
    } else {
        Err(PathFault::HugePointerOffset { ty, off }.into())
    }
}

fn may_move(ty: Type, op: AluOp, distance: &Bounds, target: &Target) -> bool {
    match ty.kind {
        Kind::FlowKeys => distance.bits.is_const() || target.has(Feature::FlowKeysMoveFreely),
        Kind::Map => op == AluOp::Add && distance.as_const() == Some(0),
        Kind::PacketEnd | Kind::Arena | Kind::Insn => false,
        kind => !kind.is_socket(),
    }
}

/// Keeps both parts of an offset small enough that later sums cannot overflow.
#[inline]
fn check_offsets(variable: &Bounds, off: i32, ty: Type) -> Result {
    let is_huge = |offset: i64| offset.unsigned_abs() >= POINTER_OFFSET.unsigned_abs();
    let min = variable.smin();
    let fault = match variable.as_const().map(u64::cast_signed) {
        Some(value) if is_huge(value) => PathFault::HugePointerStep { ty, value },
        _ if is_huge(off.into()) => PathFault::HugePointerOffset { ty, off: off.into() },
        _ if min == i64::MIN => PathFault::UnboundedPointerStep(ty),
        _ if is_huge(min) => PathFault::PointerStepOutOfBounds { ty, min },
        _ => return Ok(()),
    };
    Err(fault.into())
}
