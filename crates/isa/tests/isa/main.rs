//! Tests of the instruction set crate.

mod assembler;
mod printer;
mod round_trip;
