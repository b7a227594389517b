/* Finds the loops in which a function may wait for someone else to write memory. */
#ifndef FLOPSCOPE_CUPTI_POLLING_H
#define FLOPSCOPE_CUPTI_POLLING_H

#include "sass.h"

struct polling {
    /* MAY_WAIT, POLLS and POLLS_HOST: as it stands, and if it were called in a loop. */
    unsigned kinds, if_repeated;
    bool calls_in_loop;
};

struct polling polling_of(const struct code *code);

#endif
