//! Random programs that the verifier accepts: every engine, optimising or not, gives the same
//! result, packet and maps.
//!
//! `BPFV_CASES` sets how many accepted programs are run, and `BPFV_SEED` the first seed.

use bpfv_engine_tests::trial::{Stimulus, Trial};
use bpfv_engine_tests::{engines, verified};
use bpfv_runtime::Options;
use bpfv_testkit::{Repertoire, generate};

/// Packets that are too short for most checks, for some, and for none.
fn stimuli(seed: u64) -> Vec<Stimulus> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut stimulus = |lens| {
        let (len, mask) = (rng.usize(lens), rng.choice([0xff, 0xff, 0x83, 0x01]).unwrap());
        Stimulus { packet: (0..len).map(|_| rng.u8(..) & mask).collect(), context: Vec::new() }
    };
    vec![stimulus(14..24), stimulus(24..80), stimulus(256..400)]
}

#[test]
fn the_engines_agree_on_verified_programs() {
    let setting = |name| std::env::var(name).ok().map(|value| value.parse::<u64>().expect(name));
    let (first, cases) = (setting("BPFV_SEED").unwrap_or(0), setting("BPFV_CASES").unwrap_or(200));
    let engines = engines();
    let mut accepted = 0;
    for seed in first..first + 100 + 10 * cases {
        let source = generate(seed, Repertoire::Runnable);
        let Ok(program) = verified(&bpfv_testkit::program(&source)) else { continue };
        let trial = Trial::new(program, stimuli(seed));
        let mut expected = None;
        for (index, engine) in engines.iter().enumerate() {
            // The reference takes nothing from the verifier. The others alternate, so each meets both lowerings.
            let mut options = Options::default();
            options.optimize = index != 0 && (seed + index as u64).is_multiple_of(2);
            let which = || format!("seed {seed}, engine {index} ({}), {options:?}:\n{source}", engine.name());
            let seen =
                trial.observe(&**engine, options).unwrap_or_else(|error| panic!("{error}; {}", which()));
            assert_eq!(seen, *expected.get_or_insert_with(|| seen.clone()), "{}", which());
        }
        accepted += 1;
        if accepted == cases {
            return println!("{accepted} programs agree, from seeds {first} to {seed}");
        }
    }
    panic!("the verifier accepted only {accepted} of the generated programs");
}
