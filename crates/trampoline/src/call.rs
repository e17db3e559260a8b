//! What a handler is, and what it can learn about the call that it runs for.

use crate::ThreadId;
use crate::arch::{self, FLOAT_ARGUMENTS, Frame, GENERAL_ARGUMENTS, KERNEL_REGISTERS, Vectors};
use crate::record::{Record, RecordRef};
use crate::site::{Hook, Site};
use crate::thread::Section;

/// How many words of stack arguments a handler can read.
pub const MAX_STACK_WORDS: usize = 12;

/// What runs when a traced function is called.
///
/// A handler runs wherever the function does: perhaps in a signal handler, or inside `malloc`. Traced
/// functions that it calls run without hooks. If it panics, the process aborts.
pub trait Handler: Send + Sync + 'static {
    /// Runs the hook. Only a [`Kind::ModifyReturn`](crate::Kind) link uses the result.
    fn call(&self, call: &Call<'_>) -> u64;

    /// Tells a span that its innermost call was left without a return: by an exception, `longjmp` or a switch of stacks.
    fn suspend(&self, _thread: ThreadId, _cookie: u64) {}

    /// Tells a span that the thread is in a suspended call again. Outer calls are resumed first.
    fn resume(&self, _thread: ThreadId, _cookie: u64) {}
}

impl<F: Fn(&Call<'_>) -> u64 + Send + Sync + 'static> Handler for F {
    fn call(&self, call: &Call<'_>) -> u64 {
        self(call)
    }
}

/// Where the calling convention puts eight bytes of an argument or a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Location {
    /// The n-th of the general registers that carry them.
    General(u8),
    /// The low half of the n-th vector register.
    Float(u8),
    /// The n-th word of the stack arguments.
    Stack(u8),
}

/// The arguments as they were on entry, kept for exit hooks.
#[derive(Clone, Copy)]
pub(crate) struct Arguments {
    general: [u64; GENERAL_ARGUMENTS],
    float: [u64; FLOAT_ARGUMENTS],
    stack: [u64; MAX_STACK_WORDS],
}

/// The state of a call that all of its hooks share.
pub(crate) struct Moment<'a> {
    pub section: &'a Section,
    pub frame: &'a Frame,
    pub vectors: &'a Vectors,
    pub site: &'static Site,
    /// The call's own record, once its body has run.
    pub record: RecordRef,
    pub returning: bool,
}

impl Moment<'_> {
    #[inline]
    pub fn run(&self, hook: &Hook) -> u64 {
        hook.handler.call(&Call { moment: self, hook })
    }

    /// The innermost recorded call around this one.
    #[inline]
    pub fn below(&self) -> RecordRef {
        self.record.map_or_else(|| self.section.thread.shadow.below(self.section, self.frame), Record::parent)
    }

    #[inline]
    fn stack_word(&self, index: usize) -> u64 {
        // SAFETY: callers stay below a target's `stack_words`, which its maker vouched for.
        unsafe { (self.frame.caller_stack() as *const u64).add(index).read() }
    }

    pub fn keep_arguments(&self, record: &Record, stack_words: u8) {
        record.arguments.set(Arguments {
            general: self.frame.arguments,
            float: std::array::from_fn(|n| self.vectors.low(n)),
            stack: std::array::from_fn(|n| if n < stack_words.into() { self.stack_word(n) } else { 0 }),
        });
    }
}

/// One call of a traced function, as one hook sees it.
pub struct Call<'a> {
    pub(crate) moment: &'a Moment<'a>,
    hook: &'a Hook,
}

impl Call<'_> {
    /// The function's entry.
    #[inline]
    pub fn function(&self) -> usize {
        self.moment.site.extent.start
    }

    /// What the link was given for this function.
    #[inline]
    pub fn cookie(&self) -> u64 {
        self.hook.cookie
    }

    /// Whether the function is returning rather than being entered.
    #[inline]
    pub fn is_return(&self) -> bool {
        self.moment.returning
    }

    /// The thread that made the call.
    #[inline]
    pub fn thread(&self) -> ThreadId {
        self.moment.section.thread.id()
    }

    /// Where the function will return to in the program.
    pub fn return_address(&self) -> usize {
        let frame = self.moment.frame;
        match frame.return_address == arch::exit_point() {
            // SAFETY: this frame returns to the exit point.
            true => unsafe { Record::at(frame.keep) }.caller_address.get(),
            false => frame.return_address,
        }
    }

    /// The function of the innermost call around this one that has an exit hook or a span.
    #[inline]
    pub fn enclosing_function(&self) -> Option<usize> {
        Some(self.moment.below()?.site.get()?.extent.start)
    }

    /// Whether the caller named this function in its instruction, as a library does for its own
    /// private calls, rather than go through a pointer or the linker's table.
    #[inline]
    pub fn is_direct(&self) -> bool {
        // SAFETY: a return address follows a call, in code that is mapped.
        unsafe { arch::called_before(self.return_address()) == Some(self.function()) }
    }

    /// Where the stack arguments begin.
    #[inline]
    pub fn stack_arguments(&self) -> usize {
        self.moment.frame.caller_stack()
    }

    /// Part of an argument, as it was on entry; zero for a location that does not exist or was not asked for.
    /// A span cannot read arguments on return.
    #[inline]
    pub fn argument(&self, location: Location) -> u64 {
        let moment = self.moment;
        // SAFETY: only this thread writes a live record's arguments, and not while a handler runs.
        let kept = moment.record.map(|record| unsafe { &*record.arguments.as_ptr() });
        match (location, kept) {
            (Location::General(n), _) => {
                *kept.map_or(&moment.frame.arguments, |kept| &kept.general).get(usize::from(n)).unwrap_or(&0)
            }
            (Location::Float(n), _) if usize::from(n) >= FLOAT_ARGUMENTS => 0,
            (Location::Float(n), Some(kept)) => kept.float[usize::from(n)],
            (Location::Float(n), None) => moment.vectors.low(n.into()),
            (Location::Stack(n), _) if n >= self.hook.stack_words => 0,
            (Location::Stack(n), Some(kept)) => kept.stack[usize::from(n)],
            (Location::Stack(n), None) => moment.stack_word(n.into()),
        }
    }

    /// Part of the result; zero before the function returns.
    #[inline]
    pub fn result(&self, location: Location) -> u64 {
        match location {
            Location::General(n @ 0..2) if self.is_return() => self.moment.frame.result()[usize::from(n)],
            Location::Float(n @ 0..4) if self.is_return() => self.moment.vectors.low(n.into()),
            _ => 0,
        }
    }

    /// The registers as the kernel would show them to a uprobe or a uretprobe.
    pub fn kernel_registers(&self) -> [u64; KERNEL_REGISTERS] {
        let ip = if self.is_return() { self.return_address() } else { self.function() };
        self.moment.frame.kernel_registers(ip, self.is_return())
    }
}
