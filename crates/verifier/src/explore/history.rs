//! What backtracking cannot tell from the code alone: where a path jumped from, and what it touched.

use bpfv_isa::{InsnIdx, Reg};

use crate::machine::Machine;
use crate::state::{Cell, FrameIdx, Place, SlotIdx, Trail};
use crate::target::limits::LINKED_SCALARS;

/// The copies of the scalars that a comparison refined.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Linked {
    len: u8,
    places: [Place; LINKED_SCALARS],
}

impl Default for Linked {
    fn default() -> Linked {
        Linked { len: 0, places: [Place { frame: FrameIdx(0), cell: Cell::Reg(Reg::R0) }; LINKED_SCALARS] }
    }
}

impl Linked {
    /// Adds a place, and says whether there was room.
    pub fn push(&mut self, place: Place) -> bool {
        let Some(free) = self.places.get_mut(usize::from(self.len)) else { return false };
        *free = place;
        self.len += 1;
        true
    }

    pub fn places(&self) -> &[Place] {
        &self.places[..self.len.into()]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Note {
    None,
    /// A register was spilled to this slot, or filled from it.
    Stack(FrameIdx, SlotIdx),
    /// A comparison refined all of these. Which of its operands were stack pointers is moot then.
    Linked(Linked),
    /// Which operands of a comparison were stack pointers.
    StackOperands {
        dst: bool,
        src: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry {
    pub at: InsnIdx,
    pub previous: InsnIdx,
    pub note: Note,
}

/// The entries of every open path. A state names its own by a range, so forking copies none.
#[derive(Default)]
pub(crate) struct History {
    entries: Vec<Entry>,
    /// The count of processed instructions when the last entry was made.
    last_made: u32,
}

impl History {
    #[inline]
    pub fn end(&self) -> u32 {
        self.entries.len() as u32
    }

    pub fn clear(&mut self) {
        self.entries.clear();
    }

    #[inline]
    pub fn of(&self, trail: &Trail) -> &[Entry] {
        self.entries.get(trail.history_start as usize..trail.history_end as usize).unwrap_or_default()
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

impl Machine<'_> {
    /// Gives the current instruction an entry. It gets at most one each time that it runs.
    #[inline]
    pub fn add_to_history(&mut self, note: Note) {
        let history = &mut self.search.history;
        match history.entries.last_mut() {
            Some(entry) if history.last_made == self.search.insns => entry.note = note,
            _ => {
                history.entries.push(Entry { at: self.at, previous: self.previous.unwrap_or(self.at), note });
                history.last_made = self.search.insns;
            }
        }
    }
}
