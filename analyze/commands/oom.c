#include "analyze/findings/findings.h"
#include "analyze/findings/out_of_memory.h"
#include "analyze/measure/host/kill.h"
#include "analyze/replay/user_lines.h"
#include "analyze/report/host.h"
#include "analyze/report/peaks.h"
#include "analyze/report/phrases.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <inttypes.h>

enum { HOLDERS_SHOWN = 5, FAILURES_SHOWN = 10, PROCESSES_EXPLAINED = 2 };

static const struct column failure_columns[] = {
    {"iteration", COLUMN_INTEGER, "In which it failed"},
    {"requested", COLUMN_BYTES, "The allocation that failed"},
    {"allocated", COLUMN_BYTES, "Held by tensors then"},
    {"reserved", COLUMN_BYTES, "Held by the allocator, its cache included", COLUMN_MINOR},
    {"largest_free", COLUMN_BYTES, "The largest free block in the cache", COLUMN_MINOR},
    {"outside_allocator", COLUMN_BYTES, "Held by the context, other libraries and other processes", COLUMN_DATA_ONLY},
    {"verdict", COLUMN_TEXT, "live, fragmentation, outside, limit or pool"},
    {"phase", COLUMN_TEXT, "setup, forward, backward, optimizer or other", COLUMN_MINOR},
    {"module", COLUMN_PATH, "The innermost module that was running", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    SOURCE_COLUMNS,
    {"fatal", COLUMN_BOOLEAN, "It ended the run, and was not caught"},
    {"shortfall", COLUMN_BYTES, "With this much more, that one request would have been served", COLUMN_DATA_ONLY},
    {"device_free", COLUMN_BYTES, "Held by nobody", COLUMN_DATA_ONLY},
    {"other_processes", COLUMN_BYTES, "The part of outside_allocator that NVML gives to them", COLUMN_DATA_ONLY},
    {"capacity", COLUMN_BYTES, "The device's memory", COLUMN_DATA_ONLY},
    {"position", COLUMN_INTEGER, "The moment, for `live --at #POSITION`", COLUMN_DATA_ONLY},
    {"limit", COLUMN_BYTES, "The cap on the allocator then", COLUMN_DATA_ONLY},
    {"run_needs", COLUMN_BYTES, "A lower bound on the peak that the run would have reached", COLUMN_DATA_ONLY},
};

static const struct column holder_columns[] = {
    {"bytes", COLUMN_BYTES, "Live at the last failure"},
    {"blocks", COLUMN_INTEGER, "In how many blocks", COLUMN_MINOR},
    SOURCE_COLUMNS,
    {"category", COLUMN_TEXT, "Of most of the bytes"},
    {"module", COLUMN_PATH, "The deepest module that owns them all", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
};

static const struct column pin_columns[] = {
    {"pinned", COLUMN_BYTES, "Free in the segments that these blocks keep from being returned"},
    {"segments", COLUMN_INTEGER, "How many such segments"},
    {"bytes", COLUMN_BYTES, "The blocks' own size"},
    {"blocks", COLUMN_INTEGER, "How many blocks", COLUMN_MINOR},
    SOURCE_COLUMNS,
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
    struct user_lines user_lines = {scope->process};
    struct map places = {0};
    array_each (mapped, &map->segments) {
        const struct piece *pieces = &map->pieces.items[mapped->first_piece], *end = pieces + mapped->piece_count;
        uint64_t free = mapped->usage.reserved - mapped->usage.allocated, blocks = 0;
        for (const struct piece *piece = pieces; piece < end; piece++) blocks += piece->state == PIECE_USED;
        for (const struct piece *piece = pieces; free && blocks && piece < end; piece++) {
            if (piece->state != PIECE_USED) continue;
            uint64_t key = user_lines_key(&user_lines, piece->stack), place = map_get(&places, key),
                     part = free / blocks--;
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
    map_clear(&user_lines.keys);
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
                 phrase_place(scope->process, instant->context.stack).text, knows_when ? ", in " : "",
                 knows_when ? phrase_instant(scope->process, instant).text : "", outcomes[diagnosis->outcome]);
}

static void explain(const struct request *request, const struct scope *scope, const struct diagnosis *diagnosis,
                    struct document *document) {
    const struct moment *moment = diagnosis->moment;
    char *title = diagnosis_title(diagnosis, request->render.unit), *change = diagnosis_change(diagnosis);
    char *evidence = diagnosis_evidence(diagnosis, request->render.unit);
    document_say(document, &scope->origin, SENTENCE_LEAD, "%s.", title);
    say_request(scope, diagnosis, document);
    document_say(document, &scope->origin, SENTENCE_TEXT, "%s", evidence);
    if (moment->devices[scope->device].allocated)
        document_say(document, &scope->origin, SENTENCE_TEXT, "The tensors, by category: %s.",
                     phrase_categories(moment->devices[scope->device].categories, request->render.unit).text);
    /* Where the tensors fill most of the room, waste among them matters whatever tipped it over. */
    bool blames_tensors = diagnosis->verdict == VERDICT_LIVE;
    bool is_full = diagnosis->capacity > 0 && diagnosis->allocated > (uint64_t)diagnosis->capacity / 4 * 3;
    bool is_one_tensor = diagnosis->capacity > 0 && diagnosis->requested > (uint64_t)diagnosis->capacity;
    if (!blames_tensors || is_one_tensor) document_say(document, &scope->origin, SENTENCE_TEXT, "%s", change);
    if ((blames_tensors || is_full) && !is_one_tensor && !findings_add_top(request, scope, false, document))
        document_say(document, &scope->origin, SENTENCE_TEXT, "%s", change);
    if (diagnosis->verdict == VERDICT_FRAGMENTATION) add_pins(scope, diagnosis->map, document);
    add_holders(scope, moment, document);
    if (diagnosis->outside < 0 && !diagnosis->recoverable && device_is_accelerator(scope->device) &&
        diagnosis->verdict != VERDICT_LIMIT)
        document_say(
            document, &scope->origin, SENTENCE_NOTE,
            "This input does not say how much of the device was held outside the allocator, so that cannot "
            "be ruled out: compare the %s %s with the device's size.",
            request_size(request, diagnosis->reserved < 0 ? diagnosis->allocated : (uint64_t)diagnosis->reserved).text,
            diagnosis->reserved < 0 ? "of tensors" : "reserved");
    free(title);
    free(evidence);
    free(change);
}

static struct row *add_failure(const struct scope *scope, const struct diagnosis *diagnosis,
                               struct document *document) {
    const struct instant *instant = &diagnosis->failure->instant;
    bool knows_when = process_knows_phases(scope->process);
    struct row *row = table_add_row(document_table(document, &failures_table), &scope->origin);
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
    row_maybe(row, diagnosis->in_force.limit, (int64_t)diagnosis->in_force.limit);
    row_integer(row, (int64_t)diagnosis->rest.needed);
    return row;
}

/* The last failure is explained in full, and comes first. Returns whether there was any. */
static bool add_failures(const struct request *request, const struct scope *scope, bool in_full,
                         struct document *document) {
    struct examiner examiner = examiner_start(scope);
    bool hides = !request_shows_all(request) && !request->render.table;
    size_t count = examiner.failures.count, listed = hides ? MINIMUM(count, FAILURES_SHOWN) : count;
    if (count && in_full) {
        struct diagnosis last = examiner_diagnose(&examiner, *array_last(&examiner.failures));
        explain(request, scope, &last, document);
    }
    for (size_t i = count - listed; i < count; i++) {
        struct diagnosis diagnosis = examiner_diagnose(&examiner, examiner.failures.items[i]);
        add_failure(scope, &diagnosis, document)->data_only = hides && in_full && count == 1;
    }
    if (listed < count || (count && scope->survey->failure_count > scope->survey->failures.count))
        document_say(document, &scope->origin, SENTENCE_NOTE, "The process failed %" PRIu64 " times; %zu are listed%s.",
                     scope->survey->failure_count, listed, hides ? ", and --unfold lists more" : "");
    examiner_clear(&examiner);
    return count;
}

static bool fails_on(const struct survey *survey, unsigned device) {
    array_each (failure, &survey->failures) {
        if (failure->event.device == device) return true;
    }
    return false;
}

static bool add_process(const struct request *request, const struct process *process, size_t *explained,
                        struct document *document, struct error *error) {
    for (unsigned device = 0; ending_of(process)->outcome && device < DEVICE_COUNT; device++) {
        if ((request->device != ANY && request->device != (int)device) || !fails_on(survey_of(process), device))
            continue;
        struct scope scope;
        if (!scope_make(request, process, device, &scope, error)) return false;
        bool in_full = *explained < PROCESSES_EXPLAINED || request_shows_all(request);
        *explained += add_failures(request, &scope, in_full, document);
        scope_clear(&scope);
    }
    return true;
}

/* NCCL and cuBLAS ask CUDA for memory themselves, and a refusal is then only an error of theirs. */
static void say_other_ending(const struct request *request, const struct process *process, struct document *document) {
    unsigned device = request_device(request, process);
    document_say(document, NULL, SENTENCE_LEAD, "%s %s, and the trace cannot tell whether memory was the reason.",
                 phrase_who(process).text, phrase_ending(process).text);
    document_say(document, NULL, SENTENCE_TEXT,
                 "No request to PyTorch's allocator stopped it, but what %s ask for themselves is not recorded.",
                 device_is_cuda(device) ? "CUDA, cuBLAS, cuDNN and NCCL" : "Python and other libraries");
    struct replay *replay = replay_open_after(process, POSITION_END);
    const struct levels *levels = &replay_moment(replay)->devices[device];
    if (device_is_cuda(device) && levels->reserved > levels->allocated)
        document_say(document, NULL, SENTENCE_TEXT,
                     "If its error speaks of memory: the allocator held %s at the end, %s of it as cache, which no "
                     "library can use until `torch.cuda.empty_cache()` returns it.",
                     request_size(request, levels->reserved).text,
                     request_size(request, levels->reserved - levels->allocated).text);
    replay_close(replay);
}

static void say_none(const struct request *request, const struct process *process, struct document *document) {
    unsigned device = request_device(request, process);
    uint64_t capacity = process_capacity(process, device), peak = process_stated_peak(process, device);
    const struct survey *survey = survey_of(process);
    const struct ending *ending = ending_of(process);
    bool was_retried = survey->failure_count && !ending->outcome;
    if (process_unseen(process) || catalog_fact(process->catalog, FACT_WARNING_PREFIX "oom")) {
        document_say(document, NULL, SENTENCE_LEAD, "This input cannot tell whether an allocation failed.");
        return;
    }
    if (ending->failed && request->first_iteration == ANY && !ending->outcome)
        say_other_ending(request, process, document);
    else if (was_retried)
        document_say(document, NULL, SENTENCE_LEAD, "The run did not run out of memory.");
    else
        document_say(document, NULL, SENTENCE_LEAD, "No allocation failed%s.",
                     request->first_iteration != ANY               ? " in those iterations"
                     : request->device != ANY                      ? " on that device"
                     : catalog_fact(process->catalog, FACT_ORIGIN) ? " in the history that this file holds"
                     : ending->kind != ENDING_UNKNOWN
                         ? ""
                         : " as far as the trace goes, but it does not show how the process ended");
    if (capacity)
        document_say(document, NULL, SENTENCE_TEXT, "%s peaked at %s of its %s (%s).", device_name(device),
                     request_size(request, peak).text, request_size(request, capacity).text,
                     phrase_percent(peak, capacity).text);
    if (was_retried)
        document_say(
            document, NULL, SENTENCE_TEXT,
            "%" PRIu64 " request%s for scratch memory %s refused, and the same operation made do with less, as "
            "cuDNN does when it chooses an algorithm.",
            survey->failure_count, text_plural(survey->failure_count), survey->failure_count == 1 ? "was" : "were");
    struct tuning tuning;
    tuning_find(&tuning, process, survey, device);
    tuning_say(request, process, device, &tuning, document);
    tuning_clear(&tuning);
}

/* One that failed, or else the fullest. */
static bool speaks_before(const struct process *process, const struct process *other) {
    if (ending_of(process)->failed != ending_of(other)->failed) return ending_of(process)->failed;
    return process_main_peak(process) > process_main_peak(other);
}

static bool build(const struct request *request, struct document *document, struct error *error) {
    struct process_list list;
    if (!request_processes(request, &list, error)) return false;
    size_t explained = 0;
    bool sound = true, was_killed = false;
    bool has_cause = false; /* a failure that was caught does not say why the run ended */
    const struct process *fullest = list.items[0];
    ending_prepare(list.items, list.count);
    array_each (process, &list) {
        sound = sound && add_process(request, *process, &explained, document, error);
        has_cause |= ending_ran_out(ending_of(*process));
        was_killed |= ending_of(*process)->killed;
        if (speaks_before(*process, fullest)) fullest = *process;
    }
    array_each (process, &list) {
        if (was_killed ? !ending_of(*process)->killed : has_cause || !kill_took_worker(*process)) continue;
        kill_explain(request, *process, document);
        has_cause = true;
        explained++;
    }
    const struct process *first = request->rank == ANY ? cluster_first_failure(request->run, fullest->attempt) : NULL;
    const struct process *subject = first && ending_of(first)->failed ? first : fullest;
    if (!explained)
        say_none(request, subject, document);
    else if (!has_cause && ending_of(subject)->failed)
        say_other_ending(request, subject, document);
    array_clear(&list);
    return sound;
}

const struct report oom_report = {
    .name = "oom",
    .about = "Why it ran out of memory, or was killed",
    .description =
        "Each failed allocation gets a verdict. live: the tensors did not fit. fragmentation: enough was "
        "cached, but in no one piece. outside: another process or library held the memory. limit: a cap "
        "on the process stopped it. pool: a private pool held the room. A SIGKILL is explained from the host samples.",
    .tables = {&failures_table, &holders_table, &pins_table, &kills_table, &advice_table},
    .build = build,
};
