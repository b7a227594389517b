#include "trace.h"

#include "claims.h"
#include "schedule.h"
#include "session.h"

#include <stdlib.h>
#include <string.h>

enum { BUFFER_BYTES = 128 << 10, MANY_MARKS = 4096 };
#define PAUSE_PATIENCE (10 * MILLISECOND)

/* What holds for the launches from call `first` to the next mark's. */
struct mark {
    uint32_t first;
    struct owners owners;
    /* One for each of the owners. */
    struct visit **visits;
    uint64_t boundaries, scene;
    /* What the range around them reads, if there is one. */
    metric_mask metrics;
    /* The first one's start and the last one's end, which is 0 until one has been timed. */
    int64_t start, end;
};

struct buffer {
    _Alignas(uint64_t) uint8_t records[BUFFER_BYTES];
    size_t filled;
    struct buffer *next;
};

/* The latest first. */
static _Atomic(struct buffer *) arrived;
static atomic_bool tracing;
/* From CUPTI's clock to the monotonic one. */
static int64_t clock_offset;

/* Call numbers wrap round. */
static bool is_before(uint32_t first, uint32_t second) {
    return (int32_t)(first - second) < 0;
}

static struct mark *mark_of(const struct marks *marks, uint32_t id) {
    size_t low = 0, high = marks->count;
    while (low + 1 < high) {
        size_t middle = (low + high) / 2;
        *(is_before(id, marks->list[middle].first) ? &high : &low) = middle;
    }
    return marks->count ? &marks->list[low] : NULL;
}

void trace_mark(struct session *session, uint32_t id) {
    struct marks *marks = &session->marks;
    metric_mask metrics = session->profiler.pushed ? range_metrics(&session->profiler) : 0;
    struct mark *last = marks->count ? &marks->list[marks->count - 1] : NULL;
    /* Another thread's later call may have come here first. The marks must stay in order. */
    if (last && is_before(id, last->first))
        id = last->first = marks->count > 1 && is_before(id, last[-1].first) ? last[-1].first : id;
    if (last && last->boundaries == ledger.boundaries && last->metrics == metrics)
        return;
    if (marks->count == marks->capacity) {
        size_t capacity = 2 * marks->capacity + 1;
        struct mark *list = resize(marks->list, capacity * sizeof *list);
        if (!list)
            return;
        marks->list = list;
        marks->capacity = capacity;
    }
    struct mark mark = {id,      owners_now(),      NULL, ledger.boundaries, ledger.scene,
                        metrics, .start = INT64_MAX};
    if (mark.owners.count && !(mark.visits = allocate(mark.owners.count * sizeof *mark.visits)))
        owners_release(&mark.owners);
    for (size_t i = 0; i < mark.owners.count; i++)
        (mark.visits[i] = mark.owners.tallies[i]->visits.open)->marks++;
    marks->list[marks->count++] = mark;
}

bool trace_is_behind(const struct session *session) {
    return session->marks.count >= MANY_MARKS;
}

static void enter_record(const CUpti_ActivityKernel9 *record) {
    struct session *session = session_numbered(record->contextId);
    if (!session || !record->name || record->end < record->start)
        return;
    struct marks *marks = &session->marks;
    struct mark *mark = mark_of(marks, record->correlationId);
    uint32_t unwatched = marks->last_unwatched;
    if (!mark || (unwatched && !is_before(unwatched, record->correlationId))) {
        marks->earlier_end = MAX(marks->earlier_end, (int64_t)record->end + clock_offset);
        return;
    }
    /* The profiler has kernels of its own, which no call of the program has named. */
    struct kernel *kernel = (record->graphId ? kernel_named : kernel_if_known)(record->name);
    const unsigned grid[] = {record->gridX, record->gridY, record->gridZ};
    const unsigned block[] = {record->blockX, record->blockY, record->blockZ};
    int device = session->card->device;
    struct stratum *stratum = stratum_of(kernel, device, shape_of(grid, block), mark->scene);
    if (!stratum)
        return;
    marks->awaited -= !record->graphId;
    int64_t nanoseconds = (int64_t)(record->end - record->start);
    bool counted = stratum->awaited;
    stratum->awaited -= counted;
    credit(&mark->owners,
           &(struct entry){counted ? COUNTED : TRACED, device, stratum, mark->metrics,
                           .launches = 1, .nanoseconds = nanoseconds});
    int64_t began = (int64_t)record->start + clock_offset;
    mark->start = MIN(mark->start, began);
    mark->end = MAX(mark->end, began + nanoseconds);
    overlaps_add(&marks->overlaps, mark->owners, began, began + nanoseconds);
    stratum_ran(stratum, began, began + nanoseconds);
    stratum_time(stratum, nanoseconds);
    schedule_timed(session, stratum, nanoseconds);
}

static void on_buffer_wanted(uint8_t **records, size_t *size, size_t *most_records) {
    struct buffer *buffer = malloc(sizeof *buffer);
    *records = buffer ? buffer->records : NULL;
    *size = buffer ? sizeof buffer->records : 0;
    *most_records = 0;
}

/* On a thread of CUPTI's. If that read the records, launches would keep waiting for the lock. */
static void on_buffer_filled(CUcontext context, uint32_t stream, uint8_t *records, size_t size,
                             size_t filled) {
    (void)context, (void)stream, (void)size;
    if (!records)
        return;
    struct buffer *buffer = (struct buffer *)records;
    buffer->filled = filled;
    buffer->next = atomic_load(&arrived);
    while (!atomic_compare_exchange_weak(&arrived, &buffer->next, buffer))
        ;
}

