/* Workloads for perf_overhead.py. Each prints the seconds that it took. */
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { LENGTH = 1000, PASSES = 500000, SWITCHES = 5000, BIRTHS = 1000 };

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

int main(int argc, char **argv) {
    if (argc != 2 || pipe(there) || pipe(back))
        return 2;
    pthread_t thread;
    char byte = 0;
    double start = now();
    if (!strcmp(argv[1], "compute")) {
        compute(NULL);
    } else if (!strcmp(argv[1], "threads")) {
        pthread_create(&thread, NULL, compute, NULL);
        compute(NULL);
        pthread_join(thread, NULL);
    } else if (!strcmp(argv[1], "switches")) {
        pthread_create(&thread, NULL, echo, NULL);
        for (int i = 0; i < SWITCHES; i++)
            if (write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1)
                return 1;
    } else {
        for (int i = 0; i < BIRTHS; i++) {
            pthread_create(&thread, NULL, nothing, NULL);
            pthread_join(thread, NULL);
        }
    }
    printf("%.9f\n", now() - start);
    return 0;
}
