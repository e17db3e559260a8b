//! One sweep over the instructions, which lists the few that the other passes care about.

use bpfv_isa::opcode::*;
use bpfv_isa::{Insn, InsnIdx};

use crate::target::helpers::Helper;
use crate::target::{Feature, Target};

/// Where the interesting instructions are, each list in order.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// Jumps, whether conditional or not.
    pub jumps: Vec<InsnIdx>,
    /// Calls, and loads of a function's address.
    pub calls: Vec<InsnIdx>,
    pub exits: Vec<InsnIdx>,
    pub indirect_jumps: Vec<InsnIdx>,
    /// 64-bit immediates.
    pub wide_loads: Vec<InsnIdx>,
    /// `LD_ABS` and `LD_IND`.
    pub packet_loads: Vec<InsnIdx>,
    /// The first instruction with an unknown opcode, or that is a load with a reserved field set.
    pub malformed: Option<InsnIdx>,
}

impl Survey {
    pub fn tail_calls(&self, insns: &[Insn]) -> impl Iterator<Item = InsnIdx> {
        self.calls.iter().copied().filter(|at| Helper::TailCall.is_called_by(insns[at.index()]))
    }
}

/// How the sweep treats an opcode.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    Plain,
    Load,
    Jump,
    /// An unknown opcode that the first passes take for a jump.
    UnknownJump,
    Call,
    Exit,
    IndirectJump,
    WideLoad,
    PacketLoad,
    UnknownPacketLoad,
    Unknown,
}

/// Which of the later opcodes a kernel knows.
#[derive(Clone, Copy)]
struct Opcodes(u8);

impl Opcodes {
    const V4: u8 = 1;
    const MAY_GOTO: u8 = 2;
    const ORDERED: u8 = 4;
    const INDIRECT: u8 = 8;
    const LONG: u8 = 16;
    const COMBINATIONS: usize = 32;

    fn of(target: &Target) -> Opcodes {
        let when = |feature, opcodes| if target.has(feature) { opcodes } else { 0 };
        Opcodes(
            when(Feature::HasV4Insns, Opcodes::V4)
                | when(Feature::HasMayGoto, Opcodes::MAY_GOTO)
                | when(Feature::HasOrderedAccesses, Opcodes::ORDERED)
                | when(Feature::HasIndirectJumps, Opcodes::INDIRECT)
                | when(Feature::HasLongJumps, Opcodes::LONG),
        )
    }

    const fn knows(self, code: u8) -> bool {
        let (class, op, source, mode, size) = (code & 0x07, code & 0xf0, code & X, code & 0xe0, code & DW);
        match (class, op, source) {
            (ALU | ALU64, NEG, X) | (ALU64, END, X) => false,
            (ALU64, END, _) => self.0 & Opcodes::V4 != 0,
            (ALU | ALU64, ..=END, _) => true,
            (JMP, JCOND, K) => self.0 & Opcodes::MAY_GOTO != 0,
            (JMP, JA, X) => self.0 & Opcodes::INDIRECT != 0,
            (JMP32, JA, K) => self.0 & Opcodes::LONG != 0,
            (JMP | JMP32, JA | CALL | EXIT, X) | (JMP32, CALL | EXIT, _) => false,
            (JMP | JMP32, ..=JSLE, _) => true,
            _ => match (class, mode, size) {
                (LD, IMM, DW)
                | (LD, ABS | IND, B | H | W)
                | (LDX | ST | STX, MEM, _)
                | (STX, ATOMIC, W | DW) => true,
                (LDX, MEMSX, B | H | W) => self.0 & Opcodes::V4 != 0,
                (STX, ATOMIC, _) => self.0 & Opcodes::ORDERED != 0,
                _ => false,
            },
        }
    }
}

const fn role(code: u8, opcodes: Opcodes) -> Role {
    let known = opcodes.knows(code);
    match (code & 0x07, known) {
        (JMP | JMP32, _) if code & 0xf0 == CALL || code & 0xf0 == EXIT => match (code & 0xf0, known) {
            (CALL, true) => Role::Call,
            (_, true) => Role::Exit,
            _ => Role::Unknown,
        },
        (JMP, true) if code == JMP | JA | X => Role::IndirectJump,
        (JMP | JMP32, true) => Role::Jump,
        (JMP | JMP32, false) => Role::UnknownJump,
        (LD, true) if code == LD_IMM64 => Role::WideLoad,
        (LD, true) => Role::PacketLoad,
        (LD, false) if matches!(code & 0xe0, ABS | IND) => Role::UnknownPacketLoad,
        (LDX, true) => Role::Load,
        (_, true) => Role::Plain,
        (_, false) => Role::Unknown,
    }
}

static ROLES: [[Role; 256]; Opcodes::COMBINATIONS] = {
    let mut roles = [[Role::Unknown; 256]; Opcodes::COMBINATIONS];
    let mut index = 0;
    while index < 256 * Opcodes::COMBINATIONS {
        roles[index / 256][index % 256] = role(index as u8, Opcodes((index / 256) as u8));
        index += 1;
    }
    roles
};

impl Survey {
    pub fn of(insns: &[Insn], target: &Target) -> Survey {
        let roles = &ROLES[usize::from(Opcodes::of(target).0)];
        let list = |share| Vec::with_capacity(insns.len() / share + 4);
        let mut survey = Survey { jumps: list(4), calls: list(8), wide_loads: list(8), ..Survey::default() };
        for (index, insn) in insns.iter().enumerate() {
            let role = roles[usize::from(insn.code)];
            if role == Role::Plain || (role == Role::Load && insn.imm == 0) {
                continue;
            }
            let at = InsnIdx::new(index);
            match role {
                Role::Jump | Role::UnknownJump => survey.jumps.push(at),
                Role::Call => survey.calls.push(at),
                Role::Exit => survey.exits.push(at),
                Role::IndirectJump => survey.indirect_jumps.push(at),
                Role::PacketLoad | Role::UnknownPacketLoad => survey.packet_loads.push(at),
                Role::WideLoad => {
                    survey.wide_loads.push(at);
                    survey.calls.extend(
                        (insn.is_func_address() && target.has(Feature::LoadsFunctionAddresses)).then_some(at),
                    );
                }
                // The second half of a 64-bit immediate is checked with the first.
                _ if survey.wide_loads.last().is_some_and(|first| first.next() == at) => continue,
                _ => {}
            }
            if !matches!(
                role,
                Role::Jump | Role::Call | Role::Exit | Role::IndirectJump | Role::PacketLoad | Role::WideLoad
            ) {
                survey.malformed.get_or_insert(at);
            }
        }
        survey
    }
}

/// Whether a load has a mode that this kernel does not know, or an immediate.
pub(super) fn sets_reserved_fields(insn: Insn, target: &Target) -> bool {
    insn.class() == LDX && (insn.imm != 0 || !Opcodes::of(target).knows(LDX | insn.mode() | W))
}

/// Whether a kernel has this opcode.
pub(super) fn is_known_opcode(code: u8, target: &Target) -> bool {
    Opcodes::of(target).knows(code)
}
