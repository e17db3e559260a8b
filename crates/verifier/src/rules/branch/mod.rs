//! Conditional jumps: deciding them, or following both sides with what each side knows.

mod guarded;
mod indirect;
mod linked;
mod null;
mod packet;

use bpfv_isa::{Cond, InsnIdx, Operand, Reg, Width};

use super::Flow;
use crate::domain;
use crate::eval::{IMPOSSIBLE, Operation, Results};
use crate::fault::Result;
use crate::rules::{Round, Rules, Side, View};
use crate::state::{Kind, Linked, Value, ValueId, bit};
use crate::target::{Feature, HeldTarget, Wording};

/// A conditional jump.
#[derive(Clone, Copy)]
struct Comparison {
    width: Width,
    cond: Cond,
    dst: Reg,
    src: Operand,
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

impl<V: View> Rules<'_, V> {
    /// Says whether this path takes the jump. If both sides can happen, the one that does is queued.
    #[inline(always)]
    pub(super) fn branch_on_immediate(
        &mut self,
        width: Width,
        cond: Cond,
        dst: Reg,
        imm: i32,
    ) -> Result<bool> {
        let (left, right) = (self.view.read(dst)?, i64::from(imm).cast_unsigned());
        if left.is_constant() {
            let is_taken = domain::holds(self.view.values().number(left), cond, width, right);
            self.view.mark_precise(dst)?;
            return Ok(self.conclude(Some(is_taken)));
        }
        self.compare_with_immediate(width, cond, dst, left, imm)
    }

    #[inline(always)]
    fn compare_with_immediate(
        &mut self,
        width: Width,
        cond: Cond,
        dst: Reg,
        left: ValueId,
        imm: i32,
    ) -> Result<bool> {
        let right = self.view.values_mut().constant(i64::from(imm).cast_unsigned());
        self.compare(&Comparison { width, cond, dst, src: Operand::Imm(imm) }, left, right)
    }

    #[inline(never)]
    #[doc(alias = "check_cond_jmp_op")]
    pub(super) fn branch(&mut self, width: Width, cond: Cond, dst: Reg, src: Reg) -> Result<bool> {
        if !self.has(Feature::BranchReadsDestinationFirst) {
            self.view.require(src)?;
        }
        let (left, right) = (self.view.read(dst)?, self.view.read(src)?);
        if left.is_constant() && right.is_constant() {
            let values = self.view.values();
            let is_taken = domain::holds(values.number(left), cond, width, values.number(right));
            self.view.mark_precise(dst)?;
            self.view.mark_precise(src)?;
            return Ok(self.conclude(Some(is_taken)));
        }
        self.compare(&Comparison { width, cond, dst, src: Operand::Reg(src) }, left, right)
    }

    #[inline(always)]
    fn compare(&mut self, test: &Comparison, left: ValueId, right: ValueId) -> Result<bool> {
        if !(left.is_scalar() && right.is_scalar()) {
            return self.compare_pointers(*test, [left, right]);
        }
        let numbers = [self.view.values_mut().without_id(left), self.view.values_mut().without_id(right)];
        let Comparison { width, cond, dst, .. } = *test;
        let operation = Operation::Comparison { width, cond, is_on_itself: test.src_reg() == Some(dst) };
        let sides = self.view.evaluate(operation, numbers);
        let is_taken = match sides {
            [IMPOSSIBLE, ..] => false,
            [.., IMPOSSIBLE] => true,
            _ if numbers == [left, right] && !is_any_contradictory(sides) => {
                return self.follow_lone_scalars(test, sides).map(|()| self.conclude(None));
            }
            _ => {
                // Only this call gets a copy, so that `test` stays in registers on the usual paths.
                return self
                    .follow_both_scalars(&{ *test }, [left, right], numbers, sides)
                    .map(|()| self.conclude(None));
            }
        };
        self.mark_operands_precise(test)?;
        Ok(self.conclude(Some(is_taken)))
    }

