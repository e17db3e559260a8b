//! Comparisons that tell whether a pointer is null.

use bpfv_abi::{AttachType, MapType};
use bpfv_isa::{InsnIdx, Reg, Width};
use smallvec::SmallVec;

use super::{Comparison, side};
use crate::domain::Tnum;
use crate::fault::Result;
use crate::rules::{Rules, Side, View};
use crate::state::{Class, Flags, Id, Kind, Place, Pointee, Type, Value, ValueId};
use crate::target::Feature;
use crate::target::limits::POINTER_OFFSET;
use crate::target::maps::fields::FieldKind;

impl<V: View> Rules<'_, V> {
    /// The outcome of comparing a pointer with zero, if it cannot be null.
    pub(super) fn decide_null_test(&self, test: &Comparison, left: &Value, right: &Value) -> Option<bool> {
        let equal_if_taken = test.is_equal_if_taken()?;
        if test.width == Width::W32 && self.has(Feature::DecidesNullTestsWarily) {
            return None;
        }
        let (pointer, scalar) = match left.is_scalar()
            && (self.has(Feature::ComparesRanges) || self.has(Feature::DecidesAgainstEitherConstant))
        {
            true => (right, left),
            false => (left, right),
        };
        let is_zero = scalar.is_scalar() && scalar.bounds.bits_at(test.width) == Tnum::ZERO;
        (is_zero && self.is_never_null(pointer)).then_some(!equal_if_taken)
    }

    /// A quirk of 6.11.11 and the first updates of 6.12: such an argument may be null to a test, and to nothing else.
    /// It has an id until it is tested.
    #[inline(always)]
    pub(in crate::rules) fn tests_tracepoint_argument(&self, ty: Type) -> bool {
        self.has(Feature::TracepointArgumentsAreTested)
            && self.analysis.hook.attach_type == AttachType::TraceRawTp
            && ty == Kind::Btf.with(Flags::TRUSTED)
    }

    /// Whether a test could find it null.
    #[inline(always)]
    pub(super) fn may_be_null(&self, pointer: &Value) -> bool {
        pointer.ty.may_be_null()
            || self.tests_tracepoint_argument(pointer.ty) && pointer.id.is_some() && !pointer.ref_id.is_some()
    }

    fn is_never_null(&self, pointer: &Value) -> bool {
        let (warily, knows_more) =
            (self.has(Feature::DecidesNullTestsWarily), self.has(Feature::KnowsMoreNonNullPointers));
        let could_wrap = pointer.bounds.smin() <= -POINTER_OFFSET || pointer.bounds.smax() >= POINTER_OFFSET;
        if self.may_be_null(pointer) || warily && could_wrap {
            return false;
        }
        match pointer.kind() {
            Kind::Socket | Kind::TcpSock | Kind::SockCommon | Kind::MapValue | Kind::MapKey => true,
            Kind::XdpSock | Kind::Buf => warily,
            Kind::Btf => {
                knows_more
                    && self.is_trusted(pointer)
                    && (self.has(Feature::GivenPointersAreNotNull) || self.reference_of(pointer).is_some())
            }
            Kind::Mem => knows_more && !pointer.ty.has(Flags::UNTRUSTED),
            Kind::Map => self.has(Feature::KnowsMapsAreNotNull),
            _ => false,
        }
    }

    /// What a nullable pointer is once it is known not to be null.
    pub(in crate::rules) fn non_null(&self, pointer: &Value) -> Value {
        let (ty, target) = self.non_null_origin(pointer);
        Value { ty, target, ..*pointer }
    }

    /// Its type and target. A lookup may give more than a value.
    #[inline(always)]
    fn non_null_origin(&self, pointer: &Value) -> (Type, Pointee) {
        let Some(map) = pointer.map().filter(|_| pointer.kind() == Kind::MapValue) else {
            return (pointer.kind().with(pointer.ty.flags - Flags::MAYBE_NULL), pointer.target);
        };
        match (self.analysis.maps.inner(map), self.analysis.maps.def(map).map_type) {
            (Some(inner), _) => {
                let has_async_work = self.analysis.maps.get(inner).record.any(|kind| {
                    matches!(kind, FieldKind::Timer | FieldKind::Workqueue | FieldKind::TaskWork)
                });
                let uid = if has_async_work { pointer.id } else { Id::NONE };
                (Kind::Map.plain(), Pointee::Map { map: inner, uid })
            }
            (None, MapType::Xskmap) => (Kind::XdpSock.plain(), pointer.target),
            (None, MapType::Sockmap | MapType::Sockhash) => (Kind::Socket.plain(), pointer.target),
            (None, _) => (Kind::MapValue.plain(), pointer.target),
        }
    }

    /// Follows both sides of `if reg == 0`, deciding every copy of the pointer.
    #[inline(never)]
    #[doc(alias = "mark_ptr_or_null_regs")]
    pub(super) fn follow_null_test(&mut self, reg: Reg, null_if_taken: bool, target: InsnIdx) -> Result {
        let id = self.view.reg(reg).id;
        let mut copies: SmallVec<[(Place, [ValueId; 2]); 4]> = SmallVec::new();
        let (class, mut last) = (if id.is_some() { Class::pointers(true) } else { Class::POINTERS }, None);
        let here = self.view.contents(Side::Here);
        for frame in here.frame_indices() {
            here.for_each(frame, u32::MAX, class, |cell, pointer| {
                if here.values[pointer].id == id {
                    copies.push((Place { frame, cell }, [pointer; 2]));
                }
            });
        }
        for (_, outcomes) in &mut copies {
            let pointer = outcomes[0];
            *outcomes = match last {
                Some((seen, outcomes)) if seen == pointer => outcomes,
                _ if self.is_decided_with(self.view.value(pointer), id) => self.null_and_non_null(pointer),
                _ => continue,
            };
            last = Some((pointer, *outcomes));
        }
        // If the acquisition failed there is nothing to release.
        match (id.is_some() && self.reference_of(self.view.reg(reg)) == id, null_if_taken) {
            (false, _) => self.view.fork(target)?,
            (true, true) => self.fork_with(target, |taken| {
                taken.forget_reference(id);
                Ok(())
            })?,
            (true, false) => {
                self.view.fork(target)?;
                self.forget_reference(id);
            }
        }
        for &(place, [null, non_null]) in &copies {
            let (taken, not_taken) = if null_if_taken { (null, non_null) } else { (non_null, null) };
            self.view.contents(Side::Forked).set(place, taken);
            self.view.contents(Side::Here).set(place, not_taken);
        }
        if self.passes_on_stack() {
            self.decide_arguments(id, null_if_taken);
        }
        Ok(())
    }

    /// Decides the copies that are stored as arguments of a call.
    #[cold]
    fn decide_arguments(&mut self, id: Id, null_if_taken: bool) {
        for frame in self.view.contents(Side::Here).frame_indices() {
            for stored in self.view.outgoing(frame).values {
                if self.is_decided_with(self.view.value(stored), id) {
                    let outcomes = self.null_and_non_null(stored);
                    for (outcome, is_taken) in outcomes.into_iter().zip([null_if_taken, !null_if_taken]) {
                        self.view
                            .contents(side(is_taken))
                            .rewrite_arguments(&mut |_, old| (old == stored).then_some(outcome));
                    }
                }
            }
        }
    }

    fn is_decided_with(&self, pointer: &Value, id: Id) -> bool {
        pointer.id == id
            && self.may_be_null(pointer)
            && (id.is_some() || pointer.ty.has(Flags::RCU))
            && (pointer.bounds.as_exact() == Some(0)
                || pointer.ty.is_allocated() && self.has(Feature::FoldsPointerOffsets))
            && (pointer.off == 0 || pointer.ty.is_allocated())
    }

    #[inline(always)]
    fn null_and_non_null(&mut self, pointer: ValueId) -> [ValueId; 2] {
        let value = self.view.value(pointer);
        let (ty, target) = self.non_null_origin(value);
        // A lock is known by the id of the value that it is in.
        let keeps_id = self.has(Feature::NullTestsKeepIds) || self.holds_lock(&Value::pointer(ty, target));
        let (id, old_target) = (if keeps_id { value.id } else { Id::NONE }, value.target);
        // Only an allocated object is tested anywhere but at its start.
        let is_bare = !value.ref_id.is_some() && !value.ty.is_allocated();
        let (leaves_target, values) = (!self.has(Feature::NullTestsKeepIds), self.view.values_mut());
        let null = match (leaves_target, is_bare) {
            (false, _) => ValueId::ZERO,
            (true, true) => values.pointer(Kind::Scalar.plain(), old_target, Id::NONE),
            (true, false) => values.relabel(pointer, |null| {
                (null.ty, null.id, null.ref_id) = (Kind::Scalar.plain(), Id::NONE, Id::NONE)
            }),
        };
        match is_bare {
            true => [null, values.pointer(ty, target, id)],
            false => {
                [null, values.relabel(pointer, |value| (value.ty, value.target, value.id) = (ty, target, id))]
            }
        }
    }

    /// Where a nullable pointer equals one that is not, it is not null. Its copies do not learn this.
    pub(super) fn learn_from_equal_pointers(&mut self, dst: Reg, src: Reg, equal_if_taken: bool) {
        let (nullable, other) = if self.view.reg(src).ty.may_be_null() { (src, dst) } else { (dst, src) };
        let (pointer, other) = (self.view.reg(nullable), self.view.reg(other));
        let is_witness = if self.has(Feature::DecidesNullTestsWarily) {
            self.is_never_null(other)
        } else {
            !other.ty.may_be_null()
        };
        // A kernel pointer can be null without being marked so.
        let involves_btf = pointer.kind() == Kind::Btf || other.kind() == Kind::Btf;
        if self.has(Feature::LearnsFromPointerEquality)
            && pointer.ty.may_be_null()
            && is_witness
            && !involves_btf
        {
            let non_null = self.non_null(pointer);
            let non_null = self.view.values_mut().add(non_null);
            self.view.contents(side(equal_if_taken)).set_reg(nullable, non_null);
        }
    }
}
