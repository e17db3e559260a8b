//! The command line of the tool that compares the verifier with real kernels.

use std::path::PathBuf;
use std::process::ExitCode;
use std::{fs, io};

use bpfv_fidelity::audit::Audited;
use bpfv_fidelity::cases::{self, Suite};
use bpfv_fidelity::differential::{Run, Source};
use bpfv_fidelity::doubts::Doubts;
use bpfv_fidelity::guest::{Guest, replay};
use bpfv_fidelity::judge::Difference;
use bpfv_fidelity::survey::Survey;
use bpfv_fidelity::{Result, admission, selection, shrink};
use bpfv_testkit::{Linux, generate};
use bpfv_verifier::{Capabilities, Options};
use clap::{Parser, Subcommand};

/// Compares bpfv's verifier with real kernels in virtual machines.
#[derive(Parser)]
struct Arguments {
    /// The program that runs `VERSION COMMAND...` in a reference kernel's guest.
    #[arg(long, global = true, default_value = concat!(env!("CARGO_MANIFEST_DIR"), "/../../xtask/vm"))]
    vm: PathBuf,
    /// The capabilities that random programs are loaded with. A case names its own.
    #[arg(long, global = true, default_value = "all")]
    caps: Capabilities,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Writes the guests' answers into case files.
    Bless {
        #[arg(default_value = cases::FOLDER)]
        paths: Vec<PathBuf>,
        /// The kernels to ask. The others keep their recorded answers.
        #[arg(long, value_delimiter = ',', default_values_t = Linux::ALL)]
        kernel: Vec<Linux>,
    },
    /// Checks that the guests give the answers in case files.
    Confirm {
        #[arg(default_value = cases::FOLDER)]
        paths: Vec<PathBuf>,
        #[arg(long, value_delimiter = ',', default_values_t = Linux::ALL)]
        kernel: Vec<Linux>,
    },
    /// Checks that our verifier gives the answers in case files.
    Check {
        #[arg(default_value = cases::FOLDER)]
        paths: Vec<PathBuf>,
        #[arg(long, value_delimiter = ',', default_values_t = Linux::ALL)]
        kernel: Vec<Linux>,
    },
    /// Shows where our level-2 log first departs from the guest's, for each case.
    Logs {
        #[arg(default_value = cases::FOLDER)]
        paths: Vec<PathBuf>,
        #[arg(long, default_value = "6.12")]
        kernel: Linux,
        /// Asks this kernel of the launcher's, which is no reference kernel, instead.
        #[arg(long, value_name = "NAME", conflicts_with = "kernel")]
        other: Option<String>,
    },
    /// Compares our answers with the guests' on random programs, and shrinks what differs.
    Differ {
        #[arg(long, value_delimiter = ',', default_value = "6.12")]
        kernel: Vec<Linux>,
        /// Asks this kernel of the launcher's, which is no reference kernel, instead. Nothing is shrunk.
        #[arg(long, value_name = "NAME", conflicts_with = "kernel")]
        other: Option<String>,
        /// Knows that kernel by its types alone. Only a wrong verdict then fails the run.
        #[arg(long, requires = "other")]
        unprobed: bool,
        /// How many programs to make for each kernel.
        #[arg(long, default_value_t = 5000)]
        count: u64,
        /// The first program's seed.
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Mutates the programs of the objects in this folder, instead of generating programs.
        #[arg(long, value_name = "FOLDER")]
        mutate: Option<PathBuf>,
        /// Makes single calls and context accesses from every kind of program, instead.
        #[arg(long, conflicts_with = "mutate")]
        probe: bool,
        /// How many differences to shrink and explain.
        #[arg(long, default_value_t = 8)]
        explain: usize,
        /// Where the guests' answers are cached and the differences are written.
        #[arg(long, default_value = "target/fidelity")]
        out: PathBuf,
    },
    /// Compares our answers with the guests' on types and maps that are changed at random.
    Admit {
        /// A folder of objects to start from.
        folder: PathBuf,
        #[arg(long, value_delimiter = ',', default_values_t = Linux::ALL)]
        kernel: Vec<Linux>,
        /// How many questions to ask each kernel.
        #[arg(long, default_value_t = 2000)]
        count: u64,
        /// The first question's seed.
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Checks each of our verifier's shortcuts against the work that it stands for.
    Audit {
        #[arg(long, value_delimiter = ',', default_values_t = Linux::ALL)]
        kernel: Vec<Linux>,
        /// How many programs to generate for each kernel.
        #[arg(long, default_value_t = 5000)]
        count: u64,
        /// The first program's seed.
        #[arg(long, default_value_t = 0)]
        seed: u64,
        /// Takes the programs of the objects in this folder, instead of generating programs.
        #[arg(long, value_name = "FOLDER")]
        objects: Option<PathBuf>,
    },
    /// Checks that no undecided rule turns a verdict that is given without probes, on the cases and on random programs.
    Doubts {
        #[arg(long, value_delimiter = ',', default_values_t = Linux::ALL)]
        kernel: Vec<Linux>,
        /// How many programs to generate for each kernel.
        #[arg(long, default_value_t = 1000)]
        count: u64,
        /// The first program's seed.
        #[arg(long, default_value_t = 0)]
        seed: u64,
    },
    /// Finds the rules of kernels that are no reference kernels, and compares our answers to the cases with theirs.
    Survey {
        /// The launcher's names for them.
        #[arg(required = true)]
        kernels: Vec<String>,
        /// Also looks for a rule that would mend each difference.
        #[arg(long)]
        explain: bool,
        /// Where the guests' answers are cached.
        #[arg(long, default_value = ANSWERS)]
        out: PathBuf,
    },
    /// Prints the probes for `crates/probe/src/probes.bpf`, chosen from the cases.
    Probes,
    /// Prints the program that `differ` generates from a seed.
    Generate {
        seed: u64,
        #[arg(long, default_value = "6.12")]
        kernel: Linux,
    },
    /// Makes a batch of system calls. It refuses to run anywhere but in a guest.
    #[command(hide = true)]
    Replay { seconds: u32, batch: PathBuf },
    /// Shrinks programs. It refuses to run anywhere but in a guest.
    #[command(hide = true)]
    Shrink { kernel: Linux, sources: PathBuf },
}

const ANSWERS: &str = "target/fidelity/answers";

/// How many seconds a guest may spend on one random program.
const PATIENCE: u32 = 10;

/// Few generated programs take more instructions, and those would take most of an audit's time.
const AUDITED_INSNS: u32 = 10_000;

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("fidelity: {error}");
            ExitCode::from(2)
        }
    }
}

