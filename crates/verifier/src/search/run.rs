//! The main loop.

use bpfv_abi::Program;
use bpfv_isa::InsnIdx;

use super::code::{Step, UNDECODED};
use super::step::{run_one, run_straight};
use super::{Explored, Liveness, Loops, Observer, Search, Snapshot};
use crate::fault::{PathFault, Result};
use crate::lists::Lookup;
use crate::options::{Mode, Options};
use crate::program::{Analysis, InsnFlags};
use crate::rules::Rules;
use crate::state::{CellSet, Frame, FrameIdx, State, SubprogIdx};
use crate::target::{Feature, HeldTarget, Kernel};

/// Applies the rules to a search, until that has no path left.
pub(super) struct Explorer<'a, 'o, L: Liveness, C: Loops, T: HeldTarget> {
    rules: Rules<'a, Search<'a, L, C, T>>,
    steps: Vec<Step>,
    observer: Option<&'o mut dyn Observer>,
    /// The count of instructions from which each is run on its own.
    careful_from: u32,
}

impl<'a, 'o, L: Liveness, C: Loops, T: HeldTarget> Explorer<'a, 'o, L, C, T> {
    #[inline(never)]
    pub fn explore(
        program: &'a Program,
        kernel: &'a Kernel,
        analysis: &'a Analysis<'a>,
        options: &Options,
        observer: Option<&'o mut dyn Observer>,
    ) -> Explored<'a> {
        let rules = Rules::new(program, kernel, analysis, Search::new(program, kernel, analysis, options));
        let mut explorer =
            Self { rules, steps: vec![UNDECODED; program.insns.len()], observer, careful_from: 0 };
        if options.mode == Mode::Fast
            && options.log_level.is_none()
            && explorer.observer.is_none()
            && !explorer.rules.is_guarded()
        {
            // A path arrives somewhere in every round of a loop, and till then can at most run through the program.
            explorer.careful_from =
                explorer.rules.view.pace.insn_limit.saturating_sub(program.insns.len() as u32);
        }
        let result = explorer.explore_program();
        if result.is_err() {
            explorer.observe(|observer, now| observer.end_path(now));
        }
        explorer.rules.view.finish(result)
    }

    /// Explores the main function, and each global function on its own.
    fn explore_program(&mut self) -> Result {
        self.rules.view.log_preamble();
        let functions = &self.rules.view.analysis.subprogs;
        let is_global =
            |&function: &SubprogIdx| function != SubprogIdx::MAIN && functions[function].is_global;
        let globals: Vec<SubprogIdx> = functions.iter().map(|(index, _)| index).filter(is_global).collect();
        let (target, sleepable) = (&self.rules.view.target, self.rules.view.analysis.hook.sleepable);
        if target.has(Feature::VerifiesGlobalFunctionsFirst) {
            return globals
                .into_iter()
                .chain([SubprogIdx::MAIN])
                .try_for_each(|function| self.explore_function(function, sleepable));
        }
        let per_context = target.has(Feature::VerifiesFunctionsPerContext);
        self.explore_function(SubprogIdx::MAIN, sleepable)?;
        if let Some(handler) = functions.exception_callback {
            let usage = &mut self.rules.view.subprogs[handler.index()];
            *(if per_context && sleepable { &mut usage.called_sleepable } else { &mut usage.called }) = true;
        }
        // One global function may be the only caller of another, so go round until none is newly called.
        let mut waiting: Vec<_> =
            globals.into_iter().flat_map(|function| [(function, false), (function, true)]).collect();
        loop {
            let mut uncalled = Vec::new();
            for &(function, may_sleep) in &waiting {
                let usage = &self.rules.view.subprogs[function.index()];
                match if may_sleep { usage.called_sleepable } else { usage.called } {
                    true => {
                        self.explore_function(function, if per_context { may_sleep } else { sleepable })?
                    }
                    false => uncalled.push((function, may_sleep)),
                }
            }
            if uncalled.len() == waiting.len() {
                return Ok(());
            }
            waiting = uncalled;
        }
    }

    #[doc(alias = "do_check_common")]
    fn explore_function(&mut self, function: SubprogIdx, sleepable: bool) -> Result {
        self.rules.view.start_function(function);
        if sleepable && self.rules.view.target.has(Feature::SleepingIsPerPath) {
            self.rules.view.state.resources_mut().sections.sleepable = true;
        }
        let explored = self.rules.enter(function).and_then(|()| self.explore_paths());
        explored.map_err(|rejection| rejection.at(self.rules.view.at))?;
        self.rules.view.log_function_is_safe(function);
        Ok(())
    }

    #[doc(alias = "do_check")]
    fn explore_paths(&mut self) -> Result {
        while Self::follow_quickly(&mut self.rules, &mut self.steps, self.careful_from)? {
            if !self.step_carefully()? && !self.end_path_carefully()? {
                break;
            }
        }
        Ok(())
    }

    /// Follows path after path. Says whether one has come to the instruction `careful_from`. If not, none is left.
    #[inline(never)]
    fn follow_quickly(
        rules: &mut Rules<'a, Search<'a, L, C, T>>,
        steps: &mut [Step],
        careful_from: u32,
    ) -> Result<bool> {
        loop {
            let mut at = rules.view.at;
            // Where a path ends, it goes outside the program.
            while let Some(&Step { flags, .. }) = steps.get(at.index()) {
                rules.view.at = at;
                rules.view.pace.insns += 1;
                if rules.view.pace.insns > careful_from {
                    return Ok(true);
                } else if !rules.view.arrive::<false>(at, flags, steps)? {
                    break;
                }
                at = run_straight(rules, steps, at)?;
            }
            rules.view.finish_path()?;
            if !rules.view.resume_next_path() {
                return Ok(false);
            }
        }
    }

    /// Says whether there is another.
    #[cold]
    #[inline(never)]
    fn end_path_carefully(&mut self) -> Result<bool> {
        self.rules.view.finish_path()?;
        self.observe(|observer, now| observer.end_path(now));
        self.rules.view.log_next_path();
        Ok(self.rules.view.resume_next_path())
    }

    /// One step, where every instruction counts: somebody is watching, shortcuts are not trusted, guards
    /// apply, or the limit is near.
    #[cold]
    #[inline(never)]
    fn step_carefully(&mut self) -> Result<bool> {
        let search = &mut self.rules.view;
        if search.pace.insns > search.pace.insn_limit {
            return Err(PathFault::TooManyInstructions(search.pace.insns).into());
        }
        if !search.arrive::<true>(search.at, self.steps[search.at.index()].flags, &mut self.steps)? {
            return Ok(false);
        }
        search.log_step();
        self.observe(|observer, now| observer.step(now));
        run_one(&mut self.rules, &mut self.steps)
    }

    #[inline]
    fn observe(&mut self, event: impl FnOnce(&mut dyn Observer, &Snapshot<'_, '_>)) {
        if let Some(observer) = &mut self.observer {
            event(&mut **observer, &self.rules.view.snapshot());
        }
    }
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    fn start_function(&mut self, function: SubprogIdx) {
        self.at = self.analysis.subprogs[function].start;
        self.checkpoints.forget_all();
        self.history.clear();
        self.loops.start_function();
        self.state = State::new(Frame::new(self.new_frame(function, FrameIdx(0), None)));
        self.state.trail.first = self.at;
        if let Some(log) = &mut self.log {
            log.start_function();
        }
    }

    /// Does what has to happen before the current instruction runs. Says whether the path goes on, or is pruned.
    #[inline(always)]
    fn arrive<const CAREFUL: bool>(
        &mut self,
        at: InsnIdx,
        mut flags: InsnFlags,
        steps: &mut [Step],
    ) -> Result<bool> {
        if flags.contains(InsnFlags::UNVISITED) {
            self.decode(steps, !CAREFUL);
            flags = steps.item(at.index()).flags;
        }
        if flags.contains(InsnFlags::PRUNE_POINT) && self.try_to_prune::<CAREFUL>(flags, steps)? {
            return Ok(false);
        }
        if flags.contains(InsnFlags::JUMP_POINT) {
            self.record_arrival();
        }
        Ok(true)
    }

    /// Closes every checkpoint that this was the last open path below.
    #[inline(always)]
    #[doc(alias = "update_branch_counts")]
    fn finish_path(&mut self) -> Result {
        self.liveness.leave(&mut self.state, &mut self.checkpoints, self.program, self.analysis);
        C::end_path(self);
        let mut ancestor = self.state.trail.parent;
        while let Some(id) = ancestor {
            self.loops.report_to(&mut self.checkpoints, id);
            let checkpoint = &mut self.checkpoints[id];
            checkpoint.open_paths -= 1;
            if checkpoint.open_paths > 0 {
                break;
            }
            ancestor = checkpoint.parent;
            C::leave(self, id)?;
            self.close(id);
        }
        Ok(())
    }

    /// Drops the log of what has turned out safe.
    fn log_next_path(&mut self) {
        self.shown = CellSet::ALL;
        if let Some((log, path)) = self.log.as_mut().zip(self.worklist.peek()) {
            log.drop_safe_paths(path.log_len);
            log.announce_arrival();
        }
    }

    #[inline(always)]
    #[doc(alias = "pop_stack")]
    fn resume_next_path(&mut self) -> bool {
        let Some(path) = self.worklist.pop() else { return false };
        self.at = path.at;
        self.state.take_from(&mut path.state);
        self.history.resume(&mut self.state.trail, self.loops.needs_finished_history());
        true
    }
}
