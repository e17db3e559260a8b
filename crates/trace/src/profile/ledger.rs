//! The profile's counters: a sheet for each thread, which only that thread writes.
//!
//! At each event, the time since the last one goes to the function on top of the sheet's stack. A
//! function's total grows when its outermost call ends, so recursion is not counted twice.
//!
//! The [routines](super::routines) handle most events, and must agree with this.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bpfv_trampoline::{Call, Handler, SpanRoutines, StackId, ThreadId, ticks};

use self::layout::{CALLS, OPEN, OWN, TOTAL};
use super::routines::Sheets;
use super::timeline::{Beginning, Slice, Timeline};
use crate::Error;
use crate::shared::{Block, Memory};
use crate::stacks::Collector;

/// Calls deeper than this are counted, and their time goes to the deepest one that fits.
pub(super) const MAX_DEPTH: usize = 1 << 16;
/// The call tree stops growing at this depth.
const MAX_TREE_DEPTH: usize = 512;
/// How many sheets there are, unless the address space is limited. On aarch64, ThreadSanitizer leaves a program
/// only 4 GiB to map in.
const SHEETS: usize = if cfg!(target_arch = "aarch64") { 384 } else { 1024 };

/// The place in the timeline of a call that found none.
const NO_SLICE: u64 = u64::MAX;

/// Where the parts of a [`Sheet`] are, in words.
pub(super) mod layout {
    pub const OWNER: usize = 0;
    pub const LAST_EVENT: usize = 1;
    pub const DEPTH: usize = 2;
    pub const NEXT_SLICE: usize = 3;
    pub const STACK: usize = 8;
    pub const COUNTERS: usize = STACK + 3 * super::MAX_DEPTH;

    // Among one function's counters.
    pub const CALLS: usize = 0;
    pub const OWN: usize = 1;
    pub const TOTAL: usize = 2;
    pub const OPEN: usize = 3;
}

pub(crate) struct Ledger {
    functions: usize,
    /// How many sheets there are up to the last that has had an owner.
    used: Block,
    sheets: Block,
    /// The same, as the routines see them.
    geometry: Sheets,
    /// The calls of threads that came too late for a sheet.
    untimed_calls: Block,
    /// Its depot holds the call tree: a node is the trace `[parent, function]`, weighed by self time.
    tree: Option<Arc<Collector>>,
    timeline: Option<Timeline>,
}

/// One function's counts, in ticks.
#[derive(Clone, Copy, Default)]
pub(super) struct Totals {
    pub calls: u64,
    pub own: u64,
    pub total: u64,
}

#[derive(Clone, Copy)]
struct Sheet<'a> {
    /// The pid and the tid.
    owner: &'a AtomicU64,
    last_event: &'a AtomicU64,
    depth: &'a AtomicU64,
    /// Its next place in the timeline.
    next_slice: &'a AtomicU64,
    /// For each open call: its node above its function, when it began, and its place in the timeline.
    stack: &'a [[AtomicU64; 3]; MAX_DEPTH],
    /// For each function: its calls, own time, total time and open calls.
    counters: &'a [[AtomicU64; 4]],
}

#[inline]
fn add(counter: &AtomicU64, amount: u64) -> u64 {
    let sum = counter.load(Relaxed).wrapping_add(amount);
    counter.store(sum, Relaxed);
    sum
}

#[inline(never)]
fn weigh(tree: &Collector, node: u32, ticks: u64) {
    tree.depot().add_weight(StackId(node), ticks);
}

/// The node for a call of `function` under `parent`, or `parent` if the tree cannot grow.
#[inline(never)]
fn child(tree: &Collector, parent: u32, function: u64, depth: usize) -> u32 {
    let child = (depth < MAX_TREE_DEPTH).then(|| tree.depot().store(&[parent.into(), function]));
    child.flatten().map_or(parent, |child| child.0)
}

#[inline(never)]
fn begin_slice(timeline: &Timeline, sheet: &Sheet<'_>, call: Beginning) -> u64 {
    let (owner, now) = (sheet.owner.load(Relaxed), sheet.last_event.load(Relaxed));
    timeline.begin(owner, sheet.next_slice, call, now).unwrap_or(NO_SLICE)
}

impl Sheet<'_> {
    /// The innermost call that fits on the stack: its function and its node.
    #[inline(always)]
    fn top(&self) -> Option<(usize, u32)> {
        let [entry, ..] = &self.stack[(self.depth.load(Relaxed) as usize).min(MAX_DEPTH).checked_sub(1)?];
        let entry = entry.load(Relaxed);
        Some((entry as u32 as usize, (entry >> 32) as u32))
    }

    fn is_of(&self, pid: u32) -> bool {
        self.owner.load(Relaxed) >> 32 == u64::from(pid)
    }
}

