//! Call and exit instructions, and what they acquire, release and build on the stack.

mod buffer;
mod callback;
mod exit;
mod family;
mod fields;
mod function;
mod helper;
mod kfunc;
mod lock;
mod pointer;
mod resources;
mod stack;

use std::collections::BTreeMap;
use std::fmt;

use bpfv_isa::{Callee, InsnIdx, Reg};

pub(super) use self::resources::Leaving;
use crate::fault::{CallFault, Fault, Position, Rejection, ResourceFault, Result};
use crate::program::Analysis;
use crate::program::SubprogIdx;
use crate::rules::Flow;
use crate::rules::{Rules, View};
use crate::state::{Id, Kind};
use crate::target::helpers::{Audience, Helper, Proto};
use crate::target::kfuncs::Sets;
use crate::target::{Feature, Kernel, Wording};

/// What the kernel remembers about calls from one path to the next.
pub(super) struct Calls<'a> {
    audience: Audience,
    /// By their ids, the helpers that the program has been found free to call.
    helpers: Vec<Option<(Helper, &'static Proto)>>,
    sets: Sets,
    kfuncs: kfunc::Resolved<'a>,
    signatures: function::Signatures,
    /// Each `bpf_loop` that has been reached, with its callback for as long as it could be inlined.
    loops: Vec<(InsnIdx, Option<SubprogIdx>)>,
    /// The index that each tail call was first reached with.
    tail_call_indices: BTreeMap<InsnIdx, Option<u64>>,
    /// The reference that the program is given with its context, if it is given one.
    given_reference: Id,
}

impl<'a> Calls<'a> {
    pub fn new(analysis: &Analysis<'a>, kernel: &Kernel) -> Calls<'a> {
        Calls {
            audience: Audience::of(&analysis.hook, kernel),
            helpers: Vec::new(),
            sets: Sets::of(&analysis.hook, kernel),
            kfuncs: kfunc::Resolved::default(),
            signatures: function::Signatures::default(),
            loops: Vec::new(),
            tail_call_indices: BTreeMap::new(),
            given_reference: Id::NONE,
        }
    }
}

impl<V: View> Rules<'_, V> {
    #[inline(always)]
    pub(super) fn call(&mut self, callee: Callee) -> Result<Flow> {
        if self.view.resources().sections.lock.is_some() && !self.may_call_under_lock(callee) {
            return Err(ResourceFault::CallUnderLock.into());
        }
        let flow = match callee {
            Callee::Helper(id) => self.call_helper(id),
            Callee::Subprog(distance) => self.call_function(self.view.at().target(distance)),
            Callee::Kfunc { btf_id, module } => self.call_kfunc(btf_id, module),
        }?;
        self.view.show_reg(Reg::R0);
        Ok(flow)
    }

    #[inline(never)]
    fn may_call_under_lock(&mut self, callee: Callee) -> bool {
        match callee {
            Callee::Helper(id) => {
                id == Helper::SpinUnlock as i32
                    || id == Helper::KptrXchg as i32 && self.has(Feature::ExchangesKptrsUnderLocks)
            }
            Callee::Subprog(_) => self.has(Feature::CallsUnderLocks),
            Callee::Kfunc { btf_id, module } => self.kfunc_runs_under_lock(btf_id, module),
        }
    }

    /// The reference that the program was given with its context, unless this path has released it.
    pub(super) fn given_reference(&self) -> Option<Id> {
        self.view
            .resources()
            .held
            .iter()
            .map(|resource| resource.id)
            .find(|&id| id == self.calls.given_reference)
    }

    /// Records for the engines that an argument of this call is a typed pointer, if it is one.
    fn note_if_typed(&mut self, reg: Reg) {
        if self.view.reg(reg).kind() == Kind::Btf {
            self.view.facts_mut().btf_arguments |= 1 << reg.number();
        }
    }

    /// Whether the program, or the callback that this path is in, is one that may sleep.
    fn is_sleepable(&self) -> bool {
        self.view.resources().sections.sleepable
            || self.analysis.hook.sleepable && !self.has(Feature::SleepingIsPerPath)
    }

    /// Whether objects that RCU protects stay alive here.
    pub(in crate::rules) fn in_rcu_section(&self) -> bool {
        let sections = &self.view.resources().sections;
        sections.rcu_depth != 0
            || sections.lock.is_some()
            || !self.is_sleepable()
            || self.has(Feature::AllSectionsProtect) && self.atomic_region().is_some()
    }

    /// Called when a critical section has ended: without another, what RCU protected may be freed.
    fn leave_section(&mut self) {
        if self.has(Feature::UnlockingEndsProtection) && !self.in_rcu_section() {
            self.distrust_rcu_pointers();
        }
    }

    /// The innermost reason why even a sleepable program cannot sleep here, as messages name it.
    fn atomic_region(&self) -> Option<&'static str> {
        let sections = &self.view.resources().sections;
        let regions = [
            (sections.rcu_depth != 0, "rcu_read_lock"),
            (sections.preempt_depth != 0, "non-preemptible"),
            (sections.irq.is_some(), "IRQ-disabled"),
            (sections.lock.is_some(), "lock"),
        ];
        regions.into_iter().find_map(|(inside, name)| inside.then_some(name))
    }

    /// How messages name the argument in a register.
    fn position(&self, reg: Reg) -> Position {
        Position { reg, number: (!self.says(Wording::NamesArgumentRegisters)).then(|| reg.number() - 1) }
    }

    /// The same for a dynptr or an iterator.
    fn object_position(&self, reg: Reg) -> Position {
        let position = self.position(reg);
        if self.says(Wording::CountsArgumentsFromZero) { position } else { position.counted_from_one() }
    }

    #[cold]
    fn internal_error(&self, what: impl fmt::Display) -> Rejection {
        CallFault::KernelInternalError { what: what.to_string(), is_bug: self.says(Wording::SaysVerifierBug) }
            .into()
    }
}

/// A rejection whose last line is `fault`, after what a failed check has printed, if it printed anything.
#[cold]
fn following(earlier: Option<impl Into<Rejection>>, fault: impl Into<Fault>) -> Rejection {
    match earlier {
        Some(earlier) => earlier.into().then(fault),
        None => fault.into().into(),
    }
}
