//! Accesses to objects that BTF describes, and how far the pointers in them can be trusted.

use bpfv_isa::Reg;

use super::Access;
use crate::fault::{AccessFault, MemoryFault, Rejection, Result, WriteFault};
use crate::rules::{Rules, View};
use crate::state::{Flags, Id, Kind, Pointee, Value, ValueId};
use crate::target::maps::kinds::MapKind;
use crate::target::types::members::{Pointer, Query};
use crate::target::types::trust::Promise;
use crate::target::types::writes::Writer;
use crate::target::{Feature, TypeRef, Wording};

/// The qualifiers that say where a pointer came from and take nothing away from it.
const HARMLESS: Flags = Flags::TRUSTED.union(Flags::ALLOC).union(Flags::NON_OWNING);

fn pointee(object: Option<TypeRef>) -> Pointee {
    object.map_or(Pointee::Mem { size: 0, dynptr: Id::NONE }, Pointee::Btf)
}

impl<V: View> Rules<'_, V> {
    #[doc(alias = "check_ptr_to_btf_access")]
    pub(in crate::rules) fn access_btf(&mut self, access: &Access) -> Result<ValueId> {
        let found = self.inspect_object(access.base, access.off, access.size.bytes(), access.is_store())?;
        let Some(Pointer { mut ty, object, promise }) = found else { return Ok(ValueId::UNKNOWN) };
        if ty.kind == Kind::Btf {
            ty.flags = self.inherit_trust(self.view.reg(access.base), ty.flags, promise);
        }
        Ok(self.loaded_pointer(access, ty, pointee(object)))
    }

    /// Checks bytes of an object that a helper is to read, or to write.
    pub(in crate::rules) fn check_object_range(&self, reg: Reg, off: i32, size: u32, write: bool) -> Result {
        self.inspect_object(reg, off, size, write).map(drop)
    }

    /// A map's address is that of the kernel's struct for it, which programs may read.
    pub(in crate::rules) fn access_map_object(&mut self, access: &Access) -> Result<ValueId> {
        let (reg, off) = (access.base, access.off);
        let name = MapKind::of(self.map_of(reg)?.def.map_type).map_or("", |kind| kind.kernel_struct);
        let unreadable = MemoryFault::InvalidDereference { reg, ty: self.view.reg(reg).ty };
        let object = self.kernel.find_struct(name).ok_or(unreadable)?;
        if !self.target.capabilities().may_leak_pointers() {
            return Err(self.needs_perfmon(name));
        }
        if off < 0 {
            return Err(AccessFault::NegativeObjectOffset { reg, prefix: "", name: name.into(), off }.into());
        }
        if access.is_store() {
            return Err(AccessFault::WriteToMapObject(name).into());
        }
        let found = self.find_member(object, off, access.size.bytes(), false)?;
        Ok(found
            .map_or(ValueId::UNKNOWN, |found| self.loaded_pointer(access, found.ty, pointee(found.object))))
    }

    /// Whether a pointer is known to be to a live object.
    pub(in crate::rules) fn is_trusted(&self, value: &Value) -> bool {
        let by_kind = matches!(value.kind(), Kind::Socket | Kind::SockCommon | Kind::TcpSock | Kind::Map);
        self.reference_of(value).is_some()
            || (HARMLESS.contains(value.ty.flags) && (by_kind || value.ty.has(HARMLESS)))
    }

    #[cold]
    fn needs_perfmon(&self, name: &str) -> Rejection {
        let is_quoted = self.has(Feature::ObjectsNeedPerfmon);
        AccessFault::ObjectNeedsPerfmon(if is_quoted { format!("'struct {name}'") } else { name.into() })
            .into()
    }

    /// Lets the program's subsystem judge a store to a kernel object.
    #[inline(never)]
    fn check_store(&self, reg: Reg, object: TypeRef, off: i32, size: u32) -> Result {
        let writer = self.analysis.hook.writer(&self.target).filter(|_| object.is_kernel());
        let (writer, ty) = (writer.ok_or(WriteFault::ReadOnly)?, self.analysis.types.get(object));
        writer.check(self.kernel, ty, off as u32, size).map_err(|cause| {
            let refused = WriteFault::Refused { reg, name: ty.name().into(), off, size };
            match cause {
                _ if !self.target.says(Wording::NamesRefusedStores) => cause.into(),
                WriteFault::Unexplained { .. } => refused.into(),
                _ => Rejection::from(cause).then(refused),
            }
        })
    }

    #[cold]
    fn unowned_object(&self) -> AccessFault {
        AccessFault::UnownedObject(match self.target.says(Wording::SaysVerifierBug) {
            true if self.target.says(Wording::NamesRefusedStores) => {
                "bug: allocated object must have a referenced id"
            }
            true => "bug: ref_obj_id for allocated object must be non-zero",
            false => "internal error: ref_obj_id for allocated object must be non-zero",
        })
    }

    fn inspect_object(&self, reg: Reg, off: i32, size: u32, write: bool) -> Result<Option<Pointer>> {
        let (pointer, target) = (self.view.reg(reg), self.kernel.target());
        let object = pointer.btf_type().ok_or(MemoryFault::InvalidDereference { reg, ty: pointer.ty })?;
        self.check_reachable(reg, object, off)?;
        let (allocated, untrusted) = (pointer.ty.has(Flags::ALLOC), pointer.ty.has(Flags::UNTRUSTED));
        let may_fault = || {
            untrusted && target.has(Feature::UntrustedObjectsAreReadOnly)
                || pointer.ty.is(Kind::Btf) && target.has(Feature::PlainObjectsAreReadOnly)
        };
        if write && may_fault() {
            return Err(WriteFault::ReadOnly.into());
        }
        if write && !allocated {
            return self.check_store(reg, object, off, size).map(|()| None);
        }
        if target.has(Feature::SubsystemsJudgeLoads)
            && self.analysis.hook.writer(target) == Some(Writer::Dummy)
            && self.analysis.types.name(object) != "bpf_dummy_ops_state"
        {
            return Err(WriteFault::NotDummyState.into());
        }
        if allocated {
            let is_excused = match untrusted && target.has(Feature::UntrustedObjectsAreReadOnly) {
                true => target.has(Feature::PlainObjectsAreReadOnly),
                false => pointer.ty.has(Flags::NON_OWNING),
            };
            if !is_excused && !pointer.ty.has(Flags::RCU) && !self.reference_of(pointer).is_some() {
                return Err(self.unowned_object().into());
            }
            let fields = self.analysis.maps.objects.record(object).map_or(&[][..], |record| &record.fields);
            if let Some(field) =
                fields.iter().find(|field| field.overlaps(off.into(), i64::from(off) + i64::from(size)))
            {
                return Err(AccessFault::SpecialObjectField(field.kind.name()).into());
            }
        }
        self.find_member(object, off, size, allocated)
    }

    /// An object is accessed at a fixed offset, and only in the kernel's ordinary memory.
    fn check_reachable(&self, reg: Reg, object: TypeRef, off: i32) -> Result {
        let pointer = self.view.reg(reg);
        let name = || self.analysis.types.name(object).to_owned();
        let needs_gpl = object.is_kernel() && self.has(Feature::KernelObjectsNeedGpl);
        let is_variable = || pointer.bounds.bits.as_const() != Some(0);
        let fault =
            if !self.target.capabilities().may_leak_pointers() && self.has(Feature::ObjectsNeedPerfmon) {
                return Err(self.needs_perfmon(&name()));
            } else if needs_gpl && !self.program.gpl_compatible {
                AccessFault::ObjectNeedsGpl(name())
            } else if off < 0 && !(self.target.says(Wording::VariableOffsetComesFirst) && is_variable()) {
                AccessFault::NegativeObjectOffset { reg, prefix: "ptr_", name: name(), off }
            } else if is_variable() {
                AccessFault::VariableObjectOffset {
                    reg,
                    name: name(),
                    off,
                    variable: pointer.variable_offset(&self.target),
                }
            } else if pointer.ty.has(Flags::USER | Flags::PERCPU) {
                let space = if pointer.ty.has(Flags::USER) { "user" } else { "percpu" };
                AccessFault::ForeignMemory { reg, name: name(), space, off }
            } else {
                return Ok(());
            };
        Err(fault.into())
    }

    fn find_member(&self, object: TypeRef, off: i32, size: u32, allocated: bool) -> Result<Option<Pointer>> {
        Ok(self.analysis.members.find(self.analysis.types, Query { object, off, size, allocated })?)
    }

    /// The qualifiers of a pointer that is loaded through `holder`, given those of its declaration.
    fn inherit_trust(&self, holder: &Value, declared: Flags, promise: Option<Promise>) -> Flags {
        if !self.has(Feature::TracksTrust) {
            return declared | holder.ty.flags & Flags::UNTRUSTED;
        }
        if holder.ty.has(Flags::UNTRUSTED) {
            return Flags::UNTRUSTED;
        }
        if !self.is_trusted(holder) && !holder.ty.has(Flags::RCU) {
            return declared - Flags::RCU;
        }
        match promise {
            Some(Promise::Trusted) => declared | Flags::TRUSTED,
            Some(Promise::TrustedOrNull) => declared | Flags::TRUSTED | Flags::MAYBE_NULL,
            _ if !self.in_rcu_section() => Flags::UNTRUSTED,
            Some(Promise::Rcu) => declared | Flags::RCU,
            Some(Promise::RcuOrNull) => (declared - Flags::UNTRUSTED) | Flags::RCU | Flags::MAYBE_NULL,
            None if declared.contains(Flags::RCU) => declared | Flags::MAYBE_NULL,
            None => declared,
        }
    }
}
