//! Explains a rejection in terms of instructions: what led to it, and what to do about it.
//!
//! The verification is replayed to record the failing `path`, and values are followed back along it
//! (`flow`). Each family of faults has a module that knows which events matter. A fault that none of
//! them recognises still gets its row of `advice`.

mod address;
mod advice;
mod capability;
mod case;
mod compiler;
mod complexity;
mod condition;
mod flow;
mod function;
mod kernel_object;
mod maps;
mod number;
mod object;
mod packet;
mod path;
mod pointer;
mod resource;
mod setting;
mod words;

use bpfv_abi::{Program, Variable};
use bpfv_isa::{InsnIdx, Op, Operand, Reg};

use self::case::Case;
use self::path::Path;
use crate::fault::Rejection;
use crate::fault::{
    AccessFault, CallFault, Fault, FinishFault, FunctionFault, KfuncFault, MemoryFault, PathFault,
    ReferenceFault, ResourceFault, ResultFault,
};
use crate::state::Kind;
use crate::target::Kernel;

/// Why a program was rejected, and what to do about it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// The failing instruction. When the budget runs out, it is the last that the kernel's log shows.
    pub at: Option<InsnIdx>,
    /// What is wrong there.
    pub label: Option<String>,
    /// What led to it, most telling first.
    pub notes: Vec<Note>,
    /// What to change.
    pub help: String,
    /// The calls that the failing instruction was reached through, innermost first.
    pub calls: Vec<InsnIdx>,
    /// The part of the failing line that is at fault. Its source may show what the compiler left no trace of.
    pub subject: Option<Subject>,
}

/// A part of a line of source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Subject {
    /// The pointer that is dereferenced.
    Pointer,
    /// The same, where the verifier knows another type for it than the source may say.
    TypedPointer,
    /// The index or offset of an access.
    Offset,
    /// This argument, from 1, of a call to this function.
    Argument(String, u8),
    /// The same, where it is a buffer that the call would run past.
    Extent(String, u8),
    /// Any argument of a call to this function.
    Call(String),
    /// The member that is assigned to.
    Destination,
    /// A read of the context, which has this name, that may stand for several.
    MergedRead(String),
    /// Whatever the line computes.
    Line,
}

/// One thing that led to a rejection.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Note {
    /// Where it happened.
    pub anchor: Anchor,
    /// What happened.
    pub text: String,
}

/// What a note is about.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Anchor {
    /// An instruction.
    Insn(InsnIdx),
    /// The assignment to this variable that an instruction with no line of its own stands for.
    Assignment(InsnIdx, String),
    /// The declaration of the function that starts here.
    Function(InsnIdx),
    /// The declaration of a local variable.
    Local(Variable),
    /// The declaration of a global variable or a map.
    Global(String),
    /// The declaration of a member of this struct, or of this map's definition.
    Member(String, String),
    /// The program's section, which gives its type and hook.
    Section,
    /// The object's licence.
    Licence,
}

impl Anchor {
    fn member(whole: &str, member: &str) -> Anchor {
        Anchor::Member(whole.into(), member.into())
    }
}

/// The source's variables just before an instruction, as far as they are known.
pub type Variables<'a> = &'a dyn Fn(InsnIdx) -> Vec<Variable>;

/// Explains the rejection that [`verify`](crate::verify) gave for this program and kernel.
pub fn explain(
    program: &Program,
    kernel: &Kernel,
    rejection: &Rejection,
    variables: Variables<'_>,
) -> Explanation {
    let analysis = rejection.is_verdict().then(|| crate::program::analyse(program, kernel).ok()).flatten();
    let mut found = Explanation { at: rejection.insn(), ..Explanation::default() };
    let path = match (&analysis, rejection.cause()) {
        (Some(analysis), fault) if !complexity::is_budget(fault) && !matches!(fault, Fault::Finish(_)) => {
            Path::record(program, kernel, analysis)
        }
        _ => Path::new(0),
    };
    if let Some(analysis) = &analysis {
        let mut case = Case { program, kernel, analysis, rejection, variables, path: &path, found };
        case.found.subject = case.subject();
        case.diagnose();
        found = Explanation { calls: case.calls(), ..case.found };
    }
    if let Fault::Reference(ReferenceFault::ForbiddenField { field, .. }) = rejection.cause() {
        maps::forbidden_field(&mut found, program, field);
    }
    found.notes.extend(setting::note(program, rejection.cause()));
    if found.help.is_empty() {
        found.help = advice::for_fault(rejection.cause()).to_owned();
    }
    compiler::blame(&mut found, program);
    match capability::lacking(program, kernel, rejection) {
        Some(lacking) if complexity::is_budget(rejection.cause()) => {
            found.help =
                format!("load with {}, which spares the verifier paths, or {}", lacking.titles(), found.help);
        }
        Some(lacking) => capability::blame(&mut found, lacking, rejection, &path),
        None => {}
    }
    found
}

