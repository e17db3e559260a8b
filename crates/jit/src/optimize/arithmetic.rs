//! Cheaper instructions for an operation whose operands are partly known.

use bpfv_isa::{AluOp, Size, Width};

use super::interval::Interval;
use crate::ir::{Binary, Inst, Unary, Value, Var, mask};

/// Emits `binary` or something cheaper, given the intervals of its operands.
///
/// Only a division becomes several instructions. Those use the temporaries, which are free there:
/// lowering never divides while one is live, and no pass moves a temporary past a division.
pub(super) fn cheapen(mut binary: Binary, lhs: Interval, rhs: Interval, emit: &mut impl FnMut(Inst)) {
    let (a, b) = (lhs.truncate(mask(binary.width)), rhs.truncate(mask(binary.width)));
    if a.is_natural(binary.width) {
        binary.op = match binary.op {
            AluOp::Arsh => AluOp::Rsh,
            AluOp::SDiv if b.is_natural(binary.width) => AluOp::Div,
            AluOp::SMod if b.is_natural(binary.width) => AluOp::Mod,
            op => op,
        };
    }
    let Binary { op, width, dst, lhs: src, .. } = binary;
    // A copy of a value that has no upper half need not clear one.
    let unchanged = Inst::copy(if lhs.max <= mask(width) { Width::W64 } else { width }, dst, src);
    let Some(constant) = b.constant() else {
        let narrow = matches!(op, AluOp::Div | AluOp::Mod) && a.max | b.max <= mask(Width::W32);
        return emit(Inst::Binary(if narrow { Binary { width: Width::W32, ..binary } } else { binary }));
    };
    let with = |op, imm: u32| Inst::binary(op, width, dst, src, imm as i32);
    let extend = |size| Inst::Unary { op: Unary::ZeroExtend(size), dst, src };
    let inst = match (op, constant) {
        (AluOp::Lsh | AluOp::Rsh | AluOp::Arsh, count) => match count as u32 % width.bits() {
            0 => unchanged,
            count => with(op, count),
        },
        (AluOp::Add | AluOp::Sub | AluOp::Or | AluOp::Xor, 0) | (AluOp::Mul | AluOp::Div, 1) => unchanged,
        (AluOp::And, bits) if a.possible_bits() & !bits == 0 => unchanged,
        (AluOp::And, 0xff) => extend(Size::B),
        (AluOp::And, 0xffff) => extend(Size::H),
        (AluOp::And, 0xffff_ffff) => extend(Size::W),
        (AluOp::Mod, divisor) if a.max < divisor => unchanged,
        (AluOp::Mul, factor) if factor.is_power_of_two() => with(AluOp::Lsh, factor.ilog2()),
        (AluOp::Div, divisor) if divisor.is_power_of_two() => with(AluOp::Rsh, divisor.ilog2()),
        (AluOp::Mod, divisor @ ..=0x8000_0000) if divisor.is_power_of_two() => {
            with(AluOp::And, divisor as u32 - 1)
        }
        (AluOp::Div | AluOp::Mod, divisor @ 3..)
            if !divisor.is_power_of_two() && ![Var::T0, Var::T1].contains(&src) =>
        {
            return divide(binary, lhs, divisor, emit);
        }
        _ => Inst::Binary(binary),
    };
    emit(inst);
}

