//! What a traced call costs, beside a kernel uprobe and uftrace, and what attaching costs.

#[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod measure;
#[cfg(all(target_os = "linux", target_env = "gnu", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod worker;

fn main() {
    #[cfg(all(
        target_os = "linux",
        target_env = "gnu",
        any(target_arch = "x86_64", target_arch = "aarch64")
    ))]
    match &std::env::args().skip(1).collect::<Vec<_>>()[..] {
        [role, library, row] if role == "worker" => worker::serve(library, row),
        _ => measure::all(),
    }
}
