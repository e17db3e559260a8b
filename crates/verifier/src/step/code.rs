//! The program, decoded once into what the main loop and backtracking need.

use bpfv_abi::Program;
use bpfv_isa::{AluOp, ByteOrder, InsnIdx, Op, Operand, Reg};

use crate::explore::Trigger;
use crate::program::{Analysis, InsnFlags};
use crate::state::ValueId;
use crate::target::PathRules;

/// An instruction's last operands and what it made of them. A loop mostly brings the same ones again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Memo {
    pub operands: [ValueId; 2],
    pub result: ValueId,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    /// `None` if this kernel refuses the instruction whatever the state, and for a load's second slot.
    pub op: Option<Op>,
    pub flags: InsnFlags,
    pub memo: Memo,
}

pub(crate) struct Code {
    pub steps: Vec<Step>,
    /// Apart from the steps, because backtracking runs through them and mostly needs nothing else.
    pub triggers: Vec<Trigger>,
}

impl Code {
    pub fn new(program: &Program, analysis: &Analysis<'_>, rules: &PathRules) -> Code {
        let decode = |(at, &flags)| {
            let op = Op::decode(&program.insns[at..]).ok().filter(|op| is_allowed(op, analysis, rules));
            Step { op, flags, memo: Memo::default() }
        };
        let steps: Vec<Step> = analysis.flags.iter().enumerate().map(decode).collect();
        let triggers = steps.iter().map(|step| Trigger::of(step.op, rules)).collect();
        Code { steps, triggers }
    }

    #[inline]
    pub fn recall(&self, at: InsnIdx, operands: [ValueId; 2]) -> Option<ValueId> {
        let memo = &self.steps[at.index()].memo;
        (memo.operands == operands).then_some(memo.result)
    }

    #[inline]
    pub fn remember(&mut self, at: InsnIdx, operands: [ValueId; 2], result: ValueId) -> ValueId {
        self.steps[at.index()].memo = Memo { operands, result };
        result
    }

    /// Forgets every handle, as the pool is about to change them.
    pub fn forget(&mut self) {
        self.steps.iter_mut().for_each(|step| step.memo = Memo::default());
    }
}

fn is_allowed(op: &Op, analysis: &Analysis<'_>, rules: &PathRules) -> bool {
    match *op {
        Op::Alu { dst: Reg::FP, .. }
        | Op::Neg { dst: Reg::FP, .. }
        | Op::MovSx { dst: Reg::FP, .. }
        | Op::Swap { dst: Reg::FP, .. }
        | Op::AddrSpaceCast { dst: Reg::FP, .. }
        | Op::Load { dst: Reg::FP, .. }
        | Op::LoadAcquire { dst: Reg::FP, .. } => false,
        Op::Alu { op: AluOp::Div | AluOp::SDiv | AluOp::Mod | AluOp::SMod, src: Operand::Imm(0), .. } => {
            false
        }
        Op::Alu { op: AluOp::Lsh | AluOp::Rsh | AluOp::Arsh, src: Operand::Imm(count), width, .. } => {
            count.cast_unsigned() < width.bits()
        }
        Op::Alu { op: AluOp::SDiv | AluOp::SMod, .. }
        | Op::MovSx { .. }
        | Op::Swap { order: ByteOrder::Swapped, .. } => rules.has_v4_insns,
        Op::AddrSpaceCast { to, from, .. } => {
            rules.has_v4_insns && matches!((to, from), (0, 1) | (1, 0)) && analysis.has_arena
        }
        Op::MayGoto { off } => rules.has_may_goto && (off != 0 || !rules.may_goto_needs_offset),
        Op::LoadAcquire { .. } | Op::StoreRelease { .. } => rules.has_ordered_accesses,
        _ => true,
    }
}
