//! What happens at a prune point: compare with earlier visits, then stop, or perhaps leave a checkpoint.

use bpfv_abi::{Program, ProgramFlags};
use bpfv_isa::InsnIdx;

use super::checkpoints::Checkpoints;
use super::cover::{Comparison, Mismatch, Strictness};
use super::suspect::Suspect;
use crate::fault::Result;
use crate::machine::Machine;
use crate::program::InsnFlags;
use crate::state::{CheckpointId, Frame, Pool, Target, ValueId};
use crate::target::PathRules;

/// A checkpoint is worth its cost once this many jumps and instructions have passed since the last.
const SPACING: (u32, u32) = (2, 8);
/// Inside a loop, where most checkpoints prune nothing, either of these has to pass.
const SPACING_IN_LOOP: (u32, u32) = (20, 100);
/// A history longer than this forces a checkpoint, which keeps backtracking short.
const LONGEST_HISTORY: u32 = 40;
/// A checkpoint is evicted after this many misses, and as many more for each hit.
const PATIENCE: u32 = 3;
/// The same for an open checkpoint of a loop, which has to survive until the loop converges.
const PATIENCE_IN_LOOP: u32 = 64;

/// A path that need not be followed further.
pub(super) struct Pruned {
    /// The open loop that it belongs to, where the kernel tracks loops by their entries.
    pub loop_head: Option<CheckpointId>,
}

/// What a checkpoint has to say about the current state.
pub(super) enum Verdict {
    Miss,
    Covered,
    /// Covered, provided that this loop, which is still being explored, turns out to be safe.
    CoveredInLoop(CheckpointId),
}

/// How far a path has got through the bucket of its prune point.
struct Visit {
    bucket: usize,
    next: Option<CheckpointId>,
    /// The last checkpoint that was passed and stays in the bucket.
    newer: Option<CheckpointId>,
    seen: u32,
    /// Whether the path leaves a checkpoint if none covers it. Only then does a miss count.
    saves: bool,
}

impl Checkpoints {
    /// Passes the checkpoints that their headers alone rule out, up to one that needs more thought.
    #[inline(always)]
    fn pass_plain_misses(
        &mut self,
        visit: &mut Visit,
        at: InsnIdx,
        frame: &Frame,
        values: &Pool,
    ) -> Option<CheckpointId> {
        let (mut next, mut newer, mut seen, saves) =
            (visit.next, visit.newer, visit.seen, u32::from(visit.saves));
        let found = loop {
            let Some(id) = next else { break None };
            let checkpoint = &mut self[id];
            (next, seen) = (checkpoint.next, seen + 1);
            if checkpoint.at == at {
                let (1.., Suspect::Gist(gist)) = (checkpoint.plain_misses, &checkpoint.suspect) else {
                    break Some(id);
                };
                if gist.admits(frame, values) {
                    break Some(id);
                }
                checkpoint.plain_misses -= saves;
                checkpoint.misses += saves;
            }
            newer = Some(id);
        };
        (visit.next, visit.newer, visit.seen) = (next, newer, seen);
        found
    }
}

