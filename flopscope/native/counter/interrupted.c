#include "interrupted.h"

#include <linux/futex.h>
#include <linux/major.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "control.h"
#include "isa.h"
#include "later_linux.h"
#include "signals.h"
#include "sockets.h"
#include "tasks.h"

#define NO_CALL (-1)
#define MINOR_BITS 8

enum continuation {
    /* Making the call again continues it. select and ppoll have updated their timeouts. */
    REPEAT,
    /* The kernel holds the deadline in the thread's restart block. */
    RESTART_BLOCK,
    /* Repeated with less time. */
    TIMEOUT_MS,
    TIMEOUT_POINTER,
    /* Repeated for the bytes that are left. */
    TRANSFER,
    /* Likewise, where the bytes are in an array of buffers, or in a message's array. */
    VECTOR,
    MESSAGE,
    /* Repeated for the messages that are left. */
    BATCH,
    NEVER
};

struct rule {
    enum continuation continuation;
    /* Which is the timeout or the length. A buffer comes just before its length. */
    int argument;
};

/* Such as /dev/zero and /dev/urandom, which give all that is asked for unless a signal comes. */
static bool is_memory_device(int fd) {
    struct stat status;
    return !failed(sys(fstat, fd, &status)) && S_ISCHR(status.st_mode) &&
           status.st_rdev >> MINOR_BITS == MEM_MAJOR;
}

static bool receives_all(int fd, int flags) {
    return (flags & (MSG_WAITALL | MSG_PEEK)) == MSG_WAITALL && sockets_is_stream(fd);
}

static struct rule rule_for(long number, const uint64_t *arguments) {
    switch (number) {
#ifdef SYS_poll
    case SYS_poll:
#endif
    case SYS_nanosleep:
    case SYS_futex:
    case SYS_restart_syscall:
        return (struct rule){RESTART_BLOCK, 0};
    case SYS_clock_nanosleep:
        return (struct rule){arguments[1] & TIMER_ABSTIME ? REPEAT : RESTART_BLOCK, 0};
#ifdef SYS_epoll_wait
    case SYS_epoll_wait:
#endif
    case SYS_epoll_pwait:
        if (!(int)arguments[3])
            return (struct rule){NEVER, 0}; /* it does not sleep, so nothing interrupts it */
        return (struct rule){(int)arguments[3] > 0 ? TIMEOUT_MS : REPEAT, 3};
    case SYS_rt_sigtimedwait:
        return (struct rule){arguments[2] ? TIMEOUT_POINTER : REPEAT, 2};
    case SYS_epoll_pwait2:
    case SYS_semtimedop:
        return (struct rule){arguments[3] ? TIMEOUT_POINTER : REPEAT, 3};
    case SYS_io_getevents:
        return (struct rule){arguments[4] ? TIMEOUT_POINTER : REPEAT, 4};
    case SYS_recvfrom:
        return (struct rule){receives_all(arguments[0], arguments[3]) ? TRANSFER : REPEAT, 2};
    case SYS_recvmsg:
        return (struct rule){receives_all(arguments[0], arguments[2]) ? MESSAGE : REPEAT, 1};
    case SYS_write:
    case SYS_sendto:
        return (struct rule){TRANSFER, 2};
    case SYS_sendfile:
        return (struct rule){TRANSFER, 3};
    case SYS_copy_file_range:
        return (struct rule){TRANSFER, 4};
    case SYS_writev:
        return (struct rule){VECTOR, 2};
    case SYS_readv:
        return (struct rule){is_memory_device(arguments[0]) ? VECTOR : REPEAT, 2};
    case SYS_sendmsg:
        return (struct rule){MESSAGE, 1};
    case SYS_sendmmsg:
    case SYS_recvmmsg:
        return (struct rule){BATCH, 2};
    case SYS_getrandom:
        return (struct rule){TRANSFER, 1};
    case SYS_read:
        return (struct rule){is_memory_device(arguments[0]) ? TRANSFER : REPEAT, 2};
    case SYS_close: /* the descriptor is gone even after EINTR */
    case NO_CALL:
        return (struct rule){NEVER, 0};
    default:
        return (struct rule){REPEAT, 0};
    }
}

