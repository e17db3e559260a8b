//! Helpers that send records to user space.

use std::sync::atomic::Ordering::Relaxed;

use super::allow_flags;
use super::bind::{Memory, Reserved};
use crate::context::Packet;
use crate::maps::ring::{Record, Ring};
use crate::maps::{RawMap, Storage};
use crate::span::Span;
use crate::{Errno, Run};

const WAKEUP_FLAGS: u64 = 3;
const INDEX: u64 = 0xffff_ffff;
const CURRENT_CPU: u64 = INDEX;
const PACKET_LENGTH: u64 = 0xf_ffff << 32;

fn ring(map: &RawMap) -> Option<&Ring> {
    if let Storage::Ring(ring) = &map.storage { Some(ring) } else { None }
}

pub fn ring_output(_: &Run, map: &RawMap, data: Memory, flags: u64) -> Result<(), Errno> {
    allow_flags(flags, WAKEUP_FLAGS)?;
    ring(map).and_then(|ring| ring.output([data, Span::EMPTY])).ok_or(Errno::EAGAIN)
}

pub fn reserve_record(map: &RawMap, size: u64) -> Option<Record<'_>> {
    ring(map)?.reserve(size)
}

pub fn ring_reserve(_: &Run, map: &RawMap, size: u64, flags: u64) -> Option<u64> {
    allow_flags(flags, 0).ok()?;
    reserve_record(map, size).map(|record| record.payload().address())
}

pub fn ring_submit(_: &Run, record: Reserved) {
    record.0.submit();
}

pub fn ring_discard(_: &Run, record: Reserved) {
    record.0.discard();
}

pub fn ring_query(_: &Run, map: &RawMap, what: u64) -> u64 {
    let Some(ring) = ring(map) else { return 0 };
    let (consumed, produced) = (ring.consumed().load(Relaxed), ring.produced().load(Relaxed));
    match what {
        0 => produced.saturating_sub(consumed),
        1 => ring.capacity(),
        2 => consumed,
        3 => produced,
        _ => 0,
    }
}

/// Every entry of the array counts as open.
fn send(map: &RawMap, index: u64, parts: [Span<'_>; 2]) -> Result<(), Errno> {
    let Storage::Perf(ring) = &map.storage else { return Err(Errno::EINVAL) };
    if index != CURRENT_CPU && index >= map.def.max_entries.into() {
        return Err(Errno::E2BIG);
    }
    ring.output(parts).ok_or(Errno::ENOSPC)
}

pub fn perf_event(_: &Run, _context: u64, map: &RawMap, flags: u64, data: Memory) -> Result<(), Errno> {
    allow_flags(flags, INDEX)?;
    send(map, flags, [data, Span::EMPTY])
}

pub fn perf_event_with_packet(
    _: &Run,
    packet: &Packet,
    map: &RawMap,
    flags: u64,
    data: Memory,
) -> Result<(), Errno> {
    allow_flags(flags, INDEX | PACKET_LENGTH)?;
    let sample = packet.data().get(0, (flags >> 32) as usize).ok_or(Errno::EFAULT)?;
    send(map, flags & INDEX, [data, sample])
}
