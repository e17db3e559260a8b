//! Turns a BPF object into what libbpf, cilium/ebpf or aya would hand the kernel.
//!
//! Loading has three stages, so that each is shared as widely as it can be:
//!
//! 1. [`Object::parse`] reads the file. The result suits any kernel.
//! 2. [`Linker::new`] settles the maps for one kernel and one set of global values.
//! 3. [`Linker::link`] gathers one program's functions and relocates them.
//!
//! Each program is loaded alone: what only another program needs, such as a kfunc that the kernel
//! lacks, does not stop it.

#![forbid(unsafe_code)]

mod btf_ext;
mod co_re;
mod code;
mod dwarf;
mod elf;
mod error;
mod externs;
mod fixup;
mod globals;
mod hook;
pub mod limits;
mod link;
mod loader;
mod maps;
mod object;
mod struct_ops;

pub use dwarf::{DebugInfo, InlineFrame};
pub use error::{Error, did_you_mean};
pub use globals::Assignment;
pub use hook::Hook;
pub use link::{Environment, LinkOptions, Linked, Linker, Origin, Poison, Settings, Target};
pub use loader::Loader;
pub use object::{Entry, Object, is_bpf_object};
