//! What can still refuse a program once all of its paths are safe.

mod rewriting;
mod stack;

pub(crate) use self::stack::reported_depths;
use crate::fault::Result;
use crate::machine::Machine;

/// Runs the checks in the order of the kernel's passes.
pub(crate) fn check(machine: &Machine<'_>) -> Result {
    stack::check_call_chains(machine)?;
    rewriting::check(machine)
}
