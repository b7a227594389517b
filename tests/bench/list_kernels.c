/* Runs every kernel that the CPU is offered. Prints its name, and how many values were wrong. */
#include "kernels.h"

#include <stdio.h>
#include <string.h>

enum { STEPS = 100, LENGTH = 3 * TRIAD_BLOCK, MOST_BYTES = 32 * 256 };

/* 1 and 1 + STEPS, as each precision stores them. */
static const struct format {
    const char *precision;
    size_t bytes;
    uint64_t one, last;
} formats[] = {
    {"fp64", 8, 0x3ff0000000000000, 0x4059400000000000},
    {"fp32", 4, 0x3f800000, 0x42ca0000},
    {"fp16", 2, 0x3c00, 0x5650},
};

static void try_peak(struct peak_kernel kernel) {
    const struct format *format = formats;
    while (strcmp(format->precision, kernel.precision))
        format++;
    char registers[MOST_BYTES];
    size_t values = sizeof registers / format->bytes, wrong = 0;
    for (size_t i = 0; i < values; i++)
        memcpy(registers + i * format->bytes, &format->one, format->bytes);
    kernel.run(STEPS, registers);
    for (size_t i = 0; i < values; i++) {
        uint64_t right =
            i < (kernel.fmas + kernel.adds) * kernel.lanes ? format->last : format->one;
        wrong += memcmp(registers + i * format->bytes, &right, format->bytes) != 0;
    }
    printf("%s-%s x%u:%zu\n", kernel.precision, kernel.width, kernel.lanes, wrong);
}

static void try_triad(struct triad_kernel kernel) {
    _Alignas(1024) static double a[LENGTH + TRIAD_BLOCK], b[LENGTH], c[LENGTH];
    memset(a, 0, sizeof a);
    for (int i = 0; i < LENGTH; i++)
        b[i] = i, c[i] = 1000 + i;
    kernel.run(a, b, c, 3, LENGTH, 2);
    int wrong = a[LENGTH] != 0;
    for (int i = 0; i < LENGTH; i++)
        wrong += a[i] != 3000 + 4 * i;
    printf("triad %s:%d\n", kernel.name, wrong);
}

int main(void) {
    struct peak_kernel peaks[MAX_KERNELS];
    struct triad_kernel triads[MAX_KERNELS];
    for (uint32_t k = 0, count = flopscope_peak_kernels(peaks); k < count; k++)
        try_peak(peaks[k]);
    for (uint32_t k = 0, count = flopscope_triad_kernels(triads); k < count; k++)
        try_triad(triads[k]);
}
