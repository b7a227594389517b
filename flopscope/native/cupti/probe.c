/* For `flopscope doctor`: tries each card's counters as a run would, and notes what happens. */
#include "ledger.h"
#include "range.h"

static struct problem try_card(struct card *card) {
    CUcontext context;
    CUresult result = driver.cuDevicePrimaryCtxRetain(&context, card->device);
    if (result != CUDA_SUCCESS)
        return (struct problem){"cuDevicePrimaryCtxRetain", (int)result};
    driver.cuCtxPushCurrent(context);
    struct range_profiler profiler;
    struct problem problem = range_open(&profiler, context, card, FAST, 1);
    if (!problem.what)
        problem = range_start(&profiler);
    range_close(&profiler);
    driver.cuCtxPopCurrent(&context);
    driver.cuDevicePrimaryCtxRelease(card->device);
    return problem;
}

EXPORT void flopscope_gpu_probe(void) {
    int count = 0;
    if (!(ledger.problem = start_cuda()).what)
        driver.cuDeviceGetCount(&count);
    struct card *card;
    for (CUdevice device = 0; device < count && (card = card_use(device)); device++) {
        struct problem problem = load_cupti();
        if (!problem.what)
            problem = try_card(card);
        if (problem.what)
            card_note(card, problem);
        else
            card_counted(card);
    }
}
