//! BPF programs in a traced command: typed arguments, helpers, maps and stacks.

use serde_json::json;

use crate::refusals::refused;
use crate::tools::{PADDED, Ran, compile, frames, line_of, scratch, shop, source, trace, untraced};

fn run(object: &str, program: &str, options: &[&str]) -> Option<Ran> {
    Some(trace(
        &[&[&source(&format!("objects/{object}.bpf.o")), "-p", program][..], options].concat(),
        &[&shop()?],
    ))
}

#[test]
fn structs_are_read_by_their_dwarf_and_wild_pointers_read_as_zero() {
    let Some(ran) = run("typed", "orders", &[]) else { return };
    assert_eq!(
        ran.prints(),
        ["3 x 5 for 42 'Ada'", "4 x 6 for 0 ''", "0 x 7 for 0 ''", "3 x 8 for 42 'Ada'"]
    );
    assert_eq!(ran.stdout, untraced(&[&shop().unwrap()]).stdout);
}

#[test]
fn btf_stands_in_for_dwarf() {
    let flags = ["-gbtf", "-Wl,--strip-debug", &source("programs/library.c")];
    let Some(program) = compile("shop-btf", "shop.c", &flags) else { return };
    let ran = trace(&[&source("objects/typed.bpf.o"), "-p", "orders"], &[&program]);
    assert_eq!(ran.prints()[0], "3 x 5 for 42 'Ada'");
}

#[test]
fn a_function_that_differs_in_an_argument_that_is_read_is_refused() {
    let (Some(shop), object) = (shop(), source("objects/typed.bpf.o")) else { return };
    let options = [&object, "-p", "orders", "-f", "order_place", "-f", "order_*"];
    let message = "cannot attach to order_count: orders reads argument 1 (order), which is struct order (32 bytes) * in order_place but s64 here";
    refused(&options, &shop, message);
    let ran = trace(&[&options[..], &["--skip-mismatched"]].concat(), &[&shop]);
    assert!(ran.prints().len() == 4 && ran.stderr.contains("skipped 1 function (order_count)"), "{ran:?}");
}

#[test]
fn functions_may_differ_in_what_is_not_read_and_each_has_its_cookie() {
    let Some(ran) = run("typed", "results", &["-f", "order_count=77", "-f", "order_refund=0x10"]) else {
        return;
    };
    assert_eq!(ran.prints(), ["8 -> -6, cookie 16", "9 -> 1010, cookie 77"]);
}

#[test]
fn the_argument_helpers_follow_each_function() {
    let Some(ran) = run("typed", "untyped", &[]) else { return };
    let expected =
        ["3 arguments, last 2, result -6, beyond -22", "2 arguments, last 9, result 1010, beyond -22"];
    assert_eq!(ran.prints()[3..], expected);
    let first_has_none = run("typed", "untyped", &["-f", "shop:main", "-f", "order_count"]).unwrap();
    assert_eq!(first_has_none.prints(), [expected[1], "0 arguments, last 0, result 0, beyond -22"]);
}

#[test]
fn fmod_ret_replaces_the_body() {
    let Some(ran) = run("typed", "refuse", &[]) else { return };
    assert!(ran.stdout.contains("checking 1\n0\n-1\n"), "{ran:?}");
    assert!(
        run("typed", "refuse", &["-G", "refused_user=1"])
            .unwrap()
            .stdout
            .contains("1010\n-1\nchecking 13\n0\n")
    );
}

#[test]
fn floats_structs_and_stack_arguments_fill_their_slots() {
    let Some(ran) = run("typed", "shipped", &[]) else { return };
    assert_eq!(
        ran.prints(),
        [format!("{:x} {:x} 20 300, 1 5 -2 -> 336", 2_f64.to_bits(), 1.5_f64.to_bits())]
    );
}

#[test]
fn programs_that_call_no_helper_read_the_same_slots() {
    let value = |program, options| {
        Some(
            run("plain", program, options)?.rows.iter().find(|row| row["map"] == ".bss").unwrap()["value"]
                .clone(),
        )
    };
    let Some(sums) = value("sum_*", &["-f", "order_place", "-f", "order_count"]) else { return };
    // The prices are 5, 6, 7 and 9, and the results 5, 6, 8 and 1010.
    assert_eq!(sums, json!({ "calls": 0, "prices": 27, "results": 27_001_029 }));
    assert_eq!(value("after_floats", &[]).unwrap()["results"], 1020);
}

#[test]
fn a_rejected_program_is_explained_and_the_command_does_not_run() {
    let Some(ran) = run("typed", "rejected", &[]) else { return };
    assert!(
        ran.status == 1 && ran.stdout.is_empty() && ran.stderr.contains("invalid mem access 'scalar'"),
        "{ran:?}"
    );
    refused(
        &[&source("objects/typed.bpf.o"), "-p", "results"],
        &shop().unwrap(),
        "names no function; name some with -f",
    );
}

#[test]
fn uprobes_see_the_registers() {
    let Some(ran) = run(
        "collect",
        "probe_*",
        &["-G", &format!("on_aarch64={}", u8::from(cfg!(target_arch = "aarch64")))],
    ) else {
        return;
    };
    assert_eq!(ran.rows, [json!({ "map": ".bss", "value": { "arguments": 2, "results": 214 } })], "{ran:?}");
}

#[test]
fn the_example_prints_slow_calls() {
    let Some(program) = compile("behaviour-padded", "behaviour.c", &[PADDED]) else { return };
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/latency.bpf.o");
    let ran = trace(&[example, "-f", "nap"], &[&program, "naps"]);
    assert_eq!((ran.prints().len(), ran.by_function("value")["nap"]), (2, 2), "{ran:?}");
}

#[test]
fn maps_are_shared_by_threads_and_forks_and_outlive_a_crash() {
    let Some(program) = compile("behaviour-padded", "behaviour.c", &[PADDED]) else { return };
    for (case, calls) in [("threads", 40_000), ("forks", 4), ("killed", 1)] {
        let [ran, plain] = ["objects/collect.bpf.o", "objects/plain.bpf.o"]
            .map(|object| trace(&[&source(object), "-p", "count_*", "-f", "leaf"], &[&program, case]));
        let returns = |ran: &Ran| -> Vec<u64> {
            let copies = ran.rows.iter().filter_map(|row| row["values"].as_array()).flatten();
            copies.map(|count| count.as_u64().unwrap()).collect()
        };
        assert_eq!((ran.by_function("value")["leaf"], returns(&ran).iter().sum()), (calls, calls), "{ran:?}");
        assert_eq!(returns(&plain).iter().sum::<u64>(), calls, "{plain:?}");
        assert!(case != "forks" || returns(&plain) == [1; 4], "each process has its own copy: {plain:?}");
    }
}

#[test]
fn stacks_have_lines_inlined_frames_and_the_kernels_errors() {
    let folded = scratch("stacks.folded");
    let Some(ran) = run("collect", "stack_*", &["--folded", &folded]) else { return };
    assert_eq!(ran.prints(), ["0 -22", "-17 -22", "-17 -22"]);
    let stack_of = |map: &str| frames(&ran.rows.iter().find(|row| row["map"] == map).unwrap()["stack"]);
    let lines =
        ["inlined", "checkout"].map(|function| (function, line_of("shop.c", &format!("// {function} line"))));
    assert_eq!((stack_of("stacks")[0].0, &stack_of("stacks")[1..3]), ("order_place", &lines[..]));
    assert_eq!([stack_of("events")[0].0, stack_of("events")[1].0], ["checkout", "main"]);
    assert!(std::fs::read_to_string(folded).unwrap().contains(";main;order_place 2\n"));
}
