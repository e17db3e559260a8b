// A program that Linux rejects: it uses a map's value without testing that the lookup found one.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 64);
	__type(key, __u32);
	__type(value, __u64);
} bytes SEC(".maps");

SEC("tc")
int count_bytes(struct __sk_buff *skb)
{
	__u32 interface = skb->ifindex;
	__u64 *total = bpf_map_lookup_elem(&bytes, &interface);

	*total += skb->len;
	return 0;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
