#include "analyze/findings/distributed.h"
#include "analyze/report/phrases.h"
#include "formats/base/parallel.h"
#include "formats/base/text.h"

#define TRAFFIC_COLUMNS                                                                                                \
    {"num_all_gathers", COLUMN_INTEGER, "All-gathers of parameters"},                                                  \
        {"num_reduce_scatters", COLUMN_INTEGER, "Reduce-scatters of gradients"},                                       \
        {"all_gather_bytes", COLUMN_BYTES, "Gathered in all, as whole parameters", COLUMN_MINOR}, {                    \
        "reduce_scatter_bytes", COLUMN_BYTES, "Scattered in all, as whole gradients", COLUMN_MINOR                     \
    }

static const struct column rank_columns[] = {
    {"peak_memory_mb", COLUMN_NUMBER, "The highest allocated total, in MiB"},
    {"current_memory_mb", COLUMN_NUMBER, "Allocated at the end, in MiB"},
    {"memory_saved_mb", COLUMN_NUMBER, "Parameters, gradients and optimizer state unsharded, less sharded, in MiB"},
    TRAFFIC_COLUMNS,
    {"sharded_bytes", COLUMN_BYTES, "Parameters, gradients and optimizer state that it holds", COLUMN_DATA_ONLY},
    {"unsharded_bytes", COLUMN_BYTES, "The same, had they not been sharded", COLUMN_DATA_ONLY},
    {"unsharded_at_peak", COLUMN_BYTES, "Full parameters, full gradients and their buffers", COLUMN_DATA_ONLY},
    {"unsharded_percent", COLUMN_PERCENT, "Their share of the peak", COLUMN_DATA_ONLY},
    {"largest_unit", COLUMN_TEXT, "The unit with the largest all-gather", COLUMN_DATA_ONLY},
    {"largest_unit_bytes", COLUMN_BYTES, "That all-gather", COLUMN_DATA_ONLY},
};

static const struct column unit_columns[] = {
    {"unit", COLUMN_TREE, "A module that is gathered as one, without the units inside it"},
    {"shards", COLUMN_INTEGER, "Ranks over which it is sharded"},
    {"gathered", COLUMN_BYTES, "Its largest all-gather"},
    {"saved", COLUMN_BYTES, "Its part of memory_saved_mb"},
    TRAFFIC_COLUMNS,
};

static const struct table_spec rank_table = {"fsdp", NULL, COLUMNS(rank_columns), TABLE_OF_DEVICES | TABLE_ACROSS};
static const struct table_spec unit_table = {"units", "By unit", COLUMNS(unit_columns), TABLE_OF_DEVICES};

static int64_t saved_by(const struct sharded_unit *unit) { return (int64_t)(unit->unsharded - unit->sharded); }

static double mebibytes(int64_t bytes) { return (double)bytes / (double)unit_bytes(UNIT_MIB); }

static double unsharded_percent(const struct scope *scope) {
    return 100.0 * (double)sharding_unsharded_at_peak(scope) / (double)MAXIMUM(scope->levels->peak_allocated, 1);
}

static void row_traffic(struct row *row, const struct sharded_unit *unit) {
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) row_integer(row, (int64_t)unit->traffic[kind].calls);
    for (int kind = 0; kind < COLLECTIVE_COUNT; kind++) row_integer(row, (int64_t)unit->traffic[kind].bytes);
}

static void add_rank(const struct scope *scope, const struct sharding *sharding, struct document *document) {
    const struct sharded_unit *total = &sharding->total, *largest = sharding_largest(sharding);
    struct row *row = table_add_row(document_table(document, &rank_table), &scope->origin);
    row->key = scope->levels->peak.position;
    row_number(row, mebibytes((int64_t)scope->levels->peak_allocated));
    row_number(row, mebibytes((int64_t)scope->levels->end_allocated));
    sharding->measured ? row_number(row, mebibytes(saved_by(total))) : row_null(row);
    row_traffic(row, total);
    row_maybe(row, sharding->measured, (int64_t)total->sharded);
    row_maybe(row, sharding->measured, (int64_t)total->unsharded);
    row_integer(row, (int64_t)sharding_unsharded_at_peak(scope));
    row_number(row, unsharded_percent(scope));
    row_text(row, largest ? node_name(scope->process, largest->node) : NULL);
    row_maybe(row, largest, (int64_t)total->traffic[COLLECTIVE_ALL_GATHER].largest);
}

