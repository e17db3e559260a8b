//! Where a kernel's symbols and its spare modules are kept.

use std::borrow::Cow;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use bpfv_btf::KernelTypes;
use bpfv_machine::{Machine, module_name};
use flate2::read::GzDecoder;

use super::reference::Reference;
use crate::FileError;

#[derive(Clone)]
pub enum Store {
    Reference(Reference),
    /// With the path to blame if a part of it is damaged.
    Machine(Arc<Machine>, PathBuf),
    /// Types that came from files have nothing behind them.
    Nothing,
}

impl Store {
    /// The modules that it holds, loaded or not.
    pub fn modules(&self) -> Vec<&str> {
        match self {
            Store::Reference(reference) => reference.modules.iter().map(|module| module.0).collect(),
            Store::Machine(machine, _) => machine.description.modules.iter().map(|it| &*it.name).collect(),
            Store::Nothing => Vec::new(),
        }
    }

    /// The module that `given` names, after those that it needs; nothing if it does not hold that one.
    pub fn load_order(&self, given: &str) -> Vec<&str> {
        let (held, given) = (self.modules(), module_name(given));
        let mut order: Vec<&str> =
            held.iter().copied().filter(|it| it.eq_ignore_ascii_case(&given)).collect();
        let mut next = 0;
        while let Some(&module) = order.get(next) {
            let is_new = |name: &&str| held.contains(name) && !order.contains(name);
            let needed: Vec<&str> = self.needs(module).into_iter().filter(is_new).collect();
            order.extend(needed);
            next += 1;
        }
        order.reverse();
        order
    }

    fn needs(&self, module: &str) -> Vec<&str> {
        match self {
            Store::Reference(_) => Reference::needs(module).collect(),
            Store::Machine(machine, _) => {
                let own = machine.description.modules.iter().filter(|it| it.name == module);
                own.flat_map(|it| &it.needs).map(|name| &**name).collect()
            }
            Store::Nothing => Vec::new(),
        }
    }

    /// A module's raw BTF, if it has any.
    pub fn module_types(&self, module: &str) -> Result<Option<Cow<'static, [u8]>>, FileError> {
        Ok(match self {
            Store::Reference(reference) => {
                reference.modules.iter().find(|it| it.0 == module).map(|it| it.1.into())
            }
            Store::Machine(machine, path) => {
                machine.module_types(module).map_err(|error| FileError::new(path, error))?.map(Cow::from)
            }
            Store::Nothing => None,
        })
    }

    /// Adds a module's types, unless they are there or it has none.
    pub fn load(&self, module: &str, types: &mut KernelTypes) -> Result<(), FileError> {
        if !is_loaded(types, module)
            && let Some(data) = self.module_types(module)?
        {
            let path = if let Store::Machine(_, path) = self { path } else { &PathBuf::from(module) };
            types.add_module(module, data).map_err(|error| FileError::new(path, error))?;
        }
        Ok(())
    }

    /// The names in `/proc/kallsyms` with these modules loaded, if they are known: lists of lines in order.
    pub fn symbols(&self, types: &KernelTypes) -> Option<Vec<String>> {
        match self {
            Store::Reference(reference) => {
                let mut text = String::new();
                GzDecoder::new(reference.symbols).read_to_string(&mut text).ok()?;
                Some(vec![present_names(&text, |module| is_loaded(types, module))])
            }
            Store::Machine(machine, _) => {
                let modules =
                    machine.description.modules.iter().filter(|it| it.loaded || is_loaded(types, &it.name));
                let of_modules = modules.filter_map(|it| machine.symbols(Some(&it.name)).ok()?);
                Some(std::iter::once(machine.symbols(None).ok()??).chain(of_modules).collect())
            }
            Store::Nothing => None,
        }
    }

    /// The functions of these types that have no symbol.
    pub fn unlinked(&self, types: &KernelTypes) -> Result<std::borrow::Cow<'static, str>, FileError> {
        Ok(match self {
            Store::Reference(reference) => reference.unlinked.into(),
            Store::Machine(machine, path) => {
                let names = machine.unlinked(types.modules().iter().map(|it| &*it.name));
                names.map_err(|error| FileError::new(path, error))?.into()
            }
            Store::Nothing => "".into(),
        })
    }
}

/// The lines of `NAME`, and the names of those `NAME\t[MODULE]` whose module is loaded. Few name a module, so the text
/// between them is copied whole.
fn present_names(mut lines: &str, is_loaded: impl Fn(&str) -> bool) -> String {
    let mut names = String::with_capacity(lines.len());
    while let Some((before, after)) = lines.split_once('\t') {
        let (module, rest) = after.split_once('\n').unwrap_or((after, ""));
        match is_loaded(module.trim_matches(['[', ']'])) {
            true => names.extend([before, "\n"]),
            false => names += before.trim_end_matches(|c| c != '\n'),
        }
        lines = rest;
    }
    names + lines
}

pub fn is_loaded(types: &KernelTypes, module: &str) -> bool {
    types.modules().iter().any(|loaded| loaded.name == module)
}

#[cfg(test)]
mod tests {
    use super::present_names;

    #[test]
    fn only_loaded_modules_keep_their_symbols() {
        let lines = "a\t[off]\nb\nc\t[on]\nd\t[off]\ne\t[off]\nf\ng\t[on]";
        assert_eq!(present_names(lines, |module| module == "on"), "b\nc\nf\ng\n");
        assert_eq!(present_names("a\nb\n", |_| false), "a\nb\n");
    }
}
