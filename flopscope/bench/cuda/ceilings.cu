// The loops that find a GPU's ceilings. Each thread does one item, from `first` up to `last`.
#define KERNEL extern "C" __global__ void
#define ITEM (first + blockIdx.x * (long long)blockDim.x + threadIdx.x)

// bench/workloads/maxflops.py mirrors these. Unrolling leaves the loop's own instructions, which
// take issue slots from FP32 FMAs, under 1% of them.
constexpr int CHAINS = 8;
constexpr int UNROLL = 64;

struct half_pair {
    unsigned bits;
};

__device__ void step(double &chain, double one) {
    chain = fma(chain, one, one);
}

__device__ void step(float &chain, float one) {
    chain = fmaf(chain, one, one);
}

__device__ void step(half_pair &chain, half_pair one) {
    asm("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(chain.bits) : "r"(one.bits));
}

// Adds 1 to each of an item's chains `steps` times, a multiple of UNROLL. `ones` has CHAINS of
// them.
template <typename T>
__device__ void peak(long long item, long long items, T *results, const T *ones, int steps) {
    T chains[CHAINS];
    const T one = ones[0];
    for (int k = 0; k < CHAINS; k++)
        chains[k] = ones[k];
#pragma unroll 1
    for (int done = 0; done < steps; done += UNROLL)
#pragma unroll
        for (int k = 0; k < UNROLL * CHAINS; k++)
            step(chains[k % CHAINS], one);
    for (int k = 0; k < CHAINS; k++)
        results[k * items + item] = chains[k];
}

#define PEAK(precision, T)                                                                         \
    KERNEL peak_##precision(long long first, long long last, T *results, const T *ones,            \
                            long long steps) {                                                     \
        if (ITEM < last)                                                                           \
            peak(ITEM, last, results, ones, (int)steps);                                           \
    }

PEAK(fp64, double)
PEAK(fp32, float)
PEAK(fp16, half_pair)

// An item is four doubles, in two pairs that lie half an array apart. Later items sweep the same
// arrays again. `pairs` is a power of two. Loads go past the first cache, which keeps no stores.
KERNEL triad(long long first, long long last, double2 *a, const double2 *b, const double2 *c,
             double scale, long long pairs) {
    if (ITEM >= last)
        return;
    long long i = ITEM & (pairs / 2 - 1), j = i + pairs / 2;
    double2 bi = __ldcg(b + i), ci = __ldcg(c + i), bj = __ldcg(b + j), cj = __ldcg(c + j);
    a[i] = make_double2(bi.x + scale * ci.x, bi.y + scale * ci.y);
    a[j] = make_double2(bj.x + scale * cj.x, bj.y + scale * cj.y);
}
