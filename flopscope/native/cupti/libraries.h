/* The CUDA driver and CUPTI, found at run time so that the bridge loads without either. */
#ifndef FLOPSCOPE_CUPTI_LIBRARIES_H
#define FLOPSCOPE_CUPTI_LIBRARIES_H

#include "common.h"

#include <cuda.h>
#include <cupti_activity.h>
#include <cupti_callbacks.h>
#include <cupti_pmsampling.h>
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

/* cuda.h's macros give some of these a suffix, in the fields and in the names looked up alike. */
#define DRIVER_FUNCTIONS(X)                                                                        \
    X(cuCtxGetCurrent)                                                                             \
    X(cuCtxGetDevice)                                                                              \
    X(cuCtxPopCurrent)                                                                             \
    X(cuCtxPushCurrent)                                                                            \
    X(cuCtxSynchronize)                                                                            \
    X(cuDeviceGetAttribute)                                                                        \
    X(cuDeviceGetCount)                                                                            \
    X(cuDeviceGetName)                                                                             \
    X(cuDeviceGetUuid)                                                                             \
    X(cuDevicePrimaryCtxGetState)                                                                  \
    X(cuDevicePrimaryCtxRelease)                                                                   \
    X(cuDevicePrimaryCtxRetain)                                                                    \
    X(cuDriverGetVersion)                                                                          \
    X(cuInit)                                                                                      \
    X(cuStreamIsCapturing)

/* For reading kernels' code and graphs. A driver before 12.4 lacks some, and does without. */
#define GRAPH_FUNCTIONS(X)                                                                         \
    X(cuEventCreate)                                                                               \
    X(cuEventDestroy)                                                                              \
    X(cuEventRecord)                                                                               \
    X(cuFuncGetName)                                                                               \
    X(cuFuncLoad)                                                                                  \
    X(cuGraphAddHostNode)                                                                          \
    X(cuGraphClone)                                                                                \
    X(cuGraphCreate)                                                                               \
    X(cuGraphDestroy)                                                                              \
    X(cuGraphDestroyNode)                                                                          \
    X(cuGraphEventRecordNodeGetEvent)                                                              \
    X(cuGraphExecDestroy)                                                                          \
    X(cuGraphExecGetFlags)                                                                         \
    X(cuGraphGetEdges)                                                                             \
    X(cuGraphGetNodes)                                                                             \
    X(cuGraphHostNodeGetParams)                                                                    \
    X(cuGraphInstantiate)                                                                          \
    X(cuGraphKernelNodeGetAttribute)                                                               \
    X(cuGraphKernelNodeGetParams)                                                                  \
    X(cuGraphKernelNodeSetParams)                                                                  \
    X(cuGraphLaunch)                                                                               \
    X(cuGraphMemcpyNodeGetParams)                                                                  \
    X(cuGraphMemsetNodeGetParams)                                                                  \
    X(cuGraphNodeFindInClone)                                                                      \
    X(cuGraphNodeGetType)                                                                          \
    X(cuKernelGetFunction)                                                                         \
    X(cuKernelGetName)                                                                             \
    X(cuLaunchHostFunc)                                                                            \
    X(cuLaunchKernelEx)                                                                            \
    X(cuMemcpy3DAsync)                                                                             \
    X(cuMemsetD2D16Async)                                                                          \
    X(cuMemsetD2D32Async)                                                                          \
    X(cuMemsetD2D8Async)                                                                           \
    X(cuPointerGetAttribute)                                                                       \
    X(cuStreamCreate)                                                                              \
    X(cuStreamDestroy)                                                                             \
    X(cuStreamSynchronize)                                                                         \
    X(cuStreamWaitEvent)

