#include "kernels.h"

#include <cpuid.h>
#include <immintrin.h>
#include <stdbool.h>

/* Fourteen chains cover two FMA pipes of latency 4 and two adders of latency 3. Register 15 holds
 * the ones. */
#define ALL "0,1,2,3,4,5,6,7,8,9,10,11,12,13"
#define FIRST_8 "0,1,2,3,4,5,6,7"
#define LAST_6 "8,9,10,11,12,13"
#define FIRST_7 "0,1,2,3,4,5,6"
#define LAST_7 "7,8,9,10,11,12,13"
#define EACH(numbers, instruction) ".irp n," numbers "\n" instruction "\n.endr\n"

// clang-format off
#define PEAK(name, move, reg, bytes, step, leave)                                                  \
    static void name(uint64_t steps, void *registers) {                                            \
        __asm__ volatile(EACH(ALL ",15", move " (%[registers]), %%" reg "\\n")                     \
                         ".p2align 6\n1:\n" step "dec %[steps]\njnz 1b\n"                          \
                         EACH(ALL, move " %%" reg "\\n, \\n*" #bytes "(%[registers])") leave       \
                         : [steps] "+r"(steps)                                                     \
                         : [registers] "r"(registers)                                              \
                         : "cc", "memory", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", \
                           "xmm7", "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm15");   \
    }
// clang-format on

#define FMA(type, reg) "vfmadd231" type " %%" reg "15, %%" reg "15, %%" reg "\\n"
#define AVX(operation, type, reg) "v" operation type " %%" reg "15, %%" reg "\\n, %%" reg "\\n"
#define SSE(operation, type) operation type " %%xmm15, %%xmm\\n"

#define FUSED(name, move, type, reg, bytes)                                                        \
    PEAK(name, move, reg, bytes, EACH(ALL, FMA(type, reg)), "vzeroupper")
/* Zen has adders beside its FMA pipes, so FMAs alone are not its peak. */
#define MIXED(name, type, reg, bytes)                                                              \
    PEAK(name, "vmovups", reg, bytes,                                                              \
         EACH(FIRST_8, FMA(type, reg)) EACH(LAST_6, AVX("add", type, reg)), "vzeroupper")
#define UNFUSED_AVX(name, type)                                                                    \
    PEAK(name, "vmovups", "ymm", 32,                                                               \
         EACH(FIRST_7, AVX("add", type, "ymm")) EACH(LAST_7, AVX("mul", type, "ymm")),             \
         "vzeroupper")
#define UNFUSED_SSE(name, move, type, bytes)                                                       \
    PEAK(name, move, "xmm", bytes, EACH(FIRST_7, SSE("add", type)) EACH(LAST_7, SSE("mul", type)), \
         "")

#define FAMILY(precision, scalar, packed, bytes)                                                   \
    UNFUSED_SSE(precision##_unfused_scalar, "mov" scalar, scalar, bytes)                           \
    UNFUSED_SSE(precision##_unfused_128, "movups", packed, 16)                                     \
    UNFUSED_AVX(precision##_unfused_256, packed)                                                   \
    FUSED(precision##_scalar, "vmov" scalar, scalar, "xmm", bytes)                                 \
    FUSED(precision##_128, "vmovups", packed, "xmm", 16)                                           \
    FUSED(precision##_256, "vmovups", packed, "ymm", 32)                                           \
    FUSED(precision##_512, "vmovups", packed, "zmm", 64)                                           \
    MIXED(precision##_mixed_256, packed, "ymm", 32)                                                \
    MIXED(precision##_mixed_512, packed, "zmm", 64)

FAMILY(fp64, "sd", "pd", 8)
FAMILY(fp32, "ss", "ps", 4)

#define OFFER_FAMILY(precision, lanes_in_128)                                                      \
    do {                                                                                           \
        if (__builtin_cpu_supports("fma")) {                                                       \
            OFFER(#precision, "scalar", 1, 14, 0, 0, precision##_scalar);                          \
            OFFER(#precision, "128", lanes_in_128, 14, 0, 0, precision##_128);                     \
            OFFER(#precision, "256", 2 * lanes_in_128, 14, 0, 0, precision##_256);                 \
            if (__builtin_cpu_supports("avx512f")) {                                               \
                OFFER(#precision, "512", 4 * lanes_in_128, 14, 0, 0, precision##_512);             \
                OFFER(#precision, "512", 4 * lanes_in_128, 8, 6, 0, precision##_mixed_512);        \
            } else {                                                                               \
                OFFER(#precision, "256", 2 * lanes_in_128, 8, 6, 0, precision##_mixed_256);        \
            }                                                                                      \
        } else {                                                                                   \
            OFFER(#precision, "scalar", 1, 0, 7, 7, precision##_unfused_scalar);                   \
            OFFER(#precision, "128", lanes_in_128, 0, 7, 7, precision##_unfused_128);              \
            if (__builtin_cpu_supports("avx"))                                                     \
                OFFER(#precision, "256", 2 * lanes_in_128, 0, 7, 7, precision##_unfused_256);      \
        }                                                                                          \
    } while (0)

#ifdef ASSEMBLES_FP16
FUSED(fp16_scalar, "vmovsh", "sh", "xmm", 2)
FUSED(fp16_128, "vmovups", "ph", "xmm", 16)
FUSED(fp16_256, "vmovups", "ph", "ymm", 32)
FUSED(fp16_512, "vmovups", "ph", "zmm", 64)

/* Compilers before GCC 12 have no name for this feature. */
static bool has_fp16(void) {
    enum { EXTENDED_FEATURES = 7, EDX_AVX512_FP16 = 1 << 23 };
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx512f") &&
           __get_cpuid_count(EXTENDED_FEATURES, 0, &eax, &ebx, &ecx, &edx) &&
           (edx & EDX_AVX512_FP16);
}
#endif

uint32_t flopscope_peak_kernels(struct peak_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER_FAMILY(fp64, 2);
    OFFER_FAMILY(fp32, 4);
#ifdef ASSEMBLES_FP16
    if (has_fp16()) {
        OFFER("fp16", "scalar", 1, 14, 0, 0, fp16_scalar);
        OFFER("fp16", "128", 8, 14, 0, 0, fp16_128);
        OFFER("fp16", "256", 16, 14, 0, 0, fp16_256);
        OFFER("fp16", "512", 32, 14, 0, 0, fp16_512);
    }
#endif
    return count;
}

/* Streaming stores go round the caches, and do not read the line first. The lock that a thread
 * takes when it returns to Python orders them. */
// clang-format off
#define TRIADS(bits, features, stream)                                                             \
    __attribute__((target(features))) TRIAD(triad_##bits, bits / 8, PLAIN_STORE)                   \
    __attribute__((target(features))) TRIAD(streaming_##bits, bits / 8, stream)
// clang-format on

TRIADS(128, "sse2", _mm_stream_pd)
TRIADS(256, "avx,fma", _mm256_stream_pd)
TRIADS(512, "avx512f", _mm512_stream_pd)

uint32_t flopscope_triad_kernels(struct triad_kernel kernels[MAX_KERNELS]) {
    uint32_t count = 0;
    OFFER("128", triad_128);
    OFFER("128, streaming", streaming_128);
    if (__builtin_cpu_supports("fma")) {
        OFFER("256", triad_256);
        OFFER("256, streaming", streaming_256);
    }
    if (__builtin_cpu_supports("avx512f")) {
        OFFER("512", triad_512);
        OFFER("512, streaming", streaming_512);
    }
    return count;
}
