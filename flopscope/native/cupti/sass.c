#include "sass.h"

#include <string.h>

enum { NEW_MEMORY_ORDERS = 80, SPLIT_BRANCH_OFFSETS = 90, ALWAYS = 7 };

/* The low nine bits of an instruction. */
enum opcode {
    MOV = 0x02,
    R2P = 0x04,
    CS2R = 0x05,
    VOTE = 0x06,
    SEL = 0x07,
    FSEL = 0x08,
    FMNMX = 0x09,
    FSETP = 0x0b,
    ISETP = 0x0c,
    IADD3 = 0x10,
    LEA = 0x11,
    LOP3 = 0x12,
    IABS = 0x13,
    PRMT = 0x16,
    IMNMX = 0x17,
    SHF = 0x19,
    FMUL = 0x20,
    FADD = 0x21,
    FFMA = 0x23,
    IMAD = 0x24,
    IMAD_WIDE = 0x25,
    DMUL = 0x28,
    DADD = 0x29,
    DSETP = 0x2a,
    DFMA = 0x2b,
    HADD2 = 0x30,
    HFMA2 = 0x31,
    HMUL2 = 0x32,
    /* From Blackwell on, an addition. */
    HFMA2_MMA = 0x35,
    /* Volta's. From Hopper on, an addition. */
    HMMA_OR_VIADD = 0x36,
    HMMA = 0x3c,
    DMMA = 0x3f,
    VIMNMX = 0x48,
    QMMA = 0x7a,
    R2UR_HOPPER = 0xca,
    FLO = 0x100,
    BREV = 0x101,
    F2F = 0x104,
    MUFU = 0x108,
    POPC = 0x109,
    F2F_64 = 0x110,
    FRND_64 = 0x113,
    S2R = 0x119,
    CALL_ABSOLUTE = 0x143,
    CALL_RELATIVE = 0x144,
    BRA = 0x147,
    BRX = 0x149,
    EXIT = 0x14d,
    RET = 0x150,
    LDG_256 = 0x17e,
    LD = 0x180,
    LDG = 0x181,
    LDC = 0x182,
    LDL = 0x183,
    LDS = 0x184,
    STL = 0x187,
    STS = 0x188,
    SHFL = 0x189,
    ATOM = 0x18a,
    ATOM_CAS = 0x18b,
    MEMBAR = 0x192,
    MATCH = 0x1a1,
    ATOM_FLOAT = 0x1a2,
    ATOMG_FLOAT = 0x1a3,
    LDGMC = 0x1a4,
    ATOMG = 0x1a8,
    ATOMG_CAS = 0x1a9,
    R2UR = 0x1c2,
    REDUX = 0x1c4,
    HGMMA = 0x1f0,
    QGMMA = 0x1f3,
};

struct encoding {
    uint64_t low, high;
};

static unsigned bits(struct encoding encoding, unsigned first, unsigned count) {
    return (first < 64 ? encoding.low >> first : encoding.high >> (first - 64)) &
           ((1u << count) - 1);
}

/* Whether an access can see what other blocks have written since the kernel began. */
static bool is_strong(struct encoding access, unsigned architecture) {
    enum { WEAK = 0, CONSTANT = 4, BLOCK = 5, OLD_STRONG = 2, OLD_CARD = 2 };
    unsigned order = bits(access, 77, 4);
    return architecture < NEW_MEMORY_ORDERS ? order >> 2 >= OLD_STRONG && order % 4 >= OLD_CARD
                                            : order != WEAK && order != CONSTANT && order != BLOCK;
}

static bool reaches_other_blocks(struct encoding fence) {
    return bits(fence, 76, 3);
}

/* A volatile access has this scope too. */
static bool has_system_scope(struct encoding access, unsigned architecture) {
    enum { SYSTEM = 10, OLD_SYSTEM = 3 };
    return architecture < NEW_MEMORY_ORDERS
               ? is_strong(access, architecture) && bits(access, 77, 2) == OLD_SYSTEM
               : bits(access, 77, 4) >= SYSTEM;
}

/* The encoding counts words of four bytes, from the next instruction. */
static int32_t distance(struct encoding branch, unsigned architecture) {
    int64_t words = (int64_t)branch.low >> 34;
    if (architecture >= SPLIT_BRANCH_OFFSETS)
        words = words * 256 + bits(branch, 16, 8);
    return (int32_t)(words / 4 + 1);
}

static struct encoding encoding_at(const struct code *code, int64_t index) {
    struct encoding encoding;
    memcpy(&encoding, code->bytes + index * INSTRUCTION_BYTES, sizeof encoding);
    return encoding;
}

static bool has_only_registers(struct encoding encoding) {
    return bits(encoding, 9, 3) == 1;
}

