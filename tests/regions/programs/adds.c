/* adds(n) does exactly n FLOPs, all in the instruction at `the_add`, where a breakpoint can count.
 */
void adds(long count) {
    double sum = 0, one = 1;
    while (count-- > 0) {
#if defined(__x86_64__)
        __asm__ volatile(".globl the_add\nthe_add: addsd %1, %0" : "+x"(sum) : "x"(one));
#elif defined(__aarch64__)
        __asm__ volatile(".globl the_add\nthe_add: fadd %d0, %d0, %d1" : "+w"(sum) : "w"(one));
#endif
    }
}
