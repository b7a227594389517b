/* What the counter keeps for each thread. One mapping holds, in this order: the runtime's stack,
 * the thread, and its thread record (shared with flopscope).
 * Threads are never unmapped, so the list can be walked without the lock. */
#ifndef FLOPSCOPE_THREAD_H
#define FLOPSCOPE_THREAD_H

#include <poll.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

#include "record.h"
#include "registers.h"

/* Also holds the frames of signals that land in the runtime. */
#define RUNTIME_STACK_BYTES (128 * KIB)
#define CALL_ARGUMENTS 6
#define SITES_PER_GROUP 32

/* The signal that stops a thread to take it over or let it go. glibc and musl keep this number
 * for themselves, so programs neither block nor handle it, and both ignore a stray one. */
#define CONTROL_SIGNAL 33
#define CONTROL_VALUE 0x464c4f50
/* The C libraries' two signals. The runtime always has both blocked, and is known by that. */
#define RUNTIME_MARK (SIGNAL_BIT(CONTROL_SIGNAL - 1) | SIGNAL_BIT(CONTROL_SIGNAL))

/* struct sigaction as the kernel has it. */
struct action {
    uint64_t handler;
    uint64_t flags;
    uint64_t restorer;
    uint64_t mask;
};

/* A system call that the runtime altered, and must put right when it returns (calls.c). */
struct altered_call {
    bool active;
    long number;
    uint64_t arguments[CALL_ARGUMENTS];
    int64_t started_ns;
    /* Bytes, or messages, that the call had moved before it was interrupted. */
    uint64_t carried;
    struct timespec timeout;
    /* While nonzero, a ppoll waits out what is left of a socket's timeout in the call's place. */
    int64_t socket_timeout_ns;
    struct pollfd socket;
    /* Signals that only the call's own mask blocks, added to the thread's until the call is over.
     */
    uint64_t held;
    /* An exec that is not followed. Its gap, if any, is withdrawn should it fail. */
    bool is_exec;
    enum gap gap;
};

/* The call at the pc had already begun when the control signal came. Which signals would have ended
 * it: any with a handler, or only those without SA_RESTART. */
enum resumption { NOT_RESUMING, ENDED_BY_ANY_HANDLER, ENDED_UNLESS_RESTARTING };

/* What a sleeping thread was doing just before it was sent the control signal. */
struct blocked_call {
    bool known;
    /* The signal cannot come just as a handler returns (control.c), so an EINTR is its doing. */
    bool outside_handlers;
    long number;
    uint64_t arguments[CALL_ARGUMENTS];
    uint64_t return_pc;
    /* 0 if the call is to have all of its time again. */
    int64_t asleep_since_ns;
    /* How often the thread had gone to sleep by then, or 0 if that needs no check. If it has again,
     * this is a later call that only looks the same, and it would time out early. */
    uint64_t sleeps;
};

/* How a thread or process was cloned. */
struct clone_request {
    uint64_t flags;
    bool has_stack;
};

struct thread {
    /* First, because generated code and entry.S address it by offset. */
    struct registers registers;
    struct thread *next;
    uint64_t record_offset;
    /* The counters as last folded (totals.c). */
    int64_t *folded;
    /* The program's own signal actions: the process's, or a vfork child's copy of them. */
    struct action *actions;
    struct clone_request birth;
    bool vfork_child;
    /* It is on its way out of the runtime, and no longer needs the wrappers (signals_leave). */
    bool leaving;
    /* Once it has left, it will call signals_unwrap_natively. */
    bool unwraps_natively;
    /* The alternate signal stack, as the last signal frame had it. */
    stack_t alternate_stack;
    /* The one for samples, and the program's while that stands in for it (spare_stack.c). */
    stack_t spare_stack, own_stack;
    bool has_spare_stack;
    /* Memory that a vfork child leaves behind when its exec succeeds. */
    void *exec_memory;
    size_t exec_memory_bytes;
    /* Nonzero while the thread, though let go, has yet to return through the syscall stub. */
    uint64_t pending_call_return;
    /* Make the system call at the program counter as it stands, without intercepting it again. */
    bool pass_call;
    /* Of the call at the pc; and as it was when the thread last left the runtime. */
    enum resumption resumption, resumed;
    struct altered_call altered;
    /* What an altered writev, readv or sendmsg has yet to move. */
    struct msghdr rest_of_message;
    struct iovec rest_of_vector[UIO_MAXIOV];
    struct blocked_call blocked;
    /* The last take-over that found this thread. */
    uint32_t roll_call;
    bool unanswered, asked_before;
    /* Its control signal is to come from `tick_timer`. */
    bool awaits_tick;
    int tick_timer;
    uint32_t native_handlers_ended;
    uint32_t muted;
    /* It has asked for its timer (samples.c). */
    bool is_sampled;
    struct sampler *sampler;
    /* Where its last sample returned to, unblocking signals as a way out of the runtime does. */
    uint64_t sampled_pc;
    /* Its PyThreadState, and its counters as last looked at (python_ledger.c). */
    uint64_t python_state;
    int64_t *settled;
    size_t settled_bytes;
    struct action own_actions[SIGNAL_COUNT + 1];
    /* Set by generated code after each count, for each group of sites, once totals are wanted. */
    uint8_t dirty[MAX_SITES / SITES_PER_GROUP] __attribute__((aligned(8)));
    uint64_t totals[FLOPSCOPE_COUNTER_MAX_TOTALS];
    uint64_t logged_totals[FLOPSCOPE_COUNTER_MAX_TOTALS];
};

_Static_assert(sizeof(struct thread) <= THREAD_RECORD, "the thread record follows the thread");

extern struct thread *threads;

#define FOR_EACH_THREAD(each) for (struct thread *each = LOAD(threads); each; each = each->next)

static inline struct thread_record *record_of(const struct thread *thread) {
    return (struct thread_record *)((char *)thread + THREAD_RECORD);
}

static inline enum thread_state thread_state(const struct thread *thread) {
    return LOAD(record_of(thread)->state);
}

static inline void thread_set_state(struct thread *thread, enum thread_state state) {
    STORE(record_of(thread)->state, state);
}

static inline bool thread_is_counted(const struct thread *thread) {
    return thread_state(thread) >= THREAD_IN_CACHE;
}

/* Under the lock. NULL if there is no room. */
struct thread *thread_create(int tid, enum thread_state state);
struct thread *thread_find(int tid);
size_t thread_mapping_bytes(void);
/* Under the lock, once let go: unmaps the counters of the sites that there never were. */
void threads_shrink(void);
/* In a forked child: forgets the parent's threads, and gives `survivor`, if any, a new thread
 * record. */
bool threads_after_fork(struct thread *survivor);

#endif
