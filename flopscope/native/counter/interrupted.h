/* Continuing a system call that the control signal interrupted, so that the program never knows.
 * The kernel restarts most calls by itself; these are the ones that it does not. */
#ifndef FLOPSCOPE_INTERRUPTED_H
#define FLOPSCOPE_INTERRUPTED_H

#include "calls.h"

/* A signal would end the call with part of its work done, and it cannot be continued; or it is an
 * exec, after which the signal would be fatal. */
bool interrupted_would_cut_short(int pid, const struct blocked_call *call);
/* The kernel does not keep what is left of this call's timeout. */
bool interrupted_forgets_timeout(int pid, const struct blocked_call *call);

/* Whether a thread, as /proc now shows it, can take the control signal and lose nothing. */
bool interrupted_can_wake(int pid, int tid);

/* After the control signal: each adjusts the thread's context. */
void interrupted_continue_native(struct thread *thread);
void interrupted_continue_counted(struct thread *thread, bool ended_call);

/* A signal that came while the thread was held must end its call, which would otherwise sleep on
 * after the handler. The first is for just before resuming, and ends the call of a thread that goes
 * native. A counted thread's is ended by the second, as the signal arrives. */
void interrupted_check_signals(struct thread *thread, bool goes_native);
void interrupted_end_resumed_call(struct thread *thread, uint64_t handler_flags);

/* Under the lock: a call that was altered has returned at the syscall stub. */
void interrupted_call_returned(struct thread *thread);

/* Has the call at the pc made at the syscall stub, and withdraws `gap` if it returns. */
void interrupted_watch_exec(struct thread *thread, enum gap gap);
/* Under the lock: the thread's pending call is over. */
void interrupted_leave_syscall_stub(struct thread *thread);
/* Gives the program back its arguments, mask and result, if the call was altered. */
void interrupted_restore_call(struct thread *thread);

#endif
