//! Gives Linux's verdict on a BPF program.

#![forbid(unsafe_code)]

mod domain;
mod fault;
mod state;
mod target;

pub use fault::Rejection;
pub use target::maps::create::check_maps;
pub use target::maps::objects::check_btf;
pub use target::{Kernel, Release};
