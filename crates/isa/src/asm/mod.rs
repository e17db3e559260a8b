//! The assembler: statements, labels and symbols. `docs/internals/assembly.md` describes the syntax.

mod cursor;
mod operand;
mod statement;

use std::collections::HashMap;

use crate::{Insn, InsnIdx};
use cursor::Cursor;
use operand::{Parser, Scope};

/// Why some text does not assemble.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct AsmError {
    /// The line at fault, from 1.
    pub line: usize,
    /// What is wrong there.
    pub message: String,
}

/// What a name that is not a label can stand for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    /// `map[NAME]` and `map_value[NAME]`: a map's descriptor.
    Map,
    /// `call NAME` and `call kfunc[NAME]`: the type id of a kernel function.
    Kfunc,
    /// `ksym[NAME]`: the type id of a kernel variable or function.
    Ksym,
    /// `{TEXT}`, wherever a number can stand.
    Constant,
}

/// The values of names that the text does not define. `()` knows none.
pub trait Symbols {
    /// The value of `name`, if it has one of this kind.
    fn resolve(&self, kind: SymbolKind, name: &str) -> Option<i64>;
}

impl Symbols for () {
    fn resolve(&self, _: SymbolKind, _: &str) -> Option<i64> {
        None
    }
}

/// An assembled program, with what ties it to its text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Assembly {
    /// The instructions.
    pub insns: Vec<Insn>,
    /// The line, from 1, that each slot came from.
    pub lines: Vec<usize>,
    /// Where each label stands.
    pub labels: HashMap<String, InsnIdx>,
}

/// Assembles text in the syntax of the kernel's log, with labels and helper names.
pub fn assemble(text: &str) -> Result<Vec<Insn>, AsmError> {
    assemble_with(text, &()).map(|assembly| assembly.insns)
}

/// Assembles text that also names maps, kernel functions, kernel variables or constants.
pub fn assemble_with(text: &str, symbols: &dyn Symbols) -> Result<Assembly, AsmError> {
    let mut assembly = Assembly::default();
    let mut placed = Vec::new();
    let mut at = InsnIdx(0);
    for (line, mut cursor) in statements(text) {
        while let Some(label) = cursor.label() {
            // A number here is an instruction's index in a pasted log.
            let is_index = label.bytes().all(|byte| byte.is_ascii_digit());
            if !is_index && assembly.labels.insert(label.to_owned(), at).is_some() {
                return Err(AsmError { line, message: format!("the label `{label}` is defined twice") });
            }
        }
        if !cursor.is_empty() {
            placed.push((line, at, cursor));
            at = InsnIdx::new(at.index() + statement::slots(cursor));
        }
    }
    for (line, at, cursor) in placed {
        let scope = Scope { at, labels: &assembly.labels, symbols };
        Parser::new(cursor, scope).emit(&mut assembly.insns).map_err(|message| AsmError { line, message })?;
        assembly.lines.resize(assembly.insns.len(), line);
    }
    Ok(assembly)
}

/// Each statement with its line number, comments removed.
fn statements(text: &str) -> impl Iterator<Item = (usize, Cursor<'_>)> {
    let lines = text.trim_start_matches('\u{feff}').lines().zip(1..);
    lines.flat_map(|(text, line)| {
        let code = text.split_once("//").map_or(text, |(code, _)| code);
        code.split(';').map(move |statement| (line, Cursor::new(statement)))
    })
}
