#include "publish.h"

#include "cards.h"
#include "strata.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <unistd.h>

/* With the pid, it names the file: a pid alone is used again after an exec. */
static int64_t first_published;

/* As of the last save. In between, the ledger has launches whose counts are still on the card. */
static char *saved_counts;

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
    fprintf(out, "\"%d\":{\"multiprocessors\":%d,\"kilohertz\":%d,\"counted\":%s", card->device,
            card->multiprocessors, card->kilohertz, card->counted ? "true" : "false");
    write_field("uuid", card->uuid);
    write_field("name", card->name);
    write_field("chip", card->chip);
    write_problems(card->problems, MAX_PROBLEMS);
    open_list(",\"metrics\":[");
    for (size_t i = 0; i < card->metrics.count; i++) {
        next_item();
        write_string(card->metrics.names[i]);
    }
    close_list("]}");
}

/* Ends a list with the mask, and the counts of its metrics. */
static void write_reading(metric_mask metrics, const uint64_t *counts) {
    fprintf(out, ",%" PRIu64, metrics);
    open_list(",[");
    for (; counts && metrics; metrics &= metrics - 1) {
        next_item();
        fprintf(out, "%" PRIu64, counts[__builtin_ctzll(metrics)]);
    }
    close_list("]]");
}

static void write_tally(const struct tally *tally) {
    fprintf(out, "{\"busy\":%" PRId64 ",\"stalled\":%" PRId64, tally->busy, tally->stalled);
    fprintf(out, ",\"extra\":%" PRId64, visits_extra(&tally->visits));
    open_list(",\"entries\":[");
    const struct entry *entry;
    for (size_t at = 0; (entry = lookup_next(&tally->entries, &at));) {
        next_item();
        fprintf(out, "[%d,%d,%d,%" PRIu64 ",%" PRId64 ",%" PRId64, entry->role, entry->device,
                entry->stratum ? entry->stratum->number : -1, entry->launches, entry->nanoseconds,
                entry->slowed);
        write_reading(entry->metrics, entry->counts);
    }
    close_list("]}");
}

static void write_stratum(const struct stratum *stratum) {
    fprintf(out, "\"%d\":[%d,%d,%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRId64, stratum->number,
            stratum->kernel->number, stratum->device, stratum->shape.key, stratum->shape.threads,
            stratum->launches, stratum_deviation(stratum));
    fprintf(out, ",%" PRId64 ",%" PRId64, stratum->first_began, stratum->last_ended);
    open_list(",[");
    for (const struct sample *sample = stratum->samples; sample; sample = sample->earlier) {
        if (sample->metrics) {
            next_item();
            fprintf(out, "[%" PRIu64 ",%" PRId64, sample->position, sample->nanoseconds);
            write_reading(sample->metrics, sample->counts);
        }
    }
    close_list("]]");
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
    const struct kernel *kernel;
    for (size_t at = 0; (kernel = lookup_next(&kernels, &at));) {
        next_item();
        fprintf(out, "\"%d\":[", kernel->number);
        write_string(kernel->name);
        fprintf(out, ",%u]", kernel_kinds(kernel));
    }
    open_list("},\"strata\":{");
    const struct stratum *stratum;
    for (size_t at = 0; (stratum = lookup_next(&strata, &at));) {
        next_item();
        write_stratum(stratum);
    }
    close_list("}");
}

/* The fields that hold counts, each after a comma. */
static char *counts_json(const struct tally *only) {
    char *text = NULL;
    size_t size;
    if (!(out = open_memstream(&text, &size)))
        return NULL;
    fprintf(out, ",\"revision\":%" PRIu64 ",\"settled\":%s,\"total\":", ledger.revision,
            ledger.unsaved ? "false" : "true");
    write_tally(only ? only : &ledger.total);
    if (!only)
        write_breakdown();
    fclose(out);
    return text;
}

static char *json_with(const char *counts) {
    char *text = NULL;
    size_t size;
    if (!counts || !(out = open_memstream(&text, &size)))
        return NULL;
    fprintf(out, "{\"pid\":%d,\"nanoseconds\":%" PRId64 ",\"unsaved\":%s", getpid(), now(),
            plan.folder && ledger.unsaved ? "true" : "false");
    write_field("mode", mode_names[plan.mode]);
    write_field("library", cupti.path);
    write_problems(&ledger.problem, 1);
    open_list(",\"cards\":{");
    for (const struct card *card = cards; card < cards + MAX_CARDS; card++) {
        if (card->used) {
            next_item();
            write_card(card);
        }
    }
    fprintf(out, "}%s}", counts);
    fclose(out);
    return text;
}

char *ledger_json(const struct tally *only) {
    char *counts = counts_json(only), *text = json_with(counts);
    free(counts);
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

void publish(void) {
    if (!plan.folder)
        return;
    if (!first_published)
        first_published = now();
    char path[PATH_MAX], draft[PATH_MAX + sizeof ".draft"];
    snprintf(path, sizeof path, "%s/%d-%" PRId64 ".json", plan.folder, getpid(), first_published);
    snprintf(draft, sizeof draft, "%s.draft", path);
    char *text = json_with(saved_counts ?: "");
    if (!text || !write_file(draft, text) || rename(draft, path))
        admit_failure();
    free(text);
}

void publish_counts(void) {
    char *counts = plan.folder ? counts_json(NULL) : NULL;
    if (counts) {
        free(saved_counts);
        saved_counts = counts;
    } else if (plan.folder) {
        admit_failure();
    }
    publish();
}

void publish_reset(void) {
    saved_counts = NULL;
    first_published = 0;
}
