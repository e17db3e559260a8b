//! From instructions to the user's source: lines, their text, variables and declarations.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use bpfv_abi::Variable;
use bpfv_isa::{InsnIdx, Op};
use bpfv_loader::{Declaration, InlineFrame, Linked, Loader, Object};

use super::c_text;
use super::position::tidy;
use super::sources::{Quoted, SourceFile, Sources};
use crate::{Position, Prepared};

/// Parts of the paths of code that the user did not write.
const LIBRARIES: [&str; 7] =
    ["/registry/src/", "/git/checkouts/", "/rustc/", "/rustlib/", "/aya-ebpf", "/usr/include/", "/bpf/bpf_"];
/// How far above a function its section may be named, and how far back a line is borrowed from.
const NEARBY: u32 = 4;
/// How many lines, instructions or calls are searched for a better line.
const FARTHEST: u32 = 32;

/// How many lines of a function are read on each side of a fault.
const LONGEST_BODY: usize = 200;
/// Through how many definitions above its use a macro is looked for.
const FARTHEST_MACRO: usize = 2000;

/// What one file's lines say.
struct Text {
    quoted: Quoted,
    /// The whole file, if it is at hand and may be quoted.
    whole: Option<Arc<SourceFile>>,
}

/// The source of one linked program.
pub struct SourceMap<'a> {
    object: &'a Object,
    linked: &'a Linked,
    sources: &'a Sources,
    texts: RefCell<HashMap<String, Text>>,
}

fn is_library(file: &str) -> bool {
    LIBRARIES.iter().any(|part| file.contains(part))
}

fn readable(symbol: &str) -> String {
    format!("{:#}", rustc_demangle::demangle(symbol))
}

