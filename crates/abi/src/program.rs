//! A program as `BPF_PROG_LOAD` gets it.

use std::sync::Arc;

use bpfv_btf::{Btf, KernelTypeId, TypeId};
use bpfv_isa::{Insn, opcode};

use crate::{AttachType, MapDef, MapIdx, ProgramFlags, ProgramType};

/// A linked and relocated program, with everything that it refers to.
///
/// A copy shares the large parts.
///
/// Where the kernel takes file descriptors, `insns` holds indices. A map's is its position in
/// `maps`. A kfunc call has the function's type id in `imm` and its [`ModuleIdx`] in `off`; a load
/// of a kernel symbol has the type id in its first `imm` and the module in its second.
///
/// [`ModuleIdx`]: bpfv_btf::ModuleIdx
#[derive(Clone, Debug)]
pub struct Program {
    /// The name of its main function.
    pub name: String,
    /// Its type.
    pub program_type: ProgramType,
    /// `expected_attach_type`.
    pub attach_type: AttachType,
    /// What it attaches to, for the types that are verified against a target.
    pub attach_target: AttachTarget,
    /// `prog_flags`.
    pub flags: ProgramFlags,
    /// Whether its licence lets it use GPL-only helpers.
    pub gpl_compatible: bool,
    /// The main function, followed by every function that it can reach.
    pub insns: Arc<Vec<Insn>>,
    /// All the maps of its object, used or not.
    pub maps: Arc<[MapDef]>,
    /// The object's types, which `func_info`, `line_info` and the maps refer to.
    pub btf: Option<Arc<Btf>>,
    /// The type of each function, in the order of the instructions; may be empty.
    pub func_info: Vec<FuncInfo>,
    /// Source positions, in the order of the instructions; may be empty.
    pub line_info: Arc<Vec<LineInfo>>,
}

/// What a program is verified against.
#[derive(Clone, Debug, Default)]
pub enum AttachTarget {
    /// Nothing: `attach_btf_id` is 0.
    #[default]
    None,
    /// A kernel function, or the typedef of a raw tracepoint.
    Kernel(KernelTypeId),
    /// A member of one of the kernel's tables of operations.
    StructOps {
        /// The struct, such as `tcp_congestion_ops`.
        ops: KernelTypeId,
        /// The member's position, which the kernel gets as `expected_attach_type`.
        member: u32,
    },
    /// A function of another BPF program.
    Program {
        /// That program.
        program: Arc<Program>,
        /// The function, in that program's types.
        func: TypeId,
    },
    /// A function of a user process.
    User {
        /// The process's types.
        btf: Arc<Btf>,
        /// The function.
        func: TypeId,
    },
}

/// `struct bpf_func_info`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FuncInfo {
    /// The function's first instruction.
    pub insn: u32,
    /// Its `FUNC` type.
    pub type_id: TypeId,
}

/// `struct bpf_line_info`. It holds until the next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineInfo {
    /// The first instruction that it covers.
    pub insn: u32,
    /// The offset of the file's name among the BTF strings.
    pub file: u32,
    /// The offset of the line's text among the BTF strings.
    pub text: u32,
    /// The line, from 1; 0 if the compiler gave none.
    pub line: u32,
    /// The column, from 1; 0 if the compiler gave none.
    pub column: u32,
}

/// A [`LineInfo`] with its strings looked up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SourceLine<'a> {
    /// The file, as the compiler named it.
    pub file: &'a str,
    /// The text of the line.
    pub text: &'a str,
    /// The line, from 1; 0 if the compiler gave none.
    pub line: u32,
    /// The column, from 1; 0 if the compiler gave none.
    pub column: u32,
}

impl Program {
    /// A GPL-compatible program with no maps, types, flags or target.
    pub fn new(name: &str, program_type: ProgramType, insns: Vec<Insn>) -> Program {
        Program {
            name: name.to_owned(),
            program_type,
            attach_type: AttachType::CgroupInetIngress,
            attach_target: AttachTarget::None,
            flags: ProgramFlags::empty(),
            gpl_compatible: true,
            insns: Arc::new(insns),
            maps: Arc::default(),
            btf: None,
            func_info: Vec::new(),
            line_info: Arc::default(),
        }
    }

    /// The map with this index, if there is one.
    #[inline]
    pub fn map(&self, index: MapIdx) -> Option<&MapDef> {
        self.maps.get(index.index())
    }

    /// The maps that its instructions name, in order.
    pub fn used_maps(&self) -> Vec<MapIdx> {
        let names_map = |insn: &&Insn| {
            insn.is_ld_imm64() && matches!(insn.src, opcode::PSEUDO_MAP_FD | opcode::PSEUDO_MAP_VALUE)
        };
        let mut used: Vec<MapIdx> =
            self.insns.iter().filter(names_map).map(|insn| MapIdx(insn.imm as u32)).collect();
        used.retain(|&map| self.map(map).is_some());
        used.sort_unstable();
        used.dedup();
        used
    }

    /// Whether it may sleep.
    #[inline]
    pub fn is_sleepable(&self) -> bool {
        self.flags.contains(ProgramFlags::SLEEPABLE)
    }

    /// The source line that covers an instruction.
    pub fn source_line(&self, insn: u32) -> Option<SourceLine<'_>> {
        let info = self.line_info[..self.line_info.partition_point(|info| info.insn <= insn)].last()?;
        let btf = self.btf.as_ref()?;
        let text = btf.string(info.text).unwrap_or_default();
        Some(SourceLine { file: btf.string(info.file)?, text, line: info.line, column: info.column })
    }

    /// The name of the function that holds an instruction, if the program has types.
    pub fn function_name(&self, insn: u32) -> Option<&str> {
        let info = self.func_info[..self.func_info.partition_point(|info| info.insn <= insn)].last()?;
        Some(self.btf.as_ref()?.get(info.type_id)?.name())
    }
}
