//! What backtracking did in kernels between 5.10 and 6.12, and no longer does.

use smallvec::SmallVec;

use super::Wanted;
use super::walk::Segment;
use crate::fault::{Rejection, Result};
use crate::search::{Liveness, Loops, Search};
use crate::state::{CellSet, CheckpointId, Class, Id, Place};
use crate::target::{Feature, HeldTarget, Target};

/// The entries from which a segment is far longer than any that a checkpoint ends.
pub(super) const LONG_SEGMENT: usize = 1 << 12;
/// How many entries of such segments may be walked for each instruction of the limit. That takes a few seconds.
const WALKED_PER_INSN: u64 = 512;

/// Whether footprints describe this kernel's walks, so that some may be skipped.
pub(in crate::search) fn has_footprints(target: &Target) -> bool {
    let across_frames = target.has(Feature::BacktracksAcrossFrames);
    target.has(Feature::WalksWholeSegments)
        && across_frames == target.has(Feature::BacktracksAnySpill)
        && (across_frames || !target.has(Feature::TracesLinkedScalars))
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// A kernel that lets a history grow without end walks all of it in each round of a loop, and takes minutes.
    #[cold]
    pub(super) fn count_long_segment(&mut self, entries: usize) -> Result {
        self.history.walked_at_length += entries as u64;
        if self.history.walked_at_length <= WALKED_PER_INSN * u64::from(self.pace.insn_limit) {
            return Ok(());
        }
        Err(Rejection::unsupported(
            "a loop that this kernel would backtrack through for minutes; later ones do not",
        ))
    }

    /// The first walk that knew several frames kept these arguments for the next one, which then may report a bug.
    pub(super) fn end_walk_at_entry(&self, left: CellSet) -> Result {
        let keeps_them =
            self.target.has(Feature::BacktracksAcrossFrames) && !self.target.has(Feature::WalksEndAtEntries);
        if left.is_empty() || !keeps_them {
            return Ok(());
        }
        Err(Rejection::unsupported(
            "a global function on whose argument this kernel may report a bug of its own; later ones do not",
        ))
    }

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
        let id_in = |place: Place| self.values[state.get(place)].id.unshifted();
        let ids: SmallVec<[Id; 8]> = places().filter(|&place| wanted.has(place)).map(id_in).collect();
        places().filter(|&place| ids.contains(&id_in(place))).for_each(|place| wanted.add(place));
    }
}
