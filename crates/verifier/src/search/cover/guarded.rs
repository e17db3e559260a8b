//! What more it takes to cover a state in a load without `CAP_PERFMON`.
//!
//! This is stricter in every point than the usual comparison, so it is made only after that has succeeded.

use super::{Comparison, Scope, Strictness};
use crate::state::{Byte, ByteSet, CellSet, Frame, Slot, State, ValueId, bit, regs_in, slots_in};
use crate::target::{Feature, HeldTarget};

/// When one scalar covers another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::search) enum Scalars {
    /// Always, unless it is marked as precise.
    AsMarked,
    /// If it contains the other. Nothing is backtracked, as each one counts as precise.
    Contain,
    Equal,
}

impl<T: HeldTarget> Comparison<'_, T> {
    pub fn check_guarded(&mut self, old: &State, current: &State, scope: Scope<'_>) -> bool {
        if old.trail.is_speculative && !current.trail.is_speculative {
            return false;
        } else if self.strictness == Strictness::Exact {
            return true;
        }
        self.ids.reset();
        let frames_agree = old.frame_indices().all(|index| {
            if !self.target.has(Feature::MapsEveryId) {
                self.ids.reset();
            }
            let scope = Scope { at: old.position_of(index, scope.at), ..scope };
            self.covers_frame(old.frame(index), current.frame(index), scope)
        });
        frames_agree && self.rest_agrees(old, current)
    }

    fn covers_frame(&mut self, old: &Frame, current: &Frame, scope: Scope<'_>) -> bool {
        let is_marked = self.strictness == Strictness::Marked;
        let precise = if is_marked && self.scalars == Scalars::AsMarked { old.precise } else { CellSet::ALL };
        let mut live = if is_marked || scope.is_cleaned { old.read } else { CellSet::ALL };
        if !is_marked {
            live.regs &= scope.flow.map_or(u32::MAX, |flow| flow.live_before(scope.at));
        }
        if self.target.has(Feature::PrecomputesStackLiveness) {
            live.slots = old.read.slots;
        }
        regs_in(live.regs)
            .all(|reg| self.covers_guarded(old.reg(reg), current.reg(reg), precise.regs & bit(reg) != 0))
            && slots_in(live.slots & old.stack.used_slots()).all(|slot| {
                self.covers_guarded_slot(old.slot(slot), current.slot(slot), precise.slots & slot.bit() != 0)
            })
    }

    fn covers_guarded(&mut self, old: ValueId, current: ValueId, is_precise: bool) -> bool {
        let (ours, theirs) = (&self.values[old], &self.values[current]);
        let is_equal = || {
            if self.target.has(Feature::MapsEveryId) {
                ours.same_but_for_ids(theirs)
            } else {
                (ours.bounds, ours.id) == (theirs.bounds, theirs.id) && current.is_scalar()
            }
        };
        (self.scalars != Scalars::Equal || !old.is_scalar() || is_equal())
            && self.covers(old, current, is_precise)
    }

    /// A byte that was written covers only one that was, and some number does not cover a pointer.
    fn covers_guarded_slot(&mut self, old: Slot, current: Slot, is_precise: bool) -> bool {
        let parts = [
            (ByteSet::ALL, Feature::ComparesBytesWithSpills),
            (ByteSet::LOWER, Feature::ComparesBytesWithNarrowSpills),
        ];
        let as_scalars = parts
            .into_iter()
            .filter(|&(_, feature)| self.target.has(feature))
            .find_map(|(part, _)| Some((part, scalar_in(old, part)?, scalar_in(current, part)?)));
        let zeroed = old.bytes.matching(Byte::Misc).and(current.bytes.matching(Byte::Zero));
        let bytewise = ByteSet::ALL.without(old.bytes.matching(Byte::Invalid)).without(zeroed);
        match as_scalars {
            Some((part, ours, theirs)) => {
                let is_precise = old.bytes.is_spill() && is_precise
                    || self.strictness != Strictness::Marked
                    || self.scalars == Scalars::Equal;
                old.bytes.agrees_with(current.bytes, bytewise.without(part))
                    && self.covers_guarded(ours, theirs, is_precise)
            }
            None if !old.bytes.agrees_with(current.bytes, bytewise) => false,
            None if old.bytes.is_spill() => self.covers_guarded(old.value, current.value, is_precise),
            None => !old.bytes.is_special() || self.covers_contents(old, current, is_precise),
        }
    }
}

/// The scalar that fills this part of a slot. Bytes that hold some number make an unknown one.
fn scalar_in(slot: Slot, part: ByteSet) -> Option<ValueId> {
    match slot.bytes.matching(Byte::Spill).contains(part) {
        true => slot.value.is_scalar().then_some(slot.value),
        false => slot.bytes.matching(Byte::Misc).contains(part).then_some(ValueId::UNKNOWN),
    }
}
