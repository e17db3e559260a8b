//! Which cells of a checkpoint some later instruction reads. Only those can keep it from covering a path.

mod chains;
mod dataflow;
mod precomputed;

use bpfv_abi::Program;
use bpfv_isa::InsnIdx;

pub(super) use self::chains::ParentChains;
pub(super) use self::dataflow::DataFlow;
pub(super) use self::precomputed::Precomputed;
use super::checkpoints::Checkpoints;
use super::{Loops, Search};
use crate::fault::Result;
use crate::lists::Lookup;
use crate::program::Analysis;
use crate::shortcuts::Hint;
use crate::state::{CellSet, ChainIdx, CheckpointId, Frame, Pool, State, SubprogIdx, WhichFrame};
use crate::target::{Feature, HeldTarget, Target};

/// One way of finding that out. Its answer is the `read` mask in each frame of a finished checkpoint.
///
/// The view keeps a path's reads and writes of registers in its frames, for any algorithm that wants them.
pub(super) trait Liveness: Default {
    /// Whether the answer was there before the search, which then goes over a program with constants folded.
    const IS_PRECOMPUTED: bool = false;
    /// Whether it wants to hear of the [end](Liveness::end_writes) of each instruction's writes.
    const COUNTS_WRITES: bool = false;

    /// The path is at a prune point, and is about to be compared.
    #[inline(always)]
    fn arrive(
        &self,
        _path: &mut State,
        _at: InsnIdx,
        _analysis: &Analysis<'_>,
        _values: &Pool,
        _target: &Target,
    ) {
    }

    /// Names the series of calls that leads to `function` from `caller`, or that starts with it.
    fn chain_to(
        &mut self,
        caller: Option<(ChainIdx, InsnIdx)>,
        function: SubprogIdx,
        analysis: &Analysis<'_>,
    ) -> ChainIdx;
    fn read_slots(&mut self, path: &mut State, at: InsnIdx, frame: impl WhichFrame, slots: u64);
    fn write_slots(&mut self, path: &mut State, frame: impl WhichFrame, slots: u64);
    /// An instruction that could have written slots is over. It has `stayed` in its function, or has not.
    #[inline(always)]
    fn end_writes(&mut self, _path: &State, _at: InsnIdx, _stayed: bool) {}
    /// Somebody is about to look at the marks of the path's checkpoints, or to save the path as one.
    fn publish(&mut self, path: &mut State, checkpoints: &mut Checkpoints);
    /// The path has just been saved.
    fn start_segment(&mut self, path: &mut State);
    /// The path is pruned, and would have read whatever was read after `covering`.
    #[inline(always)]
    fn inherit(&mut self, _path: &mut State, _covering: &State) {}
    /// A state that was pruned in an open loop would have read whatever was read after `covering`. Says whether that is news.
    #[inline(always)]
    fn carry(
        &mut self,
        _checkpoints: &mut Checkpoints,
        _covering: CheckpointId,
        _pruned: CheckpointId,
    ) -> Result<bool> {
        Ok(false)
    }
    /// The path is about to end, or to return from its function.
    fn leave(
        &mut self,
        path: &mut State,
        checkpoints: &mut Checkpoints,
        program: &Program,
        analysis: &Analysis<'_>,
    );
    /// No path below a checkpoint at `at` is open any more.
    fn finalize(&self, saved: &mut State, at: InsnIdx, analysis: &Analysis<'_>);
    /// Those precise cells of a checkpoint's frame that a path which it covers has to inherit.
    fn needed_precise(saved: &Frame) -> CellSet;
    /// The log's `mark_read`.
    fn longest_walk(&self) -> u32;
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    #[inline(always)]
    pub(super) fn publish_reads(&mut self) {
        self.liveness.publish(&mut self.state, &mut self.checkpoints);
    }

    /// Fixes what is live in those of this point's checkpoints whose marks have become final.
    #[inline(always)]
    #[doc(alias = "clean_live_states")]
    pub(super) fn clean_bucket(&mut self, bucket: usize, newest: CheckpointId) {
        // Mostly the newest is the only one.
        if let Some(next) = self.clean_one(bucket, newest) {
            self.clean_older(bucket, next);
        }
    }

    #[inline(never)]
    fn clean_older(&mut self, bucket: usize, mut id: CheckpointId) {
        while let Some(next) = self.clean_one(bucket, id) {
            id = next;
        }
    }

    /// Gives the next checkpoint of the bucket, unless none of the rest can change.
    #[inline(always)]
    fn clean_one(&mut self, bucket: usize, id: CheckpointId) -> Option<CheckpointId> {
        let checkpoint = &self.checkpoints[id];
        let (next, may_change) =
            (checkpoint.next.get(), !checkpoint.is_cleaned || checkpoint.loop_entry.is_some());
        if may_change && checkpoint.open_paths == 0 && self.clean(id) {
            let to_clean = &mut self.checkpoints.buckets.item_mut(bucket).to_clean;
            *to_clean -= 1;
            return next.filter(|_| *to_clean > 0 || self.loops.changes_when_asked());
        }
        next
    }

    /// Says whether this finished checkpoint's marks have just become final.
    #[inline(always)]
    fn clean(&mut self, id: CheckpointId) -> bool {
        let may_keep_marks = self.target.has(Feature::OpenLoopsKeepMarks)
            && self.loops.may_be_in_open_loop(&self.checkpoints[id]);
        if may_keep_marks { self.clean_unless_in_open_loop(id) } else { self.clean_here(id) }
    }

    #[inline(never)]
    fn clean_unless_in_open_loop(&mut self, id: CheckpointId) -> bool {
        self.loops.open_around(&mut self.checkpoints, id).is_none() && self.clean_here(id)
    }

    #[inline(always)]
    fn clean_here(&mut self, id: CheckpointId) -> bool {
        let (checkpoint, state) = self.checkpoints.split(id);
        if checkpoint.is_cleaned || checkpoint.at != self.at || !state.same_callsites(&self.state) {
            return false;
        }
        (checkpoint.is_cleaned, checkpoint.hint) = (true, Hint::None);
        let saved = self.checkpoints.state_mut(id);
        self.liveness.finalize(saved, self.at, self.analysis);
        if self.loops.needs_finished_history() {
            // A walk from a backedge may yet come by, and must find no scalar in a dead cell.
            saved.frames_mut().for_each(Frame::forget_dead_values);
        }
        true
    }
}
