//! Helpers that read, write and resize an XDP packet.

use super::bind::Memory;
use crate::context::xdp::RESERVED_BYTES;
use crate::context::{ETHERNET_HEADER, Packet};
use crate::span::Span;
use crate::{Errno, Run};

const MAX_METADATA_BYTES: usize = 255;

/// `place` moved by `delta`, if that is in `range`.
fn moved(place: usize, delta: i32, range: std::ops::RangeInclusive<usize>) -> Result<usize, Errno> {
    place.checked_add_signed(delta as isize).filter(|new| range.contains(new)).ok_or(Errno::EINVAL)
}

pub fn adjust_head(_: &Run, packet: &Packet, delta: i32) -> Result<(), Errno> {
    let [meta, start, end] = packet.bounds();
    let metadata = packet.buffer().part(meta, start - meta);
    let start = moved(start, delta, RESERVED_BYTES + metadata.len()..=end - ETHERNET_HEADER)?;
    packet.buffer().skip(start - metadata.len()).copy_from(metadata);
    packet.set_bounds(start - metadata.len(), start, end);
    Ok(())
}

pub fn adjust_tail(_: &Run, packet: &Packet, delta: i32) -> Result<(), Errno> {
    let [meta, start, old_end] = packet.bounds();
    let end = moved(old_end, delta, start + ETHERNET_HEADER..=packet.buffer().len())?;
    packet.buffer().part(old_end, end.saturating_sub(old_end)).zero();
    packet.set_bounds(meta, start, end);
    Ok(())
}

pub fn adjust_meta(_: &Run, packet: &Packet, delta: i32) -> Result<(), Errno> {
    let [meta, start, end] = packet.bounds();
    let meta = moved(meta, delta, RESERVED_BYTES..=start)?;
    if !(start - meta).is_multiple_of(4) || start - meta > MAX_METADATA_BYTES {
        return Err(Errno::EACCES);
    }
    packet.set_bounds(meta, start, end);
    Ok(())
}

pub fn len(_: &Run, packet: &Packet) -> u64 {
    packet.data().len() as u64
}

fn part(packet: &Packet, offset: u32, len: usize) -> Result<Span<'_>, Errno> {
    if offset > 0xffff || len > 0xffff {
        return Err(Errno::EFAULT);
    }
    packet.data().get(offset as usize, len).ok_or(Errno::EINVAL)
}

pub fn load_bytes(_: &Run, packet: &Packet, offset: u32, into: Memory) -> Result<(), Errno> {
    part(packet, offset, into.len()).map(|part| into.copy_from(part))
}

pub fn store_bytes(_: &Run, packet: &Packet, offset: u32, from: Memory) -> Result<(), Errno> {
    part(packet, offset, from.len()).map(|part| part.copy_from(from))
}
