//! Liveness by parent chains: a read marks its cell in each earlier checkpoint, back to the last write.
//!
//! The kernel walks the chain at every read. Here a path collects its reads in a mask, and they
//! walk together when somebody could look.

use std::collections::BTreeMap;

use bpfv_abi::Program;
use bpfv_isa::InsnIdx;

use super::Liveness;
use crate::fault::{Rejection, Result};
use crate::program::Analysis;
use crate::search::checkpoints::Checkpoints;
use crate::state::{
    Ancestor, CALLER_SAVED, CellSet, ChainIdx, CheckpointId, Class, Frame, FrameIdx, Lineage, State,
    SubprogIdx, WRITABLE, WhichFrame, bit, regs_in,
};

#[derive(Default)]
#[doc(alias = "propagate_liveness")]
pub(in crate::search) struct ParentChains {
    longest_walk: u32,
    /// The series of calls that have been made, where loops converge by component and so tell them apart.
    call_chains: BTreeMap<(Option<(ChainIdx, InsnIdx)>, SubprogIdx), ChainIdx>,
}

impl Liveness for ParentChains {
    #[inline(always)]
    fn chain_to(
        &mut self,
        caller: Option<(ChainIdx, InsnIdx)>,
        function: SubprogIdx,
        analysis: &Analysis<'_>,
    ) -> ChainIdx {
        let next = ChainIdx::new(self.call_chains.len());
        if analysis.flow.is_some() {
            *self.call_chains.entry((caller, function)).or_insert(next)
        } else {
            next
        }
    }

    #[inline(always)]
    fn read_slots(&mut self, path: &mut State, _: InsnIdx, frame: impl WhichFrame, slots: u64) {
        let frame = frame.of_mut(path);
        frame.read.slots |= slots & frame.kept.slots;
    }

    #[inline(always)]
    fn write_slots(&mut self, path: &mut State, frame: impl WhichFrame, slots: u64) {
        frame.of_mut(path).kept.slots &= !slots;
    }

    #[inline(always)]
    fn publish(&mut self, path: &mut State, checkpoints: &mut Checkpoints) {
        self.report(checkpoints, path.trail.parent, path.top_index(), &mut path.top);
        if !path.callers().is_empty() && path.callers().iter().any(|caller| !caller.read.is_empty()) {
            self.report_callers(path, checkpoints);
        }
    }

    /// Makes the new checkpoint the parent of the path's cells.
    #[inline(always)]
    fn start_segment(&mut self, path: &mut State) {
        if !path.callers().is_empty() {
            restart_callers(path);
        }
        path.top.lineage.moved = 0;
        restart(&mut path.top, WRITABLE);
    }

    #[inline(always)]
    fn inherit(&mut self, path: &mut State, old: &State) {
        let inherit = |frame: &mut Frame, old: &Frame, regs: u32| {
            let read = old.read & CellSet { regs, slots: frame.stack.used_slots() } & frame.kept;
            frame.read |= read;
        };
        inherit(&mut path.top, &old.top, WRITABLE);
        if !old.callers().is_empty() {
            for (caller, old) in path.callers_mut().iter_mut().zip(old.callers()) {
                inherit(caller, old, WRITABLE & !CALLER_SAVED);
            }
        }
    }

    fn carry(
        &mut self,
        checkpoints: &mut Checkpoints,
        covering: CheckpointId,
        pruned: CheckpointId,
    ) -> Result<bool> {
        let (top, mut is_news) = (checkpoints.state(pruned).top_index(), false);
        for index in checkpoints.state(pruned).frame_indices() {
            let (frame, regs) = (
                checkpoints.state(pruned).frame(index),
                if index == top { WRITABLE } else { WRITABLE & !CALLER_SAVED },
            );
            let inherited = checkpoints.state(covering).frame(index).read
                & CellSet { regs, slots: frame.stack.used_slots() };
            let lineage = Lineage { inherited, moved: 0, ..frame.lineage };
            if reaches_cleaned(checkpoints, pruned, index, inherited) {
                return Err(Rejection::unsupported(
                    "a loop in a callback, on which this kernel may report a bug of its own; later ones do not",
                ));
            }
            is_news |= mark(checkpoints, Some(pruned), index, &lineage, inherited) > 0;
        }
        Ok(is_news)
    }

    #[inline(always)]
    fn leave(&mut self, path: &mut State, checkpoints: &mut Checkpoints, _: &Program, _: &Analysis<'_>) {
        self.publish(path, checkpoints);
    }

    #[inline(always)]
    fn finalize(&self, _: &mut State, _: InsnIdx, _: &Analysis<'_>) {}

    #[inline(always)]
    fn needed_precise(saved: &Frame) -> CellSet {
        saved.precise & saved.read
    }

    fn longest_walk(&self) -> u32 {
        self.longest_walk
    }
}

impl ParentChains {
    #[inline(never)]
    fn report_callers(&mut self, path: &mut State, checkpoints: &mut Checkpoints) {
        let parent = path.trail.parent;
        for (index, caller) in path.callers_mut().iter_mut().enumerate() {
            self.report(checkpoints, parent, FrameIdx(index as u8), caller);
        }
    }

