//! What exploration learned that holds on every path.
//!
//! Ranges are not among these facts. Pruning ignores imprecise scalars, so a run can leave the
//! ranges that were explored.

use crate::state::{Flags, Kind, Type};
use crate::target::MapRef;

/// What a load, store or atomic instruction goes through.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PointerKind {
    /// The stack of this function or of a caller.
    Stack,
    /// A map's value.
    MapValue,
    /// The program's context, whose fields a runtime has to convert.
    Context,
    /// A packet or its metadata.
    Packet,
    /// Memory that may fault, on some path at least: a kernel object, an allocated object or a map.
    Btf,
    /// A `bpf_sock` or one of its relatives.
    Socket,
    /// An arena.
    Arena,
    /// Other memory, or several kinds of plain memory on different paths.
    Memory,
}

impl PointerKind {
    fn of(ty: Type) -> PointerKind {
        match ty.kind {
            Kind::Stack => PointerKind::Stack,
            Kind::MapValue => PointerKind::MapValue,
            Kind::Context => PointerKind::Context,
            Kind::Packet | Kind::PacketMeta => PointerKind::Packet,
            Kind::Btf | Kind::Map => PointerKind::Btf,
            Kind::Mem if ty.has(Flags::UNTRUSTED) => PointerKind::Btf,
            Kind::Arena => PointerKind::Arena,
            kind if kind.is_socket() => PointerKind::Socket,
            _ => PointerKind::Memory,
        }
    }
}

/// The maps that a call was seen with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum MapUse {
    #[default]
    None,
    One(MapRef),
    Several,
}

impl MapUse {
    pub fn merge(&mut self, map: MapRef) {
        *self = match *self {
            MapUse::None => MapUse::One(map),
            MapUse::One(seen) if seen == map => MapUse::One(map),
            _ => MapUse::Several,
        };
    }
}

bitflags::bitflags! {
    /// What decides how the kernel rewrites an instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct Patches: u8 {
        const BARRIER_BEFORE = 1 << 0;
        const BARRIER_AFTER = 1 << 1;
        /// A loop or a tail call that cannot be specialised, because its constant is not the same on every path.
        const VARIES = 1 << 2;
        /// A call that finds one CPU's copy of an allocated object.
        const PER_CPU_OBJECT = 1 << 3;
    }
}

/// What is true of one instruction on every path.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[doc(alias = "bpf_insn_aux_data")]
pub struct InsnFacts {
    pub(crate) reached: bool,
    pub(crate) taken: bool,
    pub(crate) not_taken: bool,
    pub(crate) btf_arguments: u8,
    /// For 64-bit arithmetic, whether it is on an arena's pointers, if the kernel minds.
    pub(crate) is_in_arena: Option<bool>,
    /// The pointer's type on the first path, as far as the kernel tells types apart.
    pub(crate) pointer: Type,
    pub(crate) pointer_kind: Option<PointerKind>,
    pub(crate) map: MapUse,
    pub(crate) patches: Patches,
    /// The instructions that keep a speculated step of a pointer within its object.
    pub(crate) mask_length: u8,
}

impl InsnFacts {
    /// Whether any path gets here. Nothing is known about an instruction that none does.
    pub fn is_reached(&self) -> bool {
        self.reached
    }

    /// Whether a conditional jump can be taken.
    pub fn may_jump(&self) -> bool {
        self.taken
    }

    /// Whether a conditional jump can fall through.
    pub fn may_fall_through(&self) -> bool {
        self.not_taken
    }

    /// What a memory access goes through.
    pub fn pointer(&self) -> Option<PointerKind> {
        self.pointer_kind
    }

    /// The registers that hold a [`PointerKind::Btf`] pointer at a call on some path: bit 1 for `r1`.
    pub fn btf_arguments(&self) -> u8 {
        self.btf_arguments
    }

    pub(crate) fn add_pointer(&mut self, ty: Type) {
        self.pointer_kind = Some(match (self.pointer_kind, PointerKind::of(ty)) {
            (Some(PointerKind::Btf), _) | (_, PointerKind::Btf) => PointerKind::Btf,
            (Some(seen), kind) if seen != kind => PointerKind::Memory,
            (_, kind) => kind,
        });
    }
}

/// What exploration found out about one function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct SubprogUse {
    pub stack_depth: u32,
    /// Something other than a fastcall spill used the slots that those spills use.
    pub fastcall_broken: bool,
    /// Some path calls this global function, so it has to be verified.
    pub called: bool,
    /// The same from where it may sleep, if the kernel verifies it apart for that.
    pub called_sleepable: bool,
    /// How many arguments it stores on the stack, and how many its calls take there.
    pub arguments_stored: u8,
    pub arguments_passed: u8,
    /// Some call did not fit its declaration.
    pub is_unreliable: bool,
    pub is_callback: bool,
    pub is_async_callback: bool,
}
