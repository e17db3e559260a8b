//! A differential run: many programs go to a guest and to our verifier, and the answers are compared.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use bpfv_abi::Program;
use bpfv_testkit::{Answer, Expected, Linux, Verdict, generate};

use crate::guest::{CachedGuest, Guest};
use crate::judge::{Difference, Judge};
use crate::mutate::Originals;
use crate::probe::Probes;
use crate::{Result, logs, shrink};

/// How many programs one boot is asked about.
const BATCH: usize = 20_000;

/// An emulated kernel needs half a minute for a million instructions, so longer verifications are left out.
const MAX_INSNS: u32 = 10_000;

/// Where a run's programs come from.
#[derive(Clone)]
pub enum Source {
    /// Structured programs, for the analysis.
    Generated,
    /// Single calls and context accesses, for the tables.
    Probes,
    /// The programs of the objects in this folder, slightly changed.
    Mutated(PathBuf),
}

/// Makes a seed's program, with its text or else its description.
type Maker<'a> = Box<dyn Fn(u64) -> Result<(String, Program)> + 'a>;

impl Source {
    fn name(&self) -> &'static str {
        match self {
            Self::Generated => "generated",
            Self::Probes => "probes",
            Self::Mutated(_) => "mutated",
        }
    }

    fn maker<'a>(&self, judge: &'a Judge, linux: Linux) -> Result<Maker<'a>> {
        let built = |source: String| Ok(judge.build(&source).map(|program| (source, program))?);
        Ok(match self {
            Self::Generated => Box::new(move |seed| built(generate(seed, judge.repertoire(linux)))),
            Self::Probes => {
                let probes = Probes::new(judge);
                Box::new(move |seed| built(probes.probe(judge, seed)))
            }
            Self::Mutated(folder) => {
                let originals = Originals::read(folder, linux)?;
                Box::new(move |seed| Ok(originals.mutant(seed)))
            }
        })
    }
}

/// What to run.
pub struct Run {
    /// The kernel to compare with.
    pub guest: Guest,
    /// A program is made from each.
    pub seeds: Range<u64>,
    /// How.
    pub source: Source,
    /// How many differences to shrink and explain.
    pub explain: usize,
    /// Where the guest's answers are cached and the differences are written.
    pub folder: PathBuf,
}

/// What a run found.
#[derive(Default)]
pub struct Tally {
    compared: u32,
    accepted: u32,
    too_long: u32,
    unanswered: u32,
    /// Programs on which an audit finds a wrong shortcut.
    unstable: u32,
    differences: BTreeMap<Difference, u32>,
}

struct Finding {
    difference: Difference,
    seed: u64,
    /// A generated program's text, or a mutant's description.
    text: String,
    program: Program,
    theirs: Answer,
    ours: Answer,
}

impl Run {
    /// Compares the answers, prints the tally, and writes a file for each explained difference.
    pub fn execute(&self) -> Result<Tally> {
        let (linux, judge) = (self.guest.linux, self.guest.judge());
        let make = self.source.maker(&judge, linux)?;
        let mut guest = CachedGuest::open(self.guest.clone(), &self.folder.join("answers"))?;
        let (mut tally, mut findings) = (Tally::default(), Vec::new());
        for start in self.seeds.clone().step_by(BATCH) {
            let mut batch = Vec::new();
            for seed in (start..self.seeds.end).take(BATCH) {
                let (text, program) = make(seed)?;
                if let Some(ours) = tally.screen(&judge, &program, seed) {
                    batch.push((seed, text, program, ours));
                }
            }
            let answers = guest.ask(batch.iter().map(|(_, _, program, _)| program))?;
            for ((seed, text, program, ours), theirs) in batch.into_iter().zip(answers) {
                if theirs.is_none() {
                    println!("seed {seed}: the guest crashed or ran out of time; bpfv says {ours}");
                }
                if let Some((difference, theirs)) = tally.count(theirs, &ours) {
                    findings.push(Finding { difference, seed, text, program, theirs, ours });
                }
            }
        }
        self.write_out(&judge, findings).map(|()| tally)
    }

    /// Lists every finding, then explains the smallest of each sort, the gravest first.
    fn write_out(&self, judge: &Judge, mut findings: Vec<Finding>) -> Result<()> {
        let folder = self.folder.join(format!("{}-{}", self.guest.name(), self.source.name()));
        if folder.exists() {
            fs::remove_dir_all(&folder)?;
        }
        fs::create_dir_all(&folder)?;
        findings.sort_by_key(|finding| (finding.difference, finding.program.insns.len()));
        let row = |it: &Finding| format!("{:?}\t{}\t{}\t{}\n", it.difference, it.seed, it.theirs, it.ours);
        fs::write(folder.join("all.tsv"), findings.iter().map(row).collect::<String>())?;

        let mut seen = BTreeSet::new();
        let (mut findings, repeats): (Vec<_>, Vec<_>) =
            findings.into_iter().partition(|it| seen.insert(it.sort()));
        findings.extend(repeats);
        findings.truncate(self.explain);
        // Shrinking runs in the guest, where only a reference kernel's rules are at hand.
        if !matches!(self.source, Source::Mutated(_)) && self.guest.other.is_none() {
            self.shrink(judge, &mut findings)?;
        }
        let logs =
            logs::of_both(&self.guest, &findings.iter().map(|finding| &finding.program).collect::<Vec<_>>())?;
        findings.iter().zip(logs).try_for_each(|(finding, logs)| self.write_finding(&folder, finding, logs))
    }

