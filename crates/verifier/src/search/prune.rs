//! What happens at a prune point: compare with earlier visits, then stop, or perhaps leave a checkpoint.

use bpfv_abi::{Program, ProgramFlags};
use bpfv_isa::InsnIdx;
use smallvec::SmallVec;

use super::checkpoints::{Bucket, Checkpoint};
use super::code::Step;
use super::cover::{Comparison, Mismatch, Scope, Strictness};
use super::eviction::MissBudget;
use crate::fault::Result;
use crate::options::Mode;
use crate::program::InsnFlags;
use crate::search::{Liveness, Loops, Search};
use crate::shortcuts::Hint;
use crate::state::{CellSet, CheckpointId, Contents, Frame, Id, Pointee, Pool, ValueId, slots_in};
use crate::target::{Feature, HeldTarget, Target};

/// A checkpoint is worth its cost once this many jumps and instructions have passed since the last.
const SPACING: (u32, u32) = (2, 8);
/// Inside a loop, where most checkpoints prune nothing, either of these has to pass.
const SPACING_IN_LOOP: (u32, u32) = (20, 100);
/// A history longer than this forces a checkpoint, which keeps backtracking short.
const LONGEST_HISTORY: u32 = 40;
/// Without `CAP_BPF`, an instruction with more checkpoints than this gets no further one.
const FULLEST_SIMPLE_BUCKET: u32 = 64;

/// What a checkpoint has to say about the current state.
pub(super) enum Verdict {
    Miss,
    Covered,
    /// Covered, provided that this loop, which is still being explored, turns out to be safe.
    CoveredInLoop(CheckpointId),
}

