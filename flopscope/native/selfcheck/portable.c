/* Scalar kernels for any other CPU. */
#include "selfcheck.h"

/* Volatile operands keep the compiler from folding, fusing or vectorising. */
#define KERNEL(name, type, expression)                                                             \
    static void name(uint64_t passes) {                                                            \
        volatile type a = 1, b = 1, result;                                                        \
        for (uint64_t i = 0; i < passes * INSTRUCTIONS_PER_PASS; i++)                              \
            result = expression;                                                                   \
        (void)result;                                                                              \
    }

KERNEL(fp64_add, double, a + b)
KERNEL(fp64_mul, double, (a * b))
KERNEL(fp64_div, double, a / b)
KERNEL(fp32_add, float, a + b)
KERNEL(fp32_mul, float, (a * b))
KERNEL(fp32_div, float, a / b)
/* Defined where the builtin is one instruction. */
#if defined(__FP_FAST_FMA) && defined(__FP_FAST_FMAF)
#define HAS_FMA
KERNEL(fp64_fma, double, __builtin_fma(a, b, a))
KERNEL(fp32_fma, float, __builtin_fmaf(a, b, a))
#endif

uint32_t flopscope_kernels(struct flopscope_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER("fp64", "scalar", "add", 1, fp64_add);
    OFFER("fp64", "scalar", "mul", 1, fp64_mul);
    OFFER("fp64", "scalar", "div", 1, fp64_div);
    OFFER("fp32", "scalar", "add", 1, fp32_add);
    OFFER("fp32", "scalar", "mul", 1, fp32_mul);
    OFFER("fp32", "scalar", "div", 1, fp32_div);
#ifdef HAS_FMA
    OFFER_FMA("fp64", "scalar", 1, fp64);
    OFFER_FMA("fp32", "scalar", 1, fp32);
#endif
    return count;
}
