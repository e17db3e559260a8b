//! Classic filters, once converted: run on a bare packet, with no context and no set-up.

use std::ptr;

use bpfv_isa::Insn;

use crate::code::Code;
use crate::engine::{Engine, Entry, Executable};
use crate::{Error, lower};

/// A compiled packet or seccomp filter.
///
/// Its instructions are eBPF so plain that they need no verifier: they jump only forwards, call
/// nothing, leave `r1` and `r2` alone, and reach memory only through `r10` and through `LD_ABS`
/// and `LD_IND`. Those write `r0` and nothing else, and end the filter with 0 if they miss the packet.
pub struct Filter {
    entry: Entry,
    _executable: Box<dyn Executable>,
    code: Code,
}

impl Filter {
    /// Checks and compiles the instructions.
    pub fn new(insns: &[Insn], engine: &dyn Engine) -> Result<Self, Error> {
        let code = lower::filter(insns)?;
        let executable = engine.compile(&code)?;
        Ok(Self { entry: executable.entry(), _executable: executable, code })
    }

    /// What the engine was given.
    pub fn code(&self) -> &Code {
        &self.code
    }

    /// Runs it with `args` in `r3` and `r4`. No other register may be read before it is written.
    #[inline]
    pub fn run(&self, packet: &[u8], args: [u64; 2]) -> u32 {
        let args = [packet.as_ptr().expose_provenance() as u64, packet.len() as u64, args[0], args[1]];
        // SAFETY: lowering checked that the code only reads this packet, and makes no use of a run.
        unsafe { self.entry.run(args, ptr::null_mut()) }.value as u32
    }
}
