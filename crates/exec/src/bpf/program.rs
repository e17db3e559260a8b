//! Reads the program that `BPF_PROG_LOAD` is given, with indices in the place of its descriptors.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use bpfv_abi::{AttachTarget, AttachType, FuncInfo, LineInfo, MapDef, MapType, ProgramFlags, ProgramType};
use bpfv_btf::{KernelTypeId, ModuleIdx, TypeId};
use bpfv_isa::{Insn, opcode};
use rustix::io::Errno;
use zerocopy::{FromBytes, IntoBytes};

use super::Bpf;
use super::attr::{Attr, NewProgram, name_of};
use super::union::Union;
use crate::intercept::Caller;
use crate::objects::{Map, Object, Slot, Types};
use crate::{Result, require};

const MAX_INSNS: u32 = 1_000_000;
const MAX_RECORD_BYTES: u32 = 252;
const GPL_COMPATIBLE: [&str; 6] =
    ["GPL", "GPL v2", "GPL and additional rights", "Dual BSD/GPL", "Dual MIT/GPL", "Dual MPL/GPL"];
/// A module that no kernel has, for a descriptor that is not one.
const NO_MODULE: i16 = i16::MAX;

/// A program as it was offered.
pub(super) struct Offer {
    pub program: bpfv_abi::Program,
    pub maps: Vec<Rc<Map>>,
    pub types: Option<Rc<Types>>,
    pub target_ids: (u32, u32),
    /// A descriptor in its instructions that is not a map's, and what the kernel says of that.
    pub bad_map: Option<(i32, Errno)>,
}

impl Bpf {
    pub(super) fn read_offer(&self, attr: &Attr, fields: &NewProgram) -> Result<Offer> {
        let caller = attr.caller;
        let gpl_compatible = GPL_COMPATIBLE.contains(&&*caller.text(fields.licence, 127)?);
        require((1..=MAX_INSNS).contains(&fields.insn_count), Errno::TOOBIG)?;
        let program_type = ProgramType::from_raw(fields.program_type).ok_or(Errno::INVAL)?;
        let (attach_target, target_ids) = self.attach_target(caller, fields, program_type)?;
        let attach_type = match attach_target {
            AttachTarget::StructOps { .. } => AttachType::StructOps,
            _ => AttachType::from_raw(fields.attach_type).ok_or(Errno::INVAL)?,
        };
        let name = name_of(&fields.name)?;
        let mut insns = Insn::read_all(&caller.bytes(fields.insns, 8 * fields.insn_count as usize)?)
            .ok_or(Errno::INVAL)?;
        let has_records = fields.func_info_count != 0 || fields.line_info_count != 0;
        let types = has_records.then(|| self.loaded_types(attr, fields.btf_fd)).transpose()?;
        let func_info = records(caller, fields.func_info, fields.func_info_count, fields.func_info_size)?;
        let line_info = records(caller, fields.line_info, fields.line_info_count, fields.line_info_size)?;

        let mut linker = Linker {
            bpf: self,
            caller,
            fd_array: fields.fd_array,
            maps: Vec::new(),
            places: HashMap::new(),
            bad_map: None,
        };
        linker.link(&mut insns)?;
        let mut union = Union::default();
        types.as_ref().map(|types| union.add(&types.btf));
        let defs = linker
            .maps
            .iter()
            .map(|map| with_contents(union.adopt(&map.def, map.btf.as_ref()), map))
            .collect();
        let mut program = bpfv_abi::Program {
            attach_type,
            attach_target,
            flags: ProgramFlags::from_bits_retain(fields.flags),
            gpl_compatible,
            maps: defs,
            btf: union.finish()?,
            func_info: func_info
                .into_iter()
                .map(|[insn, id]| FuncInfo { insn, type_id: TypeId(id) })
                .collect(),
            line_info: line_info
                .into_iter()
                .map(|[insn, file, text, place]| LineInfo {
                    insn,
                    file,
                    text,
                    line: place >> 10,
                    column: place & 0x3ff,
                })
                .collect::<Vec<_>>()
                .into(),
            ..bpfv_abi::Program::new(name, program_type, insns)
        };
        // The kernel's name has room for 15 bytes.
        if let Some(whole) = program.function_name(0).filter(|whole| whole.starts_with(name)) {
            program.name = whole.to_owned();
        }
        Ok(Offer { program, maps: linker.maps, types, target_ids, bad_map: linker.bad_map })
    }

