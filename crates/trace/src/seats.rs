//! A small number for each traced thread, unique across the processes of a fork too.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bpfv_trampoline::ThreadId;

use crate::Error;
use crate::shared::{Block, Memory};

const MAX_THREADS: usize = 1 << 16;

/// A thread that starts after another has died takes over its seat.
pub(crate) struct Seats {
    taken: Block,
    /// By the thread's index in this process: the pid that took the seat, and the seat.
    known: Block,
}

impl Seats {
    pub fn new(memory: &mut Memory) -> Result<Self, Error> {
        Ok(Self { taken: memory.block(1)?, known: Memory::private().block(MAX_THREADS)? })
    }

    #[inline]
    pub fn of(&self, thread: ThreadId) -> u32 {
        let Some(known) = self.known.get(thread.index as usize) else { return u32::MAX };
        match known.load(Relaxed) {
            seat if seat >> 32 == u64::from(thread.pid) => seat as u32,
            _ => self.take(known, thread.pid),
        }
    }

    #[cold]
    fn take(&self, known: &AtomicU64, pid: u32) -> u32 {
        let seat = self.taken[0].fetch_add(1, Relaxed) as u32;
        known.store(u64::from(pid) << 32 | u64::from(seat), Relaxed);
        seat
    }

    /// How many have been taken.
    pub fn taken(&self) -> usize {
        self.taken[0].load(Relaxed) as usize
    }
}
