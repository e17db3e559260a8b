//! Settles an object for one kernel, and links each of its programs.

use std::collections::HashSet;
use std::sync::Arc;

use bpfv_abi::{
    AttachTarget, AttachType, FuncInfo, LineInfo, MapDef, MapIdx, MapType, Program, ProgramType, Slot,
};
use bpfv_btf::{Btf, TypeId};
use bpfv_isa::Insn;

use super::layout::Layout;
use super::linked::{Linked, Origin};
use super::relocate::{self, Loose, Relocator};
use super::supplied::Supplied;
use super::{arg_ctx, attach, jump_tables};
use crate::btf_ext::Annotations;
use crate::environment::Environment;
use crate::error::{Error, project_line, refused};
use crate::externs::{self, Resolved};
use crate::hook::Hook;
use crate::loader::Loader;
use crate::object::{Entry, Object};
use crate::poison::Poison;
use crate::settings::{ProgramSettings, Settings};
use crate::{co_re, maps, refusals, types};

/// What replaces a program's section, and its [`ProgramSettings`].
#[derive(Clone, Default)]
pub struct LinkOptions {
    /// Replaces what the program's section says.
    pub hook: Option<Hook>,
    /// Replaces the function that the section names; for `struct_ops`, `STRUCT.MEMBER`.
    pub attach: Option<String>,
    /// Where that function is.
    pub target: Target,
}

/// Whose function a program attaches to.
#[derive(Clone, Default)]
pub enum Target {
    /// The kernel's.
    #[default]
    Kernel,
    /// That of a program of another object.
    Object(Arc<Linker>),
    /// A user process's. CO-RE looks in its types before the kernel's.
    User {
        /// The process's types.
        btf: Arc<Btf>,
        /// The function.
        func: TypeId,
    },
}

/// An object whose maps are settled for one kernel. Its programs share them.
pub struct Linker {
    object: Arc<Object>,
    kernel: Environment,
    maps: Arc<[MapDef]>,
    btf: Option<Arc<Btf>>,
    /// The same in the kinds that the kernel has.
    offered_btf: Option<Arc<Btf>>,
    /// What each of the object's externs is on this kernel.
    externs: Vec<Result<Resolved, Error>>,
    assumptions: Vec<String>,
    settings: Settings,
    /// The maps that the application does not create, in order.
    left_out: Vec<MapIdx>,
    supplied: Supplied,
}

impl Linker {
    /// Applies the settings and reads the kernel's configuration.
    pub fn new(object: Arc<Object>, kernel: Environment, settings: &Settings) -> Result<Linker, Error> {
        let (kernel, loader, mut assumptions) = (kernel.visible(), object.loader(), Vec::new());
        let mut maps = settings.apply(&object)?;
        let left_out = leave_out(&mut maps, settings)?;
        maps.iter_mut().for_each(|def| maps::complete(def, loader, &mut assumptions));
        let (mut btf, mut externs) = (object.btf.clone(), Vec::new());
        if let Some(own) = &object.btf {
            let options = object.maps.kconfig.map(|map| &mut maps[map.index()]);
            externs = externs::resolve(&object.externs, own, &kernel, loader, options);
            // Kernels have taken any name for a section since they have had arenas.
            if loader == Loader::Libbpf && !object.tables.is_empty() && !kernel.has_struct("bpf_arena") {
                btf = types::without_question_marks(own)?.map(Arc::new).or(btf);
            }
        }
        let (supplied, amended) = Supplied::new(&settings.functions, btf.as_deref())?;
        let btf = amended.map(Arc::new).or(btf);
        let offered_btf = btf.as_ref().map(|btf| types::fit_to(&kernel, btf, loader));
        let (maps, settings) = (maps.into(), settings.clone());
        let mut linker = Linker {
            object,
            kernel,
            maps,
            btf,
            offered_btf,
            externs,
            assumptions,
            settings,
            left_out,
            supplied,
        };
        linker.note_assumptions();
        Ok(linker)
    }

