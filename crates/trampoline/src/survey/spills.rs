//! The pointers that were last stored in the frame, by offset.

use std::ops::Range;

use super::value::{Value, Values, kind};

const SPILLS: usize = 12;

/// A ring, in which a new one takes the place of the oldest.
#[derive(Clone, Copy)]
pub(super) struct Spills {
    pub values: Values<SPILLS>,
    offsets: [i32; SPILLS],
    newest: u8,
    /// The [bit](bit) of each whose value is known, and perhaps others.
    summary: u64,
}

/// Words that are 512 bytes apart share one.
#[inline(always)]
fn bit(offset: i32) -> u32 {
    (offset >> 3) as u32 % u64::BITS
}

impl Spills {
    pub const NONE: Self = Self { values: Values::UNKNOWN, offsets: [0; SPILLS], newest: 0, summary: 0 };

    /// Whether something may be known of the `words` from `offset` on, which have a bit each.
    #[inline(always)]
    pub fn may_have(&self, offset: i32, words: u8) -> bool {
        self.summary.rotate_right(bit(offset)) as u8 & words != 0
    }

    /// All are compared at once.
    #[inline(always)]
    fn position(&self, offset: i32) -> Option<usize> {
        let found = (0..SPILLS).fold(0_u32, |found, it| found | u32::from(self.offsets[it] == offset) << it);
        (found != 0).then_some(found.trailing_zeros() as usize)
    }

    #[inline(always)]
    pub fn get(&self, offset: i32) -> Value {
        let position = self.may_have(offset, 1).then(|| self.position(offset)).flatten();
        position.map_or(Value::Unknown, |position| self.values.get(position))
    }

    #[inline(always)]
    pub fn set(&mut self, offset: i32, value: Value) {
        if !matches!(value, Value::Unknown | Value::Number(_)) {
            self.keep(offset, value);
        } else if self.may_have(offset, 1) {
            self.lose(offset);
        }
    }

    fn keep(&mut self, offset: i32, value: Value) {
        let position = self.position(offset).unwrap_or_else(|| {
            self.newest = self.newest.checked_sub(1).unwrap_or(SPILLS as u8 - 1);
            self.newest.into()
        });
        self.offsets[position] = offset;
        self.values.set(position, value);
        self.summary |= 1 << bit(offset);
    }

    fn lose(&mut self, offset: i32) {
        if let Some(position) = self.position(offset) {
            self.values.kinds[position] = kind::UNKNOWN;
        }
        let all = self.values.kinds.iter().zip(&self.offsets);
        self.summary = all.fold(0, |bits, (&kind, &at)| bits | u64::from(kind != kind::UNKNOWN) << bit(at));
    }

    /// Forgets the words that lie wholly in `offsets`.
    pub fn forget(&mut self, offsets: Range<i64>) {
        for (kind, at) in self.values.kinds.iter_mut().zip(self.offsets.map(i64::from)) {
            if offsets.start <= at && at + 8 <= offsets.end {
                *kind = kind::UNKNOWN;
            }
        }
    }

    /// The callee may have moved a pointer to a buffer in the frame, as a small vector does when it grows.
    #[inline(always)]
    pub fn after_call(&mut self) {
        self.values.kinds = self.values.kinds.map(|it| if it == kind::STACK { kind::FRAME } else { it });
    }
}