#define CUPTI_FUNCTIONS(X)                                                                         \
    X(cuptiActivityDisable)                                                                        \
    X(cuptiActivityEnable)                                                                         \
    X(cuptiActivityFlushAll)                                                                       \
    X(cuptiActivityGetNextRecord)                                                                  \
    X(cuptiActivityRegisterCallbacks)                                                              \
    X(cuptiGetCallbackName)                                                                        \
    X(cuptiGetContextId)                                                                           \
    X(cuptiGetTimestamp)                                                                           \
    X(cuptiDeviceGetChipName)                                                                      \
    X(cuptiEnableCallback)                                                                         \
    X(cuptiPmSamplingCounterDataImageInitialize)                                                   \
    X(cuptiPmSamplingDecodeData)                                                                   \
    X(cuptiPmSamplingDisable)                                                                      \
    X(cuptiPmSamplingEnable)                                                                       \
    X(cuptiPmSamplingGetCounterDataInfo)                                                           \
    X(cuptiPmSamplingGetCounterDataSize)                                                           \
    X(cuptiPmSamplingSetConfig)                                                                    \
    X(cuptiPmSamplingStart)                                                                        \
    X(cuptiPmSamplingStop)                                                                         \
    X(cuptiProfilerHostConfigAddMetrics)                                                           \
    X(cuptiProfilerHostDeinitialize)                                                               \
    X(cuptiProfilerHostEvaluateToGpuValues)                                                        \
    X(cuptiProfilerHostGetConfigImage)                                                             \
    X(cuptiProfilerHostGetConfigImageSize)                                                         \
    X(cuptiProfilerHostGetNumOfPasses)                                                             \
    X(cuptiProfilerHostInitialize)                                                                 \
    X(cuptiProfilerInitialize)                                                                     \
    X(cuptiRangeProfilerCounterDataImageInitialize)                                                \
    X(cuptiRangeProfilerDecodeData)                                                                \
    X(cuptiRangeProfilerDisable)                                                                   \
    X(cuptiRangeProfilerEnable)                                                                    \
    X(cuptiRangeProfilerGetCounterDataInfo)                                                        \
    X(cuptiRangeProfilerGetCounterDataSize)                                                        \
    X(cuptiRangeProfilerPopRange)                                                                  \
    X(cuptiRangeProfilerPushRange)                                                                 \
    X(cuptiRangeProfilerSetConfig)                                                                 \
    X(cuptiRangeProfilerStart)                                                                     \
    X(cuptiRangeProfilerStop)                                                                      \
    X(cuptiSubscribe)                                                                              \
    X(cuptiUnsubscribe)

#define FUNCTION_FIELD(name) __typeof__(name) *name;

extern struct driver {
    DRIVER_FUNCTIONS(FUNCTION_FIELD)
    GRAPH_FUNCTIONS(FUNCTION_FIELD)
    __typeof__(cuGraphLaunch) *cuGraphLaunch_ptsz;
    bool loaded;
    bool has_graph_functions;
} driver;

extern struct cupti {
    CUPTI_FUNCTIONS(FUNCTION_FIELD)
    void *handle;
    /* Also set if that library is too old. */
    char *path;
} cupti;

/* Declares a pointer to one of CUPTI's parameter blocks. CUPTI 13.2 and later ignore `structSize`
 * in places, and read and write the fields that they have added. Without the zeros that follow the
 * block, those would be this function's saved registers. */
enum { ROOM_FOR_NEW_FIELDS = 128 };
#define PARAMS(type, name, ...)                                                                    \
    struct {                                                                                       \
        CUpti_##type##_Params block;                                                               \
        char room[ROOM_FOR_NEW_FIELDS];                                                            \
    } padded_##name = {.block = {.structSize = CUpti_##type##_Params_STRUCT_SIZE, __VA_ARGS__}};   \
    CUpti_##type##_Params *name = &padded_##name.block

#define CALL(function, ...) problem_of(#function, cupti.function(__VA_ARGS__))

static inline struct problem problem_of(const char *function, CUptiResult result) {
    return result == CUPTI_SUCCESS ? NO_PROBLEM : (struct problem){function, (int)result};
}

/* `flags` is 0, or RTLD_NOLOAD to take only a driver that the program has loaded. */
bool load_driver(int flags);
/* For flopscope's own process, which has no CUDA program in it. */
struct problem start_cuda(void);
struct problem load_cupti(void);
/* Whether the program has a library whose file name starts so. */
bool is_loaded(const char *prefix);
/* Whether this thread is inside cuBLAS, cuSPARSE or their like. It takes the loader's lock, so with
 * the ledger's held it would deadlock against a library whose constructor calls CUDA. */
bool is_called_by_maths_library(void);
/* Takes 0.15 s the first time, so it waits for the first kernel. */
struct problem start_profiler(void);

#endif
