/* Charges what has been counted since the last look to the Python line that a thread is in, as
 * NODE_SETTLEDs. A pool is any thread that has made no call from Python.
 *
 * The caller holds the lock, and is at a call from the interpreter or its return. Each function
 * adds an estimate of its time to `cost_ns`. */
#ifndef FLOPSCOPE_PYTHON_LEDGER_H
#define FLOPSCOPE_PYTHON_LEDGER_H

#include "interpreter.h"
#include "thread.h"

/* The interpreter's current frame in this thread, or 0. */
uint64_t ledger_frame_of(struct thread *thread, int64_t *cost_ns);
/* Anywhere in the thread: the native frames inside its innermost Python one, or NULL. */
const struct stack_walk *ledger_native_frames(const struct thread *thread, int64_t *cost_ns);
/* Returns the passes charged. */
int64_t ledger_charge(struct thread *thread, bool with_pools, int64_t *cost_ns);
/* Passes over counts whose line is not known. */
void ledger_skip(struct thread *thread, bool with_pools, int64_t *cost_ns);
/* This thread's calls are going unwatched. `is_steady` if it is in the loop of the last charges. */
void ledger_note_gap(const struct thread *thread, bool is_steady);
/* Its calls have gone unwatched since it was in that loop. */
bool ledger_is_in_steady_gap(const struct thread *thread);
/* The lines charged since the last steady gap are those that were before it. */
bool ledger_has_same_lines(void);
/* The charges so far say nothing of the next gap. */
void ledger_begin_phase(void);
/* For a new image, whose nodes and counters start again. */
void ledger_clear(void);

#endif
