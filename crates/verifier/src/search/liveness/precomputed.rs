//! Liveness that was worked out before the search. A path loses what is dead at each prune point.

use std::collections::BTreeMap;
use std::rc::Rc;

use bpfv_abi::Program;
use bpfv_isa::InsnIdx;

use super::Liveness;

use crate::program::{Analysis, Flow, Halves, InsnFlags, InstanceId, SubprogIdx};
use crate::search::checkpoints::Checkpoints;
use crate::state::{CellSet, ChainIdx, Frame, Pool, State, WhichFrame};
use crate::target::Target;

/// A function as reached through one series of calls.
struct Chain {
    start: InsnIdx,
    own: Live,
    /// Outermost first.
    callers: Vec<Live>,
    instance: Option<InstanceId>,
}

/// What may still be read of one frame while a chain's function runs.
struct Live {
    /// By its callers, once it has returned. If the function has not been analysed, everything.
    throughout: Halves,
    /// By the function itself, from each of its instructions on. It is empty if that reads nothing there.
    before: Rc<[Halves]>,
}

impl Live {
    #[inline(always)]
    fn at(&self, offset: u32) -> Halves {
        self.throughout | self.before.get(offset as usize).copied().unwrap_or_default()
    }
}

#[derive(Default)]
pub(in crate::search) struct Precomputed {
    chains: Vec<Chain>,
    by_call: BTreeMap<(Option<(ChainIdx, InsnIdx)>, SubprogIdx), ChainIdx>,
}

impl Chain {
    fn new(caller: Option<(&Chain, InsnIdx)>, function: SubprogIdx, analysis: &Analysis<'_>) -> Chain {
        let live_stack = analysis.live_stack.as_deref();
        let mut live_on_return = Vec::new();
        if let Some((caller, call)) = caller {
            // After a callback, the call that ran it is checked again.
            let resume = if analysis.flags[call.index()].contains(InsnFlags::CALLS_CALLBACK) {
                call
            } else {
                call.next()
            };
            let instance = live_stack.zip(caller.instance).map(|(all, id)| all.get(id));
            let frames = caller.callers.iter().chain([&caller.own]).zip((0..=caller.callers.len()).rev());
            live_on_return.extend(frames.map(
                |(live, levels)| match instance.and_then(|it| it.live_in(levels)) {
                    Some(_) => live.at(resume.0.wrapping_sub(caller.start.0)),
                    None => Halves::ALL,
                },
            ));
        }
        let (start, depth) = (analysis.subprogs[function].start, live_on_return.len());
        let instance = live_stack.and_then(|all| all.find(start, caller.map(|caller| caller.1), depth));
        let live = |(on_return, levels)| match live_stack.zip(instance).map(|(all, id)| all.get(id)) {
            Some(it) => {
                Live { throughout: on_return, before: it.live_in(levels).cloned().unwrap_or_default() }
            }
            None => Live { throughout: Halves::ALL, before: Rc::default() },
        };
        let callers = live_on_return.into_iter().zip((1..=depth).rev()).map(live).collect();
        let start = live_stack.zip(instance).map_or(start, |(all, id)| all.get(id).start());
        Chain { start, own: live((Halves::NONE, 0)), callers, instance }
    }

    #[inline(never)]
    fn clean_callers(&self, path: &mut State, offset: u32, flow: &Flow, values: &Pool, target: &Target) {
        let mut callsite = path.top.call.callsite_key;
        for (caller, live) in path.callers_mut().iter_mut().rev().zip(self.callers.iter().rev()) {
            keep_live(caller, flow.live_before(InsnIdx(callsite)), live.at(offset), values, target);
            callsite = caller.call.callsite_key;
        }
    }
}

#[inline(always)]
fn keep_live(frame: &mut Frame, regs: u32, stack: Halves, values: &Pool, target: &Target) {
    frame.keep_regs(regs);
    let slots = frame.stack.erase_dead(stack.lower(), stack.upper(), values, target);
    frame.read = CellSet { regs: regs & CellSet::ALL.regs, slots };
}

impl Liveness for Precomputed {
    const IS_PRECOMPUTED: bool = true;

    fn chain_to(
        &mut self,
        caller: Option<(ChainIdx, InsnIdx)>,
        function: SubprogIdx,
        analysis: &Analysis<'_>,
    ) -> ChainIdx {
        *self.by_call.entry((caller, function)).or_insert_with(|| {
            let caller = caller.map(|(chain, call)| (&self.chains[chain.index()], call));
            self.chains.push(Chain::new(caller, function, analysis));
            ChainIdx::new(self.chains.len() - 1)
        })
    }

    #[inline(always)]
    #[doc(alias = "clean_verifier_state")]
    fn arrive(&self, path: &mut State, at: InsnIdx, analysis: &Analysis<'_>, values: &Pool, target: &Target) {
        let Some(flow) = &analysis.flow else { return };
        let chain = &self.chains[path.top.chain.index()];
        let offset = at.0.wrapping_sub(chain.start.0);
        keep_live(&mut path.top, flow.live_before(at), chain.own.at(offset), values, target);
        if !path.callers().is_empty() {
            chain.clean_callers(path, offset, flow, values, target);
        }
    }

    #[inline(always)]
    fn read_slots(&mut self, _: &mut State, _: InsnIdx, _: impl WhichFrame, _: u64) {}

    #[inline(always)]
    fn write_slots(&mut self, _: &mut State, _: impl WhichFrame, _: u64) {}

    #[inline(always)]
    fn publish(&mut self, _: &mut State, _: &mut Checkpoints) {}

    #[inline(always)]
    fn start_segment(&mut self, _: &mut State) {}

    #[inline(always)]
    fn leave(&mut self, _: &mut State, _: &mut Checkpoints, _: &Program, _: &Analysis<'_>) {}

    #[inline(always)]
    fn finalize(&self, _: &mut State, _: InsnIdx, _: &Analysis<'_>) {}

    #[inline(always)]
    fn needed_precise(saved: &Frame) -> CellSet {
        saved.precise
    }

    fn longest_walk(&self) -> u32 {
        0
    }
}
