//! What a register or a stack slot holds.

use crate::domain::Bounds;
use crate::fault::VariableOffset;
use crate::target::{Feature, MapRef, Target, TypeRef, Wording};
use crate::ty::{DynptrKind, Id, Kind, Type};

/// A function's position in its program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct SubprogIdx(pub u32);

impl std::fmt::Display for SubprogIdx {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

impl SubprogIdx {
    pub const MAIN: SubprogIdx = SubprogIdx(0);

    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A frame's place on the call stack; the outermost is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FrameIdx(pub u8);

impl FrameIdx {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// What a pointer points at, beyond its type.
///
/// A pointer that turns out to be null keeps its target as a scalar, because the kernel's exact
/// comparisons see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Pointee {
    None,
    Stack(FrameIdx),
    /// `uid` tells apart inner maps that hold timers.
    Map {
        map: MapRef,
        uid: Id,
    },
    Btf(TypeRef),
    /// `dynptr` is the dynptr that a slice came from.
    Mem {
        size: u32,
        dynptr: Id,
    },
    /// The bytes proved readable, or a negative mark for a pointer known to be at or past the end.
    /// Never zero: that is `None`.
    Packet {
        range: i32,
    },
    /// `first` tells the two slots of a dynptr on the stack apart.
    Dynptr {
        kind: DynptrKind,
        first: bool,
    },
    Iter {
        drained: bool,
        ty: TypeRef,
        depth: u32,
    },
    /// Saved interrupt flags; `by_lock` if taking a lock saved them.
    IrqFlag {
        by_lock: bool,
    },
    Func(SubprogIdx),
    /// A zero read from the stack in kernels where that is born precise.
    Precise,
}

impl Pointee {
    /// A number that mostly differs unless the kernel sees the [same bytes](Pointee::same_bytes).
    #[inline(always)]
    pub fn digest(&self) -> u32 {
        match *self {
            Pointee::Map { map, .. } => map.0,
            Pointee::Packet { range } => range.cast_unsigned(),
            Pointee::Btf(ty) => ty.id.0,
            _ => 0,
        }
    }
    /// Whether the kernel sees the same bytes in both. It keeps frame and precision elsewhere.
    #[inline]
    pub fn same_bytes(self, other: Pointee) -> bool {
        let is_blank = |target| matches!(target, Pointee::None | Pointee::Stack(_) | Pointee::Precise);
        self == other || is_blank(self) && is_blank(other)
    }
}

/// An abstract value. For a pointer, `off` is the fixed part of the offset and `bounds` the variable part.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[doc(alias = "bpf_reg_state")]
pub(crate) struct Value {
    pub bounds: Bounds,
    pub ty: Type,
    /// For a scalar with a shifted id, its distance from the other copies.
    pub off: i32,
    pub id: Id,
    /// The acquired reference that this value carries.
    pub ref_id: Id,
    pub target: Pointee,
}

const _: () = assert!(size_of::<Value>() == 96);

impl Value {
    pub fn scalar(bounds: Bounds) -> Value {
        Value {
            bounds,
            ty: Kind::Scalar.plain(),
            off: 0,
            id: Id::NONE,
            ref_id: Id::NONE,
            target: Pointee::None,
        }
    }

    pub fn unknown() -> Value {
        Value::scalar(Bounds::unknown())
    }

    pub fn constant(value: u64) -> Value {
        Value::scalar(Bounds::constant(value))
    }

    /// A pointer to the start of `target`.
    pub fn pointer(ty: impl Into<Type>, target: Pointee) -> Value {
        Value { ty: ty.into(), target, ..Value::constant(0) }
    }

    pub fn kind(&self) -> Kind {
        self.ty.kind
    }

    pub fn is_scalar(&self) -> bool {
        self.ty.kind == Kind::Scalar
    }

    /// Whether it has an id or carries a reference.
    #[inline(always)]
    pub fn has_id(&self) -> bool {
        self.id.is_some() || self.ref_id.is_some()
    }

    /// The value of a scalar whose bits are all known.
    pub fn as_const(&self) -> Option<u64> {
        self.bounds.as_const().filter(|_| self.is_scalar())
    }

    /// The number, if this scalar is that number and carries nothing else.
    #[inline]
    pub fn as_plain_const(&self) -> Option<u64> {
        let is_plain =
            self.is_scalar() && matches!(self.target, Pointee::None) && !self.id.is_some() && self.off == 0;
        if is_plain { self.bounds.as_exact() } else { None }
    }

    pub fn is_null(&self) -> bool {
        self.as_const() == Some(0)
    }

    pub fn map(&self) -> Option<MapRef> {
        if let Pointee::Map { map, .. } = self.target { Some(map) } else { None }
    }

    pub fn btf_type(&self) -> Option<TypeRef> {
        if let Pointee::Btf(ty) = self.target { Some(ty) } else { None }
    }

    /// The frame that a stack pointer points into.
    pub fn frame(&self) -> FrameIdx {
        if let Pointee::Stack(frame) = self.target { frame } else { FrameIdx(0) }
    }

    pub fn mem_size(&self) -> u32 {
        if let Pointee::Mem { size, .. } = self.target { size } else { 0 }
    }

    pub fn packet_range(&self) -> i32 {
        if let Pointee::Packet { range } = self.target { range } else { 0 }
    }

    pub fn set_packet_range(&mut self, range: i32) {
        self.target = if range == 0 { Pointee::None } else { Pointee::Packet { range } };
    }

    /// What the kernel takes for the variable part of a pointer's offset, for a message.
    pub fn variable_offset(&self, target: &Target) -> VariableOffset {
        let is_folded = target.has(Feature::FoldsPointerOffsets);
        let bits = if is_folded && !self.is_scalar() { self.whole_offset().bits } else { self.bounds.bits };
        VariableOffset {
            known: bits.value,
            unknown: bits.mask,
            compact: target.says(Wording::CompactLog),
            signed: is_folded,
        }
    }

    /// A pointer's offset, where offsets are [folded](Feature::FoldsPointerOffsets): one part of it is then always zero.
    pub fn whole_offset(&self) -> Bounds {
        if self.off == 0 { self.bounds } else { Bounds::constant(i64::from(self.off).cast_unsigned()) }
    }

    pub fn set_whole_offset(&mut self, offset: Bounds) {
        (self.off, self.bounds) =
            match offset.as_exact().and_then(|fixed| i32::try_from(fixed.cast_signed()).ok()) {
                Some(fixed) => (fixed, Bounds::constant(0)),
                None => (0, offset),
            };
    }

    /// What tells apart inner maps that hold timers.
    pub fn map_uid(&self) -> Id {
        if let Pointee::Map { uid, .. } = self.target { uid } else { Id::NONE }
    }

    /// Whether the two agree in all but their ids.
    pub fn same_but_for_ids(&self, other: &Value) -> bool {
        self.bounds == other.bounds && self.same_origin(other)
    }

    /// Whether the two agree in type, fixed offset and target.
    #[inline(always)]
    pub fn same_origin(&self, other: &Value) -> bool {
        self.ty == other.ty && self.off == other.off && self.target.same_bytes(other.target)
    }
}
