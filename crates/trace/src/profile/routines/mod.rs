//! The ledger's commonest events in assembly, so that the trampoline need not save the vector registers for them.
//!
//! They leave to the ledger a sheet that has another owner, and a stack that is full or empty. The traced
//! program could overwrite a sheet, so every index that comes from one is checked.

use std::mem::offset_of;
use std::sync::atomic::AtomicU64;

use bpfv_trampoline::SpanRoutines;

use super::ledger::{MAX_DEPTH, layout};

/// Where the sheets are.
#[repr(C)]
pub(super) struct Sheets {
    start: usize,
    /// In bytes.
    stride: usize,
    count: usize,
    functions: usize,
}

impl Sheets {
    /// Each sheet has so many of `words`, and counters for so many `functions`.
    pub fn new(words: &[AtomicU64], each: usize, functions: usize) -> Self {
        Self {
            start: words.as_ptr().expose_provenance(),
            stride: 8 * each,
            count: words.len() / each,
            functions,
        }
    }

    /// # Safety
    /// This and its words stay where they are while the routines are used.
    pub unsafe fn routines(&self, function: usize) -> Option<SpanRoutines> {
        let [enter, leave] = [bpfv_profile_enter, bpfv_profile_leave].map(|code| code as usize);
        let arguments = [std::ptr::from_ref(self).expose_provenance(), function];
        // SAFETY: they use only general registers, and write only to the calling thread's sheet.
        (function < self.functions).then(|| unsafe { SpanRoutines::new(enter, leave, arguments) })
    }
}

unsafe extern "C" {
    fn bpfv_profile_enter();
    fn bpfv_profile_leave();
}

std::arch::global_asm!(
    #[cfg(target_arch = "x86_64")]
    include_str!("x86_64.s"),
    #[cfg(target_arch = "aarch64")]
    include_str!("aarch64.s"),
    start = const offset_of!(Sheets, start),
    stride = const offset_of!(Sheets, stride),
    count = const offset_of!(Sheets, count),
    functions = const offset_of!(Sheets, functions),
    max_depth = const MAX_DEPTH,
    owner = const 8 * layout::OWNER,
    last_event = const 8 * layout::LAST_EVENT,
    depth = const 8 * layout::DEPTH,
    stack = const 8 * layout::STACK,
    counters = const 8 * layout::COUNTERS,
    calls = const 8 * layout::CALLS,
    own = const 8 * layout::OWN,
    total = const 8 * layout::TOTAL,
    open = const 8 * layout::OPEN,
);
