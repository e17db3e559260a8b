//! What one function's code shows.

use std::ops::Range;

use super::listing::Regs;
use super::value::Value;

/// Where a call or a jump out of a function leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Destination {
    Code(usize),
    /// To the address that is stored here, or that the loader will store.
    Slot(usize),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Way {
    Call,
    Jump,
    /// Past its last instruction. Compilers let code that cannot be reached end so too.
    RunOn,
}

/// A call, or a jump out of a function. Offsets are from the stack pointer that the function was entered with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Transfer {
    pub to: Destination,
    pub way: Way,
    /// The stack pointer on arrival, if it is known.
    pub depth: Option<i32>,
    pub return_slot: Option<i32>,
}

/// A pointer that is passed to another function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Passed {
    pub value: Value,
    pub to: Destination,
    pub position: u8,
    /// The end of the code that it points to, if a later argument may be that or its length.
    pub end: Option<usize>,
}

/// How a function treats the stack and its return address.
#[derive(Debug, Default)]
pub(super) struct Conduct {
    pub has_unwind_entry: bool,
    /// Whether that entry says that it begins in a frame, and not as a call leaves the stack.
    pub begins_in_frame: bool,
    /// Whether the entry follows its frame, and does not merely exist.
    pub is_described: bool,
    pub uses_return_address: bool,
    /// Whether it leaves with a stack pointer that comes from elsewhere, or that cannot be followed.
    pub loses_stack: bool,
    /// Whether it adds one amount to both its stack pointer and its frame pointer, to go on in a copy of a stack.
    pub shifts_frame: bool,
    /// The highest stack pointer that it returns with, less the return address.
    pub returns_at: Option<i32>,
    /// The words from its first stack pointer upwards that it reads or writes, a bit for each.
    pub words_above: u64,
    pub writes_below_stack: bool,
    /// Whether it reads something below the stack pointer that it has not put there.
    pub inherits_below_stack: bool,
    /// Whether it reads below the stack pointer after a call.
    pub keeps_below_stack: bool,
    /// The callee-saved registers that it uses, those of them that it changes, and those that it saves. Once it
    /// has saved all, uses are no longer noted.
    pub used: Regs,
    pub changed: Regs,
    pub saved: Regs,
    pub calls_unknown: bool,
    pub jumps_to_unknown: bool,
    pub makes_clone_call: bool,
    pub transfers: Vec<Transfer>,
}

/// What a function does with pointers that may be to code.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Pointers {
    /// Those that it reads or writes through.
    pub accessed: Vec<Value>,
    pub passed: Vec<Passed>,
    /// Addresses of code that it stores in a variable: the variable, and the address.
    pub stored: Vec<(usize, usize)>,
    /// Addresses of code that it works out.
    pub taken: Vec<usize>,
    /// Stretches of code whose ends it relates to one another.
    pub spans: Vec<Range<usize>>,
}

#[derive(Debug, Default)]
pub(super) struct Summary {
    pub conduct: Conduct,
    pub pointers: Pointers,
}

impl Transfer {
    pub fn runs_on_with_frame(&self) -> bool {
        self.way == Way::RunOn && self.depth < Some(0)
    }
}

impl Conduct {
    /// Whether its unwind entry shows that it is a whole function.
    pub fn is_described_whole(&self) -> bool {
        self.is_described && !self.begins_in_frame
    }

    /// Whether it may return to its caller, or have other code do so.
    pub fn may_return(&self) -> bool {
        self.returns_at.is_some()
            || self.jumps_to_unknown
            || self.transfers.iter().any(|it| it.way != Way::Call)
    }
}
