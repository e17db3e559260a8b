//! Entering and leaving functions.

use bpfv_isa::{InsnIdx, Reg};

use crate::fault::{PathFault, Result};
use crate::search::{Liveness, Loops, Search};
use crate::state::{
    ARGUMENTS, Ancestor, CellSet, Frame, FrameHead, FrameIdx, Outgoing, Role, State, SubprogIdx, ValueId, bit,
};
use crate::target::{Feature, HeldTarget};

/// A register on its way between frames, with what liveness knows about it.
struct Moving {
    value: ValueId,
    is_kept: bool,
    origin: Option<Ancestor>,
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// A frame with nothing in it but its frame pointer.
    pub(in crate::search) fn new_frame(
        &mut self,
        subprog: SubprogIdx,
        index: FrameIdx,
        callsite: Option<InsnIdx>,
    ) -> FrameHead {
        let mut frame = FrameHead::new(subprog, index, callsite);
        let caller = callsite.map(|callsite| (self.state.top.chain, callsite));
        frame.chain = self.liveness.chain_to(caller, subprog, self.analysis);
        self.shown = CellSet::ALL;
        frame
    }

    #[doc(alias = "setup_func_entry")]
    pub(super) fn enter_callee(&mut self, subprog: SubprogIdx, role: Role) -> Result {
        let caller = self.state.top_index();
        if caller.index() + 1 >= self.target.limits().frames {
            return Err(PathFault::CallStackTooDeep(self.target.limits().frames + 1).into());
        }
        let callee = self.new_frame(subprog, FrameIdx(caller.0 + 1), Some(self.at));
        self.seal_stack();
        self.state.push_frame(callee);
        self.state.top.call.role = role;
        self.state.trail.untraced = u32::MAX;
        if self.target.has(Feature::ReferencesPerFrame) {
            let resources = self.state.resources_mut();
            resources.held_by_callers.extend(resources.held.iter().map(|&resource| (caller, resource)));
        }
        Ok(())
    }

    #[doc(alias = "prepare_func_exit")]
    pub(super) fn return_to_caller(&mut self, resume: InsnIdx) {
        self.liveness.leave(&mut self.state, &mut self.checkpoints, self.program, self.analysis);
        let (callee, is_callback) = (self.state.top_index(), self.state.top.call.role == Role::Callback);
        let described = self.has_log().then(|| self.describe_frame(None, callee));
        let result = take(&self.state, callee, Reg::R0);
        let Some(caller) = self.state.callers_mut().last_mut() else { return };
        if !is_callback {
            place(caller, Reg::R0, result);
        }
        if self.target.has(Feature::ReferencesPerFrame) {
            let resources = self.state.resources_mut();
            let own = resources.held_by_callers.partition_point(|(frame, _)| frame.0 + 1 < callee.0);
            let before_call = resources.held_by_callers.drain(own..).map(|(_, resource)| resource);
            if is_callback {
                resources.held.clear();
                resources.held.extend(before_call);
            }
        }
        self.state.pop_frame();
        if self.state.has_outgoing() {
            *self.state.outgoing_mut(callee) = Outgoing::default();
            self.state.outgoing_mut(self.state.top_index()).values.fill(ValueId::NOT_INIT);
        }
        if let Some(callee) = described {
            self.log_return(&callee, resume);
        }
        self.state.trail.untraced = u32::MAX;
    }
}

pub(super) fn pass_register(state: &mut State, from: Reg, to: Reg) {
    let moving = take(state, FrameIdx(state.top_index().0.saturating_sub(1)), from);
    place(&mut state.top, to, moving);
}

#[inline(never)]
pub(super) fn pass_arguments(state: &mut State) {
    let index = FrameIdx(state.top_index().0.saturating_sub(1));
    let parent = state.trail.parent;
    let (callee, [.., caller]) = state.split_mut() else { return };
    // The new frame has written nothing, and continues nothing.
    callee.regs[1..=Reg::ARGS.len()].copy_from_slice(&caller.regs[1..=Reg::ARGS.len()]);
    callee.kept.regs &= caller.kept.regs | !ARGUMENTS;
    callee.lineage.continue_arguments(&caller.lineage, index, parent);
}

#[inline(always)]
fn take(state: &State, index: FrameIdx, reg: Reg) -> Moving {
    let frame = state.frame(index);
    let origin = frame.lineage.origin_of(reg, index, state.trail.parent);
    Moving { value: frame.reg(reg), is_kept: frame.kept.regs & bit(reg) != 0, origin }
}

#[inline(always)]
fn place(frame: &mut Frame, reg: Reg, moving: Moving) {
    frame.regs[reg.index()] = moving.value;
    frame.kept.regs = frame.kept.regs & !bit(reg) | if moving.is_kept { bit(reg) } else { 0 };
    frame.lineage.continue_from(reg, moving.origin);
}
