//! Finds the kernel's function or operation that a program is verified against.

use bpfv_abi::{AttachTarget, AttachType};
use bpfv_btf::{KernelTypeId, Kind, ModuleIdx, essential_name};

use crate::environment::Environment;
use crate::error::{Error, did_you_mean, project_line, refused};
use crate::hook::Hook;
use crate::loader::Loader;
use crate::object::{Entry, Object};
use crate::struct_ops::kernel_table;

/// libbpf attaches USDT programs through a multi-uprobe link wherever the kernel has those.
/// `section` is the one that gave the program its hook, if one did.
pub fn attach_type(kernel: &Environment, loader: Loader, section: Option<&str>, hook: &Hook) -> AttachType {
    let is_usdt = section.is_some_and(|it| it.trim_start_matches('?').starts_with("usdt"));
    if is_usdt && loader == Loader::Libbpf && kernel.has_struct("bpf_uprobe_multi_link") {
        return AttachType::TraceUprobeMulti;
    }
    hook.attach_type
}

/// Looks up `name`, or for libbpf also `module:name`.
pub fn in_kernel(
    kernel: &Environment,
    loader: Loader,
    attach_type: AttachType,
    name: &str,
    program: &str,
) -> Result<KernelTypeId, Error> {
    if attach_type == AttachType::LsmCgroup && loader == Loader::Go {
        let error = refused!("cilium/ebpf does not look up the hook of an lsm_cgroup program");
        return Err(error.advise("use SEC(\"lsm/...\"), or load the object with libbpf"));
    }
    let (prefix, kind, noun) = match attach_type {
        AttachType::TraceRawTp => ("btf_trace_", Kind::Typedef, "tracepoint"),
        AttachType::LsmMac | AttachType::LsmCgroup => ("bpf_lsm_", Kind::Func, "LSM hook"),
        AttachType::TraceIter => ("bpf_iter_", Kind::Func, "iterator"),
        _ => ("", Kind::Func, "function"),
    };
    kernel.require_types("attaches to a function or a type of the kernel")?;
    let qualified = name.split_once(':').filter(|_| loader == Loader::Libbpf);
    let (module, bare) = qualified.map_or((None, name), |(module, bare)| (Some(module), bare));
    let names = std::iter::once("vmlinux").chain(kernel.types.modules().iter().map(|module| &*module.name));
    let mut parts =
        kernel.types.iter().zip(names).filter(|&(_, name)| module.is_none_or(|module| module == name));
    let full = format!("{prefix}{bare}");
    let found = parts.find_map(|((module, btf), _)| {
        let mut named = btf.find_all(&full).filter(|ty| ty.kind() == kind);
        Some((KernelTypeId { module, id: named.next()?.id() }, named.next().is_some()))
    });
    let missing = |message: String, advice: &str| Err(Error::Missing(message).advise(advice));
    let elsewhere = &format!("name another with {}, or with --attach", attach_line(program, "NAME"));
    match found {
        Some((_, true)) if loader == Loader::Go => missing(
            format!("this kernel has several of the {noun} '{name}', and cilium/ebpf takes none"),
            elsewhere,
        ),
        Some((id, _)) if id.module == ModuleIdx::VMLINUX => Ok(id),
        Some(_) if loader == Loader::Aya => {
            missing(format!("the {noun} '{name}' is in a module, where aya does not look"), elsewhere)
        }
        Some((id, _)) if kind != Kind::Func || kernel.symbols_named(&full) != Some(0) => Ok(id),
        _ => {
            let (place, advice) = kernel.module_advice(&full, kind).unwrap_or_else(|| {
                // Of all the kernel's functions, some would be close to any name.
                let (hint, inlined) = if prefix.is_empty() {
                    (String::new(), "the compiler may have inlined it: attach to a caller. ")
                } else {
                    let others = kernel.types.vmlinux().own_types().filter(|ty| ty.kind() == kind);
                    (did_you_mean(bare, others.filter_map(|ty| ty.name().strip_prefix(prefix))), "")
                };
                (
                    hint,
                    format!("{inlined}If it is in a module, add that with --module or --btf; or {elsewhere}"),
                )
            });
            missing(format!("this kernel has no {noun} '{name}'{place}"), &advice)
        }
    }
}

/// A pattern for many functions may start with their module, which libbpf then opens.
pub fn check_module(kernel: &Environment, pattern: &str) -> Result<(), Error> {
    match pattern.split_once(':') {
        Some((module, _)) if !kernel.types.modules().iter().any(|loaded| loaded.name == module) => {
            Err(Error::Missing(format!("this kernel has no module '{module}'"))
                .advise("add it with --module or --btf"))
        }
        _ => Ok(()),
    }
}

/// The operation that `given` names, or else the first that the object's tables use the program for.
pub fn operation(
    object: &Object,
    kernel: &Environment,
    entry: &Entry,
    given: Option<&str>,
) -> Result<AttachTarget, Error> {
    if let Some((ops, member)) = given.and_then(|given| given.split_once(['.', ':'])) {
        return kernel_operation(kernel, ops, member);
    }
    let uses = object
        .tables
        .iter()
        .flat_map(|table| table.operations.iter().map(move |operation| (table, operation)));
    let uses =
        uses.filter(|(_, (_, function))| *function == entry.function).filter_map(|(table, &(member, _))| {
            let ops = object.btf.as_ref()?.ty(table.ops);
            Some(kernel_operation(kernel, essential_name(ops.name()), ops.member(member)?.name()))
        });
    uses.reduce(Result::or).unwrap_or_else(|| {
        let line = attach_line(&entry.name, "STRUCT.MEMBER");
        Err(Error::Incomplete("no struct_ops table uses this program".into())
            .advise(format!("name its place with {line}, or with --attach STRUCT.MEMBER"))
            .about(&entry.name))
    })
}

pub fn attach_line(program: &str, target: &str) -> String {
    project_line("programs", program, &format!("attach = \"{target}\""))
}

fn kernel_operation(kernel: &Environment, name: &str, member: &str) -> Result<AttachTarget, Error> {
    let (ops, ty) = kernel_table(kernel, name)?;
    let position = ty.members().position(|it| it.is_named(member));
    let position = position
        .ok_or_else(|| Error::Missing(format!("'{name}' has no operation '{member}' in this kernel")))?;
    Ok(AttachTarget::StructOps { ops, member: position as u32 })
}
