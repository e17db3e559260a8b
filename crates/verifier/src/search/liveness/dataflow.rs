//! Liveness of stack slots by data flow, kept for each call chain and fed by what paths access.
//!
//! The kernel sweeps a whole function to a fixed point whenever something new was accessed. The
//! equations have one solution from a given start, so following only what changed gives the same.

use bpfv_abi::Program;
use bpfv_isa::{Insn, InsnIdx};

use super::Liveness;
use crate::program::{Analysis, Flow, InsnFlags, SubprogIdx};
use crate::search::checkpoints::Checkpoints;
use crate::state::{CellSet, ChainIdx, Frame, FrameIdx, State, WhichFrame};
use crate::target::capacity::FRAMES;

/// What one instruction does to the slots of one frame.
#[derive(Clone, Copy, Default)]
struct Slots {
    may_read: u64,
    /// Written every time that the instruction ran.
    must_write: u64,
    live_before: u64,
    /// Written on every way from here to the function's end.
    written_onward: u64,
}

/// A function as reached through one series of calls.
struct Chain {
    caller: Option<(ChainIdx, InsnIdx)>,
    function: SubprogIdx,
    start: InsnIdx,
    callees: Vec<(InsnIdx, ChainIdx)>,
    /// For each frame up to its own, an entry per instruction, or none while nothing is accessed.
    frames: Vec<Vec<Slots>>,
    has_run: Vec<bool>,
    /// The instructions whose accesses have changed since the last update.
    changed: Vec<(InsnIdx, FrameIdx)>,
    lost_a_write: bool,
    /// The instructions that data flow takes for a way out of the function, beside their successors.
    early_returns: Vec<InsnIdx>,
}

impl Chain {
    fn slots(&mut self, frame: FrameIdx, at: InsnIdx) -> &mut Slots {
        let slots = &mut self.frames[frame.index()];
        if slots.is_empty() {
            slots.resize(self.has_run.len(), Slots::default());
        }
        &mut slots[at.index() - self.start.index()]
    }

    fn peek(&self, frame: FrameIdx, at: InsnIdx) -> Slots {
        let slots =
            self.frames.get(frame.index()).and_then(|slots| slots.get(at.index() - self.start.index()));
        slots.copied().unwrap_or_default()
    }

    #[inline]
    fn read(&mut self, frame: FrameIdx, at: InsnIdx, read: u64) {
        if frame.index() < self.frames.len() {
            let slots = self.slots(frame, at);
            let is_news = read & !(slots.may_read | slots.live_before) != 0;
            slots.may_read |= read;
            if is_news {
                self.changed.push((at, frame));
            }
        }
    }

    /// An instruction must write only what it has written every time.
    #[inline]
    fn write(&mut self, at: InsnIdx, written: &[u64; FRAMES]) {
        let offset = at.index() - self.start.index();
        let has_run = std::mem::replace(&mut self.has_run[offset], true);
        for (frame, &written) in (0..self.frames.len() as u8).map(FrameIdx).zip(written) {
            let old = self.frames[frame.index()].get(offset).map_or(0, |slots| slots.must_write);
            let new = if has_run { old & written } else { written };
            if new != old {
                self.slots(frame, at).must_write = new;
                self.changed.push((at, frame));
                self.lost_a_write |= has_run;
            }
        }
    }