static unsigned kinds_of(struct encoding encoding, unsigned architecture) {
    switch (bits(encoding, 0, 9)) {
    case FMUL:
    case FADD:
    case FFMA:
    case DMUL:
    case DADD:
    case DFMA:
        return ARITHMETIC;
    case HADD2:
    case HFMA2:
    case HMUL2:
    case HFMA2_MMA:
        /* With zero as its first operand, it loads a constant or converts. */
        return bits(encoding, 24, 8) == ZERO_REGISTER ? 0 : ARITHMETIC | HALF_ARITHMETIC;
    case HMMA_OR_VIADD:
        return architecture < NEW_MEMORY_ORDERS ? MMA_FP16 : 0;
    case HMMA:
        return bits(encoding, 83, 1) ? MMA_TF32 : bits(encoding, 82, 1) ? MMA_BF16 : MMA_FP16;
    case DMMA:
        return MMA_FP64;
    case QMMA:
        return MMA_FP8;
    case HGMMA:
    case QGMMA:
        return WARPGROUP_MMA;
    case LD:
    case LDG:
    case ATOM:
    case ATOM_CAS:
    case ATOMG:
    case ATOMG_CAS:
    case ATOM_FLOAT:
    case ATOMG_FLOAT:
    case LDGMC:
    case LDG_256:
        return is_strong(encoding, architecture) ? SEES_OTHERS : 0;
    case MEMBAR:
        return reaches_other_blocks(encoding) ? SEES_OTHERS : 0;
    case CALL_ABSOLUTE:
        return CALLS_OUT | (has_only_registers(encoding) ? CALLS_POINTER : 0);
    default:
        return 0;
    }
}

unsigned sass_kinds(const struct code *code) {
    unsigned kinds = code->architecture > NEWEST_ARCHITECTURE ? ARITHMETIC | TENSOR | UNREAD : 0;
    for (int64_t i = 0; i < code->count; i++)
        kinds |= kinds_of(encoding_at(code, i), code->architecture);
    return kinds;
}

/* The fields of the three sources. */
enum { A = 1, B = 2, C = 4 };

/* Of an arithmetic instruction's `fields`, those that hold registers. Where another kind of operand
 * takes the second field, a register that was there moves to the third. */
static unsigned in_registers(struct encoding encoding, unsigned fields) {
    return has_only_registers(encoding) ? fields : fields & ~B;
}

static struct instruction does(struct encoding encoding, enum effect effect, unsigned fields,
                               uint8_t result_count) {
    return (struct instruction){.effect = effect,
                                .sources = {fields & A ? bits(encoding, 24, 8) : ZERO_REGISTER,
                                            fields & B ? bits(encoding, 32, 8) : ZERO_REGISTER,
                                            fields & C ? bits(encoding, 64, 8) : ZERO_REGISTER},
                                .result = bits(encoding, 16, 8),
                                .result_count = result_count};
}

static uint8_t registers_loaded(struct encoding load) {
    enum { BITS_64 = 5, BITS_128 = 6 };
    unsigned size = bits(load, 73, 3);
    return size == BITS_128 ? 4 : size == BITS_64 ? 2 : 1;
}

static enum effect effect_of_atomic(struct encoding atomic, unsigned architecture) {
    enum { ADD = 0, INCREMENT = 3, DECREMENT = 4, EXCHANGE = 8 };
    unsigned operation = bits(atomic, 87, 4);
    if (bits(atomic, 16, 8) == ZERO_REGISTER || !is_strong(atomic, architecture))
        return COMPUTES;
    if (bits(atomic, 32, 8) == ZERO_REGISTER && operation != EXCHANGE)
        return LOOKS;
    return operation == ADD || operation == INCREMENT || operation == DECREMENT ? COUNTS
                                                                                : EXCHANGES;
}

