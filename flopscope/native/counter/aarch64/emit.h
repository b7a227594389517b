/* Writing AArch64 code, and the marks that say how to get the program's state back from it. */
#ifndef FLOPSCOPE_EMIT_H
#define FLOPSCOPE_EMIT_H

#include "cache.h"
#include "encodings.h"
#include "thread.h"

enum {
    /* x16 and x17. */
    MARK_SCRATCH_SAVED = MARK_FIRST_ISA_FLAG << 0,
    MARK_PC_IN_X16 = MARK_FIRST_ISA_FLAG << 1,
    MARK_PC_IN_TARGET = MARK_FIRST_ISA_FLAG << 2,
    /* These have been counted for an instruction that has not run yet. */
    MARK_FIRST_AMOUNT = MARK_FIRST_ISA_FLAG << 3,
    MARK_SECOND_AMOUNT = MARK_FIRST_ISA_FLAG << 4,
    /* x28 holds the program's value. */
    MARK_STOLEN_LIVE = MARK_FIRST_ISA_FLAG << 5,
    /* The register's number is in the top bits. */
    MARK_BASE_SAVED = MARK_FIRST_ISA_FLAG << 6,
    MARK_BASE_SHIFT = 11,
    MARK_BASE_BITS = 0x1f << MARK_BASE_SHIFT
};

#define SLOT(field) offsetof(struct registers, field)

struct emitter {
    struct translation *out;
    /* What holds for the code about to be emitted. */
    struct mark state;
    /* The last mark is a MARK_COPY that still holds. */
    bool copying;
};

/* The register that points at the thread. */
static inline unsigned base_register(const struct emitter *emitter) {
    unsigned flags = emitter->state.flags;
    return flags & MARK_STOLEN_LIVE ? flags >> MARK_BASE_SHIFT : STOLEN;
}

/* Returns where it went. */
static inline uint32_t *emit(struct emitter *emitter, uint32_t code) {
    uint32_t *place = (uint32_t *)emitter->out->cursor;
    *place = code;
    emitter->out->cursor += INSTRUCTION_BYTES;
    return place;
}

static inline void emit_operation(struct emitter *emitter, uint32_t opcode, unsigned d, unsigned n,
                                  unsigned m) {
    emit(emitter, opcode | d << D_SHIFT | n << N_SHIFT | m << M_SHIFT);
}

static inline void emit_move(struct emitter *emitter, unsigned to, unsigned from) {
    emit_operation(emitter, OP_ORR, to, ZERO, from);
}

/* Each of these adds a mark at the cursor. */
void mark_here(struct emitter *emitter);
void mark_change(struct emitter *emitter, unsigned set, unsigned clear);
/* The program has reached `pc`, outside any site. */
void mark_arrived(struct emitter *emitter, uint64_t pc);
/* The program is at the start of the instruction at `pc`. This holds for the next instruction
 * emitted, and beyond that only if it is an exact copy. */
void mark_instruction(struct emitter *emitter, uint64_t pc);

/* add or sub; or ldr or str, for which the value is in units of 8 bytes. */
void emit_immediate(struct emitter *emitter, uint32_t opcode, unsigned d, unsigned n,
                    unsigned value);
/* bfm or ubfm. */
void emit_bitfield(struct emitter *emitter, uint32_t opcode, unsigned d, unsigned n,
                   unsigned rotation, unsigned top);
void emit_constant(struct emitter *emitter, unsigned reg, uint64_t value);
/* ldr or str of a slot. */
void emit_with_slot(struct emitter *emitter, uint32_t opcode, unsigned reg, uint32_t offset);
/* ldp or stp of x16 and x17, with no mark. */
void emit_scratch_pair(struct emitter *emitter, uint32_t opcode);
/* Branches to the address in a slot, by way of x17. */
void emit_branch_by_slot(struct emitter *emitter, uint32_t offset);

/* Keep x16 and x17 in their slots, so that generated code can use them. */
void emit_borrow(struct emitter *emitter);
void emit_give_back(struct emitter *emitter);
/* Gives the program its x28 for a while, and points `base` at the thread instead. */
void emit_lend_stolen(struct emitter *emitter, unsigned base);
/* Does nothing if it is not on loan. */
void emit_reclaim_stolen(struct emitter *emitter);

/* Points a conditional branch or a literal load, so far with no offset, at a place in its block. */
void aim(uint32_t *instruction, const void *target);
/* Makes code that has just been written visible to instruction fetch on every core. */
void publish_code(const uint8_t *start, const uint8_t *end);
/* Another core may already have fetched what was there before, running ahead past the last block's
 * end. This has each core that runs the process fetch again, as an isb of its own would. */
void synchronise_cores(void);

#endif
