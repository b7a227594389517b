#include "session.h"

#include "handover.h"
#include "ledger.h"
#include "mute.h"
#include "range.h"
#include "report.h"
#include "saver.h"

enum {
    MAX_SESSIONS = 128,
    /* Ranges between two collections, which take 27 ms. Each takes 1.1 MB on the card. */
    MANY_RANGES = 64,
    FEW_RANGES = 8,
    HANDOVER_TRIES = 30,
};
#define HANDOVER_PAUSE (50 * MILLISECOND)

struct session {
    /* Null in a free slot. */
    CUcontext context;
    struct card *card;

    /* The gate, under the lock. Launches pass together; a claim excludes them and other claims. */
    unsigned launching;
    bool claimed;
    /* While the saver waits for the context to fall idle: when launches stop waiting for it. */
    int64_t draining_until;
    bool drain_interrupted;
    unsigned captures;
    bool launched_lately;

    /* Changed under a claim, but for `launched` and its range's owners, which a launch sets. */
    struct range_profiler profiler;
    bool failed;
    bool gave_way;
    /* Whether the open range has work, and the owners of each range since the last collection. */
    bool launched;
    size_t finished;
    struct owners owners[MANY_RANGES];
};

static struct session sessions[MAX_SESSIONS];
static atomic_size_t slots_used;
static bool closed_for_good;
static _Thread_local bool busy;
static _Thread_local const struct flopscope_counter *muted;

#define EACH(session)                                                                              \
    for (struct session *session = sessions; session < sessions + slots_used; session++)

bool session_busy(void) {
    return busy;
}

/* The gate. */

static void step_in(CUcontext context) {
    busy = true;
    muted = mute();
    driver.cuCtxPushCurrent(context);
}

static void step_out(void) {
    CUcontext context;
    driver.cuCtxPopCurrent(&context);
    unmute(muted);
    busy = false;
}

/* Called with the lock held, and gives it up. False if the context has been destroyed. */
static bool claim(struct session *session) {
    while (session->claimed || session->draining_until)
        await();
    CUcontext context = session->context;
    session->claimed = context != NULL;
    while (session->launching)
        await();
    unlock();
    if (context)
        step_in(context);
    return context != NULL;
}

static void release(struct session *session) {
    step_out();
    lock();
    session->claimed = false;
    wake();
    unlock();
}

/* With the lock held. A kernel may be waiting for the very launch that the saver holds up. */
static void wait_at_gate(struct session *session) {
    while (session->claimed || now() < session->draining_until) {
        if (session->claimed) {
            await();
        } else {
            unlock();
            pause_for(MILLISECOND / 5);
            lock();
        }
    }
    session->drain_interrupted = true;
}

/* With the lock held. Claims the session once its context is idle, unless a launch cannot wait. */
static bool claim_when_idle(struct session *session, int64_t patience) {
    while (session->claimed)
        await();
    CUcontext context = session->captures ? NULL : session->context;
    if (!context) {
        unlock();
        return false;
    }
    session->draining_until = now() + patience;
    session->drain_interrupted = false;
    while (session->launching)
        await();
    bool idle = !session->drain_interrupted;
    unlock();
    step_in(context);
    if (idle)
        driver.cuCtxSynchronize();
    lock();
    session->draining_until = 0;
    session->claimed = idle = !session->drain_interrupted;
    wake();
    unlock();
    if (!idle)
        step_out();
    return idle;
}

static struct session *find(CUcontext context) {
    EACH(session) {
        if (session->context == context)
            return session;
    }
    return NULL;
}

/* Returns with the lock held. Without a launcher, nothing is counted until a region is open. */
static struct session *find_or_add(CUcontext context, bool even_outside_regions) {
    lock();
    struct session *session = context && !closed_for_good ? find(context) : NULL;
    if (session || !context || closed_for_good)
        return session;
    if (!plan.folder && !ledger.open.count && !even_outside_regions)
        return NULL;
    if (!(session = find(NULL)) && slots_used < MAX_SESSIONS)
        session = &sessions[slots_used++];
    if (session)
        *session = (struct session){.context = context};
    else
        ledger.problem = PROBLEM("too_many");
    return session;
}

/* Counting, all under a claim. */

static void credit(struct session *session, const struct owners *owners, const char *kernel,
                   const uint64_t *counts) {
    int device = session->card->device;
    enum set set = session->profiler.set;
    lock();
    if (plan.folder || owners->count)
        tally_add(&ledger.total, device, set, counts);
    if (kernel)
        tally_add(tally_of_kernel(kernel), device, set, counts);
    for (size_t i = 0; i < owners->count; i++)
        tally_add(owners->tallies[i], device, set, counts);
    unlock();
}

static void forget_ranges(struct session *session) {
    lock();
    for (size_t i = 0; i < MANY_RANGES; i++)
        owners_release(&session->owners[i]);
    session->finished = 0;
    session->launched = false;
    unlock();
}

static struct problem finish_range(struct session *session) {
    TRY(range_pop(&session->profiler));
    lock();
    session->finished++;
    session->launched = false;
    unlock();
    return NO_PROBLEM;
}

