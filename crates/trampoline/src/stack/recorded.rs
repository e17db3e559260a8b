//! Stack traces copied from the trampoline's records.
//!
//! When a recorded call was made by the function of the record below it, its return address is all
//! that a trace needs. Otherwise there are frames in between, which cannot change while the call
//! lasts, so they are unwound once and kept.

use std::cell::Cell;

use super::unwind::{Registers, Step, Unwinder};
use crate::call::Moment;
use crate::record::{Record, RecordRef};
use crate::{exits, watch};

const KEPT_FRAMES: usize = 12;
const TOO_LONG: u8 = u8::MAX - 1;

/// The frames between a recorded call's caller and an outer recorded call, `next`. All zeroes is a valid gap.
#[repr(C)]
pub(crate) struct Gap {
    next: Cell<RecordRef>,
    pub len: Cell<u8>,
    frames: [Cell<u64>; KEPT_FRAMES],
}

impl Gap {
    pub const NOT_KNOWN: u8 = u8::MAX;

    #[inline]
    pub fn forget(&self) {
        self.len.set(Self::NOT_KNOWN);
    }

    #[inline]
    fn kept(&self) -> Option<&[Cell<u64>]> {
        self.frames.get(..self.len.get().into())
    }

    /// Replaces the frames from `start` on.
    #[inline]
    fn set(&self, start: usize, frames: impl IntoIterator<Item = u64>, next: RecordRef) {
        let added = self.frames[start..].iter().zip(frames).map(|(kept, frame)| kept.set(frame)).count();
        self.len.set((start + added) as u8);
        self.next.set(next);
    }
}

/// Whether `address` returns into the function that `record` is for.
#[inline]
fn returns_into(address: usize, record: &Record) -> bool {
    record.site.get().is_some_and(|site| site.extent.contains(&address.wrapping_sub(1)))
}

/// Fills `frames` with return addresses, and returns how many.
#[inline]
pub(super) fn trace(moment: &Moment<'_>, frames: &mut [u64]) -> Option<usize> {
    let below = moment.below()?;
    let is_exact = watch::are_jumps_watched() && moment.section.thread.shadow.is_complete();
    is_exact.then(|| copy_chain(moment, below, frames))
}

fn copy_chain(moment: &Moment<'_>, below: &'static Record, frames: &mut [u64]) -> usize {
    let (thread, frame) = (moment.section.thread, moment.frame);
    let (mut count, mut next) = (0, Some(below));
    if !exits::contains(frame.return_address) && !frames.is_empty() {
        frames[0] = frame.return_address as u64;
        count = 1;
        if !returns_into(frame.return_address, below) {
            (count, next) = unwind_gap(&thread.unwinder, Registers::of_caller(frame), frames, count);
        }
    }
    while let (Some(record), Some(place)) = (next, frames.get_mut(count)) {
        *place = record.caller_address.get() as u64;
        count += 1;
        let gap = &record.gap;
        if gap.len.get() == Gap::NOT_KNOWN {
            learn_gap(&thread.unwinder, record, KEPT_FRAMES);
        }
        (count, next) = match gap.kept() {
            Some(kept) => {
                let copied =
                    frames[count..].iter_mut().zip(kept).map(|(frame, kept)| *frame = kept.get()).count();
                (count + copied, gap.next.get())
            }
            None => unwind_gap(&thread.unwinder, Registers::of_record(record), frames, count),
        };
    }
    count
}

/// Finds the frames that follow `record`'s caller. While there is room it takes over those of up to
/// `ahead` further records too, so that a trace need not wait for a pointer at every frame.
#[inline(never)]
fn learn_gap(unwinder: &Unwinder, record: &'static Record, ahead: usize) {
    let gap = &record.gap;
    match record.first_of_tail_calls().parent() {
        Some(parent) if returns_into(record.caller_address.get(), parent) => gap.set(0, [], Some(parent)),
        _ => {
            let mut frames = [0; KEPT_FRAMES + 1];
            let (len, next) = unwind_gap(unwinder, Registers::of_record(record), &mut frames, 0);
            if len > KEPT_FRAMES {
                return gap.len.set(TOO_LONG);
            }
            gap.set(0, frames.into_iter().take(len), next);
        }
    }
    let (len, Some(next)) = (usize::from(gap.len.get()), gap.next.get()) else { return };
    if next.gap.len.get() == Gap::NOT_KNOWN && ahead > 1 {
        learn_gap(unwinder, next, ahead - 1);
    }
    if let Some(kept) = next.gap.kept().filter(|kept| len + kept.len() < KEPT_FRAMES) {
        let frames = std::iter::once(next.caller_address.get() as u64).chain(kept.iter().map(Cell::get));
        gap.set(len, frames, next.gap.next.get());
    }
}

/// Appends the callers of the frame in `registers`, up to the next recorded call.
#[inline(never)]
fn unwind_gap(
    unwinder: &Unwinder,
    mut registers: Registers,
    frames: &mut [u64],
    mut count: usize,
) -> (usize, RecordRef) {
    while count < frames.len() {
        match unwinder.step(&mut registers) {
            Step::Frame if exits::contains(registers.address()) => {}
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
