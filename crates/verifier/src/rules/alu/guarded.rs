//! Arithmetic in a load without `CAP_PERFMON`.
//!
//! A pointer has to stay inside what it points to. Where a register moves it, the kernel adds a mask that turns
//! a step out of range into none. So all paths need one mask, and the pointer has to be safe unmoved too.

use bpfv_isa::{AluOp, Operand, Reg, Width};

use crate::domain::Bounds;
use crate::eval;
use crate::fault::{GuardFault, PathFault, Rejection, Result};
use crate::rules::{Rules, Side, View};
use crate::state::{Kind, Value, ValueId};
use crate::target::limits::STACK_BYTES;
use crate::target::{Feature, Wording};

/// What the kernel puts before an addition or subtraction of a register.
#[derive(Clone, Copy, PartialEq, Eq)]
#[doc(alias = "alu_state", alias = "alu_limit")]
pub(in crate::rules) enum Mask {
    /// Both operands are numbers.
    Needless,
    Step {
        step: Step,
        limit: u32,
    },
}

impl Mask {
    /// How many instructions it is.
    pub fn length(self) -> u8 {
        let Mask::Step { step, .. } = self else { return 0 };
        // A negative step is negated first, and again afterwards if its register lives on.
        let negations = u8::from(step.is_negative) * (1 + u8::from(step.is_in_source));
        u8::from(!step.is_in_source) + if step.is_constant { 1 } else { 6 + negations }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::rules) struct Step {
    is_negative: bool,
    is_constant: bool,
    is_in_source: bool,
}

/// An addition or subtraction that moves a pointer by a register.
struct Move {
    op: AluOp,
    dst: Reg,
    step: Step,
    /// The registers that a message names as the scalar and as the pointer.
    named: [Reg; 2],
}

impl Move {
    fn is_downwards(&self) -> bool {
        self.step.is_negative == (self.op == AluOp::Add)
    }
}

impl<V: View> Rules<'_, V> {
    #[doc(alias = "sanitize_ptr_alu", alias = "sanitize_val_alu")]
    pub(in crate::rules) fn guarded_alu(
        &mut self,
        width: Width,
        op: AluOp,
        dst: Reg,
        src: Operand,
    ) -> Result {
        let right = self.operand(src)?;
        let left = self.view.read(dst)?;
        let masked = match src {
            Operand::Reg(src)
                if matches!(op, AluOp::Add | AluOp::Sub) && !self.hardening().barrier_before =>
            {
                Some(src)
            }
            _ => None,
        };
        let (pointer, distance) = match (left.is_scalar(), right.is_scalar()) {
            (true, true) => {
                masked.map_or(Ok(()), |_| self.agree_on_mask(Mask::Needless, op, dst))?;
                return self.alu(width, op, dst, src);
            }
            (false, false) => return Err(PathFault::PointerWithPointer { dst, op }.into()),
            (false, true) => (left, right),
            (true, false) => (right, left),
        };
        if let Operand::Reg(scalar) = if left.is_scalar() { Operand::Reg(dst) } else { src } {
            self.view.mark_precise(scalar)?;
        }
        let bounds = self.view.value(distance).bounds;
        if width == Width::W32 && !bounds.is_wide_contradictory() {
            return Err(PathFault::NarrowPointerArithmetic(dst).into());
        }
        let is_settled =
            eval::check_operands(width, op, dst, [left, right], self.view.values(), &self.target)?.is_some();
        let planned = match masked.filter(|_| !is_settled) {
            Some(src) => self.plan_mask(self.describe_move(op, dst, src, &bounds), pointer, &bounds)?,
            None => None,
        };
        let result = self.move_pointer(width, op, dst, src, [left, right])?;
        self.view.write_handle(dst, result);
        self.check_still_inside(dst)?;
        let Some((moved, before)) = planned else { return Ok(()) };
        let after = self.room(&moved, self.view.reg(dst))?;
        self.agree_on_mask(Mask::Step { step: moved.step, limit: before.abs_diff(after) }, op, dst)
    }

