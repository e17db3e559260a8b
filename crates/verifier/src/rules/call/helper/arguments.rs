//! Checks one argument of a helper against its prototype.

use bpfv_abi::{MapFlags, MapType};
use bpfv_isa::Reg;

use super::HelperCall;
use super::accepted::{accepted_types, as_seen_by};
use crate::domain::Tnum;
use crate::facts::Patches;
use crate::fault::{CallFault, Expected, KfuncFault, ResourceFault, Result};
use crate::program::SubprogIdx;
use crate::rules::call::fields::{FieldUse, known_offset, map_instance};
use crate::rules::call::lock::LockFamily;
use crate::rules::call::pointer::Passing;
use crate::rules::call::stack::Origin;
use crate::rules::{Rules, View};
use crate::state::{Byte, Cell, Flags, Kind, Place, Pointee, SlotIdx};
use crate::target::helpers::{Arg, ArgKind, Helper, Usage};
use crate::target::maps::fields::FieldKind;
use crate::target::{BuildOption, Capabilities, Feature, Known, TypeRef, Wording};

impl<'a, V: View> Rules<'a, V> {
    #[inline(always)]
    #[doc(alias = "check_func_arg")]
    pub(super) fn check_helper_argument(&mut self, call: &mut HelperCall<'a>, reg: Reg, arg: &Arg) -> Result {
        let handle = self.view.read(reg)?;
        if arg.kind == ArgKind::Anything && handle.is_scalar() {
            return Ok(());
        }
        let value = self.view.value(handle);
        let is_whole = |kind| value.ty.is(kind) && value.off == 0 && value.bounds.bits == Tnum::ZERO;
        let is_own_memory = || value.ty.is(Kind::Stack) || value.ty.is(Kind::MapValue);
        // Nearly every argument is one of these, which pass the general checks by construction.
        match arg.kind {
            ArgKind::Anything
                if value.kind() != Kind::Btf && self.target.capabilities().may_leak_pointers() =>
            {
                Ok(())
            }
            ArgKind::Context if is_whole(Kind::Context) => Ok(()),
            ArgKind::Buffer(_) if is_own_memory() => Ok(()),
            ArgKind::Key if is_own_memory() => self.use_key(call, reg),
            ArgKind::Value(usage) if is_own_memory() && self.has_plain_values(call) => {
                self.use_value(call, reg, usage)
            }
            ArgKind::Size { may_be_zero } if value.ty.is(Kind::Scalar) => {
                self.use_size(call, reg, may_be_zero)
            }
            ArgKind::Map if is_whole(Kind::Map) && call.map.is_none() => {
                call.map = map_instance(value);
                Ok(())
            }
            _ => self.check_any_argument(call, reg, *arg),
        }
    }

    #[inline(never)]
    fn check_any_argument(&mut self, call: &mut HelperCall<'a>, reg: Reg, arg: Arg) -> Result {
        self.note_if_typed(reg);
        if arg.kind == ArgKind::Anything {
            let may_leak = self.target.capabilities().may_leak_pointers();
            return if may_leak { Ok(()) } else { Err(CallFault::PassesAddress(reg).into()) };
        }
        let value = self.view.reg(reg);
        if value.ty.is_packet() && !self.may_pass_packet(false, call.proto.takes_packet) {
            return Err(CallFault::PacketNotForHelper.into());
        }
        let arg = if let ArgKind::Value(_) = arg.kind { self.map_value_argument(call, arg)? } else { arg };
        let (reference, is_null) = (self.reference_of(value), arg.nullable && value.is_null());
        if !is_null {
            self.check_argument_type(call, reg, arg)?;
        } else if self.has(Feature::NullArgumentsArePrecise) {
            self.view.mark_precise(reg)?;
        }
        if arg.released {
            self.check_can_be_released(call, reg, arg.kind, reference.is_some() || is_null)?;
            call.released = Some(reg);
        }
        if reference.is_some() && !(arg.kind == ArgKind::KptrField && self.has(Feature::KptrsLiveInObjects)) {
            if call.reference.is_some() && !self.has(Feature::ReferencesHaveParents) {
                let fault =
                    ResourceFault::SeveralReferences { reg, first: call.reference, second: reference };
                return Err(if self.says(Wording::SaysVerifierBug) {
                    fault.into()
                } else {
                    self.internal_error(fault)
                });
            }
            call.reference = reference;
        }
        if is_null { Ok(()) } else { self.use_argument(call, reg, arg.kind) }
    }

