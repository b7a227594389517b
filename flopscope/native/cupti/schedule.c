/* Each stratum is sampled for its main metrics at random gaps, shorter where its launches differ,
 * and for all of its metrics each time that its launches have doubled. The profiler stays in the
 * pass that most of the kernels' time needs, since going round the passes is dear. */
#include "schedule.h"

#include <math.h>
#include <stdlib.h>

/* Counting may take this share of the run, and at first this much more. */
#define SHARE 0.025
#define ALLOWANCE (300 * MILLISECOND)
/* A further share where launches differ: a wrong count is worse than a slow run. */
#define UNSTEADY_SHARE 0.25
/* What a stratum's regular samples may add to its own time. */
#define STEADY_RATE 0.003
#define UNSTEADY_RATE 0.03
/* Times that differ by this share are unsteady, unless they are as short as a launch's jitter. */
#define UNSTEADINESS 0.1
#define JITTER 2000.0
/* A program is counted whole until a stratum has had this many launches and cost this much, or
 * until the samples are this many and have used half of the allowance. */
#define WHOLE_COST (4 * MILLISECOND)
enum { WHOLE_LAUNCHES = 4, WHOLE_SAMPLES = 16 };
/* A stratum with this share of the kernels' time is sampled even when the budget is spent. */
#define SIGNIFICANCE 0.02
/* Going round the passes, and taking the counters back from another process. */
#define ROUND_COST (40 * MILLISECOND)
#define REOPENING_COST (200 * MILLISECOND)
#define PATIENCE SECOND
enum {
    /* No more samples than this while a stratum's launches grow e-fold, which bounds memory. */
    MOST_SAMPLES = 64,
    /* And no fewer, where they differ. */
    UNSTEADY_SAMPLES = 6,
    SHORTEST_STEADY_GAP = 32,
    /* A visit to another pass ends when this many launches, at most, have needed nothing there. */
    LONGEST_QUIET = 256,
    /* Tensor cores do about this many times the FLOPs of other pipes in the same time. */
    TENSOR_WEIGHT = 10,
    MAX_TRIALS = 3,
    MAX_BACKOFF = 6,
};

void schedule_start(struct session *session) {
    int64_t time = now();
    session->budget = (struct budget){.began = time, .random = {time, time >> 16, time >> 32}};
}

static int64_t credit_left(const struct budget *budget, double share) {
    return (int64_t)(share * (double)(now() - budget->began)) - budget->spent;
}

bool is_on_trial(const struct kernel *kernel) {
    return kernel_kinds(kernel) & (LAUNCHES | POLLS) ||
           (kernel->kinds & MAY_WAIT && !kernel->independent);
}

bool can_be_sampled(const struct kernel *kernel) {
    return kernel->reachable && !(kernel->kinds & COMMUNICATES) &&
           !(is_on_trial(kernel) && kernel->failed_trials >= MAX_TRIALS);
}

/* Those that give most of its FLOPs. None for a kernel that has no FLOPs. */
static metric_mask main_metrics(const struct card *card, const struct kernel *kernel) {
    if (!(kernel->kinds & (ARITHMETIC | TENSOR)))
        return 0;
    bool read = !(kernel->kinds & UNREAD) && can_be_sampled(kernel);
    metric_mask main = 0;
    if (read && kernel->kinds & TENSOR)
        main = card_metrics_of(card, kernel->kinds & TENSOR);
    else if (read && !is_on_trial(kernel))
        main = card_metrics_of(card, ARITHMETIC);
    return main ?: card_metrics_of(card, TRAFFIC);
}

/* A patched launch returns only when the kernel has ended, so one that waits would hang. */
static metric_mask all_metrics(const struct card *card, const struct kernel *kernel) {
    unsigned kinds = kernel->kinds & (is_on_trial(kernel) ? TENSOR : ARITHMETIC | TENSOR);
    return card_metrics_of(card, kinds | TRAFFIC);
}

static bool is_unsteady(const struct stratum *stratum) {
    double latest = (double)stratum_latest(stratum);
    double drift = fabs(latest - ((double)stratum->time_at_last_sample ?: latest));
    return stratum->counts_differ ||
           fmax(drift, (double)stratum_deviation(stratum)) > UNSTEADINESS * latest + JITTER;
}

static bool is_quiet(const struct session *session, uint64_t ahead) {
    uint64_t needed = MIN(4 * (strata.count - 1), LONGEST_QUIET);
    return session->budget.launches_since_sample + ahead >= needed;
}

