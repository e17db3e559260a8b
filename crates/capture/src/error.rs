//! What can be wrong with a capture, and where.

use std::{fmt, io};

/// Why a capture cannot be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The source failed.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// The input does not start as a capture does.
    #[error("not a pcap or pcapng capture: {0}")]
    NotACapture(&'static str),
    /// A record contradicts the format.
    #[error("{at}: {cause}")]
    Malformed {
        /// The record.
        at: Position,
        /// What is wrong with it.
        cause: String,
    },
}

/// A record's place in a capture.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Position {
    /// How many whole packets precede it.
    pub packets_before: u64,
    /// The offset of its first byte.
    pub offset: u64,
    /// Whether the record is itself a packet.
    pub is_packet: bool,
}

impl fmt::Display for Position {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = if self.is_packet { "packet" } else { "the block before packet" };
        write!(f, "{kind} {} (at byte {})", self.packets_before + 1, self.offset)
    }
}

/// The capture ends in the middle of a record, as it does when its writer was killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Truncation(pub Position);

impl fmt::Display for Truncation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the capture is truncated: it is cut off in {}, which is ignored", self.0)
    }
}
