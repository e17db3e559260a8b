//! From addresses to functions, files and lines.

use crate::elf::{self, Reader};
use crate::{Elf, Symbol, demangle};

/// One function of a stack trace. An inlined function has a frame of its own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    /// Its demangled name, or else where the address is.
    pub function: String,
    /// The source file, if there is debug information.
    pub file: Option<String>,
    /// The line in that file.
    pub line: Option<u32>,
}

impl Frame {
    /// A frame that has only a name.
    pub fn named(function: String) -> Self {
        Self { function, file: None, line: None }
    }
}

/// Looks up addresses in one file.
pub struct Symbolizer<'a> {
    symbols: Vec<Symbol<'a>>,
    lines: Option<addr2line::Context<Reader<'a>>>,
}

impl Elf {
    /// Runs `action` with a symbolizer for this file.
    pub fn symbolize<T>(&self, action: impl FnOnce(&Symbolizer<'_>) -> T) -> T {
        let sections = self.dwarf_sections();
        let mut symbols = self.functions();
        symbols.dedup_by_key(|symbol| symbol.address);
        action(&Symbolizer { symbols, lines: addr2line::Context::from_dwarf(elf::dwarf(&sections)).ok() })
    }
}

impl Symbolizer<'_> {
    /// The function that holds `address`.
    pub fn symbol(&self, address: u64) -> Option<Symbol<'_>> {
        let symbol =
            *self.symbols[..self.symbols.partition_point(|symbol| symbol.address <= address)].last()?;
        (address - symbol.address < symbol.size.max(1)).then_some(symbol)
    }

    /// The frames of the instruction at `address`, innermost first; none if nothing is known about it.
    pub fn frames(&self, address: u64) -> Vec<Frame> {
        let mut frames = Vec::new();
        let mut found =
            self.lines.as_ref().and_then(|lines| lines.find_frames(address).skip_all_loads().ok());
        while let Some(frame) = found.as_mut().and_then(|found| found.next().ok()?) {
            let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
            frames.push(Frame {
                function: name.map_or_else(|| "??".into(), |name| demangle(&name).into_owned()),
                file: frame.location.as_ref().and_then(|location| Some(location.file?.to_owned())),
                line: frame.location.and_then(|location| location.line),
            });
        }
        // The symbol has the name that globs match, and the scope that DWARF leaves out for a static function.
        if let Some(symbol) = self.symbol(address) {
            let outermost = frames.pop().unwrap_or_else(|| Frame::named(String::new()));
            let name = symbol.name.strip_suffix(".cold").unwrap_or(symbol.name);
            frames.push(Frame { function: demangle(name).into_owned(), ..outermost });
        }
        frames
    }
}
