//! Loads and stores, passed on by the kind of pointer that they go through.
//!
//! Every access takes the same way. For the commonest, those through the frame pointer, that way is
//! compiled again with what is known beforehand filled in: `OWN_FRAME` says that the base is `r10`.

mod atomic;
mod bounds;
mod btf;
mod buffer;
mod ctx;
mod guarded;
mod kptr;
mod map;
mod socket;
mod stack;
mod stack_range;

use bpfv_isa::{Reg, Size, Width};

pub(super) use stack_range::StackRange;

use crate::eval::Cast;
use crate::fault::{MemoryFault, Result};
use crate::rules::{Rules, View};
use crate::state::{Flags, FrameIdx, Kind, Pointee, Running, SlotIdx, Type, Value, ValueId};
use crate::target::{Feature, Wording};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    /// Without `dst`, the read half of an atomic operation.
    Load { dst: Option<Reg>, signed: bool },
    /// Without `source`, an immediate, or a number that is not known.
    Store { source: Option<Reg> },
}

/// One access to memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub base: Reg,
    /// The instruction's offset plus the fixed offset of the pointer.
    pub off: i32,
    pub size: Size,
    pub direction: Direction,
}

impl Access {
    pub fn is_store(&self) -> bool {
        matches!(self.direction, Direction::Store { .. })
    }

    /// The size, as range checks take it.
    pub fn len(&self) -> i32 {
        self.size.bytes() as i32
    }
}

/// In a form from which the compiler sees that it is aligned, and within the stack.
#[inline(always)]
fn offset_of(slot: SlotIdx) -> i16 {
    !(8 * slot.index() as i16 + 7)
}

