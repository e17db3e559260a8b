//! The input of the `verifier` target: a test case's maps, types and hook, around other instructions.

use std::sync::{LazyLock, OnceLock};

use bpfv_abi::Program;
use bpfv_isa::Insn;
use bpfv_testkit::CaseFile;

use crate::{KERNEL, fixtures};

/// One of the verifier's test cases. Building them all would delay each start by seconds.
pub struct Template {
    source: String,
    program: OnceLock<Option<Program>>,
}

/// The first case of each rule; its other variants are a mutation away.
pub static TEMPLATES: LazyLock<Vec<Template>> = LazyLock::new(|| {
    let files = fixtures::files("tests/fidelity/cases", "bpf");
    let texts = files.iter().map(|file| std::fs::read_to_string(file).unwrap());
    let mut cases: Vec<_> = texts.flat_map(|text| CaseFile::parse(&text).unwrap().cases).collect();
    cases.dedup_by(|next, first| rule(&next.name) == rule(&first.name));
    cases.into_iter().map(|case| Template { source: case.source, program: OnceLock::new() }).collect()
});

fn rule(case_name: &str) -> &str {
    case_name.split(" [").next().unwrap_or(case_name)
}

impl Template {
    /// `None` if the case names something that Linux 6.12 lacks.
    pub fn program(&self) -> Option<&Program> {
        let build = || bpfv_testkit::build(&self.source, &KERNEL.environment().types).ok();
        self.program.get_or_init(build).as_ref()
    }
}

/// An eight-byte header, which keeps the instructions aligned, and then the instructions.
pub fn encode(template: u16, insns: &[Insn]) -> Vec<u8> {
    [&u64::from(template).to_le_bytes()[..], &Insn::write_all(insns)].concat()
}

/// The program of an input, and the header's byte that chooses a kernel.
pub fn decode(input: &[u8]) -> Option<(Program, u8)> {
    let (&[low, high, kernel, ..], slots) = input.as_chunks::<8>().0.split_first()?;
    let template = TEMPLATES[usize::from(u16::from_le_bytes([low, high])) % TEMPLATES.len()].program()?;
    let insns = slots.iter().copied().map(Insn::from_bytes).collect::<Vec<_>>().into();
    Some((Program { insns, ..template.clone() }, kernel))
}
