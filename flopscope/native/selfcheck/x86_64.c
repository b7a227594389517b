#include "selfcheck.h"

#include <cpuid.h>

#define FP16_ONE 0x3c00
#define CPUID_EXTENDED_FEATURES 7
#define CPUID_EDX_AVX512_FP16 (1u << 23)

#define EIGHT(x) x, x, x, x, x, x, x, x
static const double fp64_ones[] = {EIGHT(1)};
static const float fp32_ones[] = {EIGHT(1), EIGHT(1)};

/* Fills registers 0 to 8 with ones, then repeats `instruction` with \n as each of 0 to 7. The
 * compiler targets SSE2, so it keeps nothing in the mask registers or the upper lanes. */
#define KERNEL(name, ones, load, reg, before, instruction, after)                                  \
    static void name(uint64_t passes) {                                                            \
        __asm__ volatile(".irp n,0,1,2,3,4,5,6,7,8\n" load " (%[one]), %%" reg                     \
                         "\\n\n.endr\n" before "\n"                                                \
                         "1:\n.irp n,0,1,2,3,4,5,6,7\n" instruction "\n.endr\n"                    \
                         "dec %[passes]\njnz 1b\n" after                                           \
                         : [passes] "+r"(passes)                                                   \
                         : [one] "r"(ones)                                                         \
                         : "cc", "memory", "eax", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5",  \
                           "xmm6", "xmm7", "xmm8");                                                \
    }

#define SSE(name, ones, mnemonic)                                                                  \
    KERNEL(name, ones, "movups", "xmm", "", mnemonic " %%xmm8, %%xmm\\n", "")
#define AVX(name, ones, reg, instruction)                                                          \
    KERNEL(name, ones, "vmovups", reg, "", instruction, "vzeroupper")
#define TWO(mnemonic, reg) mnemonic " %%" reg "8, %%" reg "\\n"
#define THREE(mnemonic, reg) mnemonic " %%" reg "8, %%" reg "8, %%" reg "\\n"

#define SSE_FAMILY(family, ones, type)                                                             \
    SSE(family##_add, ones, "add" type)                                                            \
    SSE(family##_mul, ones, "mul" type)                                                            \
    SSE(family##_div, ones, "div" type)                                                            \
    SSE(family##_sqrt, ones, "sqrt" type)                                                          \
    AVX(family##_fma, ones, "xmm", THREE("vfmadd231" type, "xmm"))

/* A scalar square root has three operands, and a packed one two. */
#define AVX_FAMILY(family, ones, type, reg, SQRT_OPERANDS)                                         \
    AVX(family##_add, ones, reg, THREE("vadd" type, reg))                                          \
    AVX(family##_mul, ones, reg, THREE("vmul" type, reg))                                          \
    AVX(family##_div, ones, reg, THREE("vdiv" type, reg))                                          \
    AVX(family##_sqrt, ones, reg, SQRT_OPERANDS("vsqrt" type, reg))                                \
    AVX(family##_fma, ones, reg, THREE("vfmadd231" type, reg))

SSE_FAMILY(fp64_scalar, fp64_ones, "sd")
SSE_FAMILY(fp32_scalar, fp32_ones, "ss")
SSE_FAMILY(fp64_128, fp64_ones, "pd")
SSE_FAMILY(fp32_128, fp32_ones, "ps")
AVX_FAMILY(fp64_256, fp64_ones, "pd", "ymm", TWO)
AVX_FAMILY(fp32_256, fp32_ones, "ps", "ymm", TWO)
AVX_FAMILY(fp64_512, fp64_ones, "pd", "zmm", TWO)
AVX_FAMILY(fp32_512, fp32_ones, "ps", "zmm", TWO)
SSE(fp64_128_max, fp64_ones, "maxpd")
KERNEL(fp64_512_masked, fp64_ones, "vmovups", "zmm", "mov $0b111, %%eax\nkmovw %%eax, %%k1",
       THREE("vaddpd", "zmm") "%{%%k1%}", "vzeroupper")

#ifdef ASSEMBLES_FP16
static const uint16_t fp16_ones[] = {EIGHT(FP16_ONE), EIGHT(FP16_ONE), EIGHT(FP16_ONE),
                                     EIGHT(FP16_ONE)};
AVX_FAMILY(fp16_scalar, fp16_ones, "sh", "xmm", THREE)
AVX_FAMILY(fp16_128, fp16_ones, "ph", "xmm", TWO)
AVX_FAMILY(fp16_256, fp16_ones, "ph", "ymm", TWO)
AVX_FAMILY(fp16_512, fp16_ones, "ph", "zmm", TWO)

static int has_fp16(void) {
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx512f") &&
           __get_cpuid_count(CPUID_EXTENDED_FEATURES, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & CPUID_EDX_AVX512_FP16);
}
#endif

static void fp80_add(uint64_t passes) {
    __asm__ volatile("fld1\nfld1\n"
                     "1:\n.rept %c[copies]\nfadd %%st(1), %%st\n.endr\n"
                     "dec %[passes]\njnz 1b\n"
                     "fstp %%st\nfstp %%st"
                     : [passes] "+r"(passes)
                     : [copies] "i"(INSTRUCTIONS_PER_PASS)
                     : "cc", "st", "st(1)");
}

uint32_t flopscope_kernels(struct flopscope_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER_BASIC("fp64", "scalar", 1, fp64_scalar);
    OFFER_BASIC("fp32", "scalar", 1, fp32_scalar);
    OFFER_BASIC("fp64", "128", 2, fp64_128);
    OFFER_BASIC("fp32", "128", 4, fp32_128);
    if (__builtin_cpu_supports("avx")) {
        OFFER_BASIC("fp64", "256", 4, fp64_256);
        OFFER_BASIC("fp32", "256", 8, fp32_256);
    }
    if (__builtin_cpu_supports("fma")) {
        OFFER_FMA("fp64", "scalar", 1, fp64_scalar);
        OFFER_FMA("fp32", "scalar", 1, fp32_scalar);
        OFFER_FMA("fp64", "128", 2, fp64_128);
        OFFER_FMA("fp32", "128", 4, fp32_128);
        OFFER_FMA("fp64", "256", 4, fp64_256);
        OFFER_FMA("fp32", "256", 8, fp32_256);
    }
    if (__builtin_cpu_supports("avx512f")) {
        OFFER_ALL("fp64", "512", 8, fp64_512);
        OFFER_ALL("fp32", "512", 16, fp32_512);
        OFFER("fp64", "512", "add, 3 lanes on", 3, fp64_512_masked);
    }
#ifdef ASSEMBLES_FP16
    if (has_fp16()) {
        OFFER_ALL("fp16", "scalar", 1, fp16_scalar);
        OFFER_ALL("fp16", "128", 8, fp16_128);
        OFFER_ALL("fp16", "256", 16, fp16_256);
        OFFER_ALL("fp16", "512", 32, fp16_512);
    }
#endif
    OFFER("fp64", "128", "max", 0, fp64_128_max);
    OFFER("fp80", "scalar", "add", 1, fp80_add);
    return count;
}
