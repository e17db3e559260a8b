//! The most that the loader takes. Anything larger is refused before the work is done.

use crate::Error;

/// The size of an object file, in bytes.
pub const FILE_SIZE: usize = 128 << 20;
/// The functions in one object, programs included.
pub const FUNCTIONS: usize = 65_536;
/// The programs in one object.
pub const PROGRAMS: usize = 8_192;
/// The maps in one object, sections of global variables included.
pub const MAPS: usize = 4_096;
/// The kernel symbols and configuration options that one object declares.
pub const EXTERNS: usize = 8_192;
/// The instructions of one linked program. The kernel itself stops at 1,000,000.
pub const INSNS: usize = 2_000_000;
/// The length of a symbol's or section's name, in bytes.
pub const NAME_LEN: usize = 4_096;
/// How deep CO-RE follows types into one another.
pub const TYPE_NESTING: usize = 64;

pub(crate) fn check(what: &'static str, count: usize, limit: usize) -> Result<(), Error> {
    if count > limit { Err(Error::Limit { what, limit }) } else { Ok(()) }
}
