//! BPF instructions: decoding, assembling and printing.

#![forbid(unsafe_code)]
