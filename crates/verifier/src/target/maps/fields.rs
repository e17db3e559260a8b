//! The special fields of map values and allocated objects: locks, timers, kptrs, lists and trees.

use bpfv_btf::{Kind, Type};

use crate::target::types::{tag_values, type_tag};
use crate::target::{Kernel, Releases, TypeRef};

/// A field that programs reach only through helpers or under rules of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FieldKind {
    SpinLock,
    ResSpinLock,
    Timer,
    Workqueue,
    TaskWork,
    Refcount,
    ListHead,
    ListNode,
    RbRoot,
    RbNode,
    /// A kernel pointer that holds no reference.
    KptrUnref,
    /// A kernel pointer that owns a reference.
    KptrRef,
    KptrPercpu,
    /// A pointer to memory that is shared with user space.
    Uptr,
}

/// The fields that are recognised by the name of their struct: kind, name, size and releases.
const OPAQUE: &[(FieldKind, &str, u32, Releases)] = &[
    (FieldKind::SpinLock, "bpf_spin_lock", 4, Releases::ALL),
    (FieldKind::ResSpinLock, "bpf_res_spin_lock", 4, Releases::SINCE_6_18),
    (FieldKind::Timer, "bpf_timer", 16, Releases::ALL),
    (FieldKind::Workqueue, "bpf_wq", 16, Releases::SINCE_6_12),
    (FieldKind::TaskWork, "bpf_task_work", 8, Releases::SINCE_6_18),
    (FieldKind::Refcount, "bpf_refcount", 4, Releases::SINCE_6_12),
    (FieldKind::ListHead, "bpf_list_head", 16, Releases::SINCE_6_12),
    (FieldKind::ListNode, "bpf_list_node", 24, Releases::SINCE_6_12),
    (FieldKind::RbRoot, "bpf_rb_root", 16, Releases::SINCE_6_12),
    (FieldKind::RbNode, "bpf_rb_node", 32, Releases::SINCE_6_12),
];

/// The fields that are recognised by a type tag on a pointer.
const TAGGED: &[(FieldKind, &str, Releases)] = &[
    (FieldKind::KptrUnref, "kptr", Releases::ONLY_6_1),
    (FieldKind::KptrRef, "kptr_ref", Releases::ONLY_6_1),
    (FieldKind::KptrUnref, "kptr_untrusted", Releases::SINCE_6_12),
    (FieldKind::KptrRef, "kptr", Releases::SINCE_6_12),
    (FieldKind::KptrPercpu, "percpu_kptr", Releases::SINCE_6_12),
    (FieldKind::Uptr, "uptr", Releases::SINCE_6_18),
];

/// The kernel structs that a kptr can own, because the kernel knows how to release them.
const DESTRUCTIBLE: &[(&str, Releases)] = &[
    ("bpf_cpumask", Releases::SINCE_6_12),
    ("bpf_crypto_ctx", Releases::SINCE_6_12),
    ("cgroup", Releases::SINCE_6_12),
    ("prog_test_member", Releases::ALL),
    ("prog_test_ref_kfunc", Releases::ALL),
    ("sk_buff", Releases::SINCE_6_18),
    ("task_struct", Releases::SINCE_6_12),
];

/// How deeply structs and arrays may nest around a field.
const MAX_NESTING: u32 = 32;

/// How many members one search looks at. Only types that were made to stall it have more.
const MAX_VISITS: u32 = 1 << 18;

