/* Who may use a session. Only the thread that has claimed it touches its profiler; meanwhile its
 * context is current in that thread, and no other thread launches on it. */
#ifndef FLOPSCOPE_CUPTI_GATE_H
#define FLOPSCOPE_CUPTI_GATE_H

#include "state.h"

/* True while this thread has a claim. Its own driver calls must not come back to the bridge. */
bool has_claim(void);
/* Called with the lock held, and gives it up. False if the context has been destroyed. */
bool claim(struct session *session);
void release(struct session *session);
/* With the lock held. Waits out a claim, but the saver only for a time: a kernel may be waiting
 * for this very launch. */
void wait_at_gate(struct session *session);
/* Like `claim`, once the context is idle. False if a launch could not wait that long. */
bool claim_when_idle(struct session *session, int64_t patience);

#endif
