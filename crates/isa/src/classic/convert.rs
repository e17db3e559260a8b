//! Converts a classic filter to eBPF.
//!
//! Two-way branches become branches that fall through, and a long run of equality tests, which is
//! what a seccomp allow-list is, becomes a binary search.

use std::collections::BTreeMap;

use super::op::{ANCILLARY_BASE, LINK_BASE, NETWORK_BASE};
use super::{Ancillary, Error, ErrorKind, Filter, Op as Classic, Register, Source, Value};
use crate::{AluOp, Cond, Insn, Op, Operand, Reg, Size, Width, encode_all};

const A: Reg = Reg::R0;
const WIRE_LEN: Reg = Reg::R3;
const LINK: Reg = Reg::R4;
const X: Reg = Reg::R5;
const SAVED_A: Reg = Reg::R6;
const TEMPORARY: Reg = Reg::R7;

/// Fewer equality tests than this are fastest in their own order.
const SHORTEST_SEARCH: usize = 8;
/// Keeps the branches of a search within reach of their targets.
const LONGEST_SEARCH: usize = 1024;

/// What a filter can ask about a packet's link layer through Linux's extensions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// The EtherType, for `[proto]`.
    pub protocol: u16,
    /// The `ARPHRD_*` type, for `[hatype]`.
    pub hardware_type: u16,
    /// The length of the link-layer header, for loads relative to `SKF_NET_OFF`.
    pub header_len: u16,
    /// The `PACKET_*` type, for `[type]`.
    pub packet_type: u8,
}

/// Each field's position in the second argument of a converted filter.
#[derive(Clone, Copy)]
enum LinkField {
    Protocol = 0,
    HardwareType = 16,
    HeaderLen = 32,
    PacketType = 48,
}

/// A classic filter as eBPF, which is safe to run without further checks.
///
/// It jumps only forwards and calls nothing. It reads the packet only with `LD_ABS` and `LD_IND`,
/// uses at most 64 bytes of stack, and reads neither stack nor register before writing it.
/// It starts with the packet in `r1` and `r2`, which it leaves alone, and [`Converted::args`] in
/// `r3` and `r4`. It expects a packet load to change no register but `r0`.
#[derive(Clone, Debug)]
pub struct Converted {
    insns: Vec<Insn>,
    uses_link: bool,
    uses_packet_type: bool,
}

impl Converted {
    /// The program.
    pub fn insns(&self) -> &[Insn] {
        &self.insns
    }

    /// Whether the result can depend on a [`Link`].
    pub fn uses_link(&self) -> bool {
        self.uses_link
    }

    /// Whether it can depend on [`Link::packet_type`].
    pub fn uses_packet_type(&self) -> bool {
        self.uses_packet_type
    }

    /// The values of `r3` and `r4` for a packet.
    #[inline]
    pub fn args(wire_len: u32, link: Link) -> [u64; 2] {
        let packed = u64::from(link.protocol) << LinkField::Protocol as u32
            | u64::from(link.hardware_type) << LinkField::HardwareType as u32
            | u64::from(link.header_len) << LinkField::HeaderLen as u32
            | u64::from(link.packet_type) << LinkField::PacketType as u32;
        [wire_len.into(), packed]
    }
}

impl Filter {
    /// Converts the filter. It fails only on an ancillary field that needs a live socket buffer.
    pub fn to_ebpf(&self) -> Result<Converted, Error> {
        let ops = self.ops();
        let mut converter = Converter::new(ops);
        let mut pc = 0;
        while pc < ops.len() {
            converter.starts[pc] = converter.out.len();
            pc += match converter.entries[pc] {
                0 => 1,
                _ => converter.convert(pc).map_err(|kind| self.error(pc, kind))?,
            };
        }
        Ok(converter.finish())
    }
}

/// Which registers hold a value that will be read.
#[derive(Clone, Copy, Default)]
struct Live {
    a: bool,
    x: bool,
}

/// What is live before each instruction.
fn liveness(ops: &[Classic]) -> Vec<Live> {
    let mut before = vec![Live::default(); ops.len()];
    for (pc, &op) in ops.iter().enumerate().rev() {
        let Live { a, x } = op.successors(pc).fold(Live::default(), |live, next| Live {
            a: live.a | before[next].a,
            x: live.x | before[next].x,
        });
        let (a, x) = match op {
            Classic::Load(_, Value::Ancillary(Ancillary::XorX)) => (true, true),
            Classic::Load(Register::A, Value::Other | Value::Packet { indexed: true, .. }) => (false, true),
            Classic::Load(Register::A, _) => (false, x),
            Classic::Load(Register::X, value) => (a || value == Value::Other, false),
            Classic::Store(Register::X, _) => (a, true),
            Classic::Alu(_, source) | Classic::Branch { source, .. } => (true, x || source == Source::X),
            Classic::Store(Register::A, _) | Classic::Neg | Classic::ReturnA => (true, x),
            Classic::Jump(_) | Classic::Return(_) => (a, x),
        };
        before[pc] = Live { a, x };
    }
    before
}

