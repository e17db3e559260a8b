//! Following one function's control flow, to sum up what it does.
//!
//! Each instruction is visited once, with the state of the first path that reaches it. That proves nothing,
//! but what it finds is on a real path, and it takes one pass: a large program has millions of instructions.

use std::ops::Range;

use super::effects::Step;
use super::frames::Frames;
use super::listing::{Flow, Listing, Target};
use super::state::{State, Value};
use super::summary::{Destination, Summary, Transfer, Way};
use super::{Code, Region};
use crate::arch::CONVENTION;

/// How much of a region to visit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Everything,
    /// The same, for the sake of its pointers alone. The conduct is incomplete.
    Pointers,
    /// What its first instruction may lead to.
    Reachable,
}

/// The buffers of a walk, which the next one uses again.
#[derive(Default)]
pub(super) struct Walker {
    pub frames: Frames,
    pub listing: Listing,
    marks: Vec<Mark>,
    pending: Vec<(usize, State)>,
    /// Paths on from a call that may never return, to where a branch leads too. They wait for that branch.
    doubtful: Vec<(usize, State)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Plain,
    BranchTarget,
    Visited,
}

struct Walk<'a> {
    range: Range<usize>,
    listing: &'a Listing,
    frames: &'a Frames,
    marks: &'a mut [Mark],
    pending: &'a mut Vec<(usize, State)>,
    doubtful: &'a mut Vec<(usize, State)>,
    step: Step<'a>,
    scope: Scope,
    /// The state at a jump through a table, which is the state in its cases.
    at_switch: Option<State>,
}

impl Walker {
    /// Decodes `region`.
    pub fn list(&mut self, code: &Code<'_>, region: &Region) {
        self.listing.fill(&code.module.original_code(region.range.clone()), region.range.start);
    }

    /// Reads the unwind entry of `region`, if it has one.
    pub fn describe(&mut self, code: &Code<'_>, region: &Region) {
        match region.described_at {
            Some(address) => _ = self.frames.read(code.tables.as_ref(), address),
            None => self.frames.clear(),
        }
    }

    /// Sums up one of a module's regions, which is listed.
    pub fn summarize_region(&mut self, code: &Code<'_>, region: &Region, scope: Scope) -> Summary {
        self.describe(code, region);
        self.summarize(code, region, scope)
    }

    /// Sums up `region`, which is listed. `self.frames` must hold its unwind entry, if it has one.
    pub fn summarize(&mut self, code: &Code<'_>, region: &Region, scope: Scope) -> Summary {
        let Self { frames, listing, marks, pending, doubtful } = self;
        marks.clear();
        marks.resize(listing.len(), Mark::Plain);
        for branch in listing.branches.iter().filter(|branch| !branch.is_call) {
            if let Some(position) = listing.position(branch.target) {
                marks[position] = Mark::BranchTarget;
            }
        }
        let (range, step) = (region.range.clone(), Step::new(code, scope == Scope::Reachable));
        let mut walk =
            Walk { range, listing, frames, marks, pending, doubtful, step, scope, at_switch: None };
        walk.visit_all(region.is_function);
        walk.step.finish()
    }
}

