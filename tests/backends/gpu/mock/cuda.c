#include "mock.h"

#include <dlfcn.h>
#include <elf.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

CUpti_CallbackFunc mock_subscriber;
bool mock_enabled[CUPTI_DRIVER_TRACE_CBID_SIZE];
void (*mock_count)(CUcontext, CUfunction, unsigned, bool);
atomic_long mock_runs, mock_patched_runs, mock_replayed_runs;

static bool initialised;
static struct CUctx_st contexts[CARDS];
static _Thread_local CUcontext stack[8];
static _Thread_local int depth;

int mock_card(int device) {
    const char *visible = getenv("CUDA_VISIBLE_DEVICES") ?: "0,1";
    return 2 * device < (int)strlen(visible) ? visible[2 * device] - '0' : -1;
}

/* CUDA does not work in a child that was forked after it started. */
static void forget(void) {
    initialised = false;
}

CUresult cuInit(unsigned flags) {
    const char *injection = getenv("CUDA_INJECTION64_PATH");
    void *library = injection && !initialised ? dlopen(injection, RTLD_NOW) : NULL;
    int (*initialise)(void) = library ? dlsym(library, "InitializeInjection") : NULL;
    if (initialise)
        initialise();
    if (!initialised)
        pthread_atfork(NULL, NULL, forget);
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version) {
    *version = 13000;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
    for (*count = 0; mock_card(*count) >= 0;)
        ++*count;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int size, CUdevice device) {
    snprintf(name, size, "Mock card %d", mock_card(device));
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid(CUuuid *uuid, CUdevice device) {
    memset(uuid, 0xa0 + mock_card(device), sizeof *uuid);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
    *value = attribute == CU_DEVICE_ATTRIBUTE_CLOCK_RATE ? KILOHERTZ : MULTIPROCESSORS;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    *context = &contexts[device];
    (*context)->card = mock_card(device);
    (*context)->active = true;
    fclose(fopen(mock_file("user-%d-%d", mock_card(device), getpid()), "w"));
    FILE *memory = fopen(mock_file("nvidia-uvm", 0, 0), "w+");
    mmap(NULL, 1, PROT_NONE, MAP_SHARED, fileno(memory), 0);
    fclose(memory);
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    contexts[device].active = false;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxGetState(CUdevice device, unsigned *flags, int *active) {
    *active = contexts[device].active;
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    *context = stack[depth];
    return initialised ? CUDA_SUCCESS : CUDA_ERROR_NOT_INITIALIZED;
}

CUresult cuCtxGetDevice(CUdevice *device) {
    *device = stack[depth] - contexts;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    if (!initialised)
        abort();
    stack[++depth] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    *context = stack[depth--];
    return CUDA_SUCCESS;
}

static int64_t mock_now(void) {
    struct timespec time;
    clock_gettime(CLOCK_REALTIME, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

bool mock_drain(CUcontext context) {
    context->capture_broken |= context->capturing;
    for (int64_t left; (left = context->busy_until - mock_now()) > 0;)
        usleep(left / 1000 + 1);
    while (context->stuck)
        usleep(1000);
    return !context->capturing;
}

CUresult cuCtxSynchronize(void) {
    return mock_drain(stack[depth]) ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
}

void mock_announce(CUpti_CallbackId id, CUpti_CallbackData *data, CUpti_ApiCallbackSite site) {
    static atomic_uint calls;
    static CUresult success;
    if (site == CUPTI_API_ENTER)
        data->correlationId = ++calls;
    data->callbackSite = site;
    data->context = stack[depth];
    data->functionReturnValue = &success;
    CUpti_CallbackFunc subscriber = mock_subscriber;
    if (subscriber && mock_enabled[id])
        subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, data);
}

double mock_value(const char *work, const char *key, double otherwise) {
    const char *entry = strstr(work, key);
    return entry ? strtod(strchr(entry, '=') + 1, NULL) : otherwise;
}

/* Shows CUPTI a module whose one kernel has an instruction for each kind of work that it does. */
void mock_load(CUfunction kernel) {
    static const struct {
        const char *sign;
        uint64_t code[2];
    } instructions[] = {
        {"op_d", {0x229}},
        {"op_f", {0x221}},
        {"pipe_f", {0x221}},
        {"hgmma_src", {0x9f0}},
        {"src_fp8", {0x9f3}},
        {"tensor_src_bf16", {0x9f0}},
        {"tensor_src_tf32", {0x9f0}},
        {"tensor_src_fp16", {0x9f0}},
        {"src_fp64", {0x23f}},
        {"hmma_src_bf16", {0x23c, 1 << 18}},
        {"halves", {0x231}},
        {"op_hfma", {0xff000435}},
        {"calls", {0x943}},
        /* A loop: a load of R2 at the card's scope or the host's, a test of it, a branch back. */
        {"waits", {0x04027981, 7 << 13}},
        {"polls_card", {0x04027981, 7 << 13}},
        {"polls_host", {0x04027981, 10 << 13}},
        {"polls", {0xff0200720c}},
        {"", {0xfffffffc00ec0947}},
    };
    enum { COUNT = sizeof instructions / sizeof *instructions };
    struct module {
        Elf64_Ehdr header;
        Elf64_Shdr sections[4];
        Elf64_Sym symbol;
        uint64_t code[COUNT][2];
        char name[256];
    } module = {
        {ELFMAG, .e_machine = EM_CUDA, .e_flags = 90, .e_shnum = 4,
         .e_shoff = offsetof(struct module, sections)},
        {{},
         {0, SHT_SYMTAB, 0, 0, offsetof(struct module, symbol), sizeof module.symbol, 2},
         {0, SHT_STRTAB, 0, 0, offsetof(struct module, name), sizeof module.name},
         {0, SHT_PROGBITS, 0, 0, offsetof(struct module, code), sizeof module.code}},
        {.st_info = STT_FUNC, .st_other = 0x10, .st_shndx = 3},
    };
    strcpy(module.name, kernel->name);
    for (int i = 0; i < COUNT; i++)
        if (strstr(kernel->work, instructions[i].sign))
            memcpy(module.code[i], instructions[i].code, sizeof module.code[i]);
    CUpti_ModuleResourceData loaded = {.pCubin = (char *)&module, .cubinSize = sizeof module};
    CUpti_CallbackFunc subscriber = mock_subscriber;
    if (subscriber && !getenv("MOCK_NO_CODE"))
        subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED,
                   &(CUpti_ResourceData){.context = stack[depth], .resourceDescriptor = &loaded});
}

CUresult cuFuncLoad(CUfunction kernel) {
    mock_load(kernel);
    return CUDA_SUCCESS;
}

CUresult cuFuncGetName(const char **name, CUfunction kernel) {
    *name = kernel->name;
    return CUDA_SUCCESS;
}

void mock_run(CUfunction kernel, unsigned call, bool in_graph) {
    CUcontext context = stack[depth];
    if (strstr(kernel->name, "nccl")) {
        context->communicating = true;
        usleep(1000);
        context->communicating = false;
    }
    if (strstr(kernel->work, "say"))
        printf("%s\n", kernel->name);
    context->stuck = strstr(kernel->work, "stuck");
    mock_runs++;
    if (mock_count)
        mock_count(context, kernel, call, in_graph);
    if (strstr(kernel->work, "lingers"))
        context->busy_until = MAX(context->busy_until, mock_now()) +
                              (int64_t)mock_value(kernel->work, "nanoseconds", 0);
}

static CUresult launch(const CUlaunchConfig *config, CUfunction kernel) {
    CUpti_CallbackData data = {.functionParams = (const void *[]){config, kernel},
                               .symbolName = kernel->name};
    mock_announce(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &data, CUPTI_API_ENTER);
    if (mock_record(kernel, config->hStream))
        mock_load(kernel);
    else
        mock_run(kernel, data.correlationId, false);
    mock_announce(CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx, &data, CUPTI_API_EXIT);
    return CUDA_SUCCESS;
}

/* Only the bridge calls this. */
CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction kernel, void **arguments,
                          void **extra) {
    return strstr(kernel->work, "refused") ? CUDA_ERROR_INVALID_VALUE : launch(config, kernel);
}

void mock_launch(CUfunction kernel, CUstream stream) {
    unsigned blocks = mock_value(kernel->work, "blocks", 1);
    CUlaunchAttribute cooperative = {CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                                     .value.cooperative = !!strstr(kernel->work, "cooperative")};
    launch(&(CUlaunchConfig){blocks, 1, 1, 1, 1, 1, 0, stream, &cooperative, 1}, kernel);
}

void mock_use(int device) {
    cuInit(0);
    cuDevicePrimaryCtxRetain(&stack[0], device);
}

void mock_reset(void) {
    CUpti_ResourceData data = {.context = stack[0]};
    if (mock_subscriber)
        mock_subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE,
                        CUPTI_CBID_RESOURCE_CONTEXT_DESTROY_STARTING, &data);
    if (stack[0]->profiler)
        abort();
}
