/* What has been counted, and whose it is: the process's, its regions' and its kernels'.
 *
 * One lock guards this, the cards and the sessions' gates. It is never held across a call into
 * CUDA or CUPTI that can wait. Every function below the lock's own needs it held. */
#ifndef FLOPSCOPE_CUPTI_LEDGER_H
#define FLOPSCOPE_CUPTI_LEDGER_H

#include "hash_table.h"
#include "visits.h"

#include <stdatomic.h>

struct stratum;

/* backends/gpu/ledger.py has the same numbers. */
enum role {
    /* All the work of a stretch of time, of whatever kernels. */
    STRETCH,
    /* Launches of one stratum that were counted. */
    COUNTED,
    /* Launches of one stratum that were only timed. `metrics` are those of the check around them.
     */
    TRACED,
    /* The counts of TRACED launches together. */
    CHECK,
};

/* Some work. A tally adds up those that agree in the first four fields, and in being slowed. */
struct entry {
    enum role role;
    int device;
    const struct stratum *stratum;
    metric_mask metrics;
    uint64_t launches;
    /* The time at full speed. Where that is unknown, `slowed` has the time while being counted. */
    int64_t nanoseconds, slowed;
    /* For each of the card's metrics, or null. */
    uint64_t *counts;
};

struct tally {
    struct lookup entries;
    /* For how long its kernels ran, and for how long counting held up the threads in it. */
    int64_t busy, stalled;
    /* overlaps.c's. */
    int64_t busy_until;
    struct visits visits;
    /* How many times it is open now. */
    unsigned depth;
    unsigned references;
    /* A region's part in `ledger.scene`. */
    uint64_t scenery;
};

/* The tallies that some work belongs to. It holds a reference to each. */
struct owners {
    struct tally **tallies;
    size_t count;
};

extern struct ledger {
    struct tally total;
    /* By the markers' numbers, null where there is none. */
    struct tally **regions;
    size_t region_count;
    struct owners open;
    /* Goes up whenever `open` changes. */
    uint64_t boundaries;
    /* The same for the same open regions, and different for others. */
    uint64_t scene;
    /* Goes up whenever a count changes. */
    uint64_t revision;
    /* How many threads counting holds up now, and from when that has not been credited. */
    unsigned stalls;
    int64_t stalled_since;
    /* Whether any tally was ever opened. */
    bool has_regions;
    /* Whether work has been launched that the launcher has no counts for. */
    atomic_bool unsaved;
    /* Why this process counts on no card. */
    struct problem problem;
} ledger;

void lock(void);
void unlock(void);
/* Waits, with the lock held, for `wake`. */
void await(void);
/* The same. False once it is past `deadline`. */
bool await_until(int64_t deadline);
void wake(void);

/* Zeroed, or null with a note that memory ran out. */
void *allocate(size_t size);
void *resize(void *memory, size_t size);

/* Those that return a tally give null when memory runs out, and those that take one allow it. */
struct tally *tally_new(void);
struct tally *tally_of_region(uint32_t region);
void tally_release(struct tally *tally);
void tally_open(struct tally *tally);
void tally_close(struct tally *tally);
/* Adds to the total, and to `owners` unless that is null. */
void credit(const struct owners *owners, const struct entry *work);
void credit_time(const struct owners *owners, int64_t busy);
/* Counting has held up the calling thread since `began`. Each call needs its `stall_end`. */
void stall_begin(int64_t began);
/* The open regions' times leave out `cost`, but no more than has passed: threads can be held up
 * side by side. Gives how much they leave out. */
int64_t stall_end(int64_t cost);

struct owners owners_now(void);
void owners_release(struct owners *owners);

/* For a forked child, whose counts start from nothing. */
void ledger_reset(void);

#endif
