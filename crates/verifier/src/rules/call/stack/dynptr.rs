//! Dynptrs: made in two stack slots, or given to a callback or a global function as a constant.

use bpfv_isa::Reg;
use smallvec::SmallVec;

use super::super::following;
use super::{Misplaced, Slots};
use crate::fault::{CallFault, ResourceFault, Result};
use crate::rules::{Rules, View};
use crate::state::{Byte, Class, DynptrKind, Flags, FrameIdx, Id, Kind, Pointee, SlotIdx, Value};
use crate::target::Feature;

const SLOTS: u8 = 2;

/// What is known about an initialised dynptr.
#[derive(Clone, Copy)]
pub(in crate::rules::call) struct Dynptr {
    pub kind: DynptrKind,
    /// What its slices remember it by.
    pub id: Id,
    /// The record or file that it holds; or, where references have parents, whatever else it was made from.
    pub reference: Id,
}

/// What a new dynptr is made from.
#[derive(Clone, Copy)]
pub(in crate::rules::call) enum Origin {
    /// An object, with its reference if it has one.
    Object(Id),
    CloneOf(Dynptr),
}

/// Whether such a dynptr holds a reference, and has to be released.
fn is_referenced(kind: DynptrKind) -> bool {
    matches!(kind, DynptrKind::Ringbuf | DynptrKind::File)
}

impl Dynptr {
    /// The dynptr that starts in a value.
    fn starting_in(value: &Value) -> Option<Dynptr> {
        let Pointee::Dynptr { kind, first: true } = value.target else { return None };
        Some(Dynptr { kind, id: value.id, reference: value.ref_id })
    }

    pub fn to_value(self, first: bool) -> Value {
        let target = Pointee::Dynptr { kind: self.kind, first };
        Value { id: self.id, ref_id: self.reference, ..Value::pointer(Kind::Dynptr, target) }
    }

    /// Whether writing through it may make the kernel copy the packet.
    pub fn is_in_skb(self) -> bool {
        matches!(self.kind, DynptrKind::Skb | DynptrKind::SkbMeta)
    }

    /// The qualifier of the slices that a kfunc takes from it.
    pub fn slice_flag(self) -> Flags {
        match self.kind {
            DynptrKind::Local => Flags::DYNPTR_LOCAL,
            DynptrKind::Ringbuf => Flags::DYNPTR_RINGBUF,
            DynptrKind::Skb => Flags::DYNPTR_SKB,
            DynptrKind::Xdp => Flags::DYNPTR_XDP,
            DynptrKind::SkbMeta => Flags::DYNPTR_SKB_META,
            DynptrKind::File => Flags::DYNPTR_FILE,
        }
    }
}

