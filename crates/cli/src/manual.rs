//! `bpfv completions` and `bpfv man`, both made from the definitions of the arguments.

use std::io::Write;
use std::path::PathBuf;

use clap::CommandFactory;

use crate::status::{About, Status};
use crate::{Cli, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  bpfv completions bash > ~/.local/share/bash-completion/completions/bpfv")]
pub struct CompletionsArgs {
    /// The shell
    shell: clap_complete::Shell,
}

/// Print the man page, or write one for each command
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  bpfv man | man -l -\n  bpfv man ~/.local/share/man/man1")]
pub struct ManArgs {
    /// Write bpfv.1, bpfv-verify.1 and the rest into this folder
    folder: Option<PathBuf>,
}

pub fn completions(args: &CompletionsArgs) -> anyhow::Result<Status> {
    // The generator panics if it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "bpfv", &mut script);
    std::io::stdout().write_all(&script)?;
    Ok(Status::Success)
}

pub fn man(args: &ManArgs) -> anyhow::Result<Status> {
    let mut top = Cli::command().disable_help_subcommand(true);
    top.build();
    let page = |command: &clap::Command| -> std::io::Result<_> {
        let (man, mut text) = (clap_mangen::Man::new(command.clone()), Vec::new());
        man.render(&mut text)?;
        Ok((man.get_filename(), text))
    };
    let Some(folder) = &args.folder else {
        std::io::stdout().write_all(&page(&top)?.1)?;
        return Ok(Status::Success);
    };
    std::fs::create_dir_all(folder).about(folder)?;
    for command in top.get_subcommands().filter(|it| !it.is_hide_set()).chain([&top]) {
        let (name, text) = page(command)?;
        output::write_file(&folder.join(name), &text)?;
    }
    Ok(Status::Success)
}
