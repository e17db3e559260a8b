//! The paths that a walk takes through a region, which depend on nothing but its branches.
//!
//! Each instruction is on one path: the first that reaches it, depth first. So the paths form trees, and the state
//! at an instruction comes only from what lies between it and its root. A walk that is after a few instructions can
//! leave out the rest.

use super::listing::Listing;
use super::role::Role;

bitflags::bitflags! {
    /// An instruction's [`Role`], and above it its place on the route.
    #[derive(Clone, Copy, Default)]
    pub(super) struct Marks: u16 {
        const ENDS = Role::ENDS.bits() as u16;
        const IDLE = Role::IDLE.bits() as u16;
        /// A branch leads here, and a call or a NOP lies before.
        const TARGET = 1 << 6;
        /// It may lead to another instruction of the region.
        const FORK = 1 << 7;
        const VISITED = 1 << 8;
        /// A path begins here, so the one before ends.
        const START = 1 << 9;
        /// That path goes on from the one before, once no branch is left to lead here.
        const RESUMED = 1 << 10;
        /// A path begins where this leads, or that is outside the region.
        const TAKEN = 1 << 11;
        /// It is one of those that the walk is after.
        const SOURCE = 1 << 12;
        /// It is not on the way to any of those.
        const ASIDE = 1 << 13;
        /// It is [taken](Self::TAKEN) on the way to one.
        const LEADS_ON = 1 << 14;
        /// The unwind entry has ended.
        const BEYOND = 1 << 15;
    }
}

impl From<Role> for Marks {
    #[inline(always)]
    fn from(role: Role) -> Self {
        Self::from_bits_retain(role.bits().into())
    }
}

const NO_ORIGIN: u32 = u32::MAX;

/// It is planned again for each region. Its buffers only grow.
#[derive(Default)]
pub(super) struct Route {
    /// By position, and one for the end.
    pub marks: Vec<Marks>,
    /// Where the paths begin that only a table or an exception leads to, or that are data. In order.
    pub roots: Vec<usize>,
    /// By position, where a fork leads.
    pub targets: Vec<u32>,
    /// By position, the instruction that a path's start is reached from.
    origins: Vec<u32>,
    /// A stack of the forks that have been passed.
    forks: Vec<u32>,
    /// Paths on from a call that may never return, to where a branch leads too. They wait for that branch.
    doubtful: Vec<usize>,
    /// What a branch gets that is taken.
    taken: Marks,
}

/// What a route depends on, besides the listing.
pub(super) struct Plan<'a> {
    /// Whether the first instruction is known to be entered.
    pub is_entered: bool,
    /// After a call, no path goes on at or beyond this address.
    pub described_end: Option<usize>,
    /// The positions of the instructions that the walk is after, unless that is all.
    pub sources: Option<&'a [usize]>,
}

impl Route {
    pub fn plan(&mut self, listing: &Listing, plan: Plan<'_>) {
        let (len, aside) =
            (listing.len(), if plan.sources.is_some() { Marks::ASIDE } else { Marks::empty() });
        self.taken = if plan.sources.is_some() { Marks::TAKEN } else { Marks::TAKEN | Marks::LEADS_ON };
        self.marks.clear();
        self.marks.extend(listing.roles().iter().map(|&role| Marks::from(role) | aside));
        self.marks.push(Marks::VISITED | Marks::START);
        for buffer in [&mut self.targets, &mut self.origins, &mut self.forks] {
            buffer.resize(buffer.len().max(len + 1), 0);
        }
        self.mark_branches(listing);
        let is_beyond =
            |&position: &usize| plan.described_end.is_some_and(|end| listing.address(position) >= end);
        (0..len).rev().take_while(is_beyond).for_each(|position| self.marks[position] |= Marks::BEYOND);

        self.roots.clear();
        if plan.is_entered && len > 0 {
            self.visit_from(listing, 0);
        }
        let (mut next, mut sources) = (0, plan.sources.map(|all| all.iter().peekable()));
        loop {
            if let Some(sources) = &mut sources {
                while sources.next_if(|&&source| self.marks[source].contains(Marks::VISITED)).is_some() {}
                if sources.peek().is_none() {
                    break;
                }
            }
            let is_root = |it: &Marks| !it.intersects(Marks::VISITED | Marks::IDLE);
            let Some(skipped) = self.marks[next..].iter().position(is_root) else { break };
            next += skipped;
            self.roots.push(next);
            self.visit_from(listing, next);
        }
        plan.sources.into_iter().flatten().for_each(|&source| self.mark_way_to(source));
    }

