//! All that a rule can know of a path, and do to it.
//!
//! The search implements this, and notes which of it each rule uses. A rule therefore says nothing about
//! what its result depends on: to depend on something, it has to ask for it here.

use std::fmt;

use bpfv_isa::{InsnIdx, Reg};

use crate::eval::{Operation, Results};
use crate::facts::{InsnFacts, SubprogUse};
use crate::fault::Result;
use crate::state::{
    Activation, CheckpointId, Contents, FrameIdx, Id, Linked, Outgoing, Place, Pool, Resources, Role, Slot,
    SlotIdx, Stack, SubprogIdx, Value, ValueId, WhichFrame,
};
use crate::target::HeldTarget;

/// One of the two paths that there are after a [fork](View::fork).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// The one that goes on now.
    Here,
    /// The one that waits.
    Forked,
}

/// A way of going round a loop that is counted, so that it is not taken for standing still.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Round {
    MayGoto,
    Callback,
}

/// One path, at one instruction.
#[doc(alias = "bpf_verifier_env")]
pub(crate) trait View {
    type Target: HeldTarget;

    /// The instruction being checked.
    fn at(&self) -> InsnIdx;

    // Values. They are immutable, and a state holds their handles.

    fn values(&self) -> &Pool;
    fn values_mut(&mut self) -> &mut Pool;
    fn evaluate(&mut self, operation: Operation, operands: [ValueId; 2]) -> Results;
    fn fresh_id(&mut self) -> Id;
    /// A zero that counts as precise until the next checkpoint.
    fn precise_zero(&mut self) -> ValueId;

    #[inline(always)]
    fn value(&self, handle: ValueId) -> &Value {
        &self.values()[handle]
    }

    // The running function's registers.

    /// Looks at a register without marking it read.
    fn handle(&self, reg: Reg) -> ValueId;
    /// Marks a register read, and fails if it holds nothing.
    #[doc(alias = "check_reg_arg")]
    fn require(&mut self, reg: Reg) -> Result;
    /// Uses a register as a source: requires it, and looks at it.
    fn read(&mut self, reg: Reg) -> Result<ValueId>;
    /// The same, but a scalar comes without its id.
    fn read_number(&mut self, reg: Reg) -> Result<ValueId>;
    /// Marks a register read, whatever it holds.
    #[doc(alias = "mark_reg_read")]
    fn mark_read(&mut self, reg: Reg);
    /// Uses a register as a destination.
    fn write_handle(&mut self, reg: Reg, value: ValueId);
    /// Changes what is known about a register, which is not a write.
    fn set_handle(&mut self, reg: Reg, value: ValueId);
    /// Marks registers written, and leaves what they hold.
    fn mark_written(&mut self, regs: u32);
    /// Has reads of `reg`, one of `r0` to `r5`, reported to the checkpoint's register that `other` continues.
    fn share_origin(&mut self, reg: Reg, other: Reg);
    /// Leaves `r0` to `r5` written and unreadable, as a call does.
    fn clobber_caller_saved(&mut self);
    /// Leaves them unreadable, and not written.
    fn destroy_caller_saved(&mut self);

    #[inline(always)]
    fn reg(&self, reg: Reg) -> &Value {
        self.value(self.handle(reg))
    }

    #[inline]
    fn write(&mut self, reg: Reg, value: Value) {
        let handle = self.values_mut().add(value);
        self.write_handle(reg, handle);
    }

    #[inline]
    fn refine(&mut self, reg: Reg, change: impl FnOnce(&mut Value)) {
        let old = self.handle(reg);
        let refined = self.values_mut().derive(old, change);
        self.set_handle(reg, refined);
    }

    // Stacks, all cells at once, and what the path holds.

    fn index_of(&self, frame: impl WhichFrame) -> FrameIdx;
    fn stack(&self, frame: impl WhichFrame) -> &Stack;
    fn stack_mut(&mut self, frame: impl WhichFrame) -> &mut Stack;
    fn stack_and_values(&mut self, frame: FrameIdx) -> (&mut Stack, &Pool);
    fn mark_slots_read(&mut self, frame: impl WhichFrame, slots: u64);
    /// Says that whole slots were overwritten, so that what they held before does not matter.
    fn mark_slots_written(&mut self, frame: impl WhichFrame, slots: u64);
    fn contents(&mut self, side: Side) -> Contents<'_>;
    fn resources(&self) -> &Resources;
    fn resources_mut(&mut self) -> &mut Resources;
    /// The arguments that a frame has stored on the stack for its next call.
    fn outgoing(&self, frame: FrameIdx) -> Outgoing;
    /// The running function's.
    fn outgoing_mut(&mut self) -> &mut Outgoing;

