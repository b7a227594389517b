/* The markers as Python uses them. The exported half is declared in measure/regions/library.py. */
#ifndef FLOPSCOPE_MARKERS_HOST_H
#define FLOPSCOPE_MARKERS_HOST_H

#include "tree.h"

/* Returns the pass's handle, or 0 if there is no memory. `parent_handle` may be 0 too. */
int host_enter(struct name name, enum flopscope_scope scope, int parent_handle);
/* Returns the size of the pass's `struct reading`, which is 0 if the pass was over already. It is
 * good until this thread leaves another. */
size_t host_leave(int handle, const void **reading);
void host_forget_after_fork(void);

#endif
