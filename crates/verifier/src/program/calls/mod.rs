//! What the passes need to know about the helpers and kfuncs that a program calls.

mod prototypes;
mod stack_access;

use bpfv_abi::ProgramFlags;
use bpfv_btf::{KernelTypeId, Kind, ModuleIdx, Type, TypeId};
use bpfv_isa::Insn;
use smallvec::SmallVec;

pub(super) use self::stack_access::{Constant, StackAccess};
use super::{Input, signature};
use crate::fault::{KfuncFault, ReferenceFault, Rejection};
use crate::target::Feature;
use crate::target::attach::Hook;
use crate::target::helpers::{Audience, Helper, Proto, Returns};
use crate::target::kfuncs::{self, Flags, Offer, Sets, Special};

const MAX_KFUNCS: usize = 256;

/// The different kfuncs that a program calls.
#[derive(Default)]
pub(super) struct Kfuncs(SmallVec<[(i32, i16); 16]>);

impl Kfuncs {
    /// Checks that a call names a kernel function that BPF can call at all.
    pub fn admit(&mut self, input: Input<'_>, call: Insn) -> Result<(), Rejection> {
        if !input.program.gpl_compatible {
            return Err(ReferenceFault::KfuncNeedsGpl.into());
        }
        // Loaders leave a call to a missing weak kfunc as 0, which is fine if it is never reached.
        let is_missing = (call.imm, call.off) == (0, 0) && input.target.has(Feature::SkipsMissingKfuncs);
        if is_missing || self.0.contains(&(call.imm, call.off)) {
            return Ok(());
        }
        let module = u16::try_from(call.off).map_err(|_| ReferenceFault::NegativeModule)?;
        let btf = input.kernel.types().btf(ModuleIdx(module)).ok_or(ReferenceFault::UnknownKfuncModule)?;
        if self.0.len() == MAX_KFUNCS {
            return Err(ReferenceFault::TooManyKfuncs.into());
        }
        let func = btf.ty(TypeId(call.imm as u32));
        if func.kind() != Kind::Func {
            return Err(ReferenceFault::NotAFunction { id: call.imm as u32 }.into());
        }
        if !input.kernel.has_symbol(func.name()) {
            return Err(KfuncFault::KfuncHasNoAddress(func.name().to_owned()).into());
        }
        let needs_device = |offer: &Offer| offer.flags.contains(Flags::DEVICE_BOUND);
        if kfuncs::offers(func.name(), input.kernel.target()).any(needs_device)
            && !input.program.flags.contains(ProgramFlags::XDP_DEV_BOUND_ONLY)
        {
            return Err(ReferenceFault::NotDeviceBound.into());
        }
        signature::check(func.name(), func.target(), input.target)?;
        self.0.push((call.imm, call.off));
        Ok(())
    }
}

/// When a function runs the callback that it is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Callback {
    /// Any number of times before it returns.
    During,
    Later,
}

/// How a call shapes the control-flow graph and the function that makes it.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Effects {
    pub callback: Option<Callback>,
    pub changes_packet: bool,
    pub might_sleep: bool,
    pub advances_iterator: bool,
    pub throws: bool,
}

/// How a call uses the registers.
#[derive(Clone, Copy, Debug)]
pub(super) struct Convention {
    /// With those that the kernel fills in. No kfunc that a program may call has more than five.
    pub params: u8,
    pub returns_void: bool,
    /// Whether it is inlined, leaving the other registers alone.
    pub fastcall: bool,
}

/// The helpers and kfuncs as one program sees them.
#[derive(Clone, Copy)]
pub(super) struct Callees<'a> {
    input: Input<'a>,
    audience: Audience,
    sets: Sets,
}

impl<'a> Callees<'a> {
    pub fn new(input: Input<'a>, hook: &Hook<'_>) -> Callees<'a> {
        Callees { input, audience: Audience::of(hook, input.kernel), sets: Sets::of(hook, input.kernel) }
    }

    pub fn effects(&self, call: Insn) -> Effects {
        let target = self.input.target;
        if let Some(helper) = Helper::from_id(call.imm).filter(|_| call.is_helper_call()) {
            let callback = match helper {
                Helper::TimerSetCallback => target.has_helper(helper).then_some(Callback::Later),
                Helper::ForEachMapElem | Helper::FindVma | Helper::Loop | Helper::UserRingbufDrain => {
                    Some(Callback::During)
                }
                _ => None,
            };
            let changes_packet = helper.moves_packet()
                || helper == Helper::TailCall
                || (helper == Helper::DynptrWrite && target.has(Feature::DynptrWritesMovePackets));
            let might_sleep = target.has(Feature::TracksSleepingFunctions)
                && self.proto(call).is_some_and(|proto| proto.might_sleep);
            return Effects { callback, changes_packet, might_sleep, ..Effects::default() };
        }
        let callback_of = |offer: &Offer| match offer.special {
            Special::TreeAdd => Some(Callback::During),
            Special::WorkQueue | Special::TaskWork => Some(Callback::Later),
            _ => None,
        };
        let Some((_, offer)) = self.kfunc(call) else {
            // Quirk: a kfunc is known to run a callback even where the program may not call it.
            let name = self.kernel_function(call).map_or("", Type::name);
            let callback = kfuncs::offers(name, self.input.kernel.target()).find_map(callback_of);
            return Effects { callback, ..Effects::default() };
        };
        Effects {
            callback: callback_of(offer),
            changes_packet: offer.special == Special::ChangesPacket,
            might_sleep: target.has(Feature::TracksSleepingFunctions)
                && offer.flags.contains(Flags::SLEEPABLE),
            advances_iterator: offer.flags.contains(Flags::ITER_NEXT),
            throws: offer.special == Special::Throw,
        }
    }

    /// `None` for a function of the program, or one that the program may not call.
    pub fn convention(&self, call: Insn) -> Option<Convention> {
        if let Some(proto) = self.proto(call) {
            let returns_void = proto.returns == Returns::Void;
            return Some(Convention {
                params: proto.args.len() as u8,
                returns_void,
                fastcall: proto.fastcall,
            });
        }
        let (func, offer) = self.kfunc(call)?;
        Some(Convention {
            params: offer.prototype(func, self.input.target).params().len() as u8,
            returns_void: func.target().target().is_void(),
            fastcall: offer.flags.contains(Flags::FASTCALL),
        })
    }

    fn proto(&self, call: Insn) -> Option<&'static Proto> {
        Helper::from_id(call.imm)
            .filter(|helper| {
                call.is_helper_call()
                    && helper.missing_capabilities(self.input.target, self.audience).is_empty()
            })?
            .proto(self.input.kernel.target(), self.audience)
    }

    fn kernel_function(&self, call: Insn) -> Option<Type<'a>> {
        let id = KernelTypeId { module: ModuleIdx(call.off as u16), id: TypeId(call.imm as u32) };
        call.is_kfunc_call().then(|| self.input.kernel.types().get(id))?
    }

    fn kfunc(&self, call: Insn) -> Option<(Type<'a>, &'static Offer)> {
        let func = self.kernel_function(call)?;
        Some((func, kfuncs::find(func.name(), self.input.kernel.target(), self.sets)?))
    }
}
