//! Completes the compiler's BTF with what only the ELF file knows, as each loader does.

use std::collections::{HashMap, HashSet};

use bpfv_btf::{Btf, Kind, Linkage, SectionVar, Type, TypeId};

use crate::elf::{Elf, Symbol, SymbolKind};
use crate::{Loader, loader};

/// Gives each data section its size and each of its variables its offset, in order.
/// For libbpf, a hidden variable is static.
pub fn place_variables(btf: &mut Btf, elf: &Elf, loader: Loader) {
    let symbols: HashMap<_, &Symbol> = elf.variables().map(|it| ((it.section, elf.name(it)), it)).collect();
    let sections: HashMap<&str, _> =
        elf.sections_where(|_| true).map(|(index, it)| (&*it.name, index)).collect();
    let ids: Vec<TypeId> = btf.own_types().filter(|ty| ty.kind() == Kind::Datasec).map(Type::id).collect();
    for id in ids {
        let Some(&section) = sections.get(btf.ty(id).name()) else { continue };
        let mut vars: Vec<SectionVar> = btf.ty(id).section_vars().collect();
        // A static linker has already filled in a section that has a size.
        let unplaced = btf.ty(id).declared_size() == Some(0);
        for var in &mut vars {
            let Some(symbol) = symbols.get(&(section, btf.ty(var.type_id).name())) else { continue };
            if unplaced {
                var.offset = symbol.value as u32;
            }
            if symbol.hidden && loader == Loader::Libbpf {
                btf.set_linkage(var.type_id, Linkage::Static);
            }
        }
        vars.sort_by_key(|var| var.offset);
        btf.set_section(id, elf.sections[section].size as u32, &vars);
    }
}

/// Makes static the global functions that the loader wants verified along with their callers.
pub fn demote_functions(btf: &mut Btf, elf: &Elf, loader: Loader) {
    let hidden = elf.symbols.iter().filter(|it| it.kind == SymbolKind::Function && it.hidden && !it.local);
    let names: HashSet<&str> = match loader {
        Loader::Libbpf => hidden
            .filter(|it| loader::is_text(&elf.sections[it.section].name))
            .map(|it| elf.name(it))
            .collect(),
        Loader::Aya => ["memcpy", "memmove", "memset", "memcmp"].into(),
        Loader::Go => HashSet::new(),
    };
    let is_demoted = |ty: &Type| {
        ty.kind() == Kind::Func && ty.linkage() == Some(Linkage::Global) && names.contains(ty.name())
    };
    let demoted: Vec<TypeId> = btf.own_types().filter(is_demoted).map(Type::id).collect();
    demoted.into_iter().for_each(|function| btf.set_linkage(function, Linkage::Static));
}

/// The types of an object's data sections, by name.
pub type DataSections<'a> = HashMap<&'a str, Type<'a>>;

pub fn data_sections(btf: Option<&Btf>) -> DataSections<'_> {
    let sections = btf.into_iter().flat_map(Btf::own_types).filter(|ty| ty.kind() == Kind::Datasec);
    sections.map(|ty| (ty.name(), ty)).collect()
}
