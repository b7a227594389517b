#include "frame.h"

#include <sys/prctl.h>

#include "isa.h"

/* These are newer than some systems' headers. */
#define RECORD_ZA 0x54366345
#define ZA_HEADER_BYTES 16
#define VECTORS_STREAMING 1

struct vector_record {
    struct _aarch64_ctx head;
    uint16_t length, flags, unused[2];
    uint8_t state[];
};

unsigned vector_bytes(void) {
    static enum { UNKNOWN, ABSENT, PRESENT } sve;
    if (sve == UNKNOWN)
        sve = failed(sys(prctl, PR_SVE_GET_VL)) ? ABSENT : PRESENT;
    uint64_t bytes = 0;
    if (sve == PRESENT)
        __asm__ volatile(".arch_extension sve\n rdvl %0, #1" : "=r"(bytes));
    return bytes;
}

static struct _aarch64_ctx *after(void *record) {
    return (struct _aarch64_ctx *)((uint8_t *)record + ((struct _aarch64_ctx *)record)->size);
}

/* A magic number of 0 finds the terminator. */
static void *find(ucontext_t *frame, uint32_t magic) {
    struct _aarch64_ctx *record = (struct _aarch64_ctx *)frame->uc_mcontext.__reserved;
    while (record->magic && record->magic != magic)
        record = after(record);
    return record->magic == magic ? record : NULL;
}

uint8_t *frame_end(ucontext_t *frame) {
    return (uint8_t *)find(frame, 0) + sizeof(struct _aarch64_ctx);
}

static size_t vector_record_bytes(unsigned length) {
    return ROUND_UP(sizeof(struct vector_record) + VECTOR_STATE_BYTES(length), sizeof(__uint128_t));
}

void isa_read_frame(const ucontext_t *frame, struct context *context) {
    const mcontext_t *saved = &frame->uc_mcontext;
    memcpy(context->general, saved->regs, sizeof saved->regs);
    context->general[STACK] = saved->sp;
    context->flags = saved->pstate & STATE_CONDITION_FLAGS;
    context->pc = saved->pc;
    context->frame = (ucontext_t *)frame;
    context->vectors_saved = false;
}

/* The branch type may be that of a branch of ours, for which the program has no landing pad. */
void isa_write_frame(ucontext_t *frame, const struct context *context) {
    mcontext_t *saved = &frame->uc_mcontext;
    memcpy(saved->regs, context->general, sizeof saved->regs);
    saved->sp = context->general[STACK];
    saved->pstate = (saved->pstate & ~(STATE_CONDITION_FLAGS | STATE_BRANCH_TYPE)) | context->flags;
    saved->pc = context->pc;
}

/* The kernel ignores an alternate stack of no size. */
struct fpsimd_context *frame_build(ucontext_t *frame, const struct context *context,
                                   const void *vectors, unsigned length) {
    memset(frame, 0, offsetof(ucontext_t, uc_mcontext.__reserved));
    isa_write_frame(frame, context);
    struct fpsimd_context *neon = (struct fpsimd_context *)frame->uc_mcontext.__reserved;
    neon->head = (struct _aarch64_ctx){FPSIMD_MAGIC, sizeof *neon};
    struct _aarch64_ctx *end = after(neon);
    if (vectors && length <= MAX_VECTOR_BYTES) {
        struct vector_record *record = (struct vector_record *)end;
        *record =
            (struct vector_record){{SVE_MAGIC, vector_record_bytes(length)}, .length = length};
        memcpy(record->state, vectors, VECTOR_STATE_BYTES(length));
        end = after(record);
    }
    *end = (struct _aarch64_ctx){0};
    return neon;
}

bool frame_read_vectors(ucontext_t *frame, void *vectors) {
    const struct vector_record *record = find(frame, SVE_MAGIC);
    if (!record || record->head.size == sizeof *record)
        return false;
    memcpy(vectors, record->state, VECTOR_STATE_BYTES(record->length));
    return true;
}

void frame_write_vectors(ucontext_t *frame, const void *vectors, size_t bytes) {
    struct vector_record *record = find(frame, SVE_MAGIC);
    if (!record || record->length > MAX_VECTOR_BYTES)
        return;
    uint8_t *rest = (uint8_t *)after(record);
    size_t rest_bytes = frame_end(frame) - rest;
    record->head.size = MAX(record->head.size, vector_record_bytes(record->length));
    memmove(after(record), rest, rest_bytes);
    memcpy(record->state, vectors, bytes);
}

/* Extra space is needed only for ZA, or for vectors that are too long to count anyway. */
bool frame_uses_sme(ucontext_t *frame) {
    const struct vector_record *vectors = find(frame, SVE_MAGIC);
    const struct _aarch64_ctx *array = find(frame, RECORD_ZA);
    return (vectors && vectors->flags & VECTORS_STREAMING) ||
           (array && array->size > ZA_HEADER_BYTES) || find(frame, EXTRA_MAGIC);
}

siginfo_t *isa_frame_info(ucontext_t *frame) {
    return (siginfo_t *)frame - 1;
}

ucontext_t *isa_returning_frame(const struct context *context) {
    return &((struct whole_frame *)context->general[STACK])->context;
}

/* A handler starts with NEON's registers as they were, and the context remembers where SVE's are.
 */
void isa_load_extended_state(const ucontext_t *frame) {
    (void)frame;
}
