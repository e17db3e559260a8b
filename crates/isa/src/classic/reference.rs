//! A plain interpreter of classic filters, against which the conversion and the engines are tested.

use super::op::{ANCILLARY_BASE, LINK_BASE, NETWORK_BASE};
use super::{Ancillary, Filter, Link, Op, Register, SCRATCH_WORDS, Source, Value};
use crate::{AluOp, Cond, Size};

impl Filter {
    /// Runs the filter one classic instruction at a time, and returns its result.
    ///
    /// A load outside `packet`, a division by zero and an ancillary field that [`Link`] lacks all
    /// end the run with 0. The engines are faster; this is their oracle.
    pub fn interpret(&self, packet: &[u8], wire_len: u32, link: Link) -> u32 {
        self.evaluate(packet, wire_len, link).unwrap_or(0)
    }

    fn evaluate(&self, packet: &[u8], wire_len: u32, link: Link) -> Option<u32> {
        let (mut a, mut x, mut scratch) = (0, 0, [0; SCRATCH_WORDS as usize]);
        let mut pc = 0;
        loop {
            let op = self.ops()[pc];
            pc += 1;
            let operand = |source| if let Source::K(k) = source { k } else { x };
            match op {
                Op::Load(register, value) => {
                    let value = match value {
                        Value::Constant(k) => k,
                        Value::Len => wire_len,
                        Value::Scratch(word) => scratch[word as usize],
                        Value::Other if register == Register::A => x,
                        Value::Other => a,
                        Value::Packet { size, indexed, offset } => {
                            load(packet, link, size, offset, if indexed { x } else { 0 })?
                        }
                        Value::HeaderLen(offset) => 4 * (load(packet, link, Size::B, offset, 0)? & 0xf),
                        Value::Ancillary(Ancillary::XorX) => a ^ x,
                        Value::Ancillary(Ancillary::Protocol) => link.protocol.into(),
                        Value::Ancillary(Ancillary::HardwareType) => link.hardware_type.into(),
                        Value::Ancillary(Ancillary::PacketType) => link.packet_type.into(),
                        Value::Ancillary(
                            Ancillary::VlanTag | Ancillary::VlanPresent | Ancillary::VlanProtocol,
                        ) => 0,
                        Value::Ancillary(_) => return None,
                    };
                    *(if register == Register::A { &mut a } else { &mut x }) = value;
                }
                Op::Store(register, word) => {
                    scratch[word as usize] = if register == Register::A { a } else { x }
                }
                Op::Alu(op, source) => a = arithmetic(op, a, operand(source))?,
                Op::Neg => a = a.wrapping_neg(),
                Op::Jump(skip) => pc += skip as usize,
                Op::Branch { cond, source, jt, jf } => {
                    pc += usize::from(if holds(cond, a, operand(source)) { jt } else { jf });
                }
                Op::Return(k) => return Some(k),
                Op::ReturnA => return Some(a),
            }
        }
    }
}

#[inline]
fn load(packet: &[u8], link: Link, size: Size, offset: u32, index: u32) -> Option<u32> {
    let offset = match offset {
        LINK_BASE..NETWORK_BASE => offset - LINK_BASE,
        NETWORK_BASE..ANCILLARY_BASE => offset - NETWORK_BASE + u32::from(link.header_len),
        _ => offset,
    };
    let bytes = packet.get(usize::try_from(offset.wrapping_add(index) as i32).ok()?..)?;
    Some(match size {
        Size::B => (*bytes.first()?).into(),
        Size::H => u16::from_be_bytes(*bytes.first_chunk()?).into(),
        Size::W | Size::DW => u32::from_be_bytes(*bytes.first_chunk()?),
    })
}

/// `None` for a division by zero. Linux takes a shift count modulo 32, where libpcap gives 0.
#[inline]
pub(super) fn arithmetic(op: AluOp, a: u32, b: u32) -> Option<u32> {
    Some(match op {
        AluOp::Add => a.wrapping_add(b),
        AluOp::Sub => a.wrapping_sub(b),
        AluOp::Mul => a.wrapping_mul(b),
        AluOp::Div => a.checked_div(b)?,
        AluOp::Mod => a.checked_rem(b)?,
        AluOp::And => a & b,
        AluOp::Or => a | b,
        AluOp::Xor => a ^ b,
        AluOp::Lsh => a.wrapping_shl(b),
        AluOp::Rsh => a.wrapping_shr(b),
        AluOp::SDiv | AluOp::SMod | AluOp::Arsh | AluOp::Mov => {
            unreachable!("a filter holds classic operators")
        }
    })
}

#[inline]
pub(super) fn holds(cond: Cond, a: u32, b: u32) -> bool {
    match cond {
        Cond::Eq => a == b,
        Cond::Gt => a > b,
        Cond::Ge => a >= b,
        Cond::Set => a & b != 0,
        _ => unreachable!("a filter holds classic conditions"),
    }
}
