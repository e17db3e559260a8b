//! Open-coded iterators: started, advanced and destroyed by kfuncs, and kept on the stack between.

use bpfv_isa::Reg;

use super::super::following;
use super::Slots;
use crate::fault::{KfuncFault, Result};
use crate::rules::{Rules, Side, View};
use crate::state::{Byte, Cell, Class, Flags, FrameIdx, Id, Kind, Place, Pointee, Value, ValueId, slots_in};
use crate::target::kfuncs::ITERATOR_PREFIX;
use crate::target::{Feature, TypeRef};

impl<V: View> Rules<'_, V> {
    /// How many slots an iterator takes, once the register is known to be able to hold one.
    pub(in crate::rules::call) fn iterator_size(&self, reg: Reg, declared: Option<u8>) -> Result<u8> {
        if !self.view.reg(reg).ty.is(Kind::Stack) {
            let problem = "expected pointer to an iterator on stack".into();
            return Err(KfuncFault::WrongArgument { arg: self.object_position(reg), problem }.into());
        }
        Ok(declared.ok_or_else(|| KfuncFault::NotIterator(self.object_position(reg)))?)
    }

    #[cold]
    fn iterator_name(&self, ty: TypeRef) -> String {
        self.analysis.types.name(ty).trim_start_matches(ITERATOR_PREFIX).to_owned()
    }

    /// Starts an iterator. One that `needs_rcu` is of no use outside the section that it starts in.
    pub(in crate::rules::call) fn start_iterator(
        &mut self,
        reg: Reg,
        ty: TypeRef,
        count: u8,
        needs_rcu: bool,
    ) -> Result {
        let no_room = |rules: &Self, why| {
            following(
                why,
                KfuncFault::NoRoomForIterator {
                    name: rules.iterator_name(ty),
                    arg: rules.object_position(reg),
                },
            )
        };
        match self.slots_at(reg, "iter", count) {
            Ok(slots) if self.any_holds(slots, Byte::Iter) => return Err(no_room(self, None)),
            Err(why @ Some(_)) => return Err(no_room(self, why)),
            _ => self.make_room(reg, count)?,
        }
        let slots = self.slots_at(reg, "iter", count).map_err(|why| no_room(self, why))?;
        let trust = match needs_rcu {
            false => Flags::empty(),
            true if self.in_rcu_section() => Flags::RCU,
            true => Flags::UNTRUSTED,
        };
        let rest = Value::pointer(Kind::Stack.with(trust), Pointee::Iter { ty, drained: false, depth: 0 });
        let first = Value { ref_id: self.acquire_reference(), ..rest };
        self.fill_slots(slots, Byte::Iter, first, rest);
        self.note_written(slots);
        Ok(())
    }

    /// Uses the iterator in an argument of the kfunc `user`, and gives its slots and its reference.
    pub(in crate::rules::call) fn use_iterator(
        &mut self,
        reg: Reg,
        ty: TypeRef,
        count: u8,
        user: &str,
    ) -> Result<(Slots, Id)> {
        let missing = |why| {
            following(
                why,
                KfuncFault::IteratorNotInitialized {
                    name: self.iterator_name(ty),
                    arg: self.object_position(reg),
                },
            )
        };
        let slots = self.slots_at(reg, "iter", count).map_err(missing)?;
        let first = self.value_in(slots).ok_or_else(|| missing(None))?;
        if first.ty.has(Flags::UNTRUSTED) {
            return Err(KfuncFault::IteratorNeedsRcu(user.to_owned()).into());
        }
        let belongs = |slot| {
            let value = self.view.value(self.view.slot(slots.frame, slot).value);
            matches!(value.target, Pointee::Iter { ty: own, .. } if own == ty)
                && value.ref_id.is_some() == (slot == slots.first)
        };
        if !(self.all_hold(slots, Byte::Iter) && slots.iter().all(belongs)) {
            return Err(missing(None));
        }
        let reference = first.ref_id;
        self.note_read(slots);
        Ok((slots, reference))
    }

    pub(in crate::rules::call) fn destroy_iterator(&mut self, slots: Slots, reference: Id) -> Result {
        self.release_reference(reference)?;
        self.empty_slots(slots);
        self.note_written(slots);
        Ok(())
    }

    /// How far the items of an iterator can be trusted.
    pub(in crate::rules::call) fn item_trust(&self, slots: Slots) -> Flags {
        if self.value_in(slots).is_some_and(|first| first.ty.has(Flags::RCU)) {
            Flags::RCU
        } else {
            Flags::TRUSTED
        }
    }

    /// Splits the path after a call for the next item, which is in `r0`. This path gets none.
    pub(in crate::rules::call) fn advance_iterator(&mut self, slots: Slots) -> Result {
        let place = Place { frame: slots.frame, cell: Cell::Slot(slots.first) };
        let iterator = self.view.contents(Side::Here).get(place);
        if let Pointee::Iter { ty, drained: false, depth } = self.view.value(iterator).target {
            let previous = self.view.previous_visit(self.view.at(), true);
            let mut with = |target| self.view.values_mut().relabel(iterator, |value| value.target = target);
            let advanced = with(Pointee::Iter { ty, drained: false, depth: depth + 1 });
            let drained = with(Pointee::Iter { ty, drained: true, depth });
            self.fork_with(self.view.at().next(), |rules| {
                rules.view.contents(Side::Here).set(place, advanced);
                if let Some(previous) = previous.filter(|_| rules.has(Feature::WidensIterators)) {
                    rules.view.widen_against(previous);
                }
                let item = rules.non_null(rules.view.reg(Reg::R0));
                rules.view.refine(Reg::R0, |value| *value = item);
                Ok(())
            })?;
            self.view.contents(Side::Here).set(place, drained);
        }
        self.view.set_handle(Reg::R0, ValueId::ZERO);
        Ok(())
    }

    /// Ends an RCU section: what it protected, iterators included, can no longer be trusted.
    pub(in crate::rules::call) fn distrust_rcu_pointers(&mut self) {
        let mut lost = Flags::RCU | Flags::MAYBE_NULL;
        lost.set(Flags::NON_OWNING, self.has(Feature::AllSectionsProtect));
        let distrusted = |pool: &mut crate::state::Pool, old: ValueId| {
            let change = |value: &mut Value| {
                value.ty.flags = value.ty.flags.difference(lost) | Flags::UNTRUSTED;
            };
            pool[old].ty.has(Flags::RCU).then(|| pool.derive(old, change))
        };
        self.view.contents(Side::Here).rewrite(Class::POINTERS, distrusted);
        for frame in (0..=self.view.top_index().0).map(FrameIdx) {
            for index in slots_in(self.view.stack(frame).used_slots()) {
                let slot = self.view.slot(frame, index);
                if slot.bytes.kind() == Byte::Iter
                    && let Some(new) = distrusted(self.view.values_mut(), slot.value)
                {
                    self.view.stack_mut(frame).set_value(index, new);
                }
            }
        }
    }
}
