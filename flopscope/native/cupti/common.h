/* What every part of the bridge uses. */
#ifndef FLOPSCOPE_CUPTI_COMMON_H
#define FLOPSCOPE_CUPTI_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <time.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

#define MILLISECOND INT64_C(1000000)
#define SECOND (1000 * MILLISECOND)

enum { MAX_METRICS = 32 };

/* A table's sets of metrics. */
enum set { FAST, EXACT, SAMPLING, SET_COUNT };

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

static inline void pause_for(int64_t nanoseconds) {
    struct timespec time = as_timespec(nanoseconds);
    nanosleep(&time, NULL);
}

#endif
