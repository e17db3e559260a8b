//! The entries through which the runtime calls an interpreted program and its callbacks.

use std::ptr;
use std::sync::Arc;

use bpfv_runtime::Run;
use bpfv_runtime::code::{Code, FuncIdx};
use bpfv_runtime::engine::{Entry, Executable, Return};

/// A program in an interpreter's own form.
pub trait Interpret: Sized + Send + Sync + 'static {
    /// Runs a function in a new frame.
    ///
    /// # Safety
    /// As for [`Entry::run`].
    unsafe fn run(program: &Compiled<Self>, function: FuncIdx, args: [u64; 5], run: *mut Run) -> Return;
}

/// Such a program, with an entry for each function.
pub struct Compiled<P> {
    program: P,
    _doors: Box<[Door<P>]>,
    entries: Box<[Entry]>,
}

/// What an entry's data points at.
struct Door<P>(*const Compiled<P>, FuncIdx);

// SAFETY: a door only leads to a shared `Compiled`.
unsafe impl<P: Sync> Send for Door<P> {}
// SAFETY: as above.
unsafe impl<P: Sync> Sync for Door<P> {}

impl<P: Interpret> Compiled<P> {
    pub fn executable(program: P, code: &Code) -> Box<dyn Executable> {
        Box::new(Owner(Arc::new_cyclic(|this| {
            let doors: Box<[_]> =
                (0..code.functions().len()).map(|index| Door(this.as_ptr(), FuncIdx(index as u32))).collect();
            let entries = doors
                .iter()
                .map(|door| Entry { call: enter::<P>, data: ptr::from_ref(door).cast() })
                .collect();
            Self { program, _doors: doors, entries }
        })))
    }

    pub fn entry_address(&self, function: FuncIdx) -> u64 {
        ptr::from_ref(&self.entries[function.index()]).expose_provenance() as u64
    }
}

impl<P> std::ops::Deref for Compiled<P> {
    type Target = P;

    #[inline]
    fn deref(&self) -> &P {
        &self.program
    }
}

struct Owner<P>(Arc<Compiled<P>>);

// SAFETY: the entry points into what this keeps alive.
unsafe impl<P: Interpret> Executable for Owner<P> {
    fn entry(&self) -> Entry {
        self.0.entries[0]
    }
}

unsafe extern "C" fn enter<P: Interpret>(
    r1: u64,
    r2: u64,
    r3: u64,
    r4: u64,
    door: *const (),
    run: *mut Run,
) -> Return {
    // SAFETY: the door is that of a live program; the rest is the promise of whoever runs an entry.
    unsafe {
        let &Door(program, function) = &*door.cast::<Door<P>>();
        P::run(&*program, function, [r1, r2, r3, r4, 0], run)
    }
}
