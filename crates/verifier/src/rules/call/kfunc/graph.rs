//! Allocated objects as arguments: dropping and counting them, and the lists and trees that own them.

use bpfv_abi::{AttachType, ProgramType};
use bpfv_isa::Reg;

use super::KfuncCall;
use super::arguments::Argument;
use super::signature::Kfunc;
use crate::fault::{KfuncFault, Result};
use crate::rules::call::fields::{check_offset_is_constant, known_offset};
use crate::rules::call::following;
use crate::rules::call::lock::lock_in;
use crate::rules::{Rules, View};
use crate::state::{Flags, Id, Kind, Pointee, Type, Value};
use crate::target::Feature;
use crate::target::kfuncs::Special;
use crate::target::maps::fields::{Field, FieldKind};

const OWNED: Type = Kind::Btf.with(Flags::ALLOC);

/// What the kernel gives as the offset of a lock that is not there.
const NO_LOCK: i64 = -22;

/// Whether a pointer of this type can lead to a lock, a list or a tree.
pub(super) fn may_hold_fields(ty: Type) -> bool {
    ty.is(Kind::MapValue) || ty == OWNED
}

impl<V: View> Rules<'_, V> {
    fn check_is_referenced(&self, value: &Value) -> Result {
        if self.reference_of(value).is_some() { Ok(()) } else { Err(KfuncFault::ObjectNotReferenced.into()) }
    }

    /// Whether an object was kept alive only by an RCU section that has ended, in a kernel that minds.
    fn has_lapsed(&self, object: &Value) -> bool {
        object.ty.has(Flags::UNTRUSTED) && self.has(Feature::UntrustedObjectsAreUnowned)
    }

    pub(super) fn check_object_to_drop(&self, argument: Argument<'_>) -> Result {
        let value = self.view.reg(argument.reg);
        let (dropper, name) = match value.ty {
            ty if ty == OWNED => (Special::ObjDrop, "bpf_obj_drop"),
            ty if ty == Kind::Btf.with(Flags::ALLOC | Flags::PERCPU) => {
                (Special::PerCpuObjDrop, "bpf_percpu_obj_drop")
            }
            _ => return Err(argument.wrong("expected pointer to allocated object")),
        };
        if argument.kfunc.special != dropper {
            let suffix = if self.has(Feature::ImplicitKfuncArguments) { "" } else { "_impl" };
            return Err(argument.wrong(format!("expected for {name}{suffix}()")));
        }
        self.check_is_referenced(value)
    }

    /// Freeing what an object owns can take locks, which a program that interrupts their holder must not.
    pub(super) fn check_drop_is_safe(&self, kfunc: &Kfunc<'_>) -> Result {
        use FieldKind::*;
        let hook = &self.analysis.hook;
        let may_interrupt = match hook.program_type {
            ProgramType::Kprobe | ProgramType::Tracepoint | ProgramType::PerfEvent => true,
            ProgramType::RawTracepoint | ProgramType::RawTracepointWritable => true,
            ProgramType::Tracing => hook.attach_type != AttachType::TraceIter && !hook.sleepable,
            _ => false,
        };
        let owns = |kind| {
            !matches!(kind, SpinLock | ResSpinLock | Timer | Workqueue | TaskWork | KptrUnref | Refcount)
        };
        match may_interrupt && self.record_of(self.view.reg(Reg::R1)).is_some_and(|record| record.any(owns)) {
            true => Err(KfuncFault::DropsInInterrupt(kfunc.name.to_owned()).into()),
            false => Ok(()),
        }
    }

    pub(super) fn check_counted_object(&self, argument: Argument<'_>, call: &mut KfuncCall) -> Result {
        let value = self.view.reg(argument.reg);
        argument.require(
            value.ty.is_allocated() && !self.has_lapsed(value),
            "is neither owning or non-owning ref",
        )?;
        let record = self.record_of(value).ok_or_else(|| self.internal_error("Couldn't find btf_record"))?;
        argument
            .require(record.has(FieldKind::Refcount), "doesn't point to a type with bpf_refcount field")?;
        if !self.has(Feature::NodesHaveOwners) {
            return Err(KfuncFault::SharingIsDisabled.into());
        }
        let is_owned = !value.ty.is_non_owning()
            && (self.reference_of(value).is_some() || !self.has(Feature::RefcountNeedsReference));
        call.counted = value.btf_type().map(|ty| (ty, is_owned));
        Ok(())
    }

    /// Checks the head of a list or the root of a tree. The lock beside it must be held.
    pub(super) fn check_root(&self, argument: Argument<'_>, kind: FieldKind, call: &mut KfuncCall) -> Result {
        let value = self.view.reg(argument.reg);
        argument.require(may_hold_fields(value.ty), "expected pointer to map value or allocated object")?;
        if value.ty == OWNED {
            self.check_is_referenced(value)?;
        }
        call.root = Some(self.graph_field(argument, kind)?);
        if lock_in(value).is_some_and(|lock| self.is_locked(lock)) {
            return Ok(());
        }
        let lock = self.record_of(value).and_then(|record| record.first(FieldKind::SpinLock));
        let not_held = KfuncFault::LockNotHeld {
            off: lock.map_or(NO_LOCK, |lock| lock.offset.into()),
            root: kind.name(),
        };
        Err(following(self.view.resources().sections.lock.map(|_| KfuncFault::LockOfAnotherObject), not_held))
    }

    /// Checks a node, which must be of the kind that the root in an earlier argument holds.
    pub(super) fn check_node(&self, argument: Argument<'_>, kind: FieldKind, call: &KfuncCall) -> Result {
        self.check_node_ownership(argument)?;
        let (off, node) = (self.graph_field(argument, kind)?.offset, kind.name());
        let root = call
            .root
            .ok_or_else(|| self.internal_error(format_args!("{node} node arg for unknown kfunc")))?;
        let have = self.view.reg(argument.reg).btf_type();
        let name = |ty: Option<_>| ty.map_or("", |ty| self.analysis.types.name(ty)).to_owned();
        let want_off = root.node_offset;
        if have != root.pointee {
            let (want, have, root) = (name(root.pointee), name(have), root.kind.name());
            return Err(KfuncFault::WrongNode { root, node, want_off, want, off, have }.into());
        }
        if off != want_off {
            return Err(KfuncFault::WrongNodeOffset { off, node, want_off, want: name(root.pointee) }.into());
        }
        Ok(())
    }

    /// A node that is added must be the program's own, and one that is looked at must be alive.
    fn check_node_ownership(&self, argument: Argument<'_>) -> Result {
        let (value, name) = (self.view.reg(argument.reg), || argument.kfunc.name.to_owned());
        if argument.parameter.suffix == "nonown_allowed" && value.ty.is_non_owning() {
            return Ok(());
        }
        if argument.kfunc.special != Special::TreeGet {
            argument.require(value.ty == OWNED, "expected pointer to allocated object")?;
            return self.check_is_referenced(value);
        }
        let (in_tree, is_owned) =
            (value.ty.is_non_owning() && !self.has_lapsed(value), self.reference_of(value).is_some());
        Err(match self.has(Feature::TreeNodesMayBeOwned) {
            true if !in_tree && !is_owned => KfuncFault::NodeNotHeld(name()),
            false if !in_tree || is_owned => KfuncFault::NodeNotInTree,
            _ if !self.in_tree_callback() => return Ok(()),
            true => KfuncFault::NotAllowedInTreeCallback(name()),
            false => KfuncFault::NotAllowedInTreeCallback("rbtree_remove".into()),
        }
        .into())
    }

    fn graph_field(&self, argument: Argument<'_>, kind: FieldKind) -> Result<Field> {
        let value = self.view.reg(argument.reg);
        check_offset_is_constant(argument.reg, value, kind.name())?;
        let off = known_offset(value) as u32;
        let field =
            self.record_of(value).and_then(|record| record.at(off.into())).filter(|field| field.kind == kind);
        field.copied().ok_or_else(|| KfuncFault::GraphFieldNotFound { field: kind.name(), off }.into())
    }

    /// A pointer to the node within an element of a list or a tree.
    pub(in crate::rules::call) fn node_of(&self, root: Field) -> Result<Value> {
        let element =
            root.pointee.ok_or_else(|| self.internal_error("a list or tree has no element type"))?;
        Ok(Value { off: root.node_offset as i32, ..Value::pointer(OWNED, Pointee::Btf(element)) })
    }

    /// The same pointer, valid only while the lock is held. A counted object outlives that under RCU.
    pub(in crate::rules::call) fn non_owning(&self, mut node: Value) -> Value {
        let is_counted = self.record_of(&node).is_some_and(|record| record.has(FieldKind::Refcount));
        node.ty.flags |= if is_counted { Flags::NON_OWNING | Flags::RCU } else { Flags::NON_OWNING };
        node.ref_id = Id::NONE;
        node
    }

    /// Gives the node in `r2` to a list or a tree. False if it is not this path's to give.
    pub(super) fn hand_over_node(&mut self) -> bool {
        let node = self.view.reg(Reg::R2);
        let gained = self.non_owning(*node).ty.flags;
        self.disown(self.reference_of(node), |flags| flags | gained)
    }
}
