//! What can still refuse a program once all of its paths are safe.

mod dead_code;
mod growth;
mod rewriting;
mod stack;

use bpfv_btf::TypeId;
use bpfv_isa::Insn;

pub(crate) use self::stack::{frame_size, reported_depths};
use crate::fault::Result;
use crate::machine::Machine;

/// Runs the checks in the order of the kernel's passes.
pub(crate) fn check(machine: &Machine<'_>) -> Result {
    stack::check_call_chains(machine)?;
    rewriting::check(machine)?;
    dead_code::check_addresses(machine)?;
    growth::check(machine)
}

fn is_throw(machine: &Machine<'_>, insn: Insn) -> bool {
    let name = || machine.kernel.vmlinux().ty(TypeId(insn.imm as u32)).name();
    insn.is_kfunc_call() && insn.off == 0 && name() == "bpf_throw"
}
