//! What each mainline release changed about calls.

use super::Change;
use crate::target::Feature::*;
use crate::target::Wording::*;

#[rustfmt::skip]
pub(super) const HISTORY: &[Change] = &[
    Change::of(5, 10)
        .with(&[
            FormatsAreAscii, FiltersChangeSocketMaps, SegmentRoutingPullsData, ProbesReadPerfValues,
            XdpStoresReadBuffer,
        ])
        .saying(&[ExplainsMissingFields]),
    Change::of(5, 11).with(&[SleepableHooksResolvePaths]),
    Change::of(5, 12).with(&[FunctionsTakeMemory]),
    Change::of(5, 13)
        .with(&[BoundsTaskStackLength, WiderSocketHelpers, TcpCongestionKfuncs, BuiltInTestKfuncs]),
    Change::of(5, 14).with(&[ProbesHaveCommonHelpers]),
    Change::of(5, 17).with(&[QualifiesMemory, ChecksArgumentOffsets, KfuncsTakeMemory]),
    Change::of(5, 18)
        .with(&[UnixIteratorsOwnSockets, ConntrackKfuncs, TestReleaseKfuncs, StorageTakesAllocationFlags]),
    Change::of(5, 19).with(&[SharedMemoryIsWritten, DeclaresReleases, TrampolineCookies]),
    Change::of(6, 0).with(&[AllocationSizesArePrecise, CalleesIgnoreReferences]),
    Change::of(6, 1)
        .with(&[
            PlainContextsAreMemory, CgroupProgramsShareHelpers, CommonNumberParsers, KeyKfuncs, CrashKfunc,
            CgroupStatisticsKfuncs, ComputesContextFields,
        ]),
    Change::of(6, 2)
        .with(&[
            KnowsTrustedPointers, ReleasesNeedZeroOffset, LocksKnowTheirOwner, ClassifiesKfuncArguments,
            TrustedArgumentsAreWhole, AcquiresExactTypes, KfuncsReturnPlainPointers, HelpersDeclareSleep,
            NullableSocketCookie, CommonCrashKfunc, ListKfuncs, CastKfuncs, RcuKfuncs, TaskKfuncs,
            CgroupKfuncs, TunnelKfuncs,
        ])
        .not_saying(&[ExplainsMissingFields]),
    Change::of(6, 3).with(&[TracksDynptrs, TreeKfuncs, CpumaskKfuncs, XdpMetadataKfuncs, HidKfuncs]),
    Change::of(6, 4)
        .with(&[
            KernelStructsNameContexts, CommonCgroupIdHelpers, ComparesConstantStrings, NullableStorageOwners,
            RefcountKfunc, NumberIterators, DynptrKfuncs,
        ]),
    Change::of(6, 5)
        .with(&[HidesStalePackets, EmptyCookieHeaders, SocketKfuncs])
        .without(&[BuiltInTestKfuncs]),
    Change::of(6, 6)
        .with(&[BoundsCpuNumber, MapCountKfunc, NodesHaveOwners])
        .without(&[XdpStoresReadBuffer]),
    Change::of(6, 7)
        .with(&[
            CallbacksRepeat, XdpHasGeneralKfuncs, ProtectsStashedObjects, PerCpuObjectKfuncs, TaskIterators,
        ]),
    Change::of(6, 8)
        .with(&[
            RefusesZeroSizesFirst, CallbackResultsArePrecise, HasArgumentTags, CountsStashedNodes, FileKfuncs,
        ])
        .saying(&[NamesFunctions]),
    Change::of(6, 9)
        .with(&[
            GuardsSocketDeletion, HasTrustedTag, CallsUnderLocks, EmptySocketTuples, ArenaKfuncs,
            GuardsProbedLoads,
        ]),
    Change::of(6, 10)
        .with(&[
            WalksSeveralMaps, SyscallsHaveGeneralKfuncs, CommonPidHelpers, RawTracepointCookies,
            PreemptionKfuncs, WorkQueues, CryptoKfuncs, KprobeSessions, InlinesPerCpuHelpers,
        ])
        .saying(&[ExplainsUnusableHelpers]),
    Change::of(6, 11)
        .with(&[BitIterators, FlowTableKfunc, TimestampsHaveClocks])
        .without(&[TrustedArgumentsAreWhole]),
    Change::of(6, 12)
        .with(&[
            BuffersHaveAccess, KptrsLiveInObjects, CgroupsHaveGeneralKfuncs, EventsHaveTracingKfuncs,
            ItemsAreTrusted, CgroupProgramsTestTasks, OutputsAreDeclared, MtuCheckReadsLength,
            TracersReadPackets, UserStringKfunc, SchedulerKfuncs, GuardsSignedDivision,
        ])
        .without(&[AcquiresExactTypes]),
    Change::of(6, 13)
        .with(&[
            TailCallsMovePacket, UnixNameHooksOwnSocket, GlobalFunctionsMovePacket, ChecksLeaksAlike,
            SlabKfuncs, TasksByVirtualPid, SchedulerQueueNames,
        ])
        .saying(&[CountsArgumentsFromZero]),
    Change::of(6, 14)
        .with(&[
            KnowsConstantKeys, InterruptKfuncs, NumberIteratorsUnderLocks, SchedulerStatusKfuncs,
            RemovesIdleMayGoto,
        ]),
    Change::of(6, 15)
        .with(&[
            KnowsWhichFunctionsSleep, LocksNest, SockOpsHaveCgroupKfuncs, SkbProgramsKnowNamespace,
            ResilientLocks, CpumasksFromMemory, DynptrCopyKfuncs, TaskStringKfunc, AttributeKfuncs,
            SocketTimestampKfunc, SchedulerTopologyKfuncs, MasksTcpFlags,
        ]),
    Change::of(6, 16)
        .with(&[
            TreeNodesMayBeOwned, CommonTracingHelpers, SysctlNameIsWritten, SubsystemStatisticsKfuncs,
            GraphWalkingKfuncs, TrapKfunc, DmaBufferIterators, QdiscKfuncs, CommonSchedulerKfuncs,
        ])
        .without(&[CgroupStatisticsKfuncs]),
    Change::of(6, 17)
        .with(&[
            HasUntrustedTag, OnlyNullableParametersHaveIds, CastsToVoid, ArenaReservations, StreamKfuncs,
            StringKfuncs,
        ])
        .saying(&[SaysVerifierBug]),
    Change::of(6, 18)
        .with(&[
            ChecksWorkQueueFields, EnforcesRcuProtection, CommonKeyKfuncs, TaskWork, MetadataDynptrs,
            XdpPullsData,
        ]),
    Change::of(6, 19)
        .with(&[
            SleepingIsPerPath, RcuSectionsNest, NewSocketsHaveOptions, NestedSchedulerKfuncs, FileDynptrs,
            CaselessStringKfuncs,
        ])
        .without(&[TailCallsMovePacket]),
    Change::of(7, 0)
        .with(&[
            KfuncArgumentsAreTrusted, KfuncResultsAreTrusted, HelpersDeclareAccess, XdpStoresReadBuffer,
            TracepointsCountArguments, ImplicitKfuncArguments, RawTracepointsHaveTracingKfuncs,
            AtomicArenaKfuncs, TimerKfuncs, MemoryCgroupKfuncs, InlinesTasksAndIterators, PacksArgumentCount,
        ])
        .without(&[FormatsAreAscii])
        .saying(&[NamesSessionHooks]),
    Change::of(7, 1)
        .with(&[
            ContextsAreBuffers, ExchangesKptrsUnderLocks, FunctionsReturnVoid, FollowsThrows,
            ThrowsCheckSections, SchedulerKfuncsByOperation, CongestionStartKfuncs, IoRingKfuncs,
            ClearsPartialSocketLoads,
        ])
        .without(&[StorageTakesAllocationFlags])
        .saying(&[NamesAtomicContexts, NamesUnfitStringMaps]),
    Change::of(7, 2)
        .with(&[
            NullArgumentsArePrecise, InnerArraysMayLackKeys, BoundsPassedResults,
            ReferencesHaveParents, FunctionsTakeStackArguments, HasArenaTypeTags, UnlockingEndsProtection,
            LimitsResultSize, DropsAreSafeInInterrupts, SleepableStackHelpers, SyscallHelpersSleep,
            BtfLookupSleeps, LoopCountIsScalar, ListEditingKfuncs, InodeKfuncs, WakeupSourceKfuncs,
            WidensQueueMappings, NonNullExcludesZero,
        ])
        .without(&[UnixNameHooksOwnSocket])
        .saying(&[NamesArgumentRegisters, BlamesWholeOffsets]),
    Change::of(7, 3)
        .with(&[
            LimitsAllocationSize, CallbacksKeepInnerMap, TreeCallbacksBindCallees, CallbackValuesHaveIds,
            CallbacksCannotTailCall, VerifiesFunctionsPerContext, ChecksSharedMemoryAsPassed,
            AllSectionsProtect, RefcountNeedsReference, UntrustedObjectsAreUnowned, KfuncPrototypesDecide,
            KfuncsNeedPerfmon, BinaryFormatKfuncs, SendingKfuncs, HidKfuncsAlwaysSleep,
            MovedPacketsAreNotShared, BuffersInObjectsAreWritten, LookupsAreTypedAtOnce,
        ])
        .without(&[FiltersChangeSocketMaps, SegmentRoutingPullsData]),
];
