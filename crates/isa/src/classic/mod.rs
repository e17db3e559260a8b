//! Classic BPF: packet filters and seccomp filters.
//!
//! A [`Filter`] has passed the kernel's checks. The engines run it after conversion to eBPF.
//!
//! ```
//! use bpfv_isa::classic::{Filter, Link};
//!
//! let ipv4 = Filter::read(b"4,40 0 0 12,21 0 1 2048,6 0 0 262144,6 0 0 0")?;
//! assert_eq!(ipv4.to_string().lines().next(), Some("(000) ldh      [12]"));
//!
//! let frame = [&[0; 12][..], &[0x08, 0x00]].concat();
//! assert_eq!(ipv4.interpret(&frame, 14, Link::default()), 262144);
//! # Ok::<(), bpfv_isa::classic::Error>(())
//! ```

mod convert;
mod error;
mod filter;
mod op;
mod print;
mod read;
mod reference;
pub mod seccomp;

pub use convert::{Converted, Link};
pub use error::{Error, ErrorKind};
pub use filter::Filter;
pub use op::{Ancillary, Op, Register, SockFilter, Source, Value};

/// The most instructions that the kernel takes in a classic filter.
pub const MAX_INSNS: usize = 4096;
/// The number of words in the scratch memory `M[]`.
pub const SCRATCH_WORDS: u32 = 16;
/// The most bytes that a filter's text may have.
pub const MAX_TEXT_LEN: usize = 4 << 20;
