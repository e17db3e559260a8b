//! What one instruction demands of a path, and does to it. A rule sees the path only through a [`View`].

mod alu;
mod branch;
mod call;
mod decode;
mod guards;
mod malformed;
mod mem;
mod packet_load;
mod result;
mod stack_arguments;
mod view;
mod wide_load;

use bpfv_abi::Program;
use bpfv_isa::{Callee, Insn, InsnIdx, Op, Operand};

use self::call::Calls;
pub(crate) use self::decode::{Decoded, Form, valid_rare_op};
use self::guards::Guards;
use self::malformed::register;
pub(crate) use self::view::{Round, Side, View};
use crate::fault::Result;
use crate::lists::Lookup;
use crate::program::Analysis;
use crate::state::{Activation, FrameIdx};
use crate::target::{Feature, HeldTarget, Kernel, Wording};

/// Where a path goes after an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Flow {
    Next,
    Jump(InsnIdx),
    /// Back to a caller.
    Return(InsnIdx),
    End,
}

/// The same, as the search takes it.
#[derive(Clone, Copy)]
pub(crate) enum Next {
    /// To the following instruction, from one that is no jump.
    Onward,
    To(InsnIdx),
}

/// Where a path goes when it ends. No other target is outside the program.
const NOWHERE: InsnIdx = InsnIdx(u32::MAX);

/// One kernel's rules, for one program. All that differs from path to path is behind the view.
#[repr(C)] // See `FrameHead`.
pub(crate) struct Rules<'a, V: View> {
    pub view: V,
    program: &'a Program,
    kernel: &'a Kernel,
    analysis: &'a Analysis<'a>,
    target: V::Target,
    /// Whether any function has a fastcall pattern.
    has_fastcalls: bool,
    calls: Calls<'a>,
    /// Empty, unless the load is without `CAP_PERFMON`.
    guards: Guards,
    /// Whether a log or a guard wants to know how each comparison ends.
    minds_outcomes: bool,
}

impl<'a, V: View> Rules<'a, V> {
    #[inline(always)]
    pub fn new(program: &'a Program, kernel: &'a Kernel, analysis: &'a Analysis<'a>, view: V) -> Self {
        let is_guarded = !kernel.target().capabilities().may_leak_pointers();
        Rules {
            guards: Guards::new(if is_guarded { program.insns.len() } else { 0 }),
            minds_outcomes: is_guarded || view.is_logging(),
            view,
            program,
            kernel,
            analysis,
            target: V::Target::hold(kernel.target()),
            has_fastcalls: analysis.subprogs.iter().any(|(_, function)| function.fastcall.is_some()),
            calls: Calls::new(analysis, kernel),
        }
    }

    /// Checks the instruction that the view is at. The next is outside the program if the path ends.
    #[inline(always)]
    #[doc(alias = "do_check_insn")]
    pub fn check(&mut self, insn: &Decoded) -> Result<Next> {
        let jump_if =
            |at: InsnIdx, is_taken| Next::To(if is_taken { at.target(insn.off.into()) } else { at.next() });
        let onward = |()| Next::Onward;
        // Each arm ends in a plain `Next`, which can then stay in registers.
        let next = match insn.form {
            Form::MovImmediate(width) => {
                self.mov_immediate(width, insn.dst, insn.imm);
                Next::Onward
            }
            Form::Mov => self.mov(insn.dst, insn.src).map(onward)?,
            Form::MovLowHalf => self.mov_low_half(insn.dst, insn.src).map(onward)?,
            Form::AluImmediate(width, op) => {
                self.alu(width, op, insn.dst, Operand::Imm(insn.imm)).map(onward)?
            }
            Form::Alu(width, op) => self.alu(width, op, insn.dst, Operand::Reg(insn.src)).map(onward)?,
            Form::Swap => self.swap_bytes(insn.dst).map(onward)?,
            Form::Load(size) => self.load(insn.dst, insn.src, insn.off, size, false).map(onward)?,
            Form::SignedLoad(size) => self.load(insn.dst, insn.src, insn.off, size, true).map(onward)?,
            Form::Fill(slot) => self.fill_register(insn.dst, slot).map(onward)?,
            Form::Spill(slot) => self.spill_register(slot, insn.src).map(onward)?,
            Form::LoadFromFrame(size) => self.load_from_frame(insn.dst, insn.off, size).map(onward)?,
            Form::Store(size) => {
                self.store_register::<false>(insn.dst, insn.off, size, insn.src).map(onward)?
            }
            Form::StoreToFrame(size) => {
                self.store_register::<true>(insn.dst, insn.off, size, insn.src).map(onward)?
            }
            Form::StoreImmediate(size) => {
                self.store_immediate::<false>(insn.dst, insn.off, size).map(onward)?
            }
            Form::StoreImmediateToFrame(size) => {
                self.store_immediate::<true>(insn.dst, insn.off, size).map(onward)?
            }
            Form::BranchOnImmediate(width, cond) => self
                .branch_on_immediate(width, cond, insn.dst, insn.imm)
                .map(|it| jump_if(self.view.at(), it))?,
            Form::Branch(width, cond) => {
                self.branch(width, cond, insn.dst, insn.src).map(|it| jump_if(self.view.at(), it))?
            }
            Form::Jump => jump_if(self.view.at(), true),
            Form::WideLoad => self.load_imm64(self.insn()).map(onward)?,
            Form::Helper => self.check_helper_call(insn.imm).map(Next::To)?,
            Form::Call => self.check_call().map(Next::To)?,
            Form::Exit => self.exit().map(|flow| Next::To(self.follow(flow)))?,
            Form::Rare => self.check_rare().map(|flow| Next::To(self.follow(flow)))?,
        };
        Ok(next)
    }

