//! The registers that are live before each instruction, and the loops that instructions lie in.

use bpfv_isa::opcode::*;
use bpfv_isa::{Insn, InsnIdx, Size};

use super::calls::Callees;
use super::cfg::successors;
use super::components::Components;
use super::graph::{BlockIdx, Graph};
use super::{InsnFlags, Survey};
use crate::state::CALLER_SAVED;

const R0: u32 = 1;

/// What a program's control-flow graph says about its data and its loops.
#[derive(Clone, Debug)]
#[doc(alias = "compute_live_registers", alias = "compute_scc")]
pub(crate) struct Flow {
    live: Vec<u32>,
    /// Empty if no jump goes back.
    components: Vec<u32>,
    /// How many loops there are.
    component_count: u32,
    /// The branches that constants decide, in order, each with whether it is taken.
    decided: Vec<(InsnIdx, bool)>,
    /// The instructions, in order, whose 32-bit result is read as 64 bits. Only a log asks for them.
    pub extensions: Vec<InsnIdx>,
}

/// The registers that an instruction reads and those that it overwrites, as masks.
#[derive(Clone, Copy, Default)]
struct Usage {
    reads: u32,
    writes: u32,
}

impl Flow {
    pub(super) fn of(insns: &[Insn], survey: &Survey, flags: &[InsnFlags], callees: Callees<'_>) -> Flow {
        let mut flow = Flow {
            live: vec![0; insns.len()],
            components: Vec::new(),
            component_count: 0,
            decided: Vec::new(),
            extensions: Vec::new(),
        };
        for (index, &insn) in insns.iter().enumerate().rev() {
            flow.live[index] = flow.transfer(insn, InsnIdx::new(index), callees);
        }
        let goes_back = |&at: &InsnIdx| insns[at.index()].jump_offset() < 0;
        let back_jumps: Vec<InsnIdx> = survey.jumps.iter().copied().filter(goes_back).collect();
        if !back_jumps.is_empty() {
            flow.settle_loops(insns, survey, flags, back_jumps, callees);
            (flow.components, flow.component_count) = Components::find(
                insns.len(),
                |at| insns[at].code != 0,
                |at| Flow::successors(insns[at], InsnIdx::new(at)).map(InsnIdx::index),
                |_| false,
            );
        }
        flow
    }

    /// The same over a graph in which the `decided` branches are plain jumps.
    pub(super) fn of_graph(
        graph: &Graph<'_>,
        flags: &[InsnFlags],
        callees: Callees<'_>,
        decided: Vec<(InsnIdx, bool)>,
    ) -> Flow {
        let transfer = |_, insn: Insn, after: u32| {
            let usage = usage(insn, callees);
            after & !usage.writes | usage.reads
        };
        let mut live = Vec::with_capacity(graph.insns.len());
        graph
            .subprogs
            .iter()
            .for_each(|(function, _)| live.extend(graph.solve_backwards(function, transfer)));
        let block = |index: usize| BlockIdx(index as u32);
        let after = |index| graph.blocks_after(block(index)).iter().map(|next| next.index());
        let runs_callback = |index| flags[graph.span(block(index)).start].contains(InsnFlags::CALLS_CALLBACK);
        let (mut components, mut component_count) = (Vec::new(), 0);
        if (0..graph.block_count())
            .any(|index| runs_callback(index) || after(index).any(|next| next <= index))
        {
            let (of_blocks, count) = Components::find(graph.block_count(), |_| true, after, runs_callback);
            let of_insn =
                |(block, insn): (&BlockIdx, &Insn)| if insn.code == 0 { 0 } else { of_blocks[block.index()] };
            (components, component_count) =
                (graph.blocks().iter().zip(&graph.insns).map(of_insn).collect(), count);
        }
        Flow { live, components, component_count, decided, extensions: Vec::new() }
    }

    #[doc(alias = "zext_dst")]
    pub(super) fn find_extensions(&mut self, graph: &Graph<'_>, callees: Callees<'_>) {
        let transfer = |_, insn: Insn, after: u32| {
            let usage = usage(insn, callees);
            after & !usage.writes | usage.reads & !narrow_reads(insn)
        };
        let upper: Vec<u32> = graph
            .subprogs
            .iter()
            .flat_map(|(function, _)| graph.solve_backwards(function, transfer))
            .collect();
        let is_extended = |&at: &InsnIdx| {
            let after = graph.successors(at).fold(0, |after, next| after | upper[next.index()]);
            narrow_result(graph.insns[at.index()]).is_some_and(|reg| after >> reg & 1 == 1)
        };
        self.extensions = (0..upper.len()).map(InsnIdx::new).filter(is_extended).collect();
    }

    /// Whether a branch is taken, if the kernel has decided that beforehand and sees a plain jump in its place.
    #[inline]
    pub fn outcome(&self, at: InsnIdx) -> Option<bool> {
        self.decided.binary_search_by_key(&at, |branch| branch.0).ok().map(|index| self.decided[index].1)
    }

