/* Where the kernel starts the loader. */
    .text
    .globl _start
_start:
    mov x0, sp
    bl loader_main

    .section .note.GNU-stack, "", %progbits
