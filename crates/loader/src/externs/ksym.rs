//! What a `__ksym` declaration refers to on one kernel.

use bpfv_btf::{KernelTypeId, KernelTypes, Kind, Type, essential_name};

use crate::{Error, co_re};

pub enum Resolved {
    /// A function or a typed variable.
    Typed(KernelTypeId),
    /// A variable of type `void`, of which a loader takes only the address.
    Address,
    /// A weak symbol that the kernel lacks.
    Absent,
}

pub fn resolve(declaration: Type, weak: bool, kernel: &KernelTypes) -> Result<Resolved, Error> {
    let (kind, expected) = (declaration.kind(), declaration.target().skip_modifiers());
    let (name, noun) = match kind {
        Kind::Func => (essential_name(declaration.name()), "kfunc"),
        _ => (declaration.name(), "variable"),
    };
    if expected.is_void() {
        // BTF lists few variables, so only kallsyms could say. A strong symbol is taken on trust.
        let known = || [Kind::Func, Kind::Var].iter().any(|&kind| kernel.find(name, kind).is_some());
        return Ok(if !weak || known() { Resolved::Address } else { Resolved::Absent });
    }
    let Some((id, actual)) = kernel.find(name, kind).and_then(|id| Some((id, kernel.get(id)?))) else {
        return if weak {
            Ok(Resolved::Absent)
        } else {
            Err(Error::Missing(format!("this kernel has no {noun} '{name}'")))
        };
    };
    match co_re::types_are_compatible(expected, actual.target())? {
        true => Ok(Resolved::Typed(id)),
        // Several flavours of a kfunc may be declared, for the kernel to have one of.
        false if weak && kind == Kind::Func => Ok(Resolved::Absent),
        false => Err(Error::Missing(format!("the {noun} '{name}' has another type in this kernel"))),
    }
}
