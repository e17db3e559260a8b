//! From the summaries of a module's functions, and how they lead to one another, to a verdict on each.

use std::cell::LazyCell;
use std::collections::{BTreeSet, BinaryHeap, HashSet};
use std::ops::Range;

use super::Verdict;
use super::evidence::Evidence;
use super::graph::Graph;
use super::listing::Regs;
use super::summary::{Conduct, Transfer, Way};
use crate::Unsuitable;

/// How many bytes below the stack pointer a signal leaves alone.
const RED_ZONE: i32 = 128;
const MAX_JUMPS: u8 = 3;

#[derive(Debug)]
pub(super) struct Findings {
    pub verdicts: Vec<(usize, Verdict)>,
    /// Code that does not keep to the calling convention, and so may have its own way to walk the stack.
    pub foreign: Vec<Range<usize>>,
    pub thread_starters: Vec<usize>,
}

/// Judges the functions at the `wanted` addresses, or else all.
pub(super) fn judge(evidence: &Evidence<'_>, wanted: Option<&[usize]>) -> Findings {
    let (Evidence { graph, landings, .. }, taken) = (evidence, &evidence.reading.taken);
    let regions = &graph.code.regions;
    // The new thread begins in the same few instructions, and calls what it was given.
    let starts_thread = |&index: &usize| {
        let (conduct, region) = (graph.conduct(index), &regions[index]);
        conduct.makes_clone_call && conduct.calls_unknown && region.has_symbol && region.range.len() < 512
    };
    let starters: Vec<_> = graph.suspects.iter().copied().filter(starts_thread).collect();
    let wanted = match wanted {
        Some(wanted) => {
            Vec::from_iter(BTreeSet::from_iter(wanted.iter().filter_map(|&it| graph.code.region_at(it))))
        }
        None => (0..regions.len()).collect(),
    };
    let mut judge = Judge {
        graph,
        wanted: &wanted,
        objections: vec![None; regions.len()],
        is_foreign: foreign_functions(graph),
    };
    judge.object_to_parts();
    judge.object_to_users_of_the_red_zone();
    judge.object_to_generated_code(taken);
    judge.object_to_templates(taken);

    let may_return_twice = callers_of_shifts(graph);
    let verdict = |index: usize| {
        let leaving = graph.leaving(index);
        let reasons = [
            (leaving.uses_return_address, Unsuitable::UsesReturnAddress),
            (leaving.moves_stack || may_return_twice.contains(&index), Unsuitable::MovesStack),
            (judge.is_foreign[index] && !leaving.is_leaf, Unsuitable::OwnConvention),
        ];
        Verdict {
            against_any: judge.objections[index],
            against_return: reasons.into_iter().find_map(|(applies, reason)| applies.then_some(reason)),
            is_leaf: leaving.is_leaf,
            landing: landings.after(regions[index].range.start),
        }
    };
    let symbols = wanted.iter().copied().filter(|&index| regions[index].has_symbol);
    Findings {
        verdicts: symbols.map(|index| (regions[index].range.start, verdict(index))).collect(),
        foreign: regions
            .iter()
            .zip(&judge.is_foreign)
            .filter(|&(_, &is)| is)
            .map(|(it, _)| it.range.clone())
            .collect(),
        thread_starters: starters.into_iter().map(|index| regions[index].range.start).collect(),
    }
}

/// The functions that shift their frame, and all that lead to those by name. Where coroutines copy a stack, the
/// calls in which one is started return in both.
fn callers_of_shifts(graph: &Graph<'_>) -> HashSet<usize> {
    let mut found: HashSet<_> =
        graph.suspects.iter().copied().filter(|&index| graph.conduct(index).shifts_frame).collect();
    if found.is_empty() {
        return found;
    }
    let callees = |from: usize| {
        graph.conduct(from).transfers.iter().filter_map(move |it| Some((from, graph.callee(it)?)))
    };
    let calls: Vec<_> = (0..graph.code.regions.len()).flat_map(callees).collect();
    let mut pending = Vec::from_iter(found.clone());
    while let Some(callee) = pending.pop() {
        pending.extend(
            calls.iter().filter(|&&(from, to)| to == callee && found.insert(from)).map(|&(from, _)| from),
        );
    }
    found
}

