//! The checks that use the oldest supported Rust, and other targets than this machine.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::host::{self, AARCH64, AARCH64_RUNNER, MACOS, WASM};

pub fn oldest_rust() -> Result<()> {
    let sh = host::cross_shell()?;
    cmd!(sh, "cargo check --locked -p bpfv").run()?;
    cmd!(sh, "cargo check --locked -p bpfv --target {MACOS}").run()?;
    Ok(cmd!(sh, "cargo check --locked -p bpfv --target {WASM} --no-default-features").run()?)
}

pub fn aarch64_engines() -> Result<()> {
    let sh = host::cross_shell()?;
    sh.set_var("BPFV_CASES", host::setting("BPFV_CASES", 200)?.to_string());
    Ok(cmd!(sh, "cargo test --locked --target {AARCH64} --tests -p bpfv-engine-tests -p bpfv-jit").run()?)
}

pub fn aarch64_tracer() -> Result<()> {
    host::need_packages(&["g++-aarch64-linux-gnu", "clang-19"])?;
    let sh = host::cross_shell()?;
    sh.set_var("BPFV_TRACE_QEMU", AARCH64_RUNNER);
    cmd!(sh, "cargo clippy --locked --target {AARCH64} --workspace --all-targets -- -D warnings").run()?;
    cmd!(
        sh,
        "cargo test --locked --target {AARCH64} -p bpfv -p bpfv-trampoline --lib --test hooks --test trace"
    )
    .run()?;
    aarch64_tracer_in_guest(&sh)
}

/// The tests that need a real kernel, for `ptrace` and `exec`. The others have compiled their programs.
fn aarch64_tracer_in_guest(sh: &Shell) -> Result<()> {
    let Some(shared) = host::reference_material()? else { return Ok(()) };
    let built = cmd!(
        sh,
        "cargo test --locked --target {AARCH64} -p bpfv -p bpfv-trampoline --test trace --no-run --message-format json"
    );
    let built = built.read()?;
    let executable = |name: &str| {
        let messages = built.lines().filter_map(|line| serde_json::from_str::<serde_json::Value>(line).ok());
        let mut named = messages.filter(|message| message["target"]["name"] == name);
        named
            .find_map(|message| Some(message["executable"].as_str()?.to_owned()))
            .context("cargo names no executable")
    };
    let (tests, bpfv, root) = (executable("trace")?, executable("bpfv")?, host::root());
    let scratch = host::cross_target_dir().join(AARCH64).join("tmp/trace-aarch64");
    let filters = [
        "running::",
        "following::each_way",
        "following::a_daemon",
        "lost::each_block",
        "points::",
        "counts::",
    ];
    cmd!(sh, "{shared}/kernel/vm 6.12-arm64 sh {root}/xtask/guest/trace-aarch64")
        .args([tests.as_ref(), bpfv.as_ref(), scratch.as_path(), &root.join("tests/trace")])
        .args(filters)
        .run()?;
    Ok(())
}
