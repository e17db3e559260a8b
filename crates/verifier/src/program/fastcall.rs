//! Finds registers that are saved around a call which leaves them alone, and need no stack.

use bpfv_isa::opcode::{DW, LDX, MEM, STX};
use bpfv_isa::{Insn, InsnIdx};

use super::calls::{Callees, Convention};
use super::{Input, InsnFlags, Subprogs, Survey};
use crate::state::CALLER_SAVED;
use crate::target::Feature;

const FRAME_POINTER: u8 = 10;

/// The bottom of a function's stack, which holds only such registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fastcall {
    /// Where it ends. Any other access below this makes the kernel keep all of it.
    pub top: i16,
    /// Whether every call that uses it is inlined, so that it can go.
    pub removable: bool,
}

pub(super) fn mark(
    input: Input<'_>,
    survey: &Survey,
    callees: Callees<'_>,
    subprogs: &mut Subprogs,
    flags: &mut [InsnFlags],
) {
    let (insns, conservative) = (&input.program.insns[..], input.target.has(Feature::FastcallIsConservative));
    for subprog in subprogs.iter_mut() {
        let mut bottom = None;
        for &at in subprog.share_of(&survey.calls) {
            if saved_pair(insns, at, 1).is_none() {
                continue;
            }
            let Some(convention) = callees.convention(insns[at.index()]) else { continue };
            let bottom = *bottom.get_or_insert_with(|| lowest_spill(&insns[subprog.insns()]));
            let pairs = pattern_length(insns, at, convention, bottom, conservative.then_some(flags));
            if pairs == 0 {
                continue;
            }
            for distance in 1..=pairs {
                flags[at.index() - distance] |= InsnFlags::FASTCALL_PATTERN;
                flags[at.index() + distance] |= InsnFlags::FASTCALL_PATTERN;
            }
            let top = (bottom + 8 * pairs as i16).min(0);
            let area = subprog.fastcall.get_or_insert(Fastcall { top, removable: true });
            area.top = if conservative { area.top.max(top) } else { area.top.min(top) };
            area.removable &= convention.fastcall;
        }
    }
}

fn is_spill(insn: Insn) -> bool {
    insn.code == STX | MEM | DW && insn.dst == FRAME_POINTER
}

fn lowest_spill(insns: &[Insn]) -> i16 {
    insns.iter().filter(|&&insn| is_spill(insn)).fold(0, |lowest, insn| lowest.min(insn.off))
}

/// The register and the offset, if one is spilled `distance` before a call and filled as far after.
fn saved_pair(insns: &[Insn], call: InsnIdx, distance: usize) -> Option<(u8, i16)> {
    let (spill, fill) = (insns[call.index().checked_sub(distance)?], *insns.get(call.index() + distance)?);
    let matches =
        (fill.code, fill.src, fill.dst, fill.off) == (LDX | MEM | DW, FRAME_POINTER, spill.src, spill.off);
    (matches && is_spill(spill)).then_some((spill.src, spill.off))
}

/// How many registers are saved around a call, in consecutive slots from `bottom` up.
fn pattern_length(
    insns: &[Insn],
    call: InsnIdx,
    convention: Convention,
    bottom: i16,
    flags: Option<&[InsnFlags]>,
) -> usize {
    let clobbered = ((2 << convention.params) - 1) & !u32::from(convention.returns_void);
    let mut unsaved = CALLER_SAVED & !clobbered;
    let is_entered = |index: usize| flags.is_some_and(|flags| flags[index].contains(InsnFlags::JUMP_TARGET));
    let continues = |&distance: &usize| {
        let Some((register, off)) = saved_pair(insns, call, distance) else { return false };
        let register = 1 << (register & 0xf);
        let fits = unsaved & register != 0 && off == bottom + 8 * (distance as i16 - 1);
        unsaved &= !register;
        fits && !is_entered(call.index() - distance + 1) && !is_entered(call.index() + distance)
    };
    (1..).take_while(continues).count()
}