/// For each region, whether it uses a callee-saved register without saving it, or calls code that changes one.
fn foreign_functions(graph: &Graph<'_>) -> Vec<bool> {
    // Compilers save nothing in a function that never returns, and a part has its function's saves.
    let unsaved = |conduct: &Conduct, registers: Regs| {
        if conduct.may_return() && !conduct.begins_in_frame { registers & !conduct.saved } else { 0 }
    };
    let (mut changed, mut is_foreign) =
        (vec![0; graph.code.regions.len()], vec![false; graph.code.regions.len()]);
    for &index in &graph.suspects {
        let conduct = graph.conduct(index);
        (changed[index], is_foreign[index]) =
            (unsaved(conduct, conduct.changed), unsaved(conduct, conduct.used) != 0);
    }
    let mut pending: Vec<_> = graph.suspects.iter().copied().filter(|&index| changed[index] != 0).collect();
    while let Some(callee) = pending.pop() {
        is_foreign[callee] = true;
        for (caller, _) in graph.edges_to(callee, true) {
            let more = unsaved(graph.conduct(caller), changed[callee]) & !changed[caller];
            changed[caller] |= more;
            pending.extend((more != 0).then_some(caller));
        }
    }
    is_foreign
}

struct Judge<'a, 'b> {
    graph: &'b Graph<'a>,
    /// The regions that need a verdict, in order. What is found about the others may be incomplete.
    wanted: &'b [usize],
    /// For each region, why it can take no hook at all.
    objections: Vec<Option<Unsuitable>>,
    is_foreign: Vec<bool>,
}

impl Judge<'_, '_> {
    fn object(&mut self, region: usize, reason: Unsuitable) {
        self.objections[region].get_or_insert(reason);
    }

    fn wants_all(&self) -> bool {
        self.wanted.len() == self.objections.len()
    }

    /// The wanted regions, and all that lead to them by jumps, in order.
    fn jumpers(&self) -> BTreeSet<usize> {
        let mut found = BTreeSet::from_iter(self.wanted.iter().copied());
        let mut pending = if self.wants_all() { Vec::new() } else { self.wanted.to_vec() };
        while let Some(to) = pending.pop() {
            pending.extend(
                self.graph.edges_to(to, false).map(|(from, _)| from).filter(|&from| found.insert(from)),
            );
        }
        found
    }

    /// The regions whose red zone a call of a wanted one may lie in.
    fn near_callers(&self) -> BTreeSet<usize> {
        if self.wants_all() {
            return self.wanted.iter().copied().collect();
        }
        // Each with how far the stack pointer moves from its entry to that of a wanted region, the nearest first.
        let mut pending = BinaryHeap::from_iter(self.wanted.iter().map(|&index| (0, index)));
        let (mut found, mut nearest) = (BTreeSet::new(), vec![-RED_ZONE; self.objections.len()]);
        while let Some((rest, to)) = pending.pop() {
            if rest <= nearest[to] {
                continue;
            }
            nearest[to] = rest;
            for (from, transfer) in self.graph.transfers_to(to, true) {
                found.insert(from);
                let depth = transfer.depth.map(|depth| depth.saturating_add(rest).min(RED_ZONE));
                pending.extend(depth.filter(|&depth| depth > nearest[from]).map(|depth| (depth, from)));
            }
        }
        found
    }

    /// A part of a function has no return address on top of the stack.
    fn object_to_parts(&mut self) {
        let graph = self.graph;
        for &index in self.wanted {
            if graph.conduct(index).begins_in_frame || graph.conduct(index).returns_at > Some(0) {
                self.object(index, Unsuitable::NotCalled);
            }
        }
        // Each with the stack pointer that it is reached with. A frame of unknown size stays a frame.
        const UNKNOWN: i32 = i32::MIN / 2;
        let jumps = |from: usize| graph.edges_from(from).filter(|(transfer, _)| transfer.way != Way::Call);
        let mut pending: Vec<_> = self.jumpers().into_iter().map(|index| (index, 0)).collect();
        let mut is_part = vec![false; self.objections.len()];
        while let Some((from, base)) = pending.pop() {
            for (transfer, to) in jumps(from) {
                let depth =
                    transfer.depth.unwrap_or(if graph.conduct(from).is_described { 0 } else { UNKNOWN });
                let depth = depth.saturating_add(base);
                if depth < 0 && !std::mem::replace(&mut is_part[to], true) {
                    // A part that is described as one counts from the whole frame's start.
                    pending.extend((!graph.conduct(to).begins_in_frame).then_some((to, depth)));
                }
            }
        }
        (0..is_part.len())
            .filter(|&index| is_part[index])
            .for_each(|index| self.object(index, Unsuitable::NotCalled));
    }

