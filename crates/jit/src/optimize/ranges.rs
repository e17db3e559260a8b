//! Finds an interval for every variable at every point, and simplifies the code with them.
//!
//! The ranges that the verifier explored will not do: it prunes a path without comparing imprecise
//! scalars, so a run can leave them. These are a fixed point over all paths.

use std::collections::BTreeSet;

use bpfv_isa::{AluOp, InsnIdx, Reg, Size, Width};

use super::arithmetic;
use super::interval::Interval;
use crate::RegisterRanges;
use crate::ir::{
    Address, Binary, Condition, Function, Inst, Label, Step, Unary, Value, Var, mask, size_mask,
};

/// How often a block is analysed before the intervals that enter it are widened.
const VISITS_BEFORE_WIDENING: u8 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
struct State([Interval; Var::COUNT]);

impl State {
    fn get(&self, value: impl Into<Value>) -> Interval {
        match value.into() {
            Value::Var(var) => self.0[var.index()],
            Value::Imm(imm) => Interval::exactly(imm as u64),
        }
    }

    fn sum(&self, address: Address) -> Interval {
        let apply = |op, a, b| Interval::binary(op, Width::W64, a, b);
        let base = apply(AluOp::Add, self.get(address.base), self.get(address.disp));
        address.index.map_or(base, |index| {
            apply(AluOp::Add, base, apply(AluOp::Lsh, self.get(index.var), self.get(i32::from(index.shift))))
        })
    }

    /// What `inst` gives to the variables that it writes.
    fn result(&self, inst: Inst) -> Interval {
        match inst {
            Inst::Const { value, .. } => Interval::exactly(value),
            Inst::Unary { op, src, .. } => self.get(src).unary(op),
            Inst::Binary(Binary { op, width, lhs, rhs, .. }) => {
                Interval::binary(op, width, self.get(lhs), self.get(rhs))
            }
            Inst::MulHigh { lhs, rhs, .. } => Interval::up_to(
                ((u128::from(self.get(lhs).max) * u128::from(self.get(rhs).max)) >> 64) as u64,
            ),
            Inst::Sum { address, .. } => self.sum(address),
            Inst::Load { size, signed, .. } | Inst::Probe { size, signed, .. } => {
                Interval::loaded(size, signed)
            }
            Inst::LoadAcquire { size, .. } | Inst::Atomic { size, .. } => Interval::loaded(size, false),
            _ => Interval::ANY,
        }
    }

    fn execute(&mut self, inst: Inst) {
        let result = self.result(inst);
        inst.writes().iter().for_each(|var| self.0[var.index()] = result);
    }

    /// The state where `condition` holds, if it can.
    fn assuming(&self, Condition { width, test, lhs, rhs }: Condition) -> Option<Self> {
        let compared = |value| self.get(value).truncate(mask(width));
        let (a, b) = Interval::assume(test, width, compared(lhs.into()), compared(rhs))?;
        let mut state = *self;
        for (value, narrowed) in [(lhs.into(), a), (rhs, b)] {
            // A comparison of low halves says little about a variable that has an upper half.
            if let Value::Var(var) = value
                && self.get(var).max <= mask(width)
            {
                state.0[var.index()] = narrowed;
            }
        }
        Some(state)
    }

    /// An immediate for `value`, if it is a constant that has one in this width.
    fn immediate(&self, width: Width, value: Value) -> Value {
        match self.get(value).truncate(mask(width)).constant() {
            Some(constant) if constant as i32 as u64 & mask(width) == constant => Value::Imm(constant as i32),
            _ => value,
        }
    }
}

/// The state at each label; `None` where none is reached.
struct Analysis {
    positions: Vec<usize>,
    states: Vec<Option<Box<State>>>,
    visits: Vec<u8>,
    /// The positions of labels whose state has changed. Going in order visits most blocks once.
    pending: BTreeSet<usize>,
}

impl Analysis {
    fn run(function: &Function) -> Vec<Option<Box<State>>> {
        let labels = function.labels as usize;
        let mut analysis = Self {
            positions: function.label_positions(),
            states: vec![None; labels],
            visits: vec![0; labels],
            pending: BTreeSet::new(),
        };
        analysis.reach(Function::ENTRY, &State([Interval::ANY; _]));
        while let Some(start) = analysis.pending.pop_first() {
            analysis.block(&function.steps[start..]);
        }
        analysis.states
    }

