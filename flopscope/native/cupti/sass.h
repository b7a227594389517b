/* A card's machine code. NVIDIA does not publish the encodings. These agree with nvdisasm's
 * listings for sm_75 to sm_120, and tests/backends/gpu/test_cubin.py checks them against nvcc's
 * output. */
#ifndef FLOPSCOPE_CUPTI_SASS_H
#define FLOPSCOPE_CUPTI_SASS_H

#include "common.h"

enum {
    OLDEST_ARCHITECTURE = 70,
    /* Later ones have tensor and packed instructions that are not listed here. */
    NEWEST_ARCHITECTURE = 90,
    INSTRUCTION_BYTES = 16,
    ZERO_REGISTER = 255,
};

/* One function, with the subroutines that only it calls. */
struct code {
    const char *bytes;
    int64_t count;
    unsigned architecture;
};

/* What an instruction does with its sources. */
enum effect {
    NO_EFFECT,
    COPIES,
    /* Its result depends on them alone, and may still be a flag or an address. */
    PASSES_ON,
    /* In floating point. */
    COMPUTES,
    COMPARES_INTEGERS,
    /* It compares them in another way, or puts them where they cannot be followed. */
    MAY_TEST,
    /* A load that may be served from the multiprocessor's own cache. */
    LOADS,
    /* A load, or an atomic that changes nothing, which sees what others write meanwhile. */
    LOOKS,
    /* An atomic that gives a new result each time. */
    COUNTS,
    COMPARES_AND_SWAPS,
    /* Any other atomic. */
    EXCHANGES,
    FENCES,
    BRANCHES,
    BRANCHES_ANYWHERE,
    ENDS,
    CALLS_SUBROUTINE,
    CALLS_FUNCTION,
};

struct instruction {
    enum effect effect;
    bool is_conditional;
    /* polling.c's. */
    bool is_update;
    /* For an access: whether it can see what the host or another card writes. */
    bool has_system_scope;
    /* Registers. A 64-bit source is known by its first. Unused ones are ZERO_REGISTER. An access
     * has its address first, and a compare-and-swap then has the value that it expects. */
    uint8_t sources[3], result, result_count;
    /* To the instruction that it branches to or calls. */
    int32_t distance;
};

/* Beside the kinds. */
enum {
    /* It calls a function in another section, and does so through a pointer. */
    CALLS_OUT = 1 << 30,
    CALLS_POINTER = 1 << 29,
    /* It can read what others have written since the kernel began. */
    SEES_OTHERS = 1 << 28,
};

unsigned sass_kinds(const struct code *code);
/* Several times as slow for each instruction, and most code needs only its kinds. */
struct instruction sass_decode(const struct code *code, int64_t index);

#endif
