#include "python_calls.h"

#include "cache.h"
#include "exec.h"
#include "mappings.h"
#include "nodes.h"
#include "python_ledger.h"
#include "python_phases.h"
#include "runtime.h"

#define MAX_GATES 2048
#define GATE_SLOTS (2 * MAX_GATES)
#define MAX_OPEN_CALLS 128
#define KNOWN_RETURNS 251
/* After so many calls, a gate is judged by the passes that it has lately made in each. */
#define CALLS_TO_JUDGE 8
#define FEWEST_HEAVY_PASSES 1000
/* Other calls return to the same address, and a hot loop of them would use up the budget. */
#define MOST_STRAY_RETURNS 32

/* The budget is a share of the running time, of which so much can be saved up. Gates that do little
 * or no arithmetic leave part for the others. It is spent by estimate, since by the clock a busy
 * machine would have none. */
#define BUDGET_SHARE 40
#define MOST_SAVED_NS (50 * NS_PER_MS)
#define KEPT_FROM_LIGHT_NS (20 * NS_PER_MS)
#define KEPT_FROM_IDLE_NS (40 * NS_PER_MS)
#define LEAST_BURST_NS (NS_PER_MS / 4)
#define ARRIVAL_NS 1100
/* Changes of phase have a budget of their own, which no hot loop can use up. */
#define CHANGES_SHARE 100
#define MOST_SAVED_FOR_CHANGES_NS (20 * NS_PER_MS)

/* A native function that the interpreter calls. */
static struct gate {
    uint64_t pc;
    int64_t mean_passes;
    uint32_t calls;
    bool has_calculated, is_watched;
} gates[MAX_GATES];
static uint16_t gate_slots[GATE_SLOTS], gate_count;

/* Outermost first, in each thread. */
static struct open_call {
    const struct thread *thread;
    struct gate *gate;
    uint64_t return_pc, stack_on_return, frame;
    uint32_t stray_returns;
    /* Python has run inside it; and another thread's call may be what the pools are working for. */
    bool has_called_back, shares_pools;
} open_calls[MAX_OPEN_CALLS];
static unsigned open_count;
/* Kept out of the table for calls, which may have been closed since: arriving is nothing new. */
static uint64_t known_returns[KNOWN_RETURNS];

#define FOR_EACH_CALL(each)                                                                        \
    for (struct open_call *each = open_calls; each < open_calls + open_count; each++)

static int64_t spent_ns, spent_on_changes_ns;
/* The one of those that pays for the latest call, once there has been one. */
static int64_t *account;
/* A gate that calculates is not being watched. */
static bool has_gap;
/* The CPU time of all threads since `earned_until_ns`, which is by the clock. */
static int64_t unpaid_ns, earned_until_ns;

/* As at a function's first instruction. */
static struct open_call call_in(struct context *context, bool is_gate) {
    uint64_t stack = *context_stack(context);
#if defined(__x86_64__)
    bool has_stack = is_gate || user_readable((void *)stack, sizeof stack);
    return (struct open_call){.return_pc = has_stack ? *(uint64_t *)stack : 0,
                              .stack_on_return = stack + sizeof stack};
#else
    (void)is_gate;
    return (struct open_call){.return_pc = context->general[LINK], .stack_on_return = stack};
#endif
}

static bool is_in_interpreter(uint64_t pc) {
    const struct mapping *code = mappings_find(pc);
    return code && code->path == interpreter_path;
}

/* The interpreter calls the C library for nearly everything that it does. */
static bool is_in_extension(uint64_t pc) {
    static const char c_libraries[][sizeof "libpthread"] = {"libc.", "libc-", "libm.",
                                                            "libm-", "ld-",   "libpthread"};
    const struct mapping *code = mappings_find(pc);
    if (!code || code->path == interpreter_path)
        return false;
    for (size_t index = 0; index < COUNT_OF(c_libraries); index++)
        if (text_after_prefix(base_name(record_path_at(code->path)), c_libraries[index]))
            return false;
    return true;
}

static uint16_t *slot_for(uint64_t pc) {
    size_t slot = (pc ^ pc / GATE_SLOTS) % GATE_SLOTS;
    while (gate_slots[slot] && gates[gate_slots[slot] - 1].pc != pc)
        slot = (slot + 1) % GATE_SLOTS;
    return &gate_slots[slot];
}

static bool seems_idle(const struct gate *gate) {
    return !gate->has_calculated && gate->calls >= CALLS_TO_JUDGE;
}

