//! The two optimisations change no verdict and no count.

use bpfv_fidelity::judge::{Judge, unoptimised};
use bpfv_fidelity::stress;
use bpfv_testkit::{Answer, Linux, Repertoire, Verdict, generate};

fn same_either_way(judge: &Judge, source: &str) -> Answer {
    let program = judge.build(source).unwrap();
    let answer = judge.answer(&program);
    assert_eq!(judge.report(&program, &unoptimised()).answer, answer, "{source}");
    assert_ne!(answer.verdict, Verdict::Unloaded, "{answer}\n{source}");
    answer
}

#[test]
fn on_generated_programs() {
    for linux in Linux::ALL {
        let judge = Judge::new(linux);
        // Unbounded loops take an unoptimised build seconds each; the differential run has the time.
        let sources = (0..200).map(|seed| generate(seed, Repertoire::Verifiable(linux)));
        let answers: Vec<_> = sources.map(|source| same_either_way(&judge, &source)).collect();
        let accepted = answers.iter().filter(|answer| answer.verdict == Verdict::Accept).count();
        assert!((answers.len() / 5..=answers.len() * 4 / 5).contains(&accepted), "{accepted} accepted");
    }
}

#[test]
fn on_the_stress_programs() {
    let judge = Judge::new(Linux::V6_12);
    for source in [stress::backtracking(), stress::map_in_map()] {
        assert_eq!(same_either_way(&judge, &source).verdict, Verdict::Accept);
    }
}
