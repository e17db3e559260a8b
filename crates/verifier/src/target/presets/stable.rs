//! How the long-lived stable series have come to differ from the releases that they started from.
//!
//! These are the built-in kernels, 5.15.135 and 6.6.87. Their backports are why one can have what the next lacks.

use super::Change;
use crate::target::Feature::*;
use crate::target::Wording::*;

#[rustfmt::skip]
pub(super) const BACKPORTS: &[Change] = &[
    Change::of(5, 10)
        .with(&[
            BitTestsForgetRanges, ShiftsNegativeBounds, UnlinkingClearsDistance, ReadsUnwrittenStack,
            PathsStartOutsideLoops, ComparesPacketEndMarks, UnmovedPointersLoseLowRanges,
            AsyncEntryIsOutermost, PrecisionWorksWithFunctions, WalksWholeSegments, MainIsNoCallback,
            SettlesJumpSizes, GuardsSocketDeletion, PacketPointersLoadUnsigned,
        ])
        .without(&[BarriersFollowTopOfSlot, FormatsAreAscii, SleepableCgroupLsm]),
    Change::of(5, 15)
        .with(&[StoredConstantsLoseSign, PrecisionWorksWithFunctions, QualifiesMemory])
        .not_saying(&[AdvisesOnlyOnMapValues]),
    Change::of(6, 1)
        .with(&[
            BitTestsForgetRanges, ShiftsNegativeBounds, HasLongJumps, BranchReadsDestinationFirst,
            UnlinkingClearsDistance, SumKeepsWholePointer, ReadsUnwrittenStack, PathsStartOutsideLoops,
            ComparesPacketEndMarks, AnyoneComparesPacketPointers, AtomicsReadAllOfSpills,
            AsyncEntryIsOutermost, PrecisionWorksWithFunctions, WalksWholeSegments, CheckpointsForgetArrival,
            BacktracksAtomicFetches, StepsOverWideLoads, MainIsNoCallback, PacketLoadsReturn,
            SettlesJumpSizes, BuffersHaveAccess, GuardsSocketDeletion, CallbackResultsArePrecise,
            LimitsResultSize, HelpersDeclareSleep, PerCpuHelpersNeedPerfmon, SyscallHelpersNeedPerfmon,
            OutputsAreDeclared, BtfLookupSleeps, ClearsPartialSocketLoads, WidensQueueMappings,
            ExtendsOnlyPlainPrograms, PacketPointersLoadUnsigned, DecodeSessionIsDisabled, DisablesLsmHooks,
            SizedEnumMembers, BoundsCapacitiesAgainstOverflow, TailCallersShareStorage,
        ])
        .without(&[
            LowBitsIgnoreWideRange, FlowKeysMoveFreely, HelpersKeepSpilledObjects, ReadsOnlyWrittenDepth,
            BarriersFollowTopOfSlot, HelpersJudgeSpillsBySlot, PrunesAfterJumps, LsmArgumentsAreWritable,
            FormatsAreAscii, SegmentRoutingPullsData, SleepableCgroupLsm, AtomicHooksSleep,
        ]),
    Change::of(6, 6)
        .with(&[
            LongHistoryForcesCheckpoints, WalksWholeSegments, BacktrackingSkipsFramePointer,
            StepsOverWideLoads, CallbacksForceCheckpoints, SettlesJumpSizes, BuffersHaveAccess,
            GuardsSocketDeletion, CallbacksRepeat, CallbackResultsArePrecise, UntrustedObjectsAreUnowned,
            OutputsAreDeclared, MtuCheckReadsLength, PointerArgumentsLoadWhole, SocketsMayBeNull,
            RefusesZeroSizesFirst, AnyoneSplitsSpilledScalars, WidensIterators,
        ])
        .without(&[
            SignExtensionKeepsBits, SignExtensionCutsRange, FlowKeysMoveFreely, StoredConstantsLoseSign,
            ReadsOnlyWrittenDepth, OnlyJumpsCloseLoops,
        ]),
    Change::of(6, 11).with(&[TracepointArgumentsAreTested]),
    Change::of(6, 12)
        .with(&[
            SplitsWrapped32BitRanges, SplitsWrapped64BitRanges, ComparesKnownBits, BitTestsForgetRanges,
            ShiftsNegativeBounds, AtomicsNeedOnePointerKind, ForksScalarsOnMask, RefinedCopiesKeepIds,
            UnlinkingClearsDistance, DoublingUnlinks, SumKeepsWholePointer, ArenaSourcePropagates,
            KnowsMapsAreNotNull, DecidesNullTestsWarily, VariableWritesScrubSpills, OpenLoopsKeepMarks,
            PathsStartOutsideLoops, UnlinkedScalarCoversLinked, ComparesPacketEndMarks, ComparesIteratorTrust,
            AnyoneSplitsSpilledScalars, AtomicsReadAllOfSpills, ComparesIteratorIdentity,
            AsyncEntryIsOutermost, BacktrackingSkipsStackOperands, BacktracksAtomicFetches,
            PacketLoadMayReturn, DynptrWritesMovePackets, FastcallIsConservative, MainIsNoCallback,
            PacketLoadsReturn, PacketLoadsNotInCallbacks, NullArgumentsArePrecise, TailCallsMovePacket,
            DynptrParametersMayBePackets, CallbacksKeepInnerMap, TreeCallbacksBindCallees,
            GlobalFunctionsMovePacket, LimitsResultSize, RefcountNeedsReference, UntrustedObjectsAreUnowned,
            PerCpuHelpersNeedPerfmon, SyscallHelpersNeedPerfmon, HelpersDeclareAccess, SysctlNameIsWritten,
            XdpStoresReadBuffer, SleepableStackHelpers, SyscallHelpersSleep, BtfLookupSleeps,
            LoopCountIsScalar, ClearsPartialSocketLoads, WidensQueueMappings, RefusesWideResults,
            RefusesExitOfNoreturn, ExtendsOnlyPlainPrograms, ExtensionsKeepPackets, PointerArgumentsLoadWhole,
            UntrustedObjectsAreReadOnly, AllocatedObjectsEndWithTheirType, LimitsOwnershipDepth,
            NullKptrsArePrecise, MatchesPercpuKptrs, NullableTracepointArguments, InvalidTracepointArguments,
            DecodeSessionIsDisabled, DanglingTracepointArguments, SchedulerArgumentsAreTrusted,
            InodesMayBeNull, SizedEnumMembers, BoundsCapacitiesAgainstOverflow, HashKeysAreCheckedLast,
            OwnersKeepTheirHook, TailCallersShareStorage, ThrowsCheckSections,
        ])
        .without(&[
            BarriersFollowTopOfSlot, UnmovedPointersLoseLowRanges, HelpersJudgeSpillsBySlot,
            CallbackExitDropsArguments, AttachesFirst, LsmResultsNarrowOldValues, LsmArgumentsAreWritable,
            FormatsAreAscii, SegmentRoutingPullsData, ProbesReadPerfValues, SleepableCgroupLsm,
            AtomicHooksSleep,
        ])
        .saying(&[CountsArgumentsFromZero]),
    Change::of(6, 18)
        .with(&[
            RefinedCopiesKeepIds, TailCallMayReturn, SleepingIsPerPath, HelpersDeclareAccess,
            XdpStoresReadBuffer, BarriersMayFollowCalls,
        ])
        .without(&[TailCallsMovePacket]),
    Change::of(7, 3).without(&[AtomicsReadAllOfSpills]),
];
