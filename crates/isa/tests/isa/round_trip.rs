//! Whatever is decoded, printed or disassembled comes back as the same bytes.

use bpfv_isa::{Callee, Imm64, Insn, InsnIdx, Op, Reg, assemble, disassemble, encode_all, opcode, print};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Every opcode with the field values that select among its forms, well-formed or not.
fn every_form() -> impl Iterator<Item = [Insn; 2]> {
    let imms = [0, 1, -7, 16, 32, 64, 0x40, 0x41, 0x51, 0xa0, 0xa1, 0xe1, 0xf1, 0x100, 0x110, i32::MIN];
    let regs = [(0, 0), (3, 0), (0, 1), (0, 2), (10, 3), (2, 4), (2, 5), (2, 6), (11, 0)];
    (0..=255).flat_map(move |code| {
        regs.into_iter().flat_map(move |(dst, src)| {
            [0, 1, 8, 16, 32, -4]
                .into_iter()
                .flat_map(move |off| imms.map(|imm| [Insn::new(code, dst, src, off, imm), Insn::default()]))
        })
    })
}

#[test]
fn every_well_formed_instruction_assembles_from_its_text() {
    let mut opcodes = std::collections::BTreeSet::new();
    for slots in every_form() {
        let Ok(op) = Op::decode(&slots) else { continue };
        let slots = &slots[..op.slots()];
        opcodes.insert(slots[0].code);
        assert_eq!(encode_all([op]), slots);
        assert_eq!(assemble(&op.to_string()).as_deref(), Ok(slots), "{op}");
        let log_is_lossy = match op {
            Op::LoadImm64 { value, .. } => !matches!(value, Imm64::Value(_)),
            _ => matches!(op, Op::Call(Callee::Kfunc { .. })),
        };
        if !log_is_lossy {
            let line = format!("7: {}", print(slots, InsnIdx(0)));
            assert_eq!(assemble(&line).as_deref(), Ok(slots), "{line}");
        }
    }
    // 53 arithmetic, 49 jumps, 14 loads and 12 stores.
    assert_eq!(opcodes.len(), 53 + 49 + 14 + 12);
}

#[test]
fn the_second_immediate_of_a_functions_address_is_ignored_and_kept() {
    let with = |second| [Insn::new(opcode::LD_IMM64, 2, opcode::PSEUDO_FUNC, 0, 5), second];
    let slots = with(Insn::new(0, 0, 0, 0, 7));
    assert_eq!(Op::decode(&slots), Ok(Op::LoadImm64 { dst: Reg::R2, value: Imm64::Func(5) }));
    assert_eq!(assemble(&disassemble(&slots)).as_deref(), Ok(&slots[..]));
    assert!(Op::decode(&with(Insn::new(0, 0, 0, 1, 7))).is_err());
}

fn slot() -> impl Strategy<Value = Insn> {
    let code = prop_oneof![8 => any::<u8>(), 1 => Just(opcode::LD_IMM64), 2 => Just(0)];
    let reg = || prop_oneof![Just(0), 0..16u8];
    let off = prop_oneof![Just(0), any::<i16>()];
    let imm = prop_oneof![Just(0), any::<i32>()];
    (code, reg(), reg(), off, imm).prop_map(|(code, dst, src, off, imm)| Insn::new(code, dst, src, off, imm))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn assembling_the_disassembly_gives_the_same_bytes(insns in prop::collection::vec(slot(), 0..60)) {
        let again = assemble(&disassemble(&insns)).unwrap();
        prop_assert_eq!(Insn::write_all(&again), Insn::write_all(&insns));
        prop_assert_eq!(Insn::read_all(&Insn::write_all(&insns)), Some(insns));
    }

    #[test]
    fn damaged_text_assembles_or_names_a_line(
        insns in prop::collection::vec(slot(), 1..8),
        at: prop::sample::Index,
        junk in "[-+*(){}:;#=, rwl0-9é\\[\\]]{0,3}",
    ) {
        let mut text = disassemble(&insns);
        let at = at.index(text.len());
        text.replace_range(at..=at, &junk);
        match assemble(&text) {
            Ok(insns) => prop_assert_eq!(assemble(&disassemble(&insns)), Ok(insns)),
            Err(error) => prop_assert!((1..=text.lines().count()).contains(&error.line)),
        }
    }
}