    /// Follows the code from the label that `steps` starts with up to the next one.
    fn block(&mut self, steps: &[Step]) -> Option<()> {
        let Inst::Label(label) = steps[0].inst else { unreachable!("only labels are pending") };
        self.visits[label.index()] = self.visits[label.index()].saturating_add(1);
        let mut state = **self.states[label.index()].as_ref()?;
        for step in &steps[1..] {
            match step.inst {
                Inst::Label(next) | Inst::Jump(next) => {
                    self.reach(next, &state);
                    break;
                }
                Inst::Branch(condition, target) => {
                    if let Some(taken) = state.assuming(condition) {
                        self.reach(target, &taken);
                    }
                    state = state.assuming(condition.opposite())?;
                }
                Inst::Exit | Inst::TailJump => break,
                inst => state.execute(inst),
            }
        }
        Some(())
    }

    fn reach(&mut self, label: Label, incoming: &State) {
        let widen = self.visits[label.index()] >= VISITS_BEFORE_WIDENING;
        let merge = if widen { Interval::widen } else { Interval::join };
        match &mut self.states[label.index()] {
            Some(state) => {
                let merged = State(std::array::from_fn(|var| merge(state.0[var], incoming.0[var])));
                if std::mem::replace(&mut **state, merged) == merged {
                    return;
                }
            }
            unreached => *unreached = Some(Box::new(*incoming)),
        }
        self.pending.insert(self.positions[label.index()]);
    }
}

/// The intervals before each BPF instruction that is reached, in a function that is freshly lowered.
pub(crate) fn by_instruction(function: &Function) -> Vec<(InsnIdx, RegisterRanges)> {
    let states = Analysis::run(function);
    let (mut found, mut current, mut last) = (Vec::new(), None::<State>, None);
    for &Step { inst, origin } in &function.steps {
        if let Inst::Label(label) = inst {
            current = states[label.index()].as_deref().copied();
            continue;
        }
        let is_first = last.replace(origin) != Some(origin);
        let Some(state) = &mut current else { continue };
        if is_first {
            found.push((origin, Reg::ALL.map(|reg| state.get(Var::from(reg))).map(|it| it.min..=it.max)));
        }
        state.execute(inst);
        current = match inst {
            Inst::Branch(condition, _) => state.assuming(condition.opposite()),
            _ => current.filter(|_| inst.falls_through()),
        };
    }
    found
}

/// Drops unreachable code and decided branches, folds constants, and picks cheaper operations.
pub(super) fn simplify(function: &mut Function) {
    let states = Analysis::run(function);
    let mut out = Vec::with_capacity(function.steps.len());
    let mut current: Option<State> = None;
    for &Step { inst, origin } in &function.steps {
        if let Inst::Label(label) = inst {
            current = states[label.index()].as_deref().copied();
        }
        let Some(state) = &mut current else { continue };
        let mut emit = |inst| out.push(Step { inst, origin });
        if let Inst::Branch(condition, target) = inst {
            let not_taken = state.assuming(condition.opposite());
            let rhs = state.immediate(condition.width, condition.rhs);
            match (state.assuming(condition), &not_taken) {
                (None, _) => {}
                (Some(_), None) => emit(Inst::Jump(target)),
                (Some(_), Some(_)) => emit(Inst::Branch(Condition { rhs, ..condition }, target)),
            }
            current = not_taken;
        } else {
            rewrite(state, inst, &mut emit);
            state.execute(inst);
            current = current.filter(|_| inst.falls_through());
        }
    }
    function.steps = out;
}

fn rewrite(state: &State, inst: Inst, emit: &mut impl FnMut(Inst)) {
    if let Some((dst, value)) = inst.pure_result().zip(state.result(inst).constant()) {
        return emit(Inst::Const { dst, value });
    }
    emit(match inst {
        Inst::Unary { op: Unary::ZeroExtend(size), dst, src } if state.get(src).max <= size_mask(size) => {
            Inst::copy(Width::W64, dst, src)
        }
        Inst::Unary { op: Unary::SignExtend(size, _), dst, src }
            if state.get(src).max <= size_mask(size) >> 1 =>
        {
            Inst::copy(Width::W64, dst, src)
        }
        Inst::Binary(mut binary) => {
            if let Value::Var(rhs) = binary.rhs
                && binary.commutes()
                && state.get(binary.lhs).constant().is_some()
                && matches!(state.immediate(binary.width, binary.lhs.into()), Value::Imm(_))
            {
                (binary.lhs, binary.rhs) = (rhs, binary.lhs.into());
            }
            binary.rhs = state.immediate(binary.width, binary.rhs);
            return arithmetic::cheapen(binary, state.get(binary.lhs), state.get(binary.rhs), emit);
        }
        Inst::Store { size, address, src } => {
            let width = if size == Size::DW { Width::W64 } else { Width::W32 };
            Inst::Store { size, address, src: state.immediate(width, src) }
        }
        _ => inst,
    });
}
