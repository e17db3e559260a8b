//! A lock in one word of shared memory that gives up rather than hang.
//!
//! Its holder may be the thread that a signal interrupted, or a process that was killed.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::{Duration, Instant};

use crate::Errno;

const FREE: u32 = 0;
const HELD: u32 = 1;
/// Held, and somebody has already waited in vain, so nobody else does.
const STUCK: u32 = 2;

const SPINS: u32 = 100;
const PATIENCE: Duration = Duration::from_secs(5);

/// Releases a lock on drop.
pub(crate) struct Guard<'a>(&'a AtomicU32);

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        release(self.0);
    }
}

#[inline]
pub(crate) fn hold(word: &AtomicU32) -> Result<Guard<'_>, Errno> {
    acquire(word).map(|()| Guard(word))
}

#[inline]
pub(crate) fn acquire(word: &AtomicU32) -> Result<(), Errno> {
    if try_acquire(word) { Ok(()) } else { wait(word) }
}

#[inline]
pub(crate) fn release(word: &AtomicU32) {
    word.store(FREE, Release);
}

#[inline]
fn try_acquire(word: &AtomicU32) -> bool {
    word.compare_exchange(FREE, HELD, Acquire, Relaxed).is_ok()
}

#[cold]
fn wait(word: &AtomicU32) -> Result<(), Errno> {
    for _ in 0..SPINS {
        std::hint::spin_loop();
        if word.load(Relaxed) == FREE && try_acquire(word) {
            return Ok(());
        }
    }
    let start = Instant::now();
    while !try_acquire(word) {
        if word.load(Relaxed) == STUCK {
            return Err(Errno::EBUSY);
        }
        if start.elapsed() > PATIENCE {
            _ = word.compare_exchange(HELD, STUCK, Relaxed, Relaxed);
        }
        std::thread::yield_now();
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stuck_lock_fails_at_once_until_it_is_released() {
        let word = AtomicU32::new(STUCK);
        assert_eq!(acquire(&word), Err(Errno::EBUSY));
        release(&word);
        assert_eq!(acquire(&word), Ok(()));
    }
}
