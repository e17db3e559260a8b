//! The kernel functions that tracing programs may not attach to, may override, or may sleep in.

use super::is_listed;
use crate::target::{Feature, Kernel, Releases};

/// Functions that the trampoline itself calls.
const RECURSIVE: &[(&str, Releases)] = &[
    (
        "migrate_disable migrate_enable rcu_read_unlock_strict preempt_count_add preempt_count_sub",
        Releases::ALL,
    ),
    ("__rcu_read_lock __rcu_read_unlock", Releases::SINCE_6_12),
    ("___migrate_enable", Releases::SINCE_6_18),
];

const NORETURN: &str = "do_exit do_group_exit kthread_complete_and_exit kthread_exit make_task_dead \
                        __module_put_and_kthread_exit __kunit_abort kunit_try_catch_throw \
                        __x64_sys_exit __x64_sys_exit_group __ia32_sys_exit __ia32_sys_exit_group";

/// Functions that their subsystems offer to `fmod_ret`. The first may also sleep.
const OFFERED_SLEEPABLE: &str = "bpf_fentry_test1";
const OFFERED: &str =
    "bpf_modify_return_test bpf_modify_return_test2 bpf_modify_return_test_tp update_socket_protocol";

/// With error injection, the functions besides system calls whose results can be replaced. Those
/// of drivers and file systems are not listed.
const INJECTABLE_ATOMIC: &str = "__filemap_add_folio should_fail_alloc_page should_failslab";
const INJECTABLE: &str = "should_fail_bio bpf_modify_return_test";

pub fn would_recurse(name: &str, kernel: &Kernel) -> bool {
    RECURSIVE.iter().any(|&(names, releases)| releases.contains(kernel.release()) && is_listed(names, name))
}

pub fn never_returns(name: &str) -> bool {
    is_listed(NORETURN, name)
}

pub fn may_sleep_in(name: &str, kernel: &Kernel) -> bool {
    let is_syscall = name.starts_with("__x64_sys_") || name.starts_with("__ia32_sys_");
    (kernel.program_rules().has_modifiable_sets && name == OFFERED_SLEEPABLE)
        || ((is_syscall || is_listed(INJECTABLE, name)) && kernel.has(Feature::ErrorInjection))
}

pub fn is_modifiable(name: &str, kernel: &Kernel) -> bool {
    name.starts_with("security_")
        || may_sleep_in(name, kernel)
        || (kernel.program_rules().has_modifiable_sets && is_listed(OFFERED, name))
        || (is_listed(INJECTABLE_ATOMIC, name) && kernel.has(Feature::ErrorInjection))
}
