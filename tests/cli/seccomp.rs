//! `bpfv seccomp`.

use crate::{Folder, bpfv};

/// On aarch64, allows `getuid`, and `write` if the low half of its first argument is 1 or -100.
const FILTER: &str = "
    (000) ld   [4]
    (001) jeq  #0xc00000b7 jt 2 jf 10
    (002) ld   [0]
    (003) jeq  #174 jt 8 jf 4
    (004) jeq  #64  jt 5 jf 9
    (005) ld   [16]
    (006) jeq  #1    jt 8 jf 7
    (007) jeq  #-100 jt 8 jf 9
    (008) ret  #0x7fff0000
    (009) ret  #0x50001
    (010) ret  #0x80000000";

#[test]
fn gives_the_action_for_one_call() {
    let folder = Folder::new();
    let filter = folder.write("filter", FILTER);
    for (call, action) in [
        (&["getuid"][..], "ALLOW"),
        (&["174", "--engine", "interp"], "ALLOW"),
        (&["SYS_write", "0x1", "0", "12"], "ALLOW"),
        (&["write", "-100"], "ALLOW"),
        (&["write", "2"], "ERRNO(1)"),
        (&["write"], "ERRNO(1)"),
        (&["getuid", "--arch", "x86_64"], "KILL_PROCESS"),
    ] {
        let ran = bpfv(&[&["seccomp", &filter, "--syscall"], call].concat());
        assert_eq!((ran.status, ran.stdout), (0, format!("{action}\n")), "{call:?}: {}", ran.stderr);
    }
}

#[test]
fn the_table_says_when_arguments_matter() {
    let folder = Folder::new();
    let table = bpfv(&["seccomp", &folder.write("filter", FILTER)]).stdout;
    let rows: Vec<String> =
        table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>().join(" ")).collect();
    for row in ["63 read ERRNO(1)", "64 write ALLOW or ERRNO(1), depending on arg0", "174 getuid ALLOW"] {
        assert!(rows.iter().any(|it| it == row), "no {row} in {table}");
    }
}

#[test]
fn bad_input_is_named() {
    let folder = Folder::new();
    let (good, bad) = (folder.write("good", FILTER), folder.write("bad", "ld [0]\nldh [4]\nret"));
    for (args, expected) in [
        (&[&*bad][..], "line 2, instruction 1: seccomp does not allow `ldh [4]`"),
        (&[&good, "--syscall", "getuidd"], "aarch64 has no system call 'getuidd'"),
        (&[&good, "--syscall", "write", "stdout"], "the argument 'stdout' is not a 64-bit number"),
        (&[&good, "--syscall", "write", "1", "2", "3", "4", "5", "6", "7"], "at most six arguments"),
    ] {
        let ran = bpfv(&[&["seccomp"], args].concat());
        assert!(ran.status == 2 && ran.stderr.contains(expected), "{}", ran.stderr);
    }
}
