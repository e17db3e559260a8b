//! Holds the verdicts that an unprobed kernel gets to every kernel that it might be. This needs no guest.
//!
//! The verifier tries the undecided rules in groups. This tries each alone.

use std::collections::BTreeMap;

use bpfv_abi::Program;
use bpfv_testkit::{Linux, Verdict};
use bpfv_verifier::{Capabilities, Feature, Rulebook};

use crate::judge::Judge;

/// Longer programs are left out, because each is verified once for every rule.
const MOST_INSNS: u32 = 1000;

/// A reference kernel that is known by its types alone.
pub struct Doubts {
    /// What gives or withholds the verdicts.
    pub unprobed: Judge,
    /// For each undecided rule, the kernel in which it is otherwise than guessed.
    alternatives: Vec<(Feature, Judge)>,
    /// How many verdicts were given and checked.
    pub count: usize,
    /// For each rule that turned one, the names of the programs.
    pub findings: BTreeMap<&'static str, Vec<String>>,
}

impl Doubts {
    /// For loads with these capabilities.
    pub fn of(linux: Linux, capabilities: Capabilities) -> Doubts {
        let kernel = Judge::new(linux).with_capabilities(capabilities).kernel;
        let rulebook = Rulebook::read(kernel.types());
        let unprobed = kernel.with_rulebook(rulebook.clone());
        let otherwise = |rule| {
            let target = unprobed.target().with(rule, !unprobed.has(rule));
            (rule, Judge { kernel: unprobed.without_doubts().with_target(target) })
        };
        let alternatives = rulebook.undecided().map(otherwise).collect();
        Doubts { unprobed: Judge { kernel: unprobed }, alternatives, count: 0, findings: BTreeMap::new() }
    }

    /// Checks the verdict on one program, unless it is withheld.
    pub fn check(&mut self, name: &str, program: &Program) {
        let verdict = |judge: &Judge| {
            judge
                .answer_within(program, MOST_INSNS)
                .map(|it| it.verdict)
                .filter(|&it| it != Verdict::Unloaded)
        };
        let Some(given) = verdict(&self.unprobed) else { return };
        self.count += 1;
        for (rule, _) in self.alternatives.iter().filter(|it| verdict(&it.1).is_some_and(|it| it != given)) {
            self.findings.entry(rule.name()).or_default().push(name.to_owned());
        }
    }
}
