/* Counting a process that is already running (backends/software/inject.py). */
#ifndef FLOPSCOPE_ATTACH_H
#define FLOPSCOPE_ATTACH_H

/* For bootstrap.S. The request begins with a context; these are the offsets of what follows it. */
#define REQUEST_ENTRY ISA_CONTEXT_BYTES
#define REQUEST_LIBRARY (ISA_CONTEXT_BYTES + 8)
/* Enough of the library's file to hold its code, and a stack for the thread meanwhile. */
#define BOOTSTRAP_CODE_BYTES 0x40000
#define BOOTSTRAP_STACK_BYTES 0x10000
/* The mask of a thread that blocks all that it can: every signal but SIGKILL and SIGSTOP. */
#define FULL_MASK (~0x40100)

#ifndef __ASSEMBLER__

#include <sys/user.h>

#include "thread.h"

#define SHORT_PATH_BYTES 32

/* On the stack of the thread that flopscope stops, so it is kept small. */
struct request_to_attach {
    /* How to go on afterwards. The mask is the one that the tracer replaced with a full one. If the
     * bootstrap finds another, it puts that here: flopscope was killed first, or the kernel, as
     * before Linux 5.1, showed the tracer only the passing mask of a call such as sigsuspend. */
    struct context context;
    /* The offset in the library's file at which to enter it. */
    uint64_t entry;
    char library[SHORT_PATH_BYTES], loader[SHORT_PATH_BYTES], session[SHORT_PATH_BYTES];
    struct blocked_call blocked;
    uint64_t page_bytes;
    /* Where resident_attach is, if the process has a copy of the counter already. */
    uint64_t resident;
    /* The stop ended a call that any handler ends. The context goes on with it, should the attach
     * be refused. */
    bool wound_back;
};

_Static_assert(offsetof(struct request_to_attach, entry) == REQUEST_ENTRY, "entry");
_Static_assert(offsetof(struct request_to_attach, library) == REQUEST_LIBRARY, "library");

/* Position-independent code that blocks signals, maps the library's file and a stack, and calls
 * entry(request, descriptor, file mapping, stack). If it cannot, it resumes the request's context.
 */
extern const uint8_t isa_bootstrap[], isa_bootstrap_end[];

/* Fills in the request's context and call from the registers of a thread in a ptrace stop, and
 * changes those to run the bootstrap. The call is at first as it was seen just before the stop.
 * Returns where on its stack the request is to go, or 0 if the thread cannot run the bootstrap. */
uint64_t isa_plan_injection(struct request_to_attach *request, int tid,
                            struct user_regs_struct *registers, uint64_t bootstrap);

#endif
#endif
