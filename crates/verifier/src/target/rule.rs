//! Finds the named rule that makes one release accept what another rejects.

use std::fmt;

use bpfv_abi::Program;

use super::{CallRules, Kernel, PathRules, ProgramRules, Release, Releases};
use crate::domain::ScalarRules;
use crate::{Options, verify};

/// The processed instructions that one search may cost.
const BUDGET: u64 = 4_000_000;

/// One way in which releases differ. It prints as its name and what it means.
#[derive(Clone, Copy, Debug)]
pub struct Rule {
    pub(crate) name: &'static str,
    pub(crate) doc: &'static str,
    pub(crate) releases: Releases,
}

impl Rule {
    /// A rule that alone would make `kernel` accept `program`, if it were as in `other`.
    /// There is none if it takes several, or if the search gets too long.
    pub fn deciding(program: &Program, kernel: &Kernel, other: Release) -> Option<Rule> {
        let all = [ScalarRules::ALL, PathRules::ALL, CallRules::ALL, ProgramRules::ALL].into_iter().flatten();
        let mut spent = 0;
        for &rule in all.filter(|rule| rule.holds_in(kernel.release()) != rule.holds_in(other)) {
            let outcome = verify(program, &kernel.switching(rule), &Options::default());
            spent += u64::from(outcome.stats.insns) + program.insns.len() as u64;
            if outcome.result.is_ok() || spent > BUDGET {
                return outcome.result.ok().map(|_| rule);
            }
        }
        None
    }

    /// Whether a release has this rule.
    pub fn holds_in(self, release: Release) -> bool {
        self.releases.contains(release)
    }
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.doc.trim().trim_end_matches('.') {
            "" => f.write_str(self.name),
            doc => write!(f, "{} ({doc})", self.name),
        }
    }
}
