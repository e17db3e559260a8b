//! Maps machine code and hands out its functions.
//!
//! The pages are writable while they are filled and executable afterwards, never both, and they
//! are unmapped when the program is dropped.

use std::{io, mem, ptr};

use bpfv_runtime::Error;
use bpfv_runtime::code::Code;
use bpfv_runtime::engine::{Entry, EntryFn, Executable};
use dynasmrt::mmap::{ExecutableBuffer, MutableBuffer};
use dynasmrt::{AssemblyOffset, cache_control};

use crate::{Jit, assemble, perf_map};

pub(crate) struct Compiled {
    /// One for each function. The code holds their addresses, so this never reallocates.
    entries: Vec<Entry>,
    is_self_contained: bool,
    _pages: ExecutableBuffer,
}

impl Compiled {
    pub(crate) fn new(code: &Code, jit: &Jit) -> Result<Self, Error> {
        let mut entries = Vec::with_capacity(code.functions().len());
        let machine = assemble::assemble(code, entries.as_ptr(), jit.optimize)?;
        let pages = map(&machine.bytes)
            .map_err(|error| Error::Unsupported(format!("the JIT cannot get executable memory: {error}")))?;
        if jit.perf_map {
            perf_map::append(code, &machine, pages.as_ptr().addr())?;
        }
        for function in &machine.functions {
            // SAFETY: a function starts at this offset, and takes and returns what an entry does.
            let call = unsafe {
                mem::transmute::<*const u8, EntryFn>(pages.ptr(AssemblyOffset(function.bytes.start)))
            };
            entries.push(Entry { call, data: ptr::null() });
        }
        Ok(Self { entries, is_self_contained: machine.is_self_contained, _pages: pages })
    }
}

fn map(bytes: &[u8]) -> io::Result<ExecutableBuffer> {
    let mut pages = MutableBuffer::new(bytes.len())?;
    pages.set_len(bytes.len());
    pages.copy_from_slice(bytes);
    cache_control::synchronize_icache(&pages);
    let pages = pages.make_exec()?;
    cache_control::prepare_for_execution(&pages);
    Ok(pages)
}

// SAFETY: the pages and the entries do not change until they are dropped with `self`.
unsafe impl Executable for Compiled {
    fn entry(&self) -> Entry {
        self.entries[0]
    }

    fn is_self_contained(&self) -> bool {
        self.is_self_contained
    }
}
