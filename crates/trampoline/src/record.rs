//! The record of a call whose return is hooked, and the per-thread pool that records come from.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::call::Arguments;
use crate::memory::map_zeroed;
use crate::site::Site;
use crate::stack::Gap;

pub(crate) type RecordRef = Option<&'static Record>;

/// One call in progress. The body runs with its address in a callee-saved register, `keep`.
/// All zeroes is a valid, unused record.
#[repr(C, align(64))]
pub(crate) struct Record {
    /// Where an unwinder goes on. For a tail call this is the first function's caller.
    pub caller_address: Cell<usize>,
    pub caller_keep: Cell<usize>,
    /// Where the trampoline returns to. For a tail call this is the trampoline again.
    pub return_address: Cell<usize>,
    pub saved_keep: Cell<usize>,
    pub stack_pointer: Cell<usize>,
    pub frame_pointer: Cell<usize>,
    pub site: Cell<Option<&'static Site>>,
    /// The newest link that saw the entry.
    pub newest_link: Cell<u64>,
    /// Counts up with each use, from one; zero while it is unused.
    pub serial: AtomicU64,
    pub parent: Cell<RecordRef>,
    pub parent_serial: Cell<u64>,
    /// The next unused record, or the next inner call while a chain is being resumed.
    pub next: Cell<RecordRef>,
    pub pool: Cell<*const Pool>,
    /// How many tail calls led here.
    pub tail_calls: Cell<u32>,
    /// Whether the parents are known to be all of the recorded calls below this one.
    pub rooted: Cell<bool>,
    /// The frames between its caller and the next recorded call, once a trace has needed them.
    pub gap: Gap,
    pub arguments: Arguments,
}

impl Record {
    /// The record that `keep` holds at the trampoline's exit point.
    ///
    /// # Safety
    /// `keep` was read in a frame that returns to the exit point.
    #[inline]
    pub unsafe fn at(keep: usize) -> &'static Self {
        // SAFETY: the trampoline put a record there, callees preserve it, and records are never unmapped.
        unsafe { &*(keep as *const Self) }
    }

    /// The nearest recorded call below this one, unless that has ended first, on another stack.
    #[inline]
    pub fn parent(&self) -> RecordRef {
        self.parent.get().filter(|parent| parent.serial.load(Ordering::Relaxed) == self.parent_serial.get())
    }

    #[inline]
    pub fn set_parent(&self, parent: RecordRef) {
        self.parent.set(parent);
        self.parent_serial.set(parent.map_or(0, |parent| parent.serial.load(Ordering::Relaxed)));
    }

    /// This record and all of its parents.
    pub fn chain(&'static self) -> impl Iterator<Item = &'static Self> {
        std::iter::successors(Some(self), |record| record.parent())
    }

    /// The first of the calls that tail-called one another down to this one.
    pub fn first_of_tail_calls(&'static self) -> &'static Self {
        self.chain().take(self.tail_calls.get() as usize + 1).last().unwrap_or(self)
    }
}

/// One thread's records. All zeroes is a valid, empty pool.
pub(crate) struct Pool {
    pub unused: Cell<RecordRef>,
    pub serial: Cell<u64>,
    /// Each is as large as all before it.
    chunks: [Cell<Option<&'static [Record]>>; 24],
}

impl Pool {
    const FIRST_CHUNK: usize = 128;

    #[inline]
    pub fn take(&self) -> RecordRef {
        let record = self.unused.get().or_else(|| self.refill())?;
        self.unused.set(record.next.get());
        self.serial.set(self.serial.get() + 1);
        record.serial.store(self.serial.get(), Ordering::Relaxed);
        Some(record)
    }

    #[inline]
    pub fn give_back(&self, record: &'static Record) {
        let own = ptr::eq(record.pool.get(), self);
        record.serial.store(0, Ordering::Release);
        // A coroutine may return on another thread than it called on. The owner's next refill finds that record.
        if own {
            record.next.set(self.unused.replace(Some(record)));
        }
    }

    fn records(&self) -> impl Iterator<Item = &'static Record> {
        self.chunks.iter().map_while(Cell::get).flatten()
    }

    #[cold]
    fn refill(&self) -> RecordRef {
        let total = self.records().count();
        self.end_abandoned(total);
        let mut found = 0;
        for record in self.records().filter(|record| record.serial.load(Ordering::Acquire) == 0) {
            self.give_back(record);
            found += 1;
        }
        if found <= total / 4 {
            self.grow(total.max(Self::FIRST_CHUNK));
        }
        self.unused.get()
    }

    fn grow(&self, count: usize) -> Option<()> {
        let place = self.chunks.iter().find(|chunk| chunk.get().is_none())?;
        // SAFETY: zeroes are valid records, and the mapping is never removed.
        let chunk = unsafe { std::slice::from_raw_parts(map_zeroed::<Record>(count)?.as_ptr(), count) };
        place.set(Some(chunk));
        for record in chunk.iter().rev() {
            record.pool.set(self);
            self.give_back(record);
        }
        Some(())
    }

    /// Ends the calls that `longjmp` or an exception left behind. Only a newer call at exactly the same
    /// stack address proves that: a deeper address may be on another stack, and merely suspended.
    fn end_abandoned(&self, total: usize) -> Option<()> {
        let len = (total * 2).next_power_of_two();
        let memory = map_zeroed::<(usize, u64)>(len)?.as_ptr();
        // SAFETY: the mapping is new, zeroed, and removed only after its last use.
        let newest = unsafe { std::slice::from_raw_parts_mut(memory, len) };
        let slot = |newest: &[(usize, u64)], address: usize| {
            let start = address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
            (start..).map(|index| index % len).find(|&index| [0, address].contains(&newest[index].0))
        };
        let in_use = || {
            let serials = self.records().map(|record| (record, record.serial.load(Ordering::Relaxed)));
            serials.filter(|&(_, serial)| serial != 0)
        };
        // A tail call shares its address with a live call, and so proves nothing.
        for (record, serial) in in_use().filter(|(record, _)| record.tail_calls.get() == 0) {
            let index = slot(newest, record.stack_pointer.get())?;
            newest[index] = (record.stack_pointer.get(), newest[index].1.max(serial));
        }
        for (record, serial) in in_use() {
            if serial < newest[slot(newest, record.stack_pointer.get())?].1 {
                record.serial.store(0, Ordering::Relaxed);
            }
        }
        // SAFETY: the mapping is ours, and no longer borrowed.
        unsafe { libc::munmap(memory.cast(), size_of::<(usize, u64)>() * len) };
        Some(())
    }
}
