//! The search as rules see it. Each use goes on the [`Record`], from which the shortcuts learn.
//!
//! Every method here counts as [opaque](Record::add_other), but for those on registers, which the record can tell in full,
//! and those whose answers are the same each time that an instruction runs.

mod frames;
mod paths;

use std::fmt;

use bpfv_isa::{InsnIdx, Reg};

use super::cover::Scalars;
use super::history::Note;
use super::{Liveness, Loops, Search, Shortcuts};
use crate::eval::{Operation, Results};
use crate::facts::{InsnFacts, SubprogUse};
use crate::fault::{PathFault, Rejection, Result};
use crate::lists::Lookup;
use crate::options::Mode;
use crate::rules::{Round, Side, View};
use crate::shortcuts::{Record, Uses};
use crate::state::{
    Activation, CALLER_SAVED, CheckpointId, Contents, FrameHead, FrameIdx, Id, Linked, Outgoing, Place,
    Pointee, Pool, Resources, Role, SlotIdx, Stack, SubprogIdx, Value, ValueId, WhichFrame, bit,
};
use crate::target::{Feature, HeldTarget};

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    #[inline(always)]
    fn record(&self) -> &Record {
        &self.shortcuts.record
    }

    /// Marks a register read, and gives what it holds.
    #[inline(always)]
    fn use_register(&mut self, reg: Reg, is_seen: bool) -> Result<ValueId> {
        let uses = Uses::of_source(reg);
        self.record().add(if is_seen { uses } else { Uses::read(uses.seen_regs()) });
        let frame = &mut self.state.top;
        let handle = frame.reg(reg);
        if handle == ValueId::NOT_INIT {
            return Err(uninitialized(reg));
        }
        frame.read.regs |= uses.seen_regs() & frame.kept.regs;
        Ok(handle)
    }

    /// Itself, for a use that the record cannot describe.
    #[inline(always)]
    fn opaque(&self) -> &Self {
        self.record().add_other();
        self
    }

    #[inline(always)]
    fn opaque_mut(&mut self) -> &mut Self {
        self.record().add_other();
        self
    }

    #[inline(never)]
    fn evaluate_in_full(&mut self, operation: Operation, operands: [ValueId; 2]) -> Results {
        let (Shortcuts { mode, evaluator, audit, .. }, values) = (&mut self.shortcuts, &mut self.values);
        match mode {
            Mode::Fast => evaluator.learn(operation, operands, values, &self.target),
            Mode::Plain => operation.apply(operands, values, &self.target),
            Mode::Audit => evaluator.audit(operation, operands, values, &self.target, audit),
        }
    }
}

