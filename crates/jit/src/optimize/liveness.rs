//! Which variables hold a value that will be used, and removal of the instructions that set no such value.

use std::collections::BTreeSet;

use crate::ir::{Function, Inst, Step, VarSet};

/// The live variables after each step. What only dead instructions read is dead too.
pub(crate) fn live_after(function: &Function) -> Vec<VarSet> {
    let steps = &function.steps;
    let mut starts = Vec::new();
    // For each label, the blocks that can go to it.
    let mut sources = vec![Vec::new(); function.labels as usize];
    for (at, step) in steps.iter().enumerate() {
        if let Inst::Label(label) = step.inst {
            sources[label.index()].extend(starts.len().checked_sub(1));
            starts.push(at);
        } else if steps[at - 1].inst.target().is_some() {
            // A block ends at each branch, so that a change at its target revisits little.
            starts.push(at);
        }
        if let Some(target) = step.inst.target() {
            sources[target.index()].push(starts.len() - 1);
        }
    }
    starts.push(steps.len());

    let positions = function.label_positions();
    let mut before = vec![VarSet::EMPTY; steps.len() + 1];
    let mut after = vec![VarSet::EMPTY; steps.len()];
    let mut pending: BTreeSet<usize> = (0..starts.len() - 1).collect();
    while let Some(block) = pending.pop_last() {
        let start = starts[block];
        let previously = before[start];
        for at in (start..starts[block + 1]).rev() {
            let inst = steps[at].inst;
            let next = if inst.falls_through() { before[at + 1] } else { VarSet::EMPTY };
            let live = inst.target().map_or(next, |target| next | before[positions[target.index()]]);
            after[at] = live;
            before[at] = if is_dead(inst, live) { live } else { (live - inst.writes()) | inst.reads() };
        }
        if before[start] != previously {
            match steps[start].inst {
                Inst::Label(label) => pending.extend(&sources[label.index()]),
                _ => pending.extend(block.checked_sub(1)),
            }
        }
    }
    after
}

fn is_dead(inst: Inst, live_after: VarSet) -> bool {
    inst.pure_result().is_some_and(|dst| !live_after.contains(dst))
}

pub(crate) fn remove_dead(function: &mut Function) {
    let mut live = live_after(function).into_iter();
    function.steps.retain(|&Step { inst, .. }| !live.next().is_some_and(|live| is_dead(inst, live)));
}
