//! The leak finder: BPF programs on the allocators, their maps, and the report that is read from those.

mod allocator;
mod hooks;
mod roots;
mod scan;
mod suppressions;
mod table;

use std::collections::HashMap;

use bpfv_abi::{MapDef, MapType};
use bpfv_trampoline::StackId;
use serde::{Deserialize, Serialize};

use crate::program::{Machine, Setup};
use crate::stacks::Collector;
use crate::symbols::Scope;
use crate::{Error, Frame};
pub(crate) use hooks::{Finder, attach, record_calls};
use roots::Allocators;
pub(crate) use roots::Standstill;
use scan::Scan;
pub use suppressions::Suppressions;
use table::{Block, Table};

const BLOCKS: &str = "blocks";
const MORE_BLOCKS: &str = "more_blocks";
const DOUBLE_FREES: &str = "double_frees";
const OVERFLOW: &str = "overflow";
const STACKS: &str = "stacks";
/// The programs' maps, in order.
const MAP_NAMES: [&str; 5] = [BLOCKS, MORE_BLOCKS, DOUBLE_FREES, OVERFLOW, STACKS];

/// How many distinct addresses there is room for, unless memory is limited, and the words that each takes.
const DEFAULT_BLOCKS: usize = 1 << 22;
const BLOCK_WORDS: usize = 8;
/// How many of them go to the first map. In one that is large and nearly empty, each would have a page to itself.
const FIRST_BLOCKS: u32 = 1 << 15;

/// What the top byte of a block's size says.
mod flags {
    pub const SHIFT: u8 = 56;
    /// The program's own allocator took it from a library's.
    pub const BACKING: u8 = 1;
    /// The program's own allocator gave it out, in the call in which it took a backing block.
    pub const CARVED: u8 = 2;
    /// It is in use, but its size and its stack are not known.
    pub const UNKNOWN: u8 = 4;
}

/// Whether a program could still get at a block. The worst comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum State {
    /// Nothing points to it, or only the other blocks of a cycle.
    Lost,
    /// Only lost blocks point to it.
    Indirect,
    /// Its process was not scanned: it was killed, or is still running.
    Unknown,
    /// It would be lost, but a suppression matches it or a block that leads to it.
    Suppressed,
    /// A variable, a stack or a register leads to it.
    Reachable,
}

/// The blocks of one program that have the same stack and state, before the stack is named.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Tally {
    pub stack: u32,
    pub state: State,
    pub bytes: u64,
    pub blocks: u64,
}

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
    /// Whether they are lost.
    pub state: State,
    /// The executable that they are in.
    pub program: String,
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
pub(crate) fn machine(max_blocks: Option<u32>, setup: Setup) -> Result<Machine, Error> {
    let default = || (setup.memory.share(DEFAULT_BLOCKS * BLOCK_WORDS, 2) / BLOCK_WORDS).max(1) as u32;
    let max_blocks = max_blocks.unwrap_or_else(default);
    let first_blocks = max_blocks.div_ceil(2).min(FIRST_BLOCKS);
    let maps = [
        // By address: the size, the stack that allocated it, and the stack that freed it or zero.
        MapDef::new(BLOCKS, MapType::Hash, 8, 16, first_blocks),
        MapDef::new(MORE_BLOCKS, MapType::Hash, 8, 16, (max_blocks - first_blocks).max(1)),
        MapDef::new(DOUBLE_FREES, MapType::Ringbuf, 0, 0, 1 << 20),
        // How many blocks found no room, and whether the second map is in use.
        MapDef::new(OVERFLOW, MapType::Array, 4, 16, 1),
        // Only there to be named: the ids come from the depot.
        MapDef::new(STACKS, MapType::StackTrace, 4, 8, 1),
    ];
    Machine::new(maps.into(), None, setup, true)
}

