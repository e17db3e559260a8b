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
//! # Ok::<(), bpfv::trace::Error>(())
//! ```

pub use bpfv_trace::{
    Attachment, Error, Frame, FunctionTime, Metadata, Process, Profiler, Selection, Skipped, Symbols,
    missed_calls,
};

use crate::{Event, Map};

/// A BPF object whose maps exist, and whose programs can be attached to this process.
///
/// ```no_run
/// use bpfv::trace::{Process, Programs, Selection};
///
/// let programs = Programs::new(std::fs::read("count.bpf.o")?)?;
/// let selection = Selection::new(["server::*"]).skipping_unsuitable();
/// let attachment = programs.attach(&Process::current()?, "count_calls", &selection)?;
/// // ... the work to trace ...
/// drop(attachment);
/// println!("{} functions were called", programs.map("calls").unwrap().entries().count());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Programs(bpfv_trace::Programs);

impl Programs {
    /// Reads an object and creates its maps.
    ///
    /// # Errors
    /// If the object cannot be read, or its maps cannot be created.
    pub fn new(object: impl AsRef<[u8]>) -> Result<Self, Error> {
        bpfv_trace::Programs::new(object.as_ref()).map(Self)
    }

    /// The names of the programs that can be attached.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.names()
    }

    /// Verifies the program `name` against the first selected function, and attaches it to all of them.
    ///
    /// # Errors
    /// If the program is rejected, or a function is missing, cannot be patched or has other arguments.
    /// Nothing is attached then.
    pub fn attach(&self, process: &Process, name: &str, selection: &Selection) -> Result<Attachment, Error> {
        self.0.attach(process, name, selection)
    }

    /// The map of this name.
    pub fn map(&self, name: &str) -> Option<Map> {
        self.0.runtime().map(name).map(Map)
    }

    /// What the programs have printed or sent since the last call.
    pub fn events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.0.runtime().drain(|event| events.push(event));
        events
    }
}
