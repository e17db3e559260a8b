//! Programs whose size is the difficulty.

use bpfv_isa::{AluOp, Cond, Op, Reg, Size, encode_all};

use crate::{jits, run_trusted};

/// Goes round `body` three times. Half of the rounds skip it, with a branch that spans it.
fn around(body: &[Op]) -> Vec<Op> {
    let len = body.len() as i16;
    let start = [Op::mov64(Reg::R0, 0), Op::mov64(Reg::R2, 6), Op::branch64(Cond::Set, Reg::R2, 1, len)];
    let end = [Op::alu64(AluOp::Sub, Reg::R2, 1), Op::branch64(Cond::Ne, Reg::R2, 0, -len - 3), Op::Exit];
    [&start, body, &end].concat()
}

#[test]
fn jumps_of_every_length_near_the_reach_of_a_byte() {
    for adds in 0..80 {
        for jit in jits() {
            // Mixing two lengths of instruction gives each distance in turn.
            for short in 0..4 {
                let mut body = vec![Op::alu64(AluOp::Add, Reg::R0, 1); adds];
                body.extend(vec![Op::alu64(AluOp::Add, Reg::R0, Reg::R2); short]);
                let expected = 3 * adds + (6 + 4 + 2) * short;
                assert_eq!(run_trusted(&encode_all(around(&body)), &jit, &mut []), expected as u64);
            }
        }
    }
}

/// On aarch64 a conditional branch reaches one mebibyte.
#[test]
fn a_branch_spans_more_than_a_mebibyte() {
    let op = bpfv_isa::AtomicOp::FetchAdd;
    let mut body = vec![Op::Atomic { size: Size::DW, op, base: Reg::R1, off: 8000, src: Reg::R3 }; 32_000];
    body[0] = Op::mov64(Reg::R3, 1);
    let insns = encode_all(around(&body));
    let [mut expected, mut data] = [[0; 8008]; 2];
    run_trusted(&insns, &bpfv_interp::Interpreter, &mut expected);
    run_trusted(&insns, &jits()[0], &mut data);
    assert!(data == expected && data != [0; 8008]);
}
