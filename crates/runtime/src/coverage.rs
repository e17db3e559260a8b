//! Which source lines have run, and how often.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use bpfv_abi::Program;
use bpfv_isa::{InsnIdx, Op, decode_all};

/// One counter for each straight run of a program's instructions.
pub(crate) struct Counters {
    program: Program,
    /// The first instruction of each run, in order.
    starts: Vec<InsnIdx>,
    counts: Vec<AtomicU64>,
}

impl Counters {
    pub fn new(program: &Program) -> Self {
        let mut starts = vec![InsnIdx(0)];
        for (at, op) in decode_all(&program.insns) {
            match op {
                Ok(Op::Jump { .. } | Op::JumpLong { .. } | Op::Branch { .. } | Op::MayGoto { .. }) => {
                    starts.extend([at.next(), at.target(program.insns[at.index()].jump_offset())]);
                }
                // None of these need come back.
                Ok(Op::Exit | Op::Call(_) | Op::LoadPacket { .. }) => starts.push(at.next()),
                _ => {}
            }
        }
        starts.sort_unstable();
        starts.dedup();
        Self { program: program.clone(), counts: starts.iter().map(|_| AtomicU64::new(0)).collect(), starts }
    }

    /// The address of the counter of the run that starts here, if one does.
    pub fn address(&self, at: InsnIdx) -> Option<u64> {
        self.starts
            .binary_search(&at)
            .ok()
            .map(|index| self.counts[index].as_ptr().expose_provenance() as u64)
    }

    fn count(&self, insn: u32) -> u64 {
        self.counts[self.starts.partition_point(|start| start.0 <= insn) - 1].load(Relaxed)
    }

    pub fn coverage(&self) -> Coverage {
        let mut coverage = Coverage::default();
        // Only a record's own instruction is known to be from its line. Those after it may have
        // no line, and be in another branch.
        for insn in self.program.line_info.iter().map(|info| info.insn) {
            let Some(source) = self.program.source_line(insn).filter(|source| source.line != 0) else {
                continue;
            };
            let file = coverage.files.entry(source.file.to_owned()).or_default();
            // A line may have been compiled into several places; the busiest stands for it.
            let count = file.lines.entry(source.line).or_default();
            *count = self.count(insn).max(*count);
            let starts_function =
                self.program.func_info.binary_search_by_key(&insn, |info| info.insn).is_ok();
            if let Some(name) = self.program.function_name(insn).filter(|_| starts_function) {
                file.functions.insert(name.to_owned(), (source.line, self.count(insn)));
            }
        }
        coverage
    }
}

/// How often each source line of some programs has run.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Coverage {
    files: BTreeMap<String, File>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct File {
    lines: BTreeMap<u32, u64>,
    /// The first line and the number of calls.
    functions: BTreeMap<String, (u32, u64)>,
}

impl Coverage {
    /// The file, the number and the count of every line that has instructions.
    pub fn lines(&self) -> impl Iterator<Item = (&str, u32, u64)> {
        self.files
            .iter()
            .flat_map(|(name, file)| file.lines.iter().map(|(&line, &count)| (name.as_str(), line, count)))
    }

    /// Adds the counts of `other`.
    pub fn merge(&mut self, other: Coverage) {
        for (name, theirs) in other.files {
            let ours = self.files.entry(name).or_default();
            for (line, count) in theirs.lines {
                *ours.lines.entry(line).or_default() += count;
            }
            for (function, (line, count)) in theirs.functions {
                ours.functions.entry(function).or_insert((line, 0)).1 += count;
            }
        }
    }

    /// The counts as an LCOV tracefile.
    pub fn to_lcov(&self) -> String {
        // A name must not start a record of its own.
        let one_line = |name: &str| name.replace(char::is_control, "\u{fffd}");
        let mut text = String::new();
        for (name, File { lines, functions }) in &self.files {
            _ = writeln!(text, "TN:\nSF:{}", one_line(name));
            for (name, (line, count)) in functions {
                _ = writeln!(text, "FN:{line},{0}\nFNDA:{count},{0}", one_line(name));
            }
            let called = functions.values().filter(|(_, count)| *count != 0).count();
            _ = writeln!(text, "FNF:{}\nFNH:{called}", functions.len());
            for (line, count) in lines {
                _ = writeln!(text, "DA:{line},{count}");
            }
            let hit = lines.values().filter(|&&count| count != 0).count();
            _ = writeln!(text, "LF:{}\nLH:{hit}\nend_of_record", lines.len());
        }
        text
    }
}
