//! The main loop.

use bpfv_isa::InsnIdx;

use crate::fault::{PathFault, Result};
use crate::machine::Machine;
use crate::program::{InsnFlags, SubprogIdx};
use crate::state::{CellSet, CheckpointId, Frame, FrameIdx, State};
use crate::target::limits;

use super::Note;
use super::prune::Pruned;

impl Machine<'_> {
    /// Explores the main function, and each global function on its own.
    pub fn explore_program(&mut self) -> Result {
        self.log_preamble();
        let functions = &self.analysis.subprogs;
        let is_global =
            |&function: &SubprogIdx| function != SubprogIdx::MAIN && functions[function].is_global;
        let mut waiting: Vec<SubprogIdx> =
            functions.iter().map(|(index, _)| index).filter(is_global).collect();
        if self.rules.verifies_global_functions_first {
            waiting.drain(..).try_for_each(|function| self.explore_function(function))?;
        }
        self.explore_function(SubprogIdx::MAIN)?;
        if let Some(handler) = functions.exception_callback {
            self.subprogs[handler.index()].called = true;
        }
        // One global function may be the only caller of another, so go round until none is newly called.
        loop {
            let mut uncalled = Vec::new();
            for &function in &waiting {
                match self.subprogs[function.index()].called {
                    true => self.explore_function(function)?,
                    false => uncalled.push(function),
                }
            }
            if uncalled.len() == waiting.len() {
                return Ok(());
            }
            waiting = uncalled;
        }
    }

    fn explore_function(&mut self, function: SubprogIdx) -> Result {
        (self.at, self.previous) = (self.analysis.subprogs[function].start, None);
        self.search.checkpoints.forget_all();
        self.search.history.clear();
        self.state = State::new(Frame::new(self.new_frame(function, FrameIdx(0), None)));
        self.state.trail.first = self.at;
        if let Some(log) = &mut self.log {
            log.start_function();
        }
        self.enter(function)
            .and_then(|()| self.explore_paths())
            .map_err(|rejection| rejection.at(self.at))?;
        if let Some(log) = &mut self.log {
            log.drop_safe_paths(0);
            self.log_function_is_safe(function);
        }
        Ok(())
    }

    fn explore_paths(&mut self) -> Result {
        loop {
            let converged_on = self.follow_path()?;
            self.finish_path(converged_on)?;
            self.observe(|observer, machine| observer.end_path(machine));
            if !self.resume_next_path() {
                return Ok(());
            }
        }
    }

    /// Runs until the path exits or is pruned. If it ends by closing a loop, gives the loop's head.
    #[inline(never)]
    fn follow_path(&mut self) -> Result<Option<CheckpointId>> {
        // Whoever watches sees every instruction in full.
        let may_repeat = if self.is_watched() { 0 } else { u32::MAX };
        loop {
            let at = self.at;
            self.search.insns += 1;
            if self.search.insns > limits::PROCESSED_INSNS {
                return Err(PathFault::TooManyInstructions(self.search.insns).into());
            }
            if !self.code.steps[at.index()].is_plain
                && let Some(pruned) = self.arrive()?
            {
                return Ok(pruned.loop_head);
            }
            let budget = (limits::PROCESSED_INSNS + 1 - self.search.insns) & may_repeat;
            (self.previous, self.at) = match self.repeat_steps(at, budget as usize) as u32 {
                0 => match self.step(at)? {
                    Some(next) => (Some(at), next),
                    None => return Ok(None),
                },
                repeated => {
                    self.search.insns += repeated - 1;
                    (Some(InsnIdx(at.0 + repeated - 1)), InsnIdx(at.0 + repeated))
                }
            };
        }
    }

    /// Does what has to happen before the current instruction runs, unless the path is pruned here.
    #[inline(always)]
    fn arrive(&mut self) -> Result<Option<Pruned>> {
        if !self.code.steps[self.at.index()].is_decoded {
            self.decode();
        }
        let flags = self.code.steps[self.at.index()].flags;
        if flags.contains(InsnFlags::PRUNE_POINT)
            && let Some(pruned) = self.try_to_prune(flags)?
        {
            return Ok(Some(pruned));
        }
        if flags.contains(InsnFlags::JUMP_POINT) {
            self.search.history.add(self.at, self.previous, Note::None, self.search.insns);
        }
        if self.is_watched() {
            self.watch_step();
        }
        Ok(None)
    }

    /// Closes every checkpoint that this was the last open path below.
    fn finish_path(&mut self, mut loop_head: Option<CheckpointId>) -> Result {
        self.report_reads();
        let mut ancestor = self.state.trail.parent;
        while let Some(id) = ancestor {
            let checkpoints = &mut self.search.checkpoints;
            if let Some(head) = loop_head {
                checkpoints.join_loop(id, head);
            }
            let checkpoint = &mut checkpoints[id];
            checkpoint.open_paths -= 1;
            if checkpoint.open_paths > 0 {
                break;
            }
            (ancestor, loop_head) = (checkpoint.parent, checkpoint.loop_entry);
            if checkpoint.visit.is_some() {
                self.leave_component(id)?;
            }
            self.search.close(id, &self.rules);
        }
        self.update_live_stack();
        Ok(())
    }

    fn resume_next_path(&mut self) -> bool {
        self.touched = CellSet::ALL;
        let Some(path) = self.search.worklist.pop() else { return false };
        self.state.copy_from(&path.state);
        (self.at, self.previous) = (path.at, Some(path.previous));
        if let Some(log) = &mut self.log {
            log.drop_safe_paths(path.log_len);
            log.announce_arrival();
        }
        self.search.history.resume(&mut self.state.trail, self.search.components.has_backedges());
        true
    }
}
