//! The memory behind maps: large zeroed blocks that cost nothing until they are touched.

use std::io;
use std::ptr::{self, NonNull};

use crate::MapMemory;
use crate::span::Span;

/// The most that one block may reserve.
pub(crate) const MAX_BLOCK_BYTES: u64 = 1 << 38;

/// Anonymous private pages.
#[derive(Debug, Default)]
pub(crate) struct Pages {
    mappings: Vec<(usize, usize)>,
}

// SAFETY: fresh mappings are page-aligned zeros, and are unmapped only on drop.
unsafe impl MapMemory for Pages {
    fn allocate(&mut self, bytes: usize) -> io::Result<NonNull<u8>> {
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping at an address of the system's choice disturbs nothing.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), bytes, libc::PROT_READ | libc::PROT_WRITE, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        self.mappings.push((start.expose_provenance(), bytes));
        NonNull::new(start.cast()).ok_or_else(|| io::ErrorKind::OutOfMemory.into())
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        for &(start, bytes) in &self.mappings {
            // SAFETY: the mapping is ours, and its users are dropped with us.
            unsafe { libc::munmap(ptr::with_exposed_provenance_mut(start), bytes) };
        }
    }
}

/// A zeroed block. The runtime that holds it also holds the [`MapMemory`] that it came from.
pub(crate) type Block = Span<'static>;

/// Hands out [`Block`]s.
pub(crate) struct Allocator(Box<dyn MapMemory>);

impl Allocator {
    pub fn new(memory: Box<dyn MapMemory>) -> Self {
        Self(memory)
    }

    pub fn private() -> Self {
        Self(Box::new(Pages::default()))
    }

    /// Room for `count` items of `size` bytes.
    pub fn block(&mut self, count: u64, size: u64) -> Result<Block, String> {
        let bytes = count.checked_mul(size).filter(|&bytes| bytes <= MAX_BLOCK_BYTES);
        let bytes = bytes.and_then(|bytes| usize::try_from(bytes).ok());
        let bytes = bytes.ok_or_else(|| format!("it needs more than {} GiB", MAX_BLOCK_BYTES >> 30))?;
        let start =
            self.0.allocate(bytes.max(1)).map_err(|error| format!("no memory for {bytes} bytes: {error}"))?;
        // SAFETY: the block lives as long as this allocator, which its runtime drops after the last run.
        Ok(unsafe { Span::new(start.as_ptr().expose_provenance() as u64, bytes) })
    }
}
