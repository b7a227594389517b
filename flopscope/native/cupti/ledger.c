#include "ledger.h"

#include "api.h"

#include <pthread.h>
#include <search.h>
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

void wake(void) {
    pthread_cond_broadcast(&changed);
}

static void *resize(void *memory, size_t size) {
    void *resized = realloc(memory, size);
    if (!resized)
        ledger.problem = PROBLEM("no_memory");
    return resized;
}

static void *allocate(size_t size) {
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
    if (!ledger.regions[region])
        ledger.regions[region] = tally_new();
    return ledger.regions[region];
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const struct kernel *)a)->name, ((const struct kernel *)b)->name);
}

struct tally *tally_of_kernel(const char *name) {
    struct kernel **found = tfind(&(struct kernel){.name = name}, &ledger.kernels, by_name);
    struct kernel *added = found ? NULL : allocate(sizeof *added + strlen(name) + 1);
    if (added) {
        added->name = strcpy((char *)(added + 1), name);
        found = tsearch(added, &ledger.kernels, by_name);
    }
    return found ? &(*found)->tally : NULL;
}

void tally_release(struct tally *tally) {
    if (!tally || --tally->references)
        return;
    for (struct share *share = tally->shares, *next; share; share = next) {
        next = share->next;
        free(share);
    }
    free(tally);
}

void tally_open(struct tally *tally) {
    struct owners *open = &ledger.open;
    ledger.has_regions = true;
    if (!tally || tally->depth++)
        return;
    struct tally **tallies = resize(open->tallies, (open->count + 1) * sizeof *tallies);
    if (tallies) {
        tally->references++;
        tallies[open->count++] = tally;
        open->tallies = tallies;
    }
}

void tally_close(struct tally *tally) {
    struct owners *open = &ledger.open;
    if (!tally || !tally->depth || --tally->depth)
        return;
    for (size_t i = open->count; i-- > 0;) {
        if (open->tallies[i] == tally) {
            open->tallies[i] = open->tallies[--open->count];
            tally_release(tally);
            return;
        }
    }
}

void tally_add(struct tally *tally, int device, enum set set, const uint64_t *counts) {
    if (!tally)
        return;
    struct share **link = &tally->shares;
    while (*link && ((*link)->device != device || (*link)->set != set))
        link = &(*link)->next;
    if (!*link && !(*link = allocate(sizeof **link)))
        return;
    (*link)->device = device;
    (*link)->set = set;
    for (size_t i = 0; i < MAX_METRICS; i++)
        (*link)->counts[i] += counts[i];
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