/* A stratum that no time has come in for may be the program's only one. */
static bool matters(const struct budget *budget, const struct stratum *stratum, uint64_t position) {
    return position >= WHOLE_LAUNCHES &&
           (!stratum->timed || stratum->sum > SIGNIFICANCE * budget->kernel_time);
}

/* A kernel's first launch, and each launch of a program that may yet turn out short. */
static bool is_urgent(const struct session *session, const struct stratum *stratum,
                      uint64_t position, metric_mask main) {
    const struct budget *budget = &session->budget;
    bool affordable = credit_left(budget, SHARE) > -ALLOWANCE / 2;
    bool is_first = !(stratum->kernel->counted_on >> stratum->device & 1);
    bool is_whole = !budget->missed_a_launch &&
                    (position < WHOLE_LAUNCHES || stratum->spent < WHOLE_COST) &&
                    (budget->samples < WHOLE_SAMPLES || affordable);
    /* Between tensor kernels, the others would have the profiler go round all the time. */
    bool may_turn = stratum->kernel->kinds & TENSOR || !budget->uses_tensor || affordable;
    return (is_first || is_whole) && (main & range_metrics(&session->profiler) || may_turn);
}

/* What it is due to be sampled for, as far as that can be paid for. */
static metric_mask affordable_metrics(const struct session *session, const struct stratum *stratum,
                                      uint64_t position, metric_mask main) {
    const struct budget *budget = &session->budget;
    metric_mask here = range_metrics(&session->profiler);
    metric_mask all = all_metrics(session->card, stratum->kernel),
                missing = all & ~stratum->sampled;
    metric_mask due = position >= stratum->due ? main : 0;
    int64_t credit = credit_left(budget, SHARE) - (here ? 0 : REOPENING_COST);
    bool at_home = !budget->home || here & budget->home;
    metric_mask wanted = 0;
    /* The range round the others checks the hardware's samples, so more of those can wait. */
    metric_mask pressing = due & card_metrics_of(session->card, ARITHMETIC);
    if (matters(budget, stratum, position)) {
        wanted |= here || !(stratum->sampled & main) ? missing : 0;
        wanted |= at_home ? pressing & here : 0;
        if (is_unsteady(stratum) && credit_left(budget, UNSTEADY_SHARE) > -ALLOWANCE)
            wanted |= pressing & budget->home || stratum->counts_differ ? pressing : 0;
    }
    /* A visit to another pass should serve all strata at once. */
    if (credit > -ALLOWANCE)
        wanted |= (missing & main) | ((at_home ? pressing : missing) & here);
    if (credit > 0)
        wanted |= (stratum->wanted | due) & (credit > ROUND_COST ? all : all & here);
    return wanted;
}

struct choice schedule_choose(const struct session *session, const struct stratum *stratum,
                              uint64_t ahead) {
    const struct budget *budget = &session->budget;
    uint64_t position = stratum->launches + ahead;
    /* Most launches end here. */
    if (budget->missed_a_launch && !stratum->wanted && position < stratum->due)
        return (struct choice){0};
    if (!can_be_sampled(stratum->kernel) || (budget->retry_at && now() < budget->retry_at))
        return (struct choice){0};
    metric_mask main = main_metrics(session->card, stratum->kernel);
    if (main && is_urgent(session, stratum, position, main))
        return (struct choice){main, true};
    /* The counters start with the first kernel of all, and not in the middle of the run. */
    if (!main && !session->counting_since && !session->waited_for_turn)
        return (struct choice){card_metrics_of(session->card, TRAFFIC), true};
    metric_mask wanted = affordable_metrics(session, stratum, position, main);
    metric_mask here = wanted & range_metrics(&session->profiler);
    if (here || !is_quiet(session, ahead))
        return (struct choice){here, false};
    return (struct choice){wanted & main ?: wanted, false};
}

metric_mask schedule_turn(const struct session *session, bool covering) {
    const struct budget *budget = &session->budget;
    metric_mask here = range_metrics(&session->profiler);
    if (budget->retry_at && now() < budget->retry_at)
        return 0;
    if (covering) {
        metric_mask traffic = card_metrics_of(session->card, TRAFFIC);
        bool affordable = credit_left(budget, SHARE) > -ALLOWANCE;
        return (here & traffic && session->profiler.set == ROTATING_WITH_TENSOR) || !affordable
                   ? 0
                   : traffic;
    }
    return here && !(here & budget->home) && is_quiet(session, 0) ? budget->home : 0;
}

