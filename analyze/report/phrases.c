#include "analyze/report/phrases.h"

#include "analyze/measure/retries.h"
#include "analyze/replay/stacks.h"
#include "formats/base/text.h"
#include "formats/event/facts.h"

#include <signal.h>

static void add(struct phrase *phrase, const char *format, ...) __attribute__((format(printf, 2, 3)));

static void add(struct phrase *phrase, const char *format, ...) {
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
    struct phrase phrase = {""};
    const struct context *context = &instant->context;
    if (context->iteration)
        add(&phrase, "iteration %u", context->iteration);
    else
        add(&phrase, "set-up");
    if (context->phase != PHASE_SETUP) add(&phrase, ", %s", doing(context));
    if (instant->node)
        add(&phrase, " %s %s", context->phase == PHASE_OPTIMIZER ? "in" : "of", node_name(process, instant->node));
    return phrase;
}

struct phrase phrase_line(const struct process *process, uint32_t stack) {
    struct phrase phrase = {""};
    char *text = stack_frame_text(process, stack_user_frame(process, stack));
    add(&phrase, "%s", text);
    free(text);
    return phrase;
}

struct phrase phrase_group_line(const struct process *process, const struct group *group) {
    struct phrase phrase = {""};
    char *text = stack_frame_text(process, group->frame);
    add(&phrase, "%s", !group->frame && group->holding->block.marks & BLOCK_PREEXISTING ? "(before recording)" : text);
    free(text);
    return phrase;
}

static const char *signal_name(int64_t number) {
    static const char *const names[] = {
        [SIGHUP] = "SIGHUP",   [SIGINT] = "SIGINT",   [SIGQUIT] = "SIGQUIT", [SIGILL] = "SIGILL",
        [SIGABRT] = "SIGABRT", [SIGBUS] = "SIGBUS",   [SIGFPE] = "SIGFPE",   [SIGKILL] = "SIGKILL",
        [SIGUSR1] = "SIGUSR1", [SIGSEGV] = "SIGSEGV", [SIGUSR2] = "SIGUSR2", [SIGPIPE] = "SIGPIPE",
        [SIGALRM] = "SIGALRM", [SIGTERM] = "SIGTERM", [SIGXCPU] = "SIGXCPU"};
    return number >= 0 && number < (int64_t)COUNT_OF(names) ? names[number] : NULL;
}

struct phrase phrase_ending(const struct process *process) {
    struct phrase phrase = {""};
    const char *ended = process_ended(process), *exception = catalog_fact(process->catalog, FACT_EXCEPTION);
    int64_t number;
    if (text_starts_with(ended, "signal ") && text_to_integer(ended + 7, &number)) {
        add(&phrase, "was killed by %s", ended);
        if (signal_name(number)) add(&phrase, " (%s)", signal_name(number));
        return phrase;
    }
    if (text_starts_with(ended, "exit "))
        add(&phrase, "exited with status %s", ended + 5);
    else if (exception)
        add(&phrase, "raised an exception");
    else
        add(&phrase,
            catalog_fact(process->catalog, FACT_STOPPED) ? "ended the recording itself" : "has no recorded end");
    if (exception) add(&phrase, " (%s)", exception);
    return phrase;
}

struct phrase phrase_numbers(const int *numbers, size_t count) {
    struct phrase phrase = {""};
    for (size_t first = 0, last; first < count; first = last + 1) {
        if (strlen(phrase.text) > 120) {
            add(&phrase, " and %zu more", count - first);
            break;
        }
        for (last = first; last + 1 < count && numbers[last + 1] <= numbers[last] + 1;) last++;
        add(&phrase, "%s%d", first ? ", " : "", numbers[first]);
        if (numbers[last] > numbers[first]) add(&phrase, "-%d", numbers[last]);
    }
    return phrase;
}

struct phrase phrase_traces(const struct request *request) {
    struct phrase phrase = {""};
    const char *path = request->path_count == 1 ? request->paths[0] : "";
    if (!*path || !strcmp(path, "-") || strchr(path, '\''))
        add(&phrase, "TRACE%s", request->path_count > 1 ? "..." : "");
    else
        add(&phrase, strpbrk(path, " \t\"$&*()<>?;|\\`!#") ? "'%s'" : "%s", path);
    return phrase;
}

