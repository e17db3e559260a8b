//! Dynamic pointers: sixteen bytes on the program's stack that only helpers can read or write.

use super::bind::{Bytes, Memory, Param, Registers};
use super::{allow_flags, output};
use crate::context::Packet;
use crate::maps::RawMap;
use crate::maps::ring::Record;
use crate::span::Span;
use crate::{Errno, Run};

const MAX_SIZE: u32 = (1 << 24) - 1;
// Flags, above the size.
const READ_ONLY: u32 = 1 << 31;
const PACKET: u32 = 1 << 30;
const SKB: u32 = 1 << 29;

/// Where a helper builds one.
type Room = Bytes<16>;

/// The address of some memory or of a [`Packet`], the size and flags, and an offset. All zeros is null.
pub struct Dynptr(Memory);

impl Param for Dynptr {
    unsafe fn take(registers: &mut Registers) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Room::take(registers) }.0)
    }
}

impl Dynptr {
    fn target(&self) -> Option<u64> {
        Some(self.0.u64(0)).filter(|&address| address != 0)
    }

    fn has(&self, flag: u32) -> bool {
        self.0.u32(8) & flag != 0
    }

    fn size(&self) -> u32 {
        self.0.u32(8) & MAX_SIZE
    }

    fn part(&self, offset: u32, len: usize) -> Result<Memory, Errno> {
        let target = self.target().ok_or(Errno::EINVAL)?;
        if u64::from(offset) + len as u64 > self.size().into() {
            return Err(Errno::E2BIG);
        }
        let start = self.0.u32(12) as usize + offset as usize;
        if !self.has(PACKET) {
            // SAFETY: `fill` was given at least these bytes, and the verifier ends a dynptr with its memory.
            return Ok(unsafe { Span::new(target + start as u64, len) });
        }
        // SAFETY: `fill` was given the run's packet.
        let packet: &'static Packet = unsafe { &*std::ptr::with_exposed_provenance(target as usize) };
        packet.data().get(start, len).ok_or(if self.has(SKB) { Errno::EFAULT } else { Errno::EINVAL })
    }

    fn writable_part(&self, offset: u32, len: usize) -> Result<Memory, Errno> {
        if self.has(READ_ONLY) { Err(Errno::EINVAL) } else { self.part(offset, len) }
    }

    fn finish(self, finish: fn(Record<'static>)) {
        // SAFETY: the verifier checked that `reserve` made it.
        self.target().map(|payload| unsafe { Record::before(payload) }).map(finish);
        self.0.zero();
    }
}

/// Builds a dynptr with these flags to what `target` gives, or a null one if that fails.
fn fill(
    room: Room,
    size: usize,
    flags: u32,
    target: impl FnOnce() -> Result<u64, Errno>,
) -> Result<(), Errno> {
    room.0.zero();
    let size = u32::try_from(size).ok().filter(|&size| size <= MAX_SIZE).ok_or(Errno::E2BIG)?;
    room.0.write(0, &target()?.to_le_bytes());
    room.0.write(8, &(size | flags).to_le_bytes());
    Ok(())
}

pub fn from_memory(_: &Run, memory: Memory, flags: u64, room: Room) -> Result<(), Errno> {
    fill(room, memory.len(), 0, || allow_flags(flags, 0).map(|()| memory.address()))
}

fn from_packet(packet: &Packet, flags: u64, room: Room, kind: u32) -> Result<(), Errno> {
    let address = std::ptr::from_ref(packet).expose_provenance() as u64;
    fill(room, packet.data().len(), kind, || allow_flags(flags, 0).map(|()| address))
}

pub fn from_xdp(_: &Run, packet: &Packet, flags: u64, room: Room) -> Result<(), Errno> {
    from_packet(packet, flags, room, PACKET)
}

pub fn from_skb(_: &Run, packet: &Packet, flags: u64, room: Room) -> Result<(), Errno> {
    from_packet(packet, flags, room, PACKET | SKB)
}

pub fn from_read_only_skb(_: &Run, packet: &Packet, flags: u64, room: Room) -> Result<(), Errno> {
    from_packet(packet, flags, room, PACKET | SKB | READ_ONLY)
}

pub fn reserve(_: &Run, map: &RawMap, size: u32, flags: u64, room: Room) -> Result<(), Errno> {
    fill(room, size as usize, 0, || {
        allow_flags(flags, 0)?;
        Ok(output::reserve_record(map, size.into()).ok_or(Errno::EINVAL)?.payload().address())
    })
}

pub fn submit(_: &Run, dynptr: Dynptr) {
    dynptr.finish(Record::submit);
}

pub fn discard(_: &Run, dynptr: Dynptr) {
    dynptr.finish(Record::discard);
}

pub fn read(_: &Run, into: Memory, dynptr: Dynptr, offset: u32, flags: u64) -> Result<(), Errno> {
    allow_flags(flags, 0)?;
    dynptr.part(offset, into.len()).map(|part| into.copy_from(part))
}

pub fn write(_: &Run, dynptr: Dynptr, offset: u32, from: Memory, flags: u64) -> Result<(), Errno> {
    let part = dynptr.writable_part(offset, from.len())?;
    allow_flags(flags, if dynptr.has(SKB) { super::skb::STORE_FLAGS } else { 0 })?;
    part.copy_from(from);
    Ok(())
}

pub fn data(_: &Run, dynptr: Dynptr, offset: u32, len: u64) -> Option<u64> {
    let len = u32::try_from(len).ok().filter(|_| !dynptr.has(PACKET))?;
    dynptr.writable_part(offset, len as usize).ok().map(Span::address)
}

/// A packet is always in one piece, so the spare buffer is never needed.
pub fn slice(_: &Run, dynptr: Dynptr, offset: u32, _spare: u64, len: u32) -> Option<u64> {
    dynptr.part(offset, len as usize).ok().map(Span::address)
}

pub fn writable_slice(_: &Run, dynptr: Dynptr, offset: u32, _spare: u64, len: u32) -> Option<u64> {
    dynptr.writable_part(offset, len as usize).ok().map(Span::address)
}

pub fn size(_: &Run, dynptr: Dynptr) -> Result<u32, Errno> {
    dynptr.target().map(|_| dynptr.size()).ok_or(Errno::EINVAL)
}

pub fn adjust(_: &Run, dynptr: Dynptr, start: u32, end: u32) -> Result<(), Errno> {
    dynptr.target().filter(|_| start <= end).ok_or(Errno::EINVAL)?;
    if end > dynptr.size() {
        return Err(Errno::ERANGE);
    }
    dynptr.0.write(8, &(dynptr.0.u32(8) & !MAX_SIZE | (end - start)).to_le_bytes());
    dynptr.0.write(12, &(dynptr.0.u32(12) + start).to_le_bytes());
    Ok(())
}

pub fn clone(_: &Run, dynptr: Dynptr, room: Room) -> Result<(), Errno> {
    room.0.copy_from(dynptr.0);
    dynptr.target().map(drop).ok_or(Errno::EINVAL)
}

pub fn is_null(_: &Run, dynptr: Dynptr) -> u32 {
    dynptr.target().is_none().into()
}

pub fn is_read_only(_: &Run, dynptr: Dynptr) -> u32 {
    dynptr.has(READ_ONLY).into()
}
