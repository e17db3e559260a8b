//! A queue of records that many write without a lock: ring buffers, perf events and printed lines.
//!
//! A record that would wrap runs on into a second half instead, so each is contiguous. The reader
//! zeroes what it takes, so a header that has not been written yet reads as unfinished.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use crate::lock;
use crate::pages::{Allocator, Block};
use crate::span::Span;

/// Before each record: its length and state, padded as in the kernel.
pub(crate) const HEADER_BYTES: usize = 8;
const FINISHED: u32 = 1 << 31;
const DISCARDED: u32 = 1 << 30;
const LENGTH: u32 = DISCARDED - 1;

pub(crate) struct Ring {
    state: Block,
    data: Block,
    capacity: u64,
}

/// A reserved record, with its header.
#[derive(Clone, Copy)]
pub(crate) struct Record<'a>(pub Span<'a>);

impl<'a> Record<'a> {
    /// The header alone, which is enough to finish a record.
    ///
    /// # Safety
    /// `payload` is the address of a reserved record's payload.
    pub unsafe fn before(payload: u64) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Span::new(payload - HEADER_BYTES as u64, HEADER_BYTES) })
    }

    pub fn payload(self) -> Span<'a> {
        self.0.skip(HEADER_BYTES)
    }

    pub fn submit(self) {
        self.0.atomic_u32(0).fetch_or(FINISHED, Release);
    }

    pub fn discard(self) {
        self.0.atomic_u32(0).fetch_or(FINISHED | DISCARDED, Release);
    }
}

fn footprint(len: u32) -> u64 {
    (u64::from(len) + HEADER_BYTES as u64).next_multiple_of(8)
}

impl Ring {
    pub fn new(memory: &mut Allocator, capacity: u32) -> Result<Self, String> {
        if !capacity.is_power_of_two() || capacity < 4096 {
            return Err(format!("its size, {capacity}, is not a power of two of at least 4096"));
        }
        Ok(Self {
            state: memory.block(2, 64)?,
            data: memory.block(2, capacity.into())?,
            capacity: capacity.into(),
        })
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    pub fn produced(&self) -> &AtomicU64 {
        self.state.atomic_u64(0)
    }

    /// How many records found no room.
    pub fn dropped(&self) -> &AtomicU64 {
        self.state.atomic_u64(8)
    }

    pub fn consumed(&self) -> &AtomicU64 {
        self.state.atomic_u64(64)
    }

    fn at(&self, position: u64) -> Span<'_> {
        self.data.skip((position & (self.capacity - 1)) as usize)
    }

    pub fn reserve(&self, len: u64) -> Option<Record<'_>> {
        let claim = |len| {
            self.produced().fetch_update(AcqRel, Acquire, |start| {
                let end = start + footprint(len);
                (end.saturating_sub(self.consumed().load(Acquire)) < self.capacity).then_some(end)
            })
        };
        let len = u32::try_from(len).ok().filter(|&len| len <= LENGTH);
        let Some((len, Ok(start))) = len.map(|len| (len, claim(len))) else {
            self.dropped().fetch_add(1, Relaxed);
            return None;
        };
        let record = self.at(start).part(0, HEADER_BYTES + len as usize);
        record.atomic_u32(0).store(len, Relaxed);
        Some(Record(record))
    }

    /// Writes one record made of `parts`, if there is room.
    pub fn output(&self, parts: [Span<'_>; 2]) -> Option<()> {
        let record = self.reserve((parts[0].len() + parts[1].len()) as u64)?;
        record.payload().copy_from(parts[0]);
        record.payload().skip(parts[0].len()).copy_from(parts[1]);
        record.submit();
        Some(())
    }

    /// Takes the oldest record if it is finished.
    pub fn take(&self) -> Option<Vec<u8>> {
        let _reader = lock::hold(self.state.atomic_u32(72)).ok()?;
        loop {
            let position = self.consumed().load(Relaxed);
            let header = self.at(position).atomic_u32(0).load(Acquire);
            if header & FINISHED == 0 {
                return None;
            }
            let record = self.at(position).get(0, footprint(header & LENGTH) as usize)?;
            let payload = record.part(HEADER_BYTES, (header & LENGTH) as usize);
            let taken = (header & DISCARDED == 0).then(|| payload.to_vec());
            record.zero();
            self.consumed().store(position + record.len() as u64, Release);
            if taken.is_some() {
                return taken;
            }
        }
    }

    /// The rest of the unfinished record that `address` is in.
    pub fn record_from(&self, address: u64) -> Option<Span<'_>> {
        self.data.starting_at(address)?;
        let mut position = self.consumed().load(Acquire);
        while position < self.produced().load(Acquire) {
            let header = self.at(position).atomic_u32(0).load(Acquire);
            let payload = self.at(position).get(HEADER_BYTES, (header & LENGTH) as usize)?;
            if let Some(rest) = payload.starting_at(address) {
                return (header & FINISHED == 0).then_some(rest);
            }
            position += footprint(header & LENGTH);
        }
        None
    }
}
