#include "control.h"

#include "control_signal.h"
#include "interrupted.h"
#include "isa.h"
#include "mappings.h"
#include "overwrites.h"
#include "resident.h"
#include "runtime.h"
#include "signals.h"
#include "tasks.h"
#include "totals.h"

/* How long to wait for a signal's answer before looking for the reason. */
#define PATIENCE_NS (2 * NS_PER_MS)
/* A thread that keeps the signal blocked, or stays in a call that it would harm, is left alone. */
#define OBSTACLE_NS (50 * NS_PER_MS)
/* A thread that no tick has found running by then, nor any look asleep, is signalled as it is. */
#define TICK_NS (200 * NS_PER_MS)
#define LOOK_NS (NS_PER_MS / 5)
#define ANSWER_NS (5 * NS_PER_SECOND)

bool counting, counting_over, threads_unreached;

static uint32_t roll_call;
/* Changes whenever a thread leaves the cache while the lock's holder is waiting for that. */
static uint32_t departures;
static bool awaiting_departures;

static void stop_thread(const struct thread *thread) {
    control_signal_send(record_of(thread)->pid, record_of(thread)->tid);
}

static void announce(struct thread *thread, enum thread_state state) {
    thread_set_state(thread, state);
    if (LOAD(awaiting_departures))
        wake_waiters(&departures);
}

void control_left_cache(struct thread *thread) {
    announce(thread, THREAD_IN_RUNTIME);
}

static void note_unreached(enum gap gap) {
    record_gap(gap, image->name);
    STORE(threads_unreached, true);
}

void control_thread_refused(struct thread *thread, enum gap gap) {
    note_unreached(gap);
    announce(thread, THREAD_NATIVE);
}

/* True once the thread has left `state`; false after `left` nanoseconds. */
static bool await_departure(const struct thread *thread, enum thread_state state, int64_t left) {
    STORE(awaiting_departures, true);
    for (int64_t end = now_ns() + left; left > 0; left = end - now_ns()) {
        uint32_t seen = LOAD(departures);
        if (thread_state(thread) != state)
            break;
        wait_for_change(&departures, seen, left);
    }
    STORE(awaiting_departures, false);
    return thread_state(thread) != state;
}

void control_await_empty_cache(void) {
    FOR_EACH_THREAD (thread) {
        while (thread_state(thread) == THREAD_IN_CACHE)
            await_departure(thread, THREAD_IN_CACHE, PATIENCE_NS);
    }
}

/* A thread in a system call has a pending call: it leaves when the call returns, and the next
 * take-over need not disturb it. If there will be none, it is moved out now where that does no
 * harm. */
static void release_from_call(struct thread *thread) {
    bool already_pending = thread->pending_call_return;
    if (!already_pending)
        thread->pending_call_return = keep_pending_call(&thread->registers);
    bool in_exec = thread->altered.active && thread->altered.is_exec;
    /* Only one call can be pending, and a handler on top of it may be in another. */
    if (already_pending
            ? thread->pending_call_return != thread->registers.call_return
            : counting_over && !in_exec && interrupted_can_wake(image->pid, record_of(thread)->tid))
        stop_thread(thread);
}

void control_let_go(void) {
    STORE(counting, false);
    counting_over = session_path[0];
    FOR_EACH_THREAD (thread) {
        if (!thread_is_counted(thread))
            continue;
        STORE(record_of(thread)->attention, ATTENTION_NOW);
        if (thread_state(thread) == THREAD_IN_CACHE)
            stop_thread(thread);
    }
    bool unlinked = false;
    FOR_EACH_THREAD (thread) {
        while (thread_state(thread) == THREAD_IN_CACHE) {
            if (!await_departure(thread, THREAD_IN_CACHE, PATIENCE_NS) && !unlinked) {
                cache_unlink_all();
                unlinked = true;
            }
        }
        if (thread_state(thread) == THREAD_IN_CALL)
            release_from_call(thread);
    }
    if (counting_over)
        cache_destroy();
}

