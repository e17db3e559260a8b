//! One sweep over the instructions, which lists the few that the other passes care about.

use bpfv_isa::opcode::*;
use bpfv_isa::{Insn, InsnIdx};

use crate::target::{Release, Releases};

/// Where the interesting instructions are, each list in order.
#[derive(Debug, Default)]
pub(super) struct Survey {
    /// Jumps, whether conditional or not.
    pub jumps: Vec<InsnIdx>,
    /// Calls, and loads of a function's address.
    pub calls: Vec<InsnIdx>,
    pub exits: Vec<InsnIdx>,
    /// 64-bit immediates.
    pub wide_loads: Vec<InsnIdx>,
    /// `LD_ABS` and `LD_IND`.
    pub packet_loads: Vec<InsnIdx>,
    /// The first instruction with an unknown opcode, or that is a load with a reserved field set.
    pub malformed: Option<InsnIdx>,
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
    WideLoad,
    PacketLoad,
    UnknownPacketLoad,
    Unknown,
}

/// The releases that know an opcode.
const fn releases_with(code: u8) -> Releases {
    const NONE: Releases = Releases::of(&[]);
    let (class, op, source, mode, size) = (code & 0x07, code & 0xf0, code & X, code & 0xe0, code & DW);
    match (class, op, source) {
        (ALU | ALU64, NEG, X) | (ALU64, END, X) => NONE,
        (ALU64, END, _) => Releases::SINCE_6_12,
        (ALU | ALU64, ..=END, _) => Releases::ALL,
        (JMP, JCOND, K) => Releases::SINCE_6_12,
        (JMP | JMP32, JA | CALL | EXIT, X) | (JMP32, CALL | EXIT, _) => NONE,
        (JMP | JMP32, ..=JSLE, _) => Releases::ALL,
        _ => match (class, mode, size) {
            (LD, IMM, DW) | (LD, ABS | IND, B | H | W) | (LDX | ST | STX, MEM, _) | (STX, ATOMIC, W | DW) => {
                Releases::ALL
            }
            (LDX, MEMSX, B | H | W) => Releases::SINCE_6_12,
            (STX, ATOMIC, _) => Releases::SINCE_6_18,
            _ => NONE,
        },
    }
}

const fn role(code: u8, release: Release) -> Role {
    let known = releases_with(code).contains(release);
    match (code & 0x07, known) {
        (JMP | JMP32, _) if code & 0xf0 == CALL || code & 0xf0 == EXIT => match (code & 0xf0, known) {
            (CALL, true) => Role::Call,
            (_, true) => Role::Exit,
            _ => Role::Unknown,
        },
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

static ROLES: [[Role; 256]; Release::ALL.len()] = {
    let mut roles = [[Role::Unknown; 256]; Release::ALL.len()];
    let mut index = 0;
    while index < 256 * Release::ALL.len() {
        let release = Release::ALL[index / 256];
        roles[release as usize][index % 256] = role(index as u8, release);
        index += 1;
    }
    roles
};

impl Survey {
    pub fn of(insns: &[Insn], release: Release) -> Survey {
        let roles = &ROLES[release as usize];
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
                Role::PacketLoad | Role::UnknownPacketLoad => survey.packet_loads.push(at),
                Role::WideLoad => {
                    survey.wide_loads.push(at);
                    survey.calls.extend(insn.is_func_address().then_some(at));
                }
                // The second half of a 64-bit immediate is checked with the first.
                _ if survey.wide_loads.last().is_some_and(|first| first.next() == at) => continue,
                _ => {}
            }
            if !matches!(role, Role::Jump | Role::Call | Role::Exit | Role::PacketLoad | Role::WideLoad) {
                survey.malformed.get_or_insert(at);
            }
        }
        survey
    }
}

/// Whether a load has a mode that this release does not know, or an immediate.
pub(super) fn sets_reserved_fields(insn: Insn, release: Release) -> bool {
    insn.class() == LDX && (insn.imm != 0 || !releases_with(LDX | insn.mode() | W).contains(release))
}
