//! Takes a path over one instruction: by its rule, or by repeating what that did last time.

use bpfv_isa::InsnIdx;

use super::code::Step;
use super::{Liveness, Loops, Search};
use crate::fault::Result;
use crate::lists::Lookup;
use crate::options::Mode;
use crate::rules::{Decoded, Next, Rules};
use crate::shortcuts::Record;
use crate::state::ValueId;
use crate::target::{Feature, HeldTarget};

/// Runs the current instruction, which is `at`, and those that follow it, up to one that something has to precede.
/// Gives that one, which is outside the program if the path ends.
#[inline(always)]
pub(super) fn run_straight<'a, L: Liveness, C: Loops, T: HeldTarget>(
    rules: &mut Rules<'a, Search<'a, L, C, T>>,
    steps: &mut [Step],
    mut at: InsnIdx,
) -> Result<InsnIdx> {
    let mut step = steps.item_mut(at.index());
    loop {
        let state = &mut rules.view.state;
        let operands = step.shape.operands_in(&state.top);
        let next = if step.repeat.applies_to(&step.shape, operands) {
            step.repeat.replay(&step.shape, &mut state.top, &mut state.trail);
            if step.may_store {
                rules.view.liveness.end_writes(state, at, true);
            }
            Next::Onward
        } else {
            apply_rule(
                rules,
                step,
                at,
                operands,
                #[inline(always)]
                |rules, insn| rules.check(insn),
            )?
        };
        let stop = match (next, step.following) {
            (Next::Onward, following) => match steps.get_mut(following.if_straight().index()) {
                Some(straight) => {
                    (at, step) = (following.if_straight(), straight);
                    rules.view.pace.insns += 1;
                    continue;
                }
                None => following.at(),
            },
            (Next::To(target), _) => match steps.get_mut(target.index()) {
                Some(straight) if straight.is_straight => {
                    (at, step) = (target, straight);
                    rules.view.pace.insns += 1;
                    continue;
                }
                _ => target,
            },
        };
        rules.view.previous = at.into();
        return Ok(stop);
    }
}

/// Runs the current instruction by its rule, whatever is known. Says whether the path goes on.
#[inline(never)]
pub(super) fn run_one<'a, L: Liveness, C: Loops, T: HeldTarget>(
    rules: &mut Rules<'a, Search<'a, L, C, T>>,
    steps: &mut [Step],
) -> Result<bool> {
    if rules.meets_barrier() {
        return Ok(false);
    }
    let (search, at) = (&rules.view, rules.view.at);
    let step = &mut steps[at.index()];
    let operands = step.shape.operands_in(&search.state.top);
    let repeated = (search.shortcuts.mode == Mode::Audit && step.repeat.applies_to(&step.shape, operands))
        .then(|| {
            let (mut frame, mut trail) = (*search.state.top, search.state.trail);
            step.repeat.replay(&step.shape, &mut frame, &mut trail);
            (frame, trail, search.facts[at.index()])
        });
    let next = apply_rule(rules, step, at, operands, check_carefully);
    let search = &mut rules.view;
    if let Some((frame, trail, facts)) = repeated {
        let (found, values) = (&search.state, &search.values);
        let agree = next.as_ref().is_ok_and(|next| matches!(next, Next::Onward))
            && step.shape.admits(&search.shortcuts.record)
            && frame.regs.iter().zip(found.top.regs).all(|(&ours, theirs)| values[ours] == values[theirs])
            && (frame.read, frame.written) == (found.top.read, found.top.written)
            && (trail.untraced, trail.involved) == (found.trail.untraced, found.trail.involved)
            && facts == search.facts[at.index()];
        search.shortcuts.audit.expect(agree, format_args!("instruction {at} does not do what it did before"));
    }
    search.shortcuts.audit.verdict()?;
    let next = match next? {
        Next::Onward => step.following.at(),
        Next::To(target) => target,
    };
    let goes_on = next.index() < steps.len();
    if goes_on {
        (search.previous, search.at) = (at.into(), next);
    }
    Ok(goes_on)
}

#[inline(always)]
fn check_carefully<'a, L: Liveness, C: Loops, T: HeldTarget>(
    rules: &mut Rules<'a, Search<'a, L, C, T>>,
    insn: &Decoded,
) -> Result<Next> {
    if rules.is_guarded() { rules.check_guarded(insn) } else { rules.check_out_of_line(insn) }
}

/// Has the rule check the instruction, and draws from the view's record what the shortcuts need.
#[inline(always)]
fn apply_rule<'a, L: Liveness, C: Loops, T: HeldTarget>(
    rules: &mut Rules<'a, Search<'a, L, C, T>>,
    step: &mut Step,
    at: InsnIdx,
    operands: (ValueId, ValueId),
    check: impl FnOnce(&mut Rules<'a, Search<'a, L, C, T>>, &Decoded) -> Result<Next>,
) -> Result<Next> {
    let (frame, search) = (L::COUNTS_WRITES.then(|| rules.view.state.top_index()), &mut rules.view);
    search.at = at;
    search.shortcuts.record = Record::default();
    search.shortcuts.footprint = step.shape.footprint();
    step.shape.footprint().enter(&mut search.state.trail);
    if !search.target.has(Feature::BacktracksAnySpill) && step.may_store {
        // Such a kernel leaves no note of a spill. None is ever repeated.
        search.state.trail.involved.slots |= search.walker.undos.item(at.index()).named_store();
    }
    step.repeat.meet(operands);

    let next = check(rules, &step.insn)?;

    let (state, record) = (&mut rules.view.state, &rules.view.shortcuts.record);
    match next {
        Next::Onward => step.repeat.learn(&step.shape, record, &state.top, &mut state.trail),
        Next::To(_) => {
            step.repeat.forget();
            step.shape.footprint().pass_jump(&mut state.trail, record.written());
            rules.view.pace.jumps += u32::from(step.is_jump);
        }
    }
    if step.may_store {
        rules.view.liveness.end_writes(state, at, Some(state.top_index()) == frame);
    }
    Ok(next)
}
