//! The log's account of a path: its source lines, instructions and their effects.

use std::borrow::Cow;
use std::fmt;

use bpfv_btf::{KernelTypeId, ModuleIdx, TypeId};
use bpfv_isa::{Dialect, Imm64, InsnIdx, Names};

use crate::log::{FrameText, Scene};
use crate::program::{SubprogIdx, settled};
use crate::search::{Liveness, Loops, Search};
use crate::shortcuts::Record;
use crate::state::{CellSet, CheckpointId, FrameIdx};
use crate::target::{Feature, HeldTarget, Wording};

/// The kernel's log has the addresses of maps. Ours has these, plus the map's number times a page.
const MAP_ADDRESSES: u64 = 0xffff_8880_0000_0000;
const MAP_VALUE_ADDRESSES: u64 = 0xffff_c900_0000_0000;

impl<L, C, T: HeldTarget> Names for Search<'_, L, C, T> {
    fn kfunc(&self, btf_id: u32, module: i16) -> Option<Cow<'_, str>> {
        let id = KernelTypeId { module: ModuleIdx(module.cast_unsigned()), id: TypeId(btf_id) };
        Some(self.kernel.types().get(id)?.name().into())
    }

    fn wide(&self, value: Imm64) -> Option<Cow<'_, str>> {
        let address = match value {
            Imm64::Map(map) => MAP_ADDRESSES + (u64::from(map) << 12),
            Imm64::MapValue { map, off } => MAP_VALUE_ADDRESSES + (u64::from(map) << 32) + u64::from(off),
            _ => return None,
        };
        Some(
            format!("{:#x}", if self.target.capabilities().may_leak_pointers() { address } else { 0 }).into(),
        )
    }
}

