/* The kernel gives a process's signal to another thread if the main one is off its CPU with a
 * sample on its way. Here the lowest priority keeps it off, nearly always. */
#include "known.h"

#include <poll.h>
#include <semaphore.h>

/* As the counter's timer sends it. */
enum { CONTROL_SIGNAL = 33, SAMPLE_VALUE = 0x54494d45, ROUNDS = 12 };
static sem_t handled, finished;
static volatile int in_main;

static void note(int number, siginfo_t *info, void *context) {
    (void)number, (void)context;
    CHECK(info->si_code == SI_USER);
    in_main += gettid() == getpid();
    CHECK(!sem_post(&handled));
}

static void *sleep_on(void *unused) {
    while (poll(NULL, 0, -1))
        continue;
    return unused;
}

static void await_main_asleep(void) {
    char text[4096] = "";
    int file = open("/proc/self/status", O_RDONLY);
    while (!strstr(text, "State:\tS") || !strstr(text, "SigBlk:\t0000000000000000"))
        CHECK(!usleep(5000) && pread(file, text, sizeof text - 1, 0) > 0);
    CHECK(!close(file));
}

static void *send_signals(void *unused) {
    siginfo_t sample = {.si_signo = CONTROL_SIGNAL, .si_code = SI_TIMER};
    sample.si_value.sival_int = SAMPLE_VALUE;
    sigset_t set;
    CHECK(!sigemptyset(&set) && !sigaddset(&set, SIGUSR1) && !sigprocmask(SIG_BLOCK, &set, NULL));
    for (int round = 0; round < ROUNDS; round++) {
        await_main_asleep();
        CHECK(!syscall(SYS_rt_tgsigqueueinfo, getpid(), getpid(), CONTROL_SIGNAL, &sample));
        CHECK(!kill(getpid(), SIGUSR1) && !sem_wait(&handled));
    }
    CHECK(!sem_post(&finished));
    return unused;
}

int main(void) {
    cpu_set_t one = {0};
    pthread_t thread;
    CPU_SET(sched_getcpu(), &one);
    handle(SIGUSR1, note, 0);
    CHECK(!sem_init(&handled, 0, 0) && !sem_init(&finished, 0, 0));
    CHECK(!sched_setaffinity(0, sizeof one, &one));
    CHECK(!pthread_create(&thread, NULL, sleep_on, NULL));
    CHECK(!pthread_create(&thread, NULL, send_signals, NULL));
    CHECK(!sched_setscheduler(0, SCHED_IDLE, &(struct sched_param){0}));
    while (sem_wait(&finished))
        continue;
    CHECK(in_main >= ROUNDS / 2);
    work(10);
    expect();
}