struct Converter<'a> {
    ops: &'a [Classic],
    live: Vec<Live>,
    /// How many edges of reachable instructions lead to each instruction.
    entries: Vec<u32>,
    out: Vec<Op>,
    /// Where in `out` each classic instruction starts.
    starts: Vec<usize>,
    /// Jumps in `out`, each with the classic instruction that it goes to.
    jumps: Vec<(usize, usize)>,
    uses_link: bool,
    uses_packet_type: bool,
}

impl<'a> Converter<'a> {
    fn new(ops: &'a [Classic]) -> Self {
        let mut entries = vec![0; ops.len()];
        entries[0] = 1;
        for (pc, op) in ops.iter().enumerate() {
            if entries[pc] > 0 {
                op.successors(pc).for_each(|next| entries[next] += 1);
            }
        }
        Self {
            ops,
            live: liveness(ops),
            entries,
            out: Vec::new(),
            starts: vec![0; ops.len()],
            jumps: Vec::new(),
            uses_link: false,
            uses_packet_type: false,
        }
    }

    /// Converts the instruction at `pc`, and perhaps more; returns how many.
    fn convert(&mut self, pc: usize) -> Result<usize, ErrorKind> {
        match self.ops[pc] {
            Classic::Load(register, value) => self.load(pc, register, value)?,
            Classic::Store(register, word) => {
                self.out.push(Op::store(Size::W, Reg::FP, scratch_offset(word), ebpf(register)));
            }
            Classic::Alu(op, source) => {
                if matches!((op, source), (AluOp::Div | AluOp::Mod, Source::X)) {
                    self.out.extend([Op::branch32(Cond::Ne, X, 0, 2), Op::mov32(A, 0), Op::Exit]);
                }
                self.out.push(Op::alu32(op, A, operand(source)));
            }
            Classic::Neg => self.out.push(Op::Neg { width: Width::W32, dst: A }),
            Classic::Jump(skip) => self.go_to(pc + 1 + skip as usize),
            Classic::Branch { cond, source, jt, jf } => {
                if let Some(tests) = self.search(pc) {
                    return Ok(tests);
                }
                self.branch(pc, cond, operand(source), jt, jf);
            }
            Classic::Return(_) | Classic::ReturnA => self.go_to(pc),
        }
        Ok(1)
    }

    fn load(&mut self, pc: usize, register: Register, value: Value) -> Result<(), ErrorKind> {
        let dst = ebpf(register);
        match value {
            Value::Constant(k) => self.out.push(Op::mov32(dst, k as i32)),
            Value::Len => self.out.push(Op::mov32(dst, WIRE_LEN)),
            Value::Scratch(word) => self.out.push(Op::load(Size::W, dst, Reg::FP, scratch_offset(word))),
            Value::Other => self.out.push(Op::mov32(dst, if dst == A { X } else { A })),
            Value::Packet { size, indexed, offset } => self.load_packet(size, indexed, offset),
            Value::HeaderLen(offset) => {
                let keep_a = self.live[pc + 1].a;
                self.out.extend(keep_a.then(|| Op::mov32(SAVED_A, A)));
                self.load_packet(Size::B, false, offset);
                self.out.extend([
                    Op::alu32(AluOp::And, A, 0xf),
                    Op::alu32(AluOp::Lsh, A, 2),
                    Op::mov32(X, A),
                ]);
                self.out.extend(keep_a.then(|| Op::mov32(A, SAVED_A)));
            }
            Value::Ancillary(Ancillary::XorX) => self.out.push(Op::alu32(AluOp::Xor, A, X)),
            Value::Ancillary(Ancillary::Protocol) => self.load_link(A, LinkField::Protocol),
            Value::Ancillary(Ancillary::HardwareType) => self.load_link(A, LinkField::HardwareType),
            Value::Ancillary(Ancillary::PacketType) => {
                self.uses_packet_type = true;
                self.load_link(A, LinkField::PacketType);
            }
            // Outside the kernel a tag is in the packet's bytes, where libpcap's filters look next.
            Value::Ancillary(Ancillary::VlanTag | Ancillary::VlanPresent | Ancillary::VlanProtocol) => {
                self.out.push(Op::mov32(A, 0));
            }
            Value::Ancillary(field) => return Err(ErrorKind::Unavailable(field)),
        }
        Ok(())
    }

    fn load_packet(&mut self, size: Size, indexed: bool, offset: u32) {
        let mut index = indexed.then_some(X);
        let offset = match offset {
            LINK_BASE..NETWORK_BASE => offset - LINK_BASE,
            NETWORK_BASE..ANCILLARY_BASE => {
                self.load_link(TEMPORARY, LinkField::HeaderLen);
                self.out.extend(index.map(|x| Op::alu32(AluOp::Add, TEMPORARY, x)));
                index = Some(TEMPORARY);
                offset - NETWORK_BASE
            }
            _ => offset,
        };
        self.out.push(Op::LoadPacket { size, index, off: offset as i32 });
    }

