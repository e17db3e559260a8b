//! The program, decoded as it is reached, with what the search keeps for each instruction.

use bpfv_isa::{Callee, Insn, InsnIdx, Op, Reg, opcode};

use super::precision::Undo;
use super::{Liveness, Loops, Search};
use crate::program::{Flow, InsnFlags, settled};
use crate::rules::{Decoded, Form, valid_op};
use crate::shortcuts::{Footprint, Repeat, Shape};
use crate::state::bit;
use crate::target::{HeldTarget, Target};

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub insn: Decoded,
    /// [`InsnFlags::UNVISITED`] until it is decoded.
    pub flags: InsnFlags,
    /// It is decoded, and nothing has to happen before it runs.
    pub is_straight: bool,
    /// Calls and exits count as jumps too.
    pub is_jump: bool,
    /// It is of a kind that can write to the stack.
    pub may_store: bool,
    /// How many slots it takes.
    pub len: u32,
    pub shape: Shape,
    pub repeat: Repeat,
}

/// Something has to happen before an instruction with one of these runs.
const STOPS: InsnFlags = InsnFlags::PRUNE_POINT.union(InsnFlags::JUMP_POINT);

pub(super) const UNDECODED: Step = Step {
    insn: Decoded::RARE,
    flags: InsnFlags::UNVISITED,
    is_straight: false,
    is_jump: false,
    may_store: false,
    len: 1,
    shape: Shape::never(Footprint::NONE),
    repeat: Repeat::NONE,
};

impl<'a, L: Liveness, C: Loops, T: HeldTarget> Search<'a, L, C, T> {
    /// What says whether a branch is taken, if the kernel decides some beforehand.
    #[inline(always)]
    pub(super) fn settling_flow(&self) -> Option<&'a Flow> {
        self.analysis.flow.as_ref().filter(|_| L::IS_PRECOMPUTED)
    }

    /// Decodes the current instruction, which a path has reached for the first time. If it goes `ahead`, it also
    /// decodes those that the path will run next unless one fails.
    #[inline(never)]
    pub(super) fn decode(&mut self, steps: &mut [Step], ahead: bool) {
        let (start, flow) = (self.at.index(), self.settling_flow());
        let code = self.program.insns[start..].iter().zip(&self.analysis.flags[start..]);
        let kept =
            steps[start..].iter_mut().zip(&mut self.walker.undos[start..]).zip(&mut self.facts[start..]);
        let mut is_second_half = false;
        for (at, ((raw, &flags), ((step, undo), facts))) in (start..).zip(code.zip(kept)) {
            if std::mem::take(&mut is_second_half) {
                facts.reached = true;
                continue;
            } else if at > start && (!ahead || flags.intersects(STOPS) || step.is_straight) {
                return;
            }
            let outcome = flow.and_then(|flow| flow.outcome(InsnIdx::new(at)));
            if let Some(is_taken) = outcome {
                (facts.taken, facts.not_taken) = (is_taken, !is_taken);
            }
            let raw = outcome.map_or(*raw, |is_taken| settled(*raw, is_taken));
            let in_full = || valid_op(self.program, self.analysis, &self.target, InsnIdx::new(at));
            (*undo, facts.reached) = (step.decode(&raw, flags, &self.target, in_full), true);
            if step.is_jump || step.insn.form == Form::Rare {
                return;
            }
            is_second_half = step.len == 2;
        }
    }
}

impl Step {
    /// Gives how the instruction is undone.
    #[inline(always)]
    fn decode(
        &mut self,
        raw: &Insn,
        flags: InsnFlags,
        target: &Target,
        in_full: impl FnOnce() -> Option<Op>,
    ) -> Undo {
        let insn @ Decoded { form, dst, src, off, imm } = Decoded::of(raw);
        (self.insn, self.flags, self.is_straight) = (insn, flags, !flags.intersects(STOPS));
        // The frame pointer stands in where an instruction has no operand.
        const NONE: [Reg; 2] = [Reg::FP; 2];
        match form {
            Form::MovImmediate(_) => self.computes(NONE, Undo::assignment(dst, 0, target)),
            Form::WideLoad => {
                self.len = 2;
                self.computes(NONE, Undo::assignment(dst, 0, target))
            }
            Form::Mov | Form::MovLowHalf => self.computes([src; 2], Undo::assignment(dst, bit(src), target)),
            Form::AluImmediate(..) | Form::Swap => self.computes([dst; 2], Undo::NOTHING),
            Form::Alu(..) => self.computes([dst, src], Undo::assignment(dst, bit(dst) | bit(src), target)),
            Form::Load(_) | Form::LoadFromFrame(_) | Form::Fill(_) => {
                self.computes([src; 2], Undo::load(dst, src, off, target))
            }
            Form::Store(_) | Form::StoreToFrame(_) | Form::Spill(_) => {
                self.stores([dst, src], Undo::store(bit(src), dst, off, target))
            }
            Form::StoreImmediate(_) | Form::StoreImmediateToFrame(_) => {
                self.stores([dst; 2], Undo::store(0, dst, off, target))
            }
            Form::BranchOnImmediate(..) | Form::Jump => self.does_more(raw, Undo::NOTHING),
            Form::Branch(..) => self.does_more(raw, Undo::comparison(bit(dst) | bit(src))),
            Form::Helper => self.does_more(raw, Undo::call(Callee::Helper(imm), flags, target)),
            Form::Call | Form::Exit | Form::Rare => {
                let op = in_full();
                self.does_more(
                    raw,
                    op.map_or_else(|| Undo::of_stack_argument(raw), |op| Undo::of_rare(op, flags, target)),
                )
            }
        }
    }
}

/// Each of these completes a step that is being decoded, and hands its `undo` back.
impl Step {
    #[inline(always)]
    fn computes(&mut self, sources: [Reg; 2], undo: Undo) -> Undo {
        self.shape = Shape::new(sources, Some(self.insn.dst), undo.footprint(self.insn.dst));
        undo
    }

    #[inline(always)]
    fn stores(&mut self, sources: [Reg; 2], undo: Undo) -> Undo {
        (self.shape, self.may_store) = (Shape::new(sources, None, undo.footprint(self.insn.dst)), true);
        undo
    }

    #[inline(always)]
    fn does_more(&mut self, raw: &Insn, undo: Undo) -> Undo {
        self.shape = Shape::never(undo.footprint(self.insn.dst));
        self.is_jump = matches!(raw.class(), opcode::JMP | opcode::JMP32);
        self.may_store = raw.class() == opcode::STX || matches!(self.insn.form, Form::Helper | Form::Call);
        undo
    }
}
