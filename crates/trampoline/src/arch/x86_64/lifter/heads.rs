//! A hash table that numbers the heads of instructions in the order in which they are learnt, and has their patterns.
//!
//! The common ones come first, so they lie at the front of their buckets.

use super::Pattern;
use crate::survey::role::Role;

const BUCKETS: usize = 1 << 16;

/// It is one cache line, so listing an instruction fetches its pattern.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Head {
    key: u64,
    /// The next in its bucket, or zero.
    next: u16,
    role: Role,
    pattern: Pattern,
}

const _: () = assert!(size_of::<Head>() == 64);
const NONE: Head = Head { key: 0, next: 0, role: Role::empty(), pattern: Pattern::DECODED };

/// The number zero stands for none.
#[derive(Default)]
pub(super) struct Heads {
    buckets: Vec<u16>,
    all: Vec<Head>,
}

/// The same, in a form that stays in registers.
#[derive(Clone, Copy)]
pub(super) struct View<'a> {
    buckets: &'a [u16; BUCKETS],
    all: &'a [Head],
}

#[inline(always)]
fn bucket(key: u64) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2())) as usize
}

impl Heads {
    /// `None` while it is empty.
    pub fn view(&self) -> Option<View<'_>> {
        Some(View { buckets: self.buckets.first_chunk()?, all: &self.all })
    }

    /// [`Pattern::DECODED`] if no head has that number.
    #[inline(always)]
    pub fn pattern(&self, number: u32) -> &Pattern {
        &self.all.get(number as usize).unwrap_or(&NONE).pattern
    }

    /// Data among the code may fill it.
    pub fn is_full(&self) -> bool {
        self.all.len() > u16::MAX.into()
    }

    /// Gives `key` the next number, from one on. It must be new, and the table not full.
    pub fn add(&mut self, key: u64, role: Role, pattern: Pattern) {
        if self.all.is_empty() {
            (self.buckets, self.all) = (vec![0; BUCKETS], vec![NONE]);
        }
        let (number, mut link) = (self.all.len() as u16, &mut self.buckets[bucket(key)]);
        while let last @ 1.. = usize::from(*link) {
            link = &mut self.all[last].next;
        }
        *link = number;
        self.all.push(Head { key, next: 0, role, pattern });
    }
}

impl View<'_> {
    /// The number of `key`, which is not zero, and the role of its instructions.
    #[inline(always)]
    pub fn find(self, key: u64) -> Option<(u32, Role)> {
        let mut number = self.buckets[bucket(key)];
        loop {
            let head = self.all.get(usize::from(number))?;
            if head.key == key {
                return Some((number.into(), head.role));
            }
            number = Some(head.next).filter(|&next| next != 0)?;
        }
    }
}
