#include "counting.h"

#include "handover.h"
#include "saver.h"

enum { HANDOVER_TRIES = 30 };
#define HANDOVER_PAUSE (50 * MILLISECOND)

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

static size_t capacity_for(enum set set) {
    return set == FAST && ledger.has_regions ? MANY_RANGES : FEW_RANGES;
}

static struct problem try_counters(struct session *session, enum set set) {
    size_t capacity = capacity_for(set);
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

bool find_card(struct session *session) {
    CUdevice device;
    if (!session->card && driver.cuCtxGetDevice(&device) == CUDA_SUCCESS)
        session->card = card_use(device);
    session->failed |= !session->card;
    return session->card;
}

bool count_with(struct session *session, enum set set) {
    if (session->failed || !find_card(session))
        return false;
    struct range_profiler *profiler = &session->profiler;
    if (profiler->object && profiler->set == set && profiler->capacity == capacity_for(set))
        return check(session, resume(session));
    if (!check(session, collect(session, NULL)))
        return false;
    range_close(profiler);
    return check(session, take_counters(session, set));
}

void collect_and_go_on(struct session *session) {
    if (session->profiler.pushed && check(session, collect(session, NULL)))
        check(session, resume(session));
}

void collect_and_close(struct session *session) {
    if (session->profiler.object && check(session, collect(session, NULL)))
        free_counters(session);
}

void next_range(struct session *session) {
    if (!session->launched || !check(session, finish_range(session)))
        return;
    bool full = session->finished == session->profiler.capacity;
    if (!full || check(session, collect(session, NULL)))
        check(session, resume(session));
}

void collect_kernel(struct session *session, const char *kernel) {
    check(session, collect(session, kernel));
}
