#include "analyze/findings/distributed.h"

#include "analyze/measure/ranks/placement.h"
#include "analyze/report/phrases.h"

enum { ONE_UNIT_PERCENT = 80, KEPT_OUTPUTS_PERCENT = 5, SET_UP_PERCENT = 10 };

static const struct column columns[] = {
    {"finding", COLUMN_TEXT, "A fixed name for the kind of waste"},
    {"bytes", COLUMN_BYTES, "What is held for that reason"},
    {"problem", COLUMN_TEXT, "What was seen"},
    {"remedy", COLUMN_TEXT, "What to change"},
};

const struct table_spec findings_table = {"findings", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_DATA_ONLY};

static void add(struct distributed_findings *found, const struct scope *scope, const char *name, uint64_t bytes,
                const char *remedy, const char *format, ...) __attribute__((format(printf, 6, 7)));

static void add(struct distributed_findings *found, const struct scope *scope, const char *name, uint64_t bytes,
                const char *remedy, const char *format, ...) {
    struct distributed_finding *finding = array_push(found);
    *finding = (struct distributed_finding){name, scope->origin, bytes, .remedy = remedy};
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(finding->problem, sizeof finding->problem, format, arguments);
    va_end(arguments);
}

static double percent(uint64_t part, uint64_t whole) { return whole ? 100.0 * (double)part / (double)whole : 0; }

/* The unsharded parameters of the model that the unit is in. */
static uint64_t model_bytes(const struct tree *tree, const struct sharding *sharding, const struct sharded_unit *unit) {
    uint32_t root = tree_ancestor(tree, unit->node, 1);
    uint64_t bytes = 0;
    array_each (other, &sharding->units) bytes += tree_contains(tree, root, other->node) ? other->parameter_bytes : 0;
    return bytes;
}

static void find_one_unit(const struct request *request, const struct scope *scope, const struct sharding *sharding,
                          struct distributed_findings *found) {
    const struct tree *tree = &scope->process->tree;
    const struct sharded_unit *unit = sharding_largest(sharding);
    if (!unit || tree->nodes.items[unit->node].end == unit->node + 1) return; /* a leaf cannot be split */
    /* With its blocks sharded already, what is left is a large embedding or head. */
    if (unit != array_last(&sharding->units) && tree_contains(tree, unit->node, unit[1].node)) return;
    double share = percent(unit->parameter_bytes, model_bytes(tree, sharding, unit));
    if (share < ONE_UNIT_PERCENT) return;
    add(found, scope, "fsdp_one_unit", sharding_unsharded_at_peak(scope),
        "Make each block a unit: call fully_shard() on each before the root, or give the wrapper an auto_wrap_policy.",
        "One unit, %s, has %.0f%% of the model's parameters, so every rank gathers %s at once and holds their full "
        "gradients: sharding does little for the peak.",
        tree->nodes.items[unit->node].name, share,
        request_size(request, unit->traffic[COLLECTIVE_ALL_GATHER].largest).text);
}

static void find_set_up(const struct request *request, const struct scope *scope, struct distributed_findings *found) {
    uint64_t peak = scope->levels->peak_allocated, later = 0;
    for (size_t i = 0; i < scope->levels->iterations.count; i++)
        if (scope->survey->iterations.items[i].number)
            later = MAXIMUM(later, scope->levels->iterations.items[i].peak_allocated);
    uint64_t model = scope->levels->peak_categories[CATEGORY_PARAMETER] + sharding_unsharded_at_peak(scope);
    if (!later || percent(peak - later, peak) < SET_UP_PERCENT || model < peak / 2) return;
    add(found, scope, "fsdp_set_up", peak - later,
        "Build the model on the meta device, shard it, and only then allocate and load its weights.",
        "The peak comes in set-up, while the model is still whole: %s, against %s in training.",
        request_size(request, peak).text, request_size(request, later).text);
}

void findings_of_sharding(const struct request *request, const struct scope *scope, const struct sharding *sharding,
                          struct distributed_findings *found) {
    if (sharding->total.shards == 1) {
        add(found, scope, "fsdp_one_shard", sharding->total.unsharded,
            "Shard over more ranks, with a strategy other than NO_SHARD.",
            "FSDP has one shard here, so the rank holds every parameter, gradient and optimizer state whole.");
        return;
    }
    find_one_unit(request, scope, sharding, found);
    if (sharding->gradients_kept)
        add(found, scope, "fsdp_full_gradients", sharding->gradients_kept,
            "Accumulate without no_sync() or set_requires_gradient_sync(False): each pass then adds to the shards, "
            "for one more reduce-scatter a unit.",
            "%s of full gradients stay after a backward pass that does not reduce them.",
            request_size(request, sharding->gradients_kept).text);
    /* The root unit always stays gathered, and it is no larger than the largest. */
    uint64_t largest = sharding->total.traffic[COLLECTIVE_ALL_GATHER].largest;
    if (largest && sharding->parameters_kept > 2 * largest)
        add(found, scope, "fsdp_not_resharded", sharding->parameters_kept - largest,
            "reshard_after_forward=True, or FULL_SHARD, frees them, for one more all-gather a unit.",
            "%s of gathered parameters stay from the forward pass to the backward pass.",
            request_size(request, sharding->parameters_kept).text);
    if (sharding->units.count) find_set_up(request, scope, found);
}