impl<V: View> Rules<'_, V> {
    #[inline(never)]
    #[doc(alias = "check_load_mem")]
    pub(super) fn load(&mut self, dst: Reg, base: Reg, off: i16, size: Size, signed: bool) -> Result {
        self.load_through::<false>(dst, base, off, size, signed)
    }

    #[inline(never)]
    pub(super) fn load_from_frame(&mut self, dst: Reg, off: i16, size: Size) -> Result {
        self.load_through::<true>(dst, Reg::FP, off, size, false)
    }

    #[inline(always)]
    pub(super) fn fill_register(&mut self, dst: Reg, slot: SlotIdx) -> Result {
        self.load_through::<true>(dst, Reg::FP, offset_of(slot), Size::DW, false)
    }

    #[inline(always)]
    pub(super) fn spill_register(&mut self, slot: SlotIdx, source: Reg) -> Result {
        self.store::<true>(Reg::FP, offset_of(slot), Size::DW, Some(source))
    }

    #[inline(always)]
    fn load_through<const OWN_FRAME: bool>(
        &mut self,
        dst: Reg,
        base: Reg,
        off: i16,
        size: Size,
        signed: bool,
    ) -> Result {
        let ty = self.read_base::<OWN_FRAME>(base)?;
        self.access_through::<OWN_FRAME>(
            base,
            off.into(),
            size,
            Direction::Load { dst: Some(dst), signed },
            false,
        )?;
        self.record_pointer::<OWN_FRAME>(ty, true)
    }

    #[inline(always)]
    #[doc(alias = "check_store_reg")]
    fn store<const OWN_FRAME: bool>(
        &mut self,
        base: Reg,
        off: i16,
        size: Size,
        source: Option<Reg>,
    ) -> Result {
        source.map_or(Ok(()), |source| self.view.require(source))?;
        let ty = self.read_base::<OWN_FRAME>(base)?;
        let is_unconverted = source.is_none() && !self.has(Feature::StoresImmediatesToContext);
        if is_unconverted && ty.is(Kind::Context) {
            return Err(
                MemoryFault::InstructionNotForPointer { what: "BPF_ST stores into", reg: base, ty }.into()
            );
        }
        self.access_through::<OWN_FRAME>(base, off.into(), size, Direction::Store { source }, false)?;
        if is_unconverted {
            self.view.facts_mut().add_pointer(ty);
            return Ok(());
        }
        self.record_pointer::<OWN_FRAME>(ty, false)
    }

    #[inline(never)]
    pub(super) fn store_register<const OWN_FRAME: bool>(
        &mut self,
        base: Reg,
        off: i16,
        size: Size,
        source: Reg,
    ) -> Result {
        self.store::<OWN_FRAME>(base, off, size, Some(source))
    }

    #[inline(never)]
    pub(super) fn store_immediate<const OWN_FRAME: bool>(
        &mut self,
        base: Reg,
        off: i16,
        size: Size,
    ) -> Result {
        self.store::<OWN_FRAME>(base, off, size, None)
    }

    #[inline(always)]
    fn read_base<const OWN_FRAME: bool>(&mut self, base: Reg) -> Result<Type> {
        if OWN_FRAME {
            self.view.show_reg(Reg::FP);
            return Ok(Kind::Stack.plain());
        }
        self.view.read(base).map(|pointer| self.view.value(pointer).ty)
    }

    /// Checks an access through `base`, and gives a load's destination its value.
    #[inline(never)]
    #[doc(alias = "check_mem_access")]
    pub(super) fn access(
        &mut self,
        base: Reg,
        off: i32,
        size: Size,
        direction: Direction,
        aligned: bool,
    ) -> Result {
        self.access_through::<false>(base, off, size, direction, aligned)
    }

    #[inline(always)]
    fn access_through<const OWN_FRAME: bool>(
        &mut self,
        base: Reg,
        off: i32,
        size: Size,
        direction: Direction,
        aligned: bool,
    ) -> Result {
        let frame_pointer = Value::pointer(
            Kind::Stack,
            Pointee::Stack(if OWN_FRAME { self.view.top_index() } else { FrameIdx(0) }),
        );
        let pointer = if OWN_FRAME { &frame_pointer } else { self.view.reg(base) };
        self.check_alignment_of(base, pointer, off, size.bytes(), aligned)?;
        let (ty, access) = (pointer.ty, &Access { base, off: off + pointer.off, size, direction });
        let loaded = match ty.kind {
            _ if ty.may_be_null() && !(ty.kind == Kind::Buf && self.has(Feature::ReadsNullableBuffers)) => {
                return Err(MemoryFault::InvalidDereference { reg: base, ty }.into());
            }
            Kind::Stack if OWN_FRAME => {
                self.access_stack(access, &self.locate_access(pointer, access)?, Running)?
            }
            Kind::Stack => self.access_any_stack(access)?,
            Kind::MapValue => self.access_map_value(access)?,
            Kind::Packet | Kind::PacketMeta => self.access_packet(access)?,
            Kind::Context => self.access_context(access)?,
            Kind::Mem | Kind::MapKey => self.access_region(access)?,
            Kind::Btf => self.access_btf(access)?,
            Kind::Map => self.access_map_object(access)?,
            Kind::Socket | Kind::SockCommon | Kind::TcpSock | Kind::XdpSock => self.access_socket(access)?,
            Kind::FlowKeys => self.access_flow_keys(access)?,
            Kind::TpBuffer | Kind::Buf => self.access_buffer(access)?,
            Kind::Arena => ValueId::UNKNOWN,
            Kind::NotInit | Kind::Scalar | Kind::PacketEnd | Kind::Func | Kind::Insn | Kind::Dynptr => {
                return Err(MemoryFault::InvalidDereference { reg: base, ty }.into());
            }
        };
        if let Direction::Load { dst: Some(dst), signed } = direction {
            self.write_loaded(dst, loaded, size, signed)?;
        }
        Ok(())
    }

    #[inline(always)]
    fn write_loaded(&mut self, dst: Reg, loaded: ValueId, size: Size, signed: bool) -> Result {
        let value = match loaded {
            _ if !loaded.is_scalar() => loaded,
            _ if size == Size::DW => self.repaired(loaded, "ldx")?,
            ValueId::UNKNOWN if !signed => ValueId::unknown(size),
            _ => self.extend_loaded(loaded, size, signed)?,
        };
        self.view.write_handle(dst, value);
        Ok(())
    }

    #[inline(never)]
    fn extend_loaded(&mut self, loaded: ValueId, size: Size, signed: bool) -> Result<ValueId> {
        let extended = match signed {
            true => {
                let is_changed = self.view.value(loaded).bounds.umax() >> (size.bits() - 1) != 0;
                let source = if is_changed && self.has(Feature::NarrowingUnlinks) {
                    self.unlinked(loaded)
                } else {
                    loaded
                };
                self.cast(Cast::SignExtend(size, Width::W64), source)
            }
            false => self.cast(Cast::Truncate(size), loaded),
        };
        self.repaired(extended, "ldx")
    }

    /// Without `CAP_PERFMON`, only numbers may be stored where user space can read them.
    #[inline]
    fn check_no_leak(&self, access: &Access, into: &'static str) -> Result {
        match access.direction {
            Direction::Store { source: Some(reg) }
                if !self.target.capabilities().may_leak_pointers() && !self.view.reg(reg).is_scalar() =>
            {
                Err(MemoryFault::LeaksAddress { reg, into }.into())
            }
            _ => Ok(()),
        }
    }

    #[inline(always)]
    pub(super) fn log_region_access(&mut self) {
        if self.says(Wording::LogsWholeStates) && self.view.is_logging() {
            self.view.log_changes();
        }
    }

    fn access_packet(&mut self, access: &Access) -> Result<ValueId> {
        if access.is_store() && !self.may_write_packet() {
            return Err(MemoryFault::WriteToPacket.into());
        }
        self.check_no_leak(access, "packet")?;
        self.check_packet_range(access.base, access.off, access.len(), false)?;
        Ok(ValueId::UNKNOWN)
    }

    fn access_region(&mut self, access: &Access) -> Result<ValueId> {
        let (reg, pointer) = (access.base, self.view.reg(access.base));
        let limit = match pointer.map() {
            Some(_) if access.is_store() => return Err(MemoryFault::WriteToMapKey(reg).into()),
            Some(map) => self.analysis.maps.def(map).key_size,
            None if access.is_store() && pointer.ty.has(Flags::RDONLY) => {
                return Err(MemoryFault::WriteToReadOnlyMemory { reg, ty: pointer.ty }.into());
            }
            // Such a load is a probe, so any address will do.
            None if pointer.ty.flags.contains(Flags::RDONLY | Flags::UNTRUSTED) => {
                return Ok(ValueId::UNKNOWN);
            }
            None => pointer.mem_size(),
        };
        self.check_no_leak(access, "mem")?;
        self.log_region_access();
        self.check_region(reg, access.off, access.len(), limit, false)?;
        Ok(ValueId::UNKNOWN)
    }

    /// The kernel rewrites accesses through some kinds of pointer, so all paths must agree on those.
    /// That an access is through the frame pointer is known from [decoding](crate::rules::Form::is_through_frame).
    #[inline(always)]
    fn record_pointer<const OWN_FRAME: bool>(&mut self, ty: Type, is_load: bool) -> Result {
        if OWN_FRAME || self.view.facts().pointer == ty { Ok(()) } else { self.merge_pointer(ty, is_load) }
    }

    #[inline(never)]
    #[doc(alias = "save_aux_ptr_type")]
    fn merge_pointer(&mut self, ty: Type, is_load: bool) -> Result {
        let (target, facts) = (&self.target, self.view.facts_mut());
        facts.add_pointer(ty);
        if facts.pointer.kind == Kind::NotInit {
            facts.pointer = ty;
        }
        let seen = facts.pointer;
        let probes_memory = target.has(Feature::ProbesMergedLoads);
        let is_rewritten = |ty: Type| match ty.kind {
            Kind::Mem => probes_memory && ty.may_fault(),
            kind => matches!(kind, Kind::Context | Kind::Btf | Kind::Arena) || kind.is_socket(),
        };
        if seen == ty || !(is_rewritten(seen) || is_rewritten(ty)) {
            return Ok(());
        }
        facts.pointer = match (seen.kind, ty.kind) {
            (Kind::Btf | Kind::Mem, Kind::Btf | Kind::Mem)
                if is_load && target.has(Feature::LoadsMergeMemoryAndBtf) =>
            {
                let kind = if seen.kind == ty.kind { Kind::Btf } else { Kind::Mem };
                match (probes_memory, seen.may_fault() || ty.may_fault()) {
                    (false, _) => kind.with((seen.flags | ty.flags) & (Flags::UNTRUSTED | Flags::RDONLY)),
                    // Two kernel pointers are always probed. Saying so at once means that a second merge changes nothing.
                    (true, _) if seen.kind == Kind::Btf && ty.kind == Kind::Btf => {
                        kind.with(Flags::UNTRUSTED)
                    }
                    (true, true) => Kind::Mem.with(Flags::UNTRUSTED | Flags::RDONLY),
                    (true, false) => kind.with((seen.flags | ty.flags) & Flags::RDONLY),
                }
            }
            (Kind::Btf, Kind::Btf) if is_load && target.has(Feature::LoadsMergeTrust) => {
                Kind::Btf.with(Flags::UNTRUSTED)
            }
            _ => return Err(MemoryFault::MixedPointerKinds.into()),
        };
        Ok(())
    }
}
