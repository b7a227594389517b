#include "python_phases.h"

#include "cache.h"

#define MAX_TARGETS 4096
#define FEWEST_CALM_CALLS 32
#define MOST_CALM_CALLS 512
/* A new target so soon after the start of learning is more likely the rest of a long loop. */
#define SHORTEST_PHASE_NS (2 * NS_PER_MS)

/* Those that have entered the table since learning began. Once it is full, there may be others. */
static uint64_t targets[MAX_TARGETS];
static unsigned target_count = MAX_TARGETS;
/* Calls since the last new target, and how many show that a loop has been all the way round. */
static unsigned calm_calls, calls_needed = FEWEST_CALM_CALLS;
static bool has_only_this_phase;
static int64_t learning_since_ns;

bool phases_note_target(uint64_t pc) {
    if (target_count < MAX_TARGETS)
        targets[target_count++] = pc;
    if (phases_is_steady()) {
        bool is_soon = now_ns() - learning_since_ns < SHORTEST_PHASE_NS;
        calls_needed = is_soon ? MIN(2 * calls_needed, MOST_CALM_CALLS) : FEWEST_CALM_CALLS;
        has_only_this_phase = false;
    }
    calm_calls = 0;
    return learning_since_ns && target_count < MAX_TARGETS;
}

void phases_note_call(void) {
    calm_calls += calm_calls < MOST_CALM_CALLS;
}

bool phases_begin_learning(bool keeps_targets) {
    if (has_only_this_phase || calm_calls < FEWEST_CALM_CALLS)
        return false;
    has_only_this_phase = true;
    /* The next gap is shared as these calls will be, so there must be enough of them. */
    calm_calls = 0;
    if (keeps_targets)
        return true;
    if (target_count == MAX_TARGETS) {
        cache_withhold_all();
    } else {
        for (unsigned index = 0; index < target_count; index++)
            cache_withhold(targets[index]);
    }
    target_count = 0;
    learning_since_ns = now_ns();
    return true;
}

bool phases_is_steady(void) {
    return has_only_this_phase && calm_calls >= calls_needed;
}
