#include "ledger.h"

#include "api.h"
#include "cards.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct ledger ledger;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;

void lock(void) {
    pthread_mutex_lock(&mutex);
}

void unlock(void) {
    pthread_mutex_unlock(&mutex);
}

void await(void) {
    pthread_cond_wait(&changed, &mutex);
}

bool await_until(int64_t deadline) {
    int64_t left = deadline - now();
    struct timespec time = time_of_day_in(left);
    if (left > 0)
        pthread_cond_timedwait(&changed, &mutex, &time);
    return left > 0;
}

void wake(void) {
    pthread_cond_broadcast(&changed);
}

void *resize(void *memory, size_t size) {
    void *resized = realloc(memory, size);
    if (!resized)
        ledger.problem = PROBLEM("no_memory");
    return resized;
}

void *allocate(size_t size) {
    void *memory = resize(NULL, size);
    return memory ? memset(memory, 0, size) : NULL;
}

struct tally *tally_new(void) {
    struct tally *tally = allocate(sizeof *tally);
    if (tally)
        tally->references = 1;
    return tally;
}

struct tally *tally_of_region(uint32_t region) {
    if (region >= FLOPSCOPE_GPU_MAX_REGIONS)
        return NULL;
    if (region >= ledger.region_count) {
        size_t count = 2 * ((size_t)region + 1);
        struct tally **regions = resize(ledger.regions, count * sizeof *regions);
        if (!regions)
            return NULL;
        while (ledger.region_count < count)
            regions[ledger.region_count++] = NULL;
        ledger.regions = regions;
    }
    if (!ledger.regions[region] && (ledger.regions[region] = tally_new()))
        ledger.regions[region]->scenery = mix(1, region);
    return ledger.regions[region];
}

void tally_release(struct tally *tally) {
    if (!tally || --tally->references)
        return;
    lookup_free(&tally->entries);
    free(tally);
}

void tally_open(struct tally *tally) {
    struct owners *open = &ledger.open;
    ledger.has_regions = true;
    if (!tally || tally->depth++)
        return;
    struct tally **tallies = resize(open->tallies, (open->count + 1) * sizeof *tallies);
    open->tallies = tallies ?: open->tallies;
    if (tallies && visits_enter(&tally->visits)) {
        tally->references++;
        tallies[open->count++] = tally;
        ledger.boundaries++;
        ledger.scene ^= tally->scenery;
    }
}

void tally_close(struct tally *tally) {
    struct owners *open = &ledger.open;
    if (!tally || !tally->depth || --tally->depth)
        return;
    for (size_t i = open->count; i-- > 0;) {
        if (open->tallies[i] == tally) {
            open->tallies[i] = open->tallies[--open->count];
            ledger.boundaries++;
            ledger.scene ^= tally->scenery;
            visits_leave(&tally->visits);
            tally_release(tally);
            return;
        }
    }
}

static void tally_add(struct tally *tally, const struct entry *work) {
    uint64_t key =
        mix(mix(mix(work->role, (uint64_t)work->device), (uintptr_t)work->stratum), work->metrics);
    key = mix(key, work->slowed > 0);
    size_t metrics = work->role == TRACED ? 0 : cards[work->device].metrics.count;
    struct entry *sum = lookup_find(&tally->entries, key);
    if (!sum) {
        if (!(sum = lookup_add(&tally->entries, key, sizeof *sum + metrics * sizeof *sum->counts)))
            return;
        *sum = (struct entry){work->role, work->device, work->stratum, work->metrics,
                              .counts = metrics ? (uint64_t *)(sum + 1) : NULL};
    }
    sum->launches += work->launches;
    sum->nanoseconds += work->nanoseconds;
    sum->slowed += work->slowed;
    for (size_t i = 0; work->counts && i < metrics; i++)
        sum->counts[i] += work->counts[i];
}

void credit(const struct owners *owners, const struct entry *work) {
    ledger.revision++;
    tally_add(&ledger.total, work);
    for (size_t i = 0; owners && i < owners->count; i++)
        tally_add(owners->tallies[i], work);
}

void credit_time(const struct owners *owners, int64_t busy) {
    ledger.total.busy += busy;
    for (size_t i = 0; i < owners->count; i++)
        owners->tallies[i]->busy += busy;
}

void stall_begin(int64_t began) {
    if (!ledger.stalls++)
        ledger.stalled_since = MAX(ledger.stalled_since, began);
}

int64_t stall_end(int64_t cost) {
    int64_t stalled = MIN(cost, now() - ledger.stalled_since);
    ledger.stalls--;
    ledger.stalled_since += stalled;
    ledger.total.stalled += stalled;
    for (size_t i = 0; i < ledger.open.count; i++)
        ledger.open.tallies[i]->stalled += stalled;
    return stalled;
}

struct owners owners_now(void) {
    struct owners copy = {0};
    if (ledger.open.count)
        copy.tallies = allocate(ledger.open.count * sizeof *copy.tallies);
    for (; copy.tallies && copy.count < ledger.open.count; copy.count++) {
        copy.tallies[copy.count] = ledger.open.tallies[copy.count];
        copy.tallies[copy.count]->references++;
    }
    return copy;
}

void owners_release(struct owners *owners) {
    for (size_t i = 0; i < owners->count; i++)
        tally_release(owners->tallies[i]);
    free(owners->tallies);
    *owners = (struct owners){0};
}

void ledger_reset(void) {
    /* Nothing is freed: another thread may have been changing it at the fork. */
    mutex = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    changed = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    memset(&ledger, 0, sizeof ledger);
}
