//! From operations to steps. A move is folded into what follows it, and an addition into a load.

use bpfv_isa::{AluOp, Cond, Operand, Reg, Size, Width};
use bpfv_runtime::code::{Code, Helper, Op};

use super::Program;
use super::handlers::{Kind, handler};
use super::step::{Operands, Slot, Step};

const NONE: Operands = Operands::NONE;

type Decoded = (Kind, Operands);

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
    for (index, op) in ops.iter().enumerate() {
        places[index] = decoded.len();
        let step = decode(op).unwrap_or_else(|| {
            rare.push(*op);
            (Kind::Rare, Operands { imm: rare.len() as u64 - 1, ..NONE })
        });
        match decoded
            .last_mut()
            .filter(|_| !is_entered[index])
            .and_then(|last| Some((fuse(*last, step)?, last)))
        {
            Some((fused, last)) => *last = fused,
            None => decoded.push(step),
        }
        if let Op::Load { size, signed: true, dst, .. } = *op {
            decoded.push(sign_extension(Width::W64, size, dst, dst));
        }
        jumps.extend(op.target().map(|target| (decoded.len() - 1, target)));
    }
    for (from, target) in jumps {
        decoded[from].1.off = (places[target.index()] as i32 - from as i32) * size_of::<Step>() as i32;
    }

    let step = |(index, &(kind, operands)): (usize, &Decoded)| Step {
        handler: handler(kind, decoded.get(index + 1).map(|next| next.0)),
        operands,
    };
    let functions =
        code.functions().iter().map(|function| (places[function.ops.start], function.stack_size as usize));
    Program { steps: decoded.iter().enumerate().map(step).collect(), functions: functions.collect(), rare }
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
            (by_size(size, [Packet8, Packet16, Packet32, Packet32]), Operands { a, off: off as i32, ..NONE })
        }
        Op::Jump { .. } => (Jump, NONE),
        Op::Branch { width, cond, dst, src: Operand::Imm(imm), .. } => {
            range_test(width, cond, dst.into(), imm)
        }
        Op::Branch { width, cond, dst, src: Operand::Reg(src), .. } => {
            comparison(width, cond, dst.into(), src.into())
        }
        Op::MayGoto { budget, .. } => (MayGoto, Operands { imm: i64::from(budget) as u64, ..NONE }),
        Op::Call(Helper { function, site: None, .. }) => {
            (Call, Operands { imm: (function as *const ()).expose_provenance() as u64, ..NONE })
        }
        Op::Exit => (Exit, Operands { a: Reg::R0.into(), ..NONE }),
        _ => return None,
    })
}

fn sign_extension(width: Width, from: Size, dst: Reg, src: Reg) -> Decoded {
    let unused = (64 - from.bits()).into();
    (
        Kind::ArshImm,
        Operands { dst: dst.into(), a: src.into(), imm: unused, extra: unused, mask: mask_of(width), ..NONE },
    )
}

fn arithmetic(width: Width, op: AluOp, dst: Slot, src: Operand) -> Decoded {
    let (mask, (b, imm)) = (mask_of(width), split(src));
    let operands = Operands { dst, a: dst, b, imm, mask, ..NONE };
    let (shift, unused) = (imm & u64::from(width.bits() - 1), u64::from(64 - width.bits()));
    match (op, src) {
        (AluOp::Mov, Operand::Imm(_)) => (Kind::AddImm, Operands { dst, imm: imm & mask, ..NONE }),
        (AluOp::Mov, _) => (Kind::AddImm, Operands { dst, a: b, mask, ..NONE }),
        (AluOp::Add, Operand::Imm(_)) => (Kind::AddImm, operands),
        (AluOp::Sub, Operand::Imm(_)) => (Kind::AddImm, Operands { imm: imm.wrapping_neg(), ..operands }),
        (AluOp::Mul, Operand::Imm(_)) => (Kind::MulImm, operands),
        (AluOp::Lsh, Operand::Imm(_)) => (Kind::MulImm, Operands { imm: 1 << shift, ..operands }),
        (AluOp::And, Operand::Imm(_)) => (Kind::AndImm, Operands { imm: imm & mask, ..operands }),
        (AluOp::Xor, Operand::Imm(_)) => (Kind::XorImm, Operands { imm: imm & mask, ..operands }),
        (AluOp::Or, Operand::Imm(_)) => {
            (Kind::XorImm, Operands { imm: imm & mask, mask: mask & !imm, ..operands })
        }
        (AluOp::Rsh, Operand::Imm(_)) => {
            (Kind::RshImm, Operands { imm: shift, mask: mask >> shift, ..operands })
        }
        (AluOp::Arsh, Operand::Imm(_)) => {
            (Kind::ArshImm, Operands { imm: shift + unused, extra: unused, ..operands })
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

/// One step that does the work of both, where the second overwrites or leaves behind what the first wrote.
fn fuse((first_kind, first): Decoded, (kind, second): Decoded) -> Option<Decoded> {
    use Kind::*;
    let (temporary, is_wide) = (first.dst, first.mask == u64::MAX);
    if (first_kind, kind) == (AddImm, Exit) && is_wide && second.a == temporary {
        return Some((Exit, Operands { a: first.a, imm: first.imm, ..NONE }));
    } else if second.dst != temporary || second.a != temporary || temporary == Slot::ZERO {
        return None;
    }
    let is_load = matches!(kind, Load8 | Load16 | Load32 | Load64);
    let is_move = first_kind == AddImm && first.imm == 0;
    // Only a step that ignores the upper half of its operands can do without a narrowing move.
    let reads_low_half = match kind {
        RshImm => second.mask << second.imm <= u32::MAX.into(),
        ArshImm => second.extra >= 32,
        Swap => second.imm >= 32,
        _ => second.mask <= u32::MAX.into(),
    };
    match first_kind {
        AddImm if is_move && (is_wide || reads_low_half) => {
            let b = if second.b == temporary { first.a } else { second.b };
            Some((kind, Operands { a: first.a, b, ..second }))
        }
        Add if is_wide && is_load => Some((kind, Operands { a: first.a, b: first.b, ..second })),
        AddImm if is_wide && is_load => {
            let off = i32::try_from(first.imm as i64).ok()?.checked_add(second.off)?;
            Some((kind, Operands { a: first.a, off, ..second }))
        }
        // A shift left and back again.
        MulImm if kind == ArshImm && first.imm.is_power_of_two() && first.mask == second.mask => {
            let extra = second.extra + u64::from(first.imm.ilog2());
            (extra < 64 && second.extra >= first.mask.leading_zeros().into())
                .then_some((kind, Operands { a: first.a, extra, ..second }))
        }
        _ => None,
    }
}
