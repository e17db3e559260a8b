//! Reading and writing the running function's registers, with the marks that go with that.

use bpfv_isa::Reg;

use super::Machine;
use crate::fault::{PathFault, Rejection, Result};
use crate::state::{CALLER_SAVED, Frame, Value, ValueId, bit};

impl Machine<'_> {
    /// Looks at a register without marking it read.
    #[inline]
    pub fn reg(&self, reg: Reg) -> &Value {
        &self.values[self.handle(reg)]
    }

    #[inline]
    pub fn handle(&self, reg: Reg) -> ValueId {
        self.state.top.reg(reg)
    }

    /// Uses a register as a source.
    #[inline]
    pub fn read(&mut self, reg: Reg) -> Result<ValueId> {
        self.touched.regs |= bit(reg);
        let value = self.handle(reg);
        if value == ValueId::NOT_INIT {
            return Err(uninitialized(reg));
        }
        self.mark_read(reg);
        Ok(value)
    }

    #[inline]
    pub fn mark_read(&mut self, reg: Reg) {
        let frame = &mut self.state.top;
        frame.read.regs |= bit(reg) & !frame.written.regs;
    }

    pub fn check_writable(&self, reg: Reg) -> Result {
        if reg == Reg::FP { Err(PathFault::FramePointerWrite.into()) } else { Ok(()) }
    }

    #[inline]
    pub fn write(&mut self, reg: Reg, value: Value) {
        let handle = self.values.add(value);
        self.write_handle(reg, handle);
    }

    /// Uses a register as a destination.
    #[inline]
    pub fn write_handle(&mut self, reg: Reg, value: ValueId) {
        self.set_handle(reg, value);
        self.state.top.written.regs |= bit(reg);
        self.state.trail.settled &= !bit(reg);
        self.touched.regs |= bit(reg);
    }

    /// Writes the result of arithmetic on `sources`, which backtracking would follow.
    #[inline]
    pub fn write_result(&mut self, reg: Reg, value: ValueId, sources: u16) {
        self.set_handle(reg, value);
        self.state.top.written.regs |= bit(reg);
        self.state.trail.settle(bit(reg), sources);
        self.touched.regs |= bit(reg);
    }

    /// Changes what is known about a register, which is not a write.
    #[inline]
    pub fn refine(&mut self, reg: Reg, change: impl FnOnce(&mut Value)) {
        let refined = self.values.derive(self.handle(reg), change);
        self.set_handle(reg, refined);
    }

    #[inline]
    pub fn set_handle(&mut self, reg: Reg, value: ValueId) {
        self.state.top.regs[reg.index()] = value;
    }

    /// Leaves `r0` to `r5` written and unreadable, as a call does.
    #[inline]
    pub fn clobber_caller_saved(&mut self) {
        clobber(&mut self.state.top);
        self.touched.regs |= CALLER_SAVED;
    }
}

#[inline]
pub(super) fn clobber(frame: &mut Frame) {
    frame.regs[..Reg::R6.index()].fill(ValueId::NOT_INIT);
    frame.written.regs |= CALLER_SAVED;
}

#[cold]
#[inline(never)]
fn uninitialized(reg: Reg) -> Rejection {
    PathFault::UninitializedRegister(reg).into()
}
