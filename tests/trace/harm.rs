//! A hook cannot be noticed: what would notice one is skipped and named, and the rest is still traced.

use crate::tools::{Ran, compile, qemu, trace, untraced};

/// How many bytes of the thread's stack a hook may take.
const HOOK_STACK: &str = if cfg!(debug_assertions) { "-DHOOK_STACK=10240" } else { "-DHOOK_STACK=4608" };

/// Runs a case of `noticing.c` in several builds. `skipped` has the functions for each reason.
#[track_caller]
fn check(case: &str, skipped: &[(&str, &[&str])], counted: &[(&str, u64)]) -> Option<Ran> {
    let mut last = None;
    for (name, flags) in
        [("noticing-O0", &["-O0"][..]), ("noticing-fixed", &["-no-pie", "-fno-pie"]), ("noticing", &[])]
    {
        let program = compile(name, "noticing.c", &[flags, &[HOOK_STACK]].concat())?;
        let (alone, traced) = (untraced(&[&program, case]), trace(&["-v"], &[&program, case]));
        assert_eq!((traced.status, &traced.stdout), (0, &alone.stdout), "{name}: {}", traced.stderr);
        for (function, count) in counted.iter().chain(&[("ordinary", 1), ("main", 1), (case, 1)]) {
            assert_eq!(
                traced.by_function("calls").get(function),
                Some(count),
                "{function} in {name}: {}",
                traced.stderr
            );
        }
        last = Some((program, traced));
    }
    let (program, traced) = last?;
    for (reason, functions) in skipped {
        let line = traced.stderr.lines().find(|line| line.ends_with(reason)).unwrap_or_default();
        let named: Vec<_> = line.split(['(', ')', ',', ' ']).collect();
        assert!(functions.iter().all(|function| named.contains(function)), "{reason}: {}", traced.stderr);
        // The survey for one function walks less code.
        for function in *functions {
            let alone = trace(&["-f", function], &[&program, case]);
            assert!(alone.stderr.contains(reason), "{function}: {alone:?}");
        }
    }
    Some(traced)
}

#[test]
fn a_function_may_read_its_return_address_or_jump_to_one_that_does() {
    let functions = ["who_called", "asks_who_called", "next_definition"];
    check("return_addresses", &[("it depends on its return address", &functions)], &[("who_called", 2)]);
}

#[test]
fn a_program_may_check_its_own_code() {
    let functions = ["summed", "compared", "remembered", "guarded_first", "guarded_second"];
    check("checksums", &[("its code is used as data", &functions)], &[("checksum", 2)]);
}

#[test]
fn a_program_may_run_copies_of_its_code() {
    let by_evidence = ("its code is used as data", &["copied", "first_stencil", "second_stencil"][..]);
    check("copies", &[by_evidence, ("may be copied to run elsewhere", &["template"])], &[("stamp", 2)]);
}

#[test]
fn a_runtime_finds_the_return_address_of_generated_code() {
    let Some(ran) = check("jit", &[], &[("runtime_call", 1), ("find_return_address", 1)]) else { return };
    assert!(ran.stdout.ends_with("\n1\n") && ran.stderr.contains("1 returns were not seen"), "{ran:?}");
}

#[test]
fn a_collector_finds_a_pointer_that_only_a_register_holds() {
    let Some(ran) = check("collector", &[], &[("collect", 1)]) else { return };
    assert!(ran.stdout.ends_with("\n1\n"), "{ran:?}");
}

#[test]
fn the_calls_around_a_shift_to_a_copied_stack_may_return_twice() {
    check("shifts", &[("it moves or switches the stack", &["switch_task", "shifts"])], &[("switch_task", 1)]);
}

#[test]
fn coroutines_may_share_a_stack() {
    check("shared_stack", &[], &[("pause_task", 300)]);
}

#[test]
fn a_thread_may_share_its_thread_local_storage() {
    // QEMU starts no such thread.
    let Some(ran) = qemu().is_none().then(|| check("shared_storage", &[], &[])).flatten() else { return };
    assert!(ran.stderr.contains("1 threads were not traced to their end"), "{ran:?}");
}

#[test]
fn a_signal_stack_may_be_small() {
    // QEMU does not say how much of it a signal takes.
    qemu().is_none().then(|| check("small_stack", &[], &[("on_signal", 1)]));
}

#[test]
fn the_unwinder_gives_a_caller_its_own_frame_address() {
    check("frame_addresses", &[], &[("find_frame", 1)]);
}

#[test]
fn a_part_of_a_function_is_no_function() {
    check("parts", &[("it is not entered by a call", &["whole.warm"])], &[("whole", 1)]);
}
