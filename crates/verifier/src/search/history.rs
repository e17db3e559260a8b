//! What backtracking cannot tell from the code alone: where a path jumped from, and what it touched.

use bpfv_isa::InsnIdx;

use crate::lists;
use crate::search::{Liveness, Loops, Search};
use crate::state::{CellSet, FrameIdx, Linked, Previous, SlotIdx, Trail};
use crate::target::{Feature, HeldTarget};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Note {
    None,
    /// A register was spilled to this slot, or filled from it.
    Stack(FrameIdx, SlotIdx),
    /// A register was stored as this argument on the stack, or loaded from that of the caller.
    Argument(u8),
    /// A comparison refined all of these together, and had those stack pointers for operands.
    Comparison(Linked, u16),
}

#[derive(Clone, Copy, Debug)]
#[doc(alias = "bpf_jmp_history_entry")]
pub(crate) struct Entry {
    pub at: InsnIdx,
    pub previous: Previous,
    pub note: Note,
    /// The cells of the running frame that backtracking has already followed from before this instruction.
    pub walked: CellSet,
}

/// The entries of every open path. A state names its own by a range, so forking copies none.
#[derive(Default)]
pub(crate) struct History {
    pub(super) entries: Vec<Entry>,
    /// The count of processed instructions when the last entry was made.
    last_made: u32,
    /// How many entries of very long segments have been walked.
    pub(super) walked_at_length: u64,
}

impl History {
    #[inline]
    pub fn end(&self) -> u32 {
        self.entries.len() as u32
    }

    /// How many entries the running path has made since its last checkpoint.
    #[inline(always)]
    pub fn since(&self, trail: &Trail) -> u32 {
        self.end() - trail.history_start
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    /// Makes the entry of the instruction that is processed as number `count`.
    #[inline(always)]
    fn add(&mut self, at: InsnIdx, previous: Previous, note: Note, count: u32) {
        lists::make_room(&mut self.entries);
        self.entries.push(Entry { at, previous, note, walked: CellSet::EMPTY });
        self.last_made = count;
    }

    /// Makes a waiting path's entries the last ones. Those of finished paths go, unless they are `needed`.
    #[inline]
    pub fn resume(&mut self, trail: &mut Trail, needed: bool) {
        let own = trail.history_start as usize..trail.history_end as usize;
        if needed {
            trail.history_start = self.end();
            self.entries.extend_from_within(own);
        } else {
            self.entries.truncate(own.end);
        }
    }
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Gives the current instruction, a jump point, an entry that says where the path came from.
    #[inline(always)]
    pub(super) fn record_arrival(&mut self) {
        if self.target.has(Feature::CheckpointsForgetArrival) && self.at == self.state.trail.first {
            // Walks from here on may end short of where footprints say.
            self.state.trail.untraced = u32::MAX;
        }
        self.history.add(self.at, self.state.trail.previous, Note::None, self.pace.insns);
    }

    /// Gives the current instruction an entry. It gets at most one each time that it runs.
    #[inline(always)]
    #[doc(alias = "push_jmp_history")]
    pub(super) fn add_to_history(&mut self, note: Note) {
        let history = &mut self.history;
        if history.last_made != self.pace.insns {
            // Only a jump point is reached from anywhere but the slot before, and it has its entry already.
            history.add(self.at, InsnIdx(self.at.0.wrapping_sub(1)).into(), note, self.pace.insns);
        } else if let Some(entry) = history.entries.last_mut() {
            entry.note = note;
        }
    }
}
