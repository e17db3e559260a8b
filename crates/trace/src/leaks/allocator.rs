//! Finding the process's allocation functions, wherever they are defined.

use std::collections::{HashMap, HashSet};

use bpfv_symbols::Symbol;

use crate::Process;
use crate::process::{File, Found};

/// How a function takes its arguments. The programs get this as their cookie.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Form {
    SizeFirst,
    CountAndSize,
    SizeSecond,
    ThroughPointer,
    Resize,
    ResizeArray,
    Free,
    /// One of an allocator's own, which may return a block.
    Unknown,
}

impl Form {
    pub fn allocates(self) -> bool {
        !matches!(self, Self::Free | Self::Unknown)
    }

    pub fn frees(self) -> bool {
        matches!(self, Self::Free | Self::Resize | Self::ResizeArray)
    }
}

/// The two layers keep their blocks apart, since the program's may lie in the libraries'.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layer {
    Library,
    /// What the program defines itself: a wrapper, a pool or a whole allocator. The compiler may have
    /// inlined some of its calls.
    Program,
}

pub(super) struct EntryPoint<'a> {
    pub found: Found<'a>,
    pub form: Form,
    pub layer: Layer,
}

/// What glibc has, and lets any file replace. `strdup`, Rust's allocator and the like all end up in one of these.
const STANDARD: [(&str, Form); 9] = [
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

/// What other allocators add to those.
const EXTENSIONS: [(Form, &[&str]); 5] = [
    (
        Form::SizeFirst,
        &[
            "mallocx",
            "zalloc",
            "malloc_small",
            "zalloc_small",
            "malloc_aligned",
            "zalloc_aligned",
            "new",
            "newarray",
        ],
    ),
    (Form::CountAndSize, &["mallocn", "calloc_aligned"]),
    (Form::Resize, &["rallocx", "reallocf", "rezalloc", "realloc_aligned"]),
    (Form::ResizeArray, &["reallocarray", "reallocn", "recalloc"]),
    (
        Form::Free,
        &[
            "cfree",
            "free_sized",
            "free_aligned_sized",
            "free_size",
            "free_aligned",
            "free_size_aligned",
            "dallocx",
            "sdallocx",
            "delete",
            "delete_sized",
            "deletearray",
            "deletearray_sized",
        ],
    ),
];

/// The prefixes that allocators give those names, each with a function that shows that it is one's.
const FAMILIES: [(&str, &str); 5] = [
    ("", "malloc"),
    ("je_", "je_mallocx"),
    ("_rjem_", "_rjem_mallocx"),
    ("tc_", "tc_malloc_size"),
    ("mi_", "mi_malloc_aligned"),
];
const IN_EVERY_SIGN: &str = "malloc";

/// Reads the mangled name of a replaceable `operator new` or `operator delete`.
fn operator(name: &str) -> Option<Form> {
    let starts = [
        ("_Znwm", Form::SizeFirst),
        ("_Znam", Form::SizeFirst),
        ("_ZdlPv", Form::Free),
        ("_ZdaPv", Form::Free),
    ];
    let (rest, form) =
        starts.into_iter().find_map(|(start, form)| Some((name.strip_prefix(start)?, form)))?;
    let optional = [if form == Form::Free { "m" } else { "" }, "St11align_val_t", "RKSt9nothrow_t"];
    optional
        .into_iter()
        .fold(rest, |rest, part| rest.strip_prefix(part).unwrap_or(rest))
        .is_empty()
        .then_some(form)
}

/// Every definition of an allocation function, and not only the one that the loader binds: a wrapper may
/// replace some of them, and calls the ones that it replaces.
pub(super) fn entry_points(process: &Process) -> Vec<EntryPoint<'_>> {
    let mut all = Vec::new();
    for (index, file) in process.files().iter().enumerate() {
        let ((forms, is_allocator), mut seen) = (forms(file), HashSet::new());
        let layer =
            if is_allocator && !file.module.is_executable() { Layer::Library } else { Layer::Program };
        for (symbol, form) in forms.into_iter().filter(|(symbol, _)| seen.insert(symbol.address)) {
            let Ok(function) = process.function(index, symbol) else { continue };
            // SAFETY: these are called as C says, and return once. Some note their caller, but only for their reports.
            let function = if form == Form::Unknown { function } else { unsafe { function.vouched_for() } };
            all.push(EntryPoint {
                found: Found { file: index, symbol, function, cookie: form as u64 },
                form,
                layer,
            });
        }
    }
    all
}

