//! Loads from and stores to the program's context.

use bpfv_abi::ProgramType;

use super::{Access, Direction};
use crate::fault::{AccessFault, Rejection, Result};
use crate::rules::{Rules, View};
use crate::state::{Flags, Id, Kind, Pointee, Type, Value, ValueId};
use crate::target::context::arguments::Argument;
use crate::target::context::layout::Request;
use crate::target::context::{PacketUse, ProgramKind};
use crate::target::types::logged_name;
use crate::target::{Feature, Target, TypeRef};

impl Access {
    pub(super) fn request(&self, target: &Target) -> Request {
        let sign_extends = matches!(self.direction, Direction::Load { signed: true, .. })
            && target.has(Feature::PacketPointersLoadUnsigned);
        Request { off: self.off, size: self.size.bytes() as u8, write: self.is_store(), sign_extends }
    }

    /// Whether what is loaded goes to a register, and is not merely checked.
    pub(super) fn has_destination(&self) -> bool {
        matches!(self.direction, Direction::Load { dst: Some(_), .. })
    }
}

impl<V: View> Rules<'_, V> {
    #[doc(alias = "check_ctx_access")]
    pub(in crate::rules) fn access_context(&mut self, access: &Access) -> Result<ValueId> {
        self.check_no_leak(access, "ctx")?;
        let request = match self.has(Feature::ContextsTakeOffsets) {
            true => self.moved_request(access)?,
            false => self.check_unmodified(access.base, false).map(|()| access.request(&self.target))?,
        };
        let hook = &self.analysis.hook;
        let Some(layout) = hook.kind.layout else {
            return match hook.argument(request, self.kernel) {
                Ok(argument) => self.load_argument(argument, access),
                Err(None) => Err(refusal(request, hook.kind).into()),
                Err(Some(cause)) => Err(Rejection::from(cause).then(refusal(request, hook.kind))),
            };
        };
        let field = layout.grant(request, (hook.program_type, hook.attach_type), self.kernel.target());
        match field.ok_or_else(|| refusal(request, hook.kind))?.pointer {
            None => Ok(ValueId::UNKNOWN),
            Some((ty, None)) => Ok(self.loaded_pointer(access, ty, Pointee::None)),
            Some((ty, Some(name))) => {
                let object = self.kernel.known(name).ok_or_else(|| refusal(request, hook.kind))?;
                Ok(self.loaded_pointer(access, ty, Pointee::Btf(object)))
            }
        }
    }

    /// An access through a context pointer that may have been moved, as far on as it can be.
    #[inline(never)]
    fn moved_request(&self, access: &Access) -> Result<Request> {
        let (hook, request) = (&self.analysis.hook, access.request(&self.target));
        if hook.program_type != ProgramType::Syscall {
            return self.check_unmodified(access.base, !hook.kind.converts_context()).map(|()| request);
        }
        // These are plain bytes of the caller's, of which any that fit can be accessed at any alignment.
        self.check_region(access.base, request.off, request.size.into(), u16::MAX.into(), false)?;
        Ok(Request { off: 0, ..request })
    }

    /// Whether the program may store to the packet.
    pub(in crate::rules) fn may_write_packet(&self) -> bool {
        matches!(self.analysis.hook.kind.packet, PacketUse::ReadWrite | PacketUse::OptionValue)
    }

    /// Whether the program may pass packet memory to a helper, given whether the helper takes any.
    pub(in crate::rules) fn may_pass_packet(&self, write: bool, helper_takes_packets: bool) -> bool {
        match self.analysis.hook.kind.packet {
            PacketUse::None => false,
            PacketUse::Read => !write && helper_takes_packets,
            PacketUse::ReadWrite => helper_takes_packets,
            PacketUse::OptionValue => true,
        }
    }

    /// The pointer that a load yields. One that may be null gets an id, which its null test decides.
    pub(super) fn loaded_pointer(&mut self, access: &Access, ty: Type, target: Pointee) -> ValueId {
        if !access.has_destination() {
            return ValueId::UNKNOWN;
        }
        let is_tested = ty.may_be_null() || self.tests_tracepoint_argument(ty);
        let id = if is_tested { self.view.fresh_id() } else { Id::NONE };
        self.view.values_mut().add(Value { id, ..Value::pointer(ty, target) })
    }

    fn load_argument(&mut self, argument: Argument, access: &Access) -> Result<ValueId> {
        Ok(match argument {
            Argument::Scalar => ValueId::UNKNOWN,
            Argument::Result => self.load_hook_result(access)?,
            Argument::Buffer(ty) => self.loaded_pointer(access, ty, Pointee::None),
            Argument::Ambiguous { index, ty } => {
                self.note_argument(index, ty);
                self.view.note(format_args!("marking pointer arg{index} as scalar as it may encode error"));
                ValueId::UNKNOWN
            }
            Argument::Object { ty, flags, declared } => {
                if let Some((index, declared)) = declared {
                    self.note_argument(index, declared);
                }
                self.loaded_pointer(access, Kind::Btf.with(flags), Pointee::Btf(ty))
            }
            Argument::Owned(ty) => {
                let id = self.given_reference().ok_or(AccessFault::ReleasedArgument { off: access.off })?;
                let pointer =
                    self.with_reference(Value::pointer(Kind::Btf.with(Flags::TRUSTED), Pointee::Btf(ty)), id);
                self.view.values_mut().add(pointer)
            }
        })
    }

    /// The result that the previous LSM program gave is one that this one could give.
    fn load_hook_result(&mut self, access: &Access) -> Result<ValueId> {
        let (Some(range), Direction::Load { dst: Some(dst), .. }) =
            (self.analysis.hook.lsm_result_range(self.kernel), access.direction)
        else {
            return Ok(ValueId::UNKNOWN);
        };
        let mut value = Value::unknown();
        if self.analysis.hook.declared_type == ProgramType::Lsm
            && self.has(Feature::LsmResultsNarrowOldValues)
        {
            value = Value { ty: value.ty, ..*self.view.reg(dst) };
        }
        value.bounds.narrow_signed(range.min, range.max, &self.target);
        let result = self.view.values_mut().add(value);
        self.repaired(result, "s32_range")
    }

    fn note_argument(&mut self, index: usize, ty: TypeRef) {
        if self.view.is_logging() {
            let (func, ty) = (self.analysis.hook.name, self.analysis.types.get(ty));
            let (id, kind, name) = (ty.id(), ty.kind().name(), logged_name(ty.name()));
            self.view.note(format_args!("func '{func}' arg{index} has btf_id {id} type {kind} '{name}'\n"));
        }
    }
}

#[cold]
fn refusal(Request { off, size, write, .. }: Request, kind: &ProgramKind) -> AccessFault {
    AccessFault::ContextAccess { off, size, write, field: kind.layout.and_then(|layout| layout.name_at(off)) }
}
