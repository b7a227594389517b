#include "mock.h"

#include <cupti_activity.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>
#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <sys/file.h>
#include <time.h>
#include <unistd.h>

#define OK CUPTI_SUCCESS

enum { MAX_METRICS = 32, SAMPLE_MILLISECONDS = 20 };
/* Passes run in this order, those that have no metric left out. */
enum { HARDWARE, MMA, PATCHED, PASSES };

struct image {
    size_t count;
    double values[][MAX_METRICS];
};

struct CUpti_RangeProfiler_Object {
    CUcontext context;
    int lock;
    const char **metrics;
    size_t metric_count, capacity;
    bool replay, started, pushed;
    int pass;
    struct image *hardware, *decoded;
    long sampled_until;
};

typedef struct CUpti_RangeProfiler_Object Profiler;

static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

/* Arithmetic of CUPTI's own, which must stay out of the program's CPU count. */
static void think(void) {
    volatile double sum = 0;
    for (int i = 0; i < 1000; i++)
        sum += 1;
}

static int pass_of(const char *metric) {
    return strstr(metric, "sass") ? PATCHED : strstr(metric, "op_hmma_src") ? MMA : HARDWARE;
}

static bool has_pass(const char **metrics, size_t count, int pass) {
    while (count--)
        if (pass_of(metrics[count]) == pass)
            return true;
    return false;
}

static void next_pass(Profiler *profiler) {
    do
        profiler->pass = (profiler->pass + 1) % PASSES;
    while (!has_pass(profiler->metrics, profiler->metric_count, profiler->pass));
}

static void add(const Profiler *profiler, double *values, const char *work, double scale) {
    for (size_t i = 0; i < profiler->metric_count; i++)
        values[i] += scale * mock_value(work, profiler->metrics[i], 0);
}

static struct {
    bool on;
    CUpti_BuffersCallbackRequestFunc request;
    CUpti_BuffersCallbackCompleteFunc complete;
    uint8_t *buffer;
    size_t size, filled;
    uint64_t clock;
} trace;

/* These two need `counting` held. */
static void hand_over_records(void) {
    if (trace.buffer)
        trace.complete(NULL, 0, trace.buffer, trace.size, trace.filled);
    trace.buffer = NULL;
}

static void add_record(CUcontext context, CUfunction kernel, unsigned call, bool in_graph) {
    static char names[64][256];
    char *name = names[0];
    while (*name && strcmp(name, kernel->name))
        name += sizeof *names;
    if (trace.buffer && trace.filled + sizeof(CUpti_ActivityKernel10) > trace.size)
        hand_over_records();
    if (!trace.buffer)
        trace.request(&trace.buffer, &trace.size, &trace.filled);
    uint64_t time, nanoseconds = kernel->scale * mock_value(kernel->work, "nanoseconds", 1000);
    cuptiGetTimestamp(&time);
    /* With "beside", it is in another stream, and ends with the kernel before it. */
    if (!strstr(kernel->work, "beside"))
        trace.clock = (time > trace.clock ? time : trace.clock) + nanoseconds;
    *(CUpti_ActivityKernel10 *)(trace.buffer + trace.filled) = (CUpti_ActivityKernel10){
        CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
        .start = trace.clock - nanoseconds,
        .end = trace.clock,
        .contextId = context->card + 1,
        .gridX = mock_value(kernel->work, "blocks", 1),
        1,
        1,
        1,
        1,
        1,
        .correlationId = call,
        .name = strcpy(name, kernel->name),
        .graphId = in_graph,
    };
    trace.filled += sizeof(CUpti_ActivityKernel10);
}

static void count(CUcontext context, CUfunction kernel, unsigned call, bool in_graph) {
    pthread_mutex_lock(&counting);
    /* Work without a name is a copy, which is not traced. */
    if (trace.on && *kernel->name)
        add_record(context, kernel, call, in_graph);
    Profiler *profiler = context->profiler;
    if (profiler && profiler->started && (profiler->replay || profiler->pushed)) {
        bool waits = context->stuck || strstr(kernel->name, "nccl");
        if (profiler->replay ? in_graph || waits : context->patching && waits)
            abort();
        if (!context->patching || !(trace.on || in_graph))
            add(profiler, profiler->hardware->values[profiler->hardware->count], kernel->work,
                kernel->scale);
        profiler->hardware->count += profiler->replay;
        mock_replayed_runs += profiler->replay;
        mock_patched_runs += context->patching;
    }
    pthread_mutex_unlock(&counting);
}

CUptiResult cuptiGetTimestamp(uint64_t *nanoseconds) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    *nanoseconds = time.tv_sec * 1000000000L + time.tv_nsec;
    return OK;
}

CUptiResult cuptiGetContextId(CUcontext context, uint32_t *id) {
    *id = context->card + 1;
    return OK;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc request,
                                           CUpti_BuffersCallbackCompleteFunc complete) {
    /* The new owner would be handed the old one's buffer. */
    if (trace.buffer)
        abort();
    trace.request = request;
    trace.complete = complete;
    return OK;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
    trace.on = true;
    return OK;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
    trace.on = false;
    return OK;
}

