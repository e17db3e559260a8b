//! One frame's stack.

use std::mem::swap;

use super::{Byte, ByteSet, Pool, Slot, SlotIdx, ValueId, slots_in};
use crate::target::capacity::STACK_SLOTS;
use crate::target::{Feature, Target};

/// The mask of so many slots, for every number that a depth can hold.
static FIRST_SLOTS: [u64; 256] = {
    let (mut masks, mut count) = ([u64::MAX; 256], 0);
    while count < STACK_SLOTS {
        masks[count] = (1 << count) - 1;
        count += 1;
    }
    masks
};

/// The source of [stamps](Stack::seal).
#[derive(Default)]
pub(crate) struct Stamps(u32);

impl Stamps {
    /// Whether enough are left for any search.
    pub fn has_plenty(&self) -> bool {
        self.0 < u32::MAX / 2
    }
}

const UNSEALED: u32 = 0;

#[derive(Clone, Debug)]
pub(crate) struct Stack {
    /// Stacks that have the same stamp hold the same. Any change takes it off.
    stamp: u32,
    /// How many slots have been touched. The others are invalid, and a copy leaves them out.
    depth: u8,
    /// The slots that hold a spilled register.
    spills: u64,
    /// The slots whose value has an id or carries a reference.
    with_ids: u64,
    /// The slots whose lower half, and those whose upper half, [`Stack::erase_dead`] may not have dealt with.
    unerased: [u64; 2],
    slots: [Slot; STACK_SLOTS],
}

impl Stack {
    pub const EMPTY: Stack = Stack {
        stamp: UNSEALED,
        depth: 0,
        spills: 0,
        with_ids: 0,
        unerased: [u64::MAX; 2],
        slots: [Slot::INVALID; STACK_SLOTS],
    };

    #[inline]
    pub(super) fn clear(&mut self) {
        self.slots[..usize::from(self.depth).min(STACK_SLOTS)].fill(Slot::INVALID);
        (self.stamp, self.depth, self.spills, self.with_ids) = (UNSEALED, 0, 0, 0);
        self.forget_erasures();
    }

    /// Gives it a stamp, so that it need not be copied to, or compared with, a stack that is still as this one is now.
    #[inline(always)]
    pub fn seal(&mut self, stamps: &mut Stamps) {
        if self.stamp == UNSEALED {
            stamps.0 += 1;
            self.stamp = stamps.0;
        }
    }

    #[inline(always)]
    pub fn is_copy_of(&self, other: &Stack) -> bool {
        self.stamp == other.stamp && self.stamp != UNSEALED
    }

    #[inline(always)]
    pub(super) fn copy_from(&mut self, other: &Stack) {
        if !self.is_copy_of(other) {
            let used = usize::from(self.depth.max(other.depth));
            (self.stamp, self.depth) = (other.stamp, other.depth);
            (self.spills, self.with_ids, self.unerased) = (other.spills, other.with_ids, other.unerased);
            self.slots[..used].copy_from_slice(&other.slots[..used]);
        }
    }

    #[inline(always)]
    pub(super) fn swap(&mut self, other: &mut Stack) {
        let used = usize::from(self.depth.max(other.depth));
        self.slots[..used].swap_with_slice(&mut other.slots[..used]);
        swap(&mut self.stamp, &mut other.stamp);
        swap(&mut self.depth, &mut other.depth);
        swap(&mut self.spills, &mut other.spills);
        swap(&mut self.with_ids, &mut other.with_ids);
        swap(&mut self.unerased, &mut other.unerased);
    }

    #[inline]
    pub fn depth(&self) -> u8 {
        self.depth
    }

    /// Counts every slot up to this one as touched. Says whether that is news.
    #[inline]
    #[doc(alias = "grow_stack_state")]
    pub fn reach(&mut self, slot: SlotIdx) -> bool {
        let grows = slot.0 >= self.depth;
        if grows {
            (self.stamp, self.depth) = (UNSEALED, slot.0 + 1);
        }
        grows
    }

    /// The slots that have been touched, as a mask.
    pub fn used_slots(&self) -> u64 {
        FIRST_SLOTS[usize::from(self.depth)]
    }

    pub fn with_ids(&self) -> u64 {
        self.with_ids
    }

    pub fn spills(&self) -> u64 {
        self.spills
    }

    #[inline]
    pub fn slot(&self, slot: SlotIdx) -> Slot {
        self.slots[slot.index()]
    }