    /// Marks the cells that a frame of a path has read in the checkpoints from `parent` up.
    #[inline(always)]
    fn report(
        &mut self,
        checkpoints: &mut Checkpoints,
        parent: Option<CheckpointId>,
        index: FrameIdx,
        frame: &mut Frame,
    ) {
        if !frame.read.is_empty() {
            let read = std::mem::take(&mut frame.read);
            let walked = mark(checkpoints, parent, index, &frame.lineage, read);
            if walked > self.longest_walk {
                self.longest_walk = walked;
            }
        }
    }
}

#[inline(never)]
fn restart_callers(path: &mut State) {
    let grandparent = path.trail.parent;
    for (index, caller) in path.callers_mut().iter_mut().enumerate() {
        bypass_for_scratch_registers(caller, FrameIdx(index as u8), grandparent);
        restart(caller, WRITABLE & !CALLER_SAVED);
    }
}

#[inline]
fn restart(frame: &mut Frame, regs: u32) {
    frame.kept = !CellSet::EMPTY;
    frame.lineage.inherited = CellSet { regs, slots: frame.stack.used_slots() };
}

/// A kernel quirk: `r0` to `r5` of a caller keep their old parent, and so skip the new checkpoint.
#[inline(always)]
fn bypass_for_scratch_registers(caller: &mut Frame, frame: FrameIdx, parent: Option<CheckpointId>) {
    let scratch = caller.lineage.inherited.regs & CALLER_SAVED;
    caller.lineage.moved &= !scratch;
    if let Some(checkpoint) = parent.filter(|_| scratch != 0) {
        for reg in regs_in(scratch & !caller.select(CellSet::of_regs(scratch), Class::NOTHING).regs) {
            caller.lineage.continue_from(reg, Some(Ancestor { checkpoint, frame, reg }));
        }
    }
}

/// Whether reads of these cells would be reported to a checkpoint whose marks were taken to be final. One in a
/// callback can be, because the kernel does not see that the callback's rounds are a loop.
fn reaches_cleaned(
    checkpoints: &Checkpoints,
    from: CheckpointId,
    index: FrameIdx,
    mut cells: CellSet,
) -> bool {
    for id in std::iter::successors(Some(from), |&id| checkpoints[id].parent) {
        if cells.is_empty() || checkpoints[id].is_cleaned {
            return !cells.is_empty();
        }
        let frame = checkpoints.state(id).frame(index);
        cells &= !frame.read & frame.kept & frame.lineage.inherited;
    }
    false
}

/// Marks what a child with this lineage has read, and gives the length of the walk.
#[inline(always)]
fn mark(
    checkpoints: &mut Checkpoints,
    mut next: Option<CheckpointId>,
    index: FrameIdx,
    lineage: &Lineage,
    mut cells: CellSet,
) -> u32 {
    if cells.regs & lineage.moved != 0 {
        return mark_with_detour(checkpoints, next, index, lineage, cells, 0);
    }
    cells &= lineage.inherited;
    let mut walked = 0;
    while let Some(state) = checkpoints.state_if_any(next) {
        next = state.trail.parent;
        let frame = state.frame_mut(index);
        cells &= !frame.read;
        if cells.is_empty() {
            break;
        }
        walked += 1;
        frame.read |= cells;
        cells &= frame.kept;
        if cells.regs & frame.lineage.moved != 0 {
            let lineage = frame.lineage;
            return mark_with_detour(checkpoints, next, index, &lineage, cells, walked);
        }
        cells &= frame.lineage.inherited;
    }
    walked
}

/// The same where a register came from another frame. Each time, one register fewer goes on.
#[cold]
#[inline(never)]
fn mark_with_detour(
    checkpoints: &mut Checkpoints,
    next: Option<CheckpointId>,
    index: FrameIdx,
    lineage: &Lineage,
    cells: CellSet,
    walked: u32,
) -> u32 {
    let detour = report_moved(checkpoints, lineage, cells.regs);
    walked + detour.max(mark(checkpoints, next, index, lineage, cells & !CellSet::of_regs(lineage.moved)))
}

fn report_moved(checkpoints: &mut Checkpoints, lineage: &Lineage, read: u32) -> u32 {
    let mut longest = 0;
    for moved in regs_in(read & lineage.moved) {
        let (mut next, mut walked) = (lineage.origins.get(moved.index()).copied(), 0);
        while let Some(Ancestor { checkpoint, frame: index, reg }) = next {
            let state = checkpoints.state_mut(checkpoint);
            let (parent, frame) = (state.trail.parent, state.frame_mut(index));
            if frame.read.regs & bit(reg) != 0 {
                break;
            }
            frame.read.regs |= bit(reg);
            walked += 1;
            next = frame.lineage.origin_of(reg, index, parent).filter(|_| frame.kept.regs & bit(reg) != 0);
        }
        longest = longest.max(walked);
    }
    longest
}
