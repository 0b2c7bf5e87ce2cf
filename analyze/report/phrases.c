#include "analyze/report/phrases.h"

#include "analyze/measure/leaks/growth.h"
#include "analyze/replay/stacks.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

enum { MOST_CATEGORIES = 4 };

struct phrase phrase_make(const char *format, ...) {
    struct phrase phrase;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase.text, sizeof phrase.text, format, arguments);
    va_end(arguments);
    return phrase;
}

void phrase_add(struct phrase *phrase, const char *format, ...) {
    size_t length = strlen(phrase->text);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(phrase->text + length, sizeof phrase->text - length, format, arguments);
    va_end(arguments);
}

static const char *doing(const struct context *context) {
    if (context->recomputing) return "recomputation";
    if (context->evaluating) return "evaluation forward";
    if (context->phase == PHASE_OTHER) return "outside any pass";
    return context->phase == PHASE_OPTIMIZER ? "optimizer step" : phase_name((enum phase)context->phase);
}

struct phrase phrase_instant(const struct process *process, const struct instant *instant) {
    const struct context *context = &instant->context;
    struct phrase phrase = context->iteration ? phrase_make("iteration %u", context->iteration) : phrase_make("set-up");
    if (context->phase != PHASE_SETUP) phrase_add(&phrase, ", %s", doing(context));
    if (instant->node)
        phrase_add(&phrase, " %s %s", context->phase == PHASE_OPTIMIZER ? "in" : "of",
                   node_name(process, instant->node));
    return phrase;
}

struct phrase phrase_when(const struct process *process, const struct instant *instant) {
    if (!process_knows_phases(process)) return (struct phrase){""};
    return phrase_make(" in %s", phrase_instant(process, instant).text);
}

static struct phrase phrase_frame(const struct process *process, uint32_t frame) {
    char *text = stack_frame_text(process, frame);
    struct phrase phrase = phrase_make("%s", text);
    free(text);
    return phrase;
}

struct phrase phrase_line(const struct process *process, uint32_t stack) {
    return phrase_frame(process, stack_user_frame(process, stack));
}

struct phrase phrase_group_line(const struct process *process, const struct group *group) {
    if (!group->frame && group->holding->block.marks & BLOCK_PREEXISTING) return (struct phrase){BEFORE_RECORDING};
    return phrase_frame(process, group->frame);
}

struct phrase phrase_place(const struct process *process, uint32_t stack) {
    struct phrase phrase = stack ? phrase_line(process, stack) : (struct phrase){"a line that was not recorded"};
    uint32_t code = stack_code_frame(process, stack);
    if (code != stack_user_frame(process, stack))
        phrase_add(&phrase, " (through %s)", phrase_frame(process, code).text);
    return phrase;
}

struct phrase phrase_categories(const uint64_t *categories, enum unit unit) {
    uint64_t left[CATEGORY_COUNT], total = 0;
    struct phrase phrase = {""};
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        total += left[category] = categories[category];
    for (size_t shown = 0; shown < MOST_CATEGORIES; shown++) {
        enum category largest = category_largest(left);
        if (left[largest] <= total / 100) break;
        phrase_add(&phrase, "%s%s %s", shown ? ", " : "", category_name(largest), size_text(left[largest], unit).text);
        left[largest] = 0;
    }
    return phrase;
}

struct phrase phrase_percent(uint64_t part, uint64_t whole) {
    double percent = whole ? 100 * (double)part / (double)whole : 0;
    return percent >= 1 || !part ? phrase_make("%.0f%%", percent) : (struct phrase){"under 1%"};
}

static int by_value(const void *a, const void *b) { return COMPARE(*(const int *)a, *(const int *)b); }

struct phrase phrase_numbers(const char *noun, int *numbers, size_t count) {
    struct phrase phrase = {""};
    if (count) qsort(numbers, count, sizeof *numbers, by_value);
    if (noun) phrase_add(&phrase, "%s%s ", noun, text_plural(count));
    for (size_t first = 0, last; first < count; first = last + 1) {
        if (strlen(phrase.text) > 120) {
            phrase_add(&phrase, " and %zu more", count - first);
            break;
        }
        for (last = first; last + 1 < count && numbers[last + 1] <= numbers[last] + 1;) last++;
        phrase_add(&phrase, "%s%d", first ? ", " : "", numbers[first]);
        if (numbers[last] > numbers[first]) phrase_add(&phrase, "-%d", numbers[last]);
    }
    return phrase;
}

