// Programs that call no helper once they are compiled, so that the trampoline can take its shortcut.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, __u64); } returns SEC(".maps");

__u64 calls, prices, results;

SEC("fentry.multi")
int count_calls(void *ctx) {
    __sync_fetch_and_add(&calls, 1);
    return 0;
}

SEC("fexit.multi")
int count_returns(void *ctx) {
    __u32 key = 0;
    __u64 *count = bpf_map_lookup_elem(&returns, &key);
    if (count) ++*count;
    return 0;
}

SEC("fentry.multi")
int sum_prices(__u64 *ctx) {
    prices += ctx[1];
    return 0;
}

SEC("fexit.multi")
int sum_results(__u64 *ctx) {
    results += ctx[1] * 1000000 + (int)ctx[2];
    return 0;
}

// These slots are not the general registers of the same numbers.
SEC("fexit/ship")
int after_floats(__u64 *ctx) {
    results = ctx[4] * 1000 + ctx[2];
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
