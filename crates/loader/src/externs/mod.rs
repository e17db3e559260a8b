//! What an object expects the kernel to supply: configuration options, variables and kfuncs.

pub mod kconfig;
pub mod ksym;

use std::cmp::Reverse;
use std::collections::HashMap;

use bpfv_btf::{Btf, Kind, Linkage, SectionVar, Type, TypeId};

use crate::elf::Elf;
use crate::error::malformed;
use crate::{Error, Loader, limits};

/// The most that the values of all the options may take together.
const MAX_KCONFIG_SIZE: usize = 1 << 20;

pub struct Extern {
    /// Its `VAR` or `FUNC`.
    pub declaration: TypeId,
    /// Whether the program copes with its absence.
    pub weak: bool,
    /// For a configuration option, where its value goes.
    pub kconfig_offset: Option<u32>,
}

#[derive(Default)]
pub struct Externs {
    /// Options in the order of their values, then symbols in the order of their names.
    pub list: Vec<Extern>,
    by_name: HashMap<String, usize>,
    pub kconfig_size: u32,
}

impl Externs {
    /// Finds the externs, lays out the options, and records in `btf` that all are now defined.
    pub fn collect(btf: &mut Btf, elf: &Elf, loader: Loader) -> Result<Externs, Error> {
        let declared =
            |section| btf.find(section, Kind::Datasec).into_iter().flat_map(Type::section_vars).collect();
        let (mut options, mut symbols): (Vec<SectionVar>, Vec<SectionVar>) =
            (declared(".kconfig"), declared(".ksyms"));
        limits::check("externs", options.len() + symbols.len(), limits::EXTERNS)?;
        let kconfig_size = lay_out(btf, &mut options, loader)?;
        symbols.sort_by_key(|var| btf.ty(var.type_id).name());

        let mut externs = Externs { kconfig_size, ..Externs::default() };
        let all =
            options.iter().map(|var| (var, Some(var.offset))).chain(symbols.iter().map(|var| (var, None)));
        for (var, kconfig_offset) in all {
            externs.by_name.insert(btf.ty(var.type_id).name().to_owned(), externs.list.len());
            externs.list.push(Extern { declaration: var.type_id, weak: false, kconfig_offset });
            btf.set_linkage(var.type_id, Linkage::Global);
        }
        for symbol in elf.symbols.iter().filter(|symbol| symbol.section == 0 && symbol.weak) {
            if let Some(index) = externs.position(elf.name(symbol)) {
                externs.list[index].weak = true;
            }
        }
        if let Some(section) = btf.find(".kconfig", Kind::Datasec).map(Type::id) {
            btf.set_section(section, kconfig_size, &options);
        }
        Ok(externs)
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).copied()
    }
}

/// Gives each option its offset, and returns the size of them all.
fn lay_out(btf: &Btf, options: &mut [SectionVar], loader: Loader) -> Result<u32, Error> {
    let alignment = |var: &SectionVar| {
        let is_string = btf.ty(var.type_id).target().skip_modifiers().array().is_some();
        if is_string { 1 } else { var.size.clamp(1, 8) }
    };
    for var in options.iter_mut() {
        let option = btf.ty(var.type_id);
        var.size = option.size().ok_or_else(|| malformed!("the option '{}' has no size", option.name()))?;
    }
    if loader != Loader::Go {
        options.sort_by_key(|var| (Reverse(alignment(var)), var.size, btf.ty(var.type_id).name()));
    }
    let mut end = 0_u32;
    for var in options {
        var.offset = end.next_multiple_of(alignment(var));
        end = var.offset.saturating_add(var.size);
        limits::check("bytes of configuration options", end as usize, MAX_KCONFIG_SIZE)?;
    }
    Ok(end)
}
