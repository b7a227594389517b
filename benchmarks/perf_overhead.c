/* Workloads for perf_overhead.py. For each line of input, runs a slice and prints its seconds. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LENGTH = 1000, PASSES = 10000, ROUND_TRIPS = 100, BIRTHS = 20 };

static int there[2], back[2];

static void *compute(void *unused) {
    double x[LENGTH] = {0};
    for (int pass = 0; pass < PASSES; pass++) {
        for (int i = 0; i < LENGTH; i++)
            x[i] = x[i] * 0.3 + 1;
        __asm__ volatile("" : : "r"(x) : "memory");
    }
    return unused;
}

static void *echo(void *unused) {
    char byte;
    while (read(there[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1) {
    }
    return unused;
}

static void *nothing(void *unused) {
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void slice(const char *workload) {
    pthread_t thread;
    char byte = 0;
    if (!strcmp(workload, "compute")) {
        compute(NULL);
    } else if (!strcmp(workload, "threads")) {
        pthread_create(&thread, NULL, compute, NULL);
        compute(NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(workload, "switches")) {
        for (int i = 0; i < ROUND_TRIPS; i++)
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                abort();
    } else {
        for (int i = 0; i < BIRTHS; i++) {
            pthread_create(&thread, NULL, nothing, NULL);
            pthread_join(thread, NULL);
        }
    }
}

int main(int argc, char **argv) {
    pthread_t partner;
    if (argc != 2 || pipe(there) || pipe(back) || pthread_create(&partner, NULL, echo, NULL))
        return 2;
    while (getchar() != EOF) {
        double start = now();
        slice(argv[1]);
        printf("%.9f\n", now() - start);
        fflush(stdout);
    }
    return 0;
}
