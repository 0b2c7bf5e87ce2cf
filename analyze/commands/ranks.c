#include "analyze/findings/distributed.h"
#include "analyze/measure/comparison.h"
#include "analyze/measure/ranks/cluster.h"
#include "analyze/measure/ranks/placement.h"
#include "analyze/replay/ending.h"
#include "analyze/report/phrases.h"
#include "formats/base/parallel.h"

enum { OUTLIER_PERCENT = 5, MOST_UNFOLDED = 8, MOST_SHOWN = 24, MOST_CULPRITS = 10 };

static const struct column columns[] = {
    {"alike", COLUMN_TEXT, "Other ranks that ended the same way, with a peak within 2%",
     COLUMN_PEOPLE_ONLY | COLUMN_HIDE_EMPTY},
    {"peak_allocated", COLUMN_BYTES, "The highest allocated total"},
    {"peak_reserved", COLUMN_BYTES, "The most that the allocator held", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"iterations", COLUMN_INTEGER, "Completed", COLUMN_MINOR},
    {"ended", COLUMN_TEXT, "exit N, signal N or unknown"},
    CATEGORY_COLUMNS,
    {"outlier", COLUMN_BOOLEAN, "Its peak is over 5% above the median rank's", COLUMN_DATA_ONLY},
    {"died_first", COLUMN_BOOLEAN, "Its failure began the end of its attempt", COLUMN_DATA_ONLY},
    {"own_device", COLUMN_BOOLEAN, "This is the device that the rank computes on", COLUMN_DATA_ONLY},
    {"exact", COLUMN_BOOLEAN, "Nothing casts doubt on the totals", COLUMN_DATA_ONLY},
};

static const struct column foreign_columns[] = {
    {"owner_rank", COLUMN_INTEGER, "The rank that computes on this device"},
    {"peak_allocated", COLUMN_BYTES, "The most that the visiting rank held there"},
    {"end_allocated", COLUMN_BYTES, "What it held there at the end"},
};

static const struct column outlier_columns[] = {
    {"module", COLUMN_PATH, "A module that owns more at the outlier's peak than at the typical rank's"},
    {"excess", COLUMN_CHANGE, "How much more"},
    {"at_peak", COLUMN_BYTES, "What it owns on the outlier"},
    {"typical", COLUMN_BYTES, "What it owns on the typical rank"},
    {"category", COLUMN_TEXT, "The category that differs most"},
};

static const struct table_spec outlier_table = {"outlier", "Modules that make the difference", COLUMNS(outlier_columns),
                                                TABLE_OF_DEVICES};
static const struct table_spec table = {"ranks", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_ACROSS};
static const struct table_spec foreign_table = {"foreign", "Memory on another rank's device", COLUMNS(foreign_columns),
                                                TABLE_OF_DEVICES | TABLE_ACROSS};

/* One device of one rank. */
struct entry {
    const struct process *process;
    const struct scope *scope; /* NULL for a rank that ended before its first tensor */
    uint64_t peak;
    bool compared; /* it stands for its rank */
    bool outlier, died_first, folded;
    struct findings found;
};

struct ranks {
    const struct request *request;
    ARRAY(struct entry) entries;
    ARRAY(struct entry *) worst_first; /* those that are compared */
    const struct entry *worst, *typical;
    size_t peers; /* of the worst, in its attempt, with itself */
};

static void measure(size_t index, void *context) {
    const struct ranks *ranks = context;
    struct entry *entry = &ranks->entries.items[index];
    const struct scope *scope = entry->scope;
    entry->compared = !scope || ranks->request->device != ANY || scope->device == placement_own_device(entry->process);
    if (!scope) return;
    entry->peak = scope->levels->peak_allocated;
    findings_of_placement(ranks->request, scope, &entry->found);
}

static int by_peak(const void *first, const void *second) {
    const struct entry *a = *(struct entry *const *)first, *b = *(struct entry *const *)second;
    if (a->peak != b->peak) return COMPARE(b->peak, a->peak);
    if (a->process->rank != b->process->rank) return COMPARE(a->process->rank, b->process->rank);
    return COMPARE(a->process->attempt, b->process->attempt);
}

/* Ranks are compared within an attempt, since an earlier one may have died before its peak. */
static void judge_attempt(struct ranks *ranks, int attempt) {
    ARRAY(struct entry *) peers = {0};
    const struct process *first = cluster_first_failure(ranks->request->run, attempt);
    array_each (entry, &ranks->entries) entry->died_first |= entry->process == first;
    array_each (entry, &ranks->worst_first) {
        if ((*entry)->process->attempt == attempt && (*entry)->scope) *array_push(&peers) = *entry;
    }
    if (!peers.count) return;
    const struct entry *typical = peers.items[peers.count / 2];
    array_each (entry, &peers)
        (*entry)->outlier = (*entry)->peak > typical->peak + typical->peak / 100 * OUTLIER_PERCENT;
    if (!ranks->worst || peers.items[0]->peak >= ranks->worst->peak) {
        ranks->worst = peers.items[0];
        ranks->typical = typical;
        ranks->peers = peers.count;
    }
    array_clear(&peers);
}

