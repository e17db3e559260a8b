//! Kernels that are not built in: their rules are found, and finding them does no harm.

use anyhow::{Result, ensure};

use super::guests;
use crate::host;
use crate::lab::Guest;

/// Fails if probing changes the kernel's taint, its pins or its loaded programs, or if the kernel complains.
const TRACES: &str = r#"
state() { cat /proc/sys/kernel/tainted; ls /sys/fs/bpf; grep -c bpf_prog_[0-9a-f]*.*bpf] /proc/kallsyms; dmesg | grep -ci 'warning\|bug\|bpf'; }
before=$(state)
"$0" kernel capture --probe -o /run/probed.bpfv || exit
sleep 2
[ "$before" = "$(state)" ] || { echo $before, and then $(state); dmesg | tail -40; exit 1; }
"$0" kernel show /run/probed.bpfv | grep ' probed, '
"#;

pub fn run(kernels: &[String]) -> Result<()> {
    let (sh, bpfv) = (host::shell()?, host::bpfv()?);
    for kernel in kernels {
        let ran = Guest::of(kernel).run(host::root(), &["sh", "-c", TRACES, &bpfv.to_string_lossy()])?;
        ran.print()?;
        ensure!(ran.status == 0, "probing {kernel} failed, or left a trace");
        guests::fidelity(&sh, &["survey", kernel])?;
        guests::fidelity(&sh, &["differ", "--other", kernel, "--unprobed", "--explain", "0"])?;
    }
    guests::fidelity(&sh, &["doubts"])
}
