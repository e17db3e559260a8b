//! The part of bpfv that runs inside the command, as a preloaded library, before any of the command's code.
//!
//! It runs even before libc's own constructor, so it must not call `getenv` or `dlopen`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::os::fd::FromRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bpfv_trampoline::{Module, Untraced};
use wildmatch::WildMatch;

use super::protocol::{self, Common, ObjectFile, Request, Started, Task, VARIABLE};
use crate::profile::Profile;
use crate::shared::Memory;
use crate::stacks::Mapping;
use crate::{Error, Process, Programs, Selection, leaks};

/// Attaches what bpfv asks for, if this process is a command that it has started. Otherwise does nothing.
///
/// # Safety
/// It is called once, by the dynamic loader, as a constructor.
pub unsafe extern "C" fn agent(_: c_int, _: *mut *mut c_char, environment: *mut *mut c_char) {
    // SAFETY: the caller's promise.
    let Some((socket, file)) = (unsafe { take_descriptors(environment) }) else { return };
    let _untraced = Untraced::begin();
    // What the agent allocates stays for good, where a leak sanitizer in the command would report it.
    // SAFETY: the sanitizer's interface declares both so.
    let [ignore_leaks, heed_leaks] =
        unsafe { [c"__lsan_disable", c"__lsan_enable"].map(|name| procedure(name)) };
    ignore_leaks.inspect(|call| call());
    let request = protocol::receive(&socket).map_err(Error::system);
    let reply = request.and_then(|request| start(&request, Memory::shared(file)));
    heed_leaks.inspect(|call| call());
    if protocol::send(&socket, &reply).is_err() || reply.is_err() {
        // SAFETY: nothing of the command has run, so there is nothing to clean up.
        unsafe { libc::_exit(2) }
    }
}

/// The function of this name, if the process has one.
///
/// # Safety
/// It takes no arguments, and is safe to call wherever the result is called.
unsafe fn procedure(name: &CStr) -> Option<extern "C" fn()> {
    // SAFETY: the name is a C string, and the caller vouches for the type.
    unsafe {
        std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(libc::dlsym(
            libc::RTLD_DEFAULT,
            name.as_ptr(),
        ))
    }
}

/// Finds what bpfv passed, and leaves the environment as the command would have had it.
///
/// # Safety
/// `environment` is the process's, and nothing else is using it.
unsafe fn take_descriptors(environment: *mut *mut c_char) -> Option<(UnixStream, File)> {
    // SAFETY: it is a list of C strings that ends in null, and these live as long as the process.
    let (entries, text) = unsafe {
        let len =
            (0..).take_while(|&index| !environment.is_null() && !(*environment.add(index)).is_null()).count();
        (std::slice::from_raw_parts_mut(Some(environment).filter(|_| len > 0)?, len), |entry| {
            CStr::from_ptr(entry).to_bytes()
        })
    };
    let find = |entries: &[*mut c_char], name: &str| {
        let value = |entry: *mut c_char| text(entry).strip_prefix(name.as_bytes())?.strip_prefix(b"=");
        entries.iter().enumerate().find_map(|(index, &entry)| Some((index, value(entry)?)))
    };
    let remove = |entries: &mut [*mut c_char], index: usize| {
        entries[index] = std::ptr::null_mut();
        entries[index..].rotate_left(1);
    };
    let (own, descriptors) = find(entries, VARIABLE)?;
    let (socket, file) = str::from_utf8(descriptors).ok()?.split_once(',')?;
    let (socket, file) = (socket.parse().ok()?, file.parse().ok()?);
    remove(entries, own);
    let rest = entries.len() - 1;
    let (preload, libraries) = find(&entries[..rest], "LD_PRELOAD")?;
    match libraries.iter().position(|&byte| byte == b':') {
        Some(end) => {
            entries[preload] = CString::new([b"LD_PRELOAD=", &libraries[end + 1..]].concat()).ok()?.into_raw()
        }
        None => remove(entries, preload),
    }
    // SAFETY: bpfv left these two open for the agent alone.
    Some(unsafe { (UnixStream::from_raw_fd(socket), File::from_raw_fd(file)) })
}

