//! The types that pointers can point to: the kernel's, the program's own, and a traced process's.

pub mod members;
pub mod trust;
pub mod walk;
pub mod writes;

use std::ops::Range;

use bpfv_abi::{AttachTarget, Program};
use bpfv_btf::{Btf, Kind, ModuleIdx, Type, TypeId};

use crate::target::{Kernel, Source, TypeRef};

/// Every type that one program can see.
#[derive(Clone, Copy)]
pub struct Types<'a> {
    pub kernel: &'a Kernel,
    program: Option<&'a Btf>,
    target: Option<&'a Btf>,
}

impl<'a> Types<'a> {
    pub fn new(program: &'a Program, kernel: &'a Kernel) -> Types<'a> {
        let target = match &program.attach_target {
            AttachTarget::User { btf, .. } => Some(&**btf),
            AttachTarget::Program { program, .. } => program.btf.as_deref(),
            _ => None,
        };
        Types { kernel, program: program.btf.as_deref(), target }
    }

    /// The type that `ty` refers to, or `void` if there is none.
    #[inline]
    pub fn get(self, ty: TypeRef) -> Type<'a> {
        let btf = match ty.source {
            Source::Vmlinux => Some(self.kernel.vmlinux()),
            Source::Module(module) => self.kernel.types().btf(ModuleIdx(module)).map(|btf| &**btf),
            Source::Program => self.program,
            Source::Target => self.target,
        };
        btf.map_or_else(|| self.kernel.vmlinux().ty(TypeId::VOID), |btf| btf.ty(ty.id))
    }

    pub fn name(self, ty: TypeRef) -> &'a str {
        self.get(ty).name()
    }
}

/// The text of the type tag directly on `ty`. Tags that stand for compiler attributes do not count.
pub fn type_tag(ty: Type<'_>) -> Option<&str> {
    (ty.kind() == Kind::TypeTag && !ty.kind_flag()).then(|| ty.name())
}

/// What follows `prefix` in each declaration tag on `ty`, or on one of its members or parameters.
pub fn tag_values<'a>(ty: Type<'a>, component: Option<u32>, prefix: &str) -> impl Iterator<Item = &'a str> {
    let tags = ty.btf().decl_tags();
    tags.filter(move |tag| tag.target_id() == ty.id() && tag.tagged_component() == component)
        .filter_map(move |tag| tag.name().strip_prefix(prefix))
}

/// The bytes that a member covers, given its path, such as `scx.slice`.
pub fn member_span(ty: Type<'_>, path: &str) -> Option<Range<u32>> {
    /// How many anonymous structs and unions may enclose a member.
    const MAX_NESTING: u32 = 4;

    fn find<'a>(ty: Type<'a>, name: &str, depth: u32) -> Option<(u32, Type<'a>)> {
        ty.skip_modifiers().members().find_map(|member| {
            let (offset, ty) = match member.name() {
                "" => find(member.ty(), name, depth.checked_sub(1)?)?,
                own => (own == name).then(|| (0, member.ty()))?,
            };
            Some((member.byte_offset().checked_add(offset)?, ty))
        })
    }

    let (start, member) = path.split('.').try_fold((0_u32, ty), |(base, ty), name| {
        let (offset, member) = find(ty, name, MAX_NESTING)?;
        Some((base.checked_add(offset)?, member))
    })?;
    Some(start..start.checked_add(member.size()?)?)
}

/// A name as most of the kernel's messages print it.
pub fn logged_name(name: &str) -> String {
    if name.is_empty() { "(anon)" } else { name }.to_owned()
}

/// Whether this is an integer that fits in a register.
pub fn is_small_int(ty: Type<'_>) -> bool {
    ty.is_int() && ty.declared_size() <= Some(8)
}
