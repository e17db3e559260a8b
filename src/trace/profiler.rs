//! Counting and timing calls.

use super::{FunctionTime, Process, Selection, Skipped, error};
use crate::Error;

/// Counts and times the calls of some of this process's functions, until it is dropped.
#[must_use = "dropping a profiler stops it"]
pub struct Profiler(bpfv_trace::Profiler);

impl Profiler {
    /// Starts on the selected functions.
    ///
    /// # Errors
    /// If no function matches, or one cannot be patched.
    pub fn start(process: &Process, selection: &Selection) -> Result<Profiler, Error> {
        bpfv_trace::Profiler::start(&process.0, &selection.0).map(Profiler).map_err(error)
    }

    /// The functions that have been called so far, the largest self time first.
    pub fn functions(&self) -> Vec<FunctionTime> {
        self.0.functions()
    }

    /// The functions that matched and are not traced.
    pub fn skipped(&self) -> &[Skipped] {
        self.0.skipped()
    }
}
