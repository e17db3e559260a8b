//! Which id of a saved state stands for which id of the current one, during one comparison.

use crate::state::Id;
use crate::target::capacity::STACK_SLOTS;

/// A pair for each register and slot of eight frames, as the kernel that cleared them all had.
const CAPACITY: usize = (11 + STACK_SLOTS) * 8;
/// An instruction makes a handful of ids at most, and no more than a million are processed.
const ABOVE_REAL_IDS: Id = Id(1 << 29);

pub(super) struct IdMap {
    pairs: Vec<(Id, Id)>,
    /// Stands in for a scalar that has no id.
    last_temporary: Id,
    /// Whether any id stands for another than itself.
    renames: bool,
    /// Whether there may be anything to reset.
    is_used: bool,
    reset_by_length: bool,
}

impl IdMap {
    pub fn new(reset_by_length: bool) -> IdMap {
        IdMap {
            pairs: Vec::new(),
            last_temporary: ABOVE_REAL_IDS,
            renames: false,
            is_used: true,
            reset_by_length,
        }
    }

    #[inline]
    pub fn reset(&mut self) {
        if self.is_used {
            self.pairs.clear();
            (self.last_temporary, self.renames, self.is_used) =
                (ABOVE_REAL_IDS, false, !self.reset_by_length);
            if !self.reset_by_length {
                self.clear_every_pair();
            }
        }
    }

    /// What the kernel did before each comparison, kept so that a benchmark can price it.
    #[inline(never)]
    fn clear_every_pair(&mut self) {
        self.pairs.resize(CAPACITY, (Id::NONE, Id::NONE));
        std::hint::black_box(&self.pairs);
        self.pairs.clear();
    }

    /// Whether `old` can stand for `current` and nothing else does, given the pairs so far.
    #[inline]
    #[doc(alias = "check_ids")]
    pub fn matches(&mut self, old: Id, current: Id) -> bool {
        if !(old.is_some() && current.is_some()) {
            return old == current;
        }
        self.record(old, current, |pair| pair.0 == old || pair.1 == current)
    }

    /// Whether `old` always stands for `current`. Several old ids may stand for the same one.
    pub fn maps_to(&mut self, old: Id, current: Id) -> bool {
        self.record(old, current, |pair| pair.0 == old)
    }

    #[inline]
    pub fn renames(&self) -> bool {
        self.renames
    }

    /// Whether this id is in a pair with another.
    #[inline]
    pub fn is_renamed(&self, id: Id) -> bool {
        id.is_some() && self.pairs.iter().any(|pair| (pair.0 == id) != (pair.1 == id))
    }

    /// The id itself, or a new one that nothing shares.
    #[inline]
    pub fn or_temporary(&mut self, id: Id) -> Id {
        if id.is_some() {
            return id;
        }
        (self.last_temporary.0, self.is_used) = (self.last_temporary.0 + 1, true);
        self.last_temporary
    }

    #[inline]
    fn record(&mut self, old: Id, current: Id, is_related: impl Fn(&(Id, Id)) -> bool) -> bool {
        match self.pairs.iter().find(|pair| is_related(pair)) {
            Some(&pair) => pair == (old, current),
            None => {
                self.pairs.push((old, current));
                self.renames |= old != current;
                self.is_used = true;
                true
            }
        }
    }
}
