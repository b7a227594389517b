/* Waits in the call that argv[1] names, and exits with its errno. A child sends the signal that
 * argv[2] names as soon as the counter holds this thread's signals, as `attach` has it do; if it
 * misses that moment, then once the input ends. */
#include "known.h"

#include <poll.h>
#include <stdbool.h>
#include <sys/prctl.h>

/* As the counter's timer sends it. */
enum { CONTROL_SIGNAL = 33, SAMPLE_VALUE = 0x54494d45 };

static void do_nothing(int number) {
    (void)number;
}

static bool holds_signals(int status) {
    char text[4096] = "";
    CHECK(pread(status, text, sizeof text - 1, 0) > 0);
    return !strstr(text, "SigBlk:\t0000000000000000");
}

int main(int argc, char **argv) {
    CHECK(argc == 3);
    struct sigaction action = {.sa_handler = do_nothing,
                               .sa_flags = strcmp(argv[1], "read") ? SA_RESTART : 0};
    int pid = getpid(), status = open("/proc/self/status", O_RDONLY), never[2];
    CHECK(!sigaction(SIGUSR1, &action, NULL) && !pipe(never));
    if (!fork()) {
        siginfo_t sample = {.si_signo = CONTROL_SIGNAL, .si_code = SI_TIMER};
        sample.si_value.sival_int = SAMPLE_VALUE;
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        /* The C library may hold them while it forks. */
        while (holds_signals(status))
            continue;
        CHECK(write(1, "\n", 1) == 1);
        while (!holds_signals(status) && !poll(&(struct pollfd){0, POLLIN, 0}, 1, 0))
            continue;
        if (!strcmp(argv[2], "sample"))
            CHECK(!syscall(SYS_rt_tgsigqueueinfo, pid, pid, CONTROL_SIGNAL, &sample));
        else
            CHECK(!kill(pid, SIGUSR1));
        CHECK(write(1, "sent\n", 5) == 5);
        pause();
    }
    long result = !strcmp(argv[1], "sleep")   ? usleep(600000000)
                  : !strcmp(argv[1], "pause") ? pause()
                                              : read(never[0], &status, 1);
    return result ? errno : 0;
}
