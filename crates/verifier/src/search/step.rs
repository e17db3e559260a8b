//! Takes a path over one instruction: by its rule, or by repeating what that did last time.

use bpfv_isa::InsnIdx;

use super::code::Step;
use super::{Liveness, Loops, Search};
use crate::fault::Result;
use crate::lists::Lookup;
use crate::options::Mode;
use crate::rules::{Next, Rules};
use crate::shortcuts::Record;
use crate::state::{FrameIdx, ValueId};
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
    let stop = loop {
        let state = &mut rules.view.state;
        let operands = step.shape.operands_in(&state.top);
        if step.repeat.applies_to(&step.shape, operands, &rules.view.values) {
            step.repeat.replay(&step.shape, &mut state.top, &mut state.trail);
            if step.may_store {
                rules.view.liveness.end_writes(state, at, true);
            }
        } else {
            let frame = rules.view.begin_rule(step, at, operands);
            let next = rules.check(&step.insn)?;
            if let Next::To(target) = next {
                rules.view.end_rule(step, at, frame, next);
                let Some(straight) = steps.get_mut(target.index()).filter(|it| it.is_straight) else {
                    break target;
                };
                (at, step) = (target, straight);
                rules.view.pace.insns += 1;
                continue;
            }
            rules.view.end_rule(step, at, frame, Next::Onward);
        }
        let following = step.following;
        let Some(straight) = steps.get_mut(following.if_straight().index()) else { break following.at() };
        (at, step) = (following.if_straight(), straight);
        rules.view.pace.insns += 1;
    };
    rules.view.state.trail.previous = at.into();
    Ok(stop)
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
    let repeated = (search.shortcuts.mode == Mode::Audit
        && step.repeat.applies_to(&step.shape, operands, &search.values))
    .then(|| {
        let (mut frame, mut trail) = (*search.state.top, search.state.trail);
        step.repeat.replay(&step.shape, &mut frame, &mut trail);
        (frame, trail, search.facts[at.index()])
    });
    let frame = rules.view.begin_rule(step, at, operands);
    let next = if rules.is_guarded() {
        rules.check_guarded(&step.insn)
    } else {
        rules.check_out_of_line(&step.insn)
    };
    let search = &mut rules.view;
    if let Ok(next) = next {
        search.end_rule(step, at, frame, next);
    }
    if let Some((frame, trail, facts)) = repeated {
        let (found, values) = (&search.state, &search.values);
        let agree = next.as_ref().is_ok_and(|next| matches!(next, Next::Onward))
            && step.shape.admits(&search.shortcuts.record)
            && frame.regs.iter().zip(found.top.regs).all(|(&ours, theirs)| values[ours] == values[theirs])
            && (frame.read, frame.kept) == (found.top.read, found.top.kept)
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
        (search.state.trail.previous, search.at) = (at.into(), next);
    }
    Ok(goes_on)
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// A rule is about to check the instruction. Gives the running frame, if liveness wants to know that later.
    #[inline(always)]
    fn begin_rule(&mut self, step: &mut Step, at: InsnIdx, operands: (ValueId, ValueId)) -> Option<FrameIdx> {
        self.at = at;
        self.shortcuts.record = Record::default();
        step.shape.footprint().enter(&mut self.state.trail);
        if !self.target.has(Feature::BacktracksAnySpill) && step.may_store {
            // Such a kernel leaves no note of a spill. None is ever repeated.
            self.state.trail.involved.slots |= self.walker.undos.item(at.index()).named_store();
        }
        step.repeat.meet(operands);
        L::COUNTS_WRITES.then(|| self.state.top_index())
    }

    /// Draws from the view's record what the shortcuts need.
    #[inline(always)]
    fn end_rule(&mut self, step: &mut Step, at: InsnIdx, frame: Option<FrameIdx>, next: Next) {
        let (state, record) = (&mut self.state, &self.shortcuts.record);
        match next {
            Next::Onward => step.repeat.learn(&step.shape, record, &state.top, &mut state.trail),
            Next::To(_) => {
                step.repeat.forget();
                step.shape.footprint().pass_jump(&mut state.trail, record.written());
                self.pace.jumps += u32::from(step.is_jump);
            }
        }
        if step.may_store {
            self.liveness.end_writes(state, at, Some(state.top_index()) == frame);
        }
    }
}
