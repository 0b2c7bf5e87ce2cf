#include "analyze/findings/leak.h"
#include "analyze/measure/host/growth.h"
#include "analyze/replay/stacks.h"
#include "analyze/report/host.h"
#include "analyze/report/phrases.h"

#include <inttypes.h>

enum { ROWS_FOR_PEOPLE = 10 };

static const struct column leak_columns[] = {
    {"bytes_per_iteration", COLUMN_BYTES, "How much more the line holds after each iteration, or whatever `per` names"},
    {"held", COLUMN_BYTES, "What it had reached", COLUMN_MINOR},
    SOURCE_COLUMNS,
    {"module", COLUMN_PATH, "The deepest module that owns it all", COLUMN_HIDE_EMPTY | COLUMN_MINOR},
    {"cause", COLUMN_TEXT, "graph, tensor, growing_buffer or garbage_collector", COLUMN_DATA_ONLY},
    {"why", COLUMN_TEXT, "The cause, in words", COLUMN_PEOPLE_ONLY},
    {"first_iteration", COLUMN_INTEGER, "From which the growth was seen", COLUMN_DATA_ONLY},
    {"iterations_left", COLUMN_INTEGER, "At most, until the leaks fill the device; counted as `per` says",
     COLUMN_DATA_ONLY},
    {"per", COLUMN_TEXT, "What repeats: iteration, evaluation_pass, pass, request, round or trial", COLUMN_DATA_ONLY},
};

static const struct column host_columns[] = {
    {"bytes_per_iteration", COLUMN_BYTES,
     "Growth of resident memory outside PyTorch's CPU allocator, for each iteration, pass or request"},
    {"bytes_per_second", COLUMN_BYTES, "The same, by time"},
};

static const struct table_spec leaks_table = {"leaks", NULL, COLUMNS(leak_columns), TABLE_OF_DEVICES},
                               host_table = {"host_growth", NULL, COLUMNS(host_columns), TABLE_DATA_ONLY};

static void add_rows(const struct request *request, const struct scope *scope, const struct growth *growth,
                     struct document *document) {
    for (size_t i = 0; i < growth->leaks.count; i++) {
        const struct leak *leak = &growth->leaks.items[i];
        int64_t left = growth_turns_left(growth, scope, leak->loop);
        struct row *row = table_add_row(document_table(document, &leaks_table), &scope->origin);
        row->key = leak->position;
        row->data_only = i >= ROWS_FOR_PEOPLE && !request->render.unfold;
        row_integer(row, (int64_t)leak->rate);
        row_integer(row, (int64_t)leak->held);
        row_source_line(row, scope->process, stack_user_frame(scope->process, leak->stack));
        row_text(row, node_name(scope->process, leak->node));
        row_text(row, leak_cause_name(leak->cause));
        row_text(row, leak_cause_words(leak->cause));
        row_integer(row, leak->first_iteration);
        row_maybe(row, left >= 0 && !leak->released, left);
        row_text(row, phrase_turn(scope->process, leak->loop).key);
    }
    if (growth->leaks.count > ROWS_FOR_PEOPLE && !request_shows_all(request))
        document_say(document, &scope->origin, SENTENCE_NOTE, "--unfold lists all %zu lines.", growth->leaks.count);
}

static void say_rate(const struct request *request, const struct scope *scope, const struct growth *growth,
                     const struct loop *loop, struct document *document) {
    struct turn_names turn = phrase_turn(scope->process, loop);
    int64_t left = growth_turns_left(growth, scope, loop);
    struct phrase outlook = {""};
    const char *what = scope->device == DEVICE_CPU ? "host" : "device";
    if (left > 0)
        phrase_add(&outlook, " The %s will be full within %" PRId64 " more %s.", what, left,
                   left == 1 ? turn.one : turn.many);
    if (!left) phrase_add(&outlook, " The %s has no room for another.", what);
    document_say(document, &scope->origin, SENTENCE_LEAD, "%s leaks %s %s.%s", device_name(scope->device),
                 request_size(request, growth_rate(growth, loop)).text, turn.each, outlook.text);
}

static void say_leaks(const struct request *request, const struct scope *scope, const struct growth *growth,
                      struct document *document) {
    array_each (loop, &growth->examined) {
        if (growth_rate(growth, *loop)) say_rate(request, scope, growth, *loop, document);
    }
    struct findings findings = {0};
    leak_findings(&findings, growth, scope, request->render.unit);
    array_each (finding, &findings)
        document_say(document, &scope->origin, SENTENCE_TEXT, "%s. %s %s", finding->title, finding->evidence,
                     finding->change);
    findings_clear(&findings);
}

