/* One set of metrics: how the hardware is to be set up, and what its raw data comes to. */
#ifndef FLOPSCOPE_CUPTI_METRICS_H
#define FLOPSCOPE_CUPTI_METRICS_H

#include "cards.h"

struct image {
    uint8_t *bytes;
    size_t size;
};

struct metrics {
    struct names names;
    CUpti_Profiler_Host_Object *host;
    struct image config;
};

/* Call `metrics_close` whether or not this works. */
struct problem metrics_open(struct metrics *metrics, struct card *card, enum set set);
void metrics_close(struct metrics *metrics);
/* Stores the counts of range or sample number `index`. */
struct problem metrics_read(struct metrics *metrics, struct image data, size_t index,
                            uint64_t *counts);
struct problem image_allocate(struct image *image, size_t size);

#endif