bool interrupted_would_cut_short(int pid, const struct blocked_call *call) {
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_sendmmsg: /* a stream takes part of a message */
        return pid != sys(getpid, 0) || sockets_is_stream(arguments[0]);
    case SYS_recvmmsg:
        return arguments[3] & MSG_WAITALL || arguments[4];
    case SYS_recvmsg:
        return arguments[2] & MSG_WAITALL;
    default:
        return call->number == SYS_execve || call->number == SYS_execveat;
    }
}

bool interrupted_forgets_timeout(int pid, const struct blocked_call *call) {
    enum continuation continuation = rule_for(call->number, call->arguments).continuation;
    return continuation == TIMEOUT_MS || continuation == TIMEOUT_POINTER ||
           sockets_timeout_ns(pid, call->number, call->arguments[0]);
}

bool interrupted_can_wake(int pid, int tid) {
    struct blocked_call call;
    task_read_call(tid, &call);
    return !call.known ||
           !(interrupted_would_cut_short(pid, &call) || interrupted_forgets_timeout(pid, &call));
}

/* These three are for a call that has moved some bytes, so the kernel has checked its pointers. */
static uint64_t bytes_of(const struct msghdr *message) {
    uint64_t bytes = 0;
    for (size_t index = 0; index < message->msg_iovlen; index++)
        bytes += message->msg_iov[index].iov_len;
    return bytes;
}

static struct msghdr message_of(const struct altered_call *call, struct rule rule) {
    return rule.continuation == MESSAGE
               ? *(const struct msghdr *)call->arguments[rule.argument]
               : (struct msghdr){.msg_iov = (struct iovec *)call->arguments[rule.argument - 1],
                                 .msg_iovlen = call->arguments[rule.argument]};
}

/* 0 for a call that is not continued by its bytes. */
static uint64_t bytes_wanted(const struct altered_call *call, struct rule rule) {
    if (rule.continuation != VECTOR && rule.continuation != MESSAGE)
        return rule.continuation == TRANSFER ? call->arguments[rule.argument] : 0;
    struct msghdr message = message_of(call, rule);
    /* The rest could bring descriptors, and the room for them is no longer known. */
    return call->number == SYS_recvmsg && message.msg_control ? 0 : bytes_of(&message);
}

static uint64_t batch_length(const struct altered_call *call) {
    unsigned length = call->arguments[2];
    return call->number == SYS_sendmmsg ? MIN(length, UIO_MAXIOV) : length;
}

/* Descriptors and credentials went with the first bytes, and must not go twice. */
static void skip_carried_buffers(struct thread *thread, struct rule rule, uint64_t *arguments) {
    struct msghdr message = message_of(&thread->altered, rule);
    uint64_t carried = thread->altered.carried;
    size_t count = MIN(message.msg_iovlen, COUNT_OF(thread->rest_of_vector));
    for (size_t index = 0; index < count; index++) {
        struct iovec buffer = message.msg_iov[index];
        size_t done = MIN(carried, buffer.iov_len);
        thread->rest_of_vector[index] =
            (struct iovec){(char *)buffer.iov_base + done, buffer.iov_len - done};
        carried -= done;
    }
    thread->rest_of_message =
        (struct msghdr){.msg_iov = thread->rest_of_vector, .msg_iovlen = count};
    arguments[1] = rule.continuation == MESSAGE ? (uint64_t)&thread->rest_of_message
                                                : (uint64_t)thread->rest_of_vector;
}

/* With the pc at the call: has it made at the syscall stub, with what is left of its time or its
 * bytes. */
