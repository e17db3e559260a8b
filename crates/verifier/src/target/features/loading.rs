//! How kernels differ on what a program is loaded with: hooks, contexts, types and maps.

macro_rules! topic {
    (features { $($features:tt)* } wording { $($wording:tt)* }) => { declare! {
        features {
            $($features)*

            // Attachment.

            /// A struct_ops program may be sleepable.
            SleepableStructOps,
            /// An LSM program of a cgroup may be sleepable.
            SleepableCgroupLsm,
            /// A sleepable program may use a map that has a spin lock.
            SleepableSpinLocks,
            /// Subsystems can name functions for `fmod_ret`, without error injection.
            HasModifiableSets,
            /// Arguments and results of functions may be unions.
            PassesUnions,
            /// A function whose result is wider than a register cannot be traced.
            RefusesWideResults,
            /// The exit of a function that never returns cannot be traced.
            RefusesExitOfNoreturn,
            /// A tracing program can attach to another, once.
            NestsTracing,
            /// Nothing extends a tracing, LSM, struct_ops or writable tracepoint program.
            ExtendsOnlyPlainPrograms,
            /// An extension may move the packet only if what it replaces does.
            ExtensionsKeepPackets,
            /// Kprobe and uprobe programs may be sleepable.
            SleepableProbes,
            /// A program may sleep in the tracepoints of system calls.
            SleepableTracepoints,
            /// Tracing programs may sleep in system calls and replace their results, without error injection.
            SystemCallsAreModifiable,
            /// LSM programs can belong to a cgroup.
            CgroupLsm,
            /// One program can trace both the entry and the exit of a function.
            FunctionSessions,
            /// One tracing program can attach to many functions.
            TracesManyFunctions,
            /// A tracing program sees the arguments that the verifier adds to a kfunc's.
            TracesImplicitArguments,
            /// Arguments of functions may be small structs, and there may be twelve.
            PassesStructs,
            /// A program that traces another has its own type's rules for maps and results, and not its target's.
            TracersKeepTheirType,
            /// An XDP program can ask for packets in fragments.
            XdpFragments,

            // Contexts and kernel objects.

            /// Pointers are marked trusted, RCU-protected or untrusted by where they came from.
            TracksTrust,
            /// An argument that is a pointer has to be loaded whole.
            PointerArgumentsLoadWhole,
            /// A load of a pointer to the packet from the context cannot extend its sign.
            PacketPointersLoadUnsigned,
            /// A `const void *` argument is a scalar, as a `void *` is.
            QualifiedVoidIsScalar,
            /// A member that points to anything but a struct yields untrusted memory, and not a scalar.
            LoadsUntrustedMemory,
            /// Only a GPL-compatible program may access kernel objects.
            KernelObjectsNeedGpl,
            /// Nothing can be stored through an untrusted pointer.
            UntrustedObjectsAreReadOnly,
            /// A subsystem judges loads from kernel objects as well as stores.
            SubsystemsJudgeLoads,
            /// An argument that points to any integer is a scalar. Otherwise only a string is.
            IntegerPointersAreScalars,
            /// An argument that points to anything but a struct is a scalar.
            PlainPointersAreScalars,
            /// A flexible array of integers at the end of a struct can be read.
            ReadsFlexibleIntegers,
            /// Nothing can be stored through a pointer of which nothing is known.
            PlainObjectsAreReadOnly,
            /// Access to objects needs `CAP_PERFMON`.
            ObjectsNeedPerfmon,
            /// A context that the kernel does not rewrite can be accessed through a moved pointer.
            ContextsTakeOffsets,
            /// Packet programs can write the mark of a connection.
            ConnectionsAreWritable,

            // Maps and allocated objects.

            /// Programs can allocate objects of their own types.
            HasAllocatedObjects,
            /// An access to an allocated object stays within its type.
            AllocatedObjectsEndWithTheirType,
            /// The search for special fields enters structs and arrays.
            FindsNestedFields,
            /// Chains of ownership are measured. Otherwise a node may not hold other roots.
            LimitsOwnershipDepth,
            /// Storing null to a kptr makes the stored register precise.
            NullKptrsArePrecise,
            /// Only a `percpu_kptr` takes a per-CPU pointer, and it takes nothing else.
            MatchesPercpuKptrs,
            /// Each load of the address of global data that has a lock gets an id of its own.
            LockedDataGetsIds,

            // Hooks and contexts.

            /// Cgroup programs can attach to Unix sockets.
            UnixSocketHooks,
            /// Uprobe sessions.
            UprobeSessions,
            /// A kprobe program's registers can be written.
            KprobesWriteRegisters,
            /// On Arm, `struct pt_regs` has 320 bytes, and not 336.
            CompactArmFrames,
            /// On Arm, the JIT compiles `gotol`.
            ArmCompilesLongJumps,
            /// `sock_ops` programs can read `skb_hwtstamp`.
            SockOpsTimestamps,
            /// Congestion control can write `snd_cwnd_stamp` and `app_limited`.
            CongestionControlWritesTimes,
            /// A struct_ops table can say that an argument may be null.
            NullableOperationArguments,
            /// The functions that enter and leave RCU sections cannot be traced.
            DeniesRcuTracing,
            /// `migrate_enable` has a slow path of its own, which cannot be traced.
            InlinesMigration,
            /// Some arguments of tracepoints are known to be null at times.
            NullableTracepointArguments,
            /// A test for null is followed both ways on every argument of a tracepoint, though none has to be tested.
            TracepointArgumentsAreTested,
            /// Arguments that may be null are known for the tracepoints of drivers and file systems too.
            DriverTracepointArguments,
            /// The arguments of signal and wait tracepoints that may not be valid pointers are known.
            InvalidTracepointArguments,
            /// The LSM hook `getselfattr` exists, and takes no program.
            SelfAttributeHooks,
            /// The LSM hook `xfrm_decode_session` takes no program.
            DecodeSessionIsDisabled,
            /// The LSM hooks of BPF objects have the names that came with tokens, and those of paths may sleep.
            BpfTokenHooks,
            /// The LSM hooks that give a task's security id may sleep.
            SecurityIdHooksSleep,
            /// The LSM hooks for removing an attribute may sleep.
            RemovalHooksSleep,
            /// The LSM hooks for freeing a program, an established connection and a task's inode may sleep.
            AtomicHooksSleep,
            /// The LSM hooks of block devices are classed.
            BlockDeviceHooks,
            /// The LSM hook `file_alloc_security` takes no program.
            FileAllocationIsDisabled,
            /// Most LSM hooks that can sleep let a program do so. Otherwise only `bprm_committed_creds` does.
            SleepableLsmHooks,
            /// The hook `kernel_read_file` may sleep.
            FileReadingHookSleeps,
            /// The LSM hooks whose results a program could not give safely take none.
            DisablesLsmHooks,
            /// The functions that the trampoline calls cannot be traced.
            DeniesRecursiveTracing,
            /// The arguments of the neighbour tracepoint that may be freed objects are known.
            DanglingTracepointArguments,
            /// `sk_reuseport` programs have attach types, and see the sockets.
            ReuseportMigration,
            /// `__sk_buff` has `hwtstamp` and `tstamp_type`.
            PacketTimestamps,
            /// `sk_lookup` programs can read `ingress_ifindex`.
            LookupInterface,
            /// A `bind` program's result can also waive the capability that low ports need.
            BindResultsHaveFlags,
            /// Congestion control can write a socket's pacing.
            CongestionControlSetsPacing,
            /// A scheduler may sleep as it sets a cgroup's bandwidth, and dispatches on a private stack.
            SubSchedulers,

            // Trusted members, maps and special fields.

            /// RCU protects the cgroup of a `cgroup_subsys_state`.
            SubsystemStateIsProtected,
            /// The pointers in sched_ext's structs of arguments are trusted.
            SchedulerArgumentsAreTrusted,
            /// A map value can hold a timer.
            Timers,
            /// A map value can hold a kernel pointer.
            Kptrs,
            /// The tag `kptr` is for a pointer that holds a reference, and `kptr_untrusted` for any other.
            KptrsOwnByDefault,
            /// Per-CPU hash maps and local storage can hold kernel pointers.
            KptrsInMoreMaps,
            /// A task's storage can hold a pointer to user memory.
            Uptrs,
            /// A sleepable program may use queues and stacks.
            SleepableQueues,
            /// A sleepable program may use more than plain arrays and preallocated hash tables.
            SleepableMaps,
            /// A sleepable program may use local storage.
            SleepableStorage,
            /// A sleepable program may use tries.
            SleepableTries,
            /// A program that can interrupt any code may use a hash table that allocates as it goes.
            AllocatesAnywhere,
            /// A program that can interrupt any code may use timers, work queues and resilient locks.
            DefersWorkAnywhere,
            /// A task's memory names its owner, and an area names its memory and its file, for as long as it lives.
            MemoryMembersAreTrusted,
            /// The inode of a trusted dentry may be null.
            InodesMayBeNull,
            /// The `sk` of a trusted socket may be null.
            SocketsMayBeNull,
            /// The device in a HID program's context is trusted.
            HidDevicesAreTrusted,
            /// A lock may be a global variable.
            GlobalLocks,

            // Loading types, creating maps and sharing them.

            /// The name of a data section may be any printable text, and not only an identifier.
            PrintableSectionNames,
            /// Types may be floats.
            FloatTypes,
            /// A data section of the types may have no variable.
            EmptySections,
            /// Types may be tags, signed or 64-bit enums, or empty sections.
            NewerTypeKinds,
            /// The name of a type may take 512 bytes, and not only 128.
            LongTypeNames,
            /// A type may have more than 65,535 members, and types may come with the layout of their kinds.
            ExtensibleTypes,
            /// A type tag may stand behind a qualifier or a typedef.
            TagsInAnyOrder,
            /// A tag may be marked as an attribute.
            AttributeTags,
            /// In a struct that has bitfields, an enum takes its own size, and not that of an `int`.
            SizedEnumMembers,
            /// A lock or a timer is found, and restricts its map, as any other special field. An inner map may hold one.
            SpecialFieldsAreAlike,
            /// A struct_ops table can be attached through a link.
            StructOpsLinks,
            /// Queues, stacks and socket maps refuse a capacity that would overflow an index.
            BoundsCapacitiesAgainstOverflow,
            /// A hash table whose key has no type is refused only after its value's special fields are checked.
            HashKeysAreCheckedLast,
            /// Programs that share a program array attach to the same LSM hook or iterator.
            OwnersKeepTheirHook,
            /// A program that makes tail calls needs the cgroup storage of its array's owner, even if it uses none.
            TailCallersShareStorage,
            /// Programs that share a map agree in more than their type, and device and CPU maps have owners too.
            OwnersKeepTheirKind,
            /// A sleepable program may use a program array. Programs that share a map all sleep, or none does.
            OwnersKeepTheirSleep,
            /// Maps are charged to a memory cgroup. Otherwise each takes under 4 GiB, and keys and values are smaller.
            MapsAreChargedToCgroups,
            /// A ring buffer can overwrite its oldest records.
            OverwritingRings,
            /// A per-CPU array in a map of maps has to be as long as its template.
            PerCpuArraysKeepTheirLength,
            /// A per-CPU array can hold a section of variables.
            PerCpuSections,
            /// `CAP_SYS_ADMIN` stands in for `CAP_NET_ADMIN` in creating maps, and freezing one needs no capability.
            UniformMapCapabilities,
        }
        wording {
            $($wording)*

            /// Refusing to trace a function comes with its name.
            NamesDeniedFunctions,
            /// Messages about a pointer field say which kind it is.
            NamesPointerFields,
            /// Messages about attaching speak of sessions, and do not list the programs that may sleep.
            MentionsSessions,
            /// A subsystem's refusal of a store is followed by a line that names the register.
            NamesRefusedStores,
            /// An object's variable offset is reported before a negative one.
            VariableOffsetComesFirst,
        }
    } };
}

pub(super) use topic;
