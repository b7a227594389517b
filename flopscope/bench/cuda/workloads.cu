// Twins of native/kernels/workloads.c. Each thread does one item, from `first` up to `last`.
#define KERNEL extern "C" __global__ void
#define ITEM (first + blockIdx.x * (long long)blockDim.x + threadIdx.x)

constexpr unsigned WHOLE_WARP = 0xffffffff;
constexpr int WARP = 32;

// An item is a point inside a border of one.
template <typename real>
__device__ void stencil(unsigned item, real *to, const real *__restrict__ from, unsigned edge,
                        const real *__restrict__ weights) {
    const int row = edge + 2, i = (item / edge + 1) * row + item % edge + 1;
    const real *up = from + i - row, *down = from + i + row;
    to[i] = weights[0] * from[i] + weights[1] * (from[i - 1] + from[i + 1] + *up + *down) +
            weights[2] * (up[-1] + up[1] + down[-1] + down[1]);
}

template <typename real> struct alignas(16) point {
    real x, y, z, padding;
};

// An item is an atom. `neighbours` has a column for each, so that a warp reads them together.
template <typename real>
__device__ void md(long long i, long long atoms, point<real> *forces,
                   const point<real> *__restrict__ positions, const int *__restrict__ neighbours,
                   int each, const real *constants) {
    const real cutoff2 = constants[0], repulsion = constants[1], attraction = constants[2];
    const point<real> own = positions[i];
    point<real> sum = {};
#pragma unroll 4
    for (int k = 0; k < each; k++) {
        const point<real> other = positions[neighbours[k * atoms + i]];
        real dx = own.x - other.x, dy = own.y - other.y, dz = own.z - other.z;
        real r2 = dx * dx + dy * dy + dz * dz;
        if (r2 < cutoff2) {
            real inverse2 = 1 / r2, inverse6 = inverse2 * inverse2 * inverse2;
            real force = inverse2 * inverse6 * (repulsion * inverse6 - attraction);
            sum.x += dx * force, sum.y += dy * force, sum.z += dz * force;
        }
    }
    forces[i] = sum;
}

#define BOTH(precision, real)                                                                      \
    KERNEL stencil_##precision(long long first, long long last, real *to, const real *from,        \
                               long long edge, const real *weights) {                              \
        if (ITEM < last)                                                                           \
            stencil(ITEM, to, from, edge, weights);                                                \
    }                                                                                              \
    KERNEL md_##precision(long long first, long long last, point<real> *forces,                    \
                          const point<real> *positions, const int *neighbours, long long each,     \
                          const real *constants) {                                                 \
        if (ITEM < last)                                                                           \
            md(ITEM, last, forces, positions, neighbours, each, constants);                        \
    }

BOTH(fp32, float)
BOTH(fp64, double)

// An item is four complex bins, so length / 4 neighbouring threads share a spectrum. Items come in
// whole warps.
KERNEL power_spectrum(long long first, long long last, float4 *power, float *sums, float *maxima,
                      const float4 *__restrict__ bins, long long length) {
    const long long i = ITEM;
    if (i >= last)
        return;
    const float4 a = bins[2 * i], b = bins[2 * i + 1];
    const float4 p = make_float4(a.x * a.x + a.y * a.y, a.z * a.z + a.w * a.w,
                                 b.x * b.x + b.y * b.y, b.z * b.z + b.w * b.w);
    power[i] = p;
    float sum = (p.x + p.y) + (p.z + p.w), most = fmaxf(fmaxf(p.x, p.y), fmaxf(p.z, p.w));
    const int threads = (int)length / 4;
    for (int apart = 1; apart < threads; apart *= 2) {
        sum += __shfl_down_sync(WHOLE_WARP, sum, apart);
        most = fmaxf(most, __shfl_down_sync(WHOLE_WARP, most, apart));
    }
    if ((i & (threads - 1)) == 0) {
        const long long spectrum = i >> (__ffs(threads) - 1);
        sums[spectrum] = sum;
        maxima[spectrum] = most;
    }
}

// Three rounds of carrying leave a value of 51 bits within a few units of a balanced digit.
constexpr int ROUNDS = 3;

// An item is a word, and items come in whole warps. Each thread repeats the rounds of the words
// below its own, so that none waits for another.
KERNEL carry(long long first, long long last, double *words, const double *square,
             const double *weights, const double *unweights, const signed char *bits,
             double *roundoff) {
    const long long own = ITEM;
    if (own >= last)
        return;
    long long carries[ROUNDS] = {}, digit;
    double rounding;
    for (int below = ROUNDS; below >= 0; below--) {
        const long long i = own >= below ? own - below : own - below + last;
        const double value = square[i] * unweights[i], whole = rint(value);
        rounding = fabs(value) < 0x1p51 ? fabs(value - whole) : 0.5;
        digit = (long long)whole - (i == 0 ? 2 : 0);
        const long long base = 1ll << bits[i];
        for (int round = 0; round < ROUNDS; round++) {
            const long long out = (digit + base / 2) >> bits[i];
            digit += carries[round] - out * base;
            carries[round] = out;
        }
    }
    words[own] = digit * weights[own];
    for (int apart = 1; apart < WARP; apart *= 2)
        rounding = fmax(rounding, __shfl_down_sync(WHOLE_WARP, rounding, apart));
    // Doubles that are not negative are in the same order as their bits.
    if (own % WARP == 0 && rounding > *roundoff)
        atomicMax((long long *)roundoff, __double_as_longlong(rounding));
}
