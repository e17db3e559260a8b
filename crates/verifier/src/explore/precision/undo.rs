//! One step backwards: from what is wanted after an instruction to what is wanted before it.

use bpfv_isa::{AluOp, AtomicOp, Callee, InsnIdx, Op, Operand, Reg};

use super::Wanted;
use crate::explore::{Linked, Note};
use crate::fault::Result;
use crate::machine::Machine;
use crate::program::InsnFlags;
use crate::state::{ARGUMENTS, CellSet, FrameIdx, SlotIdx, bit};
use crate::target::PathRules;
use crate::target::helpers::Helper;
use crate::target::limits::FRAMES;

/// The helpers that the older walk cannot pass.
const CALLING_BACK: [Helper; 5] = [
    Helper::ForEachMapElem,
    Helper::TimerSetCallback,
    Helper::FindVma,
    Helper::Loop,
    Helper::UserRingbufDrain,
];

/// The registers for which undoing an instruction does something, if it has no entry in the history.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trigger(u16);

impl Trigger {
    /// Set in every probe.
    const ALWAYS: u16 = 1 << 15;
    /// Set in every trigger, and in the probe of a walk that is logged.
    const LOGGED: u16 = 1 << 14;

    #[inline]
    pub fn of(op: Option<Op>, rules: &PathRules) -> Trigger {
        let by_name =
            |base| if base == Reg::FP && !rules.backtracks_across_frames { Trigger::ALWAYS } else { 0 };
        let regs = match op {
            None
            | Some(
                Op::Jump { .. } | Op::JumpLong { .. } | Op::MayGoto { .. } | Op::Neg { .. } | Op::Swap { .. },
            ) => 0,
            Some(Op::Alu { op, src: Operand::Imm(_), .. }) if op != AluOp::Mov => 0,
            Some(Op::Branch { src: Operand::Imm(_), .. }) => 0,
            Some(Op::Branch { dst, src: Operand::Reg(src), .. }) => bit(dst) | bit(src),
            Some(
                Op::Alu { dst, .. }
                | Op::MovSx { dst, .. }
                | Op::AddrSpaceCast { dst, .. }
                | Op::LoadImm64 { dst, .. },
            ) => bit(dst),
            Some(Op::Load { dst, .. } | Op::LoadAcquire { dst, .. }) => bit(dst),
            Some(Op::Store { base, .. } | Op::StoreRelease { base, .. }) => bit(base) | by_name(base),
            Some(Op::Atomic { .. } | Op::LoadPacket { .. } | Op::Call(_) | Op::Exit) => Trigger::ALWAYS,
        };
        Trigger(regs | Trigger::LOGGED)
    }

    #[inline]
    pub fn probe(wanted: u16, is_logged: bool) -> u16 {
        wanted | Trigger::ALWAYS | if is_logged { Trigger::LOGGED } else { 0 }
    }

