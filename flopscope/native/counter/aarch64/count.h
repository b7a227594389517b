/* The code that counts. None of it changes the flags. */
#ifndef FLOPSCOPE_COUNT_H
#define FLOPSCOPE_COUNT_H

#include "classify.h"
#include "emit.h"

#define MAX_BLOCK_INSTRUCTIONS 160

/* The site that counts this straight run of instructions: NO_SITE if none of them counts, or if
 * the record is full, which sets the translation's gap. */
uint32_t count_site(struct emitter *emitter, const struct instruction *first, size_t count);
/* Adds 1 to the counter of the emitter's current site. */
void emit_count(struct emitter *emitter);

/* Some instructions also count an amount that is known only as they run: the lanes that a predicate
 * switches off, or the bytes of a range. */
bool counts_amount(const struct instruction *instruction);
void emit_amount(struct emitter *emitter, const struct instruction *instruction);

bool share_lanes(const struct instruction *one, const struct instruction *other);
/* Borrows x16 and x17, and returns a branch that is taken if the instruction has no idle lane. */
uint32_t *emit_test_of_lanes(struct emitter *emitter, const struct instruction *instruction);

#endif
