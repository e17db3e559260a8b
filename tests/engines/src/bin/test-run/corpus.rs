//! Finds the programs in a folder of objects that Linux can test-run and that must behave alike here.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::ensure;
use bpfv_abi::{MapType, ProgramType, Slot};
use bpfv_driver::{Kernel, Prepared, Verification};
use bpfv_engine_tests::trial::{Observation, Stimulus, Trial};
use bpfv_engine_tests::{PACKETS, engines, packet};
use bpfv_fidelity::guest::Guest;
use bpfv_loader::{Entry, LinkOptions, Loader, MapChange, Object, Settings};
use bpfv_runtime::{Error, Fault, FaultKind, Options, Runtime};
use bpfv_verifier::{Release, Verified};

use crate::job::used_maps;

/// Larger maps take the guest long to create and to read, so both sides get them this size.
const MAX_ENTRIES: u32 = 1024;
/// The guest takes long to verify a program that costs more.
const MAX_VERIFIED_INSNS: u32 = 20_000;
const FLAT_CONTEXT_BYTES: usize = 96;

/// The helpers whose results come from the machine, which a test run cannot set.
const MACHINE_HELPERS: [&str; 14] = [
    "fib_lookup",
    "get_hash_recalc",
    "get_netns_cookie",
    "get_ns_current_pid_tgid",
    "get_socket_cookie",
    "timer_start",
    "find_vma",
    "get_current_pid_tgid",
    "get_current_uid_gid",
    "get_current_comm",
    "get_current_task",
    "get_current_task_btf",
    "get_stack",
    "get_stackid",
];

#[derive(clap::Args)]
pub struct Args {
    folder: PathBuf,

    /// Fail if fewer programs are compared
    #[arg(long, default_value_t = 100)]
    at_least: usize,

    /// Take at most this many programs from an object
    #[arg(long, default_value_t = usize::MAX)]
    per_object: usize,
}

struct Candidate {
    name: String,
    trial: Trial,
    /// What the first engine did.
    ours: Observation,
}

/// How many programs were left out, by reason.
type Omissions = BTreeMap<String, usize>;

pub fn compare(guest: &Guest, args: &Args) -> anyhow::Result<()> {
    let (kernel, mut omitted) = (Kernel::built_in(Release::V6_12).for_running(), Omissions::new());
    let (mut candidates, mut seen) = (Vec::new(), HashSet::new());
    for path in objects(&args.folder)? {
        let Some(prepared) = prepare(&path, &kernel, None) else { continue };
        let trials = prepared
            .linker()
            .object()
            .programs()
            .iter()
            .filter_map(|entry| trial(&prepared, entry, &mut seen));
        for trial in trials.take(args.per_object) {
            let name = format!(
                "{} {}",
                path.strip_prefix(&args.folder)?.display(),
                trial.programs[0].program().name
            );
            match repeatable(&trial) {
                Ok(ours) => candidates.push(Candidate { name, trial, ours }),
                Err(why) => *omitted.entry(why).or_default() += 1,
            }
        }
    }
    let (mut same, mut different, mut effective) = (0, 0, 0);
    for (candidate, answer) in
        candidates.iter().zip(crate::ask(guest, candidates.iter().map(|it| &it.trial))?)
    {
        match answer.map(|linux| candidate.difference(&linux)) {
            Err(why) => *omitted.entry(format!("the guest failed in {why}")).or_default() += 1,
            Ok(None) => (same, effective) = (same + 1, effective + usize::from(candidate.has_effect())),
            Ok(Some(difference)) => {
                println!("{}: {difference}", candidate.name);
                different += 1;
            }
        }
    }
    omitted.iter().for_each(|(why, count)| println!("{count:5} left out: {why}"));
    println!("{same} programs agree with Linux on every engine, and {different} do not");
    println!(
        "{effective} of those change a packet or a map, or return different values for different inputs"
    );
    ensure!(different == 0 && same >= args.at_least, "the comparison failed");
    Ok(())
}

pub fn objects(folder: &Path) -> std::io::Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in std::fs::read_dir(folder)? {
        let path = entry?.path();
        found.extend(if path.is_dir() { objects(&path)? } else { vec![path] });
    }
    found.sort();
    Ok(found)
}

pub fn prepare(path: &Path, kernel: &Kernel, loader: Option<Loader>) -> Option<Prepared> {
    let object = Arc::new(Object::parse(&path.to_string_lossy(), std::fs::read(path).ok()?, loader).ok()?);
    let large =
        object.maps().iter().filter(|map| map.max_entries > MAX_ENTRIES && map.map_type != MapType::Ringbuf);
    let maps = large.map(|map| MapChange::capacity(&map.name, MAX_ENTRIES)).collect();
    Prepared::new(object.clone(), kernel, &Settings { maps, ..Settings::default() }).ok()
}

