/* The records that follow the general registers in a signal frame. */
#ifndef FLOPSCOPE_FRAME_H
#define FLOPSCOPE_FRAME_H

#include "registers.h"

/* The longest SVE vector whose state fits in a frame of the usual size, and the longest of any
 * chip.
 */
#define MAX_VECTOR_BYTES 64

#define STATE_CONDITION_FLAGS 0xf0000000UL
#define STATE_BRANCH_TYPE (3UL << 10)

/* What sigreturn expects at the stack pointer. */
struct whole_frame {
    siginfo_t info;
    ucontext_t context;
};

/* The calling thread's SVE vector length; 0 without SVE. */
unsigned vector_bytes(void);

/* A frame that restores `context`, and leaves the alternate stack and all other state alone.
 * `vectors` may be NULL. Returns the room for NEON's registers, which the caller must fill in. */
struct fpsimd_context *frame_build(ucontext_t *frame, const struct context *context,
                                   const void *vectors, unsigned length);
/* Where the frame's last record ends. */
uint8_t *frame_end(ucontext_t *frame);

/* False if SVE's registers were dead. */
bool frame_read_vectors(ucontext_t *frame, void *vectors);
/* Writes the first `bytes` of SVE's state, making room for it if the kernel left none. */
void frame_write_vectors(ucontext_t *frame, const void *vectors, size_t bytes);
/* Streaming mode or the ZA array was on. */
bool frame_uses_sme(ucontext_t *frame);

#endif