void schedule_pass_over(struct session *session, struct stratum *stratum) {
    struct budget *budget = &session->budget;
    budget->launches_since_sample++;
    budget->missed_a_launch |= (stratum->kernel->kinds & (ARITHMETIC | TENSOR)) != 0;
    budget->busy_until = MAX(budget->busy_until, now()) + stratum_latest(stratum);
    if (++stratum->launches >= stratum->all_due) {
        stratum->wanted = all_metrics(session->card, stratum->kernel);
        stratum->all_due = 2 * stratum->launches;
    }
}

/* In launches. The host runs far ahead of the trace, so it cannot wait for a sign of change. */
static double mean_gap(const struct stratum *stratum, bool patched) {
    bool unsteady = is_unsteady(stratum);
    double launches = (double)stratum->launches;
    double mean = stratum->sum / (double)MAX(stratum->timed, 1);
    double gap = (double)stratum->cost / fmax(mean, 1) / (unsteady ? UNSTEADY_RATE : STEADY_RATE);
    /* Under hardware counters, the range round the other launches checks the samples. */
    if (patched)
        gap = fmin(gap, unsteady ? launches / UNSTEADY_SAMPLES : launches + SHORTEST_STEADY_GAP);
    return fmax(gap, launches / MOST_SAMPLES);
}

void schedule_sampled(struct session *session, struct stratum *stratum, metric_mask metrics,
                      int64_t cost) {
    struct budget *budget = &session->budget;
    struct kernel *kernel = stratum->kernel;
    budget->samples++;
    budget->launches_since_sample = 0;
    budget->missed_a_launch |= kernel->kinds & (ARITHMETIC | TENSOR) && !is_on_trial(kernel) &&
                               kernel->counted_on >> stratum->device & 1 &&
                               !(metrics & main_metrics(session->card, kernel));
    stratum->launches++;
    stratum->wanted =
        (stratum->wanted | ~stratum->sampled) & ~metrics & all_metrics(session->card, kernel);
    stratum->sampled |= metrics;
    stratum->all_due = MAX(stratum->all_due, 2 * stratum->launches);
    /* A kernel's first sample also pays for patching it. */
    stratum->spent += kernel->counted_on ? cost : 0;
    kernel->counted_on |= UINT64_C(1) << stratum->device;
    metric_mask main = main_metrics(session->card, kernel);
    if (!main) {
        stratum->due = UINT64_MAX;
    } else if (metrics & main) {
        stratum->cost = cost;
        double gap = mean_gap(stratum, metrics & card_metrics_of(session->card, ARITHMETIC));
        /* At random, so as never to fall in step with a period of the program's. */
        stratum->due = stratum->launches + (uint64_t)(gap * (0.5 + erand48(budget->random)));
        stratum->was_steady = !is_unsteady(stratum);
        stratum->time_at_last_sample = stratum_latest(stratum);
    }
}

void schedule_timed(struct session *session, struct stratum *stratum, int64_t nanoseconds) {
    struct budget *budget = &session->budget;
    const struct kernel *kernel = stratum->kernel;
    /* The gap was drawn for launches that were all alike. */
    if (stratum->was_steady && is_unsteady(stratum)) {
        stratum->was_steady = false;
        stratum->due = stratum->launches;
    }
    budget->kernel_time += (double)nanoseconds;
    metric_mask main = kernel->kinds & COMMUNICATES ? 0 : main_metrics(session->card, kernel);
    if (!main)
        return;
    double *demand = &budget->demand[__builtin_ctzll(main)];
    *demand += (double)nanoseconds * (kernel->kinds & TENSOR ? TENSOR_WEIGHT : 1);
    if (!budget->home || *demand > budget->demand[__builtin_ctzll(budget->home)])
        budget->home = main & -main;
}

int64_t schedule_patience(const struct session *session) {
    const struct budget *budget = &session->budget;
    return (PATIENCE << budget->backoff) + MAX(budget->busy_until - now(), 0);
}

void schedule_waited(struct session *session, bool idle) {
    struct budget *budget = &session->budget;
    budget->busy_until = 0;
    budget->retry_at = idle ? 0 : now() + (PATIENCE << 2 * budget->backoff);
    budget->backoff = idle ? 0 : MIN(budget->backoff + 1, MAX_BACKOFF);
}
