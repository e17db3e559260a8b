//! Stack traces as paths in one tree, outermost frame first, without a lock.
//!
//! A thread's next trace mostly follows the path of its last. So storing it starts from where the two part, where a
//! hash table of whole traces would miss the cache twice, and a trace takes room only for the frames that are new.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use bpfv_trampoline::Fold;

use super::MAX_FRAMES;
use crate::Error;
use crate::shared::{Block, Memory};

/// A node's position. As a link, the root's means none.
type NodeIdx = u32;
const ROOT: NodeIdx = 0;

/// A frame's address; its parent and one child; and two siblings. The children of a node are a digital search tree.
type Node = [AtomicU64; 3];

pub(super) struct Tree {
    /// How many nodes have been added.
    used: Block,
    nodes: Block,
    /// Tells it from the trees that this process has had before, whose nodes a thread may still remember.
    serial: u64,
}

/// Half of a word, which is set only once.
#[derive(Clone, Copy)]
struct Link<'a> {
    word: &'a AtomicU64,
    shift: u32,
}

impl Link<'_> {
    fn in_word(self, word: u64) -> NodeIdx {
        (word >> self.shift) as NodeIdx
    }

    /// Where it leads. If that is nowhere, it first gets a `new` node, unless another thread is quicker.
    fn get_or(self, new: impl FnOnce() -> Option<NodeIdx>) -> Option<NodeIdx> {
        let known = self.in_word(self.word.load(Acquire));
        if known != ROOT {
            return Some(known);
        }
        let new = new()?;
        let set = |word| (self.in_word(word) == ROOT).then_some(word | u64::from(new) << self.shift);
        Some(self.word.fetch_update(AcqRel, Acquire, set).map_or_else(|word| self.in_word(word), |_| new))
    }
}

fn parent([_, family, _]: &Node) -> NodeIdx {
    family.load(Relaxed) as NodeIdx
}

impl Tree {
    pub fn new(memory: &mut Memory, words: usize) -> Result<Self, Error> {
        static TREES: AtomicU64 = AtomicU64::new(0);
        Ok(Self { used: memory.block(1)?, nodes: memory.block(words)?, serial: TREES.fetch_add(1, Relaxed) })
    }

    #[inline]
    fn nodes(&self) -> &[Node] {
        self.nodes.as_chunks().0
    }

    /// The node of `frames`, of which the innermost is the first. `None` if there is no room.
    #[inline]
    pub fn store(&self, last: Option<&mut Fold>, frames: &[u64]) -> Option<NodeIdx> {
        let step = |caller, address| self.child(caller, address);
        match last {
            Some(last) => last.run(self.serial, frames, step),
            None => frames.iter().copied().try_rfold(ROOT, step),
        }
    }

    #[inline(always)]
    fn child(&self, caller: NodeIdx, address: u64) -> Option<NodeIdx> {
        let (mut link, mut added) = (Link { word: &self.nodes().get(caller as usize)?[1], shift: 32 }, None);
        // No two addresses have the same turns.
        let turns = address.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        for bit in (0..u64::BITS).rev() {
            let child = link.get_or(|| {
                added = added.or_else(|| self.add(caller, address));
                added
            })?;
            let [found, _, siblings] = self.nodes().get(child as usize)?;
            if found.load(Relaxed) == address {
                return Some(child);
            }
            link = Link { word: siblings, shift: 32 * (turns >> bit & 1) as u32 };
        }
        None
    }

    #[cold]
    fn add(&self, caller: NodeIdx, address: u64) -> Option<NodeIdx> {
        let next = |used: u64| used.checked_add(1).filter(|&next| next < self.nodes().len() as u64);
        let index = self.used[0].fetch_update(Relaxed, Relaxed, next).ok()? + 1;
        let [own_address, family, _] = &self.nodes()[index as usize];
        own_address.store(address, Relaxed);
        family.store(caller.into(), Relaxed);
        Some(index as NodeIdx)
    }

    /// The frames that lead to a node, innermost first.
    pub fn frames(&self, node: NodeIdx) -> Vec<u64> {
        let get = |index: NodeIdx| self.nodes().get(index as usize).filter(|_| index != ROOT);
        let path = std::iter::successors(get(node), |node| get(parent(node)));
        path.take(MAX_FRAMES).map(|[address, ..]| address.load(Relaxed)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_agree_on_every_node_and_read_the_frames_back() {
        let tree = Tree::new(&mut Memory::private(), 1 << 16).unwrap();
        let traces: Vec<_> =
            (0..5000).map(|n| [n, n % 70, n % 3, 9][..1 + n as usize % 4].to_vec()).collect();
        let store_all = || {
            let mut last = Fold::EMPTY;
            traces.iter().map(|trace| tree.store(Some(&mut last), trace).unwrap()).collect::<Vec<_>>()
        };
        let [a, b, c] =
            std::thread::scope(|scope| [(); 3].map(|()| scope.spawn(store_all)).map(|it| it.join().unwrap()));
        assert!(a == b && b == c);
        assert!(traces.iter().map(|trace| tree.store(None, trace).unwrap()).eq(b));
        assert!(a.into_iter().map(|node| tree.frames(node)).eq(traces));
    }

    #[test]
    fn a_full_tree_keeps_what_it_has() {
        let (tree, mut last) = (Tree::new(&mut Memory::private(), 12).unwrap(), Fold::EMPTY);
        let nodes =
            [&[1, 2][..], &[3, 2], &[4, 2], &[1, 2], &[2]].map(|trace| tree.store(Some(&mut last), trace));
        assert_eq!(nodes, [Some(2), Some(3), None, Some(2), Some(1)]);
    }

    #[test]
    fn a_later_tree_takes_no_node_from_an_earlier_one() {
        let mut last = Fold::EMPTY;
        for _ in 0..2 {
            let tree = Tree::new(&mut Memory::private(), 64).unwrap();
            assert_eq!(tree.frames(tree.store(Some(&mut last), &[1, 2]).unwrap()), [1, 2]);
        }
    }
}
