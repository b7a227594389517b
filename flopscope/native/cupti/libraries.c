#include "libraries.h"

#include "plan.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

enum { OLDEST_MAJOR = 12, DEEPEST_CALLER = 64 };

struct driver driver;
struct cupti cupti;

#define QUOTE(name) #name
#define LOOK_UP(name) complete &= !!(found.name = (__typeof__(name) *)dlsym(handle, QUOTE(name)));

bool load_driver(int flags) {
    void *handle = driver.loaded ? NULL : dlopen("libcuda.so.1", RTLD_NOW | flags);
    if (handle) {
        struct driver found;
        bool complete = true;
        DRIVER_FUNCTIONS(LOOK_UP)
        found.loaded = complete;
        GRAPH_FUNCTIONS(LOOK_UP)
        found.cuGraphLaunch_ptsz = (__typeof__(cuGraphLaunch) *)dlsym(handle, "cuGraphLaunch_ptsz");
        found.has_graph_functions = complete && found.cuGraphLaunch_ptsz;
        driver = found;
    }
    return driver.loaded;
}

struct problem start_cuda(void) {
    if (!load_driver(0))
        return PROBLEM("no_driver");
    CUresult result = driver.cuInit(0);
    return result == CUDA_SUCCESS ? NO_PROBLEM : (struct problem){"cuInit", (int)result};
}

static bool try_file(const char *name) {
    void *handle = dlopen(name, RTLD_NOW);
    if (!handle)
        return false;
    struct cupti found = {.handle = handle};
    bool complete = true;
    CUPTI_FUNCTIONS(LOOK_UP)
    struct link_map *map;
    dlinfo(handle, RTLD_DI_LINKMAP, &map);
    free(cupti.path);
    cupti.path = found.path = realpath(map->l_name, NULL);
    if (complete)
        cupti = found;
    else
        dlclose(handle);
    return complete;
}

static bool try_folder(const char *folder, const char *below, int newest) {
    for (int major = newest; major >= OLDEST_MAJOR; major--) {
        char name[PATH_MAX];
        int length = snprintf(name, sizeof name, "%s%slibcupti.so.%d", folder, below, major);
        if (length < PATH_MAX && try_file(name))
            return true;
    }
    return false;
}

struct search {
    const char *prefix;
    char *path;
};

static int match_object(struct dl_phdr_info *object, size_t size, void *data) {
    (void)size;
    struct search *search = data;
    const char *slash = strrchr(object->dlpi_name, '/');
    if (slash && !strncmp(slash + 1, search->prefix, strlen(search->prefix)))
        search->path = strdup(object->dlpi_name);
    return search->path != NULL;
}

static char *loaded_library(const char *prefix) {
    struct search search = {prefix, NULL};
    dl_iterate_phdr(match_object, &search);
    return search.path;
}

bool is_loaded(const char *prefix) {
    char *path = loaded_library(prefix);
    bool found = path;
    free(path);
    return found;
}

struct stack {
    void *callers[DEEPEST_CALLER];
    int depth;
};

static int is_calling_library(struct dl_phdr_info *object, size_t size, void *data) {
    static const char *const files[] = {"/libcublas.",   "/libcublasLt.", "/libcusolver.",
                                        "/libcusparse.", "/libcudss.",    "/libcudnn",
                                        "/libmagma"};
    (void)size;
    const struct stack *stack = data;
    const char *file = strrchr(object->dlpi_name, '/');
    bool is_listed = false;
    for (size_t i = 0; file && i < COUNT(files); i++)
        is_listed |= !strncmp(file, files[i], strlen(files[i]));
    for (size_t i = 0; is_listed && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        for (int depth = 0; segment->p_type == PT_LOAD && depth < stack->depth; depth++)
            if ((uintptr_t)stack->callers[depth] - start < segment->p_memsz)
                return true;
    }
    return false;
}

bool is_called_by_maths_library(void) {
    struct stack stack;
    stack.depth = backtrace(stack.callers, DEEPEST_CALLER);
    return dl_iterate_phdr(is_calling_library, &stack);
}

/* The copy that came with the program's own CUDA libraries is the one that it may load later. */
static bool try_beside(const char *prefix, int newest) {
    char *folder = loaded_library(prefix);
    if (!folder)
        return false;
    *strrchr(folder, '/') = '\0';
    bool found = try_folder(folder, "/", newest) ||
                 try_folder(folder, "/../../cuda_cupti/lib/", newest) ||
                 try_folder(folder, "/../extras/CUPTI/lib64/", newest);
    free(folder);
    return found;
}

static bool search_folders(int newest) {
    bool found = try_beside("libcudart.so", newest) || try_beside("libcublas", newest) ||
                 try_beside("libnvrtc", newest);
    char *path;
    for (size_t i = 0; !found && (path = plan_value("folder", i)); i++) {
        found = try_folder(path, "/", newest);
        free(path);
    }
    return found || try_folder("", "", newest);
}

static bool find_cupti(void) {
    /* Two copies in one process would fight over the driver, so a loaded one is final. */
    char *path = loaded_library("libcupti.so");
    const char *chosen = path ? path : getenv("FLOPSCOPE_CUPTI");
    if (chosen && *chosen) {
        bool found = try_file(chosen);
        free(path);
        return found;
    }
    /* A CUPTI of a later major version than the driver's loads, and then fails. So does one that
     * has dropped the card, for which the plan names the version to look for first. */
    int version = 0;
    driver.cuDriverGetVersion(&version);
    char *preferred = plan_value("prefer", 0);
    bool found = preferred && search_folders(atoi(preferred));
    free(preferred);
    return found || search_folders(version / 1000);
}

struct problem load_cupti(void) {
    if (cupti.handle || (driver.loaded && find_cupti()))
        return NO_PROBLEM;
    return PROBLEM(cupti.path ? "old_cupti" : "no_cupti");
}

/* CUPTI opens its helpers by name alone, and would take those of another version on the path. */
static void load_helper(const char *name) {
    char path[PATH_MAX];
    if (!cupti.path)
        return;
    int folder = (int)(strrchr(cupti.path, '/') - cupti.path);
    if (snprintf(path, sizeof path, "%.*s/%s", folder, cupti.path, name) < PATH_MAX)
        dlopen(path, RTLD_NOW);
}

static struct problem profiler_problem;

static void initialise_profiler(void) {
    load_helper("libnvperf_host.so");
    load_helper("libnvperf_target.so");
    PARAMS(Profiler_Initialize, initialise);
    profiler_problem = CALL(cuptiProfilerInitialize, initialise);
}

struct problem start_profiler(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, initialise_profiler);
    return profiler_problem;
}
