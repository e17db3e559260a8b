//! Attaching an object's programs to functions.

use super::{Process, Selection, Skipped, error};
use crate::{Error, Event, Map};

/// A BPF object whose maps exist, and whose programs can be attached to this process.
///
/// ```
/// use bpfv::trace::{Process, Programs, Selection};
///
/// #[inline(never)]
/// fn parse_port(text: &str) -> Option<u16> {
///     text.parse().ok()
/// }
///
/// let programs = Programs::new(include_bytes!("../../tests/trace/objects/collect.bpf.o"))?;
/// let attachment = programs.attach(&Process::current()?, "count_calls", &Selection::new(["*::parse_port"]))?;
/// assert_eq!(parse_port("53"), Some(53));
/// drop(attachment);
/// let (_function, calls) = programs.map("calls")?.entries().next().unwrap();
/// assert_eq!(calls, 1_u64.to_ne_bytes());
/// # Ok::<(), bpfv::Error>(())
/// ```
pub struct Programs(bpfv_trace::Programs);

impl Programs {
    /// Reads an object and creates its maps.
    ///
    /// # Errors
    /// If the object cannot be read, or its maps cannot be created.
    pub fn new(object: impl AsRef<[u8]>) -> Result<Programs, Error> {
        bpfv_trace::Programs::new(object.as_ref()).map(Programs).map_err(error)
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
        self.0.attach(&process.0, name, &selection.0).map(Attachment).map_err(error)
    }

    /// The map of this name. Global variables are in the map named after their section, such as `.bss`.
    ///
    /// # Errors
    /// If there is none.
    pub fn map(&self, name: &str) -> Result<Map, Error> {
        Map::named(self.0.runtime(), name)
    }

    /// What the programs have printed or sent since the last call.
    pub fn events(&self) -> Vec<Event> {
        let mut events = Vec::new();
        self.0.runtime().drain(|event| events.push(event));
        events
    }
}

/// One program on its functions. Dropping it detaches the program, even while other threads run them.
#[must_use = "dropping an attachment detaches the program"]
pub struct Attachment(bpfv_trace::Attachment);

impl Attachment {
    /// How many functions the program is attached to.
    pub fn functions(&self) -> usize {
        self.0.functions()
    }

    /// The functions that matched and were left out.
    pub fn skipped(&self) -> &[Skipped] {
        self.0.skipped()
    }
}
