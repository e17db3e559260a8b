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

use bpfv_isa::{AluOp, InsnIdx, Op};

pub(crate) use code::Code;

use crate::fault::Result;
use crate::machine::Machine;
use crate::state::ValueId;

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
    /// Checks the instruction at `self.at`.
    #[inline]
    pub(crate) fn step(&mut self) -> Result<Flow> {
        let Some(op) = self.code.steps[self.at.index()].op else { return self.step_malformed() };
        match op {
            Op::Alu { width, op: AluOp::Mov, dst, src } => self.mov(width, dst, src)?,
            Op::Alu { width, op, dst, src } => self.alu(width, op, dst, src)?,
            Op::MovSx { width, from, dst, src } => self.mov_extending_sign(width, from, dst, src)?,
            Op::Neg { width, dst } => self.negate(width, dst)?,
            Op::Swap { dst, .. } => {
                self.read(dst)?;
                self.write_handle(dst, ValueId::UNKNOWN);
            }
            Op::AddrSpaceCast { dst, src, from, .. } => self.cast_address_space(dst, src, from == 1)?,
            Op::Load { size, signed, dst, base, off } => self.load(dst, base, off, size, signed)?,
            Op::Store { size, base, off, src } => self.store(base, off, size, src)?,
            Op::Atomic { size, op, base, off, src } => self.atomic(op, base, off, size, src)?,
            Op::LoadAcquire { size, dst, base, off } => self.load_acquire(dst, base, off, size)?,
            Op::StoreRelease { size, base, off, src } => self.store_release(base, off, size, src)?,
            Op::LoadImm64 { .. } => return self.step_wide_load(),
            Op::LoadPacket { .. } => return self.load_packet(self.insn()),
            Op::Branch { width, cond, dst, src, off } => {
                self.search.jumps += 1;
                return self.branch(width, cond, dst, src, self.at.target(off.into()));
            }
            Op::Jump { off } => return Ok(self.jump(off.into())),
            Op::JumpLong { off } => return Ok(self.jump(off)),
            Op::MayGoto { off } => {
                self.search.jumps += 1;
                return self.may_goto(self.at.target(off.into()));
            }
            Op::Call(callee) => {
                self.search.jumps += 1;
                return self.step_call(callee);
            }
            Op::Exit => {
                self.search.jumps += 1;
                return self.exit();
            }
        }
        Ok(Flow::Next)
    }

    fn jump(&mut self, off: i32) -> Flow {
        self.search.jumps += 1;
        Flow::Jump(self.at.target(off))
    }

    fn step_wide_load(&mut self) -> Result<Flow> {
        self.load_imm64(self.insn())?;
        let second = self.at.next();
        self.facts[second.index()].reached = true;
        Ok(Flow::Jump(second.next()))
    }

    fn step_call(&mut self, callee: bpfv_isa::Callee) -> Result<Flow> {
        let frame = self.state.top_index();
        let flow = self.call(callee)?;
        if self.rules.static_liveness {
            match self.state.top_index() == frame {
                true => self.commit_stack_writes(),
                false => self.search.live_stack.discard_writes(),
            }
        }
        self.state.trail.settled = 0;
        self.touched.regs |= crate::state::bit(bpfv_isa::Reg::R0);
        Ok(flow)
    }
}
