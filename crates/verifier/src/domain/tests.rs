//! Every operation on bits and bounds contains every concrete result, under each kernel's rules.

use bpfv_isa::{AluOp, Cond, Size, Width};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::lane::{Interval, Lane};
use super::{Bounds, Tnum, holds};
use crate::target::{Feature, Release, Target};

const OPS: [AluOp; 11] = [
    AluOp::Div,
    AluOp::Mod,
    AluOp::Add,
    AluOp::Sub,
    AluOp::Mul,
    AluOp::And,
    AluOp::Or,
    AluOp::Xor,
    AluOp::Lsh,
    AluOp::Rsh,
    AluOp::Arsh,
];
const WIDTHS: [Width; 2] = [Width::W32, Width::W64];

fn compute(left: u64, op: AluOp, width: Width, right: u64) -> u64 {
    let (count, narrow) = (right as u32 % width.bits(), width == Width::W32);
    let result = match op {
        AluOp::Add => left.wrapping_add(right),
        AluOp::Sub => left.wrapping_sub(right),
        AluOp::Mul => left.wrapping_mul(right),
        AluOp::Div if narrow => (left as u32).checked_div(right as u32).unwrap_or(0).into(),
        AluOp::Div => left.checked_div(right).unwrap_or(0),
        AluOp::Mod if narrow => (left as u32).checked_rem(right as u32).map_or(left, u64::from),
        AluOp::Mod => left.checked_rem(right).unwrap_or(left),
        AluOp::And => left & right,
        AluOp::Or => left | right,
        AluOp::Xor => left ^ right,
        AluOp::Lsh => left << count,
        AluOp::Rsh if narrow => u64::from(left as u32 >> count),
        AluOp::Rsh => left >> count,
        AluOp::Arsh if narrow => (left as i32 >> count) as u64,
        AluOp::Arsh => (left as i64 >> count) as u64,
        _ => unreachable!("{op:?} is not in OPS"),
    };
    if narrow { u64::from(result as u32) } else { result }
}

fn has(bounds: &Bounds, number: u64) -> bool {
    let on_circle =
        |(start, span): (u64, u64), number: u64, mask: u64| number.wrapping_sub(start) & mask <= span;
    if bounds.has_gap() {
        let [wide, low] = bounds.sectors();
        return bounds.bits.contains(Tnum::constant(number))
            && on_circle(wide, number, u64::MAX)
            && on_circle(low, number, u32::MAX.into());
    }
    bounds.contains(&Bounds::constant(number))
}

/// The tightest bounds around some numbers.
fn hull(numbers: &[u64]) -> Bounds {
    fn span<T: Ord + Copy>(numbers: &[u64], read: impl Fn(u64) -> T) -> Interval<T> {
        let ends = numbers.iter().map(|&number| read(number));
        Interval { min: ends.clone().min().unwrap(), max: ends.max().unwrap() }
    }
    let mask = numbers.iter().fold(0, |mask, number| mask | number ^ numbers[0]);
    Bounds {
        bits: Tnum { value: numbers[0] & !mask, mask },
        wide: Lane { unsigned: span(numbers, |n| n), signed: span(numbers, |n| n as i64) },
        low: Lane { unsigned: span(numbers, |n| n as u32), signed: span(numbers, |n| n as i32) },
    }
}

/// Bounds around some numbers, in the form that a kernel keeps.
fn hull_for(numbers: &[u64], target: &Target) -> Bounds {
    if target.has(Feature::CircularBounds) { hull(numbers).reconciled(target) } else { hull(numbers) }
}

fn check_operations(left: &[u64], right: &[u64], target: &Target) {
    let (ours, theirs) = (hull_for(left, target), hull_for(right, target));
    let pairs = || left.iter().flat_map(|&a| right.iter().map(move |&b| (a, b)));
    for width in WIDTHS {
        for op in OPS {
            let super::Applied::Followed(result) = ours.apply(op, width, &theirs, target) else { continue };
            for (a, b) in pairs() {
                assert!(
                    has(&result, compute(a, op, width, b)),
                    "{a:#x} {op:?} {b:#x} at {width:?}: {result:x?}"
                );
            }
        }
        for &cond in Cond::ALL {
            let compared = ours.compare(cond, width, &theirs, false, target);
            for (a, b) in pairs() {
                let is_taken = holds(a, cond, width, b);
                let sides =
                    compared.as_ref().map(|split| if is_taken { &split.taken } else { &split.not_taken });
                let is_sound = sides
                    .map_or_else(|&outcome| outcome == is_taken, |side| has(&side[0], a) && has(&side[1], b));
                assert!(is_sound, "{a:#x} {cond:?} {b:#x} at {width:?}: {sides:x?}");
            }
        }
    }
}

fn check_casts(numbers: &[u64], target: &Target) {
    let after = |change: &dyn Fn(&mut Bounds)| {
        let mut bounds = hull_for(numbers, target);
        change(&mut bounds);
        bounds
    };
    for &number in numbers {
        assert!(
            target.has(Feature::CircularBounds) || has(&after(&|bounds| bounds.reconcile(target)), number)
        );
        assert!(has(&after(&|bounds| bounds.zero_extend(target)), u64::from(number as u32)));
        for width in WIDTHS {
            let negated = hull_for(numbers, target).negated(width, target).unwrap_or_else(Bounds::unknown);
            assert!(has(&negated, compute(0, AluOp::Sub, width, number)));
        }
        for size in [Size::B, Size::H, Size::W] {
            let unused = 64 - size.bits();
            let extended = ((number << unused) as i64 >> unused) as u64;
            let swapped = (size != Size::B).then(|| hull_for(numbers, target).reordered(size, true, target));
            assert!(swapped.is_none_or(|swapped| has(&swapped, number.swap_bytes() >> unused)), "{size:?}");
            assert!(
                has(&after(&|bounds| bounds.truncate(size, target)), number << unused >> unused),
                "{size:?}"
            );
            assert!(has(&after(&|bounds| bounds.sign_extend(size, target)), extended), "{size:?}");
            assert!(
                size == Size::W
                    || has(
                        &after(&|bounds| bounds.sign_extend_low(size, target)),
                        u64::from(extended as u32)
                    )
            );
        }
    }
}

