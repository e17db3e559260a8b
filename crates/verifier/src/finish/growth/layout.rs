//! Follows the kernel's passes over a program, keeping only how long each instruction has become.

use bpfv_abi::{ProgramFlags, ProgramType};
use bpfv_isa::opcode::*;
use bpfv_isa::{Insn, InsnIdx};

use super::lengths::Lengths;
use crate::facts::{InsnFacts, Patches};
use crate::program::{InsnFlags, Subprog};
use crate::search::Explored;
use crate::target::{Capabilities, Feature};

/// The furthest that a 16-bit offset reaches forwards.
pub(super) const MAX_SPAN: u32 = i16::MAX as u32;

/// What is put before a program that writes to a packet, to give it a copy of its own.
const UNCLONING: u8 = 10;

/// The passes that lengthen a program, in order. Each goes from its start to its end.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pass {
    #[doc(alias = "optimize_bpf_loop")]
    Loops,
    #[doc(alias = "convert_ctx_accesses")]
    Accesses,
    #[doc(alias = "do_misc_fixups")]
    Fixups,
    /// Each function with a `may_goto` sets its budget.
    Budgets,
    /// It depends on how results are read, which is not followed, so its growth is only an upper bound.
    #[doc(alias = "opt_subreg_zext_lo32_rnd_hi32")]
    Extensions,
}

pub(super) struct Layout<'a, 'p> {
    explored: &'a Explored<'p>,
    /// For each slot of the program as it was loaded. One that has been removed has none.
    lengths: Vec<u8>,
    /// A bound on their sum.
    total: u32,
    /// The first instruction whose growth has put a jump's target out of its reach.
    pub overflow: Option<(Pass, InsnIdx)>,
}

impl<'a, 'p> Layout<'a, 'p> {
    #[inline(never)]
    pub fn of(explored: &'a Explored<'p>, growable: &[InsnIdx]) -> Self {
        let (lengths, target, len) =
            (Lengths::new(explored, growable), explored.kernel.target(), explored.facts.len());
        let mut layout = Layout { explored, lengths: vec![1; len], total: len as u32, overflow: None };
        layout.grow(Pass::Loops, growable, |_, insn, facts| lengths.of_loop(insn, facts) - 1);
        if target.capabilities().grant(Capabilities::BPF) {
            layout.remove_what_does_nothing(&lengths);
        }
        let (prologue, epilogue) = (layout.prologue(&lengths), layout.epilogue());
        layout.grow(Pass::Accesses, growable, |at, insn, facts| {
            let barriers = facts
                .patches
                .intersection(Patches::BARRIER_BEFORE | Patches::BARRIER_AFTER)
                .bits()
                .count_ones();
            let epilogue = epilogue.filter(|epilogue| epilogue.0 == at).map_or(0, |epilogue| epilogue.1);
            lengths.of_access(insn, facts) - 1
                + barriers as u8
                + epilogue
                + if at.0 == 0 { prologue } else { 0 }
        });
        layout.grow(Pass::Fixups, growable, |_, insn, facts| lengths.after_fixup(insn, facts) - 1);
        layout.add_budgets(&lengths);
        layout.bound_extensions(growable);
        layout
    }

    /// Where each instruction starts, and last where the program ends.
    pub fn positions(&self) -> Vec<u32> {
        positions(&self.lengths)
    }

    pub fn length(&self, at: usize) -> u8 {
        self.lengths[at]
    }

    fn insn(&self, at: usize) -> Insn {
        self.explored.program.insns[at]
    }

    /// Runs a pass, which adds `growth` slots to each of the `sites` that has not been removed.
    #[inline(always)]
    fn grow(&mut self, pass: Pass, sites: &[InsnIdx], growth: impl Fn(InsnIdx, Insn, &InsnFacts) -> u8) {
        let (mut grown, before) = (self.lengths.clone(), self.total);
        for &at in sites.iter().filter(|at| self.lengths[at.index()] != 0) {
            let added = growth(at, self.insn(at.index()), &self.explored.facts[at.index()]);
            grown[at.index()] += added;
            self.total += u32::from(added);
        }
        if self.overflow.is_none() && self.total > before.max(MAX_SPAN) {
            self.overflow = self.first_overflow(&grown).map(|at| (pass, at));
        }
        self.lengths = grown;
    }

