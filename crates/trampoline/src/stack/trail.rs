//! The trail: a thread's last unwound stack, which the next trace joins rather than unwind it again.
//!
//! It gives what a shadow stack does, and changes no return address. A step from a plain frame depends only on
//! that frame's registers and on a word or two of the stack. The trail notes those, so from a frame that it has,
//! comparing the words proves that unwinding would find the same callers. Nothing need tell it of a return or a jump.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use super::plain::{Footprint, PlainRules, Word};
use super::unwind::{Registers, Step, Unwinder};
use crate::exits;

const CAPACITY: usize = 256;

/// Counts up when libraries come or go. Zero until one is seen to, and so if nobody watches them.
static LIBRARY_CHANGES: AtomicU64 = AtomicU64::new(0);

/// Ends every trail. Whoever calls this once must do so whenever the libraries change.
pub(crate) fn note_library_change() {
    LIBRARY_CHANGES.fetch_add(1, Ordering::Relaxed);
}

/// All zeroes is a valid, empty trail.
pub(super) struct Trail {
    len: Cell<usize>,
    /// Where the first frame ends.
    end: Cell<usize>,
    /// Whether that has no caller.
    is_whole: Cell<bool>,
    /// No frame from this position on has a caller that needs the frame pointer.
    frame_pointers_end: Cell<usize>,
    library_changes: Cell<u64>,
    /// The outermost first. Each is called by the one before it.
    frames: [Cell<Footprint>; CAPACITY],
    /// The frames of the present trace that it lacks, innermost first.
    fresh: [Cell<Footprint>; CAPACITY],
    rules: PlainRules,
}

impl Trail {
    /// Fills `addresses` from the frame in `registers` outwards, and returns how many there are.
    #[inline]
    pub fn trace(&self, unwinder: &Unwinder, mut registers: Registers, addresses: &mut [u64]) -> usize {
        self.heed_libraries();
        let (mut count, mut fresh, mut candidates) = (0, 0, &self.frames[..self.len.get()]);
        // Of a stack that is cut short, more is kept than is asked for: the next trace may begin further out.
        while count < addresses.len() + addresses.len() / 4 && registers.address() != 0 {
            while let [outer @ .., passed] = candidates
                && passed.get().stack_pointer < registers.stack_pointer()
            {
                candidates = outer;
            }
            if candidates.last().is_some_and(|frame| frame.get().is_at(&registers)) {
                match self.follow(unwinder, candidates, addresses.get_mut(count..).unwrap_or_default()) {
                    Ok(()) => {
                        self.extend(candidates.len(), fresh);
                        return addresses.len().min(count + candidates.len());
                    }
                    Err(astray) => candidates = &candidates[..astray],
                }
            }

            let address = registers.address();
            addresses.get_mut(count).into_iter().for_each(|place| *place = address as u64);
            let rule = self.rules.get(address).filter(|_| !registers.is_interrupted());
            if let Some((place, (footprint, caller))) =
                self.fresh.get(fresh).zip(rule.and_then(|rule| rule.step(unwinder, &registers)))
            {
                place.set(footprint);
                (count, fresh, registers) = (count + 1, fresh + 1, caller);
            } else if let Some(record) = exits::record_behind(address) {
                // A trail has no gaps, so it keeps only what lies beyond a frame that is not plain.
                (fresh, registers) = (0, Registers::of_record(record));
            } else if registers.is_interrupted() || rule.is_some() || !self.learn(unwinder, address) {
                count += 1;
                let Some(caller) = step_otherwise(unwinder, registers) else {
                    return addresses.len().min(count);
                };
                (fresh, registers) = (0, caller);
            }
        }
        self.len.set(0);
        compiler_fence(Ordering::SeqCst);
        self.end.set(registers.stack_pointer());
        self.is_whole.set(registers.address() == 0);
        self.extend(0, fresh);
        addresses.len().min(count)
    }

    #[inline]
    fn heed_libraries(&self) {
        let library_changes = LIBRARY_CHANGES.load(Ordering::Relaxed);
        if self.library_changes.get() != library_changes {
            self.len.set(0);
            self.rules.clear();
            self.library_changes.set(library_changes);
        }
    }

    /// Looks up the rule for a return address, and returns whether that is plain and will stay true.
    #[cold]
    fn learn(&self, unwinder: &Unwinder, address: usize) -> bool {
        let rule = unwinder.rule(address - 1);
        let lasting = rule.filter(|rule| self.library_changes.get() != 0 || !rule.may_be_unloaded());
        lasting.is_some_and(|rule| self.rules.insert(address, &rule))
    }

    /// Copies the addresses of `frames`, from the last. Fails with the position of one whose caller is another
    /// now, or is not known.
    #[inline(never)]
    fn follow(
        &self,
        unwinder: &Unwinder,
        frames: &[Cell<Footprint>],
        addresses: &mut [u64],
    ) -> Result<(), usize> {
        let is_enough = frames.len() >= addresses.len() || self.is_whole.get();
        let is_readable =
            |innermost: &Cell<Footprint>| unwinder.has_read(innermost.get().stack_pointer..self.end.get());
        if !is_enough || !frames.last().is_some_and(is_readable) {
            return Err(0);
        }
        // SAFETY: the frames follow one another up to the trail's end, and all of that is readable.
        let has_changed = |word: Word| unsafe { word.has_changed() };
        let mut rest = frames;
        for address in addresses {
            let [outer @ .., frame] = rest else { break };
            *address = frame.get().address as u64;
            if has_changed(frame.get().return_address) {
                return Err(outer.len());
            }
            rest = outer;
        }
        let misleads = |&position: &usize| {
            frames[position - 1].get().needs_frame_pointer()
                && has_changed(frames[position].get().saved_frame_pointer)
        };
        (rest.len().max(1)..frames.len().min(self.frame_pointers_end.get()))
            .find(misleads)
            .map_or(Ok(()), Err)
    }

    /// Keeps so many of its frames, and adds so many fresh ones.
    #[inline]
    fn extend(&self, mut kept: usize, fresh: usize) {
        // A signal handler may jump out of this, and must find the trail empty then.
        self.len.set(0);
        compiler_fence(Ordering::SeqCst);
        if kept + fresh > CAPACITY {
            let dropped = kept.min(kept + fresh - CAPACITY * 3 / 4);
            (dropped..kept)
                .for_each(|position| self.frames[position - dropped].set(self.frames[position].get()));
            kept -= dropped;
            self.is_whole.set(false);
        }
        let mut caller_needs_it =
            self.frames[..kept].last().is_some_and(|caller| caller.get().needs_frame_pointer());
        let mut frame_pointers_end = self.frame_pointers_end.get().min(kept);
        for (position, frame) in (kept..CAPACITY).zip(self.fresh[..fresh].iter().rev()) {
            let (place, frame) = (&self.frames[position], frame.get());
            place.set(frame);
            if std::mem::replace(&mut caller_needs_it, frame.needs_frame_pointer()) {
                place.update(Footprint::handing_on_frame_pointer);
                (caller_needs_it, frame_pointers_end) = (place.get().needs_frame_pointer(), position + 1);
            }
        }
        self.frame_pointers_end.set(frame_pointers_end);
        compiler_fence(Ordering::SeqCst);
        self.len.set(kept + fresh);
    }
}

#[cold]
fn step_otherwise(unwinder: &Unwinder, mut registers: Registers) -> Option<Registers> {
    matches!(unwinder.step(&mut registers), Step::Frame | Step::Trampoline(_)).then_some(registers)
}
