//! Why bytes are not BTF.

use crate::TypeId;

/// Why bytes could not be read as BTF.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The bytes do not start with BTF's magic number.
    #[error("not BTF: the magic number is missing")]
    NotBtf,
    /// The types are for a big-endian machine.
    #[error("big-endian BTF is not supported")]
    BigEndian,
    /// The header contradicts itself or the length of the data.
    #[error("malformed BTF: {0}")]
    Header(&'static str),
    /// One type is malformed.
    #[error("malformed BTF: type {id} {problem}")]
    Type {
        /// The type.
        id: TypeId,
        /// What is wrong with it.
        problem: &'static str,
    },
}
