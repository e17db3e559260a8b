// Built with -fsanitize=shadow-call-stack. glibc neither sets x18 up nor preserves it, so this does both.
#include <execinfo.h>
#include <stdlib.h>

#define FUNCTION __attribute__((noinline))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define GET_X18(value) __asm__ volatile("mov %0, x18" : "=r"(value) : : "memory")
#define SET_X18(value) __asm__ volatile("mov x18, %0" : : "r"(value) : "memory")

FUNCTION void probe(void **frames, long count) { __asm__ volatile("" : : "r"(frames), "r"(count) : "memory"); }

FUNCTION void check(void) {
    void *frames[256], *top;
    GET_X18(top);
    long count = backtrace(frames, 256);
    SET_X18(top);
    probe(frames, count);
    KEEP_FRAME();
}

FUNCTION void traced_deep(long depth);
FUNCTION void plain_deep(long depth) { depth ? traced_deep(depth - 1) : check(); KEEP_FRAME(); }
FUNCTION void traced_deep(long depth) { plain_deep(depth); KEEP_FRAME(); }

// Its caller is missing from the shadow call stack.
FUNCTION __attribute__((no_sanitize("shadow-call-stack"))) void foreign(void) { plain_deep(1); KEEP_FRAME(); }
FUNCTION void through_foreign(void) { foreign(); KEEP_FRAME(); }

__attribute__((no_sanitize("shadow-call-stack"))) long scene(long depth) {
    void **stack = calloc(1024, sizeof *stack), *before;
    GET_X18(before);
    SET_X18(stack + 1);
    depth ? plain_deep(depth) : through_foreign();
    SET_X18(before);
    free(stack);
    return 0;
}
