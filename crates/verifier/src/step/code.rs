//! The program, decoded as it is reached, with what each instruction last made of its operands.
//!
//! Values are immutable, so an instruction that meets the same handles again has the same result.
//! Results then keep their handles from round to round, and so does whatever is computed from them.

use bpfv_isa::{InsnIdx, Reg};

use super::decode::Form;
use super::results::{Operation, Results};
use crate::explore::Undo;
use crate::program::InsnFlags;
use crate::state::{Frame, State, ValueId};

/// In [`Step::settled_by`], a register that is never settled.
const NEVER: u16 = 1 << 15;
const NO_OPERANDS: [ValueId; 2] = [ValueId::NONE; 2];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Step {
    pub form: Form,
    pub off: i16,
    pub imm: i32,
    pub operation: Operation,
    /// It is decoded, and nothing has to happen before it runs.
    pub is_plain: bool,
    pub flags: InsnFlags,
    /// Where it has fewer than two sources, one is repeated, or the frame pointer stands in.
    pub sources: [Reg; 2],
    pub dst: Reg,
    /// The registers that it reads and writes, if it is one that can be repeated.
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
    pub const UNDECODED: Step = Step {
        form: Form::Undecoded,
        off: 0,
        imm: 0,
        operation: Operation::NONE,
        is_plain: false,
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

    #[inline(always)]
    pub fn operands_in(&self, frame: &Frame) -> [ValueId; 2] {
        [frame.reg(self.sources[0]), frame.reg(self.sources[1])]
    }

    /// Writes `result` to the destination, with every mark that the instruction leaves.
    #[inline(always)]
    pub fn write(&self, state: &mut State, result: ValueId, settled_by: u16) {
        let frame = &mut state.top;
        frame.regs[self.dst.index()] = result;
        frame.read.regs |= self.reads & !frame.written.regs;
        frame.written.regs |= self.writes;
        state.trail.settle(self.writes, settled_by);
    }

    pub fn forget_operands(&mut self) {
        self.operands = NO_OPERANDS;
    }
}

pub(crate) struct Code {
    pub steps: Vec<Step>,
    /// Apart from the steps, because backtracking runs through them and needs nothing else.
    pub undos: Vec<Undo>,
    results: Results,
    /// Whether any step may be plain.
    pub runs_freely: bool,
}

impl Code {
    pub fn new(len: usize) -> Code {
        Code {
            steps: vec![Step::UNDECODED; len],
            undos: vec![Undo::NOTHING; len],
            results: Results::new(),
            runs_freely: true,
        }
    }

    pub fn stop_at_every_step(&mut self) {
        if std::mem::take(&mut self.runs_freely) {
            self.steps.iter_mut().for_each(|step| step.is_plain = false);
        }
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
        if !matches!(step.form, Form::Rare) {
            (step.operands, step.result, step.settled_by) = (operands, result, step.reads);
        }
        result
    }

    /// Lets this instruction repeat a load through `pointer`. Backtracking ends there.
    #[inline]
    pub fn remember_load(&mut self, at: InsnIdx, pointer: ValueId, result: ValueId) {
        let step = &mut self.steps[at.index()];
        if !matches!(step.form, Form::Rare) {
            (step.operands, step.result) = ([pointer; 2], result);
            step.settled_by = if result.is_scalar() { 0 } else { NEVER };
        }
    }

    /// Forgets every handle, as the pool is about to change them.
    pub fn forget(&mut self) {
        self.steps.iter_mut().for_each(|step| (step.operands, step.known) = (NO_OPERANDS, ValueId::NONE));
        self.results.clear();
    }
}
