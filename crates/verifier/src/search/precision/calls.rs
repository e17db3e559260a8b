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
        } else if went_elsewhere && (insn.is_subprog_call() || self.calls_callback(at)) {
            return self.leave_callee(wanted, !insn.is_subprog_call());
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

    /// Goes back through a function's start. Says whether the walk can go on.
    fn leave_callee(&self, wanted: &mut Wanted, is_callback: bool) -> Result<bool> {
        let CellSet { regs, slots } = wanted.running;
        let callee = if is_callback { "callback" } else { "static subprog" };
        if regs & !ARGUMENTS != 0 {
            return Err(self.left_over(&format!("{callee} unexpected"), format_args!("regs {regs:x}")));
        } else if slots != 0 && !self.target.has(Feature::BacktracksAnySpill) {
            // Such a walk misses spills through other registers.
            return Ok(false);
        } else if slots != 0 {
            return Err(self.left_over(&format!("{callee} leftover"), format_args!("stack slots {slots:x}")));
        }
        let caller = wanted.frame.0.checked_sub(1);
        let caller = caller.ok_or_else(|| bug(&self.target, format_args!("subprog exit from frame 0")))?;
        wanted.running = CellSet::EMPTY;
        wanted.move_to(FrameIdx(caller));
        // A callback's arguments come from the helper, not from the caller.
        wanted.running.regs |= if is_callback { 0 } else { regs };
        Ok(true)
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
