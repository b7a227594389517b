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

static void follow(struct registers *set, const struct instruction *instruction, bool passes) {
    passes &= has_source_in(set, instruction);
    if (passes || !instruction->is_conditional)
        mark_result(set, instruction, passes);
}

static bool keeps_flags(const struct instruction *instruction) {
    return instruction->effect == COPIES || instruction->effect == PASSES_ON;
}

/* A bit for each effect that takes the result of `read`, within one turn. It is SWAPPED only if a
 * compare-and-swap expects that very value. What follows just checks that swap, and is left out.
 * With `far`, the result is also followed through arithmetic, and into what it is an index of. */
static unsigned uses_of(struct loop loop, const struct instruction *read, bool far) {
    struct registers holding = {0};
    mark_result(&holding, read, true);
    struct registers copies = holding;
    unsigned uses = 0;
    const struct instruction *each = read;
    do {
        each = each == loop.last ? loop.first : each + 1;
        if (each->effect == COMPARES_AND_SWAPS)
            uses |= copies.has[each->sources[1]] ? SWAPPED : 0;
        else if (each->effect == CALLS_SUBROUTINE || each->effect == CALLS_FUNCTION)
            uses |= PERHAPS_TESTED;
        else
            uses |= (unsigned)has_source_in(&holding, each) << each->effect;
        bool derives = each->effect == COMPUTES || each->effect == LOADS;
        follow(&holding, each, keeps_flags(each) || (far && derives));
        follow(&copies, each, each->effect == COPIES);
    } while (holding.count && each != read && !(uses & SWAPPED));
    return uses;
}

static unsigned polled_by(const struct instruction *read) {
    return MAY_WAIT | POLLS | (read->has_system_scope ? POLLS_HOST : 0);
}

/* With `repeats`, it has the same address and operands in each turn. */
static unsigned kinds_of(struct loop loop, const struct instruction *read, bool repeats) {
    unsigned uses = uses_of(loop, read, repeats);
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

/* True if it calls a subroutine. */
static bool read_loop(struct loop loop, struct polling *found) {
    struct registers varying = {0};
    bool has_fence = false, calls = false;
    for (const struct instruction *each = loop.first; each < loop.last; each++) {
        mark_result(&varying, each, true);
        has_fence |= each->effect == FENCES;
        calls |= each->effect == CALLS_SUBROUTINE;
        found->calls_in_loop |= each->effect == CALLS_FUNCTION;
    }
    for (struct instruction *each = loop.first; each < loop.last; each++) {
        enum effect effect = each->effect;
        bool varies = has_source_in(&varying, each);
        /* The loops round this one come later, and would not see the result come back. */
        each->is_update |= effect == COMPARES_AND_SWAPS && uses_of(loop, each, false) & SWAPPED;
        /* A ticket, or else a semaphore. */
        if (effect == COUNTS && !varying.has[each->sources[0]])
            found->kinds |= MAY_WAIT;
        if (sees_others(each) || (effect == LOADS && has_fence))
            found->kinds |= kinds_of(loop, each, !varies);
        mark_result(&varying, each, varies || !(keeps_flags(each) || effect == LOADS));
    }
    return calls;
}

/* The kinds of a loop that called this code. */
static unsigned if_repeated(struct loop code) {
    unsigned kinds = 0;
    for (const struct instruction *each = code.first; each <= code.last; each++) {
        if (each->effect == LOOKS && uses_of(code, each, false) & SWAPPED)
            continue;
        kinds |= sees_others(each) ? polled_by(each) : 0;
        kinds |= each->effect == COUNTS || each->effect == FENCES ? MAY_WAIT : 0;
    }
    return kinds;
}

/* They follow the function's own code, in no order. Empty if there are none. */
static struct loop subroutines_of(struct loop whole) {
    struct loop found = {whole.last + 1, whole.last};
    for (struct instruction *each = whole.first; each <= whole.last; each++)
        if (each->effect == CALLS_SUBROUTINE && each->distance >= whole.first - each &&
            each->distance < found.first - each)
            found.first = each + each->distance;
    return found;
}

struct polling polling_of(const struct code *code) {
    struct instruction *all = malloc((size_t)code->count * sizeof *all);
    if (!all)
        return (struct polling){.kinds = MAY_WAIT | POLLS | POLLS_HOST};
    for (int64_t i = 0; i < code->count; i++)
        all[i] = sass_decode(code, i);
    struct loop whole = {all, all + code->count - 1};
    struct polling found = {0};
    bool repeats_subroutine = false;
    for (struct instruction *each = all; each <= whole.last; each++) {
        if (each->effect != BRANCHES || each->distance >= 0 || each->distance < all - each)
            continue;
        struct loop loop = {each + each->distance, each};
        const struct instruction *reached = furthest_reached(loop);
        if (reached == each)
            repeats_subroutine |= read_loop(loop, &found);
        /* The rare code may be part of another loop. */
        while (++reached < each)
            found.kinds |= sees_others(reached) ? MAY_WAIT : 0;
    }
    /* Without a loop, one may still be repeated by recursion. */
    found.kinds |= if_repeated(subroutines_of(whole)) & (repeats_subroutine ? ~0u : MAY_WAIT);
    found.if_repeated = if_repeated(whole);
    free(all);
    return found;
}
