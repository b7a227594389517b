/* y = a * x + y, 1,000 times over 100,000 doubles: exactly 200,000,000 FLOPs.
 *
 * The normalised count stays the same however it is built, and the native count does not:
 *
 *     cc -O0 daxpy.c -o daxpy && flopscope run ./daxpy
 *     cc -O3 -march=native daxpy.c -o daxpy && flopscope run ./daxpy
 */
#include <stdio.h>

enum { LENGTH = 100000, PASSES = 1000 };

static double x[LENGTH], y[LENGTH];

__attribute__((noinline)) static void daxpy(double a) {
    for (int i = 0; i < LENGTH; i++)
        y[i] += a * x[i];
}

int main(void) {
    for (int i = 0; i < LENGTH; i++)
        x[i] = i;
    for (int pass = 0; pass < PASSES; pass++)
        daxpy(0.5);
    printf("y[2] = %ld\n", (long)y[2]);
    return 0;
}
