//! Deciding whether a command can be traced, and starting it with the agent preloaded.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::Read;
use std::os::fd::RawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use bpfv_symbols::{Architecture, Elf};

use super::protocol::VARIABLE;
use super::signals;
use crate::Error;

/// Names a QEMU user-mode command, with its options, that runs the traced command when bpfv itself is emulated.
const EMULATOR: &str = "BPFV_TRACE_QEMU";

fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0)
}

/// Finds the command as a shell would.
fn locate(name: &OsStr) -> Result<PathBuf, String> {
    if name.as_encoded_bytes().contains(&b'/') {
        Path::new(name).metadata().map_err(|error| error.to_string())?;
        return if is_executable(name.as_ref()) {
            Ok(name.into())
        } else {
            Err("it is not an executable file".into())
        };
    }
    let folders = std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    let found = std::env::split_paths(&folders)
        .map(|folder| Path::new(".").join(folder).join(name))
        .find(|path| is_executable(path));
    found.ok_or_else(|| "there is no such command".into())
}

/// Reads the executable, or says why the agent could not get into it.
fn inspect(path: &Path) -> Result<Elf, String> {
    let mut start = [0; 2];
    if File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && start == *b"#!" {
        return Err("it is a script; trace the program that it runs, or its interpreter".into());
    }
    let elf = Elf::open(path).map_err(|error| error.to_string())?;
    let own = if cfg!(target_arch = "x86_64") { Architecture::X86_64 } else { Architecture::Aarch64 };
    let changes_identity =
        path.metadata().ok().zip(Path::new("/proc/self").metadata().ok()).is_some_and(|(file, user)| {
            file.mode() & libc::S_ISUID != 0 && file.uid() != user.uid()
                || file.mode() & libc::S_ISGID != 0 && file.gid() != user.gid()
        });
    Err(match elf.interpreter() {
        _ if elf.architecture() != Some(own) => "it is built for another processor",
        _ if elf.has_section(".go.buildinfo") || elf.has_section(".gopclntab") => {
            "it is a Go program, whose stacks are too small for hooks, and move"
        }
        None => "it is statically linked, so nothing can be loaded into it",
        Some(loader) if loader.contains("ld-musl") => "it uses musl, and bpfv is built for glibc",
        _ if changes_identity => "it is set-user-ID or set-group-ID, so nothing can be loaded into it",
        Some(_) => return Ok(elf),
    }
    .into())
}

/// `value` before whatever the environment's variable `name` already holds.
fn prepended(name: &'static str, mut value: OsString) -> (&'static str, OsString) {
    if let Some(existing) = std::env::var_os(name) {
        value.extend([OsStr::new(":"), &existing]);
    }
    (name, value)
}

/// Starts `name` with the agent in it. The agent gets the descriptors of the socket and the shared file.
pub(super) fn spawn(
    name: &OsStr,
    arguments: &[OsString],
    [socket, file]: [RawFd; 2],
) -> Result<Child, Error> {
    let refuse = |why: String| Error::Command(format!("{}: {why}", name.display()));
    let path = locate(name).map_err(refuse)?;
    let elf = inspect(&path)
        .map_err(|why| Error::Command(format!("{} cannot be traced: {why}", name.display())))?;

    // The loader splits its list at spaces and colons, so such a path is reached through /proc.
    let own = std::env::current_exe()
        .ok()
        .filter(|own| own.exists() && !own.to_string_lossy().contains([' ', ':', '$']));
    let own = own.unwrap_or_else(|| format!("/proc/{}/exe", std::process::id()).into());
    let mut variables =
        vec![prepended("LD_PRELOAD", own.into()), (VARIABLE, format!("{socket},{file}").into())];
    if elf.mentions("__asan_init") {
        variables.push(prepended("ASAN_OPTIONS", "verify_asan_link_order=0".into()));
    }

    let emulator = std::env::var(EMULATOR).unwrap_or_default();
    let mut emulator = emulator.split_whitespace();
    let mut command;
    if let Some(qemu) = emulator.next() {
        command = Command::new(qemu);
        let (preload, others) = variables.split_first().expect("it was just filled");
        let setting = OsString::from_iter([OsStr::new("LD_PRELOAD="), &preload.1]);
        command.args(emulator).arg("-E").arg(setting).arg(&path).envs(others.iter().cloned());
    } else {
        command = Command::new(&path);
        command.arg0(name).envs(variables);
    }
    signals::keep_open(&mut command, vec![socket, file]);
    command.args(arguments).spawn().map_err(|error| refuse(error.to_string()))
}
