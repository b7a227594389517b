#include "tasks.h"

#include <dirent.h>

#define MAX_CPUS 8192
#define STAT_FIELD_STATE 3
#define STAT_FIELD_PROCESSOR 39
/* A shorter sleep is not taken off its wait. A thread that sleeps so briefly may well begin its
 * next wait just as it is stopped, with no sleep to show for it, and that wait would time out
 * early. */
#define NOTABLE_SLEEP_NS (10 * NS_PER_MS)

static char entries[4 * KIB] __attribute__((aligned(8)));

bool task_list_open(struct task_list *list) {
    *list = (struct task_list){0};
    list->fd = sys(openat, AT_FDCWD, "/proc/self/task", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return !failed(list->fd);
}

int task_list_next(struct task_list *list) {
    while (!failed(list->fd)) {
        if (list->used == list->length) {
            list->used = 0;
            list->length = sys(getdents64, list->fd, entries, sizeof entries);
            if (list->length <= 0) {
                sys(close, list->fd);
                break;
            }
        }
        const struct dirent64 *entry = (struct dirent64 *)(entries + list->used);
        const char *name = entry->d_name;
        list->used += entry->d_reclen;
        if (name[0] != '.')
            return text_take_number(&name, 10);
    }
    return 0;
}

/* The text lasts until the next call. Empty if the file cannot be read. */
static const char *read_task_file(int tid, const char *name) {
    static char text[16 * KIB];
    char path[64];
    char *end = text_append(text_append_number(text_append(path, "/proc/"), tid), "/task/");
    text_append(text_append_number(end, tid), name);
    return read_text_file(path, text, sizeof text) ? text : "";
}

enum task_condition task_condition(int tid) {
    const char *status = read_task_file(tid, "/status");
    const char *state = text_after_word(status, "\nState:\t");
    const char *blocked = text_after_word(status, "\nSigBlk:\t");
    if (sys(tgkill, image->pid, tid, 0) == -ESRCH || (state && (*state == 'Z' || *state == 'X')) ||
        text_after_prefix(status, "Name:\tiou-"))
        return TASK_RUNS_NO_CODE;
    /* The runtime and the C library block it for a moment, and the thread may have been
     * preempted there. */
    uint64_t mask = blocked ? text_take_number(&blocked, 16) : 0;
    bool briefly = state && *state != 'S' && (mask & RUNTIME_MARK) == RUNTIME_MARK;
    return mask & SIGNAL_BIT(CONTROL_SIGNAL) && !briefly ? TASK_BLOCKS_CONTROL : TASK_CAN_ANSWER;
}

uint64_t task_blocked_signals(int tid) {
    const char *status = read_task_file(tid, "/status");
    const char *blocked = text_after_word(status, "\nSigBlk:\t");
    return blocked && !text_after_word(status, "\nState:\tZ") ? text_take_number(&blocked, 16)
                                                              : ALL_SIGNALS;
}

uint64_t task_pending_signals(int tid) {
    const char *pending = text_after_word(read_task_file(tid, "/status"), "\nSigPnd:\t");
    return pending ? text_take_number(&pending, 16) : 0;
}

/* "running", "-1 sp pc", or "number arguments... sp pc" */
void task_read_call(int tid, struct blocked_call *call) {
    const char *text = read_task_file(tid, "/syscall");
    call->known = *text >= '0' && *text <= '9';
    if (!call->known)
        return;
    call->number = text_take_number(&text, 10);
    for (int index = 0; index < CALL_ARGUMENTS; index++)
        call->arguments[index] = text_take_number(&text, 16);
    text_take_number(&text, 16);
    call->return_pc = text_take_number(&text, 16);
}

static const char *scheduler_figure(int tid, const char *name) {
    const char *text = text_after_word(read_task_file(tid, "/sched"), name);
    while (text && (*text == ' ' || *text == ':'))
        text++;
    return text;
}

uint64_t task_sleeps(int tid) {
    const char *text = scheduler_figure(tid, "nr_voluntary_switches");
    return text ? text_take_number(&text, 10) : 0;
}

/* By the clock of the CPU that the thread last ran on; 0 if unknown. */
static int64_t last_ran_ns(int tid) {
    const char *text = scheduler_figure(tid, "se.exec_start");
    if (!text)
        return 0;
    int64_t milliseconds = text_take_number(&text, 10);
    return milliseconds * NS_PER_MS + text_take_number(&text, 10);
}

static unsigned last_cpu(int tid) {
    /* The name, in parentheses, may itself hold spaces and parentheses. */
    const char *text = read_task_file(tid, "/stat");
    for (const char *rest; (rest = text_after_word(text, ") "));)
        text = rest;
    for (int field = STAT_FIELD_STATE; text && field < STAT_FIELD_PROCESSOR; field++)
        text = text_after_word(text, " ");
    return text ? text_take_number(&text, 10) : MAX_CPUS;
}

/* Each CPU's scheduler clock is its own, so the caller visits that CPU to read the time there. */
static int64_t asleep_since(int tid) {
    static uint8_t own_cpus[MAX_CPUS / 8], that_cpu[MAX_CPUS / 8];
    int64_t then = last_ran_ns(tid), now = 0;
    unsigned cpu = last_cpu(tid);
    long bytes = sys(sched_getaffinity, 0, sizeof own_cpus, own_cpus);
    if (!then || cpu >= MAX_CPUS || failed(bytes))
        return 0;
    that_cpu[cpu / 8] = 1 << cpu % 8;
    if (!failed(sys(sched_setaffinity, 0, sizeof that_cpu, that_cpu))) {
        struct timespec brings_the_clock_up_to_date;
        sys(clock_gettime, CLOCK_THREAD_CPUTIME_ID, &brings_the_clock_up_to_date);
        now = last_ran_ns(sys(gettid, 0));
    }
    int64_t since = now - then < NOTABLE_SLEEP_NS ? 0 : now_ns() - (now - then);
    that_cpu[cpu / 8] = 0;
    sys(sched_setaffinity, 0, bytes, own_cpus);
    return since;
}

void task_time_sleep(int tid, struct blocked_call *call) {
    /* First, or the time could be that of an earlier sleep than the one counted. */
    call->sleeps = task_sleeps(tid);
    call->asleep_since_ns = asleep_since(tid);
}