CUptiResult cuptiActivityFlushAll(uint32_t flags) {
    pthread_mutex_lock(&counting);
    hand_over_records();
    pthread_mutex_unlock(&counting);
    return OK;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t filled, CUpti_Activity **record) {
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(CUpti_ActivityKernel10) : buffer;
    *record = (CUpti_Activity *)next;
    return next < buffer + filled ? OK : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name) {
#define NAME(function) [CUPTI_DRIVER_TRACE_CBID_##function] = #function
    static const char *const names[CUPTI_DRIVER_TRACE_CBID_SIZE] = {
        NAME(cuLaunchKernelEx),
        NAME(cuGraphLaunch),
        NAME(cuStreamBeginCapture_v2),
        NAME(cuStreamEndCapture),
        NAME(cuGraphInstantiateWithFlags),
        NAME(cuGraphExecUpdate_v2),
        NAME(cuGraphNodeSetEnabled),
        NAME(cuGraphExecKernelNodeSetParams_v2),
        NAME(cuGraphExecDestroy),
    };
    if (id >= CUPTI_DRIVER_TRACE_CBID_SIZE)
        return CUPTI_ERROR_INVALID_PARAMETER;
    *name = names[id] ?: "cuOther";
    return OK;
}

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle *handle, CUpti_CallbackFunc callback,
                           void *data) {
    if (mock_subscriber)
        return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
    mock_subscriber = callback;
    mock_count = count;
    *handle = (void *)callback;
    return OK;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle handle) {
    mock_subscriber = NULL;
    memset(mock_enabled, 0, sizeof mock_enabled);
    return OK;
}

CUptiResult cuptiEnableCallback(uint32_t enable, CUpti_SubscriberHandle handle,
                                CUpti_CallbackDomain domain, CUpti_CallbackId id) {
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API)
        mock_enabled[id] = enable;
    return OK;
}

#ifndef OLD_CUPTI

#define FUNCTION(name, type) CUptiResult cupti##name(CUpti_##type##_Params *p)
#define HOST(name) FUNCTION(ProfilerHost##name, Profiler_Host_##name)
#define RANGE(name) FUNCTION(RangeProfiler##name, RangeProfiler_##name)
#define SAMPLING(name) FUNCTION(PmSampling##name, PmSampling_##name)

FUNCTION(ProfilerInitialize, Profiler_Initialize) {
    think();
    sleep(atoi(getenv("MOCK_START_SECONDS") ?: "0"));
    return atoi(getenv("MOCK_START_ERROR") ?: "0");
}

FUNCTION(DeviceGetChipName, Device_GetChipName) {
    p->pChipName = getenv("MOCK_CHIP") ?: "GH100";
    return OK;
}

HOST(Initialize) {
    if (getenv("MOCK_NEW_CHIP"))
        return atoi(getenv("MOCK_NEW_CHIP"));
    /* CUPTI 13.2 and later take a field to be there, whatever `structSize` says. */
    static const char zeros[64];
    if (memcmp(p + 1, zeros, sizeof zeros))
        abort();
    memset(p + 1, -1, sizeof zeros);
    p->pHostObject = calloc(1, 1);
    return OK;
}

HOST(Deinitialize) {
    free(p->pHostObject);
    return OK;
}

/* The host object, and the image made from it, are one byte: the number of passes. */
HOST(ConfigAddMetrics) {
    for (int pass = 0; pass < PASSES; pass++)
        *(uint8_t *)p->pHostObject += has_pass(p->ppMetricNames, p->numMetrics, pass);
    return OK;
}

HOST(GetConfigImageSize) {
    p->configImageSize = 1;
    return OK;
}

HOST(GetConfigImage) {
    *p->pConfigImage = *(uint8_t *)p->pHostObject;
    return OK;
}

HOST(GetNumOfPasses) {
    p->numOfPasses = *p->pConfigImage;
    return OK;
}

HOST(EvaluateToGpuValues) {
    think();
    const struct image *image = (const void *)p->pCounterDataImage;
    memcpy(p->pMetricValues, image->values[p->rangeIndex], p->numMetrics * sizeof(double));
    return OK;
}

/* One client for each card. */
static CUptiResult enable(int card, Profiler **profiler) {
    if (getenv("MOCK_ERROR"))
        return atoi(getenv("MOCK_ERROR"));
    int lock = open(mock_file("counters-%d", card, 0), O_CREAT | O_RDWR | O_CLOEXEC, 0600);
    if (flock(lock, LOCK_EX | LOCK_NB)) {
        close(lock);
        return CUPTI_ERROR_HARDWARE_BUSY;
    }
    *profiler = calloc(1, sizeof **profiler);
    (*profiler)->lock = lock;
    return OK;
}

static CUptiResult disable(Profiler *profiler) {
    flock(profiler->lock, LOCK_UN);
    close(profiler->lock);
    free(profiler->hardware);
    free(profiler);
    return OK;
}

