//! A call to a kernel function: its arguments, what it opens, closes and releases, then its result.

mod arguments;
mod declared;
mod graph;
mod object;
mod prototype;
mod result;
mod sections;
mod signature;

use bpfv_isa::Reg;

use self::signature::Kfunc;
pub(super) use self::signature::Resolved;
use super::Leaving;
use super::callback::Callback;
use super::fields::MapInstance;
use super::stack::{Dynptr, Slots};
use crate::fault::{KfuncFault, Rejection, ResourceFault, Result};
use crate::program::SubprogIdx;
use crate::rules::Flow;
use crate::rules::{Rules, View};
use crate::state::Id;
use crate::target::kfuncs::{Flags, Special};
use crate::target::limits::MAX_ERRNO;
use crate::target::maps::fields::Field;
use crate::target::{Arch, BuildOption, Capabilities, Feature, TypeRef};

/// What has been learnt from the arguments of one call so far.
#[derive(Default)]
struct KfuncCall {
    /// The reference that the last referenced argument carries.
    reference: Id,
    /// The argument that is a constant: a type id or a size.
    constant: u64,
    /// The size of the memory that is returned, and whether that is read-only.
    result_memory: Option<(u32, bool)>,
    callback: SubprogIdx,
    /// The map that a work queue or a task's work lies in.
    map: Option<MapInstance>,
    dynptr: Option<Dynptr>,
    iterator: Option<Slots>,
    /// The list or tree that is worked on.
    root: Option<Field>,
    /// The object whose count goes up, and whether the program's own reference keeps that above zero.
    counted: Option<(TypeRef, bool)>,
}

