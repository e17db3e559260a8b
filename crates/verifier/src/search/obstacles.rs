//! For the profile: which cells kept the current path from being pruned here.

use super::Snapshot;
use super::cover::{Comparison, Scalars, Strictness};
use super::id_map::IdMap;
use crate::state::Place;
use crate::target::{AnyTarget, HeldTarget};

/// How far into a bucket to look for an earlier visit.
const LOOKBACK: usize = 64;

/// Compares states on its own, so that the search is not disturbed.
pub(crate) struct Obstacles(IdMap);

impl Obstacles {
    pub fn new() -> Obstacles {
        Obstacles(IdMap::new(true))
    }

    /// Reports each cell that matters in which the path differs from an earlier visit: the newest
    /// that is finished, or else the loop's last round.
    pub fn find(&mut self, now: &Snapshot<'_, '_>, mut report: impl FnMut(Place)) {
        let (checkpoints, current) = (now.checkpoints, now.state);
        let visits =
            checkpoints.in_bucket(checkpoints.bucket_of(now.at, current)).take(LOOKBACK).filter(|&id| {
                let old = checkpoints.state(id);
                // A checkpoint that was made just now, or that nothing has depended on yet, has no marks.
                checkpoints[id].at == now.at
                    && old.same_callsites(current)
                    && old.frames().any(|frame| !(frame.read | frame.precise).is_empty())
            });
        let Some(id) = visits.min_by_key(|&id| checkpoints[id].open_paths > 0) else { return };
        let old = checkpoints.state(id);
        let target = AnyTarget::hold(now.target);
        let mut comparison =
            Comparison::new(now.values, &mut self.0, &target, Strictness::Marked, Scalars::AsMarked);
        for frame in old.frame_indices() {
            let (ours, theirs) = (old.frame(frame), current.frame(frame));
            for cell in (ours.read | ours.precise).iter() {
                if comparison.is_ruled_out_by(cell, ours, theirs) {
                    report(Place { frame, cell });
                }
            }
        }
    }
}
