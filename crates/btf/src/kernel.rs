//! A kernel's types: those of vmlinux, and of each loaded module.

use std::borrow::Cow;
use std::sync::Arc;

use crate::{Btf, Error, Kind, Type, TypeId};

/// Which part of the kernel a type belongs to: 0 is vmlinux, and modules count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ModuleIdx(pub u16);

impl ModuleIdx {
    /// The kernel proper.
    pub const VMLINUX: ModuleIdx = ModuleIdx(0);
}

/// A type of the kernel or of one of its modules.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct KernelTypeId {
    /// Whose types `id` counts in.
    pub module: ModuleIdx,
    /// The type.
    pub id: TypeId,
}

/// A loaded module.
#[derive(Clone, Debug)]
pub struct Module {
    /// Its name, such as `nf_conntrack`.
    pub name: String,
    /// Its types, which build on vmlinux's.
    pub btf: Arc<Btf>,
}

/// Every type that a kernel knows.
#[derive(Clone, Debug)]
pub struct KernelTypes {
    vmlinux: Arc<Btf>,
    modules: Vec<Module>,
}

impl KernelTypes {
    /// A kernel with no modules loaded.
    pub fn new(vmlinux: impl Into<Arc<Btf>>) -> KernelTypes {
        KernelTypes { vmlinux: vmlinux.into(), modules: Vec::new() }
    }

    /// Loads a module's raw BTF.
    pub fn add_module(
        &mut self,
        name: &str,
        data: impl Into<Cow<'static, [u8]>>,
    ) -> Result<ModuleIdx, Error> {
        let index =
            i16::try_from(self.modules.len() + 1).map_err(|_| Error::Header("there are too many modules"))?;
        let btf = Arc::new(Btf::parse_split(self.vmlinux.clone(), data)?);
        self.modules.push(Module { name: name.to_owned(), btf });
        Ok(ModuleIdx(index as u16))
    }

    /// The types of the kernel proper.
    #[inline]
    pub fn vmlinux(&self) -> &Arc<Btf> {
        &self.vmlinux
    }

    /// The modules; the first has index 1.
    pub fn modules(&self) -> &[Module] {
        &self.modules
    }

    /// The types of vmlinux or of a module. A module's include vmlinux's.
    #[inline]
    pub fn btf(&self, module: ModuleIdx) -> Option<&Arc<Btf>> {
        match module.0.checked_sub(1) {
            None => Some(&self.vmlinux),
            Some(index) => self.modules.get(usize::from(index)).map(|module| &module.btf),
        }
    }

    /// The type with this id, if there is one.
    #[inline]
    pub fn get(&self, id: KernelTypeId) -> Option<Type<'_>> {
        self.btf(id.module)?.get(id.id)
    }

    /// vmlinux, then each module.
    pub fn iter(&self) -> impl Iterator<Item = (ModuleIdx, &Arc<Btf>)> {
        let modules = self.modules.iter().zip(1..).map(|(module, index)| (ModuleIdx(index), &module.btf));
        std::iter::once((ModuleIdx::VMLINUX, &self.vmlinux)).chain(modules)
    }

    /// The first type of this name and kind, in vmlinux or else in a module.
    pub fn find(&self, name: &str, kind: Kind) -> Option<KernelTypeId> {
        self.iter().find_map(|(module, btf)| Some(KernelTypeId { module, id: btf.find(name, kind)?.id() }))
    }
}
