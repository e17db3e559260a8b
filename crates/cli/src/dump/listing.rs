//! Prints one program: source lines, instructions, and under each its machine code.

use std::borrow::Cow;
use std::collections::HashMap;
use std::io::{self, Write};

use bpfv_abi::{MapIdx, Program};
use bpfv_btf::{KernelTypeId, KernelTypes, ModuleIdx, TypeId};
use bpfv_isa::{Imm64, InsnIdx, Names, print};
use bpfv_jit::MachineCode;

use super::machine;
use crate::output::{Palette, printable};

pub struct Listing<'a> {
    pub program: &'a Program,
    /// Each function's first instruction and its name, in order.
    pub functions: Vec<(u32, &'a str)>,
    pub types: Option<&'a KernelTypes>,
    pub palette: Palette,
}

/// Lines of machine code, by the instruction that they are shown under. A function's prologue
/// comes before its first instruction, and is `false` here.
type MachineLines = HashMap<(InsnIdx, bool), Vec<String>>;

impl Listing<'_> {
    pub fn write(&self, out: &mut impl Write, machine: Option<&MachineCode>) -> io::Result<()> {
        let Palette { strong, faint, good, .. } = self.palette;
        let machine = machine.map(|machine| self.machine_lines(machine)).unwrap_or_default();
        let machine_lines = |out: &mut dyn Write, key| {
            machine
                .get(&key)
                .into_iter()
                .flatten()
                .try_for_each(|line| writeln!(out, "{faint}{:10}{line}{faint:#}", ""))
        };
        let mut shown = None;
        let mut at = InsnIdx(0);
        while let Some(insn) = self.program.insns.get(at.index()) {
            if let Some(name) = self.function_at(at).filter(|_| at.0 != 0) {
                writeln!(out, "{strong}{}:{strong:#}", printable(name))?;
                shown = None;
            }
            machine_lines(out, (at, false))?;
            // Line 0 stands for code that the compiler made up.
            if let Some(source) = self.program.source_line(at.0).filter(|source| source.line != 0)
                && shown.replace((source.file, source.line)) != Some((source.file, source.line))
            {
                let file = source.file.rsplit('/').next().unwrap_or_default();
                let text = source.text.trim().replace('\t', " ");
                writeln!(out, "{good}; {} @ {}:{}{good:#}", printable(&text), printable(file), source.line)?;
            }
            let mut text = print(&self.program.insns, at).names(self).to_string();
            if let Some(callee) = self.function_at(at.target(insn.imm)).filter(|_| insn.is_subprog_call()) {
                text += &format!(" <{callee}>");
            }
            writeln!(out, "{:4}: {}", at.0, printable(&text))?;
            machine_lines(out, (at, true))?;
            at = InsnIdx::new(at.index() + insn.slots());
        }
        Ok(())
    }

    fn function_at(&self, at: InsnIdx) -> Option<&str> {
        self.functions
            .binary_search_by_key(&at.0, |&(start, _)| start)
            .ok()
            .map(|found| self.functions[found].1)
    }

    fn machine_lines(&self, code: &MachineCode) -> MachineLines {
        let mut lines = MachineLines::new();
        for function in &code.functions {
            let mut key = (function.first_insn, false);
            for (offset, text) in machine::disassemble(&code.bytes, function.bytes.clone()) {
                let latest =
                    code.origins[..code.origins.partition_point(|&(start, _)| start <= offset)].last();
                key = latest.and_then(|&(_, origin)| origin).map_or(key, |origin| (origin, true));
                lines.entry(key).or_default().push(format!("{offset:4x}:  {text}"));
            }
        }
        lines
    }

    fn kernel_name(&self, id: u32, module: u32) -> Option<&str> {
        Some(
            self.types?
                .get(KernelTypeId { module: ModuleIdx(module.try_into().ok()?), id: TypeId(id) })?
                .name(),
        )
    }
}

impl Names for Listing<'_> {
    fn kfunc(&self, btf_id: u32, module: i16) -> Option<Cow<'_, str>> {
        self.kernel_name(btf_id, module.try_into().ok()?).map(Cow::from)
    }

    fn wide(&self, value: Imm64) -> Option<Cow<'_, str>> {
        let map_name = |map| Some(&self.program.map(MapIdx(map))?.name);
        Some(Cow::from(match value {
            Imm64::Map(map) | Imm64::MapByIndex(map) => format!("map[{}]", map_name(map)?),
            Imm64::MapValue { map, off } | Imm64::MapValueByIndex { map, off } => {
                format!("map_value[{}] + {off}", map_name(map)?)
            }
            Imm64::Symbol { btf_id, module } => format!("&{}", self.kernel_name(btf_id, module)?),
            Imm64::Func(off) => format!("subprog[{off:+}]"),
            Imm64::Value(_) => return None,
        }))
    }
}
