//! Telling lost blocks from reachable ones.

use std::collections::BTreeMap;
use std::process::Command;

use crate::tools::{Ran, compile, qemu, scratch, source, tool, trace, trace_command};

fn lost() -> Option<String> {
    compile("lost", "lost.c", &[])
}

/// The state of each size of block that the program itself has allocated.
fn states(ran: &Ran) -> BTreeMap<u64, String> {
    let is_own = |row: &&serde_json::Value| {
        row["stack"][1]["file"].as_str().is_some_and(|file| file.ends_with("lost.c"))
    };
    let own = ran.rows.iter().filter(is_own);
    own.map(|row| (row["bytes"].as_u64().unwrap(), row["state"].as_str().unwrap_or("null").into())).collect()
}

/// The program's own account.
fn planted() -> BTreeMap<u64, String> {
    let text = std::fs::read_to_string(source("programs/lost.c")).unwrap();
    let block = |line: &str| {
        let (state, bytes) = line.split_once("// ")?.1.split_once(' ')?;
        Some((bytes.parse().ok()?, state.into()))
    };
    text.lines().filter_map(block).collect()
}

#[test]
fn each_block_has_its_state_however_the_program_ends() {
    // QEMU does not say which mapping is the heap, so it leaves this to a guest.
    let Some(program) = lost().filter(|_| qemu().is_none()) else { return };
    for end in ["return", "_exit", "thread"] {
        let (ran, mut expected) = (trace(&["--leaks"], &[&program, end]), planted());
        expected.extend((end == "thread").then(|| (106, "reachable".into())));
        assert_eq!((ran.status, states(&ran)), (0, expected), "{end}: {}", ran.stderr);
    }
}

#[test]
fn a_process_that_is_killed_has_blocks_of_no_state() {
    let Some(program) = lost() else { return };
    let ran = trace(&["--leaks"], &[&program, "kill"]);
    assert_eq!(states(&ran), planted().into_keys().map(|bytes| (bytes, "null".into())).collect());
    assert!(ran.status == 137 && ran.stderr.contains("cannot be scanned"), "{ran:?}");
}

#[test]
fn valgrind_has_the_same_sums() {
    let Some(program) = lost().filter(|_| qemu().is_none()) else { return };
    // At its usual low addresses, a stray number now and then passes for a pointer into the large block.
    let options = ["--leak-check=full", "--aspace-minaddr=0x200000000", &program];
    let Some(output) = tool(Command::new("valgrind").args(options)) else { return };
    let theirs = String::from_utf8(output.stderr).unwrap().replace(" blocks", " block");
    let ours = Ran::new(trace_command(&["--leaks"], &[&program]).output().unwrap(), "")
        .stderr
        .replace(" blocks", " block");
    for (label, prefix) in [("lost: ", "definitely "), ("indirectly lost: ", "")] {
        let sum = ours.lines().find(|line| line.starts_with(label)).unwrap();
        assert!(theirs.contains(&format!("{prefix}{sum}")), "{ours}\n{theirs}");
    }
    assert!(!ours.contains("still reachable, allocated by") && ours.contains("still reachable: "), "{ours}");
}

#[test]
fn a_suppression_covers_what_its_blocks_lead_to_and_spares_the_status() {
    let Some(program) = lost() else { return };
    let run = |name: &str, text: &str| {
        std::fs::write(scratch(name), text).unwrap();
        trace(&["--leaks", "--fail-on-leak", "--suppressions", &scratch(name)], &[&program])
    };
    let (tree, all, wrong) = (
        run("tree.supp", "leak:^lose_tree$\n"),
        run("all.supp", "leak:lost.c\n"),
        run("wrong.supp", "\nlose\n"),
    );
    let suppressed =
        tree.rows.iter().filter(|row| row["suppressed"] == true).map(|row| row["bytes"].as_u64().unwrap());
    assert_eq!((tree.status, suppressed.collect(), all.status), (1, vec![202, 201], 0), "{tree:?}");
    assert!(
        wrong.status == 2 && wrong.stderr.contains("wrong.supp:2: a suppression begins with 'leak:'"),
        "{wrong:?}"
    );
}

#[test]
fn each_program_that_is_executed_has_its_own_heap() {
    let Some(program) = lost().filter(|_| qemu().is_none()) else { return };
    let ran = trace(&["--leaks"], &["sh", "-c", "\"$0\"; exec \"$0\"", &program]);
    assert_eq!(
        states(&ran),
        planted().into_iter().map(|(bytes, state)| (2 * bytes, state)).collect(),
        "{ran:?}"
    );
    assert!(ran.rows.iter().all(|row| row["program"] == program), "{ran:?}");
}
