//! Chooses the probes of `bpfv kernel capture --probe` from among the recorded cases.

use std::collections::HashSet;

use bpfv_abi::Program;
use bpfv_probe::{Batch, Observation};
use bpfv_testkit::{Case, Linux};
use bpfv_verifier::{Basis, Feature, Kernel, LogLevel, Options, Rulebook, verify};

use crate::cases::{Suite, capabilities};
use crate::judge::Judge;

const HEADING: &str = "\
// The probes: after each `=== RULE`, a program that fares differently with and without that rule.
// `fidelity probes` chooses them from the recorded cases, and writes this file.
";
const MOST_INSNS: u32 = 400;
const MOST_PER_RULE: usize = 2;

/// Loading a program that names one of these prints a warning, or switches something on.
const NOISY: [&str; 6] =
    ["printk", "probe_write_user", "crash_kexec", "override_return", "scx.slice", "scx.dsq_vtime"];

/// A case, as built for each of the kernels that probes have to work on.
struct Candidate<'a> {
    case: &'a Case,
    built: Vec<Option<(Program, Observation)>>,
}

/// The text of the file of probes.
pub fn choose(suite: &Suite) -> String {
    let kernels: Vec<Kernel> = ["5.10", "5.15", "6.1", "6.6", "6.8", "6.12", "6.18", "7.0", "7.3"]
        .map(|name| Judge::of_release(name).kernel)
        .into();
    let is_harmless =
        |case: &Case| capabilities(case).is_all() && !NOISY.iter().any(|word| case.source.contains(word));
    // That release finds bugs in itself that none of the others has.
    let touchy = Judge::of_release("6.17");
    let upsets_6_17 = |case: &Case| {
        let answer = touchy.build(&case.source).ok().and_then(|it| touchy.answer_within(&it, MOST_INSNS));
        answer.is_some_and(|answer| admits_a_bug(&answer.message))
    };
    let cases = suite.cases().map(|(_, case)| case).filter(|case| is_harmless(case) && !upsets_6_17(case));
    let candidates: Vec<Candidate<'_>> = cases.filter_map(|case| Candidate::new(case, &kernels)).collect();
    let witnessed = Rulebook::read(kernels[0].types());
    let mut text = HEADING.to_owned();
    for &rule in Feature::ALL {
        let flipped: Vec<_> =
            kernels.iter().map(|it| it.with_target(it.target().with(rule, !it.has(rule)))).collect();
        let mut showing: Vec<(&Candidate<'_>, u32)> =
            candidates.iter().map(|it| (it, it.shows(&flipped))).filter(|it| it.1 != 0).collect();
        let mut unshown = u32::MAX;
        // A witness needs no probe, but one holds it to the truth.
        for _ in 0..if witnessed.basis(rule) == Basis::Witness { 1 } else { MOST_PER_RULE } {
            showing.sort_by_key(|(it, shown)| ((!(shown & unshown)).count_ones(), it.length()));
            let is_useful = |(it, shown): &&(&Candidate<'_>, u32)| {
                shown & unshown != 0 && !it.upsets(&kernels) && !it.upsets(&flipped)
            };
            let Some(&(best, shown)) = showing.iter().find(is_useful) else { break };
            text += &format!("\n=== {}\n{}", rule.name(), best.tidied(&kernels));
            unshown &= !shown;
        }
    }
    text
}

impl<'a> Candidate<'a> {
    fn new(case: &'a Case, kernels: &[Kernel]) -> Option<Candidate<'a>> {
        let answers = || Linux::ALL.into_iter().filter_map(|linux| case.expected.on(linux));
        let is_small = answers().all(|answer| answer.insns <= MOST_INSNS && !admits_a_bug(&answer.message));
        let build = |kernel: &Kernel| {
            let program = bpfv_testkit::build(&case.source, kernel.types()).ok()?;
            let observed = Observation::of(&program, kernel).filter(|it| it.insns <= MOST_INSNS)?;
            (program.insns.len() <= MOST_INSNS as usize).then_some((program, observed))
        };
        is_small.then(|| Candidate { case, built: kernels.iter().map(build).collect() })
    }

    /// A bit for each kernel on which it fares otherwise once a rule is flipped.
    fn shows(&self, flipped: &[Kernel]) -> u32 {
        let differs = |(built, kernel): (&Option<(Program, Observation)>, &Kernel)| {
            let Some((program, observed)) = built else { return false };
            let mut options = Options::default();
            options.insn_limit = MOST_INSNS;
            let outcome = verify(program, kernel, &options);
            let has_verdict = outcome.result.as_ref().err().is_none_or(|why| why.is_verdict());
            let flipped = (outcome.result.is_ok(), outcome.stats.insns, outcome.stats.states);
            has_verdict
                && flipped.1 <= MOST_INSNS
                && flipped != (observed.is_accepted, observed.insns, observed.states)
        };
        self.built.iter().zip(flipped).map(differs).fold(0, |bits, differs| bits << 1 | u32::from(differs))
    }

    /// Whether one of these kernels would find fault with itself, which it also reports to its own log.
    fn upsets(&self, kernels: &[Kernel]) -> bool {
        let mut options = Options::default();
        options.log_level = Some(LogLevel::Everything);
        let mut programs =
            self.built.iter().zip(kernels).filter_map(|(built, kernel)| Some((&built.as_ref()?.0, kernel)));
        programs.any(|(program, kernel)| admits_a_bug(&verify(program, kernel, &options).log))
    }

    fn length(&self) -> usize {
        self.built.iter().flatten().map(|it| it.0.insns.len() + 4 * it.0.maps.len()).max().unwrap_or(0)
    }

    /// Its text without the lines that change nothing.
    fn tidied(&self, kernels: &[Kernel]) -> String {
        let calls = |lines: &[&str]| {
            let of = |kernel: &Kernel| {
                let mut batch = Batch::default();
                batch.ask(&bpfv_testkit::build(&lines.join("\n"), kernel.types()).ok()?, 0);
                Some(batch.steps)
            };
            kernels.iter().map(of).collect::<Vec<_>>()
        };
        let mut lines: Vec<&str> =
            self.case.source.lines().map(|line| line.trim().trim_matches(';').trim()).collect();
        let (whole, mut tried) = (calls(&lines), HashSet::new());
        while let Some(at) = (0..lines.len()).find(|&at| tried.insert(lines[at].as_ptr())) {
            let line = lines.remove(at);
            if calls(&lines) != whole {
                lines.insert(at, line);
            }
        }
        lines.iter().map(|line| format!("{line}\n")).collect()
    }
}

fn admits_a_bug(log: &str) -> bool {
    ["bug", "BUG", "VIOLATION", "internal error", "misconfigured"].iter().any(|word| log.contains(word))
}