/* Leaves the profiler stopped. `kernel` is the one that has just been replayed, if any. */
static struct problem collect(struct session *session, const char *kernel) {
    struct range_profiler *profiler = &session->profiler;
    if (!profiler->started)
        return NO_PROBLEM;
    if (profiler->pushed)
        TRY(finish_range(session));
    size_t count;
    TRY(range_collect(profiler, &count));
    if (kernel ? !count : count != session->finished)
        card_note(session->card, PROBLEM("lost"));
    for (size_t i = 0; i < count && i < MANY_RANGES; i++) {
        uint64_t counts[MAX_METRICS] = {0};
        struct problem problem = metrics_read(&profiler->metrics, profiler->data, i, counts);
        if (problem.what)
            card_note(session->card, problem);
        else
            credit(session, &session->owners[kernel ? 0 : i], kernel, counts);
    }
    forget_ranges(session);
    return NO_PROBLEM;
}

static struct problem resume(struct session *session) {
    if (!session->profiler.started)
        TRY(range_start(&session->profiler));
    bool needs_range = session->profiler.set == FAST && !session->profiler.pushed;
    return needs_range ? range_push(&session->profiler, session->finished) : NO_PROBLEM;
}

static void free_counters(struct session *session) {
    if (session->profiler.object && !session->gave_way)
        handover_take(session->card);
    range_close(&session->profiler);
    forget_ranges(session);
}

/* Any problem ends the session's counting: the program goes on without it. */
static bool check(struct session *session, struct problem problem) {
    if (problem.what) {
        session->failed = true;
        card_note(session->card, problem);
        free_counters(session);
    }
    return !problem.what;
}

static struct problem try_counters(struct session *session, enum set set) {
    size_t capacity = set == FAST && ledger.has_regions ? MANY_RANGES : FEW_RANGES;
    struct problem problem =
        range_open(&session->profiler, session->context, session->card, set, capacity);
    if (!problem.what)
        problem = resume(session);
    if (problem.what)
        range_close(&session->profiler);
    return problem;
}

static struct problem take_counters(struct session *session, enum set set) {
    struct problem problem = try_counters(session, set);
    /* One that has given way never asks, or two ranks would take turns at every step. */
    bool asked = problem.code == CUPTI_ERROR_HARDWARE_BUSY && !session->gave_way &&
                 handover_take(session->card);
    for (int tries = 0; asked && tries < HANDOVER_TRIES; tries++) {
        pause_for(HANDOVER_PAUSE);
        problem = try_counters(session, set);
        asked = problem.code == CUPTI_ERROR_HARDWARE_BUSY && !handover_is_held(session->card);
    }
    TRY(problem);
    handover_hold(session->card);
    card_counted(session->card);
    saver_watch_exit();
    return NO_PROBLEM;
}

static bool find_card(struct session *session) {
    CUdevice device;
    if (!session->card && driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        session->card = card_use(device);
    session->failed |= !session->card;
    return session->card;
}

/* Has the profiler running with `set`, if it can be. */
static bool count_with(struct session *session, enum set set) {
    if (session->failed || closed_for_good || !find_card(session))
        return false;
    struct range_profiler *profiler = &session->profiler;
    if (profiler->object && profiler->set == set)
        return check(session, resume(session));
    if (!check(session, collect(session, NULL)))
        return false;
    range_close(profiler);
    return check(session, take_counters(session, set));
}

static void collect_and_go_on(struct session *session) {
    if (session->profiler.pushed && check(session, collect(session, NULL)))
        check(session, resume(session));
}

static void collect_and_close(struct session *session) {
    if (session->profiler.object && check(session, collect(session, NULL)))
        free_counters(session);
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
        counting = count_with(session, set);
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
        check(call.session, collect(call.session, launched ? call.kernel : NULL));
        release(call.session);
    } else {
        lock();
        if (!--call.session->launching)
            wake();
        unlock();
    }
}

void session_skip_launch(CUcontext context, struct problem why) {
    struct session *session = find_or_add(context, false);
    if (!session) {
        unlock();
    } else if (claim(session)) {
        if (find_card(session))
            card_note(session->card, why);
        release(session);
    }
}

static void next_range(struct session *session) {
    if (!session->launched || !check(session, finish_range(session)))
        return;
    bool full = session->finished == session->profiler.capacity;
    if (!full || check(session, collect(session, NULL)))
        check(session, resume(session));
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
    struct session *session = context ? find(context) : NULL;
    if (session && session->captures)
        session->captures--;
    unlock();
}

void session_destroy(CUcontext context) {
    lock();
    struct session *session = context ? find(context) : NULL;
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
    CUcontext context = NULL;
    driver.cuCtxGetCurrent(&context);
    struct session *session = find_or_add(context, false);
    if (!session || session->card || session->failed || plan.exact) {
        unlock();
    } else if (claim(session)) {
        if (!session->captures)
            count_with(session, FAST);
        release(session);
    }
}

void sessions_collect(void) {
    for_each_due(has_work, collect_and_go_on, "region_in_capture");
    lock_and_publish();
}

void sessions_close(bool for_good) {
    lock();
    closed_for_good |= for_good;
    unlock();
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