    /// The first instruction at which a jump gets too long, as the lengths become `grown` one after another.
    fn first_overflow(&self, grown: &[u8]) -> Option<InsnIdx> {
        let (old, new) = (positions(&self.lengths), positions(grown));
        if new.last().is_none_or(|&total| total <= MAX_SPAN) {
            return None;
        }
        let jumps = self.explored.analysis.jumps.iter().map(|at| (at.index(), self.insn(at.index())));
        let limited = jumps.filter(|&(at, insn)| self.lengths[at] != 0 && insn.code != JMP32 | JA);
        let overflows = limited.filter_map(|(at, insn)| {
            let target = InsnIdx::new(at).target(insn.off.into()).index();
            // What a `may_goto` becomes jumps from its second slot, and anything else from its last.
            let rest = |length: u8| if insn.is_may_goto() { u32::from(length.saturating_sub(2)) } else { 0 };
            let (between, room) = match target > at {
                true => (at + 1..target, MAX_SPAN - rest(grown[at])),
                false => (target..at, MAX_SPAN + 1 + rest(self.lengths[at]) - u32::from(self.lengths[at])),
            };
            let span_after =
                |patched: usize| new[patched + 1] - new[between.start] + old[between.end] - old[patched + 1];
            if between.is_empty() || *new.get(between.end)? - new[between.start] <= room {
                return None;
            }
            let (mut low, mut high) = (between.start, between.end - 1);
            while low < high {
                let middle = low.midpoint(high);
                (low, high) = if span_after(middle) > room { (low, middle) } else { (middle + 1, high) };
            }
            (low..between.end).find(|&patched| grown[patched] != self.lengths[patched])
        });
        overflows.min().map(InsnIdx::new)
    }

    /// Removes dead code, the saves around inlined calls, and then each jump that has nothing left to skip.
    #[doc(alias = "opt_remove_dead_code", alias = "opt_remove_nops")]
    fn remove_what_does_nothing(&mut self, lengths: &Lengths<'_, '_>) {
        let (explored, analysis) = (self.explored, self.explored.analysis);
        let is_reached = |at: usize| explored.facts.get(at).is_some_and(|facts| facts.reached);
        for (length, facts) in self.lengths.iter_mut().zip(&explored.facts) {
            *length *= u8::from(facts.reached);
        }
        for at in analysis.jumps.iter().filter(|at| is_reached(at.index())) {
            let (insn, index) = (self.insn(at.index()), at.index());
            let target = at.target(insn.off.into()).index();
            let is_conditional = insn.op() != JA;
            let is_untaken = analysis.flow.as_ref().and_then(|flow| flow.outcome(*at)) == Some(false);
            let skips_nothing = (index + 1..target).find(|&at| is_reached(at)).is_none() && target > index;
            let is_idle = match insn.code {
                code if code == JMP32 | JA => false,
                _ if insn.is_may_goto() => skips_nothing && explored.kernel.has(Feature::RemovesIdleMayGoto),
                _ if is_conditional && is_reached(index + 1) => is_untaken || !is_reached(target),
                _ => skips_nothing || is_untaken,
            };
            if is_idle {
                self.lengths[index] = 0;
            }
            if is_idle && insn.is_may_goto() {
                self.remove_idle_may_gotos_before(index);
            }
        }
        for &call in analysis.calls.iter().filter(|&&call| lengths.needs_no_saves(call)) {
            let is_save = |at: Option<usize>| {
                at.and_then(|at| analysis.flags.get(at))
                    .is_some_and(|flags| flags.contains(InsnFlags::FASTCALL_PATTERN))
            };
            let is_pair = |&distance: &usize| {
                is_save(call.index().checked_sub(distance))
                    && is_save(Some(call.index() + distance))
                    && explored.program.insns[call.index() - distance].class() == STX
            };
            for distance in (1..).take_while(is_pair) {
                (self.lengths[call.index() - distance], self.lengths[call.index() + distance]) = (0, 0);
            }
        }
    }

