//! What is known about a number: its bits, and its signed and unsigned ranges at two widths.
//!
//! The results must equal the kernel's, not merely be sound: tighter bounds would accept what it
//! rejects, and would prune differently.

mod arith;
mod bounds;
mod cast;
mod circular;
mod compare;
mod compare_const;
mod lane;
mod reconcile;
#[cfg(test)]
mod tests;
mod tnum;

pub(crate) use arith::Applied;
pub(crate) use bounds::Bounds;
pub(crate) use compare::holds;
pub(crate) use tnum::Tnum;
