//! How many slots the kernel makes of one instruction.

use bpfv_abi::{AttachType, MapFlags, MapType, ProgramType};
use bpfv_btf::{KernelTypeId, ModuleIdx, Type, TypeId};
use bpfv_isa::opcode::*;
use bpfv_isa::{Insn, InsnIdx};

use super::fields::{self, TIMESTAMP_TYPE};
use crate::facts::{InsnFacts, MapUse, Patches, PointerKind};
use crate::search::Explored;
use crate::state::{Flags, Kind};
use crate::target::helpers::{Audience, Helper};
use crate::target::kfuncs::{self, Offer, Special};
use crate::target::{Arch, Feature, MapRef, Target};

const INLINED_LOOP: u8 = 19;
/// A call that is first given an address.
const WITH_ADDRESS: u8 = 3;

pub(super) struct Lengths<'a, 'p> {
    explored: &'a Explored<'p>,
    target: &'a Target,
    /// Whether indices are masked against speculation.
    masks: bool,
    /// Whether the program reads which clock a packet's timestamp is on, and so gets it unconverted.
    knows_clock: bool,
}

impl<'a, 'p> Lengths<'a, 'p> {
    pub fn new(explored: &'a Explored<'p>, growable: &[InsnIdx]) -> Self {
        let target = explored.kernel.target();
        let knows_clock = growable.iter().map(|at| at.index()).any(|at| {
            explored.program.insns[at].off == TIMESTAMP_TYPE
                && explored.facts[at].pointer_kind == Some(PointerKind::Context)
        });
        Lengths { explored, target, masks: !target.capabilities().may_leak_pointers(), knows_clock }
    }

    fn has(&self, feature: Feature) -> bool {
        self.target.has(feature)
    }

    pub fn times_may_goto(&self) -> bool {
        self.has(Feature::TimesMayGoto) && self.target.arch().jit().times_may_goto
    }

    fn kfunc(&self, call: Insn) -> Option<(Type<'p>, &'static Offer)> {
        let id = KernelTypeId { module: ModuleIdx(call.off as u16), id: TypeId(call.imm as u32) };
        let function = self.explored.kernel.types().get(id).filter(|_| call.is_kfunc_call())?;
        Some((function, kfuncs::offers(function.name(), self.target).next()?))
    }

    pub fn writes_packet(&self) -> bool {
        self.explored.program.insns.iter().zip(&self.explored.facts).any(|(&insn, facts)| {
            match insn.class() {
                ST | STX => facts.pointer.is_packet(),
                JMP if insn.is_kfunc_call() => {
                    facts.reached && self.kfunc(insn).is_some_and(|it| it.1.special == Special::SliceMut)
                }
                _ => false,
            }
        })
    }

    /// Whether a call is inlined, so that the registers which are saved around it need not be.
    pub fn needs_no_saves(&self, at: InsnIdx) -> bool {
        let (analysis, call) = (self.explored.analysis, self.explored.program.insns[at.index()]);
        let function = analysis.subprogs.containing(at);
        let helper = || {
            let helper = Helper::from_id(call.imm).filter(|_| call.is_helper_call())?;
            helper.proto(self.target, Audience::of(&analysis.hook, self.explored.kernel))
        };
        analysis.subprogs[function].fastcall.is_some()
            && !self.explored.subprogs[function.index()].fastcall_broken
            && (helper().is_some_and(|proto| proto.fastcall)
                || self.kfunc(call).is_some_and(|it| it.1.flags.contains(kfuncs::Flags::FASTCALL)))
    }

    pub fn of_loop(&self, insn: Insn, facts: &InsnFacts) -> u8 {
        let is_loop = insn.is_helper_call() && insn.imm == Helper::Loop as i32;
        if is_loop && !facts.patches.contains(Patches::VARIES) { INLINED_LOOP } else { 1 }
    }

    /// The length of an access to a context or a socket, which the kernel really keeps in other structs.
    #[inline]
    pub fn of_access(&self, insn: Insn, facts: &InsnFacts) -> u8 {
        match facts.pointer.kind {
            kind @ (Kind::Context | Kind::Socket | Kind::SockCommon) => {
                let of_context = (kind == Kind::Context).then_some(self.explored.analysis.hook.program_type);
                fields::length(insn, of_context, self.knows_clock, self.target)
            }
            Kind::TcpSock | Kind::XdpSock => 1 + u8::from(insn.mode() == MEMSX),
            _ => 1,
        }
    }

    #[inline]
    pub fn after_fixup(&self, insn: Insn, facts: &InsnFacts) -> u8 {
        match (insn.class(), insn.op()) {
            (ALU | ALU64, DIV | MOD) if insn.source() == X => self.of_division(insn),
            (ALU64, _) => 1 + facts.mask_length,
            (LDX, _) if self.guards_load(facts) => 6 + u8::from(insn.off != 0),
            (LD, _) if insn.mode() != IMM => 6 + u8::from(insn.mode() == IND && insn.imm != 0),
            (LD, _) => 1 + u8::from(self.loads_per_cpu_address(insn)),
            (JMP, JCOND) if self.times_may_goto() => 7,
            (JMP, JCOND) => 4,
            (JMP, CALL) if insn.is_kfunc_call() => self.of_kfunc(insn),
            (JMP, CALL) if insn.is_helper_call() => self.of_helper(insn, facts),
            _ => 1,
        }
    }

