//! Where kernels differ in what they check before and after exploration, and in access to their objects.

use super::rules;

rules! {
    /// Named behaviours of loading, attachment, contexts, maps and kernel types.
    struct ProgramRules {
        // The passes before exploration.

        /// Function info is checked before the functions are found, because it can name one more.
        has_exceptions: SINCE_6_12,
        /// The attach target is checked before the instructions are.
        attaches_first: ONLY_6_1,
        /// Recursion, and a loop that is closed by falling through, fail the control-flow check.
        only_jumps_close_loops: ONLY_6_1,
        /// A helper that calls back starts a loop of its own, with a checkpoint at its head.
        callbacks_are_loops: SINCE_6_12,
        /// `bpf_dynptr_write` counts as moving the packet in the function that calls it.
        dynptr_writes_move_packets: ONLY_6_12,
        /// It is known which functions may sleep.
        tracks_sleeping_functions: SINCE_6_18,
        /// Live registers and loops are computed from the control-flow graph.
        analyses_flow: SINCE_6_18,
        /// A call that runs a callback counts as a loop there.
        callbacks_have_components: NONE,
        has_fastcall: SINCE_6_12,
        /// A fastcall pattern stops at a jump target, and the highest pattern bounds the stack.
        fastcall_is_conservative: ONLY_6_12,
        has_function_symbols: SINCE_6_12,
        /// A program can be bound to a device, and its register bounds put under test.
        has_later_load_flags: SINCE_6_12,

        // Attachment.

        sleepable_struct_ops: SINCE_6_12,
        sleepable_cgroup_lsm: SINCE_6_18,
        sleepable_spin_locks: SINCE_6_12,
        /// Subsystems can name functions for `fmod_ret`, without error injection.
        has_modifiable_sets: SINCE_6_12,
        /// Arguments and results of functions may be unions.
        passes_unions: SINCE_6_18,
        refuses_wide_results: ONLY_6_12,
        refuses_exit_of_noreturn: SINCE_6_12,
        /// Refusing to trace a function comes with its name.
        names_denied_functions: SINCE_6_18,
        /// A tracing program can attach to another, once.
        nests_tracing: SINCE_6_12,
        /// Nothing extends a tracing, LSM, struct_ops or writable tracepoint program.
        extends_only_plain_programs: UNTIL_6_12,
        /// An extension may move the packet only if what it replaces does.
        extensions_keep_packets: SINCE_6_12,

        // Contexts and kernel objects.

        /// Pointers are marked trusted, RCU-protected or untrusted by where they came from.
        tracks_trust: SINCE_6_12,
        pointer_arguments_load_whole: SINCE_6_12,
        /// A `const void *` argument is a scalar, as a `void *` is.
        qualified_void_is_scalar: SINCE_6_18,
        /// A member that points to anything but a struct yields untrusted memory, and not a scalar.
        loads_untrusted_memory: SINCE_6_18,
        kernel_objects_need_gpl: SINCE_6_12,
        untrusted_objects_are_read_only: ONLY_6_12,
        /// A subsystem judges loads from kernel objects as well as stores.
        subsystems_judge_loads: ONLY_6_1,

        // Maps and allocated objects.

        has_allocated_objects: SINCE_6_12,
        allocated_objects_end_with_their_type: ONLY_6_12,
        /// Special fields are found in one search, which enters structs and arrays.
        finds_nested_fields: SINCE_6_12,
        /// Chains of ownership are measured. Otherwise a node may not hold other roots.
        limits_ownership_depth: ONLY_6_12,
        /// Storing null to a kptr makes the stored register precise.
        null_kptrs_are_precise: ONLY_6_12,
        /// Only a `percpu_kptr` takes a per-CPU pointer, and it takes nothing else.
        matches_percpu_kptrs: ONLY_6_12,
        /// Messages about a pointer field say which kind it is.
        names_pointer_fields: SINCE_6_18,
        /// Each load of the address of global data that has a lock gets an id of its own.
        locked_data_gets_ids: ONLY_6_1,

        // Special instructions and results.

        main_is_no_callback: UNTIL_6_12,
        /// A failed `LD_ABS` in a function returns 0 to its caller, and that path is explored.
        packet_loads_return: UNTIL_6_12,
        packet_loads_not_in_callbacks: ONLY_6_12,
        /// Results are judged by their bounds, which become precise, and not by their known bits.
        results_have_ranges: SINCE_6_12,
        lsm_results_have_ranges: SINCE_6_12,
        /// Quirk: loading an LSM hook's result narrows what the register held, and does not replace it.
        lsm_results_narrow_old_values: SINCE_6_18,
        /// Quirk: only its prototype limits an access to an LSM hook's arguments, so they can be written.
        lsm_arguments_are_writable: SINCE_6_18,
        /// Each kind of asynchronous callback has its own results. Otherwise all return 0.
        async_results_vary: SINCE_6_18,
        /// A struct_ops program that returns a pointer returns null or one that it owns.
        struct_ops_return_references: SINCE_6_18,

        // The passes after exploration.

        /// Frames round up to 16 bytes and may be empty. Otherwise they take at least 32.
        packs_frames: SINCE_6_12,
        /// Asynchronous callbacks are measured before the main function.
        measures_callbacks_first: SINCE_6_12,
        has_private_stacks: SINCE_6_18,
        /// The budget of `may_goto` includes a time, which takes a second slot.
        times_may_goto: SINCE_6_18,
        /// What the kernel takes for its own bugs is logged, as `verifier bug: ...`.
        reports_own_bugs: SINCE_6_18,
        sign_extends_from_arenas: SINCE_6_18,
    }
}

impl ProgramRules {
    /// How many special fields one search may find.
    pub fn max_special_fields(&self) -> u64 {
        if self.finds_nested_fields { 11 } else { 8 }
    }
}
