//! How a value names a map or a type.

use bpfv_btf::TypeId;

/// A map: one of the program's, in their order, or after them the template of an inner map.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct MapRef(pub u32);

/// The BTF that a type id counts in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Source {
    Vmlinux,
    Module(u16),
    Program,
    /// The BTF of what the program attaches to: another program, or a user process.
    Target,
}

/// A type in one of the BTFs that a program can see.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeRef {
    pub source: Source,
    pub id: TypeId,
}
