//! From operations to steps.

use std::iter;

use bpfv_isa::{AluOp, Cond, Operand, Reg, Size, Width};
use bpfv_runtime::code::{ArrayLayout, Code, Helper, Op};

use super::Program;
use super::fuse;
use super::handlers::{Kind, handler};
use super::step::{Operands, Slot, Step};
use super::unroll::{self, Unrolled};

const NONE: Operands = Operands::NONE;

pub(super) type Decoded = (Kind, Operands);

pub(super) fn program(code: &Code) -> Program {
    let ops = code.ops();
    let mut is_entered = vec![false; ops.len()];
    let starts = code.functions().iter().map(|function| function.ops.start);
    ops.iter()
        .filter_map(|op| Some(op.target()?.index()))
        .chain(starts)
        .for_each(|label| is_entered[label] = true);

    let (mut decoded, mut rare, mut jumps) = (Vec::<Decoded>::new(), Vec::new(), Vec::new());
    // For each operation that is entered, its step.
    let mut places = vec![0; ops.len()];
    // The first step of each stretch that is entered only there.
    let mut entries = Vec::new();
    for (index, op) in ops.iter().enumerate() {
        if is_entered[index] {
            places[index] = decoded.len();
            entries.push(decoded.len());
        }
        let step = decode(op).unwrap_or_else(|| {
            rare.push(*op);
            (Kind::Rare, Operands { imm: rare.len() as u64 - 1, ..NONE })
        });
        let entry = entries[entries.len() - 1];
        if op.target().is_some_and(|target| target.index() <= index && places[target.index()] == entry)
            && let Some(Unrolled { guard, rounds }) = unroll::counted_loop(&decoded[entry..], step)
        {
            let (many, last) = (entry + 1, entry + 1 + rounds.len());
            decoded.splice(entry..entry, iter::once(guard).chain(rounds));
            entries.extend([many, last]);
            fuse::push(&mut decoded, last, step);
            for (from, to) in [(entry, last), (last - 1, many), (decoded.len() - 1, last)] {
                aim(&mut decoded, from, to);
            }
            continue;
        }
        fuse::push(&mut decoded, entry, step);
        if let Op::Load { size, signed: true, dst, .. } = *op {
            decoded.push(sign_extension(Width::W64, size, dst, dst));
        }
        jumps.extend(op.target().map(|target| (decoded.len() - 1, target)));
    }
    for (from, target) in jumps {
        aim(&mut decoded, from, places[target.index()]);
    }

    entries.push(decoded.len());
    let mut forms = Vec::with_capacity(decoded.len());
    for stretch in entries.windows(2) {
        chain(&mut decoded[stretch[0]..stretch[1]], &mut forms);
    }
    let step = |(index, &(_, operands)): (usize, &Decoded)| {
        Step::new(handler(forms[index], forms.get(index + 1).copied()), operands)
    };
    let functions =
        code.functions().iter().map(|function| (places[function.ops.start], function.stack_size as usize));
    Program { steps: decoded.iter().enumerate().map(step).collect(), functions: functions.collect(), rare }
}

/// Fills in the distance of a jump.
fn aim(steps: &mut [Decoded], from: usize, to: usize) {
    steps[from].1.off = (to as i32 - from as i32) * size_of::<Step>() as i32;
}

/// Lists each step's kind, and whether its first operand is the result that is held. It makes that so where it can.
fn chain(stretch: &mut [Decoded], forms: &mut Vec<(Kind, bool)>) {
    use Kind::*;
    let mut held = None;
    for (kind, operands) in stretch {
        if held == Some(operands.b) && matches!(kind, Add | Mul | Or | Xor) {
            (operands.a, operands.b) = (operands.b, operands.a);
        }
        forms.push((*kind, held == Some(operands.a)));
        held = match kind {
            AddAndJump | Rare => None,
            _ if operands.dst == Slot::ZERO => held,
            _ => Some(operands.dst),
        };
    }
}

fn mask_of(width: Width) -> u64 {
    u64::MAX >> (64 - width.bits())
}

/// An operand as a register plus a number.
fn split(operand: Operand) -> (Slot, u64) {
    match operand {
        Operand::Reg(reg) => (reg.into(), 0),
        Operand::Imm(imm) => (Slot::ZERO, i64::from(imm) as u64),
    }
}

fn by_size(size: Size, kinds: [Kind; 4]) -> Kind {
    kinds[size.bytes().ilog2() as usize]
}