    #[inline(never)]
    fn mark_branches(&mut self, listing: &Listing) {
        let (marks, targets, roles) = (&mut self.marks[..], &mut self.targets[..], listing.roles());
        // In one loop, each load of a mark would wait to see where the stores before it go.
        for fork in listing.forks() {
            targets[fork.position] = listing.position_or_end(fork.target) as u32;
            marks[fork.position] |= Marks::FORK;
        }
        for fork in listing.forks() {
            let to = targets[fork.position] as usize;
            let may_follow_call = roles[to.saturating_sub(1)].intersects(Role::CALL | Role::IDLE);
            marks[to] |= if may_follow_call { Marks::TARGET } else { Marks::empty() };
        }
        listing.exits().iter().for_each(|exit| marks[exit.position] |= self.taken);
        for call in listing.inner_calls() {
            let to = listing.position_or_end(call.target);
            targets[call.position] = to as u32;
            marks[call.position].remove(self.taken);
            // A call of the next instruction only pushes its address.
            marks[call.position].set(Marks::FORK, to != call.position + 1);
        }
    }

    fn visit_from(&mut self, listing: &Listing, root: usize) {
        let (mut start, mut origin, mut forks) = (root, NO_ORIGIN, 0);
        loop {
            self.marks[start] |= Marks::START;
            self.origins[start] = origin;
            forks = self.visit_path(listing, start, forks);
            (start, origin) = loop {
                if let Some(last) = forks.checked_sub(1) {
                    forks = last;
                    let fork = self.forks[last];
                    let target = self.targets[fork as usize] as usize;
                    if !self.marks[target].contains(Marks::VISITED) {
                        self.marks[fork as usize] |= self.taken;
                        break (target, fork);
                    }
                } else {
                    let Some(next) = self.doubtful.pop() else { return };
                    if !self.marks[next].contains(Marks::VISITED) {
                        self.marks[next] |= Marks::RESUMED;
                        break (next, next as u32 - 1);
                    }
                }
            };
        }
    }

    /// Adds the path's forks to the `count` that there are, and returns the new count.
    #[inline(always)]
    fn visit_path(&mut self, listing: &Listing, start: usize, mut count: usize) -> usize {
        let forks = &mut self.forks[..];
        for (marks, position) in self.marks[start..].iter_mut().zip(start..) {
            let mut visit = |marks: &mut Marks| {
                forks[count] = position as u32;
                count += usize::from(marks.contains(Marks::FORK));
                *marks |= Marks::VISITED;
            };
            if !marks.intersects(Marks::VISITED | Marks::TARGET | Marks::BEYOND | Marks::ENDS) {
                visit(marks);
                continue;
            }
            if marks.contains(Marks::VISITED) {
                break;
            }
            let is_target = marks.contains(Marks::TARGET) && position != start;
            if (is_target || marks.contains(Marks::BEYOND)) && listing.may_have_ended(start, position) {
                match is_target {
                    true => self.doubtful.push(position),
                    false => *marks |= Marks::VISITED,
                }
                break;
            }
            visit(marks);
            if marks.contains(Marks::ENDS) {
                break;
            }
        }
        count
    }

    fn mark_way_to(&mut self, source: usize) {
        let (marks, mut position) = (&mut self.marks[..], source);
        marks[position] |= Marks::SOURCE;
        while marks[position].contains(Marks::ASIDE | Marks::VISITED) {
            marks[position].remove(Marks::ASIDE);
            if !marks[position].contains(Marks::START) {
                position -= 1;
            } else if self.origins[position] != NO_ORIGIN {
                position = self.origins[position] as usize;
                marks[position] |= Marks::LEADS_ON;
            }
        }
    }
}
