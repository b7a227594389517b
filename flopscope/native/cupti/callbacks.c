#include "callbacks.h"

#include "cpu_counter.h"
#include "gate.h"
#include "session.h"

#include <cupti_driver_cbid.h>
#include <stdatomic.h>

enum action { IGNORE, KERNEL, CONFIGURED_KERNEL, SHARED_KERNEL, GRAPH, BEGIN_CAPTURE, END_CAPTURE };

/* The leading arguments of those calls, as CUPTI lays them out. Its own header for them is C++. */
struct kernel_arguments {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
};
struct graph_arguments {
    CUgraphExec graph;
    CUstream stream;
};

struct entry_point {
    enum action action;
    /* Whether stream 0 is the thread's own stream. */
    bool per_thread;
};

#define ONE(name, action) [CUPTI_DRIVER_TRACE_CBID_##name] = {action, false}
#define BOTH(name, action)                                                                         \
    [CUPTI_DRIVER_TRACE_CBID_##name] = {action, false},                                            \
    [CUPTI_DRIVER_TRACE_CBID_##name##_ptsz] = {action, true}

static const struct entry_point entry_points[] = {
    BOTH(cuLaunchKernel, KERNEL),
    BOTH(cuLaunchCooperativeKernel, KERNEL),
    BOTH(cuLaunchKernelEx, CONFIGURED_KERNEL),
    ONE(cuLaunchCooperativeKernelMultiDevice, SHARED_KERNEL),
    BOTH(cuGraphLaunch, GRAPH),
    BOTH(cuStreamBeginCapture, BEGIN_CAPTURE),
    BOTH(cuStreamBeginCapture_v2, BEGIN_CAPTURE),
    BOTH(cuStreamBeginCaptureToGraph, BEGIN_CAPTURE),
    BOTH(cuStreamEndCapture, END_CAPTURE),
};

/* Kernels that wait for another device: NCCL's, NVSHMEM's and vLLM's. Replay would hang them. */
static const char *const communicators[] = {"nccl", "nvshmem", "cross_device_reduce"};

static _Atomic(CUpti_SubscriberHandle) subscriber;

/* The call that this thread is in. Calls that the driver makes inside it are ignored. */
static _Thread_local struct {
    bool active;
    uint32_t id;
    struct call call;
    bool ends_capture;
} current;

static CUstream stream_of(struct entry_point entry, const void *arguments) {
    CUstream stream = NULL;
    const CUlaunchConfig *config;
    if (entry.action == KERNEL)
        stream = ((const struct kernel_arguments *)arguments)->stream;
    else if (entry.action == CONFIGURED_KERNEL && (config = *(CUlaunchConfig *const *)arguments))
        stream = config->hStream;
    else if (entry.action == GRAPH)
        stream = ((const struct graph_arguments *)arguments)->stream;
    else if (entry.action == END_CAPTURE)
        stream = *(const CUstream *)arguments;
    return !stream && entry.per_thread ? CU_STREAM_PER_THREAD : stream;
}

static bool communicates(enum action action, const char *kernel) {
    for (size_t i = 0; i < COUNT(communicators); i++)
        if (strcasestr(kernel, communicators[i]))
            return true;
    return action == SHARED_KERNEL;
}

static void on_entry(struct entry_point entry, const CUpti_CallbackData *data) {
    /* Not at cuInit, which MPI libraries call in programs that never launch a kernel. */
    static atomic_bool launched;
    if (!launched && !atomic_exchange(&launched, true))
        yield_cpu();
    CUstream stream = stream_of(entry, data->functionParams);
    if (entry.action == BEGIN_CAPTURE) {
        session_begin_capture(data->context);
    } else if (entry.action == END_CAPTURE) {
        current.ends_capture = stream_is_captured(stream);
    } else if (entry.action == GRAPH) {
        current.call = session_begin_launch(data->context, stream, NULL);
    } else {
        const char *kernel = data->symbolName ? data->symbolName : "(unnamed)";
        if (plan.exact && communicates(entry.action, kernel) && !stream_is_captured(stream))
            current.call = session_skip_launch(data->context, PROBLEM("communicates"));
        else
            current.call = session_begin_launch(data->context, stream, kernel);
    }
}

static void on_return(struct entry_point entry, const CUpti_CallbackData *data) {
    bool worked = *(CUresult *)data->functionReturnValue == CUDA_SUCCESS;
    if (current.call.session)
        session_end_launch(current.call, worked);
    /* Ending a capture that has been invalidated fails, and ends it all the same. */
    bool ended = entry.action == END_CAPTURE && current.ends_capture &&
                 !stream_is_captured(stream_of(entry, data->functionParams));
    if (ended || (entry.action == BEGIN_CAPTURE && !worked))
        session_end_capture(data->context);
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *details) {
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        if (!has_claim())
            session_destroy(((const CUpti_ResourceData *)details)->context);
        return;
    }
    const CUpti_CallbackData *data = details;
    if (data->callbackSite == CUPTI_API_ENTER && !current.active && !has_claim()) {
        current = (__typeof__(current)){.active = true, .id = data->correlationId};
        on_entry(entry_points[id], data);
    } else if (data->callbackSite == CUPTI_API_EXIT && current.active &&
               current.id == data->correlationId) {
        on_return(entry_points[id], data);
        current.active = false;
    }
}

struct problem subscribe(void) {
    CUpti_SubscriberHandle handle;
    TRY(CALL(cuptiSubscribe, &handle, on_callback, NULL));
    subscriber = handle;
    for (CUpti_CallbackId id = 0; id < COUNT(entry_points); id++)
        if (entry_points[id].action != IGNORE)
            TRY(CALL(cuptiEnableCallback, 1, handle, CUPTI_CB_DOMAIN_DRIVER_API, id));
    return CALL(cuptiEnableCallback, 1, handle, CUPTI_CB_DOMAIN_RESOURCE,
                CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING);
}

void unsubscribe(void) {
    CUpti_SubscriberHandle handle = atomic_exchange(&subscriber, NULL);
    if (handle)
        cupti.cuptiUnsubscribe(handle);
}

bool is_subscribed(void) {
    return subscriber;
}
