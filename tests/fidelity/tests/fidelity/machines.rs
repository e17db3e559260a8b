//! What is made of a kernel that is known only by its types, its settings and its answers to probes.

use std::path::Path;

use bpfv_fidelity::cases::{FOLDER, Suite, capabilities};
use bpfv_fidelity::doubts::Doubts;
use bpfv_fidelity::judge::Judge;
use bpfv_probe::{Observation, Probes};
use bpfv_testkit::{Linux, build, generate};
use bpfv_verifier::{
    Basis, Capabilities, Feature, Kernel, Mode, Options, Rejection, Rulebook, Settings, verify,
};

/// Accepted where a map is known not to be null, which some stable kernels have learnt.
const DOUBTFUL: &str =
    "map table array key=4 value=8\nr1 = map[table]; if r1 != 0 goto +1; r0 = r5; r0 = 0; exit";

fn described(linux: Linux, change: impl FnOnce(Rulebook) -> Rulebook) -> Kernel {
    let kernel = Judge::new(linux).kernel;
    kernel.with_rulebook(change(Rulebook::read(kernel.types())))
}

fn refusal(source: &str, kernel: &Kernel) -> Option<Rejection> {
    verify(&build(source, kernel.types()).unwrap(), kernel, &Options::default()).result.err()
}

#[test]
fn a_verdict_that_rests_on_an_undecided_rule_is_withheld_until_that_is_probed() {
    let unprobed = described(Linux::V6_12, |rules| rules);
    let why = refusal(DOUBTFUL, &unprobed).unwrap();
    assert!(
        !why.is_verdict()
            && ["knows_maps_are_not_null", "--probe"].iter().all(|it| why.message().contains(it)),
        "{why}"
    );
    assert!(refusal("r0 = 0; exit", &unprobed).is_none() && refusal("exit", &unprobed).unwrap().is_verdict());

    let probed =
        |holds| described(Linux::V6_12, |rules| rules.with_probed([(Feature::KnowsMapsAreNotNull, holds)]));
    assert!(
        refusal(DOUBTFUL, &probed(true)).is_none() && refusal(DOUBTFUL, &probed(false)).unwrap().is_verdict()
    );
}

#[test]
fn without_probes_no_recorded_case_gets_another_verdict() {
    let suite = Suite::read(&[FOLDER]).unwrap();
    for linux in Linux::ALL {
        let (exact, doubting) = (Judge::new(linux).kernel, described(linux, |rules| rules));
        let verdict = |program, kernel| Observation::of(program, kernel).map(|it| it.is_accepted);
        let programs: Vec<_> =
            suite.cases().filter_map(|(_, case)| build(&case.source, exact.types()).ok()).collect();
        let given: Vec<_> =
            programs.iter().filter_map(|it| Some((verdict(it, &doubting)?, verdict(it, &exact)?))).collect();
        assert!(given.iter().all(|(ours, theirs)| ours == theirs), "{linux}");
        assert!(given.len() > programs.len() * 3 / 4, "{linux}: {} of {}", given.len(), programs.len());
    }
}

#[test]
fn probes_find_the_rules_of_a_kernel_that_differs_in_all_that_is_undecided() {
    for linux in [Linux::V6_1, Linux::V6_12] {
        let guess = described(linux, |rules| rules);
        let rules = Rulebook::read(guess.types());
        let truth =
            rules.undecided().fold(rules.target(), |target, rule| target.with(rule, !target.has(rule)));
        let (probes, real) = (Probes::for_kernel(&guess), guess.without_doubts().with_target(truth));
        let found = probes.conclude(&Vec::from_iter(probes.programs().map(|it| Observation::of(it, &real))));
        assert_eq!(found.iter().find(|&&(rule, holds)| truth.has(rule) != holds), None, "{linux}");
        let settled = found.iter().filter(|it| rules.basis(it.0) == Basis::Undecided).count();
        assert!(settled >= 20, "{linux}: {settled}");
    }
}

#[test]
fn every_probe_can_be_built_for_some_reference_kernel() {
    let kernels = Linux::ALL.map(|linux| Judge::new(linux).kernel);
    let unbuilt =
        Probes::sources().find(|(_, source)| kernels.iter().all(|it| build(source, it.types()).is_err()));
    assert!(unbuilt.is_none() && Probes::sources().count() > 200, "{unbuilt:?}");
}

#[test]
fn lockdown_takes_away_the_helpers_that_read_the_kernel() {
    let source = "type kprobe\nr1 = r10; r1 += -8; r2 = 8; r3 = 0; call bpf_probe_read_kernel; r0 = 0; exit";
    let under = |locks_reads| {
        let settings = Settings { locks_writes: true, locks_reads, ..Settings::default() };
        refusal(source, &described(Linux::V6_12, |rules| rules.with_settings(settings))).map(|why| why.kind())
    };
    assert_eq!([under(false), under(true)], [None, Some("helper-not-available")]);
}

