/* Regions in C. Each sweep does 4 FLOPs at each of 510 x 510 points.
 *
 *     cc -O2 -fopenmp stencil.c -o stencil $(flopscope config --cflags --libs)
 *     flopscope run ./stencil
 */
#include <flopscope.h>
#include <stdio.h>

enum { N = 512, SWEEPS = 100 };

static double grids[2][N][N];

static void sweep(double from[N][N], double to[N][N]) {
    flopscope_begin("sweep");
#pragma omp parallel for
    for (int i = 1; i < N - 1; i++)
        for (int j = 1; j < N - 1; j++)
            to[i][j] = 0.25 * (from[i - 1][j] + from[i + 1][j] + from[i][j - 1] + from[i][j + 1]);
    flopscope_end("sweep");
}

int main(void) {
    for (int j = 0; j < N; j++)
        grids[0][0][j] = grids[1][0][j] = 100;

    flopscope_begin("solve");
    for (int step = 0; step < SWEEPS; step++)
        sweep(grids[step % 2], grids[1 - step % 2]);
    flopscope_end("solve");

    printf("%f\n", grids[0][5][N / 2]);
}
