//! From raw slots to well-formed instructions.

use crate::opcode::*;
use crate::{AluOp, AtomicOp, ByteOrder, Callee, Cond, Imm64, Insn, InsnIdx, Op, Operand, Reg, Size, Width};

/// Why some slots are not an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DecodeError {
    /// No instruction has this opcode.
    #[error("unknown opcode {0:#04x}")]
    UnknownOpcode(u8),
    /// There is no register with this number.
    #[error("there is no register r{0}")]
    InvalidRegister(u8),
    /// A field has a value that this opcode does not define.
    #[error("opcode {0:#04x} uses reserved fields")]
    ReservedFields(u8),
    /// The program ends inside the instruction.
    #[error("the program ends inside an instruction")]
    Truncated,
}

type Decoded = Result<Op, DecodeError>;

impl Callee {
    /// What `insn` calls, if it is a well-formed call.
    #[inline]
    pub fn of(insn: Insn) -> Callee {
        match insn.src {
            PSEUDO_CALL => Callee::Subprog(insn.imm),
            PSEUDO_KFUNC_CALL => Callee::Kfunc { btf_id: insn.imm as u32, module: insn.off },
            _ => Callee::Helper(insn.imm),
        }
    }
}

impl Op {
    /// Decodes the instruction at the start of `insns`.
    ///
    /// Decoding is exact: it succeeds only if [`Op::encode`] gives the same slots back. The exception is
    /// the second immediate of a function's address, which Linux ignores.
    #[inline]
    pub fn decode(insns: &[Insn]) -> Decoded {
        let &insn = insns.first().ok_or(DecodeError::Truncated)?;
        let op = match insn.class() {
            ALU => arithmetic(insn, Width::W32),
            ALU64 => arithmetic(insn, Width::W64),
            JMP32 => jump(insn, Width::W32),
            JMP => jump(insn, Width::W64),
            LD if insn.is_ld_imm64() => wide(insn, *insns.get(1).ok_or(DecodeError::Truncated)?),
            _ => memory(insn),
        }?;
        // The functions below read only the fields that matter. This finds stray bits in the others.
        let stray_operand = if insn.source() == X { insn.imm != 0 } else { insn.src != 0 };
        let is_exact = match op {
            Op::Alu { op: AluOp::SDiv | AluOp::SMod, .. } | Op::Branch { .. } => !stray_operand,
            Op::Alu { .. } => !stray_operand && insn.off == 0,
            Op::Load { .. } | Op::Store { src: Operand::Reg(_), .. } => insn.imm == 0,
            Op::Store { .. } => insn.src == 0,
            Op::LoadImm64 { value: Imm64::Func(_), .. } => {
                op.encode().eq([insn, Insn { imm: 0, ..insns[1] }])
            }
            _ => op.encode().eq(insns[..op.slots()].iter().copied()),
        };
        if is_exact { Ok(op) } else { Err(reserved(insn)) }
    }
}

/// Decodes a program from start to end. After an error it goes on with the next slot.
pub fn decode_all(insns: &[Insn]) -> impl Iterator<Item = (InsnIdx, Result<Op, DecodeError>)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let at = next;
        let op = Op::decode(insns.get(at..).filter(|rest| !rest.is_empty())?);
        next += op.map_or(1, Op::slots);
        Some((InsnIdx::new(at), op))
    })
}

#[inline]
fn unknown(insn: Insn) -> DecodeError {
    DecodeError::UnknownOpcode(insn.code)
}

#[inline]
fn reserved(insn: Insn) -> DecodeError {
    DecodeError::ReservedFields(insn.code)
}

#[inline]
fn reg(number: u8) -> Result<Reg, DecodeError> {
    Reg::new(number).ok_or(DecodeError::InvalidRegister(number))
}

#[inline]
fn operand(insn: Insn) -> Result<Operand, DecodeError> {
    Ok(if insn.source() == X { Operand::Reg(reg(insn.src)?) } else { Operand::Imm(insn.imm) })
}

