//! Where kernels differ in how they follow, compare and prune paths.

use super::rules;

rules! {
    /// Named behaviours of arithmetic, branches, the stack, pruning and precision.
    struct PathRules {
        // Instructions.

        /// Signed division, sign-extending moves, the unconditional byte swap and long jumps.
        has_v4_insns: SINCE_6_12,
        has_may_goto: SINCE_6_12,
        may_goto_needs_offset: ONLY_6_12,
        /// Load-acquire and store-release.
        has_ordered_accesses: SINCE_6_18,
        stores_immediates_to_context: SINCE_6_12,
        /// Atomics, like loads and stores, must see one kind of pointer on all paths.
        atomics_need_one_pointer_kind: ONLY_6_12,
        /// One load may read through trusted and untrusted kernel pointers.
        loads_merge_trust: SINCE_6_12,
        /// One load may read through kernel pointers and plain memory.
        loads_merge_memory_and_btf: SINCE_6_18,
        /// Contradictory bounds are noticed and thrown away.
        repairs_bounds: SINCE_6_12,
        /// `x & constant` and `x | constant` fork the path when `x` is 0 or -1.
        forks_scalars_on_mask: ONLY_6_12,

        // Copies of a scalar.

        /// A comparison refines the few copies that it records for backtracking, and not every copy.
        records_linked_scalars: SINCE_6_12,
        /// 32-bit moves and spills link their source too, and constants are never linked.
        links_narrow_copies: SINCE_6_12,
        /// A copy stays linked when a constant is added to it.
        links_survive_addition: SINCE_6_12,
        /// The distance between two copies is forgotten with the link, and `x += x` breaks one.
        unlinking_clears_distance: UNTIL_6_12,

        // Pointers.

        /// `scalar += pointer` keeps the pointer's frame and reference.
        sum_keeps_whole_pointer: UNTIL_6_12,
        /// `scalar op= arena pointer` gives an arena pointer.
        arena_source_propagates: ONLY_6_12,
        /// Any arithmetic leaves an untrusted memory pointer as it is.
        ignores_untrusted_memory_arithmetic: SINCE_6_18,
        /// Trusted kernel pointers, memory and maps are known not to be null.
        knows_more_non_null_pointers: SINCE_6_12,
        /// A null test is decided only if it is 64 bits wide and the offset is bounded. It also
        /// covers buffers and XDP sockets.
        decides_null_tests_warily: ONLY_6_12,
        /// A pointer that equals a non-null one is not null.
        learns_from_pointer_equality: SINCE_6_12,
        /// A buffer that may be null is read as if it were not.
        reads_nullable_buffers: SINCE_6_18,

        // The stack.

        /// Zero and unbounded scalars are spilled as values, and narrower fills keep what they can.
        spills_every_scalar: SINCE_6_12,
        /// Writes over a dynptr destroy it.
        writes_destroy_dynptrs: SINCE_6_12,
        /// A write at a variable offset turns the rest of a spilled slot into plain bytes.
        variable_writes_scrub_spills: ONLY_6_12,
        /// A helper that only reads the stack leaves what is known about it.
        helper_reads_keep_stack: SINCE_6_18,
        /// Helpers' accesses, and not only the program's, can break the fastcall contract.
        helpers_break_fastcall: ONLY_6_12,

        // Pruning.

        /// A global function is verified before the main one, and even if no path calls it.
        verifies_global_functions_first: ONLY_6_1,
        /// Liveness comes from data flow over the program, not from marks along parent states.
        static_liveness: SINCE_6_18,
        /// Loops converge by strongly connected components, not by loop entries.
        converges_by_component: SINCE_6_18,
        /// A call that runs a callback is an open loop like any other, and converges only on its own rounds.
        callbacks_are_loops: NONE,
        /// What a function writes to its callers' stacks is not counted on if it can return early.
        early_returns_keep_slots: NONE,
        /// Iterators, `may_goto` and callbacks force checkpoints, as does a long jump history.
        forces_checkpoints: SINCE_6_12,
        /// Ids match one to one across the whole state, on scalars and references too.
        maps_every_id: SINCE_6_12,
        /// A scalar that had no copies covers one that has.
        unlinked_scalar_covers_linked: ONLY_6_12,
        /// A pointer past the packet's end covers only one that is as far past it.
        compares_packet_end_marks: UNTIL_6_12,
        /// Plain bytes and a spilled scalar can cover each other.
        compares_bytes_with_spills: SINCE_6_12,
        /// Iterators must agree in trust, and a loop converges only on the very same iterator.
        compares_iterator_identity: ONLY_6_12,
        /// A state belongs to an asynchronous callback by its outermost frame, not its innermost.
        async_entry_is_outermost: UNTIL_6_12,
        /// Each frame keeps its own list of references.
        references_per_frame: UNTIL_6_12,
        /// The peak counts what is held at once; otherwise it is what is left at the end.
        tracks_true_peak: SINCE_6_18,

        // Precision.

        /// Backtracking follows calls, and stack accesses through any register.
        backtracks_across_frames: SINCE_6_12,
        backtracks_atomic_fetches: UNTIL_6_12,
        /// A packet load may leave its function, so backtracking may enter one there.
        packet_load_may_return: ONLY_6_12,
        /// Likewise a tail call.
        tail_call_may_return: SINCE_6_18,
        /// Backtracking into a callback drops the arguments of the helper that called it.
        callback_exit_drops_arguments: SINCE_6_18,

        // Wording.

        /// The log's short forms: merged bounds, decimal constants and file names on source lines.
        compact_log: SINCE_6_12,
        /// Its messages about its own inconsistencies start with `verifier bug:`.
        labels_own_bugs: SINCE_6_18,
        /// Messages tell a helper's access to the stack from the program's own.
        names_indirect_access: UNTIL_6_12,
    }
}
