//! Names the condition under which there is a back end.

use std::env;

fn main() {
    println!("cargo::rustc-check-cfg=cfg(has_backend)");
    println!("cargo::rerun-if-changed=build.rs");
    let is = |key, values: &[&str]| env::var(key).is_ok_and(|value| values.contains(&value.as_str()));
    if env::var_os("CARGO_CFG_UNIX").is_some()
        && is("CARGO_CFG_TARGET_ARCH", &["x86_64", "aarch64"])
        && is("CARGO_CFG_TARGET_ENDIAN", &["little"])
    {
        println!("cargo::rustc-cfg=has_backend");
    }
}
