//! The command is started as it would have been, and the report says what it does not cover.

use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use crate::tools::{Ran, command, compile, qemu, scratch, skip, trace, trace_command, untraced};

const MODES: [&[&str]; 2] = [&[], &["--leaks"]];

fn world() -> Option<String> {
    compile("world", "world.c", &[])
}

/// The same, where what is tested would apply to the emulator instead.
fn native_world() -> Option<String> {
    qemu().is_none().then(world).flatten()
}

/// Runs `command` after a shell has done `setup`.
fn after(setup: &str, command: &Command) -> Ran {
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("{setup} \"$@\""), "sh"]).arg(command.get_program()).args(command.get_args());
    Ran::new(shell.output().unwrap(), "")
}

#[test]
fn the_command_inherits_what_bpfv_did() {
    let Some(program) = native_world() else { return };
    for (setup, sign) in [
        ("exec env --default-signal", "has 0"),
        ("exec env --ignore-signal=PIPE,CHLD,INT,XFSZ", "ignores 13"),
        ("exec env --block-signal=TERM,USR1,RTMIN", "blocks 15"),
        ("exec <&- 7>&1", "has 7"),
        ("exec env -i Z=1 LD_PRELOAD=libm.so.6 A=2", "Z=1\nLD_PRELOAD=libm.so.6\nA=2\npage"),
        ("ulimit -n 40; ulimit -s 1024; exec", "limit 28 28"),
    ] {
        let alone = after(setup, command(&program).arg("describe"));
        assert!(alone.stdout.contains(sign), "{setup}: {alone:?}");
        for mode in MODES {
            let traced = after(setup, &trace_command(mode, &[&program, "describe"]));
            assert_eq!(
                (traced.status, &traced.stdout),
                (0, &alone.stdout),
                "{setup} {mode:?}: {}",
                traced.stderr
            );
        }
    }
}

#[test]
fn a_signal_arrives_once_whether_it_is_for_bpfv_or_for_the_group() {
    let Some(program) = native_world() else { return };
    let mut command = trace_command(&[], &[&program, "count_signals"]);
    let mut tracer = command.process_group(0).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut lines = BufReader::new(tracer.stdout.take().unwrap()).lines().map(Result::unwrap);
    assert_eq!(lines.next().unwrap(), "ready");
    let pid = tracer.id() as i32;
    for (target, signal) in [(-pid, 2), (-pid, 2), (pid, 2), (-pid, 2), (pid, 2), (pid, 3)] {
        // SAFETY: the process and its group are this test's own.
        assert_eq!(unsafe { libc::kill(target, libc::SIGRTMIN() + signal) }, 0);
    }
    assert_eq!((lines.next().unwrap(), tracer.wait().unwrap().code()), ("5".into(), Some(0)));
}

#[test]
fn the_command_keeps_most_of_a_limited_address_space() {
    let Some(program) = native_world() else { return };
    for mode in MODES {
        let ran = after("ulimit -v 1048576; exec", &trace_command(mode, &[&program, "take_memory"]));
        assert_eq!((ran.status, &*ran.stdout), (0, "1\n"), "{ran:?}");
    }
}

/// The scan for lost blocks takes 8 MiB for a stack if it can, and then needs the heap.
#[test]
fn a_command_that_uses_up_its_address_space_still_ends_well() {
    let Some(program) = native_world() else { return };
    for left in (8 << 10..10 << 10).step_by(512) {
        let command = trace_command(&["--leaks"], &[&program, "take_nearly_all"]);
        let ran = after(&format!("ulimit -v 1048576; export LEFT={left}; exec"), &command);
        assert_eq!((ran.status, &*ran.stdout), (0, "taking\n"), "{left}: {ran:?}");
    }
}

#[test]
fn under_a_file_size_limit_tracing_starts_or_says_why_not() {
    let Some(program) = native_world() else { return };
    for mode in MODES {
        let under = |blocks| {
            after(&format!("ulimit -f {blocks}; exec"), &trace_command(mode, &[&program, "take_memory"]))
        };
        let (roomy, tight) = (under(100_000), under(8));
        assert_eq!((roomy.status, &*roomy.stdout), (0, "1\n"), "{roomy:?}");
        assert!(
            tight.status == 2 && tight.stdout.is_empty() && tight.stderr.contains("ulimit -f"),
            "{tight:?}"
        );
    }
}

