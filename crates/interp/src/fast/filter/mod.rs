//! A shorter path for filters that compute only in `w0`, as converted classic filters do.
//!
//! The accumulator then stays in a machine register. A step computes it, copies it to a slot and
//! tests it, so a load with its mask, its shift, its store and its branch is one step.

mod run;

use bpfv_isa::{AluOp, Cond, Operand, Reg, Size, Width};
use bpfv_runtime::code::{Code, Op};

pub(super) use self::run::Filter;

/// The slots are the registers, one that stays 0, one that is never read, and the stack's words.
const SLOTS: usize = 32;
const ZERO: u8 = 11;
const DISCARD: u8 = 12;
const FIRST_WORD: u8 = 16;

/// How a step computes the accumulator. Its operand is a slot plus a constant.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// The `size` bytes at the operand, as the top of a word, under `bits` and rotated left.
    Packet,
    /// The accumulator under `bits`, plus the operand times `factor`: a move, a sum or a mask.
    Linear,
    Alu(AluOp),
    /// Copies the operand to the step's slot in place of the accumulator.
    Set,
    /// Tests the accumulator less the operand.
    Compare,
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Step {
    kind: Kind,
    size: Size,
    source: u8,
    /// Where the accumulator is copied.
    store: u8,
    rotation: u8,
    factor: i8,
    imm: u32,
    bits: u32,
    test: Test,
    /// Where a passed test leads.
    target: u32,
}

/// Whether a value under `mask` is one of the `count` values from `first` on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Test {
    mask: u32,
    first: u32,
    count: u32,
}

const NEVER: Test = Test { mask: 0, first: 0, count: 0 };
const ALWAYS: Test = Test { count: 1, ..NEVER };
/// A target past every step: the filter returns the accumulator.
const EXIT: u32 = u32::MAX;

/// The step that does nothing.
const KEEP: Step = Step {
    kind: Kind::Linear,
    size: Size::W,
    source: ZERO,
    store: DISCARD,
    rotation: 0,
    factor: 1,
    imm: 0,
    bits: u32::MAX,
    test: NEVER,
    target: EXIT,
};

impl Filter {
    /// `None` unless `code` is such a filter.
    pub(crate) fn decode(code: &Code) -> Option<Self> {
        let ops = code.ops();
        // Only a filter has this operation, and with it the promise that `r1` and `r2` are a packet.
        ops.iter().find(|op| matches!(op, Op::LoadPacket { .. }))?;
        let mut is_entered = vec![false; ops.len()];
        ops.iter().filter_map(Op::target).for_each(|label| is_entered[label.index()] = true);

        let (mut steps, mut places) = (Vec::<Step>::new(), Vec::new());
        for (op, is_entered) in ops.iter().zip(is_entered) {
            places.push(steps.len() as u32);
            let step = decode(op)?;
            match steps.last_mut().filter(|_| !is_entered).and_then(|last| Some((fuse(*last, step)?, last))) {
                Some((fused, last)) => *last = fused,
                None => steps.push(step),
            }
        }
        steps
            .iter_mut()
            .for_each(|step| step.target = places.get(step.target as usize).copied().unwrap_or(EXIT));
        Some(Self::link(&steps))
    }
}

