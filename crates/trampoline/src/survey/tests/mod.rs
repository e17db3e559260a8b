//! A survey for one function finds what the whole survey does.

#[cfg(target_arch = "x86_64")]
mod generated;

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io::Write;
use std::path::Path;
use std::process::Command;

use bpfv_symbols::Elf;

use super::walk::{Scope, Walker};
use super::*;

fn divided<'a>(module: &'a Module, elf: &Elf) -> Code<'a> {
    let at = |address: u64| module.bias() + address as usize;
    let extents = elf.extents().into_iter().map(|(address, size)| at(address)..at(address + size.max(1)));
    Code::divided(module, &crate::image::in_order(module, extents))
}

/// Checks that neither sketches nor leaving out what follows no address change the pointers of a listed region.
fn compare_scopes(code: &Code<'_>, region: &Region, walker: &mut Walker) {
    let (listing, start) = (&walker.listing, region.range.start);
    let mut calls =
        listing.exits().iter().filter(|it| listing.roles()[it.position].contains(role::Role::CALL));
    let calls_itself = calls.any(|it| it.target != start && region.range.contains(&it.target));
    let sources = Vec::from_iter(listing.notable());
    let expected = walker.summarize(code, region, Scope::Everything).pointers;
    for scope in [Scope::Pointers].into_iter().chain((!calls_itself).then_some(Scope::PointersFrom(&sources)))
    {
        let found = walker.summarize(code, region, scope).pointers;
        assert_eq!(found, expected, "at {:#x}", start - code.module.bias());
    }
}

/// Compares the two surveys of `module`. Of each kind of verdict, up to `sample` functions are judged, each alone.
/// Returns the whole survey's findings, and the names of the functions that it objects to or finds read.
fn compare((module, elf): &(Module, Elf), sample: usize) -> (verdicts::Findings, BTreeSet<String>) {
    let at = |address: u64| module.bias() + address as usize;
    let (code, modules) = (divided(module, elf), Module::all());
    let mut walker = Walker::default();
    for region in &code.regions {
        walker.list(&code, region);
        compare_scopes(&code, region, &mut walker);
    }
    let elsewhere = [(); 2].map(|()| Elsewhere::new(&modules));
    assert!(Glance::suits(module));
    let whole = Evidence::gather(&code, &elsewhere[0], None, &code.text);
    let partial = Evidence::gather(&code, &elsewhere[1], Some(Glance::new(&code, &elsewhere[1])), &code.text);
    assert!(partial.graph.suspects.len() < whole.graph.suspects.len());

    let read = whole.reading.conclude(&code, &elsewhere[0], |_| true);
    assert_eq!(partial.reading.conclude(&code, &elsewhere[1], |_| true), read);
    assert!(read.unasked.is_empty());
    let expected = verdicts::judge(&whole, None);
    let mut verdicts = expected.verdicts.clone();
    let kind = |it: &(usize, Verdict)| format!("{:?} {:?}", it.1.against_any, it.1.against_return);
    verdicts.sort_by_cached_key(kind);
    let kinds = verdicts.chunk_by(|a, b| kind(a) == kind(b));
    let mut count = 0;
    for &(address, verdict) in kinds.flat_map(|all| all.iter().step_by(all.len().div_ceil(sample))) {
        let found = verdicts::judge(&partial, Some(&[address]));
        assert_eq!(found.verdicts, [(address, verdict)], "at {:#x}", address - module.bias());
        assert_eq!((&found.foreign, &found.thread_starters), (&expected.foreign, &expected.thread_starters));
        let near = partial.reading.conclude(&code, &elsewhere[1], |bytes| is_wanted(Some(&[address]), bytes));
        for byte in (address - INDEX_LEN..address + LONGEST_PATCH).map(|byte| byte..byte + 1) {
            assert_eq!(overlaps(&near.here, &byte), overlaps(&read.here, &byte));
            assert!(!overlaps(&near.unasked, &byte));
        }
        assert_eq!(near.elsewhere, read.elsewhere);
        assert_eq!(
            disjoint([&near.here[..], &near.unasked, &read.here].concat()),
            disjoint([near.here, near.unasked].concat())
        );
        count += 1;
    }
    println!("{}: {count} of {} functions agree", module.path().display(), verdicts.len());

    let objected = expected.verdicts.iter().filter(|(_, it)| it.against_any.or(it.against_return).is_some());
    let objected = BTreeSet::from_iter(objected.map(|it| it.0));
    let is_objected =
        |address| objected.contains(&address) || read.here.iter().any(|it| it.contains(&address));
    let functions = elf.functions().into_iter().filter(|it| is_objected(at(it.address)));
    (expected, functions.map(|it| it.name.to_owned()).collect())
}

fn load(path: &Path) -> (Module, Elf) {
    let name = CString::new(path.as_os_str().as_encoded_bytes()).unwrap();
    // SAFETY: none of its functions is called, and it stays loaded.
    assert!(!unsafe { libc::dlopen(name.as_ptr(), libc::RTLD_LAZY) }.is_null(), "cannot load {name:?}");
    let module = Module::all().into_iter().find(|it| it.path().file_name() == path.file_name()).unwrap();
    let elf = Elf::open(module.path()).unwrap();
    (module, elf)
}

