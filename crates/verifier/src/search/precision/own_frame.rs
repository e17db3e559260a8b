//! The commonest walk: from the current state, for cells of the running frame, through code that stays in it.
//!
//! It keeps those cells in registers, and hands over to the general walk wherever that is not enough.

use std::ops::Range;

use super::Wanted;
use super::marks::scalars_among;
use super::undo::Undo;
use crate::fault::Result;
use crate::lists::seldom;
use crate::search::history::{Entry, Note};
use crate::search::{Liveness, Loops, Search};
use crate::shortcuts::Footprint;
use crate::state::{CellSet, CheckpointId, FrameIdx};
use crate::target::{Feature, HeldTarget};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Whether the kernel's walk has none of the older quirks.
    #[inline(always)]
    pub(super) fn can_walk_own_frame(&self) -> bool {
        self.target.has(Feature::BacktracksAnySpill)
            && self.starts_from_cells_alone()
            && !self.target.has(Feature::CheckpointsForgetArrival)
    }

    #[inline(always)]
    pub(super) fn walk_own_frame_unless_traced(&mut self, mut cells: CellSet) -> Result {
        cells.regs &= self.state.trail.untraced;
        if cells.is_empty() { Ok(()) } else { self.walk_own_frame(cells) }
    }

    #[inline(never)]
    pub(super) fn walk_own_frame(&mut self, mut cells: CellSet) -> Result {
        let (index, mut end, mut trail) = (self.state.top_index(), None, &self.state.trail);
        loop {
            let Some(parent) = trail.parent else { return self.hand_over(end, cells) };
            if !Footprint::carries(trail, cells) {
                if Footprint::may_leave_frame(trail) {
                    return self.hand_over(end, cells);
                }
                let (start, first, passing) = (trail.history_start, trail.first, cells & !trail.involved);
                let (last, run_end) = match end {
                    None => (self.history.end(), self.at.index()),
                    Some(_) => (trail.history_end, trail.previous.end_of_run()),
                };
                let entries = &mut self.history.entries[start as usize..last as usize];
                let code = first.index()..run_end;
                match undo_segment(&self.walker.undos, entries, code, index, cells & !passing) {
                    Some(before) => cells = before | passing,
                    None => {
                        // The general walk starts this segment again, and must not take our traces for an earlier walk's.
                        entries.iter_mut().for_each(|entry| entry.walked = CellSet::EMPTY);
                        return self.hand_over(end, cells);
                    }
                }
            }
            let frame = self.checkpoints.state_mut(parent).frame_mut(index);
            cells &= !frame.precise;
            if cells.is_empty() {
                return Ok(());
            } else if cells.slots & !frame.stack.spills() != 0 {
                seldom();
                if cells.slots & !frame.stack.used_slots() != 0 {
                    return Err(self.beyond_stack(parent, index, cells));
                }
                cells.slots &= frame.stack.spills();
            }
            cells = scalars_among(frame, cells);
            if cells.is_empty() {
                return Ok(());
            }
            frame.precise |= cells;
            self.note_marks(parent, index, cells);
            (end, trail) = (Some(parent), &self.checkpoints.state(parent).trail);
        }
    }

    /// The general walk goes on with the segment that has led to `end`.
    #[cold]
    #[inline(never)]
    fn hand_over(&mut self, end: Option<CheckpointId>, cells: CellSet) -> Result {
        let mut wanted = Wanted::new(self.state.top_index());
        wanted.running = cells;
        self.walk_back::<false>(None, end, &mut wanted).map(drop)
    }
}

/// What is wanted before a segment that starts and ends as `code` does, unless that takes the general walk.
#[inline(always)]
fn undo_segment(
    undos: &[Undo],
    entries: &mut [Entry],
    code: Range<usize>,
    frame: FrameIdx,
    mut cells: CellSet,
) -> Option<CellSet> {
    let (mut end, starts_with_entry) =
        (code.end, entries.first().is_some_and(|it| it.at.index() == code.start));
    for entry in entries.iter_mut().rev() {
        match undos.get(entry.at.index()..end)? {
            [noted, run @ ..] if !matches!(entry.note, Note::None) => {
                cells.regs = undo_run(run, cells.regs)?;
                cells = noted.on_own_cells(&entry.note, frame, cells)?;
            }
            run => cells.regs = undo_run(run, cells.regs)?,
        }
        cells &= !entry.walked;
        if cells.is_empty() {
            return Some(cells);
        }
        entry.walked |= cells;
        end = entry.previous.end_of_run();
    }
    if !starts_with_entry {
        cells.regs = undo_run(undos.get(code.start..end)?, cells.regs)?;
    }
    Some(cells)
}

#[inline(always)]
fn undo_run(run: &[Undo], mut regs: u32) -> Option<u32> {
    for undo in run.iter().rev() {
        if undo.fires(regs) {
            regs = undo.on_registers(regs)?;
        }
    }
    Some(regs)
}
