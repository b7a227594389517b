/* Source: Arm Architecture Reference Manual for A-profile, "A64 instruction set encoding". */
#include "classify.h"

#define BITS(high, low) ((2U << (high)) - (1U << (low)))
#define D BITS(4, 0)
#define N BITS(9, 5)
#define A BITS(14, 10)
#define M BITS(20, 16)
#define PG BITS(12, 10)
/* What a shape has in its operand fields: distinct even registers, which suit any instruction. */
#define SAMPLE_OPERANDS (0 << D_SHIFT | 4 << N_SHIFT | 2 << A_SHIFT | 6 << M_SHIFT)
#define PAGE_BITS 12

#define ARITHMETIC MAY_BE_ARITHMETIC
#define MASKED (MAY_BE_ARITHMETIC | PREDICATED)
#define MEMORY MAY_ACCESS_MEMORY

struct encoding {
    uint32_t mask, value;
    /* The fields that may name general registers. Naming too many costs only speed. */
    uint32_t general;
    /* The bits that have no bearing on what is counted. */
    uint32_t operands;
    uint16_t traits;
    uint8_t flow;
};

/* In each table the first match decides, and the last row matches everything. */
// clang-format off
static const struct encoding immediate_data[] = {
    {0x1f000000, 0x10000000, D, 0, 0, FLOW_ADDRESS},
    {0x1f800000, 0x12800000, D, 0, 0, 0},                       /* move wide */
    {0xffc00000, 0xf3800000, 0, 0, 0, FLOW_UNSUPPORTED},        /* autiasppc, which uses the pc */
    {0x1f800000, 0x13800000, D | N | M, 0, 0, 0},               /* extract */
    {0, 0, D | N, 0, 0, 0},
};

static const struct encoding register_data[] = {
    {0xffff8000, 0xdac18000, 0, 0, 0, FLOW_UNSUPPORTED},        /* paciasppc and the like */
    {0x1f000000, 0x1b000000, D | N | A | M, 0, 0, 0},           /* three sources */
    {0, 0, D | N | M, 0, 0, 0},
};

static const struct encoding control[] = {
    {0xfc000000, 0x14000000, 0, 0, 0, FLOW_JUMP},
    {0xfc000000, 0x94000000, 0, 0, 0, FLOW_CALL},
    {0xff00000e, 0x5400000e, 0, 0, 0, FLOW_JUMP},               /* b.al, b.nv */
    {0xff000000, 0x54000000, 0, 0, 0, FLOW_CONDITIONAL},
    {0x7c000000, 0x34000000, D, 0, 0, FLOW_CONDITIONAL},        /* cbz, tbz */
    {0xffe0001f, 0xd4000001, 0, 0, 0, FLOW_SYSCALL},
    {0xff000000, 0xd4000000, 0, 0, 0, FLOW_END},                /* brk, hlt */
    {0xfffff0ff, 0xd50330df, 0, 0, 0, FLOW_END},                /* isb */
    {0xfffff0ff, 0xd503305f, 0, 0, CLOSES_EXCLUSIVE, 0},        /* clrex */
    {0xfffff9ff, 0xd503417f, 0, 0, 0, FLOW_SME},                /* smstart */
    {0xffffffe0, 0xd51b4240, 0, 0, 0, FLOW_SME},                /* msr svcr */
    {0xffffffff, 0xd50324ff, 0, 0, 0, FLOW_UNSUPPORTED},        /* pacm, which uses the pc */
    {0xffffffe0, 0xd50b7420, D, D, MEMORY, 0},                  /* dc zva */
    {0xffffffe0, 0xd50b7480, D, D, MEMORY, 0},                  /* dc gzva */
    {0xff000000, 0xd5000000, D, 0, 0, 0},                       /* system */
    {0xffdffc1f, 0xd61f0000, 0, 0, 0, FLOW_INDIRECT},           /* br, blr */
    {0xfffffc1f, 0xd65f0000, 0, 0, 0, FLOW_INDIRECT},           /* ret */
    {0xffdff81f, 0xd61f081f, 0, 0, 0, FLOW_INDIRECT},           /* braaz, blraaz */
    {0xfffffbff, 0xd65f0bff, 0, 0, 0, FLOW_INDIRECT},           /* retaa */
    {0xffdff800, 0xd71f0800, 0, 0, 0, FLOW_INDIRECT},           /* braa, blraa */
    {0, 0, 0, 0, 0, FLOW_UNSUPPORTED},
};

