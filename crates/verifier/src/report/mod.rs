//! What a verification tells besides its verdict. None of it is on the hot path.

pub mod explain;
mod log;
mod observer;
mod precision;
pub mod profile;
mod ranges;
mod state;
mod trace;
mod value;

pub(crate) use log::Log;
pub use log::LogLevel;
pub(crate) use observer::Observer;
pub use ranges::UnprunedRanges;
