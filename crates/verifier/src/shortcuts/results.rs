//! What operations have made of their operands, whichever instruction asked.
//!
//! Deducing bounds is the dearest part of arithmetic, and programs do the same things to the same
//! few abstract values over and over.

use super::Audit;
use crate::domain::Bounds;
use crate::eval::{Cast, Operation, REFUSED, Results};
use crate::lists::Lookup;
use crate::state::{Pool, ValueId};
use crate::target::Target;

#[derive(Clone, Copy)]
#[repr(align(32))]
struct Entry {
    /// The operation's number.
    operation: u32,
    operands: [ValueId; 2],
    results: Results,
}

const EMPTY: Entry =
    Entry { operation: u32::MAX, operands: [ValueId::NONE; 2], results: [ValueId::NOT_INIT; 4] };
const SMALLEST: usize = 16;
const LARGEST: usize = 1 << 12;

/// A table in which a new entry replaces whatever was in its place. It grows as it is used.
pub(crate) struct Evaluator {
    entries: Vec<Entry>,
    /// What takes a hash to a place. It follows from the length, and is kept because each lookup needs it.
    shift: u32,
    stored: usize,
}

impl Evaluator {
    /// For a program of so many instructions.
    pub fn new(len: usize) -> Evaluator {
        let places = (len / 2).next_power_of_two().clamp(SMALLEST, LARGEST / 4);
        Evaluator { entries: vec![EMPTY; places], shift: u32::BITS - places.ilog2(), stored: 0 }
    }

    /// The results, if the operands are constants or have been seen before.
    #[inline(always)]
    pub fn recall(&self, operation: Operation, operands: [ValueId; 2], values: &mut Pool) -> Option<Results> {
        if let Some(number) = fold(operation, operands, values) {
            return Some([values.constant(number); 4]);
        }
        let entry = self.entries.get(self.place(operation.number(), operands))?;
        (entry.operation == operation.number() && entry.operands == operands).then_some(entry.results)
    }

    /// Works the results out, and keeps them.
    #[inline(always)]
    pub fn learn(
        &mut self,
        operation: Operation,
        operands: [ValueId; 2],
        values: &mut Pool,
        target: &Target,
    ) -> Results {
        let results = operation.apply(operands, values, target);
        self.stored += 1;
        if self.stored > self.entries.len() / 2 && self.entries.len() < LARGEST {
            self.grow();
        }
        self.insert(Entry { operation: operation.number(), operands, results });
        results
    }

    /// Works the results out in any case, and compares them with those that are known.
    #[cold]
    pub fn audit(
        &mut self,
        operation: Operation,
        operands: [ValueId; 2],
        values: &mut Pool,
        target: &Target,
        audit: &mut Audit,
    ) -> Results {
        let Some(known) = self.recall(operation, operands, values) else {
            return self.learn(operation, operands, values, target);
        };
        let found = operation.apply(operands, values, target);
        let is_same = |(ours, theirs)| {
            ours == theirs || ours != REFUSED && theirs != REFUSED && values[ours] == values[theirs]
        };
        let agree = found.into_iter().zip(known).all(is_same);
        audit.expect(agree, format_args!("a known result of {operation:?} differs"));
        known
    }

    pub fn forget(&mut self) {
        self.entries.fill(EMPTY);
    }

    #[inline(always)]
    fn place(&self, operation: u32, [left, right]: [ValueId; 2]) -> usize {
        let key = left.to_bits() ^ (right.to_bits() ^ operation).rotate_left(14);
        (key.wrapping_mul(0x9e37_79b9) >> self.shift) as usize
    }

    #[inline(always)]
    fn insert(&mut self, entry: Entry) {
        let place = self.place(entry.operation, entry.operands);
        *self.entries.item_mut(place) = entry;
    }

    #[cold]
    fn grow(&mut self) {
        let larger = vec![EMPTY; 4 * self.entries.len()];
        self.shift -= 2;
        for entry in std::mem::replace(&mut self.entries, larger) {
            if entry.operation != EMPTY.operation {
                self.insert(entry);
            }
        }
    }
}

/// Constants need no bounds deduced, and are too many to keep.
#[inline(always)]
fn fold(operation: Operation, [left, right]: [ValueId; 2], values: &Pool) -> Option<u64> {
    let number = |operand| values.number(operand);
    match operation {
        _ if !left.is_constant() => None,
        Operation::Arithmetic(width, op) if right.is_constant() => {
            Bounds::fold(number(left), op, width, number(right))
        }
        Operation::Cast(Cast::ZeroExtend) => Some(u64::from(number(left) as u32)),
        Operation::Cast(Cast::Truncate(size)) => Some(number(left) & u64::MAX >> (64 - size.bits())),
        _ => None,
    }
}
