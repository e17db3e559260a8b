//! What each kind of step does, and which kinds share handlers.
//!
//! Everything here needs a step that `decode` made from verified code, and that function's frame.

use std::ptr;

use bpfv_isa::{AluOp, AtomicOp, Reg, Size, Width};
use bpfv_runtime::Run;
use bpfv_runtime::code::{ArrayLayout, FuncIdx, Op};
use bpfv_runtime::engine::{self, Entry, HelperFn, Return};

use super::dispatch::{Action, Chained, Flow, RESUME, one, two};
use super::step::{Handler, Operands, Slot};
use super::{Frame, Program};
use crate::entries::Interpret;
use crate::{arith, memory};

/// Declares the kinds of step, each with what it does to a frame `f` given its operands `s` and the value `a` of `s.a`.
///
/// Each pair of the `paired` has a handler, so their number is kept small. The `chained` are some of those.
macro_rules! kinds {
    (
        |$s:ident, $f:ident, $a:ident|
        paired { $($(#[$paired_doc:meta])* $paired:ident => $paired_body:expr,)* }
        chained { $($chained:ident)* }
        alone { $($(#[$alone_doc:meta])* $alone:ident => $alone_body:expr,)* }
    ) => {
        /// What a step does.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(super) enum Kind {
            $($(#[$paired_doc])* $paired,)*
            $($(#[$alone_doc])* $alone,)*
        }

        $(kinds!(@action $paired, $s, $f, $a, $paired_body);)*
        $(kinds!(@action $alone, $s, $f, $a, $alone_body);)*

        /// The handler for a step, given the next. Each comes with whether its first operand is held.
        pub(super) fn handler(this: (Kind, bool), next: Option<(Kind, bool)>) -> Handler {
            fn starting_with<A: Action>(next: Option<(Kind, bool)>) -> Handler {
                match next {
                    $(Some((Kind::$chained, true)) => two::<A, Chained<$chained>>,)*
                    $(Some((Kind::$paired, _)) => two::<A, $paired>,)*
                    _ => one::<A>,
                }
            }
            match this {
                $((Kind::$chained, true) => starting_with::<Chained<$chained>>(next),)*
                $((Kind::$paired, _) => starting_with::<$paired>(next),)*
                $((Kind::$alone, _) => one::<$alone>,)*
            }
        }
    };
    (@action $name:ident, $s:ident, $f:ident, $a:ident, $body:expr) => {
        struct $name;

        impl Action for $name {
            #[cfg_attr(threaded, inline(always))]
            #[allow(unused_unsafe, unused_variables)]
            unsafe fn act($s: &Operands, $f: &mut Frame<'_>, $a: u64) -> Flow {
                // SAFETY: see the top of the file.
                unsafe { $body }
            }
        }
    };
}

kinds! {
    |s, f, a|
    paired {
        AddImm => masked(s, a.wrapping_add(s.imm)),
        MulImm => masked(s, a.wrapping_mul(s.imm)),
        /// Serves for `|` too, by masking out the bits that it sets.
        XorImm => Flow::Set(a & s.mask ^ s.imm),
        /// To the right by `off`. With its mask it serves for `&` and for both logical shifts.
        Rotate => masked(s, a.rotate_right(s.off as u32)),
        /// Shifts left by multiplying with `imm`, and then right by `off` with the sign.
        ArshImm => masked(s, (a.wrapping_mul(s.imm) as i64).wrapping_shr(s.off as u32) as u64),
        /// The quotient or the remainder of the low half by a constant: the upper half of a product.
        Reciprocal => {
            let scaled = u64::from(a as u32).wrapping_mul(s.imm);
            Flow::Set(((u128::from(scaled) * u128::from(s.extra)) >> 64) as u64)
        },
        Add => masked(s, a.wrapping_add(f.get(s.b)).wrapping_add_signed(s.off.into())),
        Sub => masked(s, a.wrapping_sub(f.get(s.b))),
        Mul => masked(s, a.wrapping_mul(f.get(s.b))),
        And => masked(s, a & f.get(s.b)),
        Or => masked(s, a | f.get(s.b)),
        Xor => masked(s, a ^ f.get(s.b)),
        Load8 => Flow::Set(f.read(Size::B, s, a)),
        /// Some bits of a byte: it is rotated to the right by `imm`, and masked.
        Field8 => masked(s, f.read(Size::B, s, a).rotate_right(s.imm as u32)),
        Load16 => Flow::Set(f.read(Size::H, s, a)),
        Load32 => Flow::Set(f.read(Size::W, s, a)),
        Load64 => Flow::Set(f.read(Size::DW, s, a)),
        Store8 => f.store(Size::B, s, a),
        Store32 => f.store(Size::W, s, a),
        Store64 => f.store(Size::DW, s, a),
        Increase32 => f.increase(Size::W, s, a),
        Increase64 => f.increase(Size::DW, s, a),
        /// Any comparison with a constant: whether the masked value is one of the `extra + 1` from `imm` on.
        JumpInRange => jump_in_range(s, a),
        /// The leading addition to `a`, and then the same test of `b`.
        AddAndJump => {
            f.set(s.dst, a.wrapping_add(s.lead.0) & s.lead.1);
            jump_in_range(s, f.get(s.b))
        },
        /// Flipping the bit in `imm` makes an unsigned comparison a signed one; `extra` is 1 for `>=`.
        JumpAbove => {
            let (left, right) = (a & s.mask ^ s.imm, f.get(s.b) & s.mask ^ s.imm);
            jump_if(left > right || (left == right && s.extra != 0))
        },
        /// With `extra` 1, if they differ.
        JumpEqual => jump_if(((a ^ f.get(s.b)) & s.mask != 0) == (s.extra != 0)),
        Jump => Flow::Jump,
        Exit => Flow::Leave(Return::value(a.wrapping_add(s.imm))),
    }
    chained { AddImm MulImm Rotate Add Mul Or Xor Increase32 Increase64 JumpInRange JumpAbove }
    alone {
        Store16 => f.store(Size::H, s, a),
        Packet8 => f.packet(Size::B, s, a),
        Packet16 => f.packet(Size::H, s, a),
        Packet32 => f.packet(Size::W, s, a),
        JumpSet => jump_if(a & f.get(s.b) & s.mask != 0),
        Swap => Flow::Set(a.swap_bytes().wrapping_shr(s.imm as u32)),
        Lsh => f.by_width(AluOp::Lsh, s, a),
        Rsh => f.by_width(AluOp::Rsh, s, a),
        Arsh => f.by_width(AluOp::Arsh, s, a),
        Div => f.by_width(AluOp::Div, s, a),
        Mod => f.by_width(AluOp::Mod, s, a),
        SDiv => f.by_width(AluOp::SDiv, s, a),
        SMod => f.by_width(AluOp::SMod, s, a),
        /// `a` points at the key, and the other operands are the array's layout.
        ArrayLookup => {
            let layout = ArrayLayout { base: s.imm, entries: s.off as u32, stride: s.mask as u32, cpu_stride: s.extra };
            Flow::Set(memory::array_value(&layout, memory::load(Size::W, a), (*f.run).cpu()))
        },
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
fn masked(s: &Operands, value: u64) -> Flow {
    Flow::Set(value & s.mask)
}

#[inline(always)]
fn jump_if(taken: bool) -> Flow {
    if taken { Flow::Jump } else { Flow::Next }
}

#[inline(always)]
fn jump_in_range(s: &Operands, value: u64) -> Flow {
    jump_if((value & s.mask).wrapping_sub(s.imm) <= s.extra)
}

impl Frame<'_> {
    #[inline(always)]
    pub(super) fn get(&self, slot: Slot) -> u64 {
        // SAFETY: no slot is as much as `Slot::COUNT`.
        unsafe { self.slots.as_ptr().add(slot.index()).read() }
    }

    #[inline(always)]
    pub(super) fn set(&mut self, slot: Slot, value: u64) {
        // SAFETY: as in `get`.
        unsafe { self.slots.as_mut_ptr().add(slot.index()).write(value) };
    }

    /// `dst = a op (b + imm)`
    #[inline(always)]
    fn by_width(&self, op: AluOp, s: &Operands, a: u64) -> Flow {
        let width = if s.mask == u64::MAX { Width::W64 } else { Width::W32 };
        Flow::Set(arith::alu(width, op, a, self.get(s.b).wrapping_add(s.imm)))
    }

    /// `*(a + b + off)`
    #[inline(always)]
    unsafe fn read(&self, size: Size, s: &Operands, a: u64) -> u64 {
        // SAFETY: see the top of the file.
        unsafe { memory::load(size, a.wrapping_add(self.get(s.b)).wrapping_add_signed(s.off.into())) }
    }

    /// `*(a + off) = b + imm`
    #[inline(always)]
    unsafe fn store(&self, size: Size, s: &Operands, a: u64) -> Flow {
        // SAFETY: see the top of the file.
        unsafe {
            memory::store(size, a.wrapping_add_signed(s.off.into()), self.get(s.b).wrapping_add(s.imm))
        };
        Flow::Next
    }

    /// `dst = *(a + off) + b + imm`, which is also stored back.
    #[inline(always)]
    unsafe fn increase(&self, size: Size, s: &Operands, a: u64) -> Flow {
        let (address, by) = (a.wrapping_add_signed(s.off.into()), self.get(s.b).wrapping_add(s.imm));
        // SAFETY: see the top of the file.
        unsafe {
            let sum = memory::load(size, address).wrapping_add(by);
            memory::store(size, address, sum);
            masked(s, sum)
        }
    }

    /// `dst = packet[a + off]`
    #[inline(always)]
    unsafe fn packet(&self, size: Size, s: &Operands, a: u64) -> Flow {
        let at = (a as u32).wrapping_add_signed(s.off);
        // SAFETY: a filter's `r1` and `r2` are its packet.
        unsafe { memory::packet(size, self.slots[1], self.slots[2], at) }
            .map_or(Flow::Leave(Return::value(0)), Flow::Set)
    }

    #[inline(always)]
    unsafe fn call(&mut self, helper: HelperFn) -> Flow {
        let [_, r1, r2, r3, r4, r5, ..] = self.slots;
        // SAFETY: see the top of the file.
        let end = unsafe { helper(r1, r2, r3, r4, r5, self.run) };
        if end.stop == 0 { Flow::Set(end.value) } else { Flow::Leave(Return::STOP) }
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
        if let Some(dst) = op.written() {
            self.set(dst.into(), end.value);
        }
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
