//! Setting a copy of the current path aside, to be explored later.

use bpfv_isa::InsnIdx;

use crate::fault::{PathFault, Result};
use crate::lists::Lookup;
use crate::options::Mode;
use crate::search::{Liveness, Loops, Search};
use crate::state::{Frame, FrameIdx, State, SubprogIdx};
use crate::target::HeldTarget;

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    #[inline(never)]
    pub(super) fn queue_copy(&mut self, target: InsnIdx) -> Result {
        self.pass_for_fork();
        self.seal_stack();
        self.state.trail.history_end = self.history.end();
        if let Some(parent) = self.state.trail.parent {
            self.checkpoints[parent].open_paths += 1;
        }
        self.queue(target, PathFault::TooManyBranches)
    }

    pub(super) fn queue_and_restart(&mut self, subprog: SubprogIdx) -> Result {
        self.queue(self.analysis.subprogs[subprog].start, PathFault::TooManyBranchesForCallback)?;
        self.state = State::new(Frame::new(self.new_frame(subprog, FrameIdx(0), None)));
        self.state.trail.history_start = self.history.end();
        self.state.trail.history_end = self.history.end();
        Ok(())
    }

    #[inline(always)]
    fn queue(&mut self, target: InsnIdx, too_many: fn(usize) -> PathFault) -> Result {
        let path = self.worklist.push(&self.state, target);
        path.state.trail.previous = self.at.into();
        if let Some(log) = self.log.as_ref().filter(|_| !T::IS_UNWATCHED) {
            path.log_len = log.len();
        }
        match self.worklist.len() {
            pending if pending > self.target.limits().pending_paths => Err(too_many(pending).into()),
            _ => Ok(()),
        }
    }

    /// The running frame is about to be copied.
    #[inline(always)]
    pub(in crate::search) fn seal_stack(&mut self) {
        if self.mode() != Mode::Plain {
            self.state.top.stack.seal(&mut self.shortcuts.stamps);
        }
    }

    /// A fork is not there when the instruction ends, so it has to stop counting on its traced registers now.
    #[inline(always)]
    pub(super) fn pass_for_fork(&mut self) {
        self.state.trail.untraced |=
            self.shortcuts.record.written() | self.walker.undos.item(self.at.index()).concerns();
    }
}
