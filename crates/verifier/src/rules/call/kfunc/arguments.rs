//! Checks the arguments of a kfunc by the roles of its parameters.

use bpfv_abi::{AttachType, ProgramType};
use bpfv_isa::Reg;

use super::KfuncCall;
use super::signature::Kfunc;
use crate::fault::{CallFault, FunctionFault, KfuncFault, Position, Rejection, ResourceFault, Result};
use crate::rules::call::fields::{FieldUse, map_instance};
use crate::rules::call::lock::LockFamily;
use crate::rules::call::pointer::Passing;
use crate::rules::call::stack::Origin;
use crate::rules::{Rules, View};
use crate::state::{DynptrKind, Id, Kind, Pointee};
use crate::target::kfuncs::{Flags, Parameter, Role, Special};
use crate::target::maps::fields::FieldKind;
use crate::target::{BuildOption, Feature, Known};

/// One argument, with the parameter that it is for.
#[derive(Clone, Copy)]
pub(super) struct Argument<'k> {
    pub kfunc: &'k Kfunc<'k>,
    pub parameter: &'k Parameter<'k>,
    pub reg: Reg,
}

impl<'k> Argument<'k> {
    pub fn all(kfunc: &'k Kfunc<'k>) -> impl Iterator<Item = Argument<'k>> {
        kfunc.parameters.iter().zip(&Reg::ARGS).map(move |(parameter, &reg)| Argument {
            kfunc,
            parameter,
            reg,
        })
    }

    /// Its position, from 0.
    pub fn number(self) -> u8 {
        self.reg.number() - 1
    }

    pub fn position(self) -> Position {
        Position { reg: self.reg, number: (!self.kfunc.names_registers).then(|| self.number()) }
    }

    pub fn next(self) -> Option<Argument<'k>> {
        Argument::all(self.kfunc).nth(self.reg.index())
    }

    #[cold]
    pub fn wrong(self, problem: impl Into<String>) -> Rejection {
        KfuncFault::WrongArgument { arg: self.position(), problem: problem.into() }.into()
    }

    /// Fails with `problem` unless the argument `fits`.
    pub fn require(self, fits: bool, problem: &str) -> Result {
        if fits { Ok(()) } else { Err(self.wrong(problem)) }
    }
}

/// What is passed for a parameter that could be any pointer.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Shape {
    /// The parameter's role says it.
    ByRole,
    Object,
    Callback,
    Memory,
    /// Memory whose length is the next argument.
    Buffer,
}