fn decode(op: &Op) -> Option<Step> {
    let with = |kind, operand| match operand {
        Operand::Reg(Reg::R0) => None,
        Operand::Reg(reg) => Some(Step { kind, source: reg.number(), ..KEEP }).filter(|_| reg != Reg::FP),
        Operand::Imm(imm) => Some(Step { kind, imm: imm as u32, ..KEEP }),
    };
    let copy = |store, operand| match operand {
        Operand::Reg(Reg::R0) => Some(Step { store, ..KEEP }),
        _ => Some(Step { store, ..with(Kind::Set, operand)? }),
    };
    let word =
        |off: i16| ((-64..0).contains(&off) && off % 4 == 0).then(|| FIRST_WORD + (off + 64) as u8 / 4);
    match *op {
        Op::LoadPacket { size: size @ (Size::B | Size::H | Size::W), index, off } => {
            let (bits, rotation) = (u32::MAX << (32 - size.bits()), size.bits() as u8 % 32);
            let step = with(Kind::Packet, index.map_or(Operand::Imm(0), Operand::Reg))?;
            Some(Step { size, imm: off, bits, rotation, ..step })
        }
        Op::Alu { width: Width::W32, op, dst: Reg::R0, src } => match (op, src) {
            (AluOp::Mov, _) => Some(Step { bits: 0, ..with(Kind::Linear, src)? }),
            (AluOp::Add, _) => with(Kind::Linear, src),
            (AluOp::Sub, _) => Some(Step { factor: -1, ..with(Kind::Linear, src)? }),
            (AluOp::And, Operand::Imm(bits)) => Some(Step { bits: bits as u32, ..KEEP }),
            _ => with(Kind::Alu(op), src),
        },
        Op::Alu { width: Width::W32, op: AluOp::Mov, dst, src } => copy(dst.number(), src),
        Op::Store { size: Size::W, base: Reg::FP, off, src } => copy(word(off)?, src),
        Op::Load { size: Size::W, signed: false, dst, base: Reg::FP, off } => Some(match dst {
            Reg::R0 => Step { bits: 0, source: word(off)?, ..KEEP },
            _ => Step { kind: Kind::Set, source: word(off)?, store: dst.number(), ..KEEP },
        }),
        Op::Jump { target } => Some(Step { test: ALWAYS, target: target.0, ..KEEP }),
        Op::Branch { width: Width::W32, cond, dst: Reg::R0, src, target } => {
            let (step, k) = match src {
                Operand::Imm(imm) => (KEEP, imm as u32),
                _ if matches!(cond, Cond::Eq | Cond::Ne) => (with(Kind::Compare, src)?, 0),
                _ => return None,
            };
            let (mask, first, count) = match cond {
                Cond::Eq => (u32::MAX, k, 1),
                Cond::Ne => (u32::MAX, k.wrapping_add(1), u32::MAX),
                Cond::Gt => (u32::MAX, k.wrapping_add(1), u32::MAX - k),
                Cond::Lt => (u32::MAX, 0, k),
                Cond::Ge if k != 0 => (u32::MAX, k, k.wrapping_neg()),
                Cond::Le if k != u32::MAX => (u32::MAX, 0, k + 1),
                Cond::Ge | Cond::Le => (0, 0, 1),
                Cond::Set => (k, 1, u32::MAX),
                _ => return None,
            };
            Some(Step { test: Test { mask, first, count }, target: target.0, ..step })
        }
        Op::Exit => Some(Step { test: ALWAYS, ..KEEP }),
        _ => None,
    }
}

/// One step for both, where `second` fills a later part of `first`.
fn fuse(first: Step, second: Step) -> Option<Step> {
    if first.test != NEVER || matches!(first.kind, Kind::Set | Kind::Compare) {
        return None;
    }
    let Step { store, bits, test, target, imm: count, .. } = second;
    if second == (Step { test, target, ..KEEP }) {
        return Some(Step { test, target, ..first });
    } else if first.store != DISCARD {
        return None;
    } else if second == (Step { store, ..KEEP }) {
        return Some(Step { store, ..first });
    }
    // A mask or a shift of what was loaded is a mask and a rotation of the loaded word.
    let shift = |op| count < 32 && second == Step { kind: Kind::Alu(op), imm: count, ..KEEP };
    let (kept, left) = match () {
        () if first.kind != Kind::Packet => return None,
        () if second == (Step { bits, ..KEEP }) => (bits, 0),
        () if shift(AluOp::Lsh) => (u32::MAX >> count, count),
        () if shift(AluOp::Rsh) => (u32::MAX << count, 32 - count),
        () => return None,
    };
    let rotation = u32::from(first.rotation);
    Some(Step {
        bits: first.bits & kept.rotate_right(rotation),
        rotation: ((rotation + left) % 32) as u8,
        ..first
    })
}