    fn note_assumptions(&mut self) {
        use MapType::*;
        let (object, loader) = (&self.object, self.object.loader());
        let pinned = object.maps.pinned.iter().filter(|_| loader == Loader::Go);
        self.assumptions.extend(pinned.map(|map| {
            format!("the application sees to the pinning of map '{}'", self.maps[map.index()].name)
        }));
        let foreign = self
            .maps
            .iter()
            .filter(|def| loader == Loader::Aya && matches!(def.map_type, TaskStorage | UserRingbuf | Arena));
        self.assumptions.extend(
            foreign
                .map(|def| format!("the application calls allow_unsupported_maps() for map '{}'", def.name)),
        );
        let unknown =
            self.externs.iter().zip(&object.externs.list).filter(|it| *it.0 == Ok(Resolved::AssumedAddress));
        let names =
            unknown.filter_map(|(_, declared)| Some(object.btf.as_ref()?.ty(declared.declaration).name()));
        self.assumptions.extend(names.map(|name| format!("this kernel has the symbol '{name}'")));
        let supplied = Vec::from_iter(self.settings.functions.keys().map(String::as_str));
        self.assumptions.extend((!supplied.is_empty()).then(|| {
            format!("what the application generates only returns a number: {}", supplied.join(", "))
        }));
    }

    /// Why the loader would give up before it creates a map. No program of the object loads then.
    pub fn refusal(&self) -> Option<Error> {
        let object = &*self.object;
        let checked = refusals::check(object).and_then(|()| match (object.loader(), &object.btf) {
            (Loader::Libbpf, _) => {
                self.externs.iter().try_for_each(|resolved| resolved.clone().map(drop))?;
                refusals::tables::check(object, &self.kernel, &self.settings)?;
                self.check_uncalled_functions()
            }
            (Loader::Aya, Some(btf)) => object
                .code
                .co_re()
                .try_for_each(|it| co_re::check_for_aya(it, btf, self.kernel.types.vmlinux())),
            _ => Ok(()),
        });
        checked.err()
    }

    /// Why the loader would give up on the object as a whole, although each program can be had alone.
    pub fn late_refusal(&self) -> Option<Error> {
        (self.object.loader() == Loader::Go)
            .then(|| refusals::tables::check(&self.object, &self.kernel, &self.settings).err())?
    }

    /// libbpf applies CO-RE to every function, whether a program calls it or not.
    fn check_uncalled_functions(&self) -> Result<(), Error> {
        let (object, code) = (&*self.object, &self.object.code);
        let is_shared = |function: &crate::code::Function| {
            !object.elf.symbols[function.symbol].local
                && object.elf.sections[function.section].name == ".text"
        };
        let mut shared = code.iter().filter(|(_, function)| is_shared(function)).peekable();
        let called: HashSet<usize> =
            code.relocations().filter(|_| shared.peek().is_some()).map(|it| it.symbol).collect();
        shared.filter(|(_, function)| !called.contains(&function.symbol)).try_for_each(|(index, _)| {
            let layout = Layout::of(object, index, &self.kernel)?;
            self.apply_co_re(&layout, &mut layout.concatenate(object), &Target::Kernel).map(drop)
        })
    }

    /// What was taken for granted because only the application, or the machine, can settle it.
    pub fn assumptions(&self) -> &[String] {
        &self.assumptions
    }

    /// The object's types, as the kernel is offered them.
    pub fn btf(&self) -> Option<&Arc<Btf>> {
        self.offered_btf.as_ref()
    }

    /// The maps that the object's `struct_ops` tables become. No program refers to them.
    pub fn table_maps(&self) -> Vec<MapDef> {
        let tables =
            self.object.tables.iter().filter(|it| !it.is_optional && self.settings.creates(&it.name));
        tables.map(|table| table.map()).collect()
    }

    /// Whether the loader gives up if the kernel refuses the object's types, where it would otherwise go on without.
    pub fn insists_on_btf(&self) -> bool {
        let object = &*self.object;
        let is_typed = |entry: &Entry| {
            entry.hook.as_ref().is_some_and(|it| {
                matches!(it.program_type, ProgramType::Tracing | ProgramType::Lsm | ProgramType::Ext)
            })
        };
        match object.loader() {
            Loader::Libbpf => !object.tables.is_empty(),
            Loader::Go => true,
            Loader::Aya => object.programs().iter().any(is_typed) || object.code.co_re().next().is_some(),
        }
    }