static struct instruction operands_of(struct encoding encoding, unsigned architecture) {
    bool starts_with_zero = bits(encoding, 24, 8) == ZERO_REGISTER;
    switch (bits(encoding, 0, 9)) {
    case CS2R:
    case VOTE:
    case S2R:
        return does(encoding, PASSES_ON, 0, 1);
    case MOV:
        return does(encoding, COPIES, in_registers(encoding, B), 1);
    case IABS:
    case FLO:
    case BREV:
    case POPC:
        return does(encoding, PASSES_ON, in_registers(encoding, B), 1);
    case SHFL:
    case LDC:
        return does(encoding, PASSES_ON, A, 1);
    case LDL:
    case LDS:
        return does(encoding, PASSES_ON, A, registers_loaded(encoding));
    case SEL:
    case FSEL:
    case IMNMX:
    case VIMNMX:
    case HMMA_OR_VIADD:
        return does(encoding, PASSES_ON, in_registers(encoding, A | B), 1);
    case IADD3:
    case LEA:
    case PRMT:
    case SHF:
        return does(encoding, PASSES_ON, in_registers(encoding, A | B | C), 1);
    case IMAD:
        return does(encoding, starts_with_zero ? COPIES : PASSES_ON,
                    in_registers(encoding, A | B | C), 1);
    case IMAD_WIDE:
        return does(encoding, PASSES_ON, in_registers(encoding, A | B | C), 2);
    case LOP3:
        /* It can set a predicate too. */
        return does(encoding, bits(encoding, 81, 3) == ALWAYS ? PASSES_ON : COMPARES_INTEGERS,
                    in_registers(encoding, A | B | C), 1);
    case HFMA2_MMA:
        if (architecture > NEWEST_ARCHITECTURE)
            return does(encoding, PASSES_ON, in_registers(encoding, A | B), 1);
        __attribute__((fallthrough));
    case HFMA2:
        return does(encoding, starts_with_zero ? PASSES_ON : COMPUTES, A, 1);
    case FMNMX:
    case FMUL:
    case FADD:
    case HADD2:
    case HMUL2:
        return does(encoding, COMPUTES, in_registers(encoding, A | B), 1);
    case FFMA:
        return does(encoding, COMPUTES, in_registers(encoding, A | B | C), 1);
    case F2F ... MUFU:
    case F2F_64 ... FRND_64:
        return does(encoding, COMPUTES, in_registers(encoding, B), 1);
    case DMUL:
        return does(encoding, COMPUTES, in_registers(encoding, A | B), 2);
    case DADD:
        return does(encoding, COMPUTES, has_only_registers(encoding) ? A | C : A, 2);
    case DFMA:
        return does(encoding, COMPUTES, in_registers(encoding, A | B | C), 2);
    case ISETP:
        return does(encoding, COMPARES_INTEGERS, in_registers(encoding, A | B), 0);
    case FSETP:
    case DSETP:
        return does(encoding, MAY_TEST, in_registers(encoding, A | B), 0);
    case MATCH:
    case R2P:
    case R2UR:
    case R2UR_HOPPER:
    case REDUX:
        return does(encoding, MAY_TEST, A, 0);
    case STL:
    case STS:
        return does(encoding, MAY_TEST, B, 0);
    case LD:
    case LDG:
    case LDGMC:
    case LDG_256:
        return does(encoding, is_strong(encoding, architecture) ? LOOKS : LOADS, A,
                    registers_loaded(encoding));
    case ATOM_FLOAT:
    case ATOMG_FLOAT:
    case ATOM:
    case ATOMG:
        return does(encoding, effect_of_atomic(encoding, architecture), A | B, 1);
    case ATOM_CAS:
    case ATOMG_CAS:
        return does(encoding, is_strong(encoding, architecture) ? COMPARES_AND_SWAPS : COMPUTES,
                    A | B | C, 1);
    case MEMBAR:
        return does(encoding, reaches_other_blocks(encoding) ? FENCES : NO_EFFECT, 0, 0);
    case BRA:
        return does(encoding, BRANCHES, 0, 0);
    case BRX:
        return does(encoding, BRANCHES_ANYWHERE, 0, 0);
    case EXIT:
    case RET:
        return does(encoding, ENDS, 0, 0);
    case CALL_RELATIVE:
        /* To the next instruction but one, it is how a long loop is left. */
        if (!has_only_registers(encoding) && distance(encoding, architecture) == 2 &&
            bits(encoding, 12, 4) != ALWAYS)
            return does(encoding, BRANCHES, 0, 0);
        return does(encoding, CALLS_SUBROUTINE, 0, 0);
    case CALL_ABSOLUTE:
        return does(encoding, CALLS_FUNCTION, 0, 0);
    default:
        return does(encoding, NO_EFFECT, 0, 0);
    }
}

struct instruction sass_decode(const struct code *code, int64_t index) {
    struct encoding encoding = encoding_at(code, index);
    struct instruction instruction = operands_of(encoding, code->architecture);
    instruction.has_system_scope = has_system_scope(encoding, code->architecture);
    instruction.distance = distance(encoding, code->architecture);
    /* Through a pointer, it may reach any subroutine. */
    if (instruction.effect == CALLS_SUBROUTINE && has_only_registers(encoding))
        instruction.distance = (int32_t)-index;
    instruction.is_conditional = bits(encoding, 12, 4) != ALWAYS;
    /* A branch has a second predicate, and a mode in which only a diverged warp takes it. */
    if (instruction.effect == BRANCHES || instruction.effect == ENDS)
        instruction.is_conditional |= bits(encoding, 87, 4) != ALWAYS ||
                                      (instruction.effect == BRANCHES && bits(encoding, 32, 2));
    return instruction;
}
