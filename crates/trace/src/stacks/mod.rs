//! Collecting stack traces as addresses.

mod tree;

use std::sync::atomic::Ordering::Relaxed;

use bpfv_trampoline::{Call, Depot, Source, StackId};
use serde::{Deserialize, Serialize};

use crate::Error;
use crate::shared::{Block, Memory};
use tree::Tree;

/// The most frames of a trace that is stored.
const MAX_FRAMES: usize = bpfv_trampoline::BUFFER_FRAMES;
const DEPOT_WORDS: usize = 1 << 24;
const TREE_WORDS: usize = 1 << 23;
/// Marks the ids that are the tree's. The depot's are all lower.
const IN_TREE: u32 = 1 << 30;

/// Where stack traces are taken from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum StackSource {
    /// A shadow stack wherever one can answer, and otherwise the unwinder.
    #[default]
    Auto,
    /// Always the unwinder.
    Unwinder,
}

/// What a [`Collector`] has room for.
#[derive(Clone, Copy)]
pub(crate) enum Traces {
    None,
    /// Ones that are all in its depot, and so can have weights.
    Weighed,
    /// One for each allocation. Most go to a tree, which is faster.
    VeryMany,
}

/// Takes traces, and keeps them.
pub(crate) struct Collector {
    source: StackSource,
    /// Not zero for each of [`Source::ALL`] that has answered.
    answered: Block,
    depot: Block,
    tree: Option<Tree>,
}

impl Collector {
    pub fn new(memory: &mut Memory, source: StackSource, traces: Traces) -> Result<Self, Error> {
        let (depot, tree) = match traces {
            Traces::None => (0, None),
            Traces::Weighed => (memory.share(DEPOT_WORDS, 4), None),
            Traces::VeryMany => (memory.share(DEPOT_WORDS, 8), Some(memory.share(TREE_WORDS, 8))),
        };
        Ok(Self {
            source,
            answered: memory.block(Source::ALL.len())?,
            depot: memory.block(depot.max(16))?,
            tree: tree.map(|words| Tree::new(memory, words)).transpose()?,
        })
    }

    #[inline]
    pub fn depot(&self) -> Depot<'_> {
        Depot::new(&self.depot).expect("the block is large enough")
    }

    /// Fills `frames`, and returns how many there are.
    #[inline]
    pub fn trace(&self, call: &Call<'_>, frames: &mut [u64]) -> usize {
        let (len, source) = match self.source {
            StackSource::Auto => call.stack(frames),
            StackSource::Unwinder => {
                (call.stack_from(Source::Unwinder, frames).unwrap_or(0), Source::Unwinder)
            }
        };
        let answered = &self.answered[source as usize];
        if answered.load(Relaxed) == 0 {
            answered.store(1, Relaxed);
        }
        len
    }

    #[inline]
    pub fn store(&self, call: &Call<'_>) -> Option<StackId> {
        call.with_buffer(|frames, last| {
            let len = self.trace(call, frames);
            // A trace that is cut short begins with any frame, and would share little with the others.
            let tree = self.tree.as_ref().filter(|_| len < MAX_FRAMES);
            let node = tree.and_then(|tree| tree.store(last, &frames[..len]));
            node.map(|node| StackId(IN_TREE | node)).or_else(|| self.depot().store(&frames[..len]))
        })
    }

    /// The frames of a stored trace; none if the id is not one's.
    pub fn frames(&self, id: StackId) -> Vec<u64> {
        match &self.tree {
            Some(tree) if id.0 & IN_TREE != 0 => tree.frames(id.0 & !IN_TREE),
            _ => self.depot().frames(id).unwrap_or_default(),
        }
    }

    /// The names of the sources that have answered.
    pub fn sources(&self) -> Vec<&'static str> {
        let answered = |source: &Source| self.answered[*source as usize].load(Relaxed) != 0;
        Source::ALL.into_iter().filter(answered).map(Source::name).collect()
    }
}
