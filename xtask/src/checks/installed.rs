//! Uses every command of an installed copy, as an ordinary user and outside the checkout.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, ensure};
use xshell::{Shell, cmd};

use crate::host;

const TRACED: &str = "void twice(void) {} int main(void) { twice(); twice(); }";
/// Makes an array, which without `bpfv exec` takes a capability.
const LOADER: &str = r#"long syscall(long, ...); int puts(const char *);
    int main(void) { int map[4] = { 2, 4, 8, 1 }; if (syscall(SYS_bpf, 0, map, sizeof map) > 0) puts("made"); }"#;
/// A pcap file's header for Ethernet, and that of one packet of 64 bytes.
const CAPTURE: [u32; 10] = [0xa1b2_c3d4, 0x4_0002, 0, 0, 0xffff, 1, 0, 0, 64, 64];
const HOST_TYPES: &str = "/sys/kernel/btf/vmlinux";

const ON_ALL_KERNELS: &str = "verify --kernel all --format json port_counter.bpf.o";
const COUNT_PACKETS: &str = "filter --count -r packets.pcap allow";
const TRACE_TO_FILE: &str = "trace --format json -o calls -- ./traced";

/// Each has to succeed, and to print the text beside it.
const USES: [(&str, &str); 16] = [
    ("verify --arch aarch64 --format csv port_counter.bpf.o", "count_ports,success"),
    ("needs port_counter.bpf.o", "CAP_PERFMON"),
    ("profile port_counter.bpf.o", "accepted after"),
    ("compare baseline.csv baseline.csv", "1 compared"),
    ("kernel list", "6.18"),
    ("kernel import vmlinux.btf config -o imported.bpfv", "Wrote"),
    ("kernel show imported.bpfv", "x86_64"),
    ("verify --kernel imported.bpfv --format json port_counter.bpf.o", r#""verdict":"accept""#),
    ("kernel capture -o captured.bpfv", "Wrote"),
    ("dump port_counter.bpf.o", "exit"),
    ("seccomp allow --syscall read", "ALLOW"),
    ("run port_counter.bpf.o --data-in packet --format json", r#""retval":2"#),
    ("exec -- ./loader", "made"),
    ("trace latency.bpf.o -f twice -- ./traced", "twice"),
    ("completions bash", "_bpfv()"),
    ("man", ".TH bpfv"),
];

/// Puts what the commands read into the shell's folder.
pub fn write_inputs(sh: &Shell) -> Result<()> {
    host::need_packages(&["gcc"])?;
    for name in [
        "examples/port_counter.bpf.o",
        "examples/latency.bpf.o",
        "crates/linux-6-12/data/vmlinux.btf",
        "crates/linux-6-12/data/config",
    ] {
        sh.copy_file(host::root().join(name), sh.current_dir())?;
    }
    sh.write_file("packet", [0; 64])?;
    sh.write_file("packets.pcap", [CAPTURE.map(u32::to_le_bytes).as_flattened(), &[0; 64]].concat())?;
    sh.write_file("allow", "1,6 0 0 2147418112")?;
    cmd!(sh, "gcc -g -fpatchable-function-entry=10,5 -x c - -o traced").stdin(TRACED).run()?;
    cmd!(sh, "gcc -include sys/syscall.h -x c - -o loader").stdin(LOADER).run()?;
    Ok(cmd!(sh, "chmod 777 .").run()?)
}

pub fn use_every_command(sh: &Shell, bpfv: &Path) -> Result<()> {
    let is_root = cmd!(sh, "id -u").read()? == "0";
    let nobody: &[&str] =
        if is_root { &["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] } else { &[] };
    let run = |arguments: &str| -> Result<String> {
        let command = cmd!(sh, "env -i PATH=/usr/bin:/bin {nobody...} {bpfv}").args(arguments.split(' '));
        let output = command.ignore_status().output()?;
        let printed = String::from_utf8([output.stdout, output.stderr].concat())?;
        ensure!(output.status.success(), "bpfv {arguments}: {}\n{printed}", output.status);
        Ok(printed)
    };
    let baseline = cmd!(sh, "{bpfv} verify --format csv port_counter.bpf.o").read()?;
    sh.write_file("baseline.csv", baseline + "\n")?;
    for (arguments, expected) in USES {
        if arguments.starts_with("kernel capture") && !sh.path_exists(HOST_TYPES) {
            println!("skipped: bpfv {arguments}, since there is no {HOST_TYPES}");
            continue;
        }
        let printed = run(arguments)?;
        ensure!(printed.contains(expected), "bpfv {arguments} does not print {expected}:\n{printed}");
    }

    let verdicts = run(ON_ALL_KERNELS)?;
    ensure!(verdicts.matches(r#""verdict":"accept""#).count() == 5, "verify: {verdicts}");
    let count = run(COUNT_PACKETS)?;
    ensure!(count == "1\n", "filter: {count}");
    run(TRACE_TO_FILE)?;
    let calls = sh.read_file("calls")?;
    ensure!(calls.contains(r#""function":"twice","calls":2"#), "trace: {calls}");

    let help = run("--help")?;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed: BTreeSet<&str> = listed.map_while(|line| line.split_whitespace().next()).collect();
    let lines =
        USES.map(|(line, _)| line).into_iter().chain([ON_ALL_KERNELS, COUNT_PACKETS, TRACE_TO_FILE, "help"]);
    let used: BTreeSet<&str> = lines.filter_map(|line| line.split(' ').next()).collect();
    ensure!(listed == used, "the commands are {listed:?}, and those that were used {used:?}");
    println!("{}: all {} commands work", bpfv.display(), used.len() - 1);
    Ok(())
}
