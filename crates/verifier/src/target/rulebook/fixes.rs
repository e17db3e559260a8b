//! The rules that stable kernels take as fixes, and that leave no trace in their types.

use crate::target::Feature::{self, *};
use crate::target::{Release, presets};

/// What a rule does to verdicts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    Stricter,
    Laxer,
    Either,
}

impl Effect {
    pub fn of(rule: Feature) -> Effect {
        match (STRICTER.contains(&rule), LAXER.contains(&rule)) {
            (true, _) => Effect::Stricter,
            (_, true) => Effect::Laxer,
            _ => Effect::Either,
        }
    }
}

/// Whether a kernel of this release may differ from the release in a rule: by a fix that came later, or only to stable series.
pub(super) fn is_open(rule: Feature, release: Release) -> bool {
    let changes_after = |release| presets::changed_between(release, Release::V7_3).any(|it| it == rule);
    [STRICTER, LAXER, EITHER].iter().any(|fixes| fixes.contains(&rule))
        && (changes_after(release) || !changes_after(Release::V5_10))
}

/// The value that admits less, for a rule that decides what gets as far as the verifier.
pub(super) fn cautious(rule: Feature) -> Option<bool> {
    const ADMITTING: [Feature; 6] = [
        PrintableSectionNames,
        SizedEnumMembers,
        BoundsCapacitiesAgainstOverflow,
        OwnersKeepTheirHook,
        TailCallersShareStorage,
        PerCpuArraysKeepTheirLength,
    ];
    ADMITTING.contains(&rule).then(|| Effect::of(rule) == Effect::Stricter)
}

/// Every maintained series has had these since 2023, so a kernel of one has them unless a probe says otherwise.
pub(super) const ASSUMED: &[Feature] = &[PrecisionWorksWithFunctions];

/// With one of these, a kernel accepts less.
#[rustfmt::skip]
const STRICTER: &[Feature] = &[
    ArenaExcludesItsEnd, AtomicsNeedOnePointerKind, NarrowingUnlinks, DecidesNullTestsWarily,
    ArenaArithmeticIsConsistent, ProbesMergedLoads, OpenLoopsKeepMarks, ComparesPacketEndMarks,
    ComparesIteratorTrust, AtomicsReadAllOfSpills, ComparesIteratorIdentity, BacktracksAtomicFetches,
    PacketLoadMayReturn, TailCallMayReturn, StepsOverWideLoads, DynptrWritesMovePackets,
    CallbacksHaveComponents, MainIsNoCallback, PacketLoadsNotInCallbacks, NoTailCallsInCallbacks,
    BuffersHaveAccess, SharedMemoryIsWritten, AllocationSizesArePrecise, NullArgumentsArePrecise,
    TailCallsMovePacket, InnerArraysMayLackKeys, GuardsSocketDeletion, BoundsPassedResults,
    LimitsAllocationSize, DynptrParametersMayBePackets, CallbackResultsArePrecise, CallbacksKeepInnerMap,
    TreeCallbacksBindCallees, CallbacksCannotTailCall, ThrowsCheckSections, UnlockingEndsProtection,
    LimitsResultSize, RefcountNeedsReference, UntrustedObjectsAreUnowned, DropsAreSafeInInterrupts,
    KfuncsNeedPerfmon, PerCpuHelpersNeedPerfmon, SyscallHelpersNeedPerfmon, HelpersDeclareAccess,
    MtuCheckReadsLength, SysctlNameIsWritten, SleepableStackHelpers, SyscallHelpersSleep, BtfLookupSleeps,
    HidKfuncsAlwaysSleep, RefusesWideResults, RefusesExitOfNoreturn, ExtendsOnlyPlainPrograms,
    PointerArgumentsLoadWhole, PacketPointersLoadUnsigned, UntrustedObjectsAreReadOnly,
    PlainObjectsAreReadOnly, AllocatedObjectsEndWithTheirType, NullKptrsArePrecise, MatchesPercpuKptrs,
    DeniesRcuTracing, NullableTracepointArguments, DriverTracepointArguments, InvalidTracepointArguments,
    DecodeSessionIsDisabled, FileAllocationIsDisabled, DisablesLsmHooks, DanglingTracepointArguments,
    BoundsCapacitiesAgainstOverflow, OwnersKeepTheirHook, TailCallersShareStorage,
    PerCpuArraysKeepTheirLength, NonNullExcludesZero, MovedPacketsAreNotShared, BuffersInObjectsAreWritten,
    TracepointArgumentsAreTested,
];

/// With one of these, it accepts more.
#[rustfmt::skip]
const LAXER: &[Feature] = &[
    SplitsWrapped32BitRanges, SplitsWrapped64BitRanges, FindsSoleValues, ComparesKnownBits,
    DecidesOnOneRegister, KeepsWrappedRanges, FollowsNegation, FollowsByteSwaps, ShiftsNegativeBounds,
    HasLongJumps, ForksScalarsOnMask, KnowsMapsAreNotNull, ReadsUnwrittenStack, HelperReadsKeepStack,
    UnlinkedScalarCoversLinked, AnyoneComparesPacketPointers, AnyoneSplitsSpilledScalars,
    BacktrackingSkipsFramePointer, BacktrackingSkipsStackOperands, SettlesJumpSizes, BoundsCpuNumber,
    CalleesIgnoreReferences, PrintableSectionNames, SizedEnumMembers, BarriersMayFollowCalls,
];

/// These can tip a verdict either way.
#[rustfmt::skip]
const EITHER: &[Feature] = &[
    WidensSigned32BitRanges, BitTestsForgetRanges, SignExtensionKeepsBits, SignExtensionCutsRange,
    LowBitsIgnoreWideRange, BranchReadsDestinationFirst, ListsOnlyLiveCopies, ListsCopiesBeforeDeciding,
    ArenaSourcePropagates, ReadsNullableBuffers, PacketsKeepDistance, FlowKeysMoveFreely,
    StoredConstantsLoseSign, HelpersKeepSpilledObjects, ReadsOnlyWrittenDepth, PathsStartOutsideLoops,
    LongHistoryForcesCheckpoints, BarriersFollowTopOfSlot, UnmovedPointersLoseLowRanges,
    HelpersJudgeSpillsBySlot, AsyncEntryIsOutermost, WalksWholeSegments, CallbackExitDropsArguments,
    AttachesFirst, OnlyJumpsCloseLoops, LsmResultsNarrowOldValues, LsmArgumentsAreWritable,
    RefusesZeroSizesFirst, FormatsAreAscii, UnixNameHooksOwnSocket, FiltersChangeSocketMaps,
    SleepingIsPerPath, ChecksLeaksAlike, AllSectionsProtect, SegmentRoutingPullsData, ProbesReadPerfValues,
    XdpStoresReadBuffer, ClearsPartialSocketLoads, WidensQueueMappings, SleepableCgroupLsm,
    LimitsOwnershipDepth, AtomicHooksSleep, BlockDeviceHooks, HashKeysAreCheckedLast, OutputsAreDeclared,
    SumKeepsWholePointer, VariableWritesScrubSpills, CallbackValuesHaveIds, DoublingUnlinks,
    RefinedCopiesKeepIds, UnlinkingClearsDistance, PacketLoadsReturn, VerifiesFunctionsPerContext,
];
