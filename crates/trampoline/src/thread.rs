//! Per-thread state: the guard against recursion, and the sections that keep old tables alive.

use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::Range;
use std::ptr;
use std::sync::atomic::{AtomicPtr, AtomicU32, AtomicU64, Ordering, compiler_fence};
use std::time::{Duration, Instant};

use crate::memory::map_zeroed;
use crate::shadow::ShadowStack;
use crate::site::Site;
use crate::stack::{Fold, Frames, Unwinder};
use crate::{arch, patch};

static COUNTERS_HERE: Counters = Counters {
    missed_calls: AtomicU64::new(0),
    foreign_calls: AtomicU64::new(0),
    unrecorded_calls: AtomicU64::new(0),
    hidden_threads: AtomicU64::new(0),
    seats: AtomicU64::new(0),
};
/// The assembly counts in the first word.
pub(crate) static COUNTERS: AtomicPtr<Counters> = AtomicPtr::new((&raw const COUNTERS_HERE).cast_mut());
/// Every thread's state, newest first. A state is never freed, but passes on when its thread has died.
static THREADS: AtomicPtr<Thread> = AtomicPtr::new(ptr::null_mut());
static THREAD_COUNT: AtomicU32 = AtomicU32::new(0);

/// How many [lanes](ThreadId::lane) there are.
pub const LANES: u32 = 256;

/// What the trampoline counts. All zeroes is a valid value.
#[repr(C)]
pub struct Counters {
    /// Calls that ran without their hooks: they came from a handler, or from a signal that interrupted one.
    pub missed_calls: AtomicU64,
    /// Calls whose return was not hooked, because generated code or code with conventions of its own made them.
    pub foreign_calls: AtomicU64,
    /// Calls whose return was not hooked, because there was no record for them.
    pub unrecorded_calls: AtomicU64,
    /// Threads that run no hooks any more, because they share their thread-local storage with another.
    pub hidden_threads: AtomicU64,
    /// How many [seats](ThreadId::seat) have been taken.
    pub seats: AtomicU64,
}

impl Counters {
    /// How many words they take.
    pub const WORDS: usize = size_of::<Self>() / 8;

    /// Those that are in use.
    pub fn current() -> &'static Self {
        // SAFETY: the pointer always comes from a `&'static`.
        unsafe { &*COUNTERS.load(Ordering::Relaxed) }
    }

    /// Counters in `words`, which may be shared with other processes.
    pub fn view(words: &[AtomicU64; Self::WORDS]) -> &Self {
        // SAFETY: both types are that many atomic words.
        unsafe { &*ptr::from_ref(words).cast() }
    }

    /// Counts here from now on, which must be before any hook has run. In shared memory, they outlive the
    /// process, and keep seats unique across the processes of a fork.
    pub fn install(&'static self) {
        COUNTERS.store(ptr::from_ref(self).cast_mut(), Ordering::Relaxed);
    }
}

/// The thread-local variables, which the assembly defines and reads too.
#[repr(C)]
pub struct Local {
    /// Zero, the trampoline frame that this thread is in, or [`UNTRACED`].
    guard: Cell<usize>,
    thread: Cell<Option<&'static Thread>>,
}

const UNTRACED: usize = usize::MAX;

fn with_local<T>(action: impl FnOnce(&Local) -> T) -> T {
    // SAFETY: the variables live as long as the calling thread, and only it uses them.
    action(unsafe { &*arch::local() })
}

/// While this lives, the calling thread's calls run no hooks and are not counted as missed.
pub struct Untraced {
    previous: usize,
    not_send: PhantomData<*const ()>,
}

impl Untraced {
    /// Hides the calling thread from all hooks.
    pub fn begin() -> Self {
        let previous = with_local(|local| local.guard.replace(UNTRACED));
        compiler_fence(Ordering::SeqCst);
        Self { previous, not_send: PhantomData }
    }

    /// Whether the thread was inside the tracer already.
    pub(crate) fn is_nested(&self) -> bool {
        self.previous != 0
    }
}