impl Case<'_, '_> {
    /// Hands the fault to the module that knows its family. `None` means that there is no more to say.
    fn diagnose(&mut self) -> Option<()> {
        use {AccessFault as A, CallFault as C, KfuncFault as K, MemoryFault as M, PathFault as P};
        match *self.rejection.cause() {
            ref fault if complexity::is_budget(fault) => self.over_budget(),
            Fault::Path(P::InfiniteLoop(at)) => self.infinite_loop(at),
            Fault::Finish(FinishFault::StackTooLarge { .. }) => self.stack_too_large(),

            Fault::Path(P::UninitializedRegister(reg)) => self.uninitialized(reg),
            Fault::Path(
                P::NarrowPointerArithmetic(_)
                | P::PointerWithPointer { .. }
                | P::ArithmeticOnFixedPointer { .. }
                | P::PointerSubtractedFromScalar(_)
                | P::BitwiseOnPointer { .. }
                | P::OperatorOnPointer { .. }
                | P::ArithmeticOnNullable { .. },
            ) => self.pointer_arithmetic(),
            Fault::Memory(M::InvalidDereference { reg, .. }) => self.invalid_dereference(reg),
            Fault::Memory(M::PartialPointerSpill | M::PartialPointerFill) => self.pointer_in_part(),
            Fault::Memory(M::ModifiedPointer { reg, .. }) => self.moved_pointer(reg),
            Fault::Memory(M::VariablePointerOffset { reg, .. })
            | Fault::Access(A::VariableObjectOffset { reg, .. } | A::VariableBufferOffset { reg, .. }) => {
                self.indexed_by_variable(reg)
            }
            Fault::Walk(_) | Fault::Access(A::NegativeObjectOffset { .. }) => self.outside_struct(),
            Fault::Call(C::WrongArgumentStruct { reg, ref want, .. }) => self.wrong_struct(reg, want),
            Fault::Kfunc(K::WrongStruct { arg, ref want, .. }) => self.wrong_struct(arg.reg, want),
            Fault::Call(C::WrongArgumentType { reg, expected, .. }) => self.wrong_argument(reg, expected.0),
            Fault::Call(C::ArgumentMayBeNull(arg))
            | Fault::Kfunc(K::TrustedMayBeNull(arg))
            | Fault::Function(FunctionFault::NonNullExpected(arg)) => self.wrong_argument(arg.reg, &[]),
            Fault::Kfunc(K::ArgumentNotTrusted { reg, .. }) => self.untrusted(reg),
            Fault::Kfunc(K::UnsafePointer { arg, .. }) => self.untrusted(arg.reg),

            Fault::Path(P::UnboundedPointerStep(_) | P::PointerStepOutOfBounds { .. }) => self.wild_step(),
            Fault::Memory(M::PacketOutOfRange { reg, off, size, .. }) => self.outside_packet(reg, off, size),
            Fault::Memory(M::OutOfBounds { limit, size, .. }) => self.outside_object(limit, size),
            Fault::Memory(
                M::NegativeIndex(reg)
                | M::UnboundedIndex(reg)
                | M::UnboundedStackIndex { reg, .. }
                | M::VariableStackOutOfBounds { reg, .. },
            ) => self.wild_index(reg),
            Fault::Memory(M::StackOutOfBounds { reg, off, size, .. }) => self.outside_stack(reg, off, size),
            Fault::Call(C::NegativeSize(reg) | C::UnboundedSize(reg)) => self.wild_size(reg),
            Fault::Call(C::SizeMayBeZero { reg, .. }) => self.zero_size(reg),
            Fault::Memory(M::ZeroSizedRead) => self.zero_size(self.size_that_may_be_zero()?),
            Fault::Call(C::SizeNotConstant(reg) | C::AllocationNotConstant(reg))
            | Fault::Kfunc(K::ArgumentNotConstant(reg) | K::ResultSizeNotConstant(reg)) => {
                self.not_constant(reg)
            }
            Fault::Result(ResultFault::ResultOutOfRange { reg, ref wanted, .. }) => {
                self.wrong_result(reg, wanted)
            }

            Fault::Resource(
                ResourceFault::UnreleasedReference { acquired_at, .. }
                | ResourceFault::OutlivesParent { acquired_at, .. },
            ) => self.leak(acquired_at),
            Fault::Call(C::DynptrNotInitialized(_)) | Fault::Kfunc(K::IteratorNotInitialized { .. }) => {
                self.missing_stack_object()
            }
            Fault::Kfunc(K::LockOfAnotherObject) => self.wrong_lock(),
            Fault::Resource(ref fault) if resource::is_about_section(fault) => self.inside_section(),
            Fault::Call(C::HelperSleepsInSection { .. }) | Fault::Kfunc(K::SleepsInSection { .. }) => {
                self.inside_section()
            }

            Fault::Function(FunctionFault::ReturnsStackPointer | FunctionFault::CallbackResultNotScalar) => {
                self.note_origin(&self.history_of(Reg::R0)?)
            }
            Fault::Function(_) => self.unfit_declaration(),
            Fault::Resource(
                ResourceFault::GlobalFunctionMightSleep | ResourceFault::FunctionSleepsIn { .. },
            ) => {
                self.note_global_callee("it counts as sleeping if any path in it does");
                self.inside_section()
            }

            Fault::Call(C::WrongMapType { .. } | C::NotProgramArray(_) | C::MapCannotBeWalked) => {
                self.wrong_map_type()
            }
            Fault::Call(
                C::FieldMissing { .. } | C::NotAtField { .. } | C::NotAtKptr(_) | C::KptrNotReferenced(_),
            )
            | Fault::Access(
                A::SpecialField(_) | A::KptrByHelper(_) | A::StoreToOwningKptr | A::KptrType { .. },
            ) => {
                self.special_field();
                self.trace_culprit()
            }
            Fault::Path(P::CastWithoutArena) | Fault::Kfunc(K::KfuncNeedsArena(_)) => self.unused_arena(),

            Fault::Access(A::ContextAccess { off, size, write, .. }) => self.context(off, size, write),
            Fault::Access(A::ReadOnlyMap { .. }) => self.read_only_map(),
            Fault::Call(C::HelperNeedsGpl | C::HelperNotAvailable { .. } | C::HelperNotAllowedAtHook) => {
                self.forbidden_helper()
            }
            _ => self.trace_culprit(),
        }
    }

