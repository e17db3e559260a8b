//! Any bytes as instructions, and as assembly: what is disassembled assembles to the same slots.

#![no_main]

use bpfv_isa::{Insn, assemble, disassemble};

fn check_round_trip(insns: &[Insn]) {
    let text = disassemble(insns);
    assert_eq!(assemble(&text).as_deref(), Ok(insns), "{text}");
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    check_round_trip(&input.as_chunks().0.iter().copied().map(Insn::from_bytes).collect::<Vec<_>>());

    let text = String::from_utf8_lossy(input);
    match assemble(&text) {
        Ok(insns) => check_round_trip(&insns),
        Err(error) => assert!((1..=text.split(['\n', '\r']).count()).contains(&error.line), "{error}"),
    }
});
