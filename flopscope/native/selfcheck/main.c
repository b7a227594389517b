/* Runs every kernel for the passes that its argument gives, and does no other FP arithmetic. */
#include "selfcheck.h"

#include <stdlib.h>

int main(int argc, char **argv) {
    uint64_t passes = argc == 2 ? strtoull(argv[1], NULL, 10) : 0;
    if (passes == 0)
        return EXIT_FAILURE;
    struct flopscope_kernel kernels[MAX_KERNELS];
    uint32_t count = flopscope_kernels(kernels);
    for (uint32_t i = 0; i < count; i++)
        kernels[i].run(passes);
    return EXIT_SUCCESS;
}
