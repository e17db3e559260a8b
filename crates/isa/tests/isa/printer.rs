//! The printer against the kernel's log format.

use std::borrow::Cow;

use bpfv_isa::{Dialect, Imm64, InsnIdx, Names, assemble, print};

fn printed(source: &str, dialect: Dialect) -> String {
    print(&assemble(source).unwrap(), InsnIdx(0)).dialect(dialect).to_string()
}

#[test]
fn prints_as_the_log_does() {
    for (source, line) in [
        ("w1 = 0xffffffff", "(b4) w1 = -1"),
        ("r1 s>>= r2", "(cf) r1 s>>= r2"),
        ("w3 = -w3", "(84) w3 = -w3"),
        ("r3 = be16 r3", "(dc) r3 = be16 r3"),
        ("r1 = -2 ll", "(18) r1 = 0xfffffffffffffffe"),
        ("w1 = *(u8 *)(r2 + 0)", "(71) r1 = *(u8 *)(r2 +0)"),
        ("*(u64 *)(r10 - 8) = -1", "(7a) *(u64 *)(r10 -8) = -1"),
        ("r0 = *(u16 *)skb[r7 - 2]", "(48) r0 = *(u16 *)skb[r7 + -2]"),
        ("lock *(u32 *)(r1 + 4) ^= r2", "(c3) lock *(u32 *)(r1 +4) ^= r2"),
        ("r2 = atomic64_fetch_or((u64 *)(r1), r2)", "(db) r2 = atomic64_fetch_or((u64 *)(r1 +0), r2)"),
        ("r0 = atomic_cmpxchg((u32 *)(r1), r0, r2)", "(c3) r0 = atomic_cmpxchg((u32 *)(r1 +0), r0, r2)"),
        ("if r1 s< -1 goto +2", "(c5) if r1 s< 0xffffffff goto pc+2"),
        ("if w1 == 0 goto -1", "(16) if w1 == 0x0 goto pc-1"),
        ("call map_lookup_elem", "(85) call bpf_map_lookup_elem#1"),
        ("call 5000", "(85) call unknown#5000"),
        ("call pc+3", "(85) call pc+3"),
        ("call kfunc[77]", "(85) call kernel-function#77"),
        (".insn 0x95, 1, 2, 3, 4", "(95) exit"),
    ] {
        for dialect in [Dialect::V3, Dialect::V4, Dialect::Ordered] {
            assert_eq!(printed(source, dialect), line);
        }
    }
}

#[test]
fn older_kernels_misread_newer_instructions() {
    for (source, dialect, line) in [
        ("r1 s/= 3", Dialect::V3, "(37) r1 /= 3"),
        ("r1 s/= 3", Dialect::V4, "(37) r1 s/= 3"),
        ("w1 = (s8)w2", Dialect::V3, "(bc) w1 = w2"),
        ("w1 = (s8)w2", Dialect::V4, "(bc) w1 = (s8)w2"),
        ("r1 = bswap32 r1", Dialect::V3, "BUG_alu64_d7"),
        ("r1 = *(s8 *)(r1)", Dialect::V3, "BUG_ldx_91"),
        ("call bpf_cgrp_storage_get", Dialect::V3, "(85) call unknown#210"),
        ("r1 = load_acquire((u8 *)(r2))", Dialect::V4, "BUG_d3"),
        ("r1 = load_acquire((u8 *)(r2))", Dialect::Ordered, "(d3) r1 = load_acquire((u8 *)(r2 +0))"),
    ] {
        assert_eq!(printed(source, dialect), line);
    }
}

#[test]
fn takes_names_from_the_caller() {
    struct Known;
    impl Names for Known {
        fn kfunc(&self, btf_id: u32, _: i16) -> Option<Cow<'_, str>> {
            (btf_id == 77).then_some("bpf_task_acquire".into())
        }
        fn wide(&self, value: Imm64) -> Option<Cow<'_, str>> {
            (value == Imm64::Map(2)).then_some("map[counts]".into())
        }
    }
    let insns = assemble("call kfunc[77]; r1 = map[2]").unwrap();
    assert_eq!(print(&insns, InsnIdx(0)).names(&Known).to_string(), "(85) call bpf_task_acquire#77");
    assert_eq!(print(&insns, InsnIdx(1)).names(&Known).without_opcode().to_string(), "r1 = map[counts]");
}
