/* The program's signal handlers run in the cache and see only the program's own state.
 *
 * The kernel still builds every frame, with the program's flags, mask and alternate stack. Only the
 * handler is ours: it rewrites the frame, and goes on to the program's. */
#ifndef FLOPSCOPE_SIGNALS_H
#define FLOPSCOPE_SIGNALS_H

#include <ucontext.h>

#include "thread.h"

extern struct action process_actions[SIGNAL_COUNT + 1];

/* Under the lock. The control signal stays wrapped, since one may still be on its way. */
void signals_wrap(struct action *actions);
void signals_wrap_control(struct action *actions);
void signals_unwrap(const struct action *actions);
/* An ignored signal stays ignored across an exec, but a wrapped one would not. */
void signals_before_exec(const struct action *actions);

/* Whether a pending signal will run a handler, once `mask` is in force, that lacks `unless_flags`.
 */
bool signals_pending_handler(uint64_t mask, uint64_t unless_flags, const struct action *actions);

void signals_send_control(int pid, int tid);

long signals_sigaction(struct thread *thread, int number, const struct action *wanted,
                       struct action *previous, size_t mask_bytes);
_Noreturn void signals_sigreturn(struct thread *thread);

/* Called by entry.S, with the mask that the kernel gave the handler. Returns, to the frame's
 * restorer, only in a thread that is not being counted. */
void signal_arrived(ucontext_t *frame, uint64_t handler_mask);

#endif
