//! Hooks on the C library's non-local jumps, which tell the shadow stack that it has lost its place.

use std::ffi::{CStr, c_void};
use std::ptr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use crate::{Call, Error, Function, Image, Kind, Link, Module, Options, Target};

const JUMPS: [&CStr; 6] =
    [c"longjmp", c"_longjmp", c"siglongjmp", c"__longjmp_chk", c"setcontext", c"swapcontext"];

static WATCHING: AtomicBool = AtomicBool::new(false);

/// Whether every jump is seen, so that a shadow stack can be trusted.
pub(crate) fn are_watched() -> bool {
    WATCHING.load(Ordering::Relaxed)
}

/// Hooks `longjmp`, `swapcontext` and their like, for the rest of the process's life.
///
/// Exit hooks are safe without this. With it, spans hear of a jump when it happens, and the shadow
/// stack becomes a source of stack traces.
pub fn watch_jumps() -> Result<(), Error> {
    static ONCE: Mutex<()> = Mutex::new(());
    let _once = ONCE.lock().unwrap_or_else(PoisonError::into_inner);
    if are_watched() {
        return Ok(());
    }
    let modules = Module::all();
    let mut targets: Vec<_> =
        JUMPS.iter().filter_map(|name| exported(name, &modules)).map(|jump| Target::new(jump, 0)).collect();
    targets.sort_by_key(|target| target.function.address());
    targets.dedup_by_key(|target| target.function.address());
    let on_jump = |call: &Call<'_>| {
        let section = call.moment.section;
        section.thread.shadow.jump(section, call.moment.frame);
        0
    };
    let link = Link::multi(
        Kind::Entry,
        Arc::new(on_jump),
        &targets,
        Options { skip_unsuitable: true, ..Options::default() },
    )?;
    WATCHING.store(link.skipped().is_empty(), Ordering::Relaxed);
    std::mem::forget(link);
    Ok(())
}

/// The C library's own function of that name.
fn exported(name: &CStr, modules: &[Module]) -> Option<Function> {
    const RTLD_DL_SYMENT: i32 = 1;
    // SAFETY: the names are C strings, and the loader fills in `symbol` when it succeeds.
    let (address, size) = unsafe {
        let address = libc::dlsym(libc::RTLD_NEXT, name.as_ptr());
        let mut symbol: *mut c_void = ptr::null_mut();
        libc::dladdr1(address, &mut std::mem::zeroed(), &mut symbol, RTLD_DL_SYMENT);
        (address as usize, symbol.cast::<libc::Elf64_Sym>().as_ref()?.st_size as usize)
    };
    let module = modules.iter().find(|module| module.is_code(address))?;
    // SAFETY: it is an exported function of a library that is never unloaded, and gets only an entry hook.
    unsafe { Image::new(module.clone(), std::iter::once(address..address + size)).function(address) }
}
