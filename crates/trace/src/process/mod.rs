//! The functions of the running process, and choosing among them.

mod loaded;
mod pattern;
mod points;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use bpfv_symbols::{Elf, Symbol, demangle};
use bpfv_trampoline::{Function, Handler, Image, Kind, Link, Lookup, Module, Options, Target, Unsuitable};
use serde::{Deserialize, Serialize};

use crate::Error;
use pattern::Pattern;
pub(crate) use pattern::Sought;
pub(crate) use points::Point;

/// How the global trampoline finds what is attached to a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Metadata {
    /// By padding where a function has some, and otherwise by hash.
    #[default]
    Auto,
    /// By an index stored before the function, which `-fpatchable-function-entry=N,M` leaves room for.
    Padding,
    /// By the function's address, in a hash table.
    Hash,
}

/// Which functions to attach to, and how.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Selection {
    /// Each is `[FILE:]GLOB[=COOKIE]`. With none, a program's section names its functions, and a profile takes all.
    pub patterns: Vec<String>,
    /// How the functions' metadata is found.
    pub metadata: Metadata,
    /// Whether to leave out the functions that cannot be patched, rather than attach nothing.
    pub skip_unsuitable: bool,
    /// Whether to leave out the functions whose arguments do not suit the program, rather than attach nothing.
    pub skip_mismatched: bool,
    pub(crate) may_modify_results: bool,
    pub(crate) allows_none: bool,
}

impl Selection {
    /// The functions that match any of `patterns`.
    pub fn new(patterns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { patterns: patterns.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// The same, leaving out the functions that cannot be patched.
    #[must_use]
    pub fn skipping_unsuitable(self) -> Self {
        Self { skip_unsuitable: true, ..self }
    }

    /// The same, and it is no error if no function matches or can be traced.
    #[must_use]
    pub(crate) fn allowing_none(self) -> Self {
        Self { allows_none: true, ..self }
    }

    /// The same, allowing `fmod_ret` programs.
    ///
    /// # Safety
    /// The functions' callers can take whatever such a program returns in their place.
    #[must_use]
    pub unsafe fn modifying_results(self) -> Self {
        Self { may_modify_results: true, ..self }
    }
}

/// A function that matched and was left out.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Skipped {
    /// Why.
    pub reason: String,
    /// Its demangled name.
    pub function: String,
}

/// The running process: its executable, and the libraries that are loaded now.
pub struct Process {
    files: Vec<File>,
    /// The libraries whose symbols cannot be had, and why.
    unread: Vec<(PathBuf, String)>,
}

pub(crate) struct File {
    pub elf: Elf,
    pub module: Module,
    /// Made when something in the file has matched.
    image: OnceLock<Arc<Image>>,
    is_idle: bool,
    expects_several_links: AtomicBool,
}

impl File {
    pub fn in_memory(&self, address: u64) -> usize {
        self.module.bias().wrapping_add(address as usize)
    }

    pub fn image(&self) -> &Arc<Image> {
        self.image.get_or_init(|| {
            let extent = |(address, size): (u64, u64)| {
                self.in_memory(address)..self.in_memory(address).saturating_add(size.max(1) as usize)
            };
            // SAFETY: the extents are those of the loaded file's symbols, and `Process::of` was promised the rest.
            unsafe {
                let image = Image::new(self.module.clone(), self.elf.extents().into_iter().map(extent));
                self.is_idle.then(|| image.assume_idle());
                self.expects_several_links.load(Relaxed).then(|| image.expect_several_links());
                image
            }
        })
    }

    fn functions(&self, pattern: &Pattern<'_>) -> Vec<Symbol<'_>> {
        let mut functions = self.elf.functions_named(pattern.word(), |name| pattern.matches(name));
        functions.retain(|symbol| !is_fragment(symbol));
        functions
    }
}

/// A function that matched.
#[derive(Clone)]
pub(crate) struct Found<'a> {
    /// Its position among [`Process::files`].
    pub file: usize,
    pub symbol: Symbol<'a>,
    pub function: Function,
    pub cookie: u64,
}

impl Found<'_> {
    pub fn name(&self) -> String {
        demangle(self.symbol.name).into_owned()
    }

    pub fn skipped(&self, reason: impl ToString) -> Skipped {
        Skipped { function: self.name(), reason: reason.to_string() }
    }
}

impl Process {
    /// Reads the symbols of everything that is loaded, and keeps it loaded for good.
    pub fn current() -> Result<Self, Error> {
        let modules = Module::all();
        modules.iter().skip(1).for_each(Module::pin);
        // SAFETY: they were just pinned.
        unsafe { Self::of(modules, false) }
    }

