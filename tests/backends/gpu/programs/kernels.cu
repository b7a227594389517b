// CUDA kernels of known work. Each argument is one step. An arithmetic kernel does 2^30 operations.
#include <cooperative_groups.h>
#include <cstdio>
#include <cstdlib>
#include <cuda_fp16.h>
#include <string>
#include <unistd.h>

constexpr int BLOCKS = 1024, THREADS = 256, ROUNDS = 4096;
enum Operation { ADD, MUL, FMA };

void check(cudaError_t error) {
    if (error != cudaSuccess) {
        fprintf(stderr, "%s\n", cudaGetErrorString(error));
        exit(1);
    }
}

__device__ unsigned launches;

template <typename Real, Operation operation>
__global__ void arithmetic(Real *out, Real x, Real y, int rounds, int lanes) {
    if (!threadIdx.x && !blockIdx.x)
        atomicAdd(&launches, 1);
    if (threadIdx.x % 32 >= lanes)
        return;
    Real value = *out;
#pragma unroll 64
    for (int i = 0; i < rounds; i++)
        value = operation == ADD ? value + x : operation == MUL ? value * x : fma(value, x, y);
    if (value == -1)
        *out = value;
}

// The commonest kernel of all, in which the compiler loads a constant with an HFMA2.
__global__ void vector_add(float *a) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    a[i] = a[i] + a[i + (1 << 26)];
}

__global__ void half_fma(__half2 *out, __half2 x, int rounds) {
    __half2 value = *out;
#pragma unroll 64
    for (int i = 0; i < rounds; i++)
        value = __hfma2(value, x, x);
    out[1] = value;
}

// One warp does one m16n8k8 product. Volta has no such instruction.
__global__ void one_mma(float *out, unsigned halves) {
#if __CUDA_ARCH__ >= 750
    float4 sum = ((float4 *)out)[threadIdx.x];
    asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32"
                 " {%0, %1, %2, %3}, {%4, %4}, {%4}, {%0, %1, %2, %3};"
                 : "+f"(sum.x), "+f"(sum.y), "+f"(sum.z), "+f"(sum.w)
                 : "r"(halves));
    ((float4 *)out)[threadIdx.x] = sum;
#endif
}

__global__ void ncclDevKernel_AllReduce(float *out) {
    atomicAdd(&launches, 1);
}

__global__ void wait_for(volatile int *flag) {
    while (!*flag)
        ;
}

__global__ void set(int *flag) {
    *flag = 1;
}

char *memory;
unsigned expected;

template <typename Real, Operation operation>
void launch(cudaStream_t stream = 0, int rounds = ROUNDS, int lanes = 32, int blocks = BLOCKS) {
    arithmetic<Real, operation>
        <<<blocks, THREADS, 0, stream>>>((Real *)memory, 1, 1, rounds, lanes);
    expected++;
}

cudaStream_t new_stream() {
    cudaStream_t stream;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
}

// Two FP64 FMA kernels, launched three times.
void graph() {
    cudaStream_t stream = new_stream();
    cudaGraph_t graph;
    cudaGraphExec_t executable;
    check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
    launch<double, FMA>(stream);
    launch<double, FMA>(stream);
    check(cudaStreamEndCapture(stream, &graph));
    check(cudaGraphInstantiate(&executable, graph));
    for (int i = 0; i < 3; i++)
        check(cudaGraphLaunch(executable, stream));
    expected += 4;
}

// A kernel that waits, past the time of a save, for one that has yet to be launched.
void handshake() {
    int *flag = (int *)memory + 64;
    cudaStream_t waiter = new_stream(), setter = new_stream();
    set<<<1, 1>>>(flag + 1);
    wait_for<<<1, 1, 0, waiter>>>(flag);
    usleep(3500000);
    set<<<1, 1, 0, setter>>>(flag);
}

__global__ void scale_when_set(volatile int *flag, double *x) {
    while (!*flag)
        *x = -*x / 2;
    *x *= 3;
}

__global__ void scale_when_set_on_card(int *flag, double *x) {
    while (!atomicExch(flag, 0))
        ;
    *x *= 3;
}

// Only the first launch of each kernel ends without help, from the host or from a later kernel.
void late_flags() {
    volatile int *flag;
    int *on_card = (int *)memory + 64;
    cudaStream_t waiter = new_stream(), setter = new_stream();
    check(cudaMallocHost((void **)&flag, sizeof *flag));
    set<<<1, 1, 0, waiter>>>(on_card);
    for (int i = 0; i < 50; i++) {
        *flag = !i;
        scale_when_set<<<1, 1, 0, waiter>>>(flag, (double *)memory);
        *flag = 1;
        scale_when_set_on_card<<<1, 1, 0, waiter>>>(on_card, (double *)memory);
        if (i)
            set<<<1, 1, 0, setter>>>(on_card);
        check(cudaDeviceSynchronize());
    }
}

