//! Takes and drops spin locks, plain and resilient.

use bpfv_isa::Reg;

use super::fields::FieldUse;
use crate::fault::{Rejection, ResourceFault, Result};
use crate::rules::{Rules, View};
use crate::state::{Class, Flags, Id, LockOwner, Pointee, Resource, ResourceKind, Value};
use crate::target::Feature;
use crate::target::maps::fields::FieldKind;

/// Which functions take and drop a lock. One that is taken by one pair cannot be dropped by another.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LockFamily {
    Plain,
    Resilient,
    ResilientIrq,
}

impl LockFamily {
    fn prefix(self) -> &'static str {
        if self == LockFamily::Plain { "bpf_spin" } else { "bpf_res_spin" }
    }

    fn resource(self, owner: LockOwner) -> ResourceKind {
        match self {
            LockFamily::Plain => ResourceKind::SpinLock(owner),
            LockFamily::Resilient => ResourceKind::ResilientLock(owner),
            LockFamily::ResilientIrq => ResourceKind::ResilientIrqLock(owner),
        }
    }
}

/// What tells one lock from another: the map or the BTF of what holds it, and that pointer's id.
pub(super) fn lock_in(value: &Value) -> Option<(LockOwner, Id)> {
    match value.target {
        Pointee::Map { map, .. } => Some((LockOwner::Map(map), value.id)),
        Pointee::Btf(ty) => Some((LockOwner::Object(ty.source), value.id)),
        _ => None,
    }
}

fn as_lock(resource: &Resource) -> Option<(LockOwner, Id)> {
    use ResourceKind::*;
    match resource.kind {
        SpinLock(owner) | ResilientLock(owner) | ResilientIrqLock(owner) => Some((owner, resource.id)),
        Reference | Irq => None,
    }
}

impl<V: View> Rules<'_, V> {
    /// Whether a value points to something with a lock in it, so that its id must be kept.
    #[inline(always)]
    pub(in crate::rules) fn holds_lock(&self, value: &Value) -> bool {
        let is_lock = |kind| matches!(kind, FieldKind::SpinLock | FieldKind::ResSpinLock);
        self.record_of(value).is_some_and(|record| record.any(is_lock))
    }

    pub(super) fn is_locked(&self, lock: (LockOwner, Id)) -> bool {
        let resources = self.view.resources();
        resources.sections.lock == Some(lock) || resources.held.iter().any(|held| as_lock(held) == Some(lock))
    }

    pub(super) fn lock(&mut self, reg: Reg, family: LockFamily) -> Result {
        let (owner, id) = self.lock_at(reg, family)?;
        let is_resilient = |held: &&Resource| !matches!(held.kind, ResourceKind::SpinLock(_));
        if self
            .view
            .resources()
            .held
            .iter()
            .filter(is_resilient)
            .any(|held| as_lock(held) == Some((owner, id)))
        {
            return Err(ResourceFault::Deadlock.into());
        }
        if self.has(Feature::LocksNest) {
            self.hold(family.resource(owner), id);
        }
        // Quirk: where a lock is known by its id alone, one without an id is never seen to be held.
        if id.is_some() || self.has(Feature::LocksKnowTheirOwner) {
            self.view.resources_mut().sections.lock = Some((owner, id));
        }
        Ok(())
    }

    pub(super) fn unlock(&mut self, reg: Reg, family: LockFamily) -> Result {
        let (owner, id) = self.lock_at(reg, family)?;
        let (target, resources) = (&self.target, self.view.resources_mut());
        let innermost = resources
            .sections
            .lock
            .ok_or_else(|| Rejection::from(ResourceFault::UnlockWithoutLock(family.prefix())))?;
        let is_innermost =
            innermost.1 == id && (innermost.0 == owner || !target.has(Feature::LocksKnowTheirOwner));
        if target.has(Feature::LocksNest) {
            let index =
                resources.held.iter().position(|held| held.kind == family.resource(owner) && held.id == id);
            let index = index.ok_or(ResourceFault::UnlockOfAnotherLock(family.prefix()))?;
            if !is_innermost {
                return Err(ResourceFault::UnlockOutOfOrder(family.prefix()).into());
            }
            resources.held.remove(index);
            resources.sections.lock = resources.held.iter().rev().find_map(as_lock);
        } else if is_innermost {
            resources.sections.lock = None;
        } else {
            return Err(ResourceFault::UnlockOfAnotherLock(family.prefix()).into());
        }
        // Only the lock kept the nodes of its lists and trees from being freed.
        let spared =
            if self.has(Feature::UntrustedObjectsAreUnowned) { Flags::UNTRUSTED } else { Flags::empty() };
        self.invalidate(Class::POINTERS, |value| value.ty.is_non_owning() && !value.ty.has(spared));
        self.leave_section();
        Ok(())
    }

    fn lock_at(&self, reg: Reg, family: LockFamily) -> Result<(LockOwner, Id)> {
        let kind = if family == LockFamily::Plain { FieldKind::SpinLock } else { FieldKind::ResSpinLock };
        self.check_field(reg, kind, FieldUse::Checked)?;
        lock_in(self.view.reg(reg)).ok_or_else(|| self.internal_error("unknown reg type for lock check"))
    }
}
