// Counts each traced function's calls, and prints those that take more than a threshold:
//
//     bpfv trace examples/latency.bpf.o -f 'db_*' -G slow_us=500 -- ./app
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

const volatile __u64 slow_us = 1000;

struct call {
    __u64 thread;
    __u64 function;
};

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 16384);
    __type(key, struct call);
    __type(value, __u64);
} began SEC(".maps");

struct {
    __uint(type, BPF_MAP_TYPE_HASH);
    __uint(max_entries, 16384);
    __type(key, __u64);
    __type(value, __u64);
} calls SEC(".maps");

SEC("fentry.multi")
int enter(void *ctx) {
    struct call call = {bpf_get_current_pid_tgid(), bpf_get_func_ip(ctx)};
    __u64 now = bpf_ktime_get_ns(), zero = 0;
    bpf_map_update_elem(&began, &call, &now, BPF_ANY);
    bpf_map_update_elem(&calls, &call.function, &zero, BPF_NOEXIST);
    __u64 *count = bpf_map_lookup_elem(&calls, &call.function);
    if (count) __sync_fetch_and_add(count, 1);
    return 0;
}

SEC("fexit.multi")
int leave(void *ctx) {
    struct call call = {bpf_get_current_pid_tgid(), bpf_get_func_ip(ctx)};
    __u64 *start = bpf_map_lookup_elem(&began, &call), result;
    if (!start) return 0;
    __u64 took_us = (bpf_ktime_get_ns() - *start) / 1000;
    bpf_map_delete_elem(&began, &call);
    bpf_get_func_ret(ctx, &result);
    if (took_us > slow_us) bpf_printk("%lx took %lu us and returned %ld", call.function, took_us, result);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