/* "cuda:0", or in a run of several processes "cuda:0 of rank 3". */
static struct phrase phrase_device(const struct process *process, unsigned device) {
    struct phrase phrase = {""};
    add(&phrase, "%s", device_name(device));
    if (process->run->processes.count > 1 || process->rank) add(&phrase, " of rank %d", process->rank);
    return phrase;
}

/* " in iteration 2, ...", or nothing for a dump that tells nothing of it. */
static struct phrase phrase_when(const struct process *process, const struct instant *instant) {
    struct phrase phrase = {""};
    if (process_knows_phases(process)) add(&phrase, " in %s", phrase_instant(process, instant).text);
    return phrase;
}

/* For a dump whose highest level is not the run's peak. Returns whether it is one. */
static bool say_unseen(const struct request *request, const struct process *process, unsigned device,
                       const struct moment *moment, struct document *document) {
    struct origin origin = process_origin(process, (int)device);
    struct size_text size = request_size(request, moment->devices[device].allocated);
    if (catalog_fact(process->catalog, FACT_UNSEEN_DEVICE))
        document_say(document, &origin, SENTENCE_LEAD,
                     "The GPU's memory is not in this dump; the CPU's tensors reached %s.", size.text);
    else if (catalog_fact(process->catalog, FACT_UNSEEN_HISTORY))
        document_say(document, &origin, SENTENCE_LEAD, "%s held %s when the snapshot was taken.",
                     phrase_device(process, device).text, size.text);
    return process_unseen(process);
}

void say_peak(const struct request *request, const struct process *process, unsigned device,
              const struct moment *moment, uint64_t reserved, struct document *document) {
    struct origin origin = process_origin(process, (int)device);
    struct phrase beside = {""};
    uint64_t capacity = process_capacity(process, device);
    if (reserved) add(&beside, " (reserved %s", request_size(request, reserved).text);
    if (reserved && capacity) add(&beside, " of %s", request_size(request, capacity).text);
    if (reserved) add(&beside, ")");
    if (say_unseen(request, process, device, moment, document)) return;
    document_say(document, &origin, SENTENCE_LEAD, "%s peaked at %s%s%s.", phrase_device(process, device).text,
                 request_size(request, moment->devices[device].allocated).text, beside.text,
                 phrase_when(process, &moment->instant).text);
}

void say_moment(const struct request *request, const struct scope *scope, const struct moment *moment,
                struct document *document) {
    uint64_t allocated = moment->devices[scope->device].allocated;
    bool is_peak = allocated == scope->levels->peak_allocated;
    if (is_peak && say_unseen(request, scope->process, scope->device, moment, document)) return;
    document_say(document, &scope->origin, SENTENCE_LEAD, "%s %s %s%s.",
                 phrase_device(scope->process, scope->device).text, is_peak ? "peaked at" : "held",
                 request_size(request, allocated).text, phrase_when(scope->process, &moment->instant).text);
}

void say_ending(const struct request *request, const struct process *process, const struct instant *end,
                struct document *document) {
    struct origin origin =
        process_origin(process, request->device == ANY ? (int)process_main_device(process) : request->device);
    struct phrase who = {""};
    process->run->processes.count > 1 ? add(&who, "Rank %d", process->rank) : add(&who, "The process");
    bool failed = catalog_fact(process->catalog, FACT_EXCEPTION) ||
                  (catalog_fact(process->catalog, FACT_ENDED) && strcmp(process_ended(process), "exit 0") != 0);
    if (failed)
        document_say(document, &origin, SENTENCE_TEXT, "%s %s%s.", who.text, phrase_ending(process).text,
                     phrase_when(process, end).text);
    if (process_ran_out(process))
        document_say(document, &origin, SENTENCE_TEXT, "%s ran out of memory: `memreport oom %s` says why.",
                     failed ? "It" : who.text, phrase_traces(request).text);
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
