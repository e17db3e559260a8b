// The benchmark's programs, which do nothing.
#define SEC(name) __attribute__((section(name), used))

SEC("fentry") int dedicated(void *ctx) { return 0; }
SEC("fentry.multi") int entry(void *ctx) { return 0; }
SEC("fexit.multi") int leave(void *ctx) { return 0; }

char LICENSE[] SEC("license") = "Dual MIT/GPL";
