#include "delivery.h"

#include "control.h"
#include "control_signal.h"
#include "interrupted.h"
#include "isa.h"
#include "main_stack.h"
#include "runtime.h"
#include "samples.h"
#include "signals.h"
#include "spare_stack.h"
#include "tasks.h"
#include "totals.h"

#define FROM_CLOCK_OR_TERMINAL                                                                     \
    (SIGNAL_BIT(SIGALRM) | SIGNAL_BIT(SIGHUP) | SIGNAL_BIT(SIGINT) | SIGNAL_BIT(SIGQUIT) |         \
     SIGNAL_BIT(SIGTSTP) | SIGNAL_BIT(SIGWINCH))
/* In si_errno, with the true si_code added: a thread may send another only negative codes. */
#define PASSED_ON 0x464c5000

/* The linker's: the bounds of the counter's own code. */
extern const uint8_t __ehdr_start[] __attribute__((visibility("hidden")));
extern const uint8_t __etext[] __attribute__((visibility("hidden")));

/* entry.S: where a thread that leaves for the cache takes the signals that were waiting. */
extern const uint8_t isa_leave_unblocked[];

struct delivery {
    ucontext_t *frame;
    uint64_t handler_mask;
};

static uint64_t *frame_mask(ucontext_t *frame) {
    return (uint64_t *)&frame->uc_sigmask;
}

/* Under the alignment-check flag, generated code can fault too. The fault comes again, natively,
 * if it was the program's. */
static bool is_misalignment(const siginfo_t *info) {
    return ISA_HAS_ALIGNMENT_FLAG && info->si_signo == SIGBUS && info->si_code == BUS_ADRALN;
}

static void queue_again(const siginfo_t *info) {
    sys(rt_tgsigqueueinfo, sys(getpid, 0), sys(gettid, 0), info->si_signo, info);
}

/* As far as its code tells. A child's signal is for the thread that started it, which may be this
 * one; that matters less than a call that it would end. */
static bool is_meant_for_main_thread(const struct thread *thread, const siginfo_t *info) {
    if (info->si_code == SI_USER)
        return info->si_signo != SIGPIPE && info->si_signo != SIGXFSZ;
    if (info->si_signo == SIGCHLD)
        return info->si_code > 0 && info->si_code <= SI_KERNEL && thread->resumed != NOT_RESUMING;
    return info->si_code == SI_KERNEL && FROM_CLOCK_OR_TERMINAL & SIGNAL_BIT(info->si_signo);
}

/* A thread that unblocks signals takes any that waits for the process, though the kernel has woken
 * the main thread for it. And the kernel passes over a main thread that was preempted with a sample
 * on its way. Kept, the signal would end this thread's call, and not that one's. Under the lock. */
static bool pass_to_main_thread(const struct thread *thread, const siginfo_t *info,
                                bool on_leaving) {
    int pid = record_of(thread)->pid;
    if (record_of(thread)->tid == pid || !is_meant_for_main_thread(thread, info))
        return false;
    uint64_t blocked = task_blocked_signals(pid);
    if (!on_leaving && !(task_pending_signals(pid) & ~blocked & SIGNAL_BIT(CONTROL_SIGNAL)))
        return false;
    const struct thread *main_thread = thread_find(pid);
    if (main_thread && thread_state(main_thread) == THREAD_IN_RUNTIME)
        blocked = main_thread->registers.context.mask;
    siginfo_t copy = *info;
    copy.si_code = SI_QUEUE;
    copy.si_errno = PASSED_ON + info->si_code;
    return !(blocked & SIGNAL_BIT(info->si_signo)) &&
           !failed(sys(rt_tgsigqueueinfo, pid, pid, info->si_signo, &copy));
}

static siginfo_t *info_as_sent(ucontext_t *frame) {
    siginfo_t *info = isa_frame_info(frame);
    if (info->si_code == SI_QUEUE && (unsigned)info->si_errno - PASSED_ON <= SI_KERNEL) {
        info->si_code = info->si_errno - PASSED_ON;
        info->si_errno = 0;
    }
    return info;
}

