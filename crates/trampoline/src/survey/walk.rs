//! Following one function's control flow, to sum up what it does.
//!
//! Each instruction is visited once, with the state of the first path that reaches it. That proves nothing,
//! but what it finds is on a real path, and it takes one pass: a large program has millions of instructions.

use std::ops::Range;

use super::effects::Step;
use super::frames::Frames;
use super::listing::{Flow, Listing, Target};
use super::role::Role;
use super::route::{Marks, Plan, Route};
use super::state::State;
use super::summary::{Destination, Summary, Transfer, Way};
use super::value::Value;
use super::{Code, Region};
use crate::arch::CONVENTION;

/// How much of a region to visit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope<'a> {
    Everything,
    /// The same, for the sake of its pointers alone. The conduct is incomplete.
    Pointers,
    /// The same, for the sake of the pointers that arise at these positions: the way to each, and on from there for
    /// as long as any pointer is left.
    PointersFrom(&'a [usize]),
    /// What its first instruction may lead to.
    Reachable,
}

/// The buffers of a walk, which the next one uses again.
#[derive(Default)]
pub(super) struct Walker {
    pub frames: Frames,
    pub listing: Listing,
    route: Route,
    pending: Vec<(usize, State)>,
    /// The paths that are [resumed](Marks::RESUMED) after all others.
    postponed: Vec<(usize, State)>,
}

struct Walk<'a> {
    range: Range<usize>,
    listing: &'a Listing,
    frames: &'a Frames,
    marks: &'a [Marks],
    targets: &'a [u32],
    pending: &'a mut Vec<(usize, State)>,
    postponed: &'a mut Vec<(usize, State)>,
    step: Step<'a>,
    wants_conduct: bool,
    /// Whether it follows [sketches](super::sketch).
    skims: bool,
    /// The state at a jump through a table, which is the state in its cases.
    at_switch: Option<State>,
}

impl Walker {
    /// Decodes `region`.
    pub fn list(&mut self, code: &Code<'_>, region: &Region) {
        self.listing.fill(&code.module.original_code(region.range.clone()), region.range.start);
    }

    /// Sums up `region`, which is listed.
    pub fn summarize(&mut self, code: &Code<'_>, region: &Region, scope: Scope<'_>) -> Summary {
        let Self { frames, listing, route, pending, postponed } = self;
        frames.fill(code, region.described_at);
        let (range, mut step) = (region.range.clone(), Step::new(code, scope == Scope::Reachable));
        let (row, conduct) = (frames.row(range.start), &mut step.conduct);
        (conduct.has_unwind_entry, conduct.saved) = (row.is_some(), frames.saved);
        conduct.is_described = frames.trusted_row(range.start).is_some();
        conduct.begins_in_frame = row.is_some_and(|row| !row.is_bare);
        let entry = row.filter(|row| !row.is_bare).map(State::described);
        let entry = entry.or_else(|| region.is_function.then(State::called));

        let sources = if let Scope::PointersFrom(sources) = scope { Some(sources) } else { None };
        let described_end = conduct.is_described.then_some(frames.end);
        route.plan(listing, Plan { is_entered: entry.is_some(), described_end, sources });
        let (marks, targets) = (&route.marks[..], &route.targets[..]);
        let wants_conduct = matches!(scope, Scope::Everything | Scope::Reachable);
        let skims = !wants_conduct && step.trusts_sketches();
        let mut walk = Walk {
            range,
            listing,
            frames,
            marks,
            targets,
            pending,
            postponed,
            step,
            wants_conduct,
            skims,
            at_switch: None,
        };
        match walk.visit_all(entry, &route.roots, scope) {
            Some(()) => walk.step.finish(),
            None => self.summarize(code, region, Scope::Pointers),
        }
    }
}

