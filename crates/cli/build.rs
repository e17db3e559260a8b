//! Says whether the target has a tracer. The `bpfv` package's build script links the command for the same targets.

fn main() {
    let is = |key: &str, values: &[&str]| {
        let setting = std::env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
        setting.split(',').any(|value| values.contains(&value))
    };
    println!("cargo::rerun-if-changed=build.rs\ncargo::rustc-check-cfg=cfg(has_tracer)");
    if is("OS", &["linux"])
        && is("ENV", &["gnu"])
        && is("ARCH", &["x86_64", "aarch64"])
        && !is("FEATURE", &["crt-static"])
    {
        println!("cargo::rustc-cfg=has_tracer");
    }
}