/// Mostly near the places where a width or a sign changes.
fn number() -> impl Strategy<Value = u64> {
    let edge = prop::sample::select(vec![
        0u64,
        32,
        1 << 7,
        1 << 8,
        1 << 16,
        1 << 31,
        1 << 32,
        1 << 63,
        !0 << 31,
        !0 << 32,
    ]);
    prop_oneof![4 => (edge, -9i64..9).prop_map(|(edge, step)| edge.wrapping_add_signed(step)), 1 => any::<u64>(), 2 => 0u64..70]
}

fn numbers() -> impl Strategy<Value = Vec<u64>> {
    let cluster = (number(), prop::collection::vec(0u64..40, 1..4));
    let cluster =
        cluster.prop_map(|(base, steps)| steps.iter().map(|step| base.wrapping_add(*step)).collect());
    prop_oneof![cluster, prop::collection::vec(number(), 1..4)]
}

proptest! {
    #![proptest_config(Config { cases: 1500, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn bounds_contain_every_result(left in numbers(), right in numbers()) {
        for &release in Release::ALL {
            check_operations(&left, &right, &Target::of(release));
            check_casts(&left, &Target::of(release));
        }
    }

    #[test]
    fn folding_constants_equals_applying_to_them(left in number(), right in number()) {
        for (&release, op, width) in Release::ALL.iter().flat_map(|r| OPS.into_iter().flat_map(move |op| WIDTHS.map(|w| (r, op, w)))) {
            if let Some(folded) = Bounds::fold(left, op, width, right) {
                let applied = Bounds::constant(left).apply(op, width, &Bounds::constant(right), &Target::of(release));
                prop_assert_eq!(applied, super::Applied::Followed(Bounds::constant(folded)), "{:?} {:?} {:?}", release, op, width);
            }
        }
    }

    /// The five descriptions are drawn apart, so that they may even contradict each other.
    #[test]
    fn the_shortcut_for_small_numbers_equals_the_passes(sets in prop::array::uniform5(prop::collection::vec(0u64..300, 2..4))) {
        let [bits, unsigned, signed, low_unsigned, low_signed] = sets.map(|set| hull(&set));
        let mixed = Bounds {
            bits: bits.bits,
            wide: Lane { unsigned: unsigned.wide.unsigned, signed: signed.wide.signed },
            low: Lane { unsigned: low_unsigned.low.unsigned, signed: low_signed.low.signed },
        };
        for target in Release::ALL.iter().map(|&release| Target::of(release)).filter(|it| !it.has(Feature::CircularBounds)) {
            let (mut quick, mut slow) = (mixed, mixed);
            quick.reconcile(&target);
            slow.narrow_ranges_to_bits();
            slow.reconcile_in_passes(&target);
            prop_assert_eq!(quick, slow);
        }
    }
}

#[test]
fn four_bit_tnums_contain_every_result() {
    let all = || {
        (0..16).flat_map(|mask| {
            (0..16).filter(move |value| value & mask == 0).map(move |value| Tnum { value, mask })
        })
    };
    let members = |bits: Tnum| (0..16).filter(move |&number| bits.contains(Tnum::constant(number)));
    for (left, right) in all().flat_map(|left| all().map(move |right| (left, right))) {
        let results = [
            (AluOp::Add, left + right),
            (AluOp::Sub, left - right),
            (AluOp::Mul, left.product(right)),
            (AluOp::Mul, left.product_in_turn(right)),
            (AluOp::Mul, left.product_by_cases(right)),
            (AluOp::And, left & right),
            (AluOp::Or, left | right),
            (AluOp::Xor, left ^ right),
        ];
        for (a, b) in members(left).flat_map(|a| members(right).map(move |b| (a, b))) {
            for (op, result) in results {
                assert!(
                    result.contains(Tnum::constant(compute(a, op, Width::W64, b))),
                    "{left:?} {op:?} {right:?}"
                );
            }
            assert!(a != b || left.meet(right).contains(Tnum::constant(a)));
        }
        assert_eq!(left.overlaps(right), members(left).any(|a| members(right).any(|b| a == b)));
    }
}

/// Every pair of ranges of up to four numbers, around zero and around each sign bit.
#[test]
fn small_ranges_contain_every_result() {
    let ranges = |centre: u64| {
        (0..4).flat_map(move |min| {
            (min..4).map(move |max| {
                (min..=max).map(|n| centre.wrapping_add(n).wrapping_sub(2)).collect::<Vec<_>>()
            })
        })
    };
    let centres = [0, 1 << 31, 1 << 32, 1 << 63];
    for left in centres.into_iter().flat_map(ranges) {
        for right in centres.into_iter().flat_map(ranges) {
            Release::ALL.iter().for_each(|&release| check_operations(&left, &right, &Target::of(release)));
        }
    }
}
