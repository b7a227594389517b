/* The bootstrap's system calls would discard SVE's registers. So the tracer first writes all of the
 * thread's state to its stack, as the frame of a signal. */
#include "registers.h"

#include <elf.h>
#include <linux/futex.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

#include "attach.h"
#include "encodings.h"
#include "frame.h"

/* Register sets, some newer than some systems' headers. */
#define SET_VECTORS 0x405
#define SET_STREAMING_VECTORS 0x40b
#define SET_ARRAY 0x40c
#define SET_SHADOW_STACK 0x410
#define VECTORS_LIVE 1
#define STATE_SINGLE_STEP (1UL << 21)
#define STACK_ALIGNMENT 16

/* The sets of SVE and SME begin alike. */
struct scalable_set {
    uint32_t bytes, most_bytes;
    uint16_t length, longest, flags, unused;
    uint8_t state[ROUND_UP(VECTOR_STATE_BYTES(MAX_VECTOR_BYTES), sizeof(__uint128_t))];
};

/* Leaves zeros if the thread has no such set. */
static void read_set(int tid, unsigned set, void *into, size_t bytes) {
    struct iovec vector = {memset(into, 0, bytes), bytes};
    sys(ptrace, PTRACE_GETREGSET, tid, set, &vector);
}

/* A system call would end streaming mode, and sigreturn would fail with a shadow stack. */
static bool can_run_bootstrap(int tid) {
    struct scalable_set streaming, array;
    struct {
        uint64_t enabled, locked, pointer;
    } shadow_stack;
    read_set(tid, SET_STREAMING_VECTORS, &streaming, sizeof streaming);
    read_set(tid, SET_ARRAY, &array, sizeof array);
    read_set(tid, SET_SHADOW_STACK, &shadow_stack, sizeof shadow_stack);
    return !(streaming.flags & VECTORS_LIVE) &&
           array.bytes <= offsetof(struct scalable_set, state) && !shadow_stack.enabled;
}

static bool describe_thread(int tid, const struct context *context, ucontext_t *frame) {
    struct scalable_set vectors;
    struct user_fpsimd_struct neon;
    read_set(tid, SET_VECTORS, &vectors, sizeof vectors);
    read_set(tid, NT_PRFPREG, &neon, sizeof neon);
    struct fpsimd_context *record = frame_build(
        frame, context, vectors.flags & VECTORS_LIVE ? vectors.state : NULL, vectors.length);
    record->fpsr = neon.fpsr;
    record->fpcr = neon.fpcr;
    memcpy(record->vregs, neon.vregs, sizeof neon.vregs);
    return vectors.length <= MAX_VECTOR_BYTES;
}

static bool write_frame(int tid, uint64_t address, ucontext_t *frame) {
    for (const uint64_t *word = (uint64_t *)frame; (uint8_t *)word < frame_end(frame); word++)
        if (failed(
                sys(ptrace, PTRACE_POKEDATA, tid, address + ((char *)word - (char *)frame), *word)))
            return false;
    return true;
}

/* A tracer sees an interrupted call already wound back, and not how it is to be continued. These
 * are the sleeps that would start again from their whole length. */
static bool is_in_relative_sleep(int tid, const struct context *context,
                                 const struct blocked_call *seen) {
    uint64_t code = 0;
    sys(ptrace, PTRACE_PEEKTEXT, tid, context->pc, &code);
    if ((uint32_t)code != OP_SVC || !seen->known || seen->return_pc != context->pc + ISA_CALL_BYTES)
        return false;
    const uint64_t *arguments = context->general;
    long number = context_call_number(context);
    return number == SYS_nanosleep ||
           (number == SYS_clock_nanosleep && !(arguments[1] & TIMER_ABSTIME)) ||
           (number == SYS_futex && (arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT && arguments[3]);
}

uint64_t isa_plan_injection(struct request_to_attach *request, int tid,
                            struct user_regs_struct *registers, uint64_t bootstrap) {
    struct context *context = &request->context;
    *context = (struct context){.general[STACK] = registers->sp,
                                .flags = registers->pstate & STATE_CONDITION_FLAGS,
                                .pc = registers->pc};
    memcpy(context->general, registers->regs, sizeof registers->regs);

    ucontext_t frame;
    uint64_t frame_at = ROUND_DOWN(registers->sp - sizeof frame, STACK_ALIGNMENT);
    if (!can_run_bootstrap(tid) || !describe_thread(tid, context, &frame))
        return 0;
    registers->pstate &= ~(STATE_BRANCH_TYPE | STATE_SINGLE_STEP);
    frame.uc_mcontext.pstate = registers->pstate;
    if (!write_frame(tid, frame_at, &frame))
        return 0;
    context->frame = (ucontext_t *)frame_at;
    if (is_in_relative_sleep(tid, context, &request->blocked))
        context->general[CALL_NUMBER] = SYS_restart_syscall;

    /* The kernel restarts no call in a thread whose pc the tracer has changed. */
    registers->sp = ROUND_DOWN(frame_at - FRAME_INFO_BYTES - sizeof *request, STACK_ALIGNMENT);
    registers->pc = bootstrap;
    return registers->sp;
}
