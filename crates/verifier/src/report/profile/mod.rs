//! Where a verification's work goes: by instruction, call chain and loop, and what prevents pruning.

mod counter;
mod loops;
mod stack;

use std::fmt;

use bpfv_abi::{Home, Program, Variable};
use bpfv_isa::{InsnIdx, Reg};

use self::counter::Counter;
pub use self::loops::Loop;
use self::loops::Nest;
pub use self::stack::StackFrame;
use super::explain::Variables;
use crate::fault::Rejection;
use crate::options::Options;
use crate::options::Stats;
use crate::search::explore;
use crate::state::Cell;
use crate::target::Kernel;
use crate::verify::worded_in_full;

/// The work of one verification, as far as it got.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Profile {
    /// The verifier's counts. The samples add up to them.
    pub stats: Stats,
    /// Why the program was not accepted, if it was not.
    pub rejection: Option<Rejection>,
    /// The work at each instruction, apart for each chain of calls that leads there.
    pub samples: Vec<Sample>,
    /// The loops, in the order of their heads.
    pub loops: Vec<Loop>,
    /// What kept paths from being pruned, worst first.
    pub obstacles: Vec<Obstacle>,
    /// The chain of calls that needs the most stack, outermost first.
    pub deepest_chain: Vec<StackFrame>,
    /// The last instruction that was checked.
    pub(super) last: Option<InsnIdx>,
    chains: Vec<Vec<InsnIdx>>,
    innermost_loop: Vec<Option<usize>>,
}

/// The work at one instruction, reached through one chain of calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Sample {
    /// The instruction.
    pub at: InsnIdx,
    /// How many times it was processed.
    pub insns: u32,
    /// How many states were saved there.
    pub states: u32,
    chain: usize,
}

/// A register or stack slot in which paths differed from an earlier visit, in a way that mattered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// Where pruning was tried.
    pub at: InsnIdx,
    /// Where the function that owns the location was: `at`, or for a caller its call.
    pub owner: InsnIdx,
    /// The register or slot.
    pub location: Location,
    /// How many paths it kept from being pruned.
    pub misses: u32,
}

/// A place for a value in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Location {
    /// A register.
    Register(Reg),
    /// The eight bytes at this offset from the frame pointer.
    Stack(i32),
}

impl Location {
    /// The variable that is kept here. Of several, the one declared last.
    pub fn variable(self, variables: Vec<Variable>) -> Option<Variable> {
        let is_here = |variable: &Variable| match (variable.home, self) {
            (Home::Register(home, 0), Location::Register(reg)) => home == reg,
            (Home::Stack { off, size: ..=8 }, Location::Stack(slot)) => off == slot,
            _ => false,
        };
        variables.into_iter().filter(is_here).max_by_key(|variable| variable.line)
    }
}

impl From<Cell> for Location {
    fn from(cell: Cell) -> Location {
        match cell {
            Cell::Reg(reg) => Location::Register(reg),
            Cell::Slot(slot) => Location::Stack(slot.offset()),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::Register(reg) => reg.fmt(f),
            Location::Stack(off) => write!(f, "fp{off}"),
        }
    }
}

impl Obstacle {
    /// The source's variable in that location, if one is known.
    pub fn variable(&self, variables: Variables<'_>) -> Option<Variable> {
        self.location.variable(variables(self.owner))
    }
}

impl Profile {
    /// The calls that lead to a sample, outermost first. A global function is verified with none.
    pub fn calls(&self, sample: &Sample) -> &[InsnIdx] {
        &self.chains[sample.chain]
    }

    /// The loops of its own function that hold an instruction, from the inside out.
    pub fn loops_at(&self, at: InsnIdx) -> impl Iterator<Item = &Loop> {
        loops::around(&self.loops, &self.innermost_loop, at).map(|index| &self.loops[index])
    }

    fn add_samples_to_loops(&mut self) {
        for sample in &self.samples {
            let places = self.chains[sample.chain].iter().chain([&sample.at]);
            let mut around: Vec<usize> =
                places.flat_map(|&at| loops::around(&self.loops, &self.innermost_loop, at)).collect();
            // A function that calls itself is in its loops more than once.
            around.sort_unstable();
            around.dedup();
            for index in around {
                self.loops[index].insns += sample.insns;
                self.loops[index].states += sample.states;
            }
        }
    }
}

/// Verifies a program and accounts for the work. A program that is rejected has a profile too.
pub fn profile(program: &Program, kernel: &Kernel) -> Profile {
    profile_with(program, kernel, &Options::default())
}

pub(crate) fn profile_with(program: &Program, kernel: &Kernel, options: &Options) -> Profile {
    let analysis = match crate::program::analyse(program, kernel) {
        Ok(analysis) => analysis,
        Err(rejection) => return Profile { rejection: Some(rejection), ..Profile::default() },
    };
    let mut counter = Counter::new(Nest::of(&program.insns, &analysis));
    let explored = explore(program, kernel, &analysis, options, Some(&mut counter));
    let mut profile = Profile {
        stats: explored.stats,
        rejection: worded_in_full(crate::finish::verdict(&explored), &explored, options).err(),
        deepest_chain: stack::deepest_chain(&explored),
        ..counter.into_profile()
    };
    profile.add_samples_to_loops();
    profile
}
