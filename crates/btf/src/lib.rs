//! The BPF Type Format: reading, writing and CO-RE.

#![forbid(unsafe_code)]
