/* The instructions that the translator writes, with every operand field zero.
 * Source: Arm Architecture Reference Manual for A-profile, "A64 instruction set encoding". */
#ifndef FLOPSCOPE_ENCODINGS_H
#define FLOPSCOPE_ENCODINGS_H

#define INSTRUCTION_BYTES 4

/* Where the four register fields begin. The manual also calls them Rt, Rt2 and Rs. */
#define D_SHIFT 0
#define N_SHIFT 5
#define A_SHIFT 10
#define M_SHIFT 16
#define REGISTER_BITS 5

/* Bits of an immediate that add and sub take, and the flag that shifts it by as many. */
#define IMMEDIATE_BITS 12
#define IMMEDIATE_SHIFTED 0x00400000
#define HALFWORD_SHIFT 21

#define OP_ADD_IMMEDIATE 0x91000000
#define OP_SUB_IMMEDIATE 0xd1000000
#define OP_ADD 0x8b000000
#define OP_SUB 0xcb000000
#define OP_ORR 0xaa000000
#define OP_EOR 0xca000000
#define OP_CLZ 0xdac01000
#define OP_MOVZ 0xd2800000
#define OP_MOVK 0xf2800000
#define OP_MOVN_32 0x12800000
#define OP_BFM 0xb3400000
#define OP_UBFM 0xd3400000
/* and Rd, Rn, #~7 */
#define OP_ALIGN_TO_8 0x927df000

#define OP_LDR 0xf9400000
#define OP_STR 0xf9000000
#define OP_LDR_LITERAL 0x58000000
#define OP_LDP 0xa9400000
#define OP_STP 0xa9000000
#define OP_STLRB 0x089ffc00
#define PAIR_OFFSET_SHIFT 15
/* Clear, in either load of one register, for 32 bits. */
#define LOADS_64_BITS 0x40000000

#define OP_B 0x14000000
#define OP_CBZ 0xb4000000
#define OP_CBNZ 0xb5000000
#define OP_BR 0xd61f0000
#define OP_SVC 0xd4000001
#define OP_NOP 0xd503201f
#define BRANCH_OFFSET_BITS 26
#define CONDITIONAL_OFFSET_BITS 19
#define TEST_OFFSET_BITS 14

#define OP_AUTIA 0xdac11000
#define AUT_KEY_B 0x00000400

/* cntp Rd, Pg, Pn.size, with Pg in the field A. */
#define OP_CNTP 0x25208000
#define ELEMENT_SIZE_SHIFT 22

#endif