static bool can_afford(const struct gate *gate, int64_t ns) {
    bool is_light = gate->calls >= CALLS_TO_JUDGE && gate->mean_passes < FEWEST_HEAVY_PASSES;
    int64_t kept_ns = seems_idle(gate) ? KEPT_FROM_IDLE_NS : is_light ? KEPT_FROM_LIGHT_NS : 0;
    return spent_ns + ns + kept_ns < MOST_SAVED_NS;
}

static bool can_afford_change(int64_t ns) {
    return spent_on_changes_ns + ns < MOST_SAVED_FOR_CHANGES_NS;
}

static void watch(struct gate *gate) {
    gate->is_watched = true;
    cache_withhold(gate->pc);
}

static void close_call(struct open_call *call) {
    memmove(call, call + 1, (open_calls + --open_count - call) * sizeof *call);
}

/* Those that have ended unseen if the stack is as high as this. Returns the innermost that is left.
 */
static struct open_call *close_calls_up_to(const struct thread *thread, uint64_t stack) {
    for (struct open_call *call = open_calls + open_count; call-- > open_calls;)
        if (call->thread == thread && call->stack_on_return <= stack)
            close_call(call);
    struct open_call *innermost = NULL;
    FOR_EACH_CALL (call)
        innermost = call->thread == thread ? call : innermost;
    return innermost;
}

static void settle(struct thread *thread, const struct open_call *call) {
    if (call->has_called_back) {
        ledger_skip(thread, !call->shares_pools, account);
        return;
    }
    int64_t passes = ledger_charge(thread, !call->shares_pools, account);
    call->gate->has_calculated |= passes > 0;
    call->gate->mean_passes += (passes - call->gate->mean_passes) / CALLS_TO_JUDGE;
}

static void begin_call(struct thread *thread, struct open_call new) {
    FOR_EACH_CALL (call) {
        /* A tail call: it is the same one. */
        if (call->thread == thread && call->stack_on_return == new.stack_on_return &&
            call->return_pc == new.return_pc)
            return;
    }
    const struct open_call *outer = close_calls_up_to(thread, new.stack_on_return);
    new.gate->calls += new.gate->calls < CALLS_TO_JUDGE;
    if (open_count == MAX_OPEN_CALLS || !(new.frame = ledger_frame_of(thread, account)))
        return;
    FOR_EACH_CALL (call) {
        new.shares_pools |= call->thread != thread && call->gate->has_calculated;
        call->shares_pools |= call->thread != thread && !seems_idle(new.gate);
    }
    if (outer && outer->frame == new.frame && !outer->has_called_back)
        settle(thread, outer);
    else
        ledger_skip(thread, !new.shares_pools, account);
    new.thread = thread;
    open_calls[open_count++] = new;
    known_returns[new.return_pc % KNOWN_RETURNS] = new.return_pc;
    cache_withhold(new.return_pc);
}

/* False if no open call returns there. */
static bool arrive_at_return(struct thread *thread, uint64_t pc, uint64_t stack) {
    struct open_call *own = NULL, *any = NULL;
    FOR_EACH_CALL (call) {
        if (call->return_pc == pc) {
            any = any ? any : call;
            own = call->thread == thread && call->stack_on_return == stack ? call : own;
        }
    }
    if (!any)
        return false;
    if (own) {
        settle(thread, own);
        close_calls_up_to(thread, stack);
    } else if (++any->stray_returns == MOST_STRAY_RETURNS) {
        close_call(any);
    }
    FOR_EACH_CALL (call)
        if (call->return_pc == pc)
            cache_withhold(pc);
    return true;
}

/* The end of a `while` uses no new target, so the next line may first differ from the loop inside a
 * call, past its unwatched gate. The stack says where that call will return. */
static void join_running_call(struct thread *thread) {
    static struct gate unknown = {.has_calculated = true};
    account = &spent_on_changes_ns;
    const struct stack_walk *native = ledger_native_frames(thread, account);
    for (unsigned depth = native ? native->depth : 0; depth-- > 1;) {
        const struct frame *caller = &native->frames[depth];
        if (caller->path == interpreter_path && is_in_extension(caller[-1].pc)) {
            begin_call(thread, (struct open_call){.gate = &unknown,
                                                  .return_pc = caller->pc + 1,
                                                  .stack_on_return = caller->stack_pointer});
            return;
        }
    }
}

