//! The control-flow graph: every instruction has to be reachable, and some are points for pruning.

use bpfv_isa::opcode::{CALL, EXIT, JA, JMP, JMP32, X};
use bpfv_isa::{Insn, InsnIdx};

use super::calls::{Callback, Callees};
use super::{Input, InsnFlags, JumpTables, SubprogIdx, Subprogs, Survey, blame};
use crate::fault::{Rejection, StructureFault};
use crate::target::{Feature, Target};

/// Where paths can meet.
const JOIN: InsnFlags = InsnFlags::PRUNE_POINT.union(InsnFlags::JUMP_POINT);
const TARGET: InsnFlags = JOIN.union(InsnFlags::JUMP_TARGET).union(InsnFlags::UNVISITED);
const LOOP_HEAD: InsnFlags = InsnFlags::PRUNE_POINT.union(InsnFlags::FORCE_CHECKPOINT);

/// Where control can go within a function: on to the next instruction, and to a jump's target.
/// The earlier passes have made sure that both exist.
#[inline]
pub(super) fn successors(insn: Insn, at: InsnIdx) -> [Option<InsnIdx>; 2] {
    match (insn.class(), insn.op()) {
        (JMP | JMP32, EXIT) => [None, None],
        (JMP, JA) if insn.source() == X => [None, None],
        (JMP | JMP32, JA) => [None, Some(at.target(insn.jump_offset()))],
        (JMP | JMP32, CALL) => [Some(at.next()), None],
        (JMP | JMP32, _) => [Some(at.next()), Some(at.target(insn.off.into()))],
        _ => [Some(InsnIdx(at.0 + insn.slots() as u32)), None],
    }
}

/// The start of the function that an instruction calls or takes the address of.
#[inline]
fn callee(insn: Insn, at: InsnIdx) -> Option<InsnIdx> {
    (insn.is_subprog_call() || insn.is_func_address()).then(|| at.target(insn.imm))
}

#[doc(alias = "check_cfg")]
pub(super) fn check(
    input: Input<'_>,
    survey: &Survey,
    callees: Callees<'_>,
    subprogs: &mut Subprogs,
    tables: &JumpTables,
) -> Result<Vec<InsnFlags>, Rejection> {
    let insns = &input.program.insns[..];
    let mut flags = vec![InsnFlags::empty(); insns.len()];
    let mut goes_back = false;
    for &at in &survey.jumps {
        let insn = insns[at.index()];
        goes_back |= insn.jump_offset() < 0;
        flags[at.target(insn.jump_offset()).index()] |= TARGET;
        match insn.op() {
            JA => mark_end(at, &mut flags),
            _ if insn.is_may_goto() => flags[at.index()] |= LOOP_HEAD | InsnFlags::UNVISITED,
            _ => flags[at.index()] |= InsnFlags::PRUNE_POINT | InsnFlags::UNVISITED,
        }
    }
    survey.exits.iter().for_each(|&at| mark_end(at, &mut flags));
    if !survey.indirect_jumps.is_empty() {
        mark_indirect_jumps(survey, subprogs, tables, &mut flags);
    }
    if input.target.has(Feature::PrunesAfterJumps) {
        for at in survey.jumps.iter().filter(|at| insns[at.index()].op() == JA) {
            flags[at.index()..].iter_mut().skip(1).take(1).for_each(|after| *after |= InsnFlags::PRUNE_POINT);
        }
    }
    let call_graph = mark_calls(input, survey, callees, subprogs, &mut flags);
    let minds_loops =
        input.target.has(Feature::OnlyJumpsCloseLoops) || !input.target.capabilities().may_be_complex();
    if minds_loops && (goes_back || !call_graph.is_empty()) {
        check_back_edges(insns, input.target)?;
    }
    check_reachable(input, survey, subprogs, tables, &mut flags)?;
    spread_effects(call_graph, subprogs);
    Ok(flags)
}

/// Marks an instruction that control does not fall out of, and the one after it.
fn mark_end(at: InsnIdx, flags: &mut [InsnFlags]) {
    flags[at.index()..].iter_mut().take(2).for_each(|flags| *flags |= InsnFlags::UNVISITED);
}

