//! Makes each of an object's programs ready for one kernel.

mod arg_ctx;
mod attach;
mod layout;
mod relocate;

use std::sync::Arc;

use bpfv_abi::{AttachTarget, FuncInfo, KernelConfig, KernelVersion, LineInfo, MapDef, Program};
use bpfv_btf::{Btf, KernelTypes, Kind, TypeId};
use bpfv_isa::Insn;

pub(crate) use layout::EXCEPTION_CALLBACK_TAG;
use layout::Layout;
pub(crate) use relocate::{poisoned_call, set_imm64};

use crate::btf_ext::Annotations;
use crate::elf::SectionIdx;
use crate::externs::kconfig;
use crate::{Assignment, Entry, Error, Hook, Loader, Object, co_re, did_you_mean, maps};

/// What a loader can find out about the kernel that it runs on.
#[derive(Clone, Debug)]
pub struct Environment {
    /// Its types.
    pub types: Arc<KernelTypes>,
    /// Its configuration.
    pub config: KernelConfig,
    /// Its version.
    pub version: KernelVersion,
}

impl Environment {
    // A loader probes for a feature by using it. The kernel's types tell as much.
    pub(crate) fn has_function(&self, name: &str) -> bool {
        self.types.vmlinux().find(name, Kind::Func).is_some()
    }

    fn has_struct(&self, name: &str) -> bool {
        self.types.vmlinux().find(name, Kind::Struct).is_some()
    }
}

/// What an application sets between opening an object and loading it.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// Values for global variables.
    pub globals: Vec<Assignment>,
    /// Capacities for maps, by name.
    pub max_entries: Vec<(String, u32)>,
}

/// What an application sets on one program.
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

/// An instruction that could not be relocated. The verifier rejects the program only if it is reached.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Poison {
    /// The instruction.
    pub insn: u32,
    /// What the kernel lacks, as a sentence.
    pub reason: String,
}

impl Poison {
    pub(crate) const ABSENT: &str = "does not exist in this kernel";

    /// What is missing altogether, such as `the field 'task_struct.state'`, if anything is.
    pub fn lacking(&self) -> Option<&str> {
        self.reason.strip_suffix(Poison::ABSENT).map(str::trim_end)
    }
}

/// Where an instruction lies in its object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub(crate) section: SectionIdx,
    pub(crate) insn: u32,
}

/// A program that is ready for the verifier.
#[derive(Clone, Debug)]
pub struct Linked {
    /// What the kernel would get.
    pub program: Program,
    /// The instructions that could not be relocated.
    pub poisoned: Vec<Poison>,
    /// Each function's first instruction, its name and where it came from.
    functions: Vec<(u32, String, Origin)>,
}

impl Linked {
    /// Each function's first instruction and its symbol's name, in order. These need no BTF.
    pub fn functions(&self) -> impl Iterator<Item = (u32, &str)> {
        self.functions.iter().map(|(start, name, _)| (*start, &**name))
    }

    /// Where an instruction came from, for [`DebugInfo`](crate::DebugInfo).
    pub fn origin(&self, insn: u32) -> Option<Origin> {
        let (start, _, origin) =
            self.functions[..self.functions.partition_point(|it| it.0 <= insn)].last()?;
        Some(Origin { insn: origin.insn.checked_add(insn - start)?, ..*origin })
    }
}

/// An object whose maps are settled for one kernel. Its programs share them.
pub struct Linker {
    object: Arc<Object>,
    kernel: Environment,
    maps: Arc<[MapDef]>,
    /// For each configuration option, why the kernel has no value for it.
    kconfig_errors: Vec<Option<Error>>,
}

