//! Seccomp filters: the kernel's further checks, their input and their results.

use std::fmt;

use super::print::words;
use super::reference::{arithmetic, holds};
use super::{Error, ErrorKind, Filter, Op, Register, SCRATCH_WORDS, Source, Value};
use crate::{AluOp, Cond, Size};

/// The size of the kernel's `struct seccomp_data`.
pub const DATA_LEN: u32 = 64;
const NR_OFFSET: u32 = 0;
const ARCH_OFFSET: u32 = 4;
const ARGS_OFFSET: u32 = 16;

/// A system call, as a filter on a little-endian machine sees it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Syscall {
    /// Its number.
    pub nr: u32,
    /// The `AUDIT_ARCH_*` value of its calling convention.
    pub arch: u32,
    /// Where it was made.
    pub instruction_pointer: u64,
    /// Its arguments.
    pub args: [u64; 6],
}

impl Syscall {
    /// The call as a packet. Its words are big-endian, so the filter runs as a packet filter does.
    #[inline]
    pub fn to_packet(&self) -> [u8; DATA_LEN as usize] {
        let mut fields = [u64::from(self.nr) | u64::from(self.arch) << 32; 8];
        fields[1] = self.instruction_pointer;
        fields[2..].copy_from_slice(&self.args);
        let mut packet = [0; DATA_LEN as usize];
        for (bytes, field) in packet.as_chunks_mut().0.iter_mut().zip(fields) {
            *bytes = field.rotate_left(32).to_be_bytes();
        }
        packet
    }
}

/// What the kernel does with a system call, from the strictest to the most lenient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Action {
    /// Kills the process.
    KillProcess,
    /// Kills the thread.
    KillThread,
    /// Sends `SIGSYS`, with this value in `si_errno`.
    Trap(u16),
    /// Fails the call with this error number.
    Errno(u16),
    /// Asks the process that listens to the filter.
    UserNotif,
    /// Stops for a tracer, which can read this value.
    Trace(u16),
    /// Logs the call and allows it.
    Log,
    /// Allows the call.
    Allow,
}

impl Action {
    /// What a filter's result means. The kernel kills on a result that it does not know.
    #[inline]
    pub fn from_result(result: u32) -> Self {
        const MAX_ERRNO: u16 = 4095;
        let data = result as u16;
        match result >> 16 {
            0x0000 => Self::KillThread,
            0x0003 => Self::Trap(data),
            0x0005 => Self::Errno(data.min(MAX_ERRNO)),
            0x7fc0 => Self::UserNotif,
            0x7ff0 => Self::Trace(data),
            0x7ffc => Self::Log,
            0x7fff => Self::Allow,
            _ => Self::KillProcess,
        }
    }
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KillProcess => f.write_str("KILL_PROCESS"),
            Self::KillThread => f.write_str("KILL_THREAD"),
            Self::Trap(data) => write!(f, "TRAP({data})"),
            Self::Errno(errno) => write!(f, "ERRNO({errno})"),
            Self::UserNotif => f.write_str("USER_NOTIF"),
            Self::Trace(data) => write!(f, "TRACE({data})"),
            Self::Log => f.write_str("LOG"),
            Self::Allow => f.write_str("ALLOW"),
        }
    }
}

/// Applies the checks that `seccomp(SECCOMP_SET_MODE_FILTER)` adds to those of every filter.
pub fn check(filter: &Filter) -> Result<(), Error> {
    for (pc, &op) in filter.ops().iter().enumerate() {
        let kind = match op {
            Op::Load(_, Value::Packet { size: Size::W, indexed: false, offset }) => {
                if offset < DATA_LEN && offset.is_multiple_of(4) {
                    continue;
                }
                ErrorKind::OutsideSeccompData(offset as i32)
            }
            // A kernel quirk: the remainder was added to classic BPF but never to seccomp's list.
            Op::Load(_, Value::Packet { .. } | Value::HeaderLen(_) | Value::Ancillary(_))
            | Op::Alu(AluOp::Mod, _) => {
                let (mnemonic, operand) = words(filter.insns()[pc], op, pc);
                ErrorKind::NotInSeccomp(format!("{mnemonic} {operand}"))
            }
            _ => continue,
        };
        return Err(filter.error(pc, kind));
    }
    Ok(())
}

