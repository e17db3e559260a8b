//! Any text as a table for `bpfv compare`: its rows, written plainly, read back the same.

#![no_main]

// The reader is private to the command.
#[path = "../../crates/cli/src/compare/results.rs"]
mod results;

use results::Row;

/// The cells that a row has, each with its heading.
fn cells(row: &Row) -> impl Iterator<Item = (&'static str, String)> {
    let verdict = |accepted| if accepted { "success" } else { "failure" }.to_owned();
    // The apostrophe keeps a name such as `file` from making its row a heading.
    let cells = [
        ("file_name", Some(format!("'{}", row.file))),
        ("prog_name", Some(format!("'{}", row.program))),
        ("verdict", row.accepted.map(verdict)),
        ("total_insns", row.insns.map(|count| count.to_string())),
        ("total_states", row.states.map(|count| count.to_string())),
    ];
    cells.into_iter().filter_map(|(heading, cell)| Some((heading, cell?)))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Ok(rows) = results::parse(&String::from_utf8_lossy(input)) else { return };
    let Some(first) = rows.first() else { return };

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(cells(first).map(|(heading, _)| heading)).unwrap();
    for row in &rows {
        assert!(!row.file.is_empty() && !row.program.is_empty());
        writer.write_record(cells(row).map(|(_, cell)| cell)).expect("every row has the same columns");
    }
    let plain = String::from_utf8(writer.into_inner().unwrap()).unwrap();
    assert_eq!(results::parse(&plain).unwrap(), rows, "{plain}");
});
