//! What a load without `CAP_PERFMON` adds to the rules: no pointer may become a number, no byte may be read
//! before it is written, and what a processor may run speculatively has to be safe too.
//!
//! A guard runs around the usual rule, so that other loads pay nothing for it.

use bpfv_isa::{Op, Operand, Reg, Size, Width, opcode};

use super::alu::Mask;
use super::{Decoded, Form, NOWHERE, Next, Rules, View, valid_rare_op};
use crate::facts::{InsnFacts, Patches};
use crate::fault::{GuardFault, PathFault, Result};
use crate::target::Feature;

const BARRIER_AFTER_JUMP: &str = "verifier bug: speculation barrier after jump instruction may not have the desired effect \
    (BPF_CLASS(insn->code) == BPF_JMP || BPF_CLASS(insn->code) == BPF_JMP32)";

/// How the kernel will harden one instruction.
#[derive(Clone, Copy, Default)]
pub(super) struct Hardening {
    /// Some path gets to it without speculation.
    pub is_real: bool,
    /// No speculative path gets to it.
    #[doc(alias = "nospec")]
    pub barrier_before: bool,
    /// None gets past it.
    #[doc(alias = "nospec_result")]
    pub barrier_after: bool,
    pub mask: Option<Mask>,
}

pub(super) struct Guards {
    hardening: Vec<Hardening>,
    /// The outcome of the last comparison, if it was decided.
    pub outcome: Option<bool>,
}

impl Guards {
    pub fn new(insns: usize) -> Guards {
        Guards { hardening: vec![Hardening::default(); insns], outcome: None }
    }
}

impl<V: View> Rules<'_, V> {
    /// Whether the path ends before the current instruction, which then does not count as a jump either.
    #[inline(always)]
    pub fn meets_barrier(&mut self) -> bool {
        self.is_guarded() && self.hardening().barrier_before && self.view.is_speculative()
    }

    /// [`Rules::check`] for a load without `CAP_PERFMON`.
    #[inline(never)]
    pub fn check_guarded(&mut self, insn: &Decoded) -> Result<Next> {
        if !self.view.is_speculative() {
            (self.hardening().is_real, self.view.facts_mut().reached) = (true, true);
            return self.check_with_guards(insn).inspect(|_| self.note_hardening());
        }
        // Code that only speculation gets to is removed all the same.
        let InsnFacts { taken, not_taken, .. } = *self.view.facts();
        let (next, reached) = (self.speculate(insn), self.hardening().is_real);
        *self.view.facts_mut() = InsnFacts { reached, taken, not_taken, ..*self.view.facts() };
        self.note_hardening();
        next
    }

    fn note_hardening(&mut self) {
        let Hardening { barrier_before, barrier_after, mask, .. } = *self.hardening();
        let facts = self.view.facts_mut();
        facts.patches.set(Patches::BARRIER_BEFORE, barrier_before);
        facts.patches.set(Patches::BARRIER_AFTER, barrier_after);
        facts.mask_length = mask.map_or(0, Mask::length);
    }

    fn speculate(&mut self, insn: &Decoded) -> Result<Next> {
        if !self.has(Feature::PlacesBarriers) {
            return self.check_with_guards(insn);
        }
        match self.check_with_guards(insn) {
            Err(why) if why.yields_to_barrier() => {
                self.view.note(format_args!("{why}\n"));
                *self.hardening() = Hardening { barrier_before: true, mask: None, ..*self.hardening() };
                Ok(Next::To(NOWHERE))
            }
            Ok(_) if self.hardening().barrier_after => self.stop_at_barrier(),
            result => result,
        }
    }

    fn stop_at_barrier(&self) -> Result<Next> {
        let is_call = self.program.insns[self.view.at().index()].class() == opcode::JMP;
        if is_call && !self.has(Feature::BarriersMayFollowCalls) {
            return Err(PathFault::KernelBug(BARRIER_AFTER_JUMP.into()).into());
        }
        Ok(Next::To(NOWHERE))
    }

    fn check_with_guards(&mut self, insn: &Decoded) -> Result<Next> {
        let &Decoded { dst, src, imm, .. } = insn;
        let form = match insn.form {
            Form::AluImmediate(width, op) => {
                return self.guarded_alu(width, op, dst, Operand::Imm(imm)).map(|()| Next::Onward);
            }
            Form::Alu(width, op) => {
                return self.guarded_alu(width, op, dst, Operand::Reg(src)).map(|()| Next::Onward);
            }
            Form::BranchOnImmediate(width, cond) => {
                return self.guarded_branch(width, cond, dst, Operand::Imm(imm)).map(Next::To);
            }
            Form::Branch(width, cond) => {
                return self.guarded_branch(width, cond, dst, Operand::Reg(src)).map(Next::To);
            }
            Form::MovLowHalf => {
                self.refuse_pointer(src, GuardFault::PartialPointerCopy).map(|()| insn.form)?
            }
            Form::Swap => self.refuse_pointer(dst, GuardFault::PointerAsNumber).map(|()| insn.form)?,
            Form::Rare => self.guard_rare().map(|()| insn.form)?,
            // The stack is guarded on the general way there. A speculative path may even lose its frame pointer.
            Form::LoadFromFrame(size) => Form::Load(size),
            Form::Fill(_) => Form::Load(Size::DW),
            Form::StoreToFrame(size) => Form::Store(size),
            Form::Spill(_) => Form::Store(Size::DW),
            Form::StoreImmediateToFrame(size) => Form::StoreImmediate(size),
            form => form,
        };
        let next = self.check_out_of_line(&Decoded { form, ..*insn })?;
        // Only on a speculative path can a pointer's bounds contradict each other.
        if matches!(form, Form::Mov | Form::Load(_)) {
            let copy = self.repaired(self.view.handle(dst), if form == Form::Mov { "alu" } else { "ldx" })?;
            self.view.set_handle(dst, copy);
        }
        Ok(next)
    }

    fn guard_rare(&mut self) -> Result {
        match valid_rare_op(self.program, self.analysis, &self.target, self.view.at()) {
            Some(Op::Neg { dst, .. } | Op::Swap { dst, .. }) => {
                self.refuse_pointer(dst, GuardFault::PointerAsNumber)
            }
            Some(Op::MovSx { width: Width::W32, src, .. }) => {
                self.refuse_pointer(src, GuardFault::PartialPointerCopy)
            }
            Some(Op::MovSx { src, .. }) => self.refuse_pointer(src, GuardFault::ExtendedPointerCopy),
            _ => Ok(()),
        }
    }

    fn refuse_pointer(&mut self, reg: Reg, fault: fn(Reg) -> GuardFault) -> Result {
        if self.view.read(reg)?.is_pointer() { Err(fault(reg).into()) } else { Ok(()) }
    }

    #[inline(always)]
    pub fn is_guarded(&self) -> bool {
        !self.target.capabilities().may_leak_pointers()
    }

    /// The current instruction's, in a guarded load.
    pub(super) fn hardening(&mut self) -> &mut Hardening {
        &mut self.guards.hardening[self.view.at().index()]
    }
}