    /// The object.
    pub fn object(&self) -> &Arc<Object> {
        &self.object
    }

    /// The maps, which every program shares.
    pub fn maps(&self) -> &Arc<[MapDef]> {
        &self.maps
    }

    /// What the application sets.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Where a program runs, if anything says so. Its target is what the program attaches to.
    pub fn hook(&self, entry: &Entry, options: &LinkOptions) -> Option<Hook> {
        let own = self.settings.programs.get(&entry.name);
        let set = |hook: &Option<Hook>| hook.as_ref()?.target.clone();
        let hook = options.hook.as_ref().or(own.and_then(|it| it.hook.as_ref())).or(entry.hook.as_ref())?;
        let target = (options.attach.clone().or_else(|| set(&options.hook)))
            .or_else(|| own.and_then(|it| it.attach.clone().or_else(|| set(&it.hook))))
            .or_else(|| set(&entry.hook));
        Some(Hook { target, ..*hook })
    }

    /// Links one of [`Object::programs`].
    pub fn link(&self, entry: &Entry, options: &LinkOptions) -> Result<Linked, Error> {
        let object = &*self.object;
        let hook = &self.hook(entry, options).ok_or_else(|| self.unknown_section(entry))?;
        let own = self.settings.programs.get(&entry.name);
        let is_retyped = options.hook.is_some() || own.is_some_and(|it| it.hook.is_some());
        let section = (!is_retyped).then_some(&*entry.section);
        let attach_target = match (&options.target, own) {
            (Target::Kernel, Some(ProgramSettings { target: Some((other, settings)), .. })) => {
                let other = Linker::new(other.clone(), self.kernel.clone(), settings)?;
                self.attach_target(entry, hook, &Target::Object(other.into()))?
            }
            (target, _) => self.attach_target(entry, hook, target)?,
        };
        let layout = Layout::of(object, entry.function, &self.kernel)?;
        let mut insns = layout.concatenate(object);
        let mut poisoned = self.apply_co_re(&layout, &mut insns, &options.target)?;
        let stray_fd = relocate::stray_map_fd(object, &layout, &insns);
        let replaced: Vec<u32> = poisoned.iter().map(|poison| poison.insn).collect();
        let Linker { maps, externs, left_out, supplied, .. } = self;
        let relocator = Relocator { object, maps, externs, left_out, supplied };
        let Loose { poisoned: unresolved, supplied_calls } = relocator.apply(&layout, &mut insns)?;
        poisoned.extend(unresolved);
        let tables = jump_tables::create(object, &self.kernel, &layout, &mut insns, self.maps.len())?;
        let maps = if tables.is_empty() {
            self.maps.clone()
        } else {
            self.maps.iter().cloned().chain(tables).collect()
        };
        if !self.kernel.may_trace || self.kernel.is_locked_down && self.object.loader() == Loader::Libbpf {
            relocate::use_old_probe_reads(&mut insns);
        }
        // A literal descriptor is no map's, but here it could pass for an index. The kernel stops at it.
        let maps = stray_fd.map_or(maps, |at| {
            insns[..at].iter_mut().filter(|insn| relocate::loads_map_fd(insn)).for_each(|insn| insn.src = 0);
            Arc::default()
        });

        let mut program = Program {
            attach_type: attach::attach_type(&self.kernel, object.loader(), section, hook),
            attach_target,
            flags: hook.flags,
            gpl_compatible: object.gpl_compatible,
            maps,
            btf: self.btf.clone(),
            func_info: layout.gather(object, |it| &it.functions, |it: &mut FuncInfo| &mut it.insn),
            line_info: layout.gather(object, |it| &it.lines, |it: &mut LineInfo| &mut it.insn).into(),
            ..Program::new(&entry.name, hook.program_type, insns)
        };
        let generated = supplied.append(&mut program, &supplied_calls);
        if object.loader() == Loader::Libbpf {
            self.add_libbpf_habits(&mut program)?;
        } else if object.loader() == Loader::Go {
            // Quirk: a function's record goes with its first instruction, if CO-RE replaces that.
            program.func_info.retain(|info| !replaced.contains(&info.insn));
        }
        program.btf = match program.btf.take() {
            Some(amended) if self.btf.as_ref().is_some_and(|own| !Arc::ptr_eq(own, &amended)) => {
                Some(types::fit_to(&self.kernel, &amended, object.loader()))
            }
            _ => self.offered_btf.clone(),
        };
        if object.loader() != Loader::Go && !bpfv_abi::is_valid_name(&entry.name) {
            let advice = "use only letters, digits and underscores in its first 15 bytes";
            return Err(refused!("the kernel does not take the name '{}'", entry.name)
                .advise(advice)
                .about(&entry.name));
        }
        let functions = layout.placed(object).map(|(start, function)| {
            let origin = Origin { section: function.section, insn: function.insns.start };
            (start, object.function_name(function).to_owned(), origin)
        });
        let relocations = layout.gather(object, |it: &Annotations| &it.co_re, |it| &mut it.insn);
        let local_types = relocations.iter().filter(|it| it.is_local_id()).map(|it| it.root).collect();
        let nowhere = Origin { section: 0, insn: 0 };
        let generated = generated.into_iter().map(|(start, name)| (start, name.to_owned(), nowhere));
        let first_kernel_type = relocations.iter().find(|it| !it.is_local_id()).map(|it| it.insn);
        Ok(Linked {
            program,
            poisoned,
            local_types,
            first_kernel_type,
            functions: functions.chain(generated).collect(),
        })
    }

