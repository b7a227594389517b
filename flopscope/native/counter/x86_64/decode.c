#include "decode.h"

#include "opcodes.h"

/* What follows each opcode, sixteen to a row, as in the opcode maps of Intel's manual:
 *   .  nothing             m  ModRM               x  invalid, or not known here
 *   b  imm8                B  ModRM, imm8         p  a prefix
 *   w  imm16               Z  ModRM, imm16/32     r  REX
 *   z  imm16/32            g  ModRM, and an immediate for `test`
 *   v  imm16/32/64         j  rel32               e  imm16, imm8
 *   o  an address          *  another map follows */
/* clang-format off */
static const char base_map[] =
    "mmmmbzxxmmmmbzx*" "mmmmbzxxmmmmbzxx" "mmmmbzpxmmmmbzpx" "mmmmbzpxmmmmbzpx"
    "rrrrrrrrrrrrrrrr" "................" "xx*mppppzZbB...." "bbbbbbbbbbbbbbbb"
    "BZxBmmmmmmmmmmmm" "..........x....." "oooo....bz......" "bbbbbbbbvvvvvvvv"
    "BBw.**BZe.w..bx." "mmmmxxx.mmmmmmmm" "bbbbbbbbjjxb...." "p.pp..gg......mm";

static const char map_0f[] =
    "mmmmx.....x.xm.x" "mmmmmmmmmmmmmmmm" "xxxxxxxxmmmmmmmm" "......x.*x*xxxxx"
    "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "BBBBmmm.mmxxmmmm"
    "jjjjjjjjjjjjjjjj" "mmmmmmmmmmmmmmmm" "...mBmxx...mBmmm" "mmmmmmmmmmBmmmmm"
    "mmBmBBBm........" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm" "mmmmmmmmmmmmmmmm";
/* clang-format on */

enum {
    VEX_MAP_BITS = 0x1f,
    /* APX gives these two bits other values. */
    EVEX_MAP_BITS = 0x0f,
    EVEX_FIXED_BIT = 0x04
};

struct reader {
    const uint8_t *code;
    size_t available, used;
};

/* Past the end it gives zeros, and decode reports the overrun. */
static uint8_t peek(const struct reader *reader) {
    return reader->used < reader->available ? reader->code[reader->used] : 0;
}

static uint8_t take(struct reader *reader) {
    uint8_t byte = peek(reader);
    reader->used++;
    return byte;
}

static void read_prefixes(struct reader *reader, struct instruction *instruction) {
    for (char kind; (kind = base_map[peek(reader)]) == 'p' || kind == 'r';) {
        instruction->rex_at = reader->used;
        uint8_t byte = take(reader);
        /* REX counts only as the last prefix. */
        instruction->rex = kind == 'r' ? byte : 0;
        if (byte == PREFIX_FS || byte == PREFIX_GS)
            instruction->segment = byte;
        else if (byte == PREFIX_REP || byte == PREFIX_REPNE)
            instruction->selector = byte == PREFIX_REP ? SELECT_F3 : SELECT_F2;
        instruction->operand16 |= byte == PREFIX_OPERAND_SIZE;
        instruction->address32 |= byte == PREFIX_ADDRESS_SIZE;
    }
    if (!instruction->selector && instruction->operand16)
        instruction->selector = SELECT_66;
}

static char read_legacy_opcode(struct reader *reader, struct instruction *instruction) {
    instruction->opcode = take(reader);
    if (instruction->opcode != OP_ESCAPE)
        return base_map[instruction->opcode];
    uint8_t second = take(reader);
    if (second == OP_ESCAPE_38 || second == OP_ESCAPE_3A) {
        instruction->map = second == OP_ESCAPE_38 ? MAP_0F38 : MAP_0F3A;
        instruction->opcode = take(reader);
        return second == OP_ESCAPE_38 ? 'm' : 'B';
    }
    instruction->map = MAP_0F;
    instruction->opcode = second;
    return map_0f[second];
}

/*   VEX2   R vvvv L pp
 *   VEX3   R X B mmmmm       W vvvv L pp                          (XOP likewise)
 *   EVEX   R X B R' 0 mmm    W vvvv 1 pp    z L'L b V' aaa        R, X, B and vvvv are inverted */
