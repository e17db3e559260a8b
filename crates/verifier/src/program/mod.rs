//! Everything that is checked and learnt about a program before its paths are explored.

mod attach;
mod call_order;
mod calls;
mod cfg;
mod components;
mod constants;
mod debug_info;
mod extension;
mod fastcall;
mod fields;
mod flow;
mod graph;
pub(crate) mod jump_tables;
mod live_stack;
mod load;
mod maps;
mod references;
mod signature;
mod subprogs;
mod survey;
#[cfg(test)]
mod tests;

use bpfv_abi::Program;
use bpfv_isa::{Insn, InsnIdx};

use self::calls::Callees;
use self::constants::Constants;
pub(crate) use self::fastcall::Fastcall;
pub(crate) use self::fields::misused_field;
pub(crate) use self::flow::Flow;
use self::graph::Graph;
pub(crate) use self::graph::settled;
use self::jump_tables::JumpTables;
pub(crate) use self::live_stack::{Halves, Instance, InstanceId, Line, LiveStack};
pub(crate) use self::maps::Maps;
pub(crate) use self::references::Symbol;
pub(crate) use self::subprogs::{Subprog, Subprogs};
use self::survey::Survey;
use crate::fault::{Rejection, StructureFault};
pub(crate) use crate::state::SubprogIdx;
use crate::target::attach::Hook;
use crate::target::types::Types;
use crate::target::types::members::Members;
use crate::target::{Feature, Kernel, Target};

bitflags::bitflags! {
    /// What the passes have found out about one instruction.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub(crate) struct InsnFlags: u8 {
        /// A path that arrives here is compared with earlier ones, and may leave a checkpoint.
        const PRUNE_POINT = 1 << 0;
        /// It can be reached from elsewhere than the instruction before, so arrivals are recorded.
        const JUMP_POINT = 1 << 1;
        /// A path always leaves a checkpoint here.
        const FORCE_CHECKPOINT = 1 << 2;
        /// It calls a function that runs a callback before returning.
        const CALLS_CALLBACK = 1 << 3;
        /// It saves or restores a register around a call that does not clobber it.
        const FASTCALL_PATTERN = 1 << 4;
        /// A jump or a call leads here.
        const JUMP_TARGET = 1 << 5;
        /// It advances an open-coded iterator.
        const ITER_NEXT = 1 << 6;
        /// A search has yet to get here. The analysis leaves it on no instruction.
        const UNVISITED = 1 << 7;
    }
}

/// A fault that belongs to one instruction.
#[cold]
pub(crate) fn blame(at: InsnIdx, fault: impl Into<Rejection>) -> Rejection {
    fault.into().at(at)
}

/// A program that is fit to be explored, and what exploration needs to know about it.
pub(crate) struct Analysis<'a> {
    pub hook: Hook<'a>,
    pub types: Types<'a>,
    pub members: Members,
    /// The tail calls and packet loads that data flow takes for ways out of their functions.
    pub early_returns: Vec<InsnIdx>,
    /// One entry for each instruction slot.
    pub flags: Vec<InsnFlags>,
    pub subprogs: Subprogs,
    pub maps: Maps<'a>,
    pub has_arena: bool,
    /// Whether any function takes or stores an argument on the stack.
    pub passes_on_stack: bool,
    /// Live registers and loops, for the kernels that compute them beforehand.
    pub flow: Option<Flow>,
    /// Live stack, for the kernels that compute that beforehand too.
    pub live_stack: Option<Box<LiveStack>>,
    /// Every call, and every load of a function's address, in order.
    pub calls: Vec<InsnIdx>,
    /// Every jump, in order.
    pub jumps: Vec<InsnIdx>,
    symbols: Vec<(InsnIdx, Symbol)>,
}

impl Analysis<'_> {
    /// The kernel symbol whose address an instruction loads.
    pub fn symbol(&self, at: InsnIdx) -> Option<Symbol> {
        self.symbols.binary_search_by_key(&at, |symbol| symbol.0).ok().map(|index| self.symbols[index].1)
    }
}

/// What every pass reads.
#[derive(Clone, Copy)]
struct Input<'a> {
    program: &'a Program,
    kernel: &'a Kernel,
    target: &'a Target,
}

impl Input<'_> {
    #[inline]
    fn insn(&self, at: InsnIdx) -> Insn {
        self.program.insns[at.index()]
    }
}

/// Runs the passes in the kernel's order, which decides the first error.
pub(crate) fn analyse<'a>(program: &'a Program, kernel: &'a Kernel) -> Result<Analysis<'a>, Rejection> {
    analyse_with(program, kernel, false)
}

