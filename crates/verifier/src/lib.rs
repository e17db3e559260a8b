//! Gives Linux's verdict on a BPF program.

#![forbid(unsafe_code)]