/// The prefixes of the allocators that a file has.
fn families(file: &File) -> Vec<&'static str> {
    let defined = file.elf.functions_named(Some(IN_EVERY_SIGN), |_| true);
    let families = FAMILIES.iter().filter(|(_, sign)| defined.iter().any(|symbol| symbol.name == *sign));
    families.map(|&(prefix, _)| prefix).collect()
}

/// A file's allocation functions, the best known first, and whether it has a `malloc` of some name.
fn forms(file: &File) -> (Vec<(Symbol<'_>, Form)>, bool) {
    // A large file has hundreds of thousands of symbols, and making its image sorts them all. So names are tested first.
    let (is_executable, prefixes) = (file.module.is_executable(), families(file));
    let is_c_library = !prefixes.is_empty() && file.image().is_c_library();
    let has_extensions = !prefixes.is_empty() && !is_c_library;
    let symbols = file.elf.functions_named(None, |name| {
        has_extensions || STANDARD.iter().any(|it| it.0 == name) || operator(name).is_some()
    });
    let by_name: HashMap<_, _> = symbols.iter().map(|symbol| (symbol.name, *symbol)).collect();
    let exports =
        |name: &str| file.image().dynamic().is_some_and(|dynamic| dynamic.export(name.as_bytes()).is_some());
    let named =
        |prefix: &str, (name, form): (&str, Form)| Some((*by_name.get(&*format!("{prefix}{name}"))?, form));
    let mut forms: Vec<_> =
        STANDARD.into_iter().filter_map(|it| named("", it)).filter(|(it, _)| exports(it.name)).collect();
    let is_allocator = !prefixes.is_empty() || !forms.is_empty();
    if is_c_library {
        return (forms, true);
    }
    for &prefix in &prefixes {
        let extensions =
            EXTENSIONS.iter().flat_map(|&(form, names)| names.iter().map(move |&name| (name, form)));
        // Without a prefix, a name such as `delete` or `zalloc` may be anything.
        let is_distinct = |(name, _): &(&str, Form)| {
            !prefix.is_empty() || exports(name) && !is_executable || name.ends_with("allocx")
        };
        forms.extend(
            STANDARD.into_iter().chain(extensions.filter(is_distinct)).filter_map(|it| named(prefix, it)),
        );
    }
    // The C++ runtime's operators only call `malloc` and `free`.
    let operators = symbols.iter().filter_map(|symbol| Some((*symbol, operator(symbol.name)?)));
    forms.extend(operators.filter(|_| is_executable || has_extensions || !exports("__gxx_personality_v0")));
    let may_allocate = |symbol: &&Symbol<'_>| {
        let belongs =
            |prefix: &&str| if prefix.is_empty() { !is_executable } else { symbol.name.starts_with(prefix) };
        let is_public = is_executable || exports(symbol.name);
        prefixes.iter().any(belongs)
            && is_public
            && ["alloc", "new", "dup"].iter().any(|part| symbol.name.contains(part))
    };
    forms.extend(symbols.iter().filter(may_allocate).map(|symbol| (*symbol, Form::Unknown)));
    (forms, is_allocator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_word_finds_every_family() {
        assert!(FAMILIES.iter().all(|(_, sign)| sign.contains(IN_EVERY_SIGN)));
    }

    #[test]
    fn placement_operators_are_not_allocators() {
        let names =
            ["_Znwm", "_ZnamSt11align_val_tRKSt9nothrow_t", "_ZdlPvm", "_ZnwmPv", "_ZdlPvS_", "_Znwm.cold"];
        assert_eq!(
            names.map(operator),
            [Some(Form::SizeFirst), Some(Form::SizeFirst), Some(Form::Free), None, None, None]
        );
    }
}
