//! The paths that a walk takes through a region, which depend on nothing but its branches.
//!
//! Each instruction is on one path: the first that reaches it, depth first. So the paths form trees, and the state
//! at an instruction comes only from what lies between it and its root. A walk that is after a few instructions can
//! leave out the rest.

use std::hint::select_unpredictable;

use super::listing::Listing;
use super::role::Role;

/// An instruction's [`Role`], and above it the bits of [`mark`].
pub(super) type Marks = u16;

pub(super) mod mark {
    use super::Marks;

    /// A branch leads here, and a call or a NOP lies before.
    pub(super) const TARGET: Marks = 1 << 6;
    /// It leads to another instruction of the region.
    pub(super) const FORK: Marks = 1 << 7;
    pub(super) const VISITED: Marks = 1 << 8;
    /// A path begins here, so the one before ends.
    pub const START: Marks = 1 << 9;
    /// That path goes on from the one before, once no branch is left to lead here.
    pub const RESUMED: Marks = 1 << 10;
    /// A path begins where this leads, or that is outside the region.
    pub const TAKEN: Marks = 1 << 11;
    /// It is one of those that the walk is after.
    pub const SOURCE: Marks = 1 << 12;
    /// It is not on the way to any of those.
    pub const ASIDE: Marks = 1 << 13;
    /// It is [`TAKEN`] on the way to one.
    pub const LEADS_ON: Marks = 1 << 14;
    /// The unwind entry has ended.
    pub(super) const BEYOND: Marks = 1 << 15;
}

use mark::*;

const CALL: Marks = Role::CALL.bits() as Marks;
const ENDS: Marks = Role::ENDS.bits() as Marks;
const IDLE: Marks = Role::IDLE.bits() as Marks;
const NO_ORIGIN: u32 = u32::MAX;

/// It is planned again for each region. Its buffers only grow.
#[derive(Default)]
pub(super) struct Route {
    /// By position, and one for the end.
    pub marks: Vec<Marks>,
    /// Where the paths begin that only a table or an exception leads to, or that are data. In order.
    pub roots: Vec<usize>,
    /// By position, where a fork leads.
    targets: Vec<u32>,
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
        let (len, aside) = (listing.len(), if plan.sources.is_some() { ASIDE } else { 0 });
        self.taken = if plan.sources.is_some() { TAKEN } else { TAKEN | LEADS_ON };
        self.marks.clear();
        self.marks.extend(listing.roles().iter().map(|role| Marks::from(role.bits()) | aside));
        self.marks.push(VISITED);
        for buffer in [&mut self.targets, &mut self.origins, &mut self.forks] {
            buffer.resize(buffer.len().max(len + 1), 0);
        }
        self.mark_branches(listing);
        let is_beyond =
            |&position: &usize| plan.described_end.is_some_and(|end| listing.address(position) >= end);
        (0..len).rev().take_while(is_beyond).for_each(|position| self.marks[position] |= BEYOND);

        self.roots.clear();
        if plan.is_entered && len > 0 {
            self.visit_from(listing, 0);
        }
        let (mut next, mut sources) = (0, plan.sources.map(|all| all.iter().peekable()));
        loop {
            if let Some(sources) = &mut sources {
                while sources.next_if(|&&source| self.marks[source] & VISITED != 0).is_some() {}
                if sources.peek().is_none() {
                    break;
                }
            }
            let Some(skipped) = self.marks[next..].iter().position(|it| it & (VISITED | IDLE) == 0) else {
                break;
            };
            next += skipped;
            self.roots.push(next);
            self.visit_from(listing, next);
        }
        plan.sources.into_iter().flatten().for_each(|&source| self.mark_way_to(source));
    }

    /// No condition here could be predicted, so none is a branch.
    fn mark_branches(&mut self, listing: &Listing) {
        let (marks, targets, len) = (&mut self.marks[..], &mut self.targets[..], listing.len());
        // In one loop, each load of a mark would wait to see where the stores before it go.
        for branch in listing.branches() {
            targets[branch.position as usize] = listing.position_or_end(branch.target) as u32;
        }
        for branch in listing.branches() {
            let (from, roles) = (branch.position as usize, listing.roles());
            let to = targets[from] as usize;
            // A call of the region's start is an ordinary one, and one of the next instruction only pushes its address.
            let is_fork = (to != len) & !(branch.is_call & ((to == 0) | (to == from + 1)));
            marks[from] |= if is_fork { FORK } else { self.taken };
            let may_follow_call = Marks::from(roles[to.saturating_sub(1)].bits()) & (CALL | IDLE) != 0;
            marks[select_unpredictable(is_fork, to, from)] |=
                TARGET * Marks::from(is_fork & !branch.is_call & may_follow_call);
        }
    }

    fn visit_from(&mut self, listing: &Listing, root: usize) {
        let (mut start, mut origin, mut forks) = (root, NO_ORIGIN, 0);
        loop {
            self.marks[start] |= START;
            self.origins[start] = origin;
            forks = self.visit_path(listing, start, forks);
            (start, origin) = loop {
                if let Some(last) = forks.checked_sub(1) {
                    forks = last;
                    let fork = self.forks[last];
                    let target = self.targets[fork as usize] as usize;
                    if self.marks[target] & VISITED == 0 {
                        self.marks[fork as usize] |= self.taken;
                        break (target, fork);
                    }
                } else {
                    let Some(next) = self.doubtful.pop() else { return };
                    if self.marks[next] & VISITED == 0 {
                        self.marks[next] |= RESUMED;
                        break (next, next as u32 - 1);
                    }
                }
            };
        }
    }

    /// Adds the path's forks to the `count` that there are, and returns the new count.
    #[inline(always)]
    fn visit_path(&mut self, listing: &Listing, start: usize, mut count: usize) -> usize {
        let (marks, forks) = (&mut self.marks[..], &mut self.forks[..]);
        let mut position = start;
        loop {
            let it = marks[position];
            if it & (VISITED | TARGET | BEYOND) != 0 {
                if it & VISITED != 0 {
                    return count;
                }
                if listing.may_have_ended(start, position) {
                    if it & TARGET != 0 && position != start {
                        self.doubtful.push(position);
                        return count;
                    } else if it & BEYOND != 0 {
                        marks[position] |= VISITED;
                        return count;
                    }
                }
            }
            marks[position] = it | VISITED;
            forks[count] = position as u32;
            count += usize::from(it & FORK != 0);
            if it & ENDS != 0 {
                return count;
            }
            position += 1;
        }
    }

    fn mark_way_to(&mut self, source: usize) {
        let (marks, mut position) = (&mut self.marks[..], source);
        marks[position] |= SOURCE;
        while marks[position] & (ASIDE | VISITED) == ASIDE | VISITED {
            marks[position] &= !ASIDE;
            if marks[position] & START == 0 {
                position -= 1;
            } else if self.origins[position] != NO_ORIGIN {
                position = self.origins[position] as usize;
                marks[position] |= LEADS_ON;
            }
        }
    }
}
