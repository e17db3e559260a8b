//! Repeats the body of a very short loop, which would otherwise be bound by its taken branch.
//!
//! Every copy keeps the test, so nothing has to be known about the number of rounds.

use crate::ir::{Function, Inst, Step};

/// The most instructions that an unrolled loop may have, its branches included.
const BUDGET: usize = 24;
const MOST_COPIES: usize = 4;

pub(super) fn unroll(function: &mut Function) {
    let steps = std::mem::take(&mut function.steps);
    // The latest label, while only plain instructions have followed it, and where they start.
    let mut head = None;
    for (at, &step) in steps.iter().enumerate() {
        match step.inst {
            Inst::Label(label) => head = Some((label, at + 1)),
            Inst::Branch(condition, target) => {
                if let Some((_, start)) = head.take().filter(|&(label, _)| label == target) {
                    let body = &steps[start..at];
                    let done = function.new_label();
                    for _ in 1..(BUDGET / (body.len() + 1)).min(MOST_COPIES) {
                        function.steps.push(Step { inst: Inst::Branch(condition.opposite(), done), ..step });
                        function.steps.extend(body);
                    }
                    function.steps.extend([step, Step { inst: Inst::Label(done), ..step }]);
                    continue;
                }
            }
            Inst::Call { .. } | Inst::Probe { .. } | Inst::Atomic { .. } => head = None,
            inst if !inst.falls_through() => head = None,
            _ => {}
        }
        function.steps.push(step);
    }
}
