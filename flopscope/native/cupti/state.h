/* What the bridge keeps for each CUDA context. */
#ifndef FLOPSCOPE_CUPTI_STATE_H
#define FLOPSCOPE_CUPTI_STATE_H

#include "overlaps.h"
#include "range.h"
#include "strata.h"

/* Ranges between two collections, which take 15 to 45 ms. Each takes 1.1 MB on the card. */
enum { MANY_RANGES = 64, SOME_RANGES = 16, FEW_RANGES = 8 };

/* What is in a range. */
struct range {
    struct owners owners;
    /* Null where it is whatever was launched while it was open. */
    struct stratum *stratum;
    /* Null unless it is one launch, to be kept apart. */
    struct sample *sample;
};

/* trace.c's: whose the launches are whose records have yet to come. */
struct marks {
    uint32_t context_id;
    struct mark *list;
    size_t count, capacity;
    int64_t awaited;
    /* The last call before the session began, or 0. Records up to it belong to no mark. */
    uint32_t last_unwatched;
    /* When the kernels ended that were launched before the first mark. */
    int64_t earlier_end;
    struct overlaps overlaps;
};

/* schedule.c's. */
struct budget {
    int64_t began, spent;
    /* No sample is tried before `retry_at`. */
    int64_t retry_at;
    unsigned backoff;
    /* When the kernels launched so far should end. */
    int64_t busy_until;
    uint64_t samples, launches_since_sample;
    bool missed_a_launch, uses_tensor;
    /* The kernels' time, and the same by the first of the metrics that they need most. */
    double kernel_time, demand[MAX_METRICS];
    metric_mask home;
    unsigned short random[3];
};

struct session {
    /* Null in a free slot. */
    CUcontext context;
    struct card *card;

    /* The gate, under the lock. Launches pass together; a claim excludes them and other claims. */
    unsigned launching;
    bool claimed;
    /* Whether a thread of the bridge is waiting for the context to fall idle. */
    bool draining;
    unsigned captures;
    bool launched_lately;

    /* Under the lock. */
    bool uncollected;
    struct marks marks;
    struct budget budget;

    /* Changed under a claim, but for `launched` and its range's owners, which a launch sets. */
    struct range_profiler profiler;
    bool failed;
    bool gave_way;
    int64_t counting_since, waited_for_turn;
    /* Whether the open range has work, and each range since the last collection. */
    bool launched;
    size_t finished;
    struct range ranges[MANY_RANGES];
    /* exact.c's. */
    uint64_t boundaries;
    unsigned needless_replays;
};

/* A launch that the program has asked for. */
struct launch {
    CUcontext context;
    CUstream stream;
    /* CUPTI's number for the program's call. */
    uint32_t id;
    /* Null for a graph that is launched whole. */
    const char *name;
    CUfunction function;
    struct shape shape;
    /* Whether all its blocks run at once, and whether they do so on several cards. */
    bool cooperative, shared;
    /* For a graph: whether its kernels can never be launched one by one. */
    bool opaque;
};

/* One driver call that is under way. A null `session` needs no ending. */
struct call {
    struct session *session;
    /* Set for a launch that is being counted, under a claim. */
    struct stratum *stratum;
    int64_t began;
    /* Whether the trace owes a record for it. */
    bool traced;
};

#endif
