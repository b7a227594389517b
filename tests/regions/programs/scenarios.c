/* Each scenario is one use, or misuse, of the markers. The first argument names one. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <flopscope.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

void adds(long count);

static pthread_barrier_t barrier;
static pthread_t threads[8];
static long thread_count;
static char *program;

static void start(long count, void *(*body)(void *), int also_waiting) {
    pthread_barrier_init(&barrier, NULL, count + also_waiting);
    for (thread_count = 0; thread_count < count; thread_count++)
        pthread_create(&threads[thread_count], NULL, body, (void *)thread_count);
}

static void meet(void) {
    pthread_barrier_wait(&barrier);
}

static void join(void) {
    while (thread_count)
        pthread_join(threads[--thread_count], NULL);
}

static void region(const char *name, long count) {
    flopscope_begin(name);
    adds(count);
    flopscope_end(name);
}

static void nested(void) {
    adds(7);
    flopscope_begin("outer");
    adds(2000);
    region("inner", 400);
    region("inner", 600);
    region("empty", 0);
    flopscope_end("outer");
    region("inner", 5);
    adds(7);
}

static void *pool_worker(void *unused) {
    adds(11);
    meet();
    meet();
    adds(1000);
    meet();
    meet();
    adds(11);
    return unused;
}

static void pool(void) {
    start(4, pool_worker, 1);
    meet();
    flopscope_begin("pool");
    meet();
    meet();
    flopscope_end("pool");
    meet();
    join();
}

static void *brief_worker(void *unused) {
    adds(10);
    return unused;
}

static void brief_threads(void) {
    flopscope_begin("spawn");
    for (int i = 0; i < 25; i++) {
        start(4, brief_worker, 0);
        region("meanwhile", 1);
        join();
    }
    flopscope_end("spawn");
}

static void *same_name_worker(void *unused) {
    flopscope_begin("work");
    meet();
    adds(1000);
    usleep(20000);
    meet();
    flopscope_end("work");
    return unused;
}

static void same_name(void) {
    start(5, same_name_worker, 0);
    join();
}

static void *racing_worker(void *unused) {
    for (int i = 0; i < 500; i++) {
        region("all", 1);
        flopscope_thread_begin("own");
        flopscope_thread_end("own");
    }
    return unused;
}

static void racing(void) {
    start(4, racing_worker, 0);
    join();
}

static void *own_worker(void *index) {
    const char *name = index ? "others" : "first";
    flopscope_thread_begin(name);
    meet();
    adds(100 * ((long)index + 1));
    meet();
    flopscope_thread_end(name);
    return NULL;
}

static void thread_scope(void) {
    start(3, own_worker, 0);
    join();
}

static void *sibling_worker(void *index) {
    flopscope_begin("parent");
    meet();
    adds(10);
    meet();
    flopscope_begin(index ? "b" : "a");
    meet();
    adds(100);
    meet();
    flopscope_end(index ? "b" : "a");
    flopscope_end("parent");
    return NULL;
}

static void siblings(void) {
    start(2, sibling_worker, 0);
    join();
}

static void descend(const char *name, const char *next, int depth) {
    flopscope_begin(name);
    adds(1);
    if (depth > 1)
        descend(next, name, depth - 1);
    flopscope_end(name);
}

static void recursive(void) {
    descend("direct", "direct", 1000);
    descend("ping", "pong", 1000);
}

static void mismatched(void) {
    flopscope_end("stray");
    flopscope_begin("outer");
    flopscope_begin("forgotten");
    adds(10);
    flopscope_end("outer");
    region("after", 3);
    flopscope_begin("unclosed");
    adds(20);
}

static void *leaving_worker(void *unused) {
    flopscope_thread_begin("abandoned");
    adds(30);
    return unused;
}

static void thread_exit(void) {
    start(1, leaving_worker, 0);
    join();
    adds(5);
}

static void crash(void) {
    flopscope_begin("main");
    region("step", 100);
    adds(1);
    raise(SIGKILL);
}

static void forking(void) {
    flopscope_begin("outer");
    adds(100);
    pid_t child = fork();
    if (!child) {
        region("child", 7);
        flopscope_end("outer");
        exit(0);
    }
    waitpid(child, NULL, 0);
    adds(100);
    flopscope_end("outer");
}

static void exec_again(void) {
    region("inner", 20);
    execl(program, program, "nested", NULL);
}

static void limits(void) {
    char name[2000] = {0};
    memset(name, 'x', 1024);
    region(name, 1);
    memset(name, 'y', 1025);
    region(name, 1);
    region(NULL, 1);
    region("\xff\x1b[31m", 2);
    for (int depth = 1; depth <= 300; depth++) {
        sprintf(name, "%d", depth);
        flopscope_begin(name);
        adds(1);
    }
    for (int depth = 300; depth >= 1; depth--) {
        sprintf(name, "%d", depth);
        flopscope_end(name);
    }
    region("after", 3);
}

static void many_names(void) {
    char name[16];
    for (int i = 0; i < 65540; i++) {
        sprintf(name, "%d", i);
        region(name, 0);
    }
}

static void million(void) {
    for (int i = 0; i < 1000000; i++)
        region("tick", i % 1000 == 0);
}

static void sleeping(void) {
    region("nap", 0);
    flopscope_begin("nap");
    usleep(50000);
    flopscope_end("nap");
}

/* Prints errno, the next descriptor that the program would get, and those that are open. */
static void traces(void) {
    errno = EDOM;
    region("any", 1);
    printf("%d\n", errno);
    DIR *folder = opendir("/proc/self/fd");
    printf("%d\n", dirfd(folder));
    for (struct dirent *entry; (entry = readdir(folder));)
        printf("%s ", entry->d_name);
}

static void closing(void) {
    region("before", 10);
    for (int descriptor = 3; descriptor < 5000; descriptor++)
        close(descriptor);
    region("after", 10);
}

#define SCENARIO(name)                                                                             \
    if (!strcmp(argv[1], #name))                                                                   \
    return name(), 0

int main(int argc, char **argv) {
    program = argv[0];
    SCENARIO(nested);
    SCENARIO(pool);
    SCENARIO(brief_threads);
    SCENARIO(same_name);
    SCENARIO(racing);
    SCENARIO(thread_scope);
    SCENARIO(siblings);
    SCENARIO(recursive);
    SCENARIO(mismatched);
    SCENARIO(thread_exit);
    SCENARIO(crash);
    SCENARIO(forking);
    SCENARIO(exec_again);
    SCENARIO(limits);
    SCENARIO(many_names);
    SCENARIO(million);
    SCENARIO(sleeping);
    SCENARIO(traces);
    SCENARIO(closing);
    return argc;
}