/// The length of history from which each prune point makes a checkpoint.
pub(super) fn forcing_history(program: &Program, rules: &PathRules) -> u32 {
    match (program.flags.contains(ProgramFlags::TEST_STATE_FREQ), rules.forces_checkpoints) {
        (true, _) => 0,
        (false, true) => LONGEST_HISTORY + 1,
        (false, false) => u32::MAX,
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub(super) fn try_to_prune(&mut self, flags: InsnFlags) -> Result<Option<Pruned>> {
        let bucket = self.search.checkpoints.bucket_of(self.at, &self.state);
        let (jumps, insns) = self.search.since_last_checkpoint();
        let saves = jumps >= SPACING.0 && insns >= SPACING.1 || self.is_checkpoint_forced(flags);
        let mut visit = Visit {
            bucket,
            next: self.search.checkpoints.buckets[bucket].newest,
            newer: None,
            seen: 0,
            saves,
        };
        if visit.next.is_some()
            && let Some(pruned) = self.search_bucket(&mut visit, flags)?
        {
            return Ok(Some(pruned));
        }
        if visit.saves {
            self.save_checkpoint(bucket);
        }
        Ok(None)
    }

    #[inline(always)]
    fn is_checkpoint_forced(&self, flags: InsnFlags) -> bool {
        let history = self.search.history.end() - self.state.trail.history_start;
        flags.contains(InsnFlags::FORCE_CHECKPOINT) || history >= self.search.forcing_history
    }

    /// Looks for a checkpoint that covers the state, and evicts those that keep missing.
    #[inline(always)]
    fn search_bucket(&mut self, visit: &mut Visit, flags: InsnFlags) -> Result<Option<Pruned>> {
        self.clean_finished(visit.bucket);
        while let Some(id) =
            self.search.checkpoints.pass_plain_misses(visit, self.at, &self.state.top, &self.values)
        {
            if let Some(pruned) = self.meet(id, visit, flags)? {
                return Ok(Some(pruned));
            }
        }
        let counts = &mut self.search.checkpoints.counts;
        counts.longest_bucket = counts.longest_bucket.max(visit.seen);
        Ok(None)
    }

    #[inline(never)]
    fn meet(&mut self, id: CheckpointId, visit: &mut Visit, flags: InsnFlags) -> Result<Option<Pruned>> {
        let is_open = self.search.checkpoints[id].open_paths > 0;
        match if is_open { self.meet_open(id, flags)? } else { self.meet_finished(id) } {
            Verdict::Miss => {}
            Verdict::Covered => return self.prune(id, None, flags).map(Some),
            Verdict::CoveredInLoop(head) => return self.prune(id, Some(head), flags).map(Some),
        }
        if is_open && visit.saves {
            let (jumps, insns) = self.search.since_last_checkpoint();
            let is_forced = self.rules.forces_checkpoints && self.is_checkpoint_forced(flags);
            visit.saves = is_forced || jumps >= SPACING_IN_LOOP.0 || insns >= SPACING_IN_LOOP.1;
        }
        let patience =
            if is_open && flags.contains(InsnFlags::FORCE_CHECKPOINT) { PATIENCE_IN_LOOP } else { PATIENCE };
        let checkpoint = &mut self.search.checkpoints[id];
        checkpoint.misses += u32::from(visit.saves);
        let Some(misses_left) = ((checkpoint.hits + 1) * patience).checked_sub(checkpoint.misses) else {
            self.search.evict(id, visit.newer, &self.rules);
            return Ok(None);
        };
        let is_gist_enough = match &checkpoint.suspect {
            Suspect::Gist(_) if is_open => {
                patience == PATIENCE_IN_LOOP
                    && flags.intersects(InsnFlags::ITER_NEXT | InsnFlags::CALLS_CALLBACK)
            }
            Suspect::Gist(gist) => gist.is_marked && checkpoint.loop_entry.is_none(),
            _ => false,
        };
        checkpoint.plain_misses = if is_gist_enough { misses_left } else { 0 };
        visit.newer = Some(id);
        Ok(None)
    }

    #[inline(always)]
    fn meet_finished(&mut self, id: CheckpointId) -> Verdict {
        match self.open_loop_around(id) {
            None if self.is_covered_by(id, Strictness::Marked) => Verdict::Covered,
            Some(head) if self.is_covered_by(id, Strictness::Within) => Verdict::CoveredInLoop(head),
            _ => Verdict::Miss,
        }
    }

    #[inline(always)]
    pub(super) fn is_covered_by(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        !self.search.checkpoints[id].suspect.rules_out(&self.state.top, &self.values, strictness)
            && self.compare_with(id, strictness)
    }

    #[inline(never)]
    fn compare_with(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let (last_id, checkpoints) = (self.last_id(), &mut self.search.checkpoints);
        let (checkpoint, old, current) = (&checkpoints[id], checkpoints.state(id), &self.state);
        let mut comparison = Comparison {
            values: &self.values,
            ids: &mut self.search.ids,
            last_id,
            rules: &self.rules,
            flow: self.analysis.flow.as_ref(),
            strictness,
            is_cleaned: checkpoint.is_cleaned,
        };
        if let (Suspect::Cell(cell), Strictness::Marked) = (checkpoint.suspect, strictness)
            && comparison.is_ruled_out_by(cell, &old.top, &current.top)
        {
            return false;
        }
        let result = comparison.check(old, current, self.at);
        // What cleaning has erased from a state is still there to be read, but is no ground for suspicion.
        if let Err(Mismatch::Top(cell)) = result
            && (!checkpoint.is_cleaned || old.top.read.has(cell))
        {
            let suspect = Suspect::after_mismatch(cell, &old.top, &current.top, &self.values, strictness);
            (checkpoints[id].suspect, checkpoints[id].plain_misses) = (suspect, 0);
        }
        result.is_ok()
    }

    /// Ends the path. Whatever the rest of the covering path read or depended on, this one would have too.
    #[inline(never)]
    fn prune(
        &mut self,
        covering: CheckpointId,
        loop_head: Option<CheckpointId>,
        flags: InsnFlags,
    ) -> Result<Pruned> {
        self.search.checkpoints[covering].hits += 1;
        self.inherit_reads(covering);
        if flags.contains(InsnFlags::JUMP_POINT) {
            self.record_arrival();
        }
        self.inherit_precision(covering)?;
        let loop_head = match loop_head {
            Some(_) if self.rules.converges_by_component => self.add_backedge(covering).map(|()| None)?,
            Some(head) => self.search.checkpoints.close_loop(self.state.trail.parent, head),
            None => None,
        };
        if self.log.is_some() {
            self.log_pruned();
        }
        Ok(Pruned { loop_head })
    }

    #[inline(never)]
    fn save_checkpoint(&mut self, bucket: usize) {
        self.compact_if_due();
        self.report_reads();
        if std::mem::take(&mut self.state.trail.has_born_precise) {
            self.state.rewrite(&mut self.values, ValueId::is_scalar, |values, scalar| {
                (values[scalar].target == Target::Precise)
                    .then(|| values.derive(scalar, |value| value.target = Target::None))
            });
        }
        let search = &mut self.search;
        self.state.trail.history_end = search.history.end();
        let id = search.checkpoints.add(&self.state, self.at, self.previous, bucket);
        search.checkpoints.counts.hold(&self.rules);
        search.at_last_checkpoint = (search.jumps, search.insns);
        if self.rules.converges_by_component {
            self.enter_component(id);
        }
        self.descend_from_new_checkpoint();
        let trail = &mut self.state.trail;
        (trail.parent, trail.first, trail.history_start, trail.settled) =
            (Some(id), self.at, trail.history_end, 0);
    }
}

impl super::Search {
    /// The jumps and the instructions that were processed since any path last left a checkpoint.
    fn since_last_checkpoint(&self) -> (u32, u32) {
        (self.jumps - self.at_last_checkpoint.0, self.insns - self.at_last_checkpoint.1)
    }
}
