#include "analyze/explain/failures.h"
#include "analyze/explain/findings.h"
#include "analyze/explain/kill.h"
#include "analyze/explain/sites.h"
#include "analyze/explain/wording.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

enum { HOLDERS_SHOWN = 5, FAILURES_SHOWN = 10, PROCESSES_EXPLAINED = 2, FINDINGS_SHOWN = 3 };

static const struct column failure_columns[] = {
    {"iteration", COLUMN_INTEGER, "In which it failed"},
    {"requested", COLUMN_BYTES, "The allocation that failed"},
    {"allocated", COLUMN_BYTES, "Held by tensors then"},
    {"reserved", COLUMN_BYTES, "Held by the allocator, its cache included", COLUMN_MINOR},
    {"largest_free", COLUMN_BYTES, "The largest free block in the cache", COLUMN_MINOR},
    {"outside_allocator", COLUMN_BYTES, "Held by the context, other libraries and other processes", COLUMN_DATA_ONLY},
    {"verdict", COLUMN_TEXT, "live, fragmentation or outside"},
    {"phase", COLUMN_TEXT, "setup, forward, backward, optimizer or other", COLUMN_MINOR},
    {"module", COLUMN_PATH, "The innermost module that was running", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    LINE_COLUMNS,
    {"fatal", COLUMN_BOOLEAN, "It ended the run, and was not caught"},
    {"shortfall", COLUMN_BYTES, "With this much more, the request would have been served", COLUMN_DATA_ONLY},
    {"device_free", COLUMN_BYTES, "Held by nobody", COLUMN_DATA_ONLY},
    {"other_processes", COLUMN_BYTES, "The part of outside_allocator that NVML gives to them", COLUMN_DATA_ONLY},
    {"capacity", COLUMN_BYTES, "The device's memory", COLUMN_DATA_ONLY},
    {"position", COLUMN_INTEGER, "The moment, for `live --at #POSITION`", COLUMN_DATA_ONLY},
};

static const struct column holder_columns[] = {
    {"bytes", COLUMN_BYTES, "Live at the last failure"},
    {"blocks", COLUMN_INTEGER, "In how many blocks", COLUMN_MINOR},
    LINE_COLUMNS,
    {"category", COLUMN_TEXT, "Of most of the bytes"},
    {"module", COLUMN_PATH, "The deepest module that owns them all", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
};

static const struct column pin_columns[] = {
    {"pinned", COLUMN_BYTES, "Free in the segments that these blocks keep from being returned"},
    {"segments", COLUMN_INTEGER, "How many such segments"},
    {"bytes", COLUMN_BYTES, "The blocks' own size"},
    {"blocks", COLUMN_INTEGER, "How many blocks", COLUMN_MINOR},
    LINE_COLUMNS,
    {"category", COLUMN_TEXT, "Of the largest", COLUMN_MINOR},
};

static const struct table_spec failures_table = {"ooms", "Every failure", COLUMNS(failure_columns), TABLE_OF_DEVICES},
                               holders_table = {"holders", "What held the memory", COLUMNS(holder_columns),
                                                TABLE_OF_DEVICES},
                               pins_table = {"pins", "Blocks that pin the segments", COLUMNS(pin_columns),
                                             TABLE_OF_DEVICES};

struct pin {
    uint64_t pinned, segments, bytes, blocks;
    const struct piece *largest;
    const struct mapped_segment *last_segment;
};

static int most_pinned_first(const void *first, const void *second) {
    const struct pin *a = first, *b = second;
    return a->pinned != b->pinned ? COMPARE(b->pinned, a->pinned) : COMPARE(a->largest->birth, b->largest->birth);
}

static void add_pin(const struct scope *scope, const struct pin *pin, struct document *document) {
    struct row *row = table_add_row(document_table(document, &pins_table), &scope->origin);
    row->key = pin->largest->birth;
    row_integer(row, (int64_t)pin->pinned);
    row_integer(row, (int64_t)pin->segments);
    row_integer(row, (int64_t)pin->bytes);
    row_integer(row, (int64_t)pin->blocks);
    row_source_line(row, scope->process, stack_user_frame(scope->process, pin->largest->stack));
    row_text(row, category_name(pin->largest->category));
}

/* A segment's free bytes are shared among its blocks, since all of them must go for it to be returned. */
static void add_pins(const struct scope *scope, const struct segment_map *map, struct document *document) {
    ARRAY(struct pin) pins = {0};
    struct sites sites = {scope->process};
    struct map places = {0};
    array_each (mapped, &map->segments) {
        const struct piece *pieces = &map->pieces.items[mapped->first_piece], *end = pieces + mapped->piece_count;
        uint64_t free = mapped->usage.reserved - mapped->usage.allocated, blocks = 0;
        for (const struct piece *piece = pieces; piece < end; piece++) blocks += piece->state == PIECE_USED;
        for (const struct piece *piece = pieces; free && blocks && piece < end; piece++) {
            if (piece->state != PIECE_USED) continue;
            uint64_t key = sites_key(&sites, piece->stack), place = map_get(&places, key), part = free / blocks--;
            if (!place) {
                array_push(&pins)->largest = piece;
                map_put(&places, key, place = pins.count);
            }
            struct pin *pin = &pins.items[place - 1];
            *pin = (struct pin){
                pin->pinned + part, pin->segments + (pin->last_segment != mapped),           pin->bytes + piece->size,
                pin->blocks + 1,    piece->size > pin->largest->size ? piece : pin->largest, mapped};
            free -= part;
        }
    }
    array_sort(&pins, most_pinned_first);
    for (size_t i = 0; i < MINIMUM(pins.count, HOLDERS_SHOWN); i++) add_pin(scope, &pins.items[i], document);
    array_clear(&pins);
    map_clear(&places);
    map_clear(&sites.keys);
}

static void add_holders(const struct scope *scope, const struct moment *moment, struct document *document) {
    const struct levels *levels = &moment->devices[scope->device];
    struct groups groups = {0};
    groups_gather(&groups, scope->process, moment, scope->device, NODE_NONE, GROUP_BY_LINE);

    for (size_t i = 0; i < MINIMUM(groups.count, HOLDERS_SHOWN); i++) {
        const struct group *group = &groups.items[i];
        struct row *row = table_add_row(document_table(document, &holders_table), &scope->origin);
        row->key = group->holding->block.birth;
        row->data_only = group->bytes < levels->allocated / 100;
        row_integer(row, (int64_t)group->bytes);
        row_integer(row, (int64_t)group->blocks);
        row_source_line(row, scope->process, group->frame);
        row_text(row, category_name(group_main_category(group)));
        row_text(row, node_name(scope->process, group->common));
    }
    array_clear(&groups);
}

static void say_request(const struct scope *scope, const struct diagnosis *diagnosis, struct document *document) {
    static const char *const outcomes[] = {
        [OUTCOME_UNKNOWN] = "The input does not say whether the run survived it.",
        [OUTCOME_CAUGHT] = "The program caught the error, and went on.",
        [OUTCOME_FATAL] = "It ended the run.",
    };
    const struct instant *instant = &diagnosis->failure->instant;
    bool knows_when = process_knows_phases(scope->process);
    document_say(document, &scope->origin, SENTENCE_TEXT, "The request came from %s%s%s. %s",
                 wording_place(scope->process, instant->context.stack).text, knows_when ? ", in " : "",
                 knows_when ? phrase_instant(scope->process, instant).text : "", outcomes[diagnosis->outcome]);
}

/* Returns whether there was any. */
static bool add_waste(const struct request *request, const struct scope *scope, struct document *document) {
    struct findings findings = {0};
    findings_gather(&findings, scope, request->render.unit, false);
    size_t count = MINIMUM(findings.count, FINDINGS_SHOWN);
    if (count && format_is_for_people(request->render.format))
        document_say(document, &scope->origin, SENTENCE_LEAD, "What to change:");
    for (size_t i = 0; i < count; i++) finding_add(request, scope, &findings.items[i], i + 1, document);
    findings_clear(&findings);
    return count;
}

static void explain(const struct request *request, const struct scope *scope, const struct diagnosis *diagnosis,
                    const struct moment *moment, struct document *document) {
    char *title = diagnosis_title(diagnosis, request->render.unit), *change = diagnosis_change(diagnosis);
    char *evidence = diagnosis_evidence(diagnosis, request->render.unit);
    document_say(document, &scope->origin, SENTENCE_LEAD, "%s.", title);
    say_request(scope, diagnosis, document);
    document_say(document, &scope->origin, SENTENCE_TEXT, "%s", evidence);
    if (moment->devices[scope->device].allocated)
        document_say(document, &scope->origin, SENTENCE_TEXT, "The tensors, by category: %s.",
                     wording_categories(moment->devices[scope->device].categories, request->render.unit).text);
    /* Where the tensors fill most of the room, waste among them matters whatever tipped it over. */
    bool blames_tensors = diagnosis->verdict == VERDICT_LIVE;
    bool is_full = diagnosis->capacity > 0 && diagnosis->allocated > (uint64_t)diagnosis->capacity / 4 * 3;
    bool is_one_tensor = diagnosis->capacity > 0 && diagnosis->requested > (uint64_t)diagnosis->capacity;
    if (!blames_tensors || is_one_tensor) document_say(document, &scope->origin, SENTENCE_TEXT, "%s", change);
    if ((blames_tensors || is_full) && !is_one_tensor && !add_waste(request, scope, document))
        document_say(document, &scope->origin, SENTENCE_TEXT, "%s", change);
    if (diagnosis->verdict == VERDICT_FRAGMENTATION) add_pins(scope, &diagnosis->map, document);
    add_holders(scope, moment, document);
    if (diagnosis->outside < 0 && scope->device != DEVICE_CPU)
        document_say(document, &scope->origin, SENTENCE_NOTE,
                     "This input does not say how much of the device was held outside the allocator, so that cannot "
                     "be ruled out: compare the %s reserved with the device's size.",
                     request_size(request, (uint64_t)MAXIMUM(diagnosis->reserved, 0)).text);
    free(title);
    free(evidence);
    free(change);
}

static struct row *add_failure(struct table *table, const struct scope *scope, const struct diagnosis *diagnosis) {
    const struct instant *instant = &diagnosis->failure->instant;
    bool knows_when = process_knows_phases(scope->process);
    struct row *row = table_add_row(table, &scope->origin);
    row->key = instant->position;
    row_maybe(row, knows_when, instant->context.iteration);
    row_integer(row, (int64_t)diagnosis->requested);
    row_integer(row, (int64_t)diagnosis->allocated);
    row_maybe(row, diagnosis->reserved >= 0, diagnosis->reserved);
    row_maybe(row, diagnosis->largest_free >= 0, diagnosis->largest_free);
    row_maybe(row, diagnosis->outside >= 0, diagnosis->outside);
    row_text(row, verdict_name(diagnosis->verdict));
    row_text(row, knows_when ? phase_name(instant->context.phase) : NULL);
    row_text(row, node_name(scope->process, instant->node));
    row_source_line(row, scope->process, stack_user_frame(scope->process, instant->context.stack));
    row_maybe(row, diagnosis->outcome != OUTCOME_UNKNOWN, diagnosis->outcome == OUTCOME_FATAL);
    row_maybe(row, diagnosis->shortfall >= 0, diagnosis->shortfall);
    row_maybe(row, diagnosis->device_free >= 0, diagnosis->device_free);
    row_maybe(row, diagnosis->others >= 0, diagnosis->others);
    row_maybe(row, diagnosis->capacity >= 0, diagnosis->capacity);
    row_integer(row, (int64_t)instant->position);
    return row;
}

/* The last failure is explained in full, and comes first for people, so the rows wait in a table of their own. */
static void add_failures(const struct request *request, const struct scope *scope, bool in_full,
                         struct document *document) {
    struct examiner examiner = examiner_start(scope->process);
    struct table rows = {&failures_table};
    size_t count = 0;
    array_each (failure, &scope->survey->failures) count += failure->event.device == scope->device;
    bool hides = format_is_for_people(request->render.format) && !request->render.unfold && !request->render.table;
    size_t left = count;
    array_each (failure, &scope->survey->failures) {
        if (failure->event.device != scope->device) continue;
        if (--left >= FAILURES_SHOWN && hides) continue;
        struct diagnosis diagnosis;
        const struct moment *moment = diagnosis_make(&diagnosis, &examiner, failure);
        add_failure(&rows, scope, &diagnosis)->data_only = hides && in_full && count == 1;
        if (!left && in_full) explain(request, scope, &diagnosis, moment, document);
        diagnosis_clear(&diagnosis);
    }
    struct table *table = document_table(document, &failures_table);
    array_each (row, &rows.rows) *array_push(&table->rows) = *row;
    if ((hides && count > FAILURES_SHOWN) || scope->survey->failure_count > scope->survey->failures.count)
        document_say(document, &scope->origin, SENTENCE_NOTE, "The process failed %" PRIu64 " times; %zu are listed%s.",
                     scope->survey->failure_count, rows.rows.count, hides ? ", and --unfold lists more" : "");
    array_clear(&rows.rows);
    examiner_clear(&examiner);
}

static bool fails_on(const struct survey *survey, unsigned device) {
    array_each (failure, &survey->failures) {
        if (failure->event.device == device) return true;
    }
    return false;
}

static bool add_process(const struct request *request, const struct process *process, size_t *explained,
                        struct document *document, struct error *error) {
    bool for_people = format_is_for_people(request->render.format) && !request->render.unfold;
    for (unsigned device = 0; process->trace->flags & CHUNK_HAS_OUT_OF_MEMORY && device < DEVICE_COUNT; device++) {
        if ((request->device != ANY && request->device != (int)device) || !fails_on(survey_of(process), device))
            continue;
        struct scope scope;
        if (!scope_make(request, process, device, &scope, error)) return false;
        if (fails_on(scope.survey, device))
            add_failures(request, &scope, (*explained)++ < PROCESSES_EXPLAINED || !for_people, document);
        scope_clear(&scope);
    }
    return true;
}

static void say_none(const struct request *request, const struct process *process, struct document *document) {
    unsigned device = request->device == ANY ? process_main_device(process) : (unsigned)request->device;
    uint64_t capacity = process_capacity(process, device), peak = process_stated_peak(process, device);
    const char *origin = catalog_fact(process->catalog, FACT_ORIGIN);
    document_say(document, NULL, SENTENCE_LEAD, "No allocation failed%s.",
                 request->first_iteration != ANY ? " in those iterations"
                 : origin                        ? " in the history that this file holds"
                                                 : "");
    if (capacity)
        document_say(document, NULL, SENTENCE_TEXT, "%s peaked at %s of its %s (%s).", device_name(device),
                     request_size(request, peak).text, request_size(request, capacity).text,
                     wording_percent(peak, capacity).text);
    if (process_ended_badly(process))
        document_say(document, NULL, SENTENCE_TEXT, "The process %s.%s", phrase_ending(process).text,
                     device == DEVICE_CPU ? ""
                                          : " An error from CUDA, cuBLAS or NCCL that speaks of memory comes from "
                                            "outside PyTorch's allocator, and is not recorded.");
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list list;
    if (!request_processes(request, &list, error)) return false;
    size_t explained = 0;
    bool sound = true;
    const struct process *fullest = list.items[0];
    array_each (process, &list) {
        sound = sound && add_process(request, *process, &explained, document, error);
        if (process_stated_peak(*process, process_main_device(*process)) >
            process_stated_peak(fullest, process_main_device(fullest)))
            fullest = *process;
    }
    array_each (process, &list) {
        if (!kill_ended(*process)) continue;
        kill_explain(request, *process, document);
        explained++;
    }
    array_each (process, &list) {
        if (explained || !kill_took_worker(*process)) continue;
        kill_explain(request, *process, document);
        explained++;
    }
    if (!explained) say_none(request, fullest, document);
    array_clear(&list);
    return sound;
}

static const struct table_spec *const tables[] = {&failures_table, &holders_table, &pins_table, &kills_table,
                                                  &advice_table};

const struct report oom_report = {
    .name = "oom",
    .about = "Why it ran out of memory, or was killed",
    .description = "Each failed allocation gets a verdict. live: the tensors did not fit. fragmentation: enough was "
                   "cached, but in no one piece. outside: the CUDA context, another library or another process held "
                   "the memory. A SIGKILL is explained from the host samples.",
    .tables = tables,
    .table_count = COUNT_OF(tables),
    .build = build,
};
