//! What one instruction does to the state.

mod alu;
mod branch;
pub(crate) mod call;
mod code;
mod malformed;
pub(crate) mod mem;
mod packet_load;
mod result;
mod results;
mod wide_load;

use bpfv_isa::{AluOp, Callee, InsnIdx, Op, Operand, Reg, Width};

pub(crate) use code::Code;

use crate::fault::Result;
use crate::machine::Machine;
use crate::state::{CALLER_SAVED, ValueId, bit};

/// Where a path goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flow {
    Next,
    Jump(InsnIdx),
    /// Back to a caller.
    Return(InsnIdx),
    End,
}

impl Machine<'_> {
    /// Runs the instructions from `at` on for as long as they only repeat themselves, and at most
    /// `limit` of them. Gives how many did. The first has had all that has to happen before it.
    #[inline(always)]
    pub(crate) fn repeat_steps(&mut self, at: InsnIdx, limit: usize) -> usize {
        let (frame, steps) = (&mut *self.state.top, &self.code.steps[at.index()..]);
        let mut steps = steps[..steps.len().min(limit)].iter();
        let available = steps.len();
        let Some(mut step) =
            steps.next().filter(|step| step.sources.map(|reg| frame.regs[reg.index()]) == step.operands)
        else {
            return 0;
        };
        let (mut read, mut written, mut trail) = (frame.read.regs, frame.written.regs, self.state.trail);
        let left = loop {
            frame.regs[step.dst.index()] = step.result;
            read |= step.reads & !written;
            written |= step.writes;
            trail.settle(step.writes, step.settled_by);
            match steps.next() {
                Some(next)
                    if next.is_plain && next.sources.map(|reg| frame.regs[reg.index()]) == next.operands =>
                {
                    step = next
                }
                Some(_) => break steps.len() + 1,
                None => break 0,
            }
        };
        (frame.read.regs, frame.written.regs, self.state.trail.settled) = (read, written, trail.settled);
        available - left
    }

    /// Checks the current instruction, which is at `at`. Gives the next one, unless the path ends.
    #[inline(always)]
    pub(crate) fn step(&mut self, at: InsnIdx) -> Result<Option<InsnIdx>> {
        match self.code.steps[at.index()].op {
            Some(Op::Alu { width, op: AluOp::Mov, dst, src: Operand::Imm(imm) }) => {
                self.mov_immediate(width, dst, imm)
            }
            Some(Op::Alu { width: Width::W64, op: AluOp::Mov, dst, src: Operand::Reg(src) }) => {
                self.mov(dst, src)?
            }
            Some(Op::Alu { op: AluOp::Mov, dst, src: Operand::Reg(src), .. }) => {
                self.mov_low_half(dst, src)?
            }
            Some(Op::Alu { width, op, dst, src: Operand::Imm(imm) }) => {
                self.alu_immediate(width, op, dst, imm)?
            }
            Some(Op::Alu { width, op, dst, src: Operand::Reg(src) }) => self.alu(width, op, dst, src)?,
            Some(Op::Load { size, signed, dst, base, off }) => self.load(dst, base, off, size, signed)?,
            Some(Op::Store { size, base, off, src: Operand::Imm(_) }) => self.store(base, off, size, None)?,
            Some(Op::Store { size, base, off, src: Operand::Reg(src) }) => {
                self.store(base, off, size, Some(src))?
            }
            Some(Op::Branch { width, cond, dst, src, off }) => {
                self.search.jumps += 1;
                let target = at.target(off.into());
                let is_taken = match src {
                    Operand::Imm(imm) => self.branch_on_immediate(width, cond, dst, imm, target)?,
                    Operand::Reg(src) => self.branch(width, cond, dst, src, target)?,
                };
                return Ok(Some(if is_taken { target } else { at.next() }));
            }
            Some(Op::Jump { off }) => return Ok(Some(self.jump(off.into()))),
            Some(Op::LoadImm64 { dst, .. }) => {
                return self.step_wide_load(dst).map(|()| Some(at.target(1)));
            }
            Some(Op::Call(callee)) => return self.step_call(callee).map(|flow| self.follow(flow)),
            _ => return self.step_rare().map(|flow| self.follow(flow)),
        }
        Ok(Some(at.next()))
    }

    #[inline(always)]
    fn follow(&mut self, flow: Flow) -> Option<InsnIdx> {
        if let (Flow::Return(_), Some(log)) = (flow, &mut self.log) {
            log.announce_arrival();
        }
        match flow {
            Flow::Next => Some(self.at.next()),
            Flow::Jump(target) | Flow::Return(target) => Some(target),
            Flow::End => None,
        }
    }

    #[inline(never)]
    fn step_rare(&mut self) -> Result<Flow> {
        match self.code.steps[self.at.index()].op {
            Some(Op::MovSx { width, from, dst, src }) => self.mov_extending_sign(width, from, dst, src)?,
            Some(Op::Neg { width, dst }) => self.negate(width, dst)?,
            Some(Op::Swap { dst, .. }) => {
                self.read(dst)?;
                self.write_handle(dst, ValueId::UNKNOWN);
            }
            Some(Op::AddrSpaceCast { dst, src, from, .. }) => self.cast_address_space(dst, src, from == 1)?,
            Some(Op::Atomic { size, op, base, off, src }) => self.atomic(op, base, off, size, src)?,
            Some(Op::LoadAcquire { size, dst, base, off }) => self.load_acquire(dst, base, off, size)?,
            Some(Op::StoreRelease { size, base, off, src }) => self.store_release(base, off, size, src)?,
            Some(Op::LoadPacket { .. }) => return self.load_packet(self.insn()),
            Some(Op::JumpLong { off }) => return Ok(Flow::Jump(self.jump(off))),
            Some(Op::MayGoto { off }) => {
                self.search.jumps += 1;
                return self.may_goto(self.at.target(off.into()));
            }
            Some(Op::Exit) => {
                self.search.jumps += 1;
                return self.exit();
            }
            _ => return self.step_malformed(),
        }
        Ok(Flow::Next)
    }

    fn jump(&mut self, off: i32) -> InsnIdx {
        self.search.jumps += 1;
        self.at.target(off)
    }

    #[inline(never)]
    fn step_wide_load(&mut self, dst: Reg) -> Result {
        let known = self.code.steps[self.at.index()].known;
        if known != ValueId::NONE {
            self.write_handle(dst, known);
            return Ok(());
        }
        let last_id = self.last_id();
        self.load_imm64(self.insn())?;
        self.facts[self.at.next().index()].reached = true;
        if self.last_id() == last_id {
            self.code.steps[self.at.index()].known = self.handle(dst);
        }
        Ok(())
    }

    #[inline(never)]
    fn step_call(&mut self, callee: Callee) -> Result<Flow> {
        self.search.jumps += 1;
        let frame = self.state.top_index();
        let flow = self.call(callee)?;
        if self.rules.static_liveness {
            match self.state.top_index() == frame {
                true => self.commit_stack_writes(),
                false => self.search.live_stack.discard_writes(),
            }
        }
        self.state.trail.settled &=
            if self.code.undos[self.at.index()].is_plain_call() { !CALLER_SAVED } else { 0 };
        self.touched.regs |= bit(Reg::R0);
        Ok(flow)
    }
}
