//! The repository's own test files, read at run time.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bpfv_loader::Object;

const OBJECT_FOLDERS: [&str; 5] = [
    "examples",
    "examples/aya",
    "tests/cli/fixtures",
    "tests/trace/objects",
    "crates/loader/tests/loader/fixtures",
];

/// A path from the root of the repository.
pub fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(relative)
}

/// The files of a folder that have this extension, in the order of their names.
pub fn files(folder: &str, extension: &str) -> Vec<PathBuf> {
    let entries = path(folder).read_dir().unwrap_or_else(|error| panic!("{folder}: {error}"));
    let mut files: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    files.retain(|file| file.extension().is_some_and(|it| it == extension));
    assert!(!files.is_empty(), "{folder} has no .{extension} file");
    files.sort();
    files
}

/// Every committed BPF object.
pub fn object_files() -> Vec<PathBuf> {
    OBJECT_FOLDERS.iter().flat_map(|folder| files(folder, "o")).collect()
}

/// Parses a committed object.
pub fn object(file: &Path) -> Arc<Object> {
    Arc::new(Object::parse("fixture.o", std::fs::read(file).unwrap(), None).unwrap())
}
