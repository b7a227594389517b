#include "samples.h"

#include "control.h"
#include "interpreter.h"
#include "isa.h"
#include "nodes.h"
#include "python_calls.h"
#include "stacks.h"

/* Shorter than any kernel's tick, so that each tick gives a sample. */
#define PERIOD_NS (NS_PER_MS / 4)
#define NO_TIMER (-1)
#define MAX_LINE_CALLS 16
/* The calling thread's clocks that advance by whole ticks: all of them, and those in user mode. */
#define CLOCK_THREAD_TICKS (-4)
#define CLOCK_THREAD_USER_TICKS (-3)
#define WHOLE_SHARE 1024

struct credit {
    /* The site's counter, as far as it has been credited to callers. */
    int64_t passes;
    /* The latest part of that, and who had it. */
    uint32_t last_passes, last_node;
};

struct sampler {
    size_t bytes;
    int timer;
    bool has_sampled;
    /* The sample whose signal is on its way has been taken. */
    bool is_ahead;
    int64_t sampled_until_ns, ticks_ns, user_ticks_ns;
    ucontext_t frame;
    struct progress progress;
    struct stack_walk walk;
    struct python_walk python;
    /* The Python line of the last sample, and the functions that have calculated for it. */
    uint32_t python_line, line_call_count;
    struct line_call {
        struct frame frame;
        uint32_t caller;
    } line_calls[MAX_LINE_CALLS];
    struct credit credits[];
};

static int64_t nanoseconds(long call, clockid_t clock) {
    struct timespec time = {0};
    SYS_CALL(call, clock, &time, 0, 0, 0, 0, 0);
    return time.tv_sec * NS_PER_SECOND + time.tv_nsec;
}

/* Of the ticks since the last call, in parts of WHOLE_SHARE. A page fault's tick is signalled at
 * the instruction that faulted, which would otherwise pass for slow. */
static int64_t system_share(struct sampler *sampler) {
    int64_t user = nanoseconds(SYS_clock_gettime, CLOCK_THREAD_USER_TICKS) - sampler->user_ticks_ns;
    int64_t all = nanoseconds(SYS_clock_gettime, CLOCK_THREAD_TICKS) - sampler->ticks_ns;
    sampler->user_ticks_ns += user;
    sampler->ticks_ns += all;
    return user >= 0 && all > user ? WHOLE_SHARE * (all - user) / all : 0;
}

static bool start_timer(struct sampler *sampler) {
    struct sigevent event = {.sigev_value.sival_int = SAMPLE_VALUE,
                             .sigev_signo = CONTROL_SIGNAL,
                             .sigev_notify = SIGEV_THREAD_ID,
                             ._sigev_un._tid = sys(gettid, 0)};
    const struct itimerspec period = {{0, PERIOD_NS}, {0, PERIOD_NS}};
    sampler->has_sampled = sampler->is_ahead = false;
    sampler->sampled_until_ns = nanoseconds(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID);
    system_share(sampler);
    sampler->timer = NO_TIMER;
    return !failed(sys(timer_create, CLOCK_THREAD_CPUTIME_ID, &event, &sampler->timer)) &&
           !failed(sys(timer_settime, sampler->timer, 0, &period, NULL));
}

static size_t sampler_bytes(void) {
    return ROUND_UP(sizeof(struct sampler) + image->site_capacity * sizeof(struct credit),
                    page_bytes);
}

void samples_start(struct thread *thread) {
    if (thread->is_sampled || thread->vfork_child || !session->sampling)
        return;
    thread->is_sampled = true;
    size_t bytes = sampler_bytes();
    if (!thread->sampler && (thread->sampler = reserve_memory(bytes)))
        thread->sampler->bytes = bytes;
    if (!thread->sampler || !start_timer(thread->sampler))
        __atomic_fetch_add(&session->unsampled_threads, 1, __ATOMIC_RELAXED);
}

size_t samples_memory_bytes(const struct thread *thread) {
    return thread->sampler ? thread->sampler->bytes : 0;
}

static void free_sampler(struct thread *thread) {
    if (thread->sampler)
        sys(munmap, thread->sampler, thread->sampler->bytes);
    thread->sampler = NULL;
}

void samples_stop(struct thread *thread, bool keep_memory) {
    if (thread->is_sampled && thread->sampler && thread->sampler->timer != NO_TIMER)
        sys(timer_delete, thread->sampler->timer);
    thread->is_sampled = false;
    if (!keep_memory)
        free_sampler(thread);
}

