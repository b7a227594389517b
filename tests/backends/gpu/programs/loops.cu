// Loops that read what others write. Each name starts with what the bridge should make of it:
// polls the host, polls the card, unclear, or ends by itself.
#include <cooperative_groups.h>
#include <cuda/atomic>

#define KERNEL(name, type, ...)                                                                    \
    extern "C" __global__ void name(type *a, double *x, int n) {                                   \
        __VA_ARGS__;                                                                               \
    }

using Flag = cuda::atomic_ref<int, cuda::thread_scope_device>;
using Bits = unsigned long long;

__device__ __noinline__ bool is_set(volatile int *flag) {
    return *flag;
}

__device__ __noinline__ bool is_past(int value, int limit) {
    return value > limit;
}

__device__ __noinline__ bool try_lock(int *lock) {
    return !atomicCAS(lock, 0, 1);
}

__device__ __noinline__ int depth_when_set(volatile int *flag, double *x) {
    int depth = *flag ? 0 : depth_when_set(flag, x) + 1;
    x[depth] += 1;
    return depth;
}

// It waits for a writer to clear the lowest bit.
__device__ void lock_for_reading(int *lock) {
    for (int found = 0, expected = 1; found != expected;) {
        expected = found & ~1;
        found = atomicCAS(lock, expected, expected + 2);
    }
}

__device__ void multiply(Bits *product, double factor) {
    Bits found = *(volatile Bits *)product, expected;
    do {
        expected = found;
        double value = __longlong_as_double(expected) * factor;
        found = atomicCAS(product, expected, __double_as_longlong(value));
    } while (found != expected);
}

__device__ void work_until_set(volatile int *flag, double *x) {
    __shared__ int stop;
    for (;;) {
        if (!threadIdx.x)
            stop = *flag;
        __syncthreads();
        if (stop)
            return;
        x[threadIdx.x] = sin(x[threadIdx.x]) / x[0];
        __syncthreads();
    }
}

// clang-format off
KERNEL(host_spins, volatile int, while (!*a))
KERNEL(host_sleeps, volatile double, while (!*a) __nanosleep(100))
KERNEL(host_works, volatile int, while (!*a) *x *= 3)
KERNEL(host_calls, volatile int, while (!is_set(a)))
KERNEL(host_leader, volatile int, work_until_set(a, x))
KERNEL(host_in_turn, volatile int, for (int i = 0; !a[i]; i = (i + 1) % n) *x *= 3)
KERNEL(host_queue, volatile int, for (int head = 0; head < n;) if (a[head]) x[head++] *= 3)
KERNEL(host_not_a_number, volatile double, while (isnan(*a)))
KERNEL(host_tolerance, volatile float, while (fabs(*a - *x) > 1e-6))
KERNEL(host_ring, volatile Bits, while (a[0] - a[1] >= n))
KERNEL(host_first_bit, volatile int, int bit; while (!(bit = __ffs(*a))); x[bit] = 0)
KERNEL(host_table, volatile int, while (!x[*a]))
KERNEL(host_passes_it_on, volatile int, while (!is_past(*a, n)))
KERNEL(host_lock, int, while (atomicCAS_system(a, 0, 1)))
KERNEL(host_semaphore, int, for (int v; (v = *(volatile int *)a) < 1 || atomicCAS(a, v, v - 1) != v;))
KERNEL(card_adds_zero, int, while (!atomicAdd(a, 0)))
KERNEL(card_ors_zero, int, while (!atomicOr(a + threadIdx.x, 0)))
KERNEL(card_adds_a_float, float, while (atomicAdd(a, 0.f) < n))
KERNEL(card_tries_a_lock, int, while (!try_lock(a)))
KERNEL(card_lock, int, while (atomicCAS(a, 0, 1)))
KERNEL(card_exchanges, int, while (atomicExch(a, 1)))
KERNEL(card_acquires, int, while (Flag(*a).load(cuda::memory_order_acquire) < n) *x *= 3)
KERNEL(card_fences, int, while (!*a) __threadfence())
KERNEL(card_grid, int, cooperative_groups::this_grid().sync())
KERNEL(unclear_sum, volatile double, for (int i = 0; i < n; i++) *x += a[i])
KERNEL(unclear_accumulator, volatile double, for (int i = 0; i < n; i++) *a += x[i])
KERNEL(unclear_uncached, double, for (int i = threadIdx.x; i < n; i += 32) x[i] = 1 / __ldcg(a + i))
KERNEL(unclear_tickets, int, for (int i; (i = atomicAdd(a, 1)) < n;) x[i] *= 3)
KERNEL(unclear_record, int, for (int i = 0; i < n; i++) if (atomicMax(a, x[i] * 3) < i) x[i] = 0)
KERNEL(unclear_reader, int, lock_for_reading(a))
KERNEL(unclear_free_slot, int, int i = threadIdx.x; while (atomicCAS(a + i, 0, 1)) i = (i + 1) % n)
KERNEL(unclear_recursion, int, depth_when_set(a, x))
KERNEL(ends_within_a_block, int, while (atomicCAS_block(a, 0, 1)) __threadfence_block())
KERNEL(ends_updates, Bits, for (int i = 0; i < n; i++) multiply(a, x[i]))
KERNEL(ends_bins, int, for (int i = threadIdx.x; i < n; i += 32) x[atomicAdd(a + i, 1)] = 0)
KERNEL(ends_looks_once, volatile int, if (*a) for (int i = 0; i < n; i++) x[i] *= 3)
KERNEL(ends_last_block, int, __threadfence(); if (atomicAdd(a, 1) == n) *x *= 3)
