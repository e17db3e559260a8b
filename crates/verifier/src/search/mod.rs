//! The search through a program's paths: depth first, fall-through first, pruned at checkpoints.
//!
//! The order and every pruning decision are the kernel's, because its limit counts the
//! instructions that *it* would process.

mod bucket;
mod checkpoints;
mod code;
mod compaction;
mod cover;
mod eviction;
mod history;
mod id_map;
mod liveness;
mod logging;
mod loops;
mod meeting;
mod observer;
mod obstacles;
mod pace;
mod places;
mod precision;
mod prune;
mod run;
mod save;
mod step;
#[cfg(test)]
mod tests;
mod view;
mod worklist;

use bpfv_abi::Program;
use bpfv_isa::{InsnIdx, Reg};

use self::checkpoints::Checkpoints;
use self::cover::Scalars;
use self::history::History;
use self::id_map::IdMap;
use self::liveness::{DataFlow, Liveness, ParentChains, Precomputed};
use self::loops::{Components, Entries, Loops};
pub(crate) use self::observer::{Observer, Snapshot};
pub(crate) use self::obstacles::Obstacles;
use self::pace::Pace;
use self::places::Places;
pub use self::places::free_idle_memory;
use self::precision::Walker;
use self::run::Explorer;
use self::worklist::Worklist;
use crate::facts::{InsnFacts, SubprogUse};
use crate::fault::{Rejection, Result};
use crate::log::Log;
use crate::options::{LogLevel, Mode, Options, Stats};
use crate::program::Analysis;
use crate::shortcuts::{Audit, Evaluator, Record};
use crate::state::{CellSet, Id, Pool, Stamps, State};
use crate::target::{AnyTarget, DefaultTarget, Feature, HeldTarget, Kernel};

/// A search that has ended, and what it found.
pub(crate) struct Explored<'a> {
    pub program: &'a Program,
    pub kernel: &'a Kernel,
    pub analysis: &'a Analysis<'a>,
    /// Whether every path is safe.
    pub result: Result,
    pub stats: Stats,
    pub facts: Vec<InsnFacts>,
    pub subprogs: Vec<SubprogUse>,
    pub log: Option<Box<Log>>,
    /// The most checkpoints that one read was reported to.
    pub longest_read_walk: u32,
    pub skipped_backtracking: bool,
}

/// Follows every path of a program.
#[doc(alias = "do_check_main", alias = "do_check_subprogs")]
pub(crate) fn explore<'a>(
    program: &'a Program,
    kernel: &'a Kernel,
    analysis: &'a Analysis<'a>,
    options: &Options,
    observer: Option<&mut dyn Observer>,
) -> Explored<'a> {
    // No other mixture of algorithms gets past the analysis.
    let once = |options: &Options, observer| match kernel.has(Feature::StaticLiveness) {
        true if kernel.has(Feature::PrecomputesStackLiveness) => {
            Explorer::<Precomputed, Components, AnyTarget>::explore(
                program, kernel, analysis, options, observer,
            )
        }
        true => {
            Explorer::<DataFlow, Components, AnyTarget>::explore(program, kernel, analysis, options, observer)
        }
        false
            if *kernel.target() == *DefaultTarget
                && options.mode == Mode::Fast
                && options.skip_backtracking
                && options.log_level.is_none() =>
        {
            Explorer::<ParentChains, Entries, DefaultTarget>::explore(
                program, kernel, analysis, options, observer,
            )
        }
        false if kernel.has(Feature::ConvergesByComponent) => {
            Explorer::<ParentChains, Components, AnyTarget>::explore(
                program, kernel, analysis, options, observer,
            )
        }
        false => Explorer::<ParentChains, Entries, AnyTarget>::explore(
            program, kernel, analysis, options, observer,
        ),
    };
    let mut explored = once(options, observer);
    if options.mode == Mode::Audit {
        for mode in [Mode::Plain, Mode::Fast] {
            explored.compare_with(&once(&Options { mode, log_level: None, ..options.clone() }, None), mode);
        }
    }
    explored
}

impl Explored<'_> {
    /// The last step of an audit: no shortcut has shown a difference, and all together must show none either.
    #[cold]
    fn compare_with(&mut self, other: &Explored<'_>, mode: Mode) {
        let verdict = |it: &Explored<'_>| it.result.as_ref().err().map(|why| (why.kind(), why.insn()));
        if self.result.as_ref().err().is_none_or(Rejection::is_verdict) {
            let mut audit = Audit::default();
            audit.expect(
                verdict(self) == verdict(other),
                format_args!("a {mode:?} search ends with {:?}", verdict(other)),
            );
            audit.expect(
                self.stats == other.stats,
                format_args!("a {mode:?} search counts {:?}", other.stats),
            );
            // A fast search that fails may have decoded instructions that it never got to.
            let same_facts = self.facts == other.facts || mode == Mode::Fast && self.result.is_err();
            audit.expect(
                same_facts && self.subprogs == other.subprogs,
                format_args!("a {mode:?} search finds other facts"),
            );
            self.result = audit.verdict().and(self.result.clone());
        }
    }
}

