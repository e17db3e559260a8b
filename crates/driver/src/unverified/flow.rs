//! The edges between instructions that the verifier followed.

use bpfv_isa::{Callee, Insn, InsnIdx, Op};
use bpfv_verifier::InsnFacts;

/// From a branch to one of its sides.
pub type Edge = (InsnIdx, InsnIdx);

pub struct Flow<'a> {
    insns: &'a [Insn],
    /// The same, decoded: walks pass most instructions many times.
    ops: Vec<Option<Op>>,
    facts: &'a [InsnFacts],
    /// Targets with their sources, in order.
    jumps: Vec<Edge>,
    calls: Vec<Edge>,
    /// For each instruction, whether it is among those targets.
    is_target: Vec<bool>,
    /// The first instruction of each function, in order.
    starts: Vec<InsnIdx>,
}

pub fn op_at(insns: &[Insn], at: InsnIdx) -> Option<Op> {
    Op::decode(insns.get(at.index()..)?).ok()
}

/// Where an instruction may go: by falling through, and by a jump, a call or a function's address.
pub fn successors(insns: &[Insn], at: InsnIdx) -> [Option<InsnIdx>; 2] {
    match op_at(insns, at) {
        Some(Op::Exit) => [None, None],
        Some(Op::Jump { off }) => [None, Some(at.target(off.into()))],
        Some(Op::JumpLong { off }) => [None, Some(at.target(off))],
        Some(Op::Branch { off, .. } | Op::MayGoto { off }) => [Some(at.next()), Some(at.target(off.into()))],
        Some(Op::Call(Callee::Subprog(off)) | Op::LoadImm64 { value: bpfv_isa::Imm64::Func(off), .. }) => {
            [Some(at.next()), Some(at.target(off))]
        }
        _ => [Some(at.next()).filter(|next| next.index() < insns.len()), None],
    }
}

impl<'a> Flow<'a> {
    pub fn new(insns: &'a [Insn], facts: &'a [InsnFacts]) -> Flow<'a> {
        let (mut jumps, mut calls, mut starts) = (Vec::new(), Vec::new(), vec![InsnIdx(0)]);
        for (at, (insn, own)) in (0..).map(InsnIdx).zip(insns.iter().zip(facts)) {
            if insn.is_subprog_call() || insn.is_func_address() {
                starts.push(at.target(insn.imm));
                calls.extend((insn.is_subprog_call() && own.is_reached()).then(|| (at.target(insn.imm), at)));
            } else if is_jump(insn) && own.is_reached() && (own.may_jump() || !is_branch(insn)) {
                jumps.extend(successors(insns, at)[1].map(|target| (target, at)));
            }
        }
        jumps.sort_unstable();
        calls.sort_unstable();
        starts.sort_unstable();
        let mut is_target = vec![false; insns.len()];
        jumps.iter().chain(&calls).for_each(|(target, _)| is_target[target.index()] = true);
        let ops = (0..insns.len()).map(|at| op_at(insns, InsnIdx::new(at))).collect();
        Flow { insns, ops, facts, jumps, calls, is_target, starts }
    }

    pub fn op(&self, at: InsnIdx) -> Option<Op> {
        *self.ops.get(at.index())?
    }

    pub fn is_reached(&self, at: InsnIdx) -> bool {
        self.facts.get(at.index()).is_some_and(InsnFacts::is_reached)
    }

    /// The side that was never taken, if this is a branch that always went the other way.
    pub fn untaken(&self, at: InsnIdx) -> Option<InsnIdx> {
        let (insn, facts) = (self.insns.get(at.index())?, self.facts.get(at.index())?);
        let is_decided = facts.may_jump() != facts.may_fall_through() && is_branch(insn);
        is_decided.then(|| if facts.may_jump() { at.next() } else { at.target(insn.off.into()) })
    }

    /// The instructions of the same function that led to `at`.
    pub fn predecessors(&self, at: InsnIdx) -> impl Iterator<Item = InsnIdx> {
        let is_wide = at.0 >= 2 && self.insns[at.index() - 2].is_ld_imm64();
        let before = at.0.checked_sub(1 + u32::from(is_wide)).map(InsnIdx).filter(|&before| {
            let (insn, facts) = (&self.insns[before.index()], &self.facts[before.index()]);
            match is_jump(insn) {
                true => insn.is_may_goto() || facts.may_fall_through(),
                false => facts.is_reached() && !insn.is_exit(),
            }
        });
        before.into_iter().chain(self.sources(&self.jumps, at))
    }

    /// The calls to the function that starts at `at`, if one does.
    pub fn callers(&self, at: InsnIdx) -> impl Iterator<Item = InsnIdx> {
        self.sources(&self.calls, at)
    }

    /// The instructions of the function that starts at `start`.
    pub fn body(&self, start: InsnIdx) -> impl ExactSizeIterator<Item = InsnIdx> + use<> {
        let end = self.starts.get(self.starts.partition_point(|&it| it <= start));
        (start.0..end.map_or(self.insns.len() as u32, |it| it.0)).map(InsnIdx)
    }

    fn sources(&self, edges: &[Edge], target: InsnIdx) -> impl Iterator<Item = InsnIdx> {
        let edges = if self.is_target[target.index()] { edges } else { &[] };
        let first = edges.partition_point(|edge| edge.0 < target);
        edges[first..].iter().take_while(move |edge| edge.0 == target).map(|edge| edge.1)
    }
}

fn is_jump(insn: &Insn) -> bool {
    use bpfv_isa::opcode::{JMP, JMP32};
    matches!(insn.class(), JMP | JMP32) && !insn.is_call() && !insn.is_exit()
}

fn is_branch(insn: &Insn) -> bool {
    is_jump(insn) && insn.op() != bpfv_isa::opcode::JA && !insn.is_may_goto()
}