impl<L: Liveness, C: Loops, T: HeldTarget> View for Search<'_, L, C, T> {
    type Target = T;

    #[inline(always)]
    fn at(&self) -> InsnIdx {
        self.at
    }

    #[inline(always)]
    fn values(&self) -> &Pool {
        &self.values
    }

    #[inline(always)]
    fn values_mut(&mut self) -> &mut Pool {
        &mut self.values
    }

    #[inline(always)]
    fn evaluate(&mut self, operation: Operation, operands: [ValueId; 2]) -> Results {
        if self.mode() == Mode::Fast
            && let Some(results) = self.shortcuts.evaluator.recall(operation, operands, &mut self.values)
        {
            return results;
        }
        self.evaluate_in_full(operation, operands)
    }

    #[inline(always)]
    fn fresh_id(&mut self) -> Id {
        self.opaque_mut().last_id.0 += 1;
        self.last_id
    }

    fn precise_zero(&mut self) -> ValueId {
        self.opaque_mut().state.trail.has_born_precise = true;
        self.values.add(Value { target: Pointee::Precise, ..Value::constant(0) })
    }

    #[inline(always)]
    fn handle(&self, reg: Reg) -> ValueId {
        self.record().add(Uses::seen(bit(reg)));
        self.state.top.reg(reg)
    }

    #[inline(always)]
    fn require(&mut self, reg: Reg) -> Result {
        self.use_register(reg, false).map(drop)
    }

    #[inline(always)]
    fn read(&mut self, reg: Reg) -> Result<ValueId> {
        self.use_register(reg, true)
    }

    #[inline(always)]
    fn read_number(&mut self, reg: Reg) -> Result<ValueId> {
        let handle = self.use_register(reg, false)?;
        self.record().add(Uses::NUMBERS);
        Ok(if handle.is_linked_scalar() { self.values.without_id(handle) } else { handle })
    }

    #[inline]
    fn mark_read(&mut self, reg: Reg) {
        let frame = &mut self.opaque_mut().state.top;
        frame.read.regs |= bit(reg) & frame.kept.regs;
    }

    #[inline(always)]
    fn write_handle(&mut self, reg: Reg, value: ValueId) {
        self.record().add_writes(bit(reg));
        self.state.top.regs[reg.index()] = value;
        self.state.top.kept.regs &= !bit(reg);
    }

    #[inline(always)]
    fn set_handle(&mut self, reg: Reg, value: ValueId) {
        self.opaque_mut().state.top.regs[reg.index()] = value;
    }

    fn mark_written(&mut self, regs: u32) {
        self.opaque_mut().state.top.kept.regs &= !regs;
    }

    fn share_origin(&mut self, reg: Reg, other: Reg) {
        // What the path has read so far still goes the old way.
        self.opaque_mut().publish_reads();
        let state = &mut self.state;
        let origin = state.top.lineage.origin_of(other, state.top_index(), state.trail.parent);
        state.top.lineage.continue_from(reg, origin);
    }

    #[inline]
    fn clobber_caller_saved(&mut self) {
        self.record().add_writes(CALLER_SAVED);
        self.destroy_caller_saved();
        self.mark_written(CALLER_SAVED);
    }

    #[inline]
    fn destroy_caller_saved(&mut self) {
        destroy_caller_saved(&mut self.opaque_mut().state.top);
    }

    #[inline(always)]
    fn index_of(&self, frame: impl WhichFrame) -> FrameIdx {
        frame.index_in(&self.opaque().state)
    }

    #[inline(always)]
    fn stack(&self, frame: impl WhichFrame) -> &Stack {
        &frame.of(&self.opaque().state).stack
    }

    #[inline(always)]
    fn stack_mut(&mut self, frame: impl WhichFrame) -> &mut Stack {
        &mut frame.of_mut(&mut self.opaque_mut().state).stack
    }

    #[inline(always)]
    fn stack_and_values(&mut self, frame: FrameIdx) -> (&mut Stack, &Pool) {
        let Self { state, values, .. } = self.opaque_mut();
        (&mut state.frame_mut(frame).stack, values)
    }

    #[inline(always)]
    fn mark_slots_read(&mut self, frame: impl WhichFrame, slots: u64) {
        let Self { liveness, state, at, .. } = self.opaque_mut();
        liveness.read_slots(state, *at, frame, slots);
    }

    #[inline(always)]
    fn mark_slots_written(&mut self, frame: impl WhichFrame, slots: u64) {
        let Self { liveness, state, .. } = self.opaque_mut();
        liveness.write_slots(state, frame, slots);
    }

    #[inline(always)]
    fn contents(&mut self, side: Side) -> Contents<'_> {
        let Self { state, worklist, values, .. } = self.opaque_mut();
        Contents::new(if side == Side::Here { state } else { worklist.newest() }, values)
    }

    #[inline(always)]
    fn resources(&self) -> &Resources {
        self.opaque().state.resources()
    }

    #[inline(always)]
    fn resources_mut(&mut self) -> &mut Resources {
        self.opaque_mut().state.resources_mut()
    }

    fn outgoing(&self, frame: FrameIdx) -> Outgoing {
        self.opaque().state.outgoing(frame)
    }

    fn outgoing_mut(&mut self) -> &mut Outgoing {
        let frame = self.state.top_index();
        self.opaque_mut().state.outgoing_mut(frame)
    }

    fn note_argument_access(&mut self, index: usize) {
        self.record().add_note();
        self.add_to_history(Note::Argument(index as u8));
    }

    #[inline(always)]
    fn mark_precise(&mut self, reg: Reg) -> Result {
        self.opaque_mut().trace_register(reg)
    }

    fn mark_place_precise(&mut self, place: Place) -> Result {
        self.opaque_mut().trace(place)
    }

    #[inline(always)]
    fn note_stack_access(&mut self, frame: impl WhichFrame, slot: SlotIdx) {
        if self.target.has(Feature::BacktracksAnySpill) {
            self.record().add_note();
            self.add_to_history(Note::Stack(frame.index_in(&self.state), slot));
            if !self.walker.undos.item(self.at.index()).is_load() {
                self.state.trail.involved.slots |= slot.bit();
            }
        }
    }

    #[inline]
    fn note_comparison(&mut self, linked: &Linked, stack_operands: u32) {
        self.record().add_note();
        self.add_to_history(Note::Comparison(*linked, stack_operands as u16));
        for place in linked.places() {
            self.state.trail.involved |= place.cell.into();
            self.state.trail.untraced = u32::MAX;
        }
    }

    #[inline(always)]
    fn top_index(&self) -> FrameIdx {
        self.opaque().state.top_index()
    }

    #[inline(always)]
    fn activation_of(&self, frame: FrameIdx) -> &Activation {
        &self.opaque().state.frame(frame).call
    }

    #[inline]
    fn activation_mut(&mut self) -> &mut Activation {
        &mut self.opaque_mut().state.top.call
    }

    fn push_frame(&mut self, subprog: SubprogIdx, role: Role) -> Result {
        self.opaque_mut().enter_callee(subprog, role)
    }

    fn pass_register(&mut self, from: Reg, to: Reg) {
        frames::pass_register(&mut self.opaque_mut().state, from, to);
    }

    fn pass_arguments(&mut self) {
        frames::pass_arguments(&mut self.opaque_mut().state);
    }

    fn clobber_callers_registers(&mut self) {
        if let Some(caller) = self.opaque_mut().state.callers_mut().last_mut() {
            destroy_caller_saved(caller);
            caller.kept.regs &= !CALLER_SAVED;
            self.shown.regs |= CALLER_SAVED;
        }
    }

    fn pop_frame(&mut self, resume: InsnIdx) {
        self.opaque_mut().return_to_caller(resume);
    }

    #[inline]
    fn fork(&mut self, target: InsnIdx) -> Result {
        self.opaque_mut().queue_copy(target)
    }

    fn fork_and_restart(&mut self, subprog: SubprogIdx) -> Result {
        self.opaque_mut().queue_and_restart(subprog)
    }

    fn swap_with_fork(&mut self) {
        self.opaque_mut().pass_for_fork();
        self.state.swap(self.worklist.newest());
    }

    fn fork_speculatively(&mut self, target: InsnIdx) -> Result {
        self.fork(target).map(|()| self.worklist.newest().trail.is_speculative = true)
    }

    fn is_speculative(&self) -> bool {
        self.opaque().state.trail.is_speculative
    }

    fn compare_scalars_exactly(&mut self) {
        self.opaque_mut().scalars = Scalars::Equal;
    }

    fn count_round(&mut self, round: Round) {
        let trail = &mut self.opaque_mut().state.trail;
        match round {
            Round::MayGoto => trail.may_goto_depth += 1,
            Round::Callback => trail.callbacks_entered += 1,
        }
    }

    fn previous_visit(&self, at: InsnIdx, skip_latest: bool) -> Option<CheckpointId> {
        self.opaque().last_round_at(at, skip_latest)
    }

    fn widen_against(&mut self, last_round: CheckpointId) {
        self.opaque_mut().widen(last_round);
    }

    #[inline(always)]
    fn facts(&self) -> &InsnFacts {
        self.facts.item(self.at.index())
    }

    /// Only an instruction's last run is ever repeated, so that finds the facts as it has left them.
    #[inline(always)]
    fn facts_mut(&mut self) -> &mut InsnFacts {
        self.facts.item_mut(self.at.index())
    }

    #[inline(always)]
    fn note_branch(&mut self, outcome: Option<bool>) {
        let Self { facts, at, .. } = self.opaque_mut();
        let facts = facts.item_mut(at.index());
        facts.taken |= outcome != Some(false);
        facts.not_taken |= outcome != Some(true);
    }

    #[inline]
    fn usage_mut(&mut self, subprog: SubprogIdx) -> &mut SubprogUse {
        &mut self.opaque_mut().subprogs[subprog.index()]
    }

    // No instruction is repeated while there is a log, so writing to it needs no record.

    #[inline(always)]
    fn is_logging(&self) -> bool {
        self.has_log()
    }

    #[inline]
    fn note(&mut self, text: fmt::Arguments<'_>) {
        self.write_log(text);
    }

    fn note_detail(&mut self, text: fmt::Arguments<'_>) {
        self.write_detail(text);
    }

    fn note_source(&mut self) {
        self.log_source();
    }

    #[inline(always)]
    fn show_reg(&mut self, reg: Reg) {
        if !T::IS_UNWATCHED {
            self.shown.regs |= bit(reg);
        }
    }

    #[inline(always)]
    fn show_slots(&mut self, slots: u64) {
        if !T::IS_UNWATCHED {
            self.shown.slots |= slots;
        }
    }

    fn log_changes(&mut self) {
        self.log_shown_cells();
    }

    #[inline(always)]
    fn log_call(&mut self) {
        if self.has_log() {
            self.log_both_frames();
        }
    }

    #[inline]
    fn log_arrival(&mut self) {
        if let Some(log) = &mut self.log {
            log.announce_arrival();
        }
    }
}

#[inline]
fn destroy_caller_saved(frame: &mut FrameHead) {
    frame.regs[..Reg::R6.index()].fill(ValueId::NOT_INIT);
}

#[cold]
#[inline(never)]
fn uninitialized(reg: Reg) -> Rejection {
    PathFault::UninitializedRegister(reg).into()
}
