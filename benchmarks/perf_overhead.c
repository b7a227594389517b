/* Workloads for perf_overhead.py: perf_overhead WORKLOAD UNITS.
 *
 * For each byte of input, it does UNITS of the workload and prints the seconds taken. Threads are
 * pinned and the arithmetic stays in registers, so that two copies differ by neither their cores
 * nor their addresses. */
#define _GNU_SOURCE
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { STEPS_PER_UNIT = 20000 };

static int there[2], back[2];
static int units, both_compute;
static volatile double seed = 1;

static void compute(void) {
    double x = seed;
    for (long step = 0; step < (long)units * STEPS_PER_UNIT; step++)
        x = x * 0.3 + 1;
    volatile double result = x;
    (void)result;
}

static void *partner(void *unused) {
    char byte;
    while (read(there[0], &byte, 1) == 1) {
        if (both_compute)
            compute();
        if (write(back[1], &byte, 1) != 1)
            abort();
    }
    return unused;
}

static void round_trip(void) {
    char byte = 0;
    if (write(there[1], &byte, 1) != 1)
        abort();
    if (both_compute)
        compute();
    if (read(back[0], &byte, 1) != 1)
        abort();
}

static void *nothing(void *unused) {
    return unused;
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

/* Puts this thread on the last CPU that it may use, and those of `elsewhere` on the first. */
static int pin(pthread_attr_t *elsewhere) {
    cpu_set_t allowed, first, last;
    if (sched_getaffinity(0, sizeof allowed, &allowed))
        return -1;
    CPU_ZERO(&first);
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++) {
        if (!CPU_ISSET(cpu, &allowed))
            continue;
        if (!CPU_COUNT(&first))
            CPU_SET(cpu, &first);
        CPU_ZERO(&last);
        CPU_SET(cpu, &last);
    }
    return pthread_attr_init(elsewhere) ||
           pthread_attr_setaffinity_np(elsewhere, sizeof first, &first) ||
           sched_setaffinity(0, sizeof last, &last);
}

static void slice(const char *workload) {
    pthread_t thread;
    if (!strcmp(workload, "compute")) {
        compute();
    } else if (both_compute) {
        round_trip();
    } else if (!strcmp(workload, "switches")) {
        for (int i = 0; i < units; i++)
            round_trip();
    } else {
        for (int i = 0; i < units; i++)
            if (pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL))
                abort();
    }
}

int main(int argc, char **argv) {
    pthread_t thread;
    pthread_attr_t elsewhere;
    if (argc != 3 || pin(&elsewhere) || pipe(there) || pipe(back))
        return 2;
    units = atoi(argv[2]);
    both_compute = !strcmp(argv[1], "threads");
    if (pthread_create(&thread, both_compute ? &elsewhere : NULL, partner, NULL))
        return 2;
    while (getchar() != EOF) {
        double start = now();
        slice(argv[1]);
        printf("%.9f\n", now() - start);
        fflush(stdout);
    }
    return 0;
}
