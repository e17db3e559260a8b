//! `bpfv dump`.

use crate::{ACCEPTED, Folder, REJECTED, bpfv};

const HAS_JIT: bool = cfg!(all(unix, any(target_arch = "x86_64", target_arch = "aarch64")));

#[test]
fn instructions_stand_under_their_source_lines() {
    let ran = bpfv(&["dump", ACCEPTED]);
    assert_eq!((ran.status, &*ran.stderr), (0, ""));
    assert!(ran.stdout.starts_with("count_ports (section xdp, "));
    let lookup = ran.stdout.split("\n;").find(|part| part.contains("call bpf_map_lookup_elem#1")).unwrap();
    assert!(lookup.contains("bpf_map_lookup_elem(&packets, &port); @ port_counter.bpf.c:"), "{lookup}");
    assert!(lookup.contains("r1 = map[packets]"), "{lookup}");
}

#[test]
fn machine_code_needs_the_verifier() {
    assert_eq!(bpfv(&["dump", REJECTED]).status, 0);
    let ran = bpfv(&["dump", REJECTED, "--machine-code"]);
    assert!(ran.status == 1 && ran.stderr.contains("invalid mem access"), "{}", ran.stderr);

    let ran = bpfv(&["dump", ACCEPTED, "--machine-code"]);
    assert_eq!(ran.status, if HAS_JIT { 0 } else { 2 }, "{}", ran.stderr);
    let after_exit = ran.stdout.rsplit("(95) exit").next().unwrap();
    assert_eq!(after_exit.contains(":  ret"), HAS_JIT, "{}", ran.stdout);
}

#[test]
fn a_classic_filter_is_disassembled() {
    let ran = bpfv(&["dump", "2,40 0 0 12,22 0 0 0"]);
    assert_eq!((ran.status, &*ran.stdout), (0, "(000) ldh      [12]\n(001) ret      \n"));

    let folder = Folder::new();
    let ran = bpfv(&["dump", &folder.write("notes", "hello")]);
    assert!(ran.status == 2 && ran.stderr.contains("notes: not an ELF object, nor a classic filter: line 1"));
}