impl Walk<'_> {
    fn visit_all(&mut self, is_function: bool) {
        let row = self.frames.row(self.range.start);
        let conduct = &mut self.step.conduct;
        (conduct.has_unwind_entry, conduct.saved) = (row.is_some(), self.frames.saved);
        conduct.is_described = self.frames.trusted_row(self.range.start).is_some();
        conduct.begins_in_frame = row.is_some_and(|row| !row.is_bare);
        match row {
            Some(row) if !row.is_bare => self.visit_from(0, State::described(row)),
            _ if is_function => self.visit_from(0, State::called()),
            _ => {}
        }
        let conduct = &self.step.conduct;
        let calls = conduct.calls_unknown || conduct.transfers.iter().any(|it| it.way == Way::Call);
        if self.scope == Scope::Reachable && !calls && self.at_switch.is_none() {
            return;
        }
        // What is left is reached through a table or by an exception, or is data.
        let mut next = 0;
        while let Some(skipped) = self.marks[next..].iter().position(|&mark| mark != Mark::Visited) {
            let position = next + skipped;
            next = position + 1;
            if !matches!(self.listing.flow(position), Flow::Pad | Flow::Stop) {
                let state = match self.frames.trusted_row(self.listing.address(position)) {
                    Some(row) => State::described(row),
                    None => self.at_switch.as_ref().map_or_else(State::guess, State::only_stack),
                };
                self.visit_from(position, state);
            }
        }
    }

    fn visit_from(&mut self, position: usize, mut state: State) {
        self.visit_path(position, &mut state);
        loop {
            // States are large, and many of these paths have been visited meanwhile.
            let paths = if self.pending.is_empty() { &mut *self.doubtful } else { &mut *self.pending };
            let Some(&(position, ref waiting)) = paths.last() else { return };
            let is_new = self.marks[position] != Mark::Visited;
            if is_new {
                state = *waiting;
            }
            paths.truncate(paths.len() - 1);
            if is_new {
                self.visit_path(position, &mut state);
            }
        }
    }

    fn visit_path(&mut self, start: usize, state: &mut State) {
        // Until something but a NOP follows a call, it may be the function's end.
        let mut may_have_ended = start > 0 && matches!(self.listing.flow(start - 1), Flow::Call(_));
        let listing = self.listing;
        for position in start..listing.len() {
            match self.marks[position] {
                Mark::Visited => return,
                Mark::BranchTarget if may_have_ended && position != start => {
                    return self.doubtful.push((position, *state));
                }
                _ => self.marks[position] = Mark::Visited,
            }
            if may_have_ended {
                match self.frames.trusted_row(self.listing.address(position)) {
                    Some(row) => state.adopt(row),
                    None if self.step.conduct.is_described => return,
                    None => {}
                }
            }
            let flow = self.step.run(listing.insn(position), state);
            if let Flow::Next = flow {
                may_have_ended = false;
                continue;
            }
            if !self.goes_on(flow, position, state) {
                return;
            }
            may_have_ended = matches!(flow, Flow::Call(_)) || may_have_ended && matches!(flow, Flow::Pad);
        }
        if !may_have_ended {
            self.leave(Destination::Code(self.range.end), Way::RunOn, self.range.end, state);
        }
    }

    /// Follows an instruction's flow, and returns whether that includes the next one.
    #[inline(always)]
    fn goes_on(&mut self, flow: Flow, position: usize, state: &mut State) -> bool {
        let listing = self.listing;
        let at = || listing.address(position);
        match flow {
            Flow::Next | Flow::Pad => return true,
            Flow::Branch(to) => {
                self.jump(to, at(), state);
                return true;
            }
            Flow::Call(target) => {
                self.call(target, position, state);
                return true;
            }
            Flow::Jump(Target::Direct(to)) => self.jump(to, at(), state),
            Flow::Jump(target) => match self.step.destination(target, state) {
                Some(slot) => self.leave(slot, Way::Jump, at(), state),
                _ if state.is_guess => {}
                _ => {
                    self.step.conduct.jumps_to_unknown = true;
                    self.step.conduct.loses_stack |= self.has_lost_stack(at(), state);
                    self.at_switch.get_or_insert(*state);
                }
            },
            Flow::Return(popped) if !state.is_guess => self.return_from(at(), popped, state),
            // Whatever leads here, such as a callee that returns past some data, could not be followed.
            Flow::Return(_) => self.step.conduct.loses_stack |= !self.step.conduct.is_described,
            Flow::Stop => {}
        }
        false
    }

    fn jump(&mut self, to: usize, at: usize, state: &State) {
        match self.listing.position(to) {
            Some(position) if self.marks[position] != Mark::Visited => self.pending.push((position, *state)),
            _ if self.range.contains(&to) => {}
            _ => self.leave(
                Destination::Code(to),
                if to == self.range.end { Way::RunOn } else { Way::Jump },
                at,
                state,
            ),
        }
    }

    #[inline(always)]
    fn call(&mut self, target: Target, position: usize, state: &mut State) {
        match self.step.destination(target, state) {
            // A subroutine of its own, or a way to learn its own address.
            Some(Destination::Code(to)) if to > self.range.start && to < self.range.end => {
                let next = self.listing.address(position + 1);
                let mut inside = *state;
                inside.push_return_address(next);
                if to == next {
                    return *state = inside;
                }
                self.pending.extend(self.listing.position(to).map(|position| (position, inside)));
            }
            Some(to) => {
                let depth = state.depth().map(|depth| depth.wrapping_sub(CONVENTION.pushed_by_call()));
                self.note(Transfer { to, way: Way::Call, depth, return_slot: state.return_slot });
                self.step.pass_arguments(to, state);
            }
            None => self.step.conduct.calls_unknown |= !state.is_guess,
        }
        state.after_call();
    }

    fn leave(&mut self, to: Destination, way: Way, at: usize, state: &State) {
        if !state.is_guess {
            let depth = self.depth_on_leaving(at, state);
            self.step.conduct.loses_stack |= self.has_lost_stack(at, state);
            self.note(Transfer { to, way, depth, return_slot: state.return_slot });
            self.step.pass_arguments(to, state);
        } else if way == Way::Jump {
            self.step.conduct.loses_stack |= !self.step.conduct.is_described;
        }
    }

    #[inline(always)]
    fn note(&mut self, transfer: Transfer) {
        if self.scope != Scope::Pointers {
            self.step.conduct.transfers.push(transfer);
        }
    }

    fn return_from(&mut self, at: usize, popped: i32, state: &State) {
        let depth = self.depth_on_leaving(at, state);
        let is_lost = self.has_lost_stack(at, state);
        let conduct = &mut self.step.conduct;
        match (depth, CONVENTION.link.map(|link| state.get(link))) {
            // To an address that it has pushed or worked out itself, which is a jump.
            (Some(..0), None) | (_, Some(Value::Address(_))) => conduct.jumps_to_unknown = true,
            (depth, link) => {
                conduct.returns_at = conduct.returns_at.max(Some(depth.unwrap_or(0).saturating_add(popped)));
                conduct.loses_stack |= is_lost || depth.is_none() && !conduct.has_unwind_entry;
                conduct.uses_return_address |=
                    !matches!(link, None | Some(Value::ReturnAddress | Value::Reloaded));
            }
        }
    }

    fn depth_on_leaving(&self, at: usize, state: &State) -> Option<i32> {
        let is_bare = self.frames.trusted_row(at).is_some_and(|row| row.is_bare);
        if is_bare { state.depth().max(Some(0)) } else { state.depth() }
    }

    fn has_lost_stack(&self, at: usize, state: &State) -> bool {
        let is_in_frame = matches!(state.get(CONVENTION.stack_pointer), Value::Stack(_) | Value::Frame);
        !is_in_frame && self.frames.trusted_row(at).is_none()
    }
}