    #[inline(always)]
    fn slot(&self, frame: impl WhichFrame, slot: SlotIdx) -> Slot {
        self.stack(frame).slot(slot)
    }

    // Precision.

    /// Says that the instruction depends on the bounds of a scalar register.
    #[doc(alias = "mark_chain_precision")]
    fn mark_precise(&mut self, reg: Reg) -> Result;
    fn mark_place_precise(&mut self, place: Place) -> Result;
    /// Says which argument on the stack the instruction moves a register to or from.
    fn note_argument_access(&mut self, index: usize);
    /// Says which slot the instruction moves a register to or from.
    fn note_stack_access(&mut self, frame: impl WhichFrame, slot: SlotIdx);
    /// Says which copies a comparison refines together, and which of its operands point to the stack.
    fn note_comparison(&mut self, linked: &Linked, stack_operands: u32);

    // Frames.

    fn top_index(&self) -> FrameIdx;
    fn activation_of(&self, frame: FrameIdx) -> &Activation;
    /// The running function's.
    fn activation_mut(&mut self) -> &mut Activation;
    /// Makes a new frame the running one, as called from this instruction.
    fn push_frame(&mut self, subprog: SubprogIdx, role: Role) -> Result;
    /// Copies a register of the caller to one of the new frame. Reads of the copy count as reads of the original.
    fn pass_register(&mut self, from: Reg, to: Reg);
    /// The same for each of `r1` to `r5`, to itself.
    fn pass_arguments(&mut self);
    /// Leaves the caller's `r0` to `r5` written and unreadable.
    fn clobber_callers_registers(&mut self);
    /// Returns to the caller, which goes on at `resume`. A callback's result and references stay behind.
    fn pop_frame(&mut self, resume: InsnIdx);

    #[inline(always)]
    fn has_caller(&self) -> bool {
        self.top_index() != FrameIdx(0)
    }

    #[inline(always)]
    fn activation(&self) -> &Activation {
        self.activation_of(self.top_index())
    }

    // Other paths, and loops.

    /// Queues a copy of the path that will go on at `target`.
    #[doc(alias = "push_stack")]
    fn fork(&mut self, target: InsnIdx) -> Result;
    /// The same, but the path itself is then replaced by the start of a function with no caller and no past.
    #[doc(alias = "push_async_cb")]
    fn fork_and_restart(&mut self, subprog: SubprogIdx) -> Result;
    /// Exchanges the path's state with that of the last fork.
    fn swap_with_fork(&mut self);
    /// Queues a copy that can happen only while the processor speculates.
    #[doc(alias = "sanitize_speculative_path")]
    fn fork_speculatively(&mut self, target: InsnIdx) -> Result;
    fn is_speculative(&self) -> bool;
    /// From now on, on every path, a scalar covers only its equal: a mask depends on its bounds.
    #[doc(alias = "explore_alu_limits")]
    fn compare_scalars_exactly(&mut self);
    fn count_round(&mut self, round: Round);
    /// The checkpoint that this path last left at `at`. With `skip_latest`, not the one just made.
    #[doc(alias = "find_prev_entry")]
    fn previous_visit(&self, at: InsnIdx, skip_latest: bool) -> Option<CheckpointId>;
    /// Makes unknown each scalar that differs from an imprecise one in the last round.
    #[doc(alias = "widen_imprecise_scalars")]
    fn widen_against(&mut self, last_round: CheckpointId);

    // What holds over all paths. Facts only accumulate: to state one again changes nothing.

    fn facts(&self) -> &InsnFacts;
    fn facts_mut(&mut self) -> &mut InsnFacts;
    /// Says that a jump is taken or is not. Without an outcome, both can happen.
    fn note_branch(&mut self, outcome: Option<bool>);
    fn usage_mut(&mut self, subprog: SubprogIdx) -> &mut SubprogUse;

    // The log. None of these does anything without one.

    fn is_logging(&self) -> bool;
    fn note(&mut self, text: fmt::Arguments<'_>);
    /// Only at level 2.
    fn note_detail(&mut self, text: fmt::Arguments<'_>);
    /// The instruction's source line, unless it was the last to be shown.
    fn note_source(&mut self);
    /// Has the next line of state show a register, though it is neither read nor written.
    fn show_reg(&mut self, reg: Reg);
    fn show_slots(&mut self, slots: u64);
    /// The cells that were used since the last line of state.
    fn log_changes(&mut self);
    /// Both frames of a call that was just entered.
    fn log_call(&mut self);
    /// Says that the next instruction is reached by a return.
    fn log_arrival(&mut self);
}
