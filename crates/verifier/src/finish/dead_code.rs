//! What removing dead code does to the address of a function that no path has entered.

use bpfv_isa::InsnIdx;

use super::growth::Positions;
use super::is_throw;
use crate::fault::{FinishFault, Result};
use crate::program::blame;
use crate::search::Explored;
use crate::target::Wording;

/// Quirk: the kernel removes such a function and leaves its address, which then points at whatever
/// has moved into its place. Compiling fails unless another function starts there.
pub(super) fn check_addresses(explored: &Explored<'_>) -> Result {
    let subprogs = &explored.analysis.subprogs;
    let is_live = |at: InsnIdx| explored.facts.get(at.index()).is_some_and(|facts| facts.reached);
    let live_calls = || {
        let sites = explored.analysis.calls.iter().filter(|&&at| is_live(at));
        sites.map(|&at| (at, explored.program.insns[at.index()]))
    };
    let addresses = live_calls().filter(|(_, insn)| insn.is_func_address());
    let mut dangling =
        addresses.map(|(at, insn)| (at, at.target(insn.imm))).filter(|site| !is_live(site.1)).peekable();
    if dangling.peek().is_none() {
        return Ok(());
    }
    // A program of one function is compiled whole, with no look at addresses. Throwing adds a function.
    let has_functions = subprogs.iter().skip(1).any(|(_, subprog)| is_live(subprog.start));
    if !has_functions && !live_calls().any(|(_, insn)| is_throw(explored, insn)) {
        return Ok(());
    }
    let positions = Positions::of(explored);
    let runs = dead_runs(explored, &positions.with_loops);
    let starts = subprogs.iter().map(|(_, subprog)| subprog.start).filter(|&start| is_live(start));
    let starts: Vec<u32> = starts.map(|start| positions.rewritten[start.index()]).collect();
    let landing = |target: InsnIdx| positions.follow(successor(&runs, positions.with_loops[target.index()]));
    match dangling
        .map(|(at, target)| (at, landing(target)))
        .find(|(_, insn)| starts.binary_search(insn).is_err())
    {
        Some((at, insn)) if explored.kernel.target().says(Wording::ReportsOwnBugs) => {
            Err(blame(at, FinishFault::UnusedCallback).then(FinishFault::NoFunctionToCompile { insn }))
        }
        Some((at, _)) => Err(blame(at, FinishFault::UnusedCallback)),
        None => Ok(()),
    }
}

/// The start and the length of each run of dead instructions, when instructions have these `positions`.
fn dead_runs(explored: &Explored<'_>, positions: &[u32]) -> Vec<(u32, u32)> {
    let mut end = 0;
    let runs = explored.facts.chunk_by(|a, b| a.reached == b.reached).filter_map(|run| {
        let start = positions[end];
        end += run.len();
        (!run[0].reached).then_some((start, run.len() as u32))
    });
    runs.collect()
}

/// The slot that takes the place of a dead one, as the runs are removed in order.
fn successor(runs: &[(u32, u32)], mut at: u32) -> u32 {
    while let Some(&(_, len)) =
        runs[..runs.partition_point(|run| run.0 <= at)].last().filter(|run| at < run.0 + run.1)
    {
        at += len;
    }
    at
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dead_target_slides_by_each_run_that_it_lands_in() {
        let runs = [(4, 3), (8, 2), (20, 1)];
        assert_eq!([4, 5, 6, 12].map(|at| successor(&runs, at)), [7, 10, 11, 12]);
    }
}
