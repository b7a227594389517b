/* Keeps the software counter from counting the bridge and CUPTI, and from slowing launches. */
#ifndef FLOPSCOPE_CUPTI_CPU_COUNTER_H
#define FLOPSCOPE_CUPTI_CPU_COUNTER_H

#include "counter/api.h"
#include "plan.h"

#include <stddef.h>
#include <sys/prctl.h>

/* Null unless this thread is being counted. */
static inline const struct flopscope_counter *software_counter(void) {
    const struct flopscope_counter *counter = NULL;
    return prctl(FLOPSCOPE_COUNTER_PRCTL, &counter, 0, 0, 0) ? NULL : counter;
}

static inline const struct flopscope_counter *mute(void) {
    const struct flopscope_counter *counter = software_counter();
    if (counter)
        counter->mute();
    return counter;
}

static inline void unmute(const struct flopscope_counter *counter) {
    if (counter)
        counter->unmute();
}

static inline void yield_cpu(void) {
    const struct flopscope_counter *counter = plan.yield_cpu ? software_counter() : NULL;
    if (counter)
        counter->yield_to_cuda();
}

#endif
