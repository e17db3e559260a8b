//! The cells whose origins a backward walk is still looking for.

use std::ops::{Index, IndexMut};

use crate::state::{CellSet, FrameIdx, Place};
use crate::target::limits::FRAMES;

pub(crate) struct Wanted {
    /// The frame whose code the walk is in.
    pub frame: FrameIdx,
    cells: [CellSet; FRAMES],
}

impl Wanted {
    #[inline]
    pub fn new(frame: FrameIdx) -> Wanted {
        Wanted { frame, cells: [CellSet::EMPTY; FRAMES] }
    }

    #[inline]
    pub fn running(&mut self) -> &mut CellSet {
        &mut self.cells[self.frame.index() % FRAMES]
    }

    pub fn add(&mut self, place: Place) {
        self[place.frame] |= place.cell.into();
    }

    pub fn has(&self, place: Place) -> bool {
        self[place.frame].has(place.cell)
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self[self.frame].is_empty() && (0..self.frame.0).all(|frame| self[FrameIdx(frame)].is_empty())
    }
}

impl Index<FrameIdx> for Wanted {
    type Output = CellSet;

    #[inline]
    fn index(&self, frame: FrameIdx) -> &CellSet {
        &self.cells[frame.index() % FRAMES]
    }
}

impl IndexMut<FrameIdx> for Wanted {
    #[inline]
    fn index_mut(&mut self, frame: FrameIdx) -> &mut CellSet {
        &mut self.cells[frame.index() % FRAMES]
    }
}
