//! Checks the shortcuts of backtracking: a walk with them has to mark just what one without them marks.

use super::Wanted;
use crate::fault::Result;
use crate::options::Mode;
use crate::search::{Liveness, Loops, Search};
use crate::state::{CellSet, CheckpointId, FrameIdx};
use crate::target::HeldTarget;

/// Some scalars of a checkpoint that have just become precise.
#[derive(Clone, Copy, Debug)]
pub(in crate::search) struct Mark {
    pub checkpoint: CheckpointId,
    pub frame: FrameIdx,
    pub cells: CellSet,
    pub arguments: u8,
    pub was_all_precise: bool,
}

/// The marks of one walk, in their order.
#[derive(Default)]
pub(in crate::search) struct Journal(pub Vec<Mark>);

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Walks in full, takes the marks back, and walks again with every shortcut.
    #[cold]
    pub(super) fn audit_walk(&mut self, from: Option<CheckpointId>, wanted: &mut Wanted) -> Result<bool> {
        self.shortcuts.skips_walks = false;
        let (plain, plain_marks) =
            self.journaled(|search| search.walk_back::<false>(from, from, &mut wanted.clone()));
        self.shortcuts.skips_walks = true;
        if plain.as_ref().is_err_and(|why| !why.is_verdict()) {
            return plain;
        }
        for mark in plain_marks.iter().rev() {
            self.checkpoints[mark.checkpoint].is_all_precise = mark.was_all_precise;
            self.checkpoints.state_mut(mark.checkpoint).frame_mut(mark.frame).precise &= !mark.cells;
            if mark.arguments != 0 {
                self.checkpoints.state_mut(mark.checkpoint).outgoing_mut(mark.frame).precise &=
                    !mark.arguments;
            }
        }
        let (quick, quick_marks) = self.journaled(|search| search.walk_unless_traced(from, wanted));
        let agree = match (&plain, &quick) {
            (Ok(plain), Ok(quick)) => {
                cells_of(&plain_marks) == cells_of(&quick_marks) && (from.is_none() || plain == quick)
            }
            (plain, quick) => plain.is_err() && quick.is_err(),
        };
        let at = self.at;
        self.shortcuts
            .audit
            .expect(agree, format_args!("backtracking from {at} marks {quick_marks:?}, not {plain_marks:?}"));
        plain
    }

    /// Says that these scalars of a checkpoint, which were not precise, have just been marked so.
    #[inline(always)]
    pub(super) fn note_marks(&mut self, checkpoint: CheckpointId, frame: FrameIdx, cells: CellSet) {
        if self.mode() == Mode::Audit {
            self.checkpoints.journal_marks(checkpoint, frame, cells, 0);
        }
    }

    fn journaled<R>(&mut self, walk: impl FnOnce(&mut Self) -> R) -> (R, Vec<Mark>) {
        self.checkpoints.journal = Some(Box::default());
        (walk(self), self.checkpoints.journal.take().unwrap_or_default().0)
    }
}

/// In an order that does not depend on the walk's.
fn cells_of(marks: &[Mark]) -> Vec<(usize, FrameIdx, u64, u32, u8)> {
    let single = |mark: &Mark| {
        let (id, frame) = (mark.checkpoint.index(), mark.frame);
        let arguments = (0..u8::BITS)
            .map(|index| mark.arguments & 1 << index)
            .filter(|&bit| bit != 0)
            .collect::<Vec<_>>();
        let cells =
            mark.cells.iter().map(CellSet::from).map(move |cell| (id, frame, cell.slots, cell.regs, 0));
        cells.chain(arguments.into_iter().map(move |bit| (id, frame, 0, 0, bit)))
    };
    let mut cells: Vec<_> = marks.iter().flat_map(single).collect();
    cells.sort_unstable();
    cells
}
