//! A call to a helper: its arguments in order, then what it does, then what it returns.

mod accepted;
mod arguments;
mod effects;
mod format;
mod result;

use bpfv_abi::MapType;
use bpfv_isa::Reg;

use super::buffer::Fill;
use super::fields::MapInstance;
use super::stack::Dynptr;
use crate::fault::{CallFault, HelperName, Rejection, Result};
use crate::program::SubprogIdx;
use crate::rules::Flow;
use crate::rules::{Rules, View};
use crate::state::{DynptrKind, Id, Role, ValueId};
use crate::target::helpers::{Helper, Proto};
use crate::target::maps::fields::Field;
use crate::target::{Feature, MapRef, TypeRef, Wording};

/// One call, and what has been learnt from the arguments so far.
struct HelperCall<'a> {
    helper: Helper,
    proto: &'static Proto,
    map: Option<MapInstance>,
    /// The key is a constant within an array.
    key_is_present: bool,
    /// The reference that an argument carries.
    reference: Id,
    released: Option<Reg>,
    fill: Option<Fill>,
    /// The greatest length of the last buffer, or the constant length of the memory to return.
    length: u32,
    callback: SubprogIdx,
    per_cpu: Option<(TypeRef, bool)>,
    kptr: Option<Field>,
    dynptr: Option<Dynptr>,
    /// A dynptr that is made only once every argument has been checked.
    new_dynptr: Option<(Reg, DynptrKind)>,
    string: &'a [u8],
}

impl HelperCall<'_> {
    fn name(&self) -> HelperName {
        HelperName { id: self.helper as i32, is_known: true }
    }

    /// Takes a map argument, which must be the map of the timer before it, if there is one.
    fn take_map(&mut self, given: Option<MapInstance>) -> Result {
        match (std::mem::replace(&mut self.map, given), given) {
            (Some(first), Some(second)) if first != second => Err(CallFault::FieldOfAnotherMap {
                what: "timer",
                reg: Reg::R1,
                first: first.1,
                second: second.1,
            }
            .into()),
            _ => Ok(()),
        }
    }
}

impl<'a, V: View> Rules<'a, V> {
    #[inline(always)]
    #[doc(alias = "check_helper_call")]
    pub(super) fn call_helper(&mut self, id: i32) -> Result<Flow> {
        let mut call = self.begin_helper_call(id)?;
        for (&reg, arg) in Reg::ARGS.iter().zip(call.proto.args) {
            self.check_helper_argument(&mut call, reg, arg)?;
        }
        self.apply_arguments(&call)?;
        if let Some(start) = self.apply_special_effects(&call)? {
            self.check_map_suits(&call)?;
            return Ok(Flow::Jump(start));
        }
        self.view.clobber_caller_saved();
        self.set_helper_result(&call)?;
        self.check_map_suits(&call)?;
        match call.helper {
            Helper::TailCall => return self.finish_tail_call(),
            Helper::GetFuncIp => self.check_has_function_address(&call)?,
            Helper::DynptrWrite if call.dynptr.is_some_and(Dynptr::is_in_skb) => {
                self.invalidate_packet_pointers()
            }
            helper if helper.moves_packet() => self.invalidate_packet_pointers(),
            _ => {}
        }
        Ok(Flow::Next)
    }

    /// Checks that the program may call the helper anywhere.
    #[inline(never)]
    fn admit_helper(&mut self, id: i32) -> Result<(Helper, &'static Proto)> {
        let offered = Helper::from_id(id).and_then(|helper| {
            let audience = match helper {
                Helper::OverrideReturn => self.calls.audience.with_configuration(self.kernel),
                _ => self.calls.audience,
            };
            Some((helper, helper.proto(&self.target, audience)?))
        });
        let (helper, proto) = offered.ok_or_else(|| self.unavailable_helper(id))?;
        if proto.gpl_only && !self.program.gpl_compatible || !self.calls.audience.contains(proto.guard) {
            self.check_restrictions(helper, proto)?;
        }
        let helpers = &mut self.calls.helpers;
        helpers.resize(helpers.len().max(helper as usize + 1), None);
        helpers[helper as usize] = Some((helper, proto));
        Ok((helper, proto))
    }