impl<L: Liveness, C: Loops, T: HeldTarget> Search<'_, L, C, T> {
    /// Logs the instruction that is about to be checked, after what the last one has changed.
    pub fn log_step(&mut self) {
        if self.log.is_none() {
            return;
        }
        let (is_whole, is_detailed) = (self.target.says(Wording::LogsWholeStates), self.logs_details());
        let has_arrived = (is_whole || is_detailed)
            && self.log.as_mut().is_some_and(|log| std::mem::take(&mut log.has_arrived));
        if is_whole && is_detailed {
            let (at, state) = (self.at, self.describe_frame(None, self.state.top_index()));
            self.write_log(format_args!("{at}:{state}\n"));
        } else if has_arrived {
            let (from, to, state) = (
                self.state.trail.previous.get().unwrap_or_default(),
                self.at,
                self.describe_frame(None, self.state.top_index()),
            );
            self.write_log(format_args!("\nfrom {from} to {to}{}:{state}\n", self.speculation_mark()));
        }
        if !is_whole && !self.cells_to_show().is_empty() {
            self.log_shown_cells();
        }
        self.log_source();
        let (at, insn) = (self.at, self.print_insn(self.at));
        if let Some(log) = &mut self.log {
            log.add_insn(format_args!("{at}: {insn}\n"));
        }
    }

    pub(super) fn print_insn(&self, at: InsnIdx) -> String {
        let dialect =
            match (self.target.has(Feature::HasV4Insns), self.target.has(Feature::HasOrderedAccesses)) {
                (false, _) => Dialect::V3,
                (true, false) => Dialect::V4,
                (true, true) => Dialect::Ordered,
            };
        let printed = match self.settling_flow().and_then(|flow| flow.outcome(at)) {
            Some(is_taken) => {
                bpfv_isa::print(&[settled(self.program.insns[at.index()], is_taken)], InsnIdx(0))
            }
            None => bpfv_isa::print(&self.program.insns, at),
        };
        printed.dialect(dialect).names(self).to_string()
    }

    #[inline]
    pub fn logs_details(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.shows_everything())
    }

    /// Writes to the log, if there is one.
    #[inline]
    pub fn write_log(&mut self, text: fmt::Arguments<'_>) {
        if let Some(log) = &mut self.log {
            log.add(text);
        }
    }

    /// Writes to the log, if it is at level 2.
    pub fn write_detail(&mut self, text: fmt::Arguments<'_>) {
        if self.logs_details() {
            self.write_log(text);
        }
    }

    /// Logs the current instruction's source line, unless it was the last to be shown.
    pub fn log_source(&mut self) {
        let (lines, compact) = (&self.program.line_info, self.target.says(Wording::CompactLog));
        let Some(log) = &mut self.log else { return };
        let Some(index) = lines.partition_point(|line| line.insn <= self.at.0).checked_sub(1) else { return };
        let is_same = |last: usize| {
            last == index
                || compact && (lines[last].file, lines[last].line) == (lines[index].file, lines[index].line)
        };
        let Some(source) =
            self.program.source_line(self.at.0).filter(|_| !log.last_source.is_some_and(is_same))
        else {
            return;
        };
        log.last_source = Some(index);
        let (text, file) = (source.text.trim_start(), source.file.rsplit('/').next().unwrap_or_default());
        match compact {
            true => log.add(format_args!("; {text} @ {file}:{}\n", source.line)),
            false => log.add(format_args!("; {text}\n")),
        }
    }

    fn cells_to_show(&self) -> CellSet {
        self.shown | CellSet::of_regs(self.shortcuts.record.read_or_written()) & CellSet::ALL
    }

    /// Logs the cells that were used since the last time, beside the instruction that used them if it can.
    #[inline(never)]
    pub fn log_shown_cells(&mut self) {
        if self.target.says(Wording::LogsWholeStates) {
            let state = self.describe_frame(None, self.state.top_index());
            return self.write_log(format_args!("{state}\n"));
        }
        let cells = self.cells_to_show();
        self.shown = CellSet::EMPTY;
        // Nothing is repeated while there is a log, so only the log has a use for what is on the record.
        self.shortcuts.record = Record::default();
        self.shortcuts.record.add_other();
        let changes = self.describe_cells(None, self.state.top_index(), cells);
        let Some(log) = &mut self.log else { return };
        if !log.start_comment() {
            log.add(format_args!("{}:", self.at));
        }
        log.add(format_args!("{changes}\n"));
    }

    #[inline(never)]
    pub fn log_pruned(&mut self) {
        let (from, to, mark) =
            (self.state.trail.previous.get().unwrap_or_default(), self.at, self.speculation_mark());
        match &mut self.log {
            Some(log) if log.has_arrived => log.add(format_args!("\nfrom {from} to {to}{mark}: safe\n")),
            _ => self.write_log(format_args!("{to}: safe\n")),
        }
    }

    fn speculation_mark(&self) -> &'static str {
        if self.state.trail.is_speculative { " (speculative execution)" } else { "" }
    }

    /// Logs both frames of a call that was just entered.
    #[inline(never)]
    pub fn log_both_frames(&mut self) {
        let top = self.state.top_index();
        let [caller, callee] =
            [FrameIdx(top.0.saturating_sub(1)), top].map(|frame| self.describe_frame(None, frame));
        self.write_log(format_args!("caller:\n{caller}\ncallee:\n{callee}\n"));
    }

    /// Logs a return to what is now the running frame, from a frame that was described as `callee`.
    pub fn log_return(&mut self, callee: &str, resume: InsnIdx) {
        let caller = self.describe_frame(None, self.state.top_index());
        self.write_log(format_args!("returning from callee:\n{callee}\nto caller at {resume}:\n{caller}\n"));
    }

    /// All of a frame of a checkpoint, or of the current state.
    pub fn describe_frame(&self, checkpoint: Option<CheckpointId>, frame: FrameIdx) -> String {
        self.describe_cells(checkpoint, frame, CellSet::ALL)
    }

    fn describe_cells(&self, checkpoint: Option<CheckpointId>, index: FrameIdx, cells: CellSet) -> String {
        let scene = Scene {
            program: self.program,
            analysis: self.analysis,
            target: &self.target,
            values: &self.values,
        };
        let state = checkpoint.map_or(&self.state, |id| self.checkpoints.state(id));
        FrameText { scene, state, index, cells, is_checkpoint: checkpoint.is_some() }.to_string()
    }

    pub fn log_function_is_safe(&mut self, function: SubprogIdx) {
        let Some(log) = &mut self.log else { return };
        log.drop_safe_paths(0);
        if function != SubprogIdx::MAIN {
            let name =
                self.program.function_name(self.analysis.subprogs[function].start.0).unwrap_or_default();
            let name =
                if self.target.says(Wording::CompactLog) { format!(" ('{name}')") } else { String::new() };
            self.write_log(format_args!(
                "Func#{}{name} is safe for any args that match its prototype\n",
                function.0
            ));
        }
    }

    /// Logs an event in the component that a checkpoint is in, named by the calls that lead there.
    pub fn log_component(&mut self, event: &str, checkpoint: CheckpointId, component: u32) {
        let Some(flow) = self.analysis.flow.as_ref().filter(|_| self.logs_details()) else { return };
        let callsites = self.checkpoints.state(checkpoint).frames().filter_map(|frame| frame.call.callsite());
        let chain: String =
            callsites.take_while(|&at| flow.component(at) == 0).map(|at| format!("{at},")).collect();
        self.write_log(format_args!("SCC {event} ({chain}{component})\n"));
    }
}
