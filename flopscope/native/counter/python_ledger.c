#include "python_ledger.h"

#include "nodes.h"

#define RECENT_CHARGES 512
#define KNOWN_GAPS 512
#define COMPARED_AT_ONCE 8
#define FRAME_NS 300
#define CAREFUL_FRAME_NS 2000
#define CHARGE_NS 30
#define SITES_PER_NS 3

static struct python_walk walk;

/* The charges since the last gap, or the latest of them. */
static struct charge {
    uint32_t site, node;
    int64_t passes;
} recent[RECENT_CHARGES];
static uint64_t recent_count;
/* A bit for each line charged, since the last steady gap and in the burst before it. */
static uint64_t lines, lines_before;
static bool is_after_gap;
static const struct thread *in_steady_gap;
/* The passes that a site made in the gap before. */
static struct charge gaps[KNOWN_GAPS];

/* One look at the counters. */
struct look {
    struct thread *caller;
    bool charges;
    /* Named at the first charge. */
    uint32_t line;
    int64_t passes, cost_ns;
};

static void charge(struct look *look, bool is_pool, uint32_t site, int64_t passes) {
    if (!look->passes) {
        look->line = node_under(NO_NODE, NODE_THREAD, 0, 0);
        interpreter_walk_own(&walk, look->caller->python_state, look->line);
        look->line = walk.depth ? interpreter_add_calls(&walk, look->line) : NO_NODE;
        lines |= 1ull << look->line % 64;
        look->cost_ns += (walk.depth + 1) * FRAME_NS;
    }
    uint32_t node = node_under(look->line, NODE_SETTLED, is_pool ? SETTLED_IN_POOL : 0, site);
    if (node != NO_NODE) {
        node_at(node)->amount += passes;
        recent[recent_count++ % RECENT_CHARGES] = (struct charge){site, node, passes};
    }
    look->passes += passes;
    look->cost_ns += CHARGE_NS;
}

/* A loop of calls that are too brief to watch them all is watched in bursts. The gap after a burst
 * is shared as the burst was, if that saw the same lines again and again and the gap is in the
 * same loop, or else is like the last one. */
static void share_gap(struct look *look, uint32_t site, int64_t passes) {
    struct charge before = gaps[site % KNOWN_GAPS];
    gaps[site % KNOWN_GAPS] = (struct charge){.site = site, .passes = passes};
    const struct charge *end = recent + MIN(recent_count, RECENT_CHARGES);
    int64_t watched = 0;
    for (const struct charge *one = recent; one < end; one++) {
        if (one->site != site)
            continue;
        const struct charge *twin = recent;
        while (twin < end && (twin == one || twin->node != one->node))
            twin++;
        if (twin == end)
            return;
        watched += one->passes;
    }
    if (look->caller != in_steady_gap && (before.site != site || passes > 2 * before.passes))
        return;
    for (const struct charge *one = recent; one < end; one++) {
        int64_t product;
        if (one->site != site || __builtin_mul_overflow(passes, one->passes, &product))
            continue;
        uint32_t node = node_under(node_at(one->node)->parent, NODE_SETTLED,
                                   node_at(one->node)->path | SETTLED_BY_SHARE, site);
        if (node != NO_NODE)
            node_at(node)->amount += product / watched;
        /* So that nothing is lost to rounding. */
        passes -= product / watched;
        watched -= one->passes;
        look->cost_ns += CHARGE_NS;
    }
}

static bool has_room(struct thread *thread, size_t sites) {
    size_t bytes = sites * sizeof *thread->settled;
    if (bytes <= thread->settled_bytes)
        return true;
    int64_t *larger = reserve_memory(bytes = ROUND_UP(2 * bytes, LARGEST_PAGE));
    if (!larger)
        return false;
    if (thread->settled) {
        memcpy(larger, thread->settled, thread->settled_bytes);
        sys(munmap, thread->settled, thread->settled_bytes);
    }
    thread->settled = larger;
    thread->settled_bytes = bytes;
    return true;
}