    #[inline]
    pub fn fires(self, probe: u16) -> bool {
        self.0 & probe != 0
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Undone {
    /// Something is still wanted.
    Pending,
    Resolved,
    /// A wanted value cannot be traced any further.
    Lost,
}

impl Machine<'_> {
    /// Undoes the instruction at `at`, after which the path went to `following`.
    #[inline]
    pub(super) fn undo(
        &self,
        at: InsnIdx,
        following: InsnIdx,
        note: Option<&Note>,
        wanted: &mut Wanted,
    ) -> Result<Undone> {
        let Some(op) = &self.code.steps[at.index()].op else { return Ok(Undone::Pending) };
        let is_traced = match *op {
            Op::Alu { op: AluOp::Mov, dst, src: Operand::Reg(src), .. }
            | Op::MovSx { dst, src, .. }
            | Op::AddrSpaceCast { dst, src, .. } => replace(wanted, dst, self.as_source(src)),
            Op::Alu { op: AluOp::Mov, dst, .. } | Op::LoadImm64 { dst, .. } => replace(wanted, dst, 0),
            Op::Alu { dst, src: Operand::Reg(src), .. } => {
                replace(wanted, dst, bit(dst) | self.as_source(src));
                return Ok(Undone::Pending);
            }
            Op::Load { dst, base, off, .. } | Op::LoadAcquire { dst, base, off, .. } => {
                undo_load(wanted, dst, self.slot_accessed(base, off, note, wanted))
            }
            Op::Atomic { op, base, off, src, .. } if op.fetches() && self.rules.backtracks_atomic_fetches => {
                let dst = if op == AtomicOp::CmpXchg { Reg::R0 } else { src };
                undo_load(wanted, dst, self.slot_accessed(base, off, note, wanted))
            }
            Op::Store { base, off, src, .. } => {
                undo_store(wanted, base, src, self.slot_accessed(base, off, note, wanted))
            }
            Op::Atomic { base, off, src, .. } | Op::StoreRelease { base, off, src, .. } => {
                undo_store(wanted, base, src.into(), self.slot_accessed(base, off, note, wanted))
            }
            Op::Branch { dst, src, .. } => {
                undo_comparison(wanted, dst, src, note);
                return Ok(Undone::Pending);
            }
            Op::LoadPacket { .. } if wanted.running().regs & bit(Reg::R0) != 0 => false,
            Op::LoadPacket { .. } if following != at.next() && self.rules.packet_load_may_return => {
                self.enter_callee(wanted)?
            }
            Op::Call(callee) => self.undo_call(callee, at, following, wanted)?,
            Op::Exit => self.rules.backtracks_across_frames && self.undo_exit(following, wanted)?,
            _ => return Ok(Undone::Pending),
        };
        Ok(match is_traced {
            false => Undone::Lost,
            true if wanted.is_empty() => Undone::Resolved,
            true => Undone::Pending,
        })
    }

    #[inline]
    fn as_source(&self, reg: Reg) -> u16 {
        if reg == Reg::FP && self.rules.backtracks_across_frames { 0 } else { bit(reg) }
    }

    /// The older walk has no history of the stack, and knows only accesses that name the frame pointer.
    #[inline]
    fn slot_accessed(
        &self,
        base: Reg,
        off: i16,
        note: Option<&Note>,
        wanted: &Wanted,
    ) -> Option<(FrameIdx, SlotIdx)> {
        match note {
            Some(&Note::Stack(frame, slot)) => Some((frame, slot)),
            _ if base == Reg::FP && !self.rules.backtracks_across_frames => {
                Some((wanted.frame, SlotIdx::at(off.into())))
            }
            _ => None,
        }
    }

    #[inline(never)]
    fn undo_call(
        &self,
        callee: Callee,
        at: InsnIdx,
        following: InsnIdx,
        wanted: &mut Wanted,
    ) -> Result<bool> {
        let went_elsewhere = following != at.next();
        let is = |helper: Helper| callee == Callee::Helper(helper as i32);
        if !self.rules.backtracks_across_frames {
            if matches!(callee, Callee::Subprog(_)) || CALLING_BACK.into_iter().any(is) {
                return Ok(false);
            }
        } else if let Callee::Subprog(off) = callee
            && !self.analysis.subprogs[self.analysis.subprogs.containing(at.target(off))].is_global
        {
            let arguments = self.leave_callee(wanted)?;
            wanted.running().regs |= arguments;
            return Ok(true);
        } else if went_elsewhere && self.analysis.flags[at.index()].contains(InsnFlags::CALLS_CALLBACK) {
            // A callback's arguments come from the helper, not from the caller.
            return self.leave_callee(wanted).map(|_| true);
        }
        if matches!(callee, Callee::Kfunc { btf_id: 0, .. }) {
            return Ok(false);
        }
        wanted.running().regs &= !bit(Reg::R0);
        self.expect_no_arguments(wanted, "call")?;
        match went_elsewhere && is(Helper::TailCall) && self.rules.tail_call_may_return {
            true => self.enter_callee(wanted),
            false => Ok(true),
        }
    }

    #[inline(never)]
    fn undo_exit(&self, following: InsnIdx, wanted: &mut Wanted) -> Result<bool> {
        let call = following.index().checked_sub(1).map(|call| self.program.insns[call]);
        let is_after_call = call.is_some_and(|call| call.is_subprog_call());
        let drops_arguments = self.rules.callback_exit_drops_arguments;
        if drops_arguments && self.analysis.flags[following.index()].contains(InsnFlags::CALLS_CALLBACK) {
            wanted.running().regs &= !ARGUMENTS;
        }
        if is_after_call || drops_arguments {
            self.expect_no_arguments(wanted, "exit")?;
        }
        let result = if is_after_call { wanted.running().regs & bit(Reg::R0) } else { 0 };
        wanted.running().regs &= !bit(Reg::R0);
        self.enter_callee(wanted)?;
        wanted.running().regs |= result;
        Ok(true)
    }

    fn enter_callee(&self, wanted: &mut Wanted) -> Result<bool> {
        if wanted.frame.index() + 1 == FRAMES {
            return Err(self.backtracking_bug(format_args!("subprog enter from frame {}", wanted.frame.0)));
        }
        wanted.frame.0 += 1;
        Ok(true)
    }

    /// Goes back through a function's start. Gives the arguments that were wanted there.
    fn leave_callee(&self, wanted: &mut Wanted) -> Result<u16> {
        let CellSet { regs, slots } = std::mem::take(wanted.running());
        if regs & !ARGUMENTS != 0 {
            return Err(self.backtracking_bug(format_args!("regs {regs:x}")));
        } else if slots != 0 {
            return Err(self.backtracking_bug(format_args!("stack slots {slots:x}")));
        }
        let caller = wanted.frame.0.checked_sub(1);
        wanted.frame.0 =
            caller.ok_or_else(|| self.backtracking_bug(format_args!("subprog exit from frame 0")))?;
        Ok(regs)
    }

    /// A call leaves `r1` to `r5` unreadable, so nothing after it can depend on them.
    fn expect_no_arguments(&self, wanted: &mut Wanted, insn: &str) -> Result {
        match wanted.running().regs {
            regs if regs & ARGUMENTS == 0 => Ok(()),
            regs if self.rules.labels_own_bugs => {
                Err(self.backtracking_bug(format_args!("backtracking {insn} unexpected regs {regs:x}")))
            }
            regs => Err(self.backtracking_bug(format_args!("regs {regs:x}"))),
        }
    }
}

/// If `dst` is wanted, wants `sources` instead.
#[inline]
fn replace(wanted: &mut Wanted, dst: Reg, sources: u16) -> bool {
    let regs = &mut wanted.running().regs;
    if *regs & bit(dst) != 0 {
        *regs = *regs & !bit(dst) | sources;
    }
    true
}

#[inline]
fn undo_load(wanted: &mut Wanted, dst: Reg, slot: Option<(FrameIdx, SlotIdx)>) -> bool {
    if let Some((frame, slot)) = slot.filter(|_| wanted.running().regs & bit(dst) != 0) {
        wanted[frame].slots |= slot.bit();
    }
    replace(wanted, dst, 0)
}

/// The base can be wanted only if it later became a scalar, by subtraction of pointers.
#[inline]
fn undo_store(wanted: &mut Wanted, base: Reg, src: Operand, slot: Option<(FrameIdx, SlotIdx)>) -> bool {
    if wanted.running().regs & bit(base) != 0 {
        return false;
    }
    if let Some((frame, slot)) = slot.filter(|&(frame, slot)| wanted[frame].slots & slot.bit() != 0) {
        wanted[frame].slots &= !slot.bit();
        if let Operand::Reg(src) = src {
            wanted.running().regs |= bit(src);
        }
    }
    true
}

/// A comparison gives each operand bounds from the other, and passes them on to their copies.
#[inline]
fn undo_comparison(wanted: &mut Wanted, dst: Reg, src: Operand, note: Option<&Note>) {
    let linked = if let Some(Note::Linked(linked)) = note { Some(linked) } else { None };
    linked.inspect(|linked| want_together(wanted, linked));
    let Operand::Reg(src) = src else { return };
    if wanted.running().regs & (bit(dst) | bit(src)) != 0 {
        wanted.running().regs |= match note {
            Some(&Note::StackOperands { dst: skip_dst, src: skip_src }) => {
                (if skip_dst { 0 } else { bit(dst) }) | if skip_src { 0 } else { bit(src) }
            }
            _ => bit(dst) | bit(src),
        };
        linked.inspect(|linked| want_together(wanted, linked));
    }
}

fn want_together(wanted: &mut Wanted, linked: &Linked) {
    if linked.places().iter().any(|&place| wanted.has(place)) {
        linked.places().iter().for_each(|&place| wanted.add(place));
    }
}
