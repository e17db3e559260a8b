//! Our verifier's answers in the form of a guest's, and how far two answers agree.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bpfv_abi::Program;
use bpfv_testkit::{Answer, BuildError, Linux, Repertoire, Verdict, build};
use bpfv_verifier::{Capabilities, Kernel, Mode, Options, Release, Target, verify};

use crate::guest::{Report, last_line};

/// Our verifier, set up as one reference kernel.
pub struct Judge {
    /// What it verifies against.
    pub kernel: Kernel,
}

impl Judge {
    /// The verifier that should answer as `linux` does.
    pub fn new(linux: Linux) -> Self {
        let release = Release::from_name(linux.name()).expect("a reference kernel is modelled");
        let kernel = Kernel::new(release, Arc::new(linux.types()), linux.config());
        Self { kernel: kernel.without_symbols(linux.unlinked()) }
    }

    /// A release's rules, with the types of the next reference kernel.
    pub fn of_release(name: &str) -> Self {
        let release = Release::from_name(name).expect("it is modelled");
        let next = Linux::ALL.into_iter().find(|linux| Release::from_name(linux.name()) >= Some(release));
        let kernel = Self::new(next.expect("the newest is a reference kernel")).kernel;
        Self { kernel: kernel.with_target(Target::of(release)) }
    }

    /// The same for loads with these capabilities.
    #[must_use]
    pub fn with_capabilities(&self, capabilities: Capabilities) -> Self {
        Self { kernel: self.kernel.with_target(self.kernel.target().with_capabilities(capabilities)) }
    }

    /// What to generate, so that many programs pass with these capabilities.
    pub fn repertoire(&self, linux: Linux) -> Repertoire {
        let has = |wanted| self.kernel.target().capabilities().intersects(wanted | Capabilities::SYS_ADMIN);
        match (has(Capabilities::PERFMON), has(Capabilities::BPF)) {
            (true, true) => Repertoire::Verifiable(linux),
            (false, true) => Repertoire::Guarded(linux),
            (_, false) => Repertoire::Unprivileged(linux),
        }
    }

    /// Builds a test program for this kernel.
    pub fn build(&self, source: &str) -> Result<Program, BuildError> {
        build(source, self.kernel.types())
    }

    /// Our answer with the usual options.
    pub fn answer(&self, program: &Program) -> Answer {
        self.report(program, &Options::default()).answer
    }

    /// Our answer, unless it takes more than `limit` instructions.
    pub fn answer_within(&self, program: &Program, limit: u32) -> Option<Answer> {
        let mut options = Options::default();
        options.insn_limit = limit;
        Some(self.report(program, &options).answer).filter(|answer| answer.insns <= limit)
    }

    /// What an audit of our shortcuts finds within `limit` instructions, if anything.
    pub fn audit(&self, program: &Program, limit: u32) -> Option<String> {
        let [fast, audited] = [Mode::Fast, Mode::Audit].map(|mode| {
            let mut options = Options::from(mode);
            options.insn_limit = limit;
            self.report(program, &options).answer
        });
        (fast != audited).then(|| format!("{audited}, and without the audit {fast}"))
    }

    /// Our answer and log. A panic is a finding like any other, so it becomes an answer.
    pub fn report(&self, program: &Program, options: &Options) -> Report {
        let Ok(outcome) = catch_unwind(AssertUnwindSafe(|| verify(program, &self.kernel, options))) else {
            return Report { answer: Answer::unloaded("the verifier panicked"), log: String::new() };
        };
        let (insns, states) = (outcome.stats.insns, outcome.stats.states);
        let answer = match outcome.result {
            Ok(_) => Answer { verdict: Verdict::Accept, insns, states, message: String::new() },
            Err(rejection) if !rejection.is_verdict() => Answer::unloaded(last_line(&rejection.message())),
            Err(rejection) => {
                Answer { verdict: Verdict::Reject, insns, states, message: last_line(&rejection.message()) }
            }
        };
        Report { answer, log: outcome.log }
    }
}

/// The gravest way in which our answer departs from a kernel's. Graver ones sort first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Difference {
    /// We accept what the kernel rejects.
    FalseAccept,
    /// We reject what the kernel accepts.
    FalseReject,
    /// We give no verdict.
    NoVerdict,
    /// The counts of instructions or states differ.
    Counts,
    /// The last line of the error differs.
    Message,
}

impl Difference {
    /// How `ours` departs from `theirs`, if it does. Where the kernel is silent, so may we be or not.
    pub fn between(theirs: &Answer, ours: &Answer) -> Option<Self> {
        match (theirs.verdict, ours.verdict) {
            (Verdict::Unloaded, _) => None,
            (_, Verdict::Unloaded) => Some(Self::NoVerdict),
            (Verdict::Reject, Verdict::Accept) => Some(Self::FalseAccept),
            (Verdict::Accept, Verdict::Reject) => Some(Self::FalseReject),
            _ if (theirs.insns, theirs.states) != (ours.insns, ours.states) => Some(Self::Counts),
            _ => (!theirs.message.is_empty() && theirs.message != ours.message).then_some(Self::Message),
        }
    }
}