void trace_take_in(void) {
    struct buffer *oldest = NULL, *next;
    for (struct buffer *buffer = arrived ? atomic_exchange(&arrived, NULL) : NULL; buffer;
         buffer = next) {
        next = buffer->next;
        buffer->next = oldest;
        oldest = buffer;
    }
    for (struct buffer *buffer = oldest; buffer; buffer = next) {
        CUpti_Activity *record = NULL;
        while (buffer->filled && cupti.cuptiActivityGetNextRecord(buffer->records, buffer->filled,
                                                                  &record) == CUPTI_SUCCESS)
            /* Later versions of the record begin as this one does. */
            if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
                enter_record((const CUpti_ActivityKernel9 *)record);
        next = buffer->next;
        free(buffer);
    }
}

struct problem trace_start(void) {
    TRY(CALL(cuptiActivityRegisterCallbacks, on_buffer_wanted, on_buffer_filled));
    TRY(CALL(cuptiActivityEnable, CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL));
    uint64_t time;
    TRY(CALL(cuptiGetTimestamp, &time));
    clock_offset = now() - (int64_t)time;
    tracing = true;
    return NO_PROBLEM;
}

void trace_stop(void) {
    if (atomic_exchange(&tracing, false)) {
        cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
        cupti.cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    }
}

static void open_gate(void) {
    gate.closed = false;
    wake();
}

bool trace_pause(void) {
    lock();
    while (gate.closed)
        await();
    gate.closed = true;
    int64_t deadline = now() + PAUSE_PATIENCE;
    while ((gate.launches || gate.graph_calls) && await_until(deadline))
        ;
    bool alone = !gate.launches && !gate.graph_calls;
    if (!alone)
        open_gate();
    unlock();
    if (alone)
        cupti.cuptiActivityDisable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    return alone;
}

void trace_resume(void) {
    cupti.cuptiActivityEnable(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    lock();
    open_gate();
    unlock();
}

static void drop_marks(struct marks *marks, size_t count) {
    overlaps_settle(&marks->overlaps);
    for (struct mark *mark = marks->list; mark < marks->list + count; mark++) {
        marks->earlier_end = MAX(marks->earlier_end, mark->end);
        for (size_t i = 0; i < mark->owners.count; i++)
            visits_drop_mark(&mark->owners.tallies[i]->visits, mark->visits[i]);
        free(mark->visits);
        owners_release(&mark->owners);
    }
    if ((marks->count -= count))
        memmove(marks->list, marks->list + count, marks->count * sizeof *marks->list);
}

/* Records come in any order, so this waits for a flush, and goes by the order of the launches. */
static void time_visits(struct marks *marks) {
    /* CUPTI goes by the time of day. If that is put forward, no visit may gain the difference. */
    int64_t latest = now();
    int64_t card_free = marks->earlier_end = MIN(marks->earlier_end, latest);
    for (const struct mark *mark = marks->list; mark < marks->list + marks->count; mark++) {
        for (size_t i = 0; mark->end && i < mark->owners.count; i++)
            visit_ran(mark->visits[i], card_free, MIN(mark->start, latest), MIN(mark->end, latest));
        card_free = MAX(card_free, mark->end);
    }
}

void trace_missed(const struct session *session, int64_t began) {
    const struct marks *marks = &session->marks;
    int64_t card_free = marks->earlier_end, ended = now();
    for (size_t i = 0; i < marks->count; i++)
        card_free = MAX(card_free, marks->list[i].end);
    for (size_t i = 0; i < ledger.open.count; i++)
        visit_ran(ledger.open.tallies[i]->visits.open, card_free, began, ended);
}

static bool owns(const struct visit *visit, const struct mark *mark) {
    for (size_t i = 0; i < mark->owners.count; i++)
        if (mark->visits[i] == visit)
            return true;
    return false;
}

/* Or a short region would be given the time of the long kernels that were queued before it. */
static void excuse_wait(const struct marks *marks, int64_t began, int64_t ended) {
    for (size_t i = 0; i < ledger.open.count; i++) {
        struct tally *tally = ledger.open.tallies[i];
        struct visit *visit = tally->visits.open;
        /* Before its first kernel, that includes copies and kernels from before the trace began. */
        int64_t for_others = visit->last_ended ? 0 : ended - began;
        for (const struct mark *mark = marks->list; mark < marks->list + marks->count; mark++)
            if (mark->end && !owns(visit, mark))
                for_others += MAX(MIN(mark->end, ended) - MAX(mark->start, began), 0);
        for_others = MIN(for_others, ended - began);
        tally->stalled += for_others;
        visit->excused += for_others;
    }
}

void trace_flush(struct session *session, int64_t waited) {
    if (!tracing)
        return;
    int64_t idle_at = now();
    cupti.cuptiActivityFlushAll(0);
    lock();
    trace_take_in();
    EACH_SESSION(each) {
        time_visits(&each->marks);
    }
    excuse_wait(&session->marks, idle_at - waited, idle_at);
    /* Call numbers wrap round, and those launches' records are in. */
    session->marks.last_unwatched = 0;
    /* CUPTI holds back a buffer that has another context's unfinished kernel in it. */
    struct marks *marks = &session->marks;
    size_t kept = sessions_in_use() > 1 ? MANY_MARKS / 2 : 0;
    drop_marks(marks, marks->count - MIN(marks->count, kept));
    unlock();
}

void trace_forget(struct session *session) {
    drop_marks(&session->marks, session->marks.count);
    free(session->marks.list);
    free(session->marks.overlaps.runs);
    session->marks = (struct marks){0};
}
