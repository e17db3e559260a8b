//! What a program needs of a machine: the oldest kernel, capabilities, configuration options and modules.
//!
//! Each is found by loading the program without it, and that failure gives the line that needs it.
//! The options that every built-in kernel has cannot be tried, and come from [`options`].

mod options;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use bpfv_abi::{AttachTarget, MapIdx};
use bpfv_btf::Kind;
use bpfv_isa::{Insn, InsnIdx, helper};
use bpfv_loader::{Declaration, Entry, LinkOptions, Loader, Object, Settings};
use bpfv_verifier::Capabilities;

use crate::{Failure, Kernel, Position, Prepared, SourceMap, Verdict, Verification};

/// One thing that a program needs.
#[derive(Clone, Debug)]
pub struct Need {
    /// A kernel's, a capability's, an option's or a module's name.
    pub name: String,
    /// The line that needs it.
    pub at: Option<Position>,
    /// What it is needed for. It is empty for the oldest kernel that was tried.
    pub why: String,
}

/// All that one program needs.
#[derive(Clone, Debug, Default)]
pub struct Needs {
    /// The oldest kernel from which on all accept it, if the newest does.
    pub kernel: Option<Need>,
    /// Why the newest does not.
    pub failure: Option<Failure>,
    /// The kernels that the rest holds for: those from `kernel` on, or else all that accept it.
    pub accepted_on: Vec<String>,
    /// The fewest capabilities that do for all of those.
    pub capabilities: Vec<Need>,
    /// Configuration options.
    pub options: Vec<Need>,
    /// Modules.
    pub modules: Vec<Need>,
    /// What the answer leaves open.
    pub warnings: Vec<String>,
}