#[inline]
fn arithmetic(insn: Insn, width: Width) -> Decoded {
    let dst = reg(insn.dst)?;
    match (insn.op(), insn.source(), insn.off) {
        (NEG, K, _) => Ok(Op::Neg { width, dst }),
        (END, source, _) => {
            let order = match (width, source) {
                (Width::W32, TO_LE) => ByteOrder::Little,
                (Width::W32, _) => ByteOrder::Big,
                (Width::W64, K) => ByteOrder::Swapped,
                (Width::W64, _) => return Err(unknown(insn)),
            };
            let size = Size::from_bits(insn.imm.into()).filter(|&size| size != Size::B);
            Ok(Op::Swap { order, size: size.ok_or(reserved(insn))?, dst })
        }
        (MOV, X, ADDR_SPACE_CAST) => {
            let (to, from) = ((insn.imm >> 16) as u16, insn.imm as u16);
            Ok(Op::AddrSpaceCast { dst, src: reg(insn.src)?, to, from })
        }
        (MOV, X, bits) if bits != 0 => {
            let from = Size::from_bits(bits.into()).filter(|from| from.bits() < width.bits());
            Ok(Op::MovSx { width, from: from.ok_or(reserved(insn))?, dst, src: reg(insn.src)? })
        }
        (code, _, off) => {
            let op = match (code, off) {
                (DIV, 1) => AluOp::SDiv,
                (MOD, 1) => AluOp::SMod,
                _ => AluOp::from_code(code).ok_or(unknown(insn))?,
            };
            Ok(Op::Alu { width, op, dst, src: operand(insn)? })
        }
    }
}

#[inline]
fn jump(insn: Insn, width: Width) -> Decoded {
    let Insn { off, imm, .. } = insn;
    match (insn.op(), insn.source(), width) {
        (JA, K, Width::W64) => Ok(Op::Jump { off }),
        (JA, K, Width::W32) => Ok(Op::JumpLong { off: imm }),
        (JCOND, K, Width::W64) => Ok(Op::MayGoto { off }),
        (EXIT, K, Width::W64) => Ok(Op::Exit),
        (CALL, K, Width::W64) => Ok(Op::Call(Callee::of(insn))),
        (code, ..) => {
            let cond = Cond::from_code(code).ok_or(unknown(insn))?;
            Ok(Op::Branch { width, cond, dst: reg(insn.dst)?, src: operand(insn)?, off })
        }
    }
}

fn wide(insn: Insn, next: Insn) -> Decoded {
    let (low, high) = (insn.imm as u32, next.imm as u32);
    let value = match insn.src {
        PSEUDO_MAP_FD => Imm64::Map(low),
        PSEUDO_MAP_VALUE => Imm64::MapValue { map: low, off: high },
        PSEUDO_MAP_IDX => Imm64::MapByIndex(low),
        PSEUDO_MAP_IDX_VALUE => Imm64::MapValueByIndex { map: low, off: high },
        PSEUDO_BTF_ID => Imm64::Symbol { btf_id: low, module: high },
        PSEUDO_FUNC => Imm64::Func(insn.imm),
        _ => Imm64::Value(insn.imm64(next)),
    };
    Ok(Op::LoadImm64 { dst: reg(insn.dst)?, value })
}

#[inline]
fn memory(insn: Insn) -> Decoded {
    let (size, off, dst, src) = (insn.size(), insn.off, reg(insn.dst)?, reg(insn.src)?);
    let narrow = size != Size::DW;
    Ok(match (insn.class(), insn.mode()) {
        (LD, ABS) if narrow => Op::LoadPacket { size, index: None, off: insn.imm },
        (LD, IND) if narrow => Op::LoadPacket { size, index: Some(src), off: insn.imm },
        (LDX, MEM) => Op::Load { size, signed: false, dst, base: src, off },
        (LDX, MEMSX) if narrow => Op::Load { size, signed: true, dst, base: src, off },
        (ST, MEM) => Op::Store { size, base: dst, off, src: Operand::Imm(insn.imm) },
        (STX, MEM) => Op::Store { size, base: dst, off, src: Operand::Reg(src) },
        (STX, ATOMIC) => match insn.imm {
            LOAD_ACQ => Op::LoadAcquire { size, dst, base: src, off },
            STORE_REL => Op::StoreRelease { size, base: dst, off, src },
            imm => {
                let op = AtomicOp::from_imm(imm).filter(|_| size >= Size::W).ok_or(reserved(insn))?;
                Op::Atomic { size, op, base: dst, off, src }
            }
        },
        _ => return Err(unknown(insn)),
    })
}