/// `None` for a rare operation. A jump's distance is filled in later.
fn decode(op: &Op) -> Option<Decoded> {
    use Kind::*;
    Some(match *op {
        Op::Alu { width, op, dst, src } => arithmetic(width, op, dst.into(), src),
        Op::Neg { width, dst } => {
            (MulImm, Operands { dst: dst.into(), a: dst.into(), imm: u64::MAX, mask: mask_of(width), ..NONE })
        }
        Op::MovSx { width, from, dst, src } => sign_extension(width, from, dst, src),
        Op::Swap { size, dst } => {
            (Swap, Operands { dst: dst.into(), a: dst.into(), imm: (64 - size.bits()).into(), ..NONE })
        }
        Op::LoadImm { dst, value } => (AddImm, Operands { dst: dst.into(), imm: value, ..NONE }),
        Op::Load { size, dst, base, off, .. } => (
            by_size(size, [Load8, Load16, Load32, Load64]),
            Operands { dst: dst.into(), a: base.into(), off: off.into(), ..NONE },
        ),
        Op::Store { size, base, off, src } => {
            let (b, imm) = split(src);
            (
                by_size(size, [Store8, Store16, Store32, Store64]),
                Operands { a: base.into(), b, imm, off: off.into(), ..NONE },
            )
        }
        Op::LoadPacket { size, index, off } => {
            let a = index.map_or(Slot::ZERO, Slot::from);
            (
                by_size(size, [Packet8, Packet16, Packet32, Packet32]),
                Operands { dst: Reg::R0.into(), a, off: off as i32, ..NONE },
            )
        }
        Op::ArrayLookup(ArrayLayout { base, entries, stride, cpu_stride }) => {
            let layout =
                Operands { imm: base, off: entries as i32, mask: stride.into(), extra: cpu_stride, ..NONE };
            (ArrayLookup, Operands { dst: Reg::R0.into(), a: Reg::R2.into(), ..layout })
        }
        Op::Jump { .. } => (Jump, NONE),
        Op::Branch { width, cond, dst, src: Operand::Imm(imm), .. } => {
            range_test(width, cond, dst.into(), imm)
        }
        Op::Branch { width, cond, dst, src: Operand::Reg(src), .. } => {
            comparison(width, cond, dst.into(), src.into())
        }
        Op::MayGoto { budget, .. } => (MayGoto, Operands { imm: i64::from(budget) as u64, ..NONE }),
        Op::Call(Helper { function, site: None, .. }) | Op::TableLookup { helper: function, .. } => (
            Call,
            Operands { dst: Reg::R0.into(), imm: (function as *const ()).expose_provenance() as u64, ..NONE },
        ),
        Op::Exit => (Exit, Operands { a: Reg::R0.into(), ..NONE }),
        _ => return None,
    })
}

fn sign_extension(width: Width, from: Size, dst: Reg, src: Reg) -> Decoded {
    let unused = 64 - from.bits();
    (
        Kind::ArshImm,
        Operands {
            dst: dst.into(),
            a: src.into(),
            imm: 1 << unused,
            off: unused as i32,
            mask: mask_of(width),
            ..NONE
        },
    )
}

