//! Acquires and releases references, and checks that nothing is held where a path leaves.

use bpfv_abi::ProgramType;
use bpfv_isa::Reg;

use crate::fault::{Rejection, ResourceFault, Result};
use crate::rules::{Rules, Side, View};
use crate::state::{Class, Flags, FrameIdx, Id, Kind, Resource, ResourceKind, Role, Value, ValueId};
use crate::target::Feature;

/// A way in which a path leaves the running function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Leaving {
    Exit,
    Throw,
    TailCall,
    /// A legacy packet load, which exits if it is out of bounds.
    PacketLoad,
}

/// One kind of thing that must not be held.
#[derive(Clone, Copy)]
enum Holding {
    Lock,
    Reference,
    Irq,
    Rcu,
    Preemption,
}

/// Whether a pointer is lost when the packet moves.
#[inline]
pub(super) fn is_in_packet(value: &Value) -> bool {
    let of_packet = Flags::DYNPTR_SKB | Flags::DYNPTR_XDP | Flags::DYNPTR_SKB_META;
    value.ty.is_packet_or_end() || value.kind() == Kind::Mem && value.ty.has(of_packet)
}

impl<V: View> Rules<'_, V> {
    pub(super) fn hold(&mut self, kind: ResourceKind, id: Id) {
        let in_callback =
            self.view.activation().role == Role::Callback && self.has(Feature::ReferencesPerFrame);
        let callback = if in_callback { self.view.top_index() } else { FrameIdx(0) };
        let acquired_at = self.view.at();
        self.view.resources_mut().held.push(Resource { kind, id, parent: Id::NONE, acquired_at, callback });
    }

    pub(super) fn acquire_reference(&mut self) -> Id {
        let id = self.view.fresh_id();
        self.hold(ResourceKind::Reference, id);
        id
    }

    /// The reference that a value carries, if any.
    #[inline]
    #[doc(alias = "reg_is_referenced")]
    pub(in crate::rules) fn reference_of(&self, value: &Value) -> Id {
        if self.has(Feature::ReferencesHaveParents) { self.if_held(value.id) } else { value.ref_id }
    }

    #[inline(never)]
    fn if_held(&self, id: Id) -> Id {
        let is_held = self
            .view
            .resources()
            .held
            .iter()
            .any(|held| held.id == id && held.kind == ResourceKind::Reference);
        if is_held { id } else { Id::NONE }
    }

    /// The same pointer, carrying a reference.
    pub(in crate::rules) fn with_reference(&self, pointer: Value, id: Id) -> Value {
        if self.has(Feature::ReferencesHaveParents) {
            Value { id, ..pointer }
        } else {
            Value { ref_id: id, ..pointer }
        }
    }

    /// Gives up a reference and leaves the values that carry it. False if it is not this path's to give up.
    pub(in crate::rules) fn forget_reference(&mut self, id: Id) -> bool {
        let held = &self.view.resources().held;
        let Some(index) = held.iter().position(|held| held.id == id && held.kind == ResourceKind::Reference)
        else {
            return false;
        };
        if !self.has(Feature::ReferencesPerFrame) {
            self.view.resources_mut().held.remove(index);
        } else if self.is_own(&held[index]) {
            self.view.resources_mut().held.swap_remove(index);
        } else {
            return false;
        }
        true
    }

    /// Where each frame has its own list, a callback answers only for what it acquired itself.
    fn is_own(&self, resource: &Resource) -> bool {
        self.view.activation().role != Role::Callback || resource.callback == self.view.top_index()
    }

    /// Gives up a reference, and every value that carries it. False if it is not this path's to give up.
    pub(super) fn release_reference(&mut self, id: Id) -> Result<bool> {
        if self.has(Feature::ReferencesHaveParents) {
            return self.release_family(id).map(|()| true);
        }
        let was_held = self.forget_reference(id);
        if was_held {
            self.invalidate(Class::WITH_ID, |value| value.ref_id == id);
        }
        Ok(was_held)
    }

    /// Gives a reference to something that keeps its object alive, and requalifies the pointers that carried it.
    /// False if it is not this path's to give.
    pub(super) fn disown(&mut self, reference: Id, requalify: impl Fn(Flags) -> Flags) -> bool {
        let is_own_id = self.has(Feature::ReferencesHaveParents);
        self.view.contents(Side::Here).rewrite(Class::WITH_ID, |pool, old| {
            let carried = if is_own_id { pool[old].id } else { pool[old].ref_id };
            (carried == reference).then(|| {
                pool.relabel(old, |value| {
                    *if is_own_id { &mut value.id } else { &mut value.ref_id } = Id::NONE;
                    value.ty.flags = requalify(value.ty.flags);
                })
            })
        });
        self.forget_reference(reference)
    }

    /// What is left of a pointer that may no longer be used: a number, if the program may see addresses.
    pub(super) fn stale_pointer(&self) -> ValueId {
        if self.target.capabilities().may_leak_pointers() { ValueId::UNKNOWN } else { ValueId::NOT_INIT }
    }

    /// Makes the values of a class stale if they pass a test.
    #[inline]
    pub(super) fn invalidate(&mut self, class: Class, is_stale: impl Fn(&Value) -> bool) {
        let stale = self.stale_pointer();
        self.view.contents(Side::Here).rewrite(class, |pool, old| is_stale(&pool[old]).then_some(stale));
    }

    /// Forgets every pointer into the packet, which may have moved.
    pub(super) fn invalidate_packet_pointers(&mut self) {
        let stale =
            if self.has(Feature::HidesStalePackets) { self.stale_pointer() } else { ValueId::UNKNOWN };
        self.view
            .contents(Side::Here)
            .rewrite(Class::POINTERS, |pool, old| is_in_packet(&pool[old]).then_some(stale));
    }

    /// Checks that the path has given back what it must before it leaves.
    #[inline]
    pub(in crate::rules) fn check_nothing_held(&self, leaving: Leaving) -> Result {
        let (held, sections) = (&self.view.resources().held, &self.view.resources().sections);
        if held.is_empty()
            && sections.lock.is_none()
            && sections.rcu_depth == 0
            && sections.preempt_depth == 0
        {
            return Ok(());
        }
        self.check_holdings(leaving)
    }

    fn check_holdings(&self, leaving: Leaving) -> Result {
        use Holding::*;
        let target = &self.target;
        let returns_to_caller = self.view.has_caller()
            && self.counts_as_exit(leaving)
            && (target.has(Feature::CallsUnderLocks) || self.in_tree_callback());
        let order: &[Holding] = match leaving {
            _ if returns_to_caller => &[Reference],
            _ if target.has(Feature::ChecksLeaksAlike) => &[Lock, Reference, Irq, Rcu, Preemption],
            Leaving::Exit | Leaving::Throw => &[Lock, Rcu, Preemption, Reference],
            Leaving::TailCall => &[Lock, Reference, Rcu, Preemption],
            Leaving::PacketLoad => &[Reference, Lock, Rcu, Preemption],
        };
        order.iter().try_for_each(|&holding| self.check_holding(holding, leaving))
    }

    /// Quirk: some kernels take a throw for one, and so let a subprogram throw from inside a critical section.
    fn counts_as_exit(&self, leaving: Leaving) -> bool {
        leaving == Leaving::Exit || leaving == Leaving::Throw && !self.has(Feature::ThrowsCheckSections)
    }

    fn check_holding(&self, holding: Holding, leaving: Leaving) -> Result {
        let sections = &self.view.resources().sections;
        let (is_open, opener, closer) = match holding {
            Holding::Reference => return self.check_references_released(leaving),
            Holding::Lock => (sections.lock.is_some(), "bpf_spin_lock", "bpf_spin_unlock"),
            Holding::Irq => (sections.irq.is_some(), "bpf_local_irq_save", "bpf_local_irq_restore"),
            Holding::Rcu => (sections.rcu_depth != 0, "bpf_rcu_read_lock", "bpf_rcu_read_unlock"),
            Holding::Preemption => (sections.preempt_depth != 0, "bpf_preempt_disable", "bpf_preempt_enable"),
        };
        let names_closer = self.counts_as_exit(leaving) && !self.has(Feature::ChecksLeaksAlike);
        Err(match holding {
            _ if !is_open => return Ok(()),
            Holding::Preemption if names_closer => {
                ResourceFault::PreemptionNotEnabled(sections.preempt_depth)
            }
            _ if names_closer => ResourceFault::SectionNotClosed(closer),
            _ => ResourceFault::LeavesInsideSection { what: self.name_of(leaving), opener },
        }
        .into())
    }

    fn check_references_released(&self, leaving: Leaving) -> Result {
        let throws = leaving == Leaving::Throw;
        let answers_for_its_own =
            self.has(Feature::ReferencesPerFrame) && self.view.activation().role == Role::Callback;
        let answers_for_all = throws
            || !self.view.has_caller()
            || leaving != Leaving::Exit && !self.has(Feature::CalleesIgnoreReferences);
        if !(answers_for_all || answers_for_its_own) {
            return Ok(());
        }
        let may_return_one = self.has(Feature::StructOpsReturnReferences)
            && self.analysis.hook.program_type == ProgramType::StructOps;
        let returned = if may_return_one { self.reference_of(self.view.reg(Reg::R0)) } else { Id::NONE };
        let held = self.view.resources().held.iter().filter(|held| held.kind == ResourceKind::Reference);
        let mut leaks = held
            .filter(|held| throws || self.is_own(held) && held.id != returned)
            .map(|held| ResourceFault::UnreleasedReference { id: held.id, acquired_at: held.acquired_at });
        let Some(first) = leaks.next() else { return Ok(()) };
        let listed = leaks.fold(Rejection::from(first), Rejection::then);
        Err(match leaving {
            _ if self.has(Feature::ChecksLeaksAlike) => {
                listed.then(ResourceFault::WouldLeak(self.name_of(leaving)))
            }
            Leaving::TailCall => listed.then(ResourceFault::WouldLeak(self.name_of(leaving))),
            Leaving::PacketLoad => listed.then(ResourceFault::PacketLoadWouldLeak),
            Leaving::Exit | Leaving::Throw => listed,
        })
    }

    fn name_of(&self, leaving: Leaving) -> &'static str {
        match leaving {
            Leaving::Throw if self.has(Feature::ThrowsCheckSections) => "bpf_throw",
            Leaving::Exit | Leaving::Throw => "BPF_EXIT instruction in main prog",
            Leaving::TailCall => "tail_call",
            Leaving::PacketLoad => "BPF_LD_[ABS|IND]",
        }
    }
}
