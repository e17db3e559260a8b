//! What a loader or its application fills in before it creates a map.

use bpfv_abi::{MapDef, MapType};
use bpfv_btf::TypeId;

const PAGE_SIZE: u32 = 4096;
const MAX_STACK_DEPTH: u32 = 127;

/// Gives a map the sizes that its definition leaves open, and drops types that its kind cannot have.
pub fn complete(def: &mut MapDef) {
    use MapType::*;
    let or = |size: &mut u32, default| *size = if *size == 0 { default } else { *size };
    match def.map_type {
        SkStorage | TaskStorage | InodeStorage | CgrpStorage | CgroupStorage | PercpuCgroupStorage => {}
        Ringbuf | UserRingbuf => {
            def.max_entries =
                def.max_entries.max(PAGE_SIZE).checked_next_power_of_two().unwrap_or(def.max_entries);
            // Go and Rust programs name the type of their records as the value.
            if def.btf_value != TypeId::VOID {
                def.value_size = 0;
            }
        }
        _ => or(&mut def.max_entries, 1),
    }
    match def.map_type {
        StackTrace => or(&mut def.value_size, 8 * MAX_STACK_DEPTH),
        ArrayOfMaps | HashOfMaps => or(&mut def.value_size, 4),
        PerfEventArray => {
            or(&mut def.key_size, 4);
            def.value_size = 4;
        }
        _ => {}
    }
    let untyped = [
        PerfEventArray,
        CgroupArray,
        StackTrace,
        ArrayOfMaps,
        HashOfMaps,
        Devmap,
        DevmapHash,
        Cpumap,
        Xskmap,
        Sockmap,
        Sockhash,
        Queue,
        Stack,
        Arena,
        Ringbuf,
        UserRingbuf,
    ];
    if untyped.contains(&def.map_type) {
        (def.btf_key, def.btf_value) = (TypeId::VOID, TypeId::VOID);
    }
    if let Some(inner) = &mut def.inner {
        complete(inner);
    }
}
