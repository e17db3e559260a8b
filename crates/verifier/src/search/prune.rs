//! What happens at a prune point: compare with earlier visits, then stop, or perhaps leave a checkpoint.

use super::checkpoints::Bucket;
use super::code::Step;
use super::meeting::Verdict;
use super::{Liveness, Loops, Search};
use crate::fault::Result;
use crate::lists::Lookup;
use crate::options::Mode;
use crate::program::InsnFlags;
use crate::state::CheckpointId;
use crate::target::HeldTarget;

/// Without `CAP_BPF`, an instruction with more checkpoints than this gets no further one.
const FULLEST_SIMPLE_BUCKET: u32 = 64;

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Says whether a checkpoint covers the path, which then ends. Otherwise this may leave one.
    ///
    /// Only a `CAREFUL` arrival can be in another mode than the fast one.
    #[inline(always)]
    #[doc(alias = "is_state_visited")]
    pub(super) fn try_to_prune<const CAREFUL: bool>(
        &mut self,
        flags: InsnFlags,
        steps: &mut [Step],
    ) -> Result<bool> {
        if CAREFUL && self.mode() == Mode::Plain {
            self.state.frames_mut().for_each(|frame| frame.stack.forget_erasures());
        }
        self.liveness.arrive(&mut self.state, self.at, self.analysis, &self.values, &self.target);
        let bucket = self.checkpoints.bucket_of(self.at, &self.state);
        let mut saves = self.pace.saves(flags, self.history.since(&self.state.trail));
        let &Bucket { newest, to_clean, len } = self.checkpoints.buckets.item(bucket);
        if let Some(newest) = newest.get() {
            if !L::IS_PRECOMPUTED && (to_clean > 0 || self.loops.changes_when_asked()) {
                self.clean_bucket(bucket, newest);
            }
            if self.search_bucket::<CAREFUL>(newest, flags, &mut saves)? {
                return Ok(true);
            }
            let counts = &mut self.checkpoints.counts;
            if len > counts.longest_bucket {
                counts.longest_bucket = len;
            }
        }
        if saves && (len <= FULLEST_SIMPLE_BUCKET || self.target.capabilities().may_be_complex()) {
            self.compact_if_due(steps);
            self.save_checkpoint(bucket, flags);
        }
        Ok(false)
    }

    /// Says whether a checkpoint of any kind covers the path, which then ends.
    #[inline(never)]
    pub(super) fn meet_and_prune(&mut self, id: CheckpointId, flags: InsnFlags) -> Result<bool> {
        let loop_head = match self.meet(id, flags)? {
            Verdict::Miss => return Ok(false),
            Verdict::Covered => None,
            Verdict::CoveredInLoop(head) => Some(head),
        };
        self.prune_in_general(id, loop_head, flags).map(|()| true)
    }

    /// Ends the path. Whatever the rest of the covering path read or depended on, this one would have too.
    /// Unless it is the `GENERAL` case, the checkpoint is finished and there is no log.
    #[inline(always)]
    pub(super) fn prune<const GENERAL: bool>(
        &mut self,
        covering: CheckpointId,
        loop_head: Option<CheckpointId>,
        flags: InsnFlags,
    ) -> Result {
        let checkpoint = &mut self.checkpoints[covering];
        checkpoint.misses.hit();
        // An open checkpoint is on this very path.
        if GENERAL && checkpoint.open_paths > 0 {
            self.publish_reads();
        }
        let (old, is_logged) = (self.checkpoints.state(covering), GENERAL && self.has_log());
        let may_have_precise_cells = !(L::needed_precise(&old.top).is_empty() && old.callers().is_empty());
        self.liveness.inherit(&mut self.state, old);
        if is_logged {
            self.publish_reads();
        }
        if loop_head.is_some() || is_logged || may_have_precise_cells {
            if flags.contains(InsnFlags::JUMP_POINT) {
                self.record_arrival();
            }
            self.inherit_precision(covering)?;
        }
        if let Some(head) = loop_head {
            C::close(self, covering, head)?;
        }
        if is_logged {
            self.log_pruned();
        }
        Ok(())
    }

    #[inline(never)]
    fn prune_in_general(
        &mut self,
        covering: CheckpointId,
        loop_head: Option<CheckpointId>,
        flags: InsnFlags,
    ) -> Result {
        self.prune::<true>(covering, loop_head, flags)
    }
}
