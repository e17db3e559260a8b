//! How a function is left, counting the code that it jumps to: whether its return address can be replaced.

use std::rc::Rc;

use super::code::Region;
use super::graph::Graph;
use super::summary::{Conduct, Destination, Summary, Transfer, Way};
use crate::arch::CONVENTION;

/// Jumps are followed into this many functions.
const MAX_VISITS: usize = 256;
/// A function that moves the stack misleads the walk of callers without an unwind entry, this many calls up.
const MAX_CALLS: u8 = 8;

/// What a function and its tail calls do.
pub(super) struct Leaving {
    pub uses_return_address: bool,
    pub moves_stack: bool,
    /// Whether it leads to no other code, which might look at the stack.
    pub is_leaf: bool,
}

enum Node<'a> {
    Here(usize, &'a Conduct),
    Elsewhere(Rc<Summary>),
}

impl Node<'_> {
    fn conduct(&self) -> &Conduct {
        match self {
            Self::Here(_, conduct) => conduct,
            Self::Elsewhere(summary) => &summary.conduct,
        }
    }
}

/// How some code is entered. Offsets are from the stack pointer that the judged function was entered with.
#[derive(Clone, Copy)]
struct Arrival {
    /// The stack pointer, which the code's summary counts from.
    base: i32,
    /// Where the judged function's return address is, unless it is in the link register.
    return_slot: Option<i32>,
}

impl Arrival {
    const BY_CALL: Self =
        Self { base: 0, return_slot: if CONVENTION.link.is_none() { Some(0) } else { None } };

    /// The arrival by `transfer`, from code that was entered so.
    fn then(self, transfer: &Transfer) -> Option<Self> {
        let return_slot =
            self.return_slot.or(transfer.return_slot.map(|slot| slot.saturating_add(self.base)));
        Some(Self { base: self.base.saturating_add(transfer.depth?), return_slot })
    }

    /// Whether code that is entered so reads or writes the return address on the stack.
    fn reaches_return_slot<'a>(self, entered: impl FnOnce() -> Option<&'a Conduct>) -> bool {
        let word = self.return_slot.and_then(|slot| u32::try_from(slot.checked_sub(self.base)? / 8).ok());
        word.filter(|&word| word < u64::BITS).is_some_and(|word| {
            entered().is_some_and(|it| !it.begins_in_frame && it.words_above >> word & 1 == 1)
        })
    }

    /// Whether what the summary takes for the return address is the judged function's.
    fn is_as_summarized(self) -> bool {
        self.return_slot.is_none() || self.base == 0
    }
}

impl Graph<'_> {
    /// The code that `transfer` leads to, where its summary begins, and whether the transfer leads there too.
    fn follow(&self, transfer: &Transfer) -> Option<(Node<'_>, usize, bool)> {
        let address = self.elsewhere.address(transfer.to)?;
        let region = self.code.region_at(address).map(|index| (&self.code.regions[index], index));
        // The linker's stubs have no symbols, and share one unwind entry or follow a symbol that has no size.
        let is_summarized = |region: &Region| match transfer.depth {
            Some(0) => region.has_symbol && (region.range.start == address || region.described_at.is_some()),
            _ => region.is_function,
        };
        match region {
            Some((region, index)) if is_summarized(region) => Some((
                Node::Here(index, self.conduct(index)),
                region.range.start,
                region.range.start == address,
            )),
            _ => Some((Node::Elsewhere(self.elsewhere.summary(address)?), address, true)),
        }
    }

    /// The function of this module that a call or a jump leads to, perhaps through one of the linker's stubs.
    pub fn callee(&self, transfer: &Transfer) -> Option<usize> {
        let at = |destination| self.code.function_at(Destination::Code(self.elsewhere.address(destination)?));
        let through_stub = || {
            let stub = self.elsewhere.summary(self.elsewhere.address(transfer.to)?)?;
            let [Transfer { to: slot @ Destination::Slot(_), way: Way::Jump, .. }] =
                stub.conduct.transfers[..]
            else {
                return None;
            };
            at(slot)
        };
        (transfer.way != Way::RunOn).then(|| through_stub().or_else(|| at(transfer.to)))?
    }

    pub fn leaving(&self, region: usize) -> Leaving {
        self.leaving_within(region, MAX_CALLS)
    }

    /// Whether a callee moves the stack pointer, which a walk cannot know. An unwind entry says where that is
    /// after a call.
    fn is_misled(&self, conduct: &Conduct, calls: u8) -> bool {
        let moves_stack = |callee: usize| {
            let known = self.moves_stack.borrow().get(&(callee, calls)).copied();
            known.unwrap_or_else(|| {
                let moves_stack = self.leaving_within(callee, calls - 1).moves_stack;
                self.moves_stack.borrow_mut().insert((callee, calls), moves_stack);
                moves_stack
            })
        };
        let made = conduct.transfers.iter().filter(|it| it.way == Way::Call);
        calls > 0
            && !conduct.is_described
            && made.filter_map(|it| self.code.function_at(it.to)).any(moves_stack)
    }

    fn leaving_within(&self, region: usize, calls: u8) -> Leaving {
        let mut leaving = Leaving { uses_return_address: false, moves_stack: false, is_leaf: true };
        let mut seen = vec![self.code.regions[region].range.start];
        let mut pending = vec![(Node::Here(region, self.conduct(region)), Arrival::BY_CALL)];
        while let Some((node, arrival)) = pending.pop() {
            let conduct = node.conduct();
            let uses_own = conduct.uses_return_address && arrival.is_as_summarized();
            leaving.uses_return_address |=
                uses_own || arrival.reaches_return_slot(|| Some(conduct)) && arrival.base != 0;
            let pops_more = conduct.returns_at.is_some_and(|at| at.saturating_add(arrival.base) > 0);
            leaving.moves_stack |= conduct.loses_stack
                || pops_more
                || matches!(node, Node::Here(..)) && self.is_misled(conduct, calls);
            leaving.is_leaf &= !conduct.calls_unknown && !conduct.jumps_to_unknown;
            for transfer in &conduct.transfers {
                if transfer.way == Way::Call {
                    leaving.is_leaf = false;
                    let reaches = |it: Arrival| {
                        it.reaches_return_slot(|| {
                            self.code.function_at(transfer.to).map(|index| self.conduct(index))
                        })
                    };
                    leaving.uses_return_address |= arrival.then(transfer).is_some_and(reaches);
                    continue;
                }
                let Some((next, start, is_at_start)) = self.follow(transfer) else {
                    leaving.is_leaf = false;
                    continue;
                };
                let entered = next.conduct();
                let is_dead_end = || match next {
                    Node::Here(region, _) => self.is_dead_end(transfer, region),
                    Node::Elsewhere(_) => transfer.runs_on_with_frame() && entered.is_described_whole(),
                };
                if seen.contains(&start) || seen.len() == MAX_VISITS || is_dead_end() {
                    continue;
                }
                seen.push(start);
                // The middle of a function, and a part that is described as one, count from the whole frame's start.
                match arrival.then(transfer) {
                    _ if !is_at_start || entered.begins_in_frame => pending.push((next, Arrival::BY_CALL)),
                    Some(arrival) => pending.push((next, arrival)),
                    None if entered.has_unwind_entry => pending.push((next, Arrival::BY_CALL)),
                    None => leaving.moves_stack = true,
                }
            }
        }
        leaving
    }
}
