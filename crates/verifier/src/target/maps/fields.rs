//! The special fields of map values and allocated objects: locks, timers, kptrs, lists and trees.

use crate::target::{ALWAYS, Feature, Target, TypeRef, When, with};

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

/// The fields that are recognised by the name of their struct: kind, name, size and which kernels have it.
pub(super) const OPAQUE: &[(FieldKind, &str, u32, When)] = &[
    (FieldKind::SpinLock, "bpf_spin_lock", 4, ALWAYS),
    (FieldKind::ResSpinLock, "bpf_res_spin_lock", 4, with(Feature::ResilientLocks)),
    (FieldKind::Timer, "bpf_timer", 16, with(Feature::Timers)),
    (FieldKind::Workqueue, "bpf_wq", 16, with(Feature::WorkQueues)),
    (FieldKind::TaskWork, "bpf_task_work", 8, with(Feature::TaskWork)),
    (FieldKind::Refcount, "bpf_refcount", 4, with(Feature::RefcountKfunc)),
    (FieldKind::ListHead, "bpf_list_head", 16, with(Feature::ListKfuncs)),
    (FieldKind::ListNode, "bpf_list_node", 24, with(Feature::ListKfuncs)),
    (FieldKind::RbRoot, "bpf_rb_root", 16, with(Feature::TreeKfuncs)),
    (FieldKind::RbNode, "bpf_rb_node", 32, with(Feature::TreeKfuncs)),
];

/// The fields that are recognised by a type tag on a pointer.
pub(super) const TAGGED: &[(FieldKind, &str, When)] = &[
    (FieldKind::KptrUnref, "kptr", with(Feature::Kptrs).without(Feature::KptrsOwnByDefault)),
    (FieldKind::KptrRef, "kptr_ref", with(Feature::Kptrs).without(Feature::KptrsOwnByDefault)),
    (FieldKind::KptrUnref, "kptr_untrusted", with(Feature::KptrsOwnByDefault)),
    (FieldKind::KptrRef, "kptr", with(Feature::KptrsOwnByDefault)),
    (FieldKind::KptrPercpu, "percpu_kptr", with(Feature::PerCpuObjectKfuncs)),
    (FieldKind::Uptr, "uptr", with(Feature::Uptrs)),
];

/// The kernel structs that a kptr can own, because the kernel knows how to release them.
pub(super) const DESTRUCTIBLE: &[(&str, When)] = &[
    ("bpf_cpumask", with(Feature::CpumaskKfuncs)),
    ("bpf_crypto_ctx", with(Feature::CryptoKfuncs)),
    ("bpf_ksock", ALWAYS),
    ("cgroup", with(Feature::CgroupKfuncs)),
    ("prog_test_member", with(Feature::TestReleaseKfuncs)),
    ("prog_test_ref_kfunc", with(Feature::TestReleaseKfuncs)),
    ("sk_buff", with(Feature::QdiscKfuncs)),
    ("task_struct", with(Feature::TaskKfuncs)),
];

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
    pub fn size(self, target: &Target) -> u32 {
        let lacks_owner =
            matches!(self, FieldKind::ListNode | FieldKind::RbNode) && !target.has(Feature::NodesHaveOwners);
        OPAQUE.get(self as usize).map_or(8, |row| row.2) - if lacks_owner { 8 } else { 0 }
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

    pub(super) fn is_repeatable(self) -> bool {
        self.is_pointer() || self.is_graph_root()
    }

    /// The kind that a struct of this name stands for in any kernel.
    pub(super) fn named(name: &str) -> Option<FieldKind> {
        OPAQUE.iter().find(|row| row.1 == name).map(|row| row.0)
    }
}

/// One special field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub kind: FieldKind,
    pub offset: u32,
    pub size: u32,
    /// What a pointer points to, or what a list or a tree holds.
    pub pointee: Option<TypeRef>,
    /// For a list or a tree, where the node lies in each element.
    pub node_offset: u32,
}

impl Field {
    /// Whether it shares a byte with `start..end`.
    pub fn overlaps(&self, start: i64, end: i64) -> bool {
        start < i64::from(self.offset) + i64::from(self.size) && i64::from(self.offset) < end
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
