// Stacks of many kinds. At each `check`, `probe` is called with glibc's own trace of the same stack.
// Functions named `traced_*` get exit hooks, and the others are gaps in the shadow stack.
#include <alloca.h>
#include <csetjmp>
#include <csignal>
#include <cstdlib>
#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>

#define FUNCTION extern "C" __attribute__((noipa))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")
#define RESERVE(bytes) __asm__ volatile("" : : "r"(alloca(bytes)) : "memory")

FUNCTION void probe(void **, long) { KEEP_FRAME(); }

FUNCTION void check() {
    void *frames[2048];
    probe(frames, backtrace(frames, 2048));
    KEEP_FRAME();
}

FUNCTION void traced_call(void (*next)()) { next(); KEEP_FRAME(); }
FUNCTION void traced_tail(void (*next)()) { traced_call(next); }
FUNCTION void traced_tail_to_gap() { check(); }

FUNCTION void traced_deep(long depth) {
    depth ? traced_deep(depth - 1) : check();
    if (depth % 100 == 0) check();
    KEEP_FRAME();
}

// Its frame has a size that only the frame pointer knows, and leaves old stack contents in place.
FUNCTION void gap(long depth, void (*next)()) {
    RESERVE(512 + 64 * depth);
    depth ? gap(depth - 1, next) : traced_call(next);
    KEEP_FRAME();
}

FUNCTION long traced_recursion(long) { traced_deep(300); return 0; }

FUNCTION long traced_gaps(long) {
    for (long depth : (long[]){0, 3, 30}) gap(depth, [] { check(); check(); traced_tail(check); traced_tail_to_gap(); KEEP_FRAME(); });
    int values[] = {2, 1};
    qsort(values, 2, sizeof(int), [](const void *, const void *) { traced_call(check); return 0; });
    return 0;
}

// Each takes a random way down, so that frames at the same place of the stack have other callers and other sizes.
static unsigned long seed;
FUNCTION void wander(long depth);
FUNCTION void left(long depth) { wander(depth); KEEP_FRAME(); }
FUNCTION void right(long depth) { wander(depth); KEEP_FRAME(); }

FUNCTION void padded(long depth, long room, long rest) {
    RESERVE(16 + 256 * room);
    rest ? padded(depth, rest - 1, 0) : wander(depth);
    KEEP_FRAME();
}

FUNCTION void wander(long depth) {
    long choice = (seed = seed * 6364136223846793005 + 1442695040888963407) >> 61;
    if (!depth) check();
    else if (choice < 3) padded(depth - 1, choice, 3 - choice);
    else (choice % 2 ? left : right)(depth - 1);
    KEEP_FRAME();
}

// It checks at each depth, down and up again, on a stack that is longer than a trail.
FUNCTION void stairs(long depth) {
    check();
    if (depth) stairs(depth - 1);
    check();
    KEEP_FRAME();
}

// `inner` stays in its place while `middle` moves down, and leaves its last return address behind in its caller's room.
// Only the frame pointer that `inner` has saved shows that.
FUNCTION void inner(long room) { RESERVE(room); check(); KEEP_FRAME(); }
FUNCTION void middle(long room) { RESERVE(room); inner(16); KEEP_FRAME(); }
FUNCTION void narrow(long room) { RESERVE(room); middle(1024 - room); KEEP_FRAME(); }
FUNCTION void wide(long room) { RESERVE(room); middle(1024 - room); KEEP_FRAME(); }
FUNCTION void call_with(void (*next)(long), long room) { next(room); KEEP_FRAME(); }

FUNCTION long wandering(long) {
    for (volatile int round = 0; round < 6; round = round + 1) call_with(round % 2 ? wide : narrow, round % 2 ? 512 : 16);
    for (int round = 0; round < 3000; round++) wander(2 + round / 1000);
    stairs(399);
    return 0;
}

FUNCTION long traced_threads(long) {
    pthread_t ids[3];
    for (auto &id : ids) pthread_create(&id, nullptr, [](void *) -> void * { traced_deep(5); return nullptr; }, nullptr);
    for (auto &id : ids) pthread_join(id, nullptr);
    return 0;
}

FUNCTION void traced_handler(int) { traced_call(check); check(); KEEP_FRAME(); }

FUNCTION long traced_signals(long) {
    static char low[1 << 18];
    char high[1 << 18];
    struct sigaction action = {};
    action.sa_handler = traced_handler;
    action.sa_flags = SA_ONSTACK;
    sigaction(SIGUSR1, &action, nullptr);
    for (stack_t stack : (stack_t[]){{high, 0, sizeof high}, {low, 0, sizeof low}, {nullptr, SS_DISABLE, 0}}) {
        sigaltstack(&stack, nullptr);
        traced_call([] { raise(SIGUSR1); check(); KEEP_FRAME(); });
    }
    return 0;
}

static jmp_buf target;

// Afterwards the stack goes deeper than the abandoned calls, whose return addresses are still there.
FUNCTION long traced_longjmp(long) {
    for (volatile int round = 0; round < 3; round = round + 1) {
        if (!setjmp(target)) gap(1, [] { traced_tail([] { longjmp(target, 1); }); });
        round ? gap(20, check) : check();
    }
    return 0;
}

FUNCTION long traced_exceptions(long) {
    struct Checks { ~Checks() { check(); } };
    for (int round = 0; round < 3; round++) {
        try {
            gap(1, [] { Checks on_the_way; traced_tail([] { throw 1; }); });
        } catch (int) {
            round ? gap(20, check) : check();
        }
    }
    return 0;
}
