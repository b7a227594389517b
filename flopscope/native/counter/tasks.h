/* What /proc says of other threads. The caller holds the lock. */
#ifndef FLOPSCOPE_TASKS_H
#define FLOPSCOPE_TASKS_H

#include "thread.h"

struct task_list {
    long fd;
    long used, length;
};

enum task_condition {
    TASK_CAN_ANSWER,
    TASK_BLOCKS_CONTROL,
    /* It has ended, or is one of the kernel's io_uring workers. */
    TASK_RUNS_NO_CODE
};

bool task_list_open(struct task_list *list);
/* 0 at the end, where it closes the list. */
int task_list_next(struct task_list *list);

enum task_condition task_condition(int tid);
/* All of them, if the thread has ended. */
uint64_t task_blocked_signals(int tid);
/* Those sent to this thread alone. */
uint64_t task_pending_signals(int tid);
void task_read_call(int tid, struct blocked_call *call);
/* How often it has gone to sleep or been stopped; 0 if the kernel does not say. */
uint64_t task_sleeps(int tid);
/* Notes when the thread last ran, by the monotonic clock; 0 if just now, or if unknown. */
void task_time_sleep(int tid, struct blocked_call *call);

#endif
