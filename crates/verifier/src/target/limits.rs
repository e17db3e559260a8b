//! The limits that every modelled kernel puts on a program.

/// Instructions that may be processed, over all paths.
pub(crate) const PROCESSED_INSNS: u32 = 1_000_000;
/// Paths that may wait to be explored.
pub(crate) const PENDING_PATHS: usize = 8192;
/// Frames on the call stack.
pub(crate) const FRAMES: usize = 8;
/// Bytes of stack in a frame, and along a call chain.
pub(crate) const STACK_BYTES: i32 = 512;
/// Eight-byte slots in a frame.
pub(crate) const STACK_SLOTS: usize = STACK_BYTES as usize / 8;
/// The exclusive bound on either part of a pointer's offset, which keeps their sum within 32 bits.
pub(crate) const POINTER_OFFSET: i64 = 1 << 29;
/// The furthest that a comparison with the packet's end can prove readable.
pub(crate) const PACKET_OFFSET: u64 = 0xffff;
/// Copies of one scalar that a comparison refines together.
pub(crate) const LINKED_SCALARS: usize = 6;
/// The greatest error number, whose negation a call may return.
pub(crate) const MAX_ERRNO: i32 = 4095;
