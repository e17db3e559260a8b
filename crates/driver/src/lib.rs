//! From an object and a kernel to a report: what bpfv's command and its library share.

#![forbid(unsafe_code)]

pub mod files;
mod kernel;
pub mod text;

pub use files::FileError;
pub use kernel::{Kernel, KernelFiles};
