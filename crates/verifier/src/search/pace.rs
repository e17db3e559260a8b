//! The counts that decide when to give up, and when to leave a checkpoint.

use bpfv_abi::{Program, ProgramFlags};

use crate::options::Options;
use crate::program::InsnFlags;
use crate::target::{Feature, Target};

/// A checkpoint is worth its cost once this many jumps and instructions have passed since the last.
const SPACING: (u32, u32) = (2, 8);
/// Inside a loop, where most checkpoints prune nothing, either of these has to pass.
const SPACING_IN_LOOP: (u32, u32) = (20, 100);
/// A history longer than this forces a checkpoint, which keeps backtracking short.
const LONGEST_HISTORY: u32 = 40;

pub(super) struct Pace {
    pub insns: u32,
    pub insn_limit: u32,
    /// The jumps that were processed since any path last left a checkpoint.
    pub jumps: u32,
    /// The count of instructions then.
    insns_at_checkpoint: u32,
    /// The length of history from which each prune point makes a checkpoint.
    forcing_history: u32,
}

impl Pace {
    pub fn new(program: &Program, target: &Target, options: &Options) -> Pace {
        let saves_always =
            program.flags.contains(ProgramFlags::TEST_STATE_FREQ) && target.capabilities().may_be_complex();
        Pace {
            insns: 0,
            insn_limit: options.insn_limit.min(target.limits().processed_insns),
            jumps: 0,
            insns_at_checkpoint: 0,
            forcing_history: match (saves_always, target.has(Feature::LongHistoryForcesCheckpoints)) {
                (true, _) => 0,
                (false, true) => LONGEST_HISTORY + 1,
                (false, false) => u32::MAX,
            },
        }
    }

    /// Whether a path that has made so much `history` since its last checkpoint is to leave one here.
    #[inline(always)]
    pub fn saves(&self, flags: InsnFlags, history: u32) -> bool {
        self.jumps >= SPACING.0 && self.insns_since_checkpoint() >= SPACING.1
            || self.forces_checkpoint(flags, history)
    }

    /// Whether it still is, though it has gone round a loop.
    #[inline(always)]
    pub fn saves_in_loop(&self, flags: InsnFlags, history: u32, target: &Target) -> bool {
        self.jumps >= SPACING_IN_LOOP.0
            || self.insns_since_checkpoint() >= SPACING_IN_LOOP.1
            || target.has(Feature::ForcesCheckpoints) && self.forces_checkpoint(flags, history)
    }

    #[inline(always)]
    pub fn note_checkpoint(&mut self) {
        (self.jumps, self.insns_at_checkpoint) = (0, self.insns);
    }

    #[inline(always)]
    fn insns_since_checkpoint(&self) -> u32 {
        self.insns - self.insns_at_checkpoint
    }

    #[inline(always)]
    fn forces_checkpoint(&self, flags: InsnFlags, history: u32) -> bool {
        flags.contains(InsnFlags::FORCE_CHECKPOINT) || history >= self.forcing_history
    }
}
