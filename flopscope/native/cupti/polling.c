/* A loop polls if it tests a value that others can change meanwhile. A loop that only computes with
 * such values, or retries an atomic update, ends by itself.
 * Where it is not clear which a loop does, the kernel MAY_WAIT, and is given a trial. */
#include "polling.h"

#include <stdlib.h>

/* From the target of a backward branch to the branch. */
struct loop {
    struct instruction *first, *last;
};

/* Uses of a value. */
enum {
    COMPARED = 1 << COMPARES_INTEGERS,
    PERHAPS_TESTED = 1 << MAY_TEST,
    SWAPPED = 1 << COMPARES_AND_SWAPS,
};

struct registers {
    bool has[ZERO_REGISTER + 1];
    unsigned count;
};

static bool has_source_in(const struct registers *set, const struct instruction *instruction) {
    const uint8_t *sources = instruction->sources;
    return set->has[sources[0]] || set->has[sources[1]] || set->has[sources[2]];
}

static void mark_result(struct registers *set, const struct instruction *instruction, bool marked) {
    int end = MIN(instruction->result + instruction->result_count, ZERO_REGISTER);
    for (int number = instruction->result; number < end; number++) {
        set->count += marked - set->has[number];
        set->has[number] = marked;
    }
}

/* A bit for each effect that takes the result of `read` as a source, within one turn. What follows
 * a compare-and-swap of it only checks that swap, and is left out. */
static unsigned uses_of(struct loop loop, const struct instruction *read) {
    struct registers holding = {0};
    mark_result(&holding, read, true);
    unsigned uses = 0;
    const struct instruction *each = read;
    do {
        each = each == loop.last ? loop.first : each + 1;
        bool takes = has_source_in(&holding, each), passes = takes && each->effect == PASSES_ON;
        uses |= (unsigned)takes << each->effect;
        if (passes || !each->is_conditional)
            mark_result(&holding, each, passes);
    } while (holding.count && each != read && !(uses & SWAPPED));
    return uses;
}

static unsigned polled_by(const struct instruction *read) {
    return MAY_WAIT | POLLS | (read->has_system_scope ? POLLS_HOST : 0);
}

/* With `repeats`, it has the same address and operands in each turn. */
static unsigned kinds_of(struct loop loop, const struct instruction *read, bool repeats) {
    unsigned uses = uses_of(loop, read);
    bool is_tested = uses & COMPARED || (uses & PERHAPS_TESTED && repeats && !(uses & SWAPPED));
    if (is_tested && (repeats || read->effect == LOOKS))
        return polled_by(read);
    return uses & SWAPPED ? 0 : MAY_WAIT;
}

static bool sees_others(const struct instruction *instruction) {
    enum effect effect = instruction->effect;
    return effect == LOOKS || effect == EXCHANGES ||
           (effect == COMPARES_AND_SWAPS && !instruction->is_update);
}

/* Short of the branch where that only comes back from rare code, past the function's end. */
static const struct instruction *furthest_reached(struct loop loop) {
    const struct instruction *reached = loop.first;
    for (const struct instruction *each = loop.first; each <= reached && each < loop.last; each++) {
        if (each->effect == BRANCHES_ANYWHERE)
            return loop.last;
        if (each->effect == BRANCHES && each->distance > 0 && each->distance <= loop.last - each)
            reached = MAX(reached, each + each->distance);
        if (each->is_conditional || (each->effect != BRANCHES && each->effect != ENDS))
            reached = MAX(reached, each + 1);
    }
    return reached;
}

/* Subroutines follow the code that calls them, so one that starts after `last_read` has none. */
static void read_loop(struct loop loop, const struct instruction *last_read,
                      struct polling *found) {
    struct registers varying = {0};
    bool has_fence = false;
    for (const struct instruction *each = loop.first; each < loop.last; each++) {
        mark_result(&varying, each, true);
        has_fence |= each->effect == FENCES;
    }
    for (struct instruction *each = loop.first; each < loop.last; each++) {
        enum effect effect = each->effect;
        bool varies = has_source_in(&varying, each);
        /* The loops round this one come later, and would not see the result come back. */
        each->is_update |= effect == COMPARES_AND_SWAPS && uses_of(loop, each) & SWAPPED;
        /* A ticket, or else a semaphore. */
        if (effect == COUNTS && !varying.has[each->sources[0]])
            found->kinds |= MAY_WAIT;
        if (sees_others(each) || (effect == LOADS && has_fence))
            found->kinds |= kinds_of(loop, each, !varies);
        if (effect == CALLS_SUBROUTINE && each->distance > loop.last - each &&
            each->distance <= last_read - each)
            found->kinds |= found->if_repeated;
        found->calls_in_loop |= effect == CALLS_FUNCTION;
        mark_result(&varying, each, varies || (effect != PASSES_ON && effect != LOADS));
    }
}

/* Gives the last read that a loop round the whole function could wait on. */
static const struct instruction *read_whole(struct loop whole, struct polling *found) {
    const struct instruction *last_read = whole.first;
    for (const struct instruction *each = whole.first; each <= whole.last; each++) {
        if (each->effect == LOOKS && uses_of(whole, each) & SWAPPED)
            continue;
        if (sees_others(each) || each->effect == COUNTS || each->effect == FENCES) {
            found->if_repeated |= each->effect == LOOKS ? polled_by(each) : MAY_WAIT;
            last_read = each;
        }
    }
    return last_read;
}

struct polling polling_of(const struct code *code) {
    struct instruction *all = malloc((size_t)code->count * sizeof *all);
    if (!all)
        return (struct polling){.kinds = MAY_WAIT | POLLS | POLLS_HOST};
    for (int64_t i = 0; i < code->count; i++)
        all[i] = sass_decode(code, i);
    struct polling found = {0};
    struct instruction *last = all + code->count - 1;
    const struct instruction *last_read = read_whole((struct loop){all, last}, &found);
    for (struct instruction *each = all; each <= last; each++) {
        if (each->effect != BRANCHES || each->distance >= 0 || each->distance < all - each)
            continue;
        struct loop loop = {each + each->distance, each};
        const struct instruction *reached = furthest_reached(loop);
        if (reached == each)
            read_loop(loop, last_read, &found);
        /* The rare code may be part of another loop. */
        while (++reached < each)
            found.kinds |= sees_others(reached) ? MAY_WAIT : 0;
    }
    free(all);
    return found;
}
