//! How kernels differ on instructions, values, paths and the passes around them.

macro_rules! topic {
    (features { $($features:tt)* } wording { $($wording:tt)* }) => { calling::topic! {
        features {
            $($features)*

            // Scalar bounds.

            /// The 32-bit and 64-bit ranges inform each other after every operation.
            DeducesAcrossWidths,
            /// A 32-bit signed range around zero is cut by an unsigned range that meets only one side of it.
            #[strum(serialize = "splits_wrapped_32_bit_ranges")]
            SplitsWrapped32BitRanges,
            /// The same holds at 64 bits, and the ranges are passed over a third time.
            #[strum(serialize = "splits_wrapped_64_bit_ranges")]
            SplitsWrapped64BitRanges,
            /// Each of two passes over the ranges starts with the 64-bit ones.
            DeducesWideRangesFirst,
            /// Where the known bits leave one number in the range, that is the value.
            FindsSoleValues,
            /// A 32-bit signed range on one side of zero narrows the low halves of the 64-bit ranges.
            #[strum(serialize = "widens_signed_32_bit_ranges")]
            WidensSigned32BitRanges,
            /// A number that fits 32 signed bits, and whose low half is not negative, is that low half.
            TakesNonNegativeLowHalf,
            /// Comparisons learn from any two ranges, and from `!=`; otherwise one side must be constant.
            ComparesRanges,
            /// A constant on the left decides a comparison too, and one outside the range decides `==`.
            DecidesAgainstEitherConstant,
            /// Numbers whose known bits differ are unequal.
            ComparesKnownBits,
            /// When a test finds some bits clear, the ranges start afresh.
            BitTestsForgetRanges,
            /// A comparison of a register with itself is decided.
            DecidesOnOneRegister,
            /// A side of a branch whose ranges would be empty is not followed.
            SimulatesBranches,
            /// `|`, `^` and `*` are followed when the source is not a constant.
            FollowsVariableOperands,
            /// Bitwise results take their signed range from their unsigned one, whatever the operands' signs.
            BitwiseSignFromResult,
            /// An unsigned sum or difference keeps its range when both ends wrap.
            KeepsWrappedRanges,
            /// Products of negative and large numbers are followed.
            MultipliesAnyRange,
            /// Multiplication joins the two cases of each unknown bit.
            MultipliesBitsByCases,
            /// The bounds of a negated number are followed.
            FollowsNegation,
            /// The bounds of a quotient or a remainder by a constant are followed.
            FollowsDivision,
            /// The bits of a number are followed through a byte swap.
            FollowsByteSwaps,
            /// Extending a sign to 32 bits leaves the known bits as they were.
            SignExtensionKeepsBits,
            /// Extending a sign to 64 bits cuts the unsigned range to 32.
            SignExtensionCutsRange,
            /// `x << 32` keeps the negative bounds of the low half.
            ShiftsNegativeBounds,
            /// A number has one circular range at each width. That takes in the rules above that came before it.
            CircularBounds,
            /// Multiplication adds each uncertain partial product to the known one in turn.
            MultipliesBitsInTurn,
            /// What the 64-bit range says of the low 32 bits is not kept.
            LowBitsIgnoreWideRange,

            // Instructions.

            /// Signed division, sign-extending moves, the unconditional byte swap and long jumps.
            HasV4Insns,
            /// The `may_goto` instruction.
            HasMayGoto,
            /// A `may_goto` with an offset of zero is refused.
            MayGotoNeedsOffset,
            /// Load-acquire and store-release.
            HasOrderedAccesses,
            /// `gotol`, the jump with a 32-bit offset.
            HasLongJumps,
            /// `gotox`, which jumps through an instruction array.
            HasIndirectJumps,
            /// Atomic operations other than a plain addition.
            HasAtomicOperations,
            /// A call can name a function of the kernel.
            HasKfuncCalls,
            /// A call of the kfunc 0, which a loader leaves for one that is missing, is harmless unless it is reached.
            SkipsMissingKfuncs,
            /// Arguments beyond the fifth are passed on the stack, through `r11`.
            HasStackArguments,
            /// A 64-bit immediate can be a function's address, or name its map by an index.
            LoadsFunctionAddresses,
            /// A 64-bit immediate can be the address of a per-CPU array's value.
            HasPerCpuData,
            /// The end of an arena is no address in it.
            ArenaExcludesItsEnd,
            /// A branch reads its left operand before its right.
            BranchReadsDestinationFirst,
            /// An immediate can be stored to the context.
            StoresImmediatesToContext,
            /// Atomics, like loads and stores, must see one kind of pointer on all paths.
            AtomicsNeedOnePointerKind,
            /// One load may read through trusted and untrusted kernel pointers.
            LoadsMergeTrust,
            /// One load may read through kernel pointers and plain memory.
            LoadsMergeMemoryAndBtf,
            /// Contradictory bounds are noticed and thrown away.
            RepairsBounds,
            /// `x & constant` and `x | constant` fork the path when `x` is 0 or -1.
            ForksScalarsOnMask,

            // Copies of a scalar.

            /// A comparison refines the few copies that it records for backtracking, and not every copy.
            RecordsLinkedScalars,
            /// Backtracking takes in the copies of what it wants, as each checkpoint has them.
            TracesLinkedScalars,
            /// A comparison records no copy that is in a dead register.
            ListsOnlyLiveCopies,
            /// 32-bit moves and spills link their source too, and constants are never linked.
            LinksNarrowCopies,
            /// A copy stays linked when a constant is added to it.
            LinksSurviveAddition,
            /// A copy at a distance keeps its own id when a comparison refines it.
            RefinedCopiesKeepIds,
            /// The distance between two copies is forgotten with the link.
            UnlinkingClearsDistance,
            /// `x += x` breaks a link.
            DoublingUnlinks,
            /// A copy stays linked through a subtraction too, at either width, and by a negative constant.
            LinksSurviveAnyStep,
            /// A fill links the register to the slot.
            LinksFills,
            /// A spill that cuts a scalar, and a load that extends its sign, leave no trace of its link.
            NarrowingUnlinks,
            /// A scalar that has no copy left loses its id at a checkpoint.
            DropsLoneIds,
            /// The copies that are too many to record lose their link even at a branch that is decided.
            ListsCopiesBeforeDeciding,

            // Pointers.

            /// `scalar += pointer` keeps the pointer's frame and reference.
            SumKeepsWholePointer,
            /// `scalar op= arena pointer` gives an arena pointer.
            ArenaSourcePropagates,
            /// Any arithmetic leaves an untrusted memory pointer as it is.
            IgnoresUntrustedMemoryArithmetic,
            /// Trusted kernel pointers and memory are known not to be null.
            KnowsMoreNonNullPointers,
            /// That holds even of a trusted pointer that the program did not acquire, such as an argument.
            GivenPointersAreNotNull,
            /// So are maps.
            KnowsMapsAreNotNull,
            /// A null test is decided only if it is 64 bits wide and the offset is bounded. It also
            /// covers buffers and XDP sockets.
            DecidesNullTestsWarily,
            /// A pointer that equals a non-null one is not null.
            LearnsFromPointerEquality,
            /// A buffer that may be null is read as if it were not.
            ReadsNullableBuffers,
            /// A pointer has one offset, and no fixed part beside it. What is proved of a packet counts from its start,
            /// and the ids of inner maps are mapped like any other.
            FoldsPointerOffsets,
            /// A packet pointer's bounds are not tightened when it moves, so that it keeps its distance to its copies.
            PacketsKeepDistance,
            /// A pointer keeps its id when it turns out not to be null, and leaves a plain zero when it is.
            NullTestsKeepIds,
            /// A comparison with a register that holds zero is a null test.
            TestsNullAgainstRegisters,
            /// An instruction does arithmetic on an arena's pointers on every path, or on none.
            ArenaArithmeticIsConsistent,
            /// A variable can be added to a pointer to flow keys.
            FlowKeysMoveFreely,
            /// Untrusted memory is read by probes: a load stays one if any path needs that, and cannot acquire.
            ProbesMergedLoads,

            // The stack.

            /// With `CAP_PERFMON`, bytes that were never written can be read, and any byte covers one of which nothing is known.
            ReadsUnwrittenStack,
            /// A register that holds zero is spilled as a value, and a zero that is read is not born precise.
            SpillsZeros,
            /// A negative immediate that is stored to the stack is remembered without its upper half.
            StoredConstantsLoseSign,
            /// Unbounded scalars and an immediate zero are spilled as values, and narrower fills keep what they can.
            SpillsEveryScalar,
            /// Writes over a dynptr destroy it.
            WritesDestroyDynptrs,
            /// A write at a variable offset turns the rest of a spilled slot into plain bytes.
            VariableWritesScrubSpills,
            /// A helper that only reads the stack leaves what is known about it.
            HelperReadsKeepStack,
            /// Helpers' accesses, and not only the program's, can break the fastcall contract.
            HelpersBreakFastcall,
            /// A pointer of any kind survives a spill.
            SpillsEveryPointer,
            /// A load of some bytes of spilled zeros gives zero.
            ReadsSpilledZeros,
            /// A helper that fills a buffer destroys a dynptr there, and is not refused.
            HelpersDestroyDynptrs,
            /// A helper's buffer may hold a spilled kernel pointer, which stays.
            HelpersKeepSpilledObjects,
            /// Only writes grow a frame, and nothing below it can be read. A function's depth counts fixed offsets, to the byte.
            ReadsOnlyWrittenDepth,

            // Pruning.

            /// A global function is verified before the main one, and even if no path calls it.
            VerifiesGlobalFunctionsFirst,
            /// Liveness comes from data flow over the program, not from marks along parent states.
            StaticLiveness,
            /// Constants are folded and live stack is found before exploration. What is dead is erased at each prune point.
            PrecomputesStackLiveness,
            /// Loops converge by strongly connected components, not by loop entries.
            ConvergesByComponent,
            /// A loop converges on narrower ranges, and not only on equal ones. It is stuck only on equal ones.
            ConvergesWithinRanges,
            /// In a loop, what a checkpoint has not written covers anything, and slots need not have the same bytes.
            LoopsCoverUnwrittenCells,
            /// A checkpoint in an open loop is not cleaned of what seems dead.
            OpenLoopsKeepMarks,
            /// A path does not inherit the loop that the one before it ended in.
            PathsStartOutsideLoops,
            /// A checkpoint's loop entry is weighed by its own depth, and not by that of the outermost entry behind it.
            LoopEntriesAreDirect,
            /// A call that runs a callback is an open loop like any other, and converges only on its own rounds.
            CallbacksConvergeOnOwnRounds,
            /// What a function writes to its callers' stacks is not counted on if it can return early.
            EarlyReturnsKeepSlots,
            /// Data flow has an edge to the end of a function from each tail call, and each packet load that may return.
            FlowHasEarlyReturns,
            /// Iterators, `may_goto` and callbacks force checkpoints.
            ForcesCheckpoints,
            /// A loop over an iterator converges only on a state that is equal throughout, and what changes in it is widened.
            WidensIterators,
            /// What backtracking still wants at the start of a global function is not wanted by its next walk too.
            WalksEndAtEntries,
            /// So does a long jump history.
            LongHistoryForcesCheckpoints,
            /// Ids match one to one across the whole state, on scalars and references too.
            MapsEveryId,
            /// A scalar that had no copies covers one that has.
            UnlinkedScalarCoversLinked,
            /// A pointer past the packet's end covers only one that is as far past it.
            ComparesPacketEndMarks,
            /// Plain bytes and a spilled scalar can cover each other.
            ComparesBytesWithSpills,
            /// The same holds for four bytes and a spill of that size.
            ComparesBytesWithNarrowSpills,
            /// A spilled zero of which only the upper half is live stays a spill, and does not become zero bytes.
            ErasureKeepsSpilledZeros,
            /// Iterators must agree in trust.
            ComparesIteratorTrust,
            /// A loop's scalar that changes in nothing but its id is not widened.
            WideningIgnoresIds,
            /// Without `CAP_PERFMON`, a speculative path that goes wrong gets a barrier, and the program is not refused.
            PlacesBarriers,
            /// A speculative path may call a helper whose write to the stack needs a barrier.
            BarriersMayFollowCalls,
            /// Whether a store needs a barrier depends on the highest bytes of its slot, and not on those that it writes.
            BarriersFollowTopOfSlot,
            /// On the speculative path where a mask has left a pointer in place, its offset has no 32-bit ranges.
            UnmovedPointersLoseLowRanges,
            /// Two pointers into a packet may be compared without `CAP_PERFMON`.
            AnyoneComparesPacketPointers,
            /// Part of a spilled scalar may be overwritten without `CAP_PERFMON`.
            AnyoneSplitsSpilledScalars,
            /// An atomic operation beside a narrow spill needs its bytes to have been written, as a load does.
            AtomicsReadAllOfSpills,
            /// A read of a range asks whether a slot holds a spill, and not whether a byte does. So it may read the unwritten
            /// bytes beside a narrow spill, and not what is left of a broken one.
            HelpersJudgeSpillsBySlot,
            /// A loop converges only on the very same iterator.
            ComparesIteratorIdentity,
            /// A state belongs to an asynchronous callback by its outermost frame, not its innermost.
            AsyncEntryIsOutermost,
            /// Each frame keeps its own list of references.
            ReferencesPerFrame,
            /// The peak counts what is held at once; otherwise it is what is left at the end.
            TracksTruePeak,

            // Precision.

            /// Precision is tracked in a program that has functions. Otherwise all its scalars are precise.
            PrecisionWorksWithFunctions,
            /// Backtracking goes through every round of a loop that started at a checkpoint, and not only the last.
            WalksWholeSegments,
            /// A path's arrival at its own checkpoint is not in its history, so backtracking misses a first round that has no jump.
            CheckpointsForgetArrival,
            /// Backtracking follows calls.
            BacktracksAcrossFrames,
            /// Backtracking follows spills and fills through any register, and not only the frame pointer.
            BacktracksAnySpill,
            /// Backtracking does not follow arithmetic into the frame pointer.
            BacktrackingSkipsFramePointer,
            /// Nor does it follow a comparison into a pointer to the stack.
            BacktrackingSkipsStackOperands,
            /// Backtracking takes an atomic operation that fetches for a load.
            BacktracksAtomicFetches,
            /// A packet load may leave its function, so backtracking may enter one there.
            PacketLoadMayReturn,
            /// A tail call may leave its function, so backtracking may enter one there.
            TailCallMayReturn,
            /// Backtracking into a callback drops the arguments of the helper that called it.
            CallbackExitDropsArguments,

            // The passes before exploration.

            /// Function info is checked before the functions are found, because it can name one more.
            HasExceptions,
            /// The attach target is checked before the instructions are.
            AttachesFirst,
            /// Registers and reserved fields are checked in every instruction, and not only in those that a path reaches.
            ChecksFieldsFirst,
            /// The control-flow check takes a 64-bit immediate for one instruction, so nothing may jump into it.
            StepsOverWideLoads,
            /// The instruction after a plain jump is a prune point.
            PrunesAfterJumps,
            /// Recursion, and a loop that is closed by falling through, fail the control-flow check.
            OnlyJumpsCloseLoops,
            /// A helper that calls back starts a loop of its own, with a checkpoint at its head.
            CallbacksForceCheckpoints,
            /// `bpf_dynptr_write` counts as moving the packet in the function that calls it.
            DynptrWritesMovePackets,
            /// It is known which functions may sleep.
            TracksSleepingFunctions,
            /// Live registers and loops are computed from the control-flow graph.
            AnalysesFlow,
            /// A call that runs a callback counts as a loop there.
            CallbacksHaveComponents,
            /// Spills and fills around some calls are recognised, and removed.
            HasFastcall,
            /// A fastcall pattern stops at a jump target, and the highest pattern bounds the stack.
            FastcallIsConservative,
            /// A program can load a kernel function's address.
            HasFunctionSymbols,
            /// A program can be bound to a device, and its register bounds put under test.
            HasLaterLoadFlags,

            // Special instructions and results.

            /// The main function cannot be a callback.
            MainIsNoCallback,
            /// A failed `LD_ABS` in a function returns 0 to its caller, and that path is explored.
            PacketLoadsReturn,
            /// A callback may not use `LD_ABS` or `LD_IND`.
            PacketLoadsNotInCallbacks,
            /// Results are judged by their bounds, which become precise, and not by their known bits.
            ResultsHaveRanges,
            /// Each LSM hook has a range of results.
            LsmResultsHaveRanges,
            /// Quirk: loading an LSM hook's result narrows what the register held, and does not replace it.
            LsmResultsNarrowOldValues,
            /// Quirk: only its prototype limits an access to an LSM hook's arguments, so they can be written.
            LsmArgumentsAreWritable,
            /// Each kind of asynchronous callback has its own results. Otherwise all return 0.
            AsyncResultsVary,
            /// A struct_ops program that returns a pointer returns null or one that it owns.
            StructOpsReturnReferences,

            // The passes after exploration.

            /// Frames round up to 16 bytes and may be empty. Otherwise they take at least 32.
            PacksFrames,
            /// Asynchronous callbacks are measured before the main function.
            MeasuresCallbacksFirst,
            /// The limit on frames counts from the last global function.
            GlobalFunctionsRestartFrames,
            /// No callback may reach a tail call, nor may a function that has arguments on the stack.
            NoTailCallsInCallbacks,
            /// Some programs' stacks are not on the kernel's, where the JIT supports that.
            HasPrivateStacks,
            /// The JIT for x86_64 leaves room in a short jump, so that it always comes to a size for each.
            SettlesJumpSizes,
            /// The budget of `may_goto` includes a time, which takes a second slot.
            TimesMayGoto,
            /// A load from an arena may extend its sign.
            SignExtendsFromArenas,
        }
        wording {
            $($wording)*

            /// The log's short forms: merged bounds, decimal constants and file names on source lines.
            CompactLog,
            /// Its messages about its own inconsistencies start with `verifier bug:`.
            LabelsOwnBugs,
            /// Messages tell a helper's access to the stack from the program's own.
            NamesIndirectAccess,
            /// What the kernel takes for its own bugs is logged, as `verifier bug: ...`.
            ReportsOwnBugs,
            /// A scalar is `inv`, and a context's negative offset is one more way of being modified.
            OldTypeNames,
            /// Only arithmetic on a map value that may be null comes with the advice to test it.
            AdvisesOnlyOnMapValues,
            /// Where a sum keeps its whole pointer, a message about its mask takes the source for the scalar, even if it is not.
            TakesSourceForScalar,
            /// The log shows all of a state, on a line of its own, with every id.
            LogsWholeStates,
            /// The log shows what each instruction does to the stacks, and does not list their depths.
            LogsStackAnalysis,
            /// The log explains a rejection, after its message.
            LogsDiagnostics,
            /// After a comparison, the log shows the copies of its operands too.
            ShowsRefinedCopies,
        }
    } };
}

pub(super) use topic;
