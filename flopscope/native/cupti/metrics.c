#include "metrics.h"

#include <stdlib.h>

struct problem image_allocate(struct image *image, size_t size) {
    *image = (struct image){calloc(size, 1), size};
    return image->bytes ? NO_PROBLEM : PROBLEM("no_memory");
}

struct problem metrics_open(struct metrics *metrics, struct card *card, enum set set) {
    TRY(card_identify(card));
    metrics->names = card->names[set];
    if (!metrics->names.count)
        return PROBLEM("unknown_chip");

    /* The image of available counters is left out: it takes 0.56 s, and known chips need none. */
    PARAMS(Profiler_Host_Initialize, host, .pChipName = card->chip,
           .profilerType = set == SAMPLING ? CUPTI_PROFILER_TYPE_PM_SAMPLING
                                           : CUPTI_PROFILER_TYPE_RANGE_PROFILER);
    TRY(CALL(cuptiProfilerHostInitialize, &host));
    metrics->host = host.pHostObject;
    PARAMS(Profiler_Host_ConfigAddMetrics, add, .pHostObject = metrics->host,
           .ppMetricNames = metrics->names.metrics, .numMetrics = metrics->names.count);
    TRY(CALL(cuptiProfilerHostConfigAddMetrics, &add));
    PARAMS(Profiler_Host_GetConfigImageSize, size, .pHostObject = metrics->host);
    TRY(CALL(cuptiProfilerHostGetConfigImageSize, &size));
    TRY(image_allocate(&metrics->config, size.configImageSize));
    PARAMS(Profiler_Host_GetConfigImage, config, .pHostObject = metrics->host,
           .configImageSize = metrics->config.size, .pConfigImage = metrics->config.bytes);
    TRY(CALL(cuptiProfilerHostGetConfigImage, &config));
    PARAMS(Profiler_Host_GetNumOfPasses, passes, .configImageSize = metrics->config.size,
           .pConfigImage = metrics->config.bytes);
    TRY(CALL(cuptiProfilerHostGetNumOfPasses, &passes));
    return set == EXACT || passes.numOfPasses == 1 ? NO_PROBLEM : PROBLEM("several_passes");
}

void metrics_close(struct metrics *metrics) {
    PARAMS(Profiler_Host_Deinitialize, host, .pHostObject = metrics->host);
    if (metrics->host)
        cupti.cuptiProfilerHostDeinitialize(&host);
    free(metrics->config.bytes);
    *metrics = (struct metrics){0};
}

struct problem metrics_read(struct metrics *metrics, struct image data, size_t index,
                            uint64_t *counts) {
    double values[MAX_METRICS];
    PARAMS(Profiler_Host_EvaluateToGpuValues, evaluate, .pHostObject = metrics->host,
           .pCounterDataImage = data.bytes, .counterDataImageSize = data.size, .rangeIndex = index,
           .ppMetricNames = metrics->names.metrics, .numMetrics = metrics->names.count,
           .pMetricValues = values);
    TRY(CALL(cuptiProfilerHostEvaluateToGpuValues, &evaluate));
    for (size_t i = 0; i < metrics->names.count; i++) {
        /* CUPTI gives NaN for a counter that overflowed or was never collected. */
        if (!(values[i] >= 0 && values[i] < 0x1p64))
            return PROBLEM("lost");
        counts[i] = (uint64_t)values[i];
    }
    return NO_PROBLEM;
}
