//! The groups of benchmarks, and what they share.

pub mod classic;
pub mod compile;
pub mod entry;
mod race;
pub mod workloads;

use std::path::{Path, PathBuf};

/// The folder with the reference workloads, which are not part of the repository.
fn reference_inputs() -> PathBuf {
    let beside = concat!(env!("CARGO_MANIFEST_DIR"), "/../../../shared");
    Path::new(&std::env::var_os("BPFV_SHARED").unwrap_or(beside.into())).join("workloads")
}