void samples_shrink(struct thread *thread) {
    struct sampler *sampler = thread->sampler;
    size_t kept = sampler_bytes();
    if (sampler && sampler->bytes > kept) {
        sys(munmap, (char *)sampler + kept, sampler->bytes - kept);
        sampler->bytes = kept;
    }
}

void samples_after_fork(void) {
    FOR_EACH_THREAD (thread) {
        thread->is_sampled = false;
        free_sampler(thread);
    }
}

/* The kernel holds a tick's signal back until the call is over. But it can come together with one
 * that did end the call, and then it is the first whose flags and mask take effect. */
bool samples_is_harmless(const struct thread *thread, ucontext_t *frame) {
    struct context context;
    isa_read_frame(frame, &context);
    /* sigreturn makes the kernel forget the rest of a sleep, which the thread may have left the
     * runtime to resume. */
    if (context_call_number(&thread->registers.context) == SYS_restart_syscall)
        return false;
    if (context.pc != (uint64_t)isa_syscall_stub_return)
        return context.pc != (uint64_t)isa_syscall_stub_return - ISA_CALL_BYTES;
    return context_result(&context) != -EINTR && session->sampling != SAMPLING_IN_CALLS;
}

/* False if the time was the counter's. The signal waits while the runtime runs, so it comes just
 * as the thread leaves; a call that the runtime made for the program is the program's time. */
static bool read_program_state(struct thread *thread, ucontext_t *frame, struct context *context) {
    uint64_t pc = *frame_pc(frame), stub_return = (uint64_t)isa_syscall_stub_return;
    thread->sampler->progress = (struct progress){.mark.site = NO_SITE};
    if (isa_is_switching(pc) && pc != stub_return && pc != stub_return - ISA_CALL_BYTES) {
        *context = thread->registers.context;
        return thread->registers.reason == REASON_CALL && pc > stub_return;
    }
    ucontext_t *copy = &thread->sampler->frame;
    memcpy(&copy->uc_mcontext, &frame->uc_mcontext, sizeof copy->uc_mcontext);
    isa_recover(thread, copy, &thread->sampler->progress);
    isa_read_frame(copy, context);
    return true;
}

static void charge(uint32_t node, int64_t amount, unsigned samples) {
    if (node != NO_NODE) {
        node_at(node)->amount += amount;
        node_at(node)->samples += samples;
    }
}

/* A tight loop adds to its counter only as it ends, which may be many samples away. */
static int64_t passes_so_far(const struct thread *thread, uint32_t site) {
    const struct progress *progress = &thread->sampler->progress;
    int64_t passes = record_of(thread)->counters[site];
    return site == progress->amount_site ? passes - progress->amounts[0] : passes;
}

/* What a function has counted since it was last seen goes to the caller that it has now. If it had
 * another then, that one went on for half an interval on average, and at its own speed. */
static bool credit(struct thread *thread, const struct frame *frame, uint32_t caller,
                   bool is_over) {
    bool any = false;
    uint32_t member =
        nodes_of_sites(frame->path, frame->rule.function_start, frame->rule.function_end);
    for (; member != NO_NODE; member = node_at(member)->next) {
        uint64_t site = node_at(member)->key;
        struct credit *before = &thread->sampler->credits[site];
        int64_t passes = passes_so_far(thread, site) - before->passes;
        if (is_over)
            before->last_passes = 0;
        if (passes <= 0)
            continue;
        any = true;
        uint32_t node = node_under(caller, NODE_SITE, 0, site);
        int64_t earlier = MIN(before->last_passes / 2, passes);
        charge(before->last_node, earlier, 0);
        charge(node, passes - earlier, 0);
        *before =
            (struct credit){before->passes + passes, is_over ? 0 : MIN(passes, UINT32_MAX), node};
    }
    return any;
}

static bool is_same_function(const struct frame *one, const struct frame *other) {
    return one->rule.function_start == other->rule.function_start;
}

/* What a line's kernels did after their last sample is that line's, and not the next one's to use
 * them. Only of a kernel that is running again can that not be told. */
static void end_python_line(struct thread *thread) {
    struct sampler *sampler = thread->sampler;
    while (sampler->line_call_count) {
        const struct line_call *call = &sampler->line_calls[--sampler->line_call_count];
        bool is_running = false;
        for (unsigned depth = 0; depth < sampler->walk.depth; depth++)
            is_running |= is_same_function(&sampler->walk.frames[depth], &call->frame);
        if (!is_running)
            credit(thread, &call->frame, call->caller, true);
    }
}

