//! Checks the arguments of a kfunc in kernels that have no trusted pointers and few special types.

use bpfv_isa::Reg;

use super::KfuncCall;
use super::arguments::{Argument, check_has_reference_to_release};
use super::signature::Kfunc;
use crate::fault::{KfuncFault, ResourceFault, Result};
use crate::rules::call::fields::known_offset;
use crate::rules::call::function::describe;
use crate::rules::call::pointer::Passing;
use crate::rules::{Rules, View};
use crate::state::{DynptrKind, Kind};
use crate::target::Feature;
use crate::target::kfuncs::{Flags, Role};
use crate::target::maps::fields::FieldKind;

impl<V: View> Rules<'_, V> {
    pub(super) fn check_declared_kfunc_arguments(
        &mut self,
        kfunc: &Kfunc<'_>,
        call: &mut KfuncCall,
    ) -> Result {
        for argument in Argument::all(kfunc) {
            match argument.parameter.ty.is_ptr() {
                true => self.check_declared_pointer(argument, call)?,
                false => self.check_scalar_argument(argument, call)?,
            }
        }
        check_has_reference_to_release(kfunc, call)?;
        if kfunc.is(Flags::SLEEPABLE) && !self.is_sleepable() {
            return Err(KfuncFault::ProgramCannotSleep(kfunc.name.to_owned()).into());
        }
        Ok(())
    }

    fn check_declared_pointer(&mut self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let Argument { kfunc, parameter, reg } = argument;
        let (ty, reference) = (self.view.reg(reg).ty, self.view.reg(reg).ref_id);
        let object = self.object_type_of(reg).filter(|_| ty.kind != Kind::Btf || ty.flags.is_empty());
        let needs_trust = kfunc.is(Flags::TRUSTED_ARGS) && (object.is_some() || ty.is(Kind::Context));
        if needs_trust && object.is_some() && !reference.is_some() {
            return Err(KfuncFault::ArgumentNotTrusted { reg, what: "referenced" }.into());
        }
        let is_whole = needs_trust || kfunc.is(Flags::RELEASE) && reference.is_some();
        self.check_offset(reg, if is_whole { Passing::Released } else { Passing::Borrowed })?;
        if reference.is_some() {
            if call.reference.is_some() {
                return Err(self.internal_error(ResourceFault::SeveralReferences {
                    reg,
                    first: call.reference,
                    second: reference,
                }));
            }
            call.reference = reference;
        }
        if reg == Reg::R1 && kfunc.is(Flags::KPTR_GET) {
            self.check_kptr_to_copy(argument)
        } else if parameter.role == Role::Context {
            self.check_by_role(argument, call)
        } else if let Some(have) = object.filter(|_| ty.flags.is_empty()) {
            argument.check_declares_object()?;
            self.check_object_type(argument, have, kfunc.refer_to(parameter.pointee), is_whole)
        } else if !self.has(Feature::KfuncsTakeMemory) {
            argument.check_declares_object()?;
            let (name, want) = (kfunc.name.to_owned(), describe(parameter.pointee));
            Err(KfuncFault::NotKernelObject { name, arg: argument.position(), want }.into())
        } else if parameter.pointee.is_composite() && parameter.pointee.name() == "bpf_dynptr_kern" {
            self.check_local_dynptr(argument)
        } else if self.has_length(argument) {
            argument.check_declares_memory(true)?;
            self.check_buffer_and_length(argument, call)
        } else {
            argument.check_declares_memory(false)?;
            self.check_shared_buffer(reg, Self::size_of_pointee(argument.number(), parameter.pointee)?)
        }
    }

    /// Checks a pointer to the kptr that a kfunc takes another reference from.
    fn check_kptr_to_copy(&self, argument: Argument<'_>) -> Result {
        let value = self.view.reg(argument.reg);
        argument.require(value.ty.is(Kind::MapValue), "expected pointer to map value")?;
        argument.require(value.bounds.as_const().is_some(), "must have constant offset")?;
        let off = known_offset(value);
        let field = self
            .record_of(value)
            .and_then(|record| record.at(off))
            .filter(|field| field.kind == FieldKind::KptrRef);
        let field = field.ok_or_else(|| {
            argument.wrong(format!("no referenced kptr at map value offset={}", off as u64))
        })?;
        let want = argument
            .parameter
            .pointee
            .pointee()
            .ok_or_else(|| argument.wrong("BTF type must be a double pointer"))?;
        if field.pointee == Some(argument.kfunc.refer_to(want)) {
            return Ok(());
        }
        Err(KfuncFault::WrongKptrStruct { name: argument.kfunc.name.to_owned(), want: describe(want) }.into())
    }

    fn check_local_dynptr(&self, argument: Argument<'_>) -> Result {
        let problem = match self.dynptr_on_stack(argument.reg) {
            _ if !self.view.reg(argument.reg).ty.is(Kind::Stack) => "not to stack",
            Err(_) => "must be valid and initialized",
            Ok(dynptr) if dynptr.kind != DynptrKind::Local => "points to unsupported dynamic pointer type",
            Ok(_) => return Ok(()),
        };
        Err(argument.wrong(format!("pointer type {} {problem}", describe(argument.parameter.pointee))))
    }
}
