// Kernels that call functions, which -rdc puts in other sections. They are named as in loops.cu.
#define KERNEL(name, type, ...)                                                                    \
    extern "C" __global__ void name(type *a, double *x, int n) {                                   \
        __VA_ARGS__;                                                                               \
    }

__device__ __noinline__ bool is_set(volatile int *flag) {
    return *flag;
}

__device__ __noinline__ void wait_for(volatile int *flag) {
    while (!is_set(flag))
        ;
}

__device__ __noinline__ void scale(double *x) {
    *x *= 3;
}

struct Lock {
    int held;
    __device__ virtual bool take() {
        return !atomicCAS(&held, 0, 1);
    }
};

// clang-format off
KERNEL(host_in_a_loop, int, while (!is_set(a)) scale(x))
KERNEL(host_two_deep, int, wait_for(a))
KERNEL(card_virtual, Lock, while (!a->take()))
KERNEL(ends_makes_one, Lock *, *a = new Lock)
KERNEL(unclear_looks_once, int, *x = is_set(a))
KERNEL(ends_calls_another, int, for (int i = 0; i < n; i++) scale(x + i))
