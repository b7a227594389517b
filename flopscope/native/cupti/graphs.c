#include "graphs.h"

#include "claims.h"
#include "launches.h"
#include "session.h"

#include <stdlib.h>
#include <string.h>

#define WORKS(call) (driver.call == CUDA_SUCCESS)

/* A graph that is updated all the time is copied for at most one part in this many of the run. */
enum { COPYING_SHARE = 100 };
/* Of the time before a copy, this much can pay for it, so a few updates in a row are all copied. */
#define COPYING_CREDIT SECOND

struct step {
    CUgraphNode node;
    CUgraphNodeType type;
};

struct graph {
    /* Null if the graph must stay whole, and while the copy is `stale`. */
    CUgraph copy;
    bool stale;
    int64_t next_copy_at;
    /* Whether the copy is of the graph whose nodes name the executable's. */
    bool is_original;
    /* Its nodes in an order that they may run in, and the kernels among them. */
    bool listed;
    struct step *steps;
    struct launch *kernels;
    size_t step_count, kernel_count;
    CUgraphExec empty;
    /* A launch must follow the one before it, on whatever stream. */
    CUevent last_issued;
    bool follows_issue;
};

static struct lookup graphs;
/* Once a graph can be launched from the card, any kernel may do so, which fails outside a graph. */
static atomic_bool kernels_launch_graphs;

/* CUDA forbids using one graph from two threads at once, so only the table needs the lock. */
static struct graph *graph_of(CUgraphExec executable, bool add) {
    uint64_t key = mix(0, (uintptr_t)executable);
    lock();
    struct graph *graph = lookup_find(&graphs, key);
    if (!graph && add)
        graph = lookup_add(&graphs, key, sizeof *graph);
    unlock();
    return graph;
}

static void drop_copy(struct graph *graph) {
    if (graph->copy)
        driver.cuGraphDestroy(graph->copy);
    graph->copy = NULL;
    graph->listed = graph->stale = false;
}

static void take_copy(struct graph *graph, CUgraph original) {
    int64_t began = now();
    drop_copy(graph);
    /* It fails for graphs that allocate memory or have conditions. */
    if (!WORKS(cuGraphClone(&graph->copy, original)))
        graph->copy = NULL;
    graph->next_copy_at =
        MAX(graph->next_copy_at, began - COPYING_CREDIT) + COPYING_SHARE * (now() - began);
}

void graph_instantiated(CUgraphExec executable, CUgraph original) {
    bool wanted = driver.has_graph_functions && plan.mode != FAST_MODE;
    struct graph *graph = graph_of(executable, wanted);
    if (!graph)
        return;
    /* The handles of an earlier graph at this address went with their context. */
    free(graph->steps);
    free(graph->kernels);
    *graph = (struct graph){.is_original = true};
    cuuint64_t flags;
    if (!wanted || !WORKS(cuGraphExecGetFlags(executable, &flags)))
        return;
    if (flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH)
        kernels_launch_graphs = true;
    else
        take_copy(graph, original);
}

void graph_updated(CUgraphExec executable, CUgraph original) {
    struct graph *graph = graph_of(executable, false);
    if (!graph || !(graph->copy || graph->stale))
        return;
    graph->is_original = false;
    if (plan.mode == EXACT_MODE || now() >= graph->next_copy_at) {
        take_copy(graph, original);
    } else {
        drop_copy(graph);
        graph->stale = true;
    }
}

void graph_altered(CUgraphExec executable) {
    struct graph *graph = graph_of(executable, false);
    if (graph)
        drop_copy(graph);
}

static _Thread_local struct graph doomed;

void graph_destroying(CUgraphExec executable) {
    struct graph *graph = graph_of(executable, false);
    doomed = graph ? *graph : (struct graph){0};
    if (graph)
        *graph = (struct graph){0};
}

void graph_destroyed(void) {
    struct graph *graph = &doomed;
    drop_copy(graph);
    if (graph->empty)
        driver.cuGraphExecDestroy(graph->empty);
    if (graph->last_issued)
        driver.cuEventDestroy(graph->last_issued);
    free(graph->steps);
    free(graph->kernels);
    *graph = (struct graph){0};
}

