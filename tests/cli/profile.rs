//! `bpfv profile`.

use serde_json::{Value, json};

use crate::{Folder, REJECTED, bpfv, read};

const WORK: &str = "tests/cli/fixtures/work.bpf.o";

fn sum(rows: &Value, field: &str) -> Value {
    rows.as_array().unwrap().iter().map(|row| row[field].as_u64().unwrap()).sum::<u64>().into()
}

#[test]
fn the_totals_are_the_verifiers_whatever_the_verdict() {
    let cases: [(&[&str], i32); 4] =
        [(&[WORK], 0), (&[WORK, "--kernel", "6.18"], 0), (&[REJECTED], 1), (&[WORK, "-G", "rows=5000"], 1)];
    for (args, status) in cases {
        let [profiled, verified] =
            ["profile", "verify"].map(|it| bpfv(&[&[it, "--format", "json"], args].concat()));
        assert_eq!(profiled.status, status, "{}", profiled.stderr);
        let (profile, verdict) = (&profiled.rows()[0], &verified.rows()[0]);
        for count in ["insns", "states"] {
            let totals =
                [profile[count].clone(), sum(&profile["functions"], count), sum(&profile["lines"], count)];
            assert!(
                totals.iter().all(|total| *total == verdict[count]),
                "{args:?}: {totals:?} and {verdict}"
            );
        }
    }
}

#[test]
fn the_work_is_found_in_its_loops_functions_and_variables() {
    let profile = bpfv(&["profile", "--format", "json", WORK]).rows().remove(0);
    let column = |list: &str, field: &str| -> Value {
        profile[list].as_array().unwrap().iter().map(|row| row[field].clone()).collect()
    };
    assert_eq!(column("functions", "name"), json!(["add_rows", "add_row", "add"]));
    assert_eq!(column("loops", "line"), json!([28, 20]));
    assert_eq!(column("loops", "rounds"), json!([10, 400]));
    assert_eq!(column("loops", "entries"), json!([1, 10]));
    assert_eq!(column("stack", "bytes"), json!([0, 48]));
    let variables = column("obstacles", "variable");
    assert!(
        ["row", "column"].iter().all(|name| variables.as_array().unwrap().contains(&json!(name))),
        "{variables}"
    );
}

#[test]
fn the_flame_graph_nests_loops_and_quotes_source_as_text() {
    let folder = Folder::new();
    let path = folder.path("work.svg");
    assert_eq!(bpfv(&["profile", "--flamegraph", &path, WORK]).status, 0);
    let picture = std::fs::read_to_string(path).unwrap();
    for part in ["loop at work.bpf.c:28", "loop at work.bpf.c:20", "column &lt; 40"] {
        assert!(picture.contains(part), "no '{part}' in:\n{picture}");
    }
}

#[test]
fn the_manual_shows_a_real_profile() {
    let real = bpfv(&["profile", "--top", "3", WORK]).stdout;
    let page = String::from_utf8(read("docs/profile.md")).unwrap();
    assert!(real.contains("LOOP") && page.contains(real.trim_end()), "docs/profile.md should show:\n{real}");
}