    /// For any other fault about a register: where its value came from.
    fn trace_culprit(&mut self) -> Option<()> {
        let history = self.history_of(self.culprit()?)?;
        match self.path.value(history.newest().version).kind() {
            Kind::NotInit => None,
            _ => self.lost_pointer(&history).or_else(|| self.note_origin(&history)),
        }
    }

    fn subject(&self) -> Option<Subject> {
        use MemoryFault as M;
        let (step, cause) = (self.failing()?, self.rejection.cause());
        let is_about_extent = matches!(
            cause,
            Fault::Path(PathFault::UnboundedPointerStep(_) | PathFault::PointerStepOutOfBounds { .. })
                | Fault::Memory(
                    M::OutOfBounds { .. }
                        | M::NegativeIndex(_)
                        | M::UnboundedIndex(_)
                        | M::StackOutOfBounds { .. }
                        | M::VariableStackOutOfBounds { .. }
                        | M::UnboundedStackIndex { .. }
                )
        );
        let Op::Call(_) = step.op? else {
            let is_base = path::access(step.op?).is_some_and(|(base, _)| Some(base) == self.culprit());
            let is_about_line =
                !is_base && !matches!(cause, Fault::Resource(_) | Fault::Path(PathFault::InfiniteLoop(_)));
            return if is_about_extent {
                Some(Subject::Offset)
            } else {
                is_base.then_some(Subject::Pointer).or(is_about_line.then_some(Subject::Line))
            };
        };
        // What the program's type decides has nothing to do with the arguments.
        let callee =
            self.callee_at(step.at).filter(|_| setting::note(self.program, cause).is_none())?.to_owned();
        let size = match cause {
            Fault::Call(CallFault::SizeMayBeZero { reg, .. }) => Some(*reg),
            Fault::Memory(M::ZeroSizedRead) => self.size_that_may_be_zero(),
            _ => None,
        };
        match size.or(self.culprit()) {
            Some(reg) if is_about_extent => Some(Subject::Extent(callee, reg.number())),
            Some(reg) => Some(Subject::Argument(callee, reg.number())),
            None => matches!(cause, Fault::Call(_) | Fault::Kfunc(_) | Fault::Function(_))
                .then_some(Subject::Call(callee)),
        }
    }

