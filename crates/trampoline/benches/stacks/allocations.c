// The stack benchmarks' workloads: a chain of calls, and a program that builds and frees syntax trees.
#include <execinfo.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define FUNCTION __attribute__((noipa))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

FUNCTION void probe(void) { KEEP_FRAME(); }

// `count` probes at the end of 32 distinct functions; as many of glibc's traces of 32 frames if it is negative.
FUNCTION void traced_0(long count) {
    void *frames[32];
    for (long i = 0; i < labs(count); i++) count > 0 ? probe() : (void)backtrace(frames, 32);
}

#define LINK(name, next) FUNCTION void traced_##name(long count) { traced_##next(count); KEEP_FRAME(); }
#define FOUR(name, next) LINK(name##c, next) LINK(name##b, name##c) LINK(name##a, name##b) LINK(name, name##a)
FOUR(1, 0) FOUR(2, 1) FOUR(3, 2) FOUR(4, 3) FOUR(5, 4) FOUR(6, 5) FOUR(7, 6) FOUR(8, 7)
long chain(long count) { traced_8(count); return 0; }

struct node { struct node *left, *right; char *name; };

static unsigned long state;
static unsigned long next_random(void) { return (state = state * 6364136223846793005 + 1442695040888963407) >> 33; }

FUNCTION void *allocator_get(size_t size) { void *block = malloc(size); KEEP_FRAME(); return block; }
FUNCTION void allocator_put(void *block) { free(block); KEEP_FRAME(); }

FUNCTION struct node *traced_leaf(void) {
    struct node *node = allocator_get(sizeof *node);
    size_t length = 8 + next_random() % 56;
    *node = (struct node){.name = memset(allocator_get(length), 'x', length)};
    return node;
}

FUNCTION struct node *traced_expression(int depth);

FUNCTION struct node *traced_term(int depth) {
    struct node *node = depth ? traced_expression(depth - 1) : traced_leaf();
    KEEP_FRAME();
    return node;
}

FUNCTION struct node *traced_expression(int depth) {
    struct node *node = allocator_get(sizeof *node);
    *node = (struct node){.left = traced_term(depth)};
    node->right = next_random() % 4 ? traced_leaf() : traced_term(depth);
    return node;
}

FUNCTION long traced_release(struct node *node) {
    long blocks = node->name ? (allocator_put(node->name), 1) : traced_release(node->left) + traced_release(node->right);
    allocator_put(node);
    return blocks + 1;
}

// Returns the number of blocks, each of which is allocated and freed.
FUNCTION long traced_trees(long count) {
    long blocks = 0;
    state = 1;
    while (count--) blocks += traced_release(traced_expression(12));
    return blocks;
}

int main(int argc, char **argv) { printf("%ld\n", traced_trees(argc > 1 ? atol(argv[1]) : 1)); }
