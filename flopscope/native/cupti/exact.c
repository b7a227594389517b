#include "exact.h"

#include "claims.h"
#include "counting.h"
#include "session.h"

enum {
    /* Changing the set and back takes as long as this many replays. */
    REPLAYS_FOR_A_CHANGE = 4,
    /* Replayed launches that are kept, to give the bytes of those that are not replayed. */
    SAMPLES_KEPT = 8,
};

static enum set set_for(struct session *session, const struct stratum *stratum) {
    const struct kernel *kernel = stratum->kernel;
    /* Tensor FLOPs and bytes take a second pass. One launch gives a kernel's bytes. */
    if (kernel->kinds & TENSOR || !(kernel->counted_on >> stratum->device & 1)) {
        session->needless_replays = kernel->kinds & TENSOR ? 0 : session->needless_replays;
        return REPLAYED;
    }
    bool lingers = session->profiler.set == REPLAYED && session->budget.uses_tensor &&
                   session->needless_replays++ < REPLAYS_FOR_A_CHANGE;
    return lingers ? REPLAYED : PATCHED;
}

struct call exact_begin(struct session *session, struct stratum *stratum) {
    lock();
    enum set set = set_for(session, stratum);
    session->budget.uses_tensor |= (stratum->kernel->kinds & TENSOR) != 0;
    uint64_t boundaries = ledger.boundaries;
    unlock();
    if (!count_with(session, set, !session->gave_way))
        return (struct call){0};
    /* Launches of one stratum in a row share a range. */
    struct range *range = &session->ranges[session->finished];
    bool shares = range->stratum == stratum && session->boundaries == boundaries;
    if (set == PATCHED && !shares && !(range = fresh_range(session)))
        return (struct call){0};
    lock();
    session_note_launch(session);
    session->boundaries = boundaries;
    range->stratum = stratum;
    if (set == REPLAYED && stratum->sample_count < SAMPLES_KEPT)
        range->sample = stratum_add_sample(stratum, 0);
    unlock();
    return (struct call){session, stratum, now(), false};
}

void exact_end(struct call call, bool launched) {
    struct session *session = call.session;
    struct range *range = &session->ranges[session->finished];
    bool replayed = session->profiler.set == REPLAYED;
    lock();
    if (launched) {
        call.stratum->launches++;
        call.stratum->kernel->counted_on |= UINT64_C(1) << call.stratum->device;
        credit(&range->owners, &(struct entry){COUNTED, session->card->device, call.stratum,
                                               range_metrics(&session->profiler), .launches = 1,
                                               .slowed = now() - call.began});
        credit_time(&range->owners, now() - call.began);
        stratum_ran(call.stratum, call.began, now());
    } else if (replayed) {
        range->stratum = NULL;
        range->sample = NULL;
    }
    unlock();
    if (replayed)
        collect_kernel(session);
    release(session);
}
