//! What a helper leaves in `r0`.

use bpfv_abi::MapType;
use bpfv_isa::Reg;

use super::HelperCall;
use super::accepted::record_type;
use crate::fault::{CallFault, Result};
use crate::rules::{Rules, View};
use crate::state::{Flags, Id, Kind, Pointee, Value, ValueId};
use crate::target::helpers::{Helper, Returns};
use crate::target::limits::MAX_ERRNO;
use crate::target::maps::fields::FieldKind;
use crate::target::{Feature, MapRef};

#[inline(always)]
fn holds_objects(map_type: MapType) -> bool {
    use MapType::*;
    matches!(map_type, Sockmap | Sockhash | Xskmap | ArrayOfMaps | HashOfMaps)
}

impl<V: View> Rules<'_, V> {
    #[inline(always)]
    pub(super) fn set_helper_result(&mut self, call: &HelperCall<'_>) -> Result {
        let result = match call.proto.returns {
            Returns::Void => return Ok(()),
            Returns::Int => self.number_from(call),
            Returns::Value | Returns::ValueOrNull => self.map_value_from(call),
            returns => self.other_pointer_from(call, returns)?,
        };
        self.view.write_handle(Reg::R0, result);
        Ok(())
    }

    #[inline(always)]
    fn number_from(&mut self, call: &HelperCall<'_>) -> ValueId {
        let (min, max) = match call.helper {
            Helper::GetSmpProcessorId if self.has(Feature::BoundsCpuNumber) => {
                (0, i32::from(self.kernel.cpus().get()) - 1)
            }
            Helper::GetTaskStack if !self.has(Feature::BoundsTaskStackLength) => return ValueId::UNKNOWN,
            helper if helper.returns_length() => (-MAX_ERRNO, call.length as i32),
            Helper::GetRetval => match self.passed_result_range() {
                Some(range) => (range.min, range.max),
                None => return ValueId::UNKNOWN,
            },
            _ => return ValueId::UNKNOWN,
        };
        self.number_between(min, max)
    }

    pub(in crate::rules::call) fn number_between(&mut self, min: i32, max: i32) -> ValueId {
        let mut number = Value::unknown();
        number.bounds.narrow_signed(min, max, &self.target);
        self.view.values_mut().add(number)
    }

    #[inline(always)]
    fn map_value_from(&mut self, call: &HelperCall<'_>) -> ValueId {
        let Some((map, uid)) = call.map else { return ValueId::UNKNOWN };
        let is_lookup = call.helper == Helper::MapLookupElem;
        let may_fail = call.proto.returns == Returns::ValueOrNull && !(is_lookup && call.key_is_present);
        let nullness = if may_fail { Flags::MAYBE_NULL } else { Flags::empty() };
        let mut value = Value::pointer(Kind::MapValue.with(nullness), Pointee::Map { map, uid });
        if may_fail || self.holds_lock(&value) {
            value.id = self.view.fresh_id();
        }
        if is_lookup && holds_objects(self.analysis.maps.def(map).map_type) {
            return self.object_from_map(value, map);
        }
        self.view.values_mut().pointer(value.ty, value.target, value.id)
    }

    /// The result of a lookup in a map whose values stand for sockets or maps.
    #[inline(never)]
    fn object_from_map(&mut self, mut found: Value, map: MapRef) -> ValueId {
        let map_type = self.analysis.maps.def(map).map_type;
        if self.has(Feature::LookupsAreTypedAtOnce) {
            (found.ty.kind, found.target) = match self.analysis.maps.inner(map) {
                Some(inner) => (Kind::Map, Pointee::Map { map: inner, uid: found.id }),
                None if map_type == MapType::Xskmap => (Kind::XdpSock, Pointee::Map { map, uid: Id::NONE }),
                None => (Kind::Socket, Pointee::Map { map, uid: Id::NONE }),
            };
        }
        if matches!(map_type, MapType::Sockmap | MapType::Sockhash) {
            found = self.acquire(found);
        }
        self.view.values_mut().add(found)
    }

    /// The same pointer with a new reference, which a test for null can find by the pointer's id.
    fn acquire(&mut self, pointer: Value) -> Value {
        let id = self.acquire_reference();
        self.with_reference(Value { id, ..pointer }, id)
    }

    /// A pointer with its id, and the reference that it acquires or inherits.
    #[inline(never)]
    fn other_pointer_from(&mut self, call: &HelperCall<'_>, returns: Returns) -> Result<ValueId> {
        use Helper::*;
        let mut pointer = self.pointer_from(call, returns)?;
        if pointer.ty.may_be_null() {
            pointer.id = self.view.fresh_id();
        }
        if matches!(call.helper, SkLookupTcp | SkLookupUdp | SkcLookupTcp | RingbufReserve | KptrXchg) {
            pointer = self.acquire(pointer);
        } else if let Some(dynptr) = call.dynptr {
            pointer = self.slice_of(dynptr, pointer);
        } else if call.helper.casts_socket() && call.reference.is_some() {
            pointer = self.with_reference(pointer, call.reference);
            // Its id is now the socket's, so a test for null could not tell the two apart.
            if self.has(Feature::ReferencesHaveParents) {
                self.fork_with(self.view.at().next(), |failed| {
                    failed.view.write_handle(Reg::R0, ValueId::ZERO);
                    Ok(())
                })?;
                pointer.ty.flags.remove(Flags::MAYBE_NULL);
            }
        }
        Ok(self.view.values_mut().add(pointer))
    }

    fn pointer_from(&self, call: &HelperCall<'_>, returns: Returns) -> Result<Value> {
        let nullable = |kind: Kind, target| Value::pointer(kind.with(Flags::MAYBE_NULL), target);
        let memory = Pointee::Mem { size: call.length, dynptr: Id::NONE };
        Ok(match returns {
            Returns::Int | Returns::Void | Returns::Value | Returns::ValueOrNull => Value::unknown(),
            Returns::SockOrNull => nullable(Kind::SockCommon, Pointee::None),
            Returns::FullSockOrNull => nullable(Kind::Socket, Pointee::None),
            Returns::TcpSockOrNull => nullable(Kind::TcpSock, Pointee::None),
            Returns::SliceOrNull => nullable(Kind::Mem, memory),
            Returns::RecordOrNull => {
                Value::pointer(Kind::Mem.with(record_type(&self.target).flags | Flags::MAYBE_NULL), memory)
            }
            Returns::PerCpu => self.own_copy(call, Flags::empty())?,
            Returns::PerCpuOrNull => self.own_copy(call, Flags::MAYBE_NULL)?,
            Returns::Object(name) => self.pointer_to(name, Flags::empty())?,
            Returns::ObjectOrNull(name) => self.pointer_to(name, Flags::MAYBE_NULL)?,
            Returns::Trusted(name) => self.pointer_to(name, Flags::TRUSTED)?,
            Returns::Kptr => self.old_kptr(call)?,
        })
    }

    /// One CPU's copy of a per-CPU variable or object.
    fn own_copy(&self, call: &HelperCall<'_>, nullness: Flags) -> Result<Value> {
        let (ty, is_allocated) =
            call.per_cpu.ok_or_else(|| self.internal_error("a per-CPU pointer has no type"))?;
        let declared = self.analysis.types.get(ty).skip_modifiers();
        if declared.is_composite() {
            // Quirk: the copy of an allocated object is never taken to be null.
            let flags = if is_allocated { Flags::ALLOC | Flags::RCU } else { nullness };
            return Ok(Value::pointer(Kind::Btf.with(flags), Pointee::Btf(ty)));
        }
        let size = declared.size().ok_or_else(|| CallFault::UnsizedPerCpuType(declared.name().to_owned()))?;
        let access = if self.has(Feature::QualifiesMemory) { Flags::RDONLY } else { Flags::empty() };
        Ok(Value::pointer(Kind::Mem.with(access | nullness), Pointee::Mem { size, dynptr: Id::NONE }))
    }

    fn old_kptr(&self, call: &HelperCall<'_>) -> Result<Value> {
        let field = call.kptr.and_then(|field| Some((field.kind, field.pointee?)));
        let (kind, ty) = field.ok_or_else(|| self.internal_error("a kptr has no type"))?;
        let ownership = match kind {
            _ if ty.is_kernel() => Flags::empty(),
            FieldKind::KptrPercpu => Flags::ALLOC | Flags::PERCPU,
            _ => Flags::ALLOC,
        };
        Ok(Value::pointer(Kind::Btf.with(ownership | Flags::MAYBE_NULL), Pointee::Btf(ty)))
    }
}
