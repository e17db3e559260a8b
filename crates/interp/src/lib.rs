//! BPF interpreters: a fast one for verified programs, and one that checks every access.
//!
//! `unsafe` is confined to `memory`, `entries`, and the code that executes: `checked` and `fast::{mod, handlers}`.

mod arith;
mod checked;
mod entries;
mod fast;
mod memory;

pub use checked::Checked;
pub use fast::Interpreter;

/// The words of a frame below `r10`. One more, which is scratch, lies at `r10`.
const STACK_WORDS: usize = bpfv_runtime::code::Function::MAX_STACK_SIZE as usize / 8;
