//! Compares the verifier with real kernels in virtual machines. `docs/internals/testing.md` is the manual.

pub mod admission;
pub mod audit;
pub mod cases;
pub mod differential;
pub mod doubts;
pub mod guest;
pub mod judge;
pub mod logs;
mod mutate;
mod objects;
mod probe;
pub mod selection;
pub mod shrink;
pub mod stress;
pub mod survey;

/// Any failure of the tool itself. It is only ever shown to a person.
pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
