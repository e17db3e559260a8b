//! How kernels differ on calls: helpers, kfuncs, functions and what they hold.

macro_rules! topic {
    (features { $($features:tt)* } wording { $($wording:tt)* }) => { loading::topic! {
        features {
            $($features)*

            // Helpers.
            /// Memory may be marked read-only or as a record, and a prototype says which buffers a helper writes.
            QualifiesMemory,
            /// A buffer is written if its helper says so. Otherwise only one that the helper fills, whole, counts as written.
            BuffersHaveAccess,
            /// Memory that a function or a kfunc gets has to be writable.
            SharedMemoryIsWritten,
            /// Every pointer that is passed has its offset checked, and not only a context.
            ChecksArgumentOffsets,
            /// A prototype says which argument is released, so that one without a reference is refused at once.
            DeclaresReleases,
            /// The size that `bpf_ringbuf_reserve` is asked for is marked precise.
            AllocationSizesArePrecise,
            /// `bpf_get_task_stack` is known to return at most the length of its buffer.
            BoundsTaskStackLength,

            /// Trusted and allocated kernel pointers exist, and any memory may be a map's key or value.
            KnowsTrustedPointers,
            /// A zero that stands for a null pointer, or for "no flags", is marked precise.
            NullArgumentsArePrecise,
            /// A size that may be zero is refused at once, and not by trying an empty access.
            RefusesZeroSizesFirst,
            /// Whatever is released must be at offset zero, not only a kernel pointer or a record.
            ReleasesNeedZeroOffset,
            /// The object that holds a kptr may itself be referenced, and may be local storage.
            KptrsLiveInObjects,
            /// The number of the running CPU is known to be less than the number of CPUs.
            BoundsCpuNumber,
            /// Looking up a constant key that lies within an array cannot fail.
            KnowsConstantKeys,
            /// Pointers into the packet do not survive a tail call that fails.
            TailCallsMovePacket,
            /// A format may hold only printable ASCII.
            FormatsAreAscii,
            /// The hooks that name a Unix socket can read and set its options.
            UnixNameHooksOwnSocket,
            /// A `syscall` program's context can be passed as memory, at any offset.
            ContextsAreBuffers,
            /// A context that is not rewritten may be passed as memory.
            PlainContextsAreMemory,
            /// A lookup's result is a map or a socket even before it is tested for null.
            LookupsAreTypedAtOnce,
            /// An array that can stand in for one of another size may lack any key.
            InnerArraysMayLackKeys,
            /// The programs that filter packets can change a map of sockets.
            FiltersChangeSocketMaps,
            /// A program that cannot update a map of sockets cannot delete from one.
            GuardsSocketDeletion,
            /// The error number that cgroup programs pass on has a range.
            BoundsPassedResults,
            /// What `bpf_ringbuf_reserve` and `bpf_dynptr_data` are asked for must fit in 32 bits.
            LimitsAllocationSize,
            /// A kptr can be exchanged under a lock, and in a node that a list or a tree owns.
            ExchangesKptrsUnderLocks,
            /// Without `CAP_PERFMON`, what is left of a pointer into a packet that has moved cannot be read.
            HidesStalePackets,

            // Dynptrs.

            /// A pointer is referenced while its own id is held, and its `ref_id` names what it derives from.
            ReferencesHaveParents,
            /// A kfunc's slice of a ring buffer record carries its reference. Only the second search has this.
            SlicesEndWithRecords,
            /// A dynptr has an id and an exact place, is live like any value, and can be overwritten.
            TracksDynptrs,
            /// A global function takes its dynptr argument for one that can move the packet.
            DynptrParametersMayBePackets,

            // Callbacks.

            /// A callback is verified for every iteration, and not once as if it were called.
            CallbacksRepeat,
            /// What a callback returns is marked precise.
            CallbackResultsArePrecise,
            /// One call of `bpf_for_each_map_elem` may get a different map on each path.
            WalksSeveralMaps,
            /// A callback's arguments remember which inner map they came from.
            CallbacksKeepInnerMap,
            /// What a tree's comparison may not do, the functions that it calls may not do either.
            TreeCallbacksBindCallees,
            /// A timer's callback cannot sleep even in a sleepable program.
            SleepingIsPerPath,
            /// The map value that a callback is given has an id, which tells its lock from others.
            CallbackValuesHaveIds,
            /// A callback may not make a tail call.
            CallbacksCannotTailCall,

            // Functions.
            /// A global function may take a pointer to memory.
            FunctionsTakeMemory,
            /// A function may leave by a tail call or a packet load while its callers hold references.
            CalleesIgnoreReferences,

            /// Signatures are read once, and may have tags and dynptrs. Otherwise each call is checked
            /// against the declared types.
            HasArgumentTags,
            /// The tags `arg:trusted`, `arg:nullable` and `arg:arena` exist, and one that does not is refused.
            HasTrustedTag,
            /// A parameter of a global function can be tagged as untrusted.
            HasUntrustedTag,
            /// `struct sk_buff` and `struct xdp_buff` stand for the contexts that show them.
            KernelStructsNameContexts,
            /// Only a memory parameter that may be null has an id.
            OnlyNullableParametersHaveIds,
            /// Pointers into the packet do not survive a global function that can move it.
            GlobalFunctionsMovePacket,
            /// A global function that cannot sleep may run with preemption disabled.
            KnowsWhichFunctionsSleep,
            /// A global function is verified once for callers that may sleep, and once for those that may not.
            VerifiesFunctionsPerContext,
            /// A global function may return nothing, or a pointer into the arena.
            FunctionsReturnVoid,
            /// A static function may take up to twelve arguments, the later ones on the stack.
            FunctionsTakeStackArguments,
            /// A type tag, and not only a declaration tag, marks a pointer into the arena.
            HasArenaTypeTags,
            /// Memory that a kfunc or a global function shares is checked as it is passed, even if that may be null.
            ChecksSharedMemoryAsPassed,
            /// A global function's argument that must not be null may not be the number zero either.
            NonNullExcludesZero,
            /// A global function that may move the packet is given no pointer into it.
            MovedPacketsAreNotShared,
            /// A buffer within a kernel object has to be writable if a call may write to it.
            BuffersInObjectsAreWritten,
            /// What any function throws is checked as the program's result, and a global function's callers expect it.
            FollowsThrows,

            // Locks.

            /// A lock is known by what holds it as well as by an id.
            LocksKnowTheirOwner,
            /// A lock, or an RCU section, stays held across static calls.
            CallsUnderLocks,
            /// Locks nest, and are listed among what the path holds.
            LocksNest,
            /// Exits, tail calls and packet loads share one check of what is held, and its messages.
            ChecksLeaksAlike,
            /// RCU sections nest.
            RcuSectionsNest,
            /// A throw names itself when it leaves a critical section, and may not do that from a function either.
            ThrowsCheckSections,
            /// Any critical section protects what RCU does, until the last one ends.
            AllSectionsProtect,
            /// Releasing the last lock ends what RCU protects, in a sleepable program.
            UnlockingEndsProtection,

            // Kfuncs.

            /// Arguments are told apart by their names' suffixes and by special types.
            ClassifiesKfuncArguments,
            /// A kfunc may be given the program's own memory, and not only the kernel's objects.
            KfuncsTakeMemory,
            /// A trusted argument points to the start of its object.
            TrustedArgumentsAreWhole,
            /// A kfunc that acquires takes its argument's very type, and no struct that starts with one.
            AcquiresExactTypes,
            /// XDP programs have the kfuncs on objects, tasks and cgroups.
            XdpHasGeneralKfuncs,
            /// So do `syscall` programs, and they have those on CPU masks.
            SyscallsHaveGeneralKfuncs,
            /// So do all the programs of cgroups.
            CgroupsHaveGeneralKfuncs,
            /// RCU protects an allocated object that is loaded from a kptr.
            ProtectsStashedObjects,
            /// If that is a node it is borrowed, and its count can be raised.
            CountsStashedNodes,
            /// A kfunc may return `void *`, or a pointer to a number.
            KfuncsReturnPlainPointers,
            /// Tracepoints and perf events have the kfuncs of tracing programs.
            EventsHaveTracingKfuncs,
            /// `sock_ops` programs have the kfuncs of cgroup programs.
            SockOpsHaveCgroupKfuncs,
            /// The size of the memory that a kfunc returns is limited.
            LimitsResultSize,
            /// A work queue is checked like a timer, and not only for its offset.
            ChecksWorkQueueFields,
            /// A tree's nodes can be removed, or walked from, through a reference of one's own.
            TreeNodesMayBeOwned,
            /// Only a reference that is really held makes `bpf_refcount_acquire` succeed for certain.
            RefcountNeedsReference,
            /// An allocated object that has lost its protection counts as neither the program's nor a list's or a tree's.
            UntrustedObjectsAreUnowned,
            /// A kfunc that needs RCU cannot be called outside it, and returns RCU pointers.
            EnforcesRcuProtection,
            /// `bpf_rdonly_cast` takes `void` for a type.
            CastsToVoid,
            /// Every pointer that a kfunc is given must be trusted.
            KfuncArgumentsAreTrusted,
            /// A kfunc's prototype alone says what each argument is.
            KfuncPrototypesDecide,
            /// A struct that a kfunc returns is trusted.
            KfuncResultsAreTrusted,
            /// What an iterator gives is trusted, or protected by RCU.
            ItemsAreTrusted,
            /// A program that may interrupt anything cannot drop an object that owns others.
            DropsAreSafeInInterrupts,
            /// The kfuncs that can read any kernel memory need `CAP_PERFMON`.
            KfuncsNeedPerfmon,

            // Helpers' prototypes, and who gets them.
            /// All cgroup programs that run for a task have the same helpers to ask about it.
            CgroupProgramsShareHelpers,
            /// Tracing programs have the helpers that all others do, and can ask for their cgroup's ancestors.
            ProbesHaveCommonHelpers,
            /// Every kind of program has `bpf_strtol` and `bpf_strtoul`.
            CommonNumberParsers,
            /// Tracing programs, and more of the socket hooks, have a socket's options, cookies and storage.
            WiderSocketHelpers,
            /// Iterators and sleepable LSM hooks have `bpf_d_path`.
            SleepableHooksResolvePaths,
            /// A helper that may sleep is offered to programs that may not, and refused when they call it.
            HelpersDeclareSleep,
            /// `bpf_per_cpu_ptr` and `bpf_this_cpu_ptr` need `CAP_PERFMON`.
            PerCpuHelpersNeedPerfmon,
            /// Without `CAP_PERFMON`, a `syscall` program has only the helpers that all others do.
            SyscallHelpersNeedPerfmon,

            /// Every kind of program can ask for the current process's id.
            CommonPidHelpers,
            /// Every kind of program can ask for the current cgroup's id.
            CommonCgroupIdHelpers,
            /// Every kind of program has the helpers that read the current task, its memory and counters.
            CommonTracingHelpers,
            /// Cgroup programs have `bpf_current_task_under_cgroup`.
            CgroupProgramsTestTasks,
            /// `lwt_seg6local` programs have `bpf_skb_pull_data`.
            SegmentRoutingPullsData,
            /// Programs that see a socket buffer have `bpf_get_netns_cookie`.
            SkbProgramsKnowNamespace,
            /// Tracing programs have `bpf_perf_event_read_value`.
            ProbesReadPerfValues,
            /// Raw tracepoints have `bpf_get_attach_cookie`.
            RawTracepointCookies,
            /// Programs on a trampoline have `bpf_get_attach_cookie`.
            TrampolineCookies,
            /// An iterator over Unix sockets can read and set their options.
            UnixIteratorsOwnSockets,
            /// A prototype says whether each buffer is read, written or both.
            HelpersDeclareAccess,
            /// The helpers that give a number through a pointer say that they write it, and take any memory for it.
            OutputsAreDeclared,
            /// `bpf_check_mtu` reads the length that it writes.
            MtuCheckReadsLength,
            /// `bpf_sysctl_get_name` says that it writes its buffer.
            SysctlNameIsWritten,
            /// `bpf_strncmp` takes memory that cannot be written.
            ComparesConstantStrings,
            /// `bpf_xdp_store_bytes` is known to read its buffer, and not to fill it.
            XdpStoresReadBuffer,
            /// The helpers that make a SYN cookie take a header whose length may be 0.
            EmptyCookieHeaders,
            /// `bpf_get_socket_cookie` takes a socket that may be null.
            NullableSocketCookie,
            /// The helpers of local storage take an owner that may be null.
            NullableStorageOwners,
            /// A socket lookup takes a tuple that may be empty.
            EmptySocketTuples,
            /// In a sleepable program, the helpers that read a stack may sleep.
            SleepableStackHelpers,
            /// `bpf_sys_bpf` and `bpf_sys_close` may sleep.
            SyscallHelpersSleep,
            /// `bpf_btf_find_by_name_kind` may sleep.
            BtfLookupSleeps,
            /// `bpf_loop`'s count cannot be a pointer.
            LoopCountIsScalar,

            /// Typed tracepoints have `bpf_get_func_arg` and `bpf_get_func_arg_cnt`.
            TracepointsCountArguments,
            /// The hook that creates a socket can read and set its options.
            NewSocketsHaveOptions,

            // Kfuncs that exist, and who may call them.

            /// The kfuncs of TCP congestion control.
            TcpCongestionKfuncs,
            /// The kfuncs of connection tracking.
            ConntrackKfuncs,
            /// The kfuncs that release the kernel's test objects.
            TestReleaseKfuncs,
            /// The kfuncs of the kernel's tests are in the kernel itself, and not in a module.
            BuiltInTestKfuncs,
            /// The kfuncs of keys and signatures.
            KeyKfuncs,
            /// Not only tracing programs have the kfuncs of keys.
            CommonKeyKfuncs,
            /// `crash_kexec` is a kfunc.
            CrashKfunc,
            /// Not only tracing programs have `crash_kexec`.
            CommonCrashKfunc,
            /// `cgroup_rstat_flush` and `cgroup_rstat_updated`.
            CgroupStatisticsKfuncs,
            /// `css_rstat_flush` and `css_rstat_updated`.
            SubsystemStatisticsKfuncs,
            /// Programs can allocate per-CPU objects.
            PerCpuObjectKfuncs,
            /// Allocated objects can be counted.
            RefcountKfunc,
            /// A node knows the list or tree that it is in. Until then nodes are a word shorter, and none can be shared.
            NodesHaveOwners,
            /// Linked lists.
            ListKfuncs,
            /// Red-black trees.
            TreeKfuncs,
            /// Lists and trees can be looked through without being changed.
            GraphWalkingKfuncs,
            /// `__bpf_trap`.
            TrapKfunc,
            /// Casts to the kernel's own types.
            CastKfuncs,
            /// Explicit RCU sections.
            RcuKfuncs,
            /// Sections without preemption.
            PreemptionKfuncs,
            /// Sections without interrupts.
            InterruptKfuncs,
            /// Spin locks that can time out.
            ResilientLocks,
            /// Work queues.
            WorkQueues,
            /// Work that a task runs.
            TaskWork,
            /// The kfuncs that allocate an arena's pages.
            ArenaKfuncs,
            /// An arena's pages can be reserved.
            ArenaReservations,
            /// Iterators over numbers.
            NumberIterators,
            /// Iterators over numbers work with a lock held.
            NumberIteratorsUnderLocks,
            /// Iterators over bits.
            BitIterators,
            /// Iterators over tasks, their memory areas and cgroups.
            TaskIterators,
            /// The kfuncs of slab caches.
            SlabKfuncs,
            /// Iterators over DMA buffers.
            DmaBufferIterators,
            /// The kfuncs of tasks.
            TaskKfuncs,
            /// `bpf_task_from_vpid`.
            TasksByVirtualPid,
            /// The kfuncs of cgroups.
            CgroupKfuncs,
            /// The kfuncs of CPU masks.
            CpumaskKfuncs,
            /// `bpf_cpumask_populate`.
            CpumasksFromMemory,
            /// The kfuncs of ciphers.
            CryptoKfuncs,
            /// The kfuncs that make, slice and measure dynptrs.
            DynptrKfuncs,
            /// Tracing programs make dynptrs of packets, which therefore have to be trusted.
            TracersReadPackets,
            /// The kfuncs of queueing disciplines.
            QdiscKfuncs,
            /// A dynptr can hold a socket buffer's metadata.
            MetadataDynptrs,
            /// The kfuncs that copy into dynptrs.
            DynptrCopyKfuncs,
            /// `bpf_copy_from_user_str`.
            UserStringKfunc,
            /// `bpf_copy_from_user_task_str`.
            TaskStringKfunc,
            /// Programs can print to streams.
            StreamKfuncs,
            /// The kfuncs that compare and search strings.
            StringKfuncs,
            /// The kfuncs that LSM programs have for files.
            FileKfuncs,
            /// Extended attributes can be set and removed, and read from cgroups.
            AttributeKfuncs,
            /// `bpf_map_sum_elem_count`.
            MapCountKfunc,
            /// Kprobe sessions.
            KprobeSessions,
            /// The kfuncs that assign, name and destroy sockets.
            SocketKfuncs,
            /// `bpf_sock_ops_enable_tx_tstamp`.
            SocketTimestampKfunc,
            /// The kfuncs of FOU and xfrm.
            TunnelKfuncs,
            /// `bpf_xdp_flow_lookup`.
            FlowTableKfunc,
            /// The kfuncs that read a driver's metadata.
            XdpMetadataKfuncs,
            /// `bpf_xdp_pull_data`.
            XdpPullsData,
            /// The kfuncs of HID devices.
            HidKfuncs,
            /// The kfuncs of sched_ext.
            SchedulerKfuncs,
            /// The kfuncs of sched_ext insert into and move between queues, where they used to dispatch and consume.
            SchedulerQueueNames,
            /// Tracing programs can walk and destroy the queues of sched_ext, and select a CPU.
            CommonSchedulerKfuncs,
            /// The kfuncs of sched_ext that choose among nodes and masks.
            SchedulerTopologyKfuncs,
            /// The kfuncs of sched_ext that read its clock, its events and a CPU's task.
            SchedulerStatusKfuncs,
            /// The kfuncs of sched_ext for nested schedulers and for CPUs that are numbered by topology.
            NestedSchedulerKfuncs,
            /// The verifier, and not the running kernel, decides which operation may call which kfunc of sched_ext.
            SchedulerKfuncsByOperation,
            /// The kernel fills in a kfunc's last arguments, so its name needs no `_impl`.
            ImplicitKfuncArguments,
            /// Raw tracepoints have the kfuncs of tracing programs.
            RawTracepointsHaveTracingKfuncs,
            /// The kfuncs that tell a congestion control that sending starts.
            CongestionStartKfuncs,
            /// A node can be put into, and taken from, the middle of a list.
            ListEditingKfuncs,
            /// An arena's pages can be allocated where nothing may sleep.
            AtomicArenaKfuncs,
            /// `bpf_timer_cancel_async`.
            TimerKfuncs,
            /// The kfuncs of memory cgroups.
            MemoryCgroupKfuncs,
            /// A dynptr can hold a file.
            FileDynptrs,
            /// The kfuncs that search strings without regard to case.
            CaselessStringKfuncs,
            /// The kfuncs that find a file's inode and read a socket's attributes.
            InodeKfuncs,
            /// The kfuncs that choose an executable's interpreter.
            BinaryFormatKfuncs,
            /// The kfuncs of io_uring.
            IoRingKfuncs,
            /// The kfuncs of wakeup sources.
            WakeupSourceKfuncs,
            /// The kfuncs that send ICMP errors and datagrams.
            SendingKfuncs,
            /// The kfuncs of HID devices may sleep in `syscall` programs too.
            HidKfuncsAlwaysSleep,
            // How instructions are rewritten, which decides how far a jump can reach.

            /// Signed division and remainder are guarded against overflow.
            GuardsSignedDivision,
            /// `may_goto +0` is removed.
            RemovesIdleMayGoto,
            /// Where the JIT does not, the verifier guards each load that may fault against user addresses.
            GuardsProbedLoads,
            /// Per-CPU lookups, the CPU's number, kptr exchanges and branch snapshots are inlined.
            InlinesPerCpuHelpers,
            /// The current task, iterators over numbers and the kfuncs of `fsession` are inlined.
            InlinesTasksAndIterators,
            /// The helpers that create local storage are told whether they may sleep.
            StorageTakesAllocationFlags,
            /// A trampoline keeps flags beside its count of arguments.
            PacksArgumentCount,
            /// A VLAN's presence, a socket option's result and the end of a stream's data are computed, and not just loaded.
            ComputesContextFields,
            /// A packet's timestamp may be on one of several clocks.
            TimestampsHaveClocks,
            /// A `sock_ops` load from a socket that is not a full one gives zero, whichever field and register it is.
            ClearsPartialSocketLoads,
            /// A socket's receive queue is loaded as 32 bits.
            WidensQueueMappings,
            /// A byte of a `sock_ops` program's TCP flags is masked like that of any wider field.
            MasksTcpFlags,
        }
        wording {
            $($wording)*

            /// A helper that exists, but not for this program, is not called "unknown".
            ExplainsUnusableHelpers,
            /// A missing lock, timer or kptr is explained by why it was not recognised.
            ExplainsMissingFields,
            /// Messages name a global function, and do not only number it.
            NamesFunctions,
            /// "Internal errors" are "bugs", and some of them are reworded as the program's fault.
            SaysVerifierBug,
            /// Messages about dynptrs and iterators call the first argument number 0, as others do.
            CountsArgumentsFromZero,
            /// An argument is called by its register, and not by its position.
            NamesArgumentRegisters,
            /// A pointer's whole offset is judged before its type, and as one number.
            BlamesWholeOffsets,
            /// The messages about sleeping say what forbids it, even if that is the program's kind.
            NamesAtomicContexts,
            /// A string in an array of instructions, or in a per-CPU array, is blamed for that.
            NamesUnfitStringMaps,
            /// Sessions are listed among the hooks that have a trampoline.
            NamesSessionHooks,
        }
    } };
}

pub(super) use topic;
