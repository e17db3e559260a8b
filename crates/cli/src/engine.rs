//! The options that choose an engine.

use bpfv_interp::Interpreter;
use bpfv_jit::Jit;
use bpfv_runtime::engine::Engine;

/// The values of `--engine`.
#[derive(clap::ValueEnum, Clone, Copy, PartialEq, Eq)]
pub enum Choice {
    /// The interpreter
    Interp,
    /// Machine code for x86_64 or aarch64
    Jit,
}

#[derive(clap::Args, Clone, Default)]
pub struct EngineArgs {
    /// What runs the program [default: jit, where it has a back end]
    #[arg(long = "engine", value_name = "ENGINE", value_enum, ignore_case = true)]
    pub choice: Option<Choice>,

    /// Name the JIT's code in /tmp/perf-PID.map, for profilers
    #[arg(long)]
    pub perf_map: bool,
}

impl EngineArgs {
    /// The engine that was asked for, or the fastest.
    pub fn engine(&self) -> Box<dyn Engine> {
        match self.choice.unwrap_or(if Jit::IS_SUPPORTED { Choice::Jit } else { Choice::Interp }) {
            Choice::Interp => Box::new(Interpreter),
            Choice::Jit if self.perf_map => Box::new(Jit::new().perf_map(true)),
            Choice::Jit => Box::new(Jit::new()),
        }
    }
}
