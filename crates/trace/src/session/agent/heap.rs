//! The agent's own heap.
//!
//! The command's `malloc` may count its calls, have little room, or read its settings on the first one, which
//! the agent would make before there is an environment.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard, PoisonError};

use dlmalloc::{Allocator, Dlmalloc};

static IS_AGENT: AtomicBool = AtomicBool::new(false);
static OWN: Mutex<Dlmalloc<Pages>> = Mutex::new(Dlmalloc::new_with_allocator(Pages {
    areas: RefCell::new([const { 0..0 }; _]),
    reserve: Cell::new(None),
}));

/// The global allocator for an executable that has the [`agent`](crate::session::agent): the system's, except in a traced program.
pub struct Heap;

/// The heap grows by a multiple of this.
const STEP: usize = 1 << 20;

struct Pages {
    /// The heap's mappings, which it keeps a list of: a scan for pointers must leave them out.
    areas: RefCell<[Range<usize>; 256]>,
    /// One step that is mapped in advance. The command may use up its address space, and must still be able to end.
    reserve: Cell<Option<usize>>,
}

fn map(size: usize) -> Option<usize> {
    let (protection, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
    // SAFETY: a new mapping touches nothing else.
    let start = unsafe { libc::mmap(ptr::null_mut(), size, protection, flags, -1, 0) };
    (start != libc::MAP_FAILED).then(|| start.expose_provenance())
}

impl Pages {
    /// The heap unmaps only whole mappings, and the ends of others.
    fn unmap(&self, start: usize, len: usize) -> bool {
        for area in
            self.areas.borrow_mut().iter_mut().filter(|area| area.start < start + len && start < area.end)
        {
            area.end = area.start.max(start);
        }
        // SAFETY: the heap has no use for these pages.
        unsafe { libc::munmap(start as *mut _, len) == 0 }
    }
}

// SAFETY: it hands out fresh pages, and unmaps only those that it is told to.
unsafe impl Allocator for Pages {
    fn alloc(&self, size: usize) -> (*mut u8, usize, u32) {
        let mut areas = self.areas.borrow_mut();
        // Growing by a share of its size keeps the list short.
        let ample = size.max(areas.iter().map(Range::len).sum::<usize>() / 4).next_multiple_of(STEP);
        let Some(area) = areas.iter_mut().find(|area| area.start == area.end) else {
            return (ptr::null_mut(), 0, 0);
        };
        *area = match map(ample) {
            Some(start) => {
                self.reserve.set(self.reserve.get().or_else(|| map(STEP)));
                start..start + ample
            }
            None if size <= STEP => self.reserve.take().map_or(0..0, |start| start..start + STEP),
            None => 0..0,
        };
        (area.start as *mut u8, area.end - area.start, 0)
    }

    fn remap(&self, _: *mut u8, _: usize, _: usize, _: bool) -> *mut u8 {
        ptr::null_mut()
    }

    fn free_part(&self, start: *mut u8, size: usize, kept: usize) -> bool {
        self.unmap(start.addr() + kept, size - kept)
    }

    fn free(&self, start: *mut u8, size: usize) -> bool {
        self.unmap(start.addr(), size)
    }

    fn can_release_part(&self, _: u32) -> bool {
        true
    }

    fn allocates_zeros(&self) -> bool {
        true
    }

    fn page_size(&self) -> usize {
        crate::shared::page_size()
    }
}

/// Switches to the agent's own heap, and says whether that was in use already.
///
/// # Safety
/// Nothing has been allocated from the other.
pub(super) unsafe fn keep_apart() -> bool {
    IS_AGENT.swap(true, Relaxed)
}

/// Where the heap is.
pub(super) fn areas() -> impl Iterator<Item = Range<usize>> {
    own().map(|heap| heap.allocator().areas.borrow().clone()).into_iter().flatten()
}

/// Gives the memory that is free back to the system.
pub(super) fn trim() {
    bpfv_verifier::free_idle_memory();
    // SAFETY: it only unmaps what holds no block.
    own().map(|mut heap| unsafe { heap.trim(0) });
}

#[inline]
fn own() -> Option<MutexGuard<'static, Dlmalloc<Pages>>> {
    IS_AGENT.load(Relaxed).then(|| OWN.lock().unwrap_or_else(PoisonError::into_inner))
}

// SAFETY: both allocators keep the contract, and the choice between them is made before the first block.
unsafe impl GlobalAlloc for Heap {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            own().map_or_else(|| System.alloc(layout), |mut heap| heap.malloc(layout.size(), layout.align()))
        }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            own().map_or_else(
                || System.alloc_zeroed(layout),
                |mut heap| heap.calloc(layout.size(), layout.align()),
            )
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise.
        unsafe {
            match own() {
                Some(mut heap) => heap.realloc(block, layout.size(), layout.align(), size),
                None => System.realloc(block, layout, size),
            }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe {
            match own() {
                Some(mut heap) => heap.free(block, layout.size(), layout.align()),
                None => System.dealloc(block, layout),
            }
        }
    }
}