/// What a machine may have besides its kernel as it is built in.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Extra {
    Module(String),
    Option(&'static str),
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Machine {
    kernel: usize,
    capabilities: Capabilities,
    extras: Vec<Extra>,
}

/// The object on one machine, once for each of its settings.
type Loads = Arc<OnceLock<Result<Vec<Prepared>, Failure>>>;

/// Finds the needs of one object's programs. Threads can share it.
pub struct Survey {
    object: Arc<Object>,
    kernels: Vec<(Kernel, Vec<Settings>)>,
    link: LinkOptions,
    loads: Mutex<HashMap<Machine, Loads>>,
}

impl Survey {
    /// `kernels` go from the oldest to the newest, each with all the settings that the application may have there.
    pub fn new(object: Arc<Object>, kernels: Vec<(Kernel, Vec<Settings>)>, link: LinkOptions) -> Survey {
        Survey { object, kernels, link, loads: Mutex::default() }
    }

    /// What one of the object's programs needs.
    pub fn needs(&self, entry: &Entry) -> Needs {
        let equipped = Vec::from_iter((0..self.kernels.len()).map(|kernel| self.equip(entry, kernel)));
        let (mut needs, refusing) = (Needs::default(), equipped.iter().rposition(Option::is_none));
        let refusal = refusing.and_then(|kernel| self.explain(entry, &self.generous(kernel)));
        let oldest = refusing.map_or(0, |kernel| kernel + 1);
        let machines =
            Vec::from_iter(equipped[if oldest < equipped.len() { oldest } else { 0 }..].iter().flatten());
        needs.accepted_on = machines.iter().map(|it| self.name(it.kernel).to_owned()).collect();
        match (refusing.zip(refusal), oldest < equipped.len()) {
            (Some((_, failure)), false) => needs.failure = Some(failure),
            (Some((before, failure)), true) => needs.kernel = Some(self.oldest(entry, before, &failure)),
            (None, _) => {
                needs.kernel = Some(Need { name: self.name(0).into(), at: None, why: String::new() })
            }
        }
        needs.capabilities = self.capabilities(entry, &machines);
        machines.iter().for_each(|machine| self.add_extras(entry, machine, &mut needs));
        if let Some(newest) = machines.last() {
            self.with_loads(newest, |loads| {
                loads.iter().for_each(|it| self.add_options(entry, it, &mut needs))
            });
        }
        needs.warnings.extend(self.kernels.iter().filter_map(|(kernel, _)| kernel.warning()));
        needs
    }

    /// The need for the kernel after `before`, on which the program has this failure.
    fn oldest(&self, entry: &Entry, before: usize, failure: &Failure) -> Need {
        let need = self.need(entry, self.name(before + 1), failure);
        let lack = |prepared: &Prepared| {
            // A helper's callback spoils the program before the call is reached.
            let helper = failure.insn.is_none().then(|| self.unknown_helper(entry, prepared)).flatten();
            helper.or_else(|| {
                Some((need.at.clone(), prepared.shortfall(entry, &self.link, &self.kernels[before + 1].0)?))
            })
        };
        match self.with_loads(&self.generous(before), |loads| loads.iter().find_map(lack)).flatten() {
            Some((at, lack)) => Need { at, why: format!("{} {lack}", self.name(before)), ..need },
            None => Need { why: format!("on {}, {}", self.name(before), need.why), ..need },
        }
    }

    /// The first call to a helper that the kernel has never heard of.
    fn unknown_helper(&self, entry: &Entry, prepared: &Prepared) -> Option<(Option<Position>, String)> {
        let linked = prepared.linker().link(entry, &self.link).ok()?;
        let known = prepared.kernel().rules().types().vmlinux().find("bpf_func_id", Kind::Enum)?;
        let end = known.enumerators().next_back()?.value;
        let unknown =
            |insn: &Insn| helper::name(insn.imm).filter(|_| insn.is_helper_call() && insn.imm as u64 >= end);
        let (at, name) =
            (0..).zip(linked.program.insns.iter()).find_map(|(at, insn)| Some((at, unknown(insn)?)))?;
        Some((SourceMap::new(prepared, &linked).position(InsnIdx(at)), format!("lacks the helper {name}")))
    }

    fn name(&self, kernel: usize) -> &str {
        self.kernels[kernel].0.name()
    }

    /// A kernel with all that it could have. A module comes after those that it needs.
    fn generous(&self, kernel: usize) -> Machine {
        let own = &self.kernels[kernel].0;
        let modules = own.spare_modules().into_iter().map(Extra::Module);
        let extras = modules.chain(own.rules().lacking_options().into_iter().map(Extra::Option)).collect();
        Machine { kernel, capabilities: Capabilities::all(), extras }
    }

    /// A kernel with no more extras than it takes to load the program, if any will do.
    fn equip(&self, entry: &Entry, kernel: usize) -> Option<Machine> {
        let plain = Machine { kernel, capabilities: Capabilities::all(), extras: Vec::new() };
        if self.accepts(entry, &plain) {
            return Some(plain);
        }
        let generous = Some(self.generous(kernel)).filter(|it| self.accepts(entry, it))?;
        let spare = |machine: Machine, extra: &Extra| {
            Some(machine.without(extra)).filter(|less| self.accepts(entry, less)).unwrap_or(machine)
        };
        Some(generous.extras.iter().rev().fold(generous.clone(), spare))
    }

    fn capabilities(&self, entry: &Entry, machines: &[&Machine]) -> Vec<Need> {
        let refusing = |capabilities| {
            let lesser = machines.iter().rev().map(|&it| Machine { capabilities, ..it.clone() });
            lesser.into_iter().find(|it| !self.accepts(entry, it))
        };
        let ordinary = Capabilities::all() - Capabilities::SYS_ADMIN;
        let mut choices = Vec::from_iter((0..=ordinary.bits()).map(Capabilities::from_bits_truncate));
        choices.sort_by_key(|it| it.bits().count_ones());
        let least = choices.into_iter().find(|&it| refusing(it).is_none());
        let need = |one: Capabilities| {
            let machine = refusing(least.unwrap_or(ordinary) - one)?;
            let need = self.need(entry, &one.to_string(), &self.explain(entry, &machine)?);
            let hook =
                self.with_loads(&machine, |loads| loads.first()?.linker().hook(entry, &self.link)).flatten();
            let has_module = machine.extras.iter().any(|it| matches!(it, Extra::Module(_)));
            let why = match hook.map(|it| it.program_type) {
                Some(kind) if Capabilities::for_program(kind).contains(one) => {
                    format!("a program of type {kind}")
                }
                _ if one == Capabilities::SYS_ADMIN && has_module => "the types of a module".into(),
                _ => need.why,
            };
            Some(Need { why, ..need })
        };
        least.unwrap_or(Capabilities::SYS_ADMIN).iter().filter_map(need).collect()
    }

    fn add_extras(&self, entry: &Entry, machine: &Machine, needs: &mut Needs) {
        for extra in &machine.extras {
            let (list, name) = match extra {
                Extra::Module(name) => (&mut needs.modules, &**name),
                Extra::Option(line) => (&mut needs.options, line.trim_end_matches("=y")),
            };
            if list.iter().all(|it| it.name != name) {
                list.extend(
                    self.explain(entry, &machine.without(extra)).map(|it| self.need(entry, name, &it)),
                );
            }
        }
    }

    /// Adds the options that the program's hook, maps and reached calls need, and a warning if some code is not reached.
    fn add_options(&self, entry: &Entry, prepared: &Prepared, needs: &mut Needs) {
        let Ok(linked) = prepared.linker().link(entry, &self.link) else { return };
        let how = Verification { find_gaps: true, skip_explanation: true, ..Verification::default() };
        let (report, Some(verified)) = prepared.verify(&linked, &how) else { return };
        let (program, source) = (&linked.program, SourceMap::new(prepared, &linked));
        let declared = |name: &str| {
            prepared
                .sources()
                .declaration(&Declaration { name: name.into(), member: None })
                .or_else(|| source.position(InsnIdx(0)))
        };
        let Needs { options: known, modules, warnings, .. } = needs;
        let mut added = HashSet::new();
        let mut add = |name: &str, why: &str, at: &dyn Fn() -> Option<Position>| {
            if added.insert(name.to_owned()) {
                // This says more than the failure without the option did.
                known.retain(|it| it.name != name);
                known.push(Need { name: name.into(), at: at(), why: why.into() });
            }
        };

        let target = prepared.linker().hook(entry, &self.link).and_then(|it| it.target).unwrap_or_default();
        let operations = match program.attach_target {
            AttachTarget::StructOps { ops, .. } => verified.kernel_types().get(ops).map(|it| it.name()),
            _ => None,
        };
        let hook = options::of_hook(program, &entry.section, &target).iter().copied();
        for name in hook.chain(operations.and_then(options::of_operations)) {
            add(name, &format!("a program in the section '{}'", entry.section), &|| declared(&entry.name));
        }
        // cilium/ebpf creates only the maps that are used.
        let used = (self.object.loader() == Loader::Go).then(|| program.used_maps());
        let is_created = |index: &MapIdx| used.as_ref().is_none_or(|used| used.contains(index));
        for (_, def) in (0..).map(MapIdx).zip(&*program.maps).filter(|(index, _)| is_created(index)) {
            let why = format!("the {} '{}'", def.map_type, def.name);
            options::of_map(def).into_iter().for_each(|name| add(name, &why, &|| declared(&def.name)));
        }
        let reached = (0..)
            .map(InsnIdx)
            .zip(program.insns.iter())
            .filter(|(at, _)| verified.explored()[at.index()].is_reached());
        for (at, (names, callee)) in
            reached.filter_map(|(at, insn)| Some((at, options::of_call(insn, verified.kernel_types())?)))
        {
            names
                .iter()
                .for_each(|name| add(name, &format!("the call to {callee}"), &|| source.position(at)));
        }
        if let Some(at) = linked.first_kernel_type {
            add(options::TYPES, "CO-RE", &|| source.position(InsnIdx(at)));
        }
        for name in self.object.required_options() {
            add(name, "a __kconfig variable that is not __weak", &|| declared(name));
        }
        if let Some(module) = modules.first() {
            add(options::MODULE_TYPES, &format!("the types of {}", module.name), &|| module.at.clone());
        }

        let given = Vec::from_iter(prepared.linker().settings().globals.iter().map(|it| it.place()));
        let gates = report.unverified.iter().flat_map(|it| &it.gates).map(|it| &*it.global);
        let gates = Vec::from_iter(gates.filter(|gate| !given.iter().any(|it| it == gate)));
        let warning = format!("the code behind {} is switched off, and may need more", gates.join(", "));
        warnings.extend((!gates.is_empty() && !warnings.contains(&warning)).then_some(warning));
    }

    fn need(&self, entry: &Entry, name: &str, failure: &Failure) -> Need {
        let own = || {
            let about = Declaration { name: entry.name.clone(), member: None };
            self.with_loads(&self.generous(self.kernels.len() - 1), |loads| {
                let prepared = loads.first()?;
                // An object without DWARF still has a line for its first instruction.
                let first = || {
                    SourceMap::new(prepared, &prepared.linker().link(entry, &self.link).ok()?)
                        .position(InsnIdx(0))
                };
                prepared.sources().declaration(&about).or_else(first)
            })?
        };
        let why = failure.label.clone().unwrap_or_else(|| failure.headline());
        Need { name: name.into(), at: failure.place().cloned().or_else(own), why }
    }

    fn accepts(&self, entry: &Entry, machine: &Machine) -> bool {
        self.failure(entry, machine, true).is_none()
    }

    fn explain(&self, entry: &Entry, machine: &Machine) -> Option<Failure> {
        self.failure(entry, machine, false)
    }

    fn failure(&self, entry: &Entry, machine: &Machine, skip_explanation: bool) -> Option<Failure> {
        let how = Verification { skip_explanation, ..Verification::default() };
        match self.loads(machine).get_or_init(|| self.prepare(machine)) {
            Ok(loads) => {
                let mut reports = loads.iter().map(|it| it.report(entry, &self.link, &how));
                reports.find(|it| it.verdict() != Verdict::Accept)?.failure
            }
            Err(failure) => Some(failure.clone()),
        }
    }

    fn with_loads<T>(&self, machine: &Machine, work: impl FnOnce(&[Prepared]) -> T) -> Option<T> {
        self.loads(machine).get_or_init(|| self.prepare(machine)).as_deref().ok().map(work)
    }

    fn loads(&self, machine: &Machine) -> Loads {
        self.loads.lock().expect("no thread panics with the lock").entry(machine.clone()).or_default().clone()
    }

    fn prepare(&self, machine: &Machine) -> Result<Vec<Prepared>, Failure> {
        let (mut modules, mut lines) = (Vec::new(), Vec::new());
        for extra in &machine.extras {
            match extra {
                Extra::Module(name) => modules.push(name.clone()),
                Extra::Option(line) => lines.push(*line),
            }
        }
        let (kernel, settings) = &self.kernels[machine.kernel];
        let kernel =
            kernel.clone().with_modules(&modules).map_err(|it| Failure::unloaded("bad-setting", it))?;
        let kernel = kernel.with_options(&lines).with_capabilities(machine.capabilities);
        settings.iter().map(|it| Ok(Prepared::new(self.object.clone(), &kernel, it)?)).collect()
    }
}

impl Machine {
    fn without(&self, extra: &Extra) -> Machine {
        Machine { extras: self.extras.iter().filter(|&it| it != extra).cloned().collect(), ..*self }
    }
}
