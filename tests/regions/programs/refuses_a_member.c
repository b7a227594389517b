/* Preloaded, this has perf_event_open refuse the first two group members, as an old kernel can
 * while threads are starting. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/syscall.h>

long syscall(long number, ...) {
    static int refusals;
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall"), a[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++)
        a[i] = va_arg(arguments, long);
    va_end(arguments);

    int leader = a[3];
    if (number != SYS_perf_event_open || leader == -1 || refusals++ >= 2)
        return real(number, a[0], a[1], a[2], a[3], a[4], a[5]);
    fputs("refused\n", stderr);
    errno = refusals == 1 ? EINVAL : ENODEV;
    return -1;
}
