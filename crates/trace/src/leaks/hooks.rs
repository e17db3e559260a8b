//! Putting the leak finder's two programs on the process's allocator.

use std::ops::Range;
use std::sync::Arc;

use bpfv_abi::AttachType;
use bpfv_isa::{SymbolKind, Symbols};
use bpfv_trampoline::{Call, Handler, Kind, Link, Target};

use super::MAP_NAMES;
use crate::process::{self, Found};
use crate::program::{Machine, Probe};
use crate::{Error, Process, Selection};

/// How a function takes its arguments. The programs get this as their cookie.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Form {
    SizeFirst,
    CountAndSize,
    SizeSecond,
    Resize,
    ThroughPointer,
    Free,
}

/// `operator new`, `strdup`, Rust's allocator and the like all end up in one of these.
const ALLOCATOR: [(&str, Form); 9] = [
    ("malloc", Form::SizeFirst),
    ("free", Form::Free),
    ("calloc", Form::CountAndSize),
    ("realloc", Form::Resize),
    ("aligned_alloc", Form::SizeSecond),
    ("memalign", Form::SizeSecond),
    ("posix_memalign", Form::ThroughPointer),
    ("valloc", Form::SizeFirst),
    ("pvalloc", Form::SizeFirst),
];

struct Names;

impl Symbols for Names {
    fn resolve(&self, kind: SymbolKind, name: &str) -> Option<i64> {
        match (kind, name) {
            (SymbolKind::Map, _) => MAP_NAMES.iter().position(|&map| map == name).map(|index| index as i64),
            (SymbolKind::Constant, "size_first") => Some(Form::SizeFirst as i64),
            (SymbolKind::Constant, "count_and_size") => Some(Form::CountAndSize as i64),
            (SymbolKind::Constant, "size_second") => Some(Form::SizeSecond as i64),
            (SymbolKind::Constant, "resize") => Some(Form::Resize as i64),
            (SymbolKind::Constant, "user_stack") => Some(1 << 8),
            _ => None,
        }
    }
}

/// Runs a program only for the calls that an interposed allocator would get.
struct Outermost {
    probe: Probe,
    allocator: Vec<usize>,
    /// Where glibc is, if it is the allocator. It frees a dying thread's cached blocks a second time, by a private call.
    glibc: Range<usize>,
    /// A forked child has the same addresses in another heap, and is left out.
    pid: u32,
}

impl Handler for Outermost {
    fn call(&self, call: &Call<'_>) -> u64 {
        let is_private = self.glibc.contains(&call.return_address()) && call.is_direct();
        let is_nested =
            || call.enclosing_function().is_some_and(|function| self.allocator.contains(&function));
        if call.thread().pid != self.pid || is_private || is_nested() { 0 } else { self.probe.call(call) }
    }
}

/// The allocation functions of the first file that has a `malloc`, as the dynamic loader would choose.
fn allocator(process: &Process) -> Result<Vec<Found<'_>>, Error> {
    let files = process.files().iter().enumerate();
    let mut with_malloc = files
        .filter(|(_, file)| file.elf.mentions("malloc"))
        .map(|(index, file)| (index, file.elf.functions()));
    let (file, symbols) = with_malloc
        .find(|(_, symbols)| symbols.iter().any(|symbol| symbol.name == "malloc"))
        .ok_or_else(|| Error::Selection("the process has no malloc".into()))?;
    let mut found: Vec<Found<'_>> = Vec::new();
    for (name, form) in ALLOCATOR {
        let symbol = symbols.iter().find(|symbol| symbol.name == name);
        let Some(&symbol) =
            symbol.filter(|symbol| found.iter().all(|it| it.symbol.address != symbol.address))
        else {
            continue;
        };
        let function = process
            .vouch_for(file, symbol, Kind::Exit)
            .map_err(|why| Error::Selection(format!("{name} cannot be traced: {why}")))?;
        found.push(Found { file, symbol, function, cookie: form as u64 });
    }
    Ok(found)
}

/// Starts recording this process's allocations.
pub(crate) fn attach(process: &Process, machine: &Machine) -> Result<[Link; 2], Error> {
    let all = allocator(process)?;
    let file = &process.files()[all[0].file];
    let glibc = if file.elf.mentions("gnu_get_libc_version") && all[0].file != 0 {
        file.image.module().span()
    } else {
        0..0
    };
    let link = |name, source, (kind, attach_type), takes: fn(u64) -> bool| {
        let found: Vec<_> = all.iter().filter(|found| takes(found.cookie)).cloned().collect();
        let insns = bpfv_isa::assemble_with(source, &Names).map_err(Error::object)?.insns;
        let cookies: Vec<_> = found.iter().map(|found| found.cookie).collect();
        let handler = Outermost {
            probe: machine.untyped_probe(name, attach_type, insns, &cookies)?,
            allocator: all.iter().map(|found| found.function.address()).collect(),
            glibc: glibc.clone(),
            pid: std::process::id(),
        };
        let targets: Vec<_> = found
            .iter()
            .zip(0..)
            .map(|(found, position)| Target::new(found.function.clone(), position))
            .collect();
        process::link(kind, Arc::new(handler), (&found, &targets), &Selection::default(), &mut Vec::new())
    };
    let allocates = |form| form != Form::Free as u64;
    let frees = |form| form == Form::Free as u64 || form == Form::Resize as u64;
    Ok([
        link("allocated", include_str!("allocated.s"), (Kind::Exit, AttachType::TraceFexit), allocates)?,
        link("freeing", include_str!("freeing.s"), (Kind::ModifyReturn, AttachType::ModifyReturn), frees)?,
    ])
}

/// Records the calls of the selected functions, so that stack traces can be copied from the shadow stack.
pub(crate) fn record_calls(
    process: &Process,
    selection: &Selection,
) -> Result<(Link, Vec<crate::Skipped>), Error> {
    let (found, mut skipped) = process.find(&selection.patterns, Kind::Span, selection.skip_unsuitable)?;
    let targets: Vec<_> = found.iter().map(|found| Target::new(found.function.clone(), 0)).collect();
    let link =
        process::link(Kind::Span, Arc::new(|_: &Call<'_>| 0), (&found, &targets), selection, &mut skipped)?;
    Ok((link, skipped))
}