impl Drop for Untraced {
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        with_local(|local| local.guard.set(self.previous));
    }
}

/// Hides the calling thread from all hooks for good.
pub(crate) fn hide() {
    with_local(|local| local.guard.set(UNTRACED));
    Counters::current().hidden_threads.fetch_add(1, Ordering::Relaxed);
}

/// Which thread a hook runs on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadId {
    /// A small number that no other live thread has. One that starts after another has died takes over its seat.
    pub seat: u32,
    /// The process's id.
    pub pid: u32,
    /// The kernel's id for the thread.
    pub tid: u32,
}

impl ThreadId {
    /// A number below [`LANES`], which is the thread's alone until there are more seats than that.
    #[inline]
    pub fn lane(self) -> u32 {
        self.seat % LANES
    }
}

/// One thread's state. All zeroes is a valid, empty one. Only the atomics are read by other threads.
#[repr(C)]
pub(crate) struct Thread {
    /// Odd while the thread is in a section.
    pub sections: AtomicU64,
    /// The pid and the tid.
    pub owner: AtomicU64,
    /// A forked child gives its seat up, and takes another only if it runs a hook.
    pub is_seated: Cell<bool>,
    pub seat: Cell<u32>,
    pub lane: Cell<u32>,
    /// What [questions](crate::Question) are about.
    pub site: Cell<Option<&'static Site>>,
    pub tag: Cell<u64>,
    errno: Cell<*mut i32>,
    next: Option<&'static Thread>,
    pub shadow: ShadowStack,
    pub unwinder: Unwinder,
    pub buffer: RefCell<(Frames, Fold)>,
}

fn all_threads() -> impl Iterator<Item = &'static Thread> {
    // SAFETY: a state is complete before it is listed, and is never freed.
    std::iter::successors(unsafe { THREADS.load(Ordering::Acquire).as_ref() }, |thread| thread.next)
}

/// Where the threads' states are.
pub(crate) fn memory() -> impl Iterator<Item = Range<usize>> {
    all_threads().map(|thread| ptr::from_ref(thread).addr()).map(|start| start..start + size_of::<Thread>())
}

fn current_owner() -> u64 {
    // SAFETY: neither call has preconditions.
    unsafe { (libc::getpid() as u64) << 32 | libc::gettid() as u64 }
}