static void say_no_leak(const struct request *request, const struct scope *scope, const struct growth *growth,
                        struct document *document) {
    if (!growth->judged) {
        document_say(document, &scope->origin, SENTENCE_LEAD, "Cannot tell whether %s leaks. %s",
                     growth->blind_spot == BLIND_UNSEEN ? "the run" : device_name(scope->device),
                     leak_doubt(growth, scope).text);
        return;
    }
    const struct loop *loop = growth->examined.items[0];
    const struct loop_turn *first = &loop->turns.items[growth_first_turn(loop)], *last = array_last(&loop->turns);
    struct phrase levels = {""};
    size_t side = scope->device != DEVICE_CPU;
    if (loop->kind == LOOP_ITERATION)
        phrase_add(&levels, ": %s was live after iteration %u, and %s after iteration %u",
                   request_size(request, first->levels[side]).text, first->iteration,
                   request_size(request, last->levels[side]).text, last->iteration);
    document_say(document, &scope->origin, SENTENCE_LEAD, "No leak of tensors on %s in %s%s.",
                 device_name(scope->device), leak_examined(growth, scope).text, levels.text);
}

static void say_optimizer_state(const struct request *request, const struct scope *scope, struct document *document) {
    const uint64_t *peaks = scope->levels->category_peaks;
    if (peaks[CATEGORY_OPTIMIZER] <= scope->levels->peak_allocated / 100 || !peaks[CATEGORY_PARAMETER]) return;
    document_say(document, &scope->origin, SENTENCE_TEXT,
                 "The %s that stays from the optimizer's first step is its state, %.1f times the parameters; it is "
                 "made once.",
                 request_size(request, peaks[CATEGORY_OPTIMIZER]).text,
                 (double)peaks[CATEGORY_OPTIMIZER] / (double)peaks[CATEGORY_PARAMETER]);
}

static void say_harmless(const struct request *request, const struct scope *scope, const struct growth *growth,
                         struct document *document) {
    if (!growth->harmless.count) return;
    const struct leak *leak = &growth->harmless.items[0];
    document_say(document, &scope->origin, SENTENCE_NOTE, "Not counted as a leak: %s keeps %s %s, up to %s, %s.",
                 phrase_line(scope->process, leak->stack).text, request_size(request, leak->rate).text,
                 phrase_turn(scope->process, leak->loop).each, request_size(request, leak->held).text,
                 leak->released     ? "and lets it go again"
                 : leak->of_weights ? "in a loop that is no longer than the list of weights"
                 : leak->joined     ? "which the run then joins or passes to a model"
                                    : "in pieces no larger than a number");
}

static void add_host(const struct request *request, const struct scope *scope, const struct growth *growth,
                     struct document *document) {
    struct host_growth host = host_growth_of(scope->process);
    bool is_said = false;
    array_each (leak, &growth->leaks) is_said |= leak->cause == LEAK_GRAPH || leak->cause == LEAK_GARBAGE;
    if (growth->graphs_pile_up && !is_said)
        document_say(document, &scope->origin, SENTENCE_TEXT,
                     "Autograd graphs are kept from every iteration, as `total += loss` does. They hold no more "
                     "tensors, but their nodes take host memory: add `loss.item()` or `loss.detach()` instead.");
    host_growth_say(request, scope->process, &host, growth->graphs_pile_up, document);
    if (host.rate <= 0) return;
    struct origin origin = process_origin(scope->process, ANY);
    struct row *row = table_add_row(document_table(document, &host_table), &origin);
    row_integer(row, (int64_t)host.per_iteration);
    row_integer(row, (int64_t)host.rate);
}

/* People are shown only the accelerators, but results that are moved to the CPU and kept fill the host. */
static void add_hidden_cpu(const struct request *request, const struct scope *shown, struct document *document) {
    enum format format = request->render.format;
    struct scope scope;
    if (shown->device == DEVICE_CPU || request->device != ANY || format == FORMAT_JSON || format == FORMAT_YAML ||
        !scope_make(request, shown->process, DEVICE_CPU, &scope, NULL))
        return;
    struct growth growth;
    growth_find(&growth, &scope);
    if (growth.leaks.count) {
        say_leaks(request, &scope, &growth, document);
        add_rows(request, &scope, &growth, document);
    }
    growth_clear(&growth);
    scope_clear(&scope);
}

static bool build_scope(const struct request *request, const struct scope *scope, struct document *document,
                        struct error *error) {
    (void)error;
    struct growth growth;
    growth_find(&growth, scope);
    if (growth.leaks.count) {
        say_leaks(request, scope, &growth, document);
        add_rows(request, scope, &growth, document);
    } else {
        say_no_leak(request, scope, &growth, document);
        if (!growth.blind_spot) say_optimizer_state(request, scope, document);
    }
    if (scope->device == process_main_device(scope->process)) {
        add_host(request, scope, &growth, document);
        add_hidden_cpu(request, scope, document);
    }
    say_harmless(request, scope, &growth, document);
    growth_clear(&growth);
    return true;
}

const struct report leaks_report = {
    .name = "leaks",
    .about = "Memory that grows with each iteration, pass, request or trial, and why",
    .description =
        "Compares what each line of your code holds at the ends of whatever repeats. Warm-up, optimizer state, "
        "gradient accumulation and varying sequence lengths are not leaks.",
    .tables = {&leaks_table, &host_table},
    .build_scope = build_scope,
};