    /// A hook needs the memory below the stack pointer, which a leaf may use, and hand-written code even across calls.
    fn object_to_users_of_the_red_zone(&mut self) {
        let graph = self.graph;
        let mut pending = Vec::new();
        let uses_it =
            |&from: &usize| graph.conduct(from).writes_below_stack || graph.conduct(from).keeps_below_stack;
        let users = self.near_callers().into_iter().filter(uses_it);
        for (from, (transfer, to)) in
            users.flat_map(|from| std::iter::repeat(from).zip(graph.edges_from(from)))
        {
            let is_handed_over = graph.conduct(from).writes_below_stack && self.inherits(to, MAX_JUMPS);
            let is_kept = graph.conduct(from).keeps_below_stack && transfer.way == Way::Call;
            // A part may jump back, to code that reads what it has left alone.
            let resumes = graph.conduct(from).writes_below_stack
                && transfer.way != Way::Call
                && self.jumps_into(to, from);
            pending.extend((is_handed_over || is_kept || resumes).then_some((to, 0)));
        }
        // What those lead to would spoil it too, until the stack pointer has passed it.
        let mut seen = HashSet::new();
        while let Some((index, base)) = pending.pop() {
            if base > -RED_ZONE && base <= 0 && seen.insert((index, base)) {
                self.object(index, Unsuitable::RedZone);
                let next =
                    |it: &Transfer| Some((graph.code.function_at(it.to)?, it.depth?.saturating_add(base)));
                pending.extend(graph.conduct(index).transfers.iter().filter_map(next));
            }
        }
    }

    /// Whether the region reads what was left below the stack pointer, or gets to code that does in so many jumps.
    fn inherits(&self, region: usize, jumps: u8) -> bool {
        let mut onwards = self.graph.edges_from(region).filter(|(transfer, _)| transfer.way != Way::Call);
        self.graph.conduct(region).inherits_below_stack
            || jumps > 0 && onwards.any(|(_, to)| self.inherits(to, jumps - 1))
    }

    fn jumps_into(&self, from: usize, region: usize) -> bool {
        let range = &self.graph.code.regions[region].range;
        let mut targets =
            self.graph.conduct(from).transfers.iter().filter_map(|it| self.graph.elsewhere.address(it.to));
        targets.any(|address| address > range.start && address < range.end)
    }

    /// A JIT may bring code that it has generated in advance, and run a copy. That code has no unwind
    /// entries, much of it has its own convention, and other code takes its address.
    fn object_to_generated_code(&mut self, taken: &[(usize, usize)]) {
        const LARGE: usize = 1 << 16;
        let (code, mut next) = (self.graph.code, 0);
        for run in code.regions.chunk_by(|a, b| a.described_at.is_none() && b.described_at.is_none()) {
            let indices = next..next + run.len();
            next = indices.end;
            let addresses = run[0].range.start..run[run.len() - 1].range.end;
            let functions = run.iter().filter(|region| region.is_function).count();
            let foreign = self.is_foreign[indices.clone()].iter().filter(|&&is| is).count();
            let is_strange = foreign > functions / 4 || functions == 0 && addresses.len() > LARGE;
            let is_taken =
                || taken.iter().any(|(address, by)| addresses.contains(address) && !indices.contains(by));
            if run[0].described_at.is_none() && is_strange && is_taken() {
                self.is_foreign[indices.clone()].fill(true);
                indices.for_each(|index| self.object(index, Unsuitable::MayBeCopied));
            }
        }
    }

    /// Code that needs nothing around it can run anywhere, and can be told by its addresses. Such code
    /// is left alone if other code knows labels inside it, or if nothing shows that it is called in place.
    /// `taken` has the addresses of code that a region works out, outside itself.
    fn object_to_templates(&mut self, taken: &[(usize, usize)]) {
        let (graph, regions) = (self.graph, &self.graph.code.regions);
        let stands_alone =
            |index: usize| graph.conduct(index).transfers.iter().all(|it| it.way == Way::RunOn);
        for &(address, by) in taken.iter().filter(|_| graph.code.module.bias() != 0) {
            let is_label =
                |&index: &usize| address > regions[index].range.start && !graph.conduct(by).begins_in_frame;
            let wanted =
                graph.code.region_at(address).filter(|index| self.wanted.binary_search(index).is_ok());
            if let Some(index) = wanted.filter(is_label).filter(|&index| stands_alone(index)) {
                self.object(index, Unsuitable::ReadAsData);
            }
        }
        // Without unwind tables, only the C library's start-up code has an entry, and its lack says nothing.
        if regions.iter().filter(|region| region.has_symbol && region.described_at.is_some()).count() < 2 {
            return;
        }
        let exported = LazyCell::new(|| {
            let all =
                graph.code.module.dynamic().into_iter().flat_map(|dynamic| dynamic.exported_functions());
            all.filter_map(|it| graph.code.region_at(it)).collect::<HashSet<_>>()
        });
        let is_called = |index| exported.contains(&index) || graph.edges_to(index, true).next().is_some();
        for &index in self.wanted {
            if regions[index].described_at.is_none() && stands_alone(index) && !is_called(index) {
                self.object(index, Unsuitable::MayBeCopied);
            }
        }
    }
}