    /// At least one operand is no scalar.
    #[inline(never)]
    fn compare_pointers(&mut self, test: Comparison, [left, right]: [ValueId; 2]) -> Result<bool> {
        let outcome = self.decide_on_pointers(&test, left, right);
        match outcome {
            Some(_) => self.mark_operands_precise(&test)?,
            None => self.follow_both_pointers(&test, [left, right])?,
        }
        Ok(self.conclude(outcome))
    }

    /// Where the current jump goes if it is taken.
    #[inline(always)]
    fn jump_target(&self) -> InsnIdx {
        self.view.at().target(self.insn().off.into())
    }

    /// Without an outcome, both sides can happen.
    #[inline(always)]
    fn conclude(&mut self, outcome: Option<bool>) -> bool {
        self.view.note_branch(outcome);
        if !V::Target::IS_UNWATCHED && self.minds_outcomes {
            self.report_outcome(outcome);
        }
        outcome == Some(true)
    }

    #[inline(never)]
    fn report_outcome(&mut self, outcome: Option<bool>) {
        if self.is_guarded() { self.guards.outcome = outcome } else { self.log_outcome(outcome) }
    }

    fn log_outcome(&mut self, outcome: Option<bool>) {
        if self.view.is_logging() && (outcome.is_none() || !self.says(Wording::LogsWholeStates)) {
            self.view.log_changes();
        }
    }

    #[inline(always)]
    fn is_null_test(&self, test: &Comparison, left: &Value, is_right_zero: bool) -> bool {
        test.is_equal_if_taken().is_some()
            && test.width == Width::W64
            && self.may_be_null(left)
            && (test.src == Operand::Imm(0) || self.has(Feature::TestsNullAgainstRegisters) && is_right_zero)
    }

    /// The loop's body is explored later, with what changed since the last round widened.
    pub(super) fn may_goto(&mut self, target: InsnIdx) -> Result<Flow> {
        let last_round = self.view.previous_visit(self.view.at(), true);
        self.fork_with(self.view.at().next(), |body| {
            body.view.count_round(Round::MayGoto);
            if let Some(last_round) = last_round {
                body.view.widen_against(last_round);
            }
            Ok(())
        })?;
        self.view.note_branch(None);
        Ok(Flow::Jump(target))
    }

    /// Backtracking does not follow a comparison into these registers.
    #[inline(always)]
    fn stack_operands(&self, test: &Comparison) -> u32 {
        let if_stack = |reg: Reg| if self.view.reg(reg).ty.is(Kind::Stack) { bit(reg) } else { 0 };
        if_stack(test.dst) | test.src_reg().map_or(0, if_stack)
    }

    #[inline(always)]
    fn decide_on_pointers(&mut self, test: &Comparison, left: ValueId, right: ValueId) -> Option<bool> {
        let stack_pointers = self.stack_operands(test);
        if stack_pointers != 0 && self.has(Feature::BacktrackingSkipsStackOperands) {
            self.view.note_comparison(&Linked::default(), stack_pointers);
        }
        let (left, right) = (self.view.value(left), self.view.value(right));
        if test.width == Width::W64 && left.ty.is_packet_or_end() && right.ty.is_packet_or_end() {
            packet::decide(left, test.cond, right)
        } else {
            self.decide_null_test(test, left, right)
        }
    }

    /// A side that is not followed must stay impossible for whatever this state is later taken to cover.
    #[inline(always)]
    fn mark_operands_precise(&mut self, test: &Comparison) -> Result {
        if self.has(Feature::ListsCopiesBeforeDeciding) {
            // A copy, as in `compare`.
            self.list_copies(&{ *test });
        }
        if self.view.handle(test.dst).is_scalar() {
            self.view.mark_precise(test.dst)?;
        }
        test.src_reg()
            .filter(|&src| self.view.handle(src).is_scalar())
            .map_or(Ok(()), |src| self.view.mark_precise(src))
    }

