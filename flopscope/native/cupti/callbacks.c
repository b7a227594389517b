#include "callbacks.h"

#include "claims.h"
#include "cpu_counter.h"
#include "cubin.h"
#include "graphs.h"
#include "launches.h"
#include "session.h"

#include <stdatomic.h>
#include <string.h>

enum action {
    IGNORE,
    KERNEL,
    COOPERATIVE_KERNEL,
    CONFIGURED_KERNEL,
    SHARED_KERNEL,
    GRAPH,
    END_CAPTURE,
    /* Those from here on build or change graphs. */
    BEGIN_CAPTURE,
    INSTANTIATE,
    UPDATE,
    CHANGE_KERNEL,
    ALTER,
    DESTROY,
    BUILD,
};

/* The first that a function's name starts with. By name, so that new functions are not missed. */
static const struct {
    const char *prefix;
    enum action action;
} actions[] = {
    {"cuLaunchKernelEx", CONFIGURED_KERNEL},
    {"cuLaunchKernel", KERNEL},
    {"cuLaunchCooperativeKernelMultiDevice", SHARED_KERNEL},
    {"cuLaunchCooperativeKernel", COOPERATIVE_KERNEL},
    {"cuStreamBeginCapture", BEGIN_CAPTURE},
    {"cuStreamEndCapture", END_CAPTURE},
    {"cuGraphics", IGNORE},
    {"cuGraphLaunch", GRAPH},
    {"cuGraphInstantiate", INSTANTIATE},
    {"cuGraphExecUpdate", UPDATE},
    {"cuGraphExecKernelNodeSetParams_v2", CHANGE_KERNEL},
    {"cuGraphExecDestroy", DESTROY},
    {"cuGraphExec", ALTER},
    {"cuGraphNodeSetEnabled", ALTER},
    {"cuGraph", BUILD},
};

/* The leading arguments of those calls, as CUPTI lays them out. Its own header for them is C++. */
struct kernel_arguments {
    CUfunction function;
    unsigned grid[3], block[3], shared_bytes;
    CUstream stream;
};
struct configured_arguments {
    const CUlaunchConfig *config;
    CUfunction function;
};
struct graph_arguments {
    union {
        CUgraphExec executable, *made;
    };
    union {
        CUstream stream;
        CUgraph graph;
        CUgraphNode node;
    };
    const CUDA_KERNEL_NODE_PARAMS *params;
};

/* CUDA 13.0 has about 800 functions. */
enum { MAX_CALLBACKS = 2048 };

static struct entry_point {
    enum action action;
    /* Whether stream 0 is the thread's own stream. */
    bool per_thread;
} entry_points[MAX_CALLBACKS];

static _Atomic(CUpti_SubscriberHandle) subscriber;

/* The call that this thread is in. Calls that are made inside it are ignored. */
static _Thread_local struct {
    const struct entry_point *entry;
    uint32_t id;
    struct call call;
    bool ends_capture;
} current;

static CUstream stream_meant(const struct entry_point *entry, CUstream stream) {
    return !stream && entry->per_thread ? CU_STREAM_PER_THREAD : stream;
}

static CUstream captured_stream(const struct entry_point *entry, const CUpti_CallbackData *data) {
    return stream_meant(entry, *(const CUstream *)data->functionParams);
}

static struct call begin_launch(const struct entry_point *entry, const CUpti_CallbackData *data) {
    struct launch launch = {.context = data->context, .id = data->correlationId};
    if (entry->action == GRAPH) {
        struct graph_arguments *arguments = (void *)data->functionParams;
        launch.stream = stream_meant(entry, arguments->stream);
        return graph_begin_launch(launch, &arguments->executable);
    }
    const struct kernel_arguments *plain = data->functionParams;
    const struct configured_arguments *configured = data->functionParams;
    if (entry->action == KERNEL || entry->action == COOPERATIVE_KERNEL) {
        launch.cooperative = entry->action == COOPERATIVE_KERNEL;
        launch.function = plain->function;
        launch.stream = plain->stream;
        launch.shape = shape_of(plain->grid, plain->block);
    } else if (entry->action == CONFIGURED_KERNEL && configured->config) {
        const CUlaunchConfig *config = configured->config;
        launch.function = configured->function;
        launch.stream = config->hStream;
        for (unsigned i = 0; config->attrs && i < config->numAttrs; i++)
            launch.cooperative |= config->attrs[i].id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE &&
                                  config->attrs[i].value.cooperative;
        launch.shape =
            shape_of((unsigned[]){config->gridDimX, config->gridDimY, config->gridDimZ},
                     (unsigned[]){config->blockDimX, config->blockDimY, config->blockDimZ});
    }
    launch.stream = stream_meant(entry, launch.stream);
    launch.name = data->symbolName ?: "(unnamed)";
    launch.shared = entry->action == SHARED_KERNEL;
    return session_begin_launch(&launch);
}