/* The wrappers block more than the program asked for, which its own handler must not see. */
static uint64_t mask_for_handler(struct delivery delivery, const struct action *actions) {
    int number = isa_frame_info(delivery.frame)->si_signo;
    uint64_t own = *frame_mask(delivery.frame) | actions[number].mask;
    uint64_t control = SIGNAL_BIT(CONTROL_SIGNAL);
    return number == CONTROL_SIGNAL ? own | control
                                    : (delivery.handler_mask & ~control) | (own & control);
}

/* A counter counts a whole site at once. Makes it count just the instructions that have run. */
static enum gap settle_counts(struct thread *thread, const struct progress *progress) {
    for (size_t index = 0; index < COUNT_OF(progress->amounts); index++)
        if (progress->amounts[index])
            totals_adjust(thread, progress->amount_site + index, -progress->amounts[index]);
    record_of(thread)->loop_step = 0;
    const struct mark *mark = &progress->mark;
    if (mark->site == NO_SITE)
        return GAP_NONE;
    totals_adjust(thread, mark->site, mark->owed);
    if (!(mark->flags & MARK_IN_SITE))
        return GAP_NONE;

    struct site done = record_sites()[mark->site];
    const struct term *terms = record_terms(&done);
    while (done.term_count && done.address + terms[done.term_count - 1].offset >= mark->pc)
        done.term_count--;
    if (!done.term_count)
        return GAP_NONE;
    uint32_t site = record_site(done, terms);
    if (site == NO_SITE)
        return GAP_RECORD_FULL;
    totals_adjust(thread, site, 1);
    return GAP_NONE;
}

static void start_handler(struct thread *thread, ucontext_t *frame);

/* Makes the frame, and the thread's context, hold the program's state. Returns holding the lock. */
static void recover(struct thread *thread, ucontext_t *frame) {
    struct context *context = &thread->registers.context;
    ucontext_t *outer = isa_unhandled_frame(frame);
    if (outer) {
        /* To the program, this signal came at the first instruction of the other's handler. */
        recover(thread, outer);
        start_handler(thread, outer);
        isa_write_frame(frame, context);
        context->mask = *frame_mask(frame) =
            mask_for_handler((struct delivery){outer, *frame_mask(frame)}, thread->actions);
        return;
    }

    struct progress progress = {.mark.site = NO_SITE};
    uint64_t interrupted_pc = *frame_pc(frame);
    if (interrupted_pc != (uint64_t)isa_leave_unblocked)
        thread->resumed = NOT_RESUMING;
    isa_recover(thread, frame, &progress);
    /* Other threads read the mask of one that is in the runtime. */
    context->mask = *frame_mask(frame);
    control_left_cache(thread);
    lock_acquire(&runtime_lock);
    enum gap gap = settle_counts(thread, &progress);
    siginfo_t *info = isa_frame_info(frame);
    if (info->si_signo == SIGTRAP && info->si_code == TRAP_TRACE)
        gap = GAP_TRACING;
    if (is_misalignment(info))
        gap = GAP_INSTRUCTION;
    if (gap != GAP_NONE && counting) {
        record_gap(gap, image->name);
        if (!thread->vfork_child)
            control_let_go();
    }

    isa_read_frame(frame, context);
    bool from_kernel = info->si_code > 0;
    if (from_kernel && (FAULTS | SIGNAL_BIT(SIGSYS)) & SIGNAL_BIT(info->si_signo) &&
        info->si_addr == (void *)interrupted_pc)
        info->si_addr = (void *)context->pc;
    if (progress.at_syscall_stub)
        interrupted_leave_syscall_stub(thread);
}

