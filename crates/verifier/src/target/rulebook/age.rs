//! Tells from a kernel's types which release its verifier is from, whatever its version says.

use bpfv_btf::Btf;

use super::witnesses::WITNESSES;
use super::witnesses::Witness::{self, *};
use crate::target::{Catalogue, Release, Target};

/// Where a verifier stands to those that are modelled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Age {
    /// It is older than the oldest, and no program gets a verdict.
    TooOld,
    /// It is one of them.
    Modelled,
    /// It has things that the newest lacks. It gets the newest rules, and may have more.
    TooNew,
}

const fn helper(name: &'static str) -> Witness {
    Value("bpf_func_id", name)
}

/// For each release, something that came with it, that every build has, and that no stable series takes.
#[rustfmt::skip]
pub(super) const MARKS: &[(u8, u8, Witness)] = &[
    (5, 10, helper("BPF_FUNC_redirect_peer")),
    (5, 11, helper("BPF_FUNC_sock_from_file")),
    (5, 12, helper("BPF_FUNC_check_mtu")),
    (5, 13, helper("BPF_FUNC_snprintf")),
    (5, 14, helper("BPF_FUNC_sys_close")),
    (5, 15, helper("BPF_FUNC_task_pt_regs")),
    (5, 16, helper("BPF_FUNC_kallsyms_lookup_name")),
    (5, 17, helper("BPF_FUNC_get_func_arg_cnt")),
    (5, 18, helper("BPF_FUNC_ima_file_hash")),
    (5, 19, helper("BPF_FUNC_dynptr_data")),
    (6, 0, helper("BPF_FUNC_tcp_raw_check_syncookie_ipv6")),
    (6, 1, helper("BPF_FUNC_user_ringbuf_drain")),
    (6, 2, helper("BPF_FUNC_cgrp_storage_delete")),
    (6, 3, Value("btf_field_type", "BPF_RB_ROOT")),
    (6, 4, Value("bpf_stack_slot_type", "STACK_ITER")),
    (6, 5, Function("bpf_dynptr_clone")),
    (6, 6, Value("bpf_attach_type", "BPF_TRACE_UPROBE_MULTI")),
    (6, 7, Value("bpf_attach_type", "BPF_CGROUP_UNIX_CONNECT")),
    (6, 8, Member("bpf_verifier_env", "test_reg_invariants")),
    (6, 9, Value("bpf_map_type", "BPF_MAP_TYPE_ARENA")),
    (6, 10, Value("bpf_attach_type", "BPF_TRACE_KPROBE_SESSION")),
    (6, 11, Function("bpf_iter_bits_new")),
    (6, 12, Member("bpf_subprog_info", "fastcall_stack_off")),
    (6, 13, Value("bpf_attach_type", "BPF_TRACE_UPROBE_SESSION")),
    (6, 14, Value("bpf_stack_slot_type", "STACK_IRQ_FLAG")),
    (6, 15, Member("bpf_insn_aux_data", "live_regs_before")),
    (6, 16, Function("bpf_rbtree_root")),
    (6, 17, Member("bpf_verifier_state", "equal_state")),
    (6, 18, Value("btf_field_type", "BPF_TASK_WORK")),
    (6, 19, Value("bpf_map_type", "BPF_MAP_TYPE_INSN_ARRAY")),
    (7, 0, Value("bpf_attach_type", "BPF_TRACE_FSESSION")),
    (7, 1, Value("bpf_stack_slot_type", "STACK_POISON")),
    (7, 2, Value("bpf_attach_type", "BPF_TRACE_FENTRY_MULTI")),
    (7, 3, Member("bpf_kfunc_desc", "proto")),
];

/// The age, the last release that the kernel has all marks up to, and the last that it has the mark of.
/// A vendor has taken some of what lies between those two.
pub(super) fn read(types: &Btf) -> (Age, Release, Release) {
    if is_newer(types) {
        return (Age::TooNew, Release::V7_3, Release::V7_3);
    }
    let seen = |mark: &&(u8, u8, Witness)| mark.2.is_seen_in(types);
    let release = |mark: &(u8, u8, Witness)| Release::known(mark.0, mark.1);
    match (MARKS.iter().take_while(seen).last().map(release), MARKS.iter().rfind(seen).map(release)) {
        (Some(whole), Some(partial)) => (Age::Modelled, whole, partial),
        _ => (Age::TooOld, Release::V5_10, Release::V5_10),
    }
}

/// A later kernel offers all that earlier ones did, but its verifier's own structs can have any shape. It shows itself
/// by offering more, or by having the newest verifier's mark without all that the newest verifier has.
fn is_newer(types: &Btf) -> bool {
    let marks = || MARKS.iter().map(|mark| mark.2);
    let is_lost = |witness: Witness| matches!(witness, Member(..)) && !witness.is_seen_in(types);
    let newest = Target::of(Release::V7_3);
    let of_newest = WITNESSES.iter().filter(|it| newest.has(it.0)).map(|it| it.1);
    let is_reshaped = marks().next_back().is_some_and(|mark| mark.is_seen_in(types))
        && marks().chain(of_newest).any(is_lost);
    (is_reshaped || Catalogue::is_outgrown_by(types))
        && marks().all(|mark| matches!(mark, Member(..)) || mark.is_seen_in(types))
}
