//! Loads, stores and atomics at the addresses that a program computes.
//!
//! Every function here needs `size` bytes at `address` to be the program's to use in that way.

use std::ptr::with_exposed_provenance_mut as pointer;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, fence};

use bpfv_isa::{AtomicOp, Size, Width};
use bpfv_runtime::code::ArrayLayout;

use crate::arith;

#[inline(always)]
pub unsafe fn load(size: Size, address: u64) -> u64 {
    let address = address as usize;
    // SAFETY: see the top of the file.
    unsafe {
        match size {
            Size::B => pointer::<u8>(address).read().into(),
            Size::H => pointer::<u16>(address).read_unaligned().into(),
            Size::W => pointer::<u32>(address).read_unaligned().into(),
            Size::DW => pointer::<u64>(address).read_unaligned(),
        }
    }
}

#[inline(always)]
pub unsafe fn store(size: Size, address: u64, value: u64) {
    let address = address as usize;
    // SAFETY: see the top of the file.
    unsafe {
        match size {
            Size::B => pointer::<u8>(address).write(value as u8),
            Size::H => pointer::<u16>(address).write_unaligned(value as u16),
            Size::W => pointer::<u32>(address).write_unaligned(value as u32),
            Size::DW => pointer::<u64>(address).write_unaligned(value),
        }
    }
}

pub unsafe fn load_acquire(size: Size, address: u64) -> u64 {
    // SAFETY: see the top of the file.
    let value = unsafe { load(size, address) };
    fence(Acquire);
    value
}

pub unsafe fn store_release(size: Size, address: u64, value: u64) {
    fence(Release);
    // SAFETY: see the top of the file.
    unsafe { store(size, address, value) }
}

/// Returns the old value. `expected` is for `cmpxchg`.
#[inline]
pub unsafe fn atomic(size: Size, op: AtomicOp, address: u64, value: u64, expected: u64) -> u64 {
    let new = |old| match op.alu() {
        Some(alu) => Some(arith::alu(Width::W64, alu, old, value)),
        None => (op == AtomicOp::Xchg || old == arith::truncate(size, expected)).then_some(value),
    };
    let is_add = op.alu() == AtomicOp::Add.alu();
    // SAFETY: see the top of the file; the atomic types are used only at aligned addresses.
    unsafe {
        match (size, address % u64::from(size.bytes())) {
            (Size::DW, 0) => {
                let word = AtomicU64::from_ptr(pointer(address as usize));
                let old = if is_add {
                    Ok(word.fetch_add(value, SeqCst))
                } else {
                    word.fetch_update(SeqCst, SeqCst, new)
                };
                old.unwrap_or_else(|old| old)
            }
            (Size::W, 0) => {
                let word = AtomicU32::from_ptr(pointer(address as usize));
                let old = word.fetch_update(SeqCst, SeqCst, |old| new(old.into()).map(|new| new as u32));
                old.unwrap_or_else(|old| old).into()
            }
            // The verifier does not know how a global function's argument is aligned.
            _ => {
                let old = load(size, address);
                store(size, address, new(old).unwrap_or(old));
                old
            }
        }
    }
}

/// The big-endian number at `at` in a packet of `len` bytes, if it is inside. Needs the packet to be readable.
#[inline(always)]
pub unsafe fn packet(size: Size, start: u64, len: u64, at: u32) -> Option<u64> {
    let inside = u64::from(at) + u64::from(size.bytes()) <= len;
    // SAFETY: the number is inside the packet.
    inside.then(|| arith::swap(size, unsafe { load(size, start + u64::from(at)) }))
}

#[inline(always)]
pub fn array_value(layout: &ArrayLayout, index: u64, cpu: u32) -> u64 {
    let offset = u64::from(cpu) * layout.cpu_stride + index * u64::from(layout.stride);
    if index < layout.entries.into() { layout.base + offset } else { 0 }
}
