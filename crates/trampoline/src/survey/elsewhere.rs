//! Summaries of code that a module leads to: through its linker's stubs, and in other modules.

use std::cell::{OnceCell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;

use gimli::EhFrameOffset;

use super::code::{Code, Region};
use super::summary::{Destination, Summary};
use super::value::Value;
use super::walk::{Scope, Walker};
use crate::{Module, eh_frame};

/// Code is read this far from an address at which no unwind entry begins.
const UNDESCRIBED_LEN: usize = 256;

pub(super) struct Elsewhere<'a> {
    modules: Vec<(&'a Module, OnceCell<Code<'a>>)>,
    walker: RefCell<Walker>,
    summaries: RefCell<HashMap<usize, Rc<Summary>>>,
    /// Whether the function at an address reads or writes through an argument.
    accesses: RefCell<HashMap<(usize, u8), bool>>,
}

impl<'a> Elsewhere<'a> {
    pub fn new(modules: &'a [Module]) -> Self {
        let modules = modules.iter().map(|module| (module, OnceCell::new())).collect();
        Self {
            modules,
            walker: RefCell::default(),
            summaries: RefCell::default(),
            accesses: RefCell::default(),
        }
    }

    fn code_at(&self, address: usize) -> Option<&Code<'a>> {
        let (module, code) =
            self.modules.iter().find(|(module, _)| module.segment_range(address).is_some())?;
        Some(code.get_or_init(|| Code::new(module)))
    }

    /// The address that `destination` stands for, or will once the loader has bound it.
    pub fn address(&self, destination: Destination) -> Option<usize> {
        match destination {
            Destination::Code(address) => Some(address),
            Destination::Slot(slot) => {
                let name = self.code_at(slot)?.imports.get(&slot)?;
                self.modules.iter().find_map(|(module, _)| Some(module.dynamic()?.export(name)?.start))
            }
        }
    }

    /// What the code from `address` on does.
    pub fn summary(&self, address: usize) -> Option<Rc<Summary>> {
        if let Some(summary) = self.summaries.borrow().get(&address) {
            return Some(Rc::clone(summary));
        }
        let code = self.code_at(address).filter(|code| code.module.is_code(address))?;
        let entry = code.tables.as_ref().and_then(|tables| tables.entry_for(address));
        let extent = entry.as_ref().map(eh_frame::extent).or_else(|| code.module.segment_range(address))?;
        let described_at = entry.filter(|_| extent.start == address).map(|it| EhFrameOffset(it.offset()));
        let end = if described_at.is_some() { extent.end } else { extent.end.min(address + UNDESCRIBED_LEN) };
        let region = Region { range: address..end, is_function: true, has_symbol: false, described_at };
        let walker = &mut *self.walker.borrow_mut();
        walker.list(code, &region);
        let summary = Rc::new(walker.summarize(code, &region, Scope::Reachable));
        self.summaries.borrow_mut().insert(address, Rc::clone(&summary));
        Some(summary)
    }

    /// Whether the function at `destination` reads or writes through its argument at `position`, or passes it to
    /// one that does. The answer does not depend on what was asked before.
    pub fn accesses(&self, destination: Destination, position: u8) -> bool {
        let Some(first) = self.address(destination).map(|address| (address, position)) else { return false };
        let known = &mut *self.accesses.borrow_mut();
        if let Some(&accesses) = known.get(&first) {
            return accesses;
        }
        let (mut pending, mut seen) = (VecDeque::from([first]), HashSet::from([first]));
        while let Some(next @ (address, position)) = pending.pop_front() {
            let is_argument =
                |value: Value| matches!(value, Value::Arguments(all) if all >> position & 1 == 1);
            let accesses = known.get(&next).copied().or_else(|| {
                let pointers = &self.summary(address)?.pointers;
                let passed = pointers.passed.iter().filter(|passed| is_argument(passed.value));
                let onwards = passed.filter_map(|it| Some((self.address(it.to)?, it.position)));
                pending.extend(onwards.filter(|&it| seen.insert(it)));
                Some(pointers.accessed.iter().copied().any(is_argument))
            });
            if accesses == Some(true) {
                known.extend([(first, true), (next, true)]);
                return true;
            }
        }
        known.extend(seen.into_iter().map(|it| (it, false)));
        false
    }
}
