//! The control-flow graph in blocks, for the kernels that solve data flow over it before they explore.
//!
//! The kernel's nodes are instructions. It always takes those of a block in a row, so its orders carry over.

use std::ops::{BitOr, Range};

use bpfv_isa::opcode::{JA, JMP};
use bpfv_isa::{Insn, InsnIdx};

use super::cfg::successors;
use super::{InsnFlags, JumpTables, SubprogIdx, Subprogs, Survey};

/// A block's position in the program.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct BlockIdx(pub u32);

impl BlockIdx {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// Where control can go from the end of a block, within its function.
#[derive(Clone, Copy)]
enum Edges {
    None,
    One([BlockIdx; 1]),
    Two([BlockIdx; 2]),
    /// Wherever the jump tables of this function lead.
    Table(SubprogIdx),
}

pub(super) struct Graph<'a> {
    /// The program's instructions, with a plain jump in place of each branch that constants decide.
    pub insns: Vec<Insn>,
    pub subprogs: &'a Subprogs,
    /// Where each block starts, and last where the program ends.
    starts: Vec<u32>,
    /// For each instruction.
    blocks: Vec<BlockIdx>,
    edges: Vec<Edges>,
    /// For each function.
    tables: Vec<Vec<BlockIdx>>,
    /// The blocks that each function can reach, in the order in which the kernel finishes with them.
    postorders: Vec<Vec<BlockIdx>>,
}

/// What holds at the start of each block of a function that can be reached.
pub(super) struct Solution<S> {
    function: SubprogIdx,
    at_starts: Vec<Option<S>>,
}

impl<'a> Graph<'a> {
    /// A call that runs a callback is a block of its own, since it is a loop of its own.
    pub fn new(
        insns: &[Insn],
        survey: &Survey,
        flags: &[InsnFlags],
        subprogs: &'a Subprogs,
        tables: &JumpTables,
    ) -> Graph<'a> {
        let early_returns = early_returns(insns, survey, subprogs);
        let callbacks =
            survey.calls.iter().filter(|at| flags[at.index()].contains(InsnFlags::CALLS_CALLBACK));
        let mut starts_block = vec![false; insns.len() + 1];
        for &at in &survey.jumps {
            starts_block[at.target(insns[at.index()].jump_offset()).index()] = true;
        }
        let last = [&survey.jumps, &survey.exits, &survey.indirect_jumps].into_iter().flatten();
        last.for_each(|at| starts_block[at.next().index()] = true);
        let others = (subprogs.iter().flat_map(|(function, _)| tables.targets_in(function)).copied())
            .chain(subprogs.iter().map(|(_, function)| function.start))
            .chain(early_returns.iter().flat_map(|&(at, exit)| [at.next(), exit]))
            .chain(callbacks.flat_map(|&at| [at, at.next()]));
        others.for_each(|at| starts_block[at.index()] = true);

        let mut starts = Vec::with_capacity(2 * survey.jumps.len() + survey.exits.len() + 1);
        let mut blocks = vec![BlockIdx::default(); insns.len()];
        for ((block, &is_start), at) in blocks.iter_mut().zip(&starts_block).zip(0..) {
            if is_start {
                starts.push(at);
            }
            *block = BlockIdx(starts.len() as u32 - 1);
        }
        starts.push(insns.len() as u32);

