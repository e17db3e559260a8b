//! Faults in a call to a kernel function.

use bpfv_isa::Reg;

use super::Position;
use crate::ty::Type;

/// A type in a `String` is a BTF kind and a name: `STRUCT sock`.
#[derive(Clone, Debug, thiserror::Error, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
pub(crate) enum KfuncFault {
    #[error("calling kernel function {0} is not allowed")]
    KfuncNotAvailable(String),
    #[error("cannot find address for kernel function {0}")]
    #[strum(serialize = "kfunc-not-available")]
    KfuncHasNoAddress(String),
    #[error("destructive kfunc calls require CAP_SYS_BOOT {0}")]
    KfuncNeedsSysBoot(&'static str),
    #[error("{0} is allowed only to CAP_PERFMON and CAP_SYS_ADMIN")]
    KfuncNeedsPerfmon(String),
    #[error("program must be sleepable to call sleepable kfunc {0}")]
    KfuncMightSleep(String),
    #[error("kernel function {0} is sleepable but the program is not")]
    #[strum(serialize = "kfunc-might-sleep")]
    ProgramCannotSleep(String),
    #[error("kernel func {name} is sleepable within {region} region")]
    #[strum(serialize = "kfunc-might-sleep")]
    SleepsInSection { name: String, region: &'static str },
    #[error("kernel func {0} requires RCU critical section protection")]
    KfuncNeedsRcu(String),
    #[error("unexpected __bpf_trap() due to uninitialized variable?")]
    ReachesTrap,
    #[error("bpf_refcount_acquire calls are disabled for now")]
    SharingIsDisabled,
    #[error("kfunc {name}#{id} failed callback verification")]
    CallbackFailed { name: String, id: u32 },

    #[error("R{} must be a known constant", .0.number())]
    ArgumentNotConstant(Reg),
    #[error("R{} is not a const", .0.number())]
    #[strum(serialize = "argument-not-constant")]
    ResultSizeNotConstant(Reg),
    #[error("R{} {what} exceeds u32 max", .reg.number())]
    ResultSizeTooLarge { reg: Reg, what: &'static str },
    #[error("Possibly NULL pointer passed to trusted {}", .0.after("arg"))]
    #[strum(serialize = "argument-may-be-null")]
    TrustedMayBeNull(Position),
    #[error("R{} must be {what}", .reg.number())]
    ArgumentNotTrusted { reg: Reg, what: &'static str },
    #[error("{arg} is {ty} expected {wanted} or socket")]
    #[strum(serialize = "argument-not-trusted")]
    UnsafePointer { arg: Position, ty: Type, wanted: Type },
    #[error("{arg} is {ty} expected {want}{}", .or.map(|other| format!(" or {other}")).unwrap_or_default())]
    #[strum(serialize = "wrong-argument-type")]
    NotObject { arg: Position, ty: Type, want: String, or: Option<Type> },
    #[error("kernel function {name} {} pointer type {ty} is not supported", .arg.after("args#"))]
    #[strum(serialize = "wrong-argument-type")]
    ObjectForPlainPointer { name: String, arg: Position, ty: String },
    #[error("kernel function {name} {} expected pointer to {want} but R{} has a pointer to {have}", .arg.after("args#"), .arg.reg.number())]
    #[strum(serialize = "wrong-argument-struct")]
    WrongStruct { name: String, arg: Position, want: String, have: String },
    #[error("kernel function {name} {} expected pointer to {want} but R{} is not a pointer to btf_id", .arg.after("args#"), .arg.reg.number())]
    #[strum(serialize = "wrong-argument-type")]
    NotKernelObject { name: String, arg: Position, want: String },
    #[error("kernel function {name} args#0 expected pointer to {want}")]
    #[strum(serialize = "wrong-argument-struct")]
    WrongKptrStruct { name: String, want: String },
    #[error(
        "{arg} pointer type {ty} must point to {}scalar, or struct with scalar",
        if *.sized { "void, " } else { "" }
    )]
    #[strum(serialize = "wrong-argument-type")]
    MemoryForObject { arg: Position, ty: String, sized: bool },
    #[error("max struct nesting depth exceeded")]
    StructTooDeep,
    /// Found before any path is followed, so `arg` may be one that is passed on the stack.
    #[error("{arg} pointer type {ty} must point to {}scalar, or struct with scalar", if *.sized { "void, " } else { "" })]
    #[strum(serialize = "unsupported-parameter")]
    UnsupportedPointer { arg: String, ty: String, sized: bool },
    #[error("Unrecognized {arg} type {kind}")]
    #[strum(serialize = "unsupported-parameter")]
    UnsupportedValue { arg: String, kind: &'static str },
    #[error("{0} arena pointer requires a program with an associated arena")]
    KfuncNeedsArena(String),
    #[error("{arg} {problem}")]
    #[strum(serialize = "wrong-argument-type")]
    WrongArgument { arg: Position, problem: String },
    #[error("pointer in R{} isn't map pointer", .0.number())]
    #[strum(serialize = "wrong-argument-type")]
    NotMap(Reg),
    #[error("{} expected pointer to func", .0.after("arg"))]
    #[strum(serialize = "wrong-argument-type")]
    NotFunction(Position),
    #[error("{memory}{} {length} memory, len pair leads to invalid memory access", if .memory.number.is_some() { "" } else { " and" })]
    InvalidBuffer { memory: Position, length: Position },
    #[error("release kernel function {0} expects refcounted PTR_TO_BTF_ID")]
    #[strum(serialize = "releases-unreferenced")]
    NothingToRelease(String),

    #[error("expected uninitialized iter_{name} as {}", .arg.after("arg #"))]
    NoRoomForIterator { name: String, arg: Position },
    #[error("expected an initialized iter_{name} as {}", .arg.after("arg #"))]
    IteratorNotInitialized { name: String, arg: Position },
    #[error("expected valid iter pointer as {}", .0.after("arg #"))]
    #[strum(serialize = "wrong-argument-type")]
    NotIterator(Position),
    #[error("expected an RCU CS when using {0}")]
    #[strum(serialize = "kfunc-needs-rcu")]
    IteratorNeedsRcu(String),
    #[error("css_task_iter is only allowed in bpf_lsm, bpf_iter and sleepable progs")]
    #[strum(serialize = "kfunc-not-available")]
    CssTasksNotAvailable,

    #[error("allocated object must be referenced")]
    ObjectNotReferenced,
    #[error("{field} not found at offset={off}")]
    #[strum(serialize = "not-at-field")]
    GraphFieldNotFound { field: &'static str, off: u32 },
    #[error("held lock and object are not in the same allocation")]
    LockOfAnotherObject,
    #[error("bpf_spin_lock at off={off} must be held for {root}")]
    LockNotHeld { off: i64, root: &'static str },
    #[error(
        "operation on {root} expects arg#1 {node} at offset={want_off} in struct {want}, \
         but arg is at offset={off} in struct {have}"
    )]
    WrongNode { root: &'static str, node: &'static str, want_off: u32, want: String, off: u32, have: String },
    #[error("arg#1 offset={off}, but expected {node} at offset={want_off} in struct {want}")]
    #[strum(serialize = "wrong-node")]
    WrongNodeOffset { off: u32, node: &'static str, want_off: u32, want: String },
    #[error("rbtree_remove node input must be non-owning ref")]
    NodeNotInTree,
    #[error("{0} can only take non-owning or refcounted bpf_rb_node pointer")]
    #[strum(serialize = "node-not-in-tree")]
    NodeNotHeld(String),
    #[error("{0} not allowed in rbtree cb")]
    NotAllowedInTreeCallback(String),
    #[error("{0} cannot be used in tracing programs on types with NMI unsafe fields")]
    DropsInInterrupt(String),
    #[error("JIT does not support calling kfunc bpf_throw#{id}")]
    CannotUnwind { id: u32 },

    #[error("acquire kernel function does not return PTR_TO_BTF_ID")]
    #[strum(serialize = "unsupported-kfunc-result")]
    AcquiresNonObject,
    #[error("kernel function {name} returns pointer type {ty} is not supported")]
    UnsupportedKfuncResult { name: String, ty: String },
    #[error("{0}")]
    InvalidTypeArgument(&'static str),
    #[error("Unknown type ID {0} passed to kfunc bpf_rdonly_cast")]
    #[strum(serialize = "invalid-type-argument")]
    UnknownTypeArgument(i64),
    #[error("bpf_percpu_obj_new type size ({size}) is greater than {limit}")]
    #[strum(serialize = "invalid-type-argument")]
    PerCpuObjectTooLarge { size: u32, limit: u32 },
    #[error("kern ctx type id {0} is not a struct")]
    ContextNotStruct(u32),
    #[error("the prog does not allow writes to packet data")]
    PacketNotWritable,
}
