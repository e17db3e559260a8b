//! What one instruction does to the state.

mod alu;
mod branch;
pub(crate) mod call;
mod code;
mod malformed;
pub(crate) mod mem;
mod packet_load;
mod result;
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
    /// Checks the current instruction, which is at `at`.
    #[inline(always)]
    pub(crate) fn step(&mut self, at: InsnIdx) -> Result<Flow> {
        let (step, frame) = (&self.code.steps[at.index()], &mut self.state.top);
        if step.is_function && step.sources.map(|reg| frame.reg(reg)) == step.memo.operands {
            frame.regs[step.dst.index()] = step.memo.results[0];
            frame.read.regs |= step.reads & !frame.written.regs;
            frame.written.regs |= step.writes;
            self.touched.regs |= step.reads | step.writes;
            self.state.trail.settle(step.writes, step.settled_by);
            return Ok(Flow::Next);
        }
        match step.op {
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
                return Ok(if is_taken { Flow::Jump(target) } else { Flow::Next });
            }
            Some(Op::Jump { off }) => return Ok(self.jump(off.into())),
            Some(Op::LoadImm64 { dst, .. }) => {
                return self.step_wide_load(dst).map(|()| Flow::Jump(at.target(1)));
            }
            Some(Op::Call(callee)) => return self.step_call(callee),
            _ => return self.step_rare(),
        }
        Ok(Flow::Next)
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
            Some(Op::JumpLong { off }) => return Ok(self.jump(off)),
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

    fn jump(&mut self, off: i32) -> Flow {
        self.search.jumps += 1;
        Flow::Jump(self.at.target(off))
    }

    #[inline(never)]
    fn step_wide_load(&mut self, dst: Reg) -> Result {
        const NO_OPERANDS: [ValueId; 2] = [ValueId::NOT_INIT; 2];
        if let Some(&[value, ..]) = self.code.recall(self.at, NO_OPERANDS) {
            self.write_handle(dst, value);
            return Ok(());
        }
        let last_id = self.last_id();
        self.load_imm64(self.insn())?;
        self.facts[self.at.next().index()].reached = true;
        if self.last_id() == last_id {
            self.code.remember(self.at, NO_OPERANDS, self.handle(dst));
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
