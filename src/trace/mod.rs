//! Tracing this process's own functions, on Linux with glibc, on x86_64 and aarch64.
//!
//! A [`Profiler`] counts and times calls, and [`Programs`] attaches the programs of a BPF object.
//! Both can begin and end while other threads run the functions. `docs/tracing.md` has the details.
//!
//! ```
//! use bpfv::trace::{Process, Profiler, Selection};
//!
//! #[inline(never)]
//! fn checksum(data: &[u8]) -> u32 {
//!     data.iter().map(|&byte| u32::from(byte)).sum()
//! }
//!
//! let profiler = Profiler::start(&Process::current()?, &Selection::new(["*::checksum"]))?;
//! assert_eq!(checksum(b"ab") + checksum(b"c"), 294);
//! assert_eq!(profiler.functions()[0].calls, 2);
//! # Ok::<(), bpfv::Error>(())
//! ```

mod process;
mod profiler;
mod programs;
mod selection;

use std::fmt;

pub use bpfv_trace::{Frame, FunctionTime, Skipped, missed_calls};
pub use process::{Process, Symbols};
pub use profiler::Profiler;
pub use programs::{Attachment, Programs};
pub use selection::{Metadata, Selection};

use crate::Error;

fn error(cause: bpfv_trace::Error) -> Error {
    match cause {
        bpfv_trace::Error::Rejected(explanation) => Error::lines(explanation.trim_end()),
        cause => Error::input(cause),
    }
}

macro_rules! debug_by_name {
    ($($name:ident),*) => {$(
        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )*};
}

debug_by_name!(Attachment, Process, Profiler, Programs, Symbols);
