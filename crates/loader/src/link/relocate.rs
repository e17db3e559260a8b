//! Points instructions at maps, global variables, configuration options and kernel symbols.

use bpfv_abi::{MapIdx, MapType};
use bpfv_btf::Kind;
use bpfv_isa::{Insn, opcode};

use super::{Layout, Linker, Poison};
use crate::code::relocated_insn;
use crate::elf::{Symbol, SymbolKind};
use crate::error::malformed;
use crate::externs::ksym::{self, Resolved};
use crate::{Error, Loader, Object};

/// The helper numbers that stand for a missing kfunc. libbpf adds the extern's position to its own.
const LIBBPF_MISSING_KFUNC: i32 = 2_002_000_000;
const GO_MISSING_KFUNC: i32 = 0xdedc0de;
/// Stands for the addresses that a loader reads from kallsyms, which differ from boot to boot.
const KERNEL_TEXT: u64 = 0xffff_ffff_8100_0000;

/// A call to a helper that does not exist.
pub fn poisoned_call(number: i32) -> Insn {
    Insn::new(opcode::JMP | opcode::CALL, 0, 0, 0, number)
}

/// Sets the kind and the value of the 64-bit load that `insns` is.
pub fn set_imm64(insns: &mut [Insn], src: u8, value: u64) {
    (insns[0].src, insns[0].imm, insns[1].imm) = (src, value as i32, (value >> 32) as i32);
}

fn halves(low: u32, high: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

pub fn loads_map_fd(insn: &Insn) -> bool {
    insn.is_ld_imm64() && matches!(insn.src, opcode::PSEUDO_MAP_FD | opcode::PSEUDO_MAP_VALUE)
}

/// The first instruction that loads a map's descriptor although no relocation names a map.
pub fn stray_map_fd(object: &Object, layout: &Layout, insns: &[Insn]) -> Option<usize> {
    layout.placed(object).find_map(|(start, function)| {
        let relocations = &object.code.section_of(function).relocations;
        let is_stray = |&(at, own): &(usize, u32)| {
            loads_map_fd(&insns[at]) && relocations.binary_search_by_key(&own, relocated_insn).is_err()
        };
        (start as usize..).zip(function.insns.clone()).find(is_stray).map(|(at, _)| at)
    })
}

pub fn misplaced(symbol: &str) -> Error {
    malformed!("a relocation for '{symbol}' is on an instruction that cannot have one")
}

pub fn apply(linker: &Linker, layout: &Layout, insns: &mut [Insn]) -> Result<Vec<Poison>, Error> {
    let object = &*linker.object;
    let mut poisoned = Vec::new();
    for (start, function) in layout.placed(object) {
        for relocation in function.select(&object.code.section_of(function).relocations, relocated_insn) {
            let symbol = &object.elf.symbols[relocation.symbol];
            let at = start + (relocated_insn(relocation) - function.insns.start);
            let slots = at as usize..at as usize + insns[at as usize].slots();
            let insn = insns.get_mut(slots).filter(|it| it[0].is_ld_imm64() || it[0].is_call());
            let insn = insn.ok_or_else(|| misplaced(object.elf.name(symbol)))?;
            if symbol.section == 0 {
                let reason = point_at_extern(linker, insn, object.elf.name(symbol))?;
                poisoned.extend(reason.map(|reason| Poison { insn: at, reason }));
            } else if !object.elf.sections[symbol.section].executable {
                point_at_map(linker, insn, symbol)?;
            }
        }
    }
    Ok(poisoned)
}

fn point_at_map(linker: &Linker, insn: &mut [Insn], symbol: &Symbol) -> Result<(), Error> {
    let (elf, maps) = (&linker.object.elf, &linker.object.maps);
    if !insn[0].is_ld_imm64() {
        return Err(misplaced(elf.name(symbol)));
    }
    let offset = symbol.value.wrapping_add_signed(insn[0].imm.into());
    let definition = if symbol.kind == SymbolKind::Section { offset } else { symbol.value };
    if let Some(&map) = maps.holding.get(&symbol.section) {
        set_imm64(insn, opcode::PSEUDO_MAP_VALUE, halves(map.0, offset as u32));
    } else if let Some(&map) = maps.defined_at.get(&(symbol.section, definition)) {
        check_creatable(linker, map)?;
        set_imm64(insn, opcode::PSEUDO_MAP_FD, map.0.into());
    } else {
        let (name, section) = (elf.name(symbol), &elf.sections[symbol.section].name);
        return Err(Error::Unsupported(format!("a reference to '{name}' in the section '{section}'")));
    }
    Ok(())
}

fn check_creatable(linker: &Linker, map: MapIdx) -> Result<(), Error> {
    let def = &linker.maps[map.index()];
    match def.inner.as_deref().unwrap_or(def).map_type {
        MapType::Unspec => Err(Error::Unsupported(format!("the type of map '{}'", def.name))),
        MapType::ArrayOfMaps | MapType::HashOfMaps => {
            Err(Error::Incomplete(format!("map '{}' holds maps, but does not say of what kind", def.name)))
        }
        _ => Ok(()),
    }
}

/// Returns the reason if it had to poison the instruction.
fn point_at_extern(linker: &Linker, insn: &mut [Insn], name: &str) -> Result<Option<String>, Error> {
    let object = &*linker.object;
    let (Some(index), Some(btf)) = (object.externs.position(name), &object.btf) else {
        let advice = "link the object that defines it, or declare it __ksym or __kconfig and compile with -g";
        return Err(Error::Incomplete(format!("'{name}' is not defined: {advice}")));
    };
    let (symbol, is_go) = (&object.externs.list[index], object.loader() == Loader::Go);
    let declaration = btf.ty(symbol.declaration);
    let is_call = insn[0].is_call();
    if is_call && (declaration.kind() != Kind::Func || symbol.kconfig_offset.is_some()) {
        return Err(misplaced(name));
    }
    if let Some(offset) = symbol.kconfig_offset {
        let map = object.maps.kconfig.ok_or_else(|| malformed!("the option '{name}' has no size"))?;
        set_imm64(insn, opcode::PSEUDO_MAP_VALUE, halves(map.0, offset));
        return linker.kconfig_errors[index].clone().map_or(Ok(None), Err);
    }
    match ksym::resolve(declaration, symbol.weak, &linker.kernel.types)? {
        Resolved::Typed(target) if is_call => {
            insn[0] = Insn {
                src: opcode::PSEUDO_KFUNC_CALL,
                off: target.module.0 as i16,
                imm: target.id.0 as i32,
                ..insn[0]
            };
        }
        _ if is_call => {
            insn[0] =
                poisoned_call(if is_go { GO_MISSING_KFUNC } else { LIBBPF_MISSING_KFUNC + index as i32 });
            return Ok(Some(format!("the kfunc '{name}' {}", Poison::ABSENT)));
        }
        // cilium/ebpf makes a kfunc's address a plain number, good only for testing that it exists.
        Resolved::Typed(target) if is_go && declaration.kind() == Kind::Func => {
            set_imm64(insn, 0, target.id.0.into())
        }
        Resolved::Typed(target) => {
            set_imm64(insn, opcode::PSEUDO_BTF_ID, halves(target.id.0, target.module.0.into()))
        }
        Resolved::Address => set_imm64(insn, 0, KERNEL_TEXT + 0x1000 * index as u64),
        Resolved::Absent => set_imm64(insn, 0, 0),
    }
    Ok(None)
}
