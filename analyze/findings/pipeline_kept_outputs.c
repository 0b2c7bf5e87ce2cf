/* Outputs that a pipeline's stage keeps after their backward passes. */
#include "analyze/findings/internal.h"

enum { KEPT_OUTPUTS_PERCENT = 5 };

static void find(struct adviser *adviser) {
    const struct stage *stage = adviser->stage;
    enum unit unit = adviser->unit;
    uint64_t bytes = stage->kept_bytes + stage->merged_bytes;
    if (!stage->trained || stage->kept_bytes <= stage->kept_by_one ||
        bytes * 100 < adviser->scope->levels->peak_allocated * KEPT_OUTPUTS_PERCENT)
        return;
    /* Under GPipe every output is in flight at the peak anyway. */
    if (stage->held == stage->microbatches && bytes <= stage->held_bytes) return;
    bool merges = stage->merged_bytes;
    struct finding *finding = adviser_bound(adviser, bytes);
    finding->title =
        text_format("Stage %u keeps %s of outputs after their backward passes, beside %s in flight%s%s%s", stage->index,
                    size_text(stage->kept_bytes, unit).text, size_text(stage->held_bytes, unit).text,
                    merges ? ", and joins them in a copy of " : "",
                    merges ? size_text(stage->merged_bytes, unit).text : "", merges ? " when the step ends" : "");
    finding->evidence = memory_string("This grows with the number of microbatches, whatever the schedule.");
    finding->change = memory_string(
        merges ? "If only the losses are needed, pass return_outputs=False to step(); in a release without it, compute "
                 "the loss inside the last stage, so that its output is small."
               : "Look for what holds on to the stage's outputs or activations.");
}

const struct waste pipeline_kept_outputs_waste = {"pipeline_kept_outputs", find, EVIDENCE_STAGE};
