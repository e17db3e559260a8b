//! An audit finds no fault in the verifier's shortcuts, and the benchmarks' switches change no answer.

use bpfv_fidelity::audit::Audited;
use bpfv_fidelity::judge::Judge;
use bpfv_fidelity::stress;
use bpfv_testkit::{Linux, Verdict};
use bpfv_verifier::{Options, Stats};

#[test]
fn on_generated_programs() {
    for linux in Linux::ALL {
        let Audited { count, findings } =
            Audited::generated((linux, bpfv_verifier::Capabilities::all()), 0..250, 2000).unwrap();
        assert_eq!((count, findings), (250, Vec::<String>::new()), "{linux}");
    }
}

/// Generated programs seldom come back to the very same operands in these ways.
#[test]
fn on_programs_that_meet_the_same_operands() {
    let loads_two_sockets = "r6 = r1; r7 = 0; r8 = 0
        again: r9 = r8; r8 = *(u64 *)(r6 + {__sk_buff.sk}); r7 += 1; if r7 < 2 goto again
        if r8 == 0 goto out; r0 = *(u32 *)(r9 + 0); out: r0 = 0; exit";
    let adds_at_both_widths = "r2 = *(u32 *)(r1 + 0); r3 = *(u32 *)(r1 + 0); w2 += 1; r3 += 1
        r0 = 0; if r3 != 0 goto out; r0 = r5; out: exit";
    let judge = Judge::new(Linux::V6_12);
    for (source, verdict) in [(loads_two_sockets, Verdict::Reject), (adds_at_both_widths, Verdict::Accept)] {
        let program = judge.build(source).unwrap();
        assert_eq!(judge.audit(&program, Stats::INSN_LIMIT), None);
        assert_eq!(judge.answer(&program).verdict, verdict);
    }
}

/// The second path leaves a hint in the first one's checkpoint, which then covers the third.
#[test]
fn on_pointers_that_end_alike() {
    let source = "flags test_state_freq
        map values array key=4 value=64
        r6 = *(u32 *)(r1 + 0); r7 = *(u32 *)(r1 + 4); r8 = *(u32 *)(r1 + 8); r2 = map_value[values]; r6 &= 7
        if r7 == 1 goto narrower; if r8 == 1 goto further; r2 += r6; goto joined
        further: r2 += 20; goto joined
        narrower: r6 |= 4; r2 += r6
        joined: r0 = *(u8 *)(r2 + 0); exit";
    let judge = Judge::new(Linux::V7_3);
    let program = judge.build(source).unwrap();
    assert_eq!(judge.audit(&program, Stats::INSN_LIMIT), None);
    assert_eq!(judge.answer(&program).verdict, Verdict::Accept);
}

#[test]
fn on_the_stress_programs() {
    let (judge, mut switched_off) = (Judge::new(Linux::V6_12), Options::default());
    (switched_off.skip_backtracking, switched_off.reset_id_map_by_length) = (false, false);
    for source in [stress::backtracking(), stress::map_in_map()] {
        let program = judge.build(&source).unwrap();
        assert_eq!(judge.answer(&program).verdict, Verdict::Accept);
        assert_eq!(judge.report(&program, &switched_off).answer, judge.answer(&program));
        assert_eq!(judge.audit(&program, Stats::INSN_LIMIT), None);
    }
}
