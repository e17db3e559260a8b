//! Conditional jumps: deciding them, or following both sides with what each side knows.

mod linked;
mod null;
mod packet;

use bpfv_isa::{Cond, InsnIdx, Operand, Reg, Width};

use super::Flow;
use crate::domain::Bounds;
use crate::explore::{Linked, Note};
use crate::fault::Result;
use crate::machine::Machine;
use crate::state::{Kind, Value, ValueId, bit};

/// A conditional jump.
#[derive(Clone, Copy)]
struct Comparison {
    width: Width,
    cond: Cond,
    dst: Reg,
    src: Operand,
    target: InsnIdx,
}

impl Comparison {
    fn src_reg(&self) -> Option<Reg> {
        if let Operand::Reg(src) = self.src { Some(src) } else { None }
    }

    /// For `==` and `!=`, whether the operands are equal when the jump is taken.
    fn is_equal_if_taken(&self) -> Option<bool> {
        matches!(self.cond, Cond::Eq | Cond::Ne).then_some(self.cond == Cond::Eq)
    }
}

impl Machine<'_> {
    #[inline]
    pub(super) fn branch(
        &mut self,
        width: Width,
        cond: Cond,
        dst: Reg,
        src: Operand,
        target: InsnIdx,
    ) -> Result<Flow> {
        let test = Comparison { width, cond, dst, src, target };
        let left = self.read(dst)?;
        let right = match src {
            Operand::Reg(src) => self.read(src)?,
            Operand::Imm(imm) => self.values.constant(i64::from(imm).cast_unsigned()),
        };
        let are_scalars = left.is_scalar() && right.is_scalar();
        let outcome = match are_scalars {
            true => {
                self.values[left].bounds.decide(cond, width, &self.values[right].bounds, &self.scalar_rules)
            }
            false => self.decide_on_pointers(&test, left, right),
        };
        match outcome {
            Some(_) => self.mark_operands_precise(&test)?,
            None if are_scalars => self.follow_both_scalars(&test, [left, right])?,
            None => self.follow_both_pointers(&test, [left, right])?,
        }
        if let Operand::Reg(src) = src {
            // Backtracking past this jump wants both registers as soon as it wants either.
            self.unsettle_together(bit(dst) | bit(src));
        }
        let facts = &mut self.facts[self.at.index()];
        facts.taken |= outcome != Some(false);
        facts.not_taken |= outcome != Some(true);
        if self.log.is_some() {
            self.log_changes();
        }
        Ok(if outcome == Some(true) { Flow::Jump(target) } else { Flow::Next })
    }

    /// The loop's body is explored later, with what changed since the last round widened.
    pub(super) fn may_goto(&mut self, target: InsnIdx) -> Result<Flow> {
        let last_round = self.previous_visit(self.at, true);
        self.fork_with(self.at.next(), |body| {
            body.state.trail.may_goto_depth += 1;
            if let Some(last_round) = last_round {
                body.widen_against(last_round);
            }
            Ok(())
        })?;
        let facts = &mut self.facts[self.at.index()];
        (facts.taken, facts.not_taken) = (true, true);
        Ok(Flow::Jump(target))
    }

    fn decide_on_pointers(&mut self, test: &Comparison, left: ValueId, right: ValueId) -> Option<bool> {
        let [dst_is_stack, src_is_stack] =
            [left, right].map(|operand| self.values[operand].ty.is(Kind::Stack));
        if (dst_is_stack || src_is_stack) && self.rules.backtracks_across_frames {
            self.add_to_history(Note::StackOperands { dst: dst_is_stack, src: src_is_stack });
        }
        let (left, right) = (&self.values[left], &self.values[right]);
        if test.width == Width::W64 && left.ty.is_packet_or_end() && right.ty.is_packet_or_end() {
            packet::decide(left, test.cond, right)
        } else {
            self.decide_null_test(test, left, right)
        }
    }

    /// A side that is not followed must stay impossible for whatever this state is later taken to cover.
    #[inline]
    fn mark_operands_precise(&mut self, test: &Comparison) -> Result {
        for reg in [Some(test.dst), test.src_reg()].into_iter().flatten() {
            if self.handle(reg).is_scalar() {
                self.mark_precise(reg)?;
            }
        }
        Ok(())
    }

    fn follow_both_scalars(&mut self, test: &Comparison, [left, right]: [ValueId; 2]) -> Result {
        let linked = self.fork_comparison(test, left, right)?;
        let (ours, theirs) = (&self.values[left].bounds, &self.values[right].bounds);
        let mut split =
            ours.split(test.cond, test.width, theirs, test.src_reg() == Some(test.dst), &self.scalar_rules);
        let contexts = [("true_reg1", "true_reg2"), ("false_reg1", "false_reg2")];
        for (taken, [left, right], (first, second)) in
            [(true, &mut split.taken, contexts[0]), (false, &mut split.not_taken, contexts[1])]
        {
            self.narrow_on_side(taken, test.dst, left, first)?;
            match test.src_reg() {
                Some(src) if src != test.dst => self.narrow_on_side(taken, src, right, second)?,
                _ => drop(self.repair(right, second)?),
            }
        }
        self.refine_copies(test, linked.as_ref());
        Ok(())
    }

    #[inline]
    fn narrow_on_side(
        &mut self,
        taken: bool,
        reg: Reg,
        bounds: &mut Bounds,
        context: &'static str,
    ) -> Result {
        self.repair(bounds, context)?;
        // The taken side comes first, so the register still has its old value.
        let old = self.reg(reg);
        if old.bounds != *bounds {
            let narrowed = self.values.add(Value { bounds: *bounds, ..*old });
            let side = if taken { self.search.worklist.newest() } else { &mut self.state };
            side.top.regs[reg.index()] = narrowed;
        }
        Ok(())
    }

    fn follow_both_pointers(&mut self, test: &Comparison, [left, right]: [ValueId; 2]) -> Result {
        let is_wide = test.width == Width::W64;
        if let Some(null_if_taken) = test.is_equal_if_taken()
            && is_wide
            && test.src == Operand::Imm(0)
            && self.values[left].ty.may_be_null()
        {
            return self.follow_null_test(test.dst, null_if_taken, test.target);
        }
        let linked = self.fork_comparison(test, left, right)?;
        if self.rules.records_linked_scalars {
            self.refine_copies(test, linked.as_ref());
        }
        if let Some(src) = test.src_reg().filter(|_| is_wide && left.is_pointer() && right.is_pointer()) {
            match test.is_equal_if_taken() {
                Some(equal_if_taken) => self.learn_from_equal_pointers(test.dst, src, equal_if_taken),
                None => self.learn_packet_range(test.dst, test.cond, src),
            }
        }
        Ok(())
    }

    /// Queues the taken side. Gives the scalars that are linked to the operands, if the kernel lists them.
    #[inline]
    fn fork_comparison(
        &mut self,
        test: &Comparison,
        left: ValueId,
        right: ValueId,
    ) -> Result<Option<Linked>> {
        let has_copies = |operand: ValueId| operand.is_scalar() && operand.has_id();
        let linked = (self.rules.records_linked_scalars && (has_copies(left) || has_copies(right)))
            .then(|| self.record_linked_scalars(test));
        if let Operand::Reg(src) = test.src {
            self.unsettle_together(bit(test.dst) | bit(src));
        }
        self.fork(test.target)?;
        Ok(linked)
    }

    #[inline]
    fn unsettle_together(&mut self, regs: u16) {
        let settled = &mut self.state.trail.settled;
        if *settled & regs != regs {
            *settled &= !regs;
        }
    }
}
