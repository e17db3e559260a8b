//! What the shortcut answers, and how many instructions a traced call takes.

use std::process::Command;

use serde_json::json;

use crate::tools::{PADDED, Ran, can_ptrace, compile, source, trace};

const IS_AARCH64: bool = cfg!(target_arch = "aarch64");

fn stepped() -> Option<String> {
    compile("stepped", "stepped.c", &[PADDED])
}

fn options_for(programs: &str) -> Vec<String> {
    let processor = format!("on_aarch64={}", u8::from(IS_AARCH64));
    [&source("objects/asking.bpf.o"), "-G", &processor, "-p", programs, "-f", "leaf=3"]
        .map(String::from)
        .into()
}

/// Holds each row's instructions, beyond those of the untraced work, to its ceiling for x86_64 or for aarch64.
fn hold(bpfv: &str, work: &str, rows: &[(&str, Vec<String>, [u64; 2])]) {
    let Some(program) = stepped().filter(|_| can_ptrace()) else { return };
    let count = |command: &mut Command| {
        let ran = Ran::new(command.arg(work).output().unwrap(), "");
        ran.stdout.trim().parse::<u64>().unwrap_or_else(|_| panic!("{ran:?}"))
    };
    let untraced = count(&mut Command::new(&program));
    let is_over = |(name, options, ceilings): &&(&str, Vec<String>, [u64; 2])| {
        let added = count(Command::new(bpfv).arg("trace").args(options).args(["--", &program])) - untraced;
        let ceiling = ceilings[usize::from(IS_AARCH64)];
        println!("{added:>6} instructions, of at most {ceiling:>4}: {name}");
        added > ceiling
    };
    let over: Vec<_> = rows.iter().filter(is_over).map(|row| row.0).collect();
    assert!(over.is_empty(), "these have become dearer: {over:?}");
}

#[test]
fn helpers_and_registers_are_right_on_the_shortcut() {
    let Some(program) = stepped() else { return };
    let run = |programs| {
        let ran =
            trace(&Vec::from_iter(options_for(programs).iter().map(String::as_str)), &[&program, "facts"]);
        let facts: Vec<u64> = ran.stdout.split_whitespace().map(|fact| fact.parse().unwrap()).collect();
        (ran.rows.iter().find(|row| row["map"] == ".bss").unwrap()["value"].clone(), facts)
    };
    let (asked, facts) = run("ask_*");
    assert_eq!(
        json!([asked["function"], asked["thread"], asked["cookies"]]),
        json!([facts[0], facts[1], 30])
    );
    assert!((facts[2]..=facts[3]).contains(&asked["time"].as_u64().unwrap()), "{asked} {facts:?}");
    let (probed, _) = run("probe_*");
    assert_eq!(json!([probed["arguments"], probed["results"]]), json!([55, 220]));
}

/// These run only assembly and the JIT's code, and so count the same in any build.
#[test]
fn the_shortcut_stays_short() {
    let rows = [
        ("an empty entry program", options_for("empty"), [78, 103]),
        ("empty entry and exit programs", options_for("empty*"), [242, 261]),
        ("a program that calls a helper", options_for("ask_function"), [106, 141]),
        ("a uprobe that reads an argument", options_for("probe_argument"), [99, 130]),
        ("the profile", vec!["-f".into(), "leaf".into()], [286, 326]),
    ];
    hold(env!("CARGO_BIN_EXE_bpfv"), "call", &rows);
}

#[cfg(target_arch = "x86_64")]
#[test]
#[ignore = "`cargo xtask trace-counts` runs it, with an optimised command in BPFV"]
fn the_way_through_rust_stays_short() {
    let bpfv = std::env::var("BPFV").expect("BPFV names an optimised command");
    hold(&bpfv, "call", &[("a program that updates a hash map", options_for("update"), [1450; 2])]);
    hold(
        &bpfv,
        "allocate",
        &[("--leaks, on a malloc and a free under 31 calls", vec!["--leaks".into()], [4450; 2])],
    );
}