/// Whether all that was compared agreed.
fn run(Arguments { vm, caps, command }: Arguments) -> Result<bool> {
    let guest =
        |linux| Guest { launcher: Some(vm.clone()), linux, other: None, patience: 0, capabilities: caps };
    match command {
        Command::Bless { paths, kernel } => {
            let suite = Suite::read(&paths)?;
            let answers = kernel.into_iter().map(|linux| Ok((linux, suite.ask(&guest(linux))?)));
            let answers = answers.collect::<Result<Vec<_>>>()?;
            suite.record(&answers).map(|()| true)
        }
        Command::Confirm { paths, kernel } => {
            let suite = Suite::read(&paths)?;
            each(kernel, |linux| Ok(report(&suite, linux, &suite.confirm(&guest(linux))?)))
        }
        Command::Check { paths, kernel } => {
            let suite = Suite::read(&paths)?;
            each(kernel, |linux| Ok(report(&suite, linux, &suite.check(linux, &Options::default()))))
        }
        Command::Logs { paths, kernel, other } => {
            let guest =
                other.map_or(Ok(guest(kernel)), |name| guest(kernel).booting(&name, ANSWERS.as_ref()))?;
            let suite = Suite::read(&paths)?;
            Ok(report(&suite, kernel, &suite.compare_logs(&guest)?))
        }
        Command::Differ { kernel, other, unprobed, count, seed, mutate, probe, explain, out } => {
            each(kernel, |linux| {
                let (guest, seeds) =
                    (Guest { patience: PATIENCE, ..guest(linux) }, seed..seed.saturating_add(count));
                let guest = match &other {
                    Some(name) => guest.booting(name, &out.join("answers"))?,
                    None => guest,
                };
                let guest = if unprobed { guest.unprobed() } else { guest };
                let name = guest.name();
                let source = mutate
                    .clone()
                    .map_or(if probe { Source::Probes } else { Source::Generated }, Source::Mutated);
                let tally = Run { guest, seeds, source, explain, folder: out.clone() }.execute()?;
                println!("{name}: {tally}");
                Ok(if unprobed { tally.has_right_verdicts() } else { tally.is_clean() })
            })
        }
        Command::Admit { folder, kernel, count, seed } => each(kernel, |linux| {
            let tally = admission::compare(&guest(linux), &folder, seed..seed.saturating_add(count))?;
            println!("{linux}: {tally}");
            Ok(tally.is_clean())
        }),
        Command::Audit { kernel, count, seed, objects } => each(kernel, |linux| {
            let Audited { count, findings } = match &objects {
                Some(folder) => Audited::objects((linux, caps), folder)?,
                None => Audited::generated((linux, caps), seed..seed.saturating_add(count), AUDITED_INSNS)?,
            };
            findings.iter().for_each(|finding| println!("{finding}"));
            println!("{linux}: {count} programs, {} findings", findings.len());
            Ok(count > 0 && findings.is_empty())
        }),
        Command::Doubts { kernel, count, seed } => each(kernel, |linux| {
            let (suite, mut doubts) = (Suite::read(&[cases::FOLDER])?, Doubts::of(linux, caps));
            let repertoire = doubts.unprobed.repertoire(linux);
            let generated = (seed..seed.saturating_add(count))
                .map(|seed| (format!("seed {seed}"), generate(seed, repertoire)));
            for (name, source) in
                suite.cases().map(|(place, case)| (place, case.source.clone())).chain(generated)
            {
                if let Ok(program) = doubts.unprobed.build(&source) {
                    doubts.check(&name, &program);
                }
            }
            for (rule, programs) in &doubts.findings {
                println!("{rule} turns {} verdicts, as on {}", programs.len(), programs[0]);
            }
            println!("{linux}: {} verdicts, {} rules that turn one", doubts.count, doubts.findings.len());
            Ok(doubts.count > 0 && doubts.findings.is_empty())
        }),
        Command::Survey { kernels, explain, out } => {
            let suite = Suite::read(&[cases::FOLDER])?;
            kernels.into_iter().try_fold(true, |all, name| {
                let other = Guest { patience: PATIENCE, ..guest(Linux::V6_12) }.booting(&name, &out)?;
                let Survey { report, contradictions, cases, differences } = Survey::of(&other, &suite, &out, explain)?;
                let count = |wanted| differences.iter().filter(|&&it| it == wanted).count();
                let [accepts, rejects, none, counts, messages] = {
                    use Difference::*;
                    [FalseAccept, FalseReject, NoVerdict, Counts, Message].map(count)
                };
                println!(
                    "{report}{name}: {contradictions} rules contradicted; of {cases} cases, {accepts} false accepts, \
                     {rejects} false rejects, {none} without a verdict, {counts} with other counts, {messages} with other messages"
                );
                Ok(all && contradictions + accepts == 0)
            })
        }
        Command::Probes => {
            print!("{}", selection::choose(&Suite::read(&[cases::FOLDER])?));
            Ok(true)
        }
        Command::Generate { seed, kernel } => {
            print!("{}", generate(seed, guest(kernel).judge().repertoire(kernel)));
            Ok(true)
        }
        Command::Replay { seconds, batch } => {
            replay(&fs::read(batch)?, seconds, &mut io::stdout()).map(|()| true)
        }
        Command::Shrink { kernel, sources } => {
            print!("{}", shrink::here(&guest(kernel), &fs::read_to_string(sources)?)?);
            Ok(true)
        }
    }
}

/// Whether `agrees` holds for every kernel. One that does not is no reason to stop.
fn each(kernels: Vec<Linux>, agrees: impl Fn(Linux) -> Result<bool>) -> Result<bool> {
    kernels.into_iter().try_fold(true, |all, linux| Ok(agrees(linux)? && all))
}

fn report(suite: &Suite, linux: Linux, complaints: &[String]) -> bool {
    complaints.iter().for_each(|complaint| println!("{complaint}"));
    println!("{linux}: {} of {} cases differ", complaints.len(), suite.cases().count());
    complaints.is_empty()
}
