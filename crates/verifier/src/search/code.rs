//! The program, decoded as it is reached, with what the search keeps for each instruction.

use bpfv_isa::{Callee, Insn, InsnIdx, Reg, opcode};

use super::precision::Undo;
use super::{Liveness, Loops, Search};
use crate::lists::Lookup;
use crate::program::{InsnFlags, settled};
use crate::rules::{Decoded, Form, valid_op};
use crate::shortcuts::{Footprint, Repeat, Shape};
use crate::state::bit;
use crate::target::HeldTarget;

#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub insn: Decoded,
    /// [`InsnFlags::UNVISITED`] until it is decoded.
    pub flags: InsnFlags,
    /// It is decoded, and nothing has to happen before it runs.
    pub is_straight: bool,
    /// 1 if it counts as a jump, as calls and exits do too.
    pub jumps: u32,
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
    jumps: 0,
    may_store: false,
    len: 1,
    shape: Shape::never(Footprint::NONE),
    repeat: Repeat::NONE,
};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Whether a branch is taken, if the kernel has decided that beforehand.
    #[inline(always)]
    pub(super) fn outcome_of(&self, at: InsnIdx) -> Option<bool> {
        self.analysis.flow.as_ref().filter(|_| L::IS_PRECOMPUTED)?.outcome(at)
    }

    /// Decodes the current instruction, which a path has reached for the first time. If it goes `ahead`, it also
    /// decodes those that the path will run next unless one fails.
    #[inline(never)]
    pub(super) fn decode(&mut self, steps: &mut [Step], ahead: bool) {
        let mut at = self.at.index();
        loop {
            let step = steps.item_mut(at);
            self.decode_one(at, step);
            at += step.len as usize;
            let is_straight = || self.analysis.flags.get(at).is_some_and(|flags| !flags.intersects(STOPS));
            if !(ahead
                && step.jumps == 0
                && !matches!(step.insn.form, Form::Rare)
                && is_straight()
                && !steps.item(at).is_straight)
            {
                return;
            }
        }
    }

    #[inline(always)]
    fn decode_one(&mut self, at: usize, step: &mut Step) {
        let (raw, flags) = (self.program.insns.item(at), *self.analysis.flags.item(at));
        let outcome = self.outcome_of(InsnIdx::new(at));
        let raw = &outcome.map_or(*raw, |is_taken| settled(*raw, is_taken));
        if let Some(is_taken) = outcome {
            (self.facts[at].taken, self.facts[at].not_taken) = (is_taken, !is_taken);
        }
        let insn @ Decoded { form, dst, src, off, imm } = Decoded::of(raw);
        let is_straight = !flags.intersects(STOPS);
        (step.insn, step.flags, step.is_straight) = (insn, flags, is_straight);
        self.facts.item_mut(at).reached = true;
        let (undo, target) = (self.walker.undos.item_mut(at), &self.target);
        // The frame pointer stands in where an instruction has no operand.
        const NONE: [Reg; 2] = [Reg::FP; 2];
        *undo = match form {
            Form::MovImmediate(_) => step.computes(NONE, Undo::assignment(dst, 0, target)),
            Form::WideLoad => {
                (step.len, self.facts[at + 1].reached) = (2, true);
                step.computes(NONE, Undo::assignment(dst, 0, target))
            }
            Form::Mov | Form::MovLowHalf => step.computes([src; 2], Undo::assignment(dst, bit(src), target)),
            Form::AluImmediate(..) | Form::Swap => step.computes([dst; 2], Undo::NOTHING),
            Form::Alu(..) => step.computes([dst, src], Undo::assignment(dst, bit(dst) | bit(src), target)),
            Form::Load(_) | Form::LoadFromFrame(_) | Form::Fill(_) => {
                step.computes([src; 2], Undo::load(dst, src, off, target))
            }
            Form::Store(_) | Form::StoreToFrame(_) | Form::Spill(_) => {
                step.stores([dst, src], Undo::store(bit(src), dst, off, target))
            }
            Form::StoreImmediate(_) | Form::StoreImmediateToFrame(_) => {
                step.stores([dst; 2], Undo::store(0, dst, off, target))
            }
            Form::BranchOnImmediate(..) | Form::Jump => step.does_more(raw, Undo::NOTHING),
            Form::Branch(..) => step.does_more(raw, Undo::comparison(bit(dst) | bit(src))),
            Form::Helper => step.does_more(raw, Undo::call(Callee::Helper(imm), flags, target)),
            Form::Call | Form::Exit | Form::Rare => {
                let op = valid_op(self.program, self.analysis, target, InsnIdx::new(at));
                step.does_more(
                    raw,
                    op.map_or_else(|| Undo::of_stack_argument(raw), |op| Undo::of_rare(op, flags, target)),
                )
            }
        };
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
        self.jumps = matches!(raw.class(), opcode::JMP | opcode::JMP32).into();
        self.may_store = raw.class() == opcode::STX || matches!(self.insn.form, Form::Helper | Form::Call);
        undo
    }
}
