/* Kernels, and their launches in strata: those of one shape, on one card, in the same regions.
 * A stratum's samples stand for its other launches. All need the ledger's lock held. */
#ifndef FLOPSCOPE_CUPTI_STRATA_H
#define FLOPSCOPE_CUPTI_STRATA_H

#include "ledger.h"

/* Long enough for two turns of a multigrid cycle or a network's layers. */
enum { RECENT_LAUNCHES = 64 };

struct kernel {
    int number;
    const char *name;
    unsigned kinds;
    /* Whether it is ever launched on its own, and not only inside a graph that stays whole. */
    bool reachable;
    /* For one that MAY_WAIT: whether it has ended with nothing else going on, and how often not. */
    bool independent;
    unsigned failed_trials;
    /* Of POLLS and POLLS_HOST, those in which its blocks are known to wait only for each other. */
    unsigned harmless;
    /* Whether all its launches have been. Such a kernel's barrier over the whole grid polls. */
    bool cooperative;
    /* A bit for each card that has counted it. */
    uint64_t counted_on;
};

/* Without the polling, if all of that is harmless. */
static inline unsigned kernel_kinds(const struct kernel *kernel) {
    unsigned harmless = kernel->harmless | (kernel->cooperative ? POLLS : 0);
    return kernel->kinds & POLLS_HOST & ~harmless ? kernel->kinds : kernel->kinds & ~harmless;
}

struct shape {
    uint64_t key, threads;
};

/* One counted launch. */
struct sample {
    struct sample *earlier;
    /* How many launches of the stratum came before it. */
    uint64_t position;
    /* Its time at full speed. 0 if there is no telling. */
    int64_t nanoseconds;
    /* Empty until the counts have been collected. */
    metric_mask metrics;
    uint64_t counts[];
};

struct stratum {
    int number;
    struct kernel *kernel;
    int device;
    struct shape shape;
    uint64_t launches;
    /* When the first began and the last ended, by the monotonic clock. */
    int64_t first_began, last_ended;
    struct sample *samples;
    size_t sample_count;

    /* Times at full speed: the latest, in a ring, and sums over all. */
    float recent[RECENT_LAUNCHES];
    uint64_t timed;
    double sum, sum_of_squares;
    /* Counted launches whose time the trace has yet to give. */
    unsigned awaited;

    /* schedule.c's. */
    metric_mask sampled, wanted;
    uint64_t due, all_due, ahead;
    int64_t cost, spent, time_at_last_sample;
    bool counts_differ, was_steady;
};

extern struct lookup kernels, strata;

struct shape shape_of(const unsigned grid[3], const unsigned block[3]);
/* Takes the lock itself. Modules may have kernels of one name, whose kinds then add up. */
void note_code(const char *name, unsigned kinds);
bool has_code(const char *name);
/* True too while its code is unknown. */
bool may_poll(const char *name);
void note_from_maths_library(const char *name);
/* Null when memory runs out, as is the stratum of a null kernel. */
struct kernel *kernel_named(const char *name);
struct kernel *kernel_if_known(const char *name);
struct stratum *stratum_of(struct kernel *kernel, int device, struct shape shape, uint64_t scene);

void stratum_ran(struct stratum *stratum, int64_t began, int64_t ended);
void stratum_time(struct stratum *stratum, int64_t nanoseconds);
/* What the next launch will take at full speed, by the pattern of the last ones. 0 at first. */
int64_t stratum_forecast(const struct stratum *stratum);
int64_t stratum_latest(const struct stratum *stratum);
/* The standard deviation of its times. */
int64_t stratum_deviation(const struct stratum *stratum);
/* For the launch that is about to be made. */
struct sample *stratum_add_sample(struct stratum *stratum, int64_t nanoseconds);
void stratum_fill_sample(struct stratum *stratum, struct sample *sample,
                         const struct reading *reading);

/* For a forked child. */
void strata_reset(void);

#endif
