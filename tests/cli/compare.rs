//! `bpfv compare`.

use crate::{ACCEPTED, Folder, Ran, bpfv};

const HEADING: &str = "file_name,prog_name,verdict,total_insns,total_states\n";

fn compare(old: &str, new: &str, options: &[&str]) -> Ran {
    let folder = Folder::new();
    let [old, new] =
        [("old.csv", old), ("new.csv", new)].map(|(name, rows)| folder.write(name, [HEADING, rows].concat()));
    bpfv(&[&["compare", &old, &new], options].concat())
}

#[test]
fn growth_fails_only_past_the_threshold() {
    let status = |new, threshold| compare("a.o,f,success,1000,10", new, &["--threshold", threshold]).status;
    assert_eq!(status("a.o,f,success,1050,10", "5"), 0);
    assert_eq!(status("a.o,f,success,1051,10", "5"), 1);
    assert_eq!(status("a.o,f,success,1000,11", "5%"), 1);
    assert_eq!(status("a.o,f,success,900,9\na.o,g,success,5,0", "0"), 0);
}

#[test]
fn a_changed_verdict_fails_in_either_direction() {
    let ran = compare("a.o,f,success,9,1", "a.o,f,failure,9,1", &[]);
    assert!(ran.status == 1 && ran.stdout.contains("accept -> reject"), "{}", ran.stdout);
    assert_eq!(compare("a.o,f,failure,9,1", "a.o,f,success,9,1", &[]).status, 1);
}

#[test]
fn a_bad_cell_is_named_with_its_file_and_line() {
    let ran = compare("a.o,f,success,9,1", "a.o,f,success,many,1", &[]);
    assert!(
        ran.status == 2 && ran.stderr.ends_with("new.csv: line 2: 'many' is not a whole number\n"),
        "{}",
        ran.stderr
    );
}

#[test]
fn what_verify_writes_is_read_back() {
    let folder = Folder::new();
    let csv = |port| bpfv(&["verify", "--format", "csv", "--kernel", "all", "-G", port, ACCEPTED]).stdout;
    let (old, new) =
        (folder.write("old.csv", csv("blocked_port=0")), folder.write("new.csv", csv("blocked_port=53")));
    assert!(bpfv(&["compare", &old, &old]).stdout.starts_with("3 compared, 0 changed"));
    assert_eq!(bpfv(&["compare", &old, &new]).status, 1);
}