static const struct encoding load_store[] = {
    {0x3f000000, 0x18000000, D, BITS(23, 0), MEMORY, FLOW_LITERAL},
    {0xff000000, 0xdc000000, 0, 0, 0, FLOW_END},                /* unallocated */
    {0x3f000000, 0x1c000000, 0, BITS(23, 0), MEMORY, FLOW_LITERAL},
    {0x3f000000, 0x39000000, D | N, BITS(21, 0), MEMORY, 0},    /* unsigned offset */
    {0x3f000000, 0x3d000000, N, BITS(21, 0), MEMORY, 0},
    {0x3e000000, 0x28000000, D | N | A, BITS(21, 0), MEMORY, 0},    /* pair */
    {0x3e000000, 0x2c000000, N, BITS(21, 0), MEMORY, 0},
    {0x3f200000, 0x38000000, D | N, D | N | BITS(20, 12), MEMORY, 0},   /* signed offset */
    {0x3f200000, 0x3c000000, N, D | N | BITS(20, 12), MEMORY, 0},
    {0x3f200c00, 0x38200800, D | N | M, D | N | M, MEMORY, 0},  /* register offset */
    {0x3f200c00, 0x3c200800, N | M, D | N | M, MEMORY, 0},
    {0x3f200400, 0x38200400, D | N, D | N | BITS(20, 12), MEMORY, 0},   /* ldraa */
    {0xffe0bc00, 0xf8209000, D | N, D | N, MEMORY | NAMES_EIGHT, 0},    /* ld64b, st64b */
    {0xffe0ec00, 0xf820a000, D | N | M, D | N | M, MEMORY | NAMES_EIGHT, 0},
    {0x3fe0fc00, 0x38a0c000, D | N, D | N, MEMORY, 0},          /* ldapr */
    {0x3f200c00, 0x38200000, D | N | M, D | N | M, MEMORY, 0},  /* atomic */
    {0x3fe00000, 0x08400000, D | N, D | N, MEMORY | OPENS_EXCLUSIVE, 0},
    {0xbfe00000, 0x88600000, D | N | A, D | N | A, MEMORY | OPENS_EXCLUSIVE, 0},
    {0x3fe00000, 0x08000000, D | N | M, D | N | M, MEMORY | CLOSES_EXCLUSIVE, 0},
    {0xbfe00000, 0x88200000, D | N | A | M, D | N | A | M, MEMORY | CLOSES_EXCLUSIVE, 0},
    {0x3f200000, 0x08000000, D | N, D | N, MEMORY, 0},          /* ldar, stlr */
    {0x3f200000, 0x08200000, D | N | M, D | N | M, MEMORY, 0},  /* cas */
    {0xbe800000, 0x0c000000, N, D | N, MEMORY, 0},              /* NEON structures */
    {0xbe800000, 0x0c800000, N | M, D | N | M, MEMORY, 0},
    {0xfbe00c00, 0x19000400, D | N | M, D | N | M, MOVES_RANGE, 0},     /* cpyp */
    {0xfbe0cc00, 0x19c00400, D | N | M, D | N | M, MOVES_RANGE, 0},     /* setp */
    {0xfb200c00, 0x19000400, D | N | M, 0, 0, 0},               /* their other two steps */
    {0x3f200c00, 0x19000000, D | N, D | N | BITS(20, 12), MEMORY, 0},   /* ldapur, stlur */
    {0xff200c00, 0xd9200000, D | N, D | N, MEMORY, 0},          /* memory tags */
    {0xff200000, 0xd9200000, D | N, D | N | BITS(20, 12), MEMORY, 0},
    {0, 0, D | N | A | M, D | N, MEMORY, 0},
};

