/* Points other libraries' imports of a few functions at the bridge. It is loaded with dlopen, too
 * late to take their place in the usual way. */
#ifndef FLOPSCOPE_CUPTI_INTERPOSE_H
#define FLOPSCOPE_CUPTI_INTERPOSE_H

#include <stddef.h>

struct replacement {
    const char *name;
    void (*function)(void);
    /* Gets the function that is replaced, before the first call can come. */
    void **original;
};

/* Costs next to nothing unless a library has been loaded since the last call. One at a time. */
void interpose(const struct replacement *replacements, size_t count);

#endif
