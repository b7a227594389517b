/* A CUDA program for the mock cards. Each argument is one step: VERB, VERB:TEXT or VERB:TEXT:WORK.
 */
#include "mock.h"

#include <flopscope.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define SIDE_STREAM ((CUstream)0x100)

enum { THREADS = 4, LAUNCHES_EACH = 500, FORKS = 30 };

#ifdef NO_CUPTI
#define cuptiSubscribe(...) CUPTI_ERROR_NOT_INITIALIZED
#endif

void ignore(void *data, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *info) {}

static void *launch_many(void *kernel) {
    mock_use(0);
    for (int i = 0; i < LAUNCHES_EACH; i++) {
        flopscope_begin("threads");
        mock_launch(kernel, NULL);
        flopscope_end("threads");
    }
    return NULL;
}

static void launch_from_threads(CUfunction kernel) {
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        pthread_create(&threads[i], NULL, launch_many, kernel);
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
}

static void *communicate(void *unused) {
    mock_use(0);
    for (;;)
        mock_launch(&(struct CUfunc_st){"ncclDevKernel_AllReduce", "", 1}, NULL);
}

static int first_library(struct dl_phdr_info *info, size_t size, void *data) {
    return 1;
}

/* Like a data loader's workers: each has a region, needs the loader's lock, and exits. */
static bool fork_workers(void) {
    int status = 0;
    for (int i = 0; i < FORKS && !status; i++) {
        if (!fork()) {
            alarm(20);
            flopscope_begin("worker");
            dl_iterate_phdr(first_library, NULL);
            flopscope_end("worker");
            exit(0);
        }
        wait(&status);
        usleep(10000);
    }
    return !status;
}

/* "times=" says how often. With "growth=", each launch does that much more than the first. With
 * "period=", one in that many does ten times as much. */
static void launch_repeatedly(CUfunction kernel) {
    int period = mock_value(kernel->work, "period", 0);
    for (int i = 0; i < mock_value(kernel->work, "times", 1); i++) {
        kernel->scale = 1 + i * mock_value(kernel->work, "growth", 0);
        kernel->scale *= period && i % period == 0 ? 10 : 1;
        mock_launch(kernel, NULL);
        if (strstr(kernel->work, "pause"))
            usleep(mock_value(kernel->work, "pause", 0));
    }
}

static CUgraph graph;
static CUgraphExec executable;

static bool end_capture(bool update) {
    if (graph)
        cuGraphDestroy(graph);
    if (!(graph = mock_end_capture(SIDE_STREAM)))
        return false;
    return !(update ? cuGraphExecUpdate(executable, graph, NULL)
                    : cuGraphInstantiate(&executable, graph, 0));
}

static CUgraphNode last_node(void) {
    CUgraphNode nodes[16];
    cuGraphGetNodes(graph, nodes, &(size_t){16});
    return nodes[0];
}

static void replace_last_kernel(struct CUfunc_st kernel) {
    CUfunction kept = malloc(sizeof kernel);
    *kept = (struct CUfunc_st){strdup(kernel.name), strdup(kernel.work), 1};
    mock_load(kept);
    cuGraphExecKernelNodeSetParams(executable, last_node(), &(CUDA_KERNEL_NODE_PARAMS){kept});
}

#define IS(word) !strcmp(verb, word)

/* False if the step failed, as it would not have without flopscope. */
bool step(const char *words) {
    char *work = strdupa(words), *verb = strsep(&work, ":");
    if (IS("shell"))
        return !system(work);
    char *text = strsep(&work, ":");
    struct CUfunc_st kernel = {text, work ?: "", 1};
    CUpti_SubscriberHandle handle;
    if (IS("use"))
        mock_use(atoi(text));
    else if (IS("launch"))
        launch_repeatedly(&kernel);
    else if (IS("copy"))
        mock_run(&kernel, 0, false);
    else if (IS("graph"))
        mock_launch_unknown_graph(&kernel);
    else if (IS("play"))
        for (int i = 0; i < atoi(text); i++)
            cuGraphLaunch(executable, SIDE_STREAM);
    else if (IS("disable"))
        cuGraphNodeSetEnabled(executable, last_node(), false);
    else if (IS("replace"))
        replace_last_kernel(kernel);
    else if (IS("destroy"))
        cuGraphExecDestroy(executable);
    else if (IS("for_the_card"))
        cuGraphInstantiate(&(CUgraphExec){0}, graph, CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH);
    else if (IS("runs"))
        printf("%ld %ld %ld\n", (long)mock_runs, (long)mock_patched_runs, (long)mock_replayed_runs);
    else if (IS("threads"))
        launch_from_threads(&kernel);
    else if (IS("communicate"))
        pthread_create(&(pthread_t){0}, NULL, communicate, NULL);
    else if (IS("workers"))
        return fork_workers();
    else if (IS("capture"))
        mock_begin_capture(SIDE_STREAM);
    else if (IS("record"))
        mock_launch(&kernel, SIDE_STREAM);
    else if (IS("instantiate") || IS("update"))
        return end_capture(IS("update"));
    else if (IS("reset"))
        mock_reset();
    else if (IS("begin"))
        flopscope_begin(text);
    else if (IS("end"))
        flopscope_end(text);
    else if (IS("profile"))
        return cuptiSubscribe(&handle, ignore, NULL) == CUPTI_SUCCESS;
    else if (IS("sleep"))
        usleep(atoi(text) * 1000);
    else if (IS("synchronise"))
        cuCtxSynchronize();
    else if (IS("say"))
        return puts(text) >= 0 && !fflush(stdout);
    else if (IS("crash"))
        raise(SIGKILL);
    else if (IS("_exit"))
        _exit(0);
    else
        return false;
    return true;
}

int main(int count, char **arguments) {
    for (int i = 1; i < count; i++)
        if (!step(arguments[i]))
            return i;
    return 0;
}
