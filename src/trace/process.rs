//! The functions of this process, and their names.

use super::{Frame, Selection, error};
use crate::Error;

/// The running process: its executable, and the libraries that are loaded now.
pub struct Process(pub(super) bpfv_trace::Process);

impl Process {
    /// Reads the symbols of everything that is loaded, and keeps it loaded for good.
    ///
    /// # Errors
    /// If the executable cannot be read.
    pub fn current() -> Result<Process, Error> {
        bpfv_trace::Process::current().map(Process).map_err(error)
    }

    /// Makes the selected functions ready, so that attaching to them later never interrupts other threads.
    ///
    /// On x86_64 the first patch of a function pauses the other threads with a signal, which can make
    /// their system calls fail with `EINTR`. To avoid that, call this before starting any.
    ///
    /// # Errors
    /// If no function matches, or the system refuses a patch.
    pub fn prepare(&self, selection: &Selection) -> Result<(), Error> {
        self.0.prepare(&selection.0).map_err(error)
    }
}

/// Names the addresses that programs record. Each file of the process is read when it is first needed.
pub struct Symbols(bpfv_trace::Symbols);

impl Symbols {
    /// For the files that this process has loaded by now.
    pub fn current() -> Symbols {
        Symbols(bpfv_trace::Symbols::current())
    }

    /// The name of the function that begins at `address`, as `bpf_get_func_ip` gives it.
    pub fn function_at(&self, address: u64) -> Option<String> {
        self.0.function_at(address)
    }

    /// Names a stack trace, innermost first, with a frame for each inlined function. A zero ends it.
    pub fn stack(&self, addresses: &[u64]) -> Vec<Frame> {
        self.0.stack(addresses)
    }
}
