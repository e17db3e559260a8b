//! What backtracking did in kernels between 5.10 and 6.12, and no longer does.

use smallvec::SmallVec;

use super::Wanted;
use super::walk::Segment;
use crate::search::{Liveness, Loops, Search};
use crate::state::{CellSet, CheckpointId, Class, Id, Place};
use crate::target::{Feature, HeldTarget, Target};

/// Whether footprints describe this kernel's walks, so that some may be skipped.
pub(in crate::search) fn has_footprints(target: &Target) -> bool {
    target.has(Feature::WalksWholeSegments)
        && !target.has(Feature::TracesLinkedScalars)
        && target.has(Feature::BacktracksAcrossFrames) == target.has(Feature::BacktracksAnySpill)
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Cuts a segment at the last time that it passed its first instruction, where such a walk takes it to begin.
    #[inline(never)]
    pub(super) fn keep_last_round(&self, segment: &mut Segment) {
        let mut last = segment.last;
        for index in segment.entries.clone().rev() {
            let entry = &self.history.entries[index];
            if (entry.at..=last).contains(&segment.first) {
                segment.entries.start = index + 1;
                return;
            }
            last = entry.previous.get().unwrap_or(entry.at);
        }
    }

    /// The path's return to the start of its segment is taken for its first arrival there.
    pub(super) fn skip_first_round(&self, segment: &mut Segment) {
        if let [arrival, back, ..] = &self.history.entries[segment.entries.clone()]
            && [arrival.at, back.at] == [segment.first; 2]
        {
            segment.entries.start += 1;
        }
    }

    /// Wants every scalar of a checkpoint, or of the current state, that shares its id with a wanted one.
    /// A kernel quirk: they are wanted after the checkpoint has got its marks, and get none there.
    #[inline(never)]
    #[doc(alias = "mark_precise_scalar_ids")]
    pub(super) fn want_copies(&self, checkpoint: Option<CheckpointId>, wanted: &mut Wanted) {
        let state = self.state_at(checkpoint);
        let places = || {
            state.frame_indices().flat_map(|frame| {
                let linked = state.frame(frame).select(CellSet::ALL, Class::LINKED_SCALARS);
                linked.iter().map(move |cell| Place { frame, cell })
            })
        };
        let id_in = |place: Place| self.values[state.get(place)].id;
        let ids: SmallVec<[Id; 8]> = places().filter(|&place| wanted.has(place)).map(id_in).collect();
        places().filter(|&place| ids.contains(&id_in(place))).for_each(|place| wanted.add(place));
    }
}
