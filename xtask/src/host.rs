//! What the tasks need of this machine: folders, Debian's packages, builds and a second toolchain.

use std::env;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, ensure};
use xshell::{Shell, cmd};

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("xtask is inside the repository")
}

/// A shell at the root, in which a test that lacks a tool fails and does not skip itself.
pub fn shell() -> Result<Shell> {
    let sh = Shell::new()?;
    sh.change_dir(root());
    sh.set_var("BPFV_REQUIRE_TOOLS", "1");
    // Debug information only slows these builds down.
    sh.set_var("CARGO_PROFILE_DEV_DEBUG", "0");
    Ok(sh)
}

pub fn target_dir() -> PathBuf {
    root().join(env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
}

/// That of [`cross_shell`], so that the two compilers do not rebuild each other's work.
pub fn cross_target_dir() -> PathBuf {
    target_dir().join("cross")
}

/// A folder that outlives the checkout.
pub fn cache_dir(name: &str) -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME").map(PathBuf::from);
    Ok(base.or_else(|| Some(env::home_dir()?.join(".cache"))).context("there is no home folder")?.join(name))
}

/// The value of an environment variable, or `default` if it is not set.
pub fn setting<T: FromStr>(name: &str, default: T) -> Result<T> {
    env::var(name).map_or(Ok(default), |text| text.parse().map_err(|_| anyhow!("{name} cannot be '{text}'")))
}

/// The folder with the corpus and the reference workloads, which are not part of the repository.
/// Without it a check is skipped aloud, except in CI.
pub fn reference_material() -> Result<Option<PathBuf>> {
    let folder = root().join(setting("BPFV_SHARED", PathBuf::from("../shared"))?);
    if folder.is_dir() {
        return Ok(Some(folder));
    }
    let missing = format!("there is no reference material in {}; BPFV_SHARED says where", folder.display());
    ensure!(env::var_os("CI").is_none(), "{missing}");
    println!("skipped: {missing}");
    Ok(None)
}

/// The optimised command, built now unless `BPFV` names another.
pub fn bpfv() -> Result<PathBuf> {
    if let Some(path) = env::var_os("BPFV") {
        return Ok(std::path::absolute(path)?);
    }
    let sh = shell()?;
    cmd!(sh, "cargo build --release --locked -p bpfv").run()?;
    Ok(target_dir().join("release/bpfv"))
}

/// Installs those of Debian's packages that are missing.
pub fn need_packages(packages: &[&str]) -> Result<()> {
    let sh = Shell::new()?;
    let is_installed = |package: &&str| {
        let status = cmd!(sh, "dpkg-query -W -f '${Status}' {package}").ignore_stderr().read();
        status.is_ok_and(|status| status.contains("ok installed"))
    };
    let missing: Vec<&str> = packages.iter().copied().filter(|package| !is_installed(package)).collect();
    if missing.is_empty() {
        return Ok(());
    }
    let sudo = (cmd!(sh, "id -u").read()? != "0").then_some("sudo");
    let apt = |arguments: &[&str]| {
        cmd!(sh, "env {sudo...} env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=600")
            .args(arguments)
            .ignore_stdout()
            .run()
    };
    apt(&["update"])
        .and_then(|()| apt(&[&["install", "-y", "--no-install-recommends"], &*missing].concat()))
        .with_context(|| format!("installing Debian's {}", missing.join(", ")))
}

pub fn host_triple(sh: &Shell) -> Result<String> {
    Ok(cmd!(sh, "rustc --print host-tuple").read()?)
}

pub const AARCH64: &str = "aarch64-unknown-linux-gnu";
pub const MACOS: &str = "aarch64-apple-darwin";
pub const WASM: &str = "wasm32-unknown-unknown";
pub const AARCH64_RUNNER: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";

/// A shell whose `cargo` is the oldest supported Rust. It can test for [`AARCH64`] under QEMU, and check
/// for [`MACOS`] and [`WASM`].
pub fn cross_shell() -> Result<Shell> {
    need_packages(&["qemu-user", "gcc-aarch64-linux-gnu", "libc6-dev-arm64-cross"])?;
    let (sh, version) = (shell()?, concat!(env!("CARGO_PKG_RUST_VERSION"), ".0"));
    if cmd!(sh, "micromamba --version").read().is_ok() {
        let toolchain = cache_dir("bpfv-ci")?.join(format!("rust-{version}"));
        if !toolchain.join("complete").exists() {
            sh.remove_path(&toolchain)?;
            let libraries =
                [&host_triple(&sh)?, AARCH64, MACOS, WASM].map(|it| format!("rust-std-{it}={version}"));
            cmd!(sh, "micromamba create -q -y -p {toolchain} -c conda-forge --no-deps rust={version} {libraries...}")
                .run()?;
            sh.write_file(toolchain.join("complete"), "")?;
        }
        sh.set_var("PATH", path_after(&toolchain.join("bin"))?);
        // These lead back to the toolchain that built this program.
        sh.set_var("LD_LIBRARY_PATH", toolchain.join("lib"));
        sh.set_var("CARGO", toolchain.join("bin/cargo"));
    } else {
        let targets = [AARCH64, MACOS, WASM].join(",");
        cmd!(
            sh,
            "rustup toolchain install {version} --profile minimal --component clippy --target {targets}"
        )
        .run()?;
        sh.set_var("RUSTUP_TOOLCHAIN", version);
    }
    sh.set_var("CARGO_TARGET_DIR", cross_target_dir());
    sh.set_var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
    sh.set_var("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", AARCH64_RUNNER);
    Ok(sh)
}

/// `PATH` with one more folder at its start.
pub fn path_after(first: &Path) -> Result<std::ffi::OsString> {
    let usual = env::var_os("PATH").unwrap_or_default();
    Ok(env::join_paths([first.to_owned()].into_iter().chain(env::split_paths(&usual)))?)
}

/// The repository's files, with those that are new and not ignored.
pub fn source_files(sh: &Shell) -> Result<Vec<PathBuf>> {
    let root = root();
    let names = cmd!(sh, "git -C {root} ls-files -z --cached --others --exclude-standard").read()?;
    Ok(names.split('\0').map(PathBuf::from).filter(|name| root.join(name).is_file()).collect())
}