/* Listing the nodes. */

static bool has_attribute(CUgraphNode node, CUlaunchAttribute *attribute) {
    static const CUlaunchAttributeValue unset;
    attribute->value = unset;
    return WORKS(cuGraphKernelNodeGetAttribute(node, attribute->id, &attribute->value)) &&
           memcmp(&attribute->value, &unset, sizeof unset);
}

/* Leaves `launch->context` null where the node does not name one. */
static bool describe_kernel(CUgraphNode node, struct launch *launch) {
    CUDA_KERNEL_NODE_PARAMS params;
    CUlaunchAttribute updatable = {.id = CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE};
    if (!WORKS(cuGraphKernelNodeGetParams(node, &params)) || has_attribute(node, &updatable))
        return false;
    *launch = (struct launch){
        .context = params.ctx,
        .function = params.func ?: (CUfunction)params.kern,
        .shape = shape_of((unsigned[]){params.gridDimX, params.gridDimY, params.gridDimZ},
                          (unsigned[]){params.blockDimX, params.blockDimY, params.blockDimZ}),
        .cooperative =
            has_attribute(node, &(CUlaunchAttribute){.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE}),
    };
    return WORKS(cuFuncGetName(&launch->name, launch->function)) ||
           WORKS(cuKernelGetName(&launch->name, (CUkernel)launch->function));
}

void graph_kernel_changed(CUgraphExec executable, CUgraphNode node,
                          const CUDA_KERNEL_NODE_PARAMS *params) {
    struct graph *graph = graph_of(executable, false);
    if (!graph)
        return;
    CUgraphNode twin;
    bool follows = graph->copy && graph->is_original &&
                   WORKS(cuGraphNodeFindInClone(&twin, node, graph->copy)) &&
                   WORKS(cuGraphKernelNodeSetParams(twin, params));
    for (size_t i = 0, kernel = 0; follows && graph->listed && i < graph->step_count; i++) {
        if (graph->steps[i].node == twin) {
            struct launch before = graph->kernels[kernel];
            follows = describe_kernel(twin, &graph->kernels[kernel]);
            graph->kernels[kernel].context = before.context;
            /* Another kernel may be one that waits. */
            graph->listed = graph->kernels[kernel].function == before.function;
        }
        kernel += graph->steps[i].type == CU_GRAPH_NODE_TYPE_KERNEL;
    }
    if (!follows)
        drop_copy(graph);
}

static int by_address(const void *first, const void *second) {
    uintptr_t a = *(const uintptr_t *)first, b = *(const uintptr_t *)second;
    return (a > b) - (a < b);
}

struct edge {
    CUgraphNode from, to;
};

struct vertex {
    CUgraphNode node;
    size_t waits_for, first_edge, edge_count;
};

/* Orders `nodes` so that each follows those that it depends on. Sets `is_chain` if no two could
 * have run at once. */
static bool sort_nodes(CUgraph copy, CUgraphNode *nodes, size_t count, bool *is_chain) {
    size_t edge_count = 0, sorted = 0;
    bool worked = WORKS(cuGraphGetEdges(copy, NULL, NULL, NULL, &edge_count));
    CUgraphNode *ends = calloc(2 * edge_count + 1, sizeof *ends);
    CUgraphEdgeData *data = calloc(edge_count + 1, sizeof *data);
    struct edge *edges = calloc(edge_count + 1, sizeof *edges);
    struct vertex *vertices = calloc(count + 1, sizeof *vertices);
    worked =
        worked && ends && data && edges && vertices &&
        (!edge_count || WORKS(cuGraphGetEdges(copy, ends, ends + edge_count, data, &edge_count)));
#define VERTEX(of) ((struct vertex *)bsearch(&(of), vertices, count, sizeof *vertices, by_address))
    if (worked) {
        for (size_t i = 0; i < count; i++)
            vertices[i].node = nodes[i];
        for (size_t i = 0; i < edge_count; i++)
            edges[i] = (struct edge){ends[i], ends[edge_count + i]};
        qsort(vertices, count, sizeof *vertices, by_address);
        qsort(edges, edge_count, sizeof *edges, by_address);
        for (size_t i = edge_count; i-- > 0;) {
            VERTEX(edges[i].to)->waits_for++;
            VERTEX(edges[i].from)->first_edge = i;
            VERTEX(edges[i].from)->edge_count++;
        }
        for (size_t i = 0; i < count; i++)
            if (!vertices[i].waits_for)
                nodes[sorted++] = vertices[i].node;
        *is_chain = true;
        for (size_t done = 0; done < sorted; done++) {
            *is_chain &= sorted == done + 1;
            const struct vertex *vertex = VERTEX(nodes[done]);
            for (size_t i = vertex->first_edge; i < vertex->first_edge + vertex->edge_count; i++)
                if (!--VERTEX(edges[i].to)->waits_for)
                    nodes[sorted++] = edges[i].to;
        }
    }
#undef VERTEX
    free(ends);
    free(data);
    free(edges);
    free(vertices);
    return worked && sorted == count;
}

