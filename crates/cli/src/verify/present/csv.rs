//! veristat's CSV. It reads no quotes, so a name is made safe and not quoted.

use std::fmt::Write as _;
use std::io::{self, Write};

use bpfv_driver::Verdict;

use super::{globals, lines};
use crate::output::printable;
use crate::verify::plan::{Plan, Results};

pub const HEADING: &str = "file_name,prog_name,verdict,duration,total_insns,total_states,peak_states,max_states_per_insn,max_mark_read_len";

pub fn write(out: &mut impl Write, results: &Results, plan: &Plan) -> io::Result<()> {
    let file = cell(&results.input.path.file_name().unwrap_or_default().to_string_lossy());
    for line in lines(results, &plan.kernels) {
        // There is no column for these, and each row needs a name of its own.
        let mut program = line.program.to_owned();
        if plan.kernels.len() > 1 {
            let _ = write!(program, "@{}", line.kernel.name());
        }
        if plan.combinations.len() > 1 {
            let _ = write!(program, " [{}]", globals(line.results));
        }
        let (report, stats) = (&line.cell.report, line.cell.report.stats);
        let verdict = if report.verdict() == Verdict::Accept { "success" } else { "failure" };
        write!(out, "{file},{},{verdict},{},", cell(&program), report.duration.as_micros())?;
        // The last column measures a walk that bpfv's liveness does not make.
        writeln!(
            out,
            "{},{},{},{},0",
            stats.insns, stats.states, stats.peak_states, stats.max_states_per_insn
        )?;
    }
    Ok(())
}

/// `text` with nothing that would end the cell, or make a spreadsheet take it for a formula.
fn cell(text: &str) -> String {
    let text = printable(text.trim()).replace([',', ';', '"', '|'], "_");
    match text.chars().next() {
        None => "_".to_owned(),
        Some('=' | '+' | '-' | '@') => format!("'{text}"),
        Some(_) => text,
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_neither_a_formula_nor_two_cells() {
        assert_eq!(super::cell("\t=cmd|x,=1;\"\n2"), r"'=cmd_x_=1__\n2");
        assert_eq!(super::cell("xdp_main"), "xdp_main");
    }
}