static const struct encoding floating[] = {
    {0xff200c00, 0x1e200800, 0, D | N | M, ARITHMETIC, 0},      /* scalar, two sources */
    {0xff000000, 0x1f000000, 0, D | N | A | M, ARITHMETIC, 0},  /* scalar, three */
    {0xff3ffc00, 0x1e21c000, 0, D | N, ARITHMETIC, 0},          /* fsqrt */
    {0x5f200000, 0x1e000000, D | N, 0, 0, 0},                   /* to and from fixed point */
    {0x5f20fc00, 0x1e200000, D | N, 0, 0, 0},                   /* to and from integers */
    {0x5e000000, 0x1e000000, 0, 0, 0, 0},                       /* other scalar */
    {0x9fe08400, 0x0e000400, D | N, 0, 0, 0},                   /* dup, ins, umov */
    /* The rest of these have a vector form and a scalar one. */
    {0x8f20c400, 0x0e20c400, 0, D | N | M, ARITHMETIC, 0},      /* three same */
    {0x8f60c400, 0x0e400400, 0, D | N | M, ARITHMETIC, 0},      /* three same, FP16 */
    {0x9f20c400, 0x0e00c400, 0, D | N | M, ARITHMETIC, 0},      /* complex, BF16, FP8 */
    {0x8fbfdc00, 0x0ea1d800, 0, D | N, ARITHMETIC, 0},          /* fsqrt, estimates */
    {0x8fffdc00, 0x0ef9d800, 0, D | N, ARITHMETIC, 0},          /* the same, FP16 */
    {0x8f3fcc00, 0x0e30c800, 0, D | N, ARITHMETIC, 0},          /* across lanes, pairwise */
    {0x8f000400, 0x0f000000, 0, D | N | M, ARITHMETIC, 0},      /* indexed */
    {0, 0, 0, 0, 0, 0},
};

static const struct encoding scalable[] = {
    {0xff200000, 0x65200000, 0, D | N | M | PG, MASKED, 0},     /* multiply-add */
    {0xff20e000, 0x65000000, 0, D | N | M, ARITHMETIC, 0},      /* unpredicated */
    {0xff3fe000, 0x65002000, 0, D | N | PG, MASKED | REDUCES, 0},   /* faddv */
    {0xff38e000, 0x65002000, 0, D | N | PG, MASKED, 0},         /* fmaxv */
    {0xff38e000, 0x65082000, 0, D | N, ARITHMETIC, 0},          /* estimates */
    {0xff38e000, 0x65182000, 0, D | N | PG, MASKED, 0},         /* fadda */
    {0xff38e000, 0x65108000, 0, D | N | BITS(18, 16), ARITHMETIC, 0},   /* ftmad */
    {0xff38e000, 0x65188000, 0, D | PG, MASKED, 0},             /* with an immediate */
    {0xff20e000, 0x65008000, 0, D | N | PG, MASKED, 0},         /* two sources */
    {0xff3ce000, 0x650ca000, 0, D | N | PG, MASKED, 0},         /* fsqrt, frecpx */
    {0xff208000, 0x64000000, 0, D | N | M | PG, MASKED, 0},     /* fcmla */
    {0xff28e000, 0x64008000, 0, D | N | PG, MASKED, 0},         /* fcadd, pairwise */
    {0xff38e000, 0x6410a000, 0, D | N | PG, MASKED, 0},         /* faddqv */
    {0xff200000, 0x64200000, 0, D | N | M, ARITHMETIC, 0},      /* indexed, widening, matrix */
    {0xff3ee000, 0x04102000, 0, 0, PREFIX, 0},
    {0xfffffc00, 0x0420bc00, 0, 0, PREFIX, 0},
    {0xff20e000, 0x04204000, D | N | M, 0, 0, 0},               /* index, addvl */
    {0xff20c000, 0x0420c000, D, 0, 0, 0},                       /* element counts */
    {0xff000000, 0x04000000, 0, 0, 0, 0},                       /* integer arithmetic */
    {0xff20e000, 0x0520a000, D | N, 0, 0, 0},                   /* lasta, cpy */
    {0xff20fc00, 0x05203800, N, 0, 0, 0},                       /* dup, insr */
    {0xff20c000, 0x25200000, N | M, 0, MAY_WRITE_PREDICATE, 0}, /* while, cterm */
    {0xff20c000, 0x25208000, D, 0, 0, 0},                       /* cntp, incp */
    {0x80000000, 0x00000000, 0, 0, MAY_WRITE_PREDICATE, 0},
    {0xffc0e000, 0x85800000, N, BITS(21, 16) | BITS(12, 0), MEMORY | MAY_WRITE_PREDICATE, 0},
    {0xffc0e000, 0x85804000, N, BITS(21, 16) | BITS(12, 0), MEMORY, 0},    /* ldr of a vector */
    {0xffc0a000, 0xe5800000, N, BITS(21, 16) | BITS(12, 0), MEMORY, 0},    /* str */
    {0xfe408000, 0x84408000, N, BITS(21, 16) | BITS(12, 0), MEMORY, 0},    /* ld1r */
    {0, 0, N | M, D | N | PG | BITS(19, 16), MEMORY, 0},
};

