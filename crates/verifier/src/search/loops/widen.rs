//! Helps a loop converge by forgetting the scalars that change from round to round and matter to nothing.

use bpfv_isa::InsnIdx;

use crate::search::cover::is_same_value;
use crate::search::{Liveness, Loops, Search};
use crate::state::{CellSet, CheckpointId, Class, ValueId};
use crate::target::{Feature, HeldTarget};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    pub(in crate::search) fn last_round_at(&self, at: InsnIdx, skip_latest: bool) -> Option<CheckpointId> {
        let checkpoints = &self.checkpoints;
        let depth = checkpoints.depth_below(self.state.trail.parent).saturating_sub(skip_latest.into());
        checkpoints.in_bucket(checkpoints.bucket_of(at, &self.state)).find(|&id| {
            let checkpoint = &checkpoints[id];
            checkpoint.at == at
                && checkpoint.open_paths > 0
                && checkpoint.depth < depth
                && checkpoints.state(id).same_callsites(&self.state)
        })
    }

    pub(in crate::search) fn widen(&mut self, last_round: CheckpointId) {
        self.ids.reset();
        let old = self.checkpoints.state(last_round);
        for index in old.frame_indices().rev() {
            let (old, current) = (old.frame(index), self.state.frame_mut(index));
            let both_hold = CellSet { slots: current.stack.spills(), ..CellSet::ALL };
            for cell in old.select(both_hold & !old.precise, Class::SCALARS).iter() {
                let (ours, theirs) = (old.get(cell), current.get(cell));
                let is_same = ours == theirs && !ours.has_id()
                    || match self.target.has(Feature::WideningIgnoresIds) {
                        true => self.values[ours].same_but_for_ids(&self.values[theirs]),
                        false => is_same_value(&self.values[ours], &self.values[theirs], &mut self.ids),
                    };
                if theirs.is_scalar() && !is_same {
                    current.set(cell, ValueId::UNKNOWN);
                }
            }
        }
    }
}
