/* Without the launcher, the software counter has the process while any pass of Python's is open.
 * That is decided here, where no KeyboardInterrupt can come between a pass and its take-over.
 * Callers hold the markers' lock, but for `takeover_is_held`. */
#ifndef FLOPSCOPE_MARKERS_TAKEOVER_H
#define FLOPSCOPE_MARKERS_TAKEOVER_H

#include <stdbool.h>
#include <stdint.h>

/* The entry points of counter/library.c. Until they are given, holds are only counted. */
void takeover_use(int (*take_over)(void), void (*let_go)(void));
/* If the counter refuses, the meters count nothing from then on. */
void takeover_hold(void);
void takeover_release(void);
void takeover_release_all(void);
bool takeover_is_held(void);
/* The `enum gap` with which the counter refused, or GAP_NONE. */
int takeover_refusal(void);
/* How often it has let go. A pass of C's in another thread can span that. */
uint64_t takeover_let_gos(void);

#endif
