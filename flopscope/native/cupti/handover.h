/* A card's counters serve one process at a time. Within one run, an idle holder gives them to a
 * process that asks, such as a child that it is waiting for.
 *
 * The holder keeps a token in the launcher's folder. Removing it is the request, and putting
 * it back is the refusal. */
#ifndef FLOPSCOPE_CUPTI_HANDOVER_H
#define FLOPSCOPE_CUPTI_HANDOVER_H

#include "cards.h"

/* Puts the token down, which also refuses a request. */
void handover_hold(const struct card *card);
/* Takes the token away. False if there was none: whoever has the counters is not of this run. */
bool handover_take(const struct card *card);
bool handover_is_held(const struct card *card);

#endif
