/* Each kind of waste has one file, which looks for it, tries its cure on a script of the run, and words what it found.
 */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/findings/passes.h"
#include "analyze/measure/optimized.h"
#include "analyze/measure/ranks/sharding.h"
#include "analyze/measure/ranks/stages.h"
#include "analyze/predict/script/edit.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"

#include <inttypes.h>

/* What a kind of waste is told from. Those after the first need only the adviser's first group of fields. */
enum evidence { EVIDENCE_SCRIPT, EVIDENCE_PLACEMENT, EVIDENCE_SHARDING, EVIDENCE_STAGE };

struct adviser {
    const struct scope *scope;
    const struct process *process;
    enum unit unit;
    struct findings *findings;
    const struct sharding *sharding; /* for EVIDENCE_SHARDING */
    const struct stage *stage;       /* for EVIDENCE_STAGE */

    /* From adviser_load(). */
    struct scope steady;
    struct tuning tuning; /* blocks that all of this leaves out */
    struct script script; /* all of a short run, and of a long one the highest iteration of each kind */
    struct passes passes;
    struct optimized optimized;
    struct edit cure;
    struct ranges counted; /* where a peak counts; the script goes further, to show what led there and what followed */
    uint64_t floor;        /* the highest peak of the kinds of iteration that were left out */
    uint64_t peak, peak_position;
    uint32_t peak_place;
    bool whole;
};

struct waste {
    const char *name;
    /* Adds its findings, whose `kind`, `order` and `origin` are filled in for it. `evidence` may be left out. */
    void (*find)(struct adviser *adviser);
    enum evidence evidence;
};

/* findings.c: looks for each listed waste that has this evidence. */
void adviser_find(struct adviser *adviser, enum evidence evidence);
/* distributed.c: the same for each kind of evidence that a job's ranks give. */
void advise_distributed(struct adviser *adviser);
/* out_of_memory.c */
void advise_failures(struct adviser *adviser);

/* Its `scope` then has the levels that the run would have had with no algorithm search. */
void adviser_load(struct adviser *adviser);
void adviser_clear(struct adviser *adviser);

static inline bool adviser_is_at_peak(const struct adviser *adviser, const struct script_block *block) {
    return block->birth <= adviser->peak_place && adviser->peak_place < block->death;
}

/* What a cure takes away at the peak. Zeroed is none. */
struct share_of_peak {
    uint64_t bytes, blocks;
    const struct script_block *largest;
};

/* These three make up the cure. The first takes a block away from one place up to another, and counts it in `share`,
 * which may be NULL, if the peak falls in that time. */
void cure_remove(struct adviser *adviser, struct share_of_peak *share, const struct script_block *block, uint64_t from,
                 uint64_t until);
void cure_shrink(struct adviser *adviser, const struct script_block *block, uint64_t size);
/* The change needs bytes of its own at the peak. */
void cure_need(struct adviser *adviser, uint64_t bytes);
/* How far the peak falls, wherever the new one is. The cure is then forgotten. */
uint64_t cure_saving(struct adviser *adviser);
/* Tries the cure, and adds a finding at the peak for the caller to word, or returns NULL if it saves too little to
 * mention. `example` is the block that stands for it. */
struct finding *adviser_propose(struct adviser *adviser, const struct script_block *example);
/* The same where no cure is tried: `bytes` are held for that reason, and are the most that it could save. */
struct finding *adviser_bound(struct adviser *adviser, uint64_t bytes);