impl FieldKind {
    /// The kernel's name for it.
    pub fn name(self) -> &'static str {
        match self {
            FieldKind::KptrUnref | FieldKind::KptrRef => "kptr",
            FieldKind::KptrPercpu => "percpu_kptr",
            FieldKind::Uptr => "uptr",
            _ => OPAQUE[self as usize].1,
        }
    }

    /// Its size in bytes.
    pub fn size(self) -> u32 {
        OPAQUE.get(self as usize).map_or(8, |row| row.2)
    }

    /// Whether it is a pointer, which a program may load.
    pub fn is_pointer(self) -> bool {
        self as usize >= OPAQUE.len()
    }

    pub fn is_kptr(self) -> bool {
        self.is_pointer() && self != FieldKind::Uptr
    }

    pub fn is_graph_root(self) -> bool {
        matches!(self, FieldKind::ListHead | FieldKind::RbRoot)
    }

    pub fn is_graph_node(self) -> bool {
        matches!(self, FieldKind::ListNode | FieldKind::RbNode)
    }

    fn is_repeatable(self) -> bool {
        self.is_pointer() || self.is_graph_root()
    }

    /// The kind that a struct of this name stands for in any release.
    pub(super) fn named(name: &str) -> Option<FieldKind> {
        OPAQUE.iter().find(|row| row.1 == name).map(|row| row.0)
    }
}

/// One special field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub kind: FieldKind,
    pub offset: u32,
    /// What a pointer points to, or what a list or a tree holds.
    pub pointee: Option<TypeRef>,
    /// For a list or a tree, where the node lies in each element.
    pub node_offset: u32,
}

impl Field {
    /// Whether it shares a byte with `start..end`.
    pub fn overlaps(&self, start: i64, end: i64) -> bool {
        start < i64::from(self.offset) + i64::from(self.kind.size()) && i64::from(self.offset) < end
    }
}

/// The special fields of one type, in the order of their offsets.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Record {
    pub fields: Vec<Field>,
}

impl Record {
    pub fn first(&self, kind: FieldKind) -> Option<&Field> {
        self.fields.iter().find(|field| field.kind == kind)
    }

    pub fn has(&self, kind: FieldKind) -> bool {
        self.first(kind).is_some()
    }

    pub fn any(&self, test: impl Fn(FieldKind) -> bool) -> bool {
        self.fields.iter().any(|field| test(field.kind))
    }

    /// The field that starts at `offset`.
    pub fn at(&self, offset: i64) -> Option<&Field> {
        self.fields.iter().find(|field| i64::from(field.offset) == offset)
    }
}

/// Why the kernel recognises none of the fields that it looked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("it has too many special fields")]
    TooMany,
    #[error("a special field is malformed")]
    Malformed,
    #[error("a special field names a type that the kernel cannot hold")]
    UnknownType,
}

/// One search of a struct or a data section for special fields.
pub(super) struct Search<'a, F> {
    kernel: &'a Kernel,
    wanted: F,
    fields: Vec<Field>,
    visits: u32,
}

/// A member or a variable, which may be or hold special fields.
#[derive(Clone, Copy)]
struct Place<'a> {
    ty: Type<'a>,
    offset: u32,
    /// Where its declaration tags are: a struct and a position, or a variable.
    declaration: (Type<'a>, Option<u32>),
    /// The size that a data section gives it.
    size: Option<u32>,
}

impl<'a, F: Fn(FieldKind) -> bool> Search<'a, F> {
    /// Finds the `wanted` fields of `ty`, one of the program's types.
    pub fn run(kernel: &'a Kernel, ty: Type<'_>, wanted: F) -> Result<Record, Flaw> {
        let mut search = Search { kernel, wanted, fields: Vec::new(), visits: 0 };
        search.container(ty, 0, 0)?;
        let record = Record { fields: search.fields };
        let size = ty.declared_size().unwrap_or(0);
        let end = record.fields.iter().try_fold(0, |free, field| {
            field.offset.checked_add(field.kind.size()).filter(|_| field.offset >= free)
        });
        let (lock, resilient_lock) = (record.has(FieldKind::SpinLock), record.has(FieldKind::ResSpinLock));
        let shared = record.has(FieldKind::ListNode) && record.has(FieldKind::RbNode);
        let malformed = end.is_none_or(|end| end > size)
            || (lock && resilient_lock)
            || (record.any(FieldKind::is_graph_root) && !lock && !resilient_lock)
            || (shared && !record.has(FieldKind::Refcount));
        if malformed { Err(Flaw::Malformed) } else { Ok(record) }
    }

