// Functions with typed arguments, for BPF programs to read.
#include <stdio.h>

#define TRACED __attribute__((noipa))

struct customer { long id; const char *name; };
struct order { char padding[20]; int quantity; struct customer *customer; };
struct extent { double weight; long volume; };
struct label { long words[4]; };

int library_scale(int x);

TRACED int order_place(struct order *order, int price) { return price + (order == (void *)16); }
TRACED int order_refund(struct order *order, int price, long reason) { return (order != 0) * (int)reason - price; }
TRACED int order_count(long shop, int price) { return (int)shop + price + 1000; }
TRACED int allowed(int user) { printf("checking %d\n", user); return 0; }

TRACED long ship(double rate, struct extent extent, struct label label, long a, long b, long c, long d, long e, short last) {
    return (long)(rate * extent.weight) + extent.volume + label.words[3] + a + b + c + d + e + last;
}

static inline __attribute__((always_inline)) int inlined(struct order *order) {
    return order_place(order, 5) + 1; // inlined line
}

TRACED int checkout(struct order *order) {
    return inlined(order) + 1; // checkout line
}

int main(void) {
    struct customer ada = {42, "Ada"};
    struct order order = {.quantity = 3, .customer = &ada}, dangling = {.quantity = 4, .customer = (void *)-4096L};
    printf("%d\n", checkout(&order));
    printf("%d\n", order_place(&dangling, 6));
    printf("%d\n", order_place((void *)16, 7));
    printf("%d\n", order_refund(&order, 8, 2));
    printf("%d\n", order_count(1, 9));
    printf("%d\n", allowed(1));
    printf("%d\n", allowed(13));
    printf("%ld\n", ship(2.0, (struct extent){1.5, 20}, (struct label){{1, 2, 3, 300}}, 1, 2, 3, 4, 5, -2));
    printf("%d\n", library_scale(2));
}