static bool add_step(struct graph *graph, CUgraphNode node, CUcontext context) {
    struct step *step = &graph->steps[graph->step_count++];
    step->node = node;
    if (!WORKS(cuGraphNodeGetType(node, &step->type)))
        return false;
    if (step->type != CU_GRAPH_NODE_TYPE_KERNEL)
        return step->type == CU_GRAPH_NODE_TYPE_MEMCPY || step->type == CU_GRAPH_NODE_TYPE_MEMSET ||
               step->type == CU_GRAPH_NODE_TYPE_HOST || step->type == CU_GRAPH_NODE_TYPE_EMPTY ||
               step->type == CU_GRAPH_NODE_TYPE_EVENT_RECORD;
    struct launch *kernel = &graph->kernels[graph->kernel_count++];
    if (!describe_kernel(node, kernel) || (kernel->context && kernel->context != context))
        return false;
    kernel->context = context;
    return true;
}

static bool has_waiting_node(const struct graph *graph) {
    for (size_t i = 0; i < graph->step_count; i++)
        if (graph->steps[i].type == CU_GRAPH_NODE_TYPE_HOST)
            return true;
    unsigned kinds = 0;
    lock();
    for (size_t i = 0; i < graph->kernel_count; i++) {
        const struct kernel *kernel = kernel_named(graph->kernels[i].name);
        kinds |= kernel ? kernel->kinds : MAY_WAIT;
    }
    unlock();
    return kinds & (MAY_WAIT | COMMUNICATES);
}

static bool is_pageable(CUmemorytype type, const void *host, CUdeviceptr unified) {
    CUdeviceptr address = type == CU_MEMORYTYPE_HOST ? (uintptr_t)host : unified;
    CUmemorytype known;
    return (type == CU_MEMORYTYPE_HOST || type == CU_MEMORYTYPE_UNIFIED) &&
           !WORKS(cuPointerGetAttribute(&known, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address));
}

static bool has_pageable_copy(const struct graph *graph) {
    CUDA_MEMCPY3D copy;
    for (size_t i = 0; i < graph->step_count; i++)
        if (graph->steps[i].type == CU_GRAPH_NODE_TYPE_MEMCPY &&
            (!WORKS(cuGraphMemcpyNodeGetParams(graph->steps[i].node, &copy)) ||
             is_pageable(copy.srcMemoryType, copy.srcHost, copy.srcDevice) ||
             is_pageable(copy.dstMemoryType, copy.dstHost, copy.dstDevice)))
            return true;
    return false;
}

static bool list_steps(struct graph *graph, CUcontext context) {
    size_t count = 0;
    bool worked = WORKS(cuGraphGetNodes(graph->copy, NULL, &count)), is_chain = false;
    free(graph->steps);
    free(graph->kernels);
    graph->step_count = graph->kernel_count = 0;
    graph->steps = calloc(count + 1, sizeof *graph->steps);
    graph->kernels = calloc(count + 1, sizeof *graph->kernels);
    CUgraphNode *nodes = calloc(count + 1, sizeof *nodes);
    worked = worked && graph->steps && graph->kernels && nodes &&
             (!count || WORKS(cuGraphGetNodes(graph->copy, nodes, &count))) &&
             sort_nodes(graph->copy, nodes, count, &is_chain);
    for (size_t i = 0; worked && i < count; i++)
        worked = add_step(graph, nodes[i], context);
    free(nodes);
    /* A node that waits for another branch would hang if the branches ran in turn. Outside a graph,
     * a pageable copy reads its source before a host node has written it, or blocks the thread that
     * a kernel is waiting for. */
    return worked && (!has_waiting_node(graph) || (is_chain && !has_pageable_copy(graph)));
}

