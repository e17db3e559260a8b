//! What a path holds and must give back: references, locks and critical sections.

use bpfv_isa::InsnIdx;

use super::{FrameIdx, Id};
use crate::target::{MapRef, Source};

/// What a lock is part of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LockOwner {
    Map(MapRef),
    /// An allocated object, typed in this BTF.
    Object(Source),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ResourceKind {
    /// An acquired pointer, dynptr or iterator.
    Reference,
    /// Interrupts are disabled.
    Irq,
    SpinLock(LockOwner),
    ResilientLock(LockOwner),
    ResilientIrqLock(LockOwner),
}

/// One thing that is held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub kind: ResourceKind,
    pub id: Id,
    /// The reference that must outlive it.
    pub parent: Id,
    pub acquired_at: InsnIdx,
    /// The frame of the callback that acquired it, or frame 0.
    pub callback: FrameIdx,
}

/// Everything that a path holds. Pruning compares all of it.
#[derive(Debug, Default)]
pub(crate) struct Resources {
    /// In the kernel's order. Only kernels that allow several locks list locks here.
    pub held: Vec<Resource>,
    /// Where each frame has its own list: what each caller held when it made its call.
    pub held_by_callers: Vec<(FrameIdx, Resource)>,
    pub sections: Sections,
}

/// The critical sections that a path is in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Sections {
    /// The innermost lock, and the id of the value that it is in.
    pub lock: Option<(LockOwner, Id)>,
    /// The innermost section with interrupts disabled.
    pub irq: Id,
    pub preempt_depth: u32,
    pub rcu_depth: u16,
    /// The kernel's own flag: set in a callback that may sleep, and in some kernels in a sleepable program.
    pub sleepable: bool,
}

impl Resources {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        let Sections { lock, irq, preempt_depth, rcu_depth, sleepable } = self.sections;
        self.held.len() | self.held_by_callers.len() == 0
            && lock.is_none()
            && irq.0 | preempt_depth | u32::from(rcu_depth) == 0
            && !sleepable
    }

    #[inline]
    pub fn copy_from(&mut self, other: &Resources) {
        self.sections = other.sections;
        if !(self.held.is_empty() && other.held.is_empty()) {
            self.held.clone_from(&other.held);
        }
        if !(self.held_by_callers.is_empty() && other.held_by_callers.is_empty()) {
            self.held_by_callers.clone_from(&other.held_by_callers);
        }
    }
}