    #[inline(always)]
    pub fn set_slot(&mut self, index: SlotIdx, slot: Slot) {
        self.slots[index.index()].bytes = slot.bytes;
        self.set_value(index, slot.value);
        self.unerased = self.unerased.map(|halves| halves | index.bit());
        self.spills = self.spills & !index.bit() | u64::from(slot.bytes.is_spill()) << index.index();
    }

    /// The same where the slot often holds that already. The stack then keeps its stamp.
    #[inline(always)]
    pub fn update(&mut self, index: SlotIdx, slot: Slot) {
        if self.slot(index) != slot {
            self.set_slot(index, slot);
        }
    }

    /// Changes a slot's value and none of its bytes.
    #[inline]
    pub fn set_value(&mut self, slot: SlotIdx, value: ValueId) {
        (self.stamp, self.slots[slot.index()].value) = (UNSEALED, value);
        self.with_ids = if value.has_id() { self.with_ids | slot.bit() } else { self.with_ids & !slot.bit() };
    }

    /// Gives some bytes of a slot a plain tag. Whatever the slot held is gone.
    #[inline]
    pub fn overwrite(&mut self, index: SlotIdx, set: ByteSet, tag: Byte, target: &Target) {
        let Slot { bytes: old, value } = self.slot(index);
        // Quirk: where writes do not destroy a dynptr, its other bytes stay unreadable.
        let is_scrubbed =
            if target.has(Feature::WritesDestroyDynptrs) { old.is_special() } else { old.is_spill() };
        let rest = if is_scrubbed { old.scrubbed() } else { old };
        self.update(index, Slot { bytes: rest.with(set, tag), value: value.left_in_slot(target) });
    }

    /// Erases each half of a slot that is not in its mask of live ones. Gives the slots of which something is left.
    #[inline(always)]
    #[doc(alias = "__clean_func_state")]
    pub fn erase_dead(&mut self, live_lower: u64, live_upper: u64, values: &Pool, target: &Target) -> u64 {
        let (used, [lower, upper]) = (self.used_slots(), self.unerased);
        let dying = used & (lower & !live_lower | upper & !live_upper);
        let staying = if dying == 0 { 0 } else { self.erase(dying, live_lower, live_upper, values, target) };
        used & (live_lower | live_upper) | staying
    }

    /// Has [`Stack::erase_dead`] look at every dead slot again.
    pub fn forget_erasures(&mut self) {
        self.unerased = [u64::MAX; 2];
    }

    /// Gives the slots that have to stay as they are.
    #[inline(never)]
    fn erase(&mut self, dying: u64, live_lower: u64, live_upper: u64, values: &Pool, target: &Target) -> u64 {
        const ERASED: Slot = Slot::filled(Byte::Erased, ValueId::NOT_INIT);
        let (mut staying, [lower, upper]) = (0, self.unerased);
        for index in slots_in(dying) {
            let Slot { bytes, value } = self.slot(index);
            let is_zero = || bytes.is_spill() && values[value].is_null();
            let rest = match (live_lower & index.bit() != 0, live_upper & index.bit() != 0) {
                // Whatever has to be released stays.
                _ if bytes.is_special() && !bytes.is_spill() => {
                    staying |= index.bit();
                    continue;
                }
                (false, false) => ERASED,
                (true, _) => Slot { bytes: bytes.with(ByteSet::UPPER, Byte::Erased), value },
                (false, true)
                    if bytes.is_spill()
                        && (!value.is_scalar()
                            || is_zero() && target.has(Feature::ErasureKeepsSpilledZeros)) =>
                {
                    staying |= index.bit();
                    continue;
                }
                (false, true) => {
                    let plain = bytes.with(bytes.special(), if is_zero() { Byte::Zero } else { Byte::Misc });
                    Slot { bytes: plain.with(ByteSet::LOWER, Byte::Erased), ..ERASED }
                }
            };
            self.set_slot(index, rest);
        }
        self.unerased = [lower & (live_lower | staying | !dying), upper & (live_upper | staying | !dying)];
        staying
    }

    #[inline]
    pub(super) fn for_each_handle(&mut self, mut visit: impl FnMut(&mut ValueId)) {
        self.stamp = UNSEALED;
        self.slots[..self.depth.into()].iter_mut().for_each(|slot| visit(&mut slot.value));
    }
}