/* Issuing them. */

static bool issue_kernel(CUgraphNode node, struct launch launch) {
    /* Those that change what a kernel does, and not only how fast. */
    static const CUlaunchAttributeID ids[] = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                              CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                              CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION};
    CUDA_KERNEL_NODE_PARAMS params;
    if (!WORKS(cuGraphKernelNodeGetParams(node, &params)))
        return false;
    CUlaunchAttribute attributes[COUNT(ids)];
    CUlaunchConfig config = {params.gridDimX,
                             params.gridDimY,
                             params.gridDimZ,
                             params.blockDimX,
                             params.blockDimY,
                             params.blockDimZ,
                             params.sharedMemBytes,
                             launch.stream,
                             attributes,
                             0};
    for (size_t i = 0; i < COUNT(ids); i++) {
        attributes[config.numAttrs] = (CUlaunchAttribute){.id = ids[i]};
        config.numAttrs += has_attribute(node, &attributes[config.numAttrs]);
    }
    struct call call = session_begin_launch(&launch);
    bool launched = WORKS(cuLaunchKernelEx(&config, launch.function, params.kernelParams,
                                           params.kernelParams ? NULL : params.extra));
    if (call.session)
        session_end_launch(call, launched);
    return launched;
}

static bool issue_fill(CUgraphNode node, CUstream stream) {
    CUDA_MEMSET_NODE_PARAMS fill;
    if (!WORKS(cuGraphMemsetNodeGetParams(node, &fill)))
        return false;
    size_t pitch = fill.height > 1 ? fill.pitch : fill.width * fill.elementSize;
#define FILL(function) WORKS(function(fill.dst, pitch, fill.value, fill.width, fill.height, stream))
    return fill.elementSize == 1   ? FILL(cuMemsetD2D8Async)
           : fill.elementSize == 2 ? FILL(cuMemsetD2D16Async)
                                   : FILL(cuMemsetD2D32Async);
#undef FILL
}

static bool issue_other(struct step step, CUstream stream) {
    CUDA_MEMCPY3D copy;
    CUDA_HOST_NODE_PARAMS host;
    CUevent event;
    switch (step.type) {
    case CU_GRAPH_NODE_TYPE_MEMCPY:
        return WORKS(cuGraphMemcpyNodeGetParams(step.node, &copy)) &&
               WORKS(cuMemcpy3DAsync(&copy, stream));
    case CU_GRAPH_NODE_TYPE_MEMSET:
        return issue_fill(step.node, stream);
    case CU_GRAPH_NODE_TYPE_HOST:
        return WORKS(cuGraphHostNodeGetParams(step.node, &host)) &&
               WORKS(cuLaunchHostFunc(stream, host.fn, host.userData));
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
        return WORKS(cuGraphEventRecordNodeGetEvent(step.node, &event)) &&
               WORKS(cuEventRecord(event, stream));
    default:
        return true;
    }
}

/* Gives the graph that the program's call must launch to finish the work. */
static CUgraphExec issue_steps(struct graph *graph, const struct launch *launch) {
    size_t done = 0;
    for (const struct launch *kernel = graph->kernels; done < graph->step_count; done++) {
        struct step step = graph->steps[done];
        struct launch each = step.type == CU_GRAPH_NODE_TYPE_KERNEL ? *kernel++ : *launch;
        each.stream = launch->stream;
        each.id = launch->id;
        if (!(each.name ? issue_kernel(step.node, each) : issue_other(step, each.stream)))
            break;
    }
    if (done == graph->step_count) {
        graph->follows_issue = WORKS(cuEventRecord(graph->last_issued, launch->stream));
        return graph->empty;
    }
    /* The driver refused a node outside its graph, so the rest run as one. If even that cannot be
     * made, the null handle fails the program's call, rather than let work go missing unseen. */
    sessions_begin_graph_call();
    for (size_t i = 0; i < done; i++)
        driver.cuGraphDestroyNode(graph->steps[i].node);
    driver.cuGraphExecDestroy(graph->empty);
    if (!WORKS(cuGraphInstantiate(&graph->empty, graph->copy, 0)))
        graph->empty = NULL;
    drop_copy(graph);
    sessions_end_graph_call();
    return graph->empty;
}

