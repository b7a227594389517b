// A kernel for each kind of instruction that the bridge looks for.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>

using namespace nvcuda::wmma;

template <typename Factor, typename Sum, int M, int K, typename Stored>
__device__ void product(Stored *in, Sum *out) {
    fragment<matrix_a, M, M, K, Factor, row_major> a;
    fragment<matrix_b, M, M, K, Factor, col_major> b;
    fragment<accumulator, M, M, K, Sum> c;
    load_matrix_sync(a, in, 16);
    load_matrix_sync(b, in, 16);
    load_matrix_sync(c, out, 16, mem_row_major);
    mma_sync(c, a, b, c);
    store_matrix_sync(out, c, 16, mem_row_major);
}

__device__ __noinline__ float halve(float x) {
    return x * 0.5f;
}

#define KERNEL(name, type, ...)                                                                    \
    extern "C" __global__ void name(type *a) {                                                     \
        __VA_ARGS__;                                                                               \
    }

KERNEL(integers, int, a[blockIdx.x * blockDim.x + threadIdx.x] = __ldg(a) * a[1]; atomicAdd(a, 1))
KERNEL(add32, float, a[blockIdx.x * blockDim.x + threadIdx.x] += a[1])
KERNEL(mul32, float, a[0] *= a[1])
KERNEL(fma32, float, a[0] += a[1] * a[2])
KERNEL(add64, double, a[0] += a[1])
KERNEL(mul64, double, a[0] *= a[1])
KERNEL(fma64, double, a[0] += a[1] * a[2])
KERNEL(calls, float, a[0] = halve(a[1]))
KERNEL(add16, half2, a[0] += a[1])
KERNEL(mul16, half2, a[0] *= a[1])
KERNEL(fma16, half2, a[0] = __hfma2(a[0], a[1], a[2]))
KERNEL(mma_fp16, half, product<half, float, 16, 16>(a, (float *)a))
#if __CUDA_ARCH__ >= 800
KERNEL(mma_bf16, __nv_bfloat16, product<__nv_bfloat16, float, 16, 16>(a, (float *)a))
KERNEL(mma_tf32, float, product<precision::tf32, float, 16, 8>(a, a))
KERNEL(mma_fp64, double, product<double, double, 8, 4>(a, a))
#endif
#if __CUDA_ARCH__ == 900
KERNEL(warpgroup_mma, float4,
       asm volatile("wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16"
                    " {%0, %1, %2, %3}, %4, %4, 1, 1, 1, 0, 0;" : "+f"(a->x),
                    "+f"(a->y), "+f"(a->z), "+f"(a->w) : "l"(a)))
#endif