/// Compiles and loads `source`, once for each set of flags. `None`, said aloud, if there is no compiler.
fn build(source: &str, flags: &[&str]) -> Option<(Module, Elf)> {
    let folder = tempfile::tempdir().unwrap();
    let compiler = if cfg!(target_arch = "aarch64") { "aarch64-linux-gnu-gcc" } else { "gcc" };
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join(source);
    let library = folder.path().join(format!("{}{}.so", source.file_stem()?.display(), flags.concat()));
    let mut command = Command::new(compiler);
    command.args(["-shared", "-fPIC", "-fvisibility=hidden", "-DHOOK_STACK=0"]).args(flags);
    let Ok(status) = command.arg(&source).arg("-o").arg(&library).status() else {
        assert!(std::env::var_os("BPFV_REQUIRE_TOOLS").is_none(), "{compiler} is required");
        // The harness would hide what `eprintln!` prints.
        _ = writeln!(std::io::stderr(), "skipped: the tests that need {compiler}");
        return None;
    };
    assert!(status.success());
    Some(load(&library))
}

/// Compares the surveys of every function of `source`, in several builds. `objected` must be objected to in each,
/// and `spared` in none.
fn check(source: &str, objected: &[&str], spared: &[&str]) -> Vec<verdicts::Findings> {
    let builds =
        [&["-O0"][..], &["-O2"], &["-O2", "-fno-asynchronous-unwind-tables"], &["-O2", "-nostartfiles"]];
    let check_build = |flags: &[&str]| {
        let (findings, found) = compare(&build(source, flags)?, usize::MAX);
        let missed = Vec::from_iter(objected.iter().filter(|&&name| !found.contains(name)));
        assert!(missed.is_empty(), "with {flags:?}, nothing is found against {missed:?}");
        assert!(!spared.iter().any(|&name| found.contains(name)), "with {flags:?}: {found:?}");
        Some(findings)
    };
    builds.into_iter().filter_map(check_build).collect()
}

#[test]
fn on_programs_that_would_notice_a_hook() {
    let objected = ["who_called", "summed", "compared", "remembered", "copied", "whole.warm", "shifts"];
    check("../../tests/trace/programs/noticing.c", &objected, &[]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn on_evidence_that_lies_elsewhere() {
    let source = include_str!("elsewhere.c");
    let words = || source.split(|c: char| !c.is_alphanumeric() && c != '_');
    let [objected, spared] =
        ["bad_", "good_"].map(|prefix| Vec::from_iter(words().filter(|word| word.starts_with(prefix))));
    assert!(objected.len() > 20 && !spared.is_empty());
    for findings in check("src/survey/tests/elsewhere.c", &objected, &spared) {
        assert!(findings.thread_starters.len() == 1 && findings.foreign.len() >= 3, "{findings:?}");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_later_survey_sees_nothing_that_a_link_has_written() {
    use crate::{Call, Image, Kind, Link, Lookup, Options, Target};
    let Some((module, elf)) = build("src/survey/tests/elsewhere.c", &[]) else { return };
    let symbol = elf.functions().into_iter().find(|it| it.name == "padded").unwrap();
    let start = module.bias() + symbol.address as usize;
    let (extent, segment) = (start..start + symbol.size as usize, module.segment_range(start).unwrap());
    let before = module.original_code(segment.clone()).into_owned();
    // SAFETY: the extent is the symbol's, and the library is neither run nor unloaded.
    let function = unsafe { Image::new(module.clone(), [extent]).function(start) }.unwrap();
    let (handler, targets) = (std::sync::Arc::new(|_: &Call<'_>| 0), [Target::new(function, 0)]);
    let options = Options { lookup: Lookup::Padding, ..Options::default() };
    let _link = Link::multi(Kind::Entry, handler, &targets, options).unwrap();
    assert!(module.bytes(segment.clone()).unwrap() != before);
    assert!(module.original_code(segment) == before);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn what_the_first_survey_has_not_asked_is_asked_later() {
    let Some((module, elf)) = build("src/survey/tests/elsewhere.c", &["-O1"]) else { return };
    let extent = |name: &str| {
        let symbol = elf.functions().into_iter().find(|it| it.name == name).unwrap();
        module.bias() + symbol.address as usize..module.bias() + (symbol.address + symbol.size) as usize
    };
    let (all, wanted) =
        (Vec::from_iter(elf.functions().iter().map(|it| extent(it.name))), [extent("padded").start]);
    let first = Survey::of(&module, &crate::image::in_order(&module, all.clone()), Some(&wanted));
    // SAFETY: the extents are the symbols', and the library is neither run nor unloaded.
    let image = unsafe { crate::Image::new(module.clone(), all) };
    for (name, is_read) in [("bad_argument", true), ("good_argument", false)] {
        assert_eq!(first.is_read(&extent(name)), None);
        assert_eq!(image.is_read(&extent(name), &wanted), is_read);
    }
}

/// `BPFV_SURVEYED` names another library, of which more functions are judged.
#[test]
fn on_a_real_library() {
    let named = std::env::var_os("BPFV_SURVEYED");
    let library = load(named.as_deref().map_or("libc.so.6".as_ref(), Path::new));
    assert!(!compare(&library, if named.is_some() { 2000 } else { 100 }).0.verdicts.is_empty());
}
