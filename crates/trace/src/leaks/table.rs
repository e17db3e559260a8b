//! Reading the table of blocks that the programs keep.

use std::collections::BTreeMap;
use std::ops::Range;

use bpfv_trampoline::StackId;

use super::{BLOCKS, MORE_BLOCKS, flags, parse};
use crate::program::Machine;

/// A block that has not been freed.
pub(super) struct Block {
    pub range: Range<usize>,
    /// `None` for a library's block that the program's own allocator holds, and lists its parts of.
    pub stack: Option<StackId>,
}

#[derive(Default)]
pub(super) struct Table {
    pub live: Vec<Block>,
    /// The last block at each address that has been freed.
    pub freed: Vec<Range<usize>>,
}

impl Table {
    /// The blocks at `resizing` are in the middle of `realloc`, and count as live.
    ///
    /// Where the program's own allocator wraps a library's, each block has an entry in both layers. The library's
    /// says whether it was freed, since that may have been done past the wrapper.
    pub fn read(machine: &Machine, resizing: &[usize]) -> Self {
        let (mut table, mut backing, mut carved) = (Self::default(), Vec::new(), BTreeMap::new());
        let blocks: Vec<_> =
            [BLOCKS, MORE_BLOCKS].iter().filter_map(|name| machine.runtime.map(name)).collect();
        for (key, entry) in blocks.iter().flat_map(|map| map.entries()) {
            let Some((size, flags, [allocated, freed])) = parse(&entry) else { continue };
            let key = key.first_chunk().map_or(0, |key| usize::from_ne_bytes(*key));
            let start = key.min(!key);
            let range = start..start.saturating_add(size as usize);
            match flags {
                _ if freed != StackId(0) && !resizing.contains(&start) => table.freed.push(range),
                0 => table.live.push(Block { range, stack: Some(allocated) }),
                flags::BACKING => backing.push(range),
                flags::CARVED => _ = carved.insert(start, Block { range, stack: Some(allocated) }),
                _ => {}
            }
        }
        for range in backing {
            let part = carved.range(range.start..=range.end).next().map(|(&start, _)| start);
            table.live.extend(part.and_then(|start| carved.remove(&start)));
            table.live.push(Block { range, stack: None });
        }
        table
    }
}
