//! The survey of a module: which of its functions a hook could be noticed on.
//!
//! A hook keeps every register and flag. What it does change is the function's first bytes, the memory below
//! the stack pointer and, if it hooks the return, the return address. A symbol is no promise that nothing
//! depends on those, so the evidence comes from the module's code and its unwind entries.
//!
//! ```text
//! code (regions) -> arch::Lifter (listing) -> route, walk, effects (summary) -> reading, graph, leaving -> verdicts
//!                                         `-> glance, trails (what to walk, if few functions are wanted)
//! ```

mod arrivals;
mod code;
mod effects;
mod elsewhere;
mod evidence;
mod frames;
mod glance;
mod graph;
mod leaving;
pub(crate) mod listing;
mod reading;
pub(crate) mod role;
mod route;
pub(crate) mod sketch;
mod spills;
mod state;
mod summary;
#[cfg(test)]
mod tests;
mod trails;
mod value;
mod verdicts;
mod walk;

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use code::{Code, Region};
use elsewhere::Elsewhere;
use evidence::Evidence;
use glance::Glance;

use crate::image::INDEX_LEN;
use crate::landings::LONGEST_PATCH;
use crate::{Module, Unsuitable, callers};

/// Addresses that one surveyed module reads in another.
static READ_FROM_AFAR: Mutex<BTreeSet<usize>> = Mutex::new(BTreeSet::new());

/// What hooks one function can take.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Verdict {
    pub against_any: Option<Unsuitable>,
    pub against_return: Option<Unsuitable>,
    /// Whether no other code runs while it does.
    pub is_leaf: bool,
    /// How far after its entry the nearest direct branch lands, if a patch could reach that.
    pub landing: Option<u8>,
}

#[derive(Debug)]
pub(crate) struct Survey {
    /// By the address of each symbol that has been judged, in order.
    verdicts: Vec<(usize, Verdict)>,
    /// The code that is read as data. Sorted and disjoint.
    read: Vec<Range<usize>>,
    /// The code of which that is not known. Likewise.
    unasked: Vec<Range<usize>>,
    /// The functions that start threads without the C library.
    pub thread_starters: Vec<usize>,
}

impl Survey {
    /// Surveys `module`, whose symbols cover `symbols`, in order. If only the functions at some addresses are
    /// `wanted`, less code may be walked, and less is known of the others. What is known is the same.
    pub fn of(module: &Module, symbols: &[Range<usize>], wanted: Option<&[usize]>) -> Self {
        let (code, modules) = (Code::divided(module, symbols), Module::all());
        let (elsewhere, wanted) = (Elsewhere::new(&modules), wanted.filter(|_| Glance::suits(module)));
        let span = |all: &[usize]| *all.iter().min().unwrap_or(&0)..*all.iter().max().unwrap_or(&0);
        let glance = wanted.map(|_| Glance::new(&code, &elsewhere));
        let evidence = Evidence::gather(&code, &elsewhere, glance, &wanted.map_or(code.text.clone(), span));
        let read = evidence.reading.conclude(&code, &elsewhere, |bytes| is_wanted(wanted, bytes));
        let findings = verdicts::judge(&evidence, wanted);

        READ_FROM_AFAR.lock().unwrap_or_else(PoisonError::into_inner).extend(read.elsewhere);
        callers::distrust(disjoint(findings.foreign));
        Self {
            verdicts: findings.verdicts,
            read: read.here,
            unasked: read.unasked,
            thread_starters: findings.thread_starters,
        }
    }

    /// The verdict on the symbol at `address`, if it was wanted.
    pub fn verdict(&self, address: usize) -> Option<Verdict> {
        let found = self.verdicts.binary_search_by_key(&address, |&(address, _)| address);
        Some(self.verdicts[found.ok()?].1)
    }

    /// Whether the program reads or writes any of `bytes`, if that is known. It is for a wanted function's entry.
    pub fn is_read(&self, bytes: &Range<usize>) -> Option<bool> {
        let from_afar = READ_FROM_AFAR.lock().unwrap_or_else(PoisonError::into_inner);
        let is_read = overlaps(&self.read, bytes) || from_afar.range(bytes.clone()).next().is_some();
        (is_read || !overlaps(&self.unasked, bytes)).then_some(is_read)
    }
}

/// Whether a patch of one of the `wanted` functions may cover any of `bytes`. With none, a patch may be anywhere.
fn is_wanted(wanted: Option<&[usize]>, bytes: &Range<usize>) -> bool {
    let covers = |&entry: &usize| entry < bytes.end + INDEX_LEN && bytes.start < entry + LONGEST_PATCH;
    wanted.is_none_or(|wanted| wanted.is_empty() || wanted.iter().any(covers))
}

/// `ranges` are sorted and disjoint.
fn overlaps(ranges: &[Range<usize>], bytes: &Range<usize>) -> bool {
    let next = ranges.get(ranges.partition_point(|range| range.end <= bytes.start));
    next.is_some_and(|range| range.start < bytes.end)
}

/// Forgets what is read in a module that has been unloaded.
pub(crate) fn forget(span: &Range<usize>) {
    READ_FROM_AFAR.lock().unwrap_or_else(PoisonError::into_inner).retain(|address| !span.contains(address));
}

/// The same addresses in sorted ranges that do not touch.
fn disjoint(mut ranges: Vec<Range<usize>>) -> Vec<Range<usize>> {
    ranges.sort_unstable_by_key(|range| range.start);
    ranges.dedup_by(|next, run| {
        let touches = next.start <= run.end;
        run.end = if touches { run.end.max(next.end) } else { run.end };
        touches
    });
    ranges
}
