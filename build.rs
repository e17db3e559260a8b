//! Links the command as a shared object that can also be run.
//!
//! `cargo install` installs one file, and `bpfv trace` has to preload code into its command. An
//! ordinary position-independent executable cannot be preloaded: its thread-local variables would lie
//! on top of the command's. `src/main.rs` adds what this leaves out: the interpreter's name.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-check-cfg=cfg(has_tracer)");
    let is = |key: &str, values: &[&str]| {
        let setting = env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
        setting.split(',').any(|value| values.contains(&value))
    };
    let has_tracer = is("OS", &["linux"]) && is("ENV", &["gnu"]) && is("ARCH", &["x86_64", "aarch64"]);
    if !has_tracer || is("FEATURE", &["crt-static"]) {
        return;
    }
    println!("cargo::rustc-cfg=has_tracer");
    if env::var_os("CARGO_FEATURE_CLI").is_some() {
        link_as_shared_object(is("ARCH", &["x86_64"]));
    }
}

fn link_as_shared_object(is_x86_64: bool) {
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets it"));
    let usual = if is_x86_64 { "/lib64/ld-linux-x86-64.so.2" } else { "/lib/ld-linux-aarch64.so.1" };
    let interpreter = asked_interpreter().unwrap_or_else(|| usual.into());
    // Exporting nothing keeps the command's symbols and ours apart.
    fs::write(out.join("exports.map"), "{ local: *; };").expect("OUT_DIR is writable");
    fs::write(out.join("interpreter"), format!("{interpreter}\0")).expect("OUT_DIR is writable");
    let exports = format!("-Wl,--version-script={}", out.join("exports.map").display());
    for argument in ["-shared", "-l:Scrt1.o", "-Wl,-e,_start", "-Wl,-z,initfirst", "-Wl,-z,defs", &exports] {
        println!("cargo::rustc-link-arg-bins={argument}");
    }
}

/// The dynamic loader that the linker would have named, which some distributions keep elsewhere.
fn asked_interpreter() -> Option<String> {
    let is_native = env::var("HOST") == env::var("TARGET");
    let linker = env::var_os("RUSTC_LINKER").or(is_native.then(|| "cc".into()))?;
    let plan = Command::new(linker).args(["-###", "-x", "c", "/dev/null"]).output().ok()?.stderr;
    let plan = String::from_utf8_lossy(&plan).replace('"', "");
    let words: Vec<_> = plan.split([' ', '\n', '=']).collect();
    words.windows(2).rfind(|pair| pair[0] == "-dynamic-linker").map(|pair| pair[1].to_owned())
}