static char read_vector_opcode(struct reader *reader, struct instruction *instruction) {
    uint8_t prefix = take(reader);
    instruction->encoding = prefix == PREFIX_EVEX ? EVEX : prefix == PREFIX_XOP ? XOP : VEX;
    instruction->rex_at = reader->used;
    uint8_t first = take(reader), second = prefix == PREFIX_VEX2 ? first & 0x7f : take(reader);
    instruction->rex =
        (uint8_t)~first >> 5 & (prefix == PREFIX_VEX2 ? REX_R : REX_R | REX_X | REX_B);
    instruction->rex |= second >> 7 ? REX_W : 0;
    instruction->vvvv = ~second >> 3 & 15;
    instruction->vector_length = second >> 2 & 1;
    instruction->selector = second & 3;
    uint8_t map = prefix == PREFIX_VEX2 ? MAP_0F : first & VEX_MAP_BITS;
    bool known = prefix == PREFIX_XOP ? map <= MAP_XOPA : map >= MAP_0F && map <= MAP_0F3A;
    if (prefix == PREFIX_EVEX) {
        uint8_t third = take(reader);
        map = first & EVEX_MAP_BITS;
        known = second & EVEX_FIXED_BIT &&
                ((map >= MAP_0F && map <= MAP_0F3A) || map == MAP_5 || map == MAP_6);
        instruction->vector_length = third >> 5 & 3;
        instruction->broadcast = third >> 4 & 1;
        instruction->mask = third & 7;
    }
    instruction->map = map;
    uint8_t opcode = instruction->opcode = take(reader);
    if (!known)
        return 'x';
    if (map == MAP_0F)
        return opcode == OP_VZERO && prefix != PREFIX_EVEX ? '.'
               : map_0f[opcode] == 'B'                     ? 'B'
                                                           : 'm';
    return map == MAP_0F3A || map == MAP_XOP8 ? 'B' : map == MAP_XOPA ? 'Z' : 'm';
}

static void read_modrm(struct reader *reader, struct instruction *instruction) {
    instruction->has_modrm = true;
    instruction->modrm_at = reader->used;
    uint8_t modrm = take(reader);
    uint8_t mod = instruction->mod = modrm >> 6, base = instruction->rm = modrm & 7;
    instruction->reg = modrm >> 3 & 7;
    if (mod == MOD_REGISTER)
        return;
    instruction->rip_relative = mod == MOD_INDIRECT && base == RM_RIP;
    if (base == RM_SIB)
        base = take(reader) & 7;
    bool absolute = mod == MOD_INDIRECT && base == SIB_NO_BASE;
    reader->used += mod == MOD_DISP8 ? 1 : mod == MOD_DISP32 || absolute ? 4 : 0;
}

static uint8_t immediate_bytes(char kind, const struct instruction *instruction) {
    uint8_t operand = instruction->operand16 && !(instruction->rex & REX_W) ? 2 : 4;
    switch (kind) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'j':
        return 4;
    case 'z':
    case 'Z':
        return operand;
    case 'v':
        return instruction->rex & REX_W ? 8 : operand;
    case 'o':
        return instruction->address32 ? 4 : 8;
    case 'g':
        return instruction->reg >= GROUP3_NOT          ? 0
               : instruction->opcode == OP_GROUP3_BYTE ? 1
                                                       : operand;
    }
    bool two_fields = instruction->encoding == LEGACY && instruction->map == MAP_0F &&
                      instruction->opcode == OP_EXTRQ_INSERTQ && instruction->selector;
    return two_fields ? 2 : 0;
}

enum decoding decode(const uint8_t *code, size_t available, struct instruction *instruction) {
    struct reader reader = {
        code, available < MAX_INSTRUCTION_BYTES ? available : MAX_INSTRUCTION_BYTES, 0};
    *instruction = (struct instruction){.code = code, .pc = (uint64_t)code};
    read_prefixes(&reader, instruction);

    uint8_t first = peek(&reader);
    /* XOP shares its first byte with `pop`, whose ModRM would give a map below 8. */
    bool vector = first == PREFIX_VEX2 || first == PREFIX_VEX3 || first == PREFIX_EVEX ||
                  (first == PREFIX_XOP && reader.used + 1 < reader.available &&
                   (code[reader.used + 1] & VEX_MAP_BITS) >= MAP_XOP8);
    bool misplaced_prefix = vector && (instruction->rex || instruction->selector);
    char kind = vector ? read_vector_opcode(&reader, instruction)
                       : read_legacy_opcode(&reader, instruction);
    if (kind == 'm' || kind == 'B' || kind == 'Z' || kind == 'g')
        read_modrm(&reader, instruction);
    instruction->immediate_bytes = immediate_bytes(kind, instruction);
    reader.used += instruction->immediate_bytes;
    instruction->length = reader.used;

    if (reader.used > reader.available && available < MAX_INSTRUCTION_BYTES)
        return TRUNCATED;
    return kind == 'x' || misplaced_prefix || reader.used > reader.available ? UNKNOWN : DECODED;
}

static int64_t signed_at(const uint8_t *bytes, unsigned count) {
    uint64_t value = (int8_t)bytes[count - 1];
    while (--count)
        value = value << 8 | bytes[count - 1];
    return value;
}

int64_t decode_immediate(const struct instruction *instruction) {
    unsigned count = instruction->immediate_bytes;
    return count ? signed_at(instruction->code + instruction->length - count, count) : 0;
}

uint64_t decode_rip_target(const struct instruction *instruction) {
    return pc_after(instruction) + signed_at(instruction->code + instruction->modrm_at + 1, 4);
}
