#include "handover.h"

#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

static bool token_path(const struct card *card, char *path) {
    return plan.folder && snprintf(path, PATH_MAX, "%s/%s", plan.folder, card->uuid) < PATH_MAX;
}

void handover_hold(const struct card *card) {
    char path[PATH_MAX];
    if (token_path(card, path))
        mkdir(path, 0700);
}

bool handover_take(const struct card *card) {
    char path[PATH_MAX];
    return token_path(card, path) && !rmdir(path);
}

bool handover_is_held(const struct card *card) {
    char path[PATH_MAX];
    return token_path(card, path) && !access(path, F_OK);
}
