//! Finds the function or operation that a program is verified against.

use std::sync::Arc;

use bpfv_abi::{AttachTarget, AttachType, ProgramType};
use bpfv_btf::{KernelTypeId, KernelTypes, Kind, essential_name};

use super::{Layout, LinkOptions, Linker, Target};
use crate::{Entry, Error, Hook, Loader};

/// libbpf attaches USDT programs through a multi-uprobe link wherever the kernel has those.
pub fn attach_type(linker: &Linker, entry: &Entry, hook: &Hook) -> AttachType {
    let is_usdt =
        entry.section.trim_start_matches('?').starts_with("usdt") && entry.hook.as_ref() == Some(hook);
    if is_usdt
        && linker.object.loader() == Loader::Libbpf
        && linker.kernel.has_struct("bpf_uprobe_multi_link")
    {
        return AttachType::TraceUprobeMulti;
    }
    hook.attach_type
}

pub fn target(
    linker: &Linker,
    entry: &Entry,
    hook: &Hook,
    options: &LinkOptions,
) -> Result<AttachTarget, Error> {
    let types = &*linker.kernel.types;
    let name = || {
        let from_section = entry.hook.as_ref().and_then(|hook| hook.target.as_deref());
        options.attach.as_deref().or(hook.target.as_deref()).or(from_section).ok_or_else(|| {
            Error::Incomplete(format!(
                "the section '{}' names no function to attach to; name one with --attach",
                entry.section
            ))
        })
    };
    let attaches_to_function = !matches!(hook.attach_type, AttachType::TraceRawTp | AttachType::TraceIter);
    match (hook.program_type, &options.target) {
        (ProgramType::StructOps, _) => operation(linker, entry, options.attach.as_deref()),
        (ProgramType::Tracing, Target::User { btf, func }) => {
            Ok(AttachTarget::User { btf: btf.clone(), func: *func })
        }
        (ProgramType::Tracing, Target::Object(other)) if attaches_to_function => {
            function_in_object(other, name()?)
        }
        (ProgramType::Ext, Target::Object(other)) => function_in_object(other, name()?),
        (ProgramType::Ext, _) => Err(Error::Incomplete(
            "a freplace program needs the object that it replaces into; give it with --target".into(),
        )),
        (ProgramType::Tracing | ProgramType::Lsm, _) => {
            in_kernel(types, hook.attach_type, name()?).map(AttachTarget::Kernel)
        }
        _ => Ok(AttachTarget::None),
    }
}

/// Looks up `name` or `module:name`.
fn in_kernel(types: &KernelTypes, attach_type: AttachType, name: &str) -> Result<KernelTypeId, Error> {
    let (prefix, kind, noun) = match attach_type {
        AttachType::TraceRawTp => ("btf_trace_", Kind::Typedef, "tracepoint"),
        AttachType::LsmMac | AttachType::LsmCgroup => ("bpf_lsm_", Kind::Func, "LSM hook"),
        AttachType::TraceIter => ("bpf_iter_", Kind::Func, "iterator"),
        _ => ("", Kind::Func, "function"),
    };
    let (module, bare) = name.split_once(':').map_or((None, name), |(module, bare)| (Some(module), bare));
    let names = std::iter::once("vmlinux").chain(types.modules().iter().map(|module| &*module.name));
    let mut parts = types.iter().zip(names).filter(|&(_, name)| module.is_none_or(|module| module == name));
    let full = format!("{prefix}{bare}");
    parts
        .find_map(|((module, btf), _)| Some(KernelTypeId { module, id: btf.find(&full, kind)?.id() }))
        .ok_or_else(|| {
            Error::Missing(format!(
                "this kernel has no {noun} '{name}'; if a module has it, add the module with --btf"
            ))
        })
}

/// The first program of the other object that holds a function of this name.
fn function_in_object(other: &Linker, name: &str) -> Result<AttachTarget, Error> {
    let object = &*other.object;
    let holds_it = |entry: &&Entry| {
        Layout::of(object, entry.function)
            .is_ok_and(|it| it.placed(object).any(|(_, it)| object.function_name(it) == name))
    };
    let entry = object.programs().iter().find(holds_it);
    let entry =
        entry.ok_or_else(|| Error::Setting(format!("no program of the target has a function '{name}'")))?;
    let linked = other.link(entry, &LinkOptions::default());
    let linked = linked
        .map_err(|error| Error::Setting(format!("the target '{}' cannot be loaded: {error}", entry.name)))?;
    let start = linked.functions().find(|&(_, it)| it == name).map(|(start, _)| start);
    let info = linked.program.func_info.iter().find(|info| Some(info.insn) == start);
    let func =
        info.ok_or_else(|| Error::Setting("the target has no BTF: compile it with -g".into()))?.type_id;
    Ok(AttachTarget::Program { program: Arc::new(linked.program), func })
}

/// The operation that `given` names, or else the first that the object's tables use the program for.
fn operation(linker: &Linker, entry: &Entry, given: Option<&str>) -> Result<AttachTarget, Error> {
    let (object, types) = (&*linker.object, &*linker.kernel.types);
    if let Some((ops, member)) = given.and_then(|given| given.split_once(['.', ':'])) {
        return kernel_operation(types, ops, member);
    }
    let uses =
        object.struct_ops.iter().filter(|binding| binding.function == entry.function).filter_map(|binding| {
            let ops = object.btf.as_ref()?.ty(binding.ops);
            Some(kernel_operation(types, essential_name(ops.name()), ops.member(binding.member)?.name()))
        });
    uses.reduce(Result::or).unwrap_or_else(|| {
        Err(Error::Incomplete(
            "no struct_ops table uses this program; name its place with --attach STRUCT.MEMBER".into(),
        ))
    })
}

fn kernel_operation(types: &KernelTypes, ops: &str, member: &str) -> Result<AttachTarget, Error> {
    // The kernel declares a wrapper around each struct that BPF may implement.
    let wrapper = types.find(&format!("bpf_struct_ops_{ops}"), Kind::Struct);
    let found = wrapper
        .and_then(|wrapper| Some((wrapper.module, types.btf(wrapper.module)?.find(ops, Kind::Struct)?)));
    let (module, ty) = found.ok_or_else(|| {
        Error::Missing(match ops {
            "sched_ext_ops" => "this kernel is built without sched_ext; the built-in 6.18 has it".into(),
            _ => format!("this kernel has no struct_ops type '{ops}'"),
        })
    })?;
    let position = ty.members().position(|it| it.is_named(member));
    let position = position
        .ok_or_else(|| Error::Missing(format!("'{ops}' has no operation '{member}' in this kernel")))?;
    Ok(AttachTarget::StructOps { ops: KernelTypeId { module, id: ty.id() }, member: position as u32 })
}