    /// Carries each change backwards until it makes no difference.
    fn solve(&mut self, insns: &[Insn], flags: &[InsnFlags], jumps: &[(InsnIdx, InsnIdx)]) {
        let (start, own) = (self.start.index(), self.frames.len() - 1);
        if std::mem::take(&mut self.lost_a_write) {
            for (frame, slots) in self.frames[..own].iter_mut().enumerate() {
                for (offset, entry) in slots.iter_mut().enumerate() {
                    entry.written_onward = 0;
                    self.changed.extend(
                        (entry.must_write != 0)
                            .then_some((InsnIdx::new(start + offset), FrameIdx(frame as u8))),
                    );
                }
            }
        }
        self.changed.sort_unstable();
        while let Some((mut at, frame)) = self.changed.pop() {
            // What a function writes matters only to its callers' frames.
            let tracks_writes = if frame.index() < own { u64::MAX } else { 0 };
            let slots = &mut self.frames[frame.index()];
            while !insns[at.index()].is_exit() {
                let after = Flow::successors(insns[at.index()], at).map(|next| &slots[next.index() - start]);
                let (live, written) = after.fold((0, u64::MAX), |(live, written), next| {
                    (live | next.live_before, written & next.written_onward)
                });
                let written = if self.early_returns.contains(&at) { 0 } else { written };
                let entry = &mut slots[at.index() - start];
                let new =
                    (live & !entry.must_write | entry.may_read, (written | entry.must_write) & tracks_writes);
                if new == (entry.live_before, entry.written_onward) {
                    break;
                }
                (entry.live_before, entry.written_onward) = new;
                if flags[at.index()].contains(InsnFlags::JUMP_TARGET) {
                    let arrivals = jumps[jumps.partition_point(|jump| jump.0 < at)..].iter();
                    self.changed.extend(arrivals.take_while(|jump| jump.0 == at).map(|jump| (jump.1, frame)));
                }
                if at.index() == start {
                    break;
                }
                at.0 -= if insns[at.index() - 1].code == 0 { 2 } else { 1 };
            }
        }
    }
}

#[derive(Default)]
#[doc(alias = "bpf_liveness")]
pub(in crate::search) struct DataFlow {
    chains: Vec<Chain>,
    /// What the current instruction has overwritten in each frame.
    staged: [u64; FRAMES],
    /// Every jump as its target and its source, sorted. Found on first use.
    jumps: Option<Vec<(InsnIdx, InsnIdx)>>,
}

impl DataFlow {
    /// The slots of a frame that are live in a state at `at`: in the running function, or after a return.
    fn live_slots(&self, state: &State, frame: FrameIdx, at: InsnIdx, analysis: &Analysis<'_>) -> u64 {
        state.frame_indices().filter(|&index| index >= frame).fold(0, |live, index| {
            let position = state.position_of(index, at);
            // After a callback, the call that ran it is checked again.
            let resumes_here = index == state.top_index()
                || analysis.flags[position.index()].contains(InsnFlags::CALLS_CALLBACK);
            let resume = if resumes_here { position } else { position.next() };
            live | self.chains[state.frame(index).chain.index()].peek(frame, resume).live_before
        })
    }

    /// Solves a chain, and sums up what it does to outer frames as the effect of its call.
    #[inline(never)]
    fn update(&mut self, index: ChainIdx, insns: &[Insn], flags: &[InsnFlags]) {
        let chain = &mut self.chains[index.index()];
        chain.solve(insns, flags, self.jumps.get_or_insert_with(|| find_jumps(insns)));
        let Some((caller, callsite)) = chain.caller else { return };
        let (start, mut written) = (chain.start, [0; FRAMES]);
        for frame in (0..chain.frames.len() as u8 - 1).map(FrameIdx) {
            let entry = self.chains[index.index()].peek(frame, start);
            written[frame.index()] = entry.written_onward;
            if entry.live_before != 0 {
                self.chains[caller.index()].read(frame, callsite, entry.live_before);
            }
        }
        self.chains[caller.index()].write(callsite, &written);
    }
}

fn find_jumps(insns: &[Insn]) -> Vec<(InsnIdx, InsnIdx)> {
    use bpfv_isa::opcode::{CALL, EXIT, JMP, JMP32};
    let is_jump = |insn: &Insn| matches!(insn.class(), JMP | JMP32) && !matches!(insn.op(), CALL | EXIT);
    let sources = insns.iter().zip(0..).filter(|(insn, _)| is_jump(insn));
    let mut jumps: Vec<_> =
        sources.map(|(insn, at)| (InsnIdx(at).target(insn.jump_offset()), InsnIdx(at))).collect();
    jumps.sort_unstable();
    jumps
}

