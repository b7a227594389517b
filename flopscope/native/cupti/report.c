#include "report.h"

#include "cards.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* With the pid, it names the file: a pid alone is used again after an exec. */
static int64_t first_published;

/* twalk's action takes no argument of ours. */
static FILE *out;
static bool first_item;

static void open_list(const char *text) {
    fputs(text, out);
    first_item = true;
}

static void next_item(void) {
    if (!first_item)
        fputc(',', out);
    first_item = false;
}

static void close_list(const char *text) {
    fputs(text, out);
    first_item = false;
}

static void write_string(const char *text) {
    fputc('"', out);
    for (const unsigned char *c = (const unsigned char *)(text ? text : ""); *c; c++)
        if (*c < ' ' || *c > '~' || *c == '"' || *c == '\\')
            fprintf(out, "\\u%04x", *c);
        else
            fputc(*c, out);
    fputc('"', out);
}

static void write_field(const char *key, const char *text) {
    fprintf(out, ",\"%s\":", key);
    write_string(text);
}

static void write_problems(const struct problem *problems, size_t most) {
    open_list(",\"problems\":[");
    for (size_t i = 0; i < most && problems[i].what; i++) {
        next_item();
        fprintf(out, "[\"%s\",%d]", problems[i].what, problems[i].code);
    }
    close_list("]");
}

static void write_card(const struct card *card) {
    fprintf(out, "\"%d\":{\"multiprocessors\":%d,\"counted\":%s", card->device,
            card->multiprocessors, card->counted ? "true" : "false");
    write_field("uuid", card->uuid);
    write_field("name", card->name);
    write_field("chip", card->chip);
    write_problems(card->problems, MAX_PROBLEMS);
    open_list(",\"metrics\":{");
    for (enum set set = 0; set < SET_COUNT; set++) {
        next_item();
        write_string(set_names[set]);
        open_list(":[");
        for (size_t i = 0; i < card->names[set].count; i++) {
            next_item();
            write_string(card->names[set].metrics[i]);
        }
        close_list("]");
    }
    close_list("}}");
}

static void write_tally(const struct tally *tally) {
    open_list("[");
    for (const struct share *share = tally->shares; share; share = share->next) {
        next_item();
        fprintf(out, "[%d,\"%s\",", share->device, set_names[share->set]);
        open_list("[");
        for (size_t i = 0; i < cards[share->device].names[share->set].count; i++) {
            next_item();
            fprintf(out, "%" PRIu64, share->counts[i]);
        }
        close_list("]]");
    }
    close_list("]");
}

static void write_kernel(const void *node, VISIT visit, int depth) {
    (void)depth;
    if (visit != postorder && visit != leaf)
        return;
    const struct kernel *kernel = *(struct kernel *const *)node;
    next_item();
    write_string(kernel->name);
    fputc(':', out);
    write_tally(&kernel->tally);
}

static void write_breakdown(void) {
    open_list(",\"regions\":{");
    for (size_t i = 0; i < ledger.region_count; i++) {
        if (ledger.regions[i]) {
            next_item();
            fprintf(out, "\"%zu\":", i);
            write_tally(ledger.regions[i]);
        }
    }
    open_list("},\"kernels\":{");
    twalk(ledger.kernels, write_kernel);
    close_list("}");
}

char *report_text(const struct tally *only) {
    char *text = NULL;
    size_t size;
    if (!(out = open_memstream(&text, &size)))
        return NULL;
    fprintf(out, "{\"pid\":%d,\"nanoseconds\":%" PRId64 ",\"exact\":%s,\"unsaved\":%s", getpid(),
            now(), plan.exact ? "true" : "false", plan.folder && ledger.unsaved ? "true" : "false");
    write_field("library", cupti.path);
    write_problems(&ledger.problem, 1);
    open_list(",\"cards\":{");
    for (const struct card *card = cards; card < cards + MAX_CARDS; card++) {
        if (card->used) {
            next_item();
            write_card(card);
        }
    }
    close_list("},\"total\":");
    write_tally(only ? only : &ledger.total);
    if (!only)
        write_breakdown();
    fputc('}', out);
    fclose(out);
    return text;
}

static bool write_file(const char *path, const char *text) {
    size_t size = strlen(text);
    /* Past the limit, the program would get SIGXFSZ. */
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) || size > limit.rlim_cur)
        return false;
    int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (file < 0)
        return false;
    bool whole = write(file, text, size) == (ssize_t)size;
    return !close(file) && whole;
}

/* Removing a file takes no room and no descriptor, so it works where writing has failed. */
static void admit_failure(void) {
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/intact", plan.folder);
    unlink(path);
}

void report_publish(void) {
    if (!plan.folder)
        return;
    if (!first_published)
        first_published = now();
    char path[PATH_MAX], draft[PATH_MAX + sizeof ".draft"];
    snprintf(path, sizeof path, "%s/%d-%" PRId64 ".json", plan.folder, getpid(), first_published);
    snprintf(draft, sizeof draft, "%s.draft", path);
    char *text = report_text(NULL);
    if (!text || !write_file(draft, text) || rename(draft, path))
        admit_failure();
    free(text);
}

void report_reset(void) {
    first_published = 0;
}
