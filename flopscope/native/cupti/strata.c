#include "strata.h"

#include "cards.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Past this many, a kernel's new shapes and regions share one stratum. */
enum { MAX_STRATA = 8192 };
/* Counts that differ by less than this share agree. */
#define AGREEMENT 0.01

struct lookup kernels, strata;
/* The kinds of every kernel that has been loaded, launched or not. */
static struct lookup code;
static struct lookup from_maths_libraries;

/* NCCL's, NVSHMEM's and vLLM's. */
static const char *const communicators[] = {"nccl", "nvshmem", "cross_device_reduce"};
/* Libraries whose scans, split sums and locks poll on the card. An ending of _ marks a prefix. */
static const char *const self_contained[] = {"cub",     "thrust",   "Kokkos", "RAJA",       "amrex",
                                             "cutlass", "cutlass_", "fmha_",  "triton_spl_"};

static bool is_listed(const char *word, size_t length) {
    for (size_t i = 0; i < COUNT(self_contained); i++) {
        size_t own = strlen(self_contained[i]);
        if (!strncmp(word, self_contained[i], own) &&
            (own == length || self_contained[i][own - 1] == '_'))
            return true;
    }
    return false;
}

/* By its own name and namespaces. A user's kernel may have those libraries' types as arguments. */
static bool is_self_contained(const char *name) {
    char *word = strstr(name, "_Z");
    if (!word)
        return is_listed(name, strlen(name));
    bool is_nested = word[2] == 'N';
    word += strspn(word, "_ZNL");
    do {
        size_t length = strtoul(word, &word, 10);
        if (!length || length > strlen(word))
            return false;
        if (is_listed(word, length))
            return true;
        word += length;
    } while (is_nested);
    return false;
}

struct shape shape_of(const unsigned grid[3], const unsigned block[3]) {
    struct shape shape = {.threads = 1};
    for (size_t i = 0; i < 3; i++) {
        shape.key = mix(mix(shape.key, grid[i]), block[i]);
        shape.threads *= (uint64_t)grid[i] * block[i];
    }
    return shape;
}

void note_code(const char *name, unsigned kinds) {
    uint64_t key = hash_of(name);
    lock();
    unsigned *known = lookup_find(&code, key) ?: lookup_add(&code, key, sizeof *known);
    if (known)
        *known |= kinds;
    struct kernel *kernel = lookup_find(&kernels, key);
    if (kernel)
        kernel->kinds |= kinds;
    unlock();
}

bool has_code(const char *name) {
    return lookup_find(&code, hash_of(name));
}

bool may_poll(const char *name) {
    const unsigned *kinds = lookup_find(&code, hash_of(name));
    return !kinds || *kinds & POLLS;
}

void note_from_maths_library(const char *name) {
    uint64_t key = hash_of(name);
    if (!lookup_find(&from_maths_libraries, key))
        lookup_add(&from_maths_libraries, key, 1);
    struct kernel *kernel = lookup_find(&kernels, key);
    if (kernel)
        kernel->harmless = POLLS | POLLS_HOST;
}

struct kernel *kernel_if_known(const char *name) {
    return lookup_find(&kernels, hash_of(name));
}

struct kernel *kernel_named(const char *name) {
    uint64_t key = hash_of(name);
    struct kernel *kernel = lookup_find(&kernels, key);
    if (kernel || !(kernel = lookup_add(&kernels, key, sizeof *kernel + strlen(name) + 1)))
        return kernel;
    const unsigned *kinds = lookup_find(&code, key);
    kernel->number = (int)kernels.count;
    kernel->name = strcpy((char *)(kernel + 1), name);
    kernel->kinds = kinds ? *kinds : UNKNOWN_KINDS;
    for (size_t i = 0; i < COUNT(communicators); i++)
        if (strcasestr(name, communicators[i]))
            kernel->kinds |= COMMUNICATES;
    kernel->harmless = is_self_contained(name) ? POLLS : 0;
    if (lookup_find(&from_maths_libraries, key))
        kernel->harmless = POLLS | POLLS_HOST;
    return kernel;
}