    fn container(&mut self, ty: Type<'_>, base: u32, depth: u32) -> Result<(), Flaw> {
        if !matches!(ty.kind(), Kind::Struct | Kind::Datasec) {
            return Err(Flaw::Malformed);
        }
        let first = self.fields.len();
        for variable in ty.section_vars() {
            let declared = ty.btf().ty(variable.type_id);
            let (offset, size) = (variable.offset, Some(variable.size));
            self.place(Place { ty: declared.target(), offset, declaration: (declared, None), size }, depth)?;
        }
        for (member, position) in ty.members().zip(0..) {
            if member.bit_offset % 8 != 0 {
                // Quirk: one bitfield that starts inside a byte hides every special field.
                if self.kernel.program_rules().finds_nested_fields || (self.wanted)(FieldKind::KptrRef) {
                    return Err(Flaw::Malformed);
                }
                continue;
            }
            let (offset, declaration) = (member.byte_offset(), (ty, Some(position)));
            self.place(Place { ty: member.ty(), offset, declaration, size: None }, depth)?;
        }
        for field in &mut self.fields[first..] {
            field.offset = field.offset.checked_add(base).ok_or(Flaw::Malformed)?;
        }
        Ok(())
    }

    fn place(&mut self, place: Place<'_>, depth: u32) -> Result<(), Flaw> {
        self.visits += 1;
        if self.visits > MAX_VISITS || depth >= MAX_NESTING {
            return Err(Flaw::TooMany);
        }
        let nests = self.kernel.program_rules().finds_nested_fields;
        let (ty, count) = if nests { flatten(place.ty)? } else { (place.ty, 1) };
        let stride = if ty.kind() == Kind::Struct { ty.declared_size().unwrap_or(0) } else { 8 };
        if count == 0 || place.size.is_some_and(|size| size != 0 && size != stride.wrapping_mul(count)) {
            return Ok(());
        }
        let first = self.fields.len();
        match ty.kind() {
            Kind::Struct => match self.opaque_kind(ty, stride) {
                Some(kind) if place.offset % stride.min(8) == 0 => self.add_opaque(kind, place)?,
                None if nests => self.container(ty, place.offset, depth + 1)?,
                _ => {}
            },
            _ if place.offset % 8 != 0
                && !nests
                && (self.wanted)(FieldKind::KptrRef)
                && place.size.is_none() =>
            {
                // Quirk: without nested fields, the search for kptrs wants every member aligned like one.
                return Err(Flaw::Malformed);
            }
            Kind::Ptr | Kind::Volatile if place.offset % 8 == 0 => self.add_pointer(ty, place.offset)?,
            _ => {}
        }
        self.repeat(first, count, stride)
    }

    fn opaque_kind(&self, ty: Type<'_>, size: u32) -> Option<FieldKind> {
        let &(kind, .., releases) = OPAQUE.iter().find(|row| row.2 == size && row.1 == ty.name())?;
        (releases.contains(self.kernel.release()) && (self.wanted)(kind)).then_some(kind)
    }

    fn add_opaque(&mut self, kind: FieldKind, place: Place<'_>) -> Result<(), Flaw> {
        let unique = !kind.is_graph_root() && !kind.is_graph_node();
        if unique && self.fields.iter().any(|field| field.kind == kind) {
            return Err(Flaw::TooMany);
        }
        let mut field = Field { kind, offset: place.offset, pointee: None, node_offset: 0 };
        if kind.is_graph_root() {
            let node = if kind == FieldKind::ListHead { FieldKind::ListNode } else { FieldKind::RbNode };
            let (element, node_offset) = graph_element(place, node).ok_or(Flaw::Malformed)?;
            (field.pointee, field.node_offset) = (Some(element), node_offset);
        }
        self.fields.push(field);
        Ok(())
    }

