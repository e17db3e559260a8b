//! Finds a program's loops and how they nest. The order of the code says little: compilers move blocks.

use bpfv_isa::{Insn, InsnIdx, Op};

use crate::program::{Analysis, InsnFlags};

/// Loops that nest deeper than this count as part of the one around them.
pub(super) const DEEPEST: usize = 16;

/// A loop of the compiled code, with the work done in it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Loop {
    /// The instruction that each round starts with.
    pub head: InsnIdx,
    /// The instruction that decides on another round, which is usually on the line of the `for`.
    pub control: InsnIdx,
    /// Whether it runs on an iterator or `may_goto`, and so is done once a round changes nothing.
    pub can_converge: bool,
    /// How many times a path came to its head from outside.
    pub entries: u32,
    /// How many times a path came to its head at all.
    pub rounds: u32,
    /// The instructions processed in it, with those of inner loops and of the functions that it calls.
    pub insns: u32,
    /// The states saved there.
    pub states: u32,
    pub(super) outer: Option<usize>,
}

/// The loops in the order of their heads, and the innermost one around each instruction.
#[derive(Clone, Debug, Default)]
pub(super) struct Nest {
    pub loops: Vec<Loop>,
    pub innermost: Vec<Option<usize>>,
}

/// The loops around an instruction, from the inside out.
pub(super) fn around(
    loops: &[Loop],
    innermost: &[Option<usize>],
    at: InsnIdx,
) -> impl Iterator<Item = usize> {
    let first = innermost.get(at.index()).copied().flatten();
    std::iter::successors(first, |&index| loops[index].outer).take(DEEPEST)
}

fn successors(insns: &[Insn], at: usize) -> impl Iterator<Item = usize> {
    let (next, target) = (at + insns[at].slots(), InsnIdx::new(at).target(insns[at].jump_offset()).index());
    let both = match Op::decode(&insns[at..]) {
        Ok(Op::Exit) => [None, None],
        Ok(Op::Jump { .. } | Op::JumpLong { .. }) => [Some(target), None],
        Ok(Op::Branch { .. } | Op::MayGoto { .. }) => [Some(next), Some(target)],
        _ => [Some(next), None],
    };
    both.into_iter().flatten().filter(|&successor| successor < insns.len())
}

/// A depth-first search of every function.
struct Tree {
    preorder: Vec<usize>,
    /// For each instruction, the positions in `preorder` of itself and its descendants.
    spans: Vec<std::ops::Range<usize>>,
    predecessors: Vec<Vec<usize>>,
}

impl Tree {
    fn new(insns: &[Insn], roots: impl Iterator<Item = usize>) -> Tree {
        let (mut spans, mut predecessors) = (vec![0..0; insns.len()], vec![Vec::new(); insns.len()]);
        let mut preorder = Vec::new();
        let mut stack: Vec<(usize, bool)> = roots.map(|root| (root, false)).collect();
        while let Some((at, is_leaving)) = stack.pop() {
            if is_leaving {
                spans[at].end = preorder.len();
            } else if spans[at].is_empty() {
                spans[at] = preorder.len()..usize::MAX;
                preorder.push(at);
                stack.push((at, true));
                for successor in successors(insns, at) {
                    predecessors[successor].push(at);
                    stack.push((successor, false));
                }
            }
        }
        Tree { preorder, spans, predecessors }
    }

    fn is_below(&self, at: usize, ancestor: usize) -> bool {
        self.spans[ancestor].contains(&self.spans[at].start)
    }

    /// The instructions that jump back to `head`.
    fn latches(&self, head: usize) -> impl Iterator<Item = usize> {
        self.predecessors[head].iter().copied().filter(move |&from| self.is_below(from, head))
    }

    /// For each instruction, the head of the innermost loop that holds it and does not start with it.
    /// Inner loops are found first, and each is then collapsed into its head.
    fn heads(&self) -> Vec<Option<usize>> {
        let mut heads = vec![None; self.spans.len()];
        let mut collapsed: Vec<usize> = (0..self.spans.len()).collect();
        for &head in self.preorder.iter().rev() {
            let mut pending: Vec<usize> = self.latches(head).collect();
            while let Some(mut at) = pending.pop() {
                while collapsed[at] != at {
                    collapsed[at] = collapsed[collapsed[at]];
                    at = collapsed[at];
                }
                if at != head && self.is_below(at, head) {
                    (heads[at], collapsed[at]) = (Some(head), head);
                    pending.extend(&self.predecessors[at]);
                }
            }
        }
        heads
    }
}

impl Nest {
    pub fn of(insns: &[Insn], analysis: &Analysis<'_>) -> Nest {
        let tree = Tree::new(insns, analysis.subprogs.iter().map(|(_, function)| function.start.index()));
        let heads = tree.heads();
        let latched = |head| Some((head, tree.latches(head).max()?));
        let found: Vec<(usize, usize)> = (0..insns.len()).filter_map(latched).collect();
        let index_of = |head: usize| found.binary_search_by_key(&head, |it| it.0).ok();
        let loops = found.iter().map(|&(head, latch)| Loop {
            head: InsnIdx::new(head),
            control: InsnIdx::new(latch),
            can_converge: false,
            entries: 0,
            rounds: 0,
            insns: 0,
            states: 0,
            outer: heads[head].and_then(index_of),
        });
        let innermost = (0..insns.len()).map(|at| index_of(at).or_else(|| index_of(heads[at]?))).collect();
        let mut nest = Nest { loops: loops.collect(), innermost };
        nest.find_controls(insns, analysis, &tree);
        nest
    }

    /// Prefers an iterator's call, and else the test to leave that a round comes to last.
    fn find_controls(&mut self, insns: &[Insn], analysis: &Analysis<'_>, tree: &Tree) {
        for &at in &tree.preorder {
            let Some(index) = self.innermost[at].filter(|&index| !self.loops[index].can_converge) else {
                continue;
            };
            let converges = analysis.flags[at].contains(InsnFlags::ITER_NEXT) || insns[at].is_may_goto();
            if converges || successors(insns, at).any(|next| !self.holds(index, InsnIdx::new(next))) {
                (self.loops[index].control, self.loops[index].can_converge) = (InsnIdx::new(at), converges);
            }
        }
    }

    pub fn holds(&self, index: usize, at: InsnIdx) -> bool {
        around(&self.loops, &self.innermost, at).any(|around| around == index)
    }
}