struct phrase phrase_traces(const struct request *request) {
    const char *path = request->path_count == 1 ? request->paths[0] : "";
    if (!*path || !strcmp(path, "-") || strchr(path, '\''))
        return phrase_make("TRACE%s", request->path_count > 1 ? "..." : "");
    return phrase_make(strpbrk(path, " \t\"$&*()<>?;|\\`!#") ? "'%s'" : "%s", path);
}

struct turn_names phrase_turn(const struct process *process, const struct loop *loop) {
    static const struct turn_names kinds[] = {
        [LOOP_TRIAL] = {"trial", "a trial", "trial", "trials"},
        [LOOP_ITERATION] = {"iteration", "an iteration", "iteration", "iterations"},
        [LOOP_PASS] = {"pass", "a pass", "pass", "passes"},
        [LOOP_REQUEST] = {"request", "a request", "request", "requests"},
    };
    if (loop->evaluating && process->trace->flags & CHUNK_HAS_BACKWARD)
        return (struct turn_names){"evaluation_pass", "an evaluation pass", "evaluation pass", "evaluation passes"};
    if (loop_is_of_training(loop))
        return (struct turn_names){"round", "a round of training", "round", "rounds of training"};
    return kinds[loop->kind];
}

/* "cuda:0", or in a run of several processes "cuda:0 of rank 3". */
static struct phrase phrase_device(const struct process *process, unsigned device) {
    struct phrase phrase = phrase_make("%s", device_name(device));
    if (process->run->processes.count > 1 || process->rank) phrase_add(&phrase, " of rank %d", process->rank);
    return phrase;
}

/* A dump's highest level need not be the run's peak. */
static void say_level(const struct request *request, const struct process *process, unsigned device,
                      const struct moment *moment, bool is_peak, const char *beside, struct document *document) {
    struct origin origin = process_origin(process, (int)device);
    struct size_text size = request_size(request, moment->devices[device].allocated);
    if (is_peak && catalog_fact(process->catalog, FACT_UNSEEN_DEVICE))
        document_say(document, &origin, SENTENCE_LEAD,
                     "The GPU's memory is not in this dump; the CPU's tensors reached %s.", size.text);
    else if (is_peak && catalog_fact(process->catalog, FACT_UNSEEN_HISTORY))
        document_say(document, &origin, SENTENCE_LEAD, "%s held %s when the snapshot was taken.",
                     phrase_device(process, device).text, size.text);
    else
        document_say(document, &origin, SENTENCE_LEAD, "%s %s %s%s%s.", phrase_device(process, device).text,
                     is_peak ? "peaked at" : "held", size.text, beside, phrase_when(process, &moment->instant).text);
}

void say_peak(const struct request *request, const struct process *process, unsigned device,
              const struct moment *moment, uint64_t reserved, struct document *document) {
    struct phrase beside = phrase_make(" (reserved %s", request_size(request, reserved).text);
    uint64_t capacity = process_capacity(process, device);
    if (capacity) phrase_add(&beside, " of %s", request_size(request, capacity).text);
    phrase_add(&beside, ")");
    say_level(request, process, device, moment, true, reserved ? beside.text : "", document);
}

void say_moment(const struct request *request, const struct scope *scope, const struct moment *moment,
                struct document *document) {
    bool is_peak = moment->devices[scope->device].allocated == scope->levels->peak_allocated;
    say_level(request, scope->process, scope->device, moment, is_peak, "", document);
}

void placement_say_none(const struct request *request, const char *what, struct document *document) {
    bool imported = false;
    array_each (process, &request->run->processes) imported |= catalog_fact((*process)->catalog, FACT_ORIGIN) != NULL;
    if (imported)
        document_say(document, NULL, SENTENCE_LEAD,
                     "A snapshot or profiler trace does not show %s; record the run with memcap.", what);
    else
        document_say(document, NULL, SENTENCE_LEAD, "No %s ran here.", what);
}

const char *node_name(const struct process *process, uint32_t node) {
    return node ? process->tree.nodes.items[node].name : NULL;
}

bool category_applies(const struct process *process, enum category category) {
    return category < CATEGORY_UNSHARDED_PARAMETER || process->trace->flags & CHUNK_HAS_FSDP;
}

void row_categories(struct row *row, const uint64_t *categories) {
    for (enum category category = 0; category < CATEGORY_COUNT; category++)
        row_integer(row, (int64_t)categories[category]);
}

void row_frame(struct row *row, const struct process *process, uint32_t frame) {
    struct source_line line = stack_frame_line(process, frame);
    row_text(row, line.file);
    row_maybe(row, line.file, line.line);
    row_text(row, line.function);
}

void row_source_line(struct row *row, const struct process *process, uint32_t frame) {
    row_text(row, phrase_frame(process, frame).text);
    row_frame(row, process, frame);
}
