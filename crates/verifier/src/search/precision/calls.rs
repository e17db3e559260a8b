//! Backtracking through calls and returns, which moves the walk between frames.

use bpfv_isa::{InsnIdx, Reg, opcode};

use super::Wanted;
use super::walk::{Walker, bug};
use crate::fault::{Rejection, Result};
use crate::program::InsnFlags;
use crate::state::{ARGUMENTS, CellSet, FrameIdx, bit};
use crate::target::{Feature, HeldTarget, Wording};

impl<T: HeldTarget> Walker<'_, T> {
    /// Undoes an instruction that may have entered or left a function. Says whether the walk can go on.
    #[inline(never)]
    pub(super) fn undo_transfer(&self, at: InsnIdx, following: InsnIdx, wanted: &mut Wanted) -> Result<bool> {
        let went_elsewhere = following != at.next();
        let insn = self.program.insns[at.index()];
        if insn.class() == opcode::LD {
            if wanted.running.regs & bit(Reg::R0) != 0 {
                return Ok(false);
            } else if went_elsewhere && self.target.has(Feature::PacketLoadMayReturn) {
                self.enter_callee(wanted)?;
            }
        } else if !self.target.has(Feature::BacktracksAcrossFrames) || insn.is_kfunc_call() && insn.imm == 0 {
            return Ok(false);
        } else if insn.is_exit() {
            self.undo_exit(following, wanted)?;
        } else if went_elsewhere && self.loses_slots_at_entry(at, wanted) {
            return Ok(false);
        } else if insn.is_subprog_call() && went_elsewhere {
            let arguments = self.leave_callee(wanted, "static subprog")?;
            wanted.running.regs |= arguments;
        } else if went_elsewhere && self.calls_callback(at) {
            // A callback's arguments come from the helper, not from the caller.
            self.leave_callee(wanted, "callback")?;
        } else {
            self.undo_kernel_call(wanted)?;
            if went_elsewhere && self.target.has(Feature::TailCallMayReturn) {
                self.enter_callee(wanted)?;
            }
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn undo_kernel_call(&self, wanted: &mut Wanted) -> Result {
        wanted.running.regs &= !bit(Reg::R0);
        self.expect_no_arguments(wanted, "call")
    }

    fn calls_callback(&self, at: InsnIdx) -> bool {
        self.analysis.flags[at.index()].contains(InsnFlags::CALLS_CALLBACK)
    }

    /// A walk that misses spills through other registers comes to a function's start with slots still wanted.
    fn loses_slots_at_entry(&self, call: InsnIdx, wanted: &Wanted) -> bool {
        !self.target.has(Feature::BacktracksAnySpill)
            && wanted.running.slots != 0
            && wanted.running.regs & !ARGUMENTS == 0
            && (self.program.insns[call.index()].is_subprog_call() || self.calls_callback(call))
    }

    fn undo_exit(&self, following: InsnIdx, wanted: &mut Wanted) -> Result {
        let call = following.index().checked_sub(1).map(|call| self.program.insns[call]);
        let is_after_call = call.is_some_and(|call| call.is_subprog_call());
        let drops_arguments = self.target.has(Feature::CallbackExitDropsArguments);
        if drops_arguments && self.calls_callback(following) {
            wanted.running.regs &= !ARGUMENTS;
        }
        if is_after_call || drops_arguments {
            self.expect_no_arguments(wanted, "exit")?;
        }
        let result = if is_after_call { wanted.running.regs & bit(Reg::R0) } else { 0 };
        wanted.running.regs &= !bit(Reg::R0);
        self.enter_callee(wanted)?;
        wanted.running.regs |= result;
        Ok(())
    }

    fn enter_callee(&self, wanted: &mut Wanted) -> Result {
        if wanted.frame.index() + 1 == self.target.limits().frames {
            return Err(bug(&self.target, format_args!("subprog enter from frame {}", wanted.frame.0)));
        }
        wanted.move_to(FrameIdx(wanted.frame.0 + 1));
        Ok(())
    }

    /// Goes back through a function's start. Gives the arguments that were wanted there.
    fn leave_callee(&self, wanted: &mut Wanted, callee: &str) -> Result<u16> {
        let CellSet { regs, slots } = std::mem::take(&mut wanted.running);
        if regs & !ARGUMENTS != 0 {
            return Err(self.left_over(&format!("{callee} unexpected"), format_args!("regs {regs:x}")));
        } else if slots != 0 {
            return Err(self.left_over(&format!("{callee} leftover"), format_args!("stack slots {slots:x}")));
        }
        let caller = wanted.frame.0.checked_sub(1);
        wanted.move_to(FrameIdx(
            caller.ok_or_else(|| bug(&self.target, format_args!("subprog exit from frame 0")))?,
        ));
        Ok(regs)
    }

    /// A call leaves `r1` to `r5` unreadable, so nothing after it can depend on them.
    #[inline]
    fn expect_no_arguments(&self, wanted: &mut Wanted, insn: &str) -> Result {
        match wanted.running.regs {
            regs if regs & ARGUMENTS == 0 => Ok(()),
            regs => {
                Err(self.left_over(&format!("backtracking {insn} unexpected"), format_args!("regs {regs:x}")))
            }
        }
    }

    #[cold]
    fn left_over(&self, label: &str, cells: std::fmt::Arguments<'_>) -> Rejection {
        match self.target.says(Wording::LabelsOwnBugs) {
            true => bug(&self.target, format_args!("{label} {cells}")),
            false => bug(&self.target, cells),
        }
    }
}
