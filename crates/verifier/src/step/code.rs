//! The program, decoded as it is reached, with what each instruction last made of its operands.
//!
//! Values are immutable, so an instruction that meets the same handles again has the same result.
//! Results then keep their handles from round to round, and so does whatever is computed from them.

use bpfv_isa::{AluOp, ByteOrder, InsnIdx, Op, Operand, Reg};

use super::results::{Operation, Results};
use crate::explore::Undo;
use crate::machine::Machine;
use crate::program::InsnFlags;
use crate::state::{ValueId, bit};

/// In [`Step::settled_by`], a register that is never settled.
const NEVER: u16 = 1 << 15;
const NO_OPERANDS: [ValueId; 2] = [ValueId::NONE; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// `None` if this kernel refuses the instruction whatever the state, or if it is not decoded yet.
    pub op: Option<Op>,
    pub operation: Operation,
    /// It is decoded, and nothing has to happen before it runs.
    pub is_plain: bool,
    pub is_decoded: bool,
    pub flags: InsnFlags,
    /// Where it has fewer than two sources, one is repeated, or the frame pointer stands in.
    pub sources: [Reg; 2],
    pub dst: Reg,
    pub reads: u16,
    pub writes: u16,
    /// If `sources` hold these, all that the instruction does is to write `result` to `dst`.
    pub operands: [ValueId; 2],
    pub result: ValueId,
    /// The registers that have to be settled for `result` to be.
    pub settled_by: u16,
    /// For a store, a pointer through which any value may go. For a wide load, its value.
    pub known: ValueId,
}

impl Step {
    const UNDECODED: Step = Step {
        op: None,
        operation: Operation::NONE,
        is_plain: false,
        is_decoded: false,
        flags: InsnFlags::empty(),
        sources: [Reg::FP; 2],
        dst: Reg::R0,
        reads: 0,
        writes: 0,
        operands: NO_OPERANDS,
        result: ValueId::NONE,
        settled_by: NEVER,
        known: ValueId::NONE,
    };

    fn compute(&mut self, dst: Reg, sources: [Reg; 2], reads: u16) {
        (self.dst, self.sources, self.reads, self.writes) = (dst, sources, reads, bit(dst));
    }
}

pub(crate) struct Code {
    pub steps: Vec<Step>,
    /// Apart from the steps, because backtracking runs through them and needs nothing else.
    pub undos: Vec<Undo>,
    results: Results,
}

impl Code {
    pub fn new(len: usize) -> Code {
        Code { steps: vec![Step::UNDECODED; len], undos: vec![Undo::NOTHING; len], results: Results::new() }
    }

    /// What any instruction like the one at `at` has made of these operands.
    #[inline(always)]
    pub fn recall(&self, at: InsnIdx, operands: [ValueId; 2]) -> Option<[ValueId; 4]> {
        self.results.get(self.steps[at.index()].operation, operands)
    }

    pub fn record(&mut self, at: InsnIdx, operands: [ValueId; 2], results: [ValueId; 4]) -> ValueId {
        self.results.insert(self.steps[at.index()].operation, operands, results);
        results[0]
    }

    /// Lets this instruction repeat its arithmetic, which backtracking follows into its sources.
    #[inline(always)]
    pub fn remember(&mut self, at: InsnIdx, operands: [ValueId; 2], result: ValueId) -> ValueId {
        let step = &mut self.steps[at.index()];
        (step.operands, step.result, step.settled_by) = (operands, result, step.reads);
        result
    }

    /// Lets this instruction repeat a load through `pointer`. Backtracking ends there.
    #[inline]
    pub fn remember_load(&mut self, at: InsnIdx, pointer: ValueId, result: ValueId) {
        let step = &mut self.steps[at.index()];
        (step.operands, step.result) = ([pointer; 2], result);
        step.settled_by = if result.is_scalar() { 0 } else { NEVER };
    }

    /// Forgets every handle, as the pool is about to change them.
    pub fn forget(&mut self) {
        self.steps.iter_mut().for_each(|step| (step.operands, step.known) = (NO_OPERANDS, ValueId::NONE));
        self.results.clear();
    }
}

impl Machine<'_> {
    /// Decodes the current instruction, which a path has reached for the first time.
    #[inline(never)]
    pub(crate) fn decode(&mut self) {
        let at = self.at.index();
        let (op, flags) = (Op::decode(&self.program.insns[at..]).ok(), self.analysis.flags[at]);
        let (op, is_watched) = (op.filter(|op| self.allows(op)), self.is_watched());
        let step = &mut self.code.steps[at];
        (step.op, step.flags, step.is_decoded) = (op, flags, true);
        step.operation = Operation::of(self.program.insns[at]);
        step.is_plain = !is_watched && !flags.intersects(InsnFlags::PRUNE_POINT | InsnFlags::JUMP_POINT);
        self.facts[at].reached = true;
        let Some(op) = &op else { return };
        match *op {
            Op::Alu { op: AluOp::Mov, dst, src: Operand::Imm(_), .. } => step.compute(dst, [Reg::FP; 2], 0),
            Op::Alu { op: AluOp::Mov, dst, src: Operand::Reg(src), .. } => {
                step.compute(dst, [src; 2], bit(src))
            }
            Op::Alu { dst, src: Operand::Imm(_), .. } => step.compute(dst, [dst; 2], bit(dst)),
            Op::Alu { dst, src: Operand::Reg(src), .. } => step.compute(dst, [dst, src], bit(dst) | bit(src)),
            Op::Load { dst, base, .. } => step.compute(dst, [base; 2], bit(base)),
            _ => {}
        }
        self.code.undos[at] = Undo::of(op, flags, &self.rules);
    }

    #[inline]
    fn allows(&self, op: &Op) -> bool {
        let rules = &self.rules;
        match *op {
            Op::Alu { dst: Reg::FP, .. }
            | Op::Neg { dst: Reg::FP, .. }
            | Op::MovSx { dst: Reg::FP, .. }
            | Op::Swap { dst: Reg::FP, .. }
            | Op::AddrSpaceCast { dst: Reg::FP, .. }
            | Op::Load { dst: Reg::FP, .. }
            | Op::LoadAcquire { dst: Reg::FP, .. } => false,
            Op::Alu {
                op: AluOp::Div | AluOp::SDiv | AluOp::Mod | AluOp::SMod, src: Operand::Imm(0), ..
            } => false,
            Op::Alu {
                op: AluOp::Lsh | AluOp::Rsh | AluOp::Arsh, src: Operand::Imm(count), width, ..
            } => count.cast_unsigned() < width.bits(),
            Op::Alu { op: AluOp::SDiv | AluOp::SMod, .. }
            | Op::MovSx { .. }
            | Op::Swap { order: ByteOrder::Swapped, .. } => rules.has_v4_insns,
            Op::AddrSpaceCast { to, from, .. } => {
                rules.has_v4_insns && matches!((to, from), (0, 1) | (1, 0)) && self.analysis.has_arena
            }
            Op::MayGoto { off } => rules.has_may_goto && (off != 0 || !rules.may_goto_needs_offset),
            Op::LoadAcquire { .. } | Op::StoreRelease { .. } => rules.has_ordered_accesses,
            _ => true,
        }
    }
}
