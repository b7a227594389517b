#include "takeover.h"

#include "counter/layout.h"
#include "meter.h"

static struct {
    int (*take_over)(void);
    void (*let_go)(void);
} library;

static _Atomic size_t holds;
static uint64_t let_gos;
static int refusal = GAP_NONE;

void takeover_use(int (*take_over)(void), void (*let_go)(void)) {
    library.take_over = take_over;
    library.let_go = let_go;
}

void takeover_hold(void) {
    if (holds++ || !library.take_over || (refusal = library.take_over()) == GAP_NONE)
        return;
    takeover_use(NULL, NULL);
    meters_use(SOURCE_NONE, NULL, NULL, 0);
}

void takeover_release(void) {
    if (!--holds && library.let_go) {
        library.let_go();
        let_gos++;
    }
}

void takeover_release_all(void) {
    while (holds)
        takeover_release();
}

bool takeover_is_held(void) {
    return holds;
}

int takeover_refusal(void) {
    return refusal;
}

uint64_t takeover_let_gos(void) {
    return let_gos;
}
