//! Finding the code that a program reads, copies or changes, and would see a patch in.

use std::collections::HashMap;
use std::ops::Range;

use super::code::Code;
use super::elsewhere::Elsewhere;
use super::summary::{Destination, Pointers};
use super::value::Value;

/// What one access covers. A wider one is listed as several.
const WORD: usize = 8;
/// A table of pointers to code has ended after this many other words.
const TABLE_GAP: usize = 4;
/// A loop has moved its pointer on, by up to this much, when it first compares it with the end.
const STRIDE: usize = 64;

/// The evidence from all of a module's functions.
#[derive(Default)]
pub(super) struct Reading {
    /// For each function that has some.
    pointers: Vec<Pointers>,
    /// The addresses of code that are stored in each variable.
    stored: HashMap<usize, Vec<usize>>,
    /// Addresses of code that are worked out outside their own region, and the region that does so.
    pub taken: Vec<(usize, usize)>,
}

/// What is read as data.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Read {
    pub here: Vec<Range<usize>>,
    /// What may be read too. It is passed to functions that have not been looked into.
    pub unasked: Vec<Range<usize>>,
    /// Addresses in other modules.
    pub elsewhere: Vec<usize>,
}

impl Reading {
    pub fn add(&mut self, region: (usize, &Range<usize>), pointers: Pointers) {
        let Pointers { accessed, passed, spans, stored, taken } = pointers;
        if !accessed.is_empty() || !passed.is_empty() {
            self.pointers.push(Pointers { accessed, passed, spans, ..Pointers::default() });
        }
        stored
            .into_iter()
            .for_each(|(variable, address)| self.stored.entry(variable).or_default().push(address));
        self.taken.extend(taken.into_iter().filter(|it| !region.1.contains(it)).map(|it| (it, region.0)));
    }

    /// Whether an address of code is stored in `variable`.
    pub fn is_stored_in(&self, variable: usize) -> bool {
        self.stored.contains_key(&variable)
    }

    /// Nothing that overlaps what `is_wanted` is left unasked.
    pub fn conclude(
        &self,
        code: &Code<'_>,
        elsewhere: &Elsewhere<'_>,
        is_wanted: impl Fn(&Range<usize>) -> bool,
    ) -> Read {
        let may_be_code = |value: Value| match value {
            Value::Loaded(slot) => {
                code.address_in(value).is_some() || self.stored.contains_key(&slot) || code.is_import(slot)
            }
            _ => true,
        };
        let mut read = Read::default();
        for Pointers { accessed, passed, spans, .. } in &self.pointers {
            let accessed = accessed.iter().map(|&value| (value, None));
            let uses = accessed.chain(passed.iter().map(|it| (it.value, Some(it))));
            for (value, passed) in uses.filter(|&(value, _)| may_be_code(value)) {
                let (here, away): (Vec<_>, Vec<_>) =
                    self.addresses(value, code, elsewhere).into_iter().partition(|&it| code.holds(it));
                let end = |start| passed?.end.filter(|_| code.address_in(value) == Some(start));
                let bytes = here.iter().flat_map(|&start| covered(start, end(start), spans));
                if passed.is_some() && away.is_empty() && !bytes.clone().any(|it| is_wanted(&it)) {
                    read.unasked.extend(bytes);
                } else if passed.is_none_or(|it| elsewhere.accesses(it.to, it.position)) {
                    read.here.extend(bytes);
                    read.elsewhere.extend(away);
                }
            }
        }
        read.elsewhere.sort_unstable();
        read.elsewhere.dedup();
        Read { here: super::disjoint(read.here), unasked: super::disjoint(read.unasked), ..read }
    }

    /// What `value` may point to.
    fn addresses(&self, value: Value, code: &Code<'_>, elsewhere: &Elsewhere<'_>) -> Vec<usize> {
        match value {
            Value::Address(address) => vec![address],
            Value::Loaded(slot) if code.is_import(slot) => {
                Vec::from_iter(elsewhere.address(Destination::Slot(slot)))
            }
            Value::Loaded(slot) => {
                self.stored.get(&slot).into_iter().flatten().copied().chain(table(code, slot)).collect()
            }
            _ => Vec::new(),
        }
    }
}

/// What a read at `start` covers, in a function that relates the ends of `spans`.
fn covered(
    start: usize,
    end: Option<usize>,
    spans: &[Range<usize>],
) -> impl Iterator<Item = Range<usize>> + Clone {
    let spans = spans.iter().filter(move |span| (start..=start + STRIDE).contains(&span.start));
    std::iter::once(start..end.unwrap_or(start + WORD)).chain(spans.cloned())
}

/// The pointers to code from `slot` on, if it holds one. Whatever reads through one entry reads through all.
fn table(code: &Code<'_>, slot: usize) -> Vec<usize> {
    let entry = |slot| code.word(slot).filter(|&word| code.holds(word) && !code.is_import(slot));
    let next =
        |&slot: &usize| (1..=TABLE_GAP).map(|words| slot + WORD * words).find(|&next| entry(next).is_some());
    let first = entry(slot).map(|_| slot);
    let len = if first.is_some_and(|slot| code.is_linkers(slot)) { 1 } else { usize::MAX };
    std::iter::successors(first, next).take(len).filter_map(entry).collect()
}
