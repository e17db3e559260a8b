//! Stack traces copied from the trampoline's records.
//!
//! When a recorded call was made by the function of the record below it, its return address is all
//! that a trace needs. Otherwise there are frames in between, which cannot change while the call
//! lasts, so they are unwound once and kept.

use std::cell::Cell;

use super::unwind::{Registers, Step, Unwinder};
use crate::call::Moment;
use crate::record::{Record, RecordRef};
use crate::{arch, jumps};

const KEPT_FRAMES: usize = 12;
const NOT_KNOWN: u8 = u8::MAX;

/// The frames between a recorded call's caller and the next recorded call. All zeroes is a valid gap.
#[repr(C)]
pub(crate) struct Gap {
    next: Cell<RecordRef>,
    len: Cell<u8>,
    frames: [Cell<u64>; KEPT_FRAMES],
}

impl Gap {
    #[inline]
    pub fn forget(&self) {
        self.len.set(NOT_KNOWN);
    }
}

/// Whether `address` returns into the function that `record` is for.
#[inline]
fn returns_into(address: usize, record: &Record) -> bool {
    record.site.get().is_some_and(|site| site.extent.contains(&address.wrapping_sub(1)))
}

/// Fills `frames` with return addresses, and returns how many.
pub(super) fn trace(moment: &Moment<'_>, frames: &mut [u64]) -> Option<usize> {
    let (thread, frame) = (moment.section.thread, moment.frame);
    let below = moment.below()?;
    if !jumps::are_watched() || !thread.shadow.is_complete() {
        return None;
    }
    let (mut count, mut next) = (0, Some(below));
    if frame.return_address != arch::exit_point() && !frames.is_empty() {
        frames[0] = frame.return_address as u64;
        count = 1;
        if !returns_into(frame.return_address, below) {
            (count, next) = unwind_gap(&thread.unwinder, Registers::of_caller(frame), frames, count);
        }
    }
    while let Some(record) = next.filter(|_| count < frames.len()) {
        frames[count] = record.caller_address.get() as u64;
        (count, next) = match record.gap.len.get() {
            0 => (count + 1, record.gap.next.get()),
            _ => cross_gap(&thread.unwinder, record, frames, count + 1),
        };
    }
    Some(count)
}

/// Appends the frames between `record`'s caller and the next record. Returns the new count and that record.
fn cross_gap(
    unwinder: &Unwinder,
    record: &'static Record,
    frames: &mut [u64],
    count: usize,
) -> (usize, RecordRef) {
    let gap = &record.gap;
    if let Some(kept) = gap.frames.get(..gap.len.get().into()) {
        let copied = frames[count..].iter_mut().zip(kept).map(|(frame, kept)| *frame = kept.get()).count();
        return (count + copied, gap.next.get());
    }
    let (end, next) = match record.first_of_tail_calls().parent() {
        Some(parent) if returns_into(record.caller_address.get(), parent) => (count, Some(parent)),
        _ => unwind_gap(unwinder, Registers::of_record(record), frames, count),
    };
    if end < frames.len() && end - count <= KEPT_FRAMES {
        gap.frames.iter().zip(&frames[count..end]).for_each(|(kept, &frame)| kept.set(frame));
        gap.next.set(next);
        gap.len.set((end - count) as u8);
    }
    (end, next)
}

/// Appends the callers of the frame in `registers`, up to the next recorded call.
fn unwind_gap(
    unwinder: &Unwinder,
    mut registers: Registers,
    frames: &mut [u64],
    mut count: usize,
) -> (usize, RecordRef) {
    while count < frames.len() {
        match unwinder.step(&mut registers) {
            Step::Frame if registers.address() == arch::exit_point() => {}
            Step::Frame => {
                frames[count] = registers.address() as u64;
                count += 1;
            }
            Step::Trampoline(record) => return (count, Some(record)),
            Step::End | Step::Unknown => break,
        }
    }
    (count, None)
}