/// Divides by multiplying with the divisor's reciprocal.
fn divide(binary: Binary, lhs: Interval, divisor: u64, emit: &mut impl FnMut(Inst)) {
    let Binary { op, width, dst, lhs: mut dividend, .. } = binary;
    let wide = |op, dst, lhs, rhs: Value| Inst::binary(op, Width::W64, dst, lhs, rhs);
    let (work, spare) = (Var::T0, Var::T1);
    if lhs.max > mask(width) {
        emit(Inst::copy(width, dst, dividend));
        dividend = dst;
    }
    let quotient = if op == AluOp::Div { dst } else { work };
    let Reciprocal { method, factor, shift } = Reciprocal::new(divisor, lhs.truncate(mask(width)).max);
    emit(Inst::Const { dst: work, value: factor });
    match method {
        Method::Low => emit(wide(AluOp::Mul, work, work, dividend.into())),
        Method::High => emit(Inst::MulHigh { dst: work, lhs: work, rhs: dividend }),
        Method::HighPlusDividend => {
            emit(Inst::MulHigh { dst: work, lhs: work, rhs: dividend });
            emit(wide(AluOp::Sub, spare, dividend, work.into()));
            emit(wide(AluOp::Rsh, spare, spare, 1.into()));
            emit(wide(AluOp::Add, work, work, spare.into()));
        }
    }
    emit(wide(AluOp::Rsh, quotient, work, (shift as i32).into()));
    if op == AluOp::Mod {
        let factor = i32::try_from(divisor).map_or(Value::Var(spare), Value::Imm);
        if factor == Value::Var(spare) {
            emit(Inst::Const { dst: spare, value: divisor });
        }
        emit(wide(AluOp::Mul, work, work, factor));
        emit(Inst::binary(AluOp::Sub, width, dst, dividend, work));
    }
}

/// Which part of the product of dividend and factor is shifted to give the quotient.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    /// The product fits in 64 bits.
    Low,
    High,
    /// The true factor has a 65th bit, so the dividend is added, and the sum halved to fit.
    HighPlusDividend,
}

#[derive(Clone, Copy, Debug)]
struct Reciprocal {
    method: Method,
    factor: u64,
    shift: u32,
}

impl Reciprocal {
    /// For a divisor that is no power of two, and dividends up to `largest`.
    ///
    /// With `m = ceil(2^p / d)` and the error `e = m * d - 2^p`, `x * m >> p` is `x / d` as long
    /// as `x * e < 2^p`: the excess then stays below `1 / d`.
    fn new(divisor: u64, largest: u64) -> Self {
        let (d, largest) = (u128::from(divisor), u128::from(largest));
        let log = divisor.ilog2();
        for p in log..=64 + log {
            let m = (1_u128 << p).div_ceil(d);
            if largest * (m * d - (1 << p)) >= 1 << p {
                continue;
            }
            if p >= 64 {
                return Self { method: Method::High, factor: m as u64, shift: p - 64 };
            }
            if m * largest <= u64::MAX.into() {
                return Self { method: Method::Low, factor: m as u64, shift: p };
            }
        }
        // One more bit of precision is always enough. This is that factor, less 2^64.
        let factor = ((((2 << log) - d) << 64) / d + 1) as u64;
        Self { method: Method::HighPlusDividend, factor, shift: log }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn quotient(Reciprocal { method, factor, shift }: Reciprocal, dividend: u64) -> u64 {
        let high = ((u128::from(dividend) * u128::from(factor)) >> 64) as u64;
        let scaled = match method {
            Method::Low => dividend * factor,
            Method::High => high,
            Method::HighPlusDividend => (dividend - high) / 2 + high,
        };
        scaled >> shift
    }

    #[test]
    fn reciprocals_are_exact_where_they_are_weakest() {
        let near_powers = (2..64).flat_map(|log| [(1_u64 << log) - 1, (1 << log) + 1, 3 << (log - 1)]);
        for divisor in (3..2000).chain(near_powers).chain([u64::MAX]).filter(|d| !d.is_power_of_two()) {
            for largest in [0, 255, 65535, (1 << 31) - 1, (1 << 32) - 1, 1 << 40, u64::MAX >> 1, u64::MAX] {
                let reciprocal = Reciprocal::new(divisor, largest);
                let multiple = largest - largest % divisor;
                for dividend in [0, divisor - 1, divisor, multiple.saturating_sub(1), multiple, largest] {
                    if dividend <= largest {
                        assert_eq!(
                            quotient(reciprocal, dividend),
                            dividend / divisor,
                            "{dividend} / {divisor}"
                        );
                    }
                }
            }
        }
    }
}
