#include "overlaps.h"

#include <stdlib.h>

enum { MOST_RUNS = 1 << 16 };

struct run {
    int64_t began, ended;
    struct owners owners;
};

void overlaps_add(struct overlaps *overlaps, struct owners owners, int64_t began, int64_t ended) {
    credit_time(&owners, ended - began);
    if (overlaps->count == MOST_RUNS)
        overlaps_settle(overlaps);
    if (overlaps->runs || (overlaps->runs = resize(NULL, MOST_RUNS * sizeof *overlaps->runs)))
        overlaps->runs[overlaps->count++] = (struct run){began, ended, owners};
}

static int by_beginning(const void *first, const void *second) {
    int64_t a = ((const struct run *)first)->began, b = ((const struct run *)second)->began;
    return (a > b) - (a < b);
}

static bool are_in_turn(const struct overlaps *overlaps) {
    for (size_t i = 1; i < overlaps->count; i++)
        if (overlaps->runs[i].began < overlaps->runs[i - 1].ended)
            return false;
    return true;
}

static struct tally *owner(const struct run *run, size_t index) {
    return index < run->owners.count ? run->owners.tallies[index] : &ledger.total;
}

static void take_back(struct run *runs, size_t count) {
    qsort(runs, count, sizeof *runs, by_beginning);
    /* Another card's kernels may have left a later time there. */
    for (const struct run *run = runs; run < runs + count; run++)
        for (size_t i = 0; i <= run->owners.count; i++)
            owner(run, i)->busy_until = INT64_MIN;
    for (const struct run *run = runs; run < runs + count; run++) {
        for (size_t i = 0; i <= run->owners.count; i++) {
            struct tally *tally = owner(run, i);
            tally->busy -= MAX(MIN(tally->busy_until, run->ended), run->began) - run->began;
            tally->busy_until = MAX(tally->busy_until, run->ended);
        }
    }
}

void overlaps_settle(struct overlaps *overlaps) {
    if (!are_in_turn(overlaps))
        take_back(overlaps->runs, overlaps->count);
    overlaps->count = 0;
}