static void judge(struct ranks *ranks) {
    struct map judged = {0};
    array_each (entry, &ranks->entries) {
        if (entry->compared) *array_push(&ranks->worst_first) = entry;
    }
    array_sort(&ranks->worst_first, by_peak);
    array_each (entry, &ranks->entries) {
        if (!map_put(&judged, (uint64_t)entry->process->attempt, 1)) judge_attempt(ranks, entry->process->attempt);
    }
    map_clear(&judged);
}

static void say_answer(const struct ranks *ranks, struct document *document) {
    const struct request *request = ranks->request;
    const struct entry *worst = ranks->worst, *typical = ranks->typical;
    if (!worst) return;
    struct size_text peak = request_size(request, worst->peak), usual = request_size(request, typical->peak);
    struct phrase when = phrase_instant(worst->process, &worst->scope->levels->peak);
    int rank = worst->process->rank;
    const struct entry *blind = NULL;
    array_each (entry, &ranks->entries) {
        if (!blind && process_unseen(entry->process)) blind = entry;
    }
    if (catalog_fact(worst->process->catalog, FACT_UNSEEN_DEVICE))
        document_say(document, NULL, SENTENCE_LEAD,
                     "The GPU's memory is not in this dump, so no rank's peak is known.");
    else if (blind && ranks->peers == 1)
        document_say(document, NULL, SENTENCE_LEAD, "Rank %d, with no other to compare, held %s.", rank, peak.text);
    else if (blind && !worst->outlier)
        document_say(document, NULL, SENTENCE_LEAD,
                     "Rank %d's dump does not show its peak, so no outlier can be ruled out. The most that is seen is "
                     "%s, on rank %d.",
                     blind->process->rank, peak.text, rank);
    else if (ranks->peers == 1)
        document_say(document, NULL, SENTENCE_LEAD, "Rank %d, with no other to compare, peaked at %s in %s.", rank,
                     peak.text, when.text);
    else if (worst->outlier)
        document_say(document, NULL, SENTENCE_LEAD,
                     "Rank %d is the outlier of %zu: it peaked at %s in %s, against %s on the median rank.", rank,
                     ranks->peers, peak.text, when.text, usual.text);
    else
        document_say(document, NULL, SENTENCE_LEAD,
                     "No rank of %zu stands out. The highest is rank %d, which peaked at %s in %s.", ranks->peers, rank,
                     peak.text, when.text);
    struct numbers others = {0};
    array_each (entry, &ranks->entries) {
        if (entry != worst && entry->outlier && entry->process->attempt == worst->process->attempt)
            *array_push(&others) = entry->process->rank;
    }
    if (others.count)
        document_say(document, NULL, SENTENCE_TEXT, "Also over %d%% above the median: %s.", OUTLIER_PERCENT,
                     phrase_numbers("rank", others.items, others.count).text);
    array_clear(&others);
    if (worst->outlier && worst->process->trace->flags & CHUNK_HAS_MICROBATCH)
        document_say(document, NULL, SENTENCE_TEXT, "Pipeline stages differ by design: see `memreport pipeline %s`.",
                     phrase_traces(request).text);
}

static void add_row(const struct entry *entry, const char *alike, struct document *document) {
    const struct scope *scope = entry->scope;
    struct origin origin = scope ? scope->origin : process_origin(entry->process, ANY);
    struct row *row = table_add_row(document_table(document, &table), &origin);
    row->key = scope ? scope->levels->peak.position : 0;
    row_text(row, alike);
    row_integer(row, (int64_t)entry->peak);
    row_maybe(row, scope && scope->levels->has_reserved, scope ? (int64_t)scope->levels->peak_reserved : 0);
    row_maybe(row, process_knows_phases(entry->process), survey_of(entry->process)->completed_iterations);
    row_text(row, ending_of(entry->process)->name);
    row_categories(row, scope ? scope->levels->peak_categories : (uint64_t[CATEGORY_COUNT]){0});
    row_integer(row, entry->outlier);
    row_integer(row, entry->died_first);
    row_maybe(row, scope, scope && scope->device == placement_own_device(entry->process));
    row_maybe(row, scope, scope && scope_is_exact(scope));
}

static bool is_alike(const struct entry *entry, const struct entry *model) {
    return !entry->died_first && !model->died_first && entry->outlier == model->outlier &&
           ranks_are_alike(model->process, model->peak, entry->process, entry->peak);
}

