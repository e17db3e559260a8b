//! Fails the build if a supported kernel would reject the program.

fn main() -> Result<(), bpfv::Error> {
    println!("cargo::rerun-if-changed=firewall.o");
    bpfv::Verifier::new()
        .kernels(bpfv::Linux::ALL)
        .program("firewall")
        .verify(include_bytes!("firewall.o"))?;
    Ok(())
}
