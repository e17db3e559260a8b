//! The facts in a kernel's types that show a rule.
//!
//! A witness has to show a rule's absence too. So none is a function that a compiler may inline, or a build leave out.

use bpfv_btf::{Btf, Kind};

use self::Witness::*;
use crate::target::Feature::{self, *};

#[derive(Clone, Copy, Debug)]
pub(super) enum Witness {
    Struct(&'static str),
    /// A struct, and a member of it.
    Member(&'static str, &'static str),
    /// An enum, and a value of it.
    Value(&'static str, &'static str),
    Function(&'static str),
    Not(&'static Witness),
    Any(&'static [Witness]),
    All(&'static [Witness]),
}

impl Witness {
    pub fn is_seen_in(&self, types: &Btf) -> bool {
        match *self {
            Struct(name) => types.find(name, Kind::Struct).is_some(),
            Member(owner, name) => {
                types.find(owner, Kind::Struct).is_some_and(|it| it.member_named(name).is_some())
            }
            Value(owner, name) => {
                types.find_all(owner).flat_map(|it| it.enumerators()).any(|it| it.name == name)
            }
            Function(name) => types.find(name, Kind::Func).is_some(),
            Not(other) => !other.is_seen_in(types),
            Any(others) => others.iter().any(|it| it.is_seen_in(types)),
            All(others) => others.iter().all(|it| it.is_seen_in(types)),
        }
    }

    /// Whether it still speaks of a verifier that is newer than any we know, where a name that is gone may only have changed.
    pub fn outlasts_redesign(&self, types: &Btf) -> bool {
        match self {
            Function(_) => true,
            Struct(_) | Member(..) | Value(..) => self.is_seen_in(types),
            Not(_) | Any(_) | All(_) => false,
        }
    }
}

#[rustfmt::skip]
pub(super) const WITNESSES: &[(Feature, Witness)] = &[
    (CircularBounds, Member("bpf_reg_state", "r64")),
    (HasMayGoto, Member("bpf_verifier_state", "may_goto_depth")),
    (HasIndirectJumps, Value("bpf_reg_type", "PTR_TO_INSN")),
    (HasKfuncCalls, Struct("bpf_kfunc_desc")),
    (HasStackArguments, Member("bpf_subprog_info", "stack_arg_cnt")),
    (LoadsFunctionAddresses, Value("bpf_reg_type", "PTR_TO_FUNC")),
    (RecordsLinkedScalars, Any(&[
        Member("bpf_jmp_history_entry", "linked_regs"),
        Member("bpf_insn_hist_entry", "linked_regs"),
    ])),
    (TracesLinkedScalars, All(&[
        Struct("bpf_idset"),
        Not(&Member("bpf_jmp_history_entry", "linked_regs")),
        Not(&Member("bpf_insn_hist_entry", "linked_regs")),
    ])),
    (FoldsPointerOffsets, Member("bpf_reg_state", "delta")),
    (VerifiesGlobalFunctionsFirst, Not(&Member("bpf_func_info_aux", "called"))),
    (StaticLiveness, Not(&Member("bpf_reg_state", "live"))),
    (PrecomputesStackLiveness, Value("bpf_stack_slot_type", "STACK_POISON")),
    (ConvergesByComponent, Member("bpf_verifier_state", "equal_state")),
    (ConvergesWithinRanges, Value("exact_level", "RANGE_WITHIN")),
    (LoopEntriesAreDirect, All(&[
        Member("bpf_verifier_state_list", "in_free_list"),
        Member("bpf_verifier_state", "loop_entry"),
    ])),
    (ForcesCheckpoints, Member("bpf_insn_aux_data", "force_checkpoint")),
    (WidensIterators, Member("bpf_verifier_state", "dfs_depth")),
    (MapsEveryId, Not(&Member("bpf_verifier_state", "active_spin_lock"))),
    (PlacesBarriers, Member("bpf_insn_aux_data", "nospec")),
    (ReferencesPerFrame, Member("bpf_func_state", "acquired_refs")),
    (TracksTruePeak, Member("bpf_verifier_env", "explored_states_size")),
    (BacktracksAcrossFrames, Member("bpf_verifier_env", "bt")),
    (BacktracksAnySpill, Member("bpf_verifier_env", "cur_hist_ent")),
    (HasExceptions, Member("bpf_verifier_env", "seen_exception")),
    (PrunesAfterJumps, Not(&Member("bpf_insn_aux_data", "jmp_point"))),
    (CallbacksForceCheckpoints, Member("bpf_insn_aux_data", "calls_callback")),
    (TracksSleepingFunctions, Member("bpf_subprog_info", "might_sleep")),
    (AnalysesFlow, Member("bpf_insn_aux_data", "live_regs_before")),
    (HasFastcall, Member("bpf_subprog_info", "fastcall_stack_off")),
    (FastcallIsConservative, Member("bpf_insn_aux_data", "jump_target")),
    (HasLaterLoadFlags, Member("bpf_verifier_env", "test_reg_invariants")),
    (ResultsHaveRanges, Struct("bpf_retval_range")),
    (LsmResultsHaveRanges, Member("bpf_insn_access_aux", "is_retval")),
    (StructOpsReturnReferences, Member("bpf_ctx_arg_aux", "refcounted")),
    (TimesMayGoto, Struct("bpf_timed_may_goto")),
    (QualifiesMemory, Value("bpf_type_flag", "MEM_RDONLY")),
    (DeclaresReleases, Value("bpf_type_flag", "OBJ_RELEASE")),
    (KnowsTrustedPointers, Value("bpf_type_flag", "PTR_TRUSTED")),
    (KptrsLiveInObjects, Value("bpf_arg_type", "ARG_KPTR_XCHG_DEST")),
    (KnowsConstantKeys, Member("bpf_call_arg_meta", "const_map_key")),
    (ReferencesHaveParents, Member("bpf_reg_state", "parent_id")),
    (TracksDynptrs, Value("bpf_reg_type", "CONST_PTR_TO_DYNPTR")),
    (CallbacksRepeat, Member("bpf_func_state", "callback_depth")),
    (WalksSeveralMaps, Struct("bpf_map_ptr_state")),
    (HasArgumentTags, Member("bpf_subprog_info", "args_cached")),
    (HasTrustedTag, Value("btf_arg_tag", "ARG_TAG_TRUSTED")),
    (HasUntrustedTag, Value("btf_arg_tag", "ARG_TAG_UNTRUSTED")),
    (GlobalFunctionsMovePacket, Member("bpf_subprog_info", "changes_pkt_data")),
    (KnowsWhichFunctionsSleep, Member("bpf_subprog_info", "might_sleep")),
    (FunctionsTakeStackArguments, Member("bpf_subprog_info", "stack_arg_cnt")),
    (FollowsThrows, Member("bpf_subprog_info", "might_throw")),
    (LocksKnowTheirOwner, Not(&Member("bpf_verifier_state", "active_spin_lock"))),
    (LocksNest, Member("bpf_verifier_state", "active_lock_ptr")),
    (RcuSectionsNest, Member("bpf_verifier_state", "active_rcu_locks")),
    (ClassifiesKfuncArguments, Value("kfunc_ptr_arg_type", "KF_ARG_PTR_TO_CTX")),
    (KfuncPrototypesDecide, Member("bpf_kfunc_desc", "proto")),
    (HelpersDeclareSleep, Member("bpf_func_proto", "might_sleep")),
    (TrampolineCookies, Struct("bpf_tramp_run_ctx")),
    (LoopCountIsScalar, Value("bpf_arg_type", "ARG_SCALAR")),
    (TestReleaseKfuncs, Function("bpf_kfunc_call_test_release")),
    (BuiltInTestKfuncs, Function("bpf_kfunc_call_test1")),
    (SubsystemStatisticsKfuncs, Function("css_rstat_flush")),
    (PerCpuObjectKfuncs, Function("bpf_percpu_obj_new_impl")),
    (RefcountKfunc, Function("bpf_refcount_acquire_impl")),
    (ListKfuncs, Function("bpf_list_pop_front")),
    (TreeKfuncs, Function("bpf_rbtree_first")),
    (GraphWalkingKfuncs, Function("bpf_rbtree_root")),
    (TrapKfunc, Function("__bpf_trap")),
    (CastKfuncs, Function("bpf_rdonly_cast")),
    (RcuKfuncs, Function("bpf_rcu_read_lock")),
    (PreemptionKfuncs, Function("bpf_preempt_disable")),
    (InterruptKfuncs, Function("bpf_local_irq_save")),
    (ResilientLocks, Function("bpf_res_spin_lock")),
    (WorkQueues, Function("bpf_wq_init")),
    (TaskWork, Value("btf_field_type", "BPF_TASK_WORK")),
    (ArenaKfuncs, Value("bpf_map_type", "BPF_MAP_TYPE_ARENA")),
    (ArenaReservations, Function("bpf_arena_reserve_pages")),
    (NodesHaveOwners, Member("bpf_list_node_kern", "owner")),
    (NumberIterators, Function("bpf_iter_num_new")),
    (BitIterators, Function("bpf_iter_bits_new")),
    (TaskIterators, Function("bpf_iter_task_new")),
    (SlabKfuncs, Function("bpf_get_kmem_cache")),
    (TaskKfuncs, Function("bpf_task_acquire")),
    (TasksByVirtualPid, Function("bpf_task_from_vpid")),
    (CpumaskKfuncs, Function("bpf_cpumask_create")),
    (CpumasksFromMemory, Function("bpf_cpumask_populate")),
    (DynptrKfuncs, Function("bpf_dynptr_slice")),
    (MetadataDynptrs, Value("bpf_dynptr_type", "BPF_DYNPTR_TYPE_SKB_META")),
    (DynptrCopyKfuncs, Function("bpf_dynptr_copy")),
    (UserStringKfunc, Function("bpf_copy_from_user_str")),
    (TaskStringKfunc, Function("bpf_copy_from_user_task_str")),
    (StreamKfuncs, Struct("bpf_stream")),
    (StringKfuncs, Function("bpf_strlen")),
    (MapCountKfunc, Function("bpf_map_sum_elem_count")),
    (KprobeSessions, Value("bpf_attach_type", "BPF_TRACE_KPROBE_SESSION")),
    (XdpMetadataKfuncs, Function("bpf_xdp_metadata_rx_hash")),
    (XdpPullsData, Function("bpf_xdp_pull_data")),
    (ListEditingKfuncs, Function("bpf_list_del")),
    (TimerKfuncs, Function("bpf_timer_cancel_async")),
    (FileDynptrs, Value("bpf_dynptr_type", "BPF_DYNPTR_TYPE_FILE")),
    (CaselessStringKfuncs, Function("bpf_strcasestr")),
    (HasModifiableSets, Value("btf_kfunc_hook", "BTF_KFUNC_HOOK_FMODRET")),
    (ExtensionsKeepPackets, Member("bpf_prog_aux", "changes_pkt_data")),
    (CgroupLsm, Value("bpf_attach_type", "BPF_LSM_CGROUP")),
    (FunctionSessions, Value("bpf_attach_type", "BPF_TRACE_FSESSION")),
    (TracesManyFunctions, Value("bpf_attach_type", "BPF_TRACE_FENTRY_MULTI")),
    (XdpFragments, Member("bpf_prog_aux", "xdp_has_frags")),
    (TracksTrust, Value("bpf_type_flag", "PTR_TRUSTED")),
    (HasAllocatedObjects, Function("bpf_obj_new_impl")),
    (UnixSocketHooks, Value("bpf_attach_type", "BPF_CGROUP_UNIX_CONNECT")),
    (UprobeSessions, Value("bpf_attach_type", "BPF_TRACE_UPROBE_SESSION")),
    (KprobesWriteRegisters, Member("bpf_prog_aux", "kprobe_write_ctx")),
    (SockOpsTimestamps, Member("bpf_sock_ops", "skb_hwtstamp")),
    (ReuseportMigration, Value("bpf_attach_type", "BPF_SK_REUSEPORT_SELECT")),
    (PacketTimestamps, Member("__sk_buff", "hwtstamp")),
    (LookupInterface, Member("bpf_sk_lookup", "ingress_ifindex")),
    (SubsystemStateIsProtected, Struct("cgroup_subsys_state__safe_rcu")),
    (SchedulerArgumentsAreTrusted, Struct("scx_init_task_args__safe_trusted")),
    (Timers, Value("bpf_arg_type", "ARG_PTR_TO_TIMER")),
    (Kptrs, Value("bpf_func_id", "BPF_FUNC_kptr_xchg")),
    (Uptrs, Value("btf_field_type", "BPF_UPTR")),
    (MemoryMembersAreTrusted, Struct("vm_area_struct__safe_trusted_or_null")),
    (InodesMayBeNull, Struct("dentry__safe_trusted_or_null")),
    (SocketsMayBeNull, Struct("socket__safe_trusted_or_null")),
    (FloatTypes, Function("btf_float_check_meta")),
    (NewerTypeKinds, Function("btf_enum64_check_meta")),
    (StructOpsLinks, Value("bpf_attach_type", "BPF_STRUCT_OPS")),
    (OwnersKeepTheirSleep, Member("bpf_map_owner", "sleepable")),
    (MapsAreChargedToCgroups, Not(&Member("bpf_map", "memory"))),
    (OverwritingRings, Member("bpf_ringbuf", "overwrite_mode")),
];
