//! Where kernels differ in what they demand of calls and returns.

use super::rules;

rules! {
    /// Named behaviours of helpers, kfuncs, callbacks, functions and locks.
    struct CallRules {
        // Helpers.

        /// Trusted and allocated kernel pointers exist, and any memory may be a map's key or value.
        knows_trusted_pointers: SINCE_6_12,
        /// A zero that stands for a null pointer, or for "no flags", is marked precise.
        null_arguments_are_precise: ONLY_6_12,
        /// A size that may be zero is refused at once, and not by trying an empty access.
        refuses_zero_sizes_first: SINCE_6_12,
        /// Whatever is released must be at offset zero, not only a kernel pointer or a record.
        releases_need_zero_offset: SINCE_6_12,
        /// The object that holds a kptr may itself be referenced, and may be local storage.
        kptrs_live_in_objects: SINCE_6_12,
        /// The number of the running CPU is known to be less than the number of CPUs.
        bounds_cpu_number: SINCE_6_12,
        /// Looking up a constant key that lies within an array cannot fail.
        knows_constant_keys: SINCE_6_18,
        /// Pointers into the packet do not survive a tail call that fails.
        tail_calls_move_packet: ONLY_6_12,
        formats_are_ascii: SINCE_6_18,
        /// The hooks that name a Unix socket can read and set its options.
        unix_name_hooks_own_socket: SINCE_6_18,

        // Dynptrs.

        /// A dynptr has an id and an exact place, is live like any value, and can be overwritten.
        tracks_dynptrs: SINCE_6_12,
        /// A global function takes its dynptr argument for one that can move the packet.
        dynptr_parameters_may_be_packets: ONLY_6_12,

        // Callbacks.

        /// A callback is verified for every iteration, and not once as if it were called.
        callbacks_repeat: SINCE_6_12,
        /// A callback's arguments remember which inner map they came from.
        callbacks_keep_inner_map: ONLY_6_12,
        /// What a tree's comparison may not do, the functions that it calls may not do either.
        tree_callbacks_bind_callees: ONLY_6_12,
        /// A timer's callback cannot sleep even in a sleepable program.
        sleeping_is_per_path: SINCE_6_18,

        // Functions.

        /// Signatures are read once, and may have tags and dynptrs. Otherwise each call is checked
        /// against the declared types.
        has_argument_tags: SINCE_6_12,
        has_untrusted_tag: SINCE_6_18,
        /// `struct sk_buff` and `struct xdp_buff` stand for the contexts that show them.
        kernel_structs_name_contexts: SINCE_6_12,
        /// Only a memory parameter that may be null has an id.
        only_nullable_parameters_have_ids: SINCE_6_18,
        /// Pointers into the packet do not survive a global function that can move it.
        global_functions_move_packet: SINCE_6_12,
        /// A global function that cannot sleep may run with preemption disabled.
        knows_which_functions_sleep: SINCE_6_18,

        // Locks.

        /// A lock is known by what holds it as well as by an id, and stays held across static calls.
        locks_know_their_owner: SINCE_6_12,
        /// Locks nest, and are listed among what the path holds.
        locks_nest: SINCE_6_18,
        /// Exits, tail calls and packet loads share one check of what is held, and its messages.
        checks_leaks_alike: SINCE_6_18,

        // Kfuncs.

        /// Arguments are told apart by their names' suffixes and by special types.
        classifies_kfunc_arguments: SINCE_6_12,
        /// A kfunc may return `void *`, or a pointer to a number.
        kfuncs_return_plain_pointers: SINCE_6_12,
        /// Tracepoints and perf events have the kfuncs of tracing programs.
        events_have_tracing_kfuncs: SINCE_6_12,
        sock_ops_have_cgroup_kfuncs: SINCE_6_18,
        limits_result_size: UNTIL_6_12,
        /// A work queue is checked like a timer, and not only for its offset.
        checks_work_queue_fields: SINCE_6_18,
        /// A tree's nodes can be removed, or walked from, through a reference of one's own.
        tree_nodes_may_be_owned: SINCE_6_18,
        /// Only a reference that is really held makes `bpf_refcount_acquire` succeed for certain.
        refcount_needs_reference: ONLY_6_12,
        /// A kfunc that needs RCU cannot be called outside it, and returns RCU pointers.
        enforces_rcu_protection: SINCE_6_18,
        casts_to_void: SINCE_6_18,

        // Wording.

        /// A helper that exists, but not for this program, is not called "unknown".
        explains_unusable_helpers: SINCE_6_12,
        /// A missing lock, timer or kptr is explained by why it was not recognised.
        explains_missing_fields: ONLY_6_1,
        /// Messages name a global function, and do not only number it.
        names_functions: SINCE_6_12,
        /// "Internal errors" are "bugs", and some of them are reworded as the program's fault.
        says_verifier_bug: SINCE_6_18,
    }
}
