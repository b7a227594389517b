/* For other CPUs. The compiler picks the instructions, so these may fall short of the peak. */
#include "kernels.h"

#include <string.h>

#define CHAINS 12

/* The ones are read from memory, so that the compiler cannot drop the multiplication. */
#define PEAK(name, real)                                                                           \
    static void name(uint64_t steps, void *registers) {                                            \
        typedef real vector __attribute__((vector_size(16)));                                      \
        vector chains[CHAINS];                                                                     \
        memcpy(chains, registers, sizeof chains);                                                  \
        const vector ones = chains[0];                                                             \
        while (steps--)                                                                            \
            for (int k = 0; k < CHAINS; k++)                                                       \
                chains[k] = chains[k] * ones + ones;                                               \
        memcpy(registers, chains, sizeof chains);                                                  \
    }

PEAK(fp64_128, double)
PEAK(fp32_128, float)

uint32_t flopscope_peak_kernels(struct peak_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER("fp64", "128", 2, CHAINS, 0, 0, fp64_128);
    OFFER("fp32", "128", 4, CHAINS, 0, 0, fp32_128);
    return count;
}

TRIAD(triad_128, 16, PLAIN_STORE)

uint32_t flopscope_triad_kernels(struct triad_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER("128", triad_128);
    return count;
}
