/* Waits in the call that argv[1] names, with a handler for SIGUSR1, and exits with its errno. A
 * call with a mask of its own blocks SIGTERM, and the polls end with the input. */
#include "known.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>

enum { PATIENCE_SECONDS = 600 };

static void do_nothing(int number) {
    (void)number;
}

static long wait_in(const char *call) {
    int word = 0, epoll = epoll_create1(0);
    struct epoll_event event = {.events = EPOLLIN};
    sigset_t mask;
    CHECK(!sigemptyset(&mask) && !sigaddset(&mask, SIGTERM));
    CHECK(!epoll_ctl(epoll, EPOLL_CTL_ADD, 0, &event));
    if (!strcmp(call, "sleep"))
        return usleep(PATIENCE_SECONDS * 1000000);
    if (!strcmp(call, "futex"))
        return syscall(SYS_futex, &word, FUTEX_WAIT, 0, &(struct timespec){PATIENCE_SECONDS, 0});
    if (!strcmp(call, "sigsuspend"))
        return sigsuspend(&mask);
    if (!strcmp(call, "ppoll"))
        return ppoll(&(struct pollfd){0, POLLIN, 0}, 1, NULL, &mask);
    if (!strcmp(call, "epoll_pwait"))
        return epoll_pwait(epoll, &event, 1, PATIENCE_SECONDS * 1000, &mask);
    return !strcmp(call, "pause") ? pause() : read(0, &word, 1);
}

int main(int argc, char **argv) {
    CHECK(argc == 2);
    /* Any handler ends the other calls. */
    struct sigaction action = {.sa_handler = do_nothing,
                               .sa_flags = strcmp(argv[1], "read") ? SA_RESTART : 0};
    sigset_t mask;
    CHECK(!sigaction(SIGUSR1, &action, NULL) && !sigemptyset(&mask) && !sigaddset(&mask, SIGUSR2));
    CHECK(!sigprocmask(SIG_SETMASK, &mask, NULL) && write(1, "\n", 1) == 1);
    int error = wait_in(argv[1]) < 0 ? errno : 0;
    CHECK(!sigprocmask(SIG_SETMASK, NULL, &mask));
    CHECK(sigismember(&mask, SIGUSR2) && !sigismember(&mask, SIGUSR1));
    CHECK(!sigismember(&mask, SIGTERM));
    return error;
}
