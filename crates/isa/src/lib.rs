//! BPF instructions: decoding, assembling and printing.
//!
//! [`Insn`] is one eight-byte slot, exactly as the kernel receives it, and may hold anything.
//! [`Op`] is a well-formed instruction; it takes one slot, or two for a 64-bit immediate.

#![forbid(unsafe_code)]

mod decode;
mod encode;
mod insn;
mod op;
pub mod opcode;

pub use decode::{DecodeError, decode_all};
pub use encode::encode_all;
pub use insn::{Insn, InsnIdx};
pub use op::{AluOp, AtomicOp, ByteOrder, Callee, Cond, Imm64, Op, Operand, Reg, Size, Width};
