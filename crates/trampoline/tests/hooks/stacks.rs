//! The sources of stack traces agree with one another, and with glibc's `backtrace`.

use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use bpfv_trampoline::{Call, Handler, Kind, Link, Location, Options, Source, is_trampoline, watch_jumps};

use crate::functions::Log;
use crate::library::Library;
use crate::routines::spoiling;

const CROSS: &str = if cfg!(target_arch = "aarch64") { "aarch64-linux-gnu-" } else { "" };

/// The callers of `check`: by glibc, and by each source that answered.
type Traces = (Vec<u64>, [Option<Vec<u64>>; 3]);

/// The callers of `check`, which has passed glibc's trace to `probe`.
fn glibcs(call: &Call<'_>) -> Vec<u64> {
    let [frames, count] = [0, 1].map(|n| call.argument(Location::General(n)) as usize);
    // SAFETY: `check` passes its array and how much of it is filled.
    let frames = unsafe { std::slice::from_raw_parts(frames as *const u64, count) };
    frames[1..].iter().copied().filter(|&frame| !is_trampoline(frame as usize)).collect()
}

/// Runs a scene with `probe` hooked in this way, and `exit` on the `traced_*` functions.
fn traces(library: &Library, kind: Kind, exit: Arc<dyn Handler>, scene: &str, argument: u64) -> Vec<Traces> {
    watch_jumps().unwrap();
    let log = Log::new();
    let handler = log.handler(0, |call| {
        let ours = Source::ALL.map(|source| {
            let mut frames = vec![0; 2048];
            let len = call.stack_from(source, &mut frames)?;
            assert_eq!(frames[..2], [call.function() as u64, call.return_address() as u64]);
            let mut short = [0; 3];
            assert!(call.stack_from(source, &mut short).is_some_and(|len| short[..len] == frames[..3]));
            Some(frames[2..len].to_vec())
        });
        (glibcs(call), ours)
    });
    let _probe = Link::multi(kind, handler, &library.targets("probe"), Options::default()).unwrap();
    let _exits = Link::multi(Kind::Exit, exit, &library.targets("traced_"), Options::default()).unwrap();
    library.call(scene, argument);
    log.take()
}

fn scenes() -> MutexGuard<'static, Option<Library>> {
    static LIBRARY: LazyLock<Mutex<Option<Library>>> = LazyLock::new(|| {
        Library::build(
            &format!("{CROSS}g++"),
            "tests/hooks/programs/scenes.cpp",
            &["-fpatchable-function-entry=10,5"],
        )
        .into()
    });
    LIBRARY.lock().unwrap_or_else(PoisonError::into_inner)
}

#[track_caller]
fn agree(scene: &str, checks: usize) {
    let Some(library) = &*scenes() else { return };
    // Rust makes the records for one, and the trampoline's shortcut for the other.
    let exits = || [Arc::new(|_: &Call<'_>| 0), spoiling()];
    for (kind, exit) in
        [Kind::Entry, Kind::Exit].into_iter().flat_map(|kind| exits().map(|exit| (kind, exit)))
    {
        let traces = traces(library, kind, exit, scene, 0);
        assert_eq!(traces.len(), checks);
        for (index, (glibc, ours)) in traces.into_iter().enumerate() {
            assert_eq!(ours, [None, Some(glibc.clone()), Some(glibc)], "check {index} on {kind:?}");
        }
    }
}

#[test]
fn in_deep_recursion() {
    agree("traced_recursion", 5);
}

#[test]
fn across_untraced_frames_and_tail_calls() {
    agree("traced_gaps", 13);
}

#[test]
fn the_unwinder_is_not_misled_by_its_last_trace() {
    let Some(library) = &*scenes() else { return };
    // The unwinder remembers a library's frames only once it has seen one come or go.
    bpfv_trampoline::watch_libraries(|_| {}).unwrap();
    // SAFETY: it is one of the C library's own.
    assert!(!unsafe { libc::dlopen(c"libanl.so.1".as_ptr(), libc::RTLD_NOW) }.is_null());
    for limit in [8, 128, 1024] {
        let log = Log::new();
        let handler = log.handler(0, move |call| {
            let mut frames = vec![0; limit];
            let len = call.stack_from(Source::Unwinder, &mut frames).unwrap();
            (frames[2..len].to_vec(), glibcs(call).into_iter().take(limit - 2).collect::<Vec<_>>())
        });
        let _probe =
            Link::multi(Kind::Entry, handler, &library.targets("probe"), Options::default()).unwrap();
        library.call("wandering", 0);
        let traces = log.take();
        assert_eq!((traces.len(), traces.iter().position(|(ours, theirs)| ours != theirs)), (3806, None));
    }
}

#[test]
fn in_threads() {
    agree("traced_threads", 6);
}

#[test]
fn in_signal_handlers() {
    agree("traced_signals", 9);
}

#[test]
fn after_longjmp() {
    agree("traced_longjmp", 3);
}

#[test]
fn during_and_after_exceptions() {
    agree("traced_exceptions", 6);
}

#[cfg(target_arch = "aarch64")]
#[test]
fn the_compilers_shadow_call_stack_is_right_or_silent() {
    let flags = [
        "--target=aarch64-linux-gnu",
        "-fsanitize=shadow-call-stack",
        "-ffixed-x18",
        "-mbranch-protection=pac-ret",
    ];
    let Some(library) = Library::build("clang-19", "tests/hooks/programs/shadow_call_stack.c", &flags) else {
        return;
    };
    for kind in [Kind::Entry, Kind::Exit] {
        let [(glibc, [compiler, shadow, unwinder])] = &traces(&library, kind, spoiling(), "scene", 20)[..]
        else {
            panic!("one check")
        };
        // 41 functions, and then `scene`.
        assert_eq!(compiler.as_deref(), Some(&glibc[..42]));
        assert_eq!([shadow.as_ref(), unwinder.as_ref()], [Some(glibc); 2]);
        let [(glibc, [compiler, _, unwinder])] = &traces(&library, kind, spoiling(), "scene", 0)[..] else {
            panic!("one check")
        };
        assert_eq!((compiler, unwinder.as_ref()), (&None, Some(glibc)));
    }
}