    fn load_link(&mut self, dst: Reg, field: LinkField) {
        self.uses_link = true;
        let shift = Op::alu64(AluOp::Rsh, dst, field as i32);
        self.out.extend([Op::mov64(dst, LINK), shift, Op::alu32(AluOp::And, dst, 0xffff)]);
    }

    fn branch(&mut self, pc: usize, cond: Cond, source: Operand, jt: u8, jf: u8) {
        let [on_true, on_false] = [jt, jf].map(|skip| pc + 1 + usize::from(skip));
        let opposite = match cond {
            Cond::Eq => Some(Cond::Ne),
            Cond::Gt => Some(Cond::Le),
            Cond::Ge => Some(Cond::Lt),
            _ => None,
        };
        match opposite {
            Some(opposite) if jt == 0 => self.jump(Op::branch32(opposite, A, source, 0), on_false),
            _ => {
                self.jump(Op::branch32(cond, A, source, 0), on_true);
                if jf != 0 {
                    self.go_to(on_false);
                }
            }
        }
    }

    /// Converts the run of equality tests at `pc`, if it is long; returns its length.
    fn search(&mut self, pc: usize) -> Option<usize> {
        let mut cases = BTreeMap::new();
        let (mut at, mut otherwise) = (pc, pc);
        while otherwise == at && at - pc < LONGEST_SEARCH && (at == pc || self.entries[at] == 1) {
            let Classic::Branch { cond: Cond::Eq, source: Source::K(k), jt, jf } = self.ops[at] else {
                break;
            };
            at += 1;
            cases.entry(k).or_insert(at + usize::from(jt));
            otherwise = at + usize::from(jf);
        }
        if at - pc < SHORTEST_SEARCH {
            return None;
        }
        let mut ranges = BTreeMap::from([(0, otherwise)]);
        ranges.extend(cases.keys().filter_map(|k| Some((k.checked_add(1)?, otherwise))));
        ranges.extend(cases);
        let mut ranges: Vec<(u32, usize)> = ranges.into_iter().collect();
        ranges.dedup_by_key(|(_, target)| *target);
        self.bisect(&ranges);
        Some(at - pc)
    }

    /// Goes to the target of the last of `ranges` that starts at or below A.
    fn bisect(&mut self, ranges: &[(u32, usize)]) {
        if let [(_, target)] = ranges {
            return self.go_to(*target);
        }
        let (low, high) = ranges.split_at(ranges.len() / 2);
        let test = self.out.len();
        self.out.push(Op::branch32(Cond::Ge, A, high[0].0 as i32, 0));
        self.bisect(low);
        self.out[test] = retarget(self.out[test], self.out.len() - test - 1);
        self.bisect(high);
    }

    /// Continues at `target`. A return is copied rather than jumped to.
    fn go_to(&mut self, target: usize) {
        match self.ops[target] {
            Classic::Return(k) => self.out.extend([Op::mov32(A, k as i32), Op::Exit]),
            Classic::ReturnA => self.out.push(Op::Exit),
            _ => self.jump(Op::Jump { off: 0 }, target),
        }
    }

    fn jump(&mut self, op: Op, target: usize) {
        self.jumps.push((self.out.len(), target));
        self.out.push(op);
    }

    fn finish(mut self) -> Converted {
        for &(at, target) in &self.jumps {
            self.out[at] = retarget(self.out[at], self.starts[target] - at - 1);
        }
        let prologue = [(self.live[0].a, Op::mov32(A, 0)), (self.live[0].x, Op::mov32(X, 0))];
        let prologue = prologue.into_iter().filter_map(|(needed, op)| needed.then_some(op));
        let insns = encode_all(prologue.chain(self.out));
        Converted { insns, uses_link: self.uses_link, uses_packet_type: self.uses_packet_type }
    }
}

fn retarget(jump: Op, skip: usize) -> Op {
    match (jump, i16::try_from(skip)) {
        (Op::Branch { width, cond, dst, src, .. }, off) => {
            let off = off.expect("a branch passes at most 255 instructions and one search");
            Op::Branch { width, cond, dst, src, off }
        }
        (_, Ok(off)) => Op::Jump { off },
        (_, Err(_)) => Op::JumpLong { off: skip as i32 },
    }
}

fn ebpf(register: Register) -> Reg {
    if register == Register::A { A } else { X }
}

fn operand(source: Source) -> Operand {
    match source {
        Source::K(k) => Operand::Imm(k as i32),
        Source::X => Operand::Reg(X),
    }
}

fn scratch_offset(word: u32) -> i16 {
    -4 * (word as i16 + 1)
}