/// Quirk: their targets are no points for pruning.
#[inline(never)]
fn mark_indirect_jumps(survey: &Survey, subprogs: &Subprogs, tables: &JumpTables, flags: &mut [InsnFlags]) {
    for &at in &survey.indirect_jumps {
        flags[at.index()] |= InsnFlags::PRUNE_POINT;
        mark_end(at, flags);
    }
    for target in subprogs.iter().flat_map(|(function, _)| tables.targets_in(function)) {
        flags[target.index()] |= TARGET.difference(InsnFlags::PRUNE_POINT);
    }
}

/// Marks the instructions around each call, and returns the pairs of caller and callee.
fn mark_calls(
    input: Input<'_>,
    survey: &Survey,
    callees: Callees<'_>,
    subprogs: &mut Subprogs,
    flags: &mut [InsnFlags],
) -> Vec<(SubprogIdx, SubprogIdx)> {
    let mut call_graph = Vec::new();
    let mut caller = SubprogIdx::MAIN;
    for &at in &survey.calls {
        if at >= subprogs[caller].end {
            caller = subprogs.containing(at);
        }
        let insn = input.insn(at);
        // Quirk: a check that does not step over a function's address marks its second half, where no path arrives.
        let slots = if input.target.has(Feature::StepsOverWideLoads) { insn.slots() } else { 1 };
        flags[at.index() + slots] |= JOIN;
        if let Some(start) = callee(insn, at) {
            flags[at.index()] |= InsnFlags::PRUNE_POINT | InsnFlags::UNVISITED;
            flags[start.index()] |= TARGET;
            call_graph.push((caller, subprogs.containing(start)));
            continue;
        }
        let effects = callees.effects(insn);
        subprogs[caller].changes_packet |= effects.changes_packet;
        subprogs[caller].might_sleep |= effects.might_sleep;
        subprogs[caller].might_throw |= effects.throws;
        flags[at.index()] |= match effects.callback {
            Some(Callback::During) if !input.target.has(Feature::CallbacksForceCheckpoints) => {
                InsnFlags::CALLS_CALLBACK
            }
            Some(Callback::During) => LOOP_HEAD | JOIN | InsnFlags::CALLS_CALLBACK,
            Some(Callback::Later) => InsnFlags::PRUNE_POINT,
            None if effects.advances_iterator => LOOP_HEAD | InsnFlags::ITER_NEXT,
            None => InsnFlags::empty(),
        };
    }
    call_graph
}

/// Gives each function the effects of those that it can reach.
fn spread_effects(mut call_graph: Vec<(SubprogIdx, SubprogIdx)>, subprogs: &mut Subprogs) {
    let effects = |subprogs: &Subprogs, index: SubprogIdx| {
        (subprogs[index].changes_packet, subprogs[index].might_sleep, subprogs[index].might_throw)
    };
    if subprogs.iter().skip(1).all(|(index, _)| effects(subprogs, index) == (false, false, false)) {
        return;
    }
    call_graph.sort_unstable();
    call_graph.dedup();
    let mut changed = true;
    while std::mem::take(&mut changed) {
        for &(caller, callee) in call_graph.iter().rev() {
            let (before, (changes_packet, might_sleep, might_throw)) =
                (effects(subprogs, caller), effects(subprogs, callee));
            subprogs[caller].changes_packet |= changes_packet;
            subprogs[caller].might_sleep |= might_sleep;
            subprogs[caller].might_throw |= might_throw;
            changed |= before != effects(subprogs, caller);
        }
    }
}

