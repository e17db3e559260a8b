//! The members whose pointers stay valid for as long as the object that holds them.

use crate::target::{Release, Releases};

/// What the kernel promises of a pointer that is loaded from a trusted object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Promise {
    Trusted,
    TrustedOrNull,
    /// It is valid until the end of the RCU read-side section.
    Rcu,
    RcuOrNull,
}

/// The struct, its member, the type that the member points to, the promise, and who makes it.
/// The rows of one struct stand together.
const PROMISES: &[(&str, &str, &str, Promise, Releases)] = &[
    ("task_struct", "cpus_ptr", "cpumask", Promise::Rcu, Releases::SINCE_6_12),
    ("task_struct", "cgroups", "css_set", Promise::Rcu, Releases::SINCE_6_12),
    ("task_struct", "real_parent", "task_struct", Promise::Rcu, Releases::SINCE_6_12),
    ("task_struct", "group_leader", "task_struct", Promise::Rcu, Releases::SINCE_6_12),
    ("cgroup", "kn", "kernfs_node", Promise::Rcu, Releases::SINCE_6_12),
    ("css_set", "dfl_cgrp", "cgroup", Promise::Rcu, Releases::SINCE_6_12),
    ("cgroup_subsys_state", "cgroup", "cgroup", Promise::Rcu, Releases::SINCE_6_18),
    ("mm_struct", "exe_file", "file", Promise::RcuOrNull, Releases::SINCE_6_12),
    ("sk_buff", "sk", "sock", Promise::RcuOrNull, Releases::SINCE_6_12),
    ("request_sock", "sk", "sock", Promise::RcuOrNull, Releases::SINCE_6_12),
    ("bpf_iter_meta", "seq", "seq_file", Promise::Trusted, Releases::SINCE_6_12),
    ("bpf_iter__task", "meta", "bpf_iter_meta", Promise::Trusted, Releases::SINCE_6_12),
    ("bpf_iter__task", "task", "task_struct", Promise::Trusted, Releases::SINCE_6_12),
    ("linux_binprm", "file", "file", Promise::Trusted, Releases::SINCE_6_12),
    ("file", "f_inode", "inode", Promise::Trusted, Releases::SINCE_6_12),
    ("scx_init_task_args", "cgroup", "cgroup", Promise::Trusted, Releases::ONLY_6_12),
    ("scx_cpu_release_args", "task", "task_struct", Promise::Trusted, Releases::ONLY_6_12),
    ("scx_sub_attach_args", "ops", "sched_ext_ops", Promise::Trusted, Releases::ONLY_6_12),
    ("scx_sub_detach_args", "ops", "sched_ext_ops", Promise::Trusted, Releases::ONLY_6_12),
    ("dentry", "d_inode", "inode", Promise::TrustedOrNull, Releases::SINCE_6_12),
    ("socket", "sk", "sock", Promise::TrustedOrNull, Releases::SINCE_6_12),
];

/// The promise about a member, at any depth, of the struct `owner`.
/// `names` gives those of the member and of its target.
pub fn promise<'a>(
    owner: &str,
    names: impl FnOnce() -> (&'a str, &'a str),
    release: Release,
) -> Option<Promise> {
    let rows = &PROMISES[PROMISES.iter().position(|row| row.0 == owner)?..];
    let (member, pointee) = names();
    let row = rows.iter().take_while(|row| row.0 == owner).find(|row| (row.1, row.2) == (member, pointee))?;
    row.4.contains(release).then_some(row.3)
}

/// Whether objects of this kernel struct are freed only after an RCU grace period.
pub fn is_rcu_protected(name: &str) -> bool {
    matches!(name, "task_struct" | "cgroup" | "bpf_cpumask" | "bpf_crypto_ctx" | "prog_test_ref_kfunc")
}