static void keep_line_call(struct sampler *sampler, const struct frame *frame, uint32_t caller) {
    unsigned at = 0;
    while (at < sampler->line_call_count &&
           !is_same_function(&sampler->line_calls[at].frame, frame))
        at++;
    if (at < MAX_LINE_CALLS) {
        sampler->line_calls[at] = (struct line_call){*frame, caller};
        sampler->line_call_count = MAX(sampler->line_call_count, at + 1);
    }
}

/* The node of the innermost frame. */
static uint32_t add_calls(struct thread *thread, uint32_t node) {
    struct stack_walk *walk = &thread->sampler->walk;
    uint32_t callers[MAX_FRAMES];
    if (walk->depth > 1 && nodes_are_scarce())
        walk->depth = 1, walk->is_whole = false;
    struct python_walk *python = &thread->sampler->python;
    python->depth = 0;
    if (session->follows_python)
        interpreter_walk(python, walk, node);
    if (python->depth)
        node = interpreter_add_calls(python, node);
    else if (!walk->is_whole)
        node = node_under(node, NODE_UNKNOWN_CALLERS, 0, 0);
    uint32_t python_line = node;
    if (python_line != thread->sampler->python_line)
        end_python_line(thread);
    thread->sampler->python_line = python_line;
    for (unsigned depth = walk->depth; depth--;) {
        const struct frame *frame = &walk->frames[depth];
        callers[depth] = node;
        node = node_under(node, NODE_ADDRESS, frame->path, frame->file_offset);
    }
    /* Innermost first, or a recursive function's work would all go to its outermost call. */
    for (unsigned depth = 0; depth < walk->depth; depth++)
        if (credit(thread, &walk->frames[depth], callers[depth], false) && python->depth)
            keep_line_call(thread->sampler, &walk->frames[depth], callers[depth]);
    /* The interpreter calculates in functions so brief that samples may never find them. With bytes
     * counted, all of its code is sites, which are too many to go through. */
    if (python->depth && !python->is_borrowed && !session->count_bytes) {
        struct frame whole = {.path = interpreter_path, .rule.function_end = UINT64_MAX};
        credit(thread, &whole, python_line, false);
    }
    return node;
}

static bool is_sampling(const struct thread *thread) {
    return thread->sampler && LOAD(counting) && image->node_capacity;
}

static void take(struct thread *thread, ucontext_t *frame) {
    struct sampler *sampler = thread->sampler;
    int64_t began_ns = nanoseconds(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID);
    int64_t time_ns = began_ns - sampler->sampled_until_ns;
    /* No sample sees the time after a thread's last. On average, this makes up for it. */
    if (!sampler->has_sampled)
        time_ns = MAX(time_ns, nanoseconds(SYS_clock_getres, CLOCK_MONOTONIC_COARSE));
    sampler->has_sampled = true;
    int64_t system_ns = time_ns * system_share(sampler) / WHOLE_SHARE;

    uint32_t root = node_under(NO_NODE, NODE_THREAD, 0, thread->record_offset);
    uint32_t own = node_under(root, NODE_RUNTIME, 0, 0), node = own;
    sampler->python.own_frame = 0;
    struct context context;
    if (read_program_state(thread, frame, &context)) {
        stack_walk(&sampler->walk, &context);
        node = add_calls(thread, root);
    }
    if (session->follows_python)
        python_calls_tick(thread, time_ns, node == own ? NO_NODE : sampler->python_line,
                          sampler->python.own_frame);
    charge(node == NO_NODE ? root : node, time_ns, 1);
    if (system_ns)
        charge(node_under(node, NODE_SYSTEM, 0, 0), system_ns, 0);
    sampler->sampled_until_ns = nanoseconds(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID);
    charge(own, sampler->sampled_until_ns - began_ns, 0);
}

void samples_take(struct thread *thread, ucontext_t *frame) {
    if (!is_sampling(thread))
        return;
    if (!thread->sampler->is_ahead)
        take(thread, frame);
    thread->sampler->is_ahead = false;
}

void samples_take_if_due(struct thread *thread, ucontext_t *frame) {
    if (!is_sampling(thread) || thread->sampler->is_ahead)
        return;
    uint64_t pending = 0;
    sys(rt_sigpending, &pending, sizeof pending);
    if ((thread->sampler->is_ahead = pending & SIGNAL_BIT(CONTROL_SIGNAL)))
        take(thread, frame);
}
