//! What a loader hands the kernel: programs, maps and their types.

#![forbid(unsafe_code)]

mod config;
mod flags;
mod map;
mod program;
mod types;
mod variable;

pub use config::{KernelConfig, KernelVersion};
pub use flags::{MapFlags, ProgramFlags};
pub use map::{MapDef, MapIdx, Slot};
pub use program::{AttachTarget, FuncInfo, LineInfo, Program, SourceLine};
pub use types::{AttachType, MapType, ProgramType};

/// The longest name that the kernel keeps for a map or a program.
pub const MAX_NAME_LEN: usize = 15;
pub use variable::{Home, Variable};