    /// The part of the process that `modules` are.
    ///
    /// # Safety
    /// As for [`Image::new`]; and if they `are_idle`, as for [`Image::assume_idle`].
    pub(crate) unsafe fn of(modules: Vec<Module>, are_idle: bool) -> Result<Self, Error> {
        let (mut files, mut unread) = (Vec::new(), Vec::new());
        for module in modules.into_iter().filter(|module| !module.is_system()) {
            match loaded::open(&module) {
                Ok(elf) => files.push(File {
                    elf,
                    module,
                    image: OnceLock::new(),
                    is_idle: are_idle,
                    expects_several_links: false.into(),
                }),
                Err(why) if module.is_executable() => {
                    return Err(Error::Command(format!("{}: {why}", module.path().display())));
                }
                Err(why) => unread.push((module.path().to_owned(), why)),
            }
        }
        Ok(Self { files, unread })
    }

    /// Makes the selected functions ready, so that attaching to them later never interrupts other threads.
    ///
    /// On x86_64 the first patch of a function pauses the other threads with a signal, which can make
    /// their system calls fail with `EINTR`. To avoid that, call this before starting any.
    pub fn prepare(&self, selection: &Selection) -> Result<(), Error> {
        let (found, _) = self.find(&selection.patterns, &selection.clone().skipping_unsuitable())?;
        bpfv_trampoline::watch_jumps().map_err(Error::system)?;
        bpfv_trampoline::prepare(found.into_iter().map(|found| found.function)).map_err(Error::system)
    }

    /// See [`Image::expect_several_links`].
    pub(crate) fn expect_several_links(&self) {
        self.files.iter().for_each(|file| file.expects_several_links.store(true, Relaxed));
    }

    /// Uses those of `known` that are of its files, and so need not survey those again.
    pub(crate) fn adopt(&self, known: &[Arc<Image>]) {
        for file in &self.files {
            _ = known
                .iter()
                .find(|image| *image.module() == file.module)
                .map(|image| file.image.set(image.clone()));
        }
    }

    /// The images that have been needed so far.
    pub(crate) fn images(&self) -> impl Iterator<Item = &Arc<Image>> {
        self.files.iter().filter_map(|file| file.image.get())
    }

    pub(crate) fn files(&self) -> &[File] {
        &self.files
    }

