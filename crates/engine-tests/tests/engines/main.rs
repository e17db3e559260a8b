//! The runtime's behaviour, on every engine.

mod bytecode;
mod filter;
