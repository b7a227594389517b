/* Kernels of several streams run at once, and a tally's `busy` must have such time only once. It is
 * given each kernel's whole time at first. All need the ledger's lock held. */
#ifndef FLOPSCOPE_CUPTI_OVERLAPS_H
#define FLOPSCOPE_CUPTI_OVERLAPS_H

#include "ledger.h"

struct overlaps {
    struct run *runs;
    size_t count;
};

/* `owners` must not be released before the next `overlaps_settle`, which reads them. */
void overlaps_add(struct overlaps *overlaps, struct owners owners, int64_t began, int64_t ended);
/* Takes back the time that kernels shared. Those added later are taken to share none with them. */
void overlaps_settle(struct overlaps *overlaps);

#endif