impl Liveness for DataFlow {
    const COUNTS_WRITES: bool = true;

    fn chain_to(
        &mut self,
        caller: Option<(ChainIdx, InsnIdx)>,
        function: SubprogIdx,
        analysis: &Analysis<'_>,
    ) -> ChainIdx {
        let known = match caller {
            Some((caller, callsite)) => {
                let mut callees = self.chains[caller.index()].callees.iter();
                callees
                    .find(|&&(at, chain)| at == callsite && self.chains[chain.index()].function == function)
                    .map(|callee| callee.1)
            }
            None => self
                .chains
                .iter()
                .position(|chain| chain.caller.is_none() && chain.function == function)
                .map(ChainIdx::new),
        };
        known.unwrap_or_else(|| {
            let (index, code) = (ChainIdx::new(self.chains.len()), &analysis.subprogs[function]);
            let mut depth = 1;
            if let Some((caller, callsite)) = caller {
                self.chains[caller.index()].callees.push((callsite, index));
                depth += self.chains[caller.index()].frames.len();
            }
            self.chains.push(Chain {
                caller,
                function,
                start: code.start,
                callees: Vec::new(),
                frames: vec![Vec::new(); depth],
                has_run: vec![false; code.insns().len()],
                changed: Vec::new(),
                lost_a_write: false,
                early_returns: analysis
                    .early_returns
                    .iter()
                    .copied()
                    .filter(|at| depth > 1 && code.insns().contains(&at.index()))
                    .collect(),
            });
            index
        })
    }

    #[inline(never)]
    fn read_slots(&mut self, path: &mut State, at: InsnIdx, frame: impl WhichFrame, slots: u64) {
        self.chains[path.top.chain.index()].read(frame.index_in(path), at, slots);
    }

    #[inline]
    fn write_slots(&mut self, path: &mut State, frame: impl WhichFrame, slots: u64) {
        self.staged[frame.index_in(path).index()] |= slots;
    }

    /// Records what the instruction overwrote, which may be nothing.
    #[inline(never)]
    fn end_writes(&mut self, path: &State, at: InsnIdx, stayed: bool) {
        if stayed {
            self.chains[path.top.chain.index()].write(at, &self.staged);
        }
        self.staged = [0; FRAMES];
    }

    /// Which registers are live is known beforehand, so a path's reads of them go nowhere.
    #[inline]
    fn publish(&mut self, path: &mut State, _: &mut Checkpoints) {
        path.frames_mut().for_each(|frame| frame.read = CellSet::EMPTY);
    }

    #[inline]
    fn start_segment(&mut self, _: &mut State) {}

    /// Brings the path's call chains up to date, innermost first.
    #[inline]
    fn leave(&mut self, path: &mut State, _: &mut Checkpoints, program: &Program, analysis: &Analysis<'_>) {
        for frame in path.frames().rev() {
            if !self.chains[frame.chain.index()].changed.is_empty() {
                self.update(frame.chain, &program.insns, &analysis.flags);
            }
        }
    }

    #[inline(never)]
    fn finalize(&self, saved: &mut State, at: InsnIdx, analysis: &Analysis<'_>) {
        for index in saved.frame_indices() {
            let regs = analysis
                .flow
                .as_ref()
                .map_or(u32::MAX, |flow| flow.live_before(saved.position_of(index, at)));
            let slots = self.live_slots(saved, index, at, analysis);
            let frame = saved.frame_mut(index);
            let live = CellSet { regs: regs & CellSet::ALL.regs, slots: slots & frame.stack.used_slots() };
            (frame.read, frame.precise) = (live, frame.precise & live);
        }
    }

    #[inline(always)]
    fn needed_precise(saved: &Frame) -> CellSet {
        saved.precise
    }

    fn longest_walk(&self) -> u32 {
        0
    }
}
