//! Arithmetic: what it does to links, precision and paths. The numbers themselves are for `eval`.

mod guarded;
mod mov;
mod pointer;
mod repair;

use bpfv_isa::{AluOp, Operand, Reg, Size, Width, opcode};

pub(super) use self::guarded::Mask;
use crate::eval::Operation;
use crate::fault::{PathFault, Result};
use crate::rules::{Rules, Side, View};
use crate::state::{Id, Kind, Pointee, Value, ValueId};
use crate::target::Feature;

impl<V: View> Rules<'_, V> {
    #[inline(always)]
    #[doc(alias = "check_alu_op", alias = "adjust_reg_min_max_vals")]
    pub(super) fn alu(&mut self, width: Width, op: AluOp, dst: Reg, src: Operand) -> Result {
        let right = self.operand(src)?;
        let may_stay_linked =
            matches!(op, AluOp::Add | AluOp::Sub) && self.has(Feature::LinksSurviveAddition);
        let left = if may_stay_linked { self.view.read(dst) } else { self.view.read_number(dst) }?;
        if self.has(Feature::ArenaArithmeticIsConsistent) && self.analysis.has_arena && width == Width::W64 {
            self.note_arena_arithmetic([left, right])?;
        }
        if !(left.is_scalar() && right.is_scalar()) {
            return self.pointer_alu(width, op, dst, src, [left, right]);
        }
        let result = self.scalar_alu(width, op, dst, src, [left, right])?;
        self.view.write_handle(dst, result);
        Ok(())
    }

    #[inline(always)]
    fn operand(&mut self, src: Operand) -> Result<ValueId> {
        match src {
            Operand::Reg(src) => self.view.read_number(src),
            Operand::Imm(imm) => Ok(self.view.values_mut().constant(i64::from(imm).cast_unsigned())),
        }
    }

    /// Where no link survives arithmetic, the destination loses its own first, so backtracking takes in none of its copies.
    #[inline(always)]
    fn unlink_before_tracing(&mut self, dst: Reg) {
        if self.has(Feature::TracesLinkedScalars)
            && !self.has(Feature::LinksSurviveAddition)
            && let left = self.view.handle(dst)
            && left.is_linked_scalar()
        {
            let number = self.view.values_mut().without_id(left);
            self.view.set_handle(dst, number);
        }
    }

    #[inline(always)]
    fn scalar_alu(
        &mut self,
        width: Width,
        op: AluOp,
        dst: Reg,
        src: Operand,
        [mut left, right]: [ValueId; 2],
    ) -> Result<ValueId> {
        // A constant has no link, was not born precise, and is no mask.
        if left.is_constant() && right.is_constant() {
            let [result, ..] = self.view.evaluate(Operation::Arithmetic(width, op), [left, right]);
            return self.repaired(result, "alu");
        }
        if let Operand::Reg(src) = src
            && !self.has(Feature::SpillsZeros)
            && self.view.value(left).target == Pointee::Precise
        {
            self.unlink_before_tracing(dst);
            self.view.mark_precise(src)?;
        }
        if matches!(op, AluOp::And | AluOp::Or) && self.has(Feature::ForksScalarsOnMask) {
            left = self.fork_zero_from_all_ones(dst, left, right)?;
        }
        let values = self.view.values_mut();
        let numbers = [values.without_id(left), right];
        let [mut result, ..] = self.view.evaluate(Operation::Arithmetic(width, op), numbers);
        if left.has_id() && matches!(op, AluOp::Add | AluOp::Sub) && self.has(Feature::LinksSurviveAddition) {
            result = self.keep_link(width, op, [left, right], src == Operand::Reg(dst), result);
        }
        self.repaired(result, "alu")
    }

    /// A scalar stays linked to its copies through one step by a small constant, and no other change.
    #[inline(never)]
    fn keep_link(
        &mut self,
        width: Width,
        op: AluOp,
        [left, right]: [ValueId; 2],
        is_on_itself: bool,
        result: ValueId,
    ) -> ValueId {
        let takes_any_step = self.has(Feature::LinksSurviveAnyStep);
        let step = match is_on_itself {
            _ if (width, op) != (Width::W64, AluOp::Add) && !takes_any_step => None,
            // `x += x` has already changed its source by the time that the kernel looks at it again.
            true => self.view.value(result).bounds.as_const().filter(|_| !self.has(Feature::DoublingUnlinks)),
            false => self.view.value(right).bounds.bits_at(width).as_const(),
        };
        let &Value { id, ref bounds, .. } = self.view.value(left);
        let Some(step) = step.filter(|_| id.is_some() && self.target.capabilities().may_be_complex()) else {
            return result;
        };
        let step = match width {
            Width::W32 => bounds.fits_in(4).then_some(step as i32),
            Width::W64 if takes_any_step => i32::try_from(step.cast_signed()).ok(),
            Width::W64 => i32::try_from(step).ok(),
        };
        let link = match step.and_then(|step| if op == AluOp::Sub { step.checked_neg() } else { Some(step) })
        {
            Some(distance) if !id.is_shifted() => (id.shifted(width), distance),
            _ => (Id::NONE, 0),
        };
        self.view.values_mut().relabel(result, |value| (value.id, value.off) = link)
    }

    /// The kernel clears the upper half after arithmetic on an arena's pointers, so all paths must agree on that.
    #[inline(never)]
    fn note_arena_arithmetic(&mut self, operands: [ValueId; 2]) -> Result {
        let is_in_arena = operands.iter().any(|&operand| self.view.value(operand).ty.is(Kind::Arena));
        match *self.view.facts_mut().is_in_arena.get_or_insert(is_in_arena) == is_in_arena {
            true => Ok(()),
            false => Err(PathFault::MixedArenaArithmetic.into()),
        }
    }

    /// Compilers select with a mask of 0 or -1. Following each value on its own path keeps the result exact.
    /// Gives what `dst` then holds on this path.
    #[inline(always)]
    #[doc(alias = "maybe_fork_scalars")]
    fn fork_zero_from_all_ones(&mut self, dst: Reg, mask: ValueId, source: ValueId) -> Result<ValueId> {
        let bounds = &self.view.value(mask).bounds;
        match [Width::W64, Width::W32].into_iter().find(|&width| bounds.signed(width) == (-1, 0)) {
            Some(width) if self.view.value(source).bounds.bits.is_const() => self.fork_mask(dst, width),
            _ => Ok(mask),
        }
    }

    #[cold]
    fn fork_mask(&mut self, dst: Reg, width: Width) -> Result<ValueId> {
        let mask = self.view.handle(dst);
        let [zero, all_ones] = [0, u64::MAX].map(|number| {
            self.view.values_mut().derive(mask, |value| match width {
                Width::W64 => *value = Value::constant(number),
                Width::W32 => value.bounds.set_low_half(number as u32),
            })
        });
        self.view.fork(self.view.at())?;
        self.view.contents(Side::Forked).set_reg(dst, zero);
        Ok(all_ones)
    }

    #[inline(never)]
    pub(super) fn swap_bytes(&mut self, dst: Reg) -> Result {
        self.view.require(dst)?;
        let result = if self.has(Feature::FollowsByteSwaps) {
            self.reordered(self.view.handle(dst))?
        } else {
            ValueId::UNKNOWN
        };
        self.view.write_handle(dst, result);
        Ok(())
    }

    fn reordered(&mut self, operand: ValueId) -> Result<ValueId> {
        let (insn, value) = (self.insn(), *self.view.value(operand));
        let size = match insn.imm {
            16 => Size::H,
            32 => Size::W,
            _ => Size::DW,
        };
        let swaps = insn.class() == opcode::ALU64 || insn.source() == opcode::TO_BE;
        if !operand.is_scalar() {
            return Ok(ValueId::UNKNOWN);
        }
        let bounds = value.bounds.reordered(size, swaps, &self.target);
        let result = self.view.values_mut().add(if swaps || size != Size::DW {
            Value::scalar(bounds)
        } else {
            Value { bounds, ..value }
        });
        self.repaired(result, "alu")
    }

    pub(super) fn negate(&mut self, width: Width, dst: Reg) -> Result {
        let operand = self.view.read(dst)?;
        let bounds =
            self.view.value(operand).bounds.negated(width, &self.target).filter(|_| operand.is_scalar());
        let negated =
            bounds.map_or(ValueId::UNKNOWN, |bounds| self.view.values_mut().add(Value::scalar(bounds)));
        let result = self.repaired(negated, "alu")?;
        self.view.write_handle(dst, result);
        Ok(())
    }
}