        let block_of = |at: InsnIdx| blocks[at.index()];
        let edges_from = |&end: &u32| {
            let (at, insn) = (InsnIdx(end - 1), insns[end as usize - 1]);
            match successors(insn, at) {
                _ if insn.is_indirect_jump() => Edges::Table(subprogs.containing(at)),
                [Some(onward), Some(target)] => Edges::Two([onward, target].map(block_of)),
                [Some(only), None] | [None, Some(only)] => Edges::One([block_of(only)]),
                [None, None] => Edges::None,
            }
        };
        let mut edges: Vec<Edges> = starts[1..].iter().map(edges_from).collect();
        for (at, exit) in early_returns {
            edges[block_of(at).index()] = Edges::Two([at.next(), exit].map(block_of));
        }
        let targets_in = |(function, _)| tables.targets_in(function).iter().copied().map(block_of).collect();
        let tables = subprogs.iter().map(targets_in).collect();
        let mut graph =
            Graph { insns: insns.to_vec(), subprogs, starts, blocks, edges, tables, postorders: Vec::new() };
        graph.find_postorders();
        graph
    }

    pub fn block_count(&self) -> usize {
        self.edges.len()
    }

    /// For each instruction, the block that it is in.
    pub fn blocks(&self) -> &[BlockIdx] {
        &self.blocks
    }

    /// The slots of a block.
    #[inline]
    pub fn span(&self, block: BlockIdx) -> Range<usize> {
        self.starts[block.index()] as usize..self.starts[block.index() + 1] as usize
    }

    /// Its instructions. The second half of a 64-bit immediate is none.
    #[inline(always)]
    fn insns_of(&self, block: BlockIdx) -> impl DoubleEndedIterator<Item = (InsnIdx, Insn)> {
        let span = self.span(block);
        span.clone()
            .map(InsnIdx::new)
            .zip(self.insns[span].iter().copied())
            .filter(|(_, insn)| insn.code != 0)
    }

    #[inline]
    pub fn blocks_after(&self, block: BlockIdx) -> &[BlockIdx] {
        match &self.edges[block.index()] {
            Edges::None => &[],
            Edges::One(next) => next,
            Edges::Two(next) => next,
            Edges::Table(function) => &self.tables[function.index()],
        }
    }

    /// Where control can go from an instruction.
    pub fn successors(&self, at: InsnIdx) -> impl Iterator<Item = InsnIdx> {
        let (block, next) = (self.blocks[at.index()], at.index() + self.insns[at.index()].slots());
        let is_last = next >= self.span(block).end;
        let beyond = self.blocks_after(block).iter().filter(move |_| is_last);
        beyond.map(|&block| self.span(block).start).chain((!is_last).then_some(next)).map(InsnIdx::new)
    }

    /// The instructions that a function can reach, in the order in which the kernel finishes with them.
    pub fn postorder(&self, function: SubprogIdx) -> impl DoubleEndedIterator<Item = (InsnIdx, Insn)> {
        self.postorders[function.index()].iter().flat_map(|&block| self.insns_of(block).rev())
    }

    /// Replaces branches, each given with whether it is taken, by plain jumps.
    #[doc(alias = "bpf_prune_dead_branches")]
    pub fn settle(&mut self, branches: &[(InsnIdx, bool)]) {
        for &(at, is_taken) in branches {
            self.insns[at.index()] = settled(self.insns[at.index()], is_taken);
            let target = at.target(self.insns[at.index()].off.into());
            self.edges[self.blocks[at.index()].index()] = Edges::One([self.blocks[target.index()]]);
        }
        if !branches.is_empty() {
            self.find_postorders();
        }
    }

    /// The blocks of a function, by their indices.
    fn blocks_of(&self, function: SubprogIdx) -> Range<usize> {
        let code = self.subprogs[function].insns();
        self.blocks[code.start].index()..self.blocks[code.end - 1].index() + 1
    }

    /// Quirk: a block claims all its new successors before any is searched, so this is no true postorder.
    fn find_postorders(&mut self) {
        let mut is_seen = vec![false; self.block_count()];
        let mut pending = Vec::new();
        let postorders = self.subprogs.iter().map(|(function, _)| {
            let blocks = self.blocks_of(function);
            let mut order = Vec::with_capacity(blocks.len());
            is_seen[blocks.start] = true;
            pending.push((BlockIdx(blocks.start as u32), false));
            while let Some((block, is_expanded)) = pending.pop() {
                if is_expanded {
                    order.push(block);
                    continue;
                }
                pending.push((block, true));
                for &next in self.blocks_after(block) {
                    if !std::mem::replace(&mut is_seen[next.index()], true) {
                        pending.push((next, false));
                    }
                }
            }
            order
        });
        self.postorders = postorders.collect();
    }

    /// Runs a function until nothing changes. `join` says whether it changed anything.
    ///
    /// The kernel's steps and joins are not monotone, so the order of the sweeps shows in the result. It also joins
    /// after every instruction, so `step` has to join whatever it writes with what it wrote there before.
    #[inline(always)]
    pub fn solve_forwards<S: Clone>(
        &self,
        function: SubprogIdx,
        entry: S,
        mut step: impl FnMut(InsnIdx, Insn, &mut S),
        join: impl Fn(&mut S, &S) -> bool,
    ) -> Solution<S> {
        let blocks = self.blocks_of(function);
        let mut at_starts: Vec<Option<S>> = blocks.clone().map(|_| None).collect();
        let (mut is_stale, mut stale) = (vec![false; blocks.len()], 1);
        (at_starts[0], is_stale[0]) = (Some(entry), true);
        while stale > 0 {
            for &block in self.postorders[function.index()].iter().rev() {
                let offset = block.index() - blocks.start;
                if !std::mem::take(&mut is_stale[offset]) {
                    continue;
                }
                stale -= 1;
                let Some(mut state) = at_starts[offset].clone() else { continue };
                self.insns_of(block).for_each(|(at, insn)| step(at, insn, &mut state));
                for next in self.blocks_after(block).iter().map(|next| next.index() - blocks.start) {
                    let has_changed = match &mut at_starts[next] {
                        Some(known) => join(known, &state),
                        unvisited => {
                            *unvisited = Some(state.clone());
                            true
                        }
                    };
                    if has_changed && !std::mem::replace(&mut is_stale[next], true) {
                        stale += 1;
                    }
                }
            }
        }
        Solution { function, at_starts }
    }

    /// Runs a solved function once more, against its [postorder](Graph::postorder), so that `step` sees what holds in the end.
    #[inline(always)]
    pub fn replay<S>(&self, mut solution: Solution<S>, mut step: impl FnMut(InsnIdx, Insn, &mut S)) {
        let first = self.blocks_of(solution.function).start;
        for &block in self.postorders[solution.function.index()].iter().rev() {
            if let Some(state) = &mut solution.at_starts[block.index() - first] {
                self.insns_of(block).for_each(|(at, insn)| step(at, insn, state));
            }
        }
    }

    /// The least masks, by offset in a function, for which `transfer` of what follows an instruction is what precedes it.
    #[inline(always)]
    pub fn solve_backwards<M>(&self, function: SubprogIdx, transfer: impl Fn(InsnIdx, Insn, M) -> M) -> Vec<M>
    where
        M: Copy + Default + PartialEq + BitOr<Output = M>,
    {
        let (code, order) = (self.subprogs[function].insns(), &self.postorders[function.index()]);
        let (mut before, mut at_ends) = (vec![M::default(); code.len()], vec![None; order.len()]);
        let mut has_changed = true;
        while std::mem::take(&mut has_changed) {
            for (&block, at_end) in order.iter().zip(&mut at_ends) {
                let at_start = |&next: &BlockIdx| before[self.starts[next.index()] as usize - code.start];
                let mut mask = self.blocks_after(block).iter().map(at_start).fold(M::default(), M::bitor);
                if at_end.replace(mask) == Some(mask) {
                    continue;
                }
                has_changed = true;
                for (at, insn) in self.insns_of(block).rev() {
                    mask = transfer(at, insn, mask);
                    before[at.index() - code.start] = mask;
                }
            }
        }
        before
    }
}

/// Each instruction that may leave its function, with the last exit of that function, which it counts as a jump to.
fn early_returns(insns: &[Insn], survey: &Survey, subprogs: &Subprogs) -> Vec<(InsnIdx, InsnIdx)> {
    let with_exit = |at: InsnIdx| {
        let function = subprogs.containing(at);
        let last_exit = subprogs[function].share_of(&survey.exits).last().copied();
        // Quirk: in a main function without one, that is its first instruction.
        Some((at, last_exit.or((function == SubprogIdx::MAIN).then_some(InsnIdx(0)))?))
    };
    survey.tail_calls(insns).chain(survey.packet_loads.iter().copied()).filter_map(with_exit).collect()
}

/// The plain jump that stands for a branch whose outcome is known.
pub(crate) fn settled(branch: Insn, is_taken: bool) -> Insn {
    Insn::new(JMP | JA, 0, 0, if is_taken { branch.off } else { 0 }, 0)
}
