//! A second exploration for the engines, where the kernel's own may have missed a path.
//!
//! The verdict has to be the kernel's, holes included. Code that runs without checks needs the truth.

use std::fmt;
use std::sync::OnceLock;

use bpfv_abi::Program;

use crate::Options;
use crate::facts::Findings;
use crate::fault::{Rejection, Result};
use crate::machine::Machine;
use crate::target::Kernel;

/// What it takes to explore a program again. Only those who want to run it pay for that.
pub(crate) struct Doubt {
    wary: Kernel,
    options: Options,
    second: OnceLock<Result<Findings>>,
}

impl Doubt {
    #[cold]
    pub fn new(kernel: &Kernel, options: &Options) -> Doubt {
        let options = Options { log_level: None, ..options.clone() };
        Doubt { wary: kernel.wary(), options, second: OnceLock::new() }
    }

    pub fn settle(&self, program: &Program) -> std::result::Result<&Findings, &Rejection> {
        self.second.get_or_init(|| self.explore(program)).as_ref()
    }

    fn explore(&self, program: &Program) -> Result<Findings> {
        let analysis = crate::program::analyse(program, &self.wary)?;
        let mut machine = Machine::new(program, &self.wary, &analysis, &self.options);
        machine.explore_program()?;
        crate::finish::check(&machine)?;
        Ok(Findings::of(machine))
    }
}

impl fmt::Debug for Doubt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Doubt").field(&self.second).finish()
    }
}
