//! The types and configuration of Debian's x86_64 kernel 6.18.15+deb13-amd64.
//!
//! `data/` holds that build's `/sys/kernel/btf/vmlinux` and `/boot/config-*`, unchanged. They describe
//! the work of the Linux kernel's authors, as built by Debian's kernel team.

#![forbid(unsafe_code)]

/// The text of the kernel's configuration.
pub static CONFIG: &str = include_str!("../data/config");

/// The kernel's types, with no modules loaded. This takes constant time.
pub fn types() -> bpfv_btf::KernelTypes {
    bpfv_btf::include_kernel_types!("../data/vmlinux.btf")
}

/// The functions in its types that the compiler renamed, so that the kernel has no address for them.
/// They are those that `/proc/kallsyms` lacks, one on each line, in byte order.
pub static UNLINKED: &str = include_str!("../data/unlinked");
