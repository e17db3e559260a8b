//! Why a classic filter is refused, and where.

use std::fmt;

use super::{Ancillary, MAX_INSNS, MAX_TEXT_LEN, SCRATCH_WORDS};

/// A filter that cannot be read, fails the kernel's checks or cannot be run here.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// The line of the text, counting from 1.
    pub line: Option<usize>,
    /// The instruction, counting from 0 as `tcpdump -d` does.
    pub insn: Option<usize>,
    /// What is wrong.
    pub kind: ErrorKind,
}

/// What is wrong with a filter.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum ErrorKind {
    #[error("{0}")]
    Syntax(String),
    #[error("the filter is larger than {MAX_TEXT_LEN} bytes")]
    TooLarge,
    #[error("the filter has no instructions")]
    Empty,
    #[error("the filter has more than the {MAX_INSNS} instructions that the kernel allows")]
    TooLong,
    #[error("unknown opcode {0:#04x}")]
    UnknownOpcode(u16),
    #[error("unknown ancillary field at offset {0}")]
    UnknownAncillary(i32),
    #[error("division by zero")]
    DivisionByZero,
    #[error("a shift by {0} is more than 31")]
    OversizedShift(u32),
    #[error("there is no M[{0}]: the scratch memory has {SCRATCH_WORDS} words")]
    NoSuchScratch(u32),
    #[error("M[{0}] can be read before it is written")]
    UnwrittenScratch(u32),
    #[error("the jump leaves the filter")]
    JumpOutside,
    #[error("the last instruction is not a return")]
    NoReturn,
    #[error("seccomp does not allow `{0}`")]
    NotInSeccomp(String),
    #[error("seccomp allows only aligned loads from the 64 bytes of seccomp_data, not one at offset {0}")]
    OutsideSeccompData(i32),
    #[error("unsupported: the ancillary field `{}` needs a live socket buffer", .0.name())]
    Unavailable(Ancillary),
}

impl ErrorKind {
    pub(super) fn on_line(self, line: usize) -> Error {
        Error { line: Some(line), insn: None, kind: self }
    }
}

impl From<ErrorKind> for Error {
    fn from(kind: ErrorKind) -> Self {
        Self { line: None, insn: None, kind }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.line, self.insn) {
            (Some(line), Some(insn)) => write!(f, "line {line}, instruction {insn}: ")?,
            (Some(line), None) => write!(f, "line {line}: ")?,
            (None, Some(insn)) => write!(f, "instruction {insn}: ")?,
            (None, None) => {}
        }
        self.kind.fmt(f)
    }
}

impl std::error::Error for Error {}