    fn unknown_section(&self, entry: &Entry) -> Error {
        let (section, loader) = (&entry.section, self.object.loader());
        let likely = Hook::nearest_section(section).unwrap_or("TYPE");
        let line = project_line("programs", &entry.name, &format!("type = \"{likely}\""));
        Error::Incomplete(format!("the section name '{section}' gives {} no program type", loader.title()))
            .advise(format!("if the application sets one, name it with a line like {line}, or with --type"))
            .about(&entry.name)
    }

    /// Whether the loader passes over a program without an error, as cilium/ebpf does if it has no type.
    pub fn skips(&self, entry: &Entry, options: &LinkOptions) -> bool {
        self.object.loader() == Loader::Go && self.hook(entry, options).is_none()
    }

    fn attach_target(&self, entry: &Entry, hook: &Hook, target: &Target) -> Result<AttachTarget, Error> {
        let name = || {
            hook.target.as_deref().ok_or_else(|| {
                let line = attach::attach_line(&entry.name, "NAME");
                Error::Incomplete(format!("the section '{}' names no function to attach to", entry.section))
                    .advise(format!("name one with {line}, or with --attach"))
                    .about(&entry.name)
            })
        };
        let attaches_to_function =
            !matches!(hook.attach_type, AttachType::TraceRawTp | AttachType::TraceIter);
        match (hook.program_type, target) {
            (ProgramType::StructOps, _) => {
                // What follows `struct_ops/` in a section's name means nothing to a loader.
                let named = entry.hook.as_ref().and_then(|it| it.target.as_deref());
                let given = hook.target.as_deref().filter(|&it| Some(it) != named);
                attach::operation(&self.object, &self.kernel, entry, given)
            }
            (ProgramType::Tracing, Target::User { btf, func }) => {
                Ok(AttachTarget::User { btf: btf.clone(), func: *func })
            }
            (ProgramType::Tracing, _) if hook.attach_type.traces_many() => {
                attach::check_module(&self.kernel, name().unwrap_or_default()).map(|()| AttachTarget::None)
            }
            (ProgramType::Tracing, Target::Object(other)) if attaches_to_function => {
                other.function_to_attach_to(name()?)
            }
            (ProgramType::Ext, Target::Object(other)) => other.function_to_attach_to(name()?),
            (ProgramType::Ext, _) => {
                let line = project_line("programs", &entry.name, "target = \"OBJECT\"");
                Err(Error::Incomplete("a freplace program needs the object that it replaces into".into())
                    .advise(format!("give it with {line}, or with --target"))
                    .about(&entry.name))
            }
            (ProgramType::Tracing | ProgramType::Lsm, _) => {
                let found = attach::in_kernel(
                    &self.kernel,
                    self.object.loader(),
                    hook.attach_type,
                    name()?,
                    &entry.name,
                );
                found.map(AttachTarget::Kernel).map_err(|error| error.about(&entry.name))
            }
            _ => Ok(AttachTarget::None),
        }
    }

