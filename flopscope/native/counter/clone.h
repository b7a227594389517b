/* New threads and processes start in the cache. */
#ifndef FLOPSCOPE_CLONE_H
#define FLOPSCOPE_CLONE_H

#include "calls.h"

/* fork, vfork, clone or clone3. Returns in the parent only. */
long clone_follow(struct thread *parent, const struct call *call);
/* Called by entry.S in the child, with the stack pointer that the kernel gave it. */
_Noreturn void clone_child_start(struct thread *thread, uint64_t stack);
_Noreturn void clone_end_thread(struct thread *thread, long status);

#endif