fn arithmetic(width: Width, op: AluOp, dst: Slot, src: Operand) -> Decoded {
    let (mask, (b, imm)) = (mask_of(width), split(src));
    let operands = Operands { dst, a: dst, b, imm, mask, ..NONE };
    let (shift, unused) = (imm as i32 & (width.bits() as i32 - 1), 64 - width.bits() as i32);
    let rotation = |off, mask| (Kind::Rotate, Operands { off, mask, ..operands });
    match (op, src) {
        (AluOp::Mov, Operand::Imm(_)) => (Kind::AddImm, Operands { dst, imm: imm & mask, ..NONE }),
        (AluOp::Mov, _) => (Kind::AddImm, Operands { dst, a: b, mask, ..NONE }),
        (AluOp::Add, Operand::Imm(_)) => (Kind::AddImm, operands),
        (AluOp::Sub, Operand::Imm(_)) => (Kind::AddImm, Operands { imm: imm.wrapping_neg(), ..operands }),
        (AluOp::Mul, Operand::Imm(_)) => (Kind::MulImm, operands),
        (AluOp::Lsh, Operand::Imm(_)) => rotation((64 - shift) % 64, mask << shift & mask),
        (AluOp::And, Operand::Imm(_)) => rotation(0, imm & mask),
        (AluOp::Xor, Operand::Imm(_)) => (Kind::XorImm, Operands { imm: imm & mask, ..operands }),
        (AluOp::Or, Operand::Imm(_)) => {
            (Kind::XorImm, Operands { imm: imm & mask, mask: mask & !imm, ..operands })
        }
        (AluOp::Rsh, Operand::Imm(_)) => rotation(shift, mask >> shift),
        (AluOp::Arsh, Operand::Imm(_)) => {
            (Kind::ArshImm, Operands { imm: 1 << unused, off: shift + unused, ..operands })
        }
        // `x / d` is the upper half of `x * ceil(2^64 / d)`, and `x % d` that of `d` times the lower half.
        (AluOp::Div | AluOp::Mod, Operand::Imm(_)) if width == Width::W32 && imm & mask > 1 => {
            let (divisor, reciprocal) = (imm & mask, u64::MAX / (imm & mask) + 1);
            let (imm, extra) = if op == AluOp::Div { (1, reciprocal) } else { (reciprocal, divisor) };
            (Kind::Reciprocal, Operands { imm, extra, ..operands })
        }
        (AluOp::Add, _) => (Kind::Add, operands),
        (AluOp::Sub, _) => (Kind::Sub, operands),
        (AluOp::Mul, _) => (Kind::Mul, operands),
        (AluOp::And, _) => (Kind::And, operands),
        (AluOp::Or, _) => (Kind::Or, operands),
        (AluOp::Xor, _) => (Kind::Xor, operands),
        (AluOp::Lsh, _) => (Kind::Lsh, operands),
        (AluOp::Rsh, _) => (Kind::Rsh, operands),
        (AluOp::Arsh, _) => (Kind::Arsh, operands),
        (AluOp::Div, _) => (Kind::Div, operands),
        (AluOp::Mod, _) => (Kind::Mod, operands),
        (AluOp::SDiv, _) => (Kind::SDiv, operands),
        (AluOp::SMod, _) => (Kind::SMod, operands),
    }
}

/// The values that pass a comparison with a constant form one range, which may wrap.
fn range_test(width: Width, cond: Cond, a: Slot, imm: i32) -> Decoded {
    let mask = mask_of(width);
    let constant = i64::from(imm) as u64 & mask;
    let lowest = if matches!(cond, Cond::SGt | Cond::SGe | Cond::SLt | Cond::SLe) { mask / 2 + 1 } else { 0 };
    let highest = lowest.wrapping_sub(1) & mask;
    let (above, below) = (constant.wrapping_add(1) & mask, constant.wrapping_sub(1) & mask);
    let (mask, first, last) = match cond {
        Cond::Eq => (mask, constant, constant),
        Cond::Ne => (mask, above, below),
        Cond::Set => (constant, 1, u64::MAX),
        // Nothing passes: no masked value is 1.
        Cond::Gt | Cond::SGt if constant == highest => (0, 1, 1),
        Cond::Lt | Cond::SLt if constant == lowest => (0, 1, 1),
        Cond::Gt | Cond::SGt => (mask, above, highest),
        Cond::Ge | Cond::SGe => (mask, constant, highest),
        Cond::Lt | Cond::SLt => (mask, lowest, below),
        Cond::Le | Cond::SLe => (mask, lowest, constant),
    };
    (Kind::JumpInRange, Operands { a, mask, imm: first, extra: last.wrapping_sub(first), ..NONE })
}

fn comparison(width: Width, cond: Cond, left: Slot, right: Slot) -> Decoded {
    let mask = mask_of(width);
    let above = |a, b, imm, extra| (Kind::JumpAbove, Operands { a, b, imm, extra, mask, ..NONE });
    let (sign, operands) = (mask / 2 + 1, Operands { a: left, b: right, mask, ..NONE });
    match cond {
        Cond::Eq => (Kind::JumpEqual, operands),
        Cond::Ne => (Kind::JumpEqual, Operands { extra: 1, ..operands }),
        Cond::Set => (Kind::JumpSet, operands),
        Cond::Gt => above(left, right, 0, 0),
        Cond::Ge => above(left, right, 0, 1),
        Cond::Lt => above(right, left, 0, 0),
        Cond::Le => above(right, left, 0, 1),
        Cond::SGt => above(left, right, sign, 0),
        Cond::SGe => above(left, right, sign, 1),
        Cond::SLt => above(right, left, sign, 0),
        Cond::SLe => above(right, left, sign, 1),
    }
}