    /// The files that `pattern` looks in, each with its position.
    fn covered<'a>(&'a self, pattern: &Pattern<'_>) -> impl Iterator<Item = (usize, &'a File)> {
        let files = self.files.iter().enumerate();
        files.filter(|(_, file)| pattern.covers(file.module.path(), file.module.is_executable()))
    }

    /// Whether anything matches.
    pub(crate) fn has(&self, sought: &Sought) -> bool {
        match sought {
            Sought::Probes(text) => self.probes(text).is_ok(),
            Sought::Functions(text) | Sought::Instructions(text) => {
                Pattern::parse(text).is_ok_and(|pattern| {
                    self.covered(&pattern)
                        .any(|(_, file)| pattern.address.is_some() || !file.functions(&pattern).is_empty())
                })
            }
        }
    }

    /// The functions that match, in the order of the patterns, the files and their addresses.
    pub(crate) fn find<'a>(
        &'a self,
        patterns: &[String],
        selection: &Selection,
    ) -> Result<(Vec<Found<'a>>, Vec<Skipped>), Error> {
        let (mut found, mut skipped, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
        for pattern in patterns {
            Sought::functions(pattern)?;
            let pattern = Pattern::parse(pattern)?;
            let in_file = |(index, file): (usize, &'a File)| {
                file.functions(&pattern).into_iter().map(move |it| (index, it))
            };
            let mut matches = self.covered(&pattern).flat_map(in_file).peekable();
            if matches.peek().is_none() && !selection.allows_none {
                return Err(self.nothing_matches(&pattern));
            }
            for (file, symbol) in matches.filter(|(file, symbol)| seen.insert((*file, symbol.address))) {
                match self.function(file, symbol) {
                    Ok(function) => found.push(Found { file, symbol, function, cookie: pattern.cookie }),
                    Err(reason) => skipped
                        .push(Skipped { function: demangle(symbol.name).into(), reason: reason.into() }),
                }
            }
        }
        let skip = selection.skip_unsuitable;
        match skipped.first() {
            Some(first) if !skip || found.is_empty() && !selection.allows_none => {
                Err(cannot_trace(first, if skip { skipped.len() } else { 1 }))
            }
            _ => Ok((found, skipped)),
        }
    }

    /// The function of a symbol, or why there is none.
    pub(crate) fn function(&self, file: usize, symbol: Symbol<'_>) -> Result<Function, &'static str> {
        if symbol.is_indirect {
            return Err("its code is chosen at load time");
        }
        let file = &self.files[file];
        // SAFETY: tracing rests on the survey's evidence; `docs/tracing.md` says what that cannot see.
        unsafe { file.image().function(file.in_memory(symbol.address)) }
            .ok_or("its symbol lies outside the code")
    }

    pub(crate) fn executable(&self) -> Option<&File> {
        self.files.iter().find(|file| file.module.is_executable())
    }

    /// What the default selection lacks, though one would expect it to have it.
    pub(crate) fn blind_spots(&self) -> Vec<String> {
        let stripped = self.executable().filter(|file| file.elf.is_stripped()).map(|file| {
            let has_exports = !file.elf.functions().is_empty();
            let traced = if has_exports {
                "only the functions that it exports are"
            } else {
                "none of its own functions is"
            };
            format!("{} is stripped, so {traced} traced", file.module.path().display())
        });
        let unread = self.unread.iter().map(|(path, why)| format!("{} is not traced: {why}", path.display()));
        stripped.into_iter().chain(unread).collect()
    }

    fn nothing_matches(&self, pattern: &Pattern<'_>) -> Error {
        if let Some((path, why)) = self.unread.iter().find(|(path, _)| pattern.covers(path, false)) {
            return Error::Selection(format!(
                "no function matches '{}'; {}: {why}",
                pattern.text,
                path.display()
            ));
        }
        no_function_matches(pattern.text, self.executable().map(|file| &file.elf))
    }
}

/// The error for a pattern that nothing has matched, with a hint from the executable.
pub(crate) fn never_matched(sought: &Sought, executable: Option<&Elf>) -> Error {
    match sought {
        Sought::Probes(text) => points::no_probe_matches(text),
        Sought::Functions(text) | Sought::Instructions(text) => no_function_matches(text, executable),
    }
}

fn no_function_matches(pattern: &str, executable: Option<&Elf>) -> Error {
    let functions = executable.into_iter().flat_map(Elf::functions);
    let names: Vec<_> = functions.map(|it| bpfv_symbols::demangle_without_parameters(it.name)).collect();
    let hint = match bpfv_loader::did_you_mean(pattern, names.iter().map(|name| &**name)) {
        _ if executable.is_some_and(Elf::is_stripped) => "; the executable is stripped".into(),
        hint if hint.is_empty() => "; a function that was inlined everywhere has no symbol".into(),
        hint => hint,
    };
    Error::Selection(format!("no function matches '{pattern}'{hint}"))
}

/// Whether a symbol is a mere label, or a compiler's name for the rare paths of a function, and so not worth
/// a mention. Whether a hook is safe never depends on this.
fn is_fragment(symbol: &Symbol<'_>) -> bool {
    symbol.size == 0
        || symbol.name == "_start"
        || symbol.name.split('.').skip(1).any(|suffix| suffix == "cold")
}

pub(crate) fn cannot_trace(first: &Skipped, count: usize) -> Error {
    let Skipped { function, reason } = first;
    Error::Selection(match count {
        1 => format!("{function} cannot be traced: {reason}"),
        _ => format!("none of the {count} functions can be traced; {function}, for one: {reason}"),
    })
}

/// Links `handler` to `targets`, which stand for `found`. It is an error if none can be attached.
pub(crate) fn link(
    kind: Kind,
    handler: Arc<dyn Handler>,
    (found, targets): (&[Found<'_>], &[Target]),
    selection: &Selection,
    skipped: &mut Vec<Skipped>,
) -> Result<Link, Error> {
    watch_jumps_for(kind)?;
    let lookup = match selection.metadata {
        Metadata::Auto => Lookup::Auto,
        Metadata::Padding => Lookup::Padding,
        Metadata::Hash => Lookup::Hash,
    };
    let link =
        Link::multi(kind, handler, targets, Options { lookup, skip_unsuitable: selection.skip_unsuitable });
    let link = link.map_err(|error| explain(error, found))?;
    let left_out =
        link.skipped().iter().map(|&(index, reason): &(usize, Unsuitable)| found[index].skipped(reason));
    let before = skipped.len();
    skipped.extend(left_out);
    match skipped.get(before) {
        Some(first) if link.attached() == 0 && !selection.allows_none => {
            Err(cannot_trace(first, found.len()))
        }
        _ => Ok(link),
    }
}

/// Links `handler` to `target`, which stands for `found`, through a trampoline of its own.
pub(crate) fn link_dedicated(
    kind: Kind,
    handler: Arc<dyn Handler>,
    found: &Found<'_>,
    target: Target,
) -> Result<Link, Error> {
    watch_jumps_for(kind)?;
    Link::dedicated(kind, handler, target).map_err(|error| explain(error, std::slice::from_ref(found)))
}

/// A link that hooks returns fills the shadow stack, which has to hear of jumps.
fn watch_jumps_for(kind: Kind) -> Result<(), Error> {
    if kind > Kind::ModifyReturn { bpfv_trampoline::watch_jumps().map_err(Error::system) } else { Ok(()) }
}

/// Puts a function's name to the trampoline's error.
fn explain(error: bpfv_trampoline::Error, found: &[Found<'_>]) -> Error {
    match error {
        bpfv_trampoline::Error::Unsuitable { index, reason } => {
            cannot_trace(&found[index].skipped(reason), 1)
        }
        other => Error::system(other),
    }
}
