//! A program that the verifier accepts never faults in the interpreter that checks everything.

use bpfv_engine_tests::trial::{Stimulus, Trial};
use bpfv_engine_tests::{packet, verified};
use bpfv_interp::{Checked, Interpreter};
use bpfv_runtime::Options;
use bpfv_testkit::{Repertoire, generate};

/// Without optimisation, an instruction or a branch that the verifier thought dead is a fault too.
const UNTRUSTING: Options = Options { optimize: false, coverage: false };

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().unwrap())
}

/// Packets from the shortest on, with contents that depend on the seed.
fn stimuli(seed: u64) -> Vec<Stimulus> {
    let mut random = fastrand::Rng::with_seed(seed);
    let noise = |len| std::iter::repeat_with(|| random.u8(..)).take(len).collect();
    let packets =
        [14, 21, 70, 300].map(noise).into_iter().chain([vec![0; 64], vec![0xff; 64], packet("tcp4")]);
    packets.map(|packet| Stimulus { packet, context: Vec::new() }).collect()
}

/// `BPFV_PROGRAMS` and `BPFV_SEED` choose how many programs are generated, and the first.
#[test]
fn accepted_programs_never_fault() {
    let (first, count, mut accepted) = (setting("BPFV_SEED", 0), setting("BPFV_PROGRAMS", 300), 0);
    for seed in first..first + count {
        let source = generate(seed, Repertoire::Runnable);
        let Ok(program) = verified(&bpfv_testkit::program(&source)) else { continue };
        let trial = Trial::new(program, stimuli(seed));
        let checked = trial.observe(&Checked::default(), UNTRUSTING);
        let checked = checked.unwrap_or_else(|error| panic!("seed {seed}: {error}\n{source}"));
        assert_eq!(
            trial.observe(&Interpreter, Options::default()).unwrap(),
            checked,
            "seed {seed}\n{source}"
        );
        accepted += 1;
    }
    println!("{accepted} of {count} programs were accepted and ran");
    assert!(accepted * 5 >= count, "only {accepted} of {count} programs were accepted");
}