/// The constants that the filter compares the architecture with, in order.
pub fn tested_architectures(filter: &Filter) -> Vec<u32> {
    let mut holds_arch = vec![false; filter.ops().len()];
    let mut tested = Vec::new();
    for (pc, &op) in filter.ops().iter().enumerate() {
        let after = match op {
            Op::Load(Register::A, value) => matches!(value, Value::Packet { offset: ARCH_OFFSET, .. }),
            Op::Alu(..) | Op::Neg => false,
            Op::Branch { cond: Cond::Eq, source: Source::K(arch), .. } if holds_arch[pc] => {
                tested.push(arch);
                true
            }
            _ => holds_arch[pc],
        };
        op.successors(pc).for_each(|next| holds_arch[next] |= after);
    }
    tested
}

/// What a filter can do with one system call, over all of its arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Outcomes {
    /// The actions that it can return as constants, the most lenient first.
    /// Tests of arguments that contradict each other are not noticed, so one may be impossible.
    pub actions: Vec<Action>,
    /// Whether it can also compute its result from the arguments.
    pub computed: bool,
    /// Which arguments it reads.
    pub args: [bool; 6],
    /// Whether it reads the instruction pointer.
    pub instruction_pointer: bool,
}

/// A, X and the scratch words, where every path to an instruction agrees on them.
type Known = [Option<u32>; 2 + SCRATCH_WORDS as usize];

/// Follows every path that the system call `nr` can take through a filter that passed [`check`].
pub fn outcomes(filter: &Filter, arch: u32, nr: u32) -> Outcomes {
    const A: usize = Register::A as usize;
    const X: usize = Register::X as usize;
    let mut outcomes = Outcomes::default();
    let mut states: Vec<Option<Known>> = vec![None; filter.ops().len()];
    states[0] = Some([Some(0); _]);
    for (pc, &op) in filter.ops().iter().enumerate() {
        let Some(mut known) = states[pc] else { continue };
        let (a, x) = (known[A], known[X]);
        let operand = |source| if let Source::K(k) = source { Some(k) } else { x };
        let mut only_next = None;
        match op {
            Op::Load(register, value) => {
                known[register as usize] = match value {
                    Value::Constant(k) => Some(k),
                    Value::Len => Some(DATA_LEN),
                    Value::Scratch(word) => known[2 + word as usize],
                    Value::Other => known[1 - register as usize],
                    Value::Packet { offset: NR_OFFSET, .. } => Some(nr),
                    Value::Packet { offset: ARCH_OFFSET, .. } => Some(arch),
                    Value::Packet { offset: offset @ ARGS_OFFSET..DATA_LEN, .. } => {
                        outcomes.args[(offset - ARGS_OFFSET) as usize / 8] = true;
                        None
                    }
                    _ => {
                        outcomes.instruction_pointer = true;
                        None
                    }
                };
            }
            Op::Store(register, word) => known[2 + word as usize] = known[register as usize],
            Op::Alu(alu, source) => {
                let b = operand(source);
                if alu == AluOp::Div && b.is_none_or(|divisor| divisor == 0) {
                    outcomes.actions.push(Action::from_result(0));
                    if b.is_some() {
                        continue;
                    }
                }
                known[A] = match (alu, b) {
                    // libseccomp masks the unused half of an argument with zero.
                    (AluOp::And, Some(0)) => Some(0),
                    _ => a.zip(b).and_then(|(a, b)| arithmetic(alu, a, b)),
                };
            }
            Op::Neg => known[A] = a.map(u32::wrapping_neg),
            Op::Jump(_) => {}
            Op::Branch { cond, source, jt, jf } => {
                let skip = a.zip(operand(source)).map(|(a, b)| if holds(cond, a, b) { jt } else { jf });
                only_next = skip.map(|skip| pc + 1 + usize::from(skip));
            }
            Op::Return(k) => outcomes.actions.push(Action::from_result(k)),
            Op::ReturnA => {
                outcomes.actions.extend(a.map(Action::from_result));
                outcomes.computed |= a.is_none();
            }
        }
        for next in op.successors(pc).filter(|&next| only_next.is_none_or(|only| only == next)) {
            let merged = states[next].get_or_insert(known);
            merged.iter_mut().zip(known).filter(|(old, new)| **old != *new).for_each(|(old, _)| *old = None);
        }
    }
    outcomes.actions.sort_by(|a, b| b.cmp(a));
    outcomes.actions.dedup();
    outcomes
}
