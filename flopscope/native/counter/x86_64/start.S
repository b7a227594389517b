/* Where the kernel starts the loader. */
    .text
    .globl _start
_start:
    mov %rsp, %rdi
    call loader_main

    .section .note.GNU-stack, "", @progbits
