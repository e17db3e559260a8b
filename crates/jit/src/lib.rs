//! Compiles BPF programs to x86_64 or aarch64 machine code.
//!
//! The runtime's operations are lowered to a small three-address form, simplified by passes that
//! both architectures share, and encoded by a back end. `docs/internals/engines.md` describes each step.
//!
//! The only `unsafe` is in `executable`, where bytes become a function, and the promise below.

#[cfg(all(has_backend, target_arch = "aarch64"))]
#[path = "aarch64/mod.rs"]
mod arch;
#[cfg(all(has_backend, target_arch = "x86_64"))]
#[path = "x86_64/mod.rs"]
mod arch;
#[cfg(has_backend)]
mod assemble;
#[cfg(has_backend)]
mod executable;
#[cfg(has_backend)]
mod frame;
#[cfg(has_backend)]
mod ir;
#[cfg(has_backend)]
mod lower;
#[cfg(has_backend)]
mod optimize;
#[cfg(has_backend)]
mod perf_map;

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use bpfv_isa::InsnIdx;
use bpfv_runtime::Error;
use bpfv_runtime::code::Code;
use bpfv_runtime::engine::{Engine, Executable};

/// The engine that compiles to machine code.
#[derive(Clone, Copy, Debug)]
pub struct Jit {
    optimize: bool,
    perf_map: bool,
}

impl Jit {
    /// Whether there is a back end for this machine. Without one, compiling is an error.
    pub const IS_SUPPORTED: bool = cfg!(has_backend);

    /// A JIT that optimises. It writes a perf map if `BPFV_PERF_MAP=1` is in the environment.
    pub fn new() -> Self {
        Self { optimize: true, perf_map: std::env::var_os("BPFV_PERF_MAP").is_some_and(|value| value == "1") }
    }

    /// Turned off, each operation is encoded on its own, with the architecture's baseline instructions.
    #[must_use]
    pub fn optimize(self, optimize: bool) -> Self {
        Self { optimize, ..self }
    }

    /// Whether to name each compiled function in `/tmp/perf-PID.map`, where profilers look.
    #[must_use]
    pub fn perf_map(self, perf_map: bool) -> Self {
        Self { perf_map, ..self }
    }

    /// Compiles `code` for reading rather than running.
    #[doc(hidden)]
    pub fn machine_code(&self, code: &Code) -> Result<MachineCode, Error> {
        #[cfg(has_backend)]
        return assemble::assemble(code, std::ptr::null(), self.optimize);
        #[cfg(not(has_backend))]
        Err(no_backend(code))
    }

    /// The ranges that the passes start from, before each instruction that they take to be reachable.
    #[doc(hidden)]
    pub fn ranges(code: &Code) -> Result<BTreeMap<InsnIdx, RegisterRanges>, Error> {
        #[cfg(has_backend)]
        return Ok(lower::lower(code, std::ptr::null())
            .flat_map(|function| optimize::ranges::by_instruction(&function))
            .collect());
        #[cfg(not(has_backend))]
        Err(no_backend(code))
    }
}

type RegisterRanges = [RangeInclusive<u64>; 11];

impl Default for Jit {
    fn default() -> Self {
        Self::new()
    }
}

// SAFETY: the back ends encode what each operation says, with frames on the thread's stack; the
// engine tests hold them to the interpreter. The JIT does not claim to check accesses.
unsafe impl Engine for Jit {
    fn name(&self) -> &'static str {
        "jit"
    }

    fn compile(&self, code: &Code) -> Result<Box<dyn Executable>, Error> {
        #[cfg(has_backend)]
        return Ok(Box::new(executable::Compiled::new(code, self)?));
        #[cfg(not(has_backend))]
        Err(no_backend(code))
    }
}

#[cfg(not(has_backend))]
fn no_backend(code: &Code) -> Error {
    let (name, arch, os) = (code.name(), std::env::consts::ARCH, std::env::consts::OS);
    Error::Unsupported(format!("cannot compile '{name}': the JIT has no back end for {arch} on {os}"))
}

/// A program's machine code, and where its parts come from.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MachineCode {
    /// The instructions of all functions.
    pub bytes: Vec<u8>,
    /// The functions, in the program's order.
    pub functions: Vec<MachineFunction>,
    /// Ascending offsets, each with the BPF instruction that the code from there on stands for.
    /// A prologue and the way out of a stopped run stand for none.
    pub origins: Vec<(usize, Option<InsnIdx>)>,
    /// See [`Executable::is_self_contained`].
    pub is_self_contained: bool,
}

/// One function of a [`MachineCode`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MachineFunction {
    /// The BPF instruction that it starts with.
    pub first_insn: InsnIdx,
    /// Its part of the machine code. Padding lies between functions.
    pub bytes: Range<usize>,
}
