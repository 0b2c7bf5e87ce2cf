/* Which processes and devices a request is about, and in what order people see them. */
#include "analyze/report/phrases.h"

#include "analyze/measure/ranks/placement.h"
#include "analyze/replay/ending.h"
#include "formats/base/parallel.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <math.h>

enum { MOST_UNFOLDED = 4 };

static bool holds_nothing(const struct run *run, const char *otherwise, struct error *error) {
    struct trace_damage damage = trace_reader_damage(run->files.items[0].reader);
    if (damage.skipped_bytes || damage.bad_chunks || damage.torn_bytes || damage.unfinished)
        otherwise = "is damaged or cut short, and no memory events in it can be read";
    return error_set(error, "%s: %s", run->files.items[0].path, otherwise);
}

static bool no_such_process(const struct request *request, struct error *error) {
    ARRAY(int) ranks = {0}, attempts = {0};
    array_each (process, &request->run->processes) {
        *array_push(&ranks) = (*process)->rank;
        if (request->rank == ANY ? (*process)->rank == ranks.items[0] : (*process)->rank == request->rank)
            *array_push(&attempts) = (*process)->attempt;
    }
    if (!ranks.count)
        holds_nothing(request->run, "holds no process that used PyTorch", error);
    else if (!attempts.count)
        error_set(error, "no rank %d; the trace has %s", request->rank,
                  phrase_numbers("rank", ranks.items, ranks.count).text);
    else
        error_set(error, "no attempt %d; the trace has %s", request->attempt,
                  phrase_numbers("attempt", attempts.items, attempts.count).text);
    array_clear(&ranks);
    array_clear(&attempts);
    return false;
}

bool request_processes(const struct request *request, struct process_list *list, struct error *error) {
    *list = (struct process_list){0};
    array_each (process, &request->run->processes) {
        if ((request->rank == ANY || (*process)->rank == request->rank) &&
            (request->attempt == ANY || (*process)->attempt == request->attempt))
            *array_push(list) = *process;
    }
    return list->count || no_such_process(request, error);
}

bool scope_make(const struct request *request, const struct process *process, unsigned device, struct scope *scope,
                struct error *error) {
    *scope = (struct scope){process, device, process_origin(process, (int)device)};
    if (!process_uses(process, device))
        return error_set(error, "rank %d never used %s", process->rank, device_name(device));
    if (request->root && *request->root && !tree_find(&process->tree, request->root, &scope->root, error)) return false;
    if (!request_range(request, process, &scope->range, error)) return false;
    if (scope->range.first || scope->range.last != POSITION_END)
        scope->own_survey = survey_create(process, scope->range);
    scope->survey = scope->own_survey ? scope->own_survey : survey_of(process);
    scope->levels = scope->survey->devices[device];
    if (!scope->survey->stopped) return true;
    error_set(error, "%s: %s", process->path, scope->survey->why_stopped.message);
    scope_clear(scope);
    return false;
}

void scopes_clear(struct scopes *scopes) {
    array_each (scope, scopes) scope_clear(scope);
    array_clear(scopes);
}

static int worst_first(const void *first, const void *second) {
    const struct process *a = *(struct process *const *)first, *b = *(struct process *const *)second;
    if (ending_of(a)->outcome != ending_of(b)->outcome) return COMPARE(ending_of(b)->outcome, ending_of(a)->outcome);
    if (process_main_peak(a) != process_main_peak(b)) return COMPARE(process_main_peak(b), process_main_peak(a));
    return a->rank != b->rank ? COMPARE(a->rank, b->rank) : COMPARE(b->attempt, a->attempt);
}

bool ranks_are_alike(const struct process *a, uint64_t peak_a, const struct process *b, uint64_t peak_b) {
    uint64_t higher = MAXIMUM(peak_a, peak_b);
    return higher - MINIMUM(peak_a, peak_b) <= higher / 100 * RANKS_ALIKE_PERCENT && a->attempt == b->attempt &&
           a->tree.nodes.count == b->tree.nodes.count && ending_of(a)->outcome == ending_of(b)->outcome &&
           !strcmp(ending_of(a)->name, ending_of(b)->name);
}