    /// The divisor is tested for zero, and for -1 if it is signed.
    fn of_division(&self, insn: Insn) -> u8 {
        let clears_upper_half = if insn.class() == ALU { 2 } else { 0 };
        match (insn.op(), insn.off != 0 && self.has(Feature::GuardsSignedDivision)) {
            (DIV, false) => 4,
            (DIV, true) => 8,
            (_, false) => 2 + clears_upper_half,
            (_, true) => 7 + clears_upper_half,
        }
    }

    fn guards_load(&self, facts: &InsnFacts) -> bool {
        let may_fault = |ty: crate::ty::Type| ty.is(Kind::Btf) || ty.has(Flags::UNTRUSTED);
        self.target.arch() == Arch::Aarch64
            && self.has(Feature::GuardsProbedLoads)
            && may_fault(facts.pointer)
    }

    fn loads_per_cpu_address(&self, insn: Insn) -> bool {
        let map = self.explored.program.maps.get(insn.imm as usize);
        matches!(insn.src, PSEUDO_MAP_VALUE | PSEUDO_MAP_IDX_VALUE)
            && map.is_some_and(|map| map.map_type == MapType::PercpuArray)
    }

    fn of_kfunc(&self, call: Insn) -> u8 {
        use Special::*;
        let Some((function, offer)) = self.kfunc(call) else { return 1 };
        let (inlines, hook) = (self.has(Feature::InlinesTasksAndIterators), &self.explored.analysis.hook);
        let takes_program = |parameter: bpfv_btf::Param<'_>| {
            kfuncs::suffix_of(parameter) == "prog"
                || parameter.ty().skip_modifiers().pointee().is_some_and(|it| it.name() == "bpf_prog_aux")
        };
        match (offer.special, function.name()) {
            (ObjNew | PerCpuObjNew | ListPush | TreeAdd, _) => WITH_ADDRESS + 1,
            (ObjDrop | PerCpuObjDrop | RefcountAcquire | WorkQueue, _) => WITH_ADDRESS,
            (SessionSide, _) if hook.attach_type.is_fsession() => 3,
            (SessionCookie, _) if hook.attach_type.is_fsession() => 6,
            (_, "bpf_iter_num_new") if inlines => 14,
            (_, "bpf_iter_num_next") if inlines => 9,
            _ if offer.prototype(function, self.target).params().any(takes_program) => WITH_ADDRESS,
            _ => 1,
        }
    }

    fn of_helper(&self, call: Insn, facts: &InsnFacts) -> u8 {
        use Helper::*;
        let Some(helper) = Helper::from_id(call.imm) else { return 1 };
        let (hook, per_cpu) = (&self.explored.analysis.hook, self.has(Feature::InlinesPerCpuHelpers));
        let is_left_to_jit = self.target.arch().jit().inlines_current_task;
        let is_tracing = hook.program_type == ProgramType::Tracing;
        let unpacks =
            u8::from(self.has(Feature::PacksArgumentCount) && hook.attach_type != AttachType::TraceRawTp);
        let has_returned = hook.attach_type.is_fsession()
            || matches!(
                hook.attach_type,
                AttachType::TraceFexit | AttachType::TraceFexitMulti | AttachType::ModifyReturn
            );
        match (helper, facts.map) {
            (MapLookupElem, MapUse::One(map)) => self.of_lookup(map),
            (TailCall, _) if self.masks => 3,
            (TimerSetCallback | Jiffies64, _) => WITH_ADDRESS,
            (SkStorageGet | InodeStorageGet | TaskStorageGet | CgrpStorageGet, _) => {
                1 + u8::from(self.has(Feature::StorageTakesAllocationFlags))
            }
            (PerCpuPtr | ThisCpuPtr, _) => 1 + u8::from(facts.patches.contains(Patches::PER_CPU_OBJECT)),
            (GetSmpProcessorId, _) if per_cpu && !is_left_to_jit => 3,
            (GetCurrentTask | GetCurrentTaskBtf, _)
                if self.has(Feature::InlinesTasksAndIterators) && !is_left_to_jit =>
            {
                3
            }
            (GetBranchSnapshot, _) if per_cpu => 11,
            (KptrXchg, _) if per_cpu => 2,
            (GetFuncArg, _) if is_tracing => 9 + unpacks,
            (GetFuncRet, _) if is_tracing && has_returned => 6 + unpacks,
            (GetFuncArgCnt, _) if is_tracing => 1 + unpacks,
            _ => 1,
        }
    }

    #[doc(alias = "map_gen_lookup")]
    fn of_lookup(&self, map: MapRef) -> u8 {
        use MapType::*;
        let (map, per_cpu) = (self.explored.analysis.maps.def(map), self.has(Feature::InlinesPerCpuHelpers));
        match map.map_type {
            Array | PercpuArray if map.flags.contains(MapFlags::INNER_MAP) => 1,
            Array => 7 + u8::from(self.masks),
            PercpuArray if per_cpu => 9 + u8::from(self.masks),
            ArrayOfMaps => 9 + u8::from(self.masks),
            Hash | Rhash => 3,
            HashOfMaps => 4,
            PercpuHash if per_cpu => 5,
            LruHash => 6,
            Xskmap => 8,
            _ => 1,
        }
    }
}
