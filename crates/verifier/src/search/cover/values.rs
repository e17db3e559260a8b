//! Whether one value covers another.

use super::{Comparison, Scalars, Strictness};
use crate::search::id_map::IdMap;
use crate::state::{Id, Kind, Pointee, Value, ValueId};
use crate::target::{Feature, HeldTarget};

impl<T: HeldTarget> Comparison<'_, T> {
    /// Most pairs of values are decided by their handles.
    #[inline(always)]
    #[doc(alias = "regsafe")]
    pub(super) fn covers(&mut self, old: ValueId, current: ValueId, is_precise: bool) -> bool {
        if old.is_scalar() && !is_precise {
            return current.is_scalar();
        }
        old == current.without_id_mark()
            || match old.is_scalar()
                && self.strictness != Strictness::Exact
                && self.target.has(Feature::MapsEveryId)
            {
                true => self.covers_scalar(old, current),
                false => self.covers_value(old, current),
            }
    }

    #[inline(always)]
    fn covers_scalar(&mut self, old: ValueId, current: ValueId) -> bool {
        let (old, current) = (&self.values[old], &self.values[current]);
        old.bounds.covers(&current.bounds, self.target)
            && old.ty == current.ty
            && (!(old.id.is_some() || current.id.is_some()) || self.links_agree(old, current))
    }

    #[inline(never)]
    fn covers_value(&mut self, old: ValueId, current: ValueId) -> bool {
        if old == ValueId::NOT_INIT {
            return self.strictness == Strictness::Marked
                || self.strictness == Strictness::Within
                    && self.target.has(Feature::LoopsCoverUnwrittenCells);
        }
        let (old, current) = (&self.values[old], &self.values[current]);
        if old.ty != current.ty {
            return false;
        } else if !self.target.has(Feature::MapsEveryId) {
            return self.covers_with_few_ids(old, current);
        } else if self.target.has(Feature::FoldsPointerOffsets) && !old.is_scalar() {
            return self.covers_folded(old, current);
        } else if self.strictness == Strictness::Exact {
            return is_same_value(old, current, self.ids);
        }
        match old.kind() {
            Kind::MapKey | Kind::MapValue | Kind::Mem | Kind::Buf | Kind::TpBuffer => {
                old.same_origin(current)
                    && old.bounds.contains(&current.bounds)
                    && self.ids.matches(old.id, current.id)
                    && self.ids.matches(old.ref_id, current.ref_id)
            }
            Kind::Packet | Kind::PacketMeta => {
                self.covers_packet(old, current) && self.ids.matches(old.id, current.id)
            }
            Kind::Stack => old.frame() == current.frame() && is_same_value(old, current, self.ids),
            Kind::Arena => true,
            _ => is_same_value(old, current, self.ids),
        }
    }

    /// Two pointers of one type, where one with a variable offset may cover one whose offset is fixed.
    #[inline(never)]
    fn covers_folded(&mut self, old: &Value, current: &Value) -> bool {
        let without_uid = |target: Pointee| match target {
            Pointee::Map { map, .. } => Pointee::Map { map, uid: Id::NONE },
            other => other,
        };
        let is_same_offset = old.off == current.off && old.bounds == current.bounds;
        let is_within = || is_same_offset || old.whole_offset().covers(&current.whole_offset(), self.target);
        let offsets_agree = match old.kind() {
            _ if self.strictness == Strictness::Exact => old.whole_offset() == current.whole_offset(),
            Kind::Arena => return true,
            Kind::Packet | Kind::PacketMeta => {
                // On a circle, pointers that share an id are told apart by where their ranges start.
                let start = |pointer: &Value| pointer.whole_offset().sectors()[0].0;
                return self.covers_range(old, current)
                    && (is_same_offset
                        || !old.id.is_some()
                        || !self.target.has(Feature::CircularBounds)
                        || start(old) == start(current))
                    && is_within()
                    && self.ids.matches(old.id, current.id);
            }
            Kind::Insn => return old.target == current.target && is_within(),
            Kind::MapKey | Kind::MapValue | Kind::Mem | Kind::Buf | Kind::TpBuffer => is_within(),
            _ => is_same_offset || old.whole_offset() == current.whole_offset(),
        };
        offsets_agree
            && without_uid(old.target) == without_uid(current.target)
            && self.ids.matches(old.id, current.id)
            && self.ids.matches(old.ref_id, current.ref_id)
            && self.ids.matches(old.map_uid(), current.map_uid())
    }

    /// Scalars that were copies of each other must still be, or a comparison would teach less. One of these has an id.
    #[inline(never)]
    fn links_agree(&mut self, old: &Value, current: &Value) -> bool {
        if !old.id.is_some() && self.target.has(Feature::UnlinkedScalarCoversLinked) {
            return true;
        }
        // A kernel quirk: where scalars have to be equal, one that has taken a step of zero is as good as its copies.
        if old.id.shift() != current.id.shift() && self.scalars != Scalars::Equal
            || old.id.is_shifted() && old.off != current.off
        {
            return false;
        }
        let (ours, theirs) = (self.ids.or_temporary(old.id), self.ids.or_temporary(current.id));
        let needs_base = ours.is_shifted() && self.target.has(Feature::UnlinkedScalarCoversLinked);
        self.ids.matches(ours, theirs)
            && (!needs_base || self.ids.matches(ours.unshifted(), theirs.unshifted()))
    }

    #[inline(always)]
    fn covers_packet(&self, old: &Value, current: &Value) -> bool {
        old.off == current.off && self.covers_range(old, current) && old.bounds.contains(&current.bounds)
    }

    #[inline(always)]
    fn covers_range(&self, old: &Value, current: &Value) -> bool {
        let (ours, theirs) = (old.packet_range(), current.packet_range());
        let is_marked = self.target.has(Feature::ComparesPacketEndMarks) && (ours < 0 || theirs < 0);
        if is_marked { ours == theirs } else { ours <= theirs }
    }

    /// Kernels that map only the ids of nullable map values and of packet pointers.
    fn covers_with_few_ids(&mut self, old: &Value, current: &Value) -> bool {
        if old.is_scalar() {
            return old.bounds.contains(&current.bounds);
        } else if old == current {
            return true;
        }
        match old.kind() {
            Kind::MapKey | Kind::MapValue if old.ty.may_be_null() => {
                old.same_origin(current) && self.ids.maps_to(old.id, current.id)
            }
            Kind::MapKey | Kind::MapValue => old.same_origin(current) && old.bounds.contains(&current.bounds),
            Kind::Packet | Kind::PacketMeta => {
                self.covers_packet(old, current)
                    && (!old.id.is_some() || self.ids.maps_to(old.id, current.id))
            }
            _ => false,
        }
    }
}

/// Whether two values are equal once their ids are mapped.
#[doc(alias = "regs_exact")]
pub(in crate::search) fn is_same_value(old: &Value, current: &Value, ids: &mut IdMap) -> bool {
    old.same_but_for_ids(current)
        && ids.matches(old.id, current.id)
        && ids.matches(old.ref_id, current.ref_id)
}