    /// Having removed a `may_goto`, the kernel looks again at the one before, which may have skipped only that.
    fn remove_idle_may_gotos_before(&mut self, removed: usize) {
        for at in (0..removed).rev() {
            let insn = self.insn(at);
            let skipped = at + 1..InsnIdx::new(at).target(insn.off.into()).index();
            let skips_nothing =
                || self.lengths.get(skipped).is_some_and(|all| all.iter().all(|&length| length == 0));
            if self.lengths[at] == 0 || !(insn.is_may_goto() && skips_nothing()) {
                return;
            }
            self.lengths[at] = 0;
        }
    }

    /// How many instructions are put before the program's first.
    fn prologue(&self, lengths: &Lengths<'_, '_>) -> u8 {
        use ProgramType::{LwtXmit, SchedAct, SchedCls, SkSkb};
        let hook = &self.explored.analysis.hook;
        match hook.operation().filter(|it| it.table.name == "Qdisc_ops").map(|it| it.member) {
            Some("init") => 7,
            Some("reset" | "destroy") => 1,
            _ if matches!(hook.program_type, SchedCls | SchedAct | SkSkb | LwtXmit)
                && lengths.writes_packet() =>
            {
                UNCLONING
            }
            _ => 0,
        }
    }

    /// The exit that is given instructions to run first, and their number.
    fn epilogue(&self) -> Option<(InsnIdx, u8)> {
        let operation = self.explored.analysis.hook.operation()?;
        let has_one = operation.table.name == "Qdisc_ops" && matches!(operation.member, "reset" | "destroy");
        let exit = (0..self.lengths.len()).find(|&at| self.insn(at).is_exit() && self.lengths[at] != 0);
        exit.filter(|_| has_one).map(|at| (InsnIdx::new(at), 3))
    }

    fn add_budgets(&mut self, lengths: &Lengths<'_, '_>) {
        let analysis = self.explored.analysis;
        let counts = |at: &InsnIdx| self.insn(at.index()).is_may_goto() && self.lengths[at.index()] > 1;
        let functions = analysis
            .subprogs
            .iter()
            .filter(|(_, function)| function.share_of(&analysis.jumps).iter().any(counts));
        let first_left = |(_, function): (_, &Subprog)| function.insns().find(|&at| self.lengths[at] != 0);
        let starts: Vec<_> = functions.filter_map(first_left).map(InsnIdx::new).collect();
        let stores = if lengths.times_may_goto() { 2 } else { 1 };
        self.grow(Pass::Budgets, &starts, |_, _, _| stores);
    }

    /// Looks for a jump that the last pass could stretch too far, and leaves the lengths as they are.
    fn bound_extensions(&mut self, growable: &[InsnIdx]) {
        let randomises = self.explored.program.flags.contains(ProgramFlags::TEST_RND_HI32);
        let known = self.lengths.clone();
        self.grow(Pass::Extensions, growable, |at, insn, _| match insn.code {
            _ if randomises => 3 * known[at.index()],
            code => u8::from(code == STX | ATOMIC | W && insn.imm == CMPXCHG),
        });
        self.lengths = known;
    }
}

/// Where each instruction starts once loops are inlined, before anything is removed, and last where the program ends.
pub(super) fn positions_with_loops(explored: &Explored<'_>, growable: &[InsnIdx]) -> Vec<u32> {
    let (lengths, mut grown) = (Lengths::new(explored, growable), vec![1; explored.facts.len()]);
    for at in growable.iter().map(|at| at.index()) {
        grown[at] = lengths.of_loop(explored.program.insns[at], &explored.facts[at]);
    }
    positions(&grown)
}

fn positions(lengths: &[u8]) -> Vec<u32> {
    let (mut positions, mut end) = (vec![0; lengths.len() + 1], 0);
    for (position, &length) in positions[1..].iter_mut().zip(lengths) {
        end += u32::from(length);
        *position = end;
    }
    positions
}
