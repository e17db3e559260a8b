//! The most that the loader takes. Anything larger is refused before the work is done.

use crate::Error;

/// The size of an object file, in bytes.
pub const FILE_SIZE: usize = 128 << 20;
/// The symbols in one object.
pub const SYMBOLS: usize = 1 << 20;
/// The bytes of all those symbols' names.
pub const SYMBOL_NAMES: usize = 64 << 20;
/// The attributes of one map.
pub const MAP_ATTRIBUTES: usize = 64;
/// The CO-RE relocations of one linked program.
pub const CO_RE_RELOCATIONS: usize = 65_536;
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
