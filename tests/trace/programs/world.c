// What a program can learn about how it was started, and ways to get out of the tracer's sight.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define TRACED __attribute__((noipa))

TRACED long leaf(long x) { return x * 3 + 1; }

TRACED void describe(void) {
    int first_errno = errno;
    size_t heap = mallinfo2().uordblks;
    printf("errno %d, heap %zu, dlerror %d\n", first_errno, heap, dlerror() != NULL);
    sigset_t mask;
    sigprocmask(SIG_BLOCK, NULL, &mask);
    for (int signal = 1; signal <= SIGRTMAX; signal++) {
        struct sigaction action;
        if (!sigaction(signal, NULL, &action) && action.sa_handler != SIG_DFL) printf("ignores %d\n", signal);
        if (sigismember(&mask, signal) == 1) printf("blocks %d\n", signal);
    }
    for (int descriptor = 0; descriptor < 64; descriptor++)
        if (fcntl(descriptor, F_GETFD) >= 0) printf("has %d\n", descriptor);
    for (int resource = 0; resource < RLIM_NLIMITS; resource++) {
        struct rlimit limit;
        getrlimit(resource, &limit);
        printf("limit %lx %lx\n", limit.rlim_cur, limit.rlim_max);
    }
    char **variable = environ;
    while (*variable) puts(*variable++);
    for (Elf64_auxv_t *entry = (void *)(variable + 1); entry->a_type; entry++)
        if (entry->a_type == AT_PAGESZ) printf("page %lu\n", entry->a_un.a_val);
}

// Real-time signals queue, so that none hides another. The second, which bpfv passes on last, ends the count.
TRACED void count_signals(void) {
    sigset_t set;
    sigemptyset(&set), sigaddset(&set, SIGRTMIN + 2), sigaddset(&set, SIGRTMIN + 3);
    sigprocmask(SIG_BLOCK, &set, NULL);
    puts("ready"), fflush(stdout);
    int count = 0;
    while (sigwaitinfo(&set, NULL) != SIGRTMIN + 3) count++;
    printf("%d\n", count);
}

TRACED void take_memory(void) {
    printf("%d\n", mmap(NULL, 800 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED);
}

// Leaves as many KiB of the address space as LEFT says.
TRACED void take_nearly_all(void) {
    size_t left = (size_t)atoi(getenv("LEFT")) << 10;
    puts("taking");
    void *kept = mmap(NULL, left, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    for (size_t size = 1 << 30; size >= 4096; size /= 2)
        mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    munmap(kept, left);
}

TRACED void *worker(void *argument) { return (void *)leaf((long)argument); }

TRACED void threads(void) {
    pthread_t ids[3];
    for (long i = 0; i < 3; i++) pthread_create(&ids[i], NULL, worker, (void *)i);
    for (int i = 0; i < 3; i++) pthread_join(ids[i], NULL);
}

static void *volatile sink;
TRACED void lose(void) { for (int i = 0; i < 9; i++) sink = malloc(100); }

TRACED void replace(void) { execlp("true", "true", NULL); }
TRACED void fail_to_replace(void) { execlp("no-such-program", "no-such-program", NULL), execl("/", "/", NULL); }
TRACED void start_child(void) { printf("%d\n", system("exit 3")); }
TRACED void fork_and_wait(void) { fork() ? (void)wait(NULL) : _exit(0); }
TRACED void load_library(void) { printf("%d\n", dlopen("libresolv.so.2", RTLD_NOW) != NULL); }

// The daemon lives until its standard input ends.
TRACED void leave_daemon(void) {
    if (fork()) return;
    close(1), close(2), setsid();
    _exit(getchar());
}

int main(int argc, char **argv) {
#define CASE(name) if (argc > 1 && !strcmp(argv[1], #name)) name();
    CASE(describe) CASE(count_signals) CASE(take_memory) CASE(take_nearly_all) CASE(threads) CASE(lose)
    CASE(replace) CASE(fail_to_replace) CASE(start_child) CASE(fork_and_wait) CASE(load_library) CASE(leave_daemon)
    return leaf(argc) < 0;
}