    fn describe_move(&self, op: AluOp, dst: Reg, src: Reg, distance: &Bounds) -> Move {
        let is_in_source = self.view.handle(src).is_scalar();
        let step =
            Step { is_negative: distance.smin() < 0, is_constant: distance.bits.is_const(), is_in_source };
        let confuses_them =
            self.says(Wording::TakesSourceForScalar) && self.has(Feature::SumKeepsWholePointer);
        let named = if is_in_source || confuses_them { [src, dst] } else { [dst, src] };
        Move { op, dst, step, named }
    }

    /// Queues the path on which the mask leaves the pointer where it is. Unless this path is speculative itself,
    /// gives the move, and the pointer's room before it.
    fn plan_mask(&mut self, moved: Move, pointer: ValueId, distance: &Bounds) -> Result<Option<(Move, u32)>> {
        let room = match self.view.is_speculative() {
            true => None,
            false if !moved.step.is_constant && moved.step.is_negative != (distance.smax() < 0) => {
                return Err(GuardFault::StepOfEitherSign(moved.named[0]).into());
            }
            false => Some(self.room(&moved, self.view.value(pointer))?),
        };
        if !moved.step.is_constant {
            if room.is_some() {
                self.view.compare_scalars_exactly();
            }
            let forked = self.view.fork_speculatively(self.view.at().next());
            forked.map_err(|why| why.then(GuardFault::NoRoomToSpeculate(moved.dst)))?;
            let loses_ranges = moved.step.is_in_source && self.has(Feature::UnmovedPointersLoseLowRanges);
            let unmoved = self.view.values_mut().derive(pointer, |pointer| {
                if loses_ranges {
                    pointer.bounds = pointer.bounds.without_low_ranges();
                }
            });
            self.view.contents(Side::Forked).set_reg(moved.dst, unmoved);
        }
        Ok(room.map(|room| (moved, room)))
    }

    /// How far a pointer is from the start of its map value, or from the top of its frame.
    #[doc(alias = "retrieve_ptr_limit")]
    fn room(&self, moved: &Move, pointer: &Value) -> Result<u32> {
        let (bounds, off) = (&pointer.bounds, pointer.off.cast_unsigned());
        let (room, most) = match pointer.map() {
            _ if pointer.ty.is(Kind::Stack) => {
                let depth = (bounds.bits.value as u32).wrapping_add(off).wrapping_neg();
                (depth, STACK_BYTES.cast_unsigned() + u32::from(moved.is_downwards()))
            }
            Some(map) if pointer.ty.is(Kind::MapValue) => {
                let variable = if moved.is_downwards() { bounds.smin() as u32 } else { bounds.umax() as u32 };
                (variable.wrapping_add(off), self.analysis.maps.def(map).value_size)
            }
            _ => return Err(GuardFault::UnmaskablePointer(moved.named[1]).into()),
        };
        if room < most {
            Ok(room)
        } else {
            Err(GuardFault::StepBeyondBounds { reg: moved.dst, verb: verb(moved.op) }.into())
        }
    }

    fn agree_on_mask(&mut self, mask: Mask, op: AluOp, reg: Reg) -> Result {
        match *self.hardening().mask.get_or_insert(mask) == mask {
            true => Ok(()),
            false => Err(GuardFault::MasksDiffer { reg, verb: verb(op) }.into()),
        }
    }

    #[doc(alias = "sanitize_check_bounds")]
    fn check_still_inside(&self, reg: Reg) -> Result {
        let pointer = self.view.reg(reg);
        if pointer.ty.is(Kind::MapValue) {
            let outside = |why: Rejection| why.then(GuardFault::PointerOutsideMapValue(reg));
            return self.check_map_range(reg, pointer.off, 1, false).map_err(outside);
        }
        let variable = pointer.variable_offset(&self.target);
        let fixed = if self.has(Feature::FoldsPointerOffsets) { 0 } else { pointer.off };
        match fixed.wrapping_add(variable.known as i32) {
            _ if !pointer.ty.is(Kind::Stack) => Ok(()),
            off if variable.unknown != 0 => {
                Err(GuardFault::VariableStackPointer { reg, variable, off }.into())
            }
            off if !(-STACK_BYTES..0).contains(&off) => {
                Err(GuardFault::PointerOutsideStack { reg, off }.into())
            }
            _ => Ok(()),
        }
    }
}

fn verb(op: AluOp) -> &'static str {
    if op == AluOp::Add { "add" } else { "sub" }
}