static void make_altered_call(struct thread *thread) {
    struct altered_call *call = &thread->altered;
    struct rule rule = rule_for(call->number, call->arguments);
    uint64_t arguments[CALL_ARGUMENTS], *timeout = &arguments[rule.argument];
    memcpy(arguments, call->arguments, sizeof arguments);
    int64_t elapsed = now_ns() - call->started_ns;
    long number = call->number;
    if (call->socket_timeout_ns) {
        int64_t left = MAX(call->socket_timeout_ns - elapsed, 0);
        call->timeout = (struct timespec){left / NS_PER_SECOND, left % NS_PER_SECOND};
        call->socket = (struct pollfd){arguments[0], sockets_awaited_event(number), 0};
        number = SYS_ppoll;
        memcpy(arguments,
               (uint64_t[CALL_ARGUMENTS]){(uint64_t)&call->socket, 1, (uint64_t)&call->timeout},
               sizeof arguments);
    } else if (rule.continuation == TIMEOUT_MS) {
        *timeout = MAX((int)*timeout - elapsed / NS_PER_MS, 0);
    } else if (rule.continuation == TIMEOUT_POINTER) {
        struct timespec left = *(const struct timespec *)*timeout;
        left.tv_sec -= elapsed / NS_PER_SECOND;
        if ((left.tv_nsec -= elapsed % NS_PER_SECOND) < 0) {
            left.tv_nsec += NS_PER_SECOND;
            left.tv_sec--;
        }
        call->timeout = left.tv_sec < 0 ? (struct timespec){0} : left;
        *timeout = (uint64_t)&call->timeout;
    } else if (rule.continuation == TRANSFER) {
        arguments[rule.argument] -= call->carried;
        /* These have no buffer, and the kernel has moved their offsets on. */
        if (number != SYS_sendfile && number != SYS_copy_file_range)
            arguments[rule.argument - 1] += call->carried;
    } else if (rule.continuation == BATCH) {
        arguments[1] += call->carried * sizeof(struct mmsghdr);
        arguments[2] = batch_length(call) - call->carried;
    } else if (call->carried) {
        skip_carried_buffers(thread, rule, arguments);
    }
    struct context *context = &thread->registers.context;
    context_set_call(context, number, arguments);
    thread->registers.call_return = context->pc + ISA_CALL_BYTES;
    thread->pass_call = call->active = true;
}

static bool may_wait(const struct altered_call *call) {
    uint64_t flags = call->number == SYS_sendmsg || call->number == SYS_recvmsg ? call->arguments[2]
                     : call->number == SYS_sendto || call->number == SYS_recvfrom ||
                             call->number == SYS_sendmmsg || call->number == SYS_recvmmsg
                         ? call->arguments[3]
                         : 0;
    return !(flags & MSG_DONTWAIT) && !(sys(fcntl, call->arguments[0], F_GETFL) & O_NONBLOCK);
}

/* Whether a signal ended it after `done` messages, all of them whole. */
static bool batch_was_cut_short(const struct altered_call *call, uint64_t done) {
    if (done >= batch_length(call) || !may_wait(call))
        return false;
    const struct mmsghdr *last = (const struct mmsghdr *)call->arguments[1] + done - 1;
    bool is_whole = last->msg_len == bytes_of(&last->msg_hdr);
    if (call->number == SYS_sendmmsg)
        return is_whole;
    uint64_t flags = call->arguments[3];
    const struct timespec *left = (const struct timespec *)call->arguments[4];
    return !(flags & MSG_WAITFORONE) && (!left || left->tv_sec || left->tv_nsec) &&
           sockets_forget_interruption(call->arguments[0]) && (is_whole || !(flags & MSG_WAITALL));
}

/* With the pc just after the call that `altered` describes. */
static void continue_call(struct thread *thread) {
    struct altered_call *call = &thread->altered;
    struct context *context = &thread->registers.context;
    struct rule rule = rule_for(call->number, call->arguments);
    enum continuation continuation = rule.continuation;
    long result = context_result(context);
    if (call->socket_timeout_ns && result > 0) {
        /* The socket is ready, in time. */
        call->socket_timeout_ns = 0;
        context->pc -= ISA_CALL_BYTES;
        make_altered_call(thread);
        return;
    }
    uint64_t done = call->carried + result;
    bool cut_short = result > 0 && (continuation == BATCH ? batch_was_cut_short(call, done)
                                                          : done < bytes_wanted(call, rule));
    if (continuation == NEVER || (result != -EINTR && !cut_short)) {
        interrupted_restore_call(thread);
        return;
    }
    call->carried += cut_short ? result : 0;
    context->pc -= ISA_CALL_BYTES;
    thread->resumption = ENDED_BY_ANY_HANDLER;
    /* A call that must not wait may be short too. */
    if (!cut_short || may_wait(call))
        call->socket_timeout_ns =
            sockets_timeout_ns(sys(getpid, 0), call->number, call->arguments[0]);
    if (!call->socket_timeout_ns && !call->held &&
        (continuation == REPEAT || continuation == RESTART_BLOCK)) {
        call->active = false;
        context_set_call(context, continuation == REPEAT ? call->number : SYS_restart_syscall,
                         call->arguments);
    } else {
        make_altered_call(thread);
    }
}

