// Built with -fsanitize=shadow-call-stack. glibc neither sets x18 up nor preserves it, so this does both.
#include <stdlib.h>

#define FUNCTION __attribute__((noinline))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define GET_X18(value) __asm__ volatile("mov %0, x18" : "=r"(value) : : "memory")
#define SET_X18(value) __asm__ volatile("mov x18, %0" : : "r"(value) : "memory")

FUNCTION void probe(void **frames, long count) { __asm__ volatile("" : : "r"(frames), "r"(count) : "memory"); }

// Saves x18 around `backtrace`, and says where: libgcc crashes on the callers' rules for x18 otherwise.
int saving_backtrace(void **frames, int room);
__asm__(".text\n.p2align 2\nsaving_backtrace: .cfi_startproc\n"
        "stp x18, x30, [sp, -16]!\n.cfi_def_cfa_offset 16\n.cfi_offset x18, -16\n.cfi_offset x30, -8\n"
        "bl backtrace\nldp x18, x30, [sp], 16\nret\n.cfi_endproc");

FUNCTION void check(void) {
    void *frames[256];
    probe(frames + 1, saving_backtrace(frames, 256) - 1);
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
