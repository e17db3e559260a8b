//! Contexts that are the arguments of a typed function, each in a slot of eight bytes or two.

use bpfv_abi::{AttachType, ProgramType};
use bpfv_btf::{Kind, Param, Type};

use super::layout::Request;
use super::naming::{is_context, kernel_context};
use super::system::ARGUMENTS;
use crate::fault::ArgumentFault;
use crate::target::attach::tracepoints::Hazard;
use crate::target::attach::{Hook, Site, lsm};
use crate::target::types::walk::Space;
use crate::target::types::{is_small_int, logged_name};
use crate::target::{Feature, Kernel, Known, Target, TypeRef};
use crate::ty::{self, Flags};

/// How many arguments a function of unknown type is taken to have.
const REGISTER_ARGUMENTS: usize = 5;

/// What a load from such a context yields.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Scalar,
    /// The scalar that the hook would return.
    Result,
    /// A pointer that may encode an error, and so is read as a number.
    Ambiguous {
        index: usize,
        ty: TypeRef,
    },
    Buffer(ty::Type),
    Object {
        ty: TypeRef,
        flags: Flags,
        /// The argument's position and type, if they came from the function's prototype.
        declared: Option<(usize, TypeRef)>,
    },
    /// An object whose reference the program is given, and has to release.
    Owned(TypeRef),
}

/// `None` is a refusal of which the kernel says nothing more.
type Outcome = Result<Argument, Option<ArgumentFault>>;