    /// The function of this name, in the first program that holds it.
    fn function_to_attach_to(&self, name: &str) -> Result<AttachTarget, Error> {
        let object = &*self.object;
        let holds_it = |entry: &&Entry| {
            Layout::of(object, entry.function, &self.kernel)
                .is_ok_and(|it| it.placed(object).any(|(_, it)| object.function_name(it) == name))
        };
        let entry = object.programs().iter().find(holds_it);
        let entry = entry
            .ok_or_else(|| Error::Setting(format!("no program of the target has a function '{name}'")))?;
        let linked = self.refusal().map_or_else(|| self.link(entry, &LinkOptions::default()), Err);
        let linked = linked.map_err(|error| {
            Error::Setting(format!("the target '{}' cannot be loaded: {error}", entry.name))
        })?;
        let start = linked.functions().find(|&(_, it)| it == name).map(|(start, _)| start);
        let info = linked.program.func_info.iter().find(|info| Some(info.insn) == start);
        let func =
            info.ok_or_else(|| Error::Setting("the target has no BTF: compile it with -g".into()))?.type_id;
        Ok(AttachTarget::Program { program: Arc::new(linked.program), func })
    }

    fn apply_co_re(
        &self,
        layout: &Layout,
        insns: &mut [Insn],
        target: &Target,
    ) -> Result<Vec<Poison>, Error> {
        let Some(btf) = &self.object.btf else { return Ok(Vec::new()) };
        let relocations = layout.gather(&self.object, |it: &Annotations| &it.co_re, |it| &mut it.insn);
        if !relocations.iter().all(|it| it.is_local_id()) {
            self.kernel.require_types("has CO-RE relocations")?;
        }
        let mut targets: Vec<&Btf> = self.kernel.types.iter().map(|(_, btf)| &**btf).collect();
        let mut place = "this kernel";
        if let Target::User { btf, .. } = target {
            targets.insert(0, btf);
            place = "the traced program";
        }
        co_re::relocate(insns, &relocations, btf, &targets, place, self.object.loader())
    }

    fn add_libbpf_habits(&self, program: &mut Program) -> Result<(), Error> {
        // It passes no information about the called functions unless it has some about the first.
        if program.func_info.first().is_some_and(|info| info.insn != 0) {
            program.func_info.clear();
        }
        if program.line_info.first().is_some_and(|info| info.insn != 0) && program.func_info.is_empty() {
            program.line_info = Arc::default();
        }
        let is_user = matches!(program.attach_target, AttachTarget::User { .. });
        if program.func_info.len() > 1
            && !is_user
            && !(self.kernel.may_trace && self.kernel.has_struct("bpf_subprog_arg_info"))
        {
            arg_ctx::emulate(program, &self.kernel)?;
        }
        Ok(())
    }
}

/// Finds the maps that are not created. Each keeps its position, as an array that any kernel takes and nothing names.
fn leave_out(maps: &mut [MapDef], settings: &Settings) -> Result<Vec<MapIdx>, Error> {
    let mut left_out = Vec::new();
    for (def, index) in maps.iter_mut().zip(0..).filter(|(def, _)| !settings.creates(&def.name)) {
        *def = MapDef::new(&def.name, MapType::Array, 4, 4, 1);
        left_out.push(MapIdx(index));
    }
    let mut slots = maps.iter().flat_map(|outer| outer.slots.iter().map(move |(_, slot)| (outer, slot)));
    let held = slots.find_map(|(outer, slot)| match slot {
        Slot::Map(inner) if left_out.contains(inner) => Some((&outer.name, &maps[inner.index()].name)),
        _ => None,
    });
    match held {
        Some((outer, inner)) => {
            Err(Error::Setting(format!("map '{inner}' must be created: '{outer}' holds it")))
        }
        None => Ok(left_out),
    }
}
