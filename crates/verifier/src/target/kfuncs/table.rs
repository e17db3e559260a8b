//! Every kfunc, under the feature that brings it.
//!
//! A row reads `"name" [programs] flags => special treatment`. Its prototype comes from the
//! kernel's BTF, so a row has no effect on a kernel that was built without the function.

use super::Special::*;
use super::sets::*;
use super::{Flags, Offer, Special};
use crate::target::{Feature, with};
use crate::ty::DynptrKind::{File, Skb, SkbMeta, Xdp};

macro_rules! kfuncs {
    (@special) => { Special::Plain };
    (@special $special:expr) => { $special };
    (@when [$feature:ident $(without $replacement:ident)?]) => {
        with(Feature::$feature)$(.without(Feature::$replacement))?
    };
    (@rows $($when:tt {
        $($name:literal [$($set:ident)|+] $($flag:ident)|* $(=> $special:expr)?;)+
    })+) => {
        pub(super) static OFFERS: &[Offer] = &[$($(Offer {
            name: $name,
            when: kfuncs!(@when $when),
            sets: union(&[$($set),+]),
            flags: Flags::empty()$(.union(Flags::$flag))*,
            special: kfuncs!(@special $($special)?),
        },)+)+];
    };
    ($($($when:ident)+ { $($rows:tt)+ })+) => { kfuncs!(@rows $([$($when)+] { $($rows)+ })+); };
}

