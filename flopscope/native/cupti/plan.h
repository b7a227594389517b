/* What to count, as backends/gpu/plan.py wrote it. Set before CUDA calls the bridge. */
#ifndef FLOPSCOPE_CUPTI_PLAN_H
#define FLOPSCOPE_CUPTI_PLAN_H

#include "common.h"

struct plan {
    /* Shared with the launcher. Null where there is none: then only regions are counted. */
    char *folder;
    bool exact;
    bool yield_cpu;
    char *text;
};

struct names {
    const char *metrics[MAX_METRICS];
    size_t count;
};

extern struct plan plan;
extern const char *const set_names[SET_COUNT];

/* Whether there is a plan, reading the launcher's on first use. */
bool plan_ready(void);
void plan_set(const char *text);
/* A copy of the rest of line number `index` among those that start with `key`, or null. */
char *plan_value(const char *key, size_t index);
/* Empty if no table knows the chip. The strings are never freed. */
struct names plan_metrics(enum set set, const char *chip);

#endif
