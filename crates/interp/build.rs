//! Turns threaded dispatch on where the compiler makes a jump of a call in tail position.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-check-cfg=cfg(threaded)");
    let optimised = var("OPT_LEVEL").is_ok_and(|level| ["2", "3", "s"].contains(&level.as_str()));
    let known_target =
        var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| ["x86_64", "aarch64"].contains(&arch.as_str()));
    if optimised && known_target {
        println!("cargo::rustc-cfg=threaded");
    }
}
