//! A hash table that numbers the heads of instructions in the order in which they are learnt, and has their patterns.
//!
//! Nearly every search reads one word: the entry that was last used in a bucket lies in the table itself.

use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};

use super::Pattern;
use crate::survey::role::Role;

const BUCKETS: usize = 1 << u16::BITS;

/// A head and its shape, of which nothing is lost between the two fields.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub bucket: u16,
    /// It is not zero, and leaves room for the rest of an [`Entry`].
    pub tag: u64,
}

/// A tag, and below it a number and a role, in 16 and 8 bits. Zero stands for none.
type Entry = u64;

pub(super) struct Heads {
    buckets: Box<[Entry; BUCKETS]>,
    /// By number, the next in its bucket.
    next: Vec<Entry>,
    patterns: Vec<Pattern>,
}

impl Key {
    /// The number and the role in `entry`, if that is for this key.
    #[inline(always)]
    fn open(self, entry: Entry) -> Option<(u32, Role)> {
        let rest = entry ^ self.tag;
        (rest < 1 << 24).then_some((rest as u32 >> 8, Role::from_bits_retain(rest as u8)))
    }
}

impl Default for Heads {
    fn default() -> Self {
        // Unlike an array that is moved to the heap, its pages cost nothing until they are used.
        let buckets = vec![0; BUCKETS].try_into().expect("that is its length");
        Self { buckets, next: vec![0], patterns: vec![Pattern::DECODED] }
    }
}

impl Heads {
    /// [`Pattern::DECODED`] if no head has that number.
    #[inline(always)]
    pub fn pattern(&self, number: u32) -> &Pattern {
        self.patterns.get(number as usize).unwrap_or(&Pattern::DECODED)
    }

    /// Data among the code may fill it.
    pub fn is_full(&self) -> bool {
        self.patterns.len() > u16::MAX.into()
    }

    /// Gives `key` the next number, from one on. It must be new, and the table not full.
    pub fn add(&mut self, key: Key, role: Role, pattern: Pattern) {
        let entry = key.tag | (self.patterns.len() as u64) << 8 | u64::from(role.bits());
        self.next.push(std::mem::replace(&mut self.buckets[usize::from(key.bucket)], entry));
        self.patterns.push(pattern);
    }

    /// Moves `key` to the front of its bucket. False if it is there already, or has not been added.
    pub fn promote(&mut self, key: Key) -> bool {
        let number = |entry: Entry| usize::from((entry >> 8) as u16);
        let first = &mut self.buckets[usize::from(key.bucket)];
        let mut before = number(*first);
        while let entry @ 1.. = self.next[before] {
            if key.open(entry).is_some() {
                self.next[before] = std::mem::replace(&mut self.next[number(entry)], *first);
                *first = entry;
                return true;
            }
            before = number(entry);
        }
        false
    }

    /// What gives the number and the role of a key at the front of its bucket, and has its pattern fetched. It keeps
    /// the tables in registers.
    #[inline(always)]
    pub fn finder(&self) -> impl Fn(Key) -> Option<(u32, Role)> {
        let (buckets, patterns) = (&*self.buckets, self.patterns.as_ptr());
        move |key| {
            let (number, role) = key.open(buckets[usize::from(key.bucket)])?;
            // SAFETY: every x86_64 has SSE, and the address is only a hint.
            unsafe { _mm_prefetch(patterns.wrapping_add(number as usize).cast(), _MM_HINT_T0) };
            Some((number, role))
        }
    }
}
