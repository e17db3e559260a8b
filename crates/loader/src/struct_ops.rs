//! Which member of which table of operations each `struct_ops` program fills.

use bpfv_btf::TypeId;

use crate::Error;
use crate::code::{Code, FunctionIdx};
use crate::elf::Elf;
use crate::error::malformed;
use crate::fixup::DataSections;

/// A table in the object points to a function.
pub struct Binding {
    pub function: FunctionIdx,
    /// The table's struct, in the object's types.
    pub ops: TypeId,
    /// The member's position in it.
    pub member: usize,
}

fn is_table_section(name: &str) -> bool {
    matches!(name.trim_start_matches('?'), ".struct_ops" | ".struct_ops.link")
}

pub fn bindings(elf: &Elf, layouts: &DataSections, code: &Code) -> Result<Vec<Binding>, Error> {
    let mut bindings = Vec::new();
    for (index, section) in elf.sections_where(is_table_section) {
        let tables = layouts.get(&*section.name);
        let tables = tables
            .ok_or_else(|| Error::Incomplete(format!("'{}' needs BTF: compile with -g", section.name)))?;
        let relocations = elf.relocations(index)?;
        let vars: Vec<_> = tables.section_vars().take_while(|_| !relocations.is_empty()).collect();
        for relocation in relocations {
            let binding = || {
                let var =
                    vars[..vars.partition_point(|var| u64::from(var.offset) <= relocation.offset)].last()?;
                let ops = tables.btf().ty(var.type_id).target().skip_modifiers();
                let offset = relocation.offset.checked_sub(var.offset.into())?;
                let member = ops.members().position(|member| u64::from(member.byte_offset()) == offset)?;
                let symbol = &elf.symbols[relocation.symbol];
                Some(Binding {
                    function: code.function_at(symbol.section, symbol.value)?,
                    ops: ops.id(),
                    member,
                })
            };
            bindings.push(
                binding()
                    .ok_or_else(|| malformed!("'{}' has a pointer that is no operation", section.name))?,
            );
            crate::limits::check("operations", bindings.len(), crate::limits::PROGRAMS)?;
        }
    }
    Ok(bindings)
}
