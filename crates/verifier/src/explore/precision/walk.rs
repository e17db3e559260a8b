//! Walks back through one stretch of a path, between two checkpoints.

use bpfv_isa::InsnIdx;

use super::Wanted;
use super::undo::{Undo, Undone};
use crate::explore::Note;
use crate::fault::Result;
use crate::machine::Machine;
use crate::state::CellSet;

/// The piece of a path from a checkpoint up to `last`.
pub(super) struct Stretch {
    pub first: InsnIdx,
    pub last: InsnIdx,
    /// The instruction after `last`. A walk's first stretch has none, and its `last` has not run yet.
    pub following: Option<InsnIdx>,
    /// Its entries in the history.
    pub entries: std::ops::Range<usize>,
}

impl Machine<'_> {
    /// The path runs straight from one entry of its history to the next.
    #[inline(always)]
    pub(super) fn walk<const LOGGED: bool>(
        &mut self,
        stretch: &Stretch,
        wanted: &mut Wanted,
    ) -> Result<Undone> {
        let (mut at, mut following, mut remaining) = (stretch.last, stretch.following, stretch.entries.end);
        // Walks over single cells add up to one over them all, except where a walk knows just one frame.
        let joins_earlier_walks = self.skips_settled && self.rules.backtracks_across_frames;
        loop {
            let has_entry = remaining > stretch.entries.start;
            let stop = if has_entry { self.search.history.entries[remaining - 1].at } else { stretch.first };
            if at > stop {
                let (from, next) = following.map_or((InsnIdx(at.0 - 1), at), |following| (at, following));
                match self.undo_run::<LOGGED>(stop, from, next, wanted)? {
                    Undone::Pending => (at, following) = (stop, Some(stop.next())),
                    outcome => return Ok(outcome),
                }
            } else if at < stop {
                return Err(self.backtracking_bug(format_args!("backtracking idx -1")));
            }
            if let Some(following) = following {
                if LOGGED {
                    self.log_undo(wanted, at);
                }
                let note =
                    if has_entry { &self.search.history.entries[remaining - 1].note } else { &Note::None };
                match self.undo(at, following, note, wanted)? {
                    Undone::Pending => {}
                    outcome => return Ok(outcome),
                }
            }
            if !has_entry {
                return Ok(Undone::Pending);
            }
            remaining -= 1;
            let entry = &mut self.search.history.entries[remaining];
            if joins_earlier_walks {
                let cells = wanted.running();
                (*cells, entry.walked) = (*cells & !entry.walked, entry.walked | *cells);
                if wanted.is_empty() {
                    return Ok(Undone::Resolved);
                }
            }
            if remaining == stretch.entries.start && at == stretch.first {
                return Ok(Undone::Pending);
            }
            (at, following) = (entry.previous, Some(at));
        }
    }

    /// Undoes the instructions from `last` down to the one after `stop`. None of them has a note.
    #[inline(always)]
    fn undo_run<const LOGGED: bool>(
        &mut self,
        stop: InsnIdx,
        last: InsnIdx,
        following: InsnIdx,
        wanted: &mut Wanted,
    ) -> Result<Undone> {
        let mut end = last.index() + 1;
        loop {
            let (run, mut regs) =
                (&self.code.undos[stop.index() + 1..end], wanted.running().regs | Undo::ALWAYS);
            let mut undos = run.iter();
            let needs_more = loop {
                match undos.next_back() {
                    None => break false,
                    Some(_) if LOGGED => break true,
                    Some(undo) if !undo.fires(regs) => {}
                    Some(undo) => match undo.on_registers(regs) {
                        Some(before) if before != Undo::ALWAYS => regs = before,
                        _ => break true,
                    },
                }
            };
            wanted.running().regs = regs & !Undo::ALWAYS;
            if !needs_more {
                return Ok(Undone::Pending);
            }
            end = stop.index() + 1 + undos.len();
            let at = InsnIdx::new(end);
            if LOGGED {
                self.log_undo(wanted, at);
            }
            match self.undo(at, if at == last { following } else { at.next() }, &Note::None, wanted)? {
                Undone::Pending => {}
                outcome => return Ok(outcome),
            }
        }
    }

    /// A walk that ends in the fallback marks the checkpoints of its own path. One that comes later,
    /// from further down, has more to mark, and so may not stop where it meets this one.
    #[cold]
    pub(super) fn forget_walks(&mut self, stretch: &Stretch) {
        self.search.history.entries[stretch.entries.clone()]
            .iter_mut()
            .for_each(|entry| entry.walked = CellSet::EMPTY);
    }
}
