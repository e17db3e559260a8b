// Things that a traced program must still be able to do. The argument chooses one; each prints what it computed.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))
#define KEEP_FRAME() __asm__ volatile("" ::: "memory")

TRACED long leaf(long x) { return x * 3 + 1; }

TRACED void *worker(void *start) {
    long sum = 0;
    for (long i = 0; i < 2000; i++) sum += leaf((long)start + i);
    if ((long)start % 2) pthread_exit((void *)sum);
    return (void *)sum;
}

TRACED void threads(void) {
    for (int round = 0; round < 5; round++) {
        pthread_t ids[4];
        for (long i = 0; i < 4; i++) pthread_create(&ids[i], NULL, worker, (void *)i);
        for (int i = 0; i < 4; i++) {
            void *sum;
            pthread_join(ids[i], &sum);
            printf("%ld\n", (long)sum);
        }
    }
}

TRACED long descend(long depth) {
    long below = depth ? descend(depth - 1) : 0;
    KEEP_FRAME();
    return below + depth;
}

TRACED void recursion(void) { printf("%ld\n", descend(100000)); }

static volatile long handled;
static sigjmp_buf out_of_handler;

TRACED void on_signal(int signal) { handled += leaf(signal); }
TRACED void interrupted(void) { raise(SIGUSR1); KEEP_FRAME(); }

// The handler's stack is above the interrupted code's, and then below it.
TRACED void signals(void) {
    static char low[1 << 17];
    char high[1 << 17];
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    stack_t stacks[] = {{.ss_sp = high, .ss_size = sizeof high}, {.ss_sp = low, .ss_size = sizeof low}, {.ss_flags = SS_DISABLE}};
    for (int i = 0; i < 3; i++) {
        sigaltstack(&stacks[i], NULL);
        for (int n = 0; n < 10; n++) interrupted();
    }
    printf("%ld\n", handled);
}

// A timer's signals land anywhere, the trampoline included, and every other one jumps out.
TRACED void on_timer(int signal) {
    if (leaf(signal) != SIGALRM * 3 + 1) abort();
    if (++handled % 2) siglongjmp(out_of_handler, 1);
}

TRACED long afterwards(long x) { return leaf(x) + 1; }

TRACED void timer(void) {
    signal(SIGALRM, on_timer);
    if (!sigsetjmp(out_of_handler, 1)) setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    while (handled < 100)
        if (descend(5) != 15) abort();
    signal(SIGALRM, SIG_IGN);
    printf("%ld\n", afterwards(1));
}

TRACED pid_t split(void) { pid_t pid = fork(); KEEP_FRAME(); return pid; }

TRACED void forks(void) {
    for (int i = 0; i < 3; i++) {
        int status;
        if (!split()) _exit(leaf(i));
        wait(&status);
        printf("%d\n", WEXITSTATUS(status));
    }
    if (!vfork()) _exit(0);
    printf("%ld\n", leaf(9));
}

// The new program prints its descriptors and its environment, in which the tracer must leave nothing.
TRACED void replace(void) {
    printf("%ld\n", leaf(1));
    fflush(stdout);
    execl("/bin/sh", "sh", "-c", "ls /proc/$$/fd; echo \"[$LD_PRELOAD$BPFV_TRACE_AGENT]\"; exit 7", NULL);
}

static jmp_buf target;

TRACED void jump_from(int depth) {
    if (depth < 0) return;
    if (!depth) longjmp(target, 1);
    jump_from(depth - 1);
    KEEP_FRAME();
}

TRACED void jumps(void) {
    volatile long sum = 0;
    for (volatile int i = 0; i < 5000; i++) {
        if (!setjmp(target)) jump_from(i % 4);
        sum += leaf(i);
    }
    printf("%ld\n", sum);
}

static ucontext_t scheduler, tasks[2];

TRACED void yield(int task) { swapcontext(&tasks[task], &scheduler); KEEP_FRAME(); }

