/* Waits in the call that argv[1] names, with a handler for SIGUSR1, and exits with its errno. */
#include "known.h"

#include <linux/futex.h>

enum { PATIENCE_SECONDS = 600 };

static void do_nothing(int number) {
    (void)number;
}

static long wait_in(const char *call) {
    int never[2], word = 0;
    sigset_t none;
    CHECK(!pipe(never) && !sigemptyset(&none));
    if (!strcmp(call, "sleep"))
        return usleep(PATIENCE_SECONDS * 1000000);
    if (!strcmp(call, "futex"))
        return syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){PATIENCE_SECONDS, 0});
    if (!strcmp(call, "sigsuspend"))
        return sigsuspend(&none);
    return !strcmp(call, "pause") ? pause() : read(never[0], &word, 1);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    /* Any handler ends the other calls. */
    struct sigaction action = {.sa_handler = do_nothing,
                               .sa_flags = strcmp(argv[1], "read") ? SA_RESTART : 0};
    sigset_t mask;
    CHECK(!sigaction(SIGUSR1, &action, NULL) && !sigemptyset(&mask) && !sigaddset(&mask, SIGUSR2));
    CHECK(!sigprocmask(SIG_SETMASK, &mask, NULL) && write(1, "\n", 1) == 1);
    int error = wait_in(argv[1]) ? errno : 0;
    CHECK(!sigprocmask(SIG_SETMASK, NULL, &mask));
    CHECK(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1));
    return error;
}