impl<'a> SourceMap<'a> {
    /// The source of a program of this object.
    pub fn new(object: &'a Prepared, linked: &'a Linked) -> SourceMap<'a> {
        SourceMap {
            object: object.linker().object(),
            linked,
            sources: object.sources(),
            texts: RefCell::default(),
        }
    }

    /// Whether any instruction has a line.
    pub fn has_lines(&self) -> bool {
        !self.linked.program.line_info.is_empty() || self.sources.dwarf(|_| ()).is_some()
    }

    /// What to tell somebody whose object has none.
    pub fn how_to_get_lines(&self) -> &'static str {
        match self.object.loader() {
            Loader::Aya => "for source lines, build with `debug = 2` and pass `--btf` to bpf-linker",
            _ => "for source lines, compile with -g and do not strip the object",
        }
    }

    /// An instruction as the kernel prints it.
    pub fn instruction(&self, at: InsnIdx) -> String {
        bpfv_isa::print(&self.linked.program.insns, at).without_opcode().to_string()
    }

    /// The name of the function that holds an instruction.
    pub fn function_name(&self, at: InsnIdx) -> String {
        let symbol = || self.linked.functions().take_while(|&(start, _)| start <= at.0).last().map(|it| it.1);
        readable(symbol().unwrap_or_default())
    }

    /// The function that holds an instruction, then those inlined into it that do.
    pub fn functions(&self, at: InsnIdx) -> Vec<String> {
        let inlined = self.inlined(at).into_iter().rev().skip(1).filter_map(|frame| frame.function);
        [self.function_name(at)].into_iter().chain(inlined.map(|name| readable(&name))).collect()
    }

    /// The user's variables just before an instruction. Those of macros and libraries are left out.
    pub fn variables(&self, at: InsnIdx) -> Vec<Variable> {
        let mut variables =
            self.sources.dwarf(|dwarf| dwarf.variables(self.linked, at.0)).unwrap_or_default();
        variables.retain(|it| !is_library(&it.file) && !it.name.starts_with("__"));
        variables
    }

    /// The calls that were inlined to make an instruction, innermost first.
    fn inlined(&self, at: InsnIdx) -> Vec<InlineFrame> {
        let chain = self
            .linked
            .origin(at.0)
            .and_then(|origin| self.sources.dwarf(|dwarf| dwarf.inline_chain(origin)));
        chain.unwrap_or_default()
    }

    /// The line that the kernel's log shows for an instruction.
    fn logged(&self, at: InsnIdx) -> Option<Position> {
        let line = self.linked.program.source_line(at.0).filter(|line| line.line > 0)?;
        Some(self.at(line.file, line.line, line.column))
    }

    /// The user's own line for an instruction, if there is one, and else the library's.
    pub fn position(&self, at: InsnIdx) -> Option<Position> {
        // Code that the compiler merged from several lines has none, and takes that of its neighbour.
        (at.0.saturating_sub(NEARBY)..=at.0).rev().map(InsnIdx).find_map(|at| {
            let logged = self.logged(at);
            if logged.as_ref().is_some_and(|line| !is_library(&line.file)) {
                return logged;
            }
            let chain = self.inlined(at);
            let frame =
                chain.iter().filter(|frame| frame.line > 0).min_by_key(|frame| is_library(&frame.file));
            frame.map(|frame| self.at(&frame.file, frame.line, frame.column)).or(logged)
        })
    }

    /// The line for a note about an instruction.
    pub(super) fn cause(&self, at: InsnIdx) -> Option<Position> {
        self.lost_test(at).or_else(|| self.position(at))
    }

    /// When the compiler merges two `if`s and splits them again, the second keeps the line of the first.
    /// It belongs to the one `if` between that line and the next that has code.
    fn lost_test(&self, at: InsnIdx) -> Option<Position> {
        let insns = &self.linked.program.insns;
        let is_test =
            |at: u32| matches!(insns.get(at as usize..).map(Op::decode), Some(Ok(Op::Branch { .. })));
        let has_no_line = |at: u32| self.inlined(InsnIdx(at)).first().is_some_and(|frame| frame.line == 0);
        if !(is_test(at.0) && (has_no_line(at.0) || has_no_line(at.0.saturating_sub(1)))) {
            return None;
        }
        let before = self.logged(at).filter(|it| !it.text.contains("||") && !it.text.contains("&&"))?;
        let earlier = (at.0.saturating_sub(FARTHEST)..at.0).rfind(|&at| is_test(at))?;
        self.logged(InsnIdx(earlier)).filter(|it| it.line == before.line)?;
        self.codeless_line(at, "if")
    }

    pub(super) fn assignment(&self, at: InsnIdx, variable: &str) -> Option<Position> {
        self.codeless_line(at, &format!("{variable} ="))
    }

    /// The one line with this text between an instruction's line and the next that has code.
    fn codeless_line(&self, at: InsnIdx, text: &str) -> Option<Position> {
        let before = self.logged(at)?;
        let after = (1..=NEARBY).filter_map(|distance| self.logged(InsnIdx(at.0 + distance)));
        let after = after.filter(|it| it.file == before.file).find(|it| it.line > before.line)?;
        let between = (before.line + 1..after.line).take(FARTHEST as usize);
        let lines = between.filter_map(|line| self.declaration(&before.file, line, text));
        let mut found = lines.filter(|line| line.column > 0);
        found.next().filter(|_| found.next().is_none())
    }

    /// The line to blame for an instruction that `calls` led to. In C it is the one that the kernel blames.
    pub(super) fn blame(&self, at: InsnIdx, calls: &[InsnIdx]) -> Option<Position> {
        self.logged(at).filter(|line| !line.file.ends_with(".rs")).or_else(|| {
            // A fault that is found before any path is followed, such as a panic, comes with no calls.
            let callers =
                std::iter::successors(Some(at), |&at| self.first_caller(at)).take(FARTHEST as usize);
            let before = (at.0.saturating_sub(FARTHEST)..at.0).rev().map(InsnIdx);
            let places = [at].into_iter().chain(calls.iter().copied()).chain(callers).chain(before);
            self.position(at).map(|own| {
                places
                    .filter_map(|at| self.position(at))
                    .find(|place| !is_library(&place.file))
                    .unwrap_or(own)
            })
        })
    }

    /// The first call to the function that holds an instruction.
    fn first_caller(&self, at: InsnIdx) -> Option<InsnIdx> {
        let (start, _) = self.linked.functions().take_while(|&(start, _)| start <= at.0).last()?;
        let mut insns = self.linked.program.insns.iter().zip((0..).map(InsnIdx));
        insns.find(|(insn, at)| insn.is_subprog_call() && at.target(insn.imm).0 == start).map(|(_, at)| at)
    }

    /// Where the function that holds an instruction is inlined or called, and so on outwards, with notes that say so.
    pub(super) fn callers(&self, at: InsnIdx, calls: &[InsnIdx]) -> Vec<(Position, String)> {
        // A global function is verified on its own, so its path has no calls.
        let first = self.first_caller(calls.last().copied().unwrap_or(at));
        let chain: Vec<InsnIdx> = [at].into_iter().chain(calls.iter().copied()).chain(first).collect();
        let mut callers = Vec::new();
        for (position, &at) in chain.iter().enumerate() {
            for pair in
                self.inlined(at).windows(2).filter(|pair| pair[1].line > 0 && !is_library(&pair[1].file))
            {
                // BPF_PROG() and aya's attributes wrap a program in a function that nobody wrote.
                if let Some(name) = pair[0].function.as_ref().filter(|name| !name.starts_with('_')) {
                    callers.push((
                        self.at(&pair[1].file, pair[1].line, pair[1].column),
                        format!("{name}() is inlined here"),
                    ));
                }
            }
            let call = chain.get(position + 1).and_then(|&call| self.position(call));
            callers
                .extend(call.map(|call| (call, format!("{}() is called from here", self.function_name(at)))));
        }
        callers
    }

    /// The declaration of a member of one of the user's own structs, or of a map's definition.
    pub(super) fn member(&self, whole: &str, member: &str) -> Option<Position> {
        let wanted = Declaration { name: whole.into(), member: Some(member.into()) };
        let declared = self.sources.dwarf(|dwarf| dwarf.declared(&wanted))??;
        self.declared(&declared).filter(|it| !is_library(&it.file) && !it.file.contains("vmlinux"))
    }

    /// The declaration of a member, if just one of the user's own structs has one of that name.
    pub(super) fn only_member(&self, name: &str) -> Option<Position> {
        let holders = self.object.btf()?.own_types().filter(|ty| ty.member_named(name).is_some());
        let mut members = holders.take(FARTHEST as usize).filter_map(|ty| self.member(ty.name(), name));
        members.next().filter(|_| members.next().is_none())
    }

    /// The declaration of one of the user's own functions.
    pub(super) fn own_function(&self, name: &str) -> Option<Position> {
        let declared = self
            .sources
            .dwarf(|dwarf| dwarf.declared(&Declaration { name: name.into(), member: None }))??;
        self.declared(&declared).filter(|it| !is_library(&it.file) && !name.starts_with("bpf_"))
    }

    /// The definition of a macro in the file that uses it.
    pub(super) fn own_macro(&self, name: &str, used: &Position) -> Option<Position> {
        let is_macro = name.len() > 1 && !name.contains(char::is_lowercase);
        let file = self.texts.borrow().get(&used.file).filter(|_| is_macro)?.whole.clone()?;
        let defines = |&line: &u32| file.line(line).is_some_and(|text| c_text::defines_macro(text, name));
        let line = file.definitions_above(used.line).take(FARTHEST_MACRO).find(defines)?;
        Some(self.at(&used.file, line, 0))
    }

    /// The first of some calls that is to the function around a line, and what it passes for a parameter.
    pub(super) fn argument<'c>(
        &self,
        calls: &'c [Position],
        inside: &Position,
        parameter: &str,
    ) -> Option<(&'c Position, &'c str)> {
        let lines: Vec<Position> = self.signature_above(inside).collect();
        let signature: String = lines.iter().rev().flat_map(|it| [c_text::code(&it.text), " "]).collect();
        calls.iter().find_map(|call| Some((call, c_text::argument_for(&call.text, &signature, parameter)?)))
    }

    /// Whether the program calls its context this.
    pub(super) fn is_context(&self, name: &str) -> bool {
        let program = &self.linked.program;
        let function = || program.btf.as_ref()?.get(program.func_info.first()?.type_id);
        function().and_then(|it| it.target().params().next()).is_some_and(|it| it.name() == name)
    }

    /// Whether a line is one that has code.
    pub(super) fn is_in_body(&self, line: &Position) -> bool {
        self.texts.borrow().get(&line.file).is_some_and(|text| text.quoted.contains_key(&line.line))
            && line.text.starts_with(char::is_whitespace)
    }

    /// The lines of a C function before one of them, nearest first.
    pub(super) fn lines_above(&self, from: &Position) -> impl Iterator<Item = Position> {
        self.body(from, (1..from.line).rev())
    }

    pub(super) fn lines_below(&self, from: &Position) -> impl Iterator<Item = Position> {
        self.body(from, from.line.saturating_add(1)..u32::MAX)
    }

    /// The body of the function that is declared at a line.
    pub(super) fn body_below(&self, start: &Position) -> impl Iterator<Item = Position> {
        let mut lines =
            (start.line..u32::MAX).take(NEARBY as usize + 1).map(|line| self.at(&start.file, line, 0));
        let opening = lines.find(|it| it.text.contains('{')).filter(|it| !it.text.contains('}'));
        opening.into_iter().flat_map(|it| self.lines_below(&it).collect::<Vec<_>>())
    }

    /// The first lines of the function around a line, which hold its parameters.
    pub(super) fn signature_above(&self, from: &Position) -> impl Iterator<Item = Position> {
        let body = self.lines_above(from).last().map_or(from.line, |first| first.line);
        let lines = (1..body).rev().take(NEARBY as usize + 1).map(|line| self.at(&from.file, line, 0));
        lines.take_while(|it| !it.text.trim().is_empty() && !it.text.starts_with('}'))
    }

    /// Whether the whole of a line's file is at hand, and not only the lines that have code.
    pub(super) fn has_text(&self, of: &Position) -> bool {
        self.texts.borrow().get(&of.file).is_some_and(|text| text.whole.is_some())
    }

    /// A body is indented, but for its labels and directives.
    fn body(&self, from: &Position, lines: impl Iterator<Item = u32>) -> impl Iterator<Item = Position> {
        let is_inside = |it: &Position| {
            !it.text.starts_with(|c: char| !c.is_whitespace() && c != '#')
                || it.text.trim_end().ends_with(':')
        };
        lines.take(LONGEST_BODY).map(|line| self.at(&from.file, line, 0)).take_while(is_inside)
    }

    /// The lines of the loads in the function that holds an instruction, other than that one.
    pub(super) fn lines_that_load(&self, at: InsnIdx) -> Vec<u32> {
        let start = self.linked.functions().map(|it| it.0).take_while(|&start| start <= at.0).last();
        let end = self.linked.functions().map(|it| it.0).find(|&start| start > at.0);
        let insns = &self.linked.program.insns;
        let code = start.unwrap_or(0)..end.unwrap_or(insns.len() as u32);
        let loads = code.filter(|&it| it != at.0 && insns[it as usize].class() == bpfv_isa::opcode::LDX);
        loads.filter_map(|it| Some(self.linked.program.source_line(it)?.line)).collect()
    }

    /// The declaration of the function that starts at an instruction.
    pub(super) fn function(&self, start: InsnIdx) -> Option<Position> {
        let declared = self.sources.dwarf(|dwarf| dwarf.function(self.linked, start.0)).flatten();
        declared.and_then(|it| self.declared(&it)).or_else(|| self.position(start))
    }

    pub(super) fn global(&self, name: &str) -> Option<Position> {
        self.declared(&self.sources.dwarf(|dwarf| dwarf.global(name))??)
    }

    pub(super) fn licence(&self) -> Option<Position> {
        self.declared(self.sources.licence()?)
    }

    /// The line that names the program's section, or else the program's own.
    pub(super) fn section(&self) -> Option<Position> {
        let program = self.function(InsnIdx(0))?;
        let above = (program.line.saturating_sub(NEARBY)..=program.line).rev();
        let mut named = above.filter_map(|line| self.declaration(&program.file, line, "SEC("));
        named.find(|line| line.column > 0).or(Some(program.clone()))
    }

    fn declared(&self, declaration: &InlineFrame) -> Option<Position> {
        self.declaration(&declaration.file, declaration.line, declaration.function.as_ref()?)
    }

    /// A line, at the column where it has `name`.
    pub(super) fn declaration(&self, file: &str, line: u32, name: &str) -> Option<Position> {
        (line > 0).then(|| self.at(file, line, 0).at_word(name))
    }

    fn at(&self, file: &str, line: u32, column: u32) -> Position {
        let (file, mut texts) = (tidy(file), self.texts.borrow_mut());
        let text = texts.entry(file.clone()).or_insert_with(|| self.read(&file));
        let get =
            |line: u32| text.whole.as_ref().and_then(|it| it.line(line)).or(text.quoted.get(&line)).cloned();
        Position {
            file,
            line,
            column,
            text: get(line).unwrap_or_default(),
            above: get(line.saturating_sub(1)),
        }
    }

    fn read(&self, file: &str) -> Text {
        let program = &self.linked.program;
        let lines = program.line_info.iter().filter_map(|info| program.source_line(info.insn));
        let quoted = lines.filter(|it| it.line > 0 && !it.text.is_empty() && tidy(it.file) == file);
        let quoted = quoted.map(|it| (it.line, it.text.to_owned())).collect();
        Text { whole: self.sources.file(file, &quoted), quoted }
    }
}
