//! Every case in `cases/` gets the verdict, counts and message that each kernel gave it.

use std::collections::BTreeMap;

use bpfv_fidelity::cases::{FOLDER, Suite};
use bpfv_fidelity::judge::unoptimised;
use bpfv_testkit::{Linux, Verdict};
use bpfv_verifier::Options;

fn suite() -> Suite {
    Suite::read(&[FOLDER]).unwrap()
}

fn check(linux: Linux) {
    let suite = suite();
    for options in [Options::default(), unoptimised()] {
        let complaints = suite.check(linux, &options);
        assert!(complaints.is_empty(), "with {options:?}:\n{}", complaints.join("\n"));
    }
}

#[test]
fn answers_as_6_1() {
    check(Linux::V6_1);
}

#[test]
fn answers_as_6_12() {
    check(Linux::V6_12);
}

#[test]
fn answers_as_6_18() {
    check(Linux::V6_18);
}

/// A misspelt name would otherwise be recorded as `unloaded`, and test nothing.
#[test]
fn every_case_reaches_some_kernel_and_every_rule_has_both_verdicts() {
    let (suite, mut rules) = (suite(), BTreeMap::<_, Vec<_>>::new());
    for (place, case) in suite.cases() {
        let verdicts = Linux::ALL.map(|linux| case.expected.on(linux).map(|answer| answer.verdict));
        assert!(verdicts.iter().flatten().any(|&verdict| verdict != Verdict::Unloaded), "{place}");
        rules.entry(case.name.split(" [").next()).or_default().extend(verdicts);
    }
    assert!(!rules.is_empty());
    for (rule, verdicts) in rules {
        assert!(
            verdicts.contains(&Some(Verdict::Accept)) && verdicts.contains(&Some(Verdict::Reject)),
            "{rule:?}"
        );
    }
}
