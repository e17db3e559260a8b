//! Patterns give what decoding each instruction does.

use std::cell::Cell;

use super::*;
use crate::survey::listing::Listing;

const ESCAPE: u8 = 0x0f;

thread_local! {
    /// To do as on a processor whose vectors have no more bytes.
    pub static LANES: Cell<usize> = const { Cell::new(usize::MAX) };
}

/// Checks each instruction against the decoder, and returns the share that had a pattern.
fn check(listing: &mut Listing, code: &[u8]) -> f64 {
    const START: usize = 1 << 40;
    listing.fill(code, START);
    let (mut count, mut known, mut forks, mut exits) = (0, 0, listing.forks().iter(), listing.exits().iter());
    let mut notable = listing.notable();
    for decoded in Decoder::with_ip(64, code, START as u64, DecoderOptions::NONE) {
        let (insn, address, mut effects) = (listing.insn(count), decoded.ip() as usize, Vec::new());
        let (flow, mut expected) = (insn.lift(&mut |effect| effects.push(effect)), Vec::new());
        let bytes = &code[address - START..][..decoded.len()];
        assert_eq!(
            ((flow, insn.reads()), &effects),
            (lift(&decoded, &mut expected), &expected),
            "{bytes:02x?}"
        );
        let touches = effects.iter().fold(insn.reads(), |all, effect| all | effect.registers());
        let told = insn.pattern.touches.map_or(touches, Regs::from);
        assert_eq!([listing.touches(count), told], [touches; 2]);
        assert_eq!((listing.address(count), listing.position(address)), (address, Some(count)));
        assert!((1..decoded.len()).all(|inside| listing.position(address + inside).is_none()));
        let role = Role::of(flow, &expected);
        assert_eq!(listing.roles()[count], role, "{bytes:02x?}");
        if role.intersects(Role::NOTABLE) {
            assert_eq!(notable.next(), Some(count));
        }
        if role.intersects(Role::DIRECT) {
            let target = decoded.near_branch_target() as usize;
            let leaves = role.contains(Role::CALL) || !(START..START + code.len()).contains(&target);
            let found = if leaves { exits.next() } else { forks.next() };
            assert_eq!(found.map(|it| (it.target, it.position)), Some((target, count)));
        }
        (count, known) = (count + 1, known + usize::from(!insn.pattern.is_decoded()));
    }
    assert!(count == listing.len() && forks.chain(exits).next().is_none() && notable.next().is_none());
    known as f64 / count as f64
}

#[test]
fn nearly_all_compiled_code_has_patterns() {
    let (module, function) = (&crate::Module::all()[0], check as *const () as usize);
    let code = module.bytes(module.segment_range(function).unwrap()).unwrap();
    for lanes in [64, 32, 0] {
        LANES.set(lanes);
        assert!(check(&mut Listing::default(), code) > 0.9);
    }
}

#[test]
fn a_pattern_makes_no_instruction_of_more_than_15_bytes() {
    let store = |operand: &[u8]| [&[0x2e; 5][..], &[0xc7], operand, &[1, 0, 0, 0]].concat();
    check(&mut Listing::default(), &[store(&[0]), store(&[0x84, 0x24, 0, 1, 0, 0])].concat());
}

#[test]
fn any_bytes_are_lifted_as_the_decoder_has_them() {
    for lanes in [64, 32, 0] {
        LANES.set(lanes);
        check_random_bytes();
    }
}

fn check_random_bytes() {
    let (mut listing, mut seed) = (Listing::default(), 1_u64);
    let mut random = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (seed >> 33) as usize
    };
    let mut known = 0.0;
    for _ in 0..2000 {
        // Plain chance would seldom give prefixes, or the numbers that are special.
        const LIKELY: [u8; 12] =
            [0, 0, 0xff, ESCAPE, ESCAPE, 0x48, 0x41, 0x4e, 0x66, 0xf3, ADDRESS_SIZE, 0x64];
        let byte = |_| LIKELY.get(random() % (3 * LIKELY.len())).copied().unwrap_or(random() as u8);
        known = check(&mut listing, &Vec::from_iter((0..4096).map(byte)));
    }
    assert!(known > 0.5, "{known}");
}