impl Ledger {
    /// With a `timeline`, it keeps that many slices.
    pub fn new(
        memory: &mut Memory,
        functions: usize,
        tree: Option<Arc<Collector>>,
        timeline: Option<usize>,
    ) -> Result<Self, Error> {
        let words = Self::sheet_words(functions);
        let sheets = (memory.share(SHEETS * words, 4) / words).max(1);
        let (used, untimed_calls, sheets) =
            (memory.block(1)?, memory.block(functions)?, memory.block(sheets * words)?);
        let timeline = timeline.map(|slices| Timeline::new(memory, slices)).transpose()?;
        let geometry = Sheets::new(&sheets, words, functions);
        Ok(Self { functions, used, untimed_calls, sheets, geometry, tree, timeline })
    }

    #[inline(always)]
    fn sheet_words(functions: usize) -> usize {
        layout::COUNTERS + 4 * functions
    }

    #[inline(always)]
    fn sheet(&self, seat: usize) -> Option<Sheet<'_>> {
        let len = Self::sheet_words(self.functions);
        let (fixed, counters) =
            self.sheets.get(seat * len..(seat + 1) * len)?.split_first_chunk::<{ layout::COUNTERS }>()?;
        Some(Sheet {
            owner: &fixed[layout::OWNER],
            last_event: &fixed[layout::LAST_EVENT],
            depth: &fixed[layout::DEPTH],
            next_slice: &fixed[layout::NEXT_SLICE],
            stack: fixed[layout::STACK..].as_chunks().0.first_chunk()?,
            counters: counters.as_chunks().0,
        })
    }

    #[inline(always)]
    fn sheet_of(&self, thread: ThreadId) -> Option<Sheet<'_>> {
        let sheet = self.sheet(thread.seat as usize)?;
        let owner = u64::from(thread.pid) << 32 | u64::from(thread.tid);
        if sheet.owner.load(Relaxed) != owner {
            self.hand_over(thread, owner);
        }
        Some(sheet)
    }

    /// Gives a sheet to a new thread, ending whatever calls its last one left open.
    #[cold]
    fn hand_over(&self, thread: ThreadId, owner: u64) {
        let Some(sheet) = self.sheet(thread.seat as usize) else { return };
        self.used[0].fetch_max(u64::from(thread.seat) + 1, Relaxed);
        self.pop_all(&sheet);
        sheet.owner.store(owner, Relaxed);
        sheet.next_slice.store(0, Relaxed);
        sheet.last_event.store(ticks(), Relaxed);
    }

    /// Ends the calls that the process `pid` was in when it executed another program.
    pub fn end_calls_of(&self, pid: u32) {
        for sheet in self.used_sheets().filter(|sheet| sheet.is_of(pid)) {
            self.charge(&sheet);
            self.pop_all(&sheet);
        }
    }

    fn pop_all(&self, sheet: &Sheet<'_>) {
        (0..sheet.depth.load(Relaxed)).for_each(|_| self.pop(sheet));
    }

    #[inline(always)]
    fn pop(&self, sheet: &Sheet<'_>) {
        let Some(depth) = sheet.depth.load(Relaxed).checked_sub(1) else { return };
        sheet.depth.store(depth, Relaxed);
        let Some([entry, began, slice]) = sheet.stack.get(depth as usize) else { return };
        let now = sheet.last_event.load(Relaxed);
        if let Some(counters) = sheet.counters.get(entry.load(Relaxed) as u32 as usize)
            && add(&counters[OPEN], u64::MAX) == 0
        {
            add(&counters[TOTAL], now.saturating_sub(began.load(Relaxed)));
        }
        if let Some(timeline) = &self.timeline {
            timeline.end(slice.load(Relaxed), now);
        }
    }

    /// Gives the time since the last event to the innermost call.
    #[inline(always)]
    fn charge(&self, sheet: &Sheet<'_>) {
        let (before, now) = (sheet.last_event.load(Relaxed), ticks());
        // The counters of two processors may differ a little.
        let elapsed = now.saturating_sub(before);
        sheet.last_event.store(before + elapsed, Relaxed);
        if let Some((function, node)) = sheet.top()
            && let Some(counters) = sheet.counters.get(function)
        {
            add(&counters[OWN], elapsed);
            if let Some(tree) = &self.tree {
                weigh(tree, node, elapsed);
            }
        }
    }

    #[inline(always)]
    fn push(&self, sheet: &Sheet<'_>, function: u64, calls: u64) {
        let Some(counters) = sheet.counters.get(function as usize) else { return };
        add(&counters[CALLS], calls);
        let depth = sheet.depth.load(Relaxed) as usize;
        if let Some([entry, began, slice]) = sheet.stack.get(depth) {
            let parent = || sheet.top().map_or(0, |(_, node)| node);
            let node = self.tree.as_ref().map_or(0, |tree| child(tree, parent(), function, depth));
            entry.store(u64::from(node) << 32 | function, Relaxed);
            began.store(sheet.last_event.load(Relaxed), Relaxed);
            add(&counters[OPEN], 1);
            if let Some(timeline) = &self.timeline {
                let call = Beginning { function, depth: depth as u64, is_resumed: calls == 0 };
                slice.store(begin_slice(timeline, sheet, call), Relaxed);
            }
        }
        add(sheet.depth, 1);
    }

    fn used_sheets(&self) -> impl Iterator<Item = Sheet<'_>> {
        (0..self.used[0].load(Relaxed) as usize).map_while(|seat| self.sheet(seat))
    }

    /// For each sheet of the process `pid`, its innermost open call's function and node, and the time
    /// that it has not been given yet. The other processes' calls end with their last event.
    pub(super) fn unfinished(&self, pid: u32, now: u64) -> Vec<Option<(usize, u32, u64)>> {
        let of = |sheet: Sheet<'_>| {
            let (function, node) = sheet.top().filter(|_| sheet.is_of(pid))?;
            Some((function, node, now.saturating_sub(sheet.last_event.load(Relaxed))))
        };
        self.used_sheets().map(of).collect()
    }

    /// The counts of the first `functions`, as if the open calls of the process `pid` ended `now`.
    pub(super) fn totals(&self, functions: usize, pid: u32, now: u64) -> Vec<Totals> {
        let untimed = |calls: &AtomicU64| Totals { calls: calls.load(Relaxed), ..Totals::default() };
        let mut totals: Vec<_> = self.untimed_calls.iter().take(functions).map(untimed).collect();
        for (sheet, unfinished) in self.used_sheets().zip(self.unfinished(pid, now)) {
            for (sum, counters) in totals.iter_mut().zip(sheet.counters) {
                for (sum, counter) in [(&mut sum.calls, CALLS), (&mut sum.own, OWN), (&mut sum.total, TOTAL)]
                {
                    *sum = sum.saturating_add(counters[counter].load(Relaxed));
                }
            }
            let (innermost, _, pending) = unfinished.unwrap_or_default();
            let end = sheet.last_event.load(Relaxed).saturating_add(pending);
            let mut seen = std::collections::HashSet::new();
            for [entry, began, _] in sheet.stack.iter().take(sheet.depth.load(Relaxed) as usize) {
                let function = entry.load(Relaxed) as u32 as usize;
                if let Some(sum) = totals.get_mut(function).filter(|_| seen.insert(function)) {
                    sum.total = sum.total.saturating_add(end.saturating_sub(began.load(Relaxed)));
                    sum.own = sum.own.saturating_add(if function == innermost { pending } else { 0 });
                }
            }
        }
        totals
    }

    /// The timeline in ticks, as if the open calls of the process `pid` ended `now`.
    pub(super) fn slices(&self, pid: u32, now: u64) -> Vec<Slice> {
        let mut open = HashMap::new();
        for sheet in self.used_sheets() {
            let end = sheet.last_event.load(Relaxed).max(if sheet.is_of(pid) { now } else { 0 });
            let calls = sheet.stack.iter().take(sheet.depth.load(Relaxed) as usize);
            open.extend(calls.map(|[_, _, slice]| (slice.load(Relaxed), end)));
        }
        self.timeline.as_ref().map(|timeline| timeline.read(&open)).unwrap_or_default()
    }

    /// Counts a call whose return cannot be seen, as one that takes no time.
    pub fn count(&self, call: &Call<'_>) {
        let function = call.cookie() as usize;
        match self.sheet_of(call.thread()) {
            Some(sheet) if self.timeline.is_some() => {
                self.charge(&sheet);
                self.push(&sheet, call.cookie(), 1);
                self.pop(&sheet);
            }
            Some(sheet) => drop(sheet.counters.get(function).map(|counters| add(&counters[CALLS], 1))),
            None => drop(self.untimed_calls[function].fetch_add(1, Relaxed)),
        }
    }

    /// How many calls of the first `functions` were counted and not timed.
    pub(super) fn untimed_calls(&self, functions: usize) -> u64 {
        self.untimed_calls
            .iter()
            .take(functions)
            .map(|calls| calls.load(Relaxed))
            .fold(0, u64::saturating_add)
    }

    pub(super) fn tree(&self) -> Option<&Collector> {
        self.tree.as_deref()
    }
}

impl Handler for Ledger {
    fn call(&self, call: &Call<'_>) -> u64 {
        match self.sheet_of(call.thread()) {
            Some(sheet) => {
                self.charge(&sheet);
                if call.is_return() { self.pop(&sheet) } else { self.push(&sheet, call.cookie(), 1) }
            }
            None => drop(
                self.untimed_calls[call.cookie() as usize].fetch_add((!call.is_return()).into(), Relaxed),
            ),
        }
        0
    }

    fn span_routines(&self, function: u64) -> Option<SpanRoutines> {
        let keeps_only_counters = self.tree.is_none() && self.timeline.is_none();
        // SAFETY: the sheets live as long as this handler, which does not move while it is linked.
        keeps_only_counters.then(|| unsafe { self.geometry.routines(function as usize) })?
    }

    fn suspend(&self, thread: ThreadId, _: u64) {
        if let Some(sheet) = self.sheet_of(thread) {
            self.charge(&sheet);
            self.pop(&sheet);
        }
    }

    /// The time since the jump is not charged yet, so it goes to the calls that it led to.
    fn resume(&self, thread: ThreadId, function: u64) {
        if let Some(sheet) = self.sheet_of(thread) {
            self.push(&sheet, function, 0);
        }
    }
}
