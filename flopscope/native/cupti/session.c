#include "session.h"

#include "counting.h"
#include "gate.h"
#include "handover.h"
#include "report.h"

enum { MAX_SESSIONS = 128 };

static struct session sessions[MAX_SESSIONS];
static atomic_size_t slots_used;
static atomic_bool closed;

#define EACH(session)                                                                              \
    for (struct session *session = sessions; session < sessions + slots_used; session++)

static struct session *find(CUcontext context) {
    EACH(session) {
        if (context && session->context == context)
            return session;
    }
    return NULL;
}

/* A destroyed context's slot stays taken until its last claim is released. */
static struct session *free_slot(void) {
    EACH(session) {
        if (!session->context && !session->claimed)
            return session;
    }
    return slots_used < MAX_SESSIONS ? &sessions[slots_used++] : NULL;
}

/* Returns with the lock held. Without a launcher, nothing is counted until a region is open. */
static struct session *find_or_add(CUcontext context, bool even_outside_regions) {
    lock();
    if (!context || closed)
        return NULL;
    struct session *session = find(context);
    if (session)
        return session;
    if (!plan.folder && !ledger.open.count && !even_outside_regions)
        return NULL;
    session = free_slot();
    if (session)
        *session = (struct session){.context = context};
    else
        ledger.problem = PROBLEM("too_many");
    return session;
}

/* The ledger. These need the lock held. */

static bool has_work(const struct session *session) {
    return session->context && (session->launched || session->finished);
}

static void mark_launch(struct session *session) {
    session->launched_lately = true;
    if (!session->launched)
        session->owners[session->finished] = owners_now();
    session->launched = true;
    /* Said at once, so that the launcher knows if the process dies before the next save. */
    if (!ledger.unsaved) {
        ledger.unsaved = true;
        report_publish();
    }
}

static void publish(void) {
    bool unsaved = false;
    EACH(session) {
        unsaved |= has_work(session);
    }
    if (ledger.unsaved) {
        ledger.unsaved = unsaved;
        report_publish();
    }
}

static void lock_and_publish(void) {
    lock();
    publish();
    unlock();
}

/* What the program does. */

