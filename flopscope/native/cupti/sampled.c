#include "sampled.h"

#include "claims.h"
#include "counting.h"
#include "schedule.h"
#include "session.h"
#include "trace.h"

#define TRIAL_PATIENCE (250 * MILLISECOND)
/* For about this long the card is idle before a sample, while the trace is brought in. */
#define DRAINING_COST (MILLISECOND / 5)

static bool may_count(const struct session *session) {
    return !session->failed && !session->captures && (plan.folder || ledger.open.count);
}

/* Takes the lock, and ends the thread's stall. */
static void charge(struct session *session, int64_t cost, int64_t stalled) {
    lock();
    session->budget.spent += cost;
    stall_end(stalled);
    unlock();
}

static bool reach(struct session *session, struct choice choice, bool needs_tensor) {
    /* Changing the set costs 0.2 s, and a program that has cuBLAS is likely to come to it. */
    bool tensor = needs_tensor || session->budget.uses_tensor ||
                  session->profiler.set == ROTATING_WITH_TENSOR ||
                  (!session->profiler.object && is_loaded("libcublas"));
    session->budget.uses_tensor |= needs_tensor;
    int64_t began = now();
    lock();
    stall_begin(began);
    unlock();
    bool reopens = !session->profiler.object && session->gave_way;
    bool counting = count_with(session, tensor ? ROTATING_WITH_TENSOR : ROTATING, choice.urgent);
    int64_t opened = now();
    counting = counting && turn_to(session, choice.metrics);
    charge(session, now() - (reopens ? began : opened), now() - began);
    return counting;
}

/* Under a claim, with the context idle. */
static struct call begin_sample(struct session *session, const struct launch *launch,
                                struct stratum *stratum) {
    struct call call = {session, stratum, now(), .traced = !is_patched(session)};
    if (!call.traced && !trace_pause())
        return (struct call){0};
    struct range *range = fresh_range(session);
    if (!range) {
        if (!call.traced)
            trace_resume();
        return (struct call){0};
    }
    lock();
    if (call.traced) {
        while (gate.closed)
            await();
        gate.launches++;
        stratum->awaited++;
        session->marks.awaited++;
        trace_mark(session, launch->id);
    }
    stall_begin(call.began);
    session_note_launch(session);
    range->stratum = stratum;
    range->sample = stratum_add_sample(stratum, call.traced ? 0 : stratum_forecast(stratum));
    unlock();
    return call;
}

struct call sampled_begin(struct session *session, const struct launch *launch,
                          struct stratum *stratum) {
    struct choice choice = {0};
    bool samples = false;
    trace_take_in();
    bool covers = stratum
                      ? !can_be_sampled(stratum->kernel) && !(stratum->kernel->kinds & COMMUNICATES)
                      : launch->opaque;
    if (may_count(session)) {
        if (stratum)
            choice = schedule_choose(session, stratum, 0);
        if (!(samples = choice.metrics))
            choice = (struct choice){schedule_turn(session, covers), covers};
    }
    if (choice.metrics || (trace_is_behind(session) && now() > session->budget.retry_at)) {
        bool needs_tensor = samples ? stratum->kernel->kinds & TENSOR : covers;
        if (session_claim_idle(session)) {
            if (choice.metrics && reach(session, choice, needs_tensor) && samples) {
                struct call call = begin_sample(session, launch, stratum);
                if (call.session)
                    return call;
            }
            release(session);
        }
        lock();
        wait_at_gate(session);
    }
    if (stratum)
        schedule_pass_over(session, stratum);
    trace_mark(session, launch->id);
    session_note_launch(session);
    struct call call = enter_gate(session);
    session->marks.awaited += call.traced = stratum != NULL;
    unlock();
    return call;
}

/* The launch turns out to be no sample. Its range stays open, as a check. */
static void withdraw(struct session *session) {
    struct range *range = &session->ranges[session->finished];
    range->stratum = NULL;
    range->sample = NULL;
}

/* Gives the launch's time at full speed. */
static int64_t end_patched(struct call call, bool launched) {
    struct session *session = call.session;
    struct range *range = &session->ranges[session->finished];
    driver.cuCtxSynchronize();
    lock();
    int64_t forecast = launched ? stratum_forecast(call.stratum) : 0;
    if (launched) {
        int64_t slowed = forecast ? 0 : now() - call.began;
        credit(&range->owners,
               &(struct entry){COUNTED, session->card->device, call.stratum,
                               range_metrics(&session->profiler), 1, forecast, slowed, NULL});
        credit_time(&range->owners, forecast + slowed);
        trace_missed(session, call.began);
        stratum_ran(call.stratum, call.began, now());
    } else {
        withdraw(session);
    }
    /* The pattern of its times must have no hole. */
    if (forecast)
        stratum_time(call.stratum, forecast);
    unlock();
    next_range(session);
    trace_resume();
    return forecast;
}

/* Gives the launch's time, or -1 if it is no sample. */
static int64_t end_traced(struct call call, bool launched) {
    struct session *session = call.session;
    struct stratum *stratum = call.stratum;
    lock();
    if (!--gate.launches)
        wake();
    int64_t patience = TRIAL_PATIENCE + 2 * stratum_latest(stratum);
    unlock();
    bool ended = launched && wait_until_idle(session, patience);
    if (ended)
        trace_flush(session, 0);
    lock();
    stratum->kernel->independent |= ended;
    stratum->kernel->failed_trials += launched && !ended;
    session->marks.awaited -= !launched;
    if (!ended) {
        stratum->awaited -= stratum->awaited > 0;
        withdraw(session);
        schedule_pass_over(session, stratum);
    }
    int64_t nanoseconds = stratum_latest(stratum);
    unlock();
    if (ended)
        next_range(session);
    return ended ? nanoseconds : -1;
}

void sampled_end(struct call call, bool launched) {
    struct session *session = call.session;
    metric_mask metrics = range_metrics(&session->profiler);
    bool fills = session->finished + 1 == session->profiler.capacity;
    int64_t nanoseconds = (call.traced ? end_traced : end_patched)(call, launched);
    int64_t cost = MAX(now() - call.began - MAX(nanoseconds, 0), 0);
    charge(session, cost + DRAINING_COST, cost);
    lock();
    /* The sample that fills the batch pays for collecting it, which says nothing of its kernel. */
    if (launched && nanoseconds >= 0)
        schedule_sampled(session, call.stratum, metrics,
                         fills ? call.stratum->cost : cost + DRAINING_COST);
    unlock();
    release(session);
}
