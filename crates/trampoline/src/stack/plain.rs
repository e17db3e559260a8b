//! Plain frames, which nearly all compiled functions have: their rules are short, and a step is a load or three.

use std::cell::Cell;

use super::rules::{Base, Place, Rule};
use super::unwind::{Registers, Unwinder};
use crate::arch;

const CACHE_LEN: usize = 1024;

/// The rule of a frame that ends at an offset from the stack or frame pointer, and saves registers just below
/// that end. Their places are in bytes below it, and zero for one that it leaves alone.
#[derive(Clone, Copy, Default)]
pub(super) struct PlainRule {
    end: u32,
    ends_by_frame_pointer: bool,
    /// Zero if the frame is the outermost.
    return_address: u16,
    frame_pointer: u16,
    keep: u16,
    /// The greatest of those three.
    lowest: u16,
}

/// A word of the stack, as it was.
#[derive(Clone, Copy)]
pub(super) struct Word {
    address: usize,
    value: usize,
}

/// A frame, and what the step to its caller has read. All of that lies in the frame.
#[derive(Clone, Copy)]
pub(super) struct Footprint {
    pub address: usize,
    pub stack_pointer: usize,
    frame_pointer: usize,
    /// All ones if the frame pointer matters, to this frame or to a caller that inherits it. Often it is just a
    /// variable. A whole word, since copying a struct's padding stalls.
    frame_pointer_mask: usize,
    pub return_address: Word,
    pub saved_frame_pointer: Word,
}

/// Rules by return address. All zeroes is a valid, empty cache.
pub(super) struct PlainRules([Cell<(usize, PlainRule)>; CACHE_LEN]);

impl PlainRules {
    #[inline]
    fn slot(&self, address: usize) -> &Cell<(usize, PlainRule)> {
        &self.0[address.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (usize::BITS - CACHE_LEN.ilog2())]
    }

    #[inline]
    pub fn get(&self, address: usize) -> Option<PlainRule> {
        let (cached, rule) = self.slot(address).get();
        (cached == address).then_some(rule)
    }

    /// Keeps `rule`, if it is plain.
    pub fn insert(&self, address: usize, rule: &Rule) -> bool {
        PlainRule::of(rule).map(|plain| self.slot(address).set((address, plain))).is_some()
    }

    pub fn clear(&self) {
        self.0.iter().for_each(|slot| slot.set(Default::default()));
    }
}

impl PlainRule {
    fn of(rule: &Rule) -> Option<Self> {
        if rule.return_address.base == Base::Nothing {
            return Some(Self::default());
        }
        let saved = |place: Place| {
            let below = u16::try_from(place.offset.checked_neg()?).ok()?;
            (place.base == Base::Cfa && place.load && below > 0 && below % 8 == 0).then_some(below)
        };
        let saved_or_same = |place, base| if place == Place::same(base) { Some(0) } else { saved(place) };
        let is_usual = !rule.is_signal_frame
            && matches!(rule.cfa, Place { base: Base::StackPointer | Base::FramePointer, load: false, .. })
            && rule.stack_pointer == Place::same(Base::Cfa);
        let return_address = saved(rule.return_address)?;
        let frame_pointer = saved_or_same(rule.frame_pointer, Base::FramePointer)?;
        let keep = saved_or_same(rule.keep, Base::Keep)?;
        Some(Self {
            end: u32::try_from(rule.cfa.offset).ok().filter(|_| is_usual)?,
            ends_by_frame_pointer: rule.cfa.base == Base::FramePointer,
            return_address,
            frame_pointer,
            keep,
            lowest: return_address.max(frame_pointer).max(keep),
        })
    }

    /// The step from `frame`, and its caller, whose address is zero if there is none. Fails unless the frame has
    /// been found readable.
    #[inline(always)]
    pub fn step(self, unwinder: &Unwinder, frame: &Registers) -> Option<(Footprint, Registers)> {
        let (stack_pointer, frame_pointer) = (frame.stack_pointer(), frame.frame_pointer());
        let base = if self.ends_by_frame_pointer { frame_pointer } else { stack_pointer };
        let end = base.wrapping_add(self.end as usize);
        let has_room = end.checked_sub(stack_pointer).is_some_and(|len| len >= self.lowest.into());
        if !(has_room && end % 8 == 0 && unwinder.has_read(stack_pointer..end)) {
            return None;
        }
        let word = |below: u16| {
            let address = if below == 0 { Word::unread().address } else { end - usize::from(below) };
            // SAFETY: the word is aligned, and in the frame or a static.
            Word { address, value: unsafe { (address as *const usize).read_volatile() } }
        };
        let (return_address, saved_frame_pointer) = (word(self.return_address), word(self.frame_pointer));
        let caller = Registers::new(
            arch::strip_signature(return_address.value),
            end,
            if self.frame_pointer == 0 { frame_pointer } else { saved_frame_pointer.value },
            if self.keep == 0 { frame.keep() } else { word(self.keep).value },
        );
        let footprint = Footprint {
            address: frame.address(),
            stack_pointer,
            frame_pointer,
            frame_pointer_mask: if self.ends_by_frame_pointer { usize::MAX } else { 0 },
            return_address,
            saved_frame_pointer,
        };
        Some((footprint, caller))
    }
}

impl Word {
    /// Stands for a word that does not matter. It never changes, so comparing it takes no branch.
    #[inline]
    fn unread() -> Self {
        static ZERO: usize = 0;
        Self { address: (&raw const ZERO).expose_provenance(), value: 0 }
    }

    /// # Safety
    /// Its frame is readable.
    #[inline]
    pub unsafe fn has_changed(self) -> bool {
        // SAFETY: the word is aligned, and in the frame or a static.
        unsafe { (self.address as *const usize).read_volatile() != self.value }
    }
}

impl Footprint {
    #[inline]
    pub fn is_at(&self, registers: &Registers) -> bool {
        (self.address, self.stack_pointer) == (registers.address(), registers.stack_pointer())
            && (self.frame_pointer ^ registers.frame_pointer()) & self.frame_pointer_mask == 0
            && !registers.is_interrupted()
    }

    #[inline]
    pub fn needs_frame_pointer(&self) -> bool {
        self.frame_pointer_mask != 0
    }

    /// The same, under a caller that needs the frame pointer.
    #[inline]
    pub fn handing_on_frame_pointer(mut self) -> Self {
        if self.saved_frame_pointer.address == Word::unread().address {
            self.frame_pointer_mask = usize::MAX;
        }
        self
    }
}