kfuncs! {
    TcpCongestionKfuncs {
        "bbr_cwnd_event" [STRUCT_OPS];
        "bbr_init" [STRUCT_OPS];
        "bbr_main" [STRUCT_OPS];
        "bbr_min_tso_segs" [STRUCT_OPS];
        "bbr_set_state" [STRUCT_OPS];
        "bbr_sndbuf_expand" [STRUCT_OPS];
        "bbr_ssthresh" [STRUCT_OPS];
        "bbr_undo_cwnd" [STRUCT_OPS];
        "cubictcp_acked" [STRUCT_OPS];
        "cubictcp_cong_avoid" [STRUCT_OPS];
        "cubictcp_cwnd_event" [STRUCT_OPS];
        "cubictcp_init" [STRUCT_OPS];
        "cubictcp_recalc_ssthresh" [STRUCT_OPS];
        "cubictcp_state" [STRUCT_OPS];
        "dctcp_cwnd_event" [STRUCT_OPS];
        "dctcp_cwnd_undo" [STRUCT_OPS];
        "dctcp_init" [STRUCT_OPS];
        "dctcp_ssthresh" [STRUCT_OPS];
        "dctcp_state" [STRUCT_OPS];
        "dctcp_update_alpha" [STRUCT_OPS];
        "tcp_cong_avoid_ai" [STRUCT_OPS];
        "tcp_reno_cong_avoid" [STRUCT_OPS];
        "tcp_reno_ssthresh" [STRUCT_OPS];
        "tcp_reno_undo_cwnd" [STRUCT_OPS];
        "tcp_slow_start" [STRUCT_OPS];
    }
    CongestionStartKfuncs {
        "bbr_cwnd_event_tx_start" [STRUCT_OPS];
        "cubictcp_cwnd_event_tx_start" [STRUCT_OPS];
        "dctcp_cwnd_event_tx_start" [STRUCT_OPS];
    }
    ConntrackKfuncs {
        "bpf_ct_change_status" [CLASSIFIER | XDP] TRUSTED_ARGS;
        "bpf_ct_change_timeout" [CLASSIFIER | XDP] TRUSTED_ARGS;
        "bpf_ct_insert_entry" [CLASSIFIER | XDP] ACQUIRE | RELEASE | RET_NULL;
        "bpf_ct_release" [CLASSIFIER | XDP] RELEASE;
        "bpf_ct_set_nat_info" [CLASSIFIER | XDP] TRUSTED_ARGS;
        "bpf_ct_set_status" [CLASSIFIER | XDP] TRUSTED_ARGS;
        "bpf_ct_set_timeout" [CLASSIFIER | XDP] TRUSTED_ARGS;
        "bpf_skb_ct_alloc" [CLASSIFIER | XDP] ACQUIRE | RET_NULL;
        "bpf_skb_ct_lookup" [CLASSIFIER | XDP] ACQUIRE | RET_NULL;
        "bpf_xdp_ct_alloc" [CLASSIFIER | XDP] ACQUIRE | RET_NULL;
        "bpf_xdp_ct_lookup" [CLASSIFIER | XDP] ACQUIRE | RET_NULL;
    }
    TestReleaseKfuncs {
        "bpf_kfunc_call_memb_release" [CLASSIFIER | SYSCALL | TRACING] RELEASE;
        "bpf_kfunc_call_test_release" [CLASSIFIER | SYSCALL | TRACING] RELEASE;
    }
    BuiltInTestKfuncs {
        "bpf_kfunc_call_int_mem_release" [CLASSIFIER | SYSCALL | TRACING] RELEASE;
        "bpf_kfunc_call_memb1_release" [CLASSIFIER | SYSCALL | TRACING] RELEASE;
        "bpf_kfunc_call_memb_acquire" [CLASSIFIER | SYSCALL | TRACING] ACQUIRE | RET_NULL;
        "bpf_kfunc_call_test1" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test2" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test3" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_acq_rdonly_mem" [CLASSIFIER | SYSCALL | TRACING] ACQUIRE | RET_NULL;
        "bpf_kfunc_call_test_acquire" [CLASSIFIER | SYSCALL | TRACING] ACQUIRE | RET_NULL;
        "bpf_kfunc_call_test_destructive" [CLASSIFIER | SYSCALL | TRACING] DESTRUCTIVE;
        "bpf_kfunc_call_test_fail1" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_fail2" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_fail3" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_get_rdonly_mem" [CLASSIFIER | SYSCALL | TRACING] RET_NULL;
        "bpf_kfunc_call_test_get_rdwr_mem" [CLASSIFIER | SYSCALL | TRACING] RET_NULL;
        "bpf_kfunc_call_test_kptr_get" [CLASSIFIER | SYSCALL | TRACING] ACQUIRE | KPTR_GET | RET_NULL;
        "bpf_kfunc_call_test_mem_len_fail1" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_mem_len_fail2" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_mem_len_pass1" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_pass1" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_pass2" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_pass_ctx" [CLASSIFIER | SYSCALL | TRACING];
        "bpf_kfunc_call_test_ref" [CLASSIFIER | SYSCALL | TRACING] TRUSTED_ARGS;
    }
    KeyKfuncs without CommonKeyKfuncs {
        "bpf_key_put" [TRACING] RELEASE;
        "bpf_lookup_system_key" [TRACING] ACQUIRE | RET_NULL;
        "bpf_lookup_user_key" [TRACING] ACQUIRE | RET_NULL | SLEEPABLE;
        "bpf_verify_pkcs7_signature" [TRACING] SLEEPABLE;
    }
    CommonKeyKfuncs {
        "bpf_key_put" [GENERAL] RELEASE;
        "bpf_lookup_system_key" [GENERAL] ACQUIRE | RET_NULL;
        "bpf_lookup_user_key" [GENERAL] ACQUIRE | RET_NULL | SLEEPABLE;
        "bpf_verify_pkcs7_signature" [GENERAL] SLEEPABLE;
    }
    CrashKfunc without CommonCrashKfunc {
        "crash_kexec" [TRACING] DESTRUCTIVE;
    }
    CommonCrashKfunc {
        "crash_kexec" [GENERAL] DESTRUCTIVE;
    }
    CgroupStatisticsKfuncs {
        "cgroup_rstat_flush" [TRACING] SLEEPABLE;
        "cgroup_rstat_updated" [TRACING];
    }
    SubsystemStatisticsKfuncs {
        "css_rstat_flush" [TRACING] SLEEPABLE;
        "css_rstat_updated" [TRACING];
    }
    HasAllocatedObjects {
        "bpf_obj_drop_impl" [GENERAL] RELEASE => ObjDrop;
        "bpf_obj_new_impl" [GENERAL] ACQUIRE | RET_NULL => ObjNew;
    }
    PerCpuObjectKfuncs {
        "bpf_percpu_obj_drop_impl" [GENERAL] RELEASE => PerCpuObjDrop;
        "bpf_percpu_obj_new_impl" [GENERAL] ACQUIRE | RET_NULL => PerCpuObjNew;
    }
    RefcountKfunc without CountsStashedNodes {
        "bpf_refcount_acquire_impl" [GENERAL] ACQUIRE | RET_NULL => RefcountAcquire;
    }
    CountsStashedNodes {
        "bpf_refcount_acquire_impl" [GENERAL] ACQUIRE | RCU | RET_NULL => RefcountAcquire;
    }
    ListKfuncs {
        "bpf_list_pop_back" [GENERAL] ACQUIRE | RET_NULL => ListGet;
        "bpf_list_pop_front" [GENERAL] ACQUIRE | RET_NULL => ListGet;
        "bpf_list_push_back_impl" [GENERAL] => ListPush;
        "bpf_list_push_front_impl" [GENERAL] => ListPush;
    }
    TreeKfuncs {
        "bpf_rbtree_add_impl" [GENERAL] => TreeAdd;
        "bpf_rbtree_first" [GENERAL] RET_NULL => TreeGet;
        "bpf_rbtree_remove" [GENERAL] ACQUIRE | RET_NULL => TreeGet;
    }
    GraphWalkingKfuncs {
        "bpf_list_back" [GENERAL] RET_NULL => ListGet;
        "bpf_list_front" [GENERAL] RET_NULL => ListGet;
        "bpf_rbtree_left" [GENERAL] RET_NULL => TreeGet;
        "bpf_rbtree_right" [GENERAL] RET_NULL => TreeGet;
        "bpf_rbtree_root" [GENERAL] RET_NULL => TreeGet;
    }
    ListEditingKfuncs {
        "bpf_list_add" [GENERAL] IMPLICIT_ARGS => ListPush;
        "bpf_list_del" [GENERAL] ACQUIRE | RET_NULL => ListGet;
        "bpf_list_empty" [GENERAL] UNDER_LOCK;
        "bpf_list_is_first" [GENERAL] UNDER_LOCK;
        "bpf_list_is_last" [GENERAL] UNDER_LOCK;
    }
    ImplicitKfuncArguments {
        "bpf_list_push_back" [GENERAL] IMPLICIT_ARGS => ListPush;
        "bpf_list_push_front" [GENERAL] IMPLICIT_ARGS => ListPush;
        "bpf_obj_drop" [GENERAL] IMPLICIT_ARGS | RELEASE => ObjDrop;
        "bpf_obj_new" [GENERAL] ACQUIRE | IMPLICIT_ARGS | RET_NULL => ObjNew;
        "bpf_percpu_obj_drop" [GENERAL] IMPLICIT_ARGS | RELEASE => PerCpuObjDrop;
        "bpf_percpu_obj_new" [GENERAL] ACQUIRE | IMPLICIT_ARGS | RET_NULL => PerCpuObjNew;
        "bpf_rbtree_add" [GENERAL] IMPLICIT_ARGS => TreeAdd;
        "bpf_refcount_acquire" [GENERAL] ACQUIRE | IMPLICIT_ARGS | RCU | RET_NULL => RefcountAcquire;
        "bpf_stream_print_stack" [EVERY] IMPLICIT_ARGS | PERFMON | UNDER_LOCK;
        "bpf_stream_vprintk" [EVERY] IMPLICIT_ARGS | PERFMON | UNDER_LOCK;
        "bpf_task_work_schedule_resume" [EVERY] IMPLICIT_ARGS => TaskWork;
        "bpf_task_work_schedule_signal" [EVERY] IMPLICIT_ARGS => TaskWork;
        "bpf_wq_set_callback" [EVERY] IMPLICIT_ARGS => WorkQueue;
    }
    HasExceptions {
        "bpf_throw" [GENERAL] => Throw;
    }
    TrapKfunc {
        "__bpf_trap" [EVERY] => Trap;
    }
    CastKfuncs {
        "bpf_cast_to_kern_ctx" [EVERY] FASTCALL => KernelContext;
        "bpf_rdonly_cast" [EVERY] FASTCALL | PERFMON => Cast;
    }
    RcuKfuncs {
        "bpf_rcu_read_lock" [EVERY] => RcuLock;
        "bpf_rcu_read_unlock" [EVERY] => RcuUnlock;
    }
    PreemptionKfuncs {
        "bpf_preempt_disable" [EVERY] => PreemptDisable;
        "bpf_preempt_enable" [EVERY] => PreemptEnable;
    }
    InterruptKfuncs {
        "bpf_local_irq_restore" [EVERY] => IrqRestore;
        "bpf_local_irq_save" [EVERY] => IrqSave;
    }
    ResilientLocks {
        "bpf_res_spin_lock" [EVERY] RET_NULL => Lock;
        "bpf_res_spin_lock_irqsave" [EVERY] RET_NULL => LockIrqSave;
        "bpf_res_spin_unlock" [EVERY] => Unlock;
        "bpf_res_spin_unlock_irqrestore" [EVERY] => UnlockIrqRestore;
    }
    WorkQueues {
        "bpf_wq_init" [EVERY];
        "bpf_wq_start" [EVERY];
    }
    WorkQueues without ImplicitKfuncArguments {
        "bpf_wq_set_callback_impl" [EVERY] => WorkQueue;
    }
    TaskWork without ImplicitKfuncArguments {
        "bpf_task_work_schedule_resume_impl" [EVERY] TRUSTED_ARGS => TaskWork;
        "bpf_task_work_schedule_signal_impl" [EVERY] TRUSTED_ARGS => TaskWork;
    }
    ArenaKfuncs without AtomicArenaKfuncs {
        "bpf_arena_alloc_pages" [EVERY] SLEEPABLE | TRUSTED_ARGS;
        "bpf_arena_free_pages" [EVERY] SLEEPABLE | TRUSTED_ARGS;
    }
    ArenaReservations without AtomicArenaKfuncs {
        "bpf_arena_reserve_pages" [EVERY] SLEEPABLE | TRUSTED_ARGS;
    }
    AtomicArenaKfuncs {
        "bpf_arena_alloc_pages" [EVERY] UNDER_LOCK;
        "bpf_arena_free_pages" [EVERY] UNDER_LOCK;
        "bpf_arena_reserve_pages" [EVERY] UNDER_LOCK;
    }
    TimerKfuncs {
        "bpf_timer_cancel_async" [EVERY];
    }
    NumberIterators without NumberIteratorsUnderLocks {
        "bpf_iter_num_destroy" [EVERY] ITER_DESTROY;
        "bpf_iter_num_new" [EVERY] ITER_NEW;
        "bpf_iter_num_next" [EVERY] ITER_NEXT | RET_NULL;
    }
    NumberIteratorsUnderLocks {
        "bpf_iter_num_destroy" [EVERY] ITER_DESTROY | UNDER_LOCK;
        "bpf_iter_num_new" [EVERY] ITER_NEW | UNDER_LOCK;
        "bpf_iter_num_next" [EVERY] ITER_NEXT | RET_NULL | UNDER_LOCK;
    }
    BitIterators {
        "bpf_iter_bits_destroy" [EVERY] ITER_DESTROY;
        "bpf_iter_bits_new" [EVERY] ITER_NEW | PERFMON;
        "bpf_iter_bits_next" [EVERY] ITER_NEXT | RET_NULL;
    }
    TaskIterators {
        "bpf_iter_css_destroy" [EVERY] ITER_DESTROY;
        "bpf_iter_css_new" [EVERY] ITER_NEW | RCU_PROTECTED | TRUSTED_ARGS;
        "bpf_iter_css_next" [EVERY] ITER_NEXT | RET_NULL;
        "bpf_iter_css_task_destroy" [EVERY] ITER_DESTROY;
        "bpf_iter_css_task_new" [EVERY] ITER_NEW | TRUSTED_ARGS => CssTasks;
        "bpf_iter_css_task_next" [EVERY] ITER_NEXT | RET_NULL;
        "bpf_iter_task_destroy" [EVERY] ITER_DESTROY;
        "bpf_iter_task_new" [EVERY] ITER_NEW | RCU_PROTECTED | TRUSTED_ARGS;
        "bpf_iter_task_next" [EVERY] ITER_NEXT | RET_NULL;
        "bpf_iter_task_vma_destroy" [EVERY] ITER_DESTROY;
        "bpf_iter_task_vma_new" [EVERY] ITER_NEW | RCU;
        "bpf_iter_task_vma_next" [EVERY] ITER_NEXT | RET_NULL;
    }
    SlabKfuncs {
        "bpf_get_kmem_cache" [EVERY] PERFMON => Untrusted;
        "bpf_iter_kmem_cache_destroy" [EVERY] ITER_DESTROY | SLEEPABLE;
        "bpf_iter_kmem_cache_new" [EVERY] ITER_NEW | SLEEPABLE;
        "bpf_iter_kmem_cache_next" [EVERY] ITER_NEXT | RET_NULL | SLEEPABLE;
    }
    DmaBufferIterators {
        "bpf_iter_dmabuf_destroy" [EVERY] ITER_DESTROY | SLEEPABLE;
        "bpf_iter_dmabuf_new" [EVERY] ITER_NEW | SLEEPABLE;
        "bpf_iter_dmabuf_next" [EVERY] ITER_NEXT | RET_NULL | SLEEPABLE;
    }
    TaskKfuncs {
        "bpf_send_signal_task" [GENERAL] TRUSTED_ARGS;
        "bpf_task_acquire" [GENERAL] ACQUIRE | RCU | RET_NULL;
        "bpf_task_from_pid" [GENERAL] ACQUIRE | RET_NULL;
        "bpf_task_get_cgroup1" [GENERAL] ACQUIRE | RCU | RET_NULL;
        "bpf_task_release" [GENERAL] RELEASE;
        "bpf_task_under_cgroup" [GENERAL] RCU;
    }
    TasksByVirtualPid {
        "bpf_task_from_vpid" [GENERAL] ACQUIRE | RET_NULL;
    }
    CgroupKfuncs {
        "bpf_cgroup_acquire" [GENERAL] ACQUIRE | RCU | RET_NULL;
        "bpf_cgroup_ancestor" [GENERAL] ACQUIRE | RCU | RET_NULL;
        "bpf_cgroup_from_id" [GENERAL] ACQUIRE | RET_NULL;
        "bpf_cgroup_release" [GENERAL] RELEASE;
    }
    MemoryCgroupKfuncs {
        "bpf_get_mem_cgroup" [EVERY] ACQUIRE | RCU | RET_NULL;
        "bpf_get_root_mem_cgroup" [EVERY] ACQUIRE | RET_NULL;
        "bpf_mem_cgroup_flush_stats" [EVERY] SLEEPABLE;
        "bpf_mem_cgroup_memory_events" [EVERY];
        "bpf_mem_cgroup_page_state" [EVERY];
        "bpf_mem_cgroup_usage" [EVERY];
        "bpf_mem_cgroup_vm_events" [EVERY];
        "bpf_put_mem_cgroup" [EVERY] RELEASE;
    }
    CpumaskKfuncs {
        "bpf_cpumask_acquire" [MASKS] ACQUIRE | TRUSTED_ARGS;
        "bpf_cpumask_and" [MASKS] RCU;
        "bpf_cpumask_any_and_distribute" [MASKS] RCU;
        "bpf_cpumask_any_distribute" [MASKS] RCU;
        "bpf_cpumask_clear" [MASKS] RCU;
        "bpf_cpumask_clear_cpu" [MASKS] RCU;
        "bpf_cpumask_copy" [MASKS] RCU;
        "bpf_cpumask_create" [MASKS] ACQUIRE | RET_NULL;
        "bpf_cpumask_empty" [MASKS] RCU;
        "bpf_cpumask_equal" [MASKS] RCU;
        "bpf_cpumask_first" [MASKS] RCU;
        "bpf_cpumask_first_and" [MASKS] RCU;
        "bpf_cpumask_first_zero" [MASKS] RCU;
        "bpf_cpumask_full" [MASKS] RCU;
        "bpf_cpumask_intersects" [MASKS] RCU;
        "bpf_cpumask_or" [MASKS] RCU;
        "bpf_cpumask_release" [MASKS] RELEASE;
        "bpf_cpumask_set_cpu" [MASKS] RCU;
        "bpf_cpumask_setall" [MASKS] RCU;
        "bpf_cpumask_subset" [MASKS] RCU;
        "bpf_cpumask_test_and_clear_cpu" [MASKS] RCU;
        "bpf_cpumask_test_and_set_cpu" [MASKS] RCU;
        "bpf_cpumask_test_cpu" [MASKS] RCU;
        "bpf_cpumask_weight" [MASKS] RCU;
        "bpf_cpumask_xor" [MASKS] RCU;
    }
    CpumasksFromMemory {
        "bpf_cpumask_populate" [MASKS] RCU;
    }
    CryptoKfuncs {
        "bpf_crypto_ctx_acquire" [SYSCALL] ACQUIRE | RCU | RET_NULL;
        "bpf_crypto_ctx_create" [SYSCALL] ACQUIRE | RET_NULL | SLEEPABLE;
        "bpf_crypto_ctx_release" [SYSCALL] RELEASE;
        "bpf_crypto_decrypt" [ACTION | CLASSIFIER | XDP] RCU;
        "bpf_crypto_encrypt" [ACTION | CLASSIFIER | XDP] RCU;
    }
    DynptrKfuncs {
        "bpf_dynptr_adjust" [EVERY];
        "bpf_dynptr_clone" [EVERY] => CloneDynptr;
        "bpf_dynptr_from_xdp" [XDP] => NewDynptr(Xdp);
        "bpf_dynptr_is_null" [EVERY];
        "bpf_dynptr_is_rdonly" [EVERY];
        "bpf_dynptr_size" [EVERY];
        "bpf_dynptr_slice" [EVERY] RET_NULL => Slice;
        "bpf_dynptr_slice_rdwr" [EVERY] RET_NULL => SliceMut;
    }
    DynptrKfuncs without TracersReadPackets {
        "bpf_dynptr_from_skb" [SKB] => NewDynptr(Skb);
    }
    TracersReadPackets without QdiscKfuncs {
        "bpf_dynptr_from_skb" [SKB | TRACING] TRUSTED_ARGS => NewDynptr(Skb);
    }
    QdiscKfuncs {
        "bpf_dynptr_from_skb" [SKB | TRACING | QDISC] TRUSTED_ARGS => NewDynptr(Skb);
        "bpf_kfree_skb" [QDISC] RELEASE;
        "bpf_qdisc_bstats_update" [QDISC_DEQUEUE] TRUSTED_ARGS;
        "bpf_qdisc_init_prologue" [NOBODY];
        "bpf_qdisc_reset_destroy_epilogue" [NOBODY];
        "bpf_qdisc_skb_drop" [QDISC_ENQUEUE] RELEASE;
        "bpf_qdisc_watchdog_schedule" [QDISC_DEQUEUE | QDISC_ENQUEUE] TRUSTED_ARGS;
        "bpf_skb_get_hash" [QDISC] TRUSTED_ARGS;
    }
    MetadataDynptrs {
        "bpf_dynptr_from_skb_meta" [ACTION | CLASSIFIER] TRUSTED_ARGS => NewDynptr(SkbMeta);
    }
    FileDynptrs without ReferencesHaveParents {
        "bpf_dynptr_file_discard" [EVERY] => DiscardFile;
    }
    FileDynptrs {
        "bpf_dynptr_file_discard" [EVERY] RELEASE => DiscardFile;
        "bpf_dynptr_from_file" [EVERY] => NewDynptr(File);
    }
    DynptrCopyKfuncs {
        "bpf_copy_from_user_dynptr" [EVERY] PERFMON | SLEEPABLE;
        "bpf_copy_from_user_str_dynptr" [EVERY] PERFMON | SLEEPABLE;
        "bpf_copy_from_user_task_dynptr" [EVERY] PERFMON | SLEEPABLE | TRUSTED_ARGS;
        "bpf_copy_from_user_task_str_dynptr" [EVERY] PERFMON | SLEEPABLE | TRUSTED_ARGS;
        "bpf_dynptr_copy" [EVERY];
        "bpf_dynptr_memset" [EVERY];
        "bpf_probe_read_kernel_dynptr" [EVERY] PERFMON;
        "bpf_probe_read_kernel_str_dynptr" [EVERY] PERFMON;
        "bpf_probe_read_user_dynptr" [EVERY] PERFMON;
        "bpf_probe_read_user_str_dynptr" [EVERY] PERFMON;
    }
    UserStringKfunc {
        "bpf_copy_from_user_str" [EVERY] PERFMON | SLEEPABLE;
    }
    TaskStringKfunc {
        "bpf_copy_from_user_task_str" [EVERY] PERFMON | SLEEPABLE;
    }
    StreamKfuncs without ImplicitKfuncArguments {
        "bpf_stream_vprintk" [EVERY] TRUSTED_ARGS;
        "bpf_stream_vprintk_impl" [EVERY] TRUSTED_ARGS;
    }
    StringKfuncs {
        "bpf_strcasecmp" [EVERY] PERFMON;
        "bpf_strchr" [EVERY] PERFMON;
        "bpf_strchrnul" [EVERY] PERFMON;
        "bpf_strcmp" [EVERY] PERFMON;
        "bpf_strcspn" [EVERY] PERFMON;
        "bpf_strlen" [EVERY] PERFMON;
        "bpf_strnchr" [EVERY] PERFMON;
        "bpf_strnlen" [EVERY] PERFMON;
        "bpf_strnstr" [EVERY] PERFMON;
        "bpf_strrchr" [EVERY] PERFMON;
        "bpf_strspn" [EVERY] PERFMON;
        "bpf_strstr" [EVERY] PERFMON;
    }
    CaselessStringKfuncs {
        "bpf_strcasestr" [EVERY] PERFMON;
        "bpf_strncasecmp" [EVERY] PERFMON;
        "bpf_strncasestr" [EVERY] PERFMON;
    }
    FileKfuncs {
        "bpf_get_dentry_xattr" [LSM_HOOK | BINFMT] SLEEPABLE | TRUSTED_ARGS;
        "bpf_get_file_xattr" [LSM_HOOK | BINFMT] SLEEPABLE | TRUSTED_ARGS;
        "bpf_get_fsverity_digest" [LSM_HOOK] TRUSTED_ARGS;
        "bpf_get_task_exe_file" [LSM_HOOK | BINFMT] ACQUIRE | RET_NULL | TRUSTED_ARGS;
        "bpf_path_d_path" [LSM_HOOK | BINFMT] TRUSTED_ARGS;
        "bpf_put_file" [LSM_HOOK | BINFMT] RELEASE;
    }
    AttributeKfuncs {
        "bpf_cgroup_read_xattr" [EVERY] RCU;
        "bpf_remove_dentry_xattr" [LSM_HOOK] SLEEPABLE | TRUSTED_ARGS;
        "bpf_set_dentry_xattr" [LSM_HOOK] SLEEPABLE | TRUSTED_ARGS;
    }
    InodeKfuncs {
        "bpf_real_data_inode" [LSM_HOOK | BINFMT] RET_NULL | SLEEPABLE;
        "bpf_sock_read_xattr" [LSM_HOOK | BINFMT] RCU;
    }
    BinaryFormatKfuncs {
        "bpf_binprm_select_interp" [BINFMT_LOAD] SLEEPABLE;
        "bpf_binprm_set_flags" [BINFMT_LOAD] SLEEPABLE;
        "bpf_binprm_set_interp" [BINFMT_LOAD] SLEEPABLE;
        "bpf_binprm_set_interp_arg" [BINFMT_LOAD] SLEEPABLE;
    }
    IoRingKfuncs {
        "bpf_io_uring_get_region" [STRUCT_OPS] RET_NULL;
        "bpf_io_uring_submit_sqes" [STRUCT_OPS] SLEEPABLE;
    }
    WakeupSourceKfuncs {
        "bpf_wakeup_sources_get_head" [SYSCALL];
        "bpf_wakeup_sources_read_lock" [SYSCALL] ACQUIRE;
        "bpf_wakeup_sources_read_unlock" [SYSCALL] RELEASE;
    }
    MapCountKfunc {
        "bpf_map_sum_elem_count" [EVERY] TRUSTED_ARGS;
    }
    KprobeSessions {
        "bpf_session_cookie" [SESSION] => SessionCookie;
        "bpf_session_is_return" [SESSION] => SessionSide;
    }
    HasModifiableSets {
        "bpf_fentry_test1" [NOBODY];
        "bpf_modify_return_test" [NOBODY];
        "bpf_modify_return_test2" [NOBODY];
        "bpf_modify_return_test_tp" [EVERY];
    }
    SocketKfuncs {
        "bpf_sk_assign_tcp_reqsk" [CLASSIFIER] TRUSTED_ARGS;
        "bpf_sock_addr_set_sun_path" [CGROUP];
        "bpf_sock_destroy" [ITERATOR] TRUSTED_ARGS;
    }
    SocketTimestampKfunc {
        "bpf_sock_ops_enable_tx_tstamp" [CGROUP] TRUSTED_ARGS;
    }
    SendingKfuncs {
        "bpf_icmp_send" [CGROUP];
        "bpf_ksock_acquire" [SYSCALL | LSM_SENDS] ACQUIRE | RCU | RET_NULL;
        "bpf_ksock_connect" [SYSCALL] SLEEPABLE;
        "bpf_ksock_create" [SYSCALL] ACQUIRE | RET_NULL | SLEEPABLE;
        "bpf_ksock_release" [SYSCALL | LSM_SENDS] RELEASE;
        "bpf_ksock_send" [SYSCALL | LSM_SENDS] SLEEPABLE;
    }
    TunnelKfuncs {
        "bpf_skb_get_fou_encap" [CLASSIFIER];
        "bpf_skb_get_xfrm_info" [CLASSIFIER];
        "bpf_skb_set_fou_encap" [CLASSIFIER];
        "bpf_skb_set_xfrm_info" [CLASSIFIER];
        "bpf_xdp_get_xfrm_state" [XDP] ACQUIRE | RET_NULL;
        "bpf_xdp_xfrm_state_release" [XDP] RELEASE;
    }
    FlowTableKfunc {
        "bpf_xdp_flow_lookup" [XDP] RET_NULL | TRUSTED_ARGS;
    }
    XdpMetadataKfuncs {
        "bpf_xdp_metadata_rx_hash" [XDP] TRUSTED_ARGS | DEVICE_BOUND;
        "bpf_xdp_metadata_rx_timestamp" [XDP] TRUSTED_ARGS | DEVICE_BOUND;
        "bpf_xdp_metadata_rx_vlan_tag" [XDP] TRUSTED_ARGS | DEVICE_BOUND;
    }
    XdpPullsData {
        "bpf_xdp_pull_data" [XDP] => ChangesPacket;
    }
    // These come first, so that they are found instead of the rows below.
    HidKfuncs without HidKfuncsAlwaysSleep {
        "hid_bpf_allocate_context" [SYSCALL] ACQUIRE | RET_NULL;
        "hid_bpf_hw_output_report" [SYSCALL];
        "hid_bpf_hw_request" [SYSCALL];
        "hid_bpf_input_report" [SYSCALL];
        "hid_bpf_release_context" [SYSCALL] RELEASE;
    }
    HidKfuncs {
        "hid_bpf_allocate_context" [STRUCT_OPS | SYSCALL] ACQUIRE | RET_NULL | SLEEPABLE;
        "hid_bpf_get_data" [STRUCT_OPS] RET_NULL;
        "hid_bpf_hw_output_report" [STRUCT_OPS | SYSCALL] SLEEPABLE;
        "hid_bpf_hw_request" [STRUCT_OPS | SYSCALL] SLEEPABLE;
        "hid_bpf_input_report" [STRUCT_OPS | SYSCALL] SLEEPABLE;
        "hid_bpf_release_context" [STRUCT_OPS | SYSCALL] RELEASE | SLEEPABLE;
        "hid_bpf_try_input_report" [STRUCT_OPS];
    }
    SchedulerKfuncs {
        "bpf_iter_scx_dsq_new" [SCX] IMPLICIT_ARGS | ITER_NEW | RCU_PROTECTED;
        "scx_bpf_cpu_rq" [SCX];
        "scx_bpf_cpuperf_cap" [SCX_CPUS] IMPLICIT_ARGS;
        "scx_bpf_cpuperf_cur" [SCX_CPUS] IMPLICIT_ARGS;
        "scx_bpf_cpuperf_set" [SCX_CPUS] IMPLICIT_ARGS;
        "scx_bpf_create_dsq" [SCX_UNLOCKED] IMPLICIT_ARGS | SLEEPABLE;
        "scx_bpf_dispatch_cancel" [SCX_DISPATCH] IMPLICIT_ARGS;
        "scx_bpf_dispatch_nr_slots" [SCX_DISPATCH] IMPLICIT_ARGS;
        "scx_bpf_dsq_nr_queued" [SCX] IMPLICIT_ARGS;
        "scx_bpf_dump_bstr" [SCX] IMPLICIT_ARGS | TRUSTED_ARGS;
        "scx_bpf_error_bstr" [SCX] IMPLICIT_ARGS | TRUSTED_ARGS;
        "scx_bpf_exit_bstr" [SCX] IMPLICIT_ARGS | TRUSTED_ARGS;
        "scx_bpf_get_idle_cpumask" [SCX_CPUS] ACQUIRE | IMPLICIT_ARGS;
        "scx_bpf_get_idle_smtmask" [SCX_CPUS] ACQUIRE | IMPLICIT_ARGS;
        "scx_bpf_get_online_cpumask" [SCX_CPUS] ACQUIRE;
        "scx_bpf_get_possible_cpumask" [SCX_CPUS] ACQUIRE;
        "scx_bpf_kick_cpu" [SCX_CPUS] IMPLICIT_ARGS;
        "scx_bpf_nr_cpu_ids" [SCX];
        "scx_bpf_pick_any_cpu" [SCX_CPUS] IMPLICIT_ARGS | RCU;
        "scx_bpf_pick_idle_cpu" [SCX_CPUS] IMPLICIT_ARGS | RCU;
        "scx_bpf_put_cpumask" [SCX_CPUS] RELEASE;
        "scx_bpf_put_idle_cpumask" [SCX_CPUS] RELEASE;
        "scx_bpf_reenqueue_local" [SCX_CPU_RELEASE] IMPLICIT_ARGS;
        "scx_bpf_task_cgroup" [SCX] ACQUIRE | IMPLICIT_ARGS | RCU;
        "scx_bpf_task_cpu" [SCX_CPUS] RCU;
        "scx_bpf_task_running" [SCX] RCU;
        "scx_bpf_test_and_clear_cpu_idle" [SCX_CPUS] IMPLICIT_ARGS;
    }
    SchedulerKfuncs without CommonSchedulerKfuncs {
        "bpf_iter_scx_dsq_destroy" [STRUCT_OPS | SYSCALL] ITER_DESTROY;
        "bpf_iter_scx_dsq_next" [STRUCT_OPS | SYSCALL] ITER_NEXT | RET_NULL;
        "scx_bpf_destroy_dsq" [STRUCT_OPS | SYSCALL];
        "scx_bpf_select_cpu_dfl" [STRUCT_OPS] RCU;
    }
    SchedulerKfuncs without SchedulerQueueNames {
        "scx_bpf_consume" [STRUCT_OPS];
        "scx_bpf_dispatch" [STRUCT_OPS] RCU;
        "scx_bpf_dispatch_from_dsq" [STRUCT_OPS | SYSCALL] RCU;
        "scx_bpf_dispatch_from_dsq_set_slice" [STRUCT_OPS | SYSCALL] RCU;
        "scx_bpf_dispatch_from_dsq_set_vtime" [STRUCT_OPS | SYSCALL] RCU;
        "scx_bpf_dispatch_vtime" [STRUCT_OPS] RCU;
        "scx_bpf_dispatch_vtime_from_dsq" [STRUCT_OPS | SYSCALL] RCU;
    }
    SchedulerQueueNames {
        "scx_bpf_dsq_insert" [SCX_ENQUEUE] IMPLICIT_ARGS | RCU;
        "scx_bpf_dsq_insert_vtime" [SCX_ENQUEUE] RCU;
        "scx_bpf_dsq_move" [SCX_DISPATCH | SCX_UNLOCKED] RCU;
        "scx_bpf_dsq_move_set_slice" [SCX_DISPATCH | SCX_UNLOCKED] RCU;
        "scx_bpf_dsq_move_set_vtime" [SCX_DISPATCH | SCX_UNLOCKED] RCU;
        "scx_bpf_dsq_move_to_local" [SCX_DISPATCH] IMPLICIT_ARGS;
        "scx_bpf_dsq_move_vtime" [SCX_DISPATCH | SCX_UNLOCKED] RCU;
    }
    CommonSchedulerKfuncs {
        "bpf_iter_scx_dsq_destroy" [SCX] ITER_DESTROY;
        "bpf_iter_scx_dsq_next" [SCX] ITER_NEXT | RET_NULL;
        "scx_bpf_destroy_dsq" [SCX] IMPLICIT_ARGS;
        "scx_bpf_select_cpu_dfl" [SCX_SELECT_CPU] IMPLICIT_ARGS | RCU;
    }
    SchedulerTopologyKfuncs {
        "scx_bpf_cpu_node" [SCX_CPUS] IMPLICIT_ARGS;
        "scx_bpf_get_idle_cpumask_node" [SCX_CPUS] ACQUIRE | IMPLICIT_ARGS;
        "scx_bpf_get_idle_smtmask_node" [SCX_CPUS] ACQUIRE | IMPLICIT_ARGS;
        "scx_bpf_nr_node_ids" [SCX];
        "scx_bpf_pick_any_cpu_node" [SCX_CPUS] IMPLICIT_ARGS | RCU;
        "scx_bpf_pick_idle_cpu_node" [SCX_CPUS] IMPLICIT_ARGS | RCU;
        "scx_bpf_select_cpu_and" [SCX_SELECT_CPU] RCU;
    }
    SchedulerStatusKfuncs {
        "scx_bpf_cpu_curr" [SCX_CPUS] IMPLICIT_ARGS | RCU_PROTECTED | RET_NULL;
        "scx_bpf_events" [SCX] IMPLICIT_ARGS | TRUSTED_ARGS;
        "scx_bpf_locked_rq" [SCX] IMPLICIT_ARGS | RET_NULL;
        "scx_bpf_now" [SCX];
    }
    NestedSchedulerKfuncs {
        "__scx_bpf_dsq_insert_vtime" [SCX_ENQUEUE] IMPLICIT_ARGS | RCU;
        "__scx_bpf_select_cpu_and" [SCX_SELECT_CPU] IMPLICIT_ARGS | RCU;
        "scx_bpf_cid_curr" [SCX] IMPLICIT_ARGS | RCU_PROTECTED | RET_NULL;
        "scx_bpf_cid_override" [SCX_INIT_CIDS] IMPLICIT_ARGS | SLEEPABLE;
        "scx_bpf_cid_to_cpu" [SCX] IMPLICIT_ARGS;
        "scx_bpf_cid_topo" [SCX] IMPLICIT_ARGS;
        "scx_bpf_cidperf_cap" [SCX] IMPLICIT_ARGS;
        "scx_bpf_cidperf_cur" [SCX] IMPLICIT_ARGS;
        "scx_bpf_cidperf_set" [SCX] IMPLICIT_ARGS;
        "scx_bpf_cpu_to_cid" [SCX] IMPLICIT_ARGS;
        "scx_bpf_dsq_insert___v2" [SCX_ENQUEUE] IMPLICIT_ARGS | RCU;
        "scx_bpf_dsq_move_to_local___v2" [SCX_DISPATCH] IMPLICIT_ARGS;
        "scx_bpf_dsq_peek" [SCX] IMPLICIT_ARGS | RCU_PROTECTED | RET_NULL;
        "scx_bpf_dsq_reenq" [SCX] IMPLICIT_ARGS;
        "scx_bpf_kick_cid" [SCX] IMPLICIT_ARGS;
        "scx_bpf_nr_cids" [SCX];
        "scx_bpf_nr_online_cids" [SCX];
        "scx_bpf_online_cmask" [SCX] IMPLICIT_ARGS;
        "scx_bpf_reenqueue_local___v2" [SCX] IMPLICIT_ARGS;
        "scx_bpf_sub_caps" [SCX] IMPLICIT_ARGS;
        "scx_bpf_sub_dispatch" [SCX_DISPATCH] IMPLICIT_ARGS;
        "scx_bpf_sub_grant" [SCX] IMPLICIT_ARGS;
        "scx_bpf_sub_kill_bstr" [SCX] IMPLICIT_ARGS;
        "scx_bpf_sub_revoke" [SCX] IMPLICIT_ARGS;
        "scx_bpf_task_cid" [SCX] RCU;
        "scx_bpf_task_set_dsq_vtime" [SCX] IMPLICIT_ARGS | RCU;
        "scx_bpf_task_set_slice" [SCX] IMPLICIT_ARGS | RCU;
        "scx_bpf_this_cid" [SCX];
        "scx_bpf_tid_to_task" [SCX] RCU_PROTECTED | RET_NULL;
    }
}
