// A program whose verdict and result depend on the number of CPUs.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>

__u32 runs[4];

SEC("xdp")
int count_by_cpu(struct xdp_md *ctx)
{
	__u32 cpu = bpf_get_smp_processor_id();

	runs[cpu]++;
	return cpu;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
