//! Lets a report watch a search, and change nothing.

use bpfv_abi::Program;
use bpfv_isa::{InsnIdx, Reg};

use super::checkpoints::Checkpoints;
use super::{Liveness, Loops, Search};
use crate::options::Stats;
use crate::program::Analysis;
use crate::state::{Pool, State, Value};
use crate::target::{HeldTarget, Target};

/// Sees every path of a search. Handles last only until the next call: keep values.
pub(crate) trait Observer {
    /// An instruction is about to be checked.
    fn step(&mut self, now: &Snapshot<'_, '_>);
    /// A path has exited, was pruned or has failed. The newest in the worklist comes next.
    fn end_path(&mut self, now: &Snapshot<'_, '_>);
}

/// A search, between two instructions.
pub(crate) struct Snapshot<'s, 'a> {
    pub program: &'s Program,
    pub analysis: &'s Analysis<'a>,
    pub at: InsnIdx,
    /// The instruction before `at` on this path.
    pub previous: Option<InsnIdx>,
    pub state: &'s State,
    pub values: &'s Pool,
    pub stats: Stats,
    pub waiting_paths: usize,
    pub(super) target: &'s Target,
    pub(super) checkpoints: &'s Checkpoints,
}

impl Snapshot<'_, '_> {
    pub fn reg(&self, reg: Reg) -> &Value {
        &self.values[self.state.top.reg(reg)]
    }
}

impl<'a, L: Liveness, C: Loops, T: HeldTarget> Search<'a, L, C, T> {
    pub(super) fn snapshot(&self) -> Snapshot<'_, 'a> {
        Snapshot {
            program: self.program,
            analysis: self.analysis,
            at: self.at,
            previous: self.state.trail.previous.get(),
            state: &self.state,
            values: &self.values,
            stats: self.stats(),
            waiting_paths: self.worklist.len(),
            target: &self.target,
            checkpoints: &self.checkpoints,
        }
    }
}