static void add_units(const struct scope *scope, const struct sharding *sharding, struct document *document) {
    const struct tree *tree = &scope->process->tree;
    ARRAY(uint32_t) outer = {0}; /* the units that hold this one */
    array_each (unit, &sharding->units) {
        const struct node *node = &tree->nodes.items[unit->node];
        while (outer.count && !tree_contains(tree, *array_last(&outer), unit->node)) outer.count--;
        struct row *row = table_add_row(document_table(document, &unit_table), &scope->origin);
        row->key = unit->node;
        size_t shared = outer.count ? strlen(tree->nodes.items[*array_last(&outer)].name) + 1 : 0;
        row_label(row, node->name + shared, (unsigned)outer.count + 1);
        row_text(row, node->name);
        row_maybe(row, unit->shards, unit->shards);
        row_integer(row, (int64_t)unit->traffic[COLLECTIVE_ALL_GATHER].largest);
        row_maybe(row, sharding->measured, saved_by(unit));
        row_traffic(row, unit);
        if (unit->node) *array_push(&outer) = unit->node;
    }
    array_clear(&outer);
}

static void say_answer(const struct request *request, const struct scope *scope, const struct sharding *sharding,
                       struct document *document) {
    const struct sharded_unit *total = &sharding->total, *largest = sharding_largest(sharding);
    document_say(document, NULL, SENTENCE_LEAD, "Rank %d peaked at %s in %s; %s of that (%.0f%%) was unsharded.",
                 scope->process->rank, request_size(request, scope->levels->peak_allocated).text,
                 phrase_instant(scope->process, &scope->levels->peak).text,
                 request_size(request, sharding_unsharded_at_peak(scope)).text, unsharded_percent(scope));
    struct buffer text = {0};
    if (sharding->measured) {
        buffer_print(&text, "With %u shard%s", total->shards, text_plural(total->shards));
        if (total->replicas > 1) buffer_print(&text, " and %u replicas", total->replicas);
        buffer_print(&text, ", it holds %s of parameters, gradients and optimizer state%s, instead of %s. ",
                     request_size(request, total->sharded).text, total->offloaded ? " (offloaded to the CPU)" : "",
                     request_size(request, total->unsharded).text);
    }
    if (largest)
        buffer_print(&text, "The largest gathered unit is %s, at %s.",
                     scope->process->tree.nodes.items[largest->node].name,
                     request_size(request, largest->traffic[COLLECTIVE_ALL_GATHER].largest).text);
    if (text.size) document_say(document, NULL, SENTENCE_TEXT, "%s", buffer_text(&text));
    buffer_clear(&text);
}

struct measuring {
    struct scopes scopes;
    struct sharding *shardings;
};

static void measure(size_t index, void *context) {
    struct measuring *measuring = context;
    sharding_measure(&measuring->shardings[index], &measuring->scopes.items[index]);
}

static void show(const struct request *request, const struct measuring *measuring, struct document *document) {
    struct findings found = {0};
    const struct scope *scopes = measuring->scopes.items;
    const struct sharding *shardings = measuring->shardings;
    size_t count = measuring->scopes.count, worst = count;
    for (size_t i = 0; i < count; i++) {
        if (!shardings[i].units.count) continue;
        if (worst == count || scopes[i].levels->peak_allocated > scopes[worst].levels->peak_allocated) worst = i;
        findings_of_sharding(request, &scopes[i], &shardings[i], &found);
    }
    if (worst == count) {
        placement_say_none(request, "FSDP units", document);
        return;
    }
    say_answer(request, &scopes[worst], &shardings[worst], document);
    findings_show(&found, document);
    findings_clear(&found);
    for (size_t i = 0; i < count; i++)
        if (shardings[i].units.count) add_rank(&scopes[i], &shardings[i], document);
    for (size_t i = 0; i < count; i++)
        if (request_shows_all(request) || i == worst) add_units(&scopes[i], &shardings[i], document);
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    enum { MOST_UNFOLDED = 8 };
    struct measuring measuring;
    struct document folded = {0};
    bool built = placement_scopes(request, request->run->processes.count > MOST_UNFOLDED ? &folded : NULL,
                                  &measuring.scopes, error);
    if (built) {
        measuring.shardings = memory_zeroed(measuring.scopes.count, sizeof *measuring.shardings);
        parallel_for(measuring.scopes.count, measure, &measuring);
        show(request, &measuring, document);
        for (size_t i = 0; i < measuring.scopes.count; i++) sharding_clear(&measuring.shardings[i]);
        free(measuring.shardings);
        scopes_clear(&measuring.scopes);
    }
    document_take(document, &folded);
    return built;
}

const struct report fsdp_report = {
    .name = "fsdp",
    .about = "What FSDP saves, gathers and scatters, by rank and by unit",
    .description = "Collectives are counted over the run, or over the iterations that --iteration names.",
    .tables = {&rank_table, &unit_table, &findings_table},
    .build = build,
};
