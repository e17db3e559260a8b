//! Handlers that are plain machine code, which the trampoline runs without leaving its assembly.
//!
//! Compiled Rust may use any vector register, and saving them all is most of what a hook costs. When
//! every hook on a function has a [`Routine`], its site gets a [`Shortcut`]. The assembly follows that
//! for an ordinary call, and leaves all else to `dispatch`: a new thread, a tail call, a jump.

use std::collections::HashSet;
use std::sync::Arc;

use crate::site::{Hook, Table};
use crate::{Kind, MAX_STACK_WORDS, arch};

/// How many arguments a routine can be given.
pub const ROUTINE_ARGUMENTS: usize = 6;
/// The length of a routine's context in words: room for the result after any number of arguments.
pub(crate) const CONTEXT_WORDS: usize = MAX_STACK_WORDS + 1;

/// Machine code that does what a handler does on one function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(C)]
pub struct Routine {
    pub(crate) code: usize,
    pub(crate) has_context: bool,
    pub(crate) result_word: u8,
    pub(crate) result_mask: u64,
    pub(crate) argument_masks: [u64; ROUTINE_ARGUMENTS],
}

impl Routine {
    /// The C function at `code`. Its first argument points to its context, and its sixth to the
    /// thread's [lane](crate::ThreadId::lane), a `u32`. The stack may not be aligned.
    ///
    /// # Safety
    /// The function is safe to call so on any thread, for as long as the handler that offers it lives.
    /// It returns, calls no traced function, and touches no vector register and not `errno`.
    pub unsafe fn new(code: usize) -> Self {
        // Until a result is asked for, it goes to a word that no argument has.
        let result_word = ROUTINE_ARGUMENTS as u8;
        Self { code, has_context: false, result_word, result_mask: 0, argument_masks: Default::default() }
    }

    /// Begins the context with these bits of the first general registers, as they were on entry.
    /// The target must be [reading](crate::Target::reading) them.
    #[must_use]
    pub fn with_arguments(self, masks: [u64; ROUTINE_ARGUMENTS]) -> Self {
        Self { has_context: true, argument_masks: masks, ..self }
    }

    /// Puts these bits of the result in one word of the context, unless it is too far. On entry they are zero.
    pub fn with_result(self, word: usize, mask: u64) -> Option<Self> {
        let routine = Self { has_context: true, result_word: word as u8, result_mask: mask, ..self };
        (word < CONTEXT_WORDS).then_some(routine)
    }
}

/// One hook in a list.
#[derive(PartialEq, Eq, Hash)]
#[repr(C)]
pub(crate) struct Step {
    pub next: Option<Box<Step>>,
    pub link: u64,
    pub routine: Routine,
}

/// A table's hooks as routines. It names no function, so that all functions with the same hooks
/// share one, which stays in the cache.
#[derive(PartialEq, Eq, Hash)]
#[repr(C)]
pub(crate) struct Shortcut {
    pub on_entry: Option<Box<Step>>,
    pub on_exit: Option<Box<Step>>,
    pub newest_link: u64,
    pub keeps_arguments: bool,
}

impl Shortcut {
    fn of(table: &Table) -> Option<Self> {
        if !arch::HAS_SHORTCUTS || table.hooks().any(|hook| !matches!(hook.kind, Kind::Entry | Kind::Exit)) {
            return None;
        }
        let prepend = |next, hook: &Hook| {
            let mut routine = hook.handler.routine(hook.cookie)?;
            if hook.kind == Kind::Entry {
                routine.result_mask = 0;
            }
            Some(Some(Box::new(Step { next, link: hook.link, routine })))
        };
        let steps = |kind| table.of_kind(kind).iter().rev().try_fold(None, prepend);
        Some(Self {
            on_entry: steps(Kind::Entry)?,
            on_exit: steps(Kind::Exit)?,
            newest_link: table.newest_link,
            keeps_arguments: table.kept.general,
        })
    }
}

/// The different shortcuts among the tables of one change.
#[derive(Default)]
pub(crate) struct Shortcuts(HashSet<Arc<Shortcut>>);

impl Shortcuts {
    /// The shortcut for `table`, if all of its hooks have routines.
    pub fn of(&mut self, table: &Table) -> Option<Arc<Shortcut>> {
        let shortcut = Shortcut::of(table)?;
        self.0.get(&shortcut).cloned().or_else(|| {
            let new = Arc::new(shortcut);
            self.0.insert(Arc::clone(&new));
            Some(new)
        })
    }
}
