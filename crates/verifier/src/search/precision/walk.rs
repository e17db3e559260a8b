//! Walks back through one segment of a path, between two checkpoints.

use bpfv_abi::Program;
use bpfv_isa::InsnIdx;

use super::Wanted;
use super::undo::{Undo, Undone};
use crate::fault::{PathFault, Rejection, Result};
use crate::program::Analysis;
use crate::search::history::{Entry, Note};
use crate::state::{CellSet, FrameIdx};
use crate::target::{Feature, Target, Wording};

/// The piece of a path from a checkpoint up to `last`.
pub(super) struct Segment {
    pub first: InsnIdx,
    pub last: InsnIdx,
    /// The instruction after `last`. A walk's first segment has none, and its `last` has not run yet.
    pub following: Option<InsnIdx>,
    /// Its entries in the history.
    pub entries: std::ops::Range<usize>,
}

/// What a walk reads.
pub(super) struct Walker<'a, 'p> {
    pub program: &'a Program,
    pub analysis: &'a Analysis<'p>,
    pub undos: &'a [Undo],
    pub target: &'a Target,
    /// Whether to drop a cell where an earlier walk has already followed it.
    pub joins_earlier_walks: bool,
}

/// Each instruction that a logged walk undid, with what was wanted after it.
pub(super) type Trace = Vec<(InsnIdx, FrameIdx, CellSet)>;

impl Walker<'_, '_> {
    /// The path runs straight from one entry of its history to the next.
    #[inline(always)]
    pub fn walk<const LOGGED: bool>(
        &self,
        segment: &Segment,
        entries: &mut [Entry],
        wanted: &mut Wanted,
        trace: &mut Trace,
    ) -> Result<Undone> {
        let mut end = segment.last.index() + usize::from(segment.following.is_some());
        let (mut following, mut entries) = (segment.following.unwrap_or(segment.last), entries.iter_mut());
        while let Some(entry) = entries.next_back() {
            let (at, has_note) = (entry.at, !matches!(entry.note, Note::None));
            let mut outcome =
                self.undo_run::<LOGGED>(at.index() + usize::from(has_note), end, following, wanted, trace)?;
            if has_note && outcome == Undone::Pending && at.index() < end {
                if LOGGED {
                    trace.push((at, wanted.frame, wanted.running));
                }
                outcome = self.undo_noted(at, &entry.note, wanted);
            }
            if outcome != Undone::Pending {
                return Ok(outcome);
            }
            if self.joins_earlier_walks {
                let walked = entry.walked;
                entry.walked |= wanted.running;
                if !(wanted.running & walked).is_empty() {
                    wanted.running &= !walked;
                    if wanted.is_empty() {
                        return Ok(Undone::Resolved);
                    }
                }
            }
            if at == segment.first && entries.len() == 0 {
                return Ok(Undone::Pending);
            }
            (end, following) = (entry.previous.index() + 1, at);
        }
        self.undo_run::<LOGGED>(segment.first.index(), end, following, wanted, trace)
    }

    /// Undoes the instructions from before `end` down to `start`. None of them has a note.
    #[inline(always)]
    fn undo_run<const LOGGED: bool>(
        &self,
        start: usize,
        end: usize,
        following: InsnIdx,
        wanted: &mut Wanted,
        trace: &mut Trace,
    ) -> Result<Undone> {
        let (undos, mut index) = (&self.undos[..end], end);
        let mut regs = wanted.running.regs | Undo::ALWAYS;
        while index > start {
            index -= 1;
            let (at, undo) = (InsnIdx(index as u32), &undos[index]);
            if LOGGED {
                trace.push((at, wanted.frame, wanted.running));
            }
            if !undo.fires(regs) {
                continue;
            }
            let outcome = match undo.on_registers(wanted.running.regs) {
                Some(before) => {
                    wanted.running.regs = before;
                    if before == 0 && wanted.is_empty() { Undone::Resolved } else { Undone::Pending }
                }
                None if !self.target.has(Feature::BacktracksAnySpill) && undo.spares(wanted.running) => {
                    continue;
                }
                None => {
                    self.undo_in_full(at, if index + 1 == end { following } else { at.next() }, wanted)?
                }
            };
            if outcome != Undone::Pending {
                return Ok(outcome);
            }
            regs = wanted.running.regs | Undo::ALWAYS;
        }
        Ok(Undone::Pending)
    }
}

/// The kernel gives up on a walk that contradicts itself.
#[cold]
pub(super) fn bug(target: &Target, what: std::fmt::Arguments<'_>) -> Rejection {
    PathFault::KernelBug(format!(
        "{} {what}",
        if target.says(Wording::LabelsOwnBugs) { "verifier bug:" } else { "BUG" }
    ))
    .into()
}
