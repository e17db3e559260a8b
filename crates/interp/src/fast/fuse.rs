//! Makes one step of two or three. Except in [`into_copy`], every register ends as it would have.

use super::decode::Decoded;
use super::handlers::Kind::{self, *};
use super::step::{Operands, Slot};

const LOW_HALF: u64 = u32::MAX as u64;

/// Adds a step to the stretch that starts at `entry`, and is entered only there.
pub(super) fn push(steps: &mut Vec<Decoded>, entry: usize, step: Decoded) {
    steps.push(step);
    reorder_last_steps(&mut steps[entry..]);
    while let Some((count, fused)) = last_steps(&steps[entry..]) {
        steps.truncate(steps.len() - count);
        steps.push(fused);
    }
}

/// One step for a result and a copy of it, where nothing else reads that result.
pub(super) fn into_copy((kind, first): Decoded, (copy_kind, copy): Decoded) -> Option<Decoded> {
    let is_copy = copy_kind == AddImm && copy.imm == 0 && copy.a == first.dst;
    (is_copy && masks_result(kind))
        .then_some((kind, Operands { dst: copy.dst, mask: first.mask & copy.mask, ..first }))
}

fn masks_result(kind: Kind) -> bool {
    matches!(kind, AddImm | MulImm | Rotate | ArshImm | Add | Sub | Mul | And | Or | Xor | Field8)
}

/// How many steps at the end of a stretch can be replaced, and by what.
fn last_steps(stretch: &[Decoded]) -> Option<(usize, Decoded)> {
    let &[first, second] = stretch.last_chunk()?;
    let pair = onto_one_register(first, second).or_else(|| before_leaving(first, second));
    pair.map(|fused| (2, fused)).or_else(|| Some((3, increase(*stretch.last_chunk()?)?)))
}

/// A round of a loop often ends with a count, a copy of a result and a comparison. With the first two exchanged, the
/// copy finds its operand held, and the count joins the comparison.
fn reorder_last_steps(stretch: &mut [Decoded]) {
    if let Some([(AddImm, count), (AddImm, copy), (JumpInRange, _)]) = stretch.last_chunk_mut()
        && copy.imm == 0
        && ![copy.a, copy.dst].contains(&count.dst)
        && copy.dst != count.a
    {
        std::mem::swap(count, copy);
    }
}

/// Where the second step overwrites the result of the first, which is its operand.
fn onto_one_register((first_kind, first): Decoded, (kind, second): Decoded) -> Option<Decoded> {
    let temporary = first.dst;
    if second.dst != temporary || second.a != temporary || temporary == Slot::ZERO || kind == AddAndJump {
        return None;
    }
    let (is_wide, is_move) = (first.mask == u64::MAX, first_kind == AddImm && first.imm == 0);
    let is_plain_load = matches!(kind, Load8 | Load16 | Load32 | Load64) && second.b == Slot::ZERO;
    let addend = || i32::try_from(first.imm as i64).ok()?.checked_add(second.off);
    let from_first = Operands { a: first.a, ..second };
    let rotated = || Operands { mask: first.mask.rotate_right(second.off as u32) & second.mask, ..first };
    match (first_kind, kind) {
        _ if is_move && (is_wide || first.mask == LOW_HALF && reads_low_half(kind, second)) => {
            Some((kind, Operands { b: if second.b == temporary { first.a } else { second.b }, ..from_first }))
        }
        (Add, _) if is_wide && is_plain_load => {
            Some((kind, Operands { b: first.b, off: first.off.checked_add(second.off)?, ..from_first }))
        }
        (AddImm, _) if is_wide && (is_plain_load || kind == Add && second.b != temporary) => {
            Some((kind, Operands { off: addend()?, ..from_first }))
        }
        (Rotate, Rotate) => Some((kind, Operands { off: (first.off + second.off) % 64, ..rotated() })),
        (Load8 | Field8, Rotate) => {
            Some((Field8, Operands { imm: (first.imm + second.off as u64) % 64, ..rotated() }))
        }
        (_, Rotate) if second.off == 0 && masks_result(first_kind) => Some((first_kind, rotated())),
        // A shift left, and back again with the sign.
        (Rotate, ArshImm) => {
            let factor = second.imm << ((64 - first.off) % 64);
            (first.mask.wrapping_mul(second.imm) == factor.wrapping_neg())
                .then_some((kind, Operands { imm: factor, ..from_first }))
        }
        _ => None,
    }
}

/// Only a step that ignores the upper half of its operands can do without a narrowing move.
fn reads_low_half(kind: Kind, operands: Operands) -> bool {
    match kind {
        Rotate => operands.mask.rotate_left(operands.off as u32) <= LOW_HALF,
        ArshImm => operands.imm.trailing_zeros() >= 32,
        Swap => operands.imm >= 32,

        _ => operands.mask <= LOW_HALF,
    }
}

/// An addition, a move or a constant before an exit or a comparison with a constant.
fn before_leaving((first_kind, first): Decoded, (kind, second): Decoded) -> Option<Decoded> {
    match (first_kind, kind) {
        (AddImm, Exit) if first.mask == u64::MAX && second.a == first.dst => {
            Some((Exit, Operands { a: first.a, imm: first.imm.wrapping_add(second.imm), ..second }))
        }
        (AddImm, JumpInRange) => Some((
            AddAndJump,
            Operands { dst: first.dst, a: first.a, b: second.a, lead: (first.imm, first.mask), ..second },
        )),
        _ => None,
    }
}

/// A load, an addition and a store back to the same place.
fn increase([(load_kind, load), (add_kind, add), (store_kind, store)]: [Decoded; 3]) -> Option<Decoded> {
    let kind = match (load_kind, add_kind, store_kind) {
        (Load32, AddImm | Add, Store32) if add.mask & LOW_HALF == LOW_HALF => Increase32,
        (Load64, AddImm | Add, Store64) if add.mask == u64::MAX => Increase64,
        _ => return None,
    };
    let value = load.dst;
    let is_one_place = (load.a, load.b, load.off) == (store.a, Slot::ZERO, store.off) && load.a != value;
    let is_one_value = [add.dst, add.a, store.b] == [value; 3] && add.b != value && add.off == 0;
    (is_one_place && is_one_value).then_some((kind, Operands { a: load.a, off: load.off, ..add }))
}