    /// `is_own` says that the argument holds a reference, or is a null that needs none.
    fn check_can_be_released(&self, call: &HelperCall<'_>, reg: Reg, kind: ArgKind, is_own: bool) -> Result {
        Err(match kind {
            ArgKind::Dynptr { .. } => return self.check_dynptr_is_referenced(reg),
            _ if is_own || !self.has(Feature::DeclaresReleases) => return Ok(()),
            _ if self.has(Feature::ReferencesHaveParents) => ResourceFault::ReleaserNeedsReference {
                callee: format!("helper {}", call.name().name()),
                reg,
            },
            _ => ResourceFault::ReleasesUnreferenced(reg),
        }
        .into())
    }

    #[inline(always)]
    fn has_plain_values(&self, call: &HelperCall<'_>) -> bool {
        let map_type = call.map.map(|(map, _)| self.analysis.maps.def(map).map_type);
        !matches!(map_type, Some(MapType::Sockmap | MapType::Sockhash | MapType::BloomFilter))
    }

    /// What a "value" is depends on the map: a socket, or something to test a Bloom filter with.
    fn map_value_argument(&self, call: &HelperCall<'_>, arg: Arg) -> Result<Arg> {
        let plain_value = Arg::of(ArgKind::Value(Usage::Unstated));
        match call.map.map(|(map, _)| self.analysis.maps.def(map).map_type) {
            Some(MapType::Sockmap | MapType::Sockhash) if arg == plain_value => Ok(Arg::of(ArgKind::AnySock)),
            Some(MapType::Sockmap | MapType::Sockhash) => Err(CallFault::SocketMapValue.into()),
            Some(MapType::BloomFilter) if call.helper == Helper::MapPeekElem => Ok(plain_value),
            _ => Ok(arg),
        }
    }

    #[inline]
    fn check_argument_type(&self, call: &HelperCall<'_>, reg: Reg, arg: Arg) -> Result {
        let ty = self.check_type_is_accepted(reg, arg)?;
        if ty == Kind::Btf {
            self.check_typed_argument(call, reg, arg)?;
        }
        if !self.has(Feature::ChecksArgumentOffsets) {
            return match ty {
                Kind::Context => self.check_unmodified(reg, false),
                Kind::Btf if self.view.reg(reg).bounds.bits != Tnum::ZERO && arg.kind != ArgKind::PerCpu => {
                    Err(CallFault::ObjectAtVariableOffset(reg).into())
                }
                _ => Ok(()),
            };
        }
        let passing = match arg.kind {
            ArgKind::Dynptr { .. } | ArgKind::NewDynptr(_) if ty == Kind::Stack => Passing::Dynptr,
            ArgKind::Record => Passing::Record,
            ArgKind::Context => Passing::Whole,
            _ if arg.released => Passing::Released,
            _ => Passing::Borrowed,
        };
        self.check_offset(reg, passing)
    }

    #[inline]
    fn check_type_is_accepted(&self, reg: Reg, arg: Arg) -> Result<Kind> {
        let (ty, accepted) = (self.view.reg(reg).ty, accepted_types(arg.kind, &self.target));
        let seen = if self.has(Feature::QualifiesMemory) { as_seen_by(arg, ty) } else { ty };
        match accepted.contains(&seen) {
            true => Ok(ty.kind),
            false => Err(CallFault::WrongArgumentType { reg, ty, expected: Expected(accepted) }.into()),
        }
    }

    /// Checks a typed pointer that a global function is given as it would be checked for a helper.
    pub(in crate::rules::call) fn check_object_argument(
        &self,
        reg: Reg,
        want: TypeRef,
        nullable: bool,
    ) -> Result {
        self.check_type_is_accepted(reg, Arg { nullable, ..Arg::of(ArgKind::Object(Known::TaskStruct)) })?;
        self.check_pointee(reg, want, false)?;
        self.check_offset(reg, Passing::Borrowed)
    }

