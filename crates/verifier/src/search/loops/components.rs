//! Open loops tracked by strongly connected components of the control-flow graph.
//!
//! A path that is pruned inside a loop is kept as a backedge. When the last path leaves the
//! component, precision flows along the backedges until nothing changes.

use std::collections::BTreeMap;
use std::num::NonZeroU32;

use crate::fault::{PathFault, Result};
use crate::search::checkpoints::{Checkpoint, Checkpoints};
use crate::search::{Liveness, Loops, Search};
use crate::state::{ChainIdx, CheckpointId};
use crate::target::HeldTarget;

/// Rounds of propagation after which everything is simply made precise.
const MOST_ROUNDS: usize = 65;

/// One component, as reached through one call chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::search) struct VisitId(NonZeroU32);

impl VisitId {
    fn new(index: usize) -> VisitId {
        VisitId(NonZeroU32::MIN.saturating_add(index as u32))
    }

    fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

struct Visit {
    component: u32,
    /// The first checkpoint made inside, until its paths are finished.
    entry: Option<CheckpointId>,
    /// Each pruned state, with the checkpoint that covered it.
    backedges: Vec<(CheckpointId, CheckpointId)>,
}

#[derive(Default)]
#[doc(alias = "bpf_scc_visit")]
pub(in crate::search) struct Components {
    visits: Vec<Visit>,
    by_place: BTreeMap<(ChainIdx, u32), VisitId>,
    /// The last lookup, which the next one mostly repeats.
    recent: Option<((ChainIdx, u32), VisitId)>,
    backedges: usize,
}

impl Loops for Components {
    /// Visits are told apart by their call chains, and no two functions share one.
    fn start_function(&mut self) {}

    #[inline(always)]
    fn enter<L: Liveness, T: HeldTarget>(search: &mut Search<'_, L, Self, T>, id: CheckpointId) {
        search.enter_component(id);
    }

    #[inline(always)]
    fn open_around(&self, checkpoints: &mut Checkpoints, id: CheckpointId) -> Option<CheckpointId> {
        self.still_needs(&checkpoints[id]).then_some(id)
    }

    #[inline(always)]
    fn may_be_in_open_loop(&self, checkpoint: &Checkpoint) -> bool {
        self.still_needs(checkpoint)
    }

    #[inline(always)]
    fn changes_when_asked(&self) -> bool {
        false
    }

    fn close<L: Liveness, T: HeldTarget>(
        search: &mut Search<'_, L, Self, T>,
        covering: CheckpointId,
        _: CheckpointId,
    ) -> Result {
        search.add_backedge(covering)
    }

    #[inline(always)]
    fn report_to(&mut self, _: &mut Checkpoints, _: CheckpointId) {}

    #[inline(always)]
    fn leave<L: Liveness, T: HeldTarget>(search: &mut Search<'_, L, Self, T>, id: CheckpointId) -> Result {
        if search.checkpoints[id].visit.is_some() { search.leave_component(id) } else { Ok(()) }
    }

    #[inline(always)]
    fn still_needs(&self, checkpoint: &Checkpoint) -> bool {
        checkpoint.visit.is_some_and(|visit| !self.visits[visit.index()].backedges.is_empty())
    }

    #[inline(always)]
    fn needs_finished_history(&self) -> bool {
        self.backedges > 0
    }
}

impl Components {
    fn visit(&mut self, place: (ChainIdx, u32)) -> VisitId {
        if let Some((_, visit)) = self.recent.filter(|recent| recent.0 == place) {
            return visit;
        }
        let visit = *self.by_place.entry(place).or_insert_with(|| {
            self.visits.push(Visit { component: place.1, entry: None, backedges: Vec::new() });
            VisitId::new(self.visits.len() - 1)
        });
        self.recent = Some((place, visit));
        visit
    }
}

impl<L: Liveness, T: HeldTarget> Search<'_, L, Components, T> {
    /// Assigns a new checkpoint to the outermost component that any of its frames is in.
    fn enter_component(&mut self, id: CheckpointId) {
        let Some(flow) = &self.analysis.flow else { return };
        let place_of =
            |index| (self.state.frame(index).chain, flow.component(self.state.position_of(index, self.at)));
        let Some(place) = self.state.frame_indices().map(place_of).find(|place| place.1 != 0) else { return };
        let visit = self.loops.visit(place);
        self.checkpoints[id].visit = Some(visit);
        let entry = &mut self.loops.visits[visit.index()].entry;
        if entry.is_none() {
            *entry = Some(id);
            self.log_component("enter", id, place.1);
        }
    }

    /// Keeps the current state, which `covering` has pruned, until the component is left.
    fn add_backedge(&mut self, covering: CheckpointId) -> Result {
        let Some(visit) = self.checkpoints[covering].visit else {
            let message =
                format!("verifier bug: add backedge: no SCC in verification path, insn_idx {}", self.at);
            return Err(PathFault::KernelBug(message).into());
        };
        self.publish_reads();
        self.state.trail.history_end = self.history.end();
        let backedge = self.checkpoints.add_unlisted(&self.state, self.at);
        // As for any pruned path. What is read later on is carried when the component is left.
        self.liveness.carry(&mut self.checkpoints, covering, backedge)?;
        self.checkpoints.counts.hold(&self.target);
        self.loops.backedges += 1;
        let visit = &mut self.loops.visits[visit.index()];
        visit.backedges.push((backedge, covering));
        let component = visit.component;
        self.log_component("backedge", covering, component);
        Ok(())
    }

    /// Completes the marks of a visit, if this finished checkpoint was its first.
    fn leave_component(&mut self, id: CheckpointId) -> Result {
        let components = &mut self.loops;
        let visit = self.checkpoints[id].visit.map(|visit| &mut components.visits[visit.index()]);
        let Some(visit) = visit.filter(|visit| visit.entry == Some(id)) else { return Ok(()) };
        visit.entry = None;
        let (component, backedges) = (visit.component, std::mem::take(&mut visit.backedges));
        components.backedges -= backedges.len();
        self.checkpoints.counts.release(backedges.len() as u32, &self.target);
        self.log_component("exit", id, component);
        if !self.propagate_along(&backedges)? {
            self.write_detail(format_args!("propagate_backedges: too many iterations\n"));
            for &(backedge, _) in backedges.iter().rev() {
                self.mark_all_precise_above(Some(backedge));
            }
        }
        backedges.iter().for_each(|&(backedge, _)| self.checkpoints.recycle(backedge));
        Ok(())
    }

    /// Says whether a fixed point was reached.
    #[doc(alias = "propagate_backedges")]
    fn propagate_along(&mut self, backedges: &[(CheckpointId, CheckpointId)]) -> Result<bool> {
        for _ in 0..MOST_ROUNDS {
            let mut changed = false;
            for &(backedge, covering) in backedges.iter().rev() {
                changed |= self.liveness.carry(&mut self.checkpoints, covering, backedge)?;
                changed |= self.carry_precision(covering, Some(backedge))?;
            }
            if !changed {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
