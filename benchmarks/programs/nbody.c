/* All pairs of 512 bodies, argv[1] times. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { BODIES = 512 };
static double x[BODIES], y[BODIES], z[BODIES], vx[BODIES], vy[BODIES], vz[BODIES];

int main(int argc, char **argv) {
    for (int i = 0; i < BODIES; i++)
        x[i] = i % 8, y[i] = i / 8 % 8, z[i] = i / 64;
    for (int steps = argc > 1 ? atoi(argv[1]) : 1; steps--;) {
        for (int i = 0; i < BODIES; i++) {
            double ax = 0, ay = 0, az = 0;
            for (int j = 0; j < BODIES; j++) {
                double dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
                double squared = dx * dx + dy * dy + dz * dz + 0.01;
                double pull = 1 / (squared * sqrt(squared));
                ax += dx * pull, ay += dy * pull, az += dz * pull;
            }
            vx[i] += 0.001 * ax, vy[i] += 0.001 * ay, vz[i] += 0.001 * az;
        }
        for (int i = 0; i < BODIES; i++)
            x[i] += 0.001 * vx[i], y[i] += 0.001 * vy[i], z[i] += 0.001 * vz[i];
    }
    printf("%g\n", x[0]);
}
