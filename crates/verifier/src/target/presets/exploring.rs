//! What each mainline release changed about instructions, values, paths and the passes around them.

use super::Change;
use crate::target::Feature::*;
use crate::target::Wording::*;

#[rustfmt::skip]
pub(super) const HISTORY: &[Change] = &[
    Change::of(5, 10)
        .with(&[
            MultipliesBitsInTurn, LowBitsIgnoreWideRange, FlowKeysMoveFreely, HelpersKeepSpilledObjects,
            ReadsOnlyWrittenDepth, VerifiesGlobalFunctionsFirst, BarriersFollowTopOfSlot,
            HelpersJudgeSpillsBySlot, ReferencesPerFrame, AttachesFirst, PrunesAfterJumps,
            OnlyJumpsCloseLoops, LsmArgumentsAreWritable,
        ])
        .saying(&[NamesIndirectAccess, OldTypeNames, AdvisesOnlyOnMapValues, LogsWholeStates]),
    Change::of(5, 12).with(&[HasAtomicOperations]),
    Change::of(5, 13).with(&[HasKfuncCalls, LoadsFunctionAddresses]),
    Change::of(5, 14).without(&[MultipliesBitsInTurn]),
    Change::of(5, 16).with(&[SkipsMissingKfuncs]),
    Change::of(5, 17).not_saying(&[AdvisesOnlyOnMapValues, LogsWholeStates]),
    Change::of(5, 18).not_saying(&[OldTypeNames]),
    Change::of(6, 1)
        .with(&[UnmovedPointersLoseLowRanges])
        .saying(&[TakesSourceForScalar]),
    Change::of(6, 2)
        .with(&[LearnsFromPointerEquality, PrecisionWorksWithFunctions])
        .without(&[HelpersKeepSpilledObjects, PrunesAfterJumps]),
    Change::of(6, 3)
        .with(&[ReadsUnwrittenStack, StoredConstantsLoseSign, WritesDestroyDynptrs, MapsEveryId]),
    Change::of(6, 4)
        .with(&[
            DecidesAgainstEitherConstant, StoresImmediatesToContext, LoadsMergeTrust, ForcesCheckpoints,
            HasFunctionSymbols,
        ])
        .without(&[LowBitsIgnoreWideRange]),
    Change::of(6, 5)
        .with(&[
            TracesLinkedScalars, LinksNarrowCopies, KnowsMoreNonNullPointers, BacktracksAcrossFrames,
            MeasuresCallbacksFirst, GivenPointersAreNotNull,
        ]),
    Change::of(6, 6)
        .with(&[
            SignExtensionKeepsBits, SignExtensionCutsRange, HasV4Insns, HasLongJumps,
            BranchReadsDestinationFirst, AnyoneComparesPacketPointers, WalksEndAtEntries,
        ]),
    Change::of(6, 7)
        .with(&[
            WalksWholeSegments, CallbackExitDropsArguments, HasExceptions, StepsOverWideLoads,
            CallbacksForceCheckpoints, WidensIterators,
        ])
        .without(&[StoredConstantsLoseSign, OnlyJumpsCloseLoops]),
    Change::of(6, 8)
        .with(&[
            DeducesAcrossWidths, WidensSigned32BitRanges, ComparesRanges, RepairsBounds, SpillsZeros,
            BacktracksAnySpill, HasLaterLoadFlags, ResultsHaveRanges,
        ])
        .without(&[
            DecidesAgainstEitherConstant, FlowKeysMoveFreely, ReadsOnlyWrittenDepth,
            VerifiesGlobalFunctionsFirst,
        ])
        .saying(&[CompactLog]),
    Change::of(6, 9)
        .with(&[
            HasMayGoto, MayGotoNeedsOffset, SpillsEveryScalar, ConvergesWithinRanges, ComparesBytesWithSpills,
            PacksFrames,
        ]),
    Change::of(6, 10)
        .with(&[FollowsVariableOperands, BitwiseSignFromResult, BacktrackingSkipsFramePointer])
        .without(&[SignExtensionKeepsBits]),
    Change::of(6, 11).with(&[LinksSurviveAddition]),
    Change::of(6, 12)
        .with(&[
            RecordsLinkedScalars, HelpersBreakFastcall, LongHistoryForcesCheckpoints, HasFastcall,
            LsmResultsHaveRanges, LsmResultsNarrowOldValues, SettlesJumpSizes, TakesNonNegativeLowHalf,
        ])
        .without(&[SignExtensionCutsRange, TracesLinkedScalars]),
    Change::of(6, 13)
        .with(&[AnyoneSplitsSpilledScalars, HasPrivateStacks])
        .without(&[HelpersBreakFastcall, AttachesFirst])
        .not_saying(&[TakesSourceForScalar]),
    Change::of(6, 14)
        .with(&[MultipliesAnyRange, HelperReadsKeepStack])
        .without(&[MayGotoNeedsOffset, ReferencesPerFrame])
        .not_saying(&[NamesIndirectAccess]),
    Change::of(6, 15)
        .with(&[
            HasOrderedAccesses, OpenLoopsKeepMarks, PathsStartOutsideLoops, LoopEntriesAreDirect,
            TracksTruePeak, TracksSleepingFunctions, AnalysesFlow, StructOpsReturnReferences, TimesMayGoto,
        ]),
    Change::of(6, 16)
        .with(&[KnowsMapsAreNotNull, BacktrackingSkipsStackOperands])
        .saying(&[LabelsOwnBugs, ReportsOwnBugs]),
    Change::of(6, 17)
        .with(&[
            SplitsWrapped64BitRanges, BitTestsForgetRanges, KeepsWrappedRanges, FollowsNegation,
            LoadsMergeMemoryAndBtf, IgnoresUntrustedMemoryArithmetic, ConvergesByComponent, PlacesBarriers,
        ])
        .without(&[WidensSigned32BitRanges, LoopEntriesAreDirect]),
    Change::of(6, 18)
        .with(&[
            ComparesKnownBits, MultipliesBitsByCases, ReadsNullableBuffers, StaticLiveness, AsyncResultsVary,
            SignExtendsFromArenas,
        ]),
    Change::of(6, 19)
        .with(&[
            DecidesOnOneRegister, HasIndirectJumps, RefinedCopiesKeepIds, FlowHasEarlyReturns,
            TailCallMayReturn, CallbacksHaveComponents,
        ]),
    Change::of(7, 0)
        .with(&[
            SplitsWrapped32BitRanges, FindsSoleValues, FollowsDivision, FollowsByteSwaps,
            ShiftsNegativeBounds, ForksScalarsOnMask, ListsOnlyLiveCopies, LinksSurviveAnyStep, LinksFills,
            DropsLoneIds, LoopsCoverUnwrittenCells, UnlinkedScalarCoversLinked, ComparesPacketEndMarks,
            WideningIgnoresIds, BacktracksAtomicFetches, BarriersMayFollowCalls,
        ])
        .without(&[ReadsNullableBuffers])
        .saying(&[ShowsRefinedCopies]),
    Change::of(7, 1)
        .with(&[
            DeducesWideRangesFirst, SimulatesBranches, UnlinkingClearsDistance, DoublingUnlinks,
            NarrowingUnlinks, ArenaSourcePropagates, FoldsPointerOffsets, TestsNullAgainstRegisters,
            VariableWritesScrubSpills, PrecomputesStackLiveness, ComparesBytesWithNarrowSpills,
            PacketLoadMayReturn, ChecksFieldsFirst, PacketLoadsReturn, GlobalFunctionsRestartFrames,
        ])
        .without(&[ListsOnlyLiveCopies, FlowHasEarlyReturns, LsmResultsNarrowOldValues])
        .saying(&[LogsStackAnalysis]),
    Change::of(7, 2)
        .with(&[
            CircularBounds, HasStackArguments, ArenaExcludesItsEnd, AtomicsNeedOnePointerKind,
            ListsCopiesBeforeDeciding, SumKeepsWholePointer, DecidesNullTestsWarily, NullTestsKeepIds,
            ProbesMergedLoads, SpillsEveryPointer, ErasureKeepsSpilledZeros, ComparesIteratorTrust,
            FastcallIsConservative, MainIsNoCallback, PacketLoadsNotInCallbacks, NoTailCallsInCallbacks,
        ])
        .without(&[
            SplitsWrapped32BitRanges, DeducesWideRangesFirst, FindsSoleValues, DecidesOnOneRegister,
            SimulatesBranches, FollowsDivision, ShiftsNegativeBounds, BarriersFollowTopOfSlot,
            UnmovedPointersLoseLowRanges, CallbackExitDropsArguments,
        ]),
    Change::of(7, 3)
        .with(&[
            HasPerCpuData, PacketsKeepDistance, ArenaArithmeticIsConsistent, AtomicsReadAllOfSpills,
            ReadsSpilledZeros, HelpersDestroyDynptrs,
        ])
        .saying(&[LogsDiagnostics]),
];
