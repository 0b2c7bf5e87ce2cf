#include "analyze/findings/findings.h"

#include "analyze/findings/internal.h"
#include "analyze/findings/list.h"
#include "analyze/replay/stacks.h"
#include "formats/event/facts.h"

#define WASTE(name) extern const struct waste name##_waste;
ALL_WASTES
#undef WASTE

#define WASTE(name) &name##_waste,
static const struct waste *const wastes[] = {ALL_WASTES};

static const struct column columns[] = {
    {"kind", COLUMN_TEXT, "What kind of finding it is"},
    {"saving", COLUMN_BYTES, "How far the change would lower the peak"},
    {"lowers", COLUMN_TEXT, "Which peak: allocated or reserved"},
    {"estimated", COLUMN_BOOLEAN, "The saving rests on a model of the changed run, or on a sample of this one"},
    {"title", COLUMN_TEXT, "The finding, in a line"},
    {"evidence", COLUMN_TEXT, "What the trace shows"},
    {"change", COLUMN_TEXT, "What to do"},
    SOURCE_COLUMNS,
    {"module", COLUMN_TEXT, "The module that it is about"},
    {"position", COLUMN_INTEGER, "The moment that shows it, for `live --at #POSITION`"},
};

const struct table_spec advice_table = {"advice", NULL, COLUMNS(columns), TABLE_OF_DEVICES | TABLE_DATA_ONLY};

struct phrase blind_spot_words(const struct scope *scope, enum blind_spot spot) {
    /* The warning that every report carries says how to record what a dump lacks. */
    if (spot == BLIND_UNSEEN) return phrase_make("This dump does not record the device's allocations.");
    if (spot == BLIND_LOST_EVENTS)
        return phrase_make(
            "Events are missing from this trace, and the fault could be among them: record the run again.");
    if (spot != BLIND_OLDER_PEAK) return (struct phrase){""};
    const char *origin = catalog_fact(scope->process->catalog, FACT_ORIGIN);
    return phrase_make(
        "%s of the peak was allocated before the recording began, so nothing shows what it is. %s",
        phrase_percent(blind_bytes_at_peak(scope), scope->levels->peak_allocated).text,
        origin && !strcmp(origin, "snapshot")
            ? "Start recording before the model is built, with a `max_entries` that holds the whole run, or "
              "run it under memcap."
            : "Record from the start, with `memcap -- python ...`.");
}

static int best_first(const void *first, const void *second) {
    const struct finding *a = first, *b = second;
    if (!a->order != !b->order) return a->order ? 1 : -1;
    if (a->saving != b->saving) return COMPARE(b->saving, a->saving);
    return a->order != b->order ? COMPARE(a->order, b->order) : COMPARE(b->position, a->position);
}

void adviser_find(struct adviser *adviser, enum evidence evidence) {
    for (size_t i = 0; i < COUNT_OF(wastes); i++) {
        size_t first = adviser->findings->count;
        if (wastes[i]->evidence == evidence) wastes[i]->find(adviser);
        for (; first < adviser->findings->count; first++) {
            struct finding *finding = &adviser->findings->items[first];
            finding->kind = wastes[i]->name;
            finding->order = i + 1;
            finding->origin = adviser->scope->origin;
            if (!finding->evidence) finding->evidence = memory_string("");
        }
    }
}

void findings_gather(struct findings *findings, const struct scope *scope, enum unit unit, bool failures) {
    struct adviser adviser = {scope, scope->process, unit, findings};
    findings_clear(findings);
    adviser_load(&adviser);
    if (failures) advise_failures(&adviser);
    adviser_find(&adviser, EVIDENCE_SCRIPT);
    advise_distributed(&adviser);
    array_each (finding, findings)
        finding->peak = finding->of_reserved ? adviser.scope->levels->peak_reserved : adviser.peak;
    adviser_clear(&adviser);
    array_sort(findings, best_first);
}

void findings_clear(struct findings *findings) {
    array_each (finding, findings) {
        free(finding->title);
        free(finding->evidence);
        free(finding->change);
    }
    array_clear(findings);
}

static void add_row(const struct scope *scope, const struct finding *finding, struct document *document) {
    struct row *row = table_add_row(document_table(document, &advice_table), &scope->origin);
    row->key = finding->position;
    row_text(row, finding->kind);
    row_integer(row, (int64_t)finding->saving);
    row_text(row, finding->of_reserved ? "reserved" : "allocated");
    row_integer(row, finding->estimated);
    row_text(row, finding->title);
    row_text(row, finding->evidence);
    row_text(row, finding->change);
    row_source_line(row, scope->process, finding->frame);
    row_text(row, node_name(scope->process, finding->node));
    row_integer(row, (int64_t)finding->position);
}

/* "2. Save about 1.0 GiB (12%). The title" */
static void put_opening(struct buffer *text, const struct request *request, const struct finding *finding,
                        size_t number) {
    const char *hedge = finding->is_bound ? "up to " : finding->estimated ? "about " : "";
    buffer_print(text, "%zu. ", number);
    if (finding->saving)
        buffer_print(text, "Save %s%s (%s%s). ", hedge, request_size(request, finding->saving).text,
                     phrase_percent(finding->saving, finding->peak).text, finding->of_reserved ? " of reserved" : "");
    buffer_print(text, "%s", finding->title);
}

void finding_add(const struct request *request, const struct scope *scope, const struct finding *finding, size_t number,
                 struct document *document) {
    add_row(scope, finding, document);
    if (!format_is_for_people(request->render.format)) return;
    struct buffer text = {0};
    put_opening(&text, request, finding, number);
    document_say(document, &scope->origin, SENTENCE_TEXT, "%s. %s%s%s", buffer_text(&text), finding->evidence,
                 *finding->evidence ? " " : "", finding->change);
    buffer_clear(&text);
}

static void add_briefly(const struct request *request, const struct scope *scope, const struct finding *finding,
                        size_t number, struct document *document) {
    struct buffer text = {0};
    struct source_line line = stack_frame_line(scope->process, finding->frame);
    add_row(scope, finding, document);
    put_opening(&text, request, finding, number);
    if (line.file) buffer_print(&text, ", at %s:%u", path_base_name(line.file), line.line);
    if (finding->remedy) buffer_print(&text, ": %s", finding->remedy);
    document_say(document, &scope->origin, SENTENCE_TEXT, "%s.", buffer_text(&text));
    buffer_clear(&text);
}

bool findings_add_top(const struct request *request, const struct scope *scope, bool brief, struct document *document) {
    struct findings findings = {0};
    findings_gather(&findings, scope, request->render.unit, false);
    size_t count = MINIMUM(findings.count, FINDINGS_SHOWN);
    if (count && format_is_for_people(request->render.format))
        document_say(document, &scope->origin, SENTENCE_LEAD,
                     "What to change%s:", brief ? " (`memreport advice` says why and how)" : "");
    for (size_t i = 0; i < count; i++)
        (brief ? add_briefly : finding_add)(request, scope, &findings.items[i], i + 1, document);
    findings_clear(&findings);
    return count;
}
