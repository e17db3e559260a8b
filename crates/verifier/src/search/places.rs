//! The memory that states were kept in, which one search leaves to the next.
//!
//! Most objects have many programs, and a small one spends a twentieth of its instructions on getting this memory
//! and giving it back. What a place still holds is overwritten before it is read, as when a search reuses its own.

use std::sync::Mutex;

use super::worklist::Path;
use crate::state::{Stamps, State};

/// More than this many places are not worth holding on to.
const MOST_KEPT: usize = 2048;

/// There are as many as searches have run at once.
static IDLE: Mutex<Vec<Places>> = Mutex::new(Vec::new());

#[derive(Default)]
pub(super) struct Places {
    pub checkpoints: Vec<State>,
    pub paths: Vec<Path>,
    /// It goes on counting, so that no stack is taken for a copy of one that was left behind.
    pub stamps: Stamps,
}

impl Places {
    /// Neither this nor [`Places::leave`] waits, because a process may have forked while it held the lock.
    pub fn take() -> Places {
        IDLE.try_lock().ok().and_then(|mut idle| idle.pop()).unwrap_or_default()
    }

    pub fn leave(self) {
        if self.checkpoints.len() + self.paths.len() <= MOST_KEPT
            && self.stamps.has_plenty()
            && let Ok(mut idle) = IDLE.try_lock()
        {
            idle.push(self);
        }
    }
}

/// Frees the memory that verifications have left for later ones.
pub fn free_idle_memory() {
    if let Ok(mut idle) = IDLE.try_lock() {
        *idle = Vec::new();
    }
}
