// Programs that read the typed arguments of programs/shop.c.
#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_tracing.h>

// Only the fields that are read, and not where the program has them: CO-RE finds those in its DWARF.
struct customer { const char *name; long id; } __attribute__((preserve_access_index));
struct order { struct customer *customer; int quantity; } __attribute__((preserve_access_index));
struct label { long words[4]; };

const volatile int refused_user = 13;

SEC("fentry.multi/order_place,order_refund")
int BPF_PROG(orders, struct order *order, int price) {
    char name[8] = {};
    bpf_probe_read_user_str(name, sizeof name, order->customer->name);
    bpf_printk("%d x %d for %ld '%s'", order->quantity, price, order->customer->id, name);
    return 0;
}

SEC("fexit.multi")
int BPF_PROG(results, void *first, int price, int result) {
    bpf_printk("%d -> %d, cookie %lu", price, result, bpf_get_attach_cookie(ctx));
    return 0;
}

SEC("fexit_multi/order_*")
int untyped(void *ctx) {
    __u64 count = bpf_get_func_arg_cnt(ctx), last, result, beyond;
    bpf_get_func_arg(ctx, count - 1, &last);
    bpf_get_func_ret(ctx, &result);
    bpf_printk("%lu arguments, last %lu, result %d, beyond %ld", count, last, result, bpf_get_func_arg(ctx, count, &beyond));
    return 0;
}

SEC("fmod_ret/allowed")
int BPF_PROG(refuse, int user) { return user == refused_user ? -1 : 0; }

SEC("fexit/ship")
int shipped(__u64 *ctx) {
    struct label *label = (void *)ctx[3];
    bpf_printk("%lx %lx %ld %ld, %ld %ld %d -> %ld", ctx[0], ctx[1], ctx[2], label->words[3], ctx[4], ctx[8], (short)ctx[9], ctx[10]);
    return 0;
}

SEC("fentry/order_count")
int rejected(__u64 *ctx) { return *(int *)ctx[0]; }

char LICENSE[] SEC("license") = "Dual MIT/GPL";
