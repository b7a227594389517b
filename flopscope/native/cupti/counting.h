/* Running a session's profiler, and crediting what it counts. All of these need a claim.
 *
 * Under FAST, one range is always open, and a region's boundary swaps it for the next. Under EXACT,
 * the profiler runs only round each kernel. */
#ifndef FLOPSCOPE_CUPTI_COUNTING_H
#define FLOPSCOPE_CUPTI_COUNTING_H

#include "state.h"

bool find_card(struct session *session);
/* Has the profiler running with `set`, if it can be. */
bool count_with(struct session *session, enum set set);
/* Ends the open range, unless it is empty, and opens the next. */
void next_range(struct session *session);
/* After a launch under EXACT. `kernel` is null if the launch failed. */
void collect_kernel(struct session *session, const char *kernel);
void collect_and_go_on(struct session *session);
void collect_and_close(struct session *session);

#endif
