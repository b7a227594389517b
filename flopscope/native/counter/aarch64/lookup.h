/* The ways into and out of a block. */
#ifndef FLOPSCOPE_LOOKUP_H
#define FLOPSCOPE_LOOKUP_H

#include "emit.h"

/* Goes to the pc in x16. x16 and x17 have been borrowed. */
void emit_lookup(struct emitter *emitter);
/* Everything up to the block's body; and, if its code can change, the check of that. */
void emit_block_start(struct emitter *emitter);
void emit_exit(struct emitter *emitter, uint64_t target);
void emit_block_end(struct emitter *emitter);

#endif
