/* Keeps the bridge's and CUPTI's own arithmetic out of the software counter's count. */
#ifndef FLOPSCOPE_CUPTI_MUTE_H
#define FLOPSCOPE_CUPTI_MUTE_H

#include "counter/api.h"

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

#endif