impl Hook<'_> {
    /// Judges an access to the arguments of the function that the program attaches to.
    pub fn argument(&self, request: Request, kernel: &Kernel) -> Outcome {
        if !(self.program_type == ProgramType::Lsm && kernel.has(Feature::LsmArgumentsAreWritable)) {
            ARGUMENTS.grant(request, (self.program_type, self.attach_type), kernel.target()).ok_or(None)?;
        }
        if request.off % 8 != 0 {
            return Err(Some(ArgumentFault::Misaligned { func: self.name.into(), off: request.off }));
        }
        let mut argument = self.argument_at(request, kernel)?;
        if let (Site::Operation(operation), Argument::Object { ty, flags, .. }) = (&self.site, &mut argument)
        {
            // Congestion control is handed a `struct sock` that is known to be a TCP socket.
            let promoted = operation.table.promotes_sockets && Flags::TRUSTED.contains(*flags);
            if promoted && kernel.known(Known::Sock) == Some(*ty) {
                *ty = kernel.known(Known::TcpSock).ok_or(None)?;
            }
        }
        Ok(argument)
    }

    /// Quirk: an extension of a tracepoint's program counts as one too.
    fn is_tracepoint(&self) -> bool {
        matches!(self.site, Site::Tracepoint(_))
            || self.is_extension() && self.attach_type == AttachType::TraceRawTp
    }

    fn argument_at(&self, request: Request, kernel: &Kernel) -> Outcome {
        let func = || self.name.to_owned();
        let Some(prototype) = self.prototype else {
            let index = request.off as usize / 8;
            return match index.checked_sub(REGISTER_ARGUMENTS) {
                None => Ok(Argument::Scalar),
                Some(0) if matches!(self.attach_type, AttachType::TraceFexit | AttachType::TraceFsession) => {
                    Ok(Argument::Scalar)
                }
                _ => Err(Some(ArgumentFault::Missing { func: func(), position: index + 1 })),
            };
        };
        let (off, target) = (request.off as u32, kernel.target());
        let index =
            if target.has(Feature::PassesStructs) { slot_owner(prototype, off) } else { off as usize / 8 };
        // A tracepoint's first parameter is the kernel's own, and is not in the context.
        let mut params = prototype.params().skip(self.is_tracepoint().into());
        let is_result = index == params.len();
        let param = params.nth(index);
        let ty = match (param, self.attach_type) {
            (Some(param), _) => param.ty(),
            (
                None,
                AttachType::LsmMac
                | AttachType::LsmCgroup
                | AttachType::TraceFexit
                | AttachType::TraceFsession,
            ) if is_result => prototype.target(),
            (None, AttachType::ModifyReturn) if is_result => match prototype.target().skip_modifiers() {
                ty if is_small_int(ty) || matches!(self.site, Site::Process) => ty,
                ty => return Err(Some(ArgumentFault::UnmodifiableResult { kind: ty.kind().name() })),
            },
            _ => return Err(Some(ArgumentFault::Missing { func: func(), position: index + 1 })),
        }
        .skip_modifiers();

        let by_value = match ty.kind() {
            Kind::Struct => target.has(Feature::PassesStructs),
            kind => kind == Kind::Union && target.has(Feature::PassesUnions),
        };
        if is_small_int(ty) || ty.is_enum() || by_value {
            return Ok(if is_result { Argument::Result } else { Argument::Scalar });
        }
        if !ty.is_ptr() {
            let (name, kind) = (logged_name(ty.name()), ty.kind().name());
            return Err(Some(ArgumentFault::NotPointer { func: func(), index, name, kind }));
        }
        if request.size != 8 && target.has(Feature::PointerArgumentsLoadWhole) {
            return Err(Some(ArgumentFault::PartOfPointer { func: func(), size: request.size }));
        }
        self.pointer_argument(ty, index, param, kernel)
    }

    fn pointer_argument(
        &self,
        pointer: Type<'_>,
        index: usize,
        param: Option<Param<'_>>,
        kernel: &Kernel,
    ) -> Outcome {
        let target = kernel.target();
        let trusted = if target.has(Feature::TracksTrust) { Flags::TRUSTED } else { Flags::empty() };
        let described = match &self.site {
            Site::Iterator(iterator) => iterator.argument(index, kernel),
            Site::Operation(operation) => operation.argument(index, pointer, self.source, kernel),
            _ => None,
        };
        let pointee = pointer.target().skip_modifiers();
        match (described, &self.site) {
            (Some(argument), _) => return Ok(argument),
            _ if is_opaque(pointer, target) => return Ok(Argument::Scalar),
            (_, Site::Process) if !pointee.is_composite() => return Ok(Argument::Scalar),
            (_, &Site::Program { context, .. }) => {
                let ty = kernel_context(kernel, context)
                    .filter(|_| is_context(pointer, context, target.arch()))
                    .ok_or(None)?;
                return Ok(Argument::Object { ty, flags: Flags::empty(), declared: None });
            }
            _ if !pointee.is_composite() => {
                let kind = pointee.kind().name();
                return Err(Some(ArgumentFault::NotStruct { func: self.name.into(), index, kind }));
            }
            _ => {}
        }

        let ty = TypeRef::of(self.source, pointee);
        let mut flags = match &self.site {
            Site::Tracepoint(_) | Site::Iterator(_) | Site::Operation(_) => trusted,
            Site::Process => Flags::UNTRUSTED,
            _ if self.declared_type == ProgramType::Lsm && lsm::has_trusted_arguments(self.name, target) => {
                trusted
            }
            _ => Flags::empty(),
        };
        if target.has(Feature::TracksTrust) && param.is_some_and(|param| param.name().ends_with("__nullable"))
        {
            flags |= Flags::MAYBE_NULL;
        }
        if let Site::Tracepoint(hazards) = &self.site {
            match hazards.of(index) {
                Some(Hazard::Null) => flags |= Flags::MAYBE_NULL,
                Some(Hazard::Error) => return Ok(Argument::Ambiguous { index, ty }),
                Some(Hazard::Dangling) => flags = Flags::UNTRUSTED,
                None => {}
            }
        }
        match Space::of(pointer) {
            Some(Space::User) => flags |= Flags::USER,
            Some(Space::Percpu) => flags |= Flags::PERCPU,
            Some(Space::Rcu) | None => {}
        }
        Ok(Argument::Object { ty, flags, declared: Some((index, ty)) })
    }
}

/// Whether a program gets a pointer of this type as a number.
fn is_opaque(pointer: Type<'_>, target: &Target) -> bool {
    let (declared, pointee) = (pointer.target(), pointer.target().skip_modifiers());
    let is_string = || {
        let element = if declared.kind() == Kind::Const { declared.target() } else { declared };
        element.is_int() && element.declared_size() == Some(1)
    };
    match pointee.kind() {
        Kind::Struct | Kind::Union => false,
        Kind::Void => declared.is_void() || target.has(Feature::QualifiedVoidIsScalar),
        Kind::Int => target.has(Feature::IntegerPointersAreScalars) || is_string(),
        _ => target.has(Feature::PlainPointersAreScalars),
    }
}

/// The position of the parameter whose slots hold `off`; the result follows the last.
fn slot_owner(prototype: Type<'_>, off: u32) -> usize {
    let mut end = 0_u32;
    let values = prototype.params().map(Param::ty).chain([prototype.target()]);
    values
        .take_while(|ty| {
            end = end.saturating_add(ty.size().unwrap_or(0).div_ceil(8).saturating_mul(8));
            end <= off
        })
        .count()
}
