//! What a loader hands the kernel: programs, maps and their types.

#![forbid(unsafe_code)]
