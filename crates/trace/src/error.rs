//! Why tracing cannot begin.

use serde::{Deserialize, Serialize};

/// Why tracing cannot begin. Nothing is attached then.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Error {
    /// A pattern is malformed, or no function that can be traced matches it.
    #[error("{0}")]
    Selection(String),
    /// The object cannot be read, linked or run.
    #[error("{0}")]
    Object(String),
    /// The verifier rejects a program. This is its explanation.
    #[error("{0}")]
    Rejected(String),
    /// A function differs from the one that the program was verified against, in what the program reads.
    #[error("{0}")]
    Mismatch(String),
    /// The command is not one that can be traced.
    #[error("{0}")]
    Command(String),
    /// The system refuses memory, a patch or a new process.
    #[error("{0}")]
    System(String),
}

impl Error {
    pub(crate) fn object(cause: impl std::fmt::Display) -> Self {
        Self::Object(cause.to_string())
    }

    pub(crate) fn system(cause: impl std::fmt::Display) -> Self {
        Self::System(cause.to_string())
    }
}