    fn check_typed_argument(&self, call: &HelperCall<'_>, reg: Reg, arg: Arg) -> Result {
        let ty = self.view.reg(reg).ty;
        match arg.kind {
            ArgKind::Buffer(Usage::In) | ArgKind::Sized { usage: Usage::In, .. } => Ok(()),
            ArgKind::Key | ArgKind::Value(_) | ArgKind::Buffer(_) | ArgKind::Sized { .. } => {
                Err(CallFault::HelperWritesKernelObject { helper: call.name(), reg, ty }.into())
            }
            // Quirk: such a kernel does not look at the type of a pointer that may be null.
            _ if ty.may_be_null() && !self.has(Feature::KnowsTrustedPointers) => Ok(()),
            ArgKind::Kptr if ty.is_allocated() && ty.has(Flags::MAYBE_NULL | Flags::RCU | Flags::TRUSTED) => {
                Err(self.internal_error("invalid PTR_TO_BTF_ID register for type match"))
            }
            ArgKind::Kptr if ty.may_be_null() => {
                Err(CallFault::ArgumentMayBeNull(self.position(reg).counted_from_one()).into())
            }
            ArgKind::Kptr => call.kptr.as_ref().map_or(Ok(()), |field| self.check_kptr_type(field, reg)),
            ArgKind::Object(name) => self.check_pointee(reg, self.kernel_struct(name)?, false),
            ArgKind::AnySock => self.check_pointee(reg, self.kernel_struct(Known::SockCommon)?, false),
            _ => Ok(()),
        }
    }

    /// Does what the argument's kind calls for, once its type is known to be right.
    fn use_argument(&mut self, call: &mut HelperCall<'a>, reg: Reg, kind: ArgKind) -> Result {
        let value = self.view.reg(reg);
        match kind {
            ArgKind::Map => call.take_map(map_instance(value))?,
            ArgKind::Key => self.use_key(call, reg)?,
            ArgKind::Size { may_be_zero } => self.use_size(call, reg, may_be_zero)?,
            ArgKind::Value(usage) => self.use_value(call, reg, usage)?,
            ArgKind::Sized { usage, size, aligned } => {
                call.fill = self.check_buffer(reg, size.into(), usage, false)?.or(call.fill);
                if aligned {
                    self.check_alignment(reg, 0, size.into(), true)?;
                }
            }
            ArgKind::AllocSize if self.has(Feature::LimitsAllocationSize) => {
                call.length = self.allocation_size(reg)?
            }
            ArgKind::AllocSize if !self.has(Feature::AllocationSizesArePrecise) => {
                call.length = value.bounds.as_const().ok_or(CallFault::AllocationNotConstant(reg))? as u32;
            }
            ArgKind::AllocSize => {
                call.length = value.bounds.as_const().ok_or(CallFault::SizeNotConstant(reg))? as u32;
                self.view.mark_precise(reg)?;
            }
            ArgKind::String => call.string = self.constant_string(reg)?,
            ArgKind::Callback => {
                call.callback =
                    if let Pointee::Func(subprog) = value.target { subprog } else { SubprogIdx::MAIN }
            }
            ArgKind::PerCpu => {
                let is_allocated = value.ty.has(Flags::RCU);
                call.per_cpu = value.btf_type().map(|ty| (ty, is_allocated));
                if is_allocated {
                    self.view.facts_mut().patches |= Patches::PER_CPU_OBJECT;
                }
            }
            ArgKind::Lock if self.in_tree_callback() => {
                return Err(ResourceFault::LockInTreeCallback("spin").into());
            }
            ArgKind::Lock if call.helper == Helper::SpinLock => self.lock(reg, LockFamily::Plain)?,
            ArgKind::Lock => self.unlock(reg, LockFamily::Plain)?,
            ArgKind::Timer => {
                self.check_field(reg, FieldKind::Timer, FieldUse::Checked)?;
                if self.kernel.is_built_with(BuildOption::RealTime) {
                    return Err(CallFault::TimerOnRealTimeKernel.into());
                }
                call.map = map_instance(value);
            }
            ArgKind::KptrField => {
                (call.kptr, call.map) = (Some(self.kptr_field_at(reg)?), map_instance(value))
            }
            ArgKind::Dynptr { kind, shared } => call.dynptr = Some(self.use_dynptr(reg, kind, !shared)?),
            ArgKind::NewDynptr(kind) => {
                self.check_room_for_dynptr(reg)?;
                if self.has(Feature::TracksDynptrs) {
                    self.make_dynptr(reg, kind, Origin::Object(call.reference))?;
                } else if self.view.reg(reg).ty.is(Kind::Stack) {
                    call.new_dynptr = Some((reg, kind));
                }
            }
            _ => {}
        }
        Ok(())
    }

