//! Real programs with one or two instructions changed.

use std::path::Path;
use std::sync::Arc;

use bpfv_abi::{MapDef, MapType, Program};
use bpfv_isa::opcode::*;
use bpfv_isa::{AluOp, Cond, Insn, InsnIdx, Size, helper, print};
use bpfv_testkit::Linux;
use fastrand::Rng;

use crate::{Result, objects};

/// Longer programs cost a guest too much time for what they add.
const MAX_SLOTS: usize = 1500;

/// How many seeds in a row change the same program, so that a guest can reuse its maps and types.
const RUN: u64 = 8;

/// The programs of a folder of objects, each after its object's path and its name.
pub struct Originals(Vec<(String, Program)>);

impl Originals {
    /// Links every short program that it can.
    pub fn read(folder: &Path, linux: Linux) -> Result<Self> {
        let mut programs = Vec::new();
        objects::for_each(folder, linux, |name, linker| {
            let maps: Arc<[MapDef]> = linker.maps().iter().map(with_little_room).collect();
            for program in objects::programs(linker).filter(|it| (3..=MAX_SLOTS).contains(&it.insns.len())) {
                let program = Program { maps: maps.clone(), ..program };
                programs.push((format!("{name} {}", program.name), program));
            }
        })?;
        if programs.is_empty() {
            return Err(format!("{}: there are no programs to mutate", folder.display()).into());
        }
        Ok(Self(programs))
    }

    /// A mutant, after a description from which a person can make it again.
    pub fn mutant(&self, seed: u64) -> (String, Program) {
        let (mut description, mut program) = self.0[Rng::with_seed(seed / RUN).usize(..self.0.len())].clone();
        let mut rng = Rng::with_seed(!seed);
        for _ in 0..rng.u8(1..=2) {
            // The halves of a wide load hold descriptors, which mean different things in a guest.
            let is_plain = |insn: Insn| !insn.is_ld_imm64() && insn.code != 0;
            let plain: Vec<usize> =
                (0..program.insns.len()).filter(|&at| is_plain(program.insns[at])).collect();
            let (Some(&at), Some(&other)) = (rng.choice(&plain), rng.choice(&plain)) else { break };
            Arc::make_mut(&mut program.insns)[at] =
                changed(program.insns[at], program.insns[other], &mut rng);
            description += &format!("; {at}: {}", print(&program.insns, InsnIdx::new(at)));
        }
        (description, program)
    }
}

/// The map with the least capacity, where verifiers ignore that and a guest is slow to allocate it.
fn with_little_room(map: &MapDef) -> MapDef {
    use MapType::*;
    let max_entries = match map.map_type {
        Hash | PercpuHash | LruHash | LruPercpuHash | HashOfMaps | StackTrace | Queue | Stack => 1,
        Ringbuf | UserRingbuf => 4096,
        _ => map.max_entries.min(4096),
    };
    MapDef { max_entries, ..map.clone() }
}

fn changed(insn: Insn, other: Insn, rng: &mut Rng) -> Insn {
    let nudge = rng.choice([-8, -4, -1, 1, 2, 4, 8, 64]).unwrap_or(1);
    let (has_source, has_imm) = match insn.class() {
        LDX | STX => (true, false),
        ST => (false, true),
        _ => (insn.source() == X, insn.source() == K),
    };
    let with_op = |op: Option<u8>| Insn { code: insn.code & 0x0f | op.unwrap_or_default(), ..insn };
    match (rng.u8(..9), insn.class()) {
        (0, _) => Insn::new(JMP | JA, 0, 0, 0, 0),
        (1, _) => other,
        _ if insn.is_helper_call() => Insn { imm: rng.i32(1..helper::COUNT), ..insn },
        _ if insn.is_call() || insn.is_exit() => other,
        (2, _) => Insn { dst: rng.u8(..=10), ..insn },
        (3 | 4, _) if has_source => Insn { src: rng.u8(..=10), ..insn },
        (3, _) if has_imm => {
            Insn { imm: rng.choice([0, 1, -1, 255, i32::MAX, i32::MIN]).unwrap_or(0), ..insn }
        }
        (4 | 5, _) if has_imm => Insn { imm: insn.imm.wrapping_add(nudge.into()), ..insn },
        (6, ALU | ALU64) => Insn { code: insn.code ^ ALU ^ ALU64, ..insn },
        (6, JMP | JMP32) => Insn { code: insn.code ^ JMP ^ JMP32, ..insn },
        (6, _) => Insn { code: insn.code & !DW | rng.choice(Size::ALL).map_or(W, Size::code), ..insn },
        (_, ALU | ALU64) => with_op(rng.choice(AluOp::ALL).map(|op| op.code())),
        (7, JMP | JMP32) => with_op(rng.choice(Cond::ALL).map(|cond| cond.code())),
        _ => Insn { off: insn.off.wrapping_add(nudge), ..insn },
    }
}
