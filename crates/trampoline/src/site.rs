//! A traced function's metadata: what the trampoline needs to know about it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicPtr, Ordering};

use crate::thread::Section;
use crate::{Handler, Kind};

/// One function. Sites are never freed, so a record or a stub may point to one for good.
#[repr(C)]
pub(crate) struct Site {
    table: AtomicPtr<Table>,
    /// The instruction after the switch, from which the function runs as if it were not traced.
    pub body: usize,
    pub extent: Range<usize>,
}

/// One link on one function.
#[derive(Clone)]
pub(crate) struct Hook {
    pub handler: Arc<dyn Handler>,
    pub cookie: u64,
    /// Links are numbered in the order that they were made.
    pub link: u64,
    pub kind: Kind,
    pub dedicated: bool,
    pub stack_words: u8,
}

/// The hooks on a function. A table is never changed, only replaced.
pub(crate) struct Table {
    /// In the order of their kinds, and within a kind in the order of their links.
    hooks: Box<[Hook]>,
    /// Where each kind's hooks end.
    ends: [usize; 3],
    /// The newest link. A call that began before a link was made does not run its exit hook.
    pub newest_link: u64,
    pub stack_words: u8,
}

impl Table {
    pub fn new(mut hooks: Vec<Hook>) -> Option<Box<Self>> {
        hooks.sort_by_key(|hook| (hook.kind, hook.link));
        Some(Box::new(Self {
            newest_link: hooks.iter().map(|hook| hook.link).max()?,
            stack_words: hooks.iter().map(|hook| hook.stack_words).max()?,
            ends: [Kind::Entry, Kind::ModifyReturn, Kind::Span]
                .map(|kind| hooks.partition_point(|hook| hook.kind <= kind)),
            hooks: hooks.into(),
        }))
    }

    pub fn hooks(&self) -> &[Hook] {
        &self.hooks
    }

    #[inline]
    pub fn of_kind(&self, kind: Kind) -> &[Hook] {
        let range = match kind {
            Kind::Entry => 0..self.ends[0],
            Kind::ModifyReturn => self.ends[0]..self.ends[1],
            Kind::Span => self.ends[1]..self.ends[2],
            Kind::Exit => self.ends[2]..self.hooks.len(),
        };
        // SAFETY: the ends are partition points of `hooks`, in ascending order.
        unsafe { self.hooks.get_unchecked(range) }
    }

    #[inline]
    pub fn is_entry_only(&self) -> bool {
        self.ends[0] == self.hooks.len()
    }

    /// Whether some hook runs after the body.
    #[inline]
    pub fn needs_record(&self) -> bool {
        self.ends[1] < self.hooks.len()
    }
}

impl Site {
    pub fn new(body: usize, extent: Range<usize>) -> Self {
        Self { table: AtomicPtr::default(), body, extent }
    }

    /// The current table, which stays allocated until the section ends.
    #[inline]
    pub fn table<'section>(&self, _: &'section Section) -> Option<&'section Table> {
        // SAFETY: a replaced table is freed only after every section that might have seen it has ended.
        unsafe { self.table.load(Ordering::Acquire).as_ref() }
    }

    /// A copy of the hooks.
    ///
    /// # Safety
    /// The caller holds the registry's lock, so that the table is not replaced meanwhile.
    pub unsafe fn hooks(&self) -> Vec<Hook> {
        // SAFETY: only the holder of the lock frees tables.
        unsafe { self.table.load(Ordering::Relaxed).as_ref() }
            .map_or_else(Vec::new, |table| table.hooks().to_vec())
    }

    /// Publishes `table`, and returns the one that readers may still hold.
    pub fn replace(&self, table: Option<Box<Table>>) -> Retired {
        Retired(self.table.swap(table.map_or(std::ptr::null_mut(), Box::into_raw), Ordering::AcqRel))
    }
}

/// A replaced table. It leaks unless it is freed.
pub(crate) struct Retired(*mut Table);

// SAFETY: a table holds only `Send + Sync` data.
unsafe impl Send for Retired {}

impl Retired {
    pub fn is_empty(&self) -> bool {
        self.0.is_null()
    }

    /// # Safety
    /// Every section that began before the table was replaced has ended.
    pub unsafe fn free(self) {
        if !self.is_empty() {
            // SAFETY: the pointer came from a box, and nobody else holds it any more.
            drop(unsafe { Box::from_raw(self.0) });
        }
    }
}
