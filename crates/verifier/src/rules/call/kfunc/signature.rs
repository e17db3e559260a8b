//! Reads a kfunc's prototype from the kernel's BTF, once for all the calls to it.

use std::rc::Rc;

use bpfv_btf::{KernelTypeId, ModuleIdx, Type, TypeId};

use crate::fault::{FunctionFault, KfuncFault, Rejection, Result};
use crate::rules::{Rules, View};
use crate::target::kfuncs::{self, Flags, Offer, Parameter, Special};
use crate::target::{Feature, Source, TypeRef, Wording};

/// The kfuncs that have been called. The kernel allows a program 256 at most.
#[derive(Default)]
pub(in crate::rules::call) struct Resolved<'a>(Vec<((u32, i16), Rc<Kfunc<'a>>)>);

/// A kfunc that the program may call.
pub(super) struct Kfunc<'a> {
    pub name: &'a str,
    pub id: u32,
    pub special: Special,
    pub offer: &'static Offer,
    source: Source,
    /// Whether messages call its arguments by their registers.
    pub names_registers: bool,
    pub parameters: Vec<Parameter<'a>>,
    /// Without modifiers.
    pub result: Type<'a>,
    /// What the result points to, if it is a pointer.
    pub result_pointee: Option<Type<'a>>,
}

impl Kfunc<'_> {
    /// Whether it has any of these flags.
    pub fn is(&self, flags: Flags) -> bool {
        self.offer.flags.intersects(flags)
    }

    /// A reference to a type in its prototype.
    pub fn refer_to(&self, ty: Type<'_>) -> TypeRef {
        TypeRef::of(self.source, ty)
    }
}

impl<'a, V: View> Rules<'a, V> {
    fn kfunc_type(&self, id: u32, module: i16) -> Option<Type<'a>> {
        self.kernel.types().get(KernelTypeId { module: ModuleIdx(module as u16), id: TypeId(id) })
    }

    /// This kernel's rows for a kfunc, whoever may call it.
    pub(super) fn kfunc_offers(&self, id: u32, module: i16) -> impl Iterator<Item = &'static Offer> {
        kfuncs::offers(self.kfunc_type(id, module).map_or("", Type::name), self.kernel.target())
    }

    #[inline(always)]
    pub(super) fn kfunc(&mut self, id: u32, module: i16) -> Result<Rc<Kfunc<'a>>> {
        match self.calls.kfuncs.0.iter().find(|known| known.0 == (id, module)) {
            Some((_, kfunc)) => Ok(kfunc.clone()),
            None => self.resolve_kfunc(id, module),
        }
    }

    #[cold]
    fn resolve_kfunc(&mut self, id: u32, module: i16) -> Result<Rc<Kfunc<'a>>> {
        let kfunc = Rc::new(self.read_kfunc(id, module)?);
        self.calls.kfuncs.0.push(((id, module), kfunc.clone()));
        Ok(kfunc)
    }

    fn read_kfunc(&self, id: u32, module: i16) -> Result<Kfunc<'a>> {
        let function = self.kfunc_type(id, module).unwrap_or_else(|| self.kernel.vmlinux().ty(TypeId::VOID));
        let (name, prototype, release) = (function.name(), function.target(), self.kernel.release());
        // A function is registered with the module that defines it, and with no other.
        let offer = kfuncs::find(name, &self.target, self.calls.sets)
            .filter(|_| function.id() >= function.btf().first_id())
            .ok_or_else(|| match kfuncs::is_foreign(function, &self.target) {
                true => Rejection::unsupported(format_args!(
                    "the kfunc {name}, which Linux {release} does not have"
                )),
                false => KfuncFault::KfuncNotAvailable(name.to_owned()).into(),
            })?;
        let parameters = Parameter::all(function, Some(offer), &self.target, |ty| self.declares_context(ty));
        let count = parameters.len();
        if count > bpfv_isa::Reg::ARGS.len() {
            return Err(match self.has(Feature::KfuncPrototypesDecide) {
                true => Rejection::unsupported(format_args!("the arguments that {name} takes on the stack")),
                false => FunctionFault::TooManyArguments { name: name.to_owned(), count }.into(),
            });
        }
        let result = prototype.target().skip_modifiers();
        Ok(Kfunc {
            name,
            id,
            special: offer.special,
            offer,
            source: if module == 0 { Source::Vmlinux } else { Source::Module(module as u16) },
            names_registers: self.says(Wording::NamesArgumentRegisters),
            parameters,
            result,
            result_pointee: result.pointee(),
        })
    }
}
