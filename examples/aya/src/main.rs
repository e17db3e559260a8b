//! Loads a program into the running kernel and test-runs it there, without attaching it. Needs root.
//!
//! `firewall careless` loads the program that the kernel rejects, and explains why.

use std::error::Error;
use std::process::ExitCode;

use aya::maps::HashMap;
use aya::programs::Xdp;
use aya::{Ebpf, TestRun, TestRunOptions};
use firewall::{OBJECT, XDP_DROP, frame_from};

const DENIED: [u8; 4] = [192, 0, 2, 1];
const ALLOWED: [u8; 4] = [192, 0, 2, 2];

fn main() -> Result<ExitCode, Box<dyn Error>> {
    let name = std::env::args().nth(1).unwrap_or("firewall".into());
    let mut ebpf = Ebpf::load(OBJECT)?;
    HashMap::<_, [u8; 4], u64>::try_from(ebpf.map_mut("DENIED").ok_or("no map")?)?.insert(DENIED, 0, 0)?;

    let program: &mut Xdp = ebpf.program_mut(&name).ok_or("no such program")?.try_into()?;
    if let Err(error) = program.load() {
        eprintln!("{}", bpfv::aya::explain(&error, OBJECT, &name, bpfv::Verifier::new()).ok_or(error)?);
        return Ok(ExitCode::FAILURE);
    }
    for source in [DENIED, ALLOWED] {
        let result = program
            .test_run(TestRunOptions { data_in: Some(&frame_from(source)), ..TestRunOptions::new() })?;
        let fate = if result.return_value == XDP_DROP { "dropped" } else { "passed" };
        println!("{}: {fate}", std::net::Ipv4Addr::from(source));
    }
    Ok(ExitCode::SUCCESS)
}