/* The program is doing something new, so a loop that went unwatched may be over. */
static void arrive_at_new_target(struct thread *thread, uint64_t pc) {
    if (known_returns[pc % KNOWN_RETURNS] == pc)
        return;
    if (phases_note_target(pc))
        spent_on_changes_ns += ARRIVAL_NS;
    if (ledger_is_in_steady_gap(thread)) {
        bool shares_pools = false;
        FOR_EACH_CALL (call)
            shares_pools |= call->gate->has_calculated;
        ledger_skip(thread, !shares_pools, &spent_on_changes_ns);
        if (can_afford_change(0))
            join_running_call(thread);
    }
    if (!has_gap || !can_afford_change(LEAST_BURST_NS))
        return;
    has_gap = false;
    for (struct gate *gate = gates; gate < gates + gate_count; gate++)
        if (!gate->is_watched && !seems_idle(gate))
            watch(gate);
}

/* False if neither budget will pay for a call through this gate. */
static bool choose_account(const struct gate *gate) {
    bool is_affordable = can_afford(gate, 0);
    bool is_for_change =
        !is_affordable && !seems_idle(gate) && !phases_is_steady() && can_afford_change(0);
    account = is_for_change ? &spent_on_changes_ns : &spent_ns;
    return is_affordable || is_for_change;
}

void python_calls_arrive(struct thread *thread) {
    if (!session->follows_python || !LOAD(interpreter_path) || !image->node_capacity)
        return;
    struct context *context = &thread->registers.context;
    if (arrive_at_return(thread, context->pc, *context_stack(context))) {
        *account += ARRIVAL_NS;
        return;
    }
    uint16_t *slot = slot_for(context->pc);
    bool may_be_gate = *slot || (gate_count < MAX_GATES && is_in_extension(context->pc));
    struct open_call call = may_be_gate ? call_in(context, *slot) : (struct open_call){0};
    bool is_from_python = is_in_interpreter(call.return_pc);
    if (!*slot && !is_from_python) {
        arrive_at_new_target(thread, context->pc);
        return;
    }
    if (!*slot) {
        gates[gate_count] = (struct gate){.pc = context->pc};
        *slot = ++gate_count;
    }
    struct gate *gate = call.gate = &gates[*slot - 1];
    gate->is_watched = false;
    bool is_paid_for = choose_account(gate);
    *account += ARRIVAL_NS;
    if (is_paid_for) {
        watch(gate);
        if (!is_from_python)
            return;
        begin_call(thread, call);
        if (!seems_idle(gate))
            phases_note_call();
        /* What a loop does now and then would use up the budget, if it were new each time. */
        bool is_false_alarm =
            ledger_has_same_lines() && !can_afford_change(MOST_SAVED_FOR_CHANGES_NS / 2);
        if (account == &spent_on_changes_ns && phases_begin_learning(is_false_alarm))
            ledger_begin_phase();
    } else if (!seems_idle(gate)) {
        /* Or they would be given the work of the lines that they call back. */
        close_calls_up_to(thread, UINT64_MAX);
        ledger_note_gap(thread, phases_is_steady());
        has_gap = true;
    }
}

static void watch_again(void) {
    int64_t now = now_ns(), cpu_ns = __atomic_exchange_n(&unpaid_ns, 0, __ATOMIC_RELAXED);
    int64_t running_ns = MIN(cpu_ns, now - earned_until_ns);
    spent_ns = MAX(spent_ns - running_ns / BUDGET_SHARE, 0);
    spent_on_changes_ns = MAX(spent_on_changes_ns - running_ns / CHANGES_SHARE, 0);
    earned_until_ns = now;
    has_gap = false;
    for (struct gate *gate = gates; gate < gates + gate_count; gate++) {
        if (!gate->is_watched && can_afford(gate, LEAST_BURST_NS))
            watch(gate);
        has_gap |= !gate->is_watched && !seems_idle(gate);
    }
}

void python_calls_tick(const struct thread *thread, int64_t time_ns, uint32_t line,
                       uint64_t frame) {
    __atomic_fetch_add(&unpaid_ns, time_ns, __ATOMIC_RELAXED);
    /* The lock's holder may be waiting for this thread. */
    if (!lock_try(&runtime_lock))
        return;
    bool is_watched = false;
    FOR_EACH_CALL (call) {
        call->has_called_back |= call->thread == thread && frame && call->frame != frame;
        if (thread->python_state ? call->thread == thread : !call->shares_pools)
            is_watched |= !call->has_called_back;
    }
    uint32_t mark = is_watched ? NO_NODE : node_under(line, NODE_UNWATCHED, 0, 0);
    if (mark != NO_NODE)
        node_at(mark)->samples++;
    /* No call has come since the gates were watched again, so this is no loop of brief ones. */
    if (!has_gap && ledger_is_in_steady_gap(thread))
        ledger_note_gap(thread, false);
    watch_again();
    lock_release(&runtime_lock);
}

void python_calls_after_fork(void) {
    open_count = 0;
    ledger_clear();
}
