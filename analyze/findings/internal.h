/* Each rule looks for one kind of waste, tries its cure on the excerpt, and adds a finding if the peak falls. */
#pragma once

#include "analyze/findings/findings.h"
#include "analyze/measure/leaks/growth.h"
#include "analyze/predict/script/excerpt.h"
#include "analyze/report/wording.h"
#include "formats/base/text.h"

#include <inttypes.h>

struct adviser {
    const struct scope *scope;
    const struct process *process;
    enum unit unit;
    struct excerpt excerpt;
    struct findings *findings;
    uint64_t peak, peak_position;
};

/* Adds a finding at the peak for the caller to word, or returns NULL if the relief saves too little to mention.
 * It empties the relief. `example` is the block that stands for it. */
struct finding *adviser_propose(struct adviser *adviser, enum finding_kind kind, struct relief *relief,
                                const struct life *example);

/* What a rule's blocks hold at the peak. Zeroed is none. */
struct share_of_peak {
    uint64_t bytes, blocks;
    const struct life *largest;
};

/* Takes the whole block away from `from` up to `until`, and counts it if the peak falls in that time. */
void adviser_relieve(const struct adviser *adviser, struct relief *relief, struct share_of_peak *share,
                     const struct life *life, uint64_t from, uint64_t until);

void advise_no_backward(struct adviser *adviser);
void advise_stale_outputs(struct adviser *adviser);
void advise_huge_blocks(struct adviser *adviser);
void advise_setup_blocks(struct adviser *adviser);
void advise_optimizer_temporaries(struct adviser *adviser);
void advise_gradients(struct adviser *adviser); /* stale ones, and those that no optimizer uses */
void advise_fragmentation(struct adviser *adviser);
void advise_leaks(struct adviser *adviser);
void advise_failures(struct adviser *adviser);