static void on_entry(const struct entry_point *entry, const CUpti_CallbackData *data) {
    /* Not at cuInit, which MPI libraries call in programs that never launch a kernel. */
    static atomic_bool launched;
    if (!launched && !atomic_exchange(&launched, true))
        yield_cpu();
    if (entry->action >= BEGIN_CAPTURE)
        sessions_begin_graph_call();
    if (entry->action == BEGIN_CAPTURE)
        session_begin_capture(data->context);
    else if (entry->action == END_CAPTURE)
        current.ends_capture = stream_is_captured(captured_stream(entry, data));
    else if (entry->action == DESTROY)
        graph_destroying(*(const CUgraphExec *)data->functionParams);
    else if (entry->action < END_CAPTURE)
        current.call = begin_launch(entry, data);
}

static void follow_graph(enum action action, const struct graph_arguments *arguments) {
    if (action == INSTANTIATE)
        graph_instantiated(*arguments->made, arguments->graph);
    else if (action == UPDATE)
        graph_updated(arguments->executable, arguments->graph);
    else if (action == CHANGE_KERNEL)
        graph_kernel_changed(arguments->executable, arguments->node, arguments->params);
    else if (action == ALTER)
        graph_altered(arguments->executable);
    else if (action == DESTROY)
        graph_destroyed();
}

static void on_return(const struct entry_point *entry, const CUpti_CallbackData *data) {
    bool worked = *(CUresult *)data->functionReturnValue == CUDA_SUCCESS;
    if (current.call.session)
        session_end_launch(current.call, worked);
    /* Ending a capture that has been invalidated fails, and ends it all the same. */
    bool ended = entry->action == END_CAPTURE && current.ends_capture &&
                 !stream_is_captured(captured_stream(entry, data));
    if (ended || (entry->action == BEGIN_CAPTURE && !worked))
        session_end_capture(data->context);
    if (worked)
        follow_graph(entry->action, data->functionParams);
    if (entry->action >= BEGIN_CAPTURE)
        sessions_end_graph_call();
}

/* Choosing samples takes arithmetic. A counter that yields to CUDA is not there to count it. */
static void muting(void (*handle)(const struct entry_point *, const CUpti_CallbackData *),
                   const struct entry_point *entry, const CUpti_CallbackData *data) {
    const struct flopscope_counter *counter = plan.yield_cpu ? NULL : mute();
    handle(entry, data);
    unmute(counter);
}

static void on_resource(CUpti_CallbackId id, const CUpti_ResourceData *data) {
    if (id == CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING) {
        session_destroy(data->context);
    } else if (plan.mode != FAST_MODE || !plan.folder) {
        const CUpti_ModuleResourceData *module = data->resourceDescriptor;
        cubin_read(module->pCubin, module->cubinSize, note_code);
    }
}

static void on_callback(void *unused, CUpti_CallbackDomain domain, CUpti_CallbackId id,
                        const void *details) {
    (void)unused;
    if (domain == CUPTI_CB_DOMAIN_RESOURCE) {
        if (!has_claim())
            on_resource(id, details);
        return;
    }
    const CUpti_CallbackData *data = details;
    const struct entry_point *entry = &entry_points[id];
    if (data->callbackSite == CUPTI_API_ENTER && !current.entry && !has_claim()) {
        if (entry->action == GRAPH && graph_is_probe((CUgraphExec *)data->functionParams))
            return;
        current = (__typeof__(current)){.entry = entry, .id = data->correlationId};
        muting(on_entry, entry, data);
    } else if (data->callbackSite == CUPTI_API_EXIT && current.entry == entry &&
               current.id == data->correlationId) {
        muting(on_return, entry, data);
        current.entry = NULL;
    }
}

static enum action action_of(const char *name) {
    for (size_t i = 0; i < COUNT(actions) && !strstr(name, "Get"); i++)
        if (!strncmp(name, actions[i].prefix, strlen(actions[i].prefix)))
            return actions[i].action;
    return IGNORE;
}

struct problem subscribe(void) {
    CUpti_SubscriberHandle handle;
    TRY(CALL(cuptiSubscribe, &handle, on_callback, NULL));
    subscriber = handle;
    for (CUpti_CallbackId id = 0; id < MAX_CALLBACKS; id++) {
        const char *name = NULL;
        if (cupti.cuptiGetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) || !name)
            continue;
        entry_points[id] = (struct entry_point){action_of(name), strstr(name, "_ptsz") != NULL};
        if (entry_points[id].action != IGNORE)
            TRY(CALL(cuptiEnableCallback, 1, handle, CUPTI_CB_DOMAIN_DRIVER_API, id));
    }
    TRY(CALL(cuptiEnableCallback, 1, handle, CUPTI_CB_DOMAIN_RESOURCE,
             CUPTI_CBID_RESOURCE_MODULE_LOADED));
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
