//! Keeps the pool of values small, and so in the cache, by dropping those that no state holds.

use crate::machine::Machine;

/// Below this many values, compacting is not worth its time.
pub(super) const SMALLEST_POOL: usize = 1 << 14;
/// New values to allow for each saved state, so that scanning the states stays a small share of the work.
const VALUES_PER_STATE: usize = 24;

impl Machine<'_> {
    /// Only between instructions, when nothing but states holds a handle.
    #[inline]
    pub(super) fn compact_if_due(&mut self) {
        if self.values.len() >= self.search.compact_at {
            self.compact();
        }
    }

    #[inline(never)]
    fn compact(&mut self) {
        let states = self.search.checkpoints.saved_states() + self.search.worklist.len();
        let allowance = SMALLEST_POOL + self.code.steps.len() + states * VALUES_PER_STATE;
        if self.values.len() < allowance {
            self.search.compact_at = allowance;
            return;
        }
        self.code.forget();
        self.search.checkpoints.forget_suspects();
        let mut frames: Vec<_> =
            (self.search.checkpoints.states_mut().chain(self.search.worklist.states_mut()))
                .chain([&mut self.state])
                .flat_map(|state| state.frames_mut())
                .collect();
        self.values.compact(&mut frames);
        self.search.compact_at = allowance + 2 * self.values.len();
    }
}