impl<V: View> Rules<'_, V> {
    fn dynptr_slots(&self, reg: Reg) -> std::result::Result<Slots, Misplaced> {
        if self.has(Feature::TracksDynptrs) {
            return self.slots_at(reg, "dynptr", SLOTS);
        }
        let pointer = self.view.reg(reg);
        self.allocated_slots(pointer.frame(), pointer.off, SLOTS).ok_or(None)
    }

    /// A dynptr that is no concern of the stack's.
    pub(in crate::rules::call) fn constant_dynptr(&mut self, kind: DynptrKind) -> Value {
        self.fresh_dynptr(kind).to_value(true)
    }

    fn fresh_dynptr(&mut self, kind: DynptrKind) -> Dynptr {
        let id = if self.has(Feature::TracksDynptrs) { self.view.fresh_id() } else { Id::NONE };
        Dynptr { kind, id, reference: Id::NONE }
    }

    /// Checks that a register holds a pointer that could lead to a dynptr.
    pub(in crate::rules::call) fn check_dynptr_pointer(&self, reg: Reg) -> Result {
        match self.view.reg(reg).ty {
            ty if ty.is(Kind::Stack) || ty.is(Kind::Dynptr) => Ok(()),
            _ => Err(CallFault::NotDynptr(self.object_position(reg)).into()),
        }
    }

    /// Memory as a part of a dynptr, with which it ends.
    pub(in crate::rules::call) fn slice_of(&self, dynptr: Dynptr, memory: Value) -> Value {
        match self.has(Feature::ReferencesHaveParents) {
            true => Value { ref_id: dynptr.id, ..memory },
            false => Value {
                ref_id: dynptr.reference,
                target: Pointee::Mem { size: memory.mem_size(), dynptr: dynptr.id },
                ..memory
            },
        }
    }

    /// Whether a value is a constant dynptr, or points to an initialised one on the stack.
    pub(in crate::rules::call) fn is_dynptr(&self, value: &Value) -> bool {
        let slots = self.slots_behind(value, "dynptr", SLOTS).ok().filter(|_| value.ty.is(Kind::Stack));
        value.ty.is(Kind::Dynptr) || slots.and_then(|slots| self.dynptr_in(slots)).is_some()
    }

    fn dynptr_in(&self, slots: Slots) -> Option<Dynptr> {
        self.value_in(slots).and_then(Dynptr::starting_in).filter(|_| self.all_hold(slots, Byte::Dynptr))
    }

    /// The initialised dynptr on the stack that a register points to, with no marks.
    pub(in crate::rules::call) fn dynptr_on_stack(&self, reg: Reg) -> std::result::Result<Dynptr, Misplaced> {
        self.dynptr_in(self.dynptr_slots(reg)?).ok_or(None)
    }

    /// Uses the dynptr in an argument. A callee that `mutates` it cannot be given a constant one.
    pub(in crate::rules::call) fn use_dynptr(
        &mut self,
        reg: Reg,
        kind: Option<DynptrKind>,
        mutates: bool,
    ) -> Result<Dynptr> {
        self.check_dynptr_pointer(reg)?;
        let tracks = self.has(Feature::TracksDynptrs);
        if let Some(constant) = Dynptr::starting_in(self.view.reg(reg)) {
            return if mutates && tracks { Err(CallFault::DynptrIsConstant.into()) } else { Ok(constant) };
        }
        let dynptr = self
            .dynptr_on_stack(reg)
            .map_err(|why| following(why, CallFault::DynptrNotInitialized(self.object_position(reg))))?;
        if let Some(kind) = kind.filter(|&kind| kind != dynptr.kind) {
            return Err(CallFault::WrongDynptrKind { kind, arg: self.object_position(reg) }.into());
        }
        if tracks && let Ok(slots) = self.dynptr_slots(reg) {
            self.view.mark_slots_read(slots.frame, slots.mask());
            if self.has(Feature::StaticLiveness) {
                self.view.show_slots(slots.mask());
            }
        }
        Ok(dynptr)
    }

    /// Checks that a dynptr can be made where a register points.
    pub(in crate::rules::call) fn check_room_for_dynptr(&self, reg: Reg) -> Result {
        self.check_dynptr_pointer(reg)?;
        let tracks = self.has(Feature::TracksDynptrs);
        match self.dynptr_slots(reg) {
            _ if self.view.reg(reg).ty.is(Kind::Dynptr) && tracks => Err(CallFault::NoRoomForDynptr.into()),
            Err(why @ Some(_)) => Err(following(why, CallFault::NoRoomForDynptr)),
            Ok(slots) if !tracks && self.any_holds(slots, Byte::Dynptr) => {
                Err(CallFault::NoRoomForDynptr.into())
            }
            _ => Ok(()),
        }
    }

    /// Makes a dynptr where there is room for one. A clone shares the reference of its original.
    pub(in crate::rules::call) fn make_dynptr(
        &mut self,
        reg: Reg,
        kind: DynptrKind,
        origin: Origin,
    ) -> Result {
        self.make_room(reg, SLOTS)?;
        let slots = self.dynptr_slots(reg).map_err(|why| following(why, CallFault::NoRoomForDynptr))?;
        let dynptr = match origin {
            Origin::CloneOf(original) => Dynptr { reference: original.reference, ..self.fresh_dynptr(kind) },
            Origin::Object(parent) if self.has(Feature::ReferencesHaveParents) => {
                let reference = if is_referenced(kind) { self.acquire_child(parent) } else { parent };
                Dynptr { reference, ..self.fresh_dynptr(kind) }
            }
            Origin::Object(_) => {
                let dynptr = self.fresh_dynptr(kind);
                Dynptr {
                    reference: if is_referenced(kind) {
                        self.acquire_reference()
                    } else {
                        self.id_left_in(slots)
                    },
                    ..dynptr
                }
            }
        };
        self.fill_slots(slots, Byte::Dynptr, dynptr.to_value(true), dynptr.to_value(false));
        self.note_written(slots);
        Ok(())
    }

    /// Quirk: where a dynptr's reference is kept as its id, one that holds nothing inherits the id of
    /// whatever was in its place, and hands it to its slices.
    fn id_left_in(&self, slots: Slots) -> Id {
        match self.view.value(self.view.slot(slots.frame, slots.first).value) {
            _ if self.has(Feature::TracksDynptrs) => Id::NONE,
            earlier if earlier.kind() == Kind::Dynptr => earlier.ref_id,
            earlier => earlier.id,
        }
    }

    /// Checks that the dynptr in an argument holds something to release.
    pub(in crate::rules::call) fn check_dynptr_is_referenced(&self, reg: Reg) -> Result {
        if self.has(Feature::ReferencesHaveParents) {
            // The kind that the callee asks for is one that holds a reference.
            let is_constant = self.view.reg(reg).ty.is(Kind::Dynptr);
            return if is_constant { Err(CallFault::ConstantDynptrIsBorrowed.into()) } else { Ok(()) };
        }
        let unreferenced = ResourceFault::ReleasesUnreferencedDynptr(reg);
        if !self.view.reg(reg).ty.is(Kind::Stack) {
            return Err(match self.has(Feature::TracksDynptrs) {
                true => CallFault::ReleasesConstantDynptr.into(),
                false => unreferenced.into(),
            });
        }
        match self.dynptr_slots(reg) {
            Ok(slots) if self.seems_referenced(slots) => Ok(()),
            found => Err(following(found.err().flatten(), unreferenced)),
        }
    }

    /// Quirk: where a dynptr's reference is kept as its id, any id will do, even one that was left
    /// behind by a write. The check that the dynptr is initialised then fails instead.
    fn seems_referenced(&self, slots: Slots) -> bool {
        if self.has(Feature::TracksDynptrs) {
            return self.value_in(slots).is_some_and(|value| value.ref_id.is_some());
        }
        self.id_left_in(slots).is_some()
    }

    /// Gives up the record that a dynptr holds, and with it the dynptr, its clones and its slices.
    pub(in crate::rules::call) fn release_dynptr(&mut self, reg: Reg, reference: Id) -> Result {
        self.release_reference(reference)?;
        let frame = self.view.reg(reg).frame();
        for first in (1..self.view.stack(frame).depth()).map(SlotIdx) {
            let slots = Slots { frame, first, count: SLOTS };
            let dynptr = self.value_in(slots).and_then(Dynptr::starting_in);
            if self.view.slot(frame, first).bytes.get(0) == Byte::Dynptr
                && dynptr.is_some_and(|it| it.kind == DynptrKind::Ringbuf && it.reference == reference)
            {
                self.empty_slots(slots);
                if self.has(Feature::TracksDynptrs) {
                    self.view.mark_slots_written(frame, slots.mask());
                }
            }
        }
        Ok(())
    }

    /// The dynptrs on the stacks of all frames.
    fn stacked_dynptrs(&self) -> SmallVec<[(Slots, Value); 4]> {
        let frames = (0..=self.view.top_index().0).map(FrameIdx);
        let places = frames.flat_map(|frame| {
            (1..self.view.stack(frame).depth()).map(move |first| Slots {
                frame,
                first: SlotIdx(first),
                count: SLOTS,
            })
        });
        let marked =
            places.filter(|slots| self.view.slot(slots.frame, slots.first).bytes.get(0) == Byte::Dynptr);
        marked
            .filter_map(|slots| {
                Some((slots, self.value_in(slots).and_then(Dynptr::starting_in)?.to_value(true)))
            })
            .collect()
    }

    /// Empties the slots of each dynptr that passes a test.
    pub(in crate::rules::call) fn end_dynptrs(&mut self, mut ends: impl FnMut(&Value) -> bool) {
        for (slots, _) in self.stacked_dynptrs().into_iter().filter(|(_, dynptr)| ends(dynptr)) {
            self.empty_slots(slots);
        }
    }

    /// Ends the life of the dynptr that a write touches, and of the slices that a helper took from it.
    pub(in crate::rules) fn destroy_dynptr_at(&mut self, frame: FrameIdx, slot: SlotIdx) -> Result {
        let value = self.view.value(self.view.slot(frame, slot).value);
        let (Pointee::Dynptr { kind, first }, id) = (value.target, value.id) else { return Ok(()) };
        let has_parents = self.has(Feature::ReferencesHaveParents);
        let is_shared =
            || self.stacked_dynptrs().iter().filter(|(_, other)| other.ref_id == value.ref_id).count() > 1;
        if is_referenced(kind) && !(has_parents && is_shared()) {
            return Err(CallFault::OverwritesReferencedDynptr.into());
        }
        let slots = Slots { frame, first: SlotIdx(slot.0 + u8::from(!first)), count: SLOTS };
        if has_parents {
            self.view.show_slots(slots.mask());
            return self.release_family(id);
        }
        self.empty_slots(slots);
        self.note_written(slots);
        self.invalidate(Class::POINTERS, |value| {
            let is_unqualified = value.kind() == Kind::Mem && Flags::MAYBE_NULL.contains(value.ty.flags);
            is_unqualified && matches!(value.target, Pointee::Mem { dynptr, .. } if dynptr == id)
        });
        Ok(())
    }
}
