//! The kernel's iterators, and what each hands to its program.

use self::Item::*;
use crate::target::context::arguments::Argument;
use crate::target::{Feature, Kernel};
use crate::ty::{Flags, Kind};

/// An argument of an iterator. Each is null in the last call, which ends the iteration.
#[derive(Clone, Copy, Debug)]
enum Item {
    Object(&'static str),
    /// An object that is trusted in a kernel with the kfuncs that were made for it.
    Trusted(&'static str, Feature),
    Key,
    Value,
}

/// An iterator. A build has it if it has the function `bpf_iter_NAME`.
#[derive(Debug)]
pub struct Iterator {
    pub name: &'static str,
    /// The arguments that may be null, by position.
    items: &'static [(usize, Item)],
}

const fn row(name: &'static str, items: &'static [(usize, Item)]) -> Iterator {
    Iterator { name, items }
}

static ITERATORS: &[Iterator] = &[
    row("bpf_link", &[(1, Object("bpf_link"))]),
    row("bpf_map", &[(1, Trusted("bpf_map", Feature::MapCountKfunc))]),
    row("bpf_map_elem", &[(2, Key), (3, Value)]),
    row("bpf_prog", &[(1, Object("bpf_prog"))]),
    row("bpf_sk_storage_map", &[(2, Object("sock")), (3, Value)]),
    row("cgroup", &[(1, Trusted("cgroup", Feature::TaskIterators))]),
    row("dmabuf", &[(1, Object("dma_buf"))]),
    row("ipv6_route", &[(1, Object("fib6_info"))]),
    row("kmem_cache", &[(1, Trusted("kmem_cache", Feature::SlabKfuncs))]),
    row("ksym", &[(1, Object("kallsym_iter"))]),
    row("netlink", &[(1, Object("netlink_sock"))]),
    row("sockmap", &[(2, Key), (3, Object("sock"))]),
    row("task", &[(1, Trusted("task_struct", Feature::TaskIterators))]),
    row("task_file", &[(1, Object("task_struct")), (3, Object("file"))]),
    row("task_vma", &[(1, Object("task_struct")), (2, Object("vm_area_struct"))]),
    row("tcp", &[(1, Trusted("sock_common", Feature::SocketKfuncs))]),
    row("udp", &[(1, Trusted("udp_sock", Feature::SocketKfuncs))]),
    row("unix", &[(1, Object("unix_sock"))]),
];

impl Iterator {
    /// The iterator that a kernel function stands for.
    pub fn of(function: &str) -> Option<&'static Iterator> {
        let name = function.strip_prefix("bpf_iter_")?;
        ITERATORS.iter().find(|iterator| iterator.name == name)
    }

    /// The argument at `index`, unless the prototype says all there is to say about it.
    pub fn argument(&self, index: usize, kernel: &Kernel) -> Option<Argument> {
        let object = |name, flags| {
            Some(Argument::Object {
                ty: kernel.find_struct(name)?,
                flags: Flags::MAYBE_NULL | flags,
                declared: None,
            })
        };
        match self.items.iter().find(|item| item.0 == index)?.1 {
            Trusted(name, kfuncs) if kernel.has(kfuncs) => object(name, Flags::TRUSTED),
            Object(name) | Trusted(name, _) => object(name, Flags::empty()),
            Key => Some(Argument::Buffer(Kind::Buf.with(Flags::MAYBE_NULL | Flags::RDONLY))),
            Value => Some(Argument::Buffer(Kind::Buf.with(Flags::MAYBE_NULL))),
        }
    }
}