bool stream_is_captured(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    driver.cuStreamIsCapturing(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static struct call claim_for_launch(struct session *session, const char *kernel) {
    if (!claim(session))
        return (struct call){0};
    /* Replay would run only a graph's first kernel, so graphs get the single pass. */
    enum set set = plan.exact && kernel ? EXACT : FAST;
    bool counting = false;
    if (!session->captures)
        counting = !closed && count_with(session, set);
    else if (find_card(session))
        card_note(session->card, PROBLEM("launched_in_capture"));
    lock();
    if (counting)
        mark_launch(session);
    session->launching += counting && set == FAST;
    unlock();
    if (counting && set == EXACT)
        return (struct call){session, kernel};
    release(session);
    return (struct call){counting ? session : NULL, NULL};
}

struct call session_begin_launch(CUcontext context, CUstream stream, const char *kernel) {
    struct session *session = find_or_add(context, false);
    if (closed && !ledger.problem.what) {
        ledger.problem = PROBLEM("launched_at_exit");
        report_publish();
    }
    bool may_be_captured = session && (session->captures || !session->card);
    if (may_be_captured) {
        unlock();
        if (stream_is_captured(stream))
            return (struct call){0};
        lock();
    }
    if (session)
        wait_at_gate(session);
    bool wanted = plan.folder || ledger.open.count;
    if (!session || session->failed || (!wanted && !session->profiler.pushed)) {
        unlock();
        return (struct call){0};
    }
    if (!session->profiler.pushed || (plan.exact && kernel))
        return claim_for_launch(session, kernel);
    mark_launch(session);
    session->launching++;
    unlock();
    return (struct call){session, NULL};
}

void session_end_launch(struct call call, bool launched) {
    if (call.kernel) {
        collect_kernel(call.session, launched ? call.kernel : NULL);
        release(call.session);
    } else {
        lock();
        if (!--call.session->launching)
            wake();
        unlock();
    }
}

struct call session_skip_launch(CUcontext context, struct problem why) {
    struct session *session = find_or_add(context, false);
    if (!session) {
        unlock();
        return (struct call){0};
    }
    if (!claim(session))
        return (struct call){0};
    if (find_card(session))
        card_note(session->card, why);
    lock();
    session->launching++;
    unlock();
    release(session);
    return (struct call){session, NULL};
}

void session_begin_capture(CUcontext context) {
    struct session *session = find_or_add(context, true);
    if (!session) {
        unlock();
        return;
    }
    /* No range can end during a capture, so regions inside it must find the open one empty. */
    if (ledger.has_regions && session->launched && !session->captures) {
        if (claim(session)) {
            if (!session->captures)
                next_range(session);
            release(session);
        }
        lock();
    }
    wait_at_gate(session);
    session->captures++;
    unlock();
}

void session_end_capture(CUcontext context) {
    lock();
    struct session *session = find(context);
    if (session && session->captures)
        session->captures--;
    unlock();
}

void session_destroy(CUcontext context) {
    lock();
    struct session *session = find(context);
    if (!session) {
        unlock();
    } else if (claim(session)) {
        collect_and_close(session);
        lock();
        session->context = NULL;
        publish();
        unlock();
        release(session);
    }
}

/* What regions and the saver ask for. */

/* Does `action` under a claim to each session that is `due`. In a capture, it notes `instead`. */
static void for_each_due(bool (*due)(const struct session *), void (*action)(struct session *),
                         const char *instead) {
    EACH(session) {
        lock();
        if (!session->context || !due(session)) {
            unlock();
        } else if (claim(session)) {
            if (!session->captures)
                action(session);
            else if (instead && due(session))
                card_note(session->card, PROBLEM(instead));
            release(session);
        }
    }
}

static bool has_launched(const struct session *session) {
    return session->launched;
}

static bool has_counters(const struct session *session) {
    return session->profiler.object;
}

static void synchronise(struct session *session) {
    (void)session;
    driver.cuCtxSynchronize();
}

void sessions_wait(void) {
    for_each_due(has_launched, synchronise, NULL);
}

void sessions_boundary(void) {
    for_each_due(has_launched, next_range, "region_in_capture");
}

void sessions_prepare(void) {
    CUcontext context;
    /* It fails in a forked child, where CUDA cannot be used. */
    if (driver.cuCtxGetCurrent(&context) != CUDA_SUCCESS)
        return;
    struct session *session = find_or_add(context, false);
    /* One that began before the first region has too few ranges for many boundaries. */
    bool ready = session && session->card && session->profiler.capacity != FEW_RANGES;
    if (!session || ready || session->failed || plan.exact) {
        unlock();
    } else if (claim(session)) {
        if (!session->captures && !closed)
            count_with(session, FAST);
        release(session);
    }
}

void sessions_collect(void) {
    for_each_due(has_work, collect_and_go_on, "region_in_capture");
    lock_and_publish();
}

void sessions_close(void) {
    closed = true;
    for_each_due(has_counters, collect_and_close, NULL);
    lock_and_publish();
}

bool sessions_save(int64_t patience) {
    bool saved = true;
    EACH(session) {
        lock();
        if (!has_work(session) || session->captures) {
            unlock();
        } else if (claim_when_idle(session, patience)) {
            collect_and_go_on(session);
            release(session);
        } else {
            saved = false;
        }
    }
    lock_and_publish();
    return saved;
}

void sessions_answer(int64_t patience) {
    EACH(session) {
        lock();
        bool idle = !session->launched_lately;
        session->launched_lately = false;
        struct card *card = session->card;
        if (session->claimed || !has_counters(session) || handover_is_held(card)) {
            unlock();
            continue;
        }
        if (!idle)
            unlock();
        if (idle && claim_when_idle(session, patience)) {
            session->gave_way = true;
            collect_and_close(session);
            release(session);
            lock_and_publish();
        } else {
            handover_hold(card);
        }
    }
}

void sessions_reset(void) {
    slots_used = 0;
}