/* A handler that returns to a call leaves the same registers as a control signal that has ended it.
 * To repeat the call then could lose a wake-up for good. So the two must not coincide: either the
 * summons sees that this count has moved, or the handler sees the summons and answers it here. */
void control_native_handler_ended(uint64_t mask_after) {
    struct thread *thread = thread_find(sys(gettid, 0));
    if (!thread)
        return;
    __atomic_fetch_add(&thread->native_handlers_ended, 1, __ATOMIC_SEQ_CST);
    uint64_t control = SIGNAL_BIT(CONTROL_SIGNAL);
    if (thread_state(thread) == THREAD_AWAITED && !(mask_after & control)) {
        sys(rt_sigprocmask, SIG_UNBLOCK, &control, NULL, sizeof control);
        stop_thread(thread);
    }
}

/* Sends a thread the control signal, unless it is ours already or the signal would harm it.
 *
 * One that is running may be in a call by the time that the signal comes. If that call might not be
 * continued, the signal is left to the kernel's next tick, which ends no call. */
static void summon(struct thread *thread, bool may_await_tick) {
    struct thread_record *thread_record = record_of(thread);
    enum thread_state state = thread_state(thread);
    if (state != THREAD_NATIVE && state != THREAD_IN_CALL)
        return;
    struct blocked_call *call = &thread->blocked;
    uint32_t handlers_ended = LOAD(thread->native_handlers_ended);
    int64_t deadline = now_ns() + OBSTACLE_NS;
    for (unsigned waited = 0;;) {
        task_read_call(thread_record->tid, call);
        if (call->known && call->return_pc == (uint64_t)isa_syscall_stub_return) {
            call->known = false;
            return;
        }
        /* A thread with a pending call that is awake is most likely on its way here. If a handler
         * has just ended its call, the signal could be taken for the cause, and the call be made
         * again. */
        if (!call->known && state == THREAD_IN_CALL && !waited++) {
            if (await_departure(thread, THREAD_IN_CALL, PATIENCE_NS))
                return;
            continue;
        }
        if (!call->known || !interrupted_would_cut_short(thread_record->pid, call))
            break;
        if (now_ns() > deadline) {
            note_unreached(GAP_UNREACHED_THREAD);
            return;
        }
        wait_for_change(&roll_call, roll_call, PATIENCE_NS);
    }
    call->asleep_since_ns = call->sleeps = 0;
    if (call->known && interrupted_forgets_timeout(thread_record->pid, call)) {
        task_time_sleep(thread_record->tid, call);
        task_read_call(thread_record->tid, call);
    }
    bool outside_handlers =
        call->known || (signals_handlers_block() && !task_blocked_signals(thread_record->tid));
    bool is_awaited = __sync_bool_compare_and_swap(&thread_record->state, state, THREAD_AWAITED);
    if (!is_awaited || handlers_ended != LOAD(thread->native_handlers_ended))
        call->known = outside_handlers = false;
    if (!is_awaited)
        return;
    bool can_continue = outside_handlers && (call->known || ISA_KEEPS_FIRST_ARGUMENT);
    thread->awaits_tick = !can_continue && may_await_tick && state == THREAD_NATIVE &&
                          control_signal_send_at_tick(thread_record->tid, &thread->tick_timer);
    if (thread->awaits_tick)
        return;
    call->outside_handlers = outside_handlers;
    stop_thread(thread);
}

/* No tick comes to a thread that has fallen asleep, so that is summoned anew. Should the old signal
 * be on its way, the thread takes it for one that came too late. */
static void await_tick(struct thread *thread, int64_t deadline) {
    struct thread_record *thread_record = record_of(thread);
    while (thread->awaits_tick) {
        struct blocked_call call;
        bool may_come = false;
        if (!await_departure(thread, THREAD_AWAITED, LOOK_NS)) {
            task_read_call(thread_record->tid, &call);
            may_come =
                now_ns() < deadline && task_condition(thread_record->tid) != TASK_RUNS_NO_CODE;
        }
        if (may_come && !call.known)
            continue;
        sys(timer_delete, thread->tick_timer);
        thread->awaits_tick = false;
        if (__sync_bool_compare_and_swap(&thread_record->state, THREAD_AWAITED, THREAD_NATIVE))
            summon(thread, may_come);
    }
}

