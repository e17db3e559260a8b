//! From well-formed instructions to raw slots, and shorthands for building common ones.

use crate::opcode::*;
use crate::{AluOp, ByteOrder, Callee, Cond, Imm64, Insn, Op, Operand, Reg, Size, Width};

/// The slots of a whole program.
pub fn encode_all(ops: impl IntoIterator<Item = Op>) -> Vec<Insn> {
    ops.into_iter().flat_map(Op::encode).collect()
}

impl Op {
    /// The instruction's one or two slots.
    pub fn encode(self) -> impl Iterator<Item = Insn> {
        let second = match self {
            Self::LoadImm64 { value, .. } => {
                Some(Insn { imm: wide_fields(value).2 as i32, ..Insn::default() })
            }
            _ => None,
        };
        std::iter::once(self.first_slot()).chain(second)
    }

    fn first_slot(self) -> Insn {
        let regs = |code, dst: Reg, src: Reg, off, imm| Insn::new(code, dst.number(), src.number(), off, imm);
        let with_operand = |code, dst, src, off| match src {
            Operand::Reg(src) => regs(code | X, dst, src, off, 0),
            Operand::Imm(imm) => regs(code | K, dst, NONE, off, imm),
        };
        let alu = |width| if width == Width::W32 { ALU } else { ALU64 };
        match self {
            Self::Alu { width, op, dst, src } => {
                let signed = matches!(op, AluOp::SDiv | AluOp::SMod);
                with_operand(alu(width) | op.code(), dst, src, signed.into())
            }
            Self::Neg { width, dst } => regs(alu(width) | NEG, dst, NONE, 0, 0),
            Self::MovSx { width, from, dst, src } => {
                regs(alu(width) | MOV | X, dst, src, from.bits() as i16, 0)
            }
            Self::Swap { order, size, dst } => {
                let code = match order {
                    ByteOrder::Little => ALU | TO_LE,
                    ByteOrder::Big => ALU | TO_BE,
                    ByteOrder::Swapped => ALU64,
                };
                regs(code | END, dst, NONE, 0, size.bits() as i32)
            }
            Self::AddrSpaceCast { dst, src, to, from } => {
                regs(ALU64 | MOV | X, dst, src, ADDR_SPACE_CAST, i32::from(to) << 16 | i32::from(from))
            }
            Self::LoadImm64 { dst, value } => {
                let (kind, low, _) = wide_fields(value);
                Insn::new(LD_IMM64, dst.number(), kind, 0, low as i32)
            }
            Self::LoadPacket { size, index: None, off } => regs(LD | ABS | size.code(), NONE, NONE, 0, off),
            Self::LoadPacket { size, index: Some(src), off } => {
                regs(LD | IND | size.code(), NONE, src, 0, off)
            }
            Self::Load { size, signed, dst, base, off } => {
                regs(LDX | size.code() | if signed { MEMSX } else { MEM }, dst, base, off, 0)
            }
            Self::Store { size, base, off, src } => match src {
                Operand::Reg(src) => regs(STX | MEM | size.code(), base, src, off, 0),
                Operand::Imm(imm) => regs(ST | MEM | size.code(), base, NONE, off, imm),
            },
            Self::Atomic { size, op, base, off, src } => regs(atomic(size), base, src, off, op.imm()),
            Self::LoadAcquire { size, dst, base, off } => regs(atomic(size), dst, base, off, LOAD_ACQ),
            Self::StoreRelease { size, base, off, src } => regs(atomic(size), base, src, off, STORE_REL),
            Self::Jump { off } => Insn::new(JMP | JA, 0, 0, off, 0),
            Self::JumpLong { off } => Insn::new(JMP32 | JA, 0, 0, 0, off),
            Self::Branch { width, cond, dst, src, off } => {
                with_operand(cond.code() | if width == Width::W32 { JMP32 } else { JMP }, dst, src, off)
            }
            Self::MayGoto { off } => Insn::new(JMP | JCOND, 0, MAY_GOTO, off, 0),
            Self::Call(Callee::Helper(id)) => Insn::new(JMP | CALL, 0, 0, 0, id),
            Self::Call(Callee::Subprog(off)) => Insn::new(JMP | CALL, 0, PSEUDO_CALL, 0, off),
            Self::Call(Callee::Kfunc { btf_id, module }) => {
                Insn::new(JMP | CALL, 0, PSEUDO_KFUNC_CALL, module, btf_id as i32)
            }
            Self::Exit => Insn::new(JMP | EXIT, 0, 0, 0, 0),
        }
    }

    /// `dst op= src`
    pub fn alu64(op: AluOp, dst: Reg, src: impl Into<Operand>) -> Self {
        Self::Alu { width: Width::W64, op, dst, src: src.into() }
    }

    /// `dst op= src` on the low halves.
    pub fn alu32(op: AluOp, dst: Reg, src: impl Into<Operand>) -> Self {
        Self::Alu { width: Width::W32, op, dst, src: src.into() }
    }

    /// `dst = src`
    pub fn mov64(dst: Reg, src: impl Into<Operand>) -> Self {
        Self::alu64(AluOp::Mov, dst, src)
    }

    /// `dst = src` on the low halves.
    pub fn mov32(dst: Reg, src: impl Into<Operand>) -> Self {
        Self::alu32(AluOp::Mov, dst, src)
    }

    /// `dst = value`, in two slots.
    pub fn load_u64(dst: Reg, value: u64) -> Self {
        Self::LoadImm64 { dst, value: Imm64::Value(value) }
    }

    /// `dst = *(size *)(base + off)`, zero-extended.
    pub fn load(size: Size, dst: Reg, base: Reg, off: i16) -> Self {
        Self::Load { size, signed: false, dst, base, off }
    }

    /// `*(size *)(base + off) = src`
    pub fn store(size: Size, base: Reg, off: i16, src: impl Into<Operand>) -> Self {
        Self::Store { size, base, off, src: src.into() }
    }

    /// `if dst cond src goto pc+off`
    pub fn branch64(cond: Cond, dst: Reg, src: impl Into<Operand>, off: i16) -> Self {
        Self::Branch { width: Width::W64, cond, dst, src: src.into(), off }
    }

    /// `if dst cond src goto pc+off` on the low halves.
    pub fn branch32(cond: Cond, dst: Reg, src: impl Into<Operand>, off: i16) -> Self {
        Self::Branch { width: Width::W32, cond, dst, src: src.into(), off }
    }

    /// A call of the helper with this number.
    pub fn call_helper(id: i32) -> Self {
        Self::Call(Callee::Helper(id))
    }
}

/// What an unused register field holds.
const NONE: Reg = Reg::R0;

fn atomic(size: Size) -> u8 {
    STX | ATOMIC | size.code()
}

/// The first slot's `src` and both slots' `imm`.
fn wide_fields(value: Imm64) -> (u8, u32, u32) {
    match value {
        Imm64::Value(value) => (0, value as u32, (value >> 32) as u32),
        Imm64::Map(map) => (PSEUDO_MAP_FD, map, 0),
        Imm64::MapValue { map, off } => (PSEUDO_MAP_VALUE, map, off),
        Imm64::MapByIndex(map) => (PSEUDO_MAP_IDX, map, 0),
        Imm64::MapValueByIndex { map, off } => (PSEUDO_MAP_IDX_VALUE, map, off),
        Imm64::Symbol { btf_id, module } => (PSEUDO_BTF_ID, btf_id, module),
        Imm64::Func(off) => (PSEUDO_FUNC, off as u32, 0),
    }
}