impl<V: View> Rules<'_, V> {
    pub(super) fn kfunc_runs_under_lock(&mut self, id: u32, module: i16) -> bool {
        match self.kfunc(id, module) {
            Ok(kfunc) => kfunc.offer.runs_under_lock(),
            Err(_) if self.has(Feature::KfuncPrototypesDecide) => false,
            // Other kernels ask this before they ask whether the program may call the kfunc at all.
            Err(_) => self.kfunc_offers(id, module).any(|offer| offer.runs_under_lock()),
        }
    }

    #[inline(never)]
    #[doc(alias = "check_kfunc_call")]
    pub(super) fn call_kfunc(&mut self, id: u32, module: i16) -> Result<Flow> {
        // A loader's stand-in for a weak kfunc that is missing. The last checks refuse it if it is reached.
        if id == 0 {
            return Ok(Flow::Next);
        }
        let kfunc = self.kfunc(id, module)?;
        let mut call = KfuncCall::default();
        match kfunc.special {
            Special::Trap => return Err(KfuncFault::ReachesTrap.into()),
            Special::Lock | Special::LockIrqSave => self.fork_failed_lock()?,
            _ => {}
        }
        if kfunc.is(Flags::DESTRUCTIVE | Flags::PERFMON) {
            self.check_kfunc_capabilities(&kfunc)?;
        }
        if self.has(Feature::ClassifiesKfuncArguments) {
            if kfunc.is(Flags::SLEEPABLE) && !self.is_sleepable() {
                return Err(KfuncFault::KfuncMightSleep(kfunc.name.to_owned()).into());
            }
            match self.has(Feature::KfuncPrototypesDecide) {
                true => self.check_arguments_by_prototype(&kfunc, &mut call)?,
                false => self.check_kfunc_arguments(&kfunc, &mut call)?,
            }
        } else {
            self.check_declared_kfunc_arguments(&kfunc, &mut call)?;
        }
        if matches!(kfunc.special, Special::ObjDrop | Special::PerCpuObjDrop)
            && self.has(Feature::DropsAreSafeInInterrupts)
        {
            self.check_drop_is_safe(&kfunc)?;
        }
        Reg::ARGS[..kfunc.parameters.len()].iter().for_each(|&reg| self.note_if_typed(reg));
        self.apply_kfunc(&kfunc, &call)?;

        // Quirk: a kfunc's arguments are clobbered without being marked written, and are then read.
        self.view.destroy_caller_saved();
        self.set_kfunc_result(&kfunc, &call)?;
        for reg in Reg::ARGS.into_iter().take(kfunc.parameters.len()) {
            self.view.mark_read(reg);
        }
        match (kfunc.special, call.iterator) {
            (Special::Throw, _) => return self.check_nothing_held(Leaving::Throw).map(|()| Flow::End),
            (Special::ChangesPacket, _) => self.invalidate_packet_pointers(),
            (_, Some(iterator)) if kfunc.is(Flags::ITER_NEXT) => self.advance_iterator(iterator)?,
            _ => {}
        }
        Ok(Flow::Next)
    }

    /// Only a load with every capability is taken to have `CAP_SYS_BOOT`.
    #[inline(never)]
    fn check_kfunc_capabilities(&self, kfunc: &Kfunc<'_>) -> Result {
        let held = self.target.capabilities();
        if kfunc.is(Flags::DESTRUCTIVE) && held != Capabilities::all() {
            let noun =
                if self.has(Feature::ClassifiesKfuncArguments) { "capability" } else { "capabilities" };
            return Err(KfuncFault::KfuncNeedsSysBoot(noun).into());
        }
        if kfunc.is(Flags::PERFMON) && self.has(Feature::KfuncsNeedPerfmon) && !held.may_leak_pointers() {
            return Err(KfuncFault::KfuncNeedsPerfmon(kfunc.name.to_owned()).into());
        }
        Ok(())
    }

    /// A resilient lock can time out, and then returns an error without being held.
    fn fork_failed_lock(&mut self) -> Result {
        self.fork_with(self.view.at().next(), |rules| {
            let error = rules.number_between(-MAX_ERRNO, -1);
            rules.view.destroy_caller_saved();
            rules.view.set_handle(Reg::R0, error);
            Ok(())
        })
    }

    /// Everything that a kfunc does to the path between taking its arguments and returning.
    fn apply_kfunc(&mut self, kfunc: &Kfunc<'_>, call: &KfuncCall) -> Result {
        let callback = match kfunc.special {
            Special::TreeAdd if !self.has(Feature::CallbacksRepeat) => {
                return Err(Rejection::unsupported(
                    "adding to a red-black tree, on a kernel that runs callbacks once",
                ));
            }
            Special::TreeAdd => call.root.map(Callback::TreeOrder),
            Special::WorkQueue => Some(Callback::WorkQueue),
            Special::TaskWork => Some(Callback::TaskWork),
            _ => None,
        };
        if let Some(callback) = callback {
            let failed = || KfuncFault::CallbackFailed { name: kfunc.name.to_owned(), id: kfunc.id };
            self.run_callback(callback, call.callback).map_err(|why| why.then(failed()))?;
        }
        self.change_sections(kfunc)?;
        let released = match kfunc.special {
            Special::ListPush | Special::TreeAdd => self.hand_over_node(),
            Special::DiscardFile => {
                self.release_reference(call.dynptr.map_or(Id::NONE, |dynptr| dynptr.reference))?
            }
            _ => !kfunc.is(Flags::RELEASE) || self.release_reference(call.reference)?,
        };
        if !released {
            return Err(ResourceFault::NotAcquired(format!("kfunc {}#{}", kfunc.name, kfunc.id)).into());
        }
        if kfunc.special == Special::Throw
            && self.target.arch() == Arch::X86_64
            && !self.kernel.is_built_with(BuildOption::OrcUnwinder)
        {
            return Err(KfuncFault::CannotUnwind { id: kfunc.id }.into());
        }
        // With no callback of the program's own, what is thrown is what the program returns.
        if kfunc.special == Special::Throw && self.analysis.subprogs.exception_callback.is_none() {
            self.check_result(Reg::R1)?;
        }
        Ok(())
    }
}