void findings_of_stage(const struct request *request, const struct scope *scope, const struct stage *stage,
                       struct distributed_findings *found) {
    uint64_t bytes = stage->kept_bytes + stage->merged_bytes;
    if (!stage->trained || stage->kept_bytes <= stage->kept_by_one ||
        percent(bytes, scope->levels->peak_allocated) < KEPT_OUTPUTS_PERCENT)
        return;
    /* Under GPipe every output is in flight at the peak anyway. */
    if (stage->held == stage->microbatches && bytes <= stage->held_bytes) return;
    bool merges = stage->merged_bytes;
    add(found, scope, "pipeline_kept_outputs", bytes,
        merges ? "If only the losses are needed, pass return_outputs=False to step(); in a release without it, compute "
                 "the "
                 "loss inside the last stage, so that its output is small."
               : "Look for what holds on to the stage's outputs or activations.",
        "Stage %u keeps %s of outputs after their backward passes, beside %s in flight%s%s%s. This grows with the "
        "number of microbatches, whatever the schedule.",
        stage->index, request_size(request, stage->kept_bytes).text, request_size(request, stage->held_bytes).text,
        merges ? ", and joins them in a copy of " : "", merges ? request_size(request, stage->merged_bytes).text : "",
        merges ? " when the step ends" : "");
}

void findings_of_placement(const struct request *request, const struct scope *scope,
                           struct distributed_findings *found) {
    const struct process *process = scope->process, *host = placement_host_of(process, scope->device);
    if (!host || !scope->levels->peak_allocated) return;
    struct replay *replay = replay_open_after(process, scope->levels->peak.position);
    struct groups lines = {0};
    groups_gather(&lines, process, replay_moment(replay), scope->device, NODE_NONE, GROUP_BY_LINE);
    bool placed = lines.count && lines.items[0].frame;
    add(found, scope, "foreign_device", scope->levels->peak_allocated,
        "Give torch.load() a map_location, and call torch.cuda.set_device() before anything uses \"cuda\". Each such "
        "rank also opens a CUDA context there, which these figures leave out.",
        "Rank %d works on %s, but holds up to %s on %s, which is rank %d's%s%s.", process->rank,
        device_name(placement_own_device(process)), request_size(request, scope->levels->peak_allocated).text,
        device_name(scope->device), host->rank, placed ? ", from " : "",
        placed ? phrase_group_line(process, &lines.items[0]).text : "");
    array_clear(&lines);
    replay_close(replay);
}

void distributed_findings(const struct request *request, const struct scope *scope,
                          struct distributed_findings *found) {
    findings_of_placement(request, scope, found);
    if (scope->device != placement_own_device(scope->process)) return;
    struct sharding sharding;
    sharding_measure(&sharding, scope);
    findings_of_sharding(request, scope, &sharding, found);
    sharding_clear(&sharding);
    struct stages stages;
    stages_measure(&stages, scope);
    array_each (stage, &stages) findings_of_stage(request, scope, stage, found);
    stages_clear(&stages);
}

void findings_show(const struct distributed_findings *found, struct document *document) {
    ARRAY(const struct distributed_finding *) largest = {0};
    array_each (finding, found) {
        struct row *row = table_add_row(document_table(document, &findings_table), &finding->origin);
        row_text(row, finding->name);
        row_integer(row, (int64_t)finding->bytes);
        row_text(row, finding->problem);
        row_text(row, finding->remedy);
        size_t i = 0;
        while (i < largest.count && strcmp(largest.items[i]->name, finding->name) != 0) i++;
        if (i == largest.count) *array_push(&largest) = finding;
        if (finding->bytes > largest.items[i]->bytes) largest.items[i] = finding;
    }
    array_each (finding, &largest)
        document_say(document, NULL, SENTENCE_TEXT, "%s %s", (*finding)->problem, (*finding)->remedy);
    array_clear(&largest);
}