    /// Checks that it may call it here.
    #[inline(always)]
    fn begin_helper_call(&mut self, id: i32) -> Result<HelperCall<'a>> {
        let admitted = self.calls.helpers.get(id as usize).copied().flatten();
        let (helper, proto) = admitted.map_or_else(|| self.admit_helper(id), Ok)?;
        if proto.might_sleep {
            self.check_helper_may_sleep(HelperName { id, is_known: true })?;
        }
        Ok(HelperCall {
            helper,
            proto,
            map: None,
            key_is_present: false,
            reference: Id::NONE,
            released: None,
            fill: None,
            length: 0,
            callback: SubprogIdx::MAIN,
            per_cpu: None,
            kptr: None,
            dynptr: None,
            new_dynptr: None,
            string: &[],
        })
    }

    #[cold]
    fn check_restrictions(&self, helper: Helper, proto: &Proto) -> Result {
        if !helper.missing_capabilities(&self.target, self.calls.audience).is_empty() {
            Err(self.unavailable_helper(helper as i32))
        } else if proto.gpl_only && !self.program.gpl_compatible {
            Err(CallFault::HelperNeedsGpl.into())
        } else if !self.calls.audience.passes(proto.guard) {
            Err(CallFault::HelperNotAllowedAtHook.into())
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn check_helper_may_sleep(&self, helper: HelperName) -> Result {
        Err(match (self.is_sleepable(), self.atomic_region()) {
            (true, None) => return Ok(()),
            (false, _) if !self.says(Wording::NamesAtomicContexts) => CallFault::HelperMightSleep,
            (_, Some(region)) => CallFault::HelperSleepsInSection { helper, region },
            (false, None) => CallFault::HelperSleepsInProgram(helper),
        }
        .into())
    }

    #[cold]
    fn unavailable_helper(&self, id: i32) -> Rejection {
        let is_known = id == 0 || Helper::from_id(id).is_some_and(|helper| self.target.names_helper(helper));
        let helper = HelperName { id, is_known };
        match is_known {
            true => CallFault::HelperNotAvailable {
                helper,
                explained: self.says(Wording::ExplainsUnusableHelpers),
            },
            false => CallFault::InvalidHelper(helper),
        }
        .into()
    }

    /// The kernel checks this last, after every other effect of the call.
    #[inline(always)]
    fn check_map_suits(&self, call: &HelperCall<'_>) -> Result {
        let Some((map, _)) = call.map else { return Ok(()) };
        self.check_map_type(call, map)
    }

    fn check_map_type(&self, call: &HelperCall<'_>, map: MapRef) -> Result {
        let (helper, map_type) = (call.helper, self.analysis.maps.def(map).map_type);
        let suits = helper.is_taken_by(map_type) && helper.takes_map(map_type);
        let wrong_type = || CallFault::WrongMapType { map_type: map_type as u32, helper: call.name() };
        if matches!(map_type, MapType::Sockmap | MapType::Sockhash)
            && (helper == Helper::MapUpdateElem
                || helper == Helper::MapDeleteElem && self.has(Feature::GuardsSocketDeletion))
            && !helper.may_change_sockets(&self.analysis.hook, &self.target)
        {
            return Err(Rejection::from(CallFault::SocketMapNotWritable).then(wrong_type()));
        }
        let is_storage =
            || matches!(map_type, MapType::SkStorage | MapType::InodeStorage | MapType::TaskStorage);
        if !suits || helper == Helper::KptrXchg && !self.has(Feature::KptrsLiveInObjects) && is_storage() {
            return Err(wrong_type().into());
        }
        Ok(())
    }

    /// A tail call that succeeds never comes back, but in a subprogram it returns to the caller.
    #[inline(never)]
    fn finish_tail_call(&mut self) -> Result<Flow> {
        let is_in_function = self.view.has_caller();
        if self.has(Feature::TailCallMayReturn) && is_in_function {
            if self.has(Feature::CallbacksCannotTailCall) && self.view.activation().role == Role::Callback {
                return Err(CallFault::TailCallInCallback.into());
            }
            self.view.fork(self.view.at().next())?;
            self.invalidate_packet_pointers();
            return self.return_early(ValueId::UNKNOWN);
        }
        if self.has(Feature::TailCallsMovePacket) {
            self.invalidate_packet_pointers();
        }
        Ok(Flow::Next)
    }
}
