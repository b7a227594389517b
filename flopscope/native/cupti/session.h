/* The sessions, one for each CUDA context: what launches, regions and the saver do to them. */
#ifndef FLOPSCOPE_CUPTI_SESSION_H
#define FLOPSCOPE_CUPTI_SESSION_H

#include "libraries.h"

struct session;

/* One driver call that is under way. A null `session` needs no ending. */
struct call {
    struct session *session;
    /* Set for a launch that is being replayed. */
    const char *kernel;
};

bool stream_is_captured(CUstream stream);

/* `kernel` is null for a graph. */
struct call session_begin_launch(CUcontext context, CUstream stream, const char *kernel);
/* The same for a kernel that is not to be counted. No replay starts until the call has ended. */
struct call session_skip_launch(CUcontext context, struct problem why);
void session_end_launch(struct call call, bool launched);
void session_begin_capture(CUcontext context);
void session_end_capture(CUcontext context);
void session_destroy(CUcontext context);

/* Waits for the kernels launched since the last boundary. */
void sessions_wait(void);
/* Call after a region has opened or closed. */
void sessions_boundary(void);
/* Starts counting on the current context, so that a region's time does not include that. */
void sessions_prepare(void);
/* Brings the ledger up to date. */
void sessions_collect(void);
/* The same, then frees the counters. Later launches are not counted. */
void sessions_close(void);
/* For the saver: collects, holding up launches for at most `patience`. False if it could not. */
bool sessions_save(int64_t patience);
/* For the saver: answers other processes that have asked for the counters. */
void sessions_answer(int64_t patience);
/* For a forked child. */
void sessions_reset(void);

#endif
