/* The system calls that the counter has to know about. */
#ifndef FLOPSCOPE_CALLS_H
#define FLOPSCOPE_CALLS_H

#include "thread.h"

struct call {
    long number;
    uint64_t arguments[CALL_ARGUMENTS];
};

static inline long call_make(const struct call *call) {
    const uint64_t *a = call->arguments;
    return isa_syscall(a[0], a[1], a[2], a[3], a[4], a[5], call->number);
}

/* The program's file, where the loader stands in for it as /proc/self/exe; else empty. */
extern char program_path[PATH_BYTES];
/* An address in that file's code. */
extern uint64_t program_entry;
/* Whether `path`, a pointer from the program, is one of the names of /proc/self/exe. If so,
 * `program_path` is brought up to date. The caller must not hold the lock. */
bool calls_names_own_program(const char *path);

void calls_choose_intercepted(void);
/* Makes the call at the thread's pc and steps past it, or sets `pass_call`. */
void calls_intercept(struct thread *thread);

#endif
