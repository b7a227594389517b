/* Python's passes differ from C's. Tasks and generators interleave on one thread, so each pass has
 * a handle, names its own parent, and may end in any order. Each also gets its own reading.
 * Python calls all of this holding its interpreter lock. */
#include "host.h"

#include <stdlib.h>
#include <string.h>

#include "passes.h"

enum { NO_HANDLE = 0, NOT_LAUNCHED = -1 };

struct reading {
    uint64_t nanoseconds;
    uint64_t faults;
    struct entry changes[];
};

struct slot {
    struct pass pass;
    uint32_t faults, start_count, start_capacity;
    uint64_t *start;
    int next_free;
};

/* A handle is an index plus 1. */
static struct slot **slots;
static int slot_count, first_free;

/* Returns the launcher's source of counts, or NOT_LAUNCHED. */
EXPORT int flopscope_host_join(void) {
    const struct store *store = join_launcher();
    return store ? (int)store->source : NOT_LAUNCHED;
}

EXPORT const char *flopscope_host_location(void) {
    return records_path();
}

EXPORT void flopscope_host_use(int source, const struct flopscope_counter *software,
                               const struct event *events, int event_count) {
    watch_threads_and_forks();
    lock();
    meters_use(source, software, events, event_count);
    mode = MODE_HOSTED;
    unlock();
}

EXPORT void flopscope_host_use_gpu(const struct flopscope_gpu *bridge) {
    gpu = bridge;
}

EXPORT void flopscope_host_mute(void) {
    counter_mute();
}

EXPORT void flopscope_host_unmute(void) {
    counter_unmute();
}

static int take_handle(void) {
    if (first_free) {
        int handle = first_free;
        first_free = slots[handle - 1]->next_free;
        return handle;
    }
    struct slot **more = realloc(slots, (slot_count + 1) * sizeof *slots);
    if (!more)
        return NO_HANDLE;
    slots = more;
    return (slots[slot_count] = calloc(1, sizeof **slots)) ? ++slot_count : NO_HANDLE;
}

static void free_handle(int handle) {
    slots[handle - 1]->next_free = first_free;
    first_free = handle;
}

/* The newer of the pass that Python names and the innermost one that C began on this thread. */
static struct node *parent_for(const struct thread *thread, int handle) {
    const struct pass *named = handle ? &slots[handle - 1]->pass : NULL, *pass;
    LIST_FOREACH (pass, &thread->open, link)
        if (pass->meter && (pass == named || !pass->from_python))
            return pass->position;
    return NULL;
}

static void keep_start(struct slot *slot) {
    const struct meter *meter = slot->pass.meter;
    slot->faults = meter->faults;
    slot->start_count = 0;
    if (meter->total_count > slot->start_capacity) {
        free(slot->start);
        slot->start = malloc(meter->total_count * sizeof *slot->start);
        slot->start_capacity = slot->start ? meter->total_count : 0;
    }
    if (meter->total_count > slot->start_capacity) {
        slot->faults |= FAULT_UNCOUNTED;
    } else if (meter->total_count) {
        slot->start_count = meter->total_count;
        memcpy(slot->start, meter->totals, slot->start_count * sizeof *slot->start);
    }
}

int host_enter(struct name name, enum flopscope_scope scope, int parent_handle) {
    struct thread *thread = this_thread();
    if (!thread)
        return NO_HANDLE;
    thread->busy = true;
    lock();
    int handle = take_handle();
    if (handle) {
        struct slot *slot = slots[handle - 1];
        struct node *parent = parent_for(thread, parent_handle);
        bool recursive;
        struct node *node = tree_find(parent, name, scope, &recursive);
        bool holding = node && !recursive;
        slot->pass = (struct pass){.node = node,
                                   .position = holding ? node : parent,
                                   .holding = holding,
                                   .from_python = true};
        if (pass_begin(&slot->pass, thread, scope)) {
            keep_start(slot);
        } else {
            free_handle(handle);
            handle = NO_HANDLE;
        }
    }
    unlock();
    thread->busy = false;
    return handle;
}

/* `flops` is an unsigned 128-bit integer. */
EXPORT void flopscope_host_declare(int handle, const void *flops) {
    unsigned __int128 value;
    memcpy(&value, flops, sizeof value);
    lock();
    if (handle && slots[handle - 1]->pass.holding)
        node_declare(slots[handle - 1]->pass.node, value);
    unlock();
}

static size_t take_reading(struct slot *slot, struct reading *reading) {
    struct pass *pass = &slot->pass;
    struct meter *meter = pass->meter;
    bool own_thread = pass->thread == known_thread();
    if (own_thread)
        close_markers_inside(pass->thread, pass);
    bool readable = own_thread || meter->scope == FLOPSCOPE_PROCESS;
    reading->nanoseconds = pass_end(pass) - pass->entered;
    reading->faults = slot->faults | (readable ? meter->faults : FAULT_UNCOUNTED);
    uint32_t count = 0;
    if (readable) {
        count = find_changes(meter->totals, slot->start, slot->start_count, reading->changes);
        for (uint32_t i = slot->start_count; i < meter->total_count; i++)
            if (meter->totals[i])
                reading->changes[count++] = (struct entry){i + 1, meter->totals[i]};
    }
    return sizeof *reading + count * sizeof(struct entry);
}

size_t host_leave(int handle, const void **reading) {
    struct thread *thread = this_thread();
    if (!thread || !handle)
        return 0;
    if (!thread->reading)
        thread->reading =
            malloc(sizeof(struct reading) + FLOPSCOPE_COUNTER_MAX_TOTALS * sizeof(struct entry));
    size_t size = 0;
    thread->busy = true;
    lock();
    struct slot *slot = slots[handle - 1];
    if (slot->pass.meter && thread->reading)
        size = take_reading(slot, thread->reading);
    else if (slot->pass.meter)
        pass_end(&slot->pass);
    free_handle(handle);
    unlock();
    thread->busy = false;
    *reading = thread->reading;
    return size;
}

void host_forget_after_fork(void) {
    for (int i = 0; i < slot_count; i++)
        if (slots[i]->pass.meter) {
            LIST_REMOVE(&slots[i]->pass, link);
            slots[i]->pass.meter = NULL;
        }
}
