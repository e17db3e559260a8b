//! Instructions as text that assembles to the same bytes.
//!
//! This is the kernel's syntax, except where that loses information: two-slot loads, kernel
//! functions and malformed slots.

use std::fmt::{self, Display, Formatter};

use crate::{Callee, Imm64, Insn, InsnIdx, Op, decode_all, encode_all, print};

/// A program as assembly, an instruction a line. [`crate::assemble`] gives the same slots back.
pub fn disassemble(insns: &[Insn]) -> String {
    let line = |(at, op): (InsnIdx, Result<Op, _>)| {
        let slots = &insns[at.index()..][..op.map_or(1, Op::slots)];
        match op {
            Ok(op) if op.encode().eq(slots.iter().copied()) => format!("{op}\n"),
            _ => slots.iter().map(|slot| format!("{slot}\n")).collect(),
        }
    };
    decode_all(insns).map(line).collect()
}

impl Display for Insn {
    /// The five fields, as the assembler's `.insn` takes them.
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self { code, dst, src, off, imm } = self;
        write!(f, ".insn {code:#04x}, {dst}, {src}, {off}, {imm}")
    }
}

impl Display for Op {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::LoadImm64 { dst, value } => write!(f, "{dst} = {value}"),
            Self::Call(Callee::Kfunc { btf_id, module: 0 }) => write!(f, "call kfunc[{btf_id}]"),
            Self::Call(Callee::Kfunc { btf_id, module }) => write!(f, "call kfunc[{btf_id}, {module}]"),
            _ => print(&encode_all([*self]), InsnIdx(0)).without_opcode().fmt(f),
        }
    }
}

impl Display for Imm64 {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Value(value) => write!(f, "{value:#x} ll"),
            Self::Map(map) => write!(f, "map[{map}]"),
            Self::MapValue { map, off } => write!(f, "map_value[{map}]+{off}"),
            Self::MapByIndex(map) => write!(f, "map_idx[{map}]"),
            Self::MapValueByIndex { map, off } => write!(f, "map_idx_value[{map}]+{off}"),
            Self::Symbol { btf_id, module: 0 } => write!(f, "ksym[{btf_id}]"),
            Self::Symbol { btf_id, module } => write!(f, "ksym[{btf_id}, {module}]"),
            Self::Func(off) => write!(f, "func[pc{off:+}]"),
        }
    }
}