/* Sets the thread's context to the start of the program's handler. Under the lock. */
static void start_handler(struct thread *thread, ucontext_t *frame) {
    siginfo_t *info = info_as_sent(frame);
    int number = info->si_signo;
    struct action *action = &thread->actions[number];
    signals_note_sender(thread->actions, info);
    if (has_handler(action))
        interrupted_end_resumed_call(thread, action->flags);
    interrupted_restore_call(thread);
    *frame_mask(frame) = thread->registers.context.mask;
    spare_stack_hide(thread, frame, signals_on_alternate_stack);
    isa_write_frame(frame, &thread->registers.context);
    /* With no handler, the restorer stands in for one that does nothing. */
    isa_handler_context(&thread->registers.context, frame,
                        has_handler(action) ? action->handler : 0);
    if (has_handler(action) && action->flags & SA_RESETHAND) {
        signals_reset_handler(thread->actions, number);
    } else if (action->handler == DEFAULT_HANDLER) {
        set_action(number, action, NULL);
        queue_again(info);
        /* It is fatal, and the core file should show the program's state. */
        if (FAULTS & SIGNAL_BIT(number)) {
            lock_release(&runtime_lock);
            isa_sigreturn(frame);
        }
    }
}

/* Leaves the frame without sigreturn, which would make the kernel forget how much of an
 * interrupted sleep is left. */
static void abandon_frame(ucontext_t *frame) {
    isa_load_extended_state(frame);
    if (frame->uc_stack.ss_flags & STACK_AUTODISARM)
        sys(sigaltstack, &frame->uc_stack, NULL);
}

static void deliver_to_counted(struct thread *thread, void *argument) {
    struct delivery delivery = *(struct delivery *)argument;
    /* A signal that ends a call comes at this very instruction. Any later, it ended by itself. */
    bool ended_call = *frame_pc(delivery.frame) == (uint64_t)isa_syscall_stub_return;
    bool on_leaving = *frame_pc(delivery.frame) == (uint64_t)isa_leave_unblocked ||
                      *frame_pc(delivery.frame) == thread->sampled_pc;
    if (control_signal_is_sample(isa_frame_info(delivery.frame)))
        samples_take(thread, delivery.frame);
    else if (!control_signal_is_ours(isa_frame_info(delivery.frame)))
        samples_take_if_due(thread, delivery.frame);
    recover(thread, delivery.frame);
    const siginfo_t *info = isa_frame_info(delivery.frame);
    if (counting && main_stack_lacks_memory(info, *context_stack(&thread->registers.context))) {
        /* What the counter holds may be what the stack lacks. The program tries again natively. */
        abandon_frame(delivery.frame);
        lock_release(&runtime_lock);
        runtime_give_up(thread, GAP_NO_MEMORY);
    }
    if (control_signal_is_ours(info) || (is_misalignment(info) && !counting) ||
        pass_to_main_thread(thread, info, on_leaving)) {
        thread->resumption = thread->resumed;
        interrupted_continue_counted(thread, ended_call);
        abandon_frame(delivery.frame);
    } else {
        start_handler(thread, delivery.frame);
        thread->registers.context.mask = mask_for_handler(delivery, thread->actions);
    }
    lock_release(&runtime_lock);
    runtime_resume(thread);
}

/* The control signal has come to a native thread: to take it over, or too late to let it go. */
static void join(struct thread *thread, void *argument) {
    ucontext_t *frame = argument;
    isa_read_frame(frame, &thread->registers.context);
    thread->registers.context.mask = *frame_mask(frame);
    abandon_frame(frame);
    interrupted_continue_native(thread);
    enum gap gap = isa_check_thread();
    if (thread_state(thread) == THREAD_AWAITED && gap != GAP_NONE)
        control_thread_refused(thread, gap);
    if (thread_state(thread) != THREAD_AWAITED) {
        interrupted_check_signals(thread, true);
        thread->pass_call = false;
        interrupted_restore_call(thread);
        isa_go_native(thread);
    }
    isa_bind_thread(thread);
    control_left_cache(thread);
    runtime_resume(thread);
}

static void deliver_to_native(struct delivery delivery) {
    siginfo_t *info = info_as_sent(delivery.frame);
    const struct action *action = &process_actions[info->si_signo];
    if (has_handler(action)) {
        void (*handler)(int, siginfo_t *, void *) = (__typeof__(handler))action->handler;
        if (action->flags & SA_RESETHAND)
            signals_reset_handler(process_actions, info->si_signo);
        set_signal_mask(mask_for_handler(delivery, process_actions));
        handler(info->si_signo, info, delivery.frame);
        control_native_handler_ended(*frame_mask(delivery.frame));
    } else if (action->handler == DEFAULT_HANDLER) {
        set_action(info->si_signo, action, NULL);
        queue_again(info);
    }
}

