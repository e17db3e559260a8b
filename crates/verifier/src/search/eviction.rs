//! When a checkpoint that keeps missing is evicted.

/// A checkpoint may miss this many times, and as many more for each hit.
const MISSES: i32 = 3;
/// The same for an open checkpoint of a loop, which has to survive until the loop converges.
const MISSES_IN_LOOP: i32 = 64;

/// How often a checkpoint may still fail to cover a path.
#[derive(Clone, Copy, Debug)]
#[doc(alias = "miss_cnt", alias = "hit_cnt")]
pub(super) struct MissBudget {
    /// The misses that it may still have.
    left: i32,
    /// How many of all those that it was allowed it loses when it is finished.
    on_loan: i32,
}

impl MissBudget {
    #[inline]
    pub const fn new(heads_loop: bool) -> MissBudget {
        let left = if heads_loop { MISSES_IN_LOOP } else { MISSES };
        MissBudget { left, on_loan: left - MISSES }
    }

    #[inline]
    pub fn hit(&mut self) {
        let more = MissBudget::new(self.on_loan != 0);
        self.left += more.left;
        self.on_loan += more.on_loan;
    }

    /// Says whether the budget has run out. A miss `counts` only on a path that will leave a checkpoint.
    #[inline(always)]
    pub fn miss(&mut self, counts: bool) -> bool {
        self.left -= i32::from(counts);
        self.left < 0
    }

    /// Counts a miss, unless the budget would run out.
    #[inline(always)]
    pub fn try_to_miss(&mut self) -> bool {
        let is_affordable = self.left > 0;
        if is_affordable {
            self.left -= 1;
        }
        is_affordable
    }

    #[inline]
    pub fn finish(&mut self) {
        self.left -= std::mem::take(&mut self.on_loan);
    }
}
