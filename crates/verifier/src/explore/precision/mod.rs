//! Backtracking: finds the scalars of earlier checkpoints that a value's bounds came from.
//!
//! Only those are precise, and an imprecise scalar covers any other. The marks go on checkpoints
//! alone, never on the current state, and a walk stops for a cell that is marked already.

mod undo;
mod wanted;

use bpfv_isa::{InsnIdx, Reg};

pub(crate) use undo::Trigger;
pub(crate) use wanted::Wanted;

use self::undo::Undone;
use crate::fault::{PathFault, Rejection, Result};
use crate::machine::Machine;
use crate::state::{
    ARGUMENTS, Cell, CellSet, CheckpointId, Place, State, Trail, ValueId, bit, regs_in, slots_in,
};

/// A piece of a path between two checkpoints, which is walked from `last` back to the trail's start.
struct Stretch {
    trail: Trail,
    last: InsnIdx,
    /// The instruction after `last`. The first stretch has none, and its `last` has not run yet.
    following: Option<InsnIdx>,
}

impl Machine<'_> {
    /// Says that the current instruction depends on the bounds of a scalar register.
    #[inline]
    pub fn mark_precise(&mut self, reg: Reg) -> Result {
        if self.state.trail.settled & bit(reg) != 0 && self.skips_settled {
            return Ok(());
        }
        self.mark_place_precise(Place { frame: self.state.top_index(), cell: Cell::Reg(reg) })?;
        self.state.trail.settled |= bit(reg);
        Ok(())
    }

    #[inline(never)]
    pub fn mark_place_precise(&mut self, place: Place) -> Result {
        if !self.state.get(place).is_scalar() {
            return Err(self.backtracking_bug(format_args!("backtracking misuse")));
        }
        // The older walk knows one frame, which need not be the running one.
        let frame = if self.rules.backtracks_across_frames { self.state.top_index() } else { place.frame };
        let mut wanted = Wanted::new(frame);
        wanted.add(place);
        self.backtrack(None, &mut wanted).map(drop)
    }

    /// What the rest of a covering path depended on, the pruned path would have too.
    pub(super) fn inherit_precision(&mut self, covering: CheckpointId) -> Result {
        if self.rules.backtracks_across_frames {
            return self.carry_precision(covering, None).map(drop);
        }
        for frame in self.state.frame_indices().rev() {
            for cell in self.needed_precise(self.search.checkpoints.state(covering), frame).iter() {
                self.log_propagation(frame, cell.into());
                let is_spill = |slot| self.slot(frame, slot).bytes.is_spill();
                let holds_value = if let Cell::Slot(slot) = cell { is_spill(slot) } else { true };
                if holds_value && self.state.frame(frame).get(cell).is_scalar() {
                    self.mark_place_precise(Place { frame, cell })?;
                }
            }
        }
        Ok(())
    }

    /// Walks back from a pruned state, or the current one. Says whether anything was newly marked.
    pub(super) fn carry_precision(
        &mut self,
        covering: CheckpointId,
        pruned: Option<CheckpointId>,
    ) -> Result<bool> {
        let old = self.search.checkpoints.state(covering);
        let mut wanted = Wanted::new(old.top_index());
        for frame in old.frame_indices() {
            wanted[frame] = self.needed_precise(old, frame);
        }
        if self.log.is_some() {
            old.frame_indices().rev().for_each(|frame| self.log_propagation(frame, wanted[frame]));
        } else if pruned.is_none() && self.skips_settled {
            wanted.running().regs &= !self.state.trail.settled;
        }
        if wanted.is_empty() { Ok(false) } else { self.backtrack(pruned, &mut wanted) }
    }

    #[inline]
    fn needed_precise(&self, state: &State, frame: crate::state::FrameIdx) -> CellSet {
        let frame = state.frame(frame);
        if self.rules.static_liveness { frame.precise } else { frame.precise & frame.read }
    }

    fn backtrack(&mut self, from: Option<CheckpointId>, wanted: &mut Wanted) -> Result<bool> {
        let mut stretch = match from {
            Some(id) => {
                let checkpoints = &self.search.checkpoints;
                Stretch { trail: checkpoints.state(id).trail, last: checkpoints[id].at, following: None }
            }
            None => {
                let trail = Trail { history_end: self.search.history.end(), ..self.state.trail };
                Stretch { trail, last: self.at, following: None }
            }
        };
        let (is_logged, mut walking, mut changed) = (self.logs_details(), from, false);
        loop {
            if is_logged {
                self.log_stretch(wanted, Some(stretch.last), stretch.trail.first, stretch.following);
            }
            match self.walk(&stretch, wanted, is_logged)? {
                Undone::Resolved => return Ok(changed),
                // The older walk gives up only on what lies beyond the stretch that it is in.
                Undone::Lost if !self.rules.backtracks_across_frames => {
                    return Ok(self.mark_all_precise_above(walking));
                }
                Undone::Lost => return Ok(self.mark_all_precise_above(from) && changed),
                Undone::Pending => {}
            }
            let Some(parent) = stretch.trail.parent else {
                return Ok(self.rules.backtracks_across_frames
                    && self.mark_all_precise_above(from)
                    && changed);
            };
            let Some(is_new) = self.mark_checkpoint(parent, wanted, is_logged)? else {
                return Ok(self.mark_all_precise_above(Some(parent)));
            };
            changed |= is_new;
            if !is_new || wanted.is_empty() {
                return Ok(changed);
            }
            let (following, trail) = (Some(stretch.trail.first), self.search.checkpoints.state(parent).trail);
            let Some(last) = self.search.checkpoints[parent].previous else {
                self.log_stretch(wanted, None, trail.first, following);
                return self.reach_entry(parent, wanted).map(|()| true);
            };
            (stretch, walking) = (Stretch { trail, last, following }, Some(parent));
        }
    }

    /// Undoes a stretch. Between the entries of its history it runs straight, where most instructions
    /// can be passed over by their trigger.
    #[inline]
    fn walk(&mut self, stretch: &Stretch, wanted: &mut Wanted, is_logged: bool) -> Result<Undone> {
        let (first, mut at, mut following) = (stretch.trail.first, stretch.last, stretch.following);
        let mut remaining = self.search.history.of(&stretch.trail).len();
        loop {
            let entry = remaining.checked_sub(1).map(|last| &self.search.history.of(&stretch.trail)[last]);
            if following.is_some() {
                let stop = entry.map_or(first, |entry| entry.at);
                let probe = Trigger::probe(wanted.running().regs, is_logged);
                let run = self.code.triggers.get(stop.index() + 1..at.index() + 1).unwrap_or_default();
                let passed = run.iter().rev().take_while(|trigger| !trigger.fires(probe)).count() as u32;
                if passed > 0 {
                    at.0 -= passed;
                    following = Some(at.next());
                }
            }
            let (is_only_entry, entry) = (remaining == 1, entry.filter(|entry| entry.at == at).copied());
            if let Some(following) = following {
                if is_logged {
                    self.log_undo(wanted, at);
                }
                match self.undo(at, following, entry.as_ref().map(|entry| &entry.note), wanted)? {
                    Undone::Pending => {}
                    outcome => return Ok(outcome),
                }
            }
            if at == first && (remaining == 0 || is_only_entry && entry.is_some()) {
                return Ok(Undone::Pending);
            }
            following = Some(at);
            at = entry.map_or(InsnIdx(at.0.wrapping_sub(1)), |entry| entry.previous);
            remaining -= usize::from(entry.is_some());
            if at.index() >= self.code.triggers.len() {
                return Err(self.backtracking_bug(format_args!("backtracking idx {}", at.0 as i32)));
            }
        }
    }

    /// Marks the wanted scalars of a checkpoint, and stops wanting what needs no more walking. Says
    /// whether any mark is new, or nothing if the older walk has lost track of the stack.
    #[inline]
    fn mark_checkpoint(
        &mut self,
        id: CheckpointId,
        wanted: &mut Wanted,
        is_logged: bool,
    ) -> Result<Option<bool>> {
        let (across_frames, mut is_new) = (self.rules.backtracks_across_frames, false);
        for index in wanted.frames().rev().take(if across_frames { usize::MAX } else { 1 }) {
            let (frame, cells) = (self.search.checkpoints.state_mut(id).frame_mut(index), wanted[index]);
            if let Some(slot) = slots_in(cells.slots & !frame.used_slots()).next() {
                let (slot, depth) = (slot.0, frame.depth);
                let bug = || {
                    self.backtracking_bug(format_args!(
                        "backtracking (stack slot {slot}, total slots {depth})"
                    ))
                };
                return if across_frames { Err(bug()) } else { Ok(None) };
            }
            let mut scalars = if across_frames { cells & !frame.precise } else { cells };
            scalars.slots &= frame.spills();
            for reg in regs_in(scalars.regs).filter(|&reg| !frame.reg(reg).is_scalar()) {
                scalars.regs &= !bit(reg);
            }
            for slot in slots_in(scalars.slots).filter(|&slot| !frame.slot(slot).value.is_scalar()) {
                scalars.slots &= !slot.bit();
            }
            is_new |= !(scalars & !frame.precise).is_empty();
            frame.precise |= scalars;
            wanted[index] = scalars;
            if is_logged {
                self.log_parent_marks(id, index, scalars, is_new);
            }
        }
        Ok(Some(is_new))
    }

    /// The walk has come to the start of a global function, whose arguments are all that can be left.
    #[cold]
    fn reach_entry(&self, id: CheckpointId, wanted: &mut Wanted) -> Result {
        let (function, left) = (self.search.checkpoints.state(id).top.subprog, *wanted.running());
        if function.index() > 0 && (left & !CellSet::of_regs(ARGUMENTS)).is_empty() {
            return Ok(());
        }
        let CellSet { regs, slots } = left;
        Err(self.backtracking_bug(format_args!(
            "backtracking func entry subprog {} reg_mask {regs:x} stack_mask {slots:x}",
            function.0
        )))
    }

    /// The fallback when a value cannot be traced: every scalar of every earlier checkpoint. Gives `true`.
    pub(super) fn mark_all_precise_above(&mut self, start: Option<CheckpointId>) -> bool {
        let state = start.map_or(&self.state, |id| self.search.checkpoints.state(id));
        let (mut next, top) = (state.trail.parent, state.top_index());
        self.log_fallback(top);
        while let Some(id) = next.filter(|&id| !self.search.checkpoints[id].is_all_precise) {
            self.search.checkpoints[id].is_all_precise = true;
            next = self.search.checkpoints[id].parent;
            for index in self.search.checkpoints.state(id).frame_indices() {
                let frame = self.search.checkpoints.state_mut(id).frame_mut(index);
                let forced = frame.select(!frame.precise, ValueId::is_scalar);
                frame.precise |= forced;
                self.log_forced(index, forced);
            }
        }
        true
    }

    #[cold]
    fn backtracking_bug(&self, what: std::fmt::Arguments<'_>) -> Rejection {
        PathFault::KernelBug(format!(
            "{} {what}",
            if self.rules.labels_own_bugs { "verifier bug:" } else { "BUG" }
        ))
        .into()
    }
}
