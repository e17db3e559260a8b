//! Lists, as rows, everything in the verifier's tables that a kernel's BTF can tell.
//!
//! `cargo run -p bpfv-verifier --example kernel_tables -- NEW.btf [OLD.btf]`
//!
//! With two files it lists only the rows that differ: `+` for the first's, `-` for the second's.

mod rows;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use bpfv_btf::Btf;

fn main() -> ExitCode {
    let paths: Vec<_> = std::env::args_os().skip(1).collect();
    let outcome = match &paths[..] {
        [new] => read(new.as_ref()).and_then(|new| print(&new, None)),
        [new, old] => read(new.as_ref()).and_then(|new| print(&new, Some(&read(old.as_ref())?))),
        _ => Err("usage: kernel_tables NEW.btf [OLD.btf]".to_owned()),
    };
    outcome.map_or_else(
        |error| {
            eprintln!("{error}");
            ExitCode::from(2)
        },
        |()| ExitCode::SUCCESS,
    )
}

fn read(path: &Path) -> Result<Btf, String> {
    let parse = || Ok::<_, Box<dyn std::error::Error>>(Btf::parse(std::fs::read(path)?)?);
    parse().map_err(|error| format!("{}: {error}", path.display()))
}

fn print(new: &Btf, old: Option<&Btf>) -> Result<(), String> {
    let mut text = String::new();
    for table in rows::TABLES {
        let (ours, theirs) = ((table.rows)(new), old.map(table.rows).unwrap_or_default());
        let added = ours.difference(&theirs).map(|row| (if old.is_some() { '+' } else { ' ' }, row));
        let lines = added.chain(theirs.difference(&ours).map(|row| ('-', row)));
        let lines: String =
            lines.map(|(mark, row)| format!("{mark} {}\n", row.replace(char::is_control, "?"))).collect();
        if !lines.is_empty() {
            text += &format!("# {} ({})\n{lines}\n", table.title, table.home);
        }
    }
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.to_string()),
        _ => Ok(()),
    }
}
