//! The `bpfv` command.

fn main() -> std::process::ExitCode {
    bpfv_cli::main()
}
