#include "analyze/findings/distributed.h"

#include "analyze/findings/internal.h"
#include "analyze/measure/ranks/placement.h"

static const struct column columns[] = {
    {"finding", COLUMN_TEXT, "A fixed name for the kind of waste"},
    {"bytes", COLUMN_BYTES, "What is held for that reason"},
    {"problem", COLUMN_TEXT, "What was seen"},
    {"remedy", COLUMN_TEXT, "What to change"},
};

const struct table_spec findings_table = {"findings", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_DATA_ONLY};

struct finding *adviser_bound(struct adviser *adviser, uint64_t bytes) {
    struct finding *finding = array_push(adviser->findings);
    *finding = (struct finding){
        .saving = bytes, .estimated = true, .position = adviser->scope->levels->peak.position, .is_bound = true};
    return finding;
}

void findings_of_sharding(const struct request *request, const struct scope *scope, const struct sharding *sharding,
                          struct findings *found) {
    adviser_find(&(struct adviser){scope, scope->process, request->render.unit, found, sharding}, EVIDENCE_SHARDING);
}

void findings_of_stage(const struct request *request, const struct scope *scope, const struct stage *stage,
                       struct findings *found) {
    adviser_find(&(struct adviser){scope, scope->process, request->render.unit, found, .stage = stage}, EVIDENCE_STAGE);
}

void findings_of_placement(const struct request *request, const struct scope *scope, struct findings *found) {
    adviser_find(&(struct adviser){scope, scope->process, request->render.unit, found}, EVIDENCE_PLACEMENT);
}

void advise_distributed(struct adviser *adviser) {
    struct findings *found = adviser->findings;
    size_t first = found->count;
    adviser_find(adviser, EVIDENCE_PLACEMENT);
    if (adviser->scope->device == placement_own_device(adviser->process)) {
        struct sharding sharding;
        sharding_measure(&sharding, adviser->scope);
        adviser->sharding = &sharding;
        adviser_find(adviser, EVIDENCE_SHARDING);
        adviser->sharding = NULL;
        sharding_clear(&sharding);
        struct stages stages;
        stages_measure(&stages, adviser->scope);
        array_each (stage, &stages) {
            adviser->stage = stage;
            adviser_find(adviser, EVIDENCE_STAGE);
        }
        stages_clear(&stages);
    }
    for (size_t i = first; i < found->count; i++) {
        found->items[i].kind = "distributed";
        found->items[i].saving = MINIMUM(found->items[i].saving, adviser->peak);
    }
}

static char *problem_of(const struct finding *finding) {
    return text_format("%s.%s%s", finding->title, *finding->evidence ? " " : "", finding->evidence);
}

void findings_show(const struct findings *found, struct document *document) {
    ARRAY(const struct finding *) largest = {0};
    array_each (finding, found) {
        struct row *row = table_add_row(document_table(document, &findings_table), &finding->origin);
        char *problem = problem_of(finding);
        row_text(row, finding->kind);
        row_integer(row, (int64_t)finding->saving);
        row_text(row, problem);
        row_text(row, finding->change);
        free(problem);
        size_t i = 0;
        while (i < largest.count && strcmp(largest.items[i]->kind, finding->kind) != 0) i++;
        if (i == largest.count) *array_push(&largest) = finding;
        if (finding->saving > largest.items[i]->saving) largest.items[i] = finding;
    }
    array_each (finding, &largest) {
        char *problem = problem_of(*finding);
        document_say(document, NULL, SENTENCE_TEXT, "%s %s", problem, (*finding)->change);
        free(problem);
    }
    array_clear(&largest);
}
