//! Turns the verifier's rejection into a [`Failure`], and a failure into text for a person.

use std::fmt::Write;

use bpfv_loader::Linked;
use bpfv_verifier::Rejection;

use crate::text::printable;
use crate::{Failure, Position, Prepared, Verdict};

pub(crate) fn explain(_object: &Prepared, linked: &Linked, rejection: &Rejection) -> Failure {
    let (program, at) = (&linked.program, rejection.insn());
    let at = at.filter(|at| at.index() < program.insns.len());
    let line = at.and_then(|at| program.source_line(at.0)).filter(|line| line.line > 0);
    let poison = linked.poisoned.iter().find(|poison| Some(poison.insn) == at.map(|at| at.0));
    Failure {
        verdict: if rejection.is_verdict() { Verdict::Reject } else { Verdict::Unloaded },
        message: rejection.message(),
        kind: rejection.kind(),
        insn: at.map(|at| (at.0, bpfv_isa::print(&program.insns, at).without_opcode().to_string())),
        at: line.map(|it| Position {
            file: it.file.into(),
            line: it.line,
            column: it.column,
            text: it.text.into(),
        }),
        causes: Vec::new(),
        help: poison.map(|poison| format!("{}; test for it before this line", poison.reason)),
    }
}

impl Failure {
    /// Several lines that are safe to print, under a heading such as `xdp_filter on 6.12`.
    pub fn render(&self, subject: &str, colour: bool) -> String {
        let (alarm, reset) = if colour { ("\x1b[1;31m", "\x1b[0m") } else { ("", "") };
        let mut text = format!("{alarm}{}[{}]{reset}: {}\n", self.verdict, self.kind, printable(subject));
        let mut line = |line: &str| writeln!(text, "  {}", printable(line)).unwrap_or_default();
        self.message.lines().for_each(&mut line);
        match (&self.at, &self.insn) {
            (Some(at), _) => {
                line(&format!("--> {}:{}", at.file, at.line));
                line(&format!(" | {}", at.text.trim()));
            }
            (None, Some((number, insn))) => line(&format!("--> instruction {number}: {insn}")),
            (None, None) => {}
        }
        self.help.iter().for_each(|help| line(&format!("help: {help}")));
        text
    }
}
