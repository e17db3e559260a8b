//! Classic BPF: packet filters and seccomp filters.
//!
//! Both are read from `tcpdump -d`, `-dd` or `-ddd` output, from the comma-separated form that
//! iptables and tc take, or from a binary array of `struct sock_filter`. They get the kernel's
//! checks, and run as machine code where the JIT has a back end.

use std::fmt;

use bpfv_isa::classic::{Converted, Filter, Link, seccomp};
use bpfv_jit::Jit;
use bpfv_runtime::engine::Engine;

pub use bpfv_isa::classic::seccomp::Action;

use crate::Error;

fn compile(converted: &Converted) -> Result<bpfv_runtime::Filter, Error> {
    let engine: &dyn Engine = if Jit::IS_SUPPORTED { &Jit::new() } else { &bpfv_interp::Interpreter };
    bpfv_runtime::Filter::new(converted.insns(), engine).map_err(Error::input)
}

/// A packet filter. `Display` disassembles it as `tcpdump -d` does.
///
/// ```
/// let ipv4 = bpfv::classic::PacketFilter::new("4,40 0 0 12,21 0 1 2048,6 0 0 65535,6 0 0 0")?;
/// assert!(ipv4.matches(&[[0; 12].as_slice(), &[0x08, 0x00]].concat()));
/// assert!(!ipv4.matches(&[0; 60]));
/// # Ok::<(), bpfv::Error>(())
/// ```
pub struct PacketFilter {
    source: Filter,
    compiled: bpfv_runtime::Filter,
}

impl PacketFilter {
    /// Reads, checks and compiles a filter.
    ///
    /// # Errors
    /// If it cannot be read, if the kernel would refuse it, or if it uses those of Linux's
    /// extensions that need more than the packet's bytes.
    pub fn new(filter: impl AsRef<[u8]>) -> Result<Self, Error> {
        let source = Filter::read(filter.as_ref()).map_err(Error::input)?;
        let converted = source.to_ebpf().map_err(Error::input)?;
        if converted.uses_link() {
            return Err(Error::input(
                "unsupported: the filter uses Linux's extensions, which need a link type",
            ));
        }
        Ok(Self { compiled: compile(&converted)?, source })
    }

    /// Whether the filter accepts a whole packet.
    #[inline]
    pub fn matches(&self, packet: &[u8]) -> bool {
        self.run(packet, u32::try_from(packet.len()).unwrap_or(u32::MAX)) != 0
    }

    /// The filter's result, the number of bytes to keep, for the captured start of a packet of `wire_len` bytes.
    #[inline]
    pub fn run(&self, captured: &[u8], wire_len: u32) -> u32 {
        self.compiled.run(captured, Converted::args(wire_len, Link::default()))
    }
}

/// A seccomp filter. `Display` disassembles it.
///
/// ```
/// use bpfv::classic::{Action, SeccompFilter};
///
/// const AUDIT_ARCH_X86_64: u32 = 0xc000_003e;
/// let only_read = SeccompFilter::new("ld [0] \n jeq #0 jt 2 jf 3 \n ret #0x7fff0000 \n ret #0x50001")?;
/// assert_eq!(only_read.action(AUDIT_ARCH_X86_64, 0, [0; 6]), Action::Allow);
/// assert_eq!(only_read.action(AUDIT_ARCH_X86_64, 1, [0; 6]), Action::Errno(1));
/// # Ok::<(), bpfv::Error>(())
/// ```
pub struct SeccompFilter {
    source: Filter,
    compiled: bpfv_runtime::Filter,
}

impl SeccompFilter {
    /// Reads, checks and compiles a filter.
    ///
    /// # Errors
    /// If it cannot be read, or if `seccomp(2)` would refuse it.
    pub fn new(filter: impl AsRef<[u8]>) -> Result<Self, Error> {
        let source = Filter::read(filter.as_ref()).map_err(Error::input)?;
        let converted = seccomp::check(&source).and_then(|()| source.to_ebpf()).map_err(Error::input)?;
        Ok(Self { compiled: compile(&converted)?, source })
    }

    /// What the kernel would do with system call `nr` of the little-endian architecture whose
    /// `AUDIT_ARCH_*` value is `arch`. The instruction pointer is 0.
    #[inline]
    pub fn action(&self, arch: u32, nr: u32, args: [u64; 6]) -> Action {
        let call = seccomp::Syscall { nr, arch, instruction_pointer: 0, args };
        Action::from_result(
            self.compiled.run(&call.to_packet(), Converted::args(seccomp::DATA_LEN, Link::default())),
        )
    }
}

macro_rules! print_source {
    ($($name:ident),*) => {$(
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.source.fmt(f)
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name)).field("len", &self.source.insns().len()).finish_non_exhaustive()
            }
        }
    )*};
}

print_source!(PacketFilter, SeccompFilter);
