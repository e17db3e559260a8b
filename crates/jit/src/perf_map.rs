//! Tells profilers the names of compiled functions.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;

use bpfv_runtime::Error;
use bpfv_runtime::code::Code;

use crate::{MachineCode, MachineFunction};

/// Adds a line for each function of `machine`, which is mapped at `base`.
pub(crate) fn append(code: &Code, machine: &MachineCode, base: usize) -> Result<(), Error> {
    let program: String = code.name().chars().map(|c| if c.is_control() { '_' } else { c }).collect();
    let mut lines = String::new();
    for MachineFunction { first_insn, bytes } in &machine.functions {
        let suffix = match first_insn.0 {
            0 => String::new(),
            first => format!("+{first}"),
        };
        lines += &format!("{:x} {:x} bpf:{program}{suffix}\n", base + bytes.start, bytes.len());
    }
    // Profilers look here whatever TMPDIR says. Anyone can write to /tmp, so no link is followed
    // and no pipe is waited for.
    let path = format!("/tmp/perf-{}.map", std::process::id());
    OpenOptions::new()
        .create(true)
        .append(true)
        .mode(0o600)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(&path)
        .and_then(|mut file| file.write_all(lines.as_bytes()))
        .map_err(|error| Error::Unsupported(format!("{path}: {error}")))
}
