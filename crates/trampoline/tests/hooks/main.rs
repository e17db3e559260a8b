//! Links on functions of this test program, written in assembly so that their first bytes are known.
#![cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]

mod functions;
mod library;
mod links;
mod registers;
mod routines;
mod stacks;
mod threads;
