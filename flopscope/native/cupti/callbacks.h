/* CUPTI's callbacks, which tell the sessions what the program does. */
#ifndef FLOPSCOPE_CUPTI_CALLBACKS_H
#define FLOPSCOPE_CUPTI_CALLBACKS_H

#include "common.h"

/* A process has room for one subscriber. */
struct problem subscribe(void);
void unsubscribe(void);
bool is_subscribed(void);

#endif
