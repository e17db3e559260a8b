//! Holds the machine instructions that verifying takes to a least ratio to Linux's, on two kernels.
//!
//! `docs/performance.md` has the method. Raise a floor when the verifier gets faster.

use anyhow::{Result, ensure};
use xshell::cmd;

use super::{corpus, tools};
use crate::host;

/// The reference material has 6.12's own counts.
const FLOORS_ON_6_12: &[(&str, &str)] = &[
    ("libbpf-tools/ksnoop.o", "14.35"),
    ("selftests/iters_task_vma.o", "10.5"),
    ("selftests/test_cls_redirect.o", "14.05"),
    ("selftests/test_l4lb_noinline.o", "8"),
    ("stress/backtrack_stress.o", "8.1"),
];

/// An object, its program, the thousands of machine instructions that the 7.3 guest takes, and the floor.
const FLOORS_ON_7_3: &[(&str, &str, u32, f64)] = &[
    ("libbpf-tools/ksnoop.o", "kprobe_return", 107_773, 18.5),
    ("selftests/test_cls_redirect.o", "cls_redirect", 602_923, 18.6),
    ("selftests/test_l4lb_noinline.o", "balancer_ingress", 36_812, 11.1),
];

pub fn run() -> Result<()> {
    let Some(material) = host::reference_material()? else { return Ok(()) };
    host::need_packages(&["python3", "valgrind"])?;
    let (sh, bpfv) = (host::shell()?, host::bpfv()?);
    for (object, floor) in FLOORS_ON_6_12 {
        cmd!(sh, "{material}/corpus/speed instructions --bpfv {bpfv} --only {object} --worst {floor}")
            .run()?;
    }
    let (objects, folder) = (corpus::objects(&sh, &material)?, sh.create_temp_dir()?);
    sh.change_dir(folder.path());
    for &(object, program, linux, floor) in FLOORS_ON_7_3 {
        let count = |repeats| {
            let options = [
                "verify",
                "--kernel=7.3",
                "--cpus=1",
                "--format=csv",
                "-j1",
                "--repeat",
                repeats,
                "-p",
                program,
            ];
            tools::counting(&sh, &bpfv).args(options).arg(objects.join(object)).output()?;
            tools::counted_instructions(&sh)
        };
        let ratio = 1000.0 * f64::from(linux) / (count("2")? - count("1")?);
        println!("{ratio:7.2}x  on 7.3  {object} {program}");
        ensure!(ratio.is_finite() && ratio >= floor, "that is less than {floor}");
    }
    Ok(())
}
