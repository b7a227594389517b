#include "registers.h"

#include <sys/ptrace.h>
#include <sys/wait.h>

#include "attach.h"
#include "control_signal.h"
#include "executable.h"
#include "interrupted.h"
#include "resident.h"
#include "tasks.h"

/* ---- In the target ---- */

/* Runs from a plain mapping of the file, which has no data, and goes on in a proper one. */
static void attach_entry(const struct request_to_attach *given, int fd, void *file, void *stack) {
    struct executable library;
    uint64_t attach = given->resident;
    if (!attach && executable_read(fd, &library) && executable_map(&library, given->page_bytes))
        attach = (uint8_t *)resident_attach - __ehdr_start + library.bias;
    sys(close, fd);
    if (attach)
        ((__typeof__(&resident_attach))attach)(given, (struct scaffold){file, stack});
}

/* ---- In flopscope ---- */

EXPORTED size_t flopscope_bootstrap(uint8_t *code) {
    memcpy(code, isa_bootstrap, isa_bootstrap_end - isa_bootstrap);
    return isa_bootstrap_end - isa_bootstrap;
}

EXPORTED int flopscope_resident_layout(void) {
    return RESIDENT_LAYOUT;
}

/* To be called just before the thread is stopped, which hides what it was waiting for.
 * Returns nonzero if stopping it now would cut its call short. */
EXPORTED int flopscope_observe(struct request_to_attach *planned, int tid) {
    struct blocked_call *call = &planned->blocked;
    task_read_call(tid, call);
    call->asleep_since_ns = call->sleeps = 0;
    if (call->known && interrupted_forgets_timeout(tid, call))
        task_time_sleep(tid, call);
    return call->known && interrupted_would_cut_short(tid, call);
}

enum { STOP_POLL_NS = 50000, WAITS_UNDER_WAY_NS = 2 * NS_PER_MS, MOST_LOOKS = 50 };

static long nap(long nanoseconds) {
    struct timespec length = {.tv_nsec = nanoseconds};
    return sys(nanosleep, &length);
}

/* A thread that runs may be in a call. Where the stop would lose that call's first argument, it is
 * better met asleep, as one in a long write soon is. */
static void await_sleep(int tid) {
    struct blocked_call call = {.known = ISA_KEEPS_FIRST_ARGUMENT};
    for (int looks = 0; !call.known && looks < MOST_LOOKS; looks++) {
        nap(STOP_POLL_NS);
        task_read_call(tid, &call);
    }
}

/* Asks ptrace, not wait, whether it has stopped, since another thread may take wait's report.
 * An exit is only looked at: its status may be the program's to collect. */
static long await_stop(int tid) {
    long error = sys(ptrace, PTRACE_INTERRUPT, tid);
    while (!error) {
        siginfo_t stop, report = {0};
        if (!sys(ptrace, PTRACE_GETSIGINFO, tid, 0, &stop)) {
            sys(waitid, P_PID, tid, &report, WSTOPPED | WNOHANG | __WALL);
            if (stop.si_code >> 8 == PTRACE_EVENT_STOP)
                return 0;
            /* One of the program's own signals came first. Any stop uses up the interrupt. */
            if (!(error = sys(ptrace, PTRACE_INTERRUPT, tid)))
                error = sys(ptrace, PTRACE_CONT, tid, 0, stop.si_signo);
        } else if (sys(waitid, P_PID, tid, &report, WEXITED | WNOHANG | WNOWAIT | __WALL) ||
                   (report.si_pid && report.si_code != CLD_TRAPPED)) {
            error = -ESRCH;
        } else {
            error = nap(STOP_POLL_NS);
        }
    }
    return error;
}

/* Returns a negated errno: EAGAIN if a stop would now cut the thread's call short, and EINTR if it
 * is seized but not yet stopped. Without `planned`, this goes on from there.
 *
 * A region stops its own program's children, and each wait of that program's would report the stop
 * as a change in the child. So the caller keeps the GIL, and no SIGCHLD reaches a handler. */
EXPORTED int flopscope_stop(struct request_to_attach *planned, int tid) {
    if (planned) {
        nap(WAITS_UNDER_WAY_NS);
        await_sleep(tid);
        long error = flopscope_observe(planned, tid) ? -EAGAIN : sys(ptrace, PTRACE_SEIZE, tid);
        if (error)
            return error;
    }
    struct action before, quiet;
    sys(rt_sigaction, SIGCHLD, NULL, &before, sizeof(uint64_t));
    /* To set any other action again would discard a pending SIGCHLD. */
    bool handled = (uintptr_t)before.handler > (uintptr_t)SIG_IGN;
    quiet = before;
    quiet.flags |= SA_NOCLDSTOP;
    if (handled)
        sys(rt_sigaction, SIGCHLD, &quiet, NULL, sizeof(uint64_t));
    long error = await_stop(tid);
    if (handled)
        sys(rt_sigaction, SIGCHLD, &before, NULL, sizeof(uint64_t));
    return error;
}

/* Returns the size of the request. */
EXPORTED size_t flopscope_plan_injection(struct request_to_attach *planned, uint64_t *address,
                                         struct user_regs_struct *registers, uint64_t bootstrap,
                                         uint64_t resident, uint64_t mask, int tid,
                                         size_t page_size, const char *library, const char *loader,
                                         const char *record) {
    /* The stop counts as one more sleep. */
    if (!planned->blocked.sleeps || task_sleeps(tid) != planned->blocked.sleeps + 1)
        planned->blocked.asleep_since_ns = 0;
    planned->blocked.sleeps = 0;
    planned->entry = (uint8_t *)attach_entry - __ehdr_start;
    planned->resident = resident;
    planned->page_bytes = page_size;
    text_append(planned->library, library);
    text_append(planned->loader, loader);
    text_append(planned->session, record);
    *address = isa_plan_injection(planned, tid, registers, bootstrap);
    planned->context.mask = mask;
    return sizeof *planned;
}

/* Tells a counted thread to look at its session, unless the signal would harm its system call. */
EXPORTED int flopscope_interrupt(int pid, int tid) {
    bool harmless = interrupted_can_wake(pid, tid);
    if (harmless)
        control_signal_send(pid, tid);
    return harmless;
}
