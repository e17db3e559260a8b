//! What happens at a prune point: compare with earlier visits, then stop, or perhaps leave a checkpoint.

use bpfv_abi::{Program, ProgramFlags};

use smallvec::SmallVec;

use super::checkpoints::{Bucket, Checkpoint};
use super::code::Step;
use super::cover::{Comparison, Mismatch, Scope, Strictness};
use super::eviction::MissBudget;
use super::history::History;
use crate::fault::Result;
use crate::lists::Lookup;
use crate::options::Mode;
use crate::program::InsnFlags;
use crate::search::{Liveness, Loops, Search};
use crate::shortcuts::Hint;
use crate::state::{CellSet, CheckpointId, Class, Contents, Id, Pointee, State, ValueId};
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

/// A place in a bucket, between two checkpoints.
struct Cursor {
    newer: Option<CheckpointId>,
    next: Option<CheckpointId>,
}

impl Cursor {
    #[inline(always)]
    fn pass(&mut self, checkpoint: &Checkpoint) {
        (self.newer, self.next) = (self.next, checkpoint.next);
    }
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

impl<'a, L: Liveness, C: Loops, T: HeldTarget> Search<'a, L, C, T> {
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
        let mut saves = is_due || self.pace.forces_checkpoint(flags, &self.history, &self.state);
        let &Bucket { newest, to_clean, len } = self.checkpoints.buckets.item(bucket);
        if let Some(newest) = newest {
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

    /// Looks for a checkpoint that covers the state, and evicts those that keep missing.
    #[inline(always)]
    fn search_bucket<const CAREFUL: bool>(
        &mut self,
        newest: CheckpointId,
        flags: InsnFlags,
        saves: &mut bool,
    ) -> Result<bool> {
        let mut cursor = Cursor { newer: None, next: Some(newest) };
        let mode = if CAREFUL { self.shortcuts.mode } else { Mode::Fast };
        while let Some((id, is_ruled_out)) = self.pass_plain_misses::<CAREFUL>(&mut cursor, flags, saves) {
            if mode == Mode::Plain || !is_ruled_out {
                let checkpoint = &self.checkpoints[id];
                if CAREFUL || checkpoint.open_paths > 0 || self.loops.may_be_in_open_loop(checkpoint) {
                    if self.meet_and_prune(id, flags)? {
                        return Ok(true);
                    }
                } else if self.are_changed_cells_covered(id) && self.passes_guards(id, Strictness::Marked) {
                    return self.prune(id, None, false, flags).map(|()| true);
                }
            } else if mode == Mode::Audit {
                self.audit_hint(id, flags);
            }
            let checkpoint = &mut self.checkpoints[id];
            if *saves && checkpoint.open_paths > 0 {
                *saves = self.pace.saves_in_loop(flags, &self.history, &self.state, &self.target);
            }
            cursor.next = checkpoint.next;
            match checkpoint.misses.miss(*saves) {
                true => self.evict(id, cursor.newer),
                false => cursor.newer = Some(id),
            }
        }
        Ok(false)
    }

    /// Counts the miss of each checkpoint that needs no more, and gives the first that does, with what its hint says.
    /// These loops call nothing, so that they run in registers.
    #[inline(always)]
    fn pass_plain_misses<const CAREFUL: bool>(
        &mut self,
        cursor: &mut Cursor,
        flags: InsnFlags,
        saves: &mut bool,
    ) -> Option<(CheckpointId, bool)> {
        let (at, frame, values) = (self.at, &self.state.top, &self.values);
        let saves_in_loop = || self.pace.saves_in_loop(flags, &self.history, &self.state, &self.target);
        let checkpoints = self.checkpoints.all_mut();
        // Only the first open checkpoint can stop the path from leaving one.
        let mut most_open_paths = 0;
        while *saves || CAREFUL {
            let checkpoint = checkpoints.get_mut(CheckpointId::index_of(cursor.next))?;
            if checkpoint.at == at {
                let is_ruled_out = checkpoint.hint.rules_out(frame, values);
                if !is_ruled_out || CAREFUL {
                    return Some((cursor.next?, is_ruled_out));
                } else if checkpoint.open_paths > most_open_paths {
                    if !saves_in_loop() {
                        *saves = false;
                        cursor.pass(checkpoint);
                        break;
                    }
                    most_open_paths = u32::MAX;
                }
                if !checkpoint.misses.try_to_miss() {
                    return Some((cursor.next?, true));
                }
            }
            cursor.pass(checkpoint);
        }
        // No miss counts any more. A checkpoint whose budget has run out all the same has no hint.
        loop {
            let checkpoint = checkpoints.get(CheckpointId::index_of(cursor.next))?;
            if checkpoint.at == at && !checkpoint.hint.rules_out(frame, values) {
                return Some((cursor.next?, false));
            }
            cursor.pass(checkpoint);
        }
    }

    /// Says whether a checkpoint of any kind covers the path, which then ends.
    #[inline(never)]
    fn meet_and_prune(&mut self, id: CheckpointId, flags: InsnFlags) -> Result<bool> {
        let loop_head = match self.meet(id, flags)? {
            Verdict::Miss => return Ok(false),
            Verdict::Covered => None,
            Verdict::CoveredInLoop(head) => Some(head),
        };
        self.prune_in_general(id, loop_head, flags).map(|()| true)
    }

    #[inline(always)]
    fn meet(&mut self, id: CheckpointId, flags: InsnFlags) -> Result<Verdict> {
        if self.checkpoints[id].open_paths > 0 {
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
        let (hint, at) = (self.checkpoints[id].hint, self.at);
        let misses = matches!(self.meet(id, flags), Ok(Verdict::Miss));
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
        let scope = self.scope_of(id);
        let (mut comparison, _, old, current) = self.compare_with(id, strictness);
        comparison.check_guarded(old, current, scope)
    }

    /// A comparison, with a checkpoint's header and state, and the current state.
    #[inline(always)]
    fn compare_with(
        &mut self,
        id: CheckpointId,
        strictness: Strictness,
    ) -> (Comparison<'_, T>, &mut Checkpoint, &State, &State) {
        let (checkpoint, old) = self.checkpoints.split(id);
        (
            Comparison::new(&self.values, &mut self.ids, &self.target, strictness, self.scalars),
            checkpoint,
            old,
            &self.state,
        )
    }

    #[inline(always)]
    fn scope_of(&self, id: CheckpointId) -> Scope<'a> {
        Scope { at: self.at, flow: self.analysis.flow.as_ref(), is_cleaned: self.checkpoints[id].is_cleaned }
    }

    #[inline(never)]
    fn are_changed_cells_covered(&mut self, id: CheckpointId) -> bool {
        let (mut comparison, checkpoint, old, current) = self.compare_with(id, Strictness::Marked);
        if let Hint::Cell(cell) = checkpoint.hint
            && comparison.is_ruled_out_by(cell, &old.top, &current.top)
        {
            return false;
        }
        let result = comparison.check_changed(old, current);
        if let Err(Mismatch::Top(cell)) = result {
            checkpoint.hint =
                Hint::after_mismatch(cell, &old.top, &current.top, comparison.values, comparison.target);
        }
        result.is_ok()
    }

    #[cold]
    #[inline(never)]
    fn are_live_cells_covered(&mut self, id: CheckpointId) -> bool {
        let (mut comparison, _, old, current) = self.compare_with(id, Strictness::Marked);
        let is_covered = comparison.check_marked(old, current);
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
        let scope = self.scope_of(id);
        let (mut comparison, checkpoint, old, current) = self.compare_with(id, strictness);
        let result = comparison.check_whole(old, current, scope);
        // A cleaned checkpoint is compared by its marks again as soon as the loop around it is finished.
        // Where liveness is precomputed, every finished one is.
        let is_final = checkpoint.is_cleaned || L::IS_PRECOMPUTED && checkpoint.open_paths == 0;
        if let Err(Mismatch::Top(cell)) = result
            && !is_final
        {
            checkpoint.hint =
                Hint::after_difference(cell, &old.top, &current.top, comparison.values, comparison.target);
        }
        result.is_ok() && self.passes_guards(id, strictness)
    }

    /// Ends the path. Whatever the rest of the covering path read or depended on, this one would have too.
    /// Unless it is a `general` case, the checkpoint is finished and there is no log.
    #[inline(always)]
    fn prune(
        &mut self,
        covering: CheckpointId,
        loop_head: Option<CheckpointId>,
        general: bool,
        flags: InsnFlags,
    ) -> Result {
        let checkpoint = &mut self.checkpoints[covering];
        checkpoint.misses.hit();
        // An open checkpoint is on this very path.
        if general && checkpoint.open_paths > 0 {
            self.publish_reads();
        }
        let (old, is_logged) = (self.checkpoints.state(covering), general && self.log.is_some());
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
        self.prune(covering, loop_head, true, flags)
    }

    #[inline(never)]
    fn save_checkpoint(&mut self, bucket: usize, flags: InsnFlags) {
        self.publish_reads();
        self.state.recount_extras();
        if self.state.trail.has_born_precise {
            self.forget_born_precision();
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

    #[inline(never)]
    fn forget_born_precision(&mut self) {
        self.state.trail.has_born_precise = false;
        Contents::new(&mut self.state, &mut self.values).rewrite(Class::SCALARS, |values, scalar| {
            (values[scalar].target == Pointee::Precise)
                .then(|| values.derive(scalar, |value| value.target = Pointee::None))
        });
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
            frame.select(CellSet::ALL, Class::LINKED_SCALARS).iter().for_each(|cell| note(frame.get(cell)));
        }
        self.state.arguments_mut().for_each(|argument| note(*argument));
        let is_lone = |id: Id| linked.iter().filter(|&&other| other == id).count() == 1;
        if linked.iter().any(|&id| is_lone(id)) {
            Contents::new(&mut self.state, &mut self.values)
                .rewrite(Class::LINKED_SCALARS, |values, scalar| {
                    is_lone(values[scalar].id.unshifted()).then(|| values.without_link(scalar))
                });
        }
    }
}

impl super::Pace {
    /// The instructions that were processed since any path last left a checkpoint.
    #[inline(always)]
    fn insns_since_checkpoint(&self) -> u32 {
        self.insns - self.insns_at_checkpoint
    }

    #[inline(always)]
    fn saves_in_loop(&self, flags: InsnFlags, history: &History, path: &State, target: &Target) -> bool {
        self.jumps >= SPACING_IN_LOOP.0
            || self.insns_since_checkpoint() >= SPACING_IN_LOOP.1
            || target.has(Feature::ForcesCheckpoints) && self.forces_checkpoint(flags, history, path)
    }

    #[inline(always)]
    fn forces_checkpoint(&self, flags: InsnFlags, history: &History, path: &State) -> bool {
        flags.contains(InsnFlags::FORCE_CHECKPOINT)
            || history.end() - path.trail.history_start >= self.forcing_history
    }
}
