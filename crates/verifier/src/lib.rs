//! Gives Linux's verdict on a BPF program.

#![forbid(unsafe_code)]

// Each module may use only those above it, and `tests/layers.rs` holds them to that.

mod lists;

mod ty;

mod fault;

mod target;

mod options;

mod domain;

mod state;

mod facts;

mod program;

mod eval;

mod rules;

mod shortcuts;

mod log;

mod search;

mod finish;

mod verified;

mod verify;

mod admission;

mod deciding;

mod doubt;

mod report;

mod entry;

pub use admission::{Claim, CreatedMap, Ground, MapFactory, MapRefusal, TypesRefusal, check_btf};
pub use deciding::{deciding_feature, deciding_option};
pub use entry::verify;
pub use facts::{InsnFacts, PointerKind};
pub use fault::Rejection;
pub use options::{LogLevel, Mode, Options, Stats};
#[doc(hidden)]
pub use report::UnprunedRanges;
pub use report::{explain, profile};
pub use search::free_idle_memory;
pub use target::{Age, Arch, Basis, Capabilities, Feature, Kernel, Release, Rulebook, Settings, Target};
pub use verified::{Length, Parameter, Signature, Subprog, Verified, Yield};
pub use verify::Outcome;