impl Walk<'_> {
    /// `None` if the scope has left out something that turns out to matter.
    fn visit_all(&mut self, entry: Option<State>, roots: &[usize], scope: Scope<'_>) -> Option<()> {
        if let Some(state) = entry {
            self.visit_from(0, state);
        }
        let conduct = &self.step.conduct;
        let calls = conduct.calls_unknown || conduct.transfers.iter().any(|it| it.way == Way::Call);
        if scope == Scope::Reachable && !calls && self.at_switch.is_none() {
            return Some(());
        }
        let is_partial = matches!(scope, Scope::PointersFrom(_));
        for &root in roots.iter().filter(|&&root| !self.marks[root].contains(Marks::ASIDE)) {
            let state = match self.frames.trusted_row(self.listing.address(root)) {
                Some(row) => State::described(row),
                None if is_partial => return None,
                None => self.at_switch.as_ref().map_or_else(State::guess, State::only_stack),
            };
            self.visit_from(root, state);
        }
        (!is_partial || !self.step.has_read_code()).then_some(())
    }

    fn visit_from(&mut self, position: usize, mut state: State) {
        self.visit_path(position, &mut state);
        loop {
            // States are large, and `pop` would copy one twice.
            let paths = if self.pending.is_empty() { &mut *self.postponed } else { &mut *self.pending };
            let Some(&(position, ref waiting)) = paths.last() else { return };
            state = *waiting;
            paths.truncate(paths.len() - 1);
            self.visit_path(position, &mut state);
        }
    }

    fn is_wanted(&self, position: usize, state: &State) -> bool {
        !self.marks[position].contains(Marks::ASIDE) | state.is_after_source
    }

    fn visit_path(&mut self, mut start: usize, state: &mut State) {
        let (listing, mut position) = (self.listing, start);
        while position < listing.len() {
            if !self.is_wanted(position, state) {
                return;
            }
            if position != start && self.marks[position].contains(Marks::START) {
                if self.marks[position].contains(Marks::RESUMED) {
                    self.postponed.push((position, *state));
                }
                return;
            }
            if listing.may_have_ended(start, position) {
                match self.frames.trusted_row(listing.address(position)) {
                    Some(row) => state.adopt(row),
                    None if self.step.conduct.is_described => return,
                    None => {}
                }
            }
            if self.skims && self.skim(&mut position, state) {
                continue;
            }
            let flow = self.step.run(listing.insn(position), state);
            state.is_after_source |= self.marks[position].contains(Marks::SOURCE);
            // The path that a jump begins is the next, so the state need not be copied for it.
            if let Flow::Jump(Target::Direct(_)) = flow
                && let Some(target) = self.path_from(position)
            {
                (start, position) = (target, target);
                continue;
            }
            if !self.goes_on(flow, position, state) {
                return;
            }
            position += 1;
        }
        if !listing.may_have_ended(start, position) {
            self.leave(Destination::Code(self.range.end), Way::RunOn, self.range.end, state);
        }
    }

    /// Follows sketches, and leaves `position` at the first instruction that is left. Returns whether that is because
    /// the path may end before it.
    #[inline(always)]
    fn skim(&self, position: &mut usize, state: &mut State) -> bool {
        let (stops, needs_more) = match state.is_after_source {
            true => (Marks::START, Marks::SOURCE | Marks::TAKEN),
            false => (Marks::START | Marks::ASIDE, Marks::SOURCE | Marks::LEADS_ON),
        };
        // The marks are quicker to get at than the sketch.
        let needs_more = needs_more | (Role::CALL | Role::ENDS | Role::NOTABLE).into();
        if self.marks[*position].intersects(needs_more) {
            return false;
        }
        loop {
            let sketch = self.listing.insn(*position).sketch();
            let sketch = sketch.filter(|(it, _)| !(it.compares & self.step.has_read_code()));
            if !sketch.is_some_and(|(sketch, number)| sketch.follow(number, state)) {
                return false;
            }
            *position += 1;
            if self.marks[*position].intersects(stops | needs_more) {
                return self.marks[*position].intersects(stops);
            }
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
                self.jump(to, position, state);
                return true;
            }
            Flow::Call(target) => {
                self.call(target, position, state);
                return true;
            }
            Flow::Jump(Target::Direct(to)) => self.jump(to, position, state),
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

    fn jump(&mut self, to: usize, from: usize, state: &State) {
        if self.range.contains(&to) {
            self.fork(from, state);
        } else {
            let way = if to == self.range.end { Way::RunOn } else { Way::Jump };
            self.leave(Destination::Code(to), way, self.listing.address(from), state);
        }
    }

    #[inline(always)]
    fn fork(&mut self, from: usize, state: &State) {
        if let Some(position) = self.path_from(from)
            && self.is_wanted(position, state)
        {
            self.pending.push((position, *state));
        }
    }

    /// The start of the path that begins where the instruction at `from` leads.
    #[inline(always)]
    fn path_from(&self, from: usize) -> Option<usize> {
        self.marks[from].contains(Marks::FORK | Marks::TAKEN).then(|| self.targets[from] as usize)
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
                self.fork(position, &inside);
            }
            Some(to) => {
                let depth = state.depth().map(|depth| depth.wrapping_sub(CONVENTION.pushed_by_call()));
                self.note(Transfer { to, way: Way::Call, depth, return_slot: state.return_slot });
                self.step.pass_arguments(to, state);
            }
            None => self.step.conduct.calls_unknown |= !state.is_guess,
        }
        state.after_call();
        state.is_after_source = state.is_after_source && state.has_pointers();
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
        if self.wants_conduct {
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
