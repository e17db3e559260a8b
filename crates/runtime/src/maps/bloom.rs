//! Bloom filters, sized as the kernel sizes them.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::hash;
use crate::pages::{Allocator, Block};
use crate::span::Span;

const DEFAULT_HASHES: u32 = 5;
const MAX_HASHES: u64 = 15;

pub(crate) struct Bloom {
    bits: Block,
    mask: u32,
    hashes: u32,
}

impl Bloom {
    pub fn new(memory: &mut Allocator, entries: u32, extra: u64) -> Result<Self, String> {
        let hashes = match extra {
            0 => DEFAULT_HASHES,
            1..=MAX_HASHES => extra as u32,
            _ => return Err(format!("it has more than {MAX_HASHES} hash functions")),
        };
        // 7/5 stands for 1/ln 2, which makes false positives rarest.
        let bits = (u64::from(entries) * u64::from(hashes) / 5 * 7).clamp(64, 1 << 32).next_power_of_two();
        Ok(Self { bits: memory.block(bits / 64, 8)?, mask: (bits - 1) as u32, hashes })
    }

    fn bits_of(&self, value: Span<'_>) -> impl Iterator<Item = (&AtomicU64, u64)> {
        let bits = (0..self.hashes).map(move |seed| hash::bytes(value, seed) & self.mask);
        bits.map(|bit| (self.bits.atomic_u64(bit as usize / 64 * 8), 1 << (bit % 64)))
    }

    pub fn insert(&self, value: Span<'_>) {
        for (word, bit) in self.bits_of(value) {
            word.fetch_or(bit, Relaxed);
        }
    }

    pub fn may_contain(&self, value: Span<'_>) -> bool {
        self.bits_of(value).all(|(word, bit)| word.load(Relaxed) & bit != 0)
    }
}