static void describe_call(struct thread *thread, long number, const uint64_t *arguments,
                          int64_t started_ns) {
    thread->altered =
        (struct altered_call){.number = number, .started_ns = started_ns, .gap = GAP_NONE};
    memcpy(thread->altered.arguments, arguments, sizeof thread->altered.arguments);
}

/* NULL for a call that waits under the thread's own mask. */
static const uint64_t *mask_of_wait(long number, const uint64_t *arguments) {
    const uint64_t *for_select = (const uint64_t *)arguments[5];
    bool is_epoll = number == SYS_epoll_pwait || number == SYS_epoll_pwait2;
    bool is_select = number == SYS_pselect6 && user_readable(for_select, sizeof *for_select);
    const uint64_t *mask = (const uint64_t *)(number == SYS_rt_sigsuspend ? arguments[0]
                                              : number == SYS_ppoll       ? arguments[3]
                                              : is_epoll                  ? arguments[4]
                                              : is_select                 ? *for_select
                                                                          : 0);
    return mask && user_readable(mask, sizeof *mask) ? mask : NULL;
}

/* A call that exists to wait for handlers keeps an EINTR that may be a handler's: one that missed
 * its signal could sleep for ever. If that signal is still to be taken, it ends the call again. */
static long guess_call(const struct thread *thread, uint64_t *arguments) {
    long number = isa_guess_call(&thread->registers.context, &arguments[0]);
    const uint64_t *mask =
        thread->blocked.outside_handlers ? NULL : mask_of_wait(number, arguments);
    return mask && !signals_pending_now(*mask, 0, thread->actions) ? NO_CALL : number;
}

/* The thread may have gone on to the same call for another descriptor. */
static bool is_as_seen(const struct blocked_call *seen, const struct context *context) {
    if (!seen->known || seen->return_pc != context->pc)
        return false;
    uint64_t arguments[CALL_ARGUMENTS];
    context_arguments(context, arguments);
    if (!ISA_KEEPS_FIRST_ARGUMENT) {
        arguments[0] = seen->arguments[0];
        isa_guess_call(context, &arguments[0]);
    }
    return !memcmp(arguments, seen->arguments, sizeof arguments);
}

/* For the thread that was seen. */
static int64_t start_of(const struct blocked_call *seen) {
    struct rusage usage = {0};
    if (seen->sleeps)
        sys(getrusage, RUSAGE_THREAD, &usage);
    bool is_same_sleep = seen->known && (uint64_t)usage.ru_nvcsw == seen->sleeps;
    return is_same_sleep && seen->asleep_since_ns ? seen->asleep_since_ns : now_ns();
}

/* For a call that is found wound back, as a tracer on AArch64 finds even those that SA_RESTART does
 * not restart. */
static enum resumption resumption_of(long number, const uint64_t *arguments) {
    int futex_command = arguments[1] & FUTEX_CMD_MASK;
    switch (number) {
    case SYS_futex:
        /* No handler ends the wait for a lock that passes on priority. */
        if (futex_command != FUTEX_WAIT && futex_command != FUTEX_WAIT_BITSET)
            return NOT_RESUMING;
        return arguments[3] ? ENDED_BY_ANY_HANDLER : ENDED_UNLESS_RESTARTING;
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_restart_syscall:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_rt_sigsuspend:
    case SYS_msgrcv:
    case SYS_msgsnd:
        return ENDED_BY_ANY_HANDLER;
    default:
        return ENDED_UNLESS_RESTARTING;
    }
}

void interrupted_continue_native(struct thread *thread) {
    struct context *context = &thread->registers.context;
    struct blocked_call *blocked = &thread->blocked;
    uint64_t arguments[CALL_ARGUMENTS];
    context_arguments(context, arguments);
    if (blocked->known && blocked->return_pc == context->pc + ISA_CALL_BYTES)
        thread->resumption = resumption_of(context_call_number(context), arguments);
    if (is_as_seen(blocked, context))
        describe_call(thread, blocked->number, blocked->arguments, start_of(blocked));
    else
        describe_call(thread, guess_call(thread, arguments), arguments, now_ns());
    blocked->known = blocked->outside_handlers = false;
    continue_call(thread);
}

static bool awaits_socket(const struct thread *thread) {
    return thread->altered.active && thread->altered.socket_timeout_ns;
}