impl Linker {
    /// Applies the settings and reads the kernel's configuration.
    pub fn new(object: Arc<Object>, kernel: Environment, settings: &Settings) -> Result<Linker, Error> {
        let mut maps = object.maps.defs.clone();
        for (name, max_entries) in &settings.max_entries {
            let hint = || did_you_mean(name, object.maps().iter().map(|def| &*def.name));
            let def = maps.iter_mut().find(|def| def.name == *name);
            def.ok_or_else(|| Error::Setting(format!("there is no map '{name}'{}", hint())))?.max_entries =
                *max_entries;
        }
        maps.iter_mut().for_each(maps::complete);
        for assignment in &settings.globals {
            assignment.apply(&object, &mut maps)?;
        }
        let mut kconfig_errors = Vec::new();
        if let (Some(map), Some(btf)) = (object.maps.kconfig, &object.btf) {
            let data = &mut maps[map.index()].data;
            data.resize(object.externs.kconfig_size as usize, 0);
            for option in &object.externs.list {
                let Some(offset) = option.kconfig_offset else { break };
                let value = kconfig::value(btf.ty(option.declaration), option.weak, &kernel);
                let stored = value
                    .map(|value| data[offset as usize..].iter_mut().zip(value).for_each(|(to, it)| *to = it));
                kconfig_errors.push(stored.err());
            }
        }
        Ok(Linker { object, kernel, maps: maps.into(), kconfig_errors })
    }

    /// The object.
    pub fn object(&self) -> &Arc<Object> {
        &self.object
    }

    /// The maps, which every program shares.
    pub fn maps(&self) -> &Arc<[MapDef]> {
        &self.maps
    }

    /// Links one of [`Object::programs`].
    pub fn link(&self, entry: &Entry, options: &LinkOptions) -> Result<Linked, Error> {
        let object = &*self.object;
        let hook = options.hook.as_ref().or(entry.hook.as_ref()).ok_or_else(|| {
            Error::Incomplete(format!(
                "the section name '{}' gives no program type; name one with --type",
                entry.section
            ))
        })?;
        let attach_target = attach::target(self, entry, hook, options)?;
        let layout = Layout::of(object, entry.function)?;
        let mut insns = layout.concatenate(object);
        let mut poisoned = self.apply_co_re(&layout, &mut insns, &options.target)?;
        let stray_fd = relocate::stray_map_fd(object, &layout, &insns);
        poisoned.extend(relocate::apply(self, &layout, &mut insns)?);
        // A literal descriptor is no map's, but here it could pass for an index. The kernel stops at it.
        let maps = stray_fd.map_or(self.maps.clone(), |at| {
            insns[..at].iter_mut().filter(|insn| relocate::loads_map_fd(insn)).for_each(|insn| insn.src = 0);
            Arc::default()
        });

        let mut program = Program {
            attach_type: attach::attach_type(self, entry, hook),
            attach_target,
            flags: hook.flags,
            gpl_compatible: object.gpl_compatible,
            maps,
            btf: object.btf.clone(),
            func_info: layout.gather(object, |it| &it.functions, |it: &mut FuncInfo| &mut it.insn),
            line_info: layout.gather(object, |it| &it.lines, |it: &mut LineInfo| &mut it.insn),
            ..Program::new(&entry.name, hook.program_type, insns)
        };
        if object.loader() == Loader::Libbpf {
            self.add_libbpf_habits(&mut program)?;
        }
        let functions = layout.placed(object).map(|(start, function)| {
            let origin = Origin { section: function.section, insn: function.insns.start };
            (start, object.function_name(function).to_owned(), origin)
        });
        Ok(Linked { program, poisoned, functions: functions.collect() })
    }

    fn apply_co_re(
        &self,
        layout: &Layout,
        insns: &mut [Insn],
        target: &Target,
    ) -> Result<Vec<Poison>, Error> {
        let Some(btf) = &self.object.btf else { return Ok(Vec::new()) };
        let relocations = layout.gather(&self.object, |it: &Annotations| &it.co_re, |it| &mut it.insn);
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
            program.line_info.clear();
        }
        let is_user = matches!(program.attach_target, AttachTarget::User { .. });
        if program.func_info.len() > 1 && !is_user && !self.kernel.has_struct("bpf_subprog_arg_info") {
            arg_ctx::emulate(program)?;
        }
        Ok(())
    }
}
