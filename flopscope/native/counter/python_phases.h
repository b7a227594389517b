/* Tells when the interpreter leaves a hot loop, at no cost while it stays there.
 *
 * The interpreter reaches each bytecode's handler, and each type's functions, by an indirect
 * branch, and every return in a library is one too. Once a loop has begun, all targets are taken
 * out of the lookup table, and the loop puts back the ones that it uses. Any other then sends the
 * thread to the runtime, as the end of a `for` does, or a library's path for larger arrays. A
 * change that uses no other target goes unseen, so what rests on this is reported as an estimate.
 *
 * The caller holds the lock. */
#ifndef FLOPSCOPE_PYTHON_PHASES_H
#define FLOPSCOPE_PYTHON_PHASES_H

#include "interpreter.h"

/* A target other than a gate was not in the table. True if it may have been taken out. */
bool phases_note_target(uint64_t pc);
/* A call to native code is being watched. */
void phases_note_call(void);
/* If a loop seems to have begun, starts to learn its targets and returns true.
 * With `keeps_targets`, those seen since the last loop began count as this one's. */
bool phases_begin_learning(bool keeps_targets);
/* The loop's targets are known, and no other has been seen since. */
bool phases_is_steady(void);

#endif
