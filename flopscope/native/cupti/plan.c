#include "plan.h"

#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct plan plan;
const char *const set_names[SET_COUNT] = {"fast", "exact", "sampling"};

char *plan_value(const char *key, size_t index) {
    size_t length = strlen(key);
    for (const char *line = plan.text; *line;) {
        const char *end = strchrnul(line, '\n');
        if (!strncmp(line, key, length) && line[length] == ' ' && index-- == 0)
            return strndup(line + length + 1, (size_t)(end - line) - length - 1);
        line = *end ? end + 1 : end;
    }
    return NULL;
}

static bool says(const char *key, const char *word) {
    char *value = plan_value(key, 0);
    bool same = value && !strcmp(value, word);
    free(value);
    return same;
}

void plan_set(const char *text) {
    if (plan.text || !(plan.text = strdup(text)))
        return;
    plan.exact = says("mode", "exact");
    plan.yield_cpu = says("cpu", "yield");
}

static void read_launchers_plan(void) {
    const char *folder = getenv("FLOPSCOPE_GPU");
    char *path;
    if (plan.text || !folder || asprintf(&path, "%s/plan", folder) < 0)
        return;
    FILE *file = fopen(path, "re");
    free(path);
    if (!file)
        return;
    char *text = NULL;
    size_t size;
    if (getdelim(&text, &size, '\0', file) > 0 && (plan.folder = strdup(folder))) {
        plan_set(text);
        /* Never read: the launcher sees by this mapping that the process has its plan. */
        mmap(NULL, 1, PROT_NONE, MAP_PRIVATE, fileno(file), 0);
    }
    free(text);
    fclose(file);
}

bool plan_ready(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_launchers_plan);
    return plan.text;
}

struct names plan_metrics(enum set set, const char *chip) {
    char key[64];
    snprintf(key, sizeof key, "%s %s", set_names[set], chip);
    char *rest = plan_value(key, 0);
    struct names names = {0};
    while (rest && names.count < MAX_METRICS)
        names.metrics[names.count++] = strsep(&rest, " ");
    return names;
}