/// The length of history from which each prune point makes a checkpoint.
pub(super) fn forcing_history(program: &Program, target: &Target) -> u32 {
    let saves_always =
        program.flags.contains(ProgramFlags::TEST_STATE_FREQ) && target.capabilities().may_be_complex();
    match (saves_always, target.has(Feature::LongHistoryForcesCheckpoints)) {
        (true, _) => 0,
        (false, true) => LONGEST_HISTORY + 1,
        (false, false) => u32::MAX,
    }
}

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
        if CAREFUL && self.shortcuts.mode == Mode::Plain {
            self.state.frames_mut().for_each(|frame| frame.stack.forget_erasures());
        }
        self.liveness.arrive(&mut self.state, self.at, self.analysis, &self.values, &self.target);
        let bucket = self.checkpoints.bucket_of(self.at, &self.state);
        let is_due = self.pace.jumps >= SPACING.0 && self.pace.insns_since_checkpoint() >= SPACING.1;
        // 1 or 0, as it is also what each miss counts.
        let mut saves = i32::from(is_due || self.is_checkpoint_forced(flags));
        let Bucket { newest, to_clean, len } = self.checkpoints.buckets[bucket];
        if newest.is_some() {
            if !L::IS_PRECOMPUTED && (to_clean > 0 || self.loops.changes_when_asked()) {
                self.clean_bucket(bucket);
            }
            if self.search_bucket::<CAREFUL>(newest, flags, &mut saves)? {
                return Ok(true);
            }
            let counts = &mut self.checkpoints.counts;
            counts.longest_bucket = counts.longest_bucket.max(len);
        }
        if saves != 0 && (len <= FULLEST_SIMPLE_BUCKET || self.target.capabilities().may_be_complex()) {
            self.compact_if_due(steps);
            self.save_checkpoint(bucket, flags);
        }
        Ok(false)
    }

    /// Looks for a checkpoint that covers the state, and evicts those that keep missing.
    #[inline(always)]
    fn search_bucket<const CAREFUL: bool>(
        &mut self,
        mut next: Option<CheckpointId>,
        flags: InsnFlags,
        saves: &mut i32,
    ) -> Result<bool> {
        let mut newer = None;
        // Only the first open checkpoint can stop the path from leaving one.
        let mut most_open_paths = if *saves == 0 { u32::MAX } else { 0 };
        let mode = if CAREFUL { self.shortcuts.mode } else { Mode::Fast };
        while let Some((id, is_ruled_out)) = pass_plain_misses::<CAREFUL>(
            self.checkpoints.all_mut(),
            self.at,
            &self.state.top,
            &self.values,
            next,
            &mut newer,
            (*saves, most_open_paths),
        ) {
            if mode == Mode::Plain || !is_ruled_out {
                match self.meet(id, self.checkpoints[id].open_paths > 0, flags)? {
                    Verdict::Miss => {}
                    Verdict::Covered => return self.prune(id, None, flags).map(|()| true),
                    Verdict::CoveredInLoop(head) => {
                        return self.prune_in_loop(id, head, flags).map(|()| true);
                    }
                }
            } else if mode == Mode::Audit {
                self.audit_hint(id, flags);
            }
            if self.checkpoints[id].open_paths > 0 {
                *saves &= i32::from(self.saves_in_loop(flags));
                most_open_paths = u32::MAX;
            }
            let checkpoint = &mut self.checkpoints[id];
            next = checkpoint.next;
            match checkpoint.misses.miss(*saves) {
                true => self.evict(id, newer),
                false => newer = Some(id),
            }
        }
        Ok(false)
    }

    #[inline(always)]
    fn saves_in_loop(&self, flags: InsnFlags) -> bool {
        self.pace.jumps >= SPACING_IN_LOOP.0
            || self.pace.insns_since_checkpoint() >= SPACING_IN_LOOP.1
            || self.is_checkpoint_forced(flags) && self.target.has(Feature::ForcesCheckpoints)
    }

    #[inline(always)]
    fn is_checkpoint_forced(&self, flags: InsnFlags) -> bool {
        self.history.end() - self.state.trail.history_start >= self.pace.forcing_history
            || flags.contains(InsnFlags::FORCE_CHECKPOINT)
    }

    #[inline(always)]
    fn meet(&mut self, id: CheckpointId, is_open: bool, flags: InsnFlags) -> Result<Verdict> {
        if is_open {
            return self.meet_open(id, flags);
        }
        Ok(match self.loops.open_around(&mut self.checkpoints, id) {
            None if self.is_covered_where_marked(id) => Verdict::Covered,
            Some(head) if self.is_covered_throughout(id, Strictness::Within) => Verdict::CoveredInLoop(head),
            _ => Verdict::Miss,
        })
    }

    /// Makes the comparison that a checkpoint's hint has said will fail.
    #[cold]
    fn audit_hint(&mut self, id: CheckpointId, flags: InsnFlags) {
        let (hint, is_open, at) = (self.checkpoints[id].hint, self.checkpoints[id].open_paths > 0, self.at);
        let misses = matches!(self.meet(id, is_open, flags), Ok(Verdict::Miss));
        self.shortcuts
            .audit
            .expect(misses, format_args!("{hint:?} rules out a checkpoint that matters at {at}"));
        self.checkpoints[id].hint = hint;
    }

    #[inline(always)]
    pub(super) fn is_covered_where_marked(&mut self, id: CheckpointId) -> bool {
        let is_covered = match self.shortcuts.mode {
            Mode::Fast => self.are_changed_cells_covered(id),
            _ => self.are_live_cells_covered(id),
        };
        is_covered && self.passes_guards(id, Strictness::Marked)
    }

    #[inline(always)]
    fn passes_guards(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let needs_none = self.target.capabilities().may_leak_pointers()
            && self.target.has(Feature::ReadsUnwrittenStack)
            && self.target.has(Feature::PrecisionWorksWithFunctions);
        needs_none || self.is_covered_under_guards(id, strictness)
    }

    #[inline(never)]
    fn is_covered_under_guards(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let scope = Scope {
            at: self.at,
            flow: self.analysis.flow.as_ref(),
            is_cleaned: self.checkpoints[id].is_cleaned,
        };
        Comparison::new(&self.values, &mut self.ids, &self.target, strictness, self.scalars).check_guarded(
            self.checkpoints.state(id),
            &self.state,
            scope,
        )
    }

    #[inline(never)]
    fn are_changed_cells_covered(&mut self, id: CheckpointId) -> bool {
        let ((checkpoint, old), current) = (self.checkpoints.split(id), &self.state);
        let mut comparison =
            Comparison::new(&self.values, &mut self.ids, &self.target, Strictness::Marked, self.scalars);
        if let Hint::Cell(cell) = checkpoint.hint
            && comparison.is_ruled_out_by(cell, &old.top, &current.top)
        {
            return false;
        }
        let result = comparison.check_changed(old, current);
        if let Err(Mismatch::Top(cell)) = result {
            checkpoint.hint = Hint::after_mismatch(cell, &old.top, &current.top, &self.values, &self.target);
        }
        result.is_ok()
    }

    #[cold]
    #[inline(never)]
    fn are_live_cells_covered(&mut self, id: CheckpointId) -> bool {
        let is_covered =
            Comparison::new(&self.values, &mut self.ids, &self.target, Strictness::Marked, self.scalars)
                .check_marked(self.checkpoints.state(id), &self.state);
        if self.shortcuts.mode == Mode::Audit {
            let (agree, at) = (self.are_changed_cells_covered(id) == is_covered, self.at);
            self.shortcuts
                .audit
                .expect(agree, format_args!("comparing only changed cells goes wrong at {at}"));
        }
        is_covered
    }

    #[inline(never)]
    pub(super) fn is_covered_throughout(&mut self, id: CheckpointId, strictness: Strictness) -> bool {
        let strictness =
            if self.target.has(Feature::ConvergesWithinRanges) { strictness } else { Strictness::Exact };
        let ((checkpoint, old), current) = (self.checkpoints.split(id), &self.state);
        let scope =
            Scope { at: self.at, flow: self.analysis.flow.as_ref(), is_cleaned: checkpoint.is_cleaned };
        let result = Comparison::new(&self.values, &mut self.ids, &self.target, strictness, self.scalars)
            .check_whole(old, current, scope);
        // A cleaned checkpoint is compared by its marks again as soon as the loop around it is finished.
        // Where liveness is precomputed, every finished one is.
        let is_final = checkpoint.is_cleaned || L::IS_PRECOMPUTED && checkpoint.open_paths == 0;
        if let Err(Mismatch::Top(cell)) = result
            && !is_final
        {
            checkpoint.hint =
                Hint::after_difference(cell, &old.top, &current.top, &self.values, &self.target);
        }
        result.is_ok() && self.passes_guards(id, strictness)
    }

    /// Ends the path. Whatever the rest of the covering path read or depended on, this one would have too.
    #[inline(always)]
    fn prune(&mut self, covering: CheckpointId, loop_head: Option<CheckpointId>, flags: InsnFlags) -> Result {
        self.checkpoints[covering].misses.hit();
        self.liveness.inherit(&mut self.state, &mut self.checkpoints, covering);
        if self.log.is_some() {
            self.publish_reads();
        }
        if loop_head.is_some() || self.log.is_some() || self.has_precise_cells(covering) {
            if flags.contains(InsnFlags::JUMP_POINT) {
                self.record_arrival();
            }
            self.inherit_precision(covering)?;
        }
        if let Some(head) = loop_head {
            C::close(self, covering, head)?;
        }
        if self.log.is_some() {
            self.log_pruned();
        }
        Ok(())
    }

    #[inline(never)]
    fn prune_in_loop(&mut self, covering: CheckpointId, head: CheckpointId, flags: InsnFlags) -> Result {
        self.prune(covering, Some(head), flags)
    }

    #[inline(never)]
    fn save_checkpoint(&mut self, bucket: usize, flags: InsnFlags) {
        self.publish_reads();
        if std::mem::take(&mut self.state.trail.has_born_precise) {
            Contents::new(&mut self.state, &mut self.values).rewrite(ValueId::is_scalar, |values, scalar| {
                (values[scalar].target == Pointee::Precise)
                    .then(|| values.derive(scalar, |value| value.target = Pointee::None))
            });
        }
        if self.target.has(Feature::DropsLoneIds) {
            self.drop_lone_ids();
        }
        self.state.trail.history_end = self.history.end();
        let misses = MissBudget::new(flags.contains(InsnFlags::FORCE_CHECKPOINT));
        let id = self.checkpoints.add(&self.state, self.at, self.previous, bucket, misses);
        self.checkpoints.counts.hold(&self.target);
        (self.pace.jumps, self.pace.insns_at_checkpoint) = (0, self.pace.insns);
        C::enter(self, id);
        self.liveness.start_segment(&mut self.state);
        let trail = &mut self.state.trail;
        (trail.parent, trail.first, trail.history_start) = (Some(id), self.at, trail.history_end);
        (trail.untraced, trail.involved) = (u16::MAX, CellSet::EMPTY);
    }

    /// A scalar that has no copy left needs no id, and covers more without one.
    #[inline(never)]
    #[doc(alias = "bpf_clear_singular_ids")]
    fn drop_lone_ids(&mut self) {
        let mut linked = SmallVec::<[Id; 16]>::new();
        let mut note = |scalar: ValueId| {
            if scalar.is_linked_scalar() {
                linked.push(self.values[scalar].id.unshifted());
            }
        };
        for frame in self.state.frames() {
            frame.regs.into_iter().for_each(&mut note);
            slots_in(frame.stack.spills()).for_each(|slot| note(frame.slot(slot).value));
        }
        self.state.arguments_mut().for_each(|argument| note(*argument));
        let is_lone = |id: Id| linked.iter().filter(|&&other| other == id).count() == 1;
        if linked.iter().any(|&id| is_lone(id)) {
            Contents::new(&mut self.state, &mut self.values)
                .rewrite(ValueId::is_linked_scalar, |values, scalar| {
                    is_lone(values[scalar].id.unshifted()).then(|| values.without_link(scalar))
                });
        }
    }
}

/// Counts the miss of each checkpoint that needs no more, and gives the first that does, with what its hint says.
/// This loop calls nothing, so that it runs in registers.
#[inline(always)]
fn pass_plain_misses<const CAREFUL: bool>(
    checkpoints: &mut [Checkpoint],
    at: InsnIdx,
    frame: &Frame,
    values: &Pool,
    mut next: Option<CheckpointId>,
    newer: &mut Option<CheckpointId>,
    (saves, most_open_paths): (i32, u32),
) -> Option<(CheckpointId, bool)> {
    loop {
        let checkpoint = &mut checkpoints[next?.index()];
        if checkpoint.at == at {
            if !checkpoint.hint.rules_out(frame, values) {
                return Some((next?, false));
            } else if CAREFUL
                || checkpoint.open_paths > most_open_paths
                || !checkpoint.misses.can_afford(saves)
            {
                return Some((next?, true));
            }
            checkpoint.misses.miss(saves);
        }
        (*newer, next) = (next, checkpoint.next);
    }
}

impl super::Pace {
    /// The instructions that were processed since any path last left a checkpoint.
    #[inline(always)]
    fn insns_since_checkpoint(&self) -> u32 {
        self.insns - self.insns_at_checkpoint
    }
}
