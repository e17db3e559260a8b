//! Tests of the instruction set crate.

mod assembler;
mod classic;
mod printer;
mod round_trip;
