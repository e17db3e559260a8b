//! Stack traces from inside a hook: one interface, three sources.

mod compiler;
mod depot;
mod fold;
mod plain;
mod recorded;
mod rules;
mod spare;
mod trail;
mod unwind;

pub use depot::{Depot, StackId};
pub use fold::Fold;
pub(crate) use recorded::Gap;
pub(crate) use rules::{forget_module, is_in_constants, is_in_module, is_relocated, remember_modules};
pub(crate) use spare::run_on_stack;
pub(crate) use trail::note_library_change;
pub(crate) use unwind::{Registers, Step, Unwinder};

use crate::Call;

/// How many frames [`Call::with_buffer`] has room for.
pub const BUFFER_FRAMES: usize = 128;

pub(crate) type Frames = [u64; BUFFER_FRAMES];

/// Where a stack trace comes from. Each gives the same frames, as far as it goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The stack of return addresses that `-fsanitize=shadow-call-stack` keeps in x18 on aarch64.
    /// It ends with the caller of the outermost function that was built so.
    ShadowCallStack,
    /// The trampoline's records of the calls that have exit hooks. Frames between those are unwound
    /// once, and kept with the record.
    ShadowStack,
    /// The `.eh_frame` tables. It ends where the stack or the tables do. The frames that a trace shares with
    /// the thread's last one are compared, and not unwound again.
    Unwinder,
}

impl Source {
    /// All of them, the fastest first.
    pub const ALL: [Self; 3] = [Self::ShadowCallStack, Self::ShadowStack, Self::Unwinder];

    /// Its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::ShadowCallStack => "shadow call stack",
            Self::ShadowStack => "shadow stack",
            Self::Unwinder => "unwinder",
        }
    }
}

impl Call<'_> {
    /// Lends `action` room for a trace, which takes no time to clear and mostly none of the stack, and the thread's
    /// last fold if that can be had.
    #[inline]
    pub fn with_buffer<T>(&self, action: impl FnOnce(&mut Frames, Option<&mut Fold>) -> T) -> T {
        #[cold]
        #[inline(never)]
        fn on_stack<T>(action: impl FnOnce(&mut Frames, Option<&mut Fold>) -> T) -> T {
            action(&mut [0; _], None)
        }
        match self.moment.section.thread.buffer.try_borrow_mut().as_deref_mut() {
            Ok((frames, fold)) => action(frames, Some(fold)),
            Err(_) => on_stack(action),
        }
    }

    /// Fills `frames` with the traced function's address and then the return addresses, innermost first,
    /// from the first source that can answer. Returns how many there are, and which source that was.
    #[inline]
    pub fn stack(&self, frames: &mut [u64]) -> (usize, Source) {
        let answer = |source| Some((self.stack_from(source, frames)?, source));
        Source::ALL.into_iter().find_map(answer).unwrap_or((0, Source::Unwinder))
    }

    /// As [`stack`](Self::stack), from one source; `None` if that source cannot answer here.
    #[inline]
    pub fn stack_from(&self, source: Source, frames: &mut [u64]) -> Option<usize> {
        let Some((first, callers)) = frames.split_first_mut() else { return Some(0) };
        *first = self.function() as u64;
        let count = match source {
            // Only the unwind tables know what a frame is like in the middle of its function.
            Source::ShadowCallStack | Source::ShadowStack if self.moment.site.is_inner => return None,
            Source::ShadowCallStack => compiler::trace(self, callers)?,
            Source::ShadowStack => recorded::trace(&self.moment, callers)?,
            Source::Unwinder => unwind::trace(&self.moment, callers),
        };
        Some(count + 1)
    }
}
