#include "analyze/findings/distributed.h"
#include "analyze/measure/ranks/schedules.h"
#include "analyze/report/phrases.h"
#include "formats/base/parallel.h"
#include "formats/base/text.h"

static const struct column columns[] = {
    {"stage", COLUMN_INTEGER, "From 0"},
    {"schedule", COLUMN_TEXT, "gpipe, 1f1b, interleaved, or another's own name"},
    {"num_stages", COLUMN_INTEGER, "Stages on all ranks together", COLUMN_DATA_ONLY},
    {"num_microbatches", COLUMN_INTEGER, "Microbatches in a step", COLUMN_DATA_ONLY},
    {"microbatches", COLUMN_INTEGER, "Microbatches in a step", COLUMN_PEOPLE_ONLY | COLUMN_MINOR},
    {"peak_activations_per_stage", COLUMN_INTEGER, "The most microbatches held at once", COLUMN_DATA_ONLY},
    {"held", COLUMN_INTEGER, "The most microbatches held at once", COLUMN_PEOPLE_ONLY},
    {"theory", COLUMN_INTEGER, "How many the schedule should hold", COLUMN_HIDE_EMPTY},
    {"peak_activation_bytes", COLUMN_BYTES, "The most that the microbatches in flight held", COLUMN_DATA_ONLY},
    {"in_flight", COLUMN_BYTES, "The most that the microbatches in flight held", COLUMN_PEOPLE_ONLY},
    {"kept_outputs", COLUMN_BYTES, "Outputs that stayed after their backward pass"},
    {"merged_outputs", COLUMN_BYTES, "The copy that joins them when the step ends", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"received", COLUMN_BYTES, "Inputs from the stage before", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"rank_peak", COLUMN_BYTES, "The rank's highest allocated total", COLUMN_MINOR},
    {"module", COLUMN_TEXT, "The stage's module", COLUMN_DATA_ONLY},
};

static const struct column theory_columns[] = {
    {"stage", COLUMN_INTEGER, "From 0"},
    {"gpipe", COLUMN_INTEGER, "Microbatches held at once under GPipe"},
    {"1f1b", COLUMN_INTEGER, "The same under 1F1B"},
    {"interleaved", COLUMN_INTEGER, "The same under interleaved 1F1B", COLUMN_HIDE_EMPTY},
    {"interleaved_rank", COLUMN_INTEGER, "The rank that runs the stage when interleaved", COLUMN_HIDE_EMPTY},
};

static const struct table_spec table = {"pipeline", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_ACROSS};
static const struct table_spec theory_table = {"theory", NULL, COLUMNS(theory_columns),
                                               TABLE_NO_SCOPE | TABLE_PEOPLE_ONLY};

static const struct option_spec options[] = {
    {"stages", 0, "N", "With no trace: the number of stages"},
    {"microbatches", 0, "N", "With no trace: the number of microbatches in a step"},
    {"stages-per-rank", 0, "N", "With no trace: for the interleaved schedule (default 2)"},
};

/* 0 where there is none: for other schedules, and for evaluation. */
static uint32_t theory_of(const struct stage *stage) {
    struct pipeline_shape shape = {.stages = stage->stages, .ranks = stage->ranks, .microbatches = stage->microbatches};
    if (!stage->schedule || !stage->trained || !schedule_parse(stage->schedule, &shape.kind)) return 0;
    return schedule_check(&shape, NULL) && stage->index < shape.stages ? schedule_held(&shape, stage->index) : 0;
}

/* `scope` is NULL for a stage that exists only in theory. */
static struct row *add_row(const struct stage *stage, const struct scope *scope, const struct origin *origin,
                           struct document *document) {
    struct row *row = table_add_row(document_table(document, &table), origin);
    row_integer(row, stage->index);
    row_text(row, stage->schedule);
    row_maybe(row, stage->stages, stage->stages);
    for (int form = 0; form < 2; form++) row_maybe(row, stage->microbatches, stage->microbatches);
    for (int form = 0; form < 2; form++) row_integer(row, stage->held);
    row_maybe(row, theory_of(stage), theory_of(stage));
    if (!scope) return row;
    for (int form = 0; form < 2; form++) row_integer(row, (int64_t)stage->held_bytes);
    row_integer(row, (int64_t)stage->kept_bytes);
    row_integer(row, (int64_t)stage->merged_bytes);
    row_integer(row, (int64_t)stage->received_bytes);
    row_integer(row, (int64_t)scope->levels->peak_allocated);
    row_text(row, node_name(scope->process, stage->node));
    row->key = scope->levels->peak.position;
    return row;
}