    /// The constant size of the memory that a helper or a kfunc is asked for.
    pub(in crate::rules::call) fn allocation_size(&mut self, reg: Reg) -> Result<u32> {
        let size = self.view.reg(reg).as_const().ok_or(KfuncFault::ResultSizeNotConstant(reg))?;
        if size > u32::MAX.into() && self.has(Feature::LimitsResultSize) {
            let what = if self.has(Feature::LimitsAllocationSize) {
                "allocation size"
            } else {
                "rdonly/rdwr_buf_size"
            };
            return Err(KfuncFault::ResultSizeTooLarge { reg, what }.into());
        }
        self.view.mark_precise(reg).map(|()| size as u32)
    }

    #[inline]
    fn use_size(&mut self, call: &mut HelperCall<'_>, reg: Reg, may_be_zero: bool) -> Result {
        let buffer = call.proto.args[reg.index() - 2].kind;
        let usage = if let ArgKind::Buffer(usage) = buffer { usage } else { Usage::In };
        call.length = self.view.reg(reg).bounds.umax() as u32;
        if let Some(fill) = self.check_sized_buffer(reg, usage, may_be_zero)? {
            call.fill = Some(fill);
        }
        Ok(())
    }

    #[inline(always)]
    fn use_value(&mut self, call: &mut HelperCall<'_>, reg: Reg, usage: Usage) -> Result {
        let size = call.map.map_or(0, |(map, _)| self.analysis.maps.def(map).value_size);
        call.fill = self.check_buffer(reg, size as i32, usage, false)?.or(call.fill);
        Ok(())
    }

    #[inline(always)]
    fn use_key(&mut self, call: &mut HelperCall<'_>, reg: Reg) -> Result {
        let Some(map) = call.map.map(|(map, _)| self.analysis.maps.def(map)) else { return Ok(()) };
        self.check_buffer(reg, map.key_size as i32, Usage::In, false)?;
        if self.has(Feature::KnowsConstantKeys)
            && matches!(map.map_type, MapType::Array | MapType::PercpuArray)
            && !(map.flags.contains(MapFlags::INNER_MAP) && self.has(Feature::InnerArraysMayLackKeys))
        {
            call.key_is_present =
                self.constant_key(reg, map.key_size)?.is_some_and(|key| key < map.max_entries.into());
        }
        Ok(())
    }

    /// The key that a register points to, if it is a constant on the stack. It is then precise.
    #[inline(never)]
    fn constant_key(&mut self, reg: Reg, size: u32) -> Result<Option<u64>> {
        let pointer = self.view.reg(reg);
        let is_capable = self.target.capabilities().intersects(Capabilities::BPF | Capabilities::SYS_ADMIN);
        if !is_capable || !pointer.ty.is(Kind::Stack) || pointer.bounds.as_const().is_none() {
            return Ok(None);
        }
        let (frame, off) = (pointer.frame(), known_offset(pointer) as i32);
        let slot = self.view.slot(frame, SlotIdx::at(off));
        let run_of = |byte| {
            (0..=(!off & 7) as usize).rev().take_while(|&at| slot.bytes.get(at) == byte).count() as u32
        };
        if run_of(Byte::Zero) >= size {
            return Ok(Some(0));
        }
        let key = self
            .view
            .value(slot.value)
            .as_const()
            .filter(|_| slot.bytes.is_spill() && run_of(Byte::Spill) == size);
        if key.is_some() {
            self.view.mark_place_precise(Place { frame, cell: Cell::Slot(SlotIdx::at(off)) })?;
        }
        Ok(key)
    }
}