    fn attach_target(
        &self,
        caller: Caller,
        fields: &NewProgram,
        program_type: ProgramType,
    ) -> Result<(AttachTarget, (u32, u32))> {
        let id = TypeId(fields.attach_btf_id);
        let owner = (fields.attach_fd != 0).then(|| self.objects.get(caller, fields.attach_fd as i32));
        let (module, owner_id) = match owner.transpose().map_err(|_| Errno::INVAL)? {
            None if id == TypeId::VOID => return Ok((AttachTarget::None, (0, 0))),
            None => (ModuleIdx::VMLINUX, 1),
            Some(Object::Program(target)) => {
                return Ok((
                    AttachTarget::Program { program: Arc::new(target.code().clone()), func: id },
                    (target.id, id.0),
                ));
            }
            Some(Object::Types(types)) => (types.module.as_ref().ok_or(crate::ENOTSUPP)?.0, types.id),
            Some(_) => return Err(Errno::INVAL),
        };
        let target = match (program_type, KernelTypeId { module, id }) {
            (ProgramType::StructOps, ops) => AttachTarget::StructOps { ops, member: fields.attach_type },
            (_, target) => AttachTarget::Kernel(target),
        };
        Ok((target, (owner_id, id.0)))
    }
}

/// Records of `size` bytes, of which the kernel knows the first `N` words.
fn records<const N: usize>(caller: Caller, address: u64, count: u32, size: u32) -> Result<Vec<[u32; N]>> {
    if count == 0 {
        return Ok(Vec::new());
    }
    require(
        (4 * N as u32..=MAX_RECORD_BYTES).contains(&size) && size.is_multiple_of(4) && count <= MAX_INSNS,
        Errno::INVAL,
    )?;
    let read = |record: &[u8]| {
        let (known, rest) = <[u32; N]>::read_from_prefix(record).map_err(|_| Errno::INVAL)?;
        require(rest.iter().all(|&byte| byte == 0), Errno::TOOBIG).map(|()| known)
    };
    caller.bytes(address, count as usize * size as usize)?.chunks(size as usize).map(read).collect()
}

/// Adds what the verifier may read of a map: its constants, or its jump targets.
fn with_contents(def: MapDef, map: &Map) -> MapDef {
    let mut def = MapDef { frozen: map.is_frozen.get(), ..def };
    if def.map_type == MapType::InsnArray {
        let word = |bytes: &[u8]| u32::read_from_prefix(bytes).map_or(0, |(word, _)| word);
        for (key, slot) in map.slots.borrow().iter() {
            def.slots.extend(if let Slot::Bytes(value) = slot {
                Some((word(key), bpfv_abi::Slot::Insn(word(value))))
            } else {
                None
            });
        }
        def.slots.sort_by_key(|&(key, _)| key);
    } else if def.map_type == MapType::Array && def.is_constant() {
        def.data = map.storage.lookup(0_u32.as_bytes()).unwrap_or_default();
    }
    def
}

struct Linker<'a> {
    bpf: &'a Bpf,
    caller: Caller,
    fd_array: u64,
    maps: Vec<Rc<Map>>,
    /// The index in `maps`, by descriptor.
    places: HashMap<i32, i32>,
    bad_map: Option<(i32, Errno)>,
}

impl Linker<'_> {
    fn link(&mut self, mut insns: &mut [Insn]) -> Result {
        use opcode::*;
        while let [insn, rest @ ..] = insns {
            match (insn.src, rest.first_mut()) {
                _ if insn.is_kfunc_call() && insn.off > 0 => {
                    insn.off = self.module(self.listed(insn.off as u32)?)
                }
                _ if !insn.is_ld_imm64() => {}
                (PSEUDO_MAP_FD | PSEUDO_MAP_VALUE, _) => insn.imm = self.map(insn.imm),
                (PSEUDO_MAP_IDX, _) => {
                    (insn.src, insn.imm) = (PSEUDO_MAP_FD, self.map(self.listed(insn.imm as u32)?))
                }
                (PSEUDO_MAP_IDX_VALUE, _) => {
                    (insn.src, insn.imm) = (PSEUDO_MAP_VALUE, self.map(self.listed(insn.imm as u32)?))
                }
                (PSEUDO_BTF_ID, Some(second)) if second.imm != 0 => {
                    second.imm = self.module(second.imm).into()
                }
                _ => {}
            }
            insns = rest;
        }
        Ok(())
    }

    fn listed(&self, index: u32) -> Result<i32> {
        require(self.fd_array != 0, Errno::PROTO)?;
        self.caller.element(self.fd_array, index)
    }

    fn module(&self, fd: i32) -> i16 {
        let types = self.bpf.objects.types(self.caller, fd).ok();
        types.and_then(|types| Some(types.module.as_ref()?.0.0 as i16)).unwrap_or(NO_MODULE)
    }

    fn map(&mut self, fd: i32) -> i32 {
        *self.places.entry(fd).or_insert_with(|| match self.bpf.objects.map(self.caller, fd) {
            Ok(map) => self.maps.iter().position(|known| known.id == map.id).unwrap_or_else(|| {
                self.maps.push(map);
                self.maps.len() - 1
            }) as i32,
            Err(errno) => {
                self.bad_map.get_or_insert((fd, errno));
                -1
            }
        })
    }
}