    /// The register that the kernel's lines blame, or else the base of the failing access.
    fn culprit(&self) -> Option<Reg> {
        use {AccessFault as A, CallFault as C, FunctionFault as F, KfuncFault as K, MemoryFault as M};
        let named = self.rejection.faults().iter().find_map(|fault| match *fault {
            Fault::Memory(
                M::WriteToReadOnlyMemory { reg, .. }
                | M::MinOutOfRange(reg)
                | M::MaxOutOfRange(reg)
                | M::NegativePointerOffset { reg, .. }
                | M::UnreadableStackRange { reg, .. }
                | M::StackOutOfBounds { reg, .. }
                | M::VariableStackOutOfBounds { reg, .. }
                | M::OutsidePacket(reg)
                | M::NegativeIndex(reg)
                | M::UnboundedIndex(reg),
            )
            | Fault::Path(PathFault::UninitializedRegister(reg))
            | Fault::Kfunc(K::ArgumentNotTrusted { reg, .. })
            | Fault::Access(A::KptrType { reg, .. })
            | Fault::Call(
                C::WrongArgumentStruct { reg, .. }
                | C::WrongArgumentType { reg, .. }
                | C::NegativeSize(reg)
                | C::UnboundedSize(reg)
                | C::StringNotReadOnly(reg)
                | C::StringAddressNotConstant(reg)
                | C::FieldOffsetNotConstant { reg, .. },
            )
            | Fault::Function(
                F::ArgumentNotScalar(reg) | F::ArgumentNotPointer(reg) | F::ArgumentNotInArena(reg),
            )
            | Fault::Resource(
                ResourceFault::ReleasesUnreferenced(reg)
                | ResourceFault::ReleaserNeedsReference { reg, .. }
                | ResourceFault::ReleasesAtOffset { reg, .. },
            )
            | Fault::Result(
                ResultFault::ReturnsPointer { reg, .. } | ResultFault::FunctionReturnsPointer { reg, .. },
            ) => Some(reg),
            Fault::Kfunc(
                K::WrongStruct { arg, .. }
                | K::NotObject { arg, .. }
                | K::NotKernelObject { arg, .. }
                | K::WrongArgument { arg, .. }
                | K::MemoryForObject { arg, .. },
            )
            | Fault::Function(F::ArgumentNotContext(arg) | F::ContextExpected { arg, .. }) => Some(arg.reg),
            Fault::Kfunc(K::NothingToRelease(_)) => Some(Reg::R1),
            Fault::Call(C::PacketNotForHelper) => {
                let step = self.failing()?;
                Reg::ARGS.into_iter().find(|&reg| self.path.value(step.reg(reg)).ty.is_packet())
            }
            Fault::Memory(M::StackPointerEscapes | M::PartialPointerSpill) => match self.failing()?.op? {
                Op::Store { src: Operand::Reg(src), .. } => Some(src),
                _ => None,
            },
            _ => None,
        });
        named.or_else(|| Some(path::access(self.failing()?.op?)?.0))
    }
}