static void look_at(struct look *look, struct thread *thread) {
    uint32_t count = image->site_count;
    if (!has_room(thread, count))
        return;
    const int64_t *counters = record_of(thread)->counters;
    int64_t *settled = thread->settled;
    for (uint32_t site = 0; site < count; site++) {
        for (int64_t any = 0; site + COMPARED_AT_ONCE < count; site += COMPARED_AT_ONCE) {
#pragma GCC unroll 8
            for (size_t at = 0; at < COMPARED_AT_ONCE; at++)
                any |= (counters + site)[at] ^ (settled + site)[at];
            if (any)
                break;
        }
        int64_t passes = __atomic_load_n(&counters[site], __ATOMIC_RELAXED) - settled[site];
        settled[site] += passes;
        /* The interpreter's own arithmetic may be that of lines called back, and is sampled. */
        if (passes <= 0 || record_sites()[site].path == interpreter_path)
            continue;
        if (look->charges)
            charge(look, thread != look->caller, site, passes);
        else if (is_after_gap && (thread == look->caller || look->caller == in_steady_gap))
            share_gap(look, site, passes);
    }
    look->cost_ns += count / SITES_PER_NS;
}

static int64_t look_at_all(struct look look, bool with_pools, int64_t *cost_ns) {
    FOR_EACH_THREAD (thread) {
        bool is_pool = !thread->python_state || thread_state(thread) == THREAD_FREE;
        if (thread == look.caller || (with_pools && is_pool))
            look_at(&look, thread);
    }
    *cost_ns += look.cost_ns;
    return look.passes;
}

uint64_t ledger_frame_of(struct thread *thread, int64_t *cost_ns) {
    *cost_ns += FRAME_NS;
    return interpreter_own_frame(&walk, &thread->python_state, record_of(thread)->tid);
}

const struct stack_walk *ledger_native_frames(const struct thread *thread, int64_t *cost_ns) {
    static struct stack_walk native;
    stack_walk(&native, &thread->registers.context);
    walk.depth = walk.own_frame = walk.is_at_call = false;
    interpreter_walk(&walk, &native, node_under(NO_NODE, NODE_THREAD, 0, 0));
    *cost_ns += (walk.depth + 2) * CAREFUL_FRAME_NS + native.depth * FRAME_NS;
    return walk.own_frame ? &native : NULL;
}

int64_t ledger_charge(struct thread *thread, bool with_pools, int64_t *cost_ns) {
    return look_at_all((struct look){.caller = thread, .charges = true}, with_pools, cost_ns);
}

void ledger_skip(struct thread *thread, bool with_pools, int64_t *cost_ns) {
    look_at_all((struct look){.caller = thread}, with_pools, cost_ns);
    if (is_after_gap)
        recent_count = is_after_gap = false;
    in_steady_gap = NULL;
}

void ledger_note_gap(const struct thread *thread, bool is_steady) {
    in_steady_gap = is_steady && (!is_after_gap || in_steady_gap == thread) ? thread : NULL;
    is_after_gap = true;
    if (is_steady && lines) {
        lines_before = lines;
        lines = 0;
    }
}

bool ledger_is_in_steady_gap(const struct thread *thread) {
    return thread == in_steady_gap;
}

bool ledger_has_same_lines(void) {
    return lines && lines == lines_before;
}

void ledger_begin_phase(void) {
    recent_count = lines = 0;
}

void ledger_clear(void) {
    if (!session->follows_python)
        return;
    memset(&walk, 0, sizeof walk);
    recent_count = 0;
    in_steady_gap = NULL;
    FOR_EACH_THREAD (thread) {
        if (thread->settled)
            sys(munmap, thread->settled, thread->settled_bytes);
        thread->settled = NULL;
        thread->settled_bytes = 0;
    }
}