static bool read_count(const struct request *request, const char *name, uint32_t *count, struct error *error) {
    int number = (int)*count;
    if (!request_number(request, name, 1, &number, error)) return false;
    *count = (uint32_t)number;
    return number || error_set(error, "pipeline needs a trace, or else --stages N and --microbatches N");
}

static void add_theory(const struct request *request, const struct pipeline_shape *shapes, int kinds,
                       struct document *document) {
    uint32_t stages = shapes->stages;
    if (format_is_for_people(request->render.format)) {
        for (uint32_t index = 0; index < stages; index++) {
            struct row *row = table_add_row(document_table(document, &theory_table), NULL);
            row_integer(row, index);
            for (int kind = 0; kind < kinds; kind++) row_integer(row, schedule_held(&shapes[kind], index));
            if (kinds == SCHEDULE_COUNT) row_integer(row, index % shapes[SCHEDULE_INTERLEAVED].ranks);
        }
        return;
    }
    for (const struct pipeline_shape *shape = shapes; shape < shapes + kinds; shape++) {
        for (uint32_t index = 0; index < stages; index++) {
            struct stage stage = {
                (char *)schedule_name(shape->kind), index, 0, stages, shape->ranks, shape->microbatches, true,
                schedule_held(shape, index)};
            add_row(&stage, NULL, &(struct origin){.rank = (int)(index % shape->ranks), .device = ANY}, document);
        }
    }
}

static void say_theory(const struct pipeline_shape *shape, struct document *document) {
    static const char *const titles[SCHEDULE_COUNT] = {"GPipe", "1F1B", "Interleaved 1F1B"};
    unsigned long long all = 0;
    uint32_t worst = 0;
    for (uint32_t index = 0; index < shape->stages; index++) {
        uint32_t held = schedule_held(shape, index);
        all += held;
        worst = MAXIMUM(worst, held);
    }
    document_say(document, NULL, SENTENCE_TEXT, "%s, on %u rank%s: %u on the worst stage, and %llu over all stages.",
                 titles[shape->kind], shape->ranks, text_plural(shape->ranks), worst, all);
}

static bool build_theory(const struct request *request, struct document *document, struct error *error) {
    uint32_t stages = 0, microbatches = 0, per_rank = 2;
    if (!read_count(request, "stages", &stages, error) || !read_count(request, "microbatches", &microbatches, error) ||
        !read_count(request, "stages-per-rank", &per_rank, error))
        return false;
    struct pipeline_shape shapes[] = {{SCHEDULE_GPIPE, stages, stages, microbatches},
                                      {SCHEDULE_1F1B, stages, stages, microbatches},
                                      {SCHEDULE_INTERLEAVED, stages, stages / per_rank, microbatches}};
    if (!schedule_check(shapes, error)) return false;
    struct error why;
    bool interleaves = stages % per_rank
                           ? error_set(&why, "%u stage%s cannot be split %u to a rank (see --stages-per-rank)", stages,
                                       text_plural(stages), per_rank)
                           : schedule_check(&shapes[SCHEDULE_INTERLEAVED], &why);
    int kinds = interleaves ? SCHEDULE_COUNT : SCHEDULE_INTERLEAVED;
    document_say(document, NULL, SENTENCE_LEAD,
                 "Microbatches held at once, in theory, with %u stage%s and %u in a step.", stages, text_plural(stages),
                 microbatches);
    add_theory(request, shapes, kinds, document);
    for (int kind = 0; kind < kinds; kind++) say_theory(&shapes[kind], document);
    if (!interleaves) document_say(document, NULL, SENTENCE_NOTE, "No interleaved schedule: %s.", why.message);
    if (microbatches < stages)
        document_say(document, NULL, SENTENCE_NOTE, "PyTorch's 1F1B refuses fewer microbatches than stages.");
    return true;
}

struct measuring {
    struct scopes scopes;
    struct stages *stages;
};

struct entry {
    const struct scope *scope;
    const struct stage *stage;
};

static void measure(size_t index, void *context) {
    struct measuring *measuring = context;
    stages_measure(&measuring->stages[index], &measuring->scopes.items[index]);
}

static int compare_pipelines(const struct entry *a, const struct entry *b) {
    int names = strcmp(a->stage->schedule ? a->stage->schedule : "", b->stage->schedule ? b->stage->schedule : "");
    if (a->scope->origin.attempt != b->scope->origin.attempt)
        return COMPARE(a->scope->origin.attempt, b->scope->origin.attempt);
    if (a->stage->stages != b->stage->stages) return COMPARE(a->stage->stages, b->stage->stages);
    return names ? names : COMPARE(a->stage->microbatches, b->stage->microbatches);
}

