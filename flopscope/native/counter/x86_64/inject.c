#include "registers.h"

#include "attach.h"

/* What an interrupted system call holds in %rax, as a tracer sees it. */
#define RESTART_SYSTEM_CALL (-512)
#define RESTART_ALWAYS (-513)
#define RESTART_UNLESS_HANDLED (-514)
#define RESTART_BY_BLOCK (-516)
#define NOT_IN_A_CALL (-1)
#define STACK_ALIGNMENT 16

uint64_t isa_plan_injection(struct request_to_attach *request, int tid, struct user_regs_struct *r,
                            uint64_t bootstrap) {
    (void)tid;
    struct context *context = &request->context;
    *context =
        (struct context){.general = {r->rax, r->rcx, r->rdx, r->rbx, r->rsp, r->rbp, r->rsi, r->rdi,
                                     r->r8, r->r9, r->r10, r->r11, r->r12, r->r13, r->r14, r->r15},
                         .flags = r->eflags,
                         .pc = r->rip};
    long number = r->orig_rax, result = r->rax;
    /* The control signal would have ended these calls with EINTR, and they go on in the same way.
     */
    request->wound_back =
        number >= 0 && (result == RESTART_UNLESS_HANDLED || result == RESTART_BY_BLOCK ||
                        (result == -EINTR && number != SYS_close));
    request->blocked.known = number >= 0 && result != RESTART_ALWAYS;
    request->blocked.number = number;
    request->blocked.return_pc = context->pc;
    context_arguments(context, request->blocked.arguments);
    if (request->wound_back ||
        (number >= 0 && (result == RESTART_SYSTEM_CALL || result == RESTART_ALWAYS))) {
        context->pc -= ISA_CALL_BYTES;
        context->general[RAX] = result == RESTART_BY_BLOCK ? SYS_restart_syscall : number;
    }

    /* One word above the request is for the bootstrap's way back. */
    r->rsp =
        ROUND_DOWN(r->rsp - RED_ZONE_BYTES - sizeof(uint64_t) - sizeof *request, STACK_ALIGNMENT);
    r->rip = bootstrap;
    r->orig_rax = NOT_IN_A_CALL;
    return r->rsp;
}
