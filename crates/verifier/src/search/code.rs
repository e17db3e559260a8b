//! The program, decoded as it is reached, with what the search keeps for each instruction.

use bpfv_isa::{Callee, Insn, InsnIdx, Op, Reg, opcode};

use super::precision::Undo;
use super::{Liveness, Loops, Search};
use crate::facts::{InsnFacts, PointerKind};
use crate::program::{Flow, InsnFlags, settled};
use crate::rules::{Decoded, Form, valid_rare_op};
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
    pub following: Following,
    pub shape: Shape,
    pub repeat: Repeat,
}

/// The instruction after one that is no jump.
#[derive(Clone, Copy, Debug)]
pub(super) struct Following(u32);

impl Following {
    const IS_STOP: u32 = 1 << 31;

    #[inline(always)]
    pub fn at(self) -> InsnIdx {
        InsnIdx(self.0 & !Following::IS_STOP)
    }

    /// The same if it is straight, and otherwise a place outside the program. One test then does for both.
    #[inline(always)]
    pub fn if_straight(self) -> InsnIdx {
        InsnIdx(self.0)
    }
}

/// Something has to happen before an instruction with one of these runs.
const STOPS: InsnFlags = InsnFlags::PRUNE_POINT.union(InsnFlags::JUMP_POINT);

pub(super) const UNDECODED: Step = Step {
    insn: Decoded::RARE,
    flags: InsnFlags::UNVISITED,
    is_straight: false,
    is_jump: false,
    may_store: false,
    following: Following(Following::IS_STOP),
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
        let (mut at, flow, insns) = (self.at, self.settling_flow(), &self.program.insns[..]);
        // With one length, one test of an index does for all.
        let (flags, steps) = (&self.analysis.flags[..insns.len()], &mut steps[..insns.len()]);
        let (undos, facts) = (&mut self.walker.undos[..insns.len()], &mut self.facts[..insns.len()]);
        loop {
            let (raw, step, known) = (&insns[at.index()], &mut steps[at.index()], &mut facts[at.index()]);
            let settled = flow.and_then(|flow| flow.outcome(at)).map(|is_taken| {
                (known.taken, known.not_taken) = (is_taken, !is_taken);
                settled(*raw, is_taken)
            });
            known.reached = true;
            let in_full = || valid_rare_op(self.program, self.analysis, &self.target, at);
            let (raw, undo) = (settled.as_ref().unwrap_or(raw), &mut undos[at.index()]);
            let Some(len) = step.decode(raw, flags[at.index()], undo, known, &self.target, in_full) else {
                return;
            };
            if len == 2 {
                facts[at.index() + 1].reached = true;
            }
            at = InsnIdx(at.0 + len);
            if !ahead || flags.get(at.index()).is_none_or(|flags| flags.intersects(STOPS)) {
                step.following = Following(at.0 | Following::IS_STOP);
                return;
            }
            step.following = Following(at.0);
            if steps[at.index()].is_straight {
                return;
            }
        }
    }
}

impl Step {
    /// Also works out its `undo`. Gives the number of its slots, if it is known to go on to the next instruction.
    #[inline(always)]
    fn decode(
        &mut self,
        raw: &Insn,
        flags: InsnFlags,
        undo: &mut Undo,
        facts: &mut InsnFacts,
        target: &Target,
        in_full: impl FnOnce() -> Option<Op>,
    ) -> Option<u32> {
        let insn @ Decoded { form, dst, src, off, imm } = Decoded::of(raw);
        (self.insn, self.flags, self.is_straight) = (insn, flags, !flags.intersects(STOPS));
        // The frame pointer stands in where an instruction has no operand.
        const NONE: [Reg; 2] = [Reg::FP; 2];
        if form.is_through_frame() {
            facts.pointer_kind = Some(PointerKind::Stack);
        }
        let mut draft = Draft { step: self, undo };
        match form {
            Form::MovImmediate(_) => draft.computes(NONE, Undo::assignment(dst, 0, target)),
            Form::WideLoad => draft.computes(NONE, Undo::assignment(dst, 0, target)).map(|_| 2),
            Form::Mov | Form::MovLowHalf => draft.computes([src; 2], Undo::assignment(dst, bit(src), target)),
            Form::AluImmediate(..) | Form::Swap => draft.computes([dst; 2], Undo::NOTHING),
            Form::Alu(..) => draft.computes([dst, src], Undo::assignment(dst, bit(dst) | bit(src), target)),
            Form::Load(_) | Form::SignedLoad(_) | Form::LoadFromFrame(_) | Form::Fill(_) => {
                draft.computes([src; 2], Undo::load(dst, src, off, target))
            }
            Form::Store(_) | Form::StoreToFrame(_) | Form::Spill(_) => {
                draft.stores([dst, src], Undo::store(bit(src), dst, off, target))
            }
            Form::StoreImmediate(_) | Form::StoreImmediateToFrame(_) => {
                draft.stores([dst; 2], Undo::store(0, dst, off, target))
            }
            Form::BranchOnImmediate(..) | Form::Jump => draft.does_more(raw, Undo::NOTHING),
            Form::Branch(..) => draft.does_more(raw, Undo::comparison(bit(dst) | bit(src))),
            Form::Helper => draft.does_more(raw, Undo::call(Callee::Helper(imm), flags, target)),
            Form::Call => draft.does_more(raw, Undo::call(Callee::of(*raw), flags, target)),
            Form::Exit => draft.does_more(raw, Undo::TRANSFER),
            Form::Rare => draft.does_more(
                raw,
                in_full().map_or_else(|| Undo::of_stack_argument(raw), |op| Undo::of_rare(op, flags, target)),
            ),
        }
    }
}

/// A step that is being decoded. Each method completes it, and gives what [`Step::decode`] does.
struct Draft<'s> {
    step: &'s mut Step,
    undo: &'s mut Undo,
}

impl Draft<'_> {
    #[inline(always)]
    fn computes(&mut self, sources: [Reg; 2], undo: Undo) -> Option<u32> {
        let dst = self.step.insn.dst;
        (self.step.shape, *self.undo) = (Shape::new(sources, Some(dst), undo.footprint(dst)), undo);
        Some(1)
    }

    #[inline(always)]
    fn stores(&mut self, sources: [Reg; 2], undo: Undo) -> Option<u32> {
        (self.step.shape, *self.undo) = (Shape::new(sources, None, undo.footprint(self.step.insn.dst)), undo);
        self.step.may_store = true;
        Some(1)
    }

    #[inline(always)]
    fn does_more(&mut self, raw: &Insn, undo: Undo) -> Option<u32> {
        let step = &mut *self.step;
        (step.shape, *self.undo) = (Shape::never(undo.footprint(step.insn.dst)), undo);
        step.is_jump = matches!(raw.class(), opcode::JMP | opcode::JMP32);
        step.may_store = raw.class() == opcode::STX || matches!(step.insn.form, Form::Helper | Form::Call);
        None
    }
}
