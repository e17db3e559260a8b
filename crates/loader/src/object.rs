//! An object file, read once for all of its programs and for any kernel.

use std::sync::Arc;

use bpfv_abi::MapDef;
use bpfv_btf::Btf;

use crate::code::{Code, Function, FunctionIdx};
use crate::elf::{self, Elf};
use crate::externs::Externs;
use crate::maps::Maps;
use crate::{DebugInfo, Error, Hook, Loader, fixup, limits, loader, struct_ops};

/// The licences that the kernel takes as compatible with the GPL.
const GPL_LICENSES: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];

/// Whether a file that starts with these bytes (20 are enough) is a little-endian BPF object.
pub fn is_bpf_object(start: &[u8]) -> bool {
    elf::check_identity(start).is_ok()
}

/// One of an object's programs, before it is linked.
#[derive(Clone, Debug)]
pub struct Entry {
    /// Its function's name.
    pub name: String,
    /// The name of its section.
    pub section: String,
    /// What that name means, if the loader knows it.
    pub hook: Option<Hook>,
    pub(crate) function: FunctionIdx,
}

/// A BPF object file.
pub struct Object {
    pub(crate) elf: Elf,
    pub(crate) btf: Option<Arc<Btf>>,
    pub(crate) code: Code,
    pub(crate) maps: Maps,
    pub(crate) externs: Externs,
    pub(crate) struct_ops: Vec<struct_ops::Binding>,
    pub(crate) gpl_compatible: bool,
    file_name: String,
    loader: Loader,
    programs: Vec<Entry>,
}

impl Object {
    /// Reads an object as `loader` would, or else as the loader that it seems to be written for.
    ///
    /// libbpf names the maps of global variables after `file_name`, and the kernel's log shows that.
    pub fn parse(file_name: &str, data: Vec<u8>, loader: Option<Loader>) -> Result<Object, Error> {
        let elf = Elf::parse(data)?;
        let btf_section = elf.sections_where(|name| name == ".BTF").next();
        let mut btf =
            btf_section.map(|(section, _)| Btf::parse(elf.contents(section).to_vec())).transpose()?;
        let code = Code::read(&elf, btf.as_ref())?;
        let loader = loader.unwrap_or_else(|| loader::detect(&elf, btf.as_ref(), &code));

        let mut externs = Externs::default();
        if let Some(btf) = &mut btf {
            fixup::place_variables(btf, &elf, loader);
            fixup::demote_functions(btf, &elf, loader);
            externs = Externs::collect(btf, &elf, loader)?;
        }
        let layouts = fixup::data_sections(btf.as_ref());
        Ok(Object {
            programs: find_programs(&elf, &code, loader)?,
            maps: Maps::collect(file_name, &elf, &layouts, &externs, loader)?,
            struct_ops: struct_ops::bindings(&elf, &layouts, &code)?,
            gpl_compatible: is_gpl_compatible(&elf, loader),
            btf: btf.map(Arc::new),
            file_name: file_name.to_owned(),
            elf,
            code,
            externs,
            loader,
        })
    }

    /// The name that it was parsed under.
    pub fn file_name(&self) -> &str {
        &self.file_name
    }

    /// The loader whose habits are followed.
    pub fn loader(&self) -> Loader {
        self.loader
    }

    /// The programs, in the order of the file.
    pub fn programs(&self) -> &[Entry] {
        &self.programs
    }

    /// The maps, as the object defines them.
    pub fn maps(&self) -> &[MapDef] {
        &self.maps.defs
    }

    /// The object's types, if it was compiled with them.
    pub fn btf(&self) -> Option<&Arc<Btf>> {
        self.btf.as_ref()
    }

    /// Reads the object's DWARF, if it has any that can be read.
    pub fn debug_info(&self) -> Option<DebugInfo> {
        DebugInfo::read(&self.elf)
    }

    pub(crate) fn function_name(&self, function: &Function) -> &str {
        self.elf.name(&self.elf.symbols[function.symbol])
    }
}

fn find_programs(elf: &Elf, code: &Code, loader: Loader) -> Result<Vec<Entry>, Error> {
    let mut programs = Vec::new();
    for (index, function) in code.iter() {
        let (symbol, section) = (&elf.symbols[function.symbol], &elf.sections[function.section].name);
        // A file's only function is a program wherever it is.
        if code.functions.len() == 1 || !loader::is_text(section) {
            programs.push(Entry {
                name: elf.name(symbol).to_owned(),
                section: section.clone(),
                hook: Hook::of_section(section, loader),
                function: index,
            });
            limits::check("programs", programs.len(), limits::PROGRAMS)?;
        }
    }
    Ok(programs)
}

fn is_gpl_compatible(elf: &Elf, loader: Loader) -> bool {
    let Some((section, _)) = elf.sections_where(|name| name.starts_with("license")).next() else {
        return loader == Loader::Aya;
    };
    let license = elf.contents(section).split(|&byte| byte == 0).next();
    GPL_LICENSES.iter().any(|known| Some(known.as_bytes()) == license)
}
