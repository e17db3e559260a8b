//! What a helper does once its arguments have passed: to its map, its buffers and the path.

use bpfv_abi::{AttachType, MapType, ProgramType};
use bpfv_isa::{InsnIdx, Reg};

use super::{HelperCall, format};
use crate::facts::{MapUse, Patches};
use crate::fault::{CallFault, FunctionFault, ResourceFault, Result};
use crate::program::SubprogIdx;
use crate::rules::call::Leaving;
use crate::rules::call::callback::Callback;
use crate::rules::call::stack::Origin;
use crate::rules::{Rules, View};
use crate::state::{Flags, Id, Kind, Value};
use crate::target::attach::lsm;
use crate::target::context::results::ResultRange;
use crate::target::helpers::{Helper, can_be_walked};
use crate::target::limits::{MAX_DIRECT_TAIL_CALLS, MAX_ERRNO};
use crate::target::{Feature, MapRef, Wording};

impl<V: View> Rules<'_, V> {
    /// Does what the prototype implies: fills a buffer, makes a dynptr, releases a reference.
    #[inline(always)]
    pub(super) fn apply_arguments(&mut self, call: &HelperCall<'_>) -> Result {
        if let Some((map, _)) = call.map {
            self.use_map(call.helper, map)?;
        }
        if let Some(fill) = call.fill {
            self.store_unknown(fill.reg, fill.size)?;
        }
        if let Some((reg, kind)) = call.new_dynptr {
            self.make_dynptr(reg, kind, Origin::Object(Id::NONE))?;
        }
        let Some(reg) = call.released else { return Ok(()) };
        self.release_argument(call, reg)
    }

    #[inline(always)]
    fn use_map(&mut self, helper: Helper, map: MapRef) -> Result {
        if helper.changes_map() && !self.analysis.maps.get(map).is_writable() {
            return Err(CallFault::MapNotWritable.into());
        }
        self.view.facts_mut().map.merge(map);
        if helper != Helper::TailCall {
            return Ok(());
        }
        let programs = self.analysis.maps.def(map);
        if programs.map_type != MapType::ProgArray {
            return Err(CallFault::NotProgramArray(match self.says(Wording::SaysVerifierBug) {
                true => "expected prog array map for tail call",
                false => "kernel subsystem misconfigured verifier",
            })
            .into());
        }
        // The kernel makes a direct jump of a constant index, so it must hold on every path.
        let index = self.view.reg(Reg::R3).as_const().filter(|&index| index < programs.max_entries.into());
        if self.analysis.calls.len() > MAX_DIRECT_TAIL_CALLS {
            self.note_tail_call_index(index);
        }
        if index.is_some() { self.view.mark_precise(Reg::R3) } else { Ok(()) }
    }

    /// Only a program with more calls than there can be direct jumps needs to know which ones become such.
    #[cold]
    fn note_tail_call_index(&mut self, index: Option<u64>) {
        let at = self.view.at();
        if index.is_none() || *self.calls.tail_call_indices.entry(at).or_insert(index) != index {
            self.view.facts_mut().patches |= Patches::VARIES;
        }
    }

    #[inline(never)]
    fn release_argument(&mut self, call: &HelperCall<'_>, reg: Reg) -> Result {
        let released = match call.dynptr {
            Some(dynptr) => {
                self.release_dynptr(reg, dynptr.reference)?;
                true
            }
            None if !call.reference.is_some() => self.has(Feature::DeclaresReleases),
            None if call.helper == Helper::KptrXchg && self.stays_under_rcu(self.view.reg(reg)) => {
                self.move_into_kptr(call.reference)
            }
            None => self.release_reference(call.reference)?,
        };
        if released {
            Ok(())
        } else {
            Err(ResourceFault::NotAcquired(format!("func {}", call.name())).into())
        }
    }

    /// Whether RCU keeps an object alive, and so usable, once a kptr owns it.
    fn stays_under_rcu(&self, object: &Value) -> bool {
        object.ty.flags.contains(Flags::ALLOC | Flags::PERCPU) && self.in_rcu_section()
    }

    /// Hands the reference to such an object to a kptr.
    fn move_into_kptr(&mut self, reference: Id) -> bool {
        self.disown(reference, |flags| (flags - Flags::ALLOC) | Flags::RCU)
    }

    /// Does what only this helper does. Gives the start of a callback if this very path enters it.
    #[inline(always)]
    pub(super) fn apply_special_effects(&mut self, call: &HelperCall<'_>) -> Result<Option<InsnIdx>> {
        match call.helper {
            Helper::Loop => return self.run_loop(call.callback),
            Helper::ForEachMapElem => return self.walk_map(call),
            Helper::FindVma => return self.run_callback(Callback::MemoryArea, call.callback),
            Helper::UserRingbufDrain => return self.run_callback(Callback::UserRecord, call.callback),
            Helper::TimerSetCallback => return self.run_callback(Callback::Timer, call.callback),
            Helper::TailCall => self.check_nothing_held(Leaving::TailCall)?,
            Helper::GetLocalStorage if !self.view.reg(Reg::R2).is_null() => {
                return Err(CallFault::LocalStorageFlags.into());
            }
            Helper::GetLocalStorage if self.has(Feature::NullArgumentsArePrecise) => {
                self.view.mark_precise(Reg::R2)?
            }
            Helper::Snprintf => self.check_format(call.string)?,
            Helper::DynptrFromMem if !self.view.reg(Reg::R1).ty.is(Kind::MapValue) => {
                return Err(CallFault::DynptrDataNotInMap(self.view.reg(Reg::R1).ty).into());
            }
            Helper::SetRetval => self.check_passed_result()?,
            _ => {}
        }
        Ok(None)
    }

    /// Checks the error number that a cgroup program passes on.
    #[inline(never)]
    fn check_passed_result(&mut self) -> Result {
        let (hook, is_bounded) = (&self.analysis.hook, self.has(Feature::BoundsPassedResults));
        if is_bounded && !self.view.reg(Reg::R1).is_scalar() {
            return Err(FunctionFault::ArgumentNotScalar(Reg::R1).into());
        }
        if hook.attach_type == AttachType::LsmCgroup && hook.returns_void() {
            return Err(CallFault::VoidHookHasNoResult.into());
        }
        let Some(range) = self.passed_result_range() else { return Ok(()) };
        self.check_range(Reg::R1, range, ["At bpf_set_retval"; 2])
    }

    /// What `bpf_set_retval` takes and `bpf_get_retval` gives, if that is limited.
    pub(super) fn passed_result_range(&self) -> Option<ResultRange> {
        let hook = &self.analysis.hook;
        let (min, max) = match hook.attach_type {
            _ if !self.has(Feature::BoundsPassedResults) => return None,
            // The hook sees what the protocol itself has returned, which may be a length.
            AttachType::CgroupGetsockopt => return None,
            AttachType::LsmCgroup if hook.returns_void() => return None,
            AttachType::LsmCgroup if lsm::returns_bool(hook.name) => (0, 1),
            _ => (-MAX_ERRNO, 0),
        };
        Some(ResultRange { min, max, is_int: true })
    }

    #[inline(never)]
    fn run_loop(&mut self, callback: SubprogIdx) -> Result<Option<InsnIdx>> {
        self.note_loop_flags(callback)?;
        if !self.has(Feature::CallbacksRepeat) {
            return self.run_callback(Callback::Loop, callback);
        }
        self.view.mark_precise(Reg::R1)?;
        if u64::from(self.view.activation().callback_depth) < self.view.reg(Reg::R1).bounds.umax() {
            return self.run_callback(Callback::Loop, callback);
        }
        self.view.activation_mut().callback_depth = 0;
        let frame = self.view.top_index().0;
        self.view.note_detail(format_args!("frame{frame} bpf_loop iteration limit reached\n"));
        Ok(None)
    }

    /// The kernel inlines a loop that has one callback and no flags on all paths. For as long as this
    /// one might be such a loop, its flags are precise.
    fn note_loop_flags(&mut self, callback: SubprogIdx) -> Result {
        let (at, has_no_flags) = (self.view.at(), self.view.reg(Reg::R4).is_null());
        let loops = &mut self.calls.loops;
        let index = loops.binary_search_by_key(&at, |known| known.0).unwrap_or_else(|index| {
            loops.insert(index, (at, Some(callback)));
            index
        });
        let inlined = &mut loops[index].1;
        let might_be_inlined = inlined.is_some() && has_no_flags;
        *inlined = inlined.filter(|&known| has_no_flags && known == callback);
        if inlined.is_none() {
            self.view.facts_mut().patches |= Patches::VARIES;
        }
        if might_be_inlined { self.view.mark_precise(Reg::R4) } else { Ok(()) }
    }

    #[inline(never)]
    fn walk_map(&mut self, call: &HelperCall<'_>) -> Result<Option<InsnIdx>> {
        if !self.has(Feature::WalksSeveralMaps) && self.view.facts().map == MapUse::Several {
            return Err(CallFault::CallbackForSeveralMaps.into());
        }
        if !call.map.is_some_and(|(map, _)| can_be_walked(self.analysis.maps.def(map).map_type)) {
            return Err(CallFault::MapCannotBeWalked.into());
        }
        self.run_callback(Callback::MapElement, call.callback)
    }

    #[inline(never)]
    fn check_format(&self, text: &[u8]) -> Result {
        let data_size = self.view.reg(Reg::R5).bounds.bits.value;
        if !data_size.is_multiple_of(8) {
            return Err(CallFault::PartialFormatArgument.into());
        }
        match format::count_conversions(text, self.has(Feature::FormatsAreAscii)) {
            Some(conversions) if conversions <= data_size / 8 => Ok(()),
            _ => Err(CallFault::InvalidFormat.into()),
        }
    }

    pub(super) fn check_has_function_address(&self, call: &HelperCall<'_>) -> Result {
        let (hook, helper) = (&self.analysis.hook, call.name());
        let hooks = if self.says(Wording::NamesSessionHooks) {
            "fentry/fexit/fsession/fmod_ret"
        } else {
            "fentry/fexit/fmod_ret"
        };
        match hook.program_type {
            ProgramType::Kprobe => Ok(()),
            ProgramType::Tracing if self.calls.audience.has_trampoline() => Ok(()),
            ProgramType::Tracing => Err(CallFault::HelperNeedsTrampoline(helper, hooks).into()),
            other => Err(CallFault::HelperNotForProgramType { helper, program_type: other as u32 }.into()),
        }
    }
}