static const struct encoding reserved[] = {
    {0x9e000000, 0x80000000, 0, 0, 0, FLOW_SME},
    {0xffff0000, 0x00000000, 0, 0, 0, FLOW_END},                /* udf */
    {0, 0, 0, 0, 0, FLOW_UNSUPPORTED},
};
// clang-format on

static const struct encoding *table_for(uint32_t code) {
    switch (field(code, 25, 4)) {
    case 0x2:
        return scalable;
    case 0x8:
    case 0x9:
        return immediate_data;
    case 0xa:
    case 0xb:
        return control;
    case 0x4:
    case 0x6:
    case 0xc:
    case 0xe:
        return load_store;
    case 0x5:
    case 0xd:
        return register_data;
    case 0x7:
    case 0xf:
        return floating;
    default:
        return reserved;
    }
}

struct instruction classify(uint32_t code, uint64_t pc) {
    static const uint8_t shifts[] = {D_SHIFT, N_SHIFT, A_SHIFT, M_SHIFT};
    const struct encoding *table = table_for(code), *encoding = table;
    while ((code & encoding->mask) != encoding->value)
        encoding++;
    struct instruction instruction = {
        .pc = pc,
        .code = code,
        .shape = (code & ~encoding->operands) | (SAMPLE_OPERANDS & encoding->operands),
        .traits = encoding->traits | (table == scalable ? SCALABLE : 0),
        .flow = encoding->flow,
    };
    for (size_t index = 0; index < COUNT_OF(shifts); index++)
        if (field(encoding->general, shifts[index], REGISTER_BITS))
            instruction.registers |= 1U << register_at(&instruction, shifts[index]);
    if (encoding->traits & NAMES_EIGHT)
        instruction.registers |= BITS(7, 0) << register_at(&instruction, D_SHIFT);
    return instruction;
}

static int64_t signed_field(uint32_t code, unsigned shift, unsigned bits) {
    return (int32_t)(code << (32 - shift - bits)) >> (32 - bits);
}

uint64_t relative_target(const struct instruction *instruction) {
    uint32_t code = instruction->code;
    int64_t words = signed_field(code, N_SHIFT, CONDITIONAL_OFFSET_BITS);
    if (instruction->flow == FLOW_ADDRESS) {
        /* Bit 31 tells adrp from adr, and the two below it are the lowest of the distance. */
        unsigned unit = code >> 31 ? PAGE_BITS : 0;
        uint64_t distance = words * INSTRUCTION_BYTES + field(code, 29, 2);
        return ((instruction->pc >> unit) + distance) << unit;
    }
    if (matches(instruction, 0x7c000000, OP_B))
        words = signed_field(code, 0, BRANCH_OFFSET_BITS);
    else if (tests_bit(instruction))
        words = signed_field(code, N_SHIFT, TEST_OFFSET_BITS);
    return instruction->pc + words * INSTRUCTION_BYTES;
}
