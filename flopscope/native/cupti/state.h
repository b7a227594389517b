/* What the bridge keeps for each CUDA context. */
#ifndef FLOPSCOPE_CUPTI_STATE_H
#define FLOPSCOPE_CUPTI_STATE_H

#include "ledger.h"
#include "range.h"

/* Ranges between two collections, which take 27 ms. Each takes 1.1 MB on the card. */
enum { MANY_RANGES = 64, FEW_RANGES = 8 };

struct session {
    /* Null in a free slot. */
    CUcontext context;
    struct card *card;

    /* The gate, under the lock. Launches pass together; a claim excludes them and other claims. */
    unsigned launching;
    bool claimed;
    /* While the saver waits for the context to fall idle: when launches stop waiting for it. */
    int64_t draining_until;
    bool drain_interrupted;
    unsigned captures;
    bool launched_lately;

    /* Changed under a claim, but for `launched` and its range's owners, which a launch sets. */
    struct range_profiler profiler;
    bool failed;
    bool gave_way;
    /* Whether the open range has work, and the owners of each range since the last collection. */
    bool launched;
    size_t finished;
    struct owners owners[MANY_RANGES];
};

#endif