    /// Neither operand has copies, so each side differs in them alone.
    #[inline(always)]
    fn follow_lone_scalars(&mut self, test: &Comparison, sides: Results) -> Result {
        let narrow = |rules: &mut Self, left, right| {
            if let Some(src) = test.src_reg() {
                rules.view.set_handle(src, right);
            }
            rules.view.set_handle(test.dst, left);
        };
        narrow(self, sides[0], sides[1]);
        self.view.fork(self.jump_target())?;
        narrow(self, sides[2], sides[3]);
        Ok(())
    }

    #[inline(never)]
    fn follow_both_scalars(
        &mut self,
        test: &Comparison,
        [left, right]: [ValueId; 2],
        numbers: [ValueId; 2],
        mut sides: Results,
    ) -> Result {
        if is_any_contradictory(sides) {
            self.repair_sides(test, &mut sides)?;
        }
        let linked = self.fork_comparison(test, left, right)?;
        self.narrow(test.dst, left, numbers[0], [sides[0], sides[2]]);
        if let Some(src) = test.src_reg().filter(|&src| src != test.dst) {
            self.narrow(src, right, numbers[1], [sides[1], sides[3]]);
        }
        if left.has_id() || right.has_id() {
            self.refine_copies(test, linked.as_ref());
        }
        Ok(())
    }

    #[cold]
    fn repair_sides(&mut self, test: &Comparison, sides: &mut Results) -> Result {
        let contexts = [["true_reg1", "true_reg2"], ["false_reg1", "false_reg2"]];
        for ([left, right], [first, second]) in sides.as_chunks_mut().0.iter_mut().zip(contexts) {
            *left = self.repaired(*left, first)?;
            // A register that is compared with itself is checked twice.
            *right = self.repaired(if test.src_reg() == Some(test.dst) { *left } else { *right }, second)?;
        }
        Ok(())
    }

    /// Gives an operand on each side what was found for its `number`, which is the operand without its id.
    #[inline(always)]
    fn narrow(&mut self, reg: Reg, operand: ValueId, number: ValueId, mut sides: [ValueId; 2]) {
        let (current, values) = (self.view.handle(reg), self.view.values_mut());
        for side in sides.iter_mut().filter(|_| current != number) {
            *side = match *side {
                side if side == number => current,
                side if current == operand => values.with_id(side, values[current].id),
                // It has lost its link since it was looked at.
                side => {
                    let bounds = values[side].bounds;
                    values.derive(current, |value| value.bounds = bounds)
                }
            };
        }
        let [taken, not_taken] = sides;
        self.view.contents(Side::Forked).set_reg(reg, taken);
        self.view.set_handle(reg, not_taken);
    }

    #[inline(always)]
    fn follow_both_pointers(&mut self, test: &Comparison, [left, right]: [ValueId; 2]) -> Result {
        let is_wide = test.width == Width::W64;
        if self.is_null_test(test, self.view.value(left), self.view.value(right).is_null()) {
            if let Some(zero) = test.src_reg() {
                if right.has_id() {
                    self.record_linked_scalars(test);
                }
                self.view.mark_precise(zero)?;
            }
            return self.follow_null_test(test.dst, test.cond == Cond::Eq, self.jump_target());
        }
        let linked = self.fork_comparison(test, left, right)?;
        // A scalar learns nothing here, but a copy that has lost its distance takes its value all the same.
        if self.has(Feature::LinksSurviveAddition) {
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
    #[inline(always)]
    fn fork_comparison(
        &mut self,
        test: &Comparison,
        left: ValueId,
        right: ValueId,
    ) -> Result<Option<Linked>> {
        let linked = (self.has(Feature::RecordsLinkedScalars)
            && (left.is_linked_scalar() || right.is_linked_scalar()))
        .then(|| self.record_linked_scalars(test));
        self.view.fork(self.jump_target())?;
        Ok(linked)
    }
}

#[inline(always)]
fn is_any_contradictory(sides: Results) -> bool {
    sides.iter().fold(false, |any, side| any | side.is_contradictory())
}

/// The side of a branch that was just forked on which its jump is taken, or else is not.
fn side(is_taken: bool) -> Side {
    if is_taken { Side::Forked } else { Side::Here }
}