/// Runs for a program that is accepted, that `BPF_PROG_TEST_RUN` takes, and whose like has not been `seen`.
fn trial(prepared: &Prepared, entry: &Entry, seen: &mut HashSet<Vec<bpfv_isa::Insn>>) -> Option<Trial> {
    use ProgramType::*;
    let verify = |linked| -> Option<Verified> {
        let (report, verified) = prepared.verify(&linked, &Verification::default());
        verified.filter(|_| report.stats.insns <= MAX_VERIFIED_INSNS)
    };
    let link = |entry| prepared.linker().link(entry, &LinkOptions::default()).ok();
    let stimuli = match entry.hook.as_ref()?.program_type {
        Xdp | SchedCls | SchedAct | SocketFilter | CgroupSkb | LwtIn | LwtOut | LwtXmit => {
            PACKETS.map(|name| Stimulus { packet: packet(name), context: Vec::new() }).to_vec()
        }
        RawTracepoint | Syscall => [0, 1]
            .map(|byte| Stimulus { packet: Vec::new(), context: vec![byte; FLAT_CONTEXT_BYTES] })
            .to_vec(),
        _ => return None,
    };
    let mut trial = Trial::new(
        verify(link(entry).filter(|linked| seen.insert(linked.program.insns.to_vec()))?)?,
        stimuli,
    );
    for (_, slot) in prepared.linker().maps().iter().flat_map(|map| &map.slots) {
        if let Slot::Program(name) = slot {
            let entry = prepared.linker().object().programs().iter().find(|entry| entry.name == *name)?;
            trial.programs.push(verify(link(entry)?)?);
        }
    }
    Some(trial)
}

/// What the first engine does, unless that depends on more than the inputs.
fn repeatable(trial: &Trial) -> Result<Observation, String> {
    let observe = |world: u64| {
        let mut builder = Runtime::builder_for(trial.programs[0].program());
        for name in MACHINE_HELPERS {
            builder = builder.mock(name, |_| std::panic::resume_unwind(Box::new(())));
        }
        let runtime = builder.build()?;
        // The clocks differ in every byte, whichever a program looks at.
        runtime.set_time(Some(world * 0x0101_0101_0101_0101));
        runtime.set_seed(world);
        // The runtime is returned so that the next one's maps lie elsewhere.
        trial.observe_on(&runtime, &*engines()[0], Options::default()).map(|seen| (seen, runtime))
    };
    // Another thread has its stack and its heap elsewhere.
    let first = observe(1);
    match (first, std::thread::scope(|scope| scope.spawn(|| observe(2)).join().unwrap())) {
        (Ok((first, _)), Ok((second, _))) if first == second => Ok(first),
        (Ok(_), Ok(_)) => Err("its results depend on time, chance or addresses".to_owned()),
        (Err(error), _) | (_, Err(error)) => Err(match error {
            Error::Fault(fault) if matches!(fault.kind, FaultKind::Missing(_)) => {
                "it calls a missing helper or kfunc".to_owned()
            }
            Error::Fault(fault) if matches!(fault.kind, FaultKind::Mock(_)) => {
                "it asks about the running task".to_owned()
            }
            Error::Fault(Fault { kind: FaultKind::Access { .. } | FaultKind::Unverified, .. }) => {
                panic!("{} was accepted, and then: {error}", trial.programs[0].program().name)
            }
            Error::Fault(fault) => fault.kind.to_string(),
            other => other.to_string(),
        }),
    }
}

impl Candidate {
    fn has_effect(&self) -> bool {
        let (runs, maps) = (&self.ours.runs, &self.trial.programs[0].program().maps);
        let idle =
            Trial { stimuli: Vec::new(), ..self.trial.clone() }.observe(&*engines()[0], Options::default());
        let filled = |(index, entries): (usize, &Vec<_>)| {
            !entries.is_empty()
                && !maps[index].frozen
                && idle.as_ref().is_ok_and(|idle| idle.maps[index] != *entries)
        };
        // Where a program cannot see the link header, that comes back as zeros.
        let rewritten =
            |((_, after), before): (&(u32, Vec<u8>), &Stimulus)| after.get(14..) != before.packet.get(14..);
        runs.iter().any(|run| run.0 != runs[0].0)
            || runs.iter().zip(&self.trial.stimuli).any(rewritten)
            || self.ours.maps.iter().enumerate().any(filled)
    }

    /// The first way in which some engine differs from Linux.
    fn difference(&self, linux: &Observation) -> Option<String> {
        engines().iter().find_map(|engine| {
            let ours = match self.trial.observe(&**engine, Options::default()) {
                Ok(ours) => ours,
                Err(error) => return Some(format!("{}: {error}", engine.name())),
            };
            let runs =
                ours.runs.iter().zip(&linux.runs).enumerate().filter(|(_, (ours, linux))| ours != linux);
            let mut runs = runs.map(|(index, (ours, linux))| {
                format!("run {index} gives {ours:x?}, and in Linux {linux:x?}")
            });
            let maps = self.trial.programs[0].program().maps.iter().zip(used_maps(&self.trial));
            let mut maps = maps
                .zip(ours.maps.iter().zip(&linux.maps))
                .filter(|((_, used), (ours, linux))| *used && ours != linux);
            let map = || {
                maps.next().map(|((map, _), (ours, linux))| {
                    format!("{} holds {ours:x?}, and in Linux {linux:x?}", map.name)
                })
            };
            Some(format!("{}: {}", engine.name(), runs.next().or_else(map)?))
        })
    }
}