/// The same. If it `narrates`, it also finds what only the log at level 2 shows.
pub(crate) fn analyse_with<'a>(
    program: &'a Program,
    kernel: &'a Kernel,
    narrates: bool,
) -> Result<Analysis<'a>, Rejection> {
    let target = kernel.target();
    let input = Input { program, kernel, target };
    target.check_modelled()?;
    let mut hook = load::check(input)?;
    let survey = Survey::of(&program.insns, kernel.target());
    let checks_fields_first = target.has(Feature::ChecksFieldsFirst);
    if checks_fields_first
        && let Some(&last) =
            survey.wide_loads.last().filter(|last| last.next().index() == program.insns.len())
    {
        return Err(blame(last, StructureFault::BrokenWideLoad));
    }

    if target.has(Feature::HasExceptions) {
        debug_info::check_function_records(input)?;
    }
    let mut subprogs = Subprogs::find(input, &survey)?;
    subprogs.check_boundaries(input, &survey)?;
    debug_info::check(input, &mut subprogs)?;
    let mut passes_on_stack = false;
    if target.has(Feature::HasStackArguments) {
        subprogs.count_stack_parameters(program);
        passes_on_stack = program.insns.iter().any(|insn| insn.stack_argument().is_some())
            || subprogs.iter().any(|(_, function)| function.stack_parameters > 0);
    }

    if target.has(Feature::AttachesFirst) {
        hook = attach::resolve(input, hook, &subprogs)?;
    }
    let mut maps = Maps::new(program, kernel);
    let symbols = references::resolve(input, &survey, &hook, &mut maps)?;
    if checks_fields_first {
        subprogs::admit_kfuncs(input, &survey)?;
    }
    if target.has(Feature::KfuncPrototypesDecide) {
        Callees::new(input, &hook).check_prototypes(&survey.calls, maps.arena().is_some())?;
    }
    let tables = if survey.indirect_jumps.is_empty() {
        JumpTables::default()
    } else {
        JumpTables::find(&survey, &subprogs, &maps)?
    };
    let mut flags = cfg::check(input, &survey, Callees::new(input, &hook), &mut subprogs, &tables)?;
    if !target.has(Feature::AttachesFirst) {
        hook = attach::resolve(input, hook, &subprogs)?;
    }

    let callees = Callees::new(input, &hook);
    let (mut flow, mut live_stack) = (None, None);
    if target.has(Feature::PrecomputesStackLiveness) {
        let graph = Graph::new(&program.insns, &survey, &flags, &subprogs, &tables);
        (flow, live_stack) = Some(solve(input, graph, &survey, &flags, callees, &maps, narrates)?).unzip();
    } else if target.has(Feature::AnalysesFlow) {
        let flow = flow.insert(Flow::of(&program.insns, &survey, &flags, callees));
        if target.has(Feature::CallbacksHaveComponents) {
            flow.add_callback_loops(&flags);
        }
    }
    if target.has(Feature::HasFastcall) {
        fastcall::mark(input, &survey, callees, &mut subprogs, &mut flags);
    }
    let types = Types::new(program, kernel);
    let has_arena = maps.arena().is_some();
    let early_returns = if target.has(Feature::FlowHasEarlyReturns) {
        let packet_loads = survey.packet_loads.iter().filter(|_| target.has(Feature::PacketLoadsReturn));
        survey.tail_calls(&program.insns).chain(packet_loads.copied()).collect()
    } else {
        Vec::new()
    };
    Ok(Analysis {
        early_returns,
        hook,
        has_arena,
        passes_on_stack,
        members: Members::default(),
        types,
        flags,
        subprogs,
        maps,
        flow,
        live_stack,
        calls: survey.calls,
        jumps: survey.jumps,
        symbols,
    })
}

/// Folds constants, drops the branches that they decide, and finds what is live in the rest.
#[inline(never)]
fn solve<'a>(
    input: Input<'a>,
    mut graph: Graph<'_>,
    survey: &Survey,
    flags: &[InsnFlags],
    callees: Callees<'a>,
    maps: &Maps<'a>,
    narrates: bool,
) -> Result<(Flow, Box<LiveStack>), Rejection> {
    let constants = Constants::of(&graph, maps);
    graph.settle(&constants.decided);
    let order = call_order::callees_first(input, &graph, &survey.calls)?;
    let frame_limit = input.target.limits().frames;
    let live_stack =
        live_stack::Analyser { graph: &graph, constants: &constants, callees, maps, frame_limit, narrates }
            .run(&order)?;
    let mut flow = Flow::of_graph(&graph, flags, callees, constants.decided);
    if narrates {
        flow.find_extensions(&graph, callees);
    }
    Ok((flow, Box::new(live_stack)))
}