/// Whatever is attached here stays attached, and is never freed: the command runs it to its last instruction.
fn start(request: &Request, mut memory: Memory) -> Result<Started, Error> {
    let common: &Common = Box::leak(Box::new(Common::new(&mut memory, request)?));
    bpfv_trampoline::count_missed_calls_in(&common.missed_calls[0]);
    bpfv_trampoline::count_seats_in(&common.seats[0]);
    let mut modules = Module::all();
    modules.retain(|module| !module.is_code(start as *const () as usize));
    // SAFETY: what is loaded at start is never unloaded.
    let process = unsafe { Process::of(modules) }?;
    let (selection, mut started) =
        (&request.selection, Started { mappings: Mapping::all(), ..Started::default() });
    match &request.task {
        Task::Profile => {
            let tree = request.weighs_stacks.then(|| common.stacks.clone());
            let (profile, link, skipped) = Profile::attach(&process, selection, &mut memory, tree)?;
            started = Started { names: profile.names, attached: link.attached(), skipped, ..started };
            std::mem::forget(link);
        }
        Task::Object(object) => {
            let programs = object.open(common.setup(memory, request, true))?;
            attach_programs(&programs, object, &process, selection, &mut started)?;
        }
        Task::Leaks(max_blocks) => {
            std::mem::forget(leaks::attach(
                &process,
                &leaks::machine(*max_blocks, common.setup(memory, request, true))?,
            )?);
            if !selection.patterns.is_empty() {
                let (link, skipped) = leaks::record_calls(&process, selection)?;
                started = Started { attached: link.attached(), skipped, ..started };
                std::mem::forget(link);
            }
            at_exit(free_runtime_memory, common);
        }
    }
    at_exit(publish_mappings, common);
    Ok(started)
}

fn attach_programs(
    programs: &Programs,
    object: &ObjectFile,
    process: &Process,
    selection: &Selection,
    started: &mut Started,
) -> Result<(), Error> {
    let glob = WildMatch::new(object.programs.as_deref().unwrap_or("*"));
    let mut names: Vec<_> = programs.names().filter(|name| glob.matches(name)).collect();
    if names.is_empty() && !selection.patterns.is_empty() {
        names.extend(programs.kprobes().filter(|name| glob.matches(name)));
    }
    if names.is_empty() {
        let matching =
            object.programs.as_ref().map_or_else(String::new, |glob| format!(" that matches '{glob}'"));
        return Err(Error::Object(format!(
            "there is no fentry, fexit, fmod_ret, uprobe or uretprobe program{matching}"
        )));
    }
    // SAFETY: the user has asked for these programs to change this command.
    let selection = unsafe { selection.clone().modifying_results() };
    for name in &names {
        let attachment = programs.attach(process, name, &selection)?;
        started.attached += attachment.functions();
        started.skipped.extend_from_slice(attachment.skipped());
        started.warnings.extend(attachment.untyped.iter().map(|function| {
            format!("{function} has no debug information, so {name} sees six integer arguments and then the result")
        }));
        std::mem::forget(attachment);
    }
    let others =
        programs.others().filter(|entry| glob.matches(&entry.name) && !names.contains(&&*entry.name));
    started.warnings.extend(others.map(|entry| {
        format!("{} is not attached: a '{}' program cannot trace a function", entry.name, entry.section)
    }));
    Ok(())
}

/// Runs `action` after every destructor and exit handler of the command. Plain `atexit` would tie it to this library's own.
fn at_exit(action: extern "C" fn(&'static Common), common: &'static Common) {
    unsafe extern "C" {
        #[expect(improper_ctypes, reason = "libc only passes the pointer on")]
        fn __cxa_atexit(
            action: extern "C" fn(&'static Common),
            argument: &'static Common,
            library: *const c_void,
        ) -> i32;
    }
    // SAFETY: libc only keeps the two, and calls one with the other.
    unsafe { __cxa_atexit(action, common, std::ptr::null()) };
}

extern "C" fn publish_mappings(common: &'static Common) {
    let _untraced = Untraced::begin();
    common.publish_mappings();
}

/// Asks libstdc++ and glibc to free what they keep for themselves, as valgrind does, unless a thread may still need it.
extern "C" fn free_runtime_memory(_: &'static Common) {
    let untraced = Untraced::begin();
    // SAFETY: both take no arguments, and are meant to be called last.
    let functions = unsafe { [c"_ZN9__gnu_cxx9__freeresEv", c"__libc_freeres"].map(|name| procedure(name)) };
    // A thread that has been joined may be listed for a moment longer.
    let is_alone = bpfv_trampoline::is_single_threaded()
        || (0..50).any(|attempt| {
            std::thread::sleep(Duration::from_micros(attempt * 100));
            std::fs::read_dir("/proc/self/task").is_ok_and(|threads| threads.count() == 1)
        });
    drop(untraced);
    functions.into_iter().flatten().filter(|_| is_alone).for_each(|free| free());
}