    fn shrink(&self, judge: &Judge, findings: &mut [Finding]) -> Result<()> {
        let sources = findings.iter().map(|finding| finding.text.clone()).collect();
        for (finding, source) in findings.iter_mut().zip(shrink::in_guest(&self.guest, sources)?) {
            finding.program = judge.build(&source)?;
            (finding.ours, finding.text) = (judge.answer(&finding.program), source);
        }
        let reports = self.guest.ask(findings.iter().map(|finding| &finding.program), 0)?;
        for (finding, report) in findings.iter_mut().zip(reports) {
            finding.theirs = report.map_or_else(|| Answer::unloaded("no answer"), |report| report.answer);
        }
        Ok(())
    }

    fn write_finding(&self, folder: &Path, finding: &Finding, logs: (String, String)) -> Result<()> {
        let Finding { difference, seed, text, theirs, ours, .. } = finding;
        let expected: Expected = [(self.guest.linux, theirs.clone())].into_iter().collect();
        let notes = format!("bpfv: {ours}\n{}", logs::first_difference(&logs.0, &logs.1));
        let notes: String = notes.lines().map(|line| format!("// {line}\n")).collect();
        let path = folder.join(seed.to_string());
        fs::write(
            path.with_extension("bpf"),
            format!("=== {difference:?}\n{}\n{expected}{notes}", text.trim_end()),
        )?;
        fs::write(path.with_extension("kernel.log"), logs.0)?;
        fs::write(path.with_extension("bpfv.log"), logs.1)?;
        println!("{difference:?}: {}", path.with_extension("bpf").display());
        Ok(())
    }
}

impl Finding {
    /// What findings of one cause are likely to share.
    fn sort(&self) -> (Difference, [String; 2]) {
        let words = |answer: &Answer| answer.message.replace(|c: char| !c.is_alphabetic(), "");
        let sides = if self.difference == Difference::Counts {
            Default::default()
        } else {
            [&self.theirs, &self.ours].map(words)
        };
        (self.difference, sides)
    }
}

impl Tally {
    /// Whether every answer agreed.
    pub fn is_clean(&self) -> bool {
        self.differences.is_empty() && self.unstable == 0 && self.compared > 0
    }

    /// Whether every verdict that was given agreed.
    pub fn has_right_verdicts(&self) -> bool {
        self.differences.keys().all(|&it| it > Difference::FalseReject)
            && self.unstable == 0
            && self.compared > 0
    }

    /// Our answer, unless the program is too long for a guest.
    fn screen(&mut self, judge: &Judge, program: &Program, seed: u64) -> Option<Answer> {
        let Some(ours) = judge.answer_within(program, MAX_INSNS) else {
            self.too_long += 1;
            return None;
        };
        if let Some(finding) = judge.audit(program, MAX_INSNS) {
            println!("seed {seed}: {finding}");
            self.unstable += 1;
        }
        Some(ours)
    }

    fn count(&mut self, theirs: Option<Answer>, ours: &Answer) -> Option<(Difference, Answer)> {
        let Some(theirs) = theirs.filter(|theirs| theirs.verdict != Verdict::Unloaded) else {
            self.unanswered += 1;
            return None;
        };
        self.compared += 1;
        self.accepted += u32::from(theirs.verdict == Verdict::Accept);
        let difference = Difference::between(&theirs, ours)?;
        *self.differences.entry(difference).or_default() += 1;
        Some((difference, theirs))
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { compared, accepted, too_long, unanswered, unstable, .. } = self;
        let count = |difference| self.differences.get(&difference).copied().unwrap_or(0);
        write!(f, "{compared} compared ({accepted} accepted by the kernel): ")?;
        write!(
            f,
            "{} false accepts, {} false rejects, ",
            count(Difference::FalseAccept),
            count(Difference::FalseReject)
        )?;
        write!(
            f,
            "{} without a verdict, {} other counts, ",
            count(Difference::NoVerdict),
            count(Difference::Counts)
        )?;
        write!(f, "{} other messages, {unstable} changed by a shortcut; ", count(Difference::Message))?;
        write!(
            f,
            "left out: {too_long} over {MAX_INSNS} instructions, {unanswered} that the kernel did not judge"
        )
    }
}
