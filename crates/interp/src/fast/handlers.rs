//! What each kind of step does, and the dispatch from one step to the next.
//!
//! Everything here needs a step that `decode` made from verified code, and that function's frame.

use std::ptr;
use std::sync::atomic::{Ordering, compiler_fence};

use bpfv_isa::{AluOp, AtomicOp, Reg, Size, Width};
use bpfv_runtime::Run;
use bpfv_runtime::code::{FuncIdx, Op};
use bpfv_runtime::engine::{self, Entry, HelperFn, Return};

use super::step::{Handler, Operands, Slot, Step};
use super::{Frame, Program};
use crate::entries::Interpret;
use crate::{arith, memory};

/// Where to go after a step.
enum Flow {
    Next,
    Jump,
    Leave(Return),
}

trait Action {
    unsafe fn act(operands: &Operands, frame: &mut Frame<'_>) -> Flow;
}

/// Without threading, a handler's `stop` when its `value` is the next step.
const RESUME: u64 = u64::MAX;

#[inline]
pub(super) unsafe fn execute(mut step: *const Step, frame: &mut Frame<'_>) -> Return {
    loop {
        // SAFETY: see the top of the file.
        let end = unsafe { ((*step).handler)(step, frame) };
        if cfg!(threaded) || end.stop != RESUME {
            return end;
        }
        step = ptr::with_exposed_provenance(end.value as usize);
    }
}

#[inline(always)]
unsafe fn dispatch(step: *const Step, frame: &mut Frame<'_>) -> Return {
    if cfg!(threaded) {
        // SAFETY: see the top of the file.
        unsafe { ((*step).handler)(step, frame) }
    } else {
        Return { value: step.expose_provenance() as u64, stop: RESUME }
    }
}

/// Does a step, and then `next` if it falls through.
macro_rules! step {
    ($action:ty, $step:expr, $frame:expr, $next:expr) => {
        match <$action>::act(&(*$step).operands, $frame) {
            Flow::Next => $next,
            Flow::Jump => {
                // Keeps this a branch: a conditional move would make every later step wait for the test.
                compiler_fence(Ordering::SeqCst);
                dispatch($step.byte_offset((*$step).operands.off as isize), $frame)
            }
            Flow::Leave(end) => end,
        }
    };
}

unsafe extern "C" fn one<A: Action>(step: *const Step, frame: &mut Frame<'_>) -> Return {
    // SAFETY: see the top of the file. No step falls off the end of its function or jumps out of it.
    unsafe { step!(A, step, frame, dispatch(step.add(1), frame)) }
}

unsafe extern "C" fn two<A: Action, B: Action>(step: *const Step, frame: &mut Frame<'_>) -> Return {
    // SAFETY: as in `one`.
    unsafe { step!(A, step, frame, step!(B, step.add(1), frame, dispatch(step.add(2), frame))) }
}

/// Declares the kinds of step, each with what it does to a frame `f` given its operands `s`.
macro_rules! kinds {
    (
        |$s:ident, $f:ident|
        paired { $($(#[$paired_doc:meta])* $paired:ident => $paired_body:expr,)* }
        alone { $($(#[$alone_doc:meta])* $alone:ident => $alone_body:expr,)* }
    ) => {
        /// What a step does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Kind {
            $($(#[$paired_doc])* $paired,)*
            $($(#[$alone_doc])* $alone,)*
        }

        $(kinds!(@action $paired, $s, $f, $paired_body);)*
        $(kinds!(@action $alone, $s, $f, $alone_body);)*

        /// The handler for a step, given the kind of the next.
        pub(super) fn handler(kind: Kind, next: Option<Kind>) -> Handler {
            fn starting_with<A: Action>(next: Option<Kind>) -> Handler {
                match next {
                    $(Some(Kind::$paired) => two::<A, $paired>,)*
                    _ => one::<A>,
                }
            }
            match kind {
                $(Kind::$paired => starting_with::<$paired>(next),)*
                $(Kind::$alone => one::<$alone>,)*
            }
        }
    };
    (@action $name:ident, $s:ident, $f:ident, $body:expr) => {
        struct $name;

        impl Action for $name {
            #[cfg_attr(threaded, inline(always))]
            #[allow(unused_unsafe, unused_variables)]
            unsafe fn act($s: &Operands, $f: &mut Frame<'_>) -> Flow {
                // SAFETY: see the top of the file.
                unsafe { $body }
            }
        }
    };
}

kinds! {
    |s, f|
    paired {
        AddImm => f.set_masked(s, f.get(s.a).wrapping_add(s.imm)),
        MulImm => f.set_masked(s, f.get(s.a).wrapping_mul(s.imm)),
        AndImm => f.set(s.dst, f.get(s.a) & s.imm),
        /// Serves for `|` too, by masking out the bits that it sets.
        XorImm => f.set(s.dst, f.get(s.a) & s.mask ^ s.imm),
        RshImm => f.set_masked(s, f.get(s.a).wrapping_shr(s.imm as u32)),
        /// Shifts left by `extra`, and then right with the sign.
        ArshImm => f.set_masked(s, (f.get(s.a).wrapping_shl(s.extra as u32) as i64).wrapping_shr(s.imm as u32) as u64),
        Add => f.set_masked(s, f.get(s.a).wrapping_add(f.get(s.b))),
        Sub => f.set_masked(s, f.get(s.a).wrapping_sub(f.get(s.b))),
        Mul => f.set_masked(s, f.get(s.a).wrapping_mul(f.get(s.b))),
        And => f.set_masked(s, f.get(s.a) & f.get(s.b)),
        Or => f.set_masked(s, f.get(s.a) | f.get(s.b)),
        Xor => f.set_masked(s, f.get(s.a) ^ f.get(s.b)),
        Load8 => f.load(Size::B, s),
        Load16 => f.load(Size::H, s),
        Load32 => f.load(Size::W, s),
        Load64 => f.load(Size::DW, s),
        Store8 => f.store(Size::B, s),
        Store32 => f.store(Size::W, s),
        Store64 => f.store(Size::DW, s),
        Packet8 => f.packet(Size::B, s),
        Packet16 => f.packet(Size::H, s),
        Packet32 => f.packet(Size::W, s),
        /// Any comparison with a constant: whether the masked value is one of the `extra + 1` from `imm` on.
        JumpInRange => jump_if((f.get(s.a) & s.mask).wrapping_sub(s.imm) <= s.extra),
        /// Flipping the bit in `imm` makes an unsigned comparison a signed one; `extra` is 1 for `>=`.
        JumpAbove => {
            let [left, right] = [s.a, s.b].map(|slot| f.get(slot) & s.mask ^ s.imm);
            jump_if(left > right || (left == right && s.extra != 0))
        },
        /// With `extra` 1, if they differ.
        JumpEqual => jump_if(((f.get(s.a) ^ f.get(s.b)) & s.mask != 0) == (s.extra != 0)),
        Jump => Flow::Jump,
        Exit => Flow::Leave(Return::value(f.get(s.a).wrapping_add(s.imm))),
    }
    alone {
        Store16 => f.store(Size::H, s),
        JumpSet => jump_if(f.get(s.a) & f.get(s.b) & s.mask != 0),
        Swap => f.set(s.dst, f.get(s.a).swap_bytes().wrapping_shr(s.imm as u32)),
        Lsh => f.by_width(AluOp::Lsh, s),
        Rsh => f.by_width(AluOp::Rsh, s),
        Arsh => f.by_width(AluOp::Arsh, s),
        Div => f.by_width(AluOp::Div, s),
        Mod => f.by_width(AluOp::Mod, s),
        SDiv => f.by_width(AluOp::SDiv, s),
        SMod => f.by_width(AluOp::SMod, s),
        /// The budget is at `r10 + imm`.
        MayGoto => {
            let budget = f.get(Reg::FP.into()).wrapping_add(s.imm);
            let left = memory::load(Size::DW, budget);
            memory::store(Size::DW, budget, left.saturating_sub(1));
            jump_if(left == 0)
        },
        /// `imm` is the helper.
        Call => f.call(std::mem::transmute::<*const (), HelperFn>(ptr::with_exposed_provenance(s.imm as usize))),
        /// `imm` is the operation's place in [`Program::rare`].
        Rare => f.rare(s.imm as usize),
    }
}

#[inline(always)]
fn jump_if(taken: bool) -> Flow {
    if taken { Flow::Jump } else { Flow::Next }
}

impl Frame<'_> {
    #[inline(always)]
    fn get(&self, slot: Slot) -> u64 {
        // SAFETY: no slot is as much as `Slot::COUNT`.
        unsafe { self.slots.as_ptr().add(slot.index()).read() }
    }

    #[inline(always)]
    fn set(&mut self, slot: Slot, value: u64) -> Flow {
        // SAFETY: as in `get`.
        unsafe { self.slots.as_mut_ptr().add(slot.index()).write(value) };
        Flow::Next
    }

    #[inline(always)]
    fn set_masked(&mut self, s: &Operands, value: u64) -> Flow {
        self.set(s.dst, value & s.mask)
    }

    /// `dst = a op (b + imm)`
    #[inline(always)]
    fn by_width(&mut self, op: AluOp, s: &Operands) -> Flow {
        let width = if s.mask == u64::MAX { Width::W64 } else { Width::W32 };
        self.set(s.dst, arith::alu(width, op, self.get(s.a), self.get(s.b).wrapping_add(s.imm)))
    }

    /// `dst = *(a + b + off)`
    #[inline(always)]
    unsafe fn load(&mut self, size: Size, s: &Operands) -> Flow {
        let address = self.get(s.a).wrapping_add(self.get(s.b)).wrapping_add_signed(s.off.into());
        // SAFETY: see the top of the file.
        self.set(s.dst, unsafe { memory::load(size, address) })
    }

    /// `*(a + off) = b + imm`
    #[inline(always)]
    unsafe fn store(&mut self, size: Size, s: &Operands) -> Flow {
        // SAFETY: see the top of the file.
        unsafe {
            memory::store(
                size,
                self.get(s.a).wrapping_add_signed(s.off.into()),
                self.get(s.b).wrapping_add(s.imm),
            )
        };
        Flow::Next
    }

    /// `r0 = packet[a + off]`
    #[inline(always)]
    unsafe fn packet(&mut self, size: Size, s: &Operands) -> Flow {
        let at = (self.get(s.a) as u32).wrapping_add_signed(s.off);
        // SAFETY: a filter's `r1` and `r2` are its packet.
        match unsafe { memory::packet(size, self.slots[1], self.slots[2], at) } {
            Some(value) => self.set(Reg::R0.into(), value),
            None => Flow::Leave(Return::value(0)),
        }
    }

    #[inline(always)]
    fn take_result(&mut self, end: Return) -> Flow {
        if end.stop == 0 { self.set(Reg::R0.into(), end.value) } else { Flow::Leave(Return::STOP) }
    }

    #[inline(always)]
    unsafe fn call(&mut self, helper: HelperFn) -> Flow {
        let [_, r1, r2, r3, r4, r5, ..] = self.slots;
        // SAFETY: see the top of the file.
        self.take_result(unsafe { helper(r1, r2, r3, r4, r5, self.run) })
    }

    /// A handler whose own stack is lent to another function could not end in a jump, so the work
    /// is done out of line and its result comes back in registers.
    #[inline(always)]
    unsafe fn rare(&mut self, index: usize) -> Flow {
        // SAFETY: see the top of the file.
        let end = unsafe { self.rare_out_of_line(index) };
        if end.stop == RESUME { Flow::Next } else { Flow::Leave(end) }
    }

    #[inline(never)]
    unsafe extern "C" fn rare_out_of_line(&mut self, index: usize) -> Return {
        let (program, run, slots) = (self.program, self.run, &self.slots);
        let op = &program.rare[index];
        let reg = |reg: Reg| slots[reg.index()];
        let at = |base, off: i16| reg(base).wrapping_add_signed(off.into());
        // SAFETY: see the top of the file. None of these is in a filter, so there is a run.
        let end = unsafe {
            match *op {
                Op::ArrayLookup(ref layout) => Return::value(memory::array_value(
                    layout,
                    memory::load(Size::W, reg(Reg::R2)),
                    (*run).cpu(),
                )),
                Op::Atomic { size, op, base, off, src } => {
                    Return::value(memory::atomic(size, op, at(base, off), reg(src), reg(Reg::R0)))
                }
                Op::Count { counter } => {
                    Return::value(memory::atomic(Size::DW, AtomicOp::Add, counter, 1, 0))
                }
                Op::LoadAcquire { size, base, off, .. } => {
                    Return::value(memory::load_acquire(size, at(base, off)))
                }
                Op::StoreRelease { size, base, off, src } => {
                    memory::store_release(size, at(base, off), reg(src));
                    Return::value(0)
                }
                Op::LoadFunction { function, .. } => Return::value(program.entry_address(function)),
                Op::LoadCpu { .. } => Return::value((*run).cpu().into()),
                Op::Probe { size, signed, base, off, .. } => {
                    engine::probe(at(base, off), size.bytes().into(), signed.into(), 0, 0, run)
                }
                Op::Call(helper) => {
                    run.byte_add(Run::SITE_OFFSET).cast::<u64>().write(helper.site.unwrap_or(0));
                    (helper.function)(slots[1], slots[2], slots[3], slots[4], slots[5], run)
                }
                Op::CallLocal(function) => self.call_local(function),
                Op::TailCall => match engine::tail_target(0, reg(Reg::R2), reg(Reg::R3), 0, 0, run).value {
                    0 => Return::value(0),
                    entry => {
                        let end = (*ptr::with_exposed_provenance::<Entry>(entry as usize))
                            .run([reg(Reg::R1), 0, 0, 0], run);
                        return if end.stop == 0 { end } else { Return::STOP };
                    }
                },
                Op::Trap(fault) => engine::trap(fault, 0, 0, 0, 0, run),
                _ => unreachable!("every other operation has a kind of step"),
            }
        };
        if end.stop != 0 {
            return Return::STOP;
        }
        op.written().map(|dst| self.set(dst.into(), end.value));
        Return { value: 0, stop: RESUME }
    }

    /// Out of line, so that only this operation pays for a new frame.
    #[inline(never)]
    unsafe fn call_local(&self, function: FuncIdx) -> Return {
        let [_, r1, r2, r3, r4, r5, ..] = self.slots;
        // SAFETY: see the top of the file.
        unsafe { Program::run(self.program, function, [r1, r2, r3, r4, r5], self.run) }
    }
}
