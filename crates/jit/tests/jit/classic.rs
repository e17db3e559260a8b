//! Random classic filters: every engine, after conversion, against the plain classic interpreter.

use bpfv_interp::Interpreter;
use bpfv_isa::classic::{Converted, Filter, Link, Op, SockFilter};
use bpfv_runtime::engine::Engine;
use fastrand::Rng;

use crate::{jits, seeds};

const JEQ: u16 = 0x15;
const RET_K: u16 = 0x06;
const RET_A: u16 = 0x16;

pub fn constant(rng: &mut Rng) -> u32 {
    match rng.u32(..16) {
        0 => rng.u32(..),
        1 => rng.i32(-4..0) as u32,
        // Ancillary fields, and offsets from the network and the link-layer header.
        2 => (-0x1000 + rng.choice([0, 4, 28, 40, 44, 48, 60]).unwrap()) as u32,
        3 => (-0x10_0000 * rng.i32(1..=2) + rng.i32(0..20)) as u32,
        4..10 => rng.u32(..4),
        _ => rng.u32(..40),
    }
}

pub fn instruction(rng: &mut Rng, remaining: usize) -> SockFilter {
    let reach = remaining.min(rng.choice([1, 3, 256]).unwrap());
    loop {
        let insn = SockFilter::new(
            rng.u16(..256),
            rng.usize(..reach) as u8,
            rng.usize(..reach) as u8,
            constant(rng),
        );
        match Op::decode(insn) {
            Ok(Op::Jump(_)) => return SockFilter { k: insn.jt.into(), ..insn },
            Ok(_) => return insn,
            Err(_) => {}
        }
    }
}

/// `None` if what came out reads unwritten scratch memory.
fn filter(rng: &mut Rng) -> Option<Filter> {
    let len = rng.usize(6..60);
    let mut insns: Vec<SockFilter> = (0..4).map(|word| SockFilter::new(0x02, 0, 0, word)).collect();
    while insns.len() < len {
        let remaining = len + 2 - insns.len() - 1;
        if remaining > 16 && rng.u32(..12) == 0 {
            // A run of equality tests, which the conversion turns into a search.
            for left in (remaining - rng.usize(6..14)..=remaining).rev() {
                let jf = if rng.u32(..16) == 0 { rng.usize(..left) } else { 0 };
                insns.push(SockFilter::new(JEQ, rng.usize(..left) as u8, jf as u8, constant(rng)));
            }
        } else {
            insns.push(instruction(rng, remaining));
        }
    }
    insns.extend([SockFilter::new(RET_A, 0, 0, 0), SockFilter::new(RET_K, 0, 0, rng.u32(..))]);
    Filter::new(insns).ok()
}

#[test]
fn converted_filters_agree_with_the_classic_interpreter() {
    let [optimizing, plain] = jits();
    let engines: [&dyn Engine; 3] = [&Interpreter, &optimizing, &plain];
    let mut accepted = 0;
    for seed in seeds(1500) {
        let mut rng = Rng::with_seed(seed);
        let filter = std::iter::repeat_with(|| filter(&mut rng)).flatten().next().unwrap();
        let converted = filter.to_ebpf().unwrap();
        let compiled = engines.map(|engine| bpfv_runtime::Filter::new(converted.insns(), engine).unwrap());
        for _ in 0..8 {
            let packet: Vec<u8> =
                (0..rng.usize(..80)).map(|_| constant(&mut rng) as u8 * u8::from(rng.bool())).collect();
            let wire_len = constant(&mut rng);
            let link = Link {
                protocol: rng.u16(..),
                hardware_type: rng.u16(..),
                header_len: rng.u16(..20),
                packet_type: rng.u8(..),
            };
            let expected = filter.interpret(&packet, wire_len, link);
            accepted += u64::from(expected != 0);
            for (index, compiled) in compiled.iter().enumerate() {
                let result = compiled.run(&packet, Converted::args(wire_len, link));
                assert_eq!(result, expected, "seed {seed}, engine {index}, {packet:?}:\n{filter}");
            }
        }
    }
    assert!(accepted >= seeds(1500).count() as u64 / 2, "too few runs get past their loads");
}

#[test]
fn the_longest_filters_convert() {
    const LD_LEN: u16 = 0x80;
    let every_third =
        (0..2046).flat_map(|k| [SockFilter::new(JEQ, 0, 1, 3 * k), SockFilter::new(RET_K, 0, 0, k + 1)]);
    let one_run = (0..4092).map(|k| SockFilter::new(JEQ, (4092 - k).min(255) as u8, 0, 3 * k));
    // The widest expansion, behind a jump that only `gotol` can make.
    let header_lens = [SockFilter::new(JEQ, 0, 1, 3), SockFilter::new(0x05, 0, 0, 4090)]
        .into_iter()
        .chain([SockFilter::new(0xb1, 0, 0, -0x10_0000_i32 as u32); 4090]);
    for body in [every_third.collect::<Vec<_>>(), one_run.collect(), header_lens.collect()] {
        let end = [SockFilter::new(RET_A, 0, 0, 0), SockFilter::new(RET_K, 0, 0, 7)];
        let filter = Filter::new([&[SockFilter::new(LD_LEN, 0, 0, 0)], &body[..], &end].concat()).unwrap();
        let compiled = bpfv_runtime::Filter::new(filter.to_ebpf().unwrap().insns(), &jits()[0]).unwrap();
        for len in [0, 1, 3, 3000, 3071, 6135, 12_273, 12_274, u32::MAX] {
            let link = Link::default();
            assert_eq!(compiled.run(&[5], Converted::args(len, link)), filter.interpret(&[5], len, link));
        }
    }
}