static uint64_t bytes_of(const struct stage *stage) { return stage->held_bytes + stage->kept_bytes; }

/* Of the ranks that run the same stage, as with data parallelism beside the pipeline, the worst is first. */
static int by_stage(const void *first, const void *second) {
    const struct entry *a = first, *b = second;
    if (compare_pipelines(a, b)) return compare_pipelines(a, b);
    if (a->stage->index != b->stage->index) return COMPARE(a->stage->index, b->stage->index);
    if (bytes_of(a->stage) != bytes_of(b->stage)) return COMPARE(bytes_of(b->stage), bytes_of(a->stage));
    return COMPARE(a->scope->origin.rank, b->scope->origin.rank);
}

/* For the entries of one pipeline. */
static void say_answer(const struct request *request, const struct entry *entries, size_t count,
                       struct document *document) {
    const struct entry *worst = entries;
    for (size_t i = 1; i < count; i++)
        if (entries[i].stage->held_bytes > worst->stage->held_bytes) worst = &entries[i];
    const struct stage *stage = worst->stage;
    struct buffer text = {0};
    if (stage->schedule)
        buffer_print(&text, " of %u, under %s with %u microbatches a step,", stage->stages, stage->schedule,
                     stage->microbatches);
    document_say(document, NULL, SENTENCE_LEAD,
                 "Stage %u%s holds the most: %s for %u microbatch%s in flight, on rank %d.", stage->index,
                 buffer_text(&text), request_size(request, stage->held_bytes).text, stage->held,
                 stage->held == 1 ? "" : "es", worst->scope->origin.rank);
    buffer_clear(&text);
}

static void show(const struct request *request, const struct entry *entries, size_t count, struct document *document) {
    struct findings found = {0};
    size_t hidden = 0;
    for (size_t first = 0, i = 1; i <= count; i++) {
        if (i < count && !compare_pipelines(&entries[first], &entries[i])) continue;
        say_answer(request, &entries[first], i - first, document);
        first = i;
    }
    for (const struct entry *entry = entries; entry < entries + count; entry++) {
        struct row *row = add_row(entry->stage, entry->scope, &entry->scope->origin, document);
        row->data_only = !request->render.unfold && entry > entries && !compare_pipelines(entry - 1, entry) &&
                         entry[-1].stage->index == entry->stage->index && entry[-1].scope != entry->scope;
        hidden += row->data_only;
        findings_of_stage(request, entry->scope, entry->stage, &found);
    }
    findings_show(&found, document);
    findings_clear(&found);
    if (hidden && format_is_for_people(request->render.format))
        document_say(document, NULL, SENTENCE_NOTE,
                     "Several ranks run each stage, and the one that holds most is shown; --unfold shows all.");
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    if (!request->run) return build_theory(request, document, error);
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (arguments_value(request->arguments, options[i].name))
            return error_set(error, "--%s is for theory alone, with no trace; to predict a change, see `whatif`",
                             options[i].name);
    struct measuring measuring;
    if (!placement_scopes(request, NULL, &measuring.scopes, error)) return false;
    measuring.stages = memory_zeroed(measuring.scopes.count, sizeof *measuring.stages);
    parallel_for(measuring.scopes.count, measure, &measuring);
    ARRAY(struct entry) entries = {0};
    for (size_t i = 0; i < measuring.scopes.count; i++)
        array_each (stage, &measuring.stages[i])
            *array_push(&entries) = (struct entry){&measuring.scopes.items[i], stage};
    array_sort(&entries, by_stage);
    if (entries.count)
        show(request, entries.items, entries.count, document);
    else
        placement_say_none(request, "schedules of torch.distributed.pipelining", document);
    for (size_t i = 0; i < measuring.scopes.count; i++) stages_clear(&measuring.stages[i]);
    free(measuring.stages);
    array_clear(&entries);
    scopes_clear(&measuring.scopes);
    return true;
}

const struct report pipeline_report = {
    .name = "pipeline",
    .about = "Microbatches that each pipeline stage holds, measured and in theory",
    .usage = "TRACE... | --stages N --microbatches N [OPTION...]",
    .description = "With p stages and m microbatches, GPipe holds m on each stage, and 1F1B holds min(p - s, m) on "
                   "stage s. Interleaved 1F1B holds what PyTorch's order of passes comes to.",
    .options = options,
    .option_count = COUNT_OF(options),
    .tables = {&table, &findings_table},
    .build = build,
    .trace_optional = true,
};
