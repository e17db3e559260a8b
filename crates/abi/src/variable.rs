//! A variable of the source, and where the compiler keeps it.

use bpfv_isa::Reg;

/// A local variable or a parameter, at one instruction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    /// Its name in the source.
    pub name: String,
    /// Where it is kept.
    pub home: Home,
    /// The file that declares it.
    pub file: String,
    /// The line that declares it, from 1; 0 if the compiler gave none.
    pub line: u32,
}

/// Where a variable's value is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// It is a register plus this constant, which is usually zero.
    Register(Reg, i64),
    /// It is on the function's stack.
    Stack {
        /// Its offset from the frame pointer.
        off: i32,
        /// Its size in bytes; 0 if that is not known.
        size: u32,
    },
}
