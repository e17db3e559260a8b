//! XDP programs on both engines, in the running kernel, under rbpf and as native code.
//!
//! `workloads.o` holds the programs. Their source, built with `-DRAW`, gives the same functions
//! without a context, for rbpf and for the host.

use std::fs;
use std::hint::black_box;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use aya::programs::{TestRun, TestRunOptions, Xdp};
use bpfv_driver::{Kernel, Prepared, Verification};
use bpfv_interp::Interpreter;
use bpfv_jit::Jit;
use bpfv_loader::{LinkOptions, Object, Settings};
use bpfv_runtime::engine::Engine;
use bpfv_runtime::{Input, Runtime};
use bpfv_verifier::{Release, Verified};
use libloading::Library;
use object::{Object as _, ObjectSection};

use super::race::{Contender, or_skip, race, report};

pub fn run() -> Result<()> {
    let folder = super::reference_inputs();
    let read = |name| fs::read(folder.join(name)).with_context(|| folder.join(name).display().to_string());
    let Some(object) = or_skip("the workloads", read("workloads.o")) else { return Ok(()) };
    let packet = read("packet.bin")?;
    let in_kernel = or_skip("the kernel's JIT", load_in_kernel(&object));
    let raw = or_skip("rbpf and native code", RawBuilds::new(&folder.join("workloads.c")));

    let object = Arc::new(Object::parse("workloads", object, None)?);
    let prepared = Prepared::new(object.clone(), &Kernel::built_in(Release::V6_12), &Settings::default())?;
    let mut rows = Vec::new();
    for entry in object.programs() {
        let linked = prepared.linker().link(entry, &LinkOptions::default())?;
        let verified = prepared.verify(&linked, &Verification::default()).1;
        let verified = verified.with_context(|| format!("{} is not accepted", entry.name))?;
        let mut contenders =
            vec![ours(&Jit::new(), &verified, &packet)?, ours(&Interpreter, &verified, &packet)?];
        if let Some(loaded) = &in_kernel {
            contenders.push(kernel(loaded, &entry.name, &packet)?);
        }
        if let Some(raw) = &raw {
            contenders.extend(raw.contenders(&entry.name, &packet)?);
        }
        rows.push((entry.name.clone(), race(contenders)));
    }
    let pairs = [("jit", "kernel"), ("jit", "rbpf jit"), ("jit", "native"), ("interp", "rbpf interp")];
    report("XDP workloads, one run", &rows, &pairs);
    Ok(())
}

fn ours<'a>(engine: &dyn Engine, verified: &Verified, packet: &'a [u8]) -> Result<Contender<'a>> {
    let program = Runtime::builder_for(verified.program()).build()?.load(verified, engine)?;
    let work = move |times| {
        let output = program.run(&Input::packet(packet).repeat(times)).unwrap();
        (output.retval.into(), output.elapsed)
    };
    Ok(Contender::self_timed(engine.name(), work))
}

/// Loads the programs and attaches none.
fn load_in_kernel(object: &[u8]) -> Result<aya::Ebpf> {
    let setting = fs::read_to_string("/proc/sys/net/core/bpf_jit_enable").context("the kernel has no JIT")?;
    ensure!(setting.trim() != "0", "net.core.bpf_jit_enable is 0");
    let mut loaded = aya::Ebpf::load(object)?;
    for (_, program) in loaded.programs_mut() {
        <&mut Xdp>::try_from(program)?.load().context("loading needs root")?;
    }
    Ok(loaded)
}

fn kernel<'a>(loaded: &'a aya::Ebpf, name: &str, packet: &'a [u8]) -> Result<Contender<'a>> {
    let program: &Xdp = loaded.program(name).context("aya lost a program")?.try_into()?;
    Ok(Contender::self_timed("kernel", move |repeat| {
        let options = TestRunOptions { data_in: Some(packet), repeat, ..Default::default() };
        // The call's set-up takes milliseconds. The kernel's own mean leaves it out, and is rounded down.
        let result = program.test_run(options).unwrap();
        (result.return_value.into(), result.duration * repeat)
    }))
}

struct RawBuilds {
    bpf: Vec<u8>,
    native: Library,
}

impl RawBuilds {
    fn new(source: &Path) -> Result<Self> {
        let is_installed = |name: &&str| Command::new(name).arg("--version").output().is_ok();
        let clang = ["clang-19", "clang"].into_iter().find(is_installed).context("clang is not installed")?;
        let folder = tempfile::tempdir()?;
        let build = |name: &str, flags: &[&str]| {
            let output = folder.path().join(name);
            let status = Command::new(clang)
                .args(["-O2", "-DRAW"])
                .args(flags)
                .arg(source)
                .arg("-o")
                .arg(&output)
                .status()?;
            ensure!(status.success(), "{clang} failed");
            Ok(output)
        };
        let bpf = fs::read(build(
            "raw.o",
            &["--target=bpf", "-mcpu=v3", "-I/usr/include/x86_64-linux-gnu", "-c"],
        )?)?;
        // SAFETY: the library was just built from a source with no initialisers.
        let native = unsafe { Library::new(build("native.so", &["-shared", "-fPIC"])?) }?;
        Ok(Self { bpf, native })
    }

    fn contenders<'a>(&'a self, name: &str, packet: &[u8]) -> Result<[Contender<'a>; 3]> {
        let section =
            object::File::parse(&*self.bpf)?.section_by_name(&format!(".text.{name}")).map(|it| it.data());
        let code = section.context("the raw build lacks a function")??;
        let interpreter = rbpf::EbpfVmRaw::new(Some(code))?;
        let mut jit = rbpf::EbpfVmRaw::new(Some(code))?;
        jit.jit_compile()?;
        // SAFETY: that is the signature of each function in the source.
        let native = *unsafe { self.native.get::<unsafe extern "C" fn(*const u8) -> u64>(name.as_bytes()) }?;

        // rbpf borrows the packet for as long as the machine lives, which a loop cannot allow.
        let data = std::ptr::from_mut(packet.to_vec().leak());
        // SAFETY: the leaked copy is used by one call at a time, and the functions stay inside it.
        unsafe {
            Ok([
                Contender::once("rbpf jit", move || jit.execute_program_jit(&mut *data).unwrap()),
                Contender::once("rbpf interp", move || interpreter.execute_program(&mut *data).unwrap()),
                Contender::once("native", move || native(black_box(data.cast()))),
            ])
        }
    }
}
