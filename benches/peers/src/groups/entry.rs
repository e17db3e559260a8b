//! What it costs to enter a short program, as the tracer does on every call.

use std::hint::black_box;

use anyhow::Result;
use bpfv_driver::Kernel;
use bpfv_interp::Interpreter;
use bpfv_jit::Jit;
use bpfv_runtime::Runtime;
use bpfv_runtime::engine::Engine;
use bpfv_verifier::Release;

use super::race::{Contender, race, report};

const PROGRAMS: [(&str, &str); 2] = [
    ("empty", "r0 = 0; exit"),
    (
        "per-CPU counter",
        "map counts percpu_array key=4 value=8
         *(u32 *)(r10 - 4) = 0; r2 = r10; r2 += -4; r1 = map[counts]; call bpf_map_lookup_elem
         if r0 == 0 goto done; r1 = *(u64 *)(r0 + 0); r1 += 1; *(u64 *)(r0 + 0) = r1
         done: r0 = 0; exit",
    ),
];

pub fn run() -> Result<()> {
    let kernel = Kernel::built_in(Release::V6_12);
    let mut rows = Vec::new();
    for (label, source) in PROGRAMS {
        let program = bpfv_testkit::program(&format!("type raw_tracepoint\n{source}"));
        let verified = bpfv_verifier::verify(&program, kernel.rules(), &Default::default()).result;
        let verified = verified.map_err(|rejection| anyhow::anyhow!("{label}: {rejection}"))?;
        let mut contenders = Vec::new();
        for engine in [&Jit::new() as &dyn Engine, &Interpreter] {
            let instance = Runtime::builder_for(&program).build()?.load(&verified, engine)?;
            let mut context = [0_u64; 12];
            let enter = move || {
                // SAFETY: the programs take no packet and do not read their context, and there is a CPU 0.
                unsafe { instance.enter(context.as_mut_ptr().cast(), 0, std::ptr::null_mut()) }.unwrap()
            };
            contenders.push(Contender::once(engine.name(), enter));
        }
        let nothing: fn() -> u64 = || 0;
        contenders.push(Contender::once("indirect call", move || black_box(nothing)()));
        rows.push((label.to_owned(), race(contenders)));
    }
    report("Entering a program", &rows, &[("jit", "indirect call")]);
    Ok(())
}
