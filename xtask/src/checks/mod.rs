//! The checks that `cargo test` cannot make, and which of them CI runs when.

mod classic_filters;
mod corpus;
mod dispatch;
mod exec;
mod fuzz;
pub mod guests;
mod install;
mod installed;
mod loads;
mod log_agreement;
mod lookups;
mod machines;
mod planted_bugs;
mod platforms;
mod proportion;
mod real_programs;
mod reports;
mod tools;
mod tracer;
mod tracer_peers;
mod verifier_counts;

use std::time::Instant;

use anyhow::{Context, Result, ensure};
use clap::Parser;

/// What `.ci/run` adds to the tests and the lints.
pub const QUICK: &[&str] = &[
    "readme",
    "aarch64-engines",
    "classic-filters",
    "corpus",
    "faults loads tracing files running",
    "instruction-counts",
    "lookup-counts",
    "proportion",
    "threaded-dispatch",
    "trace-counts",
];

/// What `.ci/full` adds to `.ci/run`.
pub const SLOW: &[&str] = &[
    "aya-example",
    "classic-in-linux",
    "differential",
    "exec-as-root",
    "exec-corpus",
    "fuzz",
    "install",
    "loads",
    "machines",
    "planted-bugs",
    "platforms",
    "reports",
    "test-run",
    "trace-aarch64",
    "trace-peers",
    "trace-programs",
    "trace-sqlite",
    "trace-stress",
];

#[derive(Parser)]
pub enum Check {
    /// Check: the README's first command, as it stands there
    Readme,
    /// Check: the engine tests and the JIT's own, on the aarch64 back end under QEMU
    Aarch64Engines,
    /// Check: classic filters against tcpdump and libseccomp, on both engines
    ClassicFilters,
    /// Check: exact agreement with the kernels' answers on the corpus
    Corpus,
    /// Check: the small inputs on which bpfv was once wrong
    Faults {
        /// loads, tracing, files or running [default: all]
        groups: Vec<String>,
    },
    /// Check: verifying has not become dearer
    InstructionCounts,
    /// Check: looking a key up in a map has not become dearer
    LookupCounts,
    /// Check: work grows in step with the input, and large inputs fit in 1 GiB
    Proportion,
    /// Check: the optimised interpreter jumps from handler to handler, and never calls
    ThreadedDispatch,
    /// Check: a traced call has not become dearer
    TraceCounts,
    /// Check: examples/aya without root, and then in a guest
    AyaExample,
    /// Check: random classic filters against a guest's SO_ATTACH_FILTER and seccomp
    ClassicInLinux,
    /// Check: the recorded answers still hold, and the guests agree on random programs
    Differential(guests::DifferentialArgs),
    /// Check: under `bpfv exec`, nothing of root's reaches a guest's kernel
    ExecAsRoot,
    /// Check: libbpf, cilium/ebpf and aya print the guests' rows under `bpfv exec`; needs Go
    ExecCorpus,
    /// Check: the fuzz targets find nothing
    Fuzz(fuzz::Args),
    /// Check: bpfv installs from its packages and from git, and every command of each copy works without root
    Install(install::Args),
    /// Check: the recorded answers of libbpf, cilium/ebpf and aya still hold; needs Go
    Loads {
        /// Write the guests' answers in their place
        #[arg(long)]
        record: bool,
    },
    /// Check: our log has the lines that the kernel's selftests expect
    LogAgreement(log_agreement::Args),
    /// Check: witnesses and probes find the rules of other kernels, and probing leaves no trace
    Machines {
        /// Names in xtask/guest/kernels.tsv, or folders of the lab
        #[arg(default_values = ["6.12.43", "6.17", "7.2"])]
        kernels: Vec<String>,
    },
    /// Check: the tests catch each bug of planted-bugs.toml
    PlantedBugs {
        /// Plant only the bugs whose name has one of these
        words: Vec<String>,
    },
    /// Check: the oldest supported Rust builds for Linux, macOS and wasm32
    Platforms,
    /// Check: the mistakes from public reports fail in a guest, and load once the advice is followed
    Reports,
    /// Check: the engines against a guest's BPF_PROG_TEST_RUN
    TestRun(guests::TestRunArgs),
    /// Check: the tracer's tests and the lints on aarch64, under QEMU and in a guest
    TraceAarch64,
    /// Check: --pid on Redis under load, a late library against ltrace, and lost bytes against valgrind
    TracePeers {
        /// How often to attach and detach
        #[arg(long, default_value_t = 100)]
        rounds: u32,
    },
    /// Check: real programs run unchanged under the profile and under --leaks
    TracePrograms {
        /// Run only the programs whose name has one of these
        words: Vec<String>,
    },
    /// Check: every function of SQLite traced, against callgrind
    TraceSqlite {
        /// For the compiler; `-O2 -fpatchable-function-entry=10,5` takes a minute longer
        #[arg(allow_hyphen_values = true, default_value = "-O0")]
        flags: Vec<String>,
    },
    /// Check: links come and go while three threads make a hundred million calls, and many random conventions
    TraceStress,
}

impl Check {
    pub fn run(self) -> Result<()> {
        match self {
            Check::Readme => install::readme(),
            Check::Aarch64Engines => platforms::aarch64_engines(),
            Check::ClassicFilters => classic_filters::run(),
            Check::Corpus => corpus::agreement(),
            Check::Faults { groups } => corpus::faults(&groups),
            Check::InstructionCounts => verifier_counts::run(),
            Check::LookupCounts => lookups::run(),
            Check::Proportion => proportion::run(),
            Check::ThreadedDispatch => dispatch::run(),
            Check::TraceCounts => tracer::instruction_counts(),
            Check::AyaExample => guests::aya_example(),
            Check::ClassicInLinux => guests::classic_filters(),
            Check::Differential(args) => guests::differential(&args),
            Check::ExecAsRoot => exec::as_root(),
            Check::ExecCorpus => exec::corpus(),
            Check::Fuzz(args) => fuzz::run(&args),
            Check::Install(args) => install::run(&args),
            Check::Loads { record } => loads::run(record),
            Check::LogAgreement(args) => log_agreement::run(&args),
            Check::Machines { kernels } => machines::run(&kernels),
            Check::PlantedBugs { words } => planted_bugs::run(&words),
            Check::Platforms => platforms::oldest_rust(),
            Check::Reports => reports::run(),
            Check::TestRun(args) => guests::test_run(&args),
            Check::TraceAarch64 => platforms::aarch64_tracer(),
            Check::TracePeers { rounds } => tracer_peers::run(rounds),
            Check::TracePrograms { words } => real_programs::run(&words),
            Check::TraceSqlite { flags } => tracer::sqlite(&flags),
            Check::TraceStress => tracer::stress(),
        }
    }
}

fn parse(line: &str) -> Result<Check> {
    Check::try_parse_from(["xtask"].into_iter().chain(line.split(' '))).with_context(|| line.to_owned())
}

/// Runs each check under a heading. One that fails is no reason to skip the others.
pub fn run_all(lines: &[&str]) -> Result<()> {
    let mut failed = Vec::new();
    for &line in lines {
        println!("=== cargo xtask {line}");
        let start = Instant::now();
        if let Err(error) = parse(line)?.run() {
            eprintln!("xtask: {line}: {error:#}");
            failed.push(line);
        }
        println!("=== {} s: cargo xtask {line}", start.elapsed().as_secs());
    }
    ensure!(failed.is_empty(), "these checks failed: {}", failed.join(", "));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lists_name_only_checks_that_exist() {
        assert_eq!(QUICK.iter().chain(SLOW).find(|line| parse(line).is_err()), None);
    }
}