/* CUPTI does not promise that the driver takes its arguments from where a callback sees them. If it
 * did not, the graph would run twice. So that is tried first, on a graph that only sets a flag. */

static _Thread_local CUgraphExec probe_replacement;

bool graph_is_probe(CUgraphExec *executable) {
    if (probe_replacement)
        *executable = probe_replacement;
    return probe_replacement;
}

static void set_flag(void *flag) {
    *(atomic_bool *)flag = true;
}

static atomic_bool can_replace;

static void probe(void *empty) {
    static atomic_bool ran;
    CUgraph graph = NULL;
    CUgraphExec executable = NULL;
    CUgraphNode node;
    CUstream stream = NULL;
    bool worked = WORKS(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING)) &&
                  WORKS(cuGraphCreate(&graph, 0)) &&
                  WORKS(cuGraphAddHostNode(&node, graph, NULL, 0,
                                           &(CUDA_HOST_NODE_PARAMS){set_flag, &ran})) &&
                  WORKS(cuGraphInstantiate(&executable, graph, 0));
    probe_replacement = empty;
    can_replace = worked && WORKS(cuGraphLaunch(executable, stream)) &&
                  WORKS(cuGraphLaunch_ptsz(executable, stream)) &&
                  WORKS(cuStreamSynchronize(stream)) && !ran;
    probe_replacement = NULL;
    if (executable)
        driver.cuGraphExecDestroy(executable);
    if (graph)
        driver.cuGraphDestroy(graph);
    if (stream)
        driver.cuStreamDestroy(stream);
}

static bool prepare(struct graph *graph, CUcontext context) {
    static pthread_mutex_t probing = PTHREAD_MUTEX_INITIALIZER;
    static bool probed;
    CUgraph nothing;
    if (!graph->empty && WORKS(cuGraphCreate(&nothing, 0))) {
        if (!WORKS(cuGraphInstantiate(&graph->empty, nothing, 0)))
            graph->empty = NULL;
        driver.cuGraphDestroy(nothing);
    }
    if (!graph->empty ||
        !(graph->last_issued || WORKS(cuEventCreate(&graph->last_issued, CU_EVENT_DISABLE_TIMING))))
        return false;
    pthread_mutex_lock(&probing);
    if (!probed)
        run_aside(context, probe, graph->empty);
    probed = true;
    pthread_mutex_unlock(&probing);
    return can_replace;
}

struct call graph_begin_launch(struct launch launch, CUgraphExec *executable) {
    struct graph *graph = plan.mode == FAST_MODE ? NULL : graph_of(*executable, false);
    if (graph && kernels_launch_graphs)
        drop_copy(graph);
    if (graph && graph->copy && !graph->listed &&
        !(graph->listed = list_steps(graph, launch.context)))
        drop_copy(graph);
    if (graph && (graph->copy || graph->stale) &&
        session_wants_each(&launch, graph->kernels, graph->kernel_count, graph->stale)) {
        if (prepare(graph, launch.context)) {
            *executable = issue_steps(graph, &launch);
            if (graph->copy)
                return (struct call){0};
        }
        drop_copy(graph);
    }
    if (graph && graph->follows_issue && !stream_is_captured(launch.stream)) {
        driver.cuStreamWaitEvent(launch.stream, graph->last_issued, 0);
        graph->follows_issue = false;
    }
    launch.opaque = !graph || !(graph->copy || graph->stale);
    return session_begin_launch(&launch);
}

void graphs_reset(void) {
    graphs = (struct lookup){0};
}
