//! Gets bpfv as a user does: by the README's command, from its packages, and from a git URL.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use xshell::{Shell, cmd};

use super::installed;
use crate::host;

/// What crates.io takes.
const LARGEST_PACKAGE: u64 = 10_000_000;

#[derive(clap::Args)]
pub struct Args {
    /// Cargo's profile for the copies
    #[arg(long, default_value = "dev")]
    profile: String,
}

pub fn readme() -> Result<()> {
    let sh = host::shell()?;
    let readme = sh.read_file("README.md")?;
    let command =
        readme.lines().find(|line| line.starts_with("cargo run")).context("it has no `cargo run`")?;
    Ok(cmd!(sh, "sh -c {command}").run()?)
}

pub fn run(Args { profile }: &Args) -> Result<()> {
    let (sh, packages) = (host::shell()?, host::target_dir().join("package"));
    sh.set_var("CARGO_TARGET_DIR", host::target_dir());
    sh.remove_path(&packages)?;
    let unpublished = unpublished(&sh)?.into_iter().map(|name| format!("--exclude={name}"));
    cmd!(sh, "cargo package --quiet --workspace {unpublished...} --locked --no-verify --allow-dirty")
        .run()?;

    let work = sh.create_temp_dir()?;
    let work = work.path();
    sh.change_dir(work);
    installed::write_inputs(&sh)?;
    let bpfv = work.join("installed/bin/bpfv");
    let install = || cmd!(sh, "cargo install --quiet --force --profile {profile} --root installed");

    install().args(["--path", "bpfv"]).args(unpack(&sh, &packages)?).run()?;
    installed::use_every_command(&sh, &bpfv)?;

    for name in host::source_files(&sh)? {
        let copy = Path::new("repository").join(&name);
        sh.create_dir(copy.parent().unwrap_or(work))?;
        sh.copy_file(host::root().join(name), copy)?;
    }
    for step in ["init -q", "add -A", "-c user.name=ci -c user.email=ci@localhost commit -qm snapshot"] {
        cmd!(sh, "git -C repository").args(step.split(' ')).run()?;
    }
    install().args(["--locked", "--git", &format!("file://{}/repository", work.display()), "bpfv"]).run()?;
    installed::use_every_command(&sh, &bpfv)
}

fn unpublished(sh: &Shell) -> Result<Vec<String>> {
    let metadata = cmd!(sh, "cargo metadata --format-version=1 --no-deps").read()?;
    let metadata: serde_json::Value = serde_json::from_str(&metadata)?;
    let private = metadata["packages"].as_array().into_iter().flatten().filter(|it| !it["publish"].is_null());
    Ok(private.filter_map(|package| Some(package["name"].as_str()?.to_owned())).collect())
}

/// Unpacks each package into a folder of its name. They are on no registry, so the result is the options
/// that make each stand in for that name.
fn unpack(sh: &Shell, packages: &Path) -> Result<Vec<String>> {
    let mut patches = Vec::new();
    for package in sh.read_dir(packages)? {
        let file = package.file_name().unwrap_or_default().to_string_lossy();
        let Some((name, _)) = file.strip_suffix(".crate").and_then(|it| it.rsplit_once('-')) else {
            continue;
        };
        ensure!(package.metadata()?.len() < LARGEST_PACKAGE, "{file} is over 10 MB");
        let folder = sh.create_dir(name)?;
        cmd!(sh, "tar -xzmf {package} -C {folder} --strip-components 1").quiet().run()?;
        if name != "bpfv" {
            patches.push(format!("--config=patch.crates-io.{name}.path='{}'", folder.display()));
        }
    }
    Ok(patches)
}
