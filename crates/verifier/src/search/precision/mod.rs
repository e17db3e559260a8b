//! Backtracking: finds the scalars of earlier checkpoints that a value's bounds came from.
//!
//! Only those are precise, and an imprecise scalar covers any other. The marks go on checkpoints
//! alone, never on the current state, and a walk stops for a cell that is marked already.
//!
//! A walk goes through one *segment* after another: the piece of a path between two checkpoints. Most walks
//! would mark nothing new. Two shortcuts skip them by [footprints](Footprint), and a third by knowing, at each
//! entry of the history, the cells that have been walked past it.

mod audit;
mod calls;
mod marks;
mod older;
mod own_frame;
mod undo;
mod walk;
mod wanted;

use bpfv_isa::Reg;

pub(super) use audit::{Journal, Mark};
pub(super) use older::has_footprints;
pub(super) use undo::Undo;
pub(super) use walk::Walker;
pub(super) use wanted::Wanted;

use self::undo::Undone;
use self::walk::{Segment, Trace, bug};
use crate::fault::{Rejection, Result};
use crate::search::{Liveness, Loops, Search};
use crate::shortcuts::Footprint;
use crate::state::{ARGUMENTS, Cell, CellSet, CheckpointId, FrameIdx, Place, State, bit};
use crate::target::{Feature, HeldTarget};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    #[inline(always)]
    pub(super) fn trace_register(&mut self, reg: Reg) -> Result {
        match self.state.trail.untraced & bit(reg) == 0
            && self.trusts_traced()
            && self.starts_from_cells_alone()
        {
            true => Ok(()),
            false => self.trace_untraced(reg),
        }
    }

    #[inline(never)]
    fn trace_untraced(&mut self, reg: Reg) -> Result {
        if self.trusts_traced() && self.can_walk_own_frame() && self.state.top.reg(reg).is_scalar() {
            self.state.trail.untraced &= !bit(reg);
            return self.walk_own_frame(CellSet::of_regs(bit(reg)));
        }
        self.trace_untraced_in_general(reg)
    }

    #[inline(never)]
    fn trace_untraced_in_general(&mut self, reg: Reg) -> Result {
        self.trace(Place { frame: self.state.top_index(), cell: Cell::Reg(reg) })?;
        self.state.trail.untraced &= !bit(reg);
        Ok(())
    }

    /// Makes precise whatever the scalar in a place has its bounds from.
    #[inline(always)]
    #[doc(alias = "__mark_chain_precision")]
    pub(super) fn trace(&mut self, place: Place) -> Result {
        if !self.state.get(place).is_scalar() {
            return Err(self.misuse());
        }
        // The older walk knows one frame, which need not be the running one.
        let frame = if self.target.has(Feature::BacktracksAcrossFrames) {
            self.state.top_index()
        } else {
            place.frame
        };
        let mut wanted = Wanted::new(frame);
        wanted.add(place);
        self.backtrack(None, &mut wanted).map(drop)
    }

    /// The same for some scalars of the running frame.
    #[inline(always)]
    fn trace_cells(&mut self, cells: CellSet) -> Result {
        if self.trusts_traced() && self.can_walk_own_frame() {
            return self.walk_own_frame_unless_traced(cells);
        }
        let mut wanted = Wanted::new(self.state.top_index());
        wanted.running = cells;
        self.backtrack(None, &mut wanted).map(drop)
    }

    #[cold]
    fn misuse(&self) -> Rejection {
        bug(&self.target, format_args!("backtracking misuse"))
    }

    /// What the rest of a covering path depended on, the pruned path would have too.
    #[inline(always)]
    #[doc(alias = "propagate_precision")]
    pub(super) fn inherit_precision(&mut self, covering: CheckpointId) -> Result {
        let old = self.checkpoints.state(covering);
        if !self.target.has(Feature::BacktracksAcrossFrames) {
            self.carry_precision_by_cell(covering)
        } else if old.callers().iter().all(|caller| L::needed_precise(caller).is_empty()) && !self.has_log() {
            let cells = L::needed_precise(&old.top);
            if cells.is_empty() { Ok(()) } else { self.trace_cells(cells) }
        } else {
            self.carry_precision(covering, None).map(drop)
        }
    }

    #[inline(never)]
    fn carry_precision_by_cell(&mut self, covering: CheckpointId) -> Result {
        for frame in self.state.frame_indices().rev() {
            for cell in L::needed_precise(self.checkpoints.state(covering).frame(frame)).iter() {
                self.log_propagation(frame, cell.into());
                let is_spill = |slot| self.state.frame(frame).slot(slot).bytes.is_spill();
                let holds_value = if let Cell::Slot(slot) = cell { is_spill(slot) } else { true };
                if holds_value && self.state.frame(frame).get(cell).is_scalar() {
                    self.trace(Place { frame, cell })?;
                }
            }
        }
        Ok(())
    }

    /// Walks back from a pruned state, or the current one. Says whether anything was newly marked.
    #[inline(never)]
    pub(super) fn carry_precision(
        &mut self,
        covering: CheckpointId,
        pruned: Option<CheckpointId>,
    ) -> Result<bool> {
        let old = self.checkpoints.state(covering);
        let mut wanted = Wanted::new(old.top_index());
        wanted.running = L::needed_precise(&old.top);
        for (index, caller) in old.callers().iter().enumerate() {
            let cells = L::needed_precise(caller);
            if !cells.is_empty() {
                *wanted.of(FrameIdx(index as u8)) = cells;
            }
        }
        if self.has_log() {
            old.frame_indices().rev().for_each(|frame| self.log_propagation(frame, wanted.get(frame)));
        }
        if wanted.is_empty() { Ok(false) } else { self.backtrack(pruned, &mut wanted) }
    }

    #[inline(always)]
    fn backtrack(&mut self, from: Option<CheckpointId>, wanted: &mut Wanted) -> Result<bool> {
        match self.trusts_traced() {
            true => self.walk_unless_traced(from, wanted),
            false => self.backtrack_in_full(from, wanted),
        }
    }

    #[inline(never)]
    fn backtrack_in_full(&mut self, from: Option<CheckpointId>, wanted: &mut Wanted) -> Result<bool> {
        if self.skips_walks() {
            self.audit_walk(from, wanted)
        } else if !self.target.capabilities().may_be_complex() {
            Ok(false)
        } else if self.logs_details() {
            self.walk_back::<true>(from, from, wanted)
        } else {
            self.walk_back::<false>(from, from, wanted)
        }
    }

    #[inline(always)]
    fn walk_unless_traced(&mut self, from: Option<CheckpointId>, wanted: &mut Wanted) -> Result<bool> {
        if from.is_none() && wanted.frame == self.state.top_index() && self.starts_from_cells_alone() {
            if !wanted.involves_callers() && self.can_walk_own_frame() {
                return self.walk_own_frame_unless_traced(wanted.running).map(|()| false);
            }
            wanted.running.regs &= self.state.trail.untraced;
        }
        if wanted.is_empty() { Ok(false) } else { self.walk_back::<false>(from, from, wanted) }
    }

    /// A walk that also starts from their copies may find more than it did, though the cells are traced.
    #[inline(always)]
    fn starts_from_cells_alone(&self) -> bool {
        !self.target.has(Feature::TracesLinkedScalars)
    }

    /// Walks over single cells add up to one over them all, except where a walk knows just one frame.
    #[inline(always)]
    fn splits_walks(&self) -> bool {
        self.skips_walks() & self.target.has(Feature::BacktracksAcrossFrames)
    }

    /// A checkpoint's state, or the current one.
    #[inline(always)]
    fn state_at(&self, checkpoint: Option<CheckpointId>) -> &State {
        checkpoint.map_or(&self.state, |id| self.checkpoints.state(id))
    }

    /// The walk that has started at `from` goes on with the segment that has led to `end`.
    #[inline(never)]
    fn walk_back<const LOGGED: bool>(
        &mut self,
        from: Option<CheckpointId>,
        mut end: Option<CheckpointId>,
        wanted: &mut Wanted,
    ) -> Result<bool> {
        loop {
            if self.target.has(Feature::TracesLinkedScalars) {
                self.want_copies(end, wanted);
            }
            let trail = &self.state_at(end).trail;
            let is_carried =
                Footprint::carries(trail, wanted.running) && self.skips_walks() && !wanted.involves_callers();
            let parent = match trail.parent {
                Some(parent) if is_carried => parent,
                _ => match self.pass_segment::<LOGGED>(from, end, wanted)? {
                    Some(parent) => parent,
                    None => break,
                },
            };
            let goes_on = match if LOGGED { None } else { self.mark_running_frame(parent, wanted) } {
                Some(is_new) => is_new,
                None => self.mark_every_frame(from, parent, wanted)?,
            };
            if !goes_on {
                break;
            }
            end = Some(parent);
        }
        Ok(end != from)
    }

    /// Walks through the segment that has led to `end`. Gives the checkpoint that it starts at, if the walk goes on.
    #[inline(never)]
    fn pass_segment<const LOGGED: bool>(
        &mut self,
        from: Option<CheckpointId>,
        end: Option<CheckpointId>,
        wanted: &mut Wanted,
    ) -> Result<Option<CheckpointId>> {
        let (trail, last, following, history_end) = match end {
            None => (&self.state.trail, self.at, None, self.history.end()),
            Some(id) => {
                let (checkpoint, trail) = (&self.checkpoints[id], &self.checkpoints.state(id).trail);
                match trail.previous.get() {
                    _ if end == from => (trail, checkpoint.at, None, trail.history_end),
                    Some(last) => (trail, last, Some(checkpoint.at), trail.history_end),
                    None => return self.reach_entry(id, wanted).map(|()| None),
                }
            }
        };
        let (parent, involved) = (trail.parent, Footprint::involved(trail));
        let entries = trail.history_start as usize..history_end as usize;
        let mut segment = Segment { first: trail.first, last, following, entries };
        if LOGGED {
            self.log_segment(wanted, Some(last), segment.first, following);
        }
        if !self.target.has(Feature::WalksWholeSegments) {
            self.keep_last_round(&mut segment);
        } else if self.target.has(Feature::CheckpointsForgetArrival) && parent.is_some() {
            self.skip_first_round(&mut segment);
        }
        let outcome = match self.splits_walks() {
            true => self.walk_involved(&segment, involved, wanted)?,
            false => self.walk_all::<LOGGED>(&segment.clone(), wanted)?,
        };
        let across_frames = self.target.has(Feature::BacktracksAcrossFrames);
        match outcome {
            Undone::Resolved => Ok(None),
            Undone::Pending if parent.is_some() || !across_frames => Ok(parent),
            _ => {
                // A later walk from further down would have more to mark, so it may not stop where it meets this one.
                self.history.entries[segment.entries]
                    .iter_mut()
                    .for_each(|entry| entry.walked = CellSet::EMPTY);
                // The older walk gives up only on what lies beyond the segment that it is in.
                self.mark_all_precise_above(if across_frames { from } else { end });
                Ok(None)
            }
        }
    }

    /// Walks through a segment with only those wanted cells that something in it has to do with.
    #[inline(always)]
    fn walk_involved(&mut self, segment: &Segment, involved: CellSet, wanted: &mut Wanted) -> Result<Undone> {
        let passing = wanted.running & !involved;
        wanted.running &= involved;
        let entries = &mut self.history.entries[segment.entries.clone()];
        let outcome = self.walker.walk::<true>(segment, entries, wanted, None)?;
        wanted.running |= passing;
        Ok(if outcome == Undone::Resolved && !passing.is_empty() { Undone::Pending } else { outcome })
    }

    #[inline(never)]
    fn walk_all<const LOGGED: bool>(&mut self, segment: &Segment, wanted: &mut Wanted) -> Result<Undone> {
        let (entries, mut trace) = (&mut self.history.entries[segment.entries.clone()], Trace::new());
        let outcome = self.walker.walk::<false>(segment, entries, wanted, LOGGED.then_some(&mut trace));
        if segment.entries.len() >= older::LONG_SEGMENT && matches!(outcome, Ok(Undone::Pending)) {
            self.count_long_segment(segment.entries.len())?;
        }
        if LOGGED {
            trace.into_iter().for_each(|(at, frame, cells)| self.log_undo(at, frame, cells));
        }
        outcome
    }

    /// The walk has come to the start of a global function, whose arguments are all that can be left.
    #[cold]
    fn reach_entry(&mut self, id: CheckpointId, wanted: &mut Wanted) -> Result {
        let (first, following) = (self.checkpoints.state(id).trail.first, self.checkpoints[id].at);
        self.log_segment(wanted, None, first, Some(following));
        let (function, left) = (self.checkpoints.state(id).top.call.subprog, wanted.running);
        if function.index() > 0 && (left & !CellSet::of_regs(ARGUMENTS)).is_empty() {
            return self.end_walk_at_entry(left);
        }
        let CellSet { regs, slots } = left;
        Err(bug(
            &self.target,
            format_args!(
                "backtracking func entry subprog {} reg_mask {regs:x} stack_mask {slots:x}",
                function.0
            ),
        ))
    }
}
