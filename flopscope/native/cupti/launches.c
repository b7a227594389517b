#include "launches.h"

#include "claims.h"
#include "counting.h"
#include "exact.h"
#include "publish.h"
#include "sampled.h"
#include "schedule.h"
#include "session.h"
#include "trace.h"

bool stream_is_captured(CUstream stream) {
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
    driver.cuStreamIsCapturing(stream, &status);
    return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static void load_code(void *handle) {
    CUfunction function = handle;
    if (driver.cuFuncLoad(function) != CUDA_SUCCESS)
        driver.cuKernelGetFunction(&function, handle);
}

/* These two are called with the lock held, and may give it up for a time. */

static void note_caller(const char *name) {
    if (plan.mode != SAMPLED_MODE || !may_poll(name))
        return;
    unlock();
    bool in_library = is_called_by_maths_library();
    lock();
    if (in_library)
        note_from_maths_library(name);
}

static struct kernel *kernel_of(const struct launch *launch) {
    struct kernel *kernel = kernel_if_known(launch->name);
    /* The driver would load it only inside the launch, too late to choose its counters by. */
    if (!kernel && !has_code(launch->name) && launch->function && driver.has_graph_functions) {
        unlock();
        run_aside(launch->context, load_code, launch->function);
        lock();
    }
    if (!kernel || !kernel->reachable)
        note_caller(launch->name);
    if ((kernel = kernel ?: kernel_named(launch->name))) {
        kernel->cooperative = launch->cooperative && (kernel->cooperative || !kernel->reachable);
        kernel->reachable = true;
        kernel->kinds |= launch->shared ? COMMUNICATES : 0;
    }
    return kernel;
}

/* Returns with the lock held. Null unless the launch is going to run, on a card that is known. */
static struct session *session_for(const struct launch *launch) {
    struct session *session = session_find_or_add(launch->context, false);
    /* It is traced all the same, and records would pile up until a region launched something. */
    if (!session) {
        last_unwatched_launch = launch->id;
        trace_take_in();
    }
    if (sessions_closed && !ledger.problem.what) {
        ledger.problem = PROBLEM("launched_at_exit");
        publish();
    }
    if (session && (session->captures || !session->card)) {
        unlock();
        bool captured = stream_is_captured(launch->stream);
        lock();
        /* By the time that its graph is launched, the library will have returned. */
        if (captured && launch->name)
            note_caller(launch->name);
        if (captured)
            return NULL;
    }
    if (session && !session->card && !session->failed) {
        int64_t began = now();
        stall_begin(began);
        if (claim(session)) {
            find_card(session);
            release(session);
        }
        lock();
        int64_t stalled = stall_end(now() - began);
        /* Earlier work may have run meanwhile, and its time must not come off twice. */
        for (size_t i = 0; i < ledger.open.count; i++)
            ledger.open.tallies[i]->visits.open->excused += stalled;
    }
    return session && session->card ? session : NULL;
}

/* In fast and exact mode. `stratum` is null for work that the hardware's counters are to count. */
static struct call begin_under_claim(struct session *session, struct stratum *stratum) {
    while (stratum && (session->claimed || gate.graph_calls))
        await();
    if (!claim(session))
        return (struct call){0};
    struct call call = {0};
    bool unpatched = false;
    if (stratum && stratum->kernel->kinds & COMMUNICATES) {
        card_note(session->card, PROBLEM("communicates"));
        next_range(session);
        unpatched = true;
    } else if (session->captures) {
        card_note(session->card, PROBLEM("launched_in_capture"));
    } else if (stratum && !sessions_closed) {
        if ((call = exact_begin(session, stratum)).session)
            return call;
    } else if (!sessions_closed) {
        unpatched = count_with(session, FAST, !session->gave_way);
    }
    lock();
    if (unpatched && !stratum)
        session_note_launch(session);
    /* No replay starts until it has been launched. */
    if (unpatched)
        call = enter_gate(session);
    unlock();
    release(session);
    return call;
}

struct call session_begin_launch(const struct launch *launch) {
    struct session *session = session_for(launch);
    struct stratum *stratum = NULL;
    if (session && launch->name && plan.mode != FAST_MODE)
        stratum = stratum_of(kernel_of(launch), session->card->device, launch->shape, ledger.scene);
    if (session)
        wait_at_gate(session);
    if (session && plan.mode == SAMPLED_MODE)
        return sampled_begin(session, launch, stratum);
    struct call call = {0};
    if (session && !session->failed) {
        bool in_fast_range = session->profiler.pushed && session->profiler.set == FAST;
        if (in_fast_range && !stratum) {
            session_note_launch(session);
            call = enter_gate(session);
        } else if (plan.folder || ledger.open.count) {
            return begin_under_claim(session, stratum);
        }
    }
    unlock();
    return call;
}

void session_end_launch(struct call call, bool launched) {
    if (call.stratum) {
        (rotates(call.session->profiler.set) ? sampled_end : exact_end)(call, launched);
    } else {
        lock();
        call.session->marks.awaited -= call.traced && !launched;
        leave_gate(call.session);
        unlock();
    }
}

static bool wants_a_sample(struct session *session, const struct launch *nodes, size_t count,
                           bool only_note) {
    bool wanted = false;
    int device = session->card->device;
    for (size_t i = 0; i < count && !wanted && !only_note; i++) {
        struct stratum *stratum =
            stratum_of(kernel_of(&nodes[i]), device, nodes[i].shape, ledger.scene);
        wanted = stratum && schedule_choose(session, stratum, stratum->ahead++).metrics;
    }
    for (size_t i = 0; i < count; i++) {
        struct stratum *stratum =
            stratum_of(kernel_of(&nodes[i]), device, nodes[i].shape, ledger.scene);
        if (stratum)
            stratum->ahead = 0;
        if (stratum && !wanted)
            schedule_pass_over(session, stratum);
    }
    return wanted;
}

bool session_wants_each(const struct launch *graph, const struct launch *nodes, size_t count,
                        bool only_note) {
    struct session *session = session_for(graph);
    only_note |= !session || session->failed || session->captures;
    only_note |= !plan.folder && !ledger.open.count;
    bool wanted = plan.mode == SAMPLED_MODE
                      ? session && wants_a_sample(session, nodes, count, only_note)
                      : !only_note;
    if (!wanted) {
        unlock();
        return false;
    }
    if (!(plan.mode == SAMPLED_MODE ? session_claim_idle(session) : claim(session)))
        return false;
    driver.cuCtxSynchronize();
    release(session);
    return true;
}
