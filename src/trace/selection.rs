//! Choosing the functions to trace.

/// How the global trampoline finds what is attached to a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Metadata {
    /// By padding where a function has some, and otherwise by hash.
    #[default]
    Auto,
    /// By an index stored before the function, which `-fpatchable-function-entry=N,M` leaves room for.
    Padding,
    /// By the function's address, in a hash table.
    Hash,
}

/// Which functions to attach to, and how.
///
/// By default a program's section names its functions, and a profile takes all.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Selection(pub(super) bpfv_trace::Selection);

impl Selection {
    /// The functions that match any of the patterns. Each is `[FILE:]GLOB[=COOKIE]`.
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Selection {
        Selection(bpfv_trace::Selection::new(patterns))
    }

    /// Finds the functions' metadata in this way.
    pub fn metadata(mut self, metadata: Metadata) -> Selection {
        self.0.metadata = match metadata {
            Metadata::Auto => bpfv_trace::Metadata::Auto,
            Metadata::Padding => bpfv_trace::Metadata::Padding,
            Metadata::Hash => bpfv_trace::Metadata::Hash,
        };
        self
    }

    /// Leaves out the functions that cannot be patched, rather than attach nothing.
    pub fn skipping_unsuitable(self) -> Selection {
        Selection(self.0.skipping_unsuitable())
    }

    /// Leaves out the functions whose arguments do not suit the program, rather than attach nothing.
    pub fn skipping_mismatched(mut self) -> Selection {
        self.0.skip_mismatched = true;
        self
    }

    /// Allows `fmod_ret` programs.
    ///
    /// # Safety
    /// The functions' callers can take whatever such a program returns in their place.
    #[expect(unsafe_code, reason = "it only passes the caller's promise on")]
    pub unsafe fn modifying_results(self) -> Selection {
        // SAFETY: the contract is the same.
        Selection(unsafe { self.0.modifying_results() })
    }
}
