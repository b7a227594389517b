/* Copied into the target of `attach` (attach.h). It starts with %rsp at the request. */
#include <asm/unistd.h>

#include "registers.h"

#include "attach.h"

#define SET_MASK 2
#define MASK_BYTES 8
#define READ_ONLY_CLOSE_ON_EXEC 0x80000
#define READ_WRITE 3
#define READ_EXECUTE 5
#define PRIVATE 0x02
#define PRIVATE_ANONYMOUS 0x22

.macro call_kernel number
    push $\number
    pop %rax
    syscall
.endm

.macro set_signal_mask
    mov $SET_MASK, %edi
    mov $MASK_BYTES, %r10d
    call_kernel __NR_rt_sigprocmask
.endm

/* Maps %r8, or memory, into `result`. */
.macro map bytes, protection, flags, result
    xor %edi, %edi
    mov $\bytes, %esi
    mov $\protection, %edx
    mov $\flags, %r10d
    xor %r9d, %r9d
    call_kernel __NR_mmap
    mov %rax, \result
.endm

    .section .rodata
    .globl isa_bootstrap, isa_bootstrap_end
    .hidden isa_bootstrap, isa_bootstrap_end
isa_bootstrap:
    cld
    mov %rsp, %rbx
    push $-1
    mov %rsp, %rsi
    lea GS_MASK(%rbx), %rdx
    mov (%rdx), %r12
    set_signal_mask
    cmpq $FULL_MASK, (%rdx)
    jne 0f
    mov %r12, (%rdx)

0:  lea REQUEST_LIBRARY(%rbx), %rdi
    mov $READ_ONLY_CLOSE_ON_EXEC, %esi
    call_kernel __NR_open
    mov %rax, %r8
    map BOOTSTRAP_CODE_BYTES, READ_EXECUTE, PRIVATE, %r12
    map BOOTSTRAP_STACK_BYTES, READ_WRITE, PRIVATE_ANONYMOUS, %rcx
    or %r12, %rax
    js 1f
    lea BOOTSTRAP_STACK_BYTES(%rcx), %rsp
    mov %rbx, %rdi
    mov %r8d, %esi
    mov %r12, %rdx
    add REQUEST_ENTRY(%rbx), %r12
    call *%r12
    jmp 2f
1:  mov %r8d, %edi
    call_kernel __NR_close

    /* Back to the program. The context's registers are in the order of their encodings. */
2:  mov %rbx, %rsp
    lea GS_MASK(%rbx), %rsi
    xor %edx, %edx
    set_signal_mask
    mov GS_GENERAL + 4 * 8(%rsp), %rax
    sub $RED_ZONE_BYTES + 8, %rax
    mov GS_PC(%rsp), %rcx
    mov %rcx, (%rax)
    mov %rax, GS_PC(%rsp)
    .irp register, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    pop %\register
    .endr
    popf
    pop %rsp
    ret $RED_ZONE_BYTES
isa_bootstrap_end:

    .section .note.GNU-stack, "", @progbits
