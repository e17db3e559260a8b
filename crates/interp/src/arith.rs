//! What arithmetic and comparisons mean. Given a constant operator, each folds to a few instructions.

use bpfv_isa::{AluOp, Cond, Size, Width};

/// The arithmetic of one width.
macro_rules! alu {
    ($op:expr, $left:expr, $right:expr, $unsigned:ty, $signed:ty) => {{
        let (left, right) = ($left as $unsigned, $right as $unsigned);
        let (signed_left, signed_right) = (left as $signed, right as $signed);
        u64::from(match $op {
            AluOp::Add => left.wrapping_add(right),
            AluOp::Sub => left.wrapping_sub(right),
            AluOp::Mul => left.wrapping_mul(right),
            AluOp::Div => left.checked_div(right).unwrap_or(0),
            AluOp::Mod => left.checked_rem(right).unwrap_or(left),
            AluOp::SDiv if right == 0 => 0,
            AluOp::SDiv => signed_left.wrapping_div(signed_right) as $unsigned,
            AluOp::SMod if right == 0 => left,
            AluOp::SMod => signed_left.wrapping_rem(signed_right) as $unsigned,
            AluOp::Or => left | right,
            AluOp::And => left & right,
            AluOp::Xor => left ^ right,
            AluOp::Lsh => left.wrapping_shl(right as u32),
            AluOp::Rsh => left.wrapping_shr(right as u32),
            AluOp::Arsh => signed_left.wrapping_shr(right as u32) as $unsigned,
            AluOp::Mov => right,
        })
    }};
}

#[inline(always)]
pub fn alu(width: Width, op: AluOp, left: u64, right: u64) -> u64 {
    match width {
        Width::W32 => alu!(op, left, right, u32, i32),
        Width::W64 => alu!(op, left, right, u64, i64),
    }
}

#[inline(always)]
pub fn holds(width: Width, cond: Cond, left: u64, right: u64) -> bool {
    let size = if width == Width::W32 { Size::W } else { Size::DW };
    let (signed_left, signed_right) = (sign_extend(size, left) as i64, sign_extend(size, right) as i64);
    let (left, right) = (truncate(size, left), truncate(size, right));
    match cond {
        Cond::Eq => left == right,
        Cond::Ne => left != right,
        Cond::Gt => left > right,
        Cond::Ge => left >= right,
        Cond::Lt => left < right,
        Cond::Le => left <= right,
        Cond::SGt => signed_left > signed_right,
        Cond::SGe => signed_left >= signed_right,
        Cond::SLt => signed_left < signed_right,
        Cond::SLe => signed_left <= signed_right,
        Cond::Set => left & right != 0,
    }
}

#[inline(always)]
pub fn truncate(size: Size, value: u64) -> u64 {
    value & u64::MAX >> (64 - size.bits())
}

#[inline(always)]
pub fn sign_extend(from: Size, value: u64) -> u64 {
    let unused = 64 - from.bits();
    ((value << unused) as i64 >> unused) as u64
}

#[inline(always)]
pub fn swap(size: Size, value: u64) -> u64 {
    value.swap_bytes() >> (64 - size.bits())
}