/// The answers are those of Debian's 7.1.13 and 7.2.12.
#[test]
fn releases_between_the_references_answer_as_their_kernels() {
    const READS_PACKET: &str =
        "type xdp\nr2 = *(u32 *)(r1 + 0); r3 = *(u32 *)(r1 + 4); r4 = r2; r4 += 8; r0 = 0
        if r4 > r3 goto +1; r0 = *(u8 *)(r2 + 0); exit";
    const PASSES_DEAD_BYTES: &str =
        "struct pair { u64 a; u64 b; }\nr1 = 1; *(u64 *)(r10 - 8) = r1; *(u64 *)(r10 - 16) = r1
        r1 = r10; r1 += -16; call other; exit\nglobal int other(struct pair *p):\nr0 = 0; exit";
    const PASSES_ZERO: &str = "struct pair { u64 a; u64 b; }\nr1 = 0; call other; exit
        global int other(struct pair *p __tag(arg:nonnull)):\nr0 = 0; exit";
    let accepted = |release| {
        let kernel = Judge::of_release(release).kernel;
        // A backport of this rule changes nothing for so plain a read.
        let kernel = kernel.with_target(kernel.target().with(Feature::PacketsKeepDistance, true));
        [READS_PACKET, PASSES_DEAD_BYTES, PASSES_ZERO].map(|source| refusal(source, &kernel).is_none())
    };
    assert_eq!([accepted("7.1"), accepted("7.2")], [[true; 3], [true, true, false]]);
}

#[test]
fn presets_give_the_answers_that_were_recorded_between_the_references() {
    let suite = Suite::read(&[Path::new(FOLDER).join("between.bpf")]).unwrap();
    for row in include_str!("../../cases/between.tsv").lines().skip(1) {
        let [release, name, answer] = row.split('\t').collect::<Vec<_>>()[..] else { panic!("{row}") };
        let (_, case) = suite.cases().find(|(_, case)| case.name == name).unwrap();
        let judge = Judge::of_release(release).with_capabilities(capabilities(case));
        assert_eq!(
            judge.answer(&judge.build(&case.source).unwrap()).to_string(),
            answer,
            "{release}: {name}"
        );
    }
}

#[test]
fn a_rule_that_another_undoes_still_withholds_the_verdict() {
    // Without `OutputsAreDeclared` no record will do here, unless `MtuCheckReadsLength` holds.
    const MEASURES_INTO_RECORD: &str = "type xdp\nmap ring ringbuf entries=4096
        r6 = r1; r1 = map[ring]; r2 = 8; r3 = 0; call bpf_ringbuf_reserve; if r0 == 0 goto out
        r7 = r0; r1 = r6; r2 = 0; r3 = r7; r4 = 0; r5 = 0; call bpf_check_mtu
        r1 = r7; r2 = 0; call bpf_ringbuf_submit\nout:\nr0 = 0; exit";
    assert!(refusal(MEASURES_INTO_RECORD, &Judge::new(Linux::V6_1).kernel).is_none());
    let why = refusal(MEASURES_INTO_RECORD, &described(Linux::V6_1, |rules| rules)).unwrap();
    assert!(!why.is_verdict() && why.message().contains("outputs_are_declared"), "{why}");
}

#[test]
fn no_undecided_rule_turns_a_verdict_that_is_given() {
    let suite = Suite::read(&[Path::new(FOLDER).join("between.bpf")]).unwrap();
    let mut doubts = Doubts::of(Linux::V6_12, Capabilities::all());
    for (place, case) in suite.cases() {
        if let Ok(program) = doubts.unprobed.build(&case.source) {
            doubts.check(&place, &program);
        }
    }
    assert!(doubts.count > 20 && doubts.findings.is_empty(), "{}: {:?}", doubts.count, doubts.findings);
}

/// There, looking a checkpoint's loop up changes later answers, even where the comparison then fails.
#[test]
fn shortcuts_keep_the_counts_of_6_14() {
    let judge = Judge::of_release("6.14");
    let program = judge.build(&generate(98_001_274, judge.repertoire(Linux::V6_12))).unwrap();
    let [plain, fast] =
        [Mode::Plain, Mode::Fast].map(|mode| verify(&program, &judge.kernel, &mode.into()).stats);
    assert_eq!(fast, plain);
}

/// After such a walk, 6.5.0 rejects some programs as a bug of its own.
#[test]
fn a_walk_that_6_5_leaves_unfinished_gets_no_verdict_there() {
    let suite = Suite::read(&[Path::new(FOLDER).join("between.bpf")]).unwrap();
    let (_, case) =
        suite.cases().find(|(_, case)| case.name.ends_with("start stay wanted [r1 &= 7]")).unwrap();
    assert!(!refusal(&case.source, &Judge::of_release("6.5").kernel).unwrap().is_verdict());
    assert!(refusal(&case.source, &Judge::of_release("6.6").kernel).is_none());
}

/// 6.17.13 rejects this case as a bug of its own, and every other kernel that has iterators accepts it.
#[test]
fn a_loop_that_6_17_trips_over_gets_no_verdict_there() {
    let (suite, judge) =
        (Suite::read(&[Path::new(FOLDER).join("between.bpf")]).unwrap(), Judge::of_release("6.17"));
    let (_, case) =
        suite.cases().find(|(_, case)| case.name.ends_with("in that callback's loop [r7]")).unwrap();
    assert!(!refusal(&case.source, &judge.kernel).unwrap().is_verdict());
}
