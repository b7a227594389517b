/* What has been counted, and whose it is: the process's, its regions' and its kernels'.
 *
 * One lock guards this, the cards and the sessions' gates. It is never held across a call into
 * CUDA or CUPTI. Every function below the lock's own needs it held. */
#ifndef FLOPSCOPE_CUPTI_LEDGER_H
#define FLOPSCOPE_CUPTI_LEDGER_H

#include "common.h"

#include <stdatomic.h>

/* The counts of one set on one card. */
struct share {
    struct share *next;
    int device;
    enum set set;
    uint64_t counts[MAX_METRICS];
};

struct tally {
    struct share *shares;
    /* How many times it is open now. */
    unsigned depth;
    unsigned references;
};

struct kernel {
    const char *name;
    struct tally tally;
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
    /* A tsearch tree of `struct kernel`. */
    void *kernels;
    struct owners open;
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
void wake(void);

/* Those that return a tally give null when memory runs out, and those that take one allow it. */
struct tally *tally_new(void);
struct tally *tally_of_region(uint32_t region);
struct tally *tally_of_kernel(const char *name);
void tally_release(struct tally *tally);
void tally_open(struct tally *tally);
void tally_close(struct tally *tally);
void tally_add(struct tally *tally, int device, enum set set, const uint64_t *counts);

struct owners owners_now(void);
void owners_release(struct owners *owners);

/* For a forked child, whose counts start from nothing. */
void ledger_reset(void);

#endif
