/* Times its own functions by each thread's two CPU clocks, and prints "name exact ticked" for each.
 * Arguments: rounds, and threads. `hurried` and `leisurely` get equal work from `scale`. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define APART __attribute__((noinline, noclone))
enum { PASSES = 6000000, ROWS = 2000, COLUMNS = 5000, SLOW_DIVISOR = 8 };
/* The calling thread's clock that advances by whole ticks. */
#define CLOCK_THREAD_TICKS (-4)

struct times {
    double exact, ticked;
};

static int rounds;
static volatile double one = 1;

APART double scale(double x, unsigned long hindrance) {
    double step = one;
    for (long pass = 0; pass < PASSES; pass++) { /* scale's loop */
        x = x * step + step;
        for (unsigned long left = hindrance; left; left--)
            __asm__ volatile("");
    }
    return x;
}

APART double hurried(double x) {
    return -scale(x, 0);
}

APART double leisurely(double x) {
    return -scale(x, 6 * SLOW_DIVISOR);
}

APART double nested(double x) {
    double step = one;
    for (int row = 0; row < ROWS; row++) { /* outer */
        x /= step;
        for (int column = 0; column < COLUMNS; column++) /* inner */
            x = x / step + step;
    }
    return x;
}

APART unsigned long integers(unsigned long x) {
    for (long pass = 0; pass < 8L * PASSES; pass++)
        x = x * 6364136223846793005UL + (x >> 7);
    return x;
}

APART static double now(clockid_t clock) {
    struct timespec time;
    clock_gettime(clock, &time);
    return time.tv_sec + time.tv_nsec * 1e-9;
}

static void add_lap(struct times *sum, struct times *start) {
    struct times end = {now(CLOCK_THREAD_CPUTIME_ID), now(CLOCK_THREAD_TICKS)};
    sum->exact += end.exact - start->exact;
    sum->ticked += end.ticked - start->ticked;
    *start = end;
}

APART static void *work(void *unused) {
    struct times in_scale = {0}, in_nested = {0}, in_integers = {0};
    struct times start = {now(CLOCK_THREAD_CPUTIME_ID), now(CLOCK_THREAD_TICKS)};
    volatile double sink = 0;
    for (int round = 0; round < rounds; round++) {
        sink = hurried(sink);
        sink = hurried(sink);
        sink = leisurely(sink);
        sink = leisurely(sink);
        add_lap(&in_scale, &start);
        sink = nested(nested(sink));
        add_lap(&in_nested, &start);
        sink = integers(integers(sink != 0)) & 1;
        add_lap(&in_integers, &start);
    }
    printf("scale %f %f\nnested %f %f\nintegers %f %f\n", in_scale.exact, in_scale.ticked,
           in_nested.exact, in_nested.ticked, in_integers.exact, in_integers.ticked);
    return unused;
}

int main(int count, char **words) {
    pthread_t others[8];
    rounds = atoi(words[1]);
    int more = count > 2 ? atoi(words[2]) - 1 : 0;
    for (int index = 0; index < more; index++)
        pthread_create(&others[index], NULL, work, NULL);
    work(NULL);
    for (int index = 0; index < more; index++)
        pthread_join(others[index], NULL);
}