    /// Makes a component of each call that runs a callback and is in none yet.
    pub(super) fn add_callback_loops(&mut self, flags: &[InsnFlags]) {
        self.components.resize(flags.len(), 0);
        for (component, flags) in self.components.iter_mut().zip(flags) {
            if *component == 0 && flags.contains(InsnFlags::CALLS_CALLBACK) {
                self.component_count += 1;
                *component = self.component_count;
            }
        }
    }

    /// The registers whose values may still be read when control arrives here, as a mask.
    #[inline]
    pub fn live_before(&self, at: InsnIdx) -> u32 {
        self.live[at.index()]
    }

    /// The strongly connected component of an instruction, counted from 1; 0 if it is in no loop.
    #[inline]
    pub fn component(&self, at: InsnIdx) -> u32 {
        self.components.get(at.index()).copied().unwrap_or(0)
    }

    /// Where control can go from an instruction without leaving its function.
    #[inline]
    pub fn successors(insn: Insn, at: InsnIdx) -> impl Iterator<Item = InsnIdx> + Clone {
        successors(insn, at).into_iter().flatten()
    }

    #[inline(always)]
    fn transfer(&self, insn: Insn, at: InsnIdx, callees: Callees<'_>) -> u32 {
        let [onward, target] =
            successors(insn, at).map(|next| next.map_or(0, |next| self.live[next.index()]));
        let usage = usage(insn, callees);
        (onward | target) & !usage.writes | usage.reads
    }

    /// One backward sweep is exact but for what flows along jumps back. A mask only grows, so
    /// following each change to the instructions before it takes linear time.
    fn settle_loops(
        &mut self,
        insns: &[Insn],
        survey: &Survey,
        flags: &[InsnFlags],
        mut pending: Vec<InsnIdx>,
        callees: Callees<'_>,
    ) {
        let edge = |&from: &InsnIdx| (from.target(insns[from.index()].jump_offset()), from);
        let mut edges: Vec<(InsnIdx, InsnIdx)> = survey.jumps.iter().map(edge).collect();
        edges.sort_unstable();
        while let Some(at) = pending.pop() {
            let live = self.transfer(insns[at.index()], at, callees);
            if std::mem::replace(&mut self.live[at.index()], live) == live {
                continue;
            }
            if flags[at.index()].contains(InsnFlags::JUMP_TARGET) {
                let arrivals = edges[edges.partition_point(|edge| edge.0 < at)..].iter();
                pending.extend(arrivals.take_while(|edge| edge.0 == at).map(|edge| edge.1));
            }
            let before = insns[..at.index()].iter().rposition(|insn| insn.code != 0);
            pending.extend(before.map(InsnIdx::new));
        }
    }
}

#[inline(always)]
fn usage(insn: Insn, callees: Callees<'_>) -> Usage {
    let (dst, src) = (1 << (insn.dst & 0xf), 1 << (insn.src & 0xf));
    let operand = if insn.source() == X { src } else { 0 };
    let (reads, writes) = match (insn.class(), insn.op()) {
        (ALU | ALU64, MOV) => (operand, dst),
        (ALU | ALU64, END) => (dst, dst),
        (ALU | ALU64, _) => (dst | operand, dst),
        (LDX, _) => (src, dst),
        (ST, _) => (dst, 0),
        (STX, _) if insn.mode() != ATOMIC => (dst | src, 0),
        (STX, _) => match insn.imm {
            CMPXCHG => (R0 | dst | src, R0),
            LOAD_ACQ => (src, dst),
            operation => (dst | src, if operation & FETCH != 0 { src } else { 0 }),
        },
        (LD, _) if insn.is_ld_imm64() => (0, dst),
        (LD, _) if insn.code == 0 => (0, 0),
        // Quirk: the kernel takes `LD_ABS` and `LD_IND` to read every register.
        (LD, _) => (u32::MAX, 0),
        (_, JA) if insn.source() == X => (dst, 0),
        (_, JA | JCOND) => (0, 0),
        (_, EXIT) => (R0, 0),
        (_, CALL) => {
            let params = callees.convention(insn).map_or(5, |convention| convention.params.min(5));
            ((2 << params) - 2, CALLER_SAVED)
        }
        _ => (dst | operand, 0),
    };
    Usage { reads, writes }
}

/// The registers of which an instruction reads the lower half at most.
fn narrow_reads(insn: Insn) -> u32 {
    let base = if (insn.mode(), insn.imm) == (ATOMIC, LOAD_ACQ) { insn.src } else { insn.dst };
    match insn.class() {
        ALU if insn.op() != END => u32::MAX,
        JMP32 => u32::MAX,
        STX if insn.size() != Size::DW => !(1 << base),
        _ => 0,
    }
}

/// The register that an instruction gives a result of 32 bits or fewer.
fn narrow_result(insn: Insn) -> Option<u8> {
    let is_narrow = match insn.class() {
        ALU | ALU64 if insn.op() == END => insn.imm != 64,
        ALU => true,
        // A cast into an arena.
        ALU64 => (insn.op(), insn.source(), insn.off, insn.imm) == (MOV, X, 1, 1),
        LDX => insn.mode() == MEM && insn.size() != Size::DW,
        STX => return insn.atomic_destination().filter(|_| insn.size() != Size::DW),
        LD => matches!(insn.mode(), ABS | IND),
        _ => false,
    };
    is_narrow.then_some(insn.dst)
}
