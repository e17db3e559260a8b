//! How a value names a map or a type.

use bpfv_btf::{KernelTypeId, ModuleIdx, Type, TypeId};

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

impl Source {
    pub fn of(module: ModuleIdx) -> Source {
        if module == ModuleIdx::VMLINUX { Source::Vmlinux } else { Source::Module(module.0) }
    }
}

/// A type in one of the BTFs that a program can see. A type of vmlinux names vmlinux as its source
/// even when it was reached through a module, so two references are equal if their types are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct TypeRef {
    pub source: Source,
    pub id: TypeId,
}

impl TypeRef {
    pub const fn vmlinux(id: TypeId) -> TypeRef {
        TypeRef { source: Source::Vmlinux, id }
    }

    pub const fn program(id: TypeId) -> TypeRef {
        TypeRef { source: Source::Program, id }
    }

    /// A reference to `ty`, which was found among the types of `source`.
    pub fn of(source: Source, ty: Type<'_>) -> TypeRef {
        match source {
            Source::Module(_) if ty.id() < ty.btf().first_id() => TypeRef::vmlinux(ty.id()),
            _ => TypeRef { source, id: ty.id() },
        }
    }

    pub fn is_kernel(self) -> bool {
        matches!(self.source, Source::Vmlinux | Source::Module(_))
    }
}

impl From<KernelTypeId> for TypeRef {
    /// For an id whose module is the one that defines the type.
    fn from(ty: KernelTypeId) -> TypeRef {
        TypeRef { source: Source::of(ty.module), id: ty.id }
    }
}
