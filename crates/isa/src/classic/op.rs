//! Classic instructions: the raw form, and what it means.

use super::{ErrorKind, SCRATCH_WORDS};
use crate::opcode::{ABS, ALU, B, H, IMM, IND, JA, JMP, LD, LDX, MEM, NEG, ST, STX, W, X};
use crate::{AluOp, Cond, Size};

// What classic BPF has and eBPF dropped or renumbered.
pub(super) const RET: u8 = 0x06;
pub(super) const MISC: u8 = 0x07;
pub(super) const LEN: u8 = 0x80;
pub(super) const MSH: u8 = 0xa0;
pub(super) const RET_A: u8 = 0x10;
pub(super) const TXA: u8 = 0x80;

/// Offsets from here up name [`Ancillary`] fields.
pub(super) const ANCILLARY_BASE: u32 = -0x1000_i32 as u32;
/// Offsets from here up count from the network header.
pub(super) const NETWORK_BASE: u32 = -0x10_0000_i32 as u32;
/// Offsets from here up count from the link-layer header.
pub(super) const LINK_BASE: u32 = -0x20_0000_i32 as u32;

/// The kernel's `struct sock_filter`. Nothing about it has been checked.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct SockFilter {
    /// The opcode.
    pub code: u16,
    /// How many instructions a branch skips if its condition holds.
    pub jt: u8,
    /// How many it skips otherwise.
    pub jf: u8,
    /// The constant operand.
    pub k: u32,
}

impl SockFilter {
    /// An instruction with these fields.
    pub const fn new(code: u16, jt: u8, jf: u8, k: u32) -> Self {
        Self { code, jt, jf, k }
    }
}

/// The accumulator or the index register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Register {
    A,
    X,
}

/// The second operand of arithmetic or a comparison.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Source {
    K(u32),
    X,
}

/// What a load puts in its register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Value {
    Constant(u32),
    /// The packet's length on the wire.
    Len,
    Scratch(u32),
    /// The other register.
    Other,
    /// Big-endian packet data at `offset`, plus X if `indexed`.
    Packet {
        size: Size,
        indexed: bool,
        offset: u32,
    },
    /// The length of the IPv4 header at this offset.
    HeaderLen(u32),
    Ancillary(Ancillary),
}

/// A well-formed classic instruction. Jumps count the instructions that they skip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Op {
    Load(Register, Value),
    Store(Register, u32),
    Alu(AluOp, Source),
    Neg,
    Jump(u32),
    Branch { cond: Cond, source: Source, jt: u8, jf: u8 },
    Return(u32),
    ReturnA,
}

/// Linux's extensions: facts about a packet that are not in its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Ancillary {
    Protocol,
    PacketType,
    InterfaceIndex,
    NetlinkAttribute,
    NestedNetlinkAttribute,
    Mark,
    Queue,
    HardwareType,
    ReceiveHash,
    Cpu,
    /// Not a field: `A ^= X`, from before there was an instruction for it.
    XorX,
    VlanTag,
    VlanPresent,
    PayloadOffset,
    Random,
    VlanProtocol,
}

impl Ancillary {
    /// The fields in the order of their offsets, under libpcap's names.
    pub(super) const ALL: [(Self, &str); 16] = [
        (Self::Protocol, "proto"),
        (Self::PacketType, "type"),
        (Self::InterfaceIndex, "ifidx"),
        (Self::NetlinkAttribute, "nla"),
        (Self::NestedNetlinkAttribute, "nlan"),
        (Self::Mark, "mark"),
        (Self::Queue, "queue"),
        (Self::HardwareType, "hatype"),
        (Self::ReceiveHash, "rxhash"),
        (Self::Cpu, "cpu"),
        (Self::XorX, "xor_x"),
        (Self::VlanTag, "vlan_tci"),
        (Self::VlanPresent, "vlanp"),
        (Self::PayloadOffset, "poff"),
        (Self::Random, "random"),
        (Self::VlanProtocol, "vlan_tpid"),
    ];