impl<V: View> Rules<'_, V> {
    pub(super) fn check_kfunc_arguments(&mut self, kfunc: &Kfunc<'_>, call: &mut KfuncCall) -> Result {
        let mut arguments = Argument::all(kfunc);
        while let Some(argument) = arguments.next() {
            match argument.parameter.role {
                Role::Hidden => {}
                Role::Scalar | Role::Constant | Role::ResultSize { .. } | Role::Unrecognized => {
                    self.check_scalar_argument(argument, call)?;
                }
                _ => {
                    if self.check_pointer_argument(argument, call)? == Shape::Buffer {
                        arguments.next();
                    }
                }
            }
        }
        check_has_reference_to_release(kfunc, call)
    }

    pub(super) fn check_scalar_argument(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let (reg, parameter) = (argument.reg, argument.parameter);
        let value = self.view.reg(reg);
        match parameter.role {
            Role::Unrecognized => Err(FunctionFault::UnrecognizedParameter {
                arg: argument.number(),
                kind: parameter.ty.kind().name(),
            }
            .into()),
            _ if !value.ty.is(Kind::Scalar) => Err(FunctionFault::ArgumentNotScalar(reg).into()),
            Role::Constant => {
                call.constant = value.as_const().ok_or(KfuncFault::ArgumentNotConstant(reg))?;
                self.view.mark_precise(reg)
            }
            Role::ResultSize { read_only } => {
                call.result_memory = Some((self.allocation_size(reg)?, read_only));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn check_pointer_argument(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result<Shape> {
        let Argument { kfunc, parameter, reg } = argument;
        let value = self.view.reg(reg);
        let (needs_trust, nullable) = (
            kfunc.is(Flags::TRUSTED_ARGS | Flags::RELEASE | Flags::RCU)
                || self.has(Feature::KfuncArgumentsAreTrusted),
            parameter.suffix == "nullable",
        );
        if needs_trust && !nullable && (value.is_null() || value.ty.may_be_null()) {
            return Err(KfuncFault::TrustedMayBeNull(argument.position()).into());
        }
        let is_released = if self.has(Feature::ReferencesHaveParents) {
            self.take_reference(argument, call)?
        } else {
            self.take_any_reference(argument, call)?
        };
        if nullable && value.is_null() && parameter.role != Role::Context && !self.has_length(argument) {
            return Ok(Shape::ByRole);
        }
        let shape = self.shape_of(argument)?;
        if parameter.role == Role::Map {
            self.check_same_map(argument, call)?;
        }
        let is_trusted =
            needs_trust && (shape == Shape::Object || matches!(parameter.role, Role::Map | Role::Allocated));
        if is_trusted {
            self.check_is_trusted(argument)?;
        }
        let is_whole = is_released || is_trusted && self.has(Feature::TrustedArgumentsAreWhole);
        let passing = match (is_whole, parameter.role) {
            (false, _) => Passing::Borrowed,
            (true, Role::Dynptr) if self.view.reg(reg).ty.is(Kind::Stack) => Passing::Dynptr,
            (true, _) => Passing::Released,
        };
        self.check_offset(reg, passing)?;
        match shape {
            Shape::ByRole => self.check_by_role(argument, call)?,
            Shape::Object => self.check_kernel_object(argument, kfunc.refer_to(parameter.pointee))?,
            Shape::Callback => self.take_callback(argument, call)?,
            Shape::Memory => {
                self.check_shared_buffer(reg, Self::size_of_pointee(argument.number(), parameter.pointee)?)?
            }
            Shape::Buffer => self.check_buffer_and_length(argument, call)?,
        }
        Ok(shape)
    }

    /// Notes the argument's reference. True if the call releases it, as it does that of its first argument.
    pub(super) fn take_reference(&self, argument: Argument<'_>, call: &mut KfuncCall) -> Result<bool> {
        let Argument { kfunc, parameter, reg } = argument;
        let value = self.view.reg(reg);
        let (reference, is_released) = (self.reference_of(value), reg == Reg::R1 && kfunc.is(Flags::RELEASE));
        if reference.is_some() {
            call.reference = reference;
        } else if is_released && parameter.role != Role::Dynptr && !value.is_null() {
            let callee = format!("kfunc {}", kfunc.name);
            return Err(ResourceFault::ReleaserNeedsReference { callee, reg }.into());
        }
        Ok(is_released)
    }

    /// The same where a call releases whichever argument has a reference.
    fn take_any_reference(&self, argument: Argument<'_>, call: &mut KfuncCall) -> Result<bool> {
        let (reg, first, second) = (argument.reg, call.reference, self.view.reg(argument.reg).ref_id);
        let is_released = second.is_some() && argument.kfunc.is(Flags::RELEASE);
        if is_released && first.is_some() {
            return Err(self.internal_error(ResourceFault::SeveralReferences { reg, first, second }));
        }
        if second.is_some() {
            call.reference = second;
        }
        Ok(is_released)
    }

    pub(super) fn take_callback(&self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let value = self.view.reg(argument.reg);
        let (true, Pointee::Func(subprog)) = (value.ty.is(Kind::Func), value.target) else {
            return Err(KfuncFault::NotFunction(argument.position()).into());
        };
        call.callback = subprog;
        Ok(())
    }

    fn shape_of(&self, argument: Argument<'_>) -> Result<Shape> {
        let parameter = argument.parameter;
        if parameter.role != Role::Pointer {
            Ok(Shape::ByRole)
        } else if self.object_type_of(argument.reg).is_some() {
            argument.check_declares_object().map(|()| Shape::Object)
        } else if parameter.pointee.kind() == bpfv_btf::Kind::FuncProto {
            Ok(Shape::Callback)
        } else {
            let has_length = self.has_length(argument);
            argument
                .check_declares_memory(has_length)
                .map(|()| if has_length { Shape::Buffer } else { Shape::Memory })
        }
    }

    pub(super) fn has_length(&self, argument: Argument<'_>) -> bool {
        argument
            .next()
            .is_some_and(|next| next.parameter.is_length() && self.view.reg(next.reg).ty.is(Kind::Scalar))
    }

    pub(super) fn check_buffer_and_length(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let Some(length) = argument.next() else { return Ok(()) };
        if !(matches!(argument.parameter.suffix, "opt" | "nullable") && self.view.reg(argument.reg).is_null())
        {
            let invalid =
                KfuncFault::InvalidBuffer { memory: argument.position(), length: length.position() };
            self.check_shared_sized_buffer(length.reg).map_err(|why| why.then(invalid))?;
        }
        if length.parameter.suffix == "szk" {
            call.constant =
                self.view.reg(length.reg).as_const().ok_or(KfuncFault::ArgumentNotConstant(length.reg))?;
        }
        Ok(())
    }

    pub(super) fn check_by_role(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let Argument { kfunc, parameter, reg } = argument;
        let ty = self.view.reg(reg).ty;
        let by_lock = matches!(kfunc.special, Special::LockIrqSave | Special::UnlockIrqRestore);
        match parameter.role {
            Role::Context if !ty.is(Kind::Context) => {
                let got =
                    if self.has(Feature::ClassifiesKfuncArguments) { ty.to_string() } else { "PTR".into() };
                Err(FunctionFault::ContextExpected { arg: argument.position(), got }.into())
            }
            Role::Allocated => self.check_object_to_drop(argument),
            Role::Counted => self.check_counted_object(argument, call),
            Role::Dynptr => self.check_dynptr_argument(argument, call),
            Role::Iterator => self.check_iterator_argument(argument, call),
            Role::Map => self.check_kernel_object(argument, self.kernel_struct(Known::BpfMap)?),
            Role::String => {
                argument.require(ty.is(Kind::MapValue), "doesn't point to a const string")?;
                self.constant_string(reg).map(drop)
            }
            Role::IrqFlags => {
                argument.require(ty.is(Kind::Stack), "doesn't point to an irq flag on stack")?;
                match kfunc.special {
                    Special::IrqSave | Special::LockIrqSave => self.save_irq_flags(reg, by_lock),
                    _ => self.restore_irq_flags(reg, by_lock),
                }
            }
            Role::Field(FieldKind::ResSpinLock)
                if self.has(Feature::TreeCallbacksBindCallees) && self.in_tree_callback() =>
            {
                Err(ResourceFault::LockInTreeCallback("res_spin").into())
            }
            Role::Field(FieldKind::ResSpinLock) => {
                argument.require(
                    super::graph::may_hold_fields(ty),
                    "doesn't point to map value or allocated object",
                )?;
                let family = if by_lock { LockFamily::ResilientIrq } else { LockFamily::Resilient };
                match kfunc.special {
                    Special::Lock | Special::LockIrqSave => self.lock(reg, family),
                    _ => self.unlock(reg, family),
                }
            }
            Role::Field(kind) if kind.is_graph_root() => self.check_root(argument, kind, call),
            Role::Field(kind) if kind.is_graph_node() => self.check_node(argument, kind, call),
            Role::Field(kind) => {
                argument.require(ty.is(Kind::MapValue), "doesn't point to a map value")?;
                if kind == FieldKind::Timer && self.kernel.is_built_with(BuildOption::RealTime) {
                    return Err(CallFault::TimerOnRealTimeKernel.into());
                }
                let usage = if self.has(Feature::ChecksWorkQueueFields) {
                    FieldUse::Checked
                } else {
                    FieldUse::OffsetOnly
                };
                call.map = map_instance(self.view.reg(reg));
                self.check_field(reg, kind, usage)
            }
            _ => Ok(()),
        }
    }

    /// Checks that a map argument is the map that an earlier argument points into.
    fn check_same_map(&self, argument: Argument<'_>, call: &KfuncCall) -> Result {
        let value = self.view.reg(argument.reg);
        if matches!(value.target, Pointee::None | Pointee::Stack(_) | Pointee::Precise) {
            return Err(KfuncFault::NotMap(argument.reg).into());
        }
        let given = map_instance(value);
        let Some((_, first)) = call.map.filter(|_| call.map != given) else { return Ok(()) };
        let has = |kind| given.is_some_and(|(map, _)| self.analysis.maps.get(map).record.has(kind));
        let (what, reg) = match given {
            _ if has(FieldKind::TaskWork) => ("bpf_task_work", Reg::R2),
            // Quirk: a map that has no such field at all is not compared.
            Some(_) if !has(FieldKind::Workqueue) => return Ok(()),
            _ => ("workqueue", Reg::R1),
        };
        Err(CallFault::FieldOfAnotherMap { what, reg, first, second: given.map_or(Id::NONE, |map| map.1) }
            .into())
    }

    fn check_dynptr_argument(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let reg = argument.reg;
        if argument.kfunc.special == Special::DiscardFile {
            self.check_dynptr_is_referenced(reg)?;
            call.dynptr = Some(self.use_dynptr(reg, Some(DynptrKind::File), false)?);
            return Ok(());
        }
        if argument.parameter.suffix != "uninit" {
            call.dynptr = Some(self.use_dynptr(reg, None, false)?);
            return Ok(());
        }
        if self.view.reg(reg).ty.is(Kind::Dynptr) && !self.has(Feature::KfuncPrototypesDecide) {
            return Err(self.internal_error("misconfigured dynptr helper type flags"));
        }
        self.check_room_for_dynptr(reg)?;
        match (argument.kfunc.special, call.dynptr) {
            (Special::NewDynptr(kind), _) => self.make_dynptr(reg, kind, Origin::Object(call.reference)),
            (Special::CloneDynptr, Some(original)) => {
                self.make_dynptr(reg, original.kind, Origin::CloneOf(original))
            }
            _ => Err(Rejection::unsupported(format_args!("the dynptr that {} makes", argument.kfunc.name))),
        }
    }

    fn check_iterator_argument(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let Argument { kfunc, parameter, reg } = argument;
        let (hook, ty) = (&self.analysis.hook, kfunc.refer_to(parameter.pointee));
        let is_iterator =
            hook.program_type == ProgramType::Tracing && hook.attach_type == AttachType::TraceIter;
        if kfunc.special == Special::CssTasks
            && !(hook.program_type == ProgramType::Lsm || is_iterator || self.is_sleepable())
        {
            return Err(KfuncFault::CssTasksNotAvailable.into());
        }
        let count = self.iterator_size(reg, argument.parameter.iterator_slots)?;
        if kfunc.is(Flags::ITER_NEW) {
            return self.start_iterator(reg, ty, count, kfunc.is(Flags::RCU_PROTECTED));
        }
        let (slots, reference) = self.use_iterator(reg, ty, count, kfunc.name)?;
        (call.iterator, call.reference) = (Some(slots), reference);
        if kfunc.is(Flags::ITER_DESTROY) {
            self.destroy_iterator(slots, reference)?;
        }
        Ok(())
    }
}

pub(super) fn check_has_reference_to_release(kfunc: &Kfunc<'_>, call: &KfuncCall) -> Result {
    // A dynptr's reference is in its slots, and not in the pointer to them.
    match kfunc.is(Flags::RELEASE) && !call.reference.is_some() && kfunc.special != Special::DiscardFile {
        true => Err(KfuncFault::NothingToRelease(kfunc.name.to_owned()).into()),
        false => Ok(()),
    }
}