    /// The same, for callers that are not worth a copy of it.
    #[inline(never)]
    pub fn check_out_of_line(&mut self, insn: &Decoded) -> Result<Next> {
        self.check(insn)
    }

    #[inline(never)]
    fn check_helper_call(&mut self, id: i32) -> Result<InsnIdx> {
        self.call_any(Callee::Helper(id))
    }

    #[inline(never)]
    fn check_call(&mut self) -> Result<InsnIdx> {
        if self.insn().is_kfunc_call() && !self.has(Feature::HasKfuncCalls) {
            return self.step_malformed().map(|flow| self.follow(flow));
        }
        self.call_any(Callee::of(self.insn()))
    }

    #[inline(always)]
    fn call_any(&mut self, callee: Callee) -> Result<InsnIdx> {
        let flow =
            if self.passes_on_stack() { self.call_with_stack_arguments(callee) } else { self.call(callee) }?;
        Ok(self.follow(flow))
    }

    #[inline(never)]
    fn check_rare(&mut self) -> Result<Flow> {
        let at = self.view.at();
        match valid_rare_op(self.program, self.analysis, &self.target, at) {
            Some(Op::Alu { width, op, dst, src }) => self.alu(width, op, dst, src)?,
            Some(Op::MovSx { width, from, dst, src }) => self.mov_extending_sign(width, from, dst, src)?,
            Some(Op::Neg { width, dst }) => self.negate(width, dst)?,
            Some(Op::Swap { dst, .. }) => self.swap_bytes(dst)?,
            Some(Op::AddrSpaceCast { dst, src, from, .. }) => self.cast_address_space(dst, src, from == 1)?,
            Some(Op::Atomic { size, op, base, off, src }) => self.atomic(op, base, off, size, src)?,
            Some(Op::LoadAcquire { size, dst, base, off }) => self.load_acquire(dst, base, off, size)?,
            Some(Op::StoreRelease { size, base, off, src }) => self.store_release(base, off, size, src)?,
            Some(Op::LoadPacket { .. }) => return self.load_packet(self.insn()),
            Some(Op::JumpLong { off }) => return Ok(Flow::Jump(at.target(off))),
            Some(Op::MayGoto { off }) => return self.may_goto(at.target(off.into())),
            _ => match (self.insn(), self.insn().stack_argument()) {
                (insn, Some(index)) if self.passes_on_stack() => self.access_stack_argument(insn, index)?,
                (insn, _) if insn.is_indirect_jump() => return self.jump_indirectly(register(insn.dst)?),
                _ => return self.step_malformed(),
            },
        }
        Ok(Flow::Next)
    }

    #[inline(always)]
    fn follow(&mut self, flow: Flow) -> InsnIdx {
        match flow {
            Flow::Next => self.view.at().next(),
            Flow::Jump(target) => target,
            Flow::Return(target) => {
                self.view.log_arrival();
                target
            }
            Flow::End => NOWHERE,
        }
    }

    #[inline(always)]
    fn has(&self, feature: Feature) -> bool {
        self.target.has(feature)
    }

    #[inline(always)]
    fn says(&self, wording: Wording) -> bool {
        self.target.says(wording)
    }

    #[inline(always)]
    fn passes_on_stack(&self) -> bool {
        self.has(Feature::HasStackArguments) && self.analysis.passes_on_stack
    }

    /// The slot that is being checked.
    #[inline(always)]
    fn insn(&self) -> Insn {
        *self.program.insns.item(self.view.at().index())
    }

    /// How each function of the path came to run, outermost first.
    fn activations(&self) -> impl DoubleEndedIterator<Item = &Activation> {
        (0..=self.view.top_index().0).map(|frame| self.view.activation_of(FrameIdx(frame)))
    }

    /// Queues a copy of the path that will go on at `target`. `prepare` sees that copy, and changes it alone.
    fn fork_with(&mut self, target: InsnIdx, prepare: impl FnOnce(&mut Self) -> Result) -> Result {
        self.view.fork(target)?;
        prepare(self).map(|()| self.view.swap_with_fork())
    }
}