    fn add_pointer(&mut self, ty: Type<'_>, offset: u32) -> Result<(), Flaw> {
        if !(self.wanted)(FieldKind::KptrRef) {
            return Ok(());
        }
        if let Some((kind, target)) =
            tagged_pointer(self.kernel, ty)?.filter(|&(kind, _)| (self.wanted)(kind))
        {
            let pointee = Some(self.resolve(kind, target).ok_or(Flaw::UnknownType)?);
            self.fields.push(Field { kind, offset, pointee, node_offset: 0 });
        }
        Ok(())
    }

    /// A pointer's target is the kernel's struct of that name, or failing that the program's own.
    fn resolve(&self, kind: FieldKind, target: Type<'_>) -> Option<TypeRef> {
        let Some(own) = self.kernel.find_struct(target.name()) else {
            return self.kernel.program_rules().has_allocated_objects.then(|| TypeRef::program(target.id()));
        };
        let releasable =
            || DESTRUCTIBLE.iter().any(|row| row.0 == target.name() && row.1.contains(self.kernel.release()));
        (kind != FieldKind::KptrRef || releasable()).then_some(own)
    }

    /// Copies the fields from `first` on for each further element of an array.
    fn repeat(&mut self, first: usize, count: u32, stride: u32) -> Result<(), Flaw> {
        let found = self.fields.len() - first;
        if found == 0 {
            return Ok(());
        }
        if count > 1 && !self.fields[first..].iter().all(|field| field.kind.is_repeatable()) {
            return Err(Flaw::Malformed);
        }
        if first as u64 + found as u64 * u64::from(count) > self.kernel.program_rules().max_special_fields() {
            return Err(Flaw::TooMany);
        }
        for index in first..first + found * (count as usize - 1) {
            let field = self.fields[index];
            self.fields
                .push(Field { offset: field.offset.checked_add(stride).ok_or(Flaw::Malformed)?, ..field });
        }
        Ok(())
    }
}

/// The element type and the total length of an array of any rank; other types count once.
fn flatten(mut ty: Type<'_>) -> Result<(Type<'_>, u32), Flaw> {
    let mut count = 1_u32;
    for _ in 0..MAX_NESTING {
        let Some(array) = ty.array() else { return Ok((ty, count)) };
        (ty, count) = (ty.btf().ty(array.element), count.wrapping_mul(array.len));
    }
    Err(Flaw::TooMany)
}

/// The kind and the target of a pointer with a type tag.
pub(super) fn tagged_pointer<'a>(
    kernel: &Kernel,
    ty: Type<'a>,
) -> Result<Option<(FieldKind, Type<'a>)>, Flaw> {
    let volatile = ty.kind() == Kind::Volatile && kernel.program_rules().finds_nested_fields;
    let pointer = if volatile { ty.target() } else { ty };
    let Some(tag) = type_tag(pointer.target()).filter(|_| pointer.is_ptr()) else { return Ok(None) };
    let target = pointer.target().target();
    match TAGGED.iter().find(|row| row.1 == tag && row.2.contains(kernel.release())) {
        Some(row) if target.kind() != Kind::TypeTag && target.skip_modifiers().kind() == Kind::Struct => {
            Ok(Some((row.0, target.skip_modifiers())))
        }
        _ => Err(Flaw::Malformed),
    }
}

/// Follows a `contains:STRUCT:MEMBER` tag to the element type and the offset of its node.
fn graph_element(root: Place<'_>, node_kind: FieldKind) -> Option<(TypeRef, u32)> {
    let (declared, position) = root.declaration;
    let mut tags = tag_values(declared, position, "contains:");
    let (element, node) = tags.next().filter(|_| tags.next().is_none())?.split_once(':')?;
    let element = declared.btf().find(element, Kind::Struct)?;
    let node = element.member_named(node).filter(|_| !node.is_empty())?;
    let fits =
        node.ty().kind() == Kind::Struct && node.ty().name() == node_kind.name() && node.bit_offset % 64 == 0;
    fits.then(|| (TypeRef::program(element.id()), node.byte_offset()))
}
