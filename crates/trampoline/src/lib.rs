//! Hooks on the functions of the running process, and stack traces from inside them.
//!
//! A [`Link`] attaches one [`Handler`] to any number of [`Function`]s. A call then goes:
//!
//! ```text
//! function entry -> switch -> trampoline (arch/) -> metadata lookup -> dispatch -> handlers
//!                                                                         `-> record (shadow stack) -> body -> exit handlers
//! ```
//!
//! The *switch* is one instruction that attaching and detaching rewrite atomically. It lies in the
//! function's own NOPs, or in a stub that also holds the instructions that had to make way (`patch/`).
//! A function is patched only if the survey of its module (`survey/`) finds no way to notice that.
//!
//! This crate knows nothing of BPF, and holds nearly all of the `unsafe` code that tracing needs.
//! Nothing between the switch and a handler locks or allocates from the heap.
#![cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod apart;
mod arch;
mod call;
mod callers;
mod dispatch;
mod dynamic;
mod eh_frame;
mod error;
mod exceptions;
mod exits;
mod image;
mod inner;
mod landings;
mod link;
mod memory;
mod metadata;
mod module;
mod patch;
mod question;
mod record;
mod registry;
mod routine;
mod shadow;
mod shortcut;
mod site;
mod stack;
mod survey;
mod thread;
mod watch;

pub use apart::run_apart;
pub use arch::{
    FLOAT_ARGUMENTS, GENERAL_ARGUMENTS, KERNEL_ARGUMENT_WORDS, KERNEL_REGISTERS, KERNEL_RESULT_WORD,
    is_trampoline, ticks,
};
pub use call::{Call, Handler, Location, MAX_STACK_WORDS};
pub use dynamic::{Dynamic, bypass_interposers, c_library, resolve};
pub use error::{Error, Unsuitable};
pub use image::{Function, Image};
pub use inner::Instruction;
pub use link::{Kind, Link, Lookup, Options, Target, forget_unloaded, prepare};
pub use memory::{own_memory, read_memory};
pub use module::Module;
pub use patch::{Overwriter, Overwrites, is_single_threaded, overwrite_with, stop_other_threads};
pub use question::Question;
pub use routine::{Routine, SpanRoutines};
pub use stack::{BUFFER_FRAMES, Depot, Fold, Source, StackId};
pub use thread::{Counters, LANES, ThreadId, Untraced};
pub use watch::{
    Execution, Loading, Watched, watch_address_limit, watch_clone, watch_exec, watch_exit, watch_jumps,
    watch_libraries,
};
