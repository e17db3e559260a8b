//! The aarch64 instructions that lead from a function to the trampoline.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::arch::{Entrance, Veneer};

/// The length of a switch.
pub const SWITCH_LEN: usize = 4;
/// The instruction in a switch.
pub type Switch = [u8; SWITCH_LEN];
/// A switch that is off.
pub const NOP: Switch = 0xd503_201f_u32.to_le_bytes();
/// `bti c`, which must stay a function's first instruction.
pub const LANDING_PAD: [u8; 4] = 0xd503_245f_u32.to_le_bytes();
/// How far from a function its stubs may lie. It leaves some of a branch's range for moved branches.
pub const REACH: usize = 120 << 20;
/// `udf`, for bytes that nothing should run.
pub const FILLER: u8 = 0;
/// The most that moved instructions take up in a stub.
pub const MAX_MOVED_LEN: usize = 24;

/// A branch placed at `from`, if it reaches.
pub(super) fn try_jump(from: usize, to: usize) -> Option<Switch> {
    let words = (to.wrapping_sub(from) as isize) >> 2;
    (-1 << 25..1 << 25).contains(&words).then(|| (0x1400_0000 | words as u32 & 0x03ff_ffff).to_le_bytes())
}

/// A branch placed at `from`.
pub fn jump(from: usize, to: usize) -> Switch {
    try_jump(from, to).expect("stubs are within reach")
}

/// A call in a switch would lose the link register, so no code can be shared between switches.
pub fn veneer(_: Entrance) -> Option<Veneer> {
    None
}

/// Code for one switch to jump to, which hands `key` to the trampoline.
pub fn thunk(key: usize, entrance: Entrance) -> Vec<u8> {
    // ldr x17, key; ldr x16, trampoline; br x16; udf
    let code = [0x5800_0091_u32, 0x5800_00b0, 0xd61f_0200, 0].map(u32::to_le_bytes);
    [code.as_flattened(), &key.to_le_bytes(), &entrance.address().to_le_bytes()].concat()
}

/// The NOPs that begin `code`, if they can hold a switch: their length, and whether they are one instruction.
pub fn leading_nops(code: &[u8]) -> Option<(usize, bool)> {
    code.starts_with(&NOP).then_some((SWITCH_LEN, true))
}

/// Whether `before`, the bytes between the previous symbol and `function`, end in the compiler's padding.
/// Alignment looks the same and may be run through, so only a function built for patching counts.
pub fn has_padding(before: &[u8], function: &[u8]) -> bool {
    before.ends_with(&NOP) && function.starts_with(&NOP)
}

/// Whether one store can replace a switch at `address`, as every other processor sees it.
pub fn is_atomic(address: usize) -> bool {
    address.is_multiple_of(4)
}

/// Replaces a switch in one store.
///
/// # Safety
/// `address` is writable, and the switch [`is_atomic`].
pub unsafe fn write_switch(address: usize, switch: Switch) {
    // SAFETY: the address is aligned and writable.
    unsafe { AtomicU32::from_ptr(address as *mut u32) }.store(u32::from_le_bytes(switch), Ordering::Release);
}

/// The target of the instruction that ends at `return_address`, if that is a direct call.
///
/// # Safety
/// The instruction before `return_address` is readable.
#[inline]
pub unsafe fn called_before(return_address: usize) -> Option<usize> {
    let at = return_address - SWITCH_LEN;
    // SAFETY: the caller's promise.
    let insn = unsafe { (at as *const u32).read() };
    (insn >> 26 == 0x25).then(|| at.wrapping_add_signed(((insn << 6) as i32 >> 4) as isize))
}
