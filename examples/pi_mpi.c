/* Pi by the midpoint rule, in 12,000,000 strips shared among the ranks. A strip takes two
 * multiplications, three additions and a division: 72,000,000 FLOPs, and a few in MPI.
 *
 *     mpicc -O2 pi_mpi.c -o pi_mpi
 *     mpirun -n 2 flopscope run -o job ./pi_mpi && flopscope report job
 */
#include <mpi.h>
#include <stdio.h>

enum { STRIPS = 12000000 };

__attribute__((noinline)) static double sum_strips(int first, int stride) {
    double sum = 0;
    for (int i = first; i < STRIPS; i += stride) {
        double x = (i + 0.5) * (1.0 / STRIPS);
        sum += 4 / (1 + x * x);
    }
    return sum;
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    double mine = sum_strips(rank, size), all;
    MPI_Reduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, 0, MPI_COMM_WORLD);
    if (rank == 0)
        printf("pi = %.10f\n", all / STRIPS);
    return MPI_Finalize();
}
