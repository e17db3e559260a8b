//! Holds the verdicts that an unprobed kernel gets to every kernel that it might be. This needs no guest.
//!
//! The verifier tries the undecided rules in groups. This tries each alone, and also holds it to the way in which
//! it is taken to move verdicts, which is all that a long search goes by.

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
    /// The kernel in which each rule is as guessed.
    guessed: Judge,
    /// For each undecided rule, the kernel in which it is otherwise than guessed.
    alternatives: Vec<(Feature, Judge)>,
    /// The same for each rule that is taken to move verdicts one way only.
    one_way: Vec<(Feature, Judge)>,
    /// How many verdicts were given and checked.
    pub count: usize,
    /// For each rule that turned one, or moved any the wrong way, the names of the programs.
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
        // An older walk misses marks, so there any rule that changes the pruning may bring a fault to light.
        let prunes_soundly = unprobed.has(Feature::BacktracksAnySpill);
        let is_one_way = |rule: &Feature| prunes_soundly && Rulebook::is_stricter_with(*rule).is_some();
        let one_way = Feature::ALL.iter().copied().filter(is_one_way).map(otherwise).collect();
        let guessed = Judge { kernel: unprobed.without_doubts() };
        Doubts {
            unprobed: Judge { kernel: unprobed },
            guessed,
            alternatives,
            one_way,
            count: 0,
            findings: BTreeMap::new(),
        }
    }

    /// Checks the verdict on one program.
    pub fn check(&mut self, name: &str, program: &Program) {
        let verdict = |judge: &Judge| {
            judge
                .answer_within(program, MOST_INSNS)
                .map(|it| it.verdict)
                .filter(|&it| it != Verdict::Unloaded)
        };
        let Some(guess) = verdict(&self.guessed) else { return };
        let is_given = verdict(&self.unprobed).is_some();
        self.count += usize::from(is_given);
        let favours_guess = |rule: Feature| {
            let is_stricter = self.guessed.kernel.has(rule) == (guess == Verdict::Accept);
            Rulebook::is_stricter_with(rule) == Some(is_stricter)
        };
        let undecided = self.alternatives.iter().filter(|_| is_given);
        let rules = undecided.chain(self.one_way.iter().filter(|it| favours_guess(it.0)));
        for (rule, _) in rules.filter(|it| verdict(&it.1).is_some_and(|it| it != guess)) {
            self.findings.entry(rule.name()).or_default().push(name.to_owned());
        }
    }
}
