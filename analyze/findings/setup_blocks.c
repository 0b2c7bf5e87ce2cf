/* Blocks from set-up that belong to no model or optimizer. */
#include "analyze/findings/internal.h"
#include "analyze/replay/user_lines.h"
#include "formats/event/facts.h"

enum { SETUP_PERCENT = 3 };

/* Targets are never passed to the model, but have the size of what it takes or returns. */
static bool is_left_from_setup(const struct adviser *adviser, const struct script_block *block) {
    return block->recorded.phase == PHASE_SETUP && block->category == CATEGORY_OTHER &&
           !(block->recorded.marks & BLOCK_PREEXISTING) && adviser_is_at_peak(adviser, block) &&
           block->death > adviser->passes.forwards.items[1].begin &&
           !map_get(&adviser->passes.batch_sizes, block->size);
}

/* Its blocks go at `from`. Returns how many lines made them. */
static size_t remove_leftovers(struct adviser *adviser, struct share_of_peak *share, uint32_t from) {
    struct user_lines user_lines = {adviser->process};
    struct map bytes = {0}, lines = {0};
    array_each (block, &adviser->script.blocks) {
        if (!block->recorded.size || !is_left_from_setup(adviser, block)) continue;
        uint64_t key = user_lines_key(&user_lines, block->recorded.stack);
        map_put(&bytes, key, map_get(&bytes, key) + block->recorded.size);
    }
    array_each (block, &adviser->script.blocks) {
        if (!is_left_from_setup(adviser, block)) continue;
        uint64_t key = user_lines_key(&user_lines, block->recorded.stack);
        if (map_get(&bytes, key) < adviser->peak / 100 * SETUP_PERCENT) continue;
        cure_remove(adviser, share, block, from, NEVER);
        map_put(&lines, key, 1);
    }
    size_t count = lines.count;
    map_clear(&user_lines.keys);
    map_clear(&bytes);
    map_clear(&lines);
    return count;
}

static void find(struct adviser *adviser) {
    /* Without recorded roles, a weight looks like any other block from set-up. */
    if (catalog_fact(adviser->process->catalog, FACT_ORIGIN) || adviser->passes.forwards.count < 2) return;
    const struct iteration *setup = &survey_of(adviser->process)->iterations.items[0];
    bool on_host = !device_is_accelerator(adviser->scope->device);
    struct share_of_peak share = {0};
    uint32_t from = on_host && !setup->number ? script_place_after(&adviser->script, setup->range.last) : 0;
    size_t lines = remove_leftovers(adviser, &share, from);
    struct finding *finding = adviser_propose(adviser, share.largest);
    if (!finding) return;
    finding->position = share.largest->recorded.birth;
    finding->is_bound = true; /* training may need some */
    finding->remedy = "`del` those that training does not read";
    finding->title = memory_string("Large blocks from set-up belong to no model or optimizer");
    finding->evidence = text_format(
        "%s in %" PRIu64 " block%s, %sfrom %s, is still live at the peak, and was never passed to the model.",
        size_text(share.bytes, adviser->unit).text, share.blocks, text_plural(share.blocks),
        lines > 1 ? "the largest " : "", phrase_place(adviser->process, share.largest->recorded.stack).text);
    finding->change = text_format(
        "The trace does not show whether training reads it. %s",
        on_host ? "If not, `del` it before the loop; load a checkpoint with `mmap=True`."
                : "If not, `del` it before the loop, or load it with `map_location=\"cpu\"`. If it is data, keep it on "
                  "the CPU, and move a batch at a time.");
}

const struct waste setup_blocks_waste = {"setup_blocks", find};
