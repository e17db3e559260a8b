//! `bpfv seccomp`: what a seccomp filter does with one system call, or with each.

mod arch;

use std::io::Write;
use std::path::PathBuf;

use anstyle::Style;
use anyhow::{anyhow, ensure};
use bpfv_isa::classic::seccomp::{self, Action, Outcomes, Syscall};
use bpfv_isa::classic::{Converted, Filter, Link};
use bpfv_loader::did_you_mean;

use crate::classic;
use crate::engine::EngineArgs;
use crate::output::{Palette, Table, stdout};
use crate::status::{About, Status};
use arch::Arch;

/// Check a seccomp filter, and show what it does with system calls
///
/// Without --syscall, it lists every system call with the actions that it can get.
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  bpfv seccomp sandbox.bpf --syscall write 1 0 12")]
pub struct Args {
    /// A binary sock_filter array, as libseccomp exports it, or any text form that `bpfv filter` reads
    filter: PathBuf,

    /// One system call, by name or number, and up to six arguments; those left out are 0
    #[arg(long, num_args = 1.., value_names = ["NAME", "ARG"], allow_negative_numbers = true)]
    syscall: Vec<String>,

    /// The caller's architecture [default: the one that the filter tests for]
    #[arg(long, value_enum, ignore_case = true)]
    arch: Option<Arch>,

    #[command(flatten)]
    engine: EngineArgs,
}

pub fn run(args: &Args) -> anyhow::Result<Status> {
    let filter = classic::read(&args.filter)?;
    seccomp::check(&filter).about(classic::name(&args.filter))?;
    let arch = args.arch.unwrap_or_else(|| Arch::expected_by(&filter));
    let mut out = stdout();
    match args.syscall.split_first() {
        Some((name, arguments)) => {
            let call = parse_call(arch, name, arguments)?;
            let compiled = bpfv_runtime::Filter::new(filter.to_ebpf()?.insns(), &*args.engine.engine())?;
            let result = compiled.run(&call.to_packet(), Converted::args(seccomp::DATA_LEN, Link::default()));
            writeln!(out, "{}", Action::from_result(result))?;
        }
        None => table(&filter, arch).write(&mut out, "")?,
    }
    out.flush()?;
    Ok(Status::Success)
}

fn parse_call(arch: Arch, name: &str, arguments: &[String]) -> anyhow::Result<Syscall> {
    let (known, lower) = (arch.syscalls(), name.to_ascii_lowercase());
    let bare = ["sys_", "__nr_"].iter().find_map(|prefix| lower.strip_prefix(prefix)).unwrap_or(&lower);
    let by_name = known.iter().find(|(_, known)| *known == bare).map(|&(nr, _)| nr);
    let by_number = number(name)
        .and_then(|nr| u32::try_from(nr).ok().or(i32::try_from(nr as i64).ok().map(|nr| nr as u32)));
    let nr = by_name.or(by_number).ok_or_else(|| {
        let hint = did_you_mean(bare, known.iter().map(|(_, name)| *name));
        anyhow!("{} has no system call '{name}'{hint}", arch.name())
    })?;
    let mut call = Syscall { nr, arch: arch.audit(), ..Syscall::default() };
    ensure!(
        arguments.len() <= call.args.len(),
        "a system call has at most six arguments, not {}",
        arguments.len()
    );
    for (slot, text) in call.args.iter_mut().zip(arguments) {
        *slot = number(text).ok_or_else(|| anyhow!("the argument '{text}' is not a 64-bit number"))?;
    }
    Ok(call)
}

/// A number as C writes it, in which a mode such as 0644 is octal.
fn number(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_lowercase();
    let (negative, digits) = text.strip_prefix('-').map_or((false, &*text), |digits| (true, digits));
    let value = match digits.as_bytes() {
        [b'0', b'x', ..] => u64::from_str_radix(&digits[2..], 16),
        [b'0', ..] => u64::from_str_radix(digits, 8),
        _ => digits.parse(),
    };
    value
        .ok()
        .filter(|&value| !negative || value <= 1 << 63)
        .map(|value| if negative { value.wrapping_neg() } else { value })
}

fn table(filter: &Filter, arch: Arch) -> Table {
    let palette = Palette::of(&std::io::stdout());
    let mut table =
        Table::new(3, ["nr".into(), format!("{} system call", arch.name()), "action".into()], palette.strong);
    for (nr, name) in arch.syscalls() {
        let outcomes = seccomp::outcomes(filter, arch.audit(), nr);
        let style = match outcomes.actions[..] {
            [Action::Allow | Action::Log] if !outcomes.computed => palette.good,
            [_] if !outcomes.computed => Style::new(),
            _ => palette.warning,
        };
        table.row([
            (nr.to_string(), palette.faint),
            (name.to_owned(), Style::new()),
            (describe(&outcomes), style),
        ]);
    }
    table
}

fn describe(outcomes: &Outcomes) -> String {
    let mut actions: Vec<String> = outcomes.actions.iter().map(Action::to_string).collect();
    if let ([only], false) = (&actions[..], outcomes.computed) {
        return only.clone();
    }
    actions.extend(outcomes.computed.then(|| "a computed action".into()));
    let read = (0..).zip(outcomes.args).filter(|&(_, is_read)| is_read);
    let mut inputs: Vec<String> = read.map(|(index, _)| format!("arg{index}")).collect();
    inputs.extend(outcomes.instruction_pointer.then(|| "the instruction pointer".into()));
    format!("{}, depending on {}", actions.join(" or "), inputs.join(", "))
}
