//! The limits that a program can run into as the kernel replaces some of its instructions by longer ones.

mod encoding;
mod fields;
mod layout;
mod lengths;

use bpfv_abi::ProgramFlags;
use bpfv_isa::InsnIdx;
use bpfv_isa::opcode::*;

use self::layout::{Layout, MAX_SPAN, Pass};
use crate::facts::{MapUse, Patches, PointerKind};
use crate::fault::{FinishFault, Rejection, Result};
use crate::program::blame;
use crate::search::Explored;
use crate::target::helpers::Helper;
use crate::target::limits::MAX_DIRECT_TAIL_CALLS;
use crate::target::{Arch, Feature};

/// The most slots that any one instruction becomes.
const MAX_LENGTH: u32 = 24;

pub(super) fn check(explored: &Explored<'_>) -> Result {
    let tail_call = refused_tail_call(explored);
    let overflow = overflow(explored);
    match (overflow, tail_call) {
        (Some((pass, at)), call) if call.as_ref().is_none_or(|call| (pass, at) < (Pass::Fixups, call.0)) => {
            Err(match pass {
                Pass::Extensions => {
                    Rejection::unsupported("a jump that may outgrow 16 bits as 32-bit results are extended")
                        .at(at)
                }
                _ => blame(at, FinishFault::JumpTooLongToPatch(at)),
            })
        }
        (_, Some((at, fault))) => Err(blame(at, fault)),
        (_, None) => check_jump_sizes(explored),
    }
}

fn check_jump_sizes(explored: &Explored<'_>) -> Result {
    let target = explored.kernel.target();
    if target.has(Feature::SettlesJumpSizes) || target.arch() != Arch::X86_64 {
        return Ok(());
    }
    let why = "a function with jumps whose sizes this kernel's JIT may not settle on; any change to its code is likely to help";
    encoding::unsettled_function(explored, &Layout::of(explored, &growable(explored)))
        .map_or(Ok(()), |at| Err(Rejection::unsupported(why).at(at)))
}

/// Where each instruction starts, and last where the program ends.
pub(super) struct Positions {
    /// Once loops are inlined, which is when dead code is removed.
    pub with_loops: Vec<u32>,
    /// Once the program has been rewritten.
    pub rewritten: Vec<u32>,
}

impl Positions {
    pub fn of(explored: &Explored<'_>) -> Positions {
        let growable = growable(explored);
        Positions {
            with_loops: layout::positions_with_loops(explored, &growable),
            rewritten: Layout::of(explored, &growable).positions(),
        }
    }

    /// Where a slot of the program with its loops inlined ends up. It may be inside one of them, or past the end.
    pub fn follow(&self, slot: u32) -> u32 {
        let at = self.with_loops.partition_point(|&start| start <= slot) - 1;
        self.rewritten[at] + slot - self.with_loops[at]
    }
}

/// The first tail call that cannot be rewritten.
fn refused_tail_call(explored: &Explored<'_>) -> Option<(InsnIdx, FinishFault)> {
    let (insns, calls) = (&explored.program.insns, &explored.analysis.calls);
    // Without `CAP_PERFMON`, the index is masked by the size of the one map that the call may use.
    let is_masked = !explored.kernel.target().capabilities().may_leak_pointers();
    if !is_masked && calls.len() <= MAX_DIRECT_TAIL_CALLS {
        return None;
    }
    let tail_calls = calls.iter().map(|&at| (at, insns[at.index()], &explored.facts[at.index()]));
    let mut tail_calls =
        tail_calls.filter(|(_, insn, facts)| facts.reached && Helper::TailCall.is_called_by(*insn));
    if is_masked {
        let call = tail_calls.find(|(.., facts)| facts.map == MapUse::Several);
        return call.map(|(at, ..)| (at, FinishFault::TailCallThroughSeveralMaps));
    }
    let mut direct = tail_calls
        .filter(|(.., facts)| facts.map != MapUse::Several && !facts.patches.contains(Patches::VARIES));
    direct.nth(MAX_DIRECT_TAIL_CALLS).map(|(at, ..)| (at, FinishFault::TooManyDirectTailCalls))
}

/// The first instruction that stretches a jump too far. Most programs are cleared by the length of their jumps, and
/// most others by how few of the instructions in between can grow.
fn overflow(explored: &Explored<'_>) -> Option<(Pass, InsnIdx)> {
    let insns = &explored.program.insns;
    let reach = |at: &InsnIdx| u32::from(insns[at.index()].off.unsigned_abs()) + 1;
    let jumps = if insns.len() as u32 * MAX_LENGTH > MAX_SPAN { &explored.analysis.jumps[..] } else { &[] };
    let mut long = jumps.iter().filter(|at| reach(at) * MAX_LENGTH > MAX_SPAN).peekable();
    long.peek()?;
    let growable = growable(explored);
    let may_overflow = |at: &InsnIdx| {
        let target = at.target(insns[at.index()].off.into());
        let (first, last) = (target.min(*at), target.max(*at));
        let between = growable.partition_point(|&it| it <= last) - growable.partition_point(|&it| it < first);
        // The start of a function may grow too.
        reach(at) + (between as u32 + 1) * MAX_LENGTH > MAX_SPAN
    };
    (growable.len() as u32 * MAX_LENGTH + insns.len() as u32 > MAX_SPAN && long.any(may_overflow))
        .then(|| Layout::of(explored, &growable).overflow)?
}

/// The instructions that some path reaches and some pass may lengthen.
fn growable(explored: &Explored<'_>) -> Vec<InsnIdx> {
    let grows_anywhere = !explored.kernel.target().capabilities().may_leak_pointers()
        || explored.program.flags.contains(ProgramFlags::TEST_RND_HI32);
    let mut sites = Vec::new();
    for ((insn, facts), at) in explored.program.insns.iter().zip(&explored.facts).zip(0..) {
        let may_grow = match GROWTH[usize::from(insn.code)] {
            _ if grows_anywhere || at == 0 => true,
            Growth::Never => false,
            Growth::ByPointer => !matches!(
                facts.pointer_kind,
                Some(PointerKind::Stack | PointerKind::MapValue | PointerKind::Packet)
            ),
            Growth::Maybe => true,
        };
        if may_grow && facts.reached {
            sites.push(InsnIdx(at));
        }
    }
    sites
}

#[derive(Clone, Copy)]
enum Growth {
    Never,
    /// Unless it goes through plain memory.
    ByPointer,
    Maybe,
}

/// For each opcode, in a load that needs no hardening.
static GROWTH: [Growth; 256] = {
    let (mut table, mut code) = ([Growth::Never; 256], 1);
    while code < table.len() {
        table[code] = match (code as u8 & 0x07, code as u8 & 0xf0) {
            (STX, _) if code as u8 & 0xe0 == ATOMIC => Growth::Maybe,
            (LDX | ST | STX, _) => Growth::ByPointer,
            (ALU | ALU64, DIV | MOD) | (LD, _) | (JMP, JCOND | CALL | EXIT) => Growth::Maybe,
            _ => Growth::Never,
        };
        code += 1;
    }
    table
};
