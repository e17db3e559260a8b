//! Removes jumps that go nowhere and labels that nothing jumps to, so that blocks grow longer.

use crate::ir::{Function, Inst, Label, Step};

/// How many labels in a row are looked through. The bound keeps the pass linear.
const LOOKAHEAD: usize = 8;

pub(super) fn tidy(function: &mut Function) {
    let steps = &function.steps;
    let mut out = Vec::with_capacity(steps.len());
    let mut used = vec![false; function.labels as usize];
    used[Function::ENTRY.index()] = true;
    let mut rest = steps.as_slice();
    while let [step, after @ ..] = rest {
        rest = after;
        let inst = match (step.inst, after) {
            (Inst::Jump(target) | Inst::Branch(_, target), _) if starts_at(after, target) => continue,
            (Inst::Branch(condition, over), [Step { inst: Inst::Jump(target), .. }, after @ ..])
                if starts_at(after, over) =>
            {
                rest = after;
                Inst::Branch(condition.opposite(), *target)
            }
            (inst, _) => inst,
        };
        if let Some(target) = inst.target() {
            used[target.index()] = true;
        }
        out.push(Step { inst, ..*step });
    }
    out.retain(|step| !matches!(step.inst, Inst::Label(label) if !used[label.index()]));
    function.steps = out;
}

fn starts_at(steps: &[Step], label: Label) -> bool {
    let mut labels = steps.iter().take(LOOKAHEAD).take_while(|step| matches!(step.inst, Inst::Label(_)));
    labels.any(|step| step.inst == Inst::Label(label))
}