#[test]
fn a_command_with_file_capabilities_is_refused() {
    const NOBODY: u32 = 65534;
    let Some(program) = native_world() else { return };
    let folder = tempfile::tempdir().unwrap();
    let [bpfv, capable] = ["bpfv", "capable"].map(|name| folder.path().join(name));
    std::fs::set_permissions(&folder, std::fs::Permissions::from_mode(0o755)).unwrap();
    // A copy that this process wrote could still be open in another test's child, and so not be executable.
    for (from, to) in [(env!("CARGO_BIN_EXE_bpfv"), &bpfv), (&*program, &capable)] {
        assert!(Command::new("cp").arg(from).arg(to).status().unwrap().success());
    }
    let granted = Command::new("setcap").arg("cap_net_bind_service+p").arg(&capable).output();
    if !granted.is_ok_and(|output| output.status.success()) {
        return skip("root and setcap");
    }
    let output = Command::new(bpfv)
        .uid(NOBODY)
        .gid(NOBODY)
        .args(["trace", "--"])
        .arg(capable)
        .arg("describe")
        .output();
    let ran = Ran::new(output.unwrap(), "");
    assert!(ran.status == 2 && ran.stdout.is_empty() && ran.stderr.contains("file capabilities"), "{ran:?}");
}

#[test]
fn sanitizers_end_as_they_would_have() {
    // A runtime that is linked in is traced too. The status is that of a program which loses memory.
    for (name, flags, status) in [
        ("tsan", &["-fsanitize=thread"][..], 0),
        ("tsan-static", &["-fsanitize=thread", "-static-libtsan"], 0),
        ("lsan", &["-fsanitize=leak"], 23),
        ("asan-static", &["-fsanitize=address", "-static-libasan"], 1),
    ] {
        // Their shadow memory does not fit in an emulator.
        let Some(program) =
            qemu().is_none().then(|| compile(&format!("world-{name}"), "world.c", flags)).flatten()
        else {
            return;
        };
        for (case, status) in [("threads", 0), ("lose", status)] {
            let traced = trace(&[], &[&program, case]);
            assert_eq!(
                (untraced(&[&program, case]).status, traced.status),
                (status, status),
                "{name} {case}: {traced:?}"
            );
            assert_eq!(traced.by_function("calls").get(case), Some(&1), "{name}: {traced:?}");
        }
    }
}

#[test]
fn the_report_says_what_ran_untraced() {
    let Some(program) = world() else { return };
    for (case, note) in [
        ("replace", qemu().map(|_| "1 program ran untraced")),
        ("start_child", Some("1 program ran untraced (/bin/sh): it is a child's")),
        ("leave_daemon", Some("left a process running")),
        ("load_library", None),
        ("fail_to_replace", None),
        ("fork_and_wait", None),
    ] {
        let report = scratch(&format!("notes-{case}"));
        let mut command = trace_command(&["--no-children", "-f", case, "-o", &report], &[&program, case]);
        let mut tracer =
            command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let _keeps_the_daemon = tracer.stdin.take();
        let (ran, report) =
            (Ran::new(tracer.wait_with_output().unwrap(), ""), std::fs::read_to_string(report).unwrap());
        let says = |text: &str| {
            note.map_or(!text.contains("note:") && !text.contains("bpfv:"), |note| text.contains(note))
        };
        assert!(ran.status == 0 && says(&ran.stderr) && says(&report), "{case}: {ran:?}\n{report}");
    }
}

#[test]
fn a_command_without_symbols_runs_and_is_said_to_have_none() {
    let Some(program) = compile("world-stripped", "world.c", &["-s"]) else { return };
    let ran = trace(&[], &[&program, "take_memory"]);
    assert_eq!((ran.status, &*ran.stdout, ran.rows.len()), (0, "1\n", 0), "{ran:?}");
    assert!(ran.stderr.contains("is stripped") && ran.stderr.contains("no function to trace"), "{ran:?}");
}
