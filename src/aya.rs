//! Explains a load that the running kernel refused to aya.

use aya::programs::ProgramError;

use crate::{Explanation, Kernel, Loader, Verdict, Verifier};

/// Explains why the kernel refused the program `name` of `object`.
///
/// The program is verified again, against the running kernel's types, with the globals and other
/// settings of `verifier`. There is no explanation if `error` is not the verifier's, or if bpfv
/// does not reject the program too.
///
/// ```no_run
/// # fn load(object: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
/// let mut ebpf = aya::Ebpf::load(object)?;
/// let program: &mut aya::programs::Xdp = ebpf.program_mut("firewall").unwrap().try_into()?;
/// if let Err(error) = program.load() {
///     match bpfv::aya::explain(&error, object, "firewall", bpfv::Verifier::new()) {
///         Some(explanation) => eprintln!("{explanation}"),
///         None => eprintln!("{error}"),
///     }
/// }
/// # Ok(()) }
/// ```
pub fn explain(error: &ProgramError, object: &[u8], name: &str, verifier: Verifier) -> Option<Explanation> {
    let ProgramError::LoadError { .. } = error else { return None };
    // A kernel that publishes no types leaves the default.
    let report = verifier.loader(Loader::Aya).program(name).kernels(Kernel::host()).report(object).ok()?;
    let rejected =
        report.outcomes().iter().rfind(|it| it.program() == name && it.verdict() == Verdict::Reject);
    rejected?.explanation().cloned()
}
