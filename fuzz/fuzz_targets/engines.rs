//! A verified program never faults, and every engine gives the same result, packet and maps.
//!
//! An input is the generator's seed in eight bytes, a count of edits in one, the edits, and a packet.
//! An edit is a slot's index in two bytes, one of its eight bytes, and what to add to that.

#![no_main]

use bpfv_engine_tests::engines;
use bpfv_engine_tests::trial::{Stimulus, Trial};
use bpfv_fuzz::{KERNEL, bounded_options};
use bpfv_interp::Checked;
use bpfv_isa::Insn;
use bpfv_runtime::{Error, FaultKind, Options};
use bpfv_testkit::{Repertoire, build, generate};

const ETHERNET_HEADER_LEN: usize = 14;
const LONGEST_PACKET: usize = 1500;
/// An edit can make a loop run for millions of turns.
const STEP_LIMIT: u64 = 200_000;
/// Without optimisation, reaching what the verifier thought dead is a fault too.
const UNTRUSTING: Options = Options { optimize: false, coverage: false };

fn edit(insns: &mut [Insn], &[low, high, byte, addend]: &[u8; 4]) {
    let insn = &mut insns[usize::from(u16::from_le_bytes([low, high])) % insns.len()];
    let (mut bytes, at) = (insn.to_bytes(), usize::from(byte % 8));
    bytes[at] = bytes[at].wrapping_add(addend);
    *insn = Insn::from_bytes(bytes);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((seed, [count, rest @ ..])) = input.split_first_chunk() else { return };
    let Some((edits, packet)) = rest.split_at_checked(4 * usize::from(count % 4)) else { return };
    let source = generate(u64::from_le_bytes(*seed), Repertoire::Runnable);
    let mut program = build(&source, &KERNEL.environment().types).unwrap();
    let insns = std::sync::Arc::make_mut(&mut program.insns);
    edits.as_chunks().0.iter().for_each(|it| edit(insns, it));
    let Ok(proof) = bpfv_verifier::verify(&program, KERNEL.rules(), &bounded_options()).result else {
        return;
    };

    let mut packet = packet.to_vec();
    packet.resize(packet.len().clamp(ETHERNET_HEADER_LEN, LONGEST_PACKET), 0);
    let trial = Trial::new(proof, vec![Stimulus { packet, context: Vec::new() }]);
    let listing = || bpfv_isa::disassemble(&program.insns);
    let expected = match trial.observe(&Checked::default().step_limit(STEP_LIMIT), UNTRUSTING) {
        Ok(observation) => observation,
        Err(Error::Fault(fault))
            if matches!(fault.kind, FaultKind::Access { .. } | FaultKind::Unverified) =>
        {
            panic!("{fault}:\n{}", listing())
        }
        // Out of steps, or an edit asks for something that needs a kernel.
        Err(_) => return,
    };

    for engine in &engines()[1..] {
        for options in [UNTRUSTING, Options::default()] {
            let seen = trial.observe(&**engine, options);
            // An edited program may leak an address or read unwritten stack, so it only must not crash.
            if edits.is_empty() {
                assert_eq!(seen.unwrap(), expected, "on {}, {options:?}:\n{}", engine.name(), listing());
            }
        }
    }
});
