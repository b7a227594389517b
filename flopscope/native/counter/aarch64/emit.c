#include "emit.h"

#include "classify.h"
#include "isa.h"

#define HALFWORD_BITS 16
/* In CTR_EL0. A line's size is in words, as a power of two. */
#define CODE_LINE_SHIFT 0
#define DATA_LINE_SHIFT 16
#define LINE_SIZE_BITS 4
#define NO_CLEANING_NEEDED (1UL << 28)
#define NO_INVALIDATING_NEEDED (1UL << 29)
/* The commands of membarrier that end in SYNC_CORE, which some systems' headers lack. */
#define SYNCHRONISE_CORES (1 << 5)
#define REGISTER_TO_SYNCHRONISE_CORES (1 << 6)

void mark_here(struct emitter *emitter) {
    cache_add_mark(emitter->out, emitter->state);
    emitter->copying = false;
}

void mark_change(struct emitter *emitter, unsigned set, unsigned clear) {
    emitter->state.flags = (emitter->state.flags & ~clear) | set;
    mark_here(emitter);
}

void mark_arrived(struct emitter *emitter, uint64_t pc) {
    unsigned loan = emitter->state.flags & (MARK_STOLEN_LIVE | MARK_BASE_SAVED | MARK_BASE_BITS);
    emitter->state = (struct mark){.pc = pc, .site = NO_SITE, .flags = loan};
    mark_here(emitter);
}

void mark_instruction(struct emitter *emitter, uint64_t pc) {
    emitter->state.pc = pc;
    if (emitter->copying)
        return;
    struct mark mark = emitter->state;
    mark.flags |= MARK_COPY;
    cache_add_mark(emitter->out, mark);
    emitter->copying = true;
}

void emit_immediate(struct emitter *emitter, uint32_t opcode, unsigned d, unsigned n,
                    unsigned value) {
    emit_operation(emitter, opcode | value << A_SHIFT, d, n, 0);
}

void emit_bitfield(struct emitter *emitter, uint32_t opcode, unsigned d, unsigned n,
                   unsigned rotation, unsigned top) {
    emit_operation(emitter, opcode | top << A_SHIFT, d, n, rotation);
}

void emit_constant(struct emitter *emitter, unsigned reg, uint64_t value) {
    emit(emitter, OP_MOVZ | (uint16_t)value << N_SHIFT | reg);
    for (unsigned part = 1; value >>= HALFWORD_BITS; part++)
        if ((uint16_t)value)
            emit(emitter, OP_MOVK | part << HALFWORD_SHIFT | (uint16_t)value << N_SHIFT | reg);
}

void emit_with_slot(struct emitter *emitter, uint32_t opcode, unsigned reg, uint32_t offset) {
    emit_immediate(emitter, opcode, reg, base_register(emitter), offset / sizeof(uint64_t));
}

void emit_scratch_pair(struct emitter *emitter, uint32_t opcode) {
    uint32_t offset = SLOT(context.general[X16]) / sizeof(uint64_t) << PAIR_OFFSET_SHIFT;
    emit_operation(emitter, opcode | offset | X17 << A_SHIFT, X16, base_register(emitter), 0);
}

void emit_branch_by_slot(struct emitter *emitter, uint32_t offset) {
    emit_with_slot(emitter, OP_LDR, X17, offset);
    emit_operation(emitter, OP_BR, 0, X17, 0);
}

void emit_borrow(struct emitter *emitter) {
    mark_here(emitter);
    emit_scratch_pair(emitter, OP_STP);
    mark_change(emitter, MARK_SCRATCH_SAVED, 0);
}

void emit_give_back(struct emitter *emitter) {
    emit_scratch_pair(emitter, OP_LDP);
    mark_change(emitter, 0, MARK_SCRATCH_SAVED);
}

void emit_lend_stolen(struct emitter *emitter, unsigned base) {
    mark_here(emitter);
    emit_with_slot(emitter, OP_STR, base, SLOT(saved_base));
    mark_change(emitter, MARK_BASE_SAVED | base << MARK_BASE_SHIFT, 0);
    emit_move(emitter, base, STOLEN);
    emit_with_slot(emitter, OP_LDR, STOLEN, SLOT(context.general[STOLEN]));
    mark_change(emitter, MARK_STOLEN_LIVE, 0);
}

void emit_reclaim_stolen(struct emitter *emitter) {
    unsigned base = base_register(emitter);
    if (base == STOLEN)
        return;
    mark_here(emitter);
    emit_with_slot(emitter, OP_STR, STOLEN, SLOT(context.general[STOLEN]));
    mark_change(emitter, 0, MARK_STOLEN_LIVE);
    emit_move(emitter, STOLEN, base);
    emit_with_slot(emitter, OP_LDR, base, SLOT(saved_base));
    mark_change(emitter, 0, MARK_BASE_SAVED | MARK_BASE_BITS);
}

/* tbz has fewer bits for its offset, but is only ever aimed a few instructions ahead. */
void aim(uint32_t *instruction, const void *target) {
    uint32_t words = (const uint32_t *)target - instruction;
    *instruction |= field(words, 0, CONDITIONAL_OFFSET_BITS) << N_SHIFT;
}

void publish_code(const uint8_t *start, const uint8_t *end) {
    /* Reading it traps on some chips. */
    static uint64_t cache_type;
    if (!cache_type)
        __asm__ volatile("mrs %0, ctr_el0" : "=r"(cache_type));
    size_t data_line = INSTRUCTION_BYTES << field(cache_type, DATA_LINE_SHIFT, LINE_SIZE_BITS);
    size_t code_line = INSTRUCTION_BYTES << field(cache_type, CODE_LINE_SHIFT, LINE_SIZE_BITS);
    if (!(cache_type & NO_CLEANING_NEEDED))
        for (uint64_t at = (uint64_t)start & -data_line; at < (uint64_t)end; at += data_line)
            __asm__ volatile("dc cvau, %0" ::"r"(at) : "memory");
    __asm__ volatile("dsb ish" ::: "memory");
    if (!(cache_type & NO_INVALIDATING_NEEDED))
        for (uint64_t at = (uint64_t)start & -code_line; at < (uint64_t)end; at += code_line)
            __asm__ volatile("ic ivau, %0" ::"r"(at) : "memory");
    __asm__ volatile("dsb ish\n isb" ::: "memory");
}

void synchronise_cores(void) {
    if (sys(membarrier, SYNCHRONISE_CORES) == -EPERM &&
        !failed(sys(membarrier, REGISTER_TO_SYNCHRONISE_CORES)))
        sys(membarrier, SYNCHRONISE_CORES);
}

/* `b` is one of the few instructions that may be replaced while another core runs it. */
void isa_patch_branch(uint8_t *branch, const uint8_t *target) {
    uint32_t words = (target - branch) / INSTRUCTION_BYTES;
    PUBLISH(*(uint32_t *)branch, OP_B | field(words, 0, BRANCH_OFFSET_BITS));
    publish_code(branch, branch + INSTRUCTION_BYTES);
}

const uint8_t *isa_branch_target(const uint8_t *branch) {
    struct instruction instruction = classify(*(const uint32_t *)branch, (uint64_t)branch);
    return (const uint8_t *)relative_target(&instruction);
}
