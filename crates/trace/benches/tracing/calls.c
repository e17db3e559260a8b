// Prints the nanoseconds that a call takes on average and in its fastest round, for a tracer that has to start the program itself.
#include <stdio.h>
#include <time.h>

#define ROUNDS 200
#define CALLS 10000

__attribute__((noipa)) long leaf(long x) { return x + 1; }

int main(void) {
    double sum = 0, best = 1e9;
    for (int round = 0; round < ROUNDS; round++) {
        struct timespec start, end;
        long calls = 0;
        clock_gettime(CLOCK_MONOTONIC, &start);
        for (int i = 0; i < CALLS; i++) calls = leaf(calls);
        clock_gettime(CLOCK_MONOTONIC, &end);
        double each = ((end.tv_sec - start.tv_sec) * 1e9 + end.tv_nsec - start.tv_nsec) / calls;
        sum += each;
        best = each < best ? each : best;
    }
    printf("%f %f\n", sum / ROUNDS, best);
}
