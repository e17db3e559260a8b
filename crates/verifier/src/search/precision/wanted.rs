//! The cells whose origins a backward walk is still looking for.

use crate::state::{CellSet, FrameIdx, Place};
use crate::target::capacity::FRAMES;

#[derive(Clone)]
#[doc(alias = "backtrack_state")]
pub(crate) struct Wanted {
    /// The frame whose code the walk is in.
    pub frame: FrameIdx,
    /// The cells of that frame.
    pub running: CellSet,
    /// Those of the other frames, unless none is wanted. Mostly none is.
    others: Option<Others>,
}

#[derive(Clone, Copy, Default)]
struct Others {
    cells: [CellSet; FRAMES],
    /// The arguments that each frame has stored, the running one included.
    arguments: [u8; FRAMES],
}

impl Wanted {
    #[inline]
    pub fn new(frame: FrameIdx) -> Wanted {
        Wanted { frame, running: CellSet::EMPTY, others: None }
    }

    #[inline]
    pub fn get(&self, frame: FrameIdx) -> CellSet {
        match &self.others {
            _ if frame == self.frame => self.running,
            Some(others) => others.cells[frame.index() % FRAMES],
            None => CellSet::EMPTY,
        }
    }

    #[inline]
    pub fn of(&mut self, frame: FrameIdx) -> &mut CellSet {
        if frame == self.frame { &mut self.running } else { self.of_other(frame) }
    }

    #[inline(never)]
    fn of_other(&mut self, frame: FrameIdx) -> &mut CellSet {
        &mut self.others.get_or_insert_default().cells[frame.index() % FRAMES]
    }

    pub fn arguments(&self, frame: FrameIdx) -> u8 {
        self.others.as_ref().map_or(0, |others| others.arguments[frame.index() % FRAMES])
    }

    pub fn arguments_of(&mut self, frame: FrameIdx) -> &mut u8 {
        &mut self.others.get_or_insert_default().arguments[frame.index() % FRAMES]
    }

    pub fn add(&mut self, place: Place) {
        *self.of(place.frame) |= place.cell.into();
    }

    pub fn has(&self, place: Place) -> bool {
        self.get(place.frame).has(place.cell)
    }

    /// Whether any cell of another frame may be wanted.
    pub fn involves_callers(&self) -> bool {
        self.others.is_some()
    }

    /// Takes note if nothing is wanted of the callers any more.
    pub fn recount_callers(&mut self) {
        if self.involves_callers() && !self.wants_from_callers() {
            self.others = None;
        }
    }

    /// Makes another frame the running one.
    pub fn move_to(&mut self, frame: FrameIdx) {
        if self.involves_callers() || !self.running.is_empty() {
            *self.of_other(self.frame) = self.running;
            self.running = std::mem::take(self.of_other(frame));
        }
        self.frame = frame;
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.running.is_empty() && !(self.involves_callers() && self.wants_from_callers())
    }

    #[inline]
    fn wants_from_callers(&self) -> bool {
        self.others.as_ref().is_some_and(|others| {
            others.cells[..self.frame.index() % FRAMES].iter().any(|cells| !cells.is_empty())
                || others.arguments != [0; FRAMES]
        })
    }
}
