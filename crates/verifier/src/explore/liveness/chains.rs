//! Liveness by parent chains: a read marks its cell in each earlier checkpoint, back to the last write.
//!
//! The kernel walks the chain at every read. Here a path collects its reads in a mask, and they
//! walk together when somebody could look.

use crate::explore::checkpoints::Checkpoints;
use crate::machine::Machine;
use crate::state::{
    Ancestor, CALLER_SAVED, CellSet, CheckpointId, Frame, FrameIdx, Lineage, ValueId, WRITABLE, bit, regs_in,
};

impl Machine<'_> {
    /// Reports the path's reads to its checkpoints.
    #[inline(always)]
    pub fn report_reads(&mut self) {
        if !self.state.top.read.is_empty() {
            self.report_reads_of(self.state.top_index());
        }
        for index in (0..self.state.callers.len() as u8).map(FrameIdx) {
            if !self.state.callers[index.index()].read.is_empty() {
                self.report_reads_of(index);
            }
        }
    }

    #[inline(never)]
    fn report_reads_of(&mut self, index: FrameIdx) {
        let (parent, frame) = (self.state.trail.parent, self.state.frame_mut(index));
        let read = std::mem::take(&mut frame.read);
        if !self.rules.static_liveness {
            let walk = report(&mut self.search.checkpoints, parent, index, &frame.lineage, read);
            self.search.longest_read_walk = self.search.longest_read_walk.max(walk);
        }
    }

    /// Counts what was read after a covering checkpoint as read by this path.
    pub(in crate::explore) fn inherit_reads(&mut self, covering: CheckpointId) {
        if self.rules.static_liveness {
            return;
        }
        // The covering checkpoint may be on this very path.
        if self.search.checkpoints[covering].open_paths > 0 {
            self.report_reads();
        }
        let (old, top) = (self.search.checkpoints.state(covering), self.state.top_index());
        for index in self.state.frame_indices() {
            let frame = self.state.frame_mut(index);
            let regs = if index == top { WRITABLE } else { WRITABLE & !CALLER_SAVED };
            let read = old.frame(index).read & CellSet { regs, slots: frame.used_slots() } & !frame.written;
            frame.read |= read;
        }
        if self.log.is_some() {
            self.report_reads();
        }
    }

    /// Makes a new checkpoint the parent of the path's cells.
    #[inline]
    pub(in crate::explore) fn descend_from_new_checkpoint(&mut self) {
        if self.rules.static_liveness {
            self.state.top.written = CellSet::EMPTY;
            return;
        }
        let grandparent = self.state.trail.parent;
        for (index, caller) in self.state.callers.iter_mut().enumerate() {
            bypass_for_scratch_registers(caller, FrameIdx(index as u8), grandparent);
            restart(caller, WRITABLE & !CALLER_SAVED);
        }
        self.state.top.lineage.moved = 0;
        restart(&mut self.state.top, WRITABLE);
    }
}

#[inline]
fn restart(frame: &mut Frame, regs: u16) {
    frame.written = CellSet::EMPTY;
    frame.lineage.inherited = CellSet { regs, slots: frame.used_slots() };
}

/// A kernel quirk: `r0` to `r5` of a caller keep their old parent, and so skip the new checkpoint.
fn bypass_for_scratch_registers(caller: &mut Frame, frame: FrameIdx, parent: Option<CheckpointId>) {
    for reg in regs_in(caller.lineage.inherited.regs & CALLER_SAVED) {
        let origin = parent.filter(|_| caller.reg(reg) != ValueId::NOT_INIT);
        caller.lineage.continue_from(reg, origin.map(|checkpoint| Ancestor { checkpoint, frame, reg }));
    }
}

/// Marks cells that a child read in its ancestors, and gives the length of the walk.
#[inline]
fn report(
    checkpoints: &mut Checkpoints,
    parent: Option<CheckpointId>,
    frame: FrameIdx,
    lineage: &Lineage,
    read: CellSet,
) -> u32 {
    let detour =
        if read.regs & lineage.moved != 0 { report_moved(checkpoints, *lineage, read.regs) } else { 0 };
    detour.max(mark(checkpoints, parent, frame, read & lineage.inherited))
}

#[inline(never)]
fn report_moved(checkpoints: &mut Checkpoints, lineage: Lineage, read: u16) -> u32 {
    let mut longest = 0;
    // A register can be handed from call to return without end, so this keeps a list and does not recurse.
    let mut pending = smallvec::SmallVec::<[(Ancestor, u32); 8]>::new();
    pending.extend(regs_in(read & lineage.moved).map(|reg| (lineage.origins[reg.index()], 0)));
    while let Some((Ancestor { checkpoint, frame: index, reg }, walked)) = pending.pop() {
        let state = checkpoints.state_mut(checkpoint);
        let (parent, frame) = (state.trail.parent, state.frame_mut(index));
        if frame.read.regs & bit(reg) != 0 {
            continue;
        }
        frame.read.regs |= bit(reg);
        longest = longest.max(walked + 1);
        if frame.written.regs & bit(reg) == 0 {
            pending.extend(frame.lineage.origin_of(reg, index, parent).map(|origin| (origin, walked + 1)));
        }
    }
    longest
}

#[inline]
fn mark(
    checkpoints: &mut Checkpoints,
    mut next: Option<CheckpointId>,
    index: FrameIdx,
    mut cells: CellSet,
) -> u32 {
    let (mut walked, mut longest) = (0, 0);
    while let Some(id) = next.filter(|_| !cells.is_empty()) {
        let state = checkpoints.state_mut(id);
        next = state.trail.parent;
        let frame = state.frame_mut(index);
        cells &= !frame.read;
        if cells.is_empty() {
            break;
        }
        walked += 1;
        frame.read |= cells;
        cells &= !frame.written;
        let unwritten = cells.regs;
        cells &= frame.lineage.inherited;
        if unwritten & frame.lineage.moved != 0 {
            let lineage = frame.lineage;
            longest = longest.max(walked + report_moved(checkpoints, lineage, unwritten));
        }
    }
    longest.max(walked)
}