/// The size, the flags and the stack ids at the start of an entry or a report.
fn parse<const N: usize>(bytes: &[u8]) -> Option<(u64, u8, [StackId; N])> {
    let (word, rest) = bytes.split_first_chunk()?;
    let (word, stacks) = (u64::from_ne_bytes(*word), rest.as_chunks().0.first_chunk()?);
    Some((
        word % (1 << flags::SHIFT),
        (word >> flags::SHIFT) as u8,
        stacks.map(|id| StackId(u32::from_ne_bytes(id))),
    ))
}

pub(crate) fn name(stacks: &Collector, symbols: Scope<'_>, stack: u32) -> Vec<Frame> {
    symbols.stack(&stacks.frames(StackId(stack)))
}

/// Reads a record of the ring buffer.
pub(crate) fn double_free(stacks: &Collector, symbols: Scope<'_>, record: &[u8]) -> Option<DoubleFree> {
    let (bytes, _, ids) = parse(record)?;
    let [allocated, first_free, second_free] = ids.map(|id: StackId| name(stacks, symbols, id.0));
    Some(DoubleFree { bytes, allocated, first_free, second_free })
}

fn tally(blocks: &[Block], state: impl Fn(&Block) -> State) -> Vec<Tally> {
    let mut tallies = HashMap::new();
    for (block, StackId(stack)) in blocks.iter().filter_map(|block| Some((block, block.stack?))) {
        let state = state(block);
        let tally = tallies.entry((stack, state)).or_insert(Tally { stack, state, bytes: 0, blocks: 0 });
        tally.bytes = tally.bytes.saturating_add(block.range.len() as u64);
        tally.blocks += 1;
    }
    tallies.into_values().collect()
}

/// What a process that cannot be scanned has not freed.
pub(crate) fn unscanned(machine: &Machine) -> Vec<Tally> {
    tally(&Table::read(machine, &[]).live, |_| State::Unknown)
}

impl Finder {
    /// What this process has not freed, and what of that it has lost. It has had blocks before if it `was_late`.
    pub fn scan(
        &self,
        machine: &Machine,
        (standstill, was_late): (&Standstill<'_>, bool),
        suppressions: &Suppressions,
        symbols: Scope<'_>,
    ) -> Vec<Tally> {
        let resizing = self.resizing();
        let table = Table::read(machine, &resizing);
        let allocators = Allocators {
            are_all_tracked: !was_late && untracked(machine) == 0,
            is_only_glibc: self.is_only_glibc,
        };
        let mut scan = Scan::new(&table.live);
        scan.mark(
            standstill.registers.iter().map(|&word| word as usize).chain(resizing).collect(),
            State::Reachable,
        );
        for (root, is_heap) in roots::find(&table, standstill, &allocators) {
            let is_glibcs = is_heap || self.glibc.contains(&root.start);
            scan.mark_from(root, is_glibcs);
        }
        if !suppressions.is_empty() {
            let (matches, mut known) = (suppressions.matcher(), HashMap::new());
            let stack_matches = |stack| {
                let addresses = machine.surroundings.stacks.frames(stack);
                let mut files = addresses.iter().filter_map(|&address| symbols.file(address)?.to_str());
                let names =
                    |frame: &Frame| matches(&frame.function) || frame.file.as_deref().is_some_and(&matches);
                files.any(&matches) || symbols.stack(&addresses).iter().any(names)
            };
            let unreached = table.live.iter().filter(|block| scan.state(block.range.start).is_none());
            let is_suppressed = |block: &&Block| {
                block.stack.is_some_and(|stack| *known.entry(stack).or_insert_with(|| stack_matches(stack)))
            };
            scan.mark(
                unreached.filter(is_suppressed).map(|block| block.range.start).collect(),
                State::Suppressed,
            );
        }
        scan.mark_lost();
        tally(&table.live, |block| scan.state(block.range.start).unwrap_or(State::Lost))
    }
}

/// How many allocations found no room in the table.
pub(crate) fn untracked(machine: &Machine) -> u64 {
    let count = machine.runtime.map(OVERFLOW).and_then(|map| map.lookup(&[0; 4]).ok());
    count.and_then(|count| parse::<0>(&count)).map_or(0, |(count, ..)| count)
}
