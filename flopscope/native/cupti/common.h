/* What every part of the bridge uses. */
#ifndef FLOPSCOPE_CUPTI_COMMON_H
#define FLOPSCOPE_CUPTI_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

/* Some of a card's metrics: one bit for each, in the plan's order. */
typedef uint64_t metric_mask;
enum { MAX_METRICS = 64 };

struct reading {
    metric_mask metrics;
    uint64_t counts[MAX_METRICS];
};

/* What the profiler can be set up for. backends/gpu/chip_metrics.py gives each one's metrics. */
enum set {
    /* One pass of hardware counters. */
    FAST,
    /* Every pass, by replaying each kernel. */
    REPLAYED,
    /* One pass of patched code. */
    PATCHED,
    /* Several passes, one at a time. The first is quicker to go round: it has no tensor metric. */
    ROTATING,
    ROTATING_WITH_TENSOR,
    PM_SAMPLING,
    SET_COUNT
};

/* What a kernel's code holds, and what a metric counts. chip_metrics.py has the same numbers. */
enum kind {
    /* Floating-point instructions outside the tensor cores, which only patched code counts. */
    ARITHMETIC = 1 << 0,
    MMA_FP16 = 1 << 1,
    MMA_BF16 = 1 << 2,
    MMA_TF32 = 1 << 3,
    MMA_FP64 = 1 << 4,
    MMA_FP8 = 1 << 5,
    WARPGROUP_MMA = 1 << 6,
    /* Metrics only: bytes and the load on the pipes, and those that show any tensor work. */
    TRAFFIC = 1 << 7,
    TENSOR_SIGN = 1 << 8,
    /* Kernels only. Half-precision instructions that do more than load a constant or convert. */
    HALF_ARITHMETIC = 1 << 9,
    /* A loop of it reads what others may write, as one does that waits for them. */
    MAY_WAIT = 1 << 10,
    /* It is known to wait for another card. */
    COMMUNICATES = 1 << 11,
    /* Its code was not seen, or not understood, so it is taken to hold anything. */
    UNREAD = 1 << 12,
    /* It may launch other kernels, whose work only the hardware's counters are sure to see. */
    LAUNCHES = 1 << 13,
    /* That loop also tests what it read, so a launch may wait though earlier ones did not. */
    POLLS = 1 << 14,
    /* The same, where the writer may be the host or another card. */
    POLLS_HOST = 1 << 15,

    TENSOR = MMA_FP16 | MMA_BF16 | MMA_TF32 | MMA_FP64 | MMA_FP8 | WARPGROUP_MMA,
    UNKNOWN_KINDS = ARITHMETIC | HALF_ARITHMETIC | TENSOR | MAY_WAIT | UNREAD,
};

/* Why something is not counted: a CUPTI function with its result, or a word that
 * backends/gpu/causes.py explains. A null `what` is success. */
struct problem {
    const char *what;
    int code;
};

#define NO_PROBLEM ((struct problem){0})
#define PROBLEM(word) ((struct problem){.what = word})

/* Returns a problem to the caller. */
#define TRY(expression)                                                                            \
    do {                                                                                           \
        struct problem problem_ = (expression);                                                    \
        if (problem_.what)                                                                         \
            return problem_;                                                                       \
    } while (0)

static inline int64_t now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * SECOND + time.tv_nsec;
}

static inline struct timespec as_timespec(int64_t nanoseconds) {
    return (struct timespec){nanoseconds / SECOND, nanoseconds % SECOND};
}

/* For the waits that take the time at which to end. */
static inline struct timespec time_of_day_in(int64_t nanoseconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return as_timespec(time.tv_sec * SECOND + time.tv_nsec + nanoseconds);
}

static inline void pause_for(int64_t nanoseconds) {
    struct timespec time = as_timespec(nanoseconds);
    nanosleep(&time, NULL);
}

#endif
