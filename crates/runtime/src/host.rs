//! The world outside a program: the memory that it probes and the task that it runs in.

use crate::Run;

/// What the probe, stack and task helpers see.
///
/// The methods run inside the program, so under the tracer they run in signal handlers and in `malloc`.
/// A panic in one aborts the process.
pub trait Host {
    /// Copies from `address` until `into` is full or the memory cannot be read, and returns how far it got.
    fn read(&self, address: u64, into: &mut [u8]) -> usize;

    /// Does a `bpf_probe_write_user`, and says whether it worked. `None` means that it is not permitted.
    fn write(&self, _address: u64, _bytes: &[u8]) -> Option<bool> {
        None
    }

    /// Fills `frames` with return addresses, innermost first, and returns how many; `None` if there is no trace.
    fn stack(&self, _run: &Run, _frames: &mut [u64]) -> Option<usize> {
        None
    }

    /// The process id in the high half and the thread id in the low half.
    fn pid_tgid(&self) -> u64;

    /// The group id in the high half and the user id in the low half.
    fn uid_gid(&self) -> u64;

    /// The thread's name, padded with zeros.
    fn comm(&self) -> [u8; 16];
}

/// Where maps and pending output live.
///
/// # Safety
/// A block is aligned to 64 bytes, stays valid until this is dropped, and either is all zeros or is
/// the same block of a runtime that was built alike, perhaps in another process.
pub unsafe trait MapMemory: Send + Sync {
    /// The next block. Large ones are mostly never touched.
    fn allocate(&mut self, bytes: usize) -> std::io::Result<std::ptr::NonNull<u8>>;
}