__global__ void add_between_barriers(double *out, double x) {
    double value = *out;
    for (int i = 0; i < 100; i++) {
        cooperative_groups::this_grid().sync();
        value += x;
    }
    if (value == -1)
        *out = value;
}

// With as many blocks as the card holds at once. Prints the additions.
void cooperate() {
    int blocks, multiprocessors;
    double x = 1;
    void *arguments[] = {&memory, &x};
    check(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, add_between_barriers, THREADS, 0));
    check(cudaDeviceGetAttribute(&multiprocessors, cudaDevAttrMultiProcessorCount, 0));
    blocks *= multiprocessors;
    for (int i = 0; i < 200; i++)
        check(cudaLaunchCooperativeKernel(add_between_barriers, blocks, THREADS, arguments));
    printf("%ld\n", 200L * 100 * blocks * THREADS);
}

// No swap is ever retried, so each thread adds once.
__global__ void add_by_swapping(unsigned long long *values) {
    unsigned long long *own = values + blockIdx.x * THREADS + threadIdx.x, found = *own, seen;
    do {
        seen = found;
        found = atomicCAS(own, seen, __double_as_longlong(__longlong_as_double(seen) + 1));
    } while (found != seen);
}

// Fails if a replay has lost or repeated a launch.
void verify() {
    unsigned seen;
    check(cudaGetLastError());
    check(cudaDeviceSynchronize());
    check(cudaMemcpyFromSymbol(&seen, launches, sizeof seen));
    if (seen != expected)
        exit(2);
}

void start() {
    check(cudaMalloc(&memory, 1 << 29));
    check(cudaMemset(memory, 0, 1 << 29));
    check(cudaDeviceSynchronize());
    expected = 0;
}

double now() {
    timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

// Prints the seconds that `count` FP32 FMA kernels take, after one to warm up.
void timed(int count, int rounds, int blocks) {
    launch<float, FMA>(0, rounds, 32, blocks);
    verify();
    double began = now();
    for (int i = 0; i < count; i++)
        launch<float, FMA>(0, rounds, 32, blocks);
    verify();
    printf("%f\n", now() - began);
}

// Runs FP32 FMA kernels for `seconds`, and prints their rate in FLOPs a second.
void steady(double seconds) {
    puts("started");
    fflush(stdout);
    double began = now(), flops = 0;
    for (; now() - began < seconds; flops += 256.0 * (1 << 30) * 2) {
        launch<float, FMA>(0, 256 * ROUNDS);
        check(cudaDeviceSynchronize());
    }
    printf("%f\n", flops / (now() - began));
}

void step(const std::string &word) {
    std::string argument = word.substr(word.find(':') + 1), verb = word.substr(0, word.find(':'));
    // clang-format off
    if (verb == "add32") launch<float, ADD>();
    else if (verb == "mul32") launch<float, MUL>();
    else if (verb == "fma32") launch<float, FMA>();
    else if (verb == "add64") launch<double, ADD>();
    else if (verb == "mul64") launch<double, MUL>();
    else if (verb == "fma64") launch<double, FMA>();
    else if (verb == "masked32") launch<float, FMA>(0, ROUNDS, 16);
    else if (verb == "masked64") launch<double, FMA>(0, ROUNDS, 16);
    else if (verb == "half") half_fma<<<BLOCKS, THREADS>>>((__half2 *)memory, __half2{}, ROUNDS);
    else if (verb == "mma") one_mma<<<1, 32>>>((float *)memory, 0);
    else if (verb == "vector") vector_add<<<(1 << 26) / THREADS, THREADS>>>((float *)memory);
    else if (verb == "nccl") ncclDevKernel_AllReduce<<<1, 1>>>((float *)memory), expected++;
    else if (verb == "stream") launch<double, FMA>(new_stream());
    else if (verb == "graph") graph();
    else if (verb == "handshake") handshake();
    else if (verb == "late_flags") late_flags();
    else if (verb == "cooperate") cooperate();
    else if (verb == "swap") add_by_swapping<<<BLOCKS, THREADS>>>((unsigned long long *)memory);
    else if (verb == "reset") verify(), check(cudaDeviceReset()), start();
    else if (verb == "big") timed(stoi(argument), 64 * ROUNDS, BLOCKS);
    else if (verb == "small") timed(stoi(argument), 1, 1);
    else if (verb == "clock") verify(), printf("%f\n", now());
    else if (verb == "steady") steady(stod(argument));
    else if (verb == "sleep") verify(), usleep(stoi(argument) * 1000);
    else if (verb == "shell") verify(), check(cudaError_t(system(argument.c_str())));
    else if (verb == "crash") abort();
    else if (verb == "_exit") verify(), _exit(0);
    else exit(3);
    // clang-format on
}

int main(int count, char **words) {
    start();
    for (int i = 1; i < count; i++)
        step(words[i]);
    verify();
}