TRACED void task(int self) {
    for (int i = 0; i < 3; i++) {
        printf("%d:%ld\n", self, leaf(i));
        yield(self);
    }
}

TRACED void coroutines(void) {
    for (int i = 0; i < 2; i++) {
        getcontext(&tasks[i]);
        tasks[i].uc_stack = (stack_t){.ss_sp = malloc(1 << 18), .ss_size = 1 << 18};
        tasks[i].uc_link = &scheduler;
        makecontext(&tasks[i], (void (*)(void))task, 1, i);
    }
    for (int i = 0; i < 8; i++) swapcontext(&scheduler, &tasks[i % 2]);
}

TRACED long pong(long left, long sum);
TRACED long ping(long left, long sum) { return left ? pong(left - 1, sum + 1) : sum; }
TRACED long pong(long left, long sum) { return left ? ping(left - 1, sum + 2) : sum; }
TRACED void tail_calls(void) { printf("%ld %ld\n", ping(3, 0), ping(20000, 0)); }

struct pair { double a; long b; };
struct wide { long v[5]; };
typedef float four __attribute__((vector_size(16)));

TRACED double floats(double a, float b, double c, double d, double e, double f, double g, double h, double i) { return a + b * c - d + e * f - g + h * i; }
TRACED long double longest(long double a, int b) { return a / b; }
TRACED long many(long a, long b, long c, long d, long e, long f, long g, long h, long i, long j) { return a + 2 * b + 3 * c + d + e + f + 7 * g + 8 * h + 9 * i + 10 * j; }
TRACED struct pair pairs(struct pair x, struct pair y) { return (struct pair){x.a + y.a, x.b - y.b}; }
TRACED struct wide wides(struct wide x, int n) { x.v[n] += x.v[0]; return x; }
TRACED four vectors(four a, four b) { return a * b + a; }
TRACED int failing(void) { int before = errno; errno = EDOM; return before; }

TRACED double variadic(int count, ...) {
    va_list list;
    double sum = 0;
    va_start(list, count);
    while (count--) {
        sum += va_arg(list, double);
        sum *= va_arg(list, int);
    }
    va_end(list);
    return sum;
}

TRACED void arguments(void) {
    struct pair pair = pairs((struct pair){1.5, 7}, (struct pair){2.25, 3});
    four vector = vectors((four){1, 2, 3, 4}, (four){5, 6, 7, 8});
    printf("%g %Lg %ld\n", floats(1, 2, 3, 4, 5, 6, 7, 8, 9), longest(10, 4), many(1, 2, 3, 4, 5, 6, 7, 8, 9, 10));
    printf("%g %ld %ld %g %g\n", pair.a, pair.b, wides((struct wide){{1, 2, 3, 4, 5}}, 4).v[4], vector[0], vector[3]);
    printf("%g\n", variadic(9, 1., 1, 2., 2, 3., 3, 4., 1, 5., 2, 6., 3, 7., 1, 8., 2, 9., 3));
    errno = ERANGE;
    int before = failing();
    printf("%d %d\n", before, errno);
}

TRACED void crash(void) {
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    usleep(20000);
    *(volatile long *)leaf(1) = 1;
}

TRACED void killed(void) { leaf(1); raise(SIGKILL); }

TRACED void waiting(void) {
    printf("%ld\n", leaf(1));
    fflush(stdout);
    sleep(60);
}

TRACED void nap(void) { usleep(30000); KEEP_FRAME(); }
TRACED void naps(void) { nap(); nap(); KEEP_FRAME(); }

int main(int argc, char **argv) {
#define CASE(name) if (argc > 1 && !strcmp(argv[1], #name)) name();
    CASE(threads) CASE(recursion) CASE(signals) CASE(timer) CASE(forks) CASE(replace) CASE(jumps) CASE(coroutines)
    CASE(tail_calls) CASE(arguments) CASE(crash) CASE(killed) CASE(waiting) CASE(naps)
    puts("done");
    return 0;
}
