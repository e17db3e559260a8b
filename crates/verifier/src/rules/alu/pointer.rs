//! Arithmetic in which an operand is a pointer.

use bpfv_isa::{AluOp, Operand, Reg, Width};

use crate::eval::{self, Operation, REFUSED, UNMOVED};
use crate::fault::{PathFault, Result};
use crate::rules::{Rules, View};
use crate::state::{Kind, ValueId};
use crate::target::Feature;

impl<V: View> Rules<'_, V> {
    #[inline(always)]
    pub(super) fn pointer_alu(
        &mut self,
        width: Width,
        op: AluOp,
        dst: Reg,
        src: Operand,
        operands: [ValueId; 2],
    ) -> Result {
        self.pointer_result(width, op, dst, src, operands).map(|result| self.view.write_handle(dst, result))
    }

    #[inline(always)]
    fn pointer_result(
        &mut self,
        width: Width,
        op: AluOp,
        dst: Reg,
        src: Operand,
        [left, right]: [ValueId; 2],
    ) -> Result<ValueId> {
        // An arena's pointers are plain 32-bit offsets, and any of them is safe.
        let is_in_arena =
            |operand: ValueId| operand.is_pointer() && self.view.value(operand).ty.is(Kind::Arena);
        if is_in_arena(left) {
            return Ok(left);
        } else if is_in_arena(right) && self.has(Feature::ArenaSourcePropagates) {
            return Ok(right);
        }
        let distance_in = match (left.is_scalar(), right.is_scalar()) {
            (false, false) if op == AluOp::Sub => return Ok(ValueId::UNKNOWN),
            (false, false) => return Err(PathFault::PointerWithPointer { dst, op }.into()),
            (false, true) => src,
            (true, _) => Operand::Reg(dst),
        };
        if let Operand::Reg(scalar) = distance_in {
            self.unlink_before_tracing(dst);
            self.view.mark_precise(scalar)?;
        }
        self.move_pointer(width, op, dst, src, [left, right])
    }

    /// A kernel quirk: a scalar to which a pointer is added gets that register's link to the last checkpoint. This shows
    /// only in `r0` after a callback that runs once, as a checkpoint in there forgets that the call wrote it.
    #[inline(always)]
    fn take_origin_of_pointer(&mut self, dst: Reg, src: Operand, left: ValueId) {
        if self.has(Feature::SumKeepsWholePointer)
            && !self.has(Feature::CallbacksRepeat)
            && let (Reg::R0, Operand::Reg(pointer), true) = (dst, src, left.is_scalar())
        {
            self.view.share_origin(dst, pointer);
        }
    }

    /// One operand is a scalar.
    #[inline(always)]
    pub(super) fn move_pointer(
        &mut self,
        width: Width,
        op: AluOp,
        dst: Reg,
        src: Operand,
        [left, right]: [ValueId; 2],
    ) -> Result<ValueId> {
        self.take_origin_of_pointer(dst, src, left);
        let number = self.view.values_mut().without_id(if left.is_scalar() { left } else { right });
        let operands = if left.is_scalar() { [number, right] } else { [left, number] };
        let [mut result, ..] = self.view.evaluate(Operation::PointerArithmetic(width, op), operands);
        match result {
            UNMOVED => return Ok(self.view.handle(dst)),
            REFUSED => return eval::moved(width, op, dst, operands, self.view.values_mut(), &self.target),
            _ => {}
        }
        // A comparison of the new pointer with the packet's end says nothing about the old one.
        if !number.is_constant()
            && self.view.value(result).ty.is_packet()
            && !self.view.value(number).bounds.bits.is_const()
        {
            let id = self.view.fresh_id();
            result = self.view.values_mut().relabel(result, |pointer| pointer.id = id);
        }
        self.repaired(result, "alu")
    }
}
