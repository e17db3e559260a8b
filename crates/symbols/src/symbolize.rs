//! From addresses to functions, files and lines.

use std::ops::Range;
use std::sync::Arc;

use gimli::{EndianArcSlice, LittleEndian, SectionId};

use crate::{Elf, Symbol, demangle};

/// One function of a stack trace. An inlined function has a frame of its own.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    #[doc(hidden)]
    pub fn named(function: String) -> Self {
        Self { function, file: None, line: None }
    }
}

/// Looks up addresses in one file.
pub struct Symbolizer {
    /// Each function's addresses and its symbol's name, in order.
    symbols: Vec<(Range<u64>, String)>,
    lines: Option<addr2line::Context<EndianArcSlice<LittleEndian>>>,
}

impl Symbolizer {
    /// Copies what it needs from `elf`.
    pub fn new(elf: &Elf) -> Self {
        let mut functions = elf.functions();
        functions.dedup_by_key(|symbol| symbol.address);
        let extent = |symbol: &Symbol<'_>| symbol.address..symbol.address.saturating_add(symbol.size.max(1));
        let section = |id| match id {
            SectionId::DebugLoc | SectionId::DebugLocLists | SectionId::DebugMacro => Arc::default(),
            _ => Arc::from(elf.section(id.name())),
        };
        let dwarf =
            gimli::Dwarf::load(|id| Ok::<_, gimli::Error>(EndianArcSlice::new(section(id), LittleEndian)));
        Self {
            symbols: functions.iter().map(|symbol| (extent(symbol), symbol.name.to_owned())).collect(),
            lines: dwarf.and_then(addr2line::Context::from_dwarf).ok(),
        }
    }

    /// The start and the symbol of the function that holds `address`.
    pub fn symbol(&self, address: u64) -> Option<(u64, &str)> {
        let (extent, name) =
            self.symbols[..self.symbols.partition_point(|it| it.0.start <= address)].last()?;
        extent.contains(&address).then_some((extent.start, name))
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
        if let Some((_, name)) = self.symbol(address) {
            let outermost = frames.pop().unwrap_or_else(|| Frame::named(String::new()));
            let name = name.strip_suffix(".cold").unwrap_or(name);
            frames.push(Frame { function: demangle(name).into_owned(), ..outermost });
        }
        frames
    }
}
