// Programs that fill maps and ring buffers, with counts and with stack traces.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

// The two processors have the first argument and the result at different places among the registers.
const volatile __u32 on_aarch64 = 0;

struct { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 4096); __type(key, __u64); __type(value, __u64); } calls SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_PERCPU_ARRAY); __uint(max_entries, 1); __type(key, __u32); __type(value, __u64); } returns SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_STACK_TRACE); __uint(max_entries, 1); __uint(key_size, 4); __uint(value_size, 128); } stacks SEC(".maps");
struct { __uint(type, BPF_MAP_TYPE_RINGBUF); __uint(max_entries, 4096); } events SEC(".maps");

__u64 arguments, results;

SEC("fentry.multi")
int count_calls(void *ctx) {
    __u64 function = bpf_get_func_ip(ctx), zero = 0;
    bpf_map_update_elem(&calls, &function, &zero, BPF_NOEXIST);
    __u64 *count = bpf_map_lookup_elem(&calls, &function);
    if (count) __sync_fetch_and_add(count, 1);
    return 0;
}

SEC("fexit.multi")
int count_returns(void *ctx) {
    __u32 key = 0;
    __u64 *count = bpf_map_lookup_elem(&returns, &key);
    if (count) ++*count;
    return 0;
}

SEC("uprobe/libshop.so:library_scale")
int probe_entry(__u64 *registers) {
    __u64 x86 = registers[14], arm = registers[0];
    asm volatile("" : "+r"(x86), "+r"(arm));
    arguments += (__u32)(on_aarch64 ? arm : x86);
    return 0;
}

SEC("uretprobe.multi/libshop.so:library_sc*")
int probe_return(__u64 *registers) {
    __u64 x86 = registers[10], arm = registers[0];
    asm volatile("" : "+r"(x86), "+r"(arm));
    results += (__u32)(on_aarch64 ? arm : x86);
    return 0;
}

// The map has one bucket, so each later stack collides with the first.
SEC("fentry/order_place")
int stack_ids(void *ctx) {
    bpf_printk("%ld %ld", bpf_get_stackid(ctx, &stacks, BPF_F_USER_STACK), bpf_get_stackid(ctx, &stacks, 1 << 20));
    return 0;
}

SEC("fexit/checkout")
int stack_record(void *ctx) {
    __u64 frames[3];
    if (bpf_get_stack(ctx, frames, sizeof frames, BPF_F_USER_STACK) == sizeof frames) bpf_ringbuf_output(&events, frames, sizeof frames, 0);
    return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
