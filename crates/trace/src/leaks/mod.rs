//! The leak finder: two BPF programs on the allocator, their maps, and the report that is read from those.

mod hooks;

use std::collections::HashMap;

use bpfv_abi::{MapDef, MapType};
use bpfv_trampoline::StackId;

use crate::program::{Machine, Setup};
use crate::{Error, Frame, Symbols};
pub(crate) use hooks::{attach, record_calls};

/// The programs' maps, in order.
const MAP_NAMES: [&str; 4] = ["blocks", "double_frees", "untracked", "stacks"];

/// The blocks that one stack allocated and that were never freed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Leak {
    /// Their total size, as it was asked for.
    pub bytes: u64,
    /// How many there are.
    pub blocks: u64,
    /// The allocation function and its callers, innermost first; empty if the depot was full.
    pub stack: Vec<Frame>,
}

/// A block that was freed again.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct DoubleFree {
    /// Its size.
    pub bytes: u64,
    /// Where it was allocated.
    pub allocated: Vec<Frame>,
    /// Where it was freed.
    pub first_free: Vec<Frame>,
    /// Where it was freed again.
    pub second_free: Vec<Frame>,
}

/// Creates the maps, with room for `max_blocks` distinct addresses.
pub(crate) fn machine(max_blocks: u32, setup: Setup) -> Result<Machine, Error> {
    let [blocks, double_frees, untracked, stacks] = MAP_NAMES;
    let maps = [
        // By address: the size, the stack that allocated it, and the stack that freed it or zero.
        MapDef::new(blocks, MapType::Hash, 8, 16, max_blocks),
        MapDef::new(double_frees, MapType::Ringbuf, 0, 0, 1 << 20),
        MapDef::new(untracked, MapType::Array, 4, 8, 1),
        // Only there to be named: the ids come from the depot.
        MapDef::new(stacks, MapType::StackTrace, 4, 8, 1),
    ];
    Machine::new(maps.into(), None, setup, true)
}

/// The size and the stack ids at the start of an entry or a report.
fn parse<const N: usize>(bytes: &[u8]) -> Option<(u64, [StackId; N])> {
    let (size, rest) = bytes.split_first_chunk()?;
    Some((
        u64::from_ne_bytes(*size),
        rest.as_chunks().0.first_chunk()?.map(|id| StackId(u32::from_ne_bytes(id))),
    ))
}

fn name(machine: &Machine, symbols: &Symbols, stack: StackId) -> Vec<Frame> {
    symbols.stack(&machine.surroundings.stacks.depot().frames(stack).unwrap_or_default())
}

/// Reads a record of the ring buffer.
pub(crate) fn double_free(machine: &Machine, symbols: &Symbols, record: &[u8]) -> Option<DoubleFree> {
    let (bytes, stacks) = parse(record)?;
    let [allocated, first_free, second_free] = stacks.map(|stack| name(machine, symbols, stack));
    Some(DoubleFree { bytes, allocated, first_free, second_free })
}

/// What is still allocated, the most bytes first.
pub(crate) fn leaks(machine: &Machine, symbols: &Symbols) -> Vec<Leak> {
    fn add<K: std::hash::Hash + Eq>(
        totals: &mut HashMap<K, (u64, u64)>,
        key: K,
        (bytes, blocks): (u64, u64),
    ) {
        let total = totals.entry(key).or_default();
        *total = (total.0.saturating_add(bytes), total.1 + blocks);
    }
    let (mut by_id, mut by_lines) = (HashMap::new(), HashMap::new());
    let blocks = machine.runtime.map(MAP_NAMES[0]);
    for (size, [allocated, freed]) in
        blocks.iter().flat_map(|map| map.entries()).filter_map(|(_, entry)| parse(&entry))
    {
        if freed.0 == 0 {
            add(&mut by_id, allocated, (size, 1));
        }
    }
    // An unrolled loop allocates from several addresses on one line.
    by_id.into_iter().for_each(|(stack, total)| add(&mut by_lines, name(machine, symbols, stack), total));
    let mut leaks: Vec<_> =
        by_lines.into_iter().map(|(stack, (bytes, blocks))| Leak { bytes, blocks, stack }).collect();
    leaks.sort_by(|a, b| (b.bytes, b.blocks, &a.stack).cmp(&(a.bytes, a.blocks, &b.stack)));
    leaks
}

/// How many allocations found no room in the table.
pub(crate) fn untracked(machine: &Machine) -> u64 {
    let count = machine.runtime.map(MAP_NAMES[2]).and_then(|map| map.lookup(&[0; 4]).ok());
    count.and_then(|count| parse::<0>(&count)).map_or(0, |(count, _)| count)
}
