//! How each table is read out of a kernel's BTF.

use std::collections::BTreeSet;

use bpfv_btf::{Btf, Kind, Type};

type Rows = BTreeSet<String>;

/// One kind of fact, and the file that holds the verifier's table of it.
pub struct Table {
    pub title: &'static str,
    pub home: &'static str,
    pub rows: fn(&Btf) -> Rows,
}

const fn table(title: &'static str, home: &'static str, rows: fn(&Btf) -> Rows) -> Table {
    Table { title, home, rows }
}

pub const TABLES: &[Table] = &[
    table("Program types", "crates/abi, target/context/mod.rs", |btf| numbers(btf, "bpf_prog_type")),
    table("Attach types", "crates/abi", |btf| numbers(btf, "bpf_attach_type")),
    table("Map types", "crates/abi, target/maps/kinds.rs", |btf| numbers(btf, "bpf_map_type")),
    table("Helpers", "target/helpers/table.rs", |btf| numbers(btf, "bpf_func_id")),
    table("Kfuncs, where the BTF tags them", "target/kfuncs/table.rs", kfuncs),
    table("Context members, with offset and size", "target/context", context_members),
    table("Special fields", "target/maps/fields.rs", special_fields),
    table("Trusted members", "target/types/trust.rs", promises),
    table("Iterators, with their pointer arguments", "target/attach/iterators.rs", iterators),
    table("Operations", "target/attach/operations.rs", operations),
    table("Nullable and owned arguments of operations", "target/attach/operations.rs", annotated_arguments),
    table("LSM hooks", "target/attach/lsm.rs", lsm_hooks),
];

fn of_kind(btf: &Btf, kind: Kind) -> impl Iterator<Item = Type<'_>> {
    btf.own_types().filter(move |ty| ty.kind() == kind)
}

fn numbers(btf: &Btf, name: &str) -> Rows {
    let values = btf.find(name, Kind::Enum).into_iter().flat_map(Type::enumerators);
    values
        .filter(|value| !value.name.starts_with("__"))
        .map(|value| format!("{:3} {}", value.value, value.name))
        .collect()
}

fn kfuncs(btf: &Btf) -> Rows {
    btf.decl_tags()
        .filter(|tag| tag.name() == "bpf_kfunc")
        .map(|tag| tag.target().name().to_owned())
        .collect()
}

/// `struct bpf_ctx_convert` has each program type's own view of its context in a member `*_prog`.
fn context_members(btf: &Btf) -> Rows {
    let pairs = btf.find("bpf_ctx_convert", Kind::Struct).into_iter().flat_map(Type::members);
    let views =
        pairs.filter(|member| member.name().ends_with("_prog")).map(|member| member.ty().skip_modifiers());
    let pointees = ["bpf_tcp_sock", "bpf_xdp_sock", "bpf_flow_keys"].map(|name| btf.find(name, Kind::Struct));
    let mut rows = Rows::new();
    for view in views.chain(pointees.into_iter().flatten()) {
        for member in view.members() {
            // A pointer sits in an anonymous union that pads it to 64 bits.
            let inner = member.ty().member(0).filter(|_| member.name().is_empty());
            let (name, size) = (inner.unwrap_or(member).name(), member.ty().size().unwrap_or(0));
            rows.insert(format!("{} {:3} {size:2} {name}", view.name(), member.byte_offset()));
        }
    }
    rows
}

/// The structs that hide their contents from programs, and the bits that stand for them.
fn special_fields(btf: &Btf) -> Rows {
    let is_opaque = |ty: &Type<'_>| ty.name().starts_with("bpf_") && ty.member_named("__opaque").is_some();
    let structs = of_kind(btf, Kind::Struct).filter(is_opaque);
    let sizes = structs.map(|ty| format!("struct {}: {} bytes", ty.name(), ty.size().unwrap_or(0)));
    let kinds = btf.find("btf_field_type", Kind::Enum).into_iter().flat_map(Type::enumerators);
    sizes.chain(kinds.map(|kind| kind.name.to_owned())).collect()
}

fn promises(btf: &Btf) -> Rows {
    let mut rows = Rows::new();
    for ty in of_kind(btf, Kind::Struct) {
        let Some((owner, suffix)) = ty.name().split_once("__safe_") else { continue };
        let promise: String = suffix.split('_').map(capitalise).collect();
        for member in ty.members() {
            let (name, pointee) = (member.name(), member.ty().pointee().map_or("", Type::name));
            rows.insert(format!("({owner:?}, {name:?}, {pointee:?}, Promise::{promise})"));
        }
    }
    rows
}

fn capitalise(word: &str) -> String {
    let mut letters = word.chars();
    letters.next().map(|first| first.to_ascii_uppercase()).into_iter().chain(letters).collect()
}

fn iterators(btf: &Btf) -> Rows {
    let describe = |func: Type<'_>| {
        let name = func.name().strip_prefix("bpf_iter_")?;
        btf.find(&format!("bpf_iter__{name}"), Kind::Struct)?;
        let params = func.target().params().enumerate().skip(1);
        let pointers: Vec<_> =
            params.filter_map(|(index, param)| Some((index, param.ty().pointee()?.name()))).collect();
        Some(format!("{name:?}, {pointers:?}"))
    };
    of_kind(btf, Kind::Func).filter_map(describe).collect()
}

fn operations(btf: &Btf) -> Rows {
    let wrappers = of_kind(btf, Kind::Struct).filter_map(|ty| ty.name().strip_prefix("bpf_struct_ops_"));
    let tables = wrappers.filter_map(|name| btf.find(name, Kind::Struct));
    let members = tables.flat_map(|table| table.members().map(move |member| (table, member)));
    members
        .filter(|(_, member)| member.ty().pointee().is_some_and(|ty| ty.kind() == Kind::FuncProto))
        .map(|(table, member)| format!("{}.{}", table.name(), member.name()))
        .collect()
}

/// An operation's arguments are annotated on its stub, a function named `TABLE__MEMBER`.
fn annotated_arguments(btf: &Btf) -> Rows {
    let mut rows = Rows::new();
    for stub in of_kind(btf, Kind::Func) {
        let Some((table, member)) = stub.name().split_once("__") else { continue };
        for (index, param) in stub.target().params().enumerate() {
            let note = match param.name().rsplit_once("__") {
                Some((_, "nullable")) => "Nullable",
                Some((_, "ref")) => "Owned",
                _ => continue,
            };
            rows.insert(format!("{table}: ({member:?}, {index}, Note::{note})"));
        }
    }
    rows
}

fn lsm_hooks(btf: &Btf) -> Rows {
    let hooks = btf.find("security_list_options", Kind::Union).into_iter().flat_map(Type::members);
    hooks.map(|hook| hook.name().to_owned()).collect()
}
