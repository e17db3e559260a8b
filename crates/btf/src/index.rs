//! A hash table from names to types, kept as plain bytes so that it can be made at build time.
//!
//! The table is a power of two of bucket heads, then one link for each type. An entry is a
//! type's position plus one, and 0 ends a chain. Chains run in the order of the types.

use crate::word;

/// A name without its CO-RE flavour: `task_struct___old` gives `task_struct`.
pub fn essential_name(name: &str) -> &str {
    let starts_flavour = |w: &[u8]| w[0] != b'_' && &w[1..4] == b"___" && w[4] != b'_';
    name.as_bytes().windows(5).rposition(starts_flavour).map_or(name, |at| &name[..=at])
}

fn bucket_count(types: usize) -> usize {
    (types / 4).next_power_of_two()
}

/// All flavours of a name share a bucket, since the hash stops at the first three underscores.
fn bucket(name: &str, buckets: usize) -> usize {
    let name = name.as_bytes();
    let stem = name.windows(3).position(|w| w == b"___").map_or(name, |at| &name[..at]);
    let hash =
        stem.iter().fold(0x811c_9dc5_u32, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193));
    (hash ^ hash >> 16) as usize & (buckets - 1)
}

/// Builds the table of `types` types, where `name_of` gives the name at each position.
pub(crate) fn build<'a>(types: usize, name_of: impl Fn(usize) -> &'a str) -> Vec<u8> {
    let buckets = bucket_count(types);
    let mut table = vec![0_u32; buckets + types];
    for position in (0..types).rev() {
        let name = name_of(position);
        if !name.is_empty() {
            table[buckets + position] =
                std::mem::replace(&mut table[bucket(name, buckets)], position as u32 + 1);
        }
    }
    table.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// The positions of the types that may be called `name` or a flavour of it, lowest first.
pub(crate) fn candidates<'a>(
    table: &'a [u8],
    types: usize,
    name: &str,
) -> impl Iterator<Item = u32> + use<'a> {
    let buckets = bucket_count(types);
    let entry = move |index: usize| word(table, index).checked_sub(1);
    std::iter::successors(entry(bucket(name, buckets)), move |&position| entry(buckets + position as usize))
}
