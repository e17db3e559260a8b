//! A module's regions and how they lead to one another. A region is walked when it is first asked about.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

use super::arrivals::Arrivals;
use super::code::Code;
use super::elsewhere::Elsewhere;
use super::summary::{Conduct, Destination, Transfer, Way};
use super::walk::{Scope, Walker};

pub(super) struct Graph<'a> {
    pub code: &'a Code<'a>,
    pub elsewhere: &'a Elsewhere<'a>,
    /// The regions whose conduct was found in the first pass, in order. No other can break the convention by itself,
    /// shift its frame or make a system call.
    pub suspects: Vec<usize>,
    /// Whether a region moves the stack, when so many calls are followed from it.
    pub moves_stack: RefCell<HashMap<(usize, u8), bool>>,
    arrivals: Arrivals,
    /// Few are needed, so they are boxed.
    conducts: Vec<OnceCell<Box<Conduct>>>,
    is_called: Vec<OnceCell<bool>>,
    walker: RefCell<Walker>,
}

impl<'a> Graph<'a> {
    /// `conducts` has those of the suspects.
    pub fn new(
        (code, elsewhere): (&'a Code<'a>, &'a Elsewhere<'a>),
        conducts: Vec<OnceCell<Box<Conduct>>>,
        arrivals: Arrivals,
        walker: Walker,
    ) -> Self {
        Self {
            code,
            elsewhere,
            suspects: (0..conducts.len()).filter(|&region| conducts[region].get().is_some()).collect(),
            moves_stack: RefCell::default(),
            arrivals,
            is_called: vec![OnceCell::new(); conducts.len()],
            conducts,
            walker: walker.into(),
        }
    }

    pub fn conduct(&self, region: usize) -> &Conduct {
        self.conducts[region].get_or_init(|| {
            let (walker, region) = (&mut *self.walker.borrow_mut(), &self.code.regions[region]);
            walker.list(self.code, region);
            walker.summarize(self.code, region, Scope::Everything).conduct.into()
        })
    }

    /// The jumps to the start of a region, and if asked the calls, each with where it comes from.
    pub fn transfers_to(&self, region: usize, with_calls: bool) -> impl Iterator<Item = (usize, &Transfer)> {
        let start = self.code.regions[region].range.start;
        // The region before needs no jump.
        let before = region.checked_sub(1);
        let others = self.arrivals.at(start, with_calls).filter(move |&from| Some(from) != before);
        others.chain(before).flat_map(move |from| {
            let (all, to) = (&self.conduct(from).transfers, Destination::Code(start));
            let found = all[all.partition_point(|it| it.to < to)..].iter().take_while(move |it| it.to == to);
            found.filter(move |it| with_calls || it.way != Way::Call).map(move |it| (from, it))
        })
    }

    /// The same, without those that only seem to lead there.
    pub fn edges_to(&self, region: usize, with_calls: bool) -> impl Iterator<Item = (usize, &Transfer)> {
        self.transfers_to(region, with_calls).filter(move |(_, transfer)| !self.is_dead_end(transfer, region))
    }

    /// A region's calls and jumps to the start of a region.
    pub fn edges_from(&self, region: usize) -> impl Iterator<Item = (&Transfer, usize)> {
        let all = self.conduct(region).transfers.iter();
        let found = all.filter_map(|it| Some((it, self.code.function_at(it.to)?)));
        found.filter(|&(transfer, to)| !self.is_dead_end(transfer, to))
    }

    /// Whether `transfer` only seems to lead to `region`: it runs on with a frame, into a whole function.
    pub fn is_dead_end(&self, transfer: &Transfer, region: usize) -> bool {
        let is_called = || self.transfers_to(region, true).any(|(_, it)| it.way == Way::Call);
        transfer.runs_on_with_frame()
            && (self.conduct(region).is_described_whole() || *self.is_called[region].get_or_init(is_called))
    }
}
