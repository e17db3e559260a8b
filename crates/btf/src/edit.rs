//! Corrects types in place, as a loader does before it hands them to the kernel.

use crate::parse::RECORD_WORDS;
use crate::{Btf, Kind, Linkage, SectionVar, TypeId};

impl Btf {
    /// Sets the linkage of a function or variable. Any other type is left alone.
    pub fn set_linkage(&mut self, id: TypeId, linkage: Linkage) {
        match self.ty(id).kind() {
            Kind::Func => self.set_word(id, 1, (Kind::Func as u32) << 24 | linkage as u32),
            Kind::Var => self.set_word(id, RECORD_WORDS, linkage as u32),
            _ => {}
        }
    }

    /// Sets a data section's size, and rewrites its variables, whose number stays the same.
    pub fn set_section(&mut self, id: TypeId, size: u32, vars: &[SectionVar]) {
        let section = self.ty(id);
        let fits = section.kind() == Kind::Datasec && section.section_vars().len() == vars.len();
        if fits && vars.iter().all(|var| var.type_id.0 < self.type_count()) {
            let words = vars.iter().flat_map(|var| [var.type_id.0, var.offset, var.size]);
            for (index, word) in std::iter::once(size).chain(words).enumerate() {
                self.set_word(id, RECORD_WORDS - 1 + index, word);
            }
        }
    }
}
