#include "kernels.h"

#include <sys/auxv.h>

/* Bits of AT_HWCAP, which old headers lack. */
#define HAS_SCALAR_FP16 (1ul << 9)
#define HAS_VECTOR_FP16 (1ul << 10)
#define HAS_SVE (1ul << 22)

/* Lets the assembler take instructions that the compiler's own target may lack. */
#define EXTENSIONS ".arch_extension fp16\n.arch_extension sve\n"

/* Enough chains for four pipes of latency 4 (Neoverse V), or two of latency 9 (A64FX). Register 31
 * holds the ones. */
#define CHAINS 24
#define ALL "0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23"
#define EACH(numbers, instruction) ".irp n," numbers "\n" instruction "\n.endr\n"

/* `whole` is the letter by which a register is loaded and stored. No predicate register is live
 * across a call. */
// clang-format off
#define PEAK(name, before, whole, instruction, store)                                              \
    static void name(uint64_t steps, void *registers) {                                            \
        __asm__ volatile(EXTENSIONS before "\n" EACH(ALL ",31", "ldr " whole "\\n, [%[registers]]")\
                         ".p2align 6\n1:\n" EACH(ALL, instruction)                                 \
                         "subs %[steps], %[steps], #1\nb.ne 1b\n" EACH(ALL, store)                 \
                         : [steps] "+r"(steps), [registers] "+r"(registers)                        \
                         :                                                                         \
                         : "cc", "memory", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v8",   \
                           "v9", "v10", "v11", "v12", "v13", "v14", "v15", "v16", "v17", "v18",    \
                           "v19", "v20", "v21", "v22", "v23", "v31");                              \
    }
// clang-format on

#define FAMILY(precision, type, arrangement, bytes)                                                \
    PEAK(precision##_scalar, "", type, "fmadd " type "\\n, " type "31, " type "31, " type "\\n",   \
         "str " type "\\n, [%[registers]], #" #bytes)                                              \
    PEAK(precision##_128, "", "q",                                                                 \
         "fmla v\\n\\()." arrangement ", v31." arrangement ", v31." arrangement,                   \
         "str q\\n, [%[registers]], #16")                                                          \
    PEAK(precision##_sve, "ptrue p0.b", "z",                                                       \
         "fmla z\\n\\()." type ", p0/m, z31." type ", z31." type,                                  \
         "str z\\n, [%[registers], #\\n, mul vl]")

FAMILY(fp64, "d", "2d", 8)
FAMILY(fp32, "s", "4s", 4)
FAMILY(fp16, "h", "8h", 2)

/* 0 without SVE. */
static uint32_t sve_bytes(void) {
    uint64_t bytes = 0;
    if (getauxval(AT_HWCAP) & HAS_SVE)
        __asm__ volatile(EXTENSIONS "cntb %0" : "=r"(bytes));
    return (uint32_t)bytes;
}

#define OFFER_FAMILY(precision, bytes)                                                             \
    do {                                                                                           \
        OFFER(#precision, "scalar", 1, CHAINS, 0, 0, precision##_scalar);                          \
        OFFER(#precision, "128", 16 / bytes, CHAINS, 0, 0, precision##_128);                       \
        if (sve_bytes())                                                                           \
            OFFER(#precision, "sve", sve_bytes() / bytes, CHAINS, 0, 0, precision##_sve);          \
    } while (0)

uint32_t flopscope_peak_kernels(struct peak_kernel kernels[MAX_KERNELS]) {
    unsigned long features = getauxval(AT_HWCAP);
    uint32_t count = 0;
    OFFER_FAMILY(fp64, 8);
    OFFER_FAMILY(fp32, 4);
    if ((features & HAS_SCALAR_FP16) && (features & HAS_VECTOR_FP16))
        OFFER_FAMILY(fp16, 2);
    return count;
}

TRIAD(triad_128, 16, PLAIN_STORE)

// clang-format off
#define SVE_TRIAD(name, store)                                                                     \
    static void name(double *a, const double *b, const double *c, double scale, uint64_t length,   \
                     uint64_t sweeps) {                                                            \
        while (sweeps--) {                                                                         \
            double *to = a;                                                                        \
            const double *from_b = b, *from_c = c;                                                 \
            __asm__ volatile(EXTENSIONS "ptrue p0.b\nld1rd z2.d, p0/z, [%[scale]]\n1:\n"           \
                             EACH("0,1,2,3", "ld1d z0.d, p0/z, [%[b], #\\n, mul vl]\n"             \
                                             "ld1d z1.d, p0/z, [%[c], #\\n, mul vl]\n"             \
                                             "fmla z0.d, p0/m, z1.d, z2.d\n"                       \
                                             store " z0.d, p0, [%[a], #\\n, mul vl]")              \
                             "addvl %[a], %[a], #4\naddvl %[b], %[b], #4\naddvl %[c], %[c], #4\n"  \
                             "cmp %[a], %[end]\nb.lo 1b"                                           \
                             : [a] "+&r"(to), [b] "+&r"(from_b), [c] "+&r"(from_c)                 \
                             : [end] "r"(a + length), [scale] "r"(&scale)                          \
                             : "cc", "memory", "v0", "v1", "v2");                                  \
        }                                                                                          \
    }
// clang-format on

SVE_TRIAD(triad_sve, "st1d")
SVE_TRIAD(streaming_sve, "stnt1d")

uint32_t flopscope_triad_kernels(struct triad_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER("128", triad_128);
    if (sve_bytes() && TRIAD_BLOCK * sizeof(double) % (4 * sve_bytes()) == 0) {
        OFFER("sve", triad_sve);
        OFFER("sve, streaming", streaming_sve);
    }
    return count;
}
