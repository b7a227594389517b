/* Copied into the target of `attach` (attach.h). It starts with sp at the request, whose context has
 * a frame that restores all of the thread's state. */
#include <asm/unistd.h>

#include "registers.h"

#include "attach.h"

#define SET_MASK 2
#define MASK_BYTES 8
#define CURRENT_FOLDER -100
#define READ_ONLY_CLOSE_ON_EXEC 0x80000
#define READ_WRITE 3
#define READ_EXECUTE 5
#define PRIVATE 0x02
#define PRIVATE_ANONYMOUS 0x22

.macro call_kernel number
    mov x8, #\number
    svc #0
.endm

/* Maps x4, or memory, into x0. */
.macro map bytes, protection, flags
    mov x0, #0
    mov x1, #\bytes
    mov x2, #\protection
    mov x3, #\flags
    mov x5, #0
    call_kernel __NR_mmap
.endm

    .section .rodata
    .balign 8
    .globl isa_bootstrap, isa_bootstrap_end
    .hidden isa_bootstrap, isa_bootstrap_end
isa_bootstrap:
    mov x19, sp
    mov x0, #SET_MASK
    adr x1, full_mask
    add x2, x19, #AT_MASK
    mov x3, #MASK_BYTES
    ldr x20, [x2]
    call_kernel __NR_rt_sigprocmask
    ldr x0, [x2]
    ldr x1, [x1]
    cmp x0, x1
    csel x0, x20, x0, eq
    str x0, [x2]

    mov x0, #CURRENT_FOLDER
    add x1, x19, #REQUEST_LIBRARY
    mov x2, #READ_ONLY_CLOSE_ON_EXEC
    call_kernel __NR_openat
    mov x4, x0
    map BOOTSTRAP_CODE_BYTES, READ_EXECUTE, PRIVATE
    mov x20, x0
    map BOOTSTRAP_STACK_BYTES, READ_WRITE, PRIVATE_ANONYMOUS
    orr x1, x0, x20
    tbnz x1, #63, 1f
    add sp, x0, #BOOTSTRAP_STACK_BYTES
    mov x3, x0
    mov x0, x19
    mov x1, x4
    mov x2, x20
    ldr x4, [x19, #REQUEST_ENTRY]
    add x4, x4, x20
    blr x4
    b 2f
1:  mov x0, x4
    call_kernel __NR_close

    /* Back to the program. */
2:  ldp x0, x1, [x19, #AT_MASK]
    str x0, [x1, #FRAME_MASK]
    sub sp, x1, #FRAME_INFO_BYTES
    call_kernel __NR_rt_sigreturn
full_mask:
    .quad FULL_MASK
isa_bootstrap_end:

    .section .note.GNU-stack, "", %progbits
