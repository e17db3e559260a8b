// Planted leaks, each on a line that ends in its bytes and blocks. With an argument, a double free too.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <malloc.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>

#define TRACED __attribute__((noipa))

static void *volatile sink;

TRACED void plain() {
    for (int i = 0; i < 3; i++) sink = malloc(100);  // leaks 300 3
    sink = calloc(7, 11);                            // leaks 77 1
    sink = strdup(sink ? "twelve bytes" : "");       // leaks 13 1
    sink = new int[50];                              // leaks 200 1
    sink = aligned_alloc(64, 640);                   // leaks 640 1
    void *aligned;
    if (posix_memalign(&aligned, 32, 33)) abort();  // leaks 33 1
}

TRACED void resized() {
    sink = malloc(10);
    sink = realloc(sink, 500000);  // leaks 500000 1
    sink = nullptr;
    sink = realloc(sink, 21);  // leaks 21 1
    sink = malloc(55);         // leaks 55 1
    if (realloc(sink, (size_t)1 << 60)) abort();
    sink = malloc(9);
    sink = realloc(sink, 0);
}

TRACED void tidy() {
    for (int i = 0; i < 1000; i++) {
        sink = malloc(i + 1);
        free(sink);
    }
}

TRACED void in_thread() {
    tidy();
    sink = malloc(4000);  // leaks 4000 1
}

TRACED void twice() {
    sink = malloc(24);  // allocated
    free(sink);         // first free
    free(sink);         // second free
    sink = nullptr;
}

int main(int argc, char **) {
    plain();
    resized();
    std::thread(in_thread).join();
    if (argc > 1) {
        twice();
        if (fork() == 0) _exit(!(sink = malloc(999)));
        wait(nullptr);
    }
    tidy();
    std::puts("done");
}