impl Thread {
    /// The calling thread's state, if it has run a hook.
    pub fn current() -> Option<&'static Self> {
        with_local(|local| local.thread.get())
    }

    /// Gives the calling thread a state. Fails only when memory has run out.
    #[cold]
    pub fn claim() -> Option<&'static Self> {
        // SAFETY: libc's errno lives as long as the thread.
        let (errno, saved) = unsafe { (libc::__errno_location(), *libc::__errno_location()) };
        let owner = current_owner();
        let thread = Self::inherit(owner).or_else(|| Self::create(owner));
        if let Some(thread) = thread {
            thread.errno.set(errno);
            thread.shadow.reset();
            thread.unwinder.reset();
        }
        with_local(|local| local.thread.set(thread));
        // SAFETY: as above.
        unsafe { *errno = saved };
        thread
    }

    /// Takes over from a thread that has died. Asking the kernel needs no destructor, which libc
    /// would run before the thread's last traced calls.
    fn inherit(owner: u64) -> Option<&'static Self> {
        const PROBES: u32 = 64;
        static CURSOR: AtomicU32 = AtomicU32::new(0);
        let count = THREAD_COUNT.load(Ordering::Relaxed);
        let skip = if count > PROBES { CURSOR.fetch_add(PROBES, Ordering::Relaxed) % count } else { 0 };
        all_threads().skip(skip as usize).take(PROBES as usize).find(|thread| {
            let previous = thread.owner.load(Ordering::Relaxed);
            // A state from before a fork that libc did not see may belong to a live thread under an old id.
            previous >> 32 == owner >> 32
                // SAFETY: signal 0 only asks whether the thread exists.
                && unsafe { libc::syscall(libc::SYS_tgkill, owner >> 32, previous as u32, 0) != 0 && *libc::__errno_location() == libc::ESRCH }
                && thread.owner.compare_exchange(previous, owner, Ordering::Acquire, Ordering::Relaxed).is_ok()
        })
    }

    fn create(owner: u64) -> Option<&'static Self> {
        let thread = map_zeroed::<Self>(1)?.as_ptr();
        // SAFETY: zeroes are a valid state, and nobody else sees it until the exchange succeeds.
        unsafe {
            (*thread).owner = AtomicU64::new(owner);
            THREAD_COUNT.fetch_add(1, Ordering::Relaxed);
            let link = |head: *mut Self| {
                (*thread).next = head.as_ref();
                Some(thread)
            };
            THREADS.fetch_update(Ordering::AcqRel, Ordering::Acquire, link).ok()?;
            Some(&*thread)
        }
    }

    #[inline]
    pub fn id(&self) -> ThreadId {
        let owner = self.owner.load(Ordering::Relaxed);
        ThreadId { seat: self.seat.get(), pid: (owner >> 32) as u32, tid: owner as u32 }
    }

    #[cold]
    fn take_seat(&self) {
        self.seat.set(Counters::current().seats.fetch_add(1, Ordering::Relaxed) as u32);
        self.lane.set(self.id().lane());
        self.is_seated.set(true);
    }

    /// Begins a section. Only the state's own thread may, under the guard.
    #[inline]
    pub fn section(&'static self) -> Section {
        if !self.is_seated.get() {
            self.take_seat();
        }
        self.sections.store(self.sections.load(Ordering::Relaxed) | 1, Ordering::Relaxed);
        // The writer's `membarrier` makes this a full fence when it matters.
        compiler_fence(Ordering::SeqCst);
        // SAFETY: the pointer is this thread's errno.
        Section { thread: self, errno: unsafe { *self.errno.get() } }
    }
}

/// A stretch in which a thread may read tables and run handlers. It puts `errno` back at its end.
pub(crate) struct Section {
    pub thread: &'static Thread,
    errno: i32,
}

impl Drop for Section {
    #[inline]
    fn drop(&mut self) {
        let thread = self.thread;
        // SAFETY: the pointer is this thread's errno.
        unsafe { *thread.errno.get() = self.errno };
        thread.sections.store((thread.sections.load(Ordering::Relaxed) | 1) + 1, Ordering::Release);
    }
}

/// Waits until every section that has begun has ended. Returns false if that cannot be known in time.
pub(crate) fn wait_for_sections() -> bool {
    const PATIENCE: Duration = Duration::from_secs(2);
    let is_odd = |count: u64| count % 2 == 1;
    if !patch::barrier() || Thread::current().is_some_and(|own| is_odd(own.sections.load(Ordering::Relaxed)))
    {
        return false;
    }
    let began = Instant::now();
    all_threads().all(|thread| {
        let seen = thread.sections.load(Ordering::Acquire);
        while is_odd(seen) && thread.sections.load(Ordering::Acquire) == seen {
            if began.elapsed() > PATIENCE {
                return false;
            }
            std::thread::sleep(Duration::from_micros(20));
        }
        true
    })
}

/// In the child of a fork, only the forking thread lives on, and under a new id.
pub(crate) extern "C" fn after_fork() {
    let _untraced = Untraced::begin();
    let (owner, own) = (current_owner(), Thread::current());
    for thread in all_threads() {
        thread.is_seated.set(false);
        if own.is_some_and(|own| ptr::eq(own, thread)) {
            thread.owner.store(owner, Ordering::Relaxed);
            thread.shadow.forget();
        } else {
            // The old tid is no thread of this process, so the state counts as inheritable.
            let tid = thread.owner.load(Ordering::Relaxed) as u32;
            thread.owner.store(owner >> 32 << 32 | u64::from(tid), Ordering::Relaxed);
            thread.sections.store(0, Ordering::Relaxed);
        }
    }
}