/* Takes out of the list, and names, those from `from` on that are like `model`, or all of them if that is NULL. */
static void fold_into(const struct process *model, struct process_list *list, size_t from, struct document *document) {
    ARRAY(int) ranks = {0};
    size_t kept = from;
    for (size_t i = from; i < list->count; i++) {
        if (!model ||
            ranks_are_alike(model, process_main_peak(model), list->items[i], process_main_peak(list->items[i])))
            *array_push(&ranks) = list->items[i]->rank;
        else
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
    if (!ranks.count) return;
    struct phrase which = phrase_numbers("rank", ranks.items, ranks.count);
    if (model)
        document_say(document, NULL, SENTENCE_NOTE,
                     "Like rank %d%s, with a peak within %d%%: %s. Show one with --rank.", model->rank,
                     run_was_restarted(model->run) ? phrase_make(" in attempt %d", model->attempt).text : "",
                     RANKS_ALIKE_PERCENT, which.text);
    else
        document_say(document, NULL, SENTENCE_NOTE, "Left out, with lower peaks: %s. `memreport ranks` compares all.",
                     which.text);
    array_clear(&ranks);
}

static void fold(struct process_list *list, struct document *document) {
    for (size_t i = 0; i < MINIMUM(list->count, MOST_UNFOLDED); i++) fold_into(list->items[i], list, i + 1, document);
    if (list->count > MOST_UNFOLDED) fold_into(NULL, list, MOST_UNFOLDED, document);
}

static bool wants_device(const struct request *request, const struct process *process, unsigned device) {
    if (!process_uses(process, device)) return false;
    if (request->device != ANY) return (int)device == request->device;
    bool holds_all = request->render.format == FORMAT_JSON || request->render.format == FORMAT_YAML;
    return holds_all || device != DEVICE_CPU || process_main_device(process) == DEVICE_CPU;
}

static bool no_such_device(const struct request *request, const struct process_list *list, struct error *error) {
    struct buffer names = {0};
    for (unsigned device = 0; device < DEVICE_COUNT; device++) {
        bool used = false;
        array_each (process, list) used |= process_uses(*process, device);
        if (used) buffer_print(&names, "%s%s", names.size ? ", " : "", device_name(device));
    }
    if (names.size)
        error_set(error, "no device %s; the trace has %s", device_name((unsigned)request->device), buffer_text(&names));
    else
        holds_nothing(request->run, "holds no memory events: no tensor was allocated while it was recorded", error);
    buffer_clear(&names);
    return false;
}

static bool uses_a_wanted_device(const struct request *request, const struct process *process) {
    for (unsigned device = 0; device < DEVICE_COUNT; device++)
        if (wants_device(request, process, device)) return true;
    return false;
}

struct making {
    const struct request *request;
    const struct process *process;
    struct scopes scopes;
    struct error error;
    bool failed;
};

static void make_scopes(size_t index, void *context) {
    struct making *making = (struct making *)context + index;
    unsigned main_device = process_main_device(making->process);
    for (unsigned turn = 0; turn <= DEVICE_COUNT && !making->failed; turn++) {
        unsigned device = turn ? turn % DEVICE_COUNT : main_device; /* then the other accelerators, and the CPU last */
        if ((turn && device == main_device) || !wants_device(making->request, making->process, device)) continue;
        struct scope scope;
        making->failed = !scope_make(making->request, making->process, device, &scope, &making->error);
        if (!making->failed) *array_push(&making->scopes) = scope;
    }
}

/* A module or an iteration that only some ranks have, as in a pipeline, is no error. */
static bool add_scopes(const struct request *request, const struct process_list *list, struct scopes *scopes,
                       struct error *error) {
    struct making *makings = memory_zeroed(list->count, sizeof *makings);
    for (size_t i = 0; i < list->count; i++) makings[i] = (struct making){request, list->items[i]};
    survey_prepare(list->items, list->count);
    parallel_for(list->count, make_scopes, makings);
    bool stopped = false;
    for (struct making *making = makings; making < makings + list->count; making++) {
        array_each (scope, &making->scopes) *array_push(scopes) = *scope;
        array_clear(&making->scopes);
        if (making->failed && !stopped) error_set(error, "%s", making->error.message);
        stopped |= survey_of(making->process)->stopped;
    }
    free(makings);
    return !stopped && scopes->count;
}

bool request_scopes(const struct request *request, struct document *folded, struct scopes *scopes,
                    struct error *error) {
    struct process_list all, list = {0};
    *scopes = (struct scopes){0};
    if (!request_processes(request, &all, error)) return false;
    array_each (process, &all) {
        if (uses_a_wanted_device(request, *process)) *array_push(&list) = *process;
    }
    bool sound = list.count || no_such_device(request, &all, error);
    if (format_is_for_people(request->render.format)) {
        ending_prepare(list.items, list.count);
        array_sort(&list, worst_first);
        if (folded && !request->render.unfold && !request->root) fold(&list, folded);
    }
    sound = sound && add_scopes(request, &list, scopes, error);
    array_clear(&all);
    array_clear(&list);
    if (!sound) scopes_clear(scopes);
    return sound;
}

bool placement_scopes(const struct request *request, struct document *folded, struct scopes *scopes,
                      struct error *error) {
    if (!request_scopes(request, folded, scopes, error)) return false;
    size_t kept = 0;
    array_each (scope, scopes) {
        if (request->device != ANY || scope->device == placement_own_device(scope->process))
            scopes->items[kept++] = *scope;
        else
            scope_clear(scope);
    }
    scopes->count = kept;
    return true;
}

static bool failure_position(const struct scope *scope, uint64_t *position, struct error *error) {
    bool found = false;
    array_each (failure, &scope->survey->failures) {
        /* The other devices, such as the CPU in JSON, are shown as they were at that moment too. */
        if (found && failure->event.device != scope->device) continue;
        *position = failure->instant.position;
        found = failure->event.device == scope->device;
    }
    return scope->survey->failures.count ||
           error_set(error, "rank %d has no out-of-memory event; --at takes peak, end or a time", scope->process->rank);
}

bool scope_position(const struct scope *scope, const char *at, uint64_t *position, struct error *error) {
    int64_t number;
    *position = scope->levels->peak.position;
    if (!at || !strcasecmp(at, "peak")) return true;
    if (!strcasecmp(at, "oom")) return failure_position(scope, position, error);
    if (!strcasecmp(at, "end")) {
        *position = scope->range.last;
        return true;
    }
    if (*at == '#' && text_to_integer(at + 1, &number) && number >= 0) {
        *position = (uint64_t)number;
        return true;
    }
    char *unit;
    double seconds = strtod(at, &unit);
    if (!strcmp(unit, "ms")) seconds /= 1000;
    if (unit == at || !isfinite(seconds) || seconds < 0 || (*unit && strcmp(unit, "s") != 0 && strcmp(unit, "ms") != 0))
        return error_set(error, "--at takes peak, end, oom or a time in seconds, such as 12.5, not '%s'", at);
    if (catalog_fact(scope->process->catalog, FACT_NO_TIMES))
        return error_set(error, "%s has no times; --at takes peak, end or oom", scope->process->path);
    *position = process_position_at(scope->process, (uint64_t)llround(fmin(seconds * 1e6, 1e18)));
    return true;
}
