#include "selfcheck.h"

#include <sys/auxv.h>

/* Bits of AT_HWCAP, which old headers lack. */
#define HAS_SCALAR_FP16 (1ul << 9)
#define HAS_VECTOR_FP16 (1ul << 10)
#define HAS_SVE (1ul << 22)

/* Lets the assembler take instructions that the compiler's own target may lack. */
#define EXTENSIONS ".arch_extension fp16\n.arch_extension sve\n"

/* Runs `load` with \n as each of 0 to 7 and 16, which puts ones there. Then repeats `instruction`
 * with \n as each of 0 to 7. No predicate register is live across a call. */
#define KERNEL(name, before, load, instruction)                                                    \
    static void name(uint64_t passes) {                                                            \
        __asm__ volatile(EXTENSIONS before "\n"                                                    \
                                           ".irp n,0,1,2,3,4,5,6,7,16\n" load "\n.endr\n"          \
                                           "1:\n.irp n,0,1,2,3,4,5,6,7\n" instruction "\n.endr\n"  \
                                           "subs %[passes], %[passes], #1\nb.ne 1b"                \
                         : [passes] "+r"(passes)                                                   \
                         :                                                                         \
                         : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16");           \
    }

/* `to` is register \n and `from` register 16, both spelt for the family's type. */
#define FAMILY(family, to, from, fma)                                                              \
    KERNEL(family##_add, "", "fmov " to ", #1.0", "fadd " to ", " from ", " from)                  \
    KERNEL(family##_mul, "", "fmov " to ", #1.0", "fmul " to ", " from ", " from)                  \
    KERNEL(family##_div, "", "fmov " to ", #1.0", "fdiv " to ", " from ", " from)                  \
    KERNEL(family##_sqrt, "", "fmov " to ", #1.0", "fsqrt " to ", " from)                          \
    KERNEL(family##_fma, "", "fmov " to ", #1.0", fma)
#define SCALAR_FAMILY(family, type)                                                                \
    FAMILY(family, type "\\n", type "16", "fmadd " type "\\n, " type "16, " type "16, " type "\\n")
#define NEON_FAMILY(family, type)                                                                  \
    FAMILY(family, "v\\n\\()." type, "v16." type, "fmla v\\n\\()." type ", v16." type ", v16." type)

#define Z(type) "z\\n\\()." type
#define SVE(name, type, lanes_on, mnemonic, operands)                                              \
    KERNEL(name, "ptrue p0." type ", " lanes_on, "fmov " Z(type) ", #1.0",                         \
           mnemonic " " Z(type) ", p0/m, " operands)
#define SVE_FAMILY(family, type)                                                                   \
    SVE(family##_add, type, "all", "fadd", Z(type) ", z16." type)                                  \
    SVE(family##_mul, type, "all", "fmul", Z(type) ", z16." type)                                  \
    SVE(family##_div, type, "all", "fdiv", Z(type) ", z16." type)                                  \
    SVE(family##_sqrt, type, "all", "fsqrt", "z16." type)                                          \
    SVE(family##_fma, type, "all", "fmla", "z16." type ", z16." type)

SCALAR_FAMILY(fp64_scalar, "d")
SCALAR_FAMILY(fp32_scalar, "s")
SCALAR_FAMILY(fp16_scalar, "h")
NEON_FAMILY(fp32_64, "2s")
NEON_FAMILY(fp16_64, "4h")
NEON_FAMILY(fp64_128, "2d")
NEON_FAMILY(fp32_128, "4s")
NEON_FAMILY(fp16_128, "8h")
SVE_FAMILY(fp64_sve, "d")
SVE_FAMILY(fp32_sve, "s")
SVE_FAMILY(fp16_sve, "h")
SVE(fp64_sve_masked, "d", "vl1", "fadd", Z("d") ", z16.d")
KERNEL(fp64_128_max, "", "fmov v\\n\\().2d, #1.0", "fmax v\\n\\().2d, v16.2d, v16.2d")

static uint32_t sve_doubles(void) {
    uint64_t lanes;
    __asm__ volatile(EXTENSIONS "cntd %0" : "=r"(lanes));
    return (uint32_t)lanes;
}

uint32_t flopscope_kernels(struct flopscope_kernel kernels[MAX_KERNELS]) {
    unsigned long features = getauxval(AT_HWCAP);
    uint32_t count = 0;
    OFFER_ALL("fp64", "scalar", 1, fp64_scalar);
    OFFER_ALL("fp32", "scalar", 1, fp32_scalar);
    OFFER_ALL("fp32", "64", 2, fp32_64);
    OFFER_ALL("fp64", "128", 2, fp64_128);
    OFFER_ALL("fp32", "128", 4, fp32_128);
    if ((features & HAS_SCALAR_FP16) && (features & HAS_VECTOR_FP16)) {
        OFFER_ALL("fp16", "scalar", 1, fp16_scalar);
        OFFER_ALL("fp16", "64", 4, fp16_64);
        OFFER_ALL("fp16", "128", 8, fp16_128);
    }
    if (features & HAS_SVE) {
        uint32_t doubles = sve_doubles();
        OFFER_ALL("fp64", "SVE", doubles, fp64_sve);
        OFFER_ALL("fp32", "SVE", 2 * doubles, fp32_sve);
        OFFER_ALL("fp16", "SVE", 4 * doubles, fp16_sve);
        OFFER("fp64", "SVE", "add, 1 lane on", 1, fp64_sve_masked);
    }
    OFFER("fp64", "128", "max", 0, fp64_128_max);
    return count;
}
