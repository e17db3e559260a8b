//! The instructions that the kernel cannot rewrite or compile, though it has verified them.

use bpfv_abi::MapType;
use bpfv_isa::{InsnIdx, opcode};

use crate::fault::{FinishFault, Result};
use crate::program::blame;
use crate::search::Explored;
use crate::state::Kind;
use crate::target::helpers::Helper;
use crate::target::{Arch, Feature};

const MAPS_OF_PROGRAMS: [MapType; 4] =
    [MapType::ProgArray, MapType::Devmap, MapType::DevmapHash, MapType::Cpumap];

/// Only instructions that some path has reached count; the others are removed first.
pub(super) fn check(explored: &Explored<'_>) -> Result {
    let (insns, analysis) = (&explored.program.insns, explored.analysis);
    if analysis.has_arena && !explored.kernel.has(Feature::SignExtendsFromArenas) {
        let signed_load = insns.iter().zip(&explored.facts).position(|(insn, facts)| {
            (insn.class(), insn.mode()) == (opcode::LDX, opcode::MEMSX)
                && facts.pointer == Kind::Arena.plain()
        });
        if let Some(index) = signed_load {
            return Err(blame(InsnIdx::new(index), FinishFault::SignedArenaLoad));
        }
    }
    let is_used = |map_type| analysis.maps.used_of_type(map_type).is_some();
    for &at in analysis.calls.iter().filter(|at| explored.facts[at.index()].reached) {
        let call = insns[at.index()];
        if call.is_kfunc_call() && call.imm == 0 {
            return Err(blame(at, FinishFault::MissingKfunc));
        }
        if call.is_helper_call()
            && call.imm == Helper::OverrideReturn as i32
            && MAPS_OF_PROGRAMS.into_iter().any(is_used)
        {
            return Err(blame(at, FinishFault::OverrideWithTailCalls));
        }
    }
    if !explored.kernel.has(Feature::ArmCompilesLongJumps) && explored.kernel.target().arch() == Arch::Aarch64
    {
        check_no_long_jump(explored)?;
    }
    let mut functions = analysis.subprogs.iter().zip(&explored.subprogs).filter(|_| analysis.passes_on_stack);
    match functions.find(|(_, usage)| usage.arguments_stored > usage.arguments_passed) {
        Some(((index, code), usage)) => Err(blame(
            code.start,
            FinishFault::UnusedStackArguments {
                function: index.0,
                written: usage.arguments_stored,
                needed: usage.arguments_passed,
            },
        )),
        None => Ok(()),
    }
}

#[cold]
fn check_no_long_jump(explored: &Explored<'_>) -> Result {
    let mut insns = explored.program.insns.iter().zip(&explored.facts);
    match insns.position(|(insn, facts)| facts.reached && insn.code == opcode::JMP32 | opcode::JA) {
        Some(index) => Err(blame(InsnIdx::new(index), FinishFault::LongJumpNotCompiled)),
        None => Ok(()),
    }
}
