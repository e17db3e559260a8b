//! Turns the arguments into a list of files, looking inside folders.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

/// A file to verify, or a folder that gave none.
pub struct Input {
    pub path: PathBuf,
    /// Whether it was found in a folder. Such a file may be a library with no programs.
    pub found: bool,
    pub problem: Option<String>,
}

pub fn inputs(arguments: &[PathBuf]) -> Vec<Input> {
    let mut inputs = Vec::new();
    for path in arguments {
        let before = inputs.len();
        let is_folder = path.is_dir();
        if is_folder {
            search(path, &mut inputs);
        }
        if inputs.len() == before {
            let problem = is_folder.then(|| "there are no BPF objects in this folder".to_owned());
            inputs.push(Input { path: path.clone(), found: false, problem });
        }
    }
    inputs
}

/// Adds the objects under `folder` in the order of their names. It enters no hidden or linked folder.
fn search(folder: &Path, inputs: &mut Vec<Input>) {
    let unreadable = |path: &Path, error: io::Error| Input {
        path: path.into(),
        found: true,
        problem: Some(error.to_string()),
    };
    let mut entries = match fs::read_dir(folder).and_then(Iterator::collect::<io::Result<Vec<_>>>) {
        Ok(entries) => entries,
        Err(error) => return inputs.push(unreadable(folder, error)),
    };
    entries.sort_by_cached_key(fs::DirEntry::file_name);
    for entry in entries.iter().filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")) {
        let path = entry.path();
        if entry.file_type().is_ok_and(|it| it.is_dir()) {
            search(&path, inputs);
        } else if path.is_file() {
            match is_object(&path) {
                Ok(false) => {}
                Ok(true) => inputs.push(Input { path, found: true, problem: None }),
                Err(error) => inputs.push(unreadable(&path, error)),
            }
        }
    }
}

/// Goes by the contents, as aya's objects have no extension. A `.bpf.o` counts even if it is
/// broken, so that a failed build is noticed.
fn is_object(path: &Path) -> io::Result<bool> {
    let mut start = Vec::with_capacity(32);
    File::open(path)?.take(20).read_to_end(&mut start)?;
    Ok(bpfv_loader::is_bpf_object(&start) || path.as_os_str().as_encoded_bytes().ends_with(b".bpf.o"))
}
