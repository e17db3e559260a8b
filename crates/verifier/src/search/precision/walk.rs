//! Walks back through one segment of a path, between two checkpoints.

use std::ops::Range;

use bpfv_abi::Program;
use bpfv_isa::InsnIdx;

use super::Wanted;
use super::undo::{Undo, Undone};
use crate::fault::{PathFault, Rejection, Result};
use crate::lists::seldom;
use crate::program::Analysis;
use crate::search::history::{Entry, Note};
use crate::state::{CellSet, FrameIdx};
use crate::target::{Feature, HeldTarget, Target, Wording};

/// The piece of a path from a checkpoint up to `last`.
#[derive(Clone)]
pub(super) struct Segment {
    pub first: InsnIdx,
    pub last: InsnIdx,
    /// The instruction after `last`. A walk's first segment has none, and its `last` has not run yet.
    pub following: Option<InsnIdx>,
    /// Its entries in the history.
    pub entries: Range<usize>,
}

/// What a walk reads.
pub(in crate::search) struct Walker<'a, T> {
    pub(super) program: &'a Program,
    pub(super) analysis: &'a Analysis<'a>,
    pub(super) target: T,
    /// For each instruction that a path has reached, how it is undone.
    pub undos: Vec<Undo>,
}

/// Each instruction that a logged walk undid, with what was wanted after it.
pub(super) type Trace = Vec<(InsnIdx, FrameIdx, CellSet)>;

impl<'a, T: HeldTarget> Walker<'a, T> {
    pub fn new(program: &'a Program, analysis: &'a Analysis<'a>, target: T) -> Self {
        Walker { program, analysis, target, undos: vec![Undo::NOTHING; program.insns.len()] }
    }

    /// The path runs straight from one entry of its history to the next. A walk that `JOINS` earlier ones drops
    /// a cell where one of them has already followed it.
    #[inline(always)]
    pub(super) fn walk<const JOINS: bool>(
        &self,
        segment: &Segment,
        mut entries: &mut [Entry],
        wanted: &mut Wanted,
        mut trace: Option<&mut Trace>,
    ) -> Result<Undone> {
        let mut end = segment.last.index() + usize::from(segment.following.is_some());
        let mut following = segment.following.unwrap_or(segment.last);
        while let [earlier @ .., entry] = entries {
            // The instruction that a walk starts from has not run, though it may have its note.
            let at = entry.at;
            let outcome = if matches!(entry.note, Note::None) || at.index() >= end {
                self.undo_run(at.index()..end, following, wanted, trace.as_deref_mut())?
            } else {
                match self.undo_run(at.index() + 1..end, following, wanted, trace.as_deref_mut())? {
                    Undone::Pending => {
                        if let Some(trace) = &mut trace {
                            trace.push((at, wanted.frame, wanted.running));
                        }
                        self.undo_noted(at, &entry.note, wanted)
                    }
                    outcome => outcome,
                }
            };
            if outcome != Undone::Pending {
                return Ok(outcome);
            }
            if JOINS {
                if wanted.running.meets(entry.walked) {
                    seldom();
                    wanted.running &= !entry.walked;
                    if wanted.is_empty() {
                        return Ok(Undone::Resolved);
                    }
                }
                entry.walked |= wanted.running;
            }
            if at == segment.first && earlier.is_empty() {
                return Ok(Undone::Pending);
            }
            (end, following, entries) = (entry.previous.end_of_run(), at, earlier);
        }
        self.undo_run(segment.first.index()..end, following, wanted, trace)
    }

    /// Undoes a run of instructions, of which none has a note. The path went to `following` after it.
    #[inline(always)]
    fn undo_run(
        &self,
        run: Range<usize>,
        following: InsnIdx,
        wanted: &mut Wanted,
        mut trace: Option<&mut Trace>,
    ) -> Result<Undone> {
        let Some(mut undos) = self.undos.get(run.clone()) else {
            seldom();
            return Ok(Undone::Pending);
        };
        loop {
            let regs = wanted.running.regs | Undo::ALWAYS;
            let undo = loop {
                let [earlier @ .., undo] = undos else { return Ok(Undone::Pending) };
                undos = earlier;
                if undo.fires(regs) || trace.is_some() {
                    break undo;
                }
            };
            let at = || InsnIdx((run.start + undos.len()) as u32);
            if let Some(trace) = &mut trace {
                trace.push((at(), wanted.frame, wanted.running));
                if !undo.fires(regs) {
                    continue;
                }
            }
            if let Some(before) = undo.on_registers(wanted.running.regs) {
                wanted.running.regs = before;
                if before == 0 && wanted.is_empty() {
                    return Ok(Undone::Resolved);
                }
            } else if self.target.has(Feature::BacktracksAnySpill) || !undo.spares(wanted.running) {
                seldom();
                let following = if at().index() + 1 == run.end { following } else { at().next() };
                match self.undo_in_full(at(), following, wanted)? {
                    Undone::Pending => {}
                    outcome => return Ok(outcome),
                }
            }
        }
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