static bool landed_in_runtime(ucontext_t *frame) {
    ucontext_t *outer = isa_unhandled_frame(frame);
    if (outer)
        return control_signal_is_ours(isa_frame_info(outer)) || landed_in_runtime(outer);
    uint64_t pc = *frame_pc(frame);
    return pc >= (uint64_t)__ehdr_start && pc < (uint64_t)__etext &&
           (*frame_mask(frame) & RUNTIME_MARK) == RUNTIME_MARK && !isa_has_programs_mask(pc);
}

/* Touches nothing but the frame, so it can interrupt anything, itself included. Every way out of
 * the runtime sets the whole mask, which lets the signal in. */
static _Noreturn void defer(ucontext_t *frame) {
    const siginfo_t *info = isa_frame_info(frame);
    block_signals(SIGNAL_BIT(info->si_signo));
    *frame_mask(frame) |= SIGNAL_BIT(info->si_signo);
    queue_again(info);
    isa_sigreturn(frame);
}

static void sample_and_return(struct thread *thread, void *frame) {
    samples_take(thread, frame);
    thread->sampled_pc = *frame_pc(frame);
    isa_sigreturn(frame);
}

void signal_arrived(ucontext_t *frame, uint64_t handler_mask) {
    if (landed_in_runtime(frame))
        defer(frame);
    struct delivery delivery = {frame, handler_mask};
    struct thread *thread = thread_find(sys(gettid, 0));
    bool counted = thread && (thread_is_counted(thread) || isa_is_switching(*frame_pc(frame)));
    if (counted && control_signal_is_sample(isa_frame_info(frame)) &&
        samples_is_harmless(thread, frame)) {
        if (is_on(&frame->uc_stack, (uint64_t)frame) &&
            !(frame->uc_stack.ss_flags & STACK_AUTODISARM))
            block_signals(signals_on_alternate_stack);
        isa_call_on_runtime_stack(thread, frame, sample_and_return);
    }
    if (!counted && !control_signal_is_ours(isa_frame_info(frame))) {
        deliver_to_native(delivery);
    } else if (thread) {
        thread->leaving = false;
        thread->alternate_stack = frame->uc_stack;
        /* As at the syscall stub: either signals_leave sees this thread, or it sees the letting go.
         */
        __sync_bool_compare_and_swap(&record_of(thread)->state, THREAD_IN_CALL, THREAD_IN_CACHE);
        thread->registers.held = signals_held_for(thread, (uint64_t)frame);
        if (thread->registers.held != signals_held)
            block_signals(thread->registers.held);
        if (counted)
            isa_call_on_runtime_stack(thread, &delivery, deliver_to_counted);
        isa_call_on_runtime_stack(thread, frame, join);
    }
}

void delivery_sigreturn(struct thread *thread) {
    ucontext_t *frame = isa_returning_frame(&thread->registers.context);
    if (!user_readable(frame, offsetof(ucontext_t, uc_sigmask)))
        isa_sigreturn(frame);
    if (!signals_refuse(thread, *frame_mask(frame)))
        runtime_resume(thread);
    lock_acquire(&runtime_lock);
    if (thread->pending_call_return && isa_is_switching(*frame_pc(frame))) {
        /* This handler began natively, on top of a call that was left at the syscall stub. */
        struct progress progress;
        restore_pending_call(&thread->registers, thread->pending_call_return);
        thread->pending_call_return = 0;
        isa_recover(thread, frame, &progress);
    }
    if (!counting) {
        lock_release(&runtime_lock);
        runtime_resume(thread);
    }
    signals_choose_held(thread, *frame_stack(frame));
    spare_stack_restore(thread, frame);
    isa_redirect_frame(thread, frame);
    thread_set_state(thread, THREAD_IN_CACHE);
    lock_release(&runtime_lock);
    isa_sigreturn(frame);
}
