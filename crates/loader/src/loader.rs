//! The three loaders, and telling from an object which one it was written for.

use std::fmt;

use bpfv_btf::{Btf, Kind};

use crate::Hook;
use crate::code::Code;
use crate::elf::{Elf, SymbolKind};

/// Whose habits to follow where loaders differ.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loader {
    /// libbpf, and what is built on it.
    Libbpf,
    /// cilium/ebpf.
    Go,
    /// aya.
    Aya,
}

impl fmt::Display for Loader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Loader::Libbpf => "libbpf",
            Loader::Go => "go",
            Loader::Aya => "aya",
        })
    }
}

/// Whether a code section holds functions that are called, and no programs.
pub(crate) fn is_text(section: &str) -> bool {
    section == ".text" || section.starts_with(".text.")
}

/// aya for Rust; cilium/ebpf for what it takes and libbpf refuses; libbpf for everything else.
pub(crate) fn detect(elf: &Elf, btf: Option<&Btf>, code: &Code) -> Loader {
    if is_rust(elf) {
        Loader::Aya
    } else if libbpf_refuses(elf, code) && !needs_libbpf(elf, btf) {
        Loader::Go
    } else {
        Loader::Libbpf
    }
}

/// rustc names its source "file" after the code-generation unit, and always emits `mem*` functions.
fn is_rust(elf: &Elf) -> bool {
    let mut defined = elf.symbols.iter().filter(|it| it.kind == SymbolKind::Function && it.section != 0);
    let mut files = elf.symbols.iter().filter(|it| it.kind == SymbolKind::Other && it.section == 0);
    let is_mangled = |name: &str| name.starts_with("_RN") || name.starts_with("_ZN") && name.contains("17h");
    files.any(|it| ["-cgu.", "bpf-linker"].iter().any(|mark| elf.name(it).contains(mark)))
        || defined.clone().any(|it| is_mangled(elf.name(it)))
        || ["memcpy", "memset"]
            .iter()
            .all(|&name| defined.clone().any(|it| it.hidden && elf.name(it) == name))
        || defined.any(|it| elf.name(it) == "rust_begin_unwind")
}

fn libbpf_refuses(elf: &Elf, code: &Code) -> bool {
    let has_legacy_maps = elf.sections_where(crate::maps::is_legacy_section).next().is_some();
    has_legacy_maps
        || code.functions.iter().any(|function| {
            let section = &elf.sections[function.section].name;
            let only_go_knows = || {
                Hook::of_section(section, Loader::Libbpf).is_none()
                    && Hook::of_section(section, Loader::Go).is_some()
            };
            section != ".text" && (elf.symbols[function.symbol].local || only_go_knows())
        })
}

/// Whether the object uses something that libbpf alone provides.
fn needs_libbpf(elf: &Elf, btf: Option<&Btf>) -> bool {
    let Some(btf) = btf else { return false };
    let ksyms = btf.find(".ksyms", Kind::Datasec).into_iter().flat_map(|section| section.section_vars());
    ksyms
        .map(|var| btf.ty(var.type_id))
        .any(|ty| ty.kind() == Kind::Var && !ty.target().skip_modifiers().is_void())
        || btf.decl_tags().any(|tag| tag.name().starts_with(crate::link::EXCEPTION_CALLBACK_TAG))
        || [".struct_ops", crate::maps::ARENA_SECTION].iter().any(|name| elf.section_named(name).is_some())
}