/// Only the instructions that are marked unvisited need a look: those that branch, that are branched
/// to, or that nothing falls into. Control runs straight from one to the next.
fn check_reachable(
    input: Input<'_>,
    survey: &Survey,
    subprogs: &Subprogs,
    tables: &JumpTables,
    flags: &mut [InsnFlags],
) -> Result<(), Rejection> {
    const STOP: InsnFlags = InsnFlags::UNVISITED.union(InsnFlags::JUMP_TARGET);
    let (insns, mut pending) = (&input.program.insns[..], Vec::with_capacity(survey.jumps.len() + 2));
    pending.push(InsnIdx(0));
    pending.extend(subprogs.exception_callback.map(|handler| subprogs[handler].start));
    while let Some(entry) = pending.pop() {
        let mut index = entry.index();
        loop {
            index += flags[index..].iter().take_while(|flags| !flags.intersects(STOP)).count();
            let (at, insn) = (InsnIdx::new(index), insns[index]);
            index += 1;
            if insn.code == 0 && at != entry {
                continue;
            }
            if !flags[at.index()].contains(InsnFlags::UNVISITED) {
                break;
            }
            flags[at.index()].remove(InsnFlags::UNVISITED);
            let [onward, target] = successors(insn, at);
            if let Some(target) = target.or_else(|| callee(insn, at))
                && flags[target.index()].contains(InsnFlags::UNVISITED)
            {
                pending.push(target);
            }
            // A jump into a 64-bit immediate is an error, and what follows has been run or will be.
            if onward.is_none() || insn.code == 0 {
                if insn.is_indirect_jump() {
                    pending.extend(tables.targets_in(subprogs.containing(at)));
                }
                break;
            }
        }
    }

    let is_entered = |at: InsnIdx| flags[at.index()] & STOP == InsnFlags::JUMP_TARGET;
    let split = survey
        .wide_loads
        .iter()
        .copied()
        .find(|&at| is_entered(at.next()))
        .filter(|_| input.target.has(Feature::StepsOverWideLoads));
    let any_missed =
        flags.iter().fold(InsnFlags::empty(), |all, &own| all | own).contains(InsnFlags::UNVISITED);
    let is_missed = |index: &usize| flags[*index].contains(InsnFlags::UNVISITED) && insns[*index].code != 0;
    let missed = any_missed.then(|| (0..insns.len()).find(is_missed)).flatten().map(InsnIdx::new);
    match (missed.filter(|&missed| split.is_none_or(|split| missed <= split)), split) {
        (Some(at), _) => Err(blame(at, StructureFault::Unreachable(at))),
        (None, Some(at)) => Err(blame(at, StructureFault::JumpIntoWideLoad(at))),
        (None, None) => Ok(()),
    }
}

/// Searches depth first for a cycle that is closed by anything but a jump or a function's address.
/// Without `CAP_BPF`, those may close none either.
fn check_back_edges(insns: &[Insn], kernel: &Target) -> Result<(), Rejection> {
    #[derive(Clone, Copy, PartialEq, Eq)]
    enum Visit {
        NotYet,
        /// It is on the current path, and this many of its edges have been followed.
        Open(u8),
        Done,
    }
    let may_loop = kernel.capabilities().may_be_complex();
    let mut visits = vec![Visit::NotYet; insns.len()];
    visits[0] = Visit::Open(0);
    let mut path = vec![InsnIdx(0)];
    while let Some(&from) = path.last() {
        let Visit::Open(edge @ 0..2) = visits[from.index()] else {
            visits[from.index()] = Visit::Done;
            path.pop();
            continue;
        };
        visits[from.index()] = Visit::Open(edge + 1);
        let insn = insns[from.index()];
        let [onward, target] = successors(insn, from);
        let Some(to) = (if edge == 0 { onward } else { target.or_else(|| callee(insn, from)) }) else {
            continue;
        };
        match visits[to.index()] {
            Visit::NotYet => {
                visits[to.index()] = Visit::Open(0);
                path.push(to);
            }
            Visit::Open(_) if !may_loop || target.is_none() && !(edge == 1 && insn.is_func_address()) => {
                let is_second_half = insn.is_ld_imm64() && !kernel.has(Feature::StepsOverWideLoads);
                return Err(blame(
                    from,
                    StructureFault::BackEdge { from: if is_second_half { from.next() } else { from }, to },
                ));
            }
            _ => {}
        }
    }
    Ok(())
}