/// One search in progress, with `L` for liveness, `C` for the convergence of loops and `T` for the target.
///
/// Nothing outside this module sees it. Rules see it as a [`View`](crate::rules::View).
#[repr(C)] // See `FrameHead`.
struct Search<'a, L, C, T> {
    // The path that is being followed.
    state: State,
    at: InsnIdx,
    last_id: Id,
    values: Pool,

    program: &'a Program,
    kernel: &'a Kernel,
    analysis: &'a Analysis<'a>,
    target: T,
    walker: Walker<'a, T>,

    // The others.
    worklist: Worklist,
    checkpoints: Checkpoints,
    history: History,
    liveness: L,
    loops: C,
    ids: IdMap,
    /// In a load without `CAP_PERFMON`, when one scalar covers another.
    scalars: Scalars,
    pace: Pace,
    /// The register that last showed a loop to be making progress.
    last_progress: Reg,
    /// The size of the pool at which it is next compacted.
    compact_at: usize,

    // What they have found.
    facts: Vec<InsnFacts>,
    subprogs: Vec<SubprogUse>,
    log: Option<Box<Log>>,
    /// With the registers in `record`, the cells that the log's next line of state shows.
    shown: CellSet,

    shortcuts: Shortcuts,
}

struct Shortcuts {
    mode: Mode,
    /// What the rule for the current instruction has used of the view so far.
    record: Record,
    evaluator: Evaluator,
    stamps: Stamps,
    /// Whether backtracking may be cut short. The log at level 2 shows every walk in full.
    skips_walks: bool,
    /// The same, and no audit wants to hear of it.
    trusts_traced: bool,
    audit: Audit,
}

impl<'a, L: Liveness, C: Loops, T: HeldTarget> Search<'a, L, C, T> {
    #[inline(always)]
    fn new(program: &'a Program, kernel: &'a Kernel, analysis: &'a Analysis<'a>, options: &Options) -> Self {
        let (len, target, mode) = (program.insns.len(), kernel.target(), options.mode);
        let is_complex = target.capabilities().may_be_complex();
        let skips_walks = options.skip_backtracking
            && precision::has_footprints(&T::hold(target))
            && is_complex
            && mode != Mode::Plain
            && options.log_level != Some(LogLevel::Everything);
        let places = if mode == Mode::Plain { Places::default() } else { Places::take() };
        Search {
            program,
            kernel,
            analysis,
            target: T::hold(target),
            walker: Walker::new(program, analysis, T::hold(target)),
            at: InsnIdx(0),
            state: State::blank(),
            values: Pool::new(target),
            last_id: Id::NONE,
            worklist: Worklist::new(places.paths),
            checkpoints: Checkpoints::new(len, places.checkpoints),
            history: History::default(),
            liveness: L::default(),
            loops: C::default(),
            ids: IdMap::new(options.reset_id_map_by_length),
            scalars: if is_complex
                && (analysis.subprogs.len() == 1 || T::hold(target).has(Feature::PrecisionWorksWithFunctions))
            {
                Scalars::AsMarked
            } else {
                Scalars::Contain
            },
            pace: Pace::new(program, target, options),
            last_progress: Reg::R0,
            compact_at: compaction::SMALLEST_POOL + len,
            facts: vec![InsnFacts::default(); len],
            subprogs: vec![SubprogUse::default(); analysis.subprogs.len()],
            log: options
                .log_level
                .map(|level| Box::new(Log::new(level, target).streamed(options.log_stream.clone()))),
            shown: CellSet::EMPTY,
            shortcuts: Shortcuts {
                mode,
                record: Default::default(),
                evaluator: Evaluator::new(len),
                stamps: places.stamps,
                skips_walks,
                trusts_traced: skips_walks && mode == Mode::Fast,
                audit: Audit::default(),
            },
        }
    }

    #[inline(always)]
    fn mode(&self) -> Mode {
        if T::IS_UNWATCHED { Mode::Fast } else { self.shortcuts.mode }
    }

    #[inline(always)]
    fn skips_walks(&self) -> bool {
        T::IS_UNWATCHED || self.shortcuts.skips_walks
    }

    #[inline(always)]
    fn trusts_traced(&self) -> bool {
        T::IS_UNWATCHED || self.shortcuts.trusts_traced
    }

    #[inline(always)]
    fn has_log(&self) -> bool {
        !T::IS_UNWATCHED && self.log.is_some()
    }

    fn stats(&self) -> Stats {
        let counts = &self.checkpoints.counts;
        Stats {
            insns: self.pace.insns,
            states: counts.total,
            peak_states: counts.peak,
            max_states_per_insn: counts.longest_bucket,
        }
    }

    fn finish(&mut self, result: Result) -> Explored<'a> {
        if self.mode() != Mode::Plain {
            let stamps = std::mem::take(&mut self.shortcuts.stamps);
            Places {
                checkpoints: self.checkpoints.take_places(),
                paths: self.worklist.take_places(),
                stamps,
            }
            .leave();
        }
        Explored {
            program: self.program,
            kernel: self.kernel,
            analysis: self.analysis,
            result: self.shortcuts.audit.verdict().map_err(|finding| finding.at(self.at)).and(result),
            stats: self.stats(),
            facts: std::mem::take(&mut self.facts),
            subprogs: std::mem::take(&mut self.subprogs),
            log: self.log.take(),
            longest_read_walk: self.liveness.longest_walk(),
            skipped_backtracking: self.shortcuts.skips_walks,
        }
    }
}