void interrupted_continue_counted(struct thread *thread, bool ended_call) {
    struct registers *registers = &thread->registers;
    if (ended_call && !thread->altered.active) {
        uint64_t arguments[CALL_ARGUMENTS];
        returned_call_arguments(registers, arguments);
        describe_call(thread, registers->call_number, arguments, start_of(&thread->blocked));
    }
    thread->blocked.known = thread->blocked.outside_handlers = false;
    bool yet_to_be_made = registers->context.pc != registers->call_return;
    if (ended_call || (!yet_to_be_made && awaits_socket(thread)))
        continue_call(thread);
    else if (thread->altered.active && !thread->altered.is_exec && yet_to_be_made)
        make_altered_call(thread);
    else
        interrupted_restore_call(thread);
}

static uint64_t harmless_flags(enum resumption resumption) {
    return resumption == ENDED_UNLESS_RESTARTING ? SA_RESTART : 0;
}

static void end_call(struct thread *thread) {
    struct context *context = &thread->registers.context;
    uint64_t call_pc = context->pc;
    thread->pass_call = false;
    interrupted_restore_call(thread);
    if (context->pc == call_pc)
        context_complete_call(context, -EINTR);
}

/* The thread's own mask is in force until the call is made again, and would let these signals in.
 */
static void hold_signals_of_wait(struct thread *thread) {
    struct context *context = &thread->registers.context;
    uint64_t arguments[CALL_ARGUMENTS];
    context_arguments(context, arguments);
    const uint64_t *mask = mask_of_wait(context_call_number(context), arguments);
    uint64_t held = mask ? *mask & ~context->mask & ~RUNTIME_MARK : 0;
    if (held && !thread->altered.active) {
        describe_call(thread, context_call_number(context), arguments, now_ns());
        make_altered_call(thread);
    }
    thread->altered.held |= held;
    context->mask |= held;
}

void interrupted_check_signals(struct thread *thread, bool goes_native) {
    thread->resumed = thread->resumption;
    thread->resumption = NOT_RESUMING;
    if (thread->resumed == NOT_RESUMING)
        return;
    hold_signals_of_wait(thread);
    if (signals_pending_handler(thread->registers.context.mask, harmless_flags(thread->resumed),
                                thread->actions) &&
        goes_native)
        end_call(thread);
}

void interrupted_end_resumed_call(struct thread *thread, uint64_t handler_flags) {
    if (thread->resumed != NOT_RESUMING && !(handler_flags & harmless_flags(thread->resumed)))
        end_call(thread);
    thread->resumed = NOT_RESUMING;
}

void interrupted_call_returned(struct thread *thread) {
    interrupted_leave_syscall_stub(thread);
    if (awaits_socket(thread) && context_result(&thread->registers.context) > 0)
        continue_call(thread);
    else
        interrupted_restore_call(thread);
}

void interrupted_watch_exec(struct thread *thread, enum gap gap) {
    uint64_t arguments[CALL_ARGUMENTS];
    context_arguments(&thread->registers.context, arguments);
    describe_call(thread, context_call_number(&thread->registers.context), arguments, 0);
    thread->altered.is_exec = true;
    thread->altered.gap = gap;
    make_altered_call(thread);
}

void interrupted_leave_syscall_stub(struct thread *thread) {
    if (thread->pending_call_return == thread->registers.call_return)
        thread->pending_call_return = 0;
}

void interrupted_restore_call(struct thread *thread) {
    struct altered_call *call = &thread->altered;
    struct context *context = &thread->registers.context;
    if (!call->active)
        return;
    call->active = false;
    context->mask &= ~call->held;
    if (call->gap != GAP_NONE)
        record_withdraw_gap(call->gap);
    if (call->is_exec)
        signals_wrap_control(thread->actions);
    bool returned = context->pc == thread->registers.call_return;
    long result = returned ? context_result(context) : -EINTR;
    if (call->socket_timeout_ns)
        result = result ? -EINTR : call->number == SYS_connect ? -EINPROGRESS : -EAGAIN;
    context->pc = thread->registers.call_return - ISA_CALL_BYTES;
    context_set_call(context, call->number, call->arguments);
    /* A transfer that has moved some bytes ends with their number, whatever stopped it. */
    if (call->carried)
        result = call->carried + (failed(result) ? 0 : result);
    if (returned || call->carried)
        context_complete_call(context, result);
}