static size_t image_size(const Profiler *profiler) {
    return sizeof(struct image) + profiler->capacity * sizeof(double[MAX_METRICS]);
}

RANGE(Enable) {
    CUptiResult result = mock_drain(p->ctx) ? enable(p->ctx->card, &p->ctx->profiler) : 999;
    if (result == OK)
        (p->pRangeProfilerObject = p->ctx->profiler)->context = p->ctx;
    return result;
}

RANGE(Disable) {
    p->pRangeProfilerObject->context->profiler = NULL;
    return disable(p->pRangeProfilerObject);
}

RANGE(GetCounterDataSize) {
    Profiler *profiler = p->pRangeProfilerObject;
    profiler->metrics = p->pMetricNames;
    profiler->metric_count = p->numMetrics;
    profiler->capacity = p->maxNumOfRanges;
    profiler->pass = PASSES - 1;
    next_pass(profiler);
    profiler->hardware = calloc(1, p->counterDataSize = image_size(profiler));
    return OK;
}

FUNCTION(RangeProfilerCounterDataImageInitialize, RangeProfiler_CounterDataImage_Initialize) {
    memset(p->pCounterData, 0, p->counterDataSize);
    return OK;
}

RANGE(SetConfig) {
    p->pRangeProfilerObject->replay = p->replayMode == CUPTI_KernelReplay;
    p->pRangeProfilerObject->decoded = (void *)p->pCounterDataImage;
    return OK;
}

static CUptiResult change(Profiler *profiler, bool *state, bool wanted) {
    if (*state == wanted)
        abort();
    *state = wanted;
    return mock_drain(profiler->context) ? OK : CUPTI_ERROR_UNKNOWN;
}

RANGE(Start) {
    Profiler *profiler = p->pRangeProfilerObject;
    if (profiler->replay && profiler->context->communicating)
        abort();
    return change(profiler, &profiler->started, true);
}

RANGE(Stop) {
    next_pass(p->pRangeProfilerObject);
    return change(p->pRangeProfilerObject, &p->pRangeProfilerObject->started, false);
}

RANGE(PushRange) {
    Profiler *profiler = p->pRangeProfilerObject;
    if (!profiler->started || profiler->hardware->count == profiler->capacity)
        abort();
    profiler->context->patching = profiler->pass == PATCHED;
    return change(profiler, &profiler->pushed, true);
}

RANGE(PopRange) {
    CUptiResult result = change(p->pRangeProfilerObject, &p->pRangeProfilerObject->pushed, false);
    Profiler *profiler = p->pRangeProfilerObject;
    for (size_t i = 0; i < profiler->metric_count; i++)
        if (pass_of(profiler->metrics[i]) != profiler->pass)
            profiler->hardware->values[profiler->hardware->count][i] = NAN;
    profiler->hardware->count++;
    profiler->context->patching = false;
    return result;
}

RANGE(DecodeData) {
    Profiler *profiler = p->pRangeProfilerObject;
    memcpy(profiler->decoded, profiler->hardware, image_size(profiler));
    memset(profiler->hardware, 0, image_size(profiler));
    return OK;
}

RANGE(GetCounterDataInfo) {
    p->numTotalRanges = ((const struct image *)p->pCounterDataImage)->count;
    return OK;
}

static long milliseconds(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000 + time.tv_nsec / 1000000;
}

#define SAMPLER ((Profiler *)p->pPmSamplingObject)

SAMPLING(Enable) {
    return enable(mock_card(p->deviceIndex), (Profiler **)&p->pPmSamplingObject);
}

SAMPLING(Disable) {
    return disable(SAMPLER);
}

SAMPLING(SetConfig) {
    return OK;
}

SAMPLING(GetCounterDataSize) {
    SAMPLER->metrics = p->pMetricNames;
    SAMPLER->metric_count = p->numMetrics;
    SAMPLER->capacity = p->maxSamples;
    p->counterDataSize = image_size(SAMPLER);
    return OK;
}

FUNCTION(PmSamplingCounterDataImageInitialize, PmSampling_CounterDataImage_Initialize) {
    memset(p->pCounterData, 0, p->counterDataSize);
    return OK;
}

SAMPLING(Start) {
    SAMPLER->sampled_until = milliseconds();
    return OK;
}

SAMPLING(Stop) {
    return OK;
}

SAMPLING(DecodeData) {
    struct image *image = (void *)p->pCounterDataImage;
    while (SAMPLER->sampled_until + SAMPLE_MILLISECONDS <= milliseconds() &&
           image->count < SAMPLER->capacity) {
        SAMPLER->sampled_until += SAMPLE_MILLISECONDS;
        add(SAMPLER, image->values[image->count++], getenv("MOCK_SAMPLE") ?: "", 1);
    }
    return OK;
}

SAMPLING(GetCounterDataInfo) {
    p->numCompletedSamples = ((const struct image *)p->pCounterDataImage)->count;
    return OK;
}

#endif