static void await_answer(struct thread *thread, bool asked_before) {
    int64_t start = now_ns();
    while (thread_state(thread) == THREAD_AWAITED) {
        if (!asked_before && await_departure(thread, THREAD_AWAITED, PATIENCE_NS))
            return;
        enum task_condition condition = task_condition(record_of(thread)->tid);
        if (condition == TASK_RUNS_NO_CODE)
            return;
        int64_t limit = condition == TASK_BLOCKS_CONTROL ? OBSTACLE_NS : ANSWER_NS;
        if ((asked_before && condition == TASK_BLOCKS_CONTROL) || now_ns() - start > limit) {
            note_unreached(GAP_UNREACHED_THREAD);
            return;
        }
        asked_before = false;
    }
}

/* One pass over the process's threads. Returns how many it had not met in this roll call. */
static unsigned gather_new_threads(void) {
    unsigned found = 0;
    struct task_list list;
    if (!task_list_open(&list))
        note_unreached(GAP_UNREACHED_THREAD);
    for (int tid; (tid = task_list_next(&list));) {
        struct thread *thread = thread_find(tid);
        if (!thread && !(thread = thread_create(tid, THREAD_NATIVE))) {
            note_unreached(GAP_NO_MEMORY);
        } else if (thread->roll_call != roll_call) {
            thread->roll_call = roll_call;
            thread->asked_before = thread_state(thread) == THREAD_AWAITED;
            thread->unanswered = true;
            found++;
        }
    }
    /* Only now: mapping memory for one could put another to sleep in a page fault as it answers,
     * which would restart its timeout (`sleeps`). */
    FOR_EACH_THREAD (thread) {
        if (thread->unanswered)
            summon(thread, true);
    }
    int64_t deadline = now_ns() + TICK_NS;
    FOR_EACH_THREAD (thread) {
        await_tick(thread, deadline);
    }
    FOR_EACH_THREAD (thread) {
        if (thread->unanswered)
            await_answer(thread, thread->asked_before);
        thread->unanswered = false;
    }
    return found;
}

static void retire_absent_threads(void) {
    FOR_EACH_THREAD (thread) {
        const struct thread_record *thread_record = record_of(thread);
        if (thread_state(thread) != THREAD_FREE && thread->roll_call != roll_call &&
            sys(tgkill, thread_record->pid, thread_record->tid, 0) == -ESRCH) {
            totals_log_thread(thread);
            thread_set_state(thread, THREAD_FREE);
        }
    }
}

bool control_prepare(void) {
    if (!record_begin_image())
        return false;
    if (session_path[0])
        resident_announce();
    cache_destroy();
    return cache_create();
}

enum gap control_take_over(struct thread **caller) {
    enum gap gap = isa_check_thread();
    if (gap != GAP_NONE)
        return gap;
    int tid = sys(gettid, 0);
    struct thread *self = thread_find(tid);
    if (!self && !(self = thread_create(tid, THREAD_NATIVE)))
        return GAP_NO_MEMORY;
    thread_set_state(self, THREAD_IN_RUNTIME);
    self->leaving = false;
    self->roll_call = ++roll_call;
    threads_unreached = false;
    /* Nothing saw which files it has opened, nor which threads it has started. */
    overwrites_watch();

    /* A thread that has not stopped yet can start another, change a handler or unload code. */
    signals_wrap(process_actions);
    while (gather_new_threads())
        continue;
    if (!totals_in_use())
        retire_absent_threads();
    signals_wrap(process_actions);
    STORE(counting, true);
    if (!mappings_refresh()) {
        control_let_go();
        signals_leave(self);
        thread_set_state(self, THREAD_NATIVE);
        return GAP_UNREADABLE_CODE;
    }
    cache_invalidate_changed_blocks();
    /* One that has slept at the syscall stub since an earlier cache is not bound anew. */
    FOR_EACH_THREAD (thread) {
        isa_point_at_cache(thread);
    }
    isa_bind_thread(self);
    *caller = self;
    return GAP_NONE;
}