    /// The field's name in `tcpdump -d`.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    /// The offset that a load gives to get this field.
    pub fn offset(self) -> u32 {
        ANCILLARY_BASE + 4 * self as u32
    }

    pub(super) fn at(offset: u32) -> Option<Self> {
        Self::ALL.into_iter().map(|(field, _)| field).find(|field| field.offset() == offset)
    }
}

impl Op {
    /// Applies those of the kernel's checks that concern one instruction alone.
    /// As there, fields that an instruction does not use may hold anything.
    pub fn decode(insn: SockFilter) -> Result<Self, ErrorKind> {
        let SockFilter { code, jt, jf, k } = insn;
        let unknown = || ErrorKind::UnknownOpcode(code);
        let code = u8::try_from(code).map_err(|_| unknown())?;
        let source = if code & X == 0 { Source::K(k) } else { Source::X };
        let scratch = || if k < SCRATCH_WORDS { Ok(k) } else { Err(ErrorKind::NoSuchScratch(k)) };
        let register = if matches!(code & 0x07, LD | ST) { Register::A } else { Register::X };
        Ok(match (code & 0x07, code & 0xf8) {
            (LD | LDX, IMM) => Self::Load(register, Value::Constant(k)),
            (LD | LDX, LEN) => Self::Load(register, Value::Len),
            (LD | LDX, MEM) => Self::Load(register, Value::Scratch(scratch()?)),
            (LDX, rest) if rest == MSH | B => Self::Load(register, Value::HeaderLen(k)),
            (LD, rest) if matches!(rest & 0xe0, ABS | IND) => {
                let size = match rest & 0x18 {
                    W => Size::W,
                    H => Size::H,
                    B => Size::B,
                    _ => return Err(unknown()),
                };
                let indexed = rest & 0xe0 == IND;
                let value = if !indexed && k >= ANCILLARY_BASE {
                    Value::Ancillary(Ancillary::at(k).ok_or(ErrorKind::UnknownAncillary(k as i32))?)
                } else {
                    Value::Packet { size, indexed, offset: k }
                };
                Self::Load(register, value)
            }
            (ST | STX, 0) => Self::Store(register, scratch()?),
            (ALU, NEG) => Self::Neg,
            (ALU, rest) => match (AluOp::from_code(rest & 0xf0).ok_or_else(unknown)?, source) {
                (AluOp::Mov | AluOp::Arsh, _) => return Err(unknown()),
                (AluOp::Div | AluOp::Mod, Source::K(0)) => return Err(ErrorKind::DivisionByZero),
                (AluOp::Lsh | AluOp::Rsh, Source::K(32..)) => return Err(ErrorKind::OversizedShift(k)),
                (op, source) => Self::Alu(op, source),
            },
            (JMP, JA) => Self::Jump(k),
            (JMP, rest) => match Cond::from_code(rest & 0xf0) {
                Some(cond @ (Cond::Eq | Cond::Gt | Cond::Ge | Cond::Set)) => {
                    Self::Branch { cond, source, jt, jf }
                }
                _ => return Err(unknown()),
            },
            (RET, 0) => Self::Return(k),
            (RET, RET_A) => Self::ReturnA,
            (MISC, 0) => Self::Load(Register::X, Value::Other),
            (MISC, TXA) => Self::Load(Register::A, Value::Other),
            _ => return Err(unknown()),
        })
    }

    /// Where control can go from this instruction at `pc`.
    pub(super) fn successors(self, pc: usize) -> impl Iterator<Item = usize> {
        let skips = match self {
            Self::Return(_) | Self::ReturnA => [None, None],
            Self::Jump(skip) => [Some(skip), None],
            Self::Branch { jt, jf, .. } => [Some(jt.into()), Some(jf.into())],
            _ => [Some(0), None],
        };
        skips.into_iter().flatten().map(move |skip| (pc + 1).saturating_add(skip as usize))
    }
}