struct stratum *stratum_of(struct kernel *kernel, int device, struct shape shape, uint64_t scene) {
    if (!kernel)
        return NULL;
    uint64_t shared_key = mix((uintptr_t)kernel, (uint64_t)device);
    uint64_t key = mix(mix(shared_key, shape.key), scene);
    struct stratum *stratum = lookup_find(&strata, key);
    if (!stratum && strata.count >= MAX_STRATA) {
        shape = (struct shape){0};
        stratum = lookup_find(&strata, key = shared_key);
    }
    if (!stratum && (stratum = lookup_add(&strata, key, sizeof *stratum)))
        *stratum = (struct stratum){
            .number = (int)strata.count, .kernel = kernel, .device = device, .shape = shape};
    return stratum;
}

void stratum_ran(struct stratum *stratum, int64_t began, int64_t ended) {
    stratum->first_began = MIN(stratum->first_began ?: began, began);
    stratum->last_ended = MAX(stratum->last_ended, ended);
}

void stratum_time(struct stratum *stratum, int64_t nanoseconds) {
    stratum->recent[stratum->timed++ % RECENT_LAUNCHES] = (float)nanoseconds;
    stratum->sum += (double)nanoseconds;
    stratum->sum_of_squares += (double)nanoseconds * (double)nanoseconds;
    /* A sample that no timed launch came before is taken to be like the one after. */
    if (stratum->samples && !stratum->samples->nanoseconds)
        stratum->samples->nanoseconds = nanoseconds;
}

static float time_before(const struct stratum *stratum, uint64_t lag) {
    return stratum->recent[(stratum->timed - lag) % RECENT_LAUNCHES];
}

int64_t stratum_latest(const struct stratum *stratum) {
    return (int64_t)time_before(stratum, 1);
}

int64_t stratum_forecast(const struct stratum *stratum) {
    uint64_t longest = MIN(stratum->timed, RECENT_LAUNCHES) / 2, period = 1;
    float least = INFINITY;
    for (uint64_t lag = 1; lag <= longest; lag++) {
        float error = 0;
        for (uint64_t i = 1; i <= longest; i++)
            error += fabsf(time_before(stratum, i) - time_before(stratum, i + lag));
        /* A longer period must fit clearly better, or noise would pick one. */
        if (error < least / 2) {
            least = error;
            period = lag;
        }
    }
    return (int64_t)time_before(stratum, period);
}

int64_t stratum_deviation(const struct stratum *stratum) {
    double count = (double)MAX(stratum->timed, 1), mean = stratum->sum / count;
    return (int64_t)sqrt(fmax(stratum->sum_of_squares / count - mean * mean, 0));
}

struct sample *stratum_add_sample(struct stratum *stratum, int64_t nanoseconds) {
    size_t metrics = cards[stratum->device].metrics.count;
    struct sample *sample = allocate(sizeof *sample + metrics * sizeof *sample->counts);
    if (sample) {
        *sample = (struct sample){stratum->samples, stratum->launches, nanoseconds, 0};
        stratum->samples = sample;
        stratum->sample_count++;
    }
    return sample;
}

static double flop_counts(const struct card *card, const struct sample *sample) {
    double sum = 0;
    for (size_t i = 0; i < card->metrics.count; i++)
        if (card->metrics.kinds[i] & (ARITHMETIC | TENSOR))
            sum += (double)sample->counts[i];
    return sum;
}

void stratum_fill_sample(struct stratum *stratum, struct sample *sample,
                         const struct reading *reading) {
    const struct card *card = &cards[stratum->device];
    sample->metrics = reading->metrics;
    memcpy(sample->counts, reading->counts, card->metrics.count * sizeof *sample->counts);
    const struct sample *before = sample->earlier;
    while (before && before->metrics != sample->metrics)
        before = before->earlier;
    double count = flop_counts(card, sample);
    if (before && fabs(count - flop_counts(card, before)) > AGREEMENT * count)
        stratum->counts_differ = true;
}

void strata_reset(void) {
    kernels = strata = code = from_maths_libraries = (struct lookup){0};
}
