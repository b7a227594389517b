/* A three-point stencil in the first-level cache, argv[1] times in each OpenMP thread. The loop is
 * a handful of instructions, which is the hardest case for a counter. */
#include <stdio.h>
#include <stdlib.h>

enum { POINTS = 1024 };

__attribute__((noinline)) static void sweep(double *to, const double *from) {
    for (int i = 1; i < POINTS - 1; i++)
        to[i] = 0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i];
}

int main(int argc, char **argv) {
#pragma omp parallel
    {
        double a[POINTS], b[POINTS];
        for (int i = 0; i < POINTS; i++)
            a[i] = b[i] = 1 + i % 7;
        for (int sweeps = argc > 1 ? atoi(argv[1]) : 1; sweeps--;) {
            sweep(b, a);
            sweep(a, b);
        }
        printf("%g\n", a[POINTS / 2]);
    }
}
