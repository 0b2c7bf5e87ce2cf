/* One kind of change that can be predicted. A pass is a folder with keys.h and pass.c, and a line in meson.build. */
#pragma once

#include "analyze/predict/prediction.h"
#include "analyze/predict/script/layers.h"

/* A model on its way to becoming forecasts: one rank's, or that of a whole pipeline. */
struct draft {
    struct prediction *prediction;
    const struct recorded_run *recording;
    const struct settings *settings;
    const struct recorded_process *source; /* the first, of a pipeline's */
    struct script script;
    struct layers layers; /* those that may be changed, if a pass has looked for them */
    bool *chosen;         /* by node: those that are */
    struct layers units;  /* those that can be shared out, if a pass `needs_units` */
    bool needs_units;
    struct forecasts ranks; /* in PASS_SPREAD, instead of the script */
    double time;            /* in PASS_SPREAD: microseconds for the samples of one recorded iteration */
    void **state;           /* the running pass's own, for the life of the prediction */
    struct error *error;
};

/* Every pass that is asked for takes one step before any takes the next. */
enum pass_step {
    PASS_OPEN,    /* changes a recorded rank's script, while its blocks are still those of the recorded run */
    PASS_JOIN,    /* makes one model of all the ranks, which are otherwise predicted apart */
    PASS_PREPARE, /* does what need be done only once, however many choices are tried */
    PASS_CHOOSE,  /* may call draft_fits() */
    PASS_REWRITE, /* changes a copy of the script, which still shows what autograd saves */
    PASS_SPREAD,  /* changes the ranks, of which there is one at first */
    PASS_STEP_COUNT,
};

/* Any function but `is_asked` may be NULL. One that fails has filled in the error. */
struct whatif_pass {
    bool (*is_asked)(const struct settings *settings);

    /* These run whether it is asked for or not. The first takes out of the file's settings what the flags contradict;
     * the second fills in what is implied, and refuses what makes no sense; the third studies each recorded rank. */
    void (*yield_to_flags)(struct settings *file, const struct settings *flags);
    bool (*settle)(struct settings *settings, struct error *error);
    bool (*load)(struct recorded_run *recording, struct recorded_process *source, const struct settings *settings,
                 struct error *error);

    bool (*steps[PASS_STEP_COUNT])(struct draft *draft);
    void (*clear_state)(void *state);

    /* The share of the budget that is to stay free for its error: always, and beyond that. */
    double least_margin;
    double (*margin)(const struct prediction *prediction, const struct recorded_process *source,
                     const struct settings *settings);
    bool moves_gaps; /* the allocator's, for which one more margin is left however many passes do */

    /* What it changed, as "batch size 16"; and sentences on how far to trust that. */
    void (*words)(const struct prediction *prediction, const struct settings *settings, struct remarks *words);
    void (*notes)(const struct recorded_run *recording, const struct settings *settings, struct remarks *notes);
};

/* Ended by NULL. */
extern const struct whatif_pass *const passes[];

/* Another recorded rank's script, after PASS_OPEN. Clear it after a failure too. */
bool draft_open_rank(const struct draft *draft, const struct recorded_process *source, struct script *script);
struct forecast *draft_add_rank(struct draft *draft, const struct recorded_process *source, int rank);
/* Whether it would fit safely, as it now stands. */
bool draft_fits(const struct draft *draft);