static void add_folded_rows(struct ranks *ranks, struct document *document) {
    bool folds = ranks->worst_first.count > MOST_UNFOLDED && !ranks->request->render.unfold;
    size_t shown = 0, hidden = 0;
    array_each (next, &ranks->worst_first) {
        struct entry *entry = *next;
        if (entry->folded) continue;
        entry->folded = true;
        if (folds && shown++ >= MOST_SHOWN && !entry->died_first) {
            hidden++;
            continue;
        }
        struct numbers alike = {0};
        array_each (other, &ranks->worst_first) {
            if (!folds || (*other)->folded || !is_alike(*other, entry)) continue;
            (*other)->folded = true;
            *array_push(&alike) = (*other)->process->rank;
        }
        add_row(entry, phrase_numbers(NULL, alike.items, alike.count).text, document);
        array_clear(&alike);
    }
    if (hidden)
        document_say(document, NULL, SENTENCE_NOTE, "%zu more have lower peaks; --unfold shows every rank.", hidden);
}

static void add_foreign(const struct ranks *ranks, struct document *document) {
    struct findings found = {0};
    array_each (entry, &ranks->entries) {
        array_each (finding, &entry->found) {
            struct row *row = table_add_row(document_table(document, &foreign_table), &finding->origin);
            row->key = entry->scope->levels->peak.position;
            row->data_only = found.count >= MOST_SHOWN && !ranks->request->render.unfold;
            row_integer(row, placement_host_of(entry->process, entry->scope->device)->rank);
            row_integer(row, (int64_t)entry->peak);
            row_integer(row, (int64_t)entry->scope->levels->end_allocated);
            *array_push(&found) = *finding;
        }
    }
    findings_show(&found, document);
    if (found.count > MOST_SHOWN && !request_shows_all(ranks->request))
        document_say(document, NULL, SENTENCE_NOTE, "%zu more do the same; --unfold shows them.",
                     found.count - MOST_SHOWN);
    array_clear(&found);
}

static void say_difference(const struct request *request, const struct comparison *comparison,
                           const struct scope *outlier, const struct scope *typical, struct document *document) {
    const struct change *category = changes_top_rise(&comparison->aspects[ASPECT_CATEGORY]);
    struct phrase from = {""};
    if (!category) return;
    array_each (line, &comparison->aspects[ASPECT_LINE]) {
        if (!*from.text && line->frame && change_amount(line) >= comparison->notable)
            phrase_add(&from, ", and %s from %s", request_size(request, (uint64_t)change_amount(line)).text,
                       line->name);
    }
    document_say(document, &outlier->origin, SENTENCE_TEXT,
                 "Each at its own peak, rank %d has more than rank %d: %s of %s%s.", outlier->process->rank,
                 typical->process->rank, request_size(request, (uint64_t)change_amount(category)).text, category->name,
                 from.text);
}

static void explain_outlier(const struct request *request, const struct scope *outlier, const struct scope *typical,
                            struct document *document) {
    struct comparison comparison;
    comparison_make(&comparison, typical, outlier, request->depth);
    say_difference(request, &comparison, outlier, typical, document);
    for (size_t i = 0; i < MINIMUM(comparison.culprits.count, MOST_CULPRITS); i++) {
        const struct change *culprit = &comparison.culprits.items[i];
        struct row *row = table_add_row(document_table(document, &outlier_table), &outlier->origin);
        row->key = culprit->node;
        row_text(row, culprit->name);
        row_integer(row, change_amount(culprit));
        row_integer(row, (int64_t)culprit->bytes[1]);
        row_integer(row, (int64_t)culprit->bytes[0]);
        row_text(row, category_name(culprit->category));
    }
    comparison_clear(&comparison);
}

static bool has_no_device(const struct process *process) {
    return !process_uses(process, process_main_device(process));
}

static void show(struct ranks *ranks, struct document *document) {
    say_first_failures(ranks->request, document);
    say_answer(ranks, document);
    if (format_is_for_people(ranks->request->render.format))
        add_folded_rows(ranks, document);
    else
        array_each (entry, &ranks->entries) add_row(entry, NULL, document);
    add_foreign(ranks, document);
    if (ranks->worst && ranks->worst->outlier)
        explain_outlier(ranks->request, ranks->worst->scope, ranks->typical->scope, document);
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list processes;
    struct scopes scopes = {0};
    struct ranks ranks = {request};
    if (!request_processes(request, &processes, error)) return false;
    bool any_device = false;
    array_each (process, &processes) any_device |= !has_no_device(*process);
    bool built = !any_device || request_scopes(request, NULL, &scopes, error);
    if (built) {
        array_each (scope, &scopes) *array_push(&ranks.entries) = (struct entry){scope->process, scope};
        array_each (process, &processes) {
            if (has_no_device(*process)) array_push(&ranks.entries)->process = *process;
        }
        parallel_for(ranks.entries.count, measure, &ranks);
        judge(&ranks);
        show(&ranks, document);
    }
    array_each (entry, &ranks.entries) findings_clear(&entry->found);
    array_clear(&ranks.entries);
    array_clear(&ranks.worst_first);
    array_clear(&processes);
    scopes_clear(&scopes);
    return built;
}

const struct report ranks_report = {
    .name = "ranks",
    .about = "Every rank's peak, the outlier and why, and which rank died first",
    .description = "The categories are those at each rank's own peak.",
    .tables = {&table, &outlier_table, &foreign_table, &findings_table},
    .build = build,
};
