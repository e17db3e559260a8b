//! Maps in the `.maps` section, whose attributes are encoded in the types of a struct's members.

use bpfv_abi::{MapDef, MapFlags, MapIdx, MapType, Slot};
use bpfv_btf::{Member, Type};

use super::{Maps, known_type};
use crate::elf::{Elf, SectionIdx};
use crate::error::malformed;
use crate::{Error, limits};

const POINTER_SIZE: u64 = 8;

/// Adds the maps of `definitions`, the section's `DATASEC`, to `maps`, which has none yet.
pub fn read(maps: &mut Maps, elf: &Elf, section: SectionIdx, definitions: Type) -> Result<(), Error> {
    // Where each map's `values` start in the section.
    let mut tables: Vec<(u64, MapIdx)> = Vec::new();
    for var in definitions.section_vars() {
        let variable = definitions.btf().ty(var.type_id);
        let attributes = attribute_struct(variable.target());
        let map = maps.add(definition(variable.name(), attributes, true)?)?;
        maps.defined_at.insert((section, var.offset.into()), map);
        if let Some(values) = attributes.member_named("values") {
            tables.push((u64::from(var.offset) + u64::from(values.byte_offset()), map));
        }
    }
    tables.sort_unstable();
    for relocation in elf.relocations(section)? {
        let symbol = &elf.symbols[relocation.symbol];
        let stray = || malformed!("'.maps' points to '{}' from outside any map's values", elf.name(symbol));
        let table = tables[..tables.partition_point(|&(start, _)| start <= relocation.offset)].last();
        let &(start, map) = table.ok_or_else(stray)?;
        let slot = match maps.defined_at.get(&(symbol.section, symbol.value)) {
            Some(&inner) => Slot::Map(inner),
            None if elf.sections[symbol.section].executable => Slot::Program(elf.name(symbol).to_owned()),
            None => {
                return Err(malformed!(
                    "a map's values hold '{}', which is no map or program",
                    elf.name(symbol)
                ));
            }
        };
        maps.defs[map.index()].slots.push((((relocation.offset - start) / POINTER_SIZE) as u32, slot));
        limits::check("values in a map", maps.defs[map.index()].slots.len(), limits::FUNCTIONS)?;
    }
    Ok(())
}

/// The struct that has the attributes. Rust wraps it in others, such as `UnsafeCell`.
fn attribute_struct(ty: Type) -> Type {
    let wrapped = |ty: &Type<'_>| {
        ty.members().len() == 1 && ty.members().all(|it| it.ty().skip_modifiers().is_composite())
    };
    let mut ty = ty.skip_modifiers();
    for _ in 0..limits::TYPE_NESTING {
        match ty.member(0) {
            Some(only) if wrapped(&ty) => ty = only.ty().skip_modifiers(),
            _ => break,
        }
    }
    ty
}

fn definition(name: &str, attributes: Type, may_nest: bool) -> Result<MapDef, Error> {
    if !attributes.is_composite() {
        return Err(malformed!("map '{name}' is not defined by a struct"));
    }
    limits::check("attributes of a map", attributes.members().len(), limits::MAP_ATTRIBUTES)?;
    let mut def = MapDef::new(name, MapType::Unspec, 0, 0, 0);
    for member in attributes.members() {
        apply(&mut def, member, may_nest)?;
    }
    Ok(def)
}

fn apply(def: &mut MapDef, member: Member, may_nest: bool) -> Result<(), Error> {
    let ty = member.ty().skip_modifiers();
    let invalid = || {
        malformed!("attribute '{}' of map '{}' is not of the form that it must have", member.name(), def.name)
    };
    // `__uint(name, N)` declares a pointer to an array of N; `__ulong`, an enum with the value N.
    let number = || ty.pointee().and_then(Type::array).map(|array| array.len).ok_or_else(invalid);
    let described = || Some((ty.target_id(), ty.pointee()?.size()?));
    match member.name() {
        "type" => def.map_type = known_type(number()?),
        "max_entries" => def.max_entries = number()?,
        "map_flags" => def.flags = MapFlags::from_bits_retain(number()?),
        "map_extra" => {
            def.extra = ty.enumerators().next().map_or_else(|| number().map(u64::from), |it| Ok(it.value))?
        }
        "key_size" => def.key_size = number()?,
        "value_size" => def.value_size = number()?,
        "key" => (def.btf_key, def.key_size) = described().ok_or_else(invalid)?,
        "value" => (def.btf_value, def.value_size) = described().ok_or_else(invalid)?,
        "values" => {
            let element = ty.array().and_then(|array| ty.btf().ty(array.element).pointee());
            let element = element.filter(|_| may_nest).ok_or_else(invalid)?;
            def.value_size = 4;
            if element.is_composite() {
                let inner = definition(&format!("{}.inner", def.name), attribute_struct(element), false)?;
                def.inner = Some(Box::new(inner));
            }
        }
        // Pinning, NUMA nodes and the like mean nothing to the verifier.
        _ => {}
    }
    Ok(())
}
